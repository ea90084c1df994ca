// How an NPU holds each tensor of a function.
#include "Patterns.h"
#include "Ranges.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Target/NPU/Layers.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

/// TFLite has such weights in uint8 alone.
static bool hasAsymmetricWeights(Operation &op) {
  Operation *weight = isa<ConvOp, MatMulOp>(op)
                          ? quantization::beforeViews(op.getOperand(1)).getDefiningOp()
                          : nullptr;
  std::optional<Encoding> encoding = encodingOf(weight);
  return encoding && isConstant(weight->getResult(0)) &&
         encoding->zeroPoint != encoding->lowest() + 128;
}

static bool holdsInt64(Value value) { return elementTypeOf(value).isSignlessInteger(64); }

/// The tensors of int64 that become int32.
static DenseSet<Value> chooseNarrowed(func::FuncOp function, const Target &target, Ranges &ranges) {
  SmallVector<Value> longs(llvm::make_filter_range(function.getArguments(), holdsInt64));
  for (Operation &op : function.front())
    llvm::append_range(longs, llvm::make_filter_range(op.getResults(), holdsInt64));
  if (target.narrowsInt64)
    return {longs.begin(), longs.end()};
  DenseSet<Value> narrow = findNarrowIntegers(function, ranges);
  if (!target.mostGeneral().types.contains('l'))
    return narrow;
  // The interpreter takes the rest, but an op's operands must have one type.
  llvm::erase_if(longs, [&](Value x) { return narrow.contains(x); });
  while (!longs.empty()) {
    Value value = longs.pop_back_val();
    SmallVector<Operation *> ops(value.getUsers());
    if (!isConstant(value) && value.getDefiningOp())
      ops.push_back(value.getDefiningOp());
    for (Operation *op : ops)
      for (Value other : llvm::concat<Value>(op->getOperands(), op->getResults()))
        if (!isa<func::ReturnOp>(op) && narrow.erase(other))
          longs.push_back(other);
  }
  return narrow;
}

Encodings::Encodings(func::FuncOp function, const Target &target) {
  const Capabilities &npu = target.npu;
  isUnsigned = !npu.types.contains('b') || (npu.types.contains('u') && !npu.isTosa() &&
                                            llvm::any_of(function.front(), hasAsymmetricWeights));
  // Our own kernels take these as they are.
  changesTypes = target.fallback != Target::Fallback::Cpu;
  narrowsDoubles = target.narrowsFloat64;
  narrowsLongs = changesTypes && (!npu.types.contains('l') || target.narrowsInt64);
  Ranges ranges(function);
  if (narrowsLongs)
    narrowed = chooseNarrowed(function, target, ranges);
  infinities = findInfinities(function, ranges);
  for (Operation &op : function.front())
    for (Value x : llvm::concat<Value>(op.getOperands(), op.getResults()))
      if (isa<IntegerType>(elementTypeOf(x)) && !bounds.contains(x))
        bounds[x] = ranges.of(x);

  auto spread = [&](Value first, Encoding encoding) {
    for (SmallVector<Value> waiting{first}; !waiting.empty();) {
      Value value = waiting.pop_back_val();
      if (isConstant(value) && value != first)
        continue;
      if (!known.try_emplace(value, encoding).second)
        continue;
      if (Operation *op = value.getDefiningOp())
        llvm::append_range(waiting, selectedOperands(op));
      for (Operation *user : value.getUsers())
        if (llvm::is_contained(selectedOperands(user), value))
          waiting.push_back(user->getResult(0));
    }
  };
  for (QuantizeOp op : function.getOps<QuantizeOp>())
    if (std::optional<Encoding> encoding = encodingOf(op))
      spread(op, *encoding);
  for (DequantizeOp op : function.getOps<DequantizeOp>())
    if (std::optional<Encoding> encoding = encodingOf(op))
      spread(op.getInput(), *encoding);
}

Encoding Encodings::atPort(Value value) const {
  Type element = elementTypeOf(value);
  if ((changesTypes && (element.isF16() || element.isBF16())) ||
      (narrowsDoubles && element.isF64()))
    return {Float32Type::get(value.getContext())};
  if (narrowed.contains(value) || (changesTypes && element.isUnsignedInteger(16)))
    return {IntegerType::get(value.getContext(), 32)};
  if (changesTypes && element.isUnsignedInteger(32))
    return {IntegerType::get(value.getContext(), 64)};
  return known.lookup_or(value, Encoding{element, isNarrow(element) ? 1.0F : 0.0F});
}

std::string Encodings::whyLacking(Type element, const Capabilities &npu) const {
  if (changesTypes && element.isF64() && npu.hasFloats())
    return sentence(npu.name, " has no float64; pass --narrow-float64 to compute in float32");
  return sentence(npu.name, " has no ", nameOf(element),
                  narrowsLongs && element.isSignlessInteger(64)
                      ? ", and the values are not known to fit in int32; pass --narrow-int64 if "
                        "they do"
                      : "");
}

Encoding Encodings::inside(Encoding encoding) const {
  return encoding.is8Bit() && encoding.element.isUnsignedInteger() != isUnsigned
             ? encoding.flipped()
             : encoding;
}

} // namespace tinsmith::npu
