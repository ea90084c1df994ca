// Fits a stored range table to a graph that has been imported or simplified in another way since.
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>
#include <map>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The node that a name such as "fc#1" is inside of, and its number. A node's result has 0.
std::pair<StringRef, unsigned> splitNumber(StringRef name) {
  auto [node, digits] = name.rsplit('#');
  unsigned number = 0;
  return digits.getAsInteger(10, number) ? std::pair(name, 0U) : std::pair(node, number);
}

/// The numbers inside a node change when its expansion gains or loses a view, which moves no tensor
/// past another. So as many tensors as before are the same ones, in order. If their count has
/// changed, none can be told from another, and they stay in float.
void renumber(ArrayRef<std::string> groups, const llvm::StringSet<> &nodes, RangeTable &table) {
  struct Names {
    std::map<unsigned, std::string> stored, wanted;
  };
  std::map<std::string, Names> byNode;
  for (const std::string &name : llvm::make_first_range(table.ranges))
    if (auto [node, number] = splitNumber(name); nodes.contains(node))
      byNode[node.str()].stored[number] = name;
  for (const std::string &name : groups) {
    auto [node, number] = splitNumber(name);
    byNode[node.str()].wanted[number] = name;
  }
  for (auto &[stored, wanted] : llvm::make_second_range(byNode)) {
    // The result takes part only where a view that followed it has come or gone.
    if (stored.size() != wanted.size()) {
      stored.erase(0);
      wanted.erase(0);
    }
    if (stored.empty() || stored == wanted)
      continue;
    SmallVector<std::optional<TensorRange>> ranges;
    for (const std::string &name : llvm::make_second_range(stored)) {
      ranges.push_back(table.ranges[name]);
      table.ranges.erase(name);
    }
    if (stored.size() != wanted.size())
      ranges.assign(wanted.size(), std::nullopt);
    for (auto [name, range] : llvm::zip_equal(llvm::make_second_range(wanted), ranges))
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

void forgetDividedLayers(func::FuncOp function, RangeTable &table) {
  if (table.factors.empty())
    return;
  llvm::StringMap<SmallVector<Dim>> depthsIn;
  for (MatMulOp op : function.getOps<MatMulOp>())
    for (StringRef node : nodeNames(op.getLoc()))
      depthsIn[node].push_back(shapeOf(op.getLhs()).back());
  auto wasOneLayer = [&](StringRef node, size_t channels) {
    SmallVector<Dim> depths = depthsIn.lookup(node);
    return depths.size() > 1 && !llvm::is_contained(depths, Dim(int64_t(channels)));
  };
  // Factors have the name of the layer's input, which may lie before its node.
  auto feedsOnlySuchALayer = [&](size_t channels) {
    auto isDivided = [&](const auto &entry) {
      return entry.second.size() == channels && wasOneLayer(entry.first, channels);
    };
    auto hasAsMany = [&](const auto &entry) { return entry.second.size() == channels; };
    return llvm::any_of(table.means, isDivided) &&
           llvm::count_if(table.means, isDivided) == llvm::count_if(table.means, hasAsMany);
  };
  table.factors.remove_if([&](const auto &entry) {
    auto [node, number] = splitNumber(entry.first);
    size_t channels = entry.second.size();
    if (!(number > 0 && wasOneLayer(node, channels)) && !feedsOnlySuchALayer(channels))
      return false;
    // These ranges are of the equalised tensors.
    for (auto &[name, range] : table.ranges)
      if (splitNumber(name).first == node || wasOneLayer(splitNumber(name).first, channels))
        range.reset();
    return true;
  });
}

void Plan::migrate(RangeTable &table) const {
  llvm::StringSet<> nodes;
  for (func::FuncOp one : withBodies(function))
    for (Operation &op : one.front())
      nodes.insert_range(nodeNames(op.getLoc()));
  // A concat and its parts had one range, under the name of the first of them.
  for (bool changed = true; std::exchange(changed, false);)
    for (ArrayRef<size_t> join : joins) {
      auto known = llvm::find_if(join, [&](size_t x) { return table.ranges.contains(groups[x]); });
      for (size_t group : known == join.end() ? ArrayRef<size_t>() : join)
        changed |=
            table.ranges.try_emplace(groups[group], table.ranges.lookup(groups[*known])).second;
    }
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
    if (table.ranges.contains(groups[site.group]) || isInBodyOf(function, site.value) ||
        !(next || asScaling(site.value.getDefiningOp())))
      continue;
    std::optional<TensorRange> range = rangeOf(site.value);
    if (auto later = !range && next ? rangeOf(next->op->getResult(0)) : std::nullopt)
      range = next->map(*later, /*backwards=*/true);
    bool isUsable = range && std::isfinite(range->seen.max - range->seen.min);
    table.ranges[groups[site.group]] = isUsable ? range : std::nullopt;
  }

  // A node that was one layer may now be several, as an FFT is. They stay in float.
  llvm::StringSet<> divided;
  for (const Site &site : sites) {
    const std::string &name = groups[site.group];
    auto [node, number] = splitNumber(name);
    // Looking a missing range up leaves it null.
    if (number > 0 && !isInBodyOf(function, site.value) && !table.ranges[name])
      divided.insert(node);
  }
  table.means.remove_if([&](const auto &entry) {
    return divided.contains(entry.first) && llvm::none_of(layers, [&](const Layer &layer) {
             return layer.name == entry.first && !layer.isTable() &&
                    layer.inputChannels() == int64_t(entry.second.size());
           });
  });

  // A layer had the name of the first node that was folded into it, and that node's input.
  table.means.remove_if([&](const auto &entry) {
    return nodes.contains(entry.first) && !llvm::is_contained(stages, entry.first);
  });
}

} // namespace tinsmith::quantization
