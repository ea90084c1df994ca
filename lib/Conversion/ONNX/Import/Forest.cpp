// Checks decision trees, and turns all of their tests into comparisons with an upper bound.
#include "Forest.h"

#include "GraphImporter.h"

#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using TreeMode = TreeNode::Mode;

/// Where under one column in so many is tested, it pays to pick those out.
constexpr int64_t kSparsestColumns = 4;
/// A chain of tests for equality becomes one search, up to this length.
constexpr size_t kLongestTestChain = 256;

double numberBefore(double x) { return std::nextafter(x, -HUGE_VAL); }

/// Leaves only the modes AtMost and Member.
void simplifyTest(TreeNode &node) {
  auto negate = [&](TreeMode opposite) {
    node.mode = opposite;
    node.nanIsTrue = !node.nanIsTrue;
    std::swap(node.onTrue, node.onFalse);
  };
  if (node.mode == TreeMode::NotEqual) {
    // NaN differs from everything.
    node.nanIsTrue = true;
    negate(TreeMode::Equal);
  }
  if (node.mode != TreeMode::Member && std::isnan(node.threshold))
    node.mode = TreeMode::Member;
  if (node.mode == TreeMode::Above || node.mode == TreeMode::AtLeast)
    negate(node.mode == TreeMode::Above ? TreeMode::AtMost : TreeMode::Below);
  if (node.mode == TreeMode::Below) {
    node.mode = node.threshold == -HUGE_VAL ? TreeMode::Member : TreeMode::AtMost;
    node.threshold = numberBefore(node.threshold);
  } else if (node.mode == TreeMode::Equal) {
    node.mode = TreeMode::Member;
    node.members = {node.threshold};
  }
}

/// Where a test, or a chain of tests of one feature, sends each number.
struct Routes {
  struct Interval {
    /// It starts after the interval before it. The last ends at infinity.
    double end;
    size_t node;
  };
  SmallVector<Interval, 2> intervals;
  size_t ofNan;
};

Routes routesOf(ArrayRef<TreeNode> nodes, size_t first) {
  const TreeNode &head = nodes[first];
  if (head.mode == TreeMode::AtMost)
    return {{{head.threshold, head.onTrue}, {HUGE_VAL, head.onFalse}},
            head.nanIsTrue ? head.onTrue : head.onFalse};
  std::map<double, size_t> cases;
  std::optional<size_t> ofNan;
  size_t rest = first;
  for (size_t length = 0; length < kLongestTestChain && nodes[rest].mode == TreeMode::Member &&
                          nodes[rest].feature == head.feature;
       ++length, rest = nodes[rest].onFalse) {
    for (double member : nodes[rest].members)
      cases.try_emplace(member, nodes[rest].onTrue);
    if (nodes[rest].nanIsTrue && !ofNan)
      ofNan = nodes[rest].onTrue;
  }
  Routes routes{{}, ofNan.value_or(rest)};
  for (auto [member, node] : cases) {
    if (member != -HUGE_VAL)
      routes.intervals.push_back({numberBefore(member), rest});
    routes.intervals.push_back({member, node});
  }
  routes.intervals.push_back({HUGE_VAL, rest});
  return routes;
}

} // namespace

/// The tables of one op. Equal leaves and equal subtrees are made once.
class Forest::Builder {
public:
  Builder(Forest &forest, ReduceKind kind, bool countsWeights)
      : forest(forest), kind(kind), countsWeights(countsWeights), built(forest.nodes.size()) {}

  Expr run(Expr columns, int64_t targets) {
    ArrayRef<TreeNode> nodes = forest.nodes;
    for (size_t node : neededNodes())
      built[node] = nodes[node].isLeaf() ? leaf(nodes[node])
                                         : route(nodes[node].feature, routesOf(nodes, node));
    std::vector<int32_t> roots, firstTargets;
    for (size_t root : forest.roots) {
      roots.push_back(built[root]);
      int64_t only = std::max<int64_t>(forest.reaches[root].highestTarget, 0);
      firstTargets.push_back(forest.width == 1 ? int32_t(only) : 0);
    }
    Type type = tensorType({columns.shape()[0], targets}, columns.type());
    return {forest.n,
            forest.n.create<TreesOp>(type, columns, kind, roots, firstTargets, features, thresholds,
                                     nanLeft, left, right, leaves, uint64_t(forest.width))};
  }

private:
  /// Without the inner links of chains.
  std::vector<size_t> neededNodes() const {
    std::vector<bool> isNeeded(forest.nodes.size());
    for (size_t root : forest.roots)
      isNeeded[root] = true;
    for (size_t node : llvm::reverse(forest.order)) {
      if (!isNeeded[node] || forest.nodes[node].isLeaf())
        continue;
      Routes routes = routesOf(forest.nodes, node);
      isNeeded[routes.ofNan] = true;
      for (const Routes::Interval &interval : routes.intervals)
        isNeeded[interval.node] = true;
    }
    std::vector<size_t> needed;
    llvm::copy_if(forest.order, std::back_inserter(needed), [&](size_t x) { return isNeeded[x]; });
    return needed;
  }

