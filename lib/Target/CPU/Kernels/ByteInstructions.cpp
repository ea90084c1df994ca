// The operations on narrow numbers that need a processor's own instructions.
#include "ByteInstructions.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kNarrowestWords = 4;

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

/// `count` lanes from `first` on. Those past the vector's end are undefined.
Value lanesFrom(ImplicitLocOpBuilder &b, Value vector, int64_t first, int64_t count) {
  auto order = llvm::map_to_vector(llvm::seq(first, first + count), [&](int64_t lane) {
    return lane < lanesOf(vector) ? lane : vector::ShuffleOp::kPoisonIndex;
  });
  return b.createOrFold<vector::ShuffleOp>(vector, vector, order);
}

/// Applies an instruction that takes from `fewest` to `most` lanes to scalars, or to vectors whose
/// length is any power of two.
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
  return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(lanes)));
}

/// Applies an instruction on words to each lane.
Value laneByLane(ImplicitLocOpBuilder &b, StringRef name, ValueRange vectors) {
  Value result = vectors.back();
  for (int64_t lane = 0; lane < lanesOf(result); ++lane) {
    auto words = llvm::map_to_vector(
        vectors, [&](Value x) -> Value { return vector::ExtractOp::create(b, x, lane); });
    result = vector::InsertOp::create(b, intrinsic(b, name, b.getI32Type(), words), result, lane);
  }
  return result;
}

int64_t widestWords(const Target &target) {
  bool onlyNarrowProducts = target.has("avxvnni") && !target.has("avx512vnni");
  return target.has("avx512bw") && !onlyNarrowProducts ? 16 : target.has("avx2") ? 8 : 4;
}

/// A VNNI instruction, whose factors have `width` bits.
Value dotProduct(ImplicitLocOpBuilder &b, StringRef name, int64_t width, ValueRange x) {
  Value left = inElementsOf(b, width, x[1]), right = inElementsOf(b, width, x[2]);
  return intrinsic(b, "x86.avx512." + name + "." + Twine(bitsOf(x[0])), x[0].getType(),
                   {x[0], left, right});
}

} // namespace

Value alternateBytes(ImplicitLocOpBuilder &b, Value words, bool odd, bool isSigned) {
  Value halves = inElementsOf(b, 16, words);
  Value eight = arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<VectorType>(halves.getType()), int16_t(8)));
  if (!odd)
    halves = arith::ShLIOp::create(b, halves, eight);
  halves = isSigned ? Value(arith::ShRSIOp::create(b, halves, eight))
                    : arith::ShRUIOp::create(b, halves, eight);
  return inElementsOf(b, 32, halves);
}

Value addHalves(ImplicitLocOpBuilder &b, Value x, Value y) {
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

Value addLowerHalfProducts(ImplicitLocOpBuilder &b, const Target &target, Value sums, Value x,
                           Value y) {
  if (target.family == Target::Family::X86)
    return addHalfProducts(b, target, sums, x, y);
  tin::ScalarMath m(b, b.getI32Type());
  Value shift = m.number(16, y);
  return m.add(sums,
               m.mul(x, arith::ShRSIOp::create(b, arith::ShLIOp::create(b, y, shift), shift)));
}

Value addHalfProducts(ImplicitLocOpBuilder &b, const Target &target, Value sums, Value x, Value y) {
  return inPieces(
      b, {sums, x, y}, kNarrowestWords, widestWords(target), [&](ValueRange v) -> Value {
        if (target.has("dsp") && !target.has("mve.fp"))
          return laneByLane(b, "arm.smlad", {v[1], v[2], v[0]});
        if (target.family != Target::Family::X86) {
          auto wide = VectorType::get({2 * lanesOf(v[0])}, b.getI32Type());
          Value left = arith::ExtSIOp::create(b, wide, inElementsOf(b, 16, v[1]));
          Value right = arith::ExtSIOp::create(b, wide, inElementsOf(b, 16, v[2]));
          return arith::AddIOp::create(b, v[0],
                                       addNeighbours(b, arith::MulIOp::create(b, left, right)));
        }
        if (target.hasByteProducts())
          return dotProduct(b, "vpdpwssd", 16, v);
        int64_t bits = bitsOf(v[0]);
        StringRef name = bits == 512   ? "x86.avx512.pmaddw.d.512"
                         : bits == 256 ? "x86.avx2.pmadd.wd"
                                       : "x86.sse2.pmadd.wd";
        Value left = inElementsOf(b, 16, v[1]), right = inElementsOf(b, 16, v[2]);
        return arith::AddIOp::create(b, v[0], intrinsic(b, name, v[0].getType(), {left, right}));
      });
}

Value addByteProducts(ImplicitLocOpBuilder &b, const Target &target, Value sums,
                      Value unsignedBytes, Value signedBytes) {
  // The last operand is the one that may be a lane of a register.
  if (target.multipliesSignedBytes())
    return inPieces(b, {sums, signedBytes, unsignedBytes}, kNarrowestWords, kNarrowestWords,
                    [&](ValueRange x) {
                      Value left = inElementsOf(b, 8, x[1]), right = inElementsOf(b, 8, x[2]);
                      return intrinsic(b, "aarch64.neon.sdot", x[0].getType(), {x[0], left, right});
                    });
  if (target.hasByteProducts())
    return inPieces(b, {sums, unsignedBytes, signedBytes}, kNarrowestWords, widestWords(target),
                    [&](ValueRange x) { return dotProduct(b, "vpdpbusd", 8, x); });
  // vpmaddubsw would be quicker, but its 16-bit sums saturate. A tile shares these splits.
  for (bool odd : {false, true}) {
    Value left = alternateBytes(b, unsignedBytes, odd, /*isSigned=*/false);
    sums = addHalfProducts(b, target, sums, left, alternateBytes(b, signedBytes, odd, true));
  }
  return sums;
}

Value addBrainProducts(ImplicitLocOpBuilder &b, Value sums, Value x, Value y) {
  auto pairs = VectorType::get({2 * lanesOf(sums)}, b.getBF16Type());
  Value left = LLVM::BitcastOp::create(b, pairs, x), right = LLVM::BitcastOp::create(b, pairs, y);
  return intrinsic(b, "x86.avx512bf16.dpbf16ps.512", sums.getType(), {sums, left, right});
}

Value toShortFloats(ImplicitLocOpBuilder &b, const Target &target, Value floats) {
  if (target.precision != Precision::BF16)
    return inElementsOf(
        b, 16,
        arith::TruncFOp::create(b, VectorType::get({lanesOf(floats)}, b.getF16Type()), floats));
  auto type = VectorType::get({lanesOf(floats)}, b.getBF16Type());
  return inElementsOf(b, 16, intrinsic(b, "x86.avx512bf16.cvtneps2bf16.512", type, floats));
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

} // namespace tinsmith::cpu
