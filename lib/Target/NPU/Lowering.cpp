// The operands of a layer, and the ops that only move elements.
#include "Lowering.h"

#include "tinsmith/Conversion/Integer/Tables.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

constexpr StringLiteral kFromData = "its sizes depend on data";

static Encoding expectEncoding(Operation *op) {
  std::optional<Encoding> encoding = encodingOf(op);
  expect(isNarrow(elementTypeOf(op->getOperand(2))), "it is quantized to ",
         nameOf(elementTypeOf(op->getOperand(2))), ", and NPUs take int8, uint8 or int16");
  expect(isConstant(op->getOperand(1)) && isConstant(op->getOperand(2)),
         "its scale is computed at run time; quantize the float model with --calibration");
  expect(encoding.has_value(), "an activation must have one positive scale and one zero point");
  expect(encoding->isByte() || encoding->zeroPoint == 0, "int16 has the zero point ",
         encoding->zeroPoint, ", which must be 0");
  return *encoding;
}

static Array expectConstant(std::optional<Array> array) {
  expect(array.has_value(), "one of its constants cannot be computed");
  return *array;
}

void Lowering::expectFits(Value value, Encoding encoding) const {
  expect(constantShape(shapeOf(value)).has_value(), kFromData);
  int64_t size = llvm::product_of(extentsOf(value));
  expect(size > 0, "one of its tensors has no elements");
  expect(size <= INT32_MAX, "one of its tensors has more than 2^31 elements");
  if (!b.npu.takes(encoding.element))
    refuse(encodings.whyLacking(encoding.element, b.npu));
}

