// The generic lowering: code for any element of any tensor inside a kernel.
#include "tinsmith/Conversion/Kernels/ElementEmitter.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

/// Elements up to so far apart are loaded with those between them.
constexpr int64_t kWidestShuffledStride = 4;

/// Whether a stride is `min(extent - 1, 1)`, which is 0 or 1 for a tensor that has elements.
bool isBroadcastStride(const Dim &stride) {
  const Dim::Atom *atom = stride.asAtom();
  return atom && atom->kind == Dim::Atom::Kind::Min && atom->operands.size() == 2 &&
         llvm::is_contained(atom->operands, Dim(1)) && provablyAtMost(-1, stride);
}

Value zeroOf(ImplicitLocOpBuilder &b, Type type) {
  return arith::ConstantOp::create(b, b.getZeroAttr(type));
}

Value bitcast(ImplicitLocOpBuilder &b, Value value, Type type) {
  return value.getType() == type ? value : arith::BitcastOp::create(b, type, value);
}

Value onlyElement(ImplicitLocOpBuilder &b, const Array &array) {
  Type carrier = carrierType(array.elementType());
  uint64_t bits = 0;
  std::memcpy(&bits, array.bytes(), array.byteSize());
  APInt pattern(carrier.getIntOrFloatBitWidth(), bits);
  if (auto real = dyn_cast<FloatType>(carrier))
    return arith::ConstantFloatOp::create(b, real, APFloat(real.getFloatSemantics(), pattern));
  return arith::ConstantOp::create(b, b.getIntegerAttr(carrier, pattern));
}

/// The lane to evaluate for each of a vector's. Those past a symbolic count repeat the last one.
Shape lanesToEvaluate(const Lanes &lanes) {
  Shape result;
  for (int64_t lane = 0; lane < lanes.active.constant().value_or(lanes.count); ++lane)
    result.push_back(lane == 0 ? 0 : min(lane, lanes.active - 1));
  return result;
}

/// The index of the input element that a pad repeats at `position`, counted from the input's start.
Dim repeatedPosition(PadMode mode, const Dim &position, const Dim &extent) {
  if (provablyNonNegative(position) && provablyBelow(position, extent))
    return position;
  if (mode == PadMode::Edge)
    return max(0, min(position, extent - 1));
  if (mode == PadMode::Wrap)
    return mod(position, extent);
  Dim period = max(2 * extent - 2, 1), phase = mod(position, period);
  return min(phase, period - phase);
}

} // namespace

Type carrierType(Type element) {
  return element.isF16() || element.isBF16() ? IntegerType::get(element.getContext(), 16)
                                             : signless(element);
}

ElementEmitter::ElementEmitter(KernelOp kernel, LoopBuilder &loops, Memory &memory)
    : Accesses(kernel), loops(loops), memory(memory), b(loops.b) {}

Value ElementEmitter::element(Value tensor, ArrayRef<Dim> index, const Lanes &lanes) {
  Known known;
  return element(tensor, index, lanes, known);
}

Value ElementEmitter::element(Value tensor, ArrayRef<Dim> index, const Lanes &lanes, Known &known) {
  auto found = known.find(tensor);
  if (found != known.end() && ArrayRef<Dim>(found->second.first) == index)
    return found->second.second;

  Element source = throughViews(tensor, index);
  Value value;
  if (product(shapeOf(source.tensor)) == 0)
    value = zeroOf(b, lanes.typeOf(carrierType(elementTypeOf(tensor)))); // Never reached.
  else if (std::optional<Address> address = addressOf(source.tensor, source.index))
    value = read(tensor, *address, lanes);
  else if (lanes.count > 1 && !dependsOn(source.index, lanes.variable))
    value = loops.splat(element(source.tensor, source.index, {}), lanes);
  else
    value = evaluate(source.tensor.getDefiningOp(), source.index, lanes, known);
  known[tensor] = {Shape(index), value};
  return value;
}

