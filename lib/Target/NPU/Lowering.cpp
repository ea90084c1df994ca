// The operands of a layer, and the ops that only move elements.
#include "Lowering.h"
#include "Resizes.h"

#include "tinsmith/Conversion/Integer/Tables.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

constexpr double kLargestSmallInFloat16 = 1 << 10;
constexpr StringLiteral kFromData = "its sizes depend on data";

static Array expectConstant(std::optional<Array> array) {
  expect(array.has_value(), "one of its constants cannot be computed");
  return *array;
}

/// All that a target with float64 does with it: it is a constant, is reshaped, or meets float32.
static bool onlyCarries(Value result) {
  Operation *op = result.getDefiningOp();
  return isConstant(result) || isa<ReshapeOp>(op) ||
         (isa<CastOp>(op) &&
          (elementTypeOf(result).isF32() || elementTypeOf(op->getOperand(0)).isF32()));
}

void Lowering::expectFits(Value value, Encoding encoding) const {
  expect(constantShape(shapeOf(value)).has_value(), kFromData);
  int64_t size = llvm::product_of(extentsOf(value));
  expect(size > 0 || (value == layer.result && isConstant(value) && b.npu.family == Family::Tflite),
         "one of its tensors has no elements");
  expect(size <= INT32_MAX, "one of its tensors has more than 2^31 elements");
  if (!b.npu.takes(encoding.element) || (encoding.element.isF64() && !onlyCarries(layer.result)))
    refuse(encodings.whyLacking(encoding.element, b.npu));
}

void Lowering::finish(Tensor result) {
  ops::ReturnOp::create(builder, b.location, b.reinterpret(result, encodings.inside(layer.result)));
}

void Lowering::asItIs() {
  Encoding out = encodings.inside(layer.result);
  expectFits(layer.result, out);
  finish(isConstant(layer.result) ? read(layer.result)
                                  : compute(layer.result.getDefiningOp(), out));
}

void Lowering::inIntegers() {
  auto op = layer.result.getDefiningOp<QuantizeOp>();
  Encoding out = encodings.inside(expectEncoding(op));
  expectFits(layer.result, out);
  isInIntegers = true;
  finish(b.convert(inner(op.getInput(), isWide ? out.widened() : out), out));
}

void Lowering::inWideIntegers() {
  expect(b.npu.types.contains('s'), b.npu.name, " has no int16");
  isWide = true;
  inIntegers();
}

void Lowering::asTable() {
  auto op = layer.result.getDefiningOp<QuantizeOp>();
  std::optional<integer::ByteFunction> function = integer::asByteFunction(op);
  expect(function && !function->isAffine, "it is no function of one tensor of bytes");
  Encoding declared = expectEncoding(op), out = encodings.inside(declared);
  int64_t lowest = encodings.atPort(function->source).lowest();
  Array table({function->table.size()}, out.element);
  for (int64_t i = 0; i < table.size(); ++i)
    table.setInteger(i, function->table.getInteger(uint8_t(lowest + i)) - declared.lowest() +
                            out.lowest());
  finish(b.lookUp(read(function->source), table, out));
}

Tensor Lowering::read(Value value) {
  Encoding encoding = encodings.inside(value);
  expectFits(value, encoding);
  if (isConstant(value))
    return constant(value, expectConstant(evaluateConstant(value)), encoding, true);
  Tensor &placeholder = placeholders[value];
  if (!placeholder) {
    layer.inputs.push_back(value);
    placeholder = layer.body->addArgument(RankedTensorType::get(extentsOf(value), encoding.type()),
                                          b.location);
  }
  return placeholder;
}

Tensor Lowering::constant(Value value, const Array &data, Encoding like, bool mustMatch) {
  Value source = quantization::beforeViews(value);
  if (isNarrow(data.elementType())) {
    Encoding declared = like.element == data.elementType() ? like : like.flipped();
    return b.convert(b.constant(data, declared, source), like);
  }
  if (!isInIntegers || !isFloat(value)) {
    expectFits(value, encodings.inside(value));
    return b.encode(data, encodings.inside(value), source);
  }
  std::optional<Encoding> own = encodingOf(source.getDefiningOp());
  if (mustMatch || (own && own->is8Bit() == like.is8Bit()))
    return b.encode(data, mustMatch ? like : encodings.inside(*own));
  return b.encodeBeside(data, like);
}

