// The tensors that a caller makes, and pictures in them.
#include "Wrapped.h"

#include <cmath>

namespace tinsmith::test {
namespace {

using api::Tensor;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

TEST(Tensor, StartsAsZerosAndUsesItsAllocator) {
  CountingAllocator allocator;
  {
    Tensor tensor(TIN_TYPE_INT32, {2, 3}, &allocator.interface);
    EXPECT_THAT(elementsOf<int32_t>(tensor), ElementsAre(0, 0, 0, 0, 0, 0));
    EXPECT_FALSE(allocator.live.empty());
    EXPECT_THAT([&] { tensor.data<float>(); }, throwsWith("holds int32, not float32"));
  }
  EXPECT_TRUE(allocator.live.empty());
}

TEST(Tensor, WrapsAndViewsWithoutACopyAndClonesWithOne) {
  float values[] = {1, 2, 3, 4, 5, 6};
  Tensor batch = Tensor::wrap(values, {3, 2});
  tin_tensor_set_quantization(batch.get(), {0.5, 7});
  Tensor item = Tensor::viewItem(batch, 1), copy = Tensor::clone(item);
  item.fill(9);
  EXPECT_THAT(values, ElementsAre(1, 2, 9, 9, 5, 6));
  EXPECT_THAT(elementsOf(copy), ElementsAre(3, 4));
  EXPECT_THAT(copy.shape(), ElementsAre(1, 2));
  EXPECT_EQ(copy.quantization().zero_point, 7);
  EXPECT_THAT([&] { Tensor::viewItem(batch, 3); }, throwsWith("no item 3; it has 3"));
}

TEST(Tensor, ReshapesToAsManyElements) {
  Tensor tensor(TIN_TYPE_UINT8, {2, 6});
  tensor.reshape({2, -1, 2});
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3, 2));
  for (const api::Shape &wrong : {api::Shape{5, -1}, {-1, -1}, {0, -1}, {13}, {}})
    EXPECT_THAT([&] { tensor.reshape(wrong); }, throwsWith("12 elements"));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3, 2));
}

TEST(Tensor, RefusesWhatCannotExist) {
  EXPECT_THAT([] { Tensor(99, {1}); }, throwsWith("99 is not an element type"));
  EXPECT_THAT([] { Tensor(TIN_TYPE_INT8, {-2}); }, throwsWith("negative"));
  EXPECT_THAT([] { Tensor(TIN_TYPE_INT8, {INT64_MAX, 4}); }, throwsWith("too large"));
  EXPECT_THAT([] { Tensor::wrap<float>(nullptr, {1}); }, throwsWith("null"));
}

uint16_t filledBits(tin_type type, double value) {
  Tensor tensor(type, {});
  tensor.fill(value);
  return *static_cast<const uint16_t *>(tin_tensor_data(tensor.get()));
}

TEST(Tensor, FillsWithTheNearestNumber) {
  const std::pair<double, uint16_t> halves[] = {
      {0, 0},           {-2, 0xC000},        {0.1, 0x2E66}, {65504, 0x7BFF},
      {65520, 0x7C00},  {0x1p-24, 1},        {0x1p-25, 0},  {1 + 0x1p-11, 0x3C00},
      {2047.9, 0x6800}, {-INFINITY, 0xFC00}, {NAN, 0x7E00}};
  for (auto [value, bits] : halves)
    EXPECT_EQ(filledBits(TIN_TYPE_FLOAT16, value), bits) << value;
  EXPECT_EQ(filledBits(TIN_TYPE_BFLOAT16, 3.14159), 0x4049);
  EXPECT_EQ(filledBits(TIN_TYPE_INT16, -1e9), 0x8000);
  EXPECT_EQ(filledBits(TIN_TYPE_UINT16, 2.5), 2);
  Tensor wide(TIN_TYPE_INT64, {2});
  wide.fill(1e30);
  EXPECT_THAT(elementsOf<int64_t>(wide), Each(INT64_MAX));
}

TEST(Pixels, AreReorderedAndNormalized) {
  const uint8_t rows[] = {10, 20, 30, 99, 40, 50, 60, 99};
  Tensor tensor(TIN_TYPE_FLOAT32, {1, 3, 2, 1});
  tensor.setPixels({rows, TIN_PIXELS_BGR, 1, 2, 4}, {TIN_PIXELS_RGB, false, {30, 0, 5}, {2, 0, 1}});
  EXPECT_THAT(elementsOf(tensor), ElementsAre(0, 60, 20, 50, 5, 35));
}

TEST(Pixels, AreResizedAroundTheirCentres) {
  const uint8_t ramp[] = {0, 100, 40, 140};
  Tensor larger(TIN_TYPE_FLOAT32, {1, 1, 4}), smaller(TIN_TYPE_UINT8, {1, 1, 4});
  larger.setPixels({ramp, TIN_PIXELS_GRAY, 2, 1}, {TIN_PIXELS_GRAY});
  EXPECT_THAT(elementsOf(larger), ElementsAre(0, 25, 75, 100));
  smaller.setPixels({ramp, TIN_PIXELS_GRAY, 2, 2}, {TIN_PIXELS_RGBA, true});
  EXPECT_THAT(elementsOf<uint8_t>(smaller), ElementsAre(70, 70, 70, 255));
}

TEST(Pixels, BecomeGrayOrQuantized) {
  const uint8_t pixel[] = {200, 100, 0, 7};
  Tensor gray(TIN_TYPE_FLOAT32, {1, 1, 1}), bytes(TIN_TYPE_INT8, {3, 1, 1});
  gray.setPixels({pixel, TIN_PIXELS_RGBA, 1, 1}, {TIN_PIXELS_GRAY});
  EXPECT_THAT(elementsOf(gray), Pointwise(FloatNear(1e-4), {118.5}));
  tin_tensor_set_quantization(bytes.get(), {0.5, -128});
  bytes.setPixels({pixel, TIN_PIXELS_RGBA, 1, 1});
  EXPECT_THAT(elementsOf<int8_t>(bytes), ElementsAre(127, 72, -128));
}

TEST(Pixels, NeedATensorThatFits) {
  const uint8_t pixel[] = {1, 2, 3};
  auto set = [&](tin_type type, const api::Shape &shape, size_t width = 1) {
    return [=] { Tensor(type, shape).setPixels({pixel, TIN_PIXELS_RGB, width, 1}); };
  };
  EXPECT_THAT(set(TIN_TYPE_FLOAT32, {1, 8, 8, 3}), throwsWith("[1, 3, height, width]"));
  EXPECT_THAT(set(TIN_TYPE_FLOAT32, {3}), throwsWith("[1, 3, height, width]"));
  EXPECT_THAT(set(TIN_TYPE_INT64, {3, 1, 1}), throwsWith("not int64"));
  EXPECT_THAT(set(TIN_TYPE_FLOAT32, {3, 1, 1}, 0), throwsWith("empty"));
}

} // namespace
} // namespace tinsmith::test
