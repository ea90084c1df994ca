// Recognises rotary embeddings.
#include "Formulas.h"
#include "Positions.h"
#include "Rules.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// How the elements of a last axis form pairs.
struct Pairing {
  int64_t pairs;
  bool isInterleaved;

  Dim element(const Dim &pair, int64_t side) const {
    return isInterleaved ? 2 * pair + side : pair + side * pairs;
  }
};

/// An element, or its negative.
struct SignedElement {
  Position position;
  bool isNegated = false;

  bool operator==(const SignedElement &) const = default;
};

/// Follows views, negations, and concats whose part is certain.
SignedElement originOf(const Position &start) {
  SignedElement origin{sourceOf(start)};
  auto &[tensor, index] = origin.position;
  if (auto neg = tensor.getDefiningOp<NegOp>()) {
    SignedElement inner = originOf({neg.getInput(), index});
    return {inner.position, !inner.isNegated};
  }
  auto concat = tensor.getDefiningOp<ConcatOp>();
  Shape inPart = index;
  for (Value part : concat ? ValueRange(concat.getInputs()) : ValueRange()) {
    Dim &at = inPart[concat.getAxis()], extent = shapeOf(part)[concat.getAxis()];
    if (provablyNonNegative(at) && provablyBelow(at, extent))
      return originOf({part, inPart});
    at = at - extent;
  }
  return origin;
}

/// Whether `turned` has `(-b, a)` for each pair `(a, b)` of `x`.
bool isQuarterTurn(Value turned, Value x, const Pairing &pairing) {
  Shape shape = shapeOf(x);
  shape.back() = pairing.pairs;
  auto origin = [&, index = anyIndex(shape)](Value tensor, int64_t side) {
    Shape at = index;
    at.back() = pairing.element(at.back(), side);
    return originOf({tensor, at});
  };
  SignedElement negated = origin(x, 1);
  negated.isNegated = !negated.isNegated;
  return origin(turned, 0) == negated && origin(turned, 1) == origin(x, 0);
}

bool hasEqualPairs(const Array &table, const Pairing &pairing) {
  for (int64_t row = 0; row < table.size(); row += 2 * pairing.pairs)
    for (int64_t pair = 0; pair < pairing.pairs; ++pair)
      if (table.getFloat(row + *pairing.element(pair, 0).constant()) !=
          table.getFloat(row + *pairing.element(pair, 1).constant()))
        return false;
  return true;
}

/// Whether the op does the same for each index of a last axis that it keeps.
bool keepsLastAxis(Operation *op) {
  int64_t last = rankOf(op->getOperand(0)) - 1;
  if (auto gather = dyn_cast<GatherOp>(op))
    return int64_t(gather.getAxis()) < last;
  if (auto slice = dyn_cast<SliceOp>(op))
    return slice.getSteps().back() == 1;
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation().back() == last;
  return isa<ReshapeOp, BroadcastOp, ElementwiseOp>(op);
}

/// One element for each pair of a tensor whose pairs are provably equal, and else null. It is
/// computed anew from where the numbers were doubled, which halves the sines and cosines.
Value onePerPair(GraphBuilder &graph, Value tensor, const Pairing &pairing, int depth = 12) {
  if (rankOf(tensor) == 0 || shapeOf(tensor).back() != 2 * pairing.pairs || depth == 0)
    return {};
  Shape shape = shapeOf(tensor);
  shape.back() = pairing.pairs;
  auto firstOfEach = [&] {
    return graph.sliceAxis(tensor, rankOf(tensor) - 1, 0, pairing.pairs,
                           pairing.isInterleaved ? 2 : 1);
  };
  if (std::optional<Array> table = Array::ofConstant(tensor))
    return hasEqualPairs(*table, pairing) ? firstOfEach() : Value();
  Operation *op = tensor.getDefiningOp();
  if (auto concat = dyn_cast_if_present<ConcatOp>(op); concat && !pairing.isInterleaved &&
                                                       llvm::all_equal(concat.getInputs()) &&
                                                       shapeOf(concat.getInputs().front()) == shape)
    return concat.getInputs().front();

  Shape first = anyIndex(shape), second = first;
  second.back() = pairing.element(first.back(), 1);
  first.back() = pairing.element(first.back(), 0);
  if (sourceOf({tensor, first}) == sourceOf({tensor, second}))
    return firstOfEach();
  if (!op || op->getNumOperands() == 0 || !isa<ViewOp, GatherOp, ElementwiseOp>(op) ||
      !keepsLastAxis(op))
    return {};
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : MutableArrayRef(operands).drop_back(isa<GatherOp>(op)))
    if (!(operand = onePerPair(graph, operand, pairing, depth - 1)))
      return {};
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(tensorType(shape, elementTypeOf(tensor)));
  return copy->getResult(0);
}

Value rotationOf(GraphBuilder &graph, MulOp straight, MulOp across, const Pairing &pairing) {
  for (auto [x, cosines] : bothOrders(straight))
    for (auto [turned, sines] : bothOrders(across)) {
      if (!isQuarterTurn(turned, x, pairing))
        continue;
      Value cosine = onePerPair(graph, cosines, pairing);
      if (Value sine = cosine ? onePerPair(graph, sines, pairing) : cosine)
        return graph.infer<RotaryEmbeddingOp>(x, cosine, sine, pairing.isInterleaved);
    }
  return {};
}

Value recognizeRotation(GraphBuilder &graph, AddOp op) {
  int64_t width = rankOf(op) > 0 ? shapeOf(op).back().constant().value_or(0) : 0;
  if (!isFloat(op) || width == 0 || width % 2 != 0 || !privateOp<MulOp>(op.getLhs()) ||
      !privateOp<MulOp>(op.getRhs()))
    return {};
  for (auto [straight, across] : bothOrders(op))
    for (bool isInterleaved : {false, true})
      if (Value rotated = rotationOf(graph, straight.getDefiningOp<MulOp>(),
                                     across.getDefiningOp<MulOp>(), {width / 2, isInterleaved}))
        return rotated;
  return {};
}

} // namespace

Rules rotationRules() { return {rule(recognizeRotation)}; }

} // namespace tinsmith::tin
