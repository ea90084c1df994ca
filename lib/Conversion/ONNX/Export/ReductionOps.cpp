// Reductions and running sums.
#include "Writer.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

Shape reducedShape(const Tensor &x, ArrayRef<int64_t> axes, bool keepsAxes) {
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(x.shape)) {
    bool isReduced = llvm::is_contained(axes, int64_t(axis)) ||
                     llvm::is_contained(axes, int64_t(axis) - x.rank());
    if (!isReduced || keepsAxes)
      shape.push_back(isReduced ? Dim(1) : extent);
  }
  return shape;
}

Tensor writeReduce(Writer &w, ReduceOp op, bool keepsAxes) {
  Tensor x = w.full(op.getInput());
  if (op.getAxes().empty())
    return x;
  bool isOverImage = x.rank() == 4 && op.getAxes() == ArrayRef<int64_t>{2, 3};
  if (keepsAxes && isOverImage && op.getKind() == ReduceKind::Mean && x.element().isF32())
    return w.add("GlobalAveragePool", x, shapeOf(op));
  return reduce(w, op.getKind(), x, op.getAxes(), keepsAxes);
}

Tensor writeArgReduce(Writer &w, ArgReduceOp op, bool keepsAxis) {
  Tensor x = w.full(op.getInput());
  int64_t axis = op.getAxis();
  NodeAttributes attributes{{"axis", axis}, {"keepdims", keepsAxis}};
  if (op.getLast())
    attributes.emplace_back("select_last_index", 1);
  return w.add(op.getKind() == ReduceKind::Max ? "ArgMax" : "ArgMin", x,
               reducedShape(x, axis, keepsAxis), elementTypeOf(op), attributes);
}

Tensor writeScan(Writer &w, ScanOp op) {
  return w.add(op.getKind() == ReduceKind::Sum ? "CumSum" : "CumProd",
               {w.full(op.getInput()), w.integer(op.getAxis())}, shapeOf(op),
               {{"exclusive", op.getExclusive()}, {"reverse", op.getReverse()}});
}

} // namespace

Tensor reduce(Graph &graph, ReduceKind kind, const Tensor &x, ArrayRef<int64_t> axes,
              bool keepsAxes) {
  constexpr StringLiteral kOperators[] = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax",
                                          "ReduceMin"};
  return graph.withAxes(kOperators[int(kind)], x, axes, kind == ReduceKind::Sum ? 13 : 18,
                        reducedShape(x, axes, keepsAxes), {{"keepdims", keepsAxes}});
}

Tensor fuseIntoReduction(Writer &w, ReshapeOp op) {
  Value input = op.getInput();
  if (w.compact(input).constant())
    return {};
  auto dropsAxes = [&](Value reduced, ArrayRef<int64_t> axes) {
    return reducedShape({nullptr, shapeOf(reduced)}, axes, /*keepsAxes=*/false) == shapeOf(op);
  };
  if (auto source = soleProducer<ReduceOp>(input); source && dropsAxes(input, source.getAxes()))
    return writeReduce(w, source, /*keepsAxes=*/false);
  if (auto source = soleProducer<ArgReduceOp>(input);
      source && dropsAxes(input, int64_t(source.getAxis())))
    return writeArgReduce(w, source, /*keepsAxis=*/false);
  return {};
}

Tensor writeReduction(Writer &w, Operation *op) {
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](ReduceOp op) { return writeReduce(w, op, /*keepsAxes=*/true); })
      .Case([&](ArgReduceOp op) { return writeArgReduce(w, op, /*keepsAxis=*/true); })
      .Case([&](ScanOp op) { return writeScan(w, op); })
      .Default(Tensor());
}

} // namespace tinsmith::exporter