Tensor Lowering::operand(Value value, Encoding like) {
  if (isConstant(value))
    return constant(value, expectConstant(evaluateConstant(value)), like, false);
  if (!isInIntegers || !isFloat(value))
    return read(value);
  auto op = value.getDefiningOp<DequantizeOp>();
  expect(bool(op), "its input is not quantized");
  return levelsOf(op, op.getInput());
}

Tensor Lowering::levelsOf(DequantizeOp op, Value levels) {
  Tensor x = b.reinterpret(read(levels), encodings.inside(expectEncoding(op)));
  return isWide ? b.convert(x, x.encoding().widened()) : x;
}

Tensor Lowering::compactOperand(Value value, Encoding like, bool mustMatch) {
  if (isConstant(value))
    return constant(value, expectConstant(compactConstant(value)), like, mustMatch);
  auto op = isInIntegers ? value.getDefiningOp<DequantizeOp>() : nullptr;
  Tensor x =
      op ? levelsOf(op, beforeBroadcast(op.getInput())) : operand(beforeBroadcast(value), like);
  Ints shape(rankOf(value) - x.rank(), 1);
  llvm::append_range(shape, x.shape());
  return b.reshape(x, shape);
}

Tensor Lowering::inner(Value value, Encoding out) {
  Operation *op = value.getDefiningOp();
  if (isInIntegers && op && !isa<DequantizeOp>(op) && value.hasOneUse() && !isConstant(value))
    return compute(op, out);
  return b.convert(operand(value, out), out);
}

Tensor Lowering::unscaled(Tensor x, Value value) {
  Type element = elementTypeOf(value);
  return isNarrow(element) ? b.reinterpret(x, encodings.inside({element, 1, 0})) : x;
}

Tensor Lowering::compute(Operation *op, Encoding out) {
  b.location = op->getLoc();
  b.flags.keepsInfinity = encodings.keepsInfinity(op->getResult(0));
  b.flags.isExact = out.isFloat() && isa<DivOp, SqrtOp, ReciprocalOp, ReduceOp, PoolOp>(op) &&
                    decisionReads(op->getResult(0));
  b.flags.isSmall =
      llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()), [&](Value x) {
        Bounds bounds = encodings.boundsOf(x);
        bool isIndex = isa<GatherOp, GatherElementsOp, ScatterOp>(op) && x == op->getOperand(1);
        return isFloat(x) || isIndex ||
               std::max(-bounds.low, bounds.high) <
                   (b.npu.isQnn() ? kLargestSmallInFloat16 : kLargestSmall);
      });
  expect(!isControl(op),
         b.target.fallback == Target::Fallback::Cpu
             ? "an NPU has no branches or loops"
             : "it is too long to unroll, or its length or its sizes depend on data");
  expect(usedSymbols(op).empty(), kFromData);
  if (isa<QuantizeOp, DequantizeOp, CastOp>(op))
    return conversion(op, out);
  expect(!isNarrow(elementTypeOf(op->getResult(0))) || !selectedOperands(op).empty(),
         "it computes on ", nameOf(elementTypeOf(op->getResult(0))),
         " without a scale, and an NPU's integers saturate where the model's wrap");
  for (auto family : {&Lowering::move, &Lowering::group, &Lowering::elementwise,
                      &Lowering::reduction, &Lowering::ordering})
    if (Tensor result = (this->*family)(op, out))
      return result;
  refuse(b.npu.name, " has no ", op->getName().stripDialect());
}

Tensor Lowering::indicesInto(int64_t extent, Value given) {
  Tensor indices = read(given);
  indices = b.reshape(indices, indices.size());
  if (encodings.boundsOf(given).low >= 0)
    return indices;
  expect(b.npu.has(Kind::Less, indices.encoding().element), "an index may be negative, which ",
         b.npu.name, " cannot count from the end");
  Tensor isNegative = b.binary(Kind::Less, indices, 0);
  return b.select(isNegative, b.binary(Kind::Add, indices, double(extent)), indices);
}

