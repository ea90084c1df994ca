// Fits a stored range table to a graph that has been imported or simplified in another way since.
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>
#include <map>
#include <set>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The node that a name such as "fc#1" is inside of, or nothing for a name without a number.
std::optional<StringRef> nodeAround(StringRef name) {
  auto [node, number] = name.rsplit('#');
  return !number.empty() && llvm::all_of(number, llvm::isDigit) ? std::optional(node)
                                                                : std::nullopt;
}

/// The numbers inside a node change when its expansion does. One tensor is still the same one.
/// Of several, none can be told from another, and they stay in float.
void renumber(ArrayRef<std::string> groups, const llvm::StringSet<> &nodes, RangeTable &table) {
  struct Names {
    std::set<std::string> stored, wanted;
  };
  std::map<std::string, Names> byNode;
  for (const std::string &name : llvm::make_first_range(table.ranges))
    if (auto node = nodeAround(name); node && nodes.contains(*node))
      byNode[node->str()].stored.insert(name);
  for (const std::string &name : groups)
    if (auto node = nodeAround(name))
      byNode[node->str()].wanted.insert(name);
  for (const auto &[stored, wanted] : llvm::make_second_range(byNode)) {
    if (stored.empty() || stored == wanted)
      continue;
    bool isSame = stored.size() == 1 && wanted.size() == 1;
    std::optional<TensorRange> range = isSame ? table.ranges[*stored.begin()] : std::nullopt;
    table.ranges.remove_if([&](const auto &entry) { return stored.contains(entry.first); });
    for (const std::string &name : wanted)
      table.ranges[name] = range;
  }
}

/// An addition, subtraction, multiplication or division by a constant.
struct Scaling {
  Operation *op;
  Value input;
  std::pair<double, double> extremes;

  /// What holds all results for inputs in `range`, or `backwards` the other way around.
  TensorRange map(const TensorRange &range, bool backwards) const {
    auto apply = [&](double x, double constant) {
      if (isa<AddOp, SubOp>(op))
        return isa<AddOp>(op) != backwards ? x + constant : x - constant;
      return isa<MulOp>(op) != backwards ? x * constant : x / constant;
    };
    auto hull = [&](Range ends) {
      auto [least, most] = extremes;
      auto [low, high] = std::minmax({apply(ends.min, least), apply(ends.min, most),
                                      apply(ends.max, least), apply(ends.max, most)});
      return Range{float(low), float(high)};
    };
    return {hull(range.chosen), hull(range.seen)};
  }
};

std::optional<Scaling> asScaling(Operation *op) {
  if (!isa_and_present<AddOp, SubOp, MulOp, DivOp>(op))
    return std::nullopt;
  auto constantAt = [&](unsigned i) { return Array::ofConstant(beforeViews(op->getOperand(i))); };
  bool isFirst = isa<AddOp, MulOp>(op) && constantAt(0);
  std::optional<Array> constant = constantAt(!isFirst);
  if (!constant || constant->size() == 0 || !constant->elementType().isF32())
    return std::nullopt;
  auto [least, most] = std::ranges::minmax(constant->values<float>());
  return Scaling{op, op->getOperand(isFirst), {least, most}};
}

} // namespace

void Plan::migrate(RangeTable &table) const {
  llvm::StringSet<> nodes;
  for (Operation &op : function->getRegion(0).front())
    nodes.insert_range(nodeNames(op.getLoc()));
  renumber(groups, nodes, table);

  // A constant that was folded into a layer may now be an op of its own.
  std::function<std::optional<TensorRange>(Value)> rangeOf = [&](Value value) {
    const Site *site = siteOf(value);
    auto stored = table.ranges.find(site ? groups[site->group] : names.lookup(value));
    if (stored != table.ranges.end())
      return stored->second;
    std::optional<Scaling> scaling = asScaling(value.getDefiningOp());
    std::optional<TensorRange> range = scaling ? rangeOf(scaling->input) : std::nullopt;
    return range ? std::optional(scaling->map(*range, /*backwards=*/false)) : std::nullopt;
  };
  for (const Site &site : sites) {
    std::optional<Scaling> next =
        site.value.hasOneUse() ? asScaling(*site.value.user_begin()) : std::nullopt;
    if (table.ranges.contains(groups[site.group]) ||
        !(next || asScaling(site.value.getDefiningOp())))
      continue;
    std::optional<TensorRange> range = rangeOf(site.value);
    if (auto later = !range && next ? rangeOf(next->op->getResult(0)) : std::nullopt)
      range = next->map(*later, /*backwards=*/true);
    bool isUsable = range && std::isfinite(range->seen.max - range->seen.min);
    table.ranges[groups[site.group]] = isUsable ? range : std::nullopt;
  }

  // A layer had the name of the first node that was folded into it, and that node's input.
  table.means.remove_if([&](const auto &entry) {
    return nodes.contains(entry.first) && !llvm::is_contained(stages, entry.first);
  });
}

} // namespace tinsmith::quantization