Value ElementEmitter::evaluate(Operation *op, ArrayRef<Dim> index, const Lanes &lanes,
                               Known &known) {
  Value result = op->getResult(0);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](ElementwiseOp elementwise) {
        Values operands;
        for (Value operand : op->getOperands())
          operands.push_back(element(operand, index, lanes, known));
        return applyBody(elementwise, operands, lanes);
      })
      .Case([&](ConstantOp constant) {
        return loops.splat(onlyElement(b, Array::fromAttribute(constant.getValue())), lanes);
      })
      .Case([&](IotaOp iota) { return numbers(iota, index, lanes); })
      .Case([&](ExtentsOp extents) {
        return lanes.count == 1 ? extent(extents, index) : laneByLane(result, index, lanes);
      })
      .Case([&](ConcatOp concat) {
        Value value = concatenated(concat, concat.getInputs(), Shape(index), lanes);
        return value ? value : laneByLane(result, index, lanes);
      })
      .Case([&](PadOp pad) { return padded(pad, index, lanes); })
      .Case<GatherOp, GatherElementsOp>(
          [&](auto gather) { return gathered(gather, gather.getAxis(), index, lanes); })
      .Default([&](Operation *anchor) { return emitReduction(*this, anchor, index, lanes); });
}

Value ElementEmitter::applyBody(ElementwiseOp op, ValueRange operands, const Lanes &lanes) {
  if (auto lookup = dyn_cast<LookupOp>(*op))
    if (Value entries = memory.lookUp(lookup.getTable(), operands.front()))
      return entries;
  if (Value result = memory.applyNatively(op, operands))
    return result;
  Type carrier = carrierType(elementTypeOf(op->getResult(0)));
  if (isa<BitCastOp>(op))
    return bitcast(b, operands.front(), lanes.typeOf(carrier));
  Values typed;
  for (auto [value, tensor] : llvm::zip_equal(operands, op->getOperands()))
    typed.push_back(isa<SelectOp>(op)
                        ? value
                        : bitcast(b, value, lanes.typeOf(signless(elementTypeOf(tensor)))));
  return bitcast(b, op.buildScalarBody(b, typed), lanes.typeOf(carrier));
}

Value ElementEmitter::laneByLane(Value tensor, ArrayRef<Dim> index, const Lanes &lanes) {
  Value vector = zeroOf(b, lanes.typeOf(carrierType(elementTypeOf(tensor))));
  for (auto [slot, lane] : llvm::enumerate(lanesToEvaluate(lanes))) {
    Shape at;
    for (const Dim &coordinate : index)
      at.push_back(lanes.at(coordinate, lane));
    vector = vector::InsertOp::create(b, element(tensor, at, {}), vector, int64_t(slot));
  }
  return vector;
}

Value ElementEmitter::read(Value tensor, const Address &address, const Lanes &lanes) {
  Type carrier = carrierType(elementTypeOf(tensor));
  auto load = [&](const Dim &lane, const Lanes &run) {
    return memory.load(address.operand, lanes.at(address.position, lane), carrier, run);
  };
  std::optional<Dim> stride = strideAlong(address.position, lanes.variable);
  if (stride == Dim(0))
    return loops.splat(load(0, {}), lanes);
  if (stride == Dim(1))
    return load(0, lanes);
  std::optional<int64_t> step = stride ? stride->constant() : std::nullopt;
  if (step && std::abs(*step) <= kWidestShuffledStride && std::abs(*step) < lanes.count &&
      lanes.isFull() && memory.prefersShuffles())
    return readEvery(*step, address, carrier, lanes);
  // An operand that is broadcast in some runs only.
  if (stride && isBroadcastStride(*stride))
    return loops
        .branch(
            loops.less(0, *stride), lanes.typeOf(carrier), [&] { return Values{load(0, lanes)}; },
            [&] { return Values{loops.splat(load(0, {}), lanes)}; })
        .front();

  Value vector = zeroOf(b, lanes.typeOf(carrier));
  for (auto [slot, lane] : llvm::enumerate(lanesToEvaluate(lanes)))
    vector = vector::InsertOp::create(b, load(lane, {}), vector, int64_t(slot));
  return vector;
}