  static void expectRoom(size_t entries) {
    if (entries > TreesOp::kMostEntries)
      refuse("the trees have more than ", TreesOp::kMostEntries,
             " different splits or values, which is the limit; train fewer or smaller ones");
  }

  int32_t leaf(const TreeNode &node) {
    SmallVector<double> values(forest.width, neutralLeaf(kind));
    for (auto [target, value] : node.weights) {
      double &total = values[forest.width == 1 ? 0 : target];
      total = countsWeights ? 1 : combineLeaves(kind, total, value);
    }
    StringRef bytes(reinterpret_cast<const char *>(values.data()), values.size_in_bytes());
    auto [entry, isNew] = knownLeaves.try_emplace(bytes, ~int32_t(knownLeaves.size()));
    if (isNew)
      llvm::append_range(leaves, values);
    expectRoom(leaves.size());
    return entry->second;
  }

  int32_t split(int32_t column, double threshold, bool nanGoesLeft, int32_t low, int32_t high) {
    if (low == high)
      return low;
    auto [entry, isNew] = knownSplits.try_emplace(
        {2 * column + nanGoesLeft, llvm::bit_cast<uint64_t>(threshold), low, high},
        int32_t(features.size()));
    if (isNew) {
      features.push_back(column);
      thresholds.push_back(threshold);
      nanLeft.push_back(nanGoesLeft);
      left.push_back(low);
      right.push_back(high);
      expectRoom(features.size());
    }
    return entry->second;
  }

  /// By bisection. NaN goes the way of `withNan`, if that is among the intervals.
  int32_t search(int32_t column, ArrayRef<Routes::Interval> intervals,
                 const Routes::Interval *withNan) {
    if (intervals.size() == 1)
      return built[intervals.front().node];
    ArrayRef<Routes::Interval> low = intervals.take_front(intervals.size() / 2);
    int32_t below = search(column, low, withNan);
    int32_t above = search(column, intervals.drop_front(low.size()), withNan);
    return split(column, low.back().end, withNan >= low.begin() && withNan < low.end(), below,
                 above);
  }

  int32_t route(int64_t feature, const Routes &routes) {
    auto column = int32_t(forest.gathersColumns ? llvm::lower_bound(forest.features, feature) -
                                                      forest.features.begin()
                                                : feature);
    const Routes::Interval *withNan = llvm::find_if(routes.intervals, [&](auto &interval) {
      return built[interval.node] == built[routes.ofNan];
    });
    int32_t ofNumbers = search(column, routes.intervals, withNan);
    return withNan != routes.intervals.end()
               ? ofNumbers
               : split(column, HUGE_VAL, /*nanGoesLeft=*/false, ofNumbers, built[routes.ofNan]);
  }

  Forest &forest;
  ReduceKind kind;
  bool countsWeights;
  /// By the model's node.
  std::vector<int32_t> built;
  std::vector<int32_t> features, left, right;
  std::vector<double> thresholds, leaves;
  SmallVector<bool> nanLeft;
  llvm::StringMap<int32_t> knownLeaves;
  DenseMap<std::tuple<int32_t, uint64_t, int32_t, int32_t>, int32_t> knownSplits;
};

Forest::Forest(Node &n, std::vector<TreeNode> given, std::vector<size_t> starts, int64_t targets,
               function_ref<std::string(size_t)> nameOf)
    : n(n), nodes(std::move(given)), roots(std::move(starts)), targets(targets) {
  expect(!n.importer.staysExportable(), "its trees are written back as they are");
  expect(targets >= 1 && targets <= TreesOp::kMostEntries, "it must have from 1 to ",
         TreesOp::kMostEntries, " targets, but has ", targets);
  expect(!roots.empty() && roots.size() <= TreesOp::kMostTrees, "it must have from 1 to ",
         TreesOp::kMostTrees, " trees, but has ", roots.size());
  orderNodes(nameOf);
  std::optional<int64_t> columns = shapeOf(n.input(0)).back().constant();
  for (size_t position : order) {
    TreeNode &node = nodes[position];
    for (const TreeNode::Weight &weight : node.weights)
      if (weight.target < 0 || weight.target >= targets)
        refuse(nameOf(position), " has a weight for the target or class ", weight.target,
               ", but there are ", targets, "; export the model again");
    if (node.isLeaf())
      continue;
    if (node.feature < 0 || node.feature >= columns.value_or(INT32_MAX))
      refuse(nameOf(position), " tests feature ", node.feature, ", but the input has shape ",
             shapeOf(n.input(0)), "; export the model with all of its features");
    simplifyTest(node);
    features.push_back(node.feature);
  }
  llvm::sort(features);
  features.erase(llvm::unique(features), features.end());
  gathersColumns =
      !features.empty() && int64_t(features.size()) * kSparsestColumns <= features.back();
  survey();
}