Tensor Lowering::gather(GatherOp op, Encoding out) {
  auto axis = int64_t(op.getAxis());
  // An upsampling that the model spells out.
  if (int64_t count = repeatCount(op); count && isImageAxis(rankOf(op), axis)) {
    Ints factors = with({1, 1}, axis - 1, count);
    auto other = op.getInput().getDefiningOp<GatherOp>();
    bool isPair = repeatCount(other) && int64_t(other.getAxis()) == 3 - axis && other->hasOneUse();
    if (isPair)
      factors[2 - axis] = repeatCount(other);
    return b.repeatPixels(operand((isPair ? other : op).getInput(), out), factors);
  }
  Tensor x = operand(op.getInput(), out);
  int64_t extent = x.extent(axis);
  if (isConstant(op.getIndices())) {
    Ints positions;
    for (double index : numbersOf(expectConstant(evaluateConstant(op.getIndices())))) {
      expect(index >= double(-extent) && index < double(extent), "an index is out of range");
      positions.push_back(llvm::mod(int64_t(index), extent));
    }
    return b.take(x, positions, axis);
  }
  return b.gather(x, indicesInto(extent, op.getIndices()), axis);
}

Tensor Lowering::nearest(ResizeOp op, Encoding out) {
  // Resizes that follow each other are one.
  SmallVector<Ints> sources(rankOf(op));
  Value input;
  for (ResizeOp next = op; next && !asInterpolation(next) && (next == op || next->hasOneUse());
       next = input.getDefiningOp<ResizeOp>()) {
    input = next.getInput();
    for (int64_t axis : resizedAxes(next)) {
      Ints earlier = sourcesAlong(next, axis);
      for (int64_t &source : sources[axis])
        source = earlier[source];
      if (sources[axis].empty())
        sources[axis] = earlier;
    }
  }
  Tensor x = operand(input, out);
  Ints factors{1, 1};
  for (int64_t axis : llvm::reverse(llvm::seq(x.rank()))) {
    int64_t count = repeatCount(sources[axis], x.extent(axis));
    if (count > 0 && isImageAxis(x.rank(), axis))
      factors[axis - 1] = count;
    else if (!sources[axis].empty())
      x = b.take(x, sources[axis], axis);
  }
  return llvm::product_of(factors) > 1 ? b.repeatPixels(x, factors) : x;
}

Tensor Lowering::move(Operation *op, Encoding out) {
  Ints shape = extentsOf(op->getResult(0));
  auto input = [&] { return operand(op->getOperand(0), out); };
  auto fixed = [](ArrayRef<Dim> dims) { return Ints(*constantShape(dims)); };
  Tensor moved =
      llvm::TypeSwitch<Operation *, Tensor>(op)
          .Case([&](ReshapeOp) { return input(); })
          .Case([&](TransposeOp view) { return b.transpose(input(), view.getPermutation()); })
          .Case([&](BroadcastOp view) { return b.broadcast(compactOperand(view, out), shape); })
          .Case([&](GatherOp lookUp) { return gather(lookUp, out); })
          .Case([&](GatherElementsOp lookUp) { return gatherElements(lookUp, out); })
          .Case([&](ResizeOp resize) {
            return asInterpolation(op) ? Tensor() : nearest(resize, out);
          })
          .Case([&](SliceOp view) {
            return b.slice(input(), fixed(view.getStarts()), shape, Ints(view.getSteps()));
          })
          .Case([&](ConcatOp concat) {
            Tensors parts;
            for (Value part : concat.getInputs())
              if (llvm::product_of(extentsOf(part)) > 0)
                parts.push_back(b.convert(operand(part, out), out));
            return b.concat(parts, int64_t(concat.getAxis()));
          })
          .Case([&](PadOp pad) {
            Ints low = fixed(pad.getLow()), high = fixed(pad.getHigh());
            if (pad.getMode() == PadMode::Reflect)
              return b.mirrorPad(input(), low, high);
            if (pad.getMode() != PadMode::Constant)
              return b.padByTaking(input(), low, high, pad.getMode());
            expect(isConstant(pad.getFill()), "its fill is computed at run time");
            double fill = expectConstant(evaluateConstant(pad.getFill())).getFloat(0);
            expect(isFloat(pad) || std::abs(fill) < 0x1p53, "its fill is too large");
            expect(!out.element.isInteger(32) || llvm::isInt<32>(int64_t(fill)),
                   "its fill does not fit in int32");
            if (isNarrow(elementTypeOf(pad)))
              fill = encodings.atPort(pad).real(int64_t(fill));
            return b.pad(b.convert(input(), out), low, high, fill);
          })
          .Default(Tensor());
  return moved ? b.convert(b.reshape(moved, shape), out) : Tensor();
}

} // namespace tinsmith::npu
