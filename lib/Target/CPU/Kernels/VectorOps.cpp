// Operations on vectors that the generators and the instructions' emitters share.
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tinsmith::cpu {

int64_t lanesOf(Value vector) { return cast<VectorType>(vector.getType()).getNumElements(); }
int64_t bitsOf(Value vector) {
  return lanesOf(vector) * cast<VectorType>(vector.getType()).getElementTypeBitWidth();
}

Value inElementsOf(ImplicitLocOpBuilder &b, int64_t width, Value vector) {
  auto type = VectorType::get({bitsOf(vector) / width}, b.getIntegerType(width));
  return LLVM::BitcastOp::create(b, type, vector);
}

Value intrinsic(ImplicitLocOpBuilder &b, const Twine &name, Type result, ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr("llvm." + name), arguments)
      .getResults();
}

Value lanesFrom(ImplicitLocOpBuilder &b, Value vector, int64_t first, int64_t count) {
  auto order = llvm::map_to_vector(llvm::seq(first, first + count), [&](int64_t lane) {
    return lane < lanesOf(vector) ? lane : vector::ShuffleOp::kPoisonIndex;
  });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, order);
}

Value joinVectors(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  Value low = joinVectors(b, vectors.take_front(vectors.size() / 2));
  Value high = joinVectors(b, vectors.drop_front(vectors.size() / 2));
  return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(2 * lanesOf(low))));
}

Value inPieces(ImplicitLocOpBuilder &b, ValueRange operands, int64_t fewest, int64_t most,
               function_ref<Value(ValueRange)> apply) {
  auto recurse = [&](auto part) {
    return inPieces(b, llvm::map_to_vector(operands, part), fewest, most, apply);
  };
  Type type = operands.front().getType();
  if (!isa<VectorType>(type)) {
    Value all = recurse([&](Value x) -> Value {
      return vector::BroadcastOp::create(b, VectorType::get({fewest}, type), x);
    });
    return vector::ExtractOp::create(b, all, int64_t(0));
  }
  int64_t lanes = lanesOf(operands.front());
  if (lanes < fewest)
    return lanesFrom(b, recurse([&](Value x) { return lanesFrom(b, x, 0, fewest); }), 0, lanes);
  if (lanes <= most)
    return apply(operands);
  Value low = recurse([&](Value x) { return lanesFrom(b, x, 0, lanes / 2); });
  Value high = recurse([&](Value x) { return lanesFrom(b, x, lanes / 2, lanes / 2); });
  return joinVectors(b, {low, high});
}

SmallVector<Value> transposePieces(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors) {
  int64_t lanes = lanesOf(vectors.front()), piece = lanes / int64_t(vectors.size());
  SmallVector<Value> result(vectors.size(), vectors.front());
  for (int64_t row = 0; row < int64_t(vectors.size()); ++row)
    for (int64_t next = 1; next < int64_t(vectors.size()); ++next) {
      // The first shuffle also moves the first vector's piece to the front.
      auto order = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
        int64_t inRow = row * piece + lane % piece;
        return lane / piece == next ? lanes + inRow : next == 1 ? inRow : lane;
      });
      result[row] = vector::ShuffleOp::create(b, result[row], vectors[next], order);
    }
  return result;
}

Value alternateBytes(ImplicitLocOpBuilder &b, Value words, bool odd, bool isSigned) {
  Value pairs = inElementsOf(b, 16, words);
  Value eight = arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<VectorType>(pairs.getType()), int16_t(8)));
  if (!odd)
    pairs = arith::ShLIOp::create(b, pairs, eight);
  pairs = isSigned ? Value(arith::ShRSIOp::create(b, pairs, eight))
                   : arith::ShRUIOp::create(b, pairs, eight);
  return inElementsOf(b, 32, pairs);
}

Value addInt16Pairs(ImplicitLocOpBuilder &b, Value x, Value y) {
  Value left = inElementsOf(b, 16, x), right = inElementsOf(b, 16, y);
  return inElementsOf(b, 32, arith::AddIOp::create(b, left, right));
}

Value addNeighbours(ImplicitLocOpBuilder &b, Value vector) {
  auto every = [&](int64_t first) -> Value {
    auto lanes = llvm::map_to_vector(llvm::seq(lanesOf(vector) / 2),
                                     [&](int64_t i) { return 2 * i + first; });
    return vector::ShuffleOp::create(b, vector, vector, lanes);
  };
  Value even = every(0);
  return tin::ScalarMath(b, getElementTypeOrSelf(vector)).add(even, every(1));
}

Value permuteBytes(ImplicitLocOpBuilder &b, ArrayRef<int8_t> table, Value indices) {
  constexpr int64_t kLanes = 64;
  return inPieces(b, indices, kLanes, kLanes, [&](ValueRange x) -> Value {
    auto type = cast<VectorType>(x[0].getType());
    auto quarter = [&](int64_t i) -> Value {
      return arith::ConstantOp::create(
          b, DenseElementsAttr::get(type, table.slice(i * kLanes, kLanes)));
    };
    auto half = [&](int64_t i) {
      return intrinsic(b, "x86.avx512.vpermi2var.qi.512", type,
                       {quarter(2 * i), x[0], quarter(2 * i + 1)});
    };
    Value lower = half(0), upper = half(1),
          zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
    Value isUpper = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, x[0], zero);
    return arith::SelectOp::create(b, isUpper, upper, lower);
  });
}

Value lookUpWithTbl(ImplicitLocOpBuilder &b, ArrayRef<int8_t> table, Value indices) {
  constexpr int64_t kLanes = 16, kQuarter = 64;
  return inPieces(b, indices, kLanes, kLanes, [&](ValueRange x) {
    auto type = cast<VectorType>(x[0].getType());
    tin::ScalarMath m(b, b.getI8Type());
    Value index = x[0], result;
    // `tbx` keeps the lanes whose index is outside its quarter of the table.
    for (int64_t first = 0; first < int64_t(table.size()); first += kQuarter) {
      SmallVector<Value> operands(result ? 1 : 0, result);
      for (int64_t i = first; i < first + kQuarter; i += kLanes)
        operands.push_back(
            arith::ConstantOp::create(b, DenseElementsAttr::get(type, table.slice(i, kLanes))));
      operands.push_back(index);
      result = intrinsic(b, result ? "aarch64.neon.tbx4" : "aarch64.neon.tbl4", type, operands);
      index = m.sub(index, m.number(kQuarter, index));
    }
    return result;
  });
}

} // namespace tinsmith::cpu
