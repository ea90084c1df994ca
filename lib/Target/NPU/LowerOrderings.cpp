// Sorts, suppression, and the ops that pick or place single elements.
#include "Legalize/Real.h"
#include "Lowering.h"

#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

static Tensor countUp(Builder &b, ArrayRef<int64_t> shape, int64_t step = 1) {
  return b.integers(shape, llvm::map_to_vector(llvm::seq(llvm::product_of(shape)),
                                               [&](int64_t i) { return i * step; }));
}

Tensor Lowering::gatherElements(GatherElementsOp op, Encoding out) {
  Tensor x = operand(op.getInput(), out);
  auto axis = int64_t(op.getAxis());
  Ints shape = extentsOf(op), strides = computeStrides(x.shape());
  Tensor positions = b.cast(indicesInto(x.extent(axis), op.getIndices()), b.plain(32));
  positions = b.reshape(positions, shape);
  if (strides[axis] > 1)
    positions = b.binary(Kind::Mul, positions, double(strides[axis]));
  for (int64_t other : llvm::seq(x.rank()))
    if (other != axis && shape[other] > 1)
      positions = b.binary(Kind::Add, positions,
                           countUp(b, with(Ints(x.rank(), 1), other, shape[other]), strides[other]),
                           b.plain(32));
  return b.gather(b.reshape(x, x.size()), b.reshape(positions, positions.size()), 0);
}

/// The updates follow the input's own rows, each of which goes to its own place.
Tensor Lowering::scatter(ScatterOp op, Encoding out) {
  Tensor x = operand(op.getInput(), out);
  int64_t count = x.extent(0);
  if (product(shapeOf(op.getIndices())) == 0)
    return x;
  Tensor all = b.concat({x, operand(op.getUpdates(), out)}, 0);
  if (std::optional<Array> known = !op.getKind() && isConstant(op.getIndices())
                                       ? evaluateConstant(op.getIndices())
                                       : std::nullopt) {
    Ints sources = llvm::to_vector(llvm::seq(count));
    for (auto [i, row] : llvm::enumerate(known->values<int64_t>())) {
      expect(row >= 0 && row < count, "an index is out of range");
      sources[row] = count + int64_t(i);
    }
    return b.take(all, sources, 0);
  }
  Tensor rows = b.concat({countUp(b, count), b.cast(read(op.getIndices()), b.plain(32))}, 0);
  if (op.getKind())
    return b.segment(kindOf(*op.getKind()), all, rows, count);
  // The last update of a row wins.
  Builder places = b;
  places.flags.isSmall = !b.npu.isQnn() && all.extent(0) < kLargestSmall;
  Tensor last = places.segment(Kind::Largest, countUp(b, {all.extent(0), 1}), rows, count);
  return b.gather(all, b.reshape(last, count), 0);
}

Tensor Lowering::sortRows(Tensor rows, int64_t count, bool descends) {
  Encoding type = rows.encoding();
  if (type.isFloat())
    rows = b.select(b.binary(Kind::Equal, rows, rows, b.plain(1)), rows, b.number(HUGE_VAL, rows));
  if (!descends)
    rows = b.unary(type.isFloat() ? Kind::Neg : Kind::Not, rows, type);
  return b.create<ops::TopKOp>({rows.extent(0), count}, b.plain(32), rows);
}

/// TFLite's op breaks ties at will, so it gets the boxes sorted, with their ranks as scores. A box
/// without an area leads them, so that a 0 in its result can stand for none.
/// They overlap neither each other nor any real box. TFLite takes a box without an area again and
/// again, since it does not overlap itself, so these stand in for such.
static Tensor boxesApart(Builder &b, int64_t count) {
  constexpr double kFar = 0x1p100;
  std::vector<double> corners;
  for (int64_t i = 1; i <= count; ++i)
    llvm::append_values(corners, double(i) * kFar, 0, double(i + 1) * kFar, 1 / kFar);
  return b.encode(b.floatArray({count, 4}, corners), b.floats());
}