/// Without recursion, since a tree may be as deep as it is large.
void Forest::orderNodes(function_ref<std::string(size_t)> nameOf) {
  enum State : uint8_t { kNew, kOnPath, kDone };
  std::vector<State> states(nodes.size(), kNew);
  std::vector<size_t> waiting(roots.rbegin(), roots.rend());
  while (!waiting.empty()) {
    size_t node = waiting.back();
    if (states[node] != kNew || nodes[node].isLeaf()) {
      if (std::exchange(states[node], kDone) != kDone)
        order.push_back(node);
      waiting.pop_back();
      continue;
    }
    states[node] = kOnPath;
    for (size_t child : {nodes[node].onFalse, nodes[node].onTrue}) {
      if (states[child] == kOnPath)
        refuse(nameOf(node), " leads back to ", nameOf(child),
               ", so the tree has a cycle; export the model again");
      waiting.push_back(child);
    }
  }
}

void Forest::survey() {
  reaches.resize(nodes.size());
  knownWeighted.assign(targets, false);
  for (size_t position : order) {
    const TreeNode &node = nodes[position];
    if (!node.isLeaf()) {
      const Reach &x = reaches[node.onTrue], &y = reaches[node.onFalse];
      reaches[position] = {std::min(x.lowestTarget, y.lowestTarget),
                           std::max(x.highestTarget, y.highestTarget),
                           std::min(x.fewestTargets, y.fewestTargets)};
      continue;
    }
    Ints own = llvm::map_to_vector(node.weights, [](auto &weight) { return weight.target; });
    llvm::sort(own);
    for (int64_t target : own)
      knownWeighted[target] = std::nullopt;
    own.erase(llvm::unique(own), own.end());
    if (!own.empty())
      reaches[position] = {own.front(), own.back(), int64_t(own.size())};
  }
  for (size_t root : roots) {
    auto [lowest, highest, fewest] = reaches[root];
    if (lowest < highest)
      width = targets;
    if (fewest > 0 && fewest == highest - lowest + 1)
      std::fill_n(knownWeighted.begin() + lowest, fewest, true);
  }
}

Expr Forest::usedColumns(Expr rows) {
  if (features.empty())
    return rows.like(0).broadcast({rows.shape()[0], 1});
  n.requireAtMost(features.back() + 1, rows.shape()[1],
                  "the input must have all the features that the trees test");
  return gathersColumns ? rows.gather(n.integers(features), 1)
                        : rows.slice(1, 0, features.back() + 1);
}

Expr Forest::firstTotal(Expr rows) {
  return Builder(*this, ReduceKind::Sum, /*countsWeights=*/false).run(usedColumns(rows), 1);
}

Expr Forest::combine(Expr rows, ReduceKind kind) {
  Expr totals = Builder(*this, kind, /*countsWeights=*/false).run(usedColumns(rows), targets);
  return kind == ReduceKind::Sum ? totals : totals.where(isWeighted(rows), 0);
}

Expr Forest::isWeighted(Expr rows) {
  if (!llvm::is_contained(knownWeighted, std::nullopt)) {
    Array flags({targets}, n.builder.getI1Type());
    for (auto [target, flag] : llvm::enumerate(knownWeighted))
      flags.setInteger(int64_t(target), *flag);
    return {n, n.constant(flags)};
  }
  if (!weightCounts)
    weightCounts =
        Builder(*this, ReduceKind::Sum, /*countsWeights=*/true).run(usedColumns(rows), targets);
  return Expr(n, weightCounts) > 0;
}

Expr Forest::isWeighted(Expr rows, int64_t target) {
  std::optional<bool> known = knownWeighted[target];
  return known ? Expr(n, n.scalar(*known, n.builder.getI1Type()))
               : isWeighted(rows).slice(1, target);
}

} // namespace tinsmith::importer