/// Loads no element before the lowest lane's or after the highest's.
Value ElementEmitter::readEvery(int64_t stride, const Address &address, Type carrier,
                                const Lanes &lanes) {
  int64_t count = lanes.count, lowest = stride < 0 ? count - 1 : 0;
  int64_t span = (count - 1) * std::abs(stride) + 1;
  Value result = zeroOf(b, lanes.typeOf(carrier));
  for (int64_t next = 0; next < span; next += count) {
    int64_t first = std::min(next, span - count);
    Value loaded =
        memory.load(address.operand, lanes.at(address.position, lowest) + first, carrier, lanes);
    auto order = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
      int64_t inLoaded = (lane - lowest) * stride - first;
      return inLoaded >= 0 && inLoaded < count ? count + inLoaded : lane;
    });
    result = vector::ShuffleOp::create(b, result, loaded, order);
  }
  return result;
}

void ElementEmitter::write(Value value, const Dim &position, const Lanes &lanes) {
  if (lanes.count == 1 || strideAlong(position, lanes.variable) == Dim(1))
    return memory.store(value, lanes.at(position, 0), lanes);
  // Backwards, so that the last active lane overwrites what the lanes after it stored in its place.
  Shape order = lanesToEvaluate(lanes);
  for (int64_t slot : llvm::reverse(llvm::seq<int64_t>(order.size())))
    memory.store(vector::ExtractOp::create(b, value, slot), lanes.at(position, order[slot]), {});
}

Value ElementEmitter::number(const Dim &value, Value tensor) {
  return ScalarMath(b, loops.indexType).cast(loops.value(value), elementTypeOf(tensor));
}

Value ElementEmitter::numbers(IotaOp op, ArrayRef<Dim> index, const Lanes &lanes) {
  const Dim &position = index[op.getAxis()];
  if (lanes.count == 1)
    return number(position, op);
  std::optional<Dim> stride = strideAlong(position, lanes.variable);
  if (!stride)
    return laneByLane(op, index, lanes);
  bool fits32Bits = provablyAtMost(shapeOf(op)[op.getAxis()], INT32_MAX);
  Type type = fits32Bits ? b.getI32Type() : loops.indexType;
  auto everywhere = [&](const Dim &dim) {
    return loops.splat(ScalarMath(b, loops.indexType).cast(loops.value(dim), type), lanes);
  };
  ScalarMath m(b, type);
  Value first = everywhere(lanes.at(position, 0)), step = everywhere(*stride);
  return m.cast(m.add(first, m.mul(step, loops.laneNumbers(lanes, type))), elementTypeOf(op));
}

Value ElementEmitter::extent(ExtentsOp op, ArrayRef<Dim> index) {
  Dim position = linearize(index, denseStrides(shapeOf(op)));
  Value result = number(op.getValues().front(), op);
  for (auto [slot, value] : llvm::enumerate(op.getValues().drop_front()))
    result =
        arith::SelectOp::create(b, loops.less(int64_t(slot), position), number(value, op), result);
  return result;
}

/// Finds the part by bisection. Null where the lanes may lie in different parts.
Value ElementEmitter::concatenated(ConcatOp op, ValueRange parts, Shape index, const Lanes &lanes) {
  if (parts.size() == 1)
    return element(parts.front(), index, lanes);
  int64_t axis = op.getAxis();
  ValueRange front = parts.take_front(parts.size() / 2), back = parts.drop_front(front.size());
  Dim seam = 0;
  for (Value part : front)
    seam += shapeOf(part)[axis];
  Shape inBack = index;
  inBack[axis] = index[axis] - seam;

  if (provablyBelow(index[axis], seam))
    return concatenated(op, front, index, lanes);
  if (provablyAtMost(seam, index[axis]))
    return concatenated(op, back, inBack, lanes);
  if (dependsOn(index[axis], lanes.variable))
    return {};
  return loops.branch(
      loops.less(index[axis], seam), lanes.typeOf(carrierType(elementTypeOf(op))),
      [&] { return Values{concatenated(op, front, index, lanes)}; },
      [&] { return Values{concatenated(op, back, inBack, lanes)}; })[0];
}

