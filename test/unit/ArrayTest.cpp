// Arrays at the edges that fuzzing found.
#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "mlir/IR/Builders.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tinsmith::tin {
namespace {

TEST(Array, OfAnEmptyAttributeIgnoresTheValuesThatItWasMadeFrom) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  mlir::Builder builder(&context);
  auto type = mlir::RankedTensorType::get({2, 0}, builder.getI64Type());
  auto attribute = builder.getI64TensorAttr({7, 8}).reshape(type);
  Array array = Array::fromAttribute(attribute);
  EXPECT_EQ(array.type(), type);
  EXPECT_EQ(array.byteSize(), 0);
  // An empty array still owns one byte, which is where an overrun starts.
  EXPECT_EQ(*array.bytes(), std::byte(0));
}

TEST(Array, SaturatesAFloatThatIsReadAsAnInteger) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Array array({}, mlir::Builder(&context).getF32Type());
  auto asInteger = [&](double value) {
    array.setFloat(0, value);
    return array.getInteger(0);
  };
  EXPECT_EQ(asInteger(-2.75), -2);
  EXPECT_EQ(asInteger(1e30), INT64_MAX);
  EXPECT_EQ(asInteger(-INFINITY), INT64_MIN);
  EXPECT_EQ(asInteger(NAN), 0);
}

} // namespace
} // namespace tinsmith::tin