void Lowering::finish(Node *result) {
  layer.output = b.reinterpret(result, encodings.inside(layer.result));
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
  finish(b.convert(inner(op.getInput(), isWide ? widened(out) : out), out));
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

Node *Lowering::read(Value value) {
  Encoding encoding = encodings.inside(value);
  expectFits(value, encoding);
  if (isConstant(value))
    return constant(value, expectConstant(evaluateConstant(value)), encoding, true);
  Node *&placeholder = placeholders[value];
  if (!placeholder) {
    layer.inputs.push_back(value);
    placeholder = b.input(extentsOf(value), encoding);
  }
  return placeholder;
}

Node *Lowering::constant(Value value, const Array &data, Encoding like, bool mustMatch) {
  if (isNarrow(data.elementType())) {
    Encoding declared = like.element == data.elementType() ? like : like.flipped();
    return b.convert(b.constant(data, declared), like);
  }
  if (!isInIntegers || !isFloat(value)) {
    expectFits(value, encodings.inside(value));
    return b.encode(data, encodings.inside(value));
  }
  Operation *source = value.getDefiningOp();
  while (isView(source))
    source = source->getOperand(0).getDefiningOp();
  std::optional<Encoding> own = encodingOf(source);
  if (mustMatch || (own && own->isByte() == like.isByte()))
    return b.encode(data, mustMatch ? like : encodings.inside(*own));
  Node neighbour{.encoding = like};
  return b.encodeBeside(data, &neighbour);
}

Node *Lowering::operand(Value value, Encoding like) {
  if (isConstant(value))
    return constant(value, expectConstant(evaluateConstant(value)), like, false);
  if (!isInIntegers || !isFloat(value))
    return read(value);
  auto op = value.getDefiningOp<DequantizeOp>();
  expect(bool(op), "its input is not quantized");
  return levelsOf(op, op.getInput());
}

Node *Lowering::levelsOf(DequantizeOp op, Value levels) {
  Node *x = b.reinterpret(read(levels), encodings.inside(expectEncoding(op)));
  return isWide ? b.convert(x, widened(x->encoding)) : x;
}

Node *Lowering::compactOperand(Value value, Encoding like, bool mustMatch) {
  if (isConstant(value))
    return constant(value, expectConstant(compactConstant(value)), like, mustMatch);
  auto op = isInIntegers ? value.getDefiningOp<DequantizeOp>() : nullptr;
  Node *x =
      op ? levelsOf(op, beforeBroadcast(op.getInput())) : operand(beforeBroadcast(value), like);
  Ints shape(rankOf(value) - x->rank(), 1);
  shape.append(x->shape);
  return b.reshape(x, shape);
}

Node *Lowering::inner(Value value, Encoding out) {
  Operation *op = value.getDefiningOp();
  if (isInIntegers && op && !isa<DequantizeOp>(op) && value.hasOneUse() && !isConstant(value))
    return compute(op, out);
  return b.convert(operand(value, out), out);
}

Node *Lowering::unscaled(Node *x, Value value) {
  Type element = elementTypeOf(value);
  return isNarrow(element) ? b.reinterpret(x, encodings.inside({element, 1, 0})) : x;
}

Node *Lowering::compute(Operation *op, Encoding out) {
  b.location = op->getLoc();
  b.keepsInfinity = encodings.keepsInfinity(op->getResult(0));
  b.isExact = out.isFloat() && isa<DivOp, SqrtOp, ReciprocalOp, ReduceOp, PoolOp>(op) &&
              decisionReads(op->getResult(0));
  expect(!isControl(op), "an NPU has no branches or loops");
  expect(usedSymbols(op).empty(), kFromData);
  if (isa<QuantizeOp, DequantizeOp, CastOp>(op))
    return conversion(op, out);
  expect(!isNarrow(elementTypeOf(op->getResult(0))) || !selectedOperands(op).empty(),
         "it computes on ", nameOf(elementTypeOf(op->getResult(0))),
         " without a scale, and an NPU's integers saturate where the model's wrap");
  for (auto family :
       {&Lowering::move, &Lowering::group, &Lowering::elementwise, &Lowering::reduction})
    if (Node *result = (this->*family)(op, out))
      return result;
  refuse(b.npu.name, " has no ", op->getName().stripDialect());
}

/// Whether a cast to 16 bits is there for its rounding, and not only to save memory.
static bool roundingShows(Value half) {
  return decisionReads(half) || llvm::any_of(half.getUsers(), [](Operation *user) {
           return isa<CastOp>(user) || user->hasTrait<OpTrait::ReturnLike>();
         });
}

Node *Lowering::conversion(Operation *op, Encoding out) {
  Value input = op->getOperand(0);
  if (isa<CastOp>(op)) {
    if (isInIntegers && isFloat(input))
      return inner(input, out);
    expect(!isInIntegers, "its input is not quantized");
    Type element = elementTypeOf(op->getResult(0));
    if (out.isFloat() && !element.isF32() && roundingShows(op->getResult(0)))
      return b.roundTo(b.cast(unscaled(read(input), input), out), cast<FloatType>(element));
    return b.cast(unscaled(read(input), input),
                  isNarrow(element) ? encodings.inside({element, 1, 0}) : out);
  }
  Encoding encoding = encodings.inside(expectEncoding(op));
  if (isa<DequantizeOp>(op))
    return b.convert(b.reinterpret(read(input), encoding), out);
  Node *x = read(input);
  // TFLite's own kernel wraps around far outside the range. XNNPACK's, which takes an input's
  // bytes, does not.
  if (b.npu.family == Family::Tflite && (!isa<BlockArgument>(input) || !encoding.isByte()))
    x = b.clamp(x, {encoding.real(encoding.lowest()), encoding.real(encoding.highest())});
  return b.convert(x, encoding);
}

/// Whether no index can be negative.
static bool countsFromStart(Value indices) {
  Operation *op = indices.getDefiningOp();
  return elementTypeOf(indices).isUnsignedInteger(8) || isa_and_present<ArgReduceOp>(op) ||
         (op && (isView(op) || (isa<CastOp>(op) && !isFloat(op->getOperand(0)))) &&
          countsFromStart(op->getOperand(0)));
}

Node *Lowering::gather(GatherOp op, Encoding out) {
  auto axis = int64_t(op.getAxis());
  if (int64_t count = repeatCount(op); count && rankOf(op) == 4 && (axis == 1 || axis == 2)) {
    Ints factors = with({1, 1}, axis - 1, count);
    auto other = op.getInput().getDefiningOp<GatherOp>();
    bool isPair = repeatCount(other) && int64_t(other.getAxis()) == 3 - axis && other->hasOneUse();
    if (isPair)
      factors[2 - axis] = repeatCount(other);
    return b.repeatPixels(operand((isPair ? other : op).getInput(), out), factors);
  }
  Node *x = operand(op.getInput(), out);
  int64_t extent = x->shape[axis];
  if (isConstant(op.getIndices())) {
    Ints positions;
    for (double index : numbersOf(expectConstant(evaluateConstant(op.getIndices())))) {
      expect(index >= double(-extent) && index < double(extent), "an index is out of range");
      positions.push_back(llvm::mod(int64_t(index), extent));
    }
    return b.take(x, positions, axis);
  }
  Node *indices = read(op.getIndices());
  indices = b.reshape(indices, indices->size());
  if (!countsFromStart(op.getIndices())) {
    expect(b.npu.has(Kind::Less, indices->encoding.element), "an index may be negative, which ",
           b.npu.name, " cannot count from the end");
    Node *isNegative = b.binary(Kind::Less, indices, b.number(0, indices), b.plain(1));
    Node *fromEnd =
        b.binary(Kind::Add, indices, b.number(double(extent), indices), indices->encoding);
    indices = b.select(isNegative, fromEnd, indices);
  }
  return b.gather(x, indices, axis);
}

Node *Lowering::move(Operation *op, Encoding out) {
  Ints shape = extentsOf(op->getResult(0));
  auto input = [&] { return operand(op->getOperand(0), out); };
  auto fixed = [](ArrayRef<Dim> dims) { return Ints(*constantShape(dims)); };
  Node *moved =
      llvm::TypeSwitch<Operation *, Node *>(op)
          .Case([&](ReshapeOp) { return input(); })
          .Case([&](TransposeOp view) { return b.transpose(input(), view.getPermutation()); })
          .Case([&](BroadcastOp view) { return b.broadcast(compactOperand(view, out), shape); })
          .Case([&](GatherOp lookUp) { return gather(lookUp, out); })
          .Case([&](SliceOp view) {
            return b.slice(input(), fixed(view.getStarts()), shape, Ints(view.getSteps()));
          })
          .Case([&](ConcatOp concat) {
            Nodes parts;
            for (Value part : concat.getInputs())
              if (llvm::product_of(extentsOf(part)) > 0)
                parts.push_back(b.convert(operand(part, out), out));
            return b.concat(parts, int64_t(concat.getAxis()));
          })
          .Case([&](PadOp pad) {
            Ints low = fixed(pad.getLow()), high = fixed(pad.getHigh());
            if (pad.getMode() != PadMode::Constant)
              return b.pad(input(), low, high, pad.getMode());
            expect(isConstant(pad.getFill()), "its fill is computed at run time");
            double fill = expectConstant(evaluateConstant(pad.getFill())).getFloat(0);
            expect(isFloat(pad) || std::abs(fill) < 0x1p53, "its fill is too large");
            expect(!out.element.isInteger(32) || llvm::isInt<32>(int64_t(fill)),
                   "its fill does not fit in int32");
            if (isNarrow(elementTypeOf(pad)))
              fill = encodings.atPort(pad).real(int64_t(fill));
            return b.pad(b.convert(input(), out), low, high, fill);
          })
          .Default(nullptr);
  return moved ? b.convert(b.reshape(moved, shape), out) : nullptr;
}

} // namespace tinsmith::npu