Value ElementEmitter::padded(PadOp op, ArrayRef<Dim> index, const Lanes &lanes) {
  Shape input = shapeOf(op.getInput()), result = shapeOf(op), inner(index);
  Value inside;
  auto fill = [&] { return Values{element(op.getFill(), {}, lanes)}; };
  for (auto [position, extent, grown, low] : llvm::zip_equal(inner, input, result, op.getLow())) {
    if (grown == extent)
      continue;
    position = position - low;
    if (op.getMode() != PadMode::Constant)
      position = repeatedPosition(op.getMode(), position, extent);
    else if (provablyBelow(position, 0) || provablyAtMost(extent, position))
      return fill()[0];
    else if (!dependsOn(position, lanes.variable))
      inside = loops.within(position, extent, inside);
    else if (!provablyNonNegative(position) || !provablyBelow(position, extent))
      return laneByLane(op, index, lanes);
  }
  auto copy = [&] { return Values{element(op.getInput(), inner, lanes)}; };
  if (!inside)
    return copy()[0];
  return loops.branch(inside, lanes.typeOf(carrierType(elementTypeOf(op))), copy, fill)[0];
}

Value ElementEmitter::gathered(Operation *op, int64_t axis, ArrayRef<Dim> index,
                               const Lanes &lanes) {
  Value input = op->getOperand(0), indices = op->getOperand(1);
  bool takesSlices = isa<GatherOp>(op);
  ArrayRef<Dim> inIndices = takesSlices ? index.slice(axis, rankOf(indices)) : index;
  if (dependsOn(inIndices, lanes.variable))
    return laneByLane(op->getResult(0), index, lanes);

  Dim extent = shapeOf(input)[axis];
  // The test is made in the wider of the two types, so that no index wraps into range.
  Type given = elementTypeOf(indices);
  Type wide =
      given.getIntOrFloatBitWidth() > loops.indexType.getWidth() ? given : Type(loops.indexType);
  ScalarMath m(b, wide);
  Value position = ScalarMath(b, given).cast(element(indices, inIndices, {}), wide);
  Value limit = ScalarMath(b, loops.indexType).cast(loops.value(extent), wide);
  position = m.select(m.less(position, m.number(0, position)), m.add(position, limit), position);
  Value inRange = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, position, limit);

  Type type = lanes.typeOf(carrierType(elementTypeOf(input)));
  auto take = [&] {
    Shape inInput(index.take_front(axis));
    inInput.push_back(loops.bind(m.cast(position, loops.indexType), extent));
    llvm::append_range(inInput, index.drop_front(axis + (takesSlices ? inIndices.size() : 1)));
    return Values{element(input, inInput, lanes)};
  };
  return loops.branch(inRange, type, take, [&] {
    memory.reportIndexOutOfRange();
    return Values{zeroOf(b, type)};
  })[0];
}

void ElementEmitter::finish(Value tensor, Value value, ArrayRef<Dim> index, const Lanes &lanes) {
  Shape at(index);
  Known known;
  known[tensor] = {at, value};
  for (Operation *op : opsAfter(tensor)) {
    if (isPermutingView(op))
      at = resultIndex(op, at); // Fusion puts these only where one value is alive.
    else
      value = evaluate(op, at, lanes, known);
    known[op->getResult(0)] = {at, value};
  }
  write(value, resultLayout.position(at), lanes);
}

} // namespace tinsmith::kernels