Tensor Lowering::suppress(SuppressOp op) {
  std::optional<double> overlap = uniformValue(op.getOverlap());
  expect(overlap && !op.getLooped() && !op.getCentred(),
         "it must be bounded first; run npu-bound-sizes");
  Ints shape = extentsOf(op.getScores());
  int64_t rows = shape[0] * shape[1], count = shape[2], width = extentsOf(op)[1];
  Tensor boxes = read(op.getBoxes()), scores = b.reshape(read(op.getScores()), {rows, count});
  Tensor passes = b.binary(Kind::Less, b.reshape(read(op.getLeast()), {1, 1}), scores, b.plain(1));
  scores = b.select(passes, scores, b.number(-HUGE_VAL, scores));
  Tensor orders = b.create<ops::TopKOp>({rows, count}, b.plain(32), scores);
  Tensor candidates = b.reduce(Kind::Sum, b.cast(passes, b.plain(32)), 1, b.plain(32));
  Tensor ranks = b.binary(Kind::Sub, b.binary(Kind::Add, candidates, 1), countUp(b, {1, count + 1}),
                          b.plain(32));
  ranks = b.cast(ranks, b.floats());
  Tensor above = b.constant(b.floatArray({}, std::nextafter(float(*overlap), 1.0F)), b.floats());
  Tensor apart = boxesApart(b, count + 1);
  Tensors taken;
  for (int64_t row = 0; row < rows; ++row) {
    Tensor order = b.reshape(b.sliceAxis(orders, 0, row, 1), count);
    Tensor own = b.reshape(b.sliceAxis(boxes, 0, row / shape[1], 1), {count, 4});
    own = b.concat({b.sliceAxis(apart, 0, 0, 1), b.gather(own, order, 0)}, 0);
    Real sides = Real(b, b.sliceAxis(own, 1, 2, 2)) - Real(b, b.sliceAxis(own, 1, 0, 2));
    Real area = Real(b, b.sliceAxis(sides, 1, 0, 1)) * Real(b, b.sliceAxis(sides, 1, 1, 1));
    own = b.select(area.like(0) < area, own, apart);
    Tensor places = b.create<ops::SuppressOp>(
        width + 1, b.plain(32), own, b.reshape(b.sliceAxis(ranks, 0, row, 1), count + 1), above);
    order = b.concat({b.integers(1, -1), order}, 0);
    taken.push_back(b.reshape(b.gather(order, b.sliceAxis(places, 0, 1, width), 0), {1, width}));
  }
  Tensor all = b.concat(taken, 0);
  if (uniformValue(op.getMost()) >= double(width))
    return all;
  Tensor most = b.reshape(read(op.getMost()), {1, 1});
  Tensor columns = b.cast(countUp(b, {1, width}), most.encoding());
  return b.select(b.binary(Kind::Less, columns, most, b.plain(1)), all, b.number(-1, all));
}

Tensor Lowering::ordering(Operation *op, Encoding out) {
  if (!isa<ScatterOp, ArgSortOp, SuppressOp>(op))
    return {};
  expect(!isInIntegers, b.npu.name, " has no ", op->getName().stripDialect(), " of ",
         nameOf(out.element));
  if (auto places = dyn_cast<ScatterOp>(op))
    return scatter(places, out);
  auto sort = dyn_cast<ArgSortOp>(op);
  if (!sort)
    return castTo(suppress(cast<SuppressOp>(op)), out);
  Tensor x = read(sort.getInput());
  if (x.encoding().isQuantized())
    x = b.convert(x, b.floats());
  int64_t length = x.shape().back();
  Tensor order = sortRows(b.reshape(x, {x.size() / length, length}), extentsOf(sort).back(),
                          sort.getDescending());
  return castTo(b.reshape(order, extentsOf(sort)), out);
}

} // namespace tinsmith::npu
