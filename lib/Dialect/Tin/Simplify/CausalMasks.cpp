// Finds the causal limits in a mask.
#include "CausalMasks.h"

#include "MaskFormula.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The keys up to diagonal `last`, and after diagonal `before` if there is one.
struct Band {
  size_t last;
  std::optional<size_t> before;

  bool holds(unsigned outcomes) const {
    return (outcomes >> last & 1) != 0 && !(before && (outcomes >> *before & 1) != 0);
  }
};

/// No key is up to one diagonal but beyond a later one.
bool canOccur(unsigned outcomes, ArrayRef<Dim> diagonals) {
  for (auto [i, earlier] : llvm::enumerate(diagonals))
    for (auto [j, later] : llvm::enumerate(diagonals))
      if ((outcomes >> i & 1) > (outcomes >> j & 1) && provablyAtMost(earlier, later))
        return false;
  return true;
}

std::optional<HiddenKeys> asHidden(const MaskFormula::Term *outside,
                                   const MaskFormula::Term *inside) {
  auto hides = [](const MaskFormula::Term *term) {
    return term->kind == MaskFormula::Term::Kind::Number &&
           HiddenKeys::hides(term->number, term->element);
  };
  if (hides(outside))
    return HiddenKeys{outside->number};
  for (size_t side = 0; isa_and_present<AddOp>(outside->op) && side < 2; ++side) {
    const MaskFormula::Term *number = outside->operands[side];
    if (hides(number) && (outside->operands[1 - side] == inside || std::isinf(number->number)))
      return HiddenKeys{number->number, std::isfinite(number->number)};
  }
  return std::nullopt;
}

/// The mask must be one formula inside the band, and one that hides keys outside it.
std::optional<CausalMask> splitAt(MaskFormula &formula, const Band &band) {
  ArrayRef<Dim> diagonals = formula.diagonals();
  KeyLimits limits{.isCausal = true, .offset = diagonals[band.last]};
  if (band.before) {
    limits.window = (limits.offset - diagonals[*band.before]).constant();
    if (limits.window.value_or(0) < 1 || !llvm::isInt<32>(*limits.window))
      return std::nullopt;
  }
  const MaskFormula::Term *inside = nullptr, *outside = nullptr;
  for (unsigned outcomes = 0; outcomes < 1U << diagonals.size(); ++outcomes) {
    if (!canOccur(outcomes, diagonals))
      continue;
    const MaskFormula::Term *term = formula.where(outcomes);
    const MaskFormula::Term *earlier = std::exchange(band.holds(outcomes) ? inside : outside, term);
    if (earlier && earlier != term)
      return std::nullopt;
  }
  std::optional<HiddenKeys> hidden = inside && outside ? asHidden(outside, inside) : std::nullopt;
  if (!hidden)
    return std::nullopt;
  bool isZero = inside->kind == MaskFormula::Term::Kind::Number && inside->number == 0;
  return CausalMask{limits, *hidden, isZero ? Value() : formula.build(inside)};
}

std::optional<CausalMask> splitAtAnyBand(GraphBuilder &graph, Value mask, const Dim &keys) {
  MaskFormula formula(graph, mask, keys);
  size_t count = formula.diagonals().size();
  for (size_t last = 0; last < count; ++last)
    for (size_t before = 0; before < count; ++before)
      if (auto split =
              splitAt(formula, {last, before == last ? std::nullopt : std::optional(before)}))
        return split;
  return std::nullopt;
}

/// The tensor whose last axis is spelt otherwise than the keys', and is broadcast to them. That is
/// left where an exporter gives the padding's length a name of its own.
Value beforeRenamedKeys(Value mask) {
  Value source = mask;
  if (auto reshape = source.getDefiningOp<ReshapeOp>();
      reshape &&
      ArrayRef<Dim>(shapeOf(reshape.getInput())).drop_back(rankOf(reshape.getInput()) > 0) ==
          ArrayRef<Dim>(shapeOf(mask)).drop_back())
    source = reshape.getInput();
  if (auto broadcast = source.getDefiningOp<BroadcastOp>())
    source = broadcast.getInput();
  bool isRenamed = rankOf(source) == rankOf(mask) && shapeOf(source).back() != 1 &&
                   shapeOf(source).back() != shapeOf(mask).back() &&
                   shapeOf(source).end()[-2] == shapeOf(mask).end()[-2];
  return isRenamed ? source : mask;
}

} // namespace

void CausalMask::require(GraphBuilder &graph) const {
  if (!columns.empty())
    RequireOp::create(graph.builder, graph.location, Relation::Equal, columns,
                      "the mask of a window needs a column for each of the {0} keys, but has {1}");
}

std::optional<CausalMask> splitCausalMask(GraphBuilder &graph, Value mask) {
  if (rankOf(mask) < 2 || elementTypeOf(mask).isF64())
    return std::nullopt;
  Value source = beforeRenamedKeys(mask);
  std::optional<CausalMask> split = splitAtAnyBand(graph, source, shapeOf(mask).back());
  if (!split)
    return split;
  KeyLimits &limits = split->limits;
  Dim queries = shapeOf(mask).end()[-2], keys = shapeOf(mask).back();
  bool seesFirstKey = provablyNonNegative(limits.offset) && !limits.window;
  bool seesOwnKey =
      provablyNonNegative(limits.offset) && provablyAtMost(limits.offset + queries, keys);
  if (!split->rest && (seesFirstKey || seesOwnKey))
    split->hidden = {};
  if (source == mask)
    return split;
  // In a run where the source has one column, each key gets the first key's mask. Without a window
  // all are then seen. With one, the last queries would see nothing, so no decoder is run that way.
  if (seesFirstKey)
    limits.offset += keys * (1 - min(max(shapeOf(source).back() - 1, 0), 1));
  else if (limits.window && seesOwnKey)
    split->columns = {keys, shapeOf(source).back()};
  else
    return std::nullopt;
  if (split->rest && shapeOf(split->rest).back() != 1) {
    Shape shape = shapeOf(split->rest);
    shape.back() = keys;
    split->rest = graph.broadcast(split->rest, shape);
  }
  return split;
}

AttentionOp withLimitsOfMask(GraphBuilder &graph, AttentionOp op) {
  if (!op.getMask() || op.getCausal() || op.getLengths())
    return {};
  std::optional<CausalMask> mask = splitCausalMask(graph, op.getMask());
  if (!mask)
    return {};
  mask->require(graph);
  auto limited = buildAttention(graph, op.getQuery(), op.getKey(), op.getValue(), mask->rest,
                                op.getScale(), op.getZeroNans(), mask->limits)
                     .getDefiningOp<AttentionOp>();
  mask->hidden.setOn(limited);
  return limited;
}

} // namespace tinsmith::tin
