// A run of ops whose result can be computed a few rows at a time.
#include "Strips.h"

#include "Kernels/Generators.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

using Rows = Strips::Rows;

int64_t extentAlong(Value tensor, int64_t axis) {
  return cast<ShapedType>(tensor.getType()).getDimSize(axis);
}

/// The operands that have rows. The others, such as weights, are needed whole.
OperandRange rowOperandsOf(Operation *op) {
  return op->getOperands().take_front(isa<ElementwiseOp, ConcatOp>(op) ? op->getNumOperands() : 1);
}

/// Their axis that becomes `axis` of the result.
std::optional<int64_t> rowAxisBefore(Operation *op, int64_t axis) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation()[axis];
  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    Shape from = shapeOf(reshape.getInput()), to = shapeOf(reshape);
    for (size_t i = 0; i < from.size(); ++i)
      if (from[i] == to[axis] &&
          product(ArrayRef(from).take_front(i)) == product(ArrayRef(to).take_front(axis)))
        return i;
    return std::nullopt;
  }
  auto pad = dyn_cast<PadOp>(op);
  auto concat = dyn_cast<ConcatOp>(op);
  bool keepsAxis = isa<ConvOp, PoolOp>(op)
                       ? int64_t(windowOf(op).axis(0)) == axis
                       : isa<ElementwiseOp>(op) || (pad && pad.getMode() == PadMode::Constant) ||
                             (concat && int64_t(concat.getAxis()) != axis);
  return keepsAxis ? std::optional(axis) : std::nullopt;
}

/// The rows of its operands that some of its result's are computed from, padding included.
Rows reachOf(Operation *op, int64_t axis, Rows rows) {
  if (auto pad = dyn_cast<PadOp>(op)) {
    int64_t low = *pad.getLow()[axis].constant();
    return {rows.begin - low, rows.end - low};
  }
  if (!isa<ConvOp, PoolOp>(op))
    return rows;
  Window window = windowOf(op);
  return {*window.position(0, rows.begin, 0).constant(),
          *window.position(0, rows.end - 1, window.kernel[0] - 1).constant() + 1};
}

Rows clipped(Rows rows, int64_t height) {
  return {std::max<int64_t>(rows.begin, 0), std::min(rows.end, height)};
}

/// Gives a copy of a pad or a window the pads of its strip.
void setPads(Operation *copy, int64_t axis, Rows reach, Rows given) {
  auto limit = [&](StringRef name, int64_t position, int64_t rows) {
    Shape pads(copy->getAttrOfType<DimsAttr>(name).getDims());
    // A pool's last window may reach past its padding.
    pads[position] = min(pads[position], rows);
    copy->setAttr(name, DimsAttr::get(copy->getContext(), pads));
  };
  if (isa<PadOp>(copy))
    return limit("low", axis, given.begin - reach.begin);
  limit("pads_low", 0, given.begin - reach.begin);
  limit("pads_high", 0, reach.end - given.end);
}

} // namespace

std::optional<Strips> Strips::upTo(Value last, int64_t axis,
                                   function_ref<bool(Operation *)> isInside) {
  Strips strips{last};
  DenseMap<Value, int64_t> wanted{{last, axis}};
  for (Operation *op = last.getDefiningOp(); op; op = op->getPrevNode()) {
    auto found = op->getNumResults() == 1 ? wanted.find(op->getResult(0)) : wanted.end();
    if (found == wanted.end() || !isInside(op))
      continue;
    std::optional<int64_t> before = rowAxisBefore(op, found->second);
    auto isOutside = [&](Operation *user) {
      return user->getNumResults() != 1 || !strips.contains(user->getResult(0));
    };
    if (!before || (op->getResult(0) != last && llvm::any_of(op->getUsers(), isOutside)))
      return std::nullopt;
    strips.axes.insert({op->getResult(0), found->second});
    for (Value operand : rowOperandsOf(op))
      if (wanted.try_emplace(operand, *before).first->second != *before)
        return std::nullopt;
  }
  return strips.contains(last) ? std::optional(strips) : std::nullopt;
}

int64_t Strips::heightOf(Value tensor) const { return extentAlong(tensor, axes.lookup(tensor)); }

std::optional<Strips::Needs> Strips::needsOf(int64_t number, int64_t count) const {
  Needs needs{{last, {heightOf(last) * number / count, heightOf(last) * (number + 1) / count}}};
  for (auto [tensor, axis] : axes) {
    Operation *op = tensor.getDefiningOp();
    Rows rows = clipped(reachOf(op, axis, needs[tensor]),
                        extentAlong(op->getOperand(0), *rowAxisBefore(op, axis)));
    if (rows.size() <= 0 || needs[tensor].size() <= 0)
      return std::nullopt;
    for (Value operand : rowOperandsOf(op)) {
      Rows &all = needs.try_emplace(operand, rows).first->second;
      all = {std::min(all.begin, rows.begin), std::max(all.end, rows.end)};
    }
  }
  return needs;
}

Value Strips::build(GraphBuilder &graph, const Needs &needs) const {
  DenseMap<Value, Value> made;
  auto rowsOf = [&](Value tensor, int64_t axis, Rows rows) {
    Value source = made.lookup_or(tensor, tensor);
    int64_t first = rows.begin - (contains(tensor) ? needs.lookup(tensor).begin : 0);
    // A contraction must still see that it reads bytes.
    if (auto widen = source.getDefiningOp<WidenOp>();
        widen && rows.size() < extentAlong(source, axis)) {
      Value bytes = graph.sliceAxis(widen.getInput(), axis, first, rows.size());
      return graph.create<WidenOp>(tensorType(shapeOf(bytes), elementTypeOf(widen)), bytes,
                                   graph.sliceAxis(widen.getZeroPoint(), axis, first, rows.size()));
    }
    return graph.sliceAxis(source, axis, first, rows.size());
  };
  for (auto [tensor, axis] : llvm::reverse(axes)) {
    Operation *op = tensor.getDefiningOp();
    int64_t before = *rowAxisBefore(op, axis);
    Rows rows = needs.lookup(tensor), reach = reachOf(op, axis, rows);
    Rows given = clipped(reach, extentAlong(op->getOperand(0), before));
    graph.location = op->getLoc();
    IRMapping operands;
    for (Value operand : rowOperandsOf(op))
      operands.map(operand, rowsOf(operand, before, given));
    Operation *copy = graph.builder.clone(*op, operands);
    if (isa<PadOp, ConvOp, PoolOp>(op))
      setPads(copy, axis, reach, given);
    Shape shape = shapeOf(tensor);
    shape[axis] = rows.size();
    copy->getResult(0).setType(tensorType(shape, elementTypeOf(tensor)));
    made[tensor] = copy->getResult(0);
  }
  return made[last];
}

} // namespace tinsmith::cpu
