// The three operators of ai.onnx.ml for ensembles of decision trees.
#include "Forest.h"
#include "Scores.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <set>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Ints intsOfSize(Node &n, const std::string &name, size_t size) {
  Ints values = n.getInts(name);
  expectAttributeSize(name, values.size(), size);
  return values;
}

SmallVector<double> realsOfSize(Node &n, const std::string &name, size_t size) {
  SmallVector<double> values = realsOf(n, name);
  expectAttributeSize(name, values.size(), size);
  return values;
}

/// With their features, thresholds and sides for NaN.
std::vector<TreeNode> readTests(Node &n, const std::string &thresholdsName) {
  Ints features = n.getInts("nodes_featureids");
  SmallVector<double> thresholds = realsOfSize(n, thresholdsName, features.size());
  Ints nanIsTrue = n.getInts("nodes_missing_value_tracks_true");
  std::vector<TreeNode> nodes(features.size());
  for (auto [i, node] : llvm::enumerate(nodes)) {
    node.feature = features[i];
    node.threshold = thresholds[i];
    node.nanIsTrue = i < nanIsTrue.size() && nanIsTrue[i] == 1;
  }
  return nodes;
}

TreeNode::Mode treeModeNamed(StringRef name) {
  using enum TreeNode::Mode;
  auto mode = llvm::StringSwitch<std::optional<TreeNode::Mode>>(name)
                  .Case("LEAF", Leaf)
                  .Case("BRANCH_LEQ", AtMost)
                  .Case("BRANCH_LT", Below)
                  .Case("BRANCH_GTE", AtLeast)
                  .Case("BRANCH_GT", Above)
                  .Case("BRANCH_EQ", Equal)
                  .Case("BRANCH_NEQ", NotEqual)
                  .Default(std::nullopt);
  expect(mode.has_value(), "the mode '", name, "' is not one that ONNX defines");
  return *mode;
}

/// The older operators name a node by its tree and its id. A tree's first node is its root. The
/// attributes of the weights start with `stem`.
Forest readNumberedTrees(Node &n, const std::string &stem, int64_t targets) {
  std::vector<TreeNode> nodes = readTests(n, "nodes_values");
  Ints trees = intsOfSize(n, "nodes_treeids", nodes.size());
  Ints ids = intsOfSize(n, "nodes_nodeids", nodes.size());
  auto nameOf = [&](size_t i) { return sentence("node ", ids[i], " of tree ", trees[i]); };
  std::vector<size_t> roots;
  std::set<int64_t> seen;
  std::vector<std::pair<std::pair<int64_t, int64_t>, size_t>> byId;
  for (auto [i, tree, id] : llvm::enumerate(trees, ids)) {
    byId.push_back({{tree, id}, i});
    if (seen.insert(tree).second)
      roots.push_back(i);
  }
  llvm::sort(byId);
  if (auto twice = std::ranges::adjacent_find(byId, {}, [](auto &entry) { return entry.first; });
      twice != byId.end())
    refuse(nameOf(twice->second), " is listed twice; export the model again");
  auto find = [&](int64_t tree, int64_t id, StringRef attribute) {
    auto found = llvm::lower_bound(byId, std::pair(std::pair(tree, id), size_t(0)));
    expect(found != byId.end() && found->first == std::pair(tree, id), "the attribute '", attribute,
           "' names node ", id, " of tree ", tree,
           ", which does not exist; export the model again");
    return found->second;
  };

  Strings modes = stringsOf(n, "nodes_modes");
  expectAttributeSize("nodes_modes", modes.size(), nodes.size());
  Ints onTrue = intsOfSize(n, "nodes_truenodeids", nodes.size());
  Ints onFalse = intsOfSize(n, "nodes_falsenodeids", nodes.size());
  for (auto [i, node] : llvm::enumerate(nodes)) {
    node.mode = treeModeNamed(modes[i]);
    if (node.isLeaf())
      continue;
    node.onTrue = find(trees[i], onTrue[i], "nodes_truenodeids");
    node.onFalse = find(trees[i], onFalse[i], "nodes_falsenodeids");
  }

  std::string ownersName = stem + "_nodeids";
  Ints owners = n.getInts(ownersName), ownerTrees = intsOfSize(n, stem + "_treeids", owners.size());
  Ints columns = intsOfSize(n, stem + "_ids", owners.size());
  SmallVector<double> values = realsOfSize(n, stem + "_weights", owners.size());
  for (auto [tree, id, target, value] : llvm::zip_equal(ownerTrees, owners, columns, values))
    // Old exporters also gave weights to splits, where they mean nothing.
    if (TreeNode &node = nodes[find(tree, id, ownersName)]; node.isLeaf())
      node.weights.push_back({target, value});
  return {n, std::move(nodes), std::move(roots), targets, nameOf};
}

/// TreeEnsemble has a list of splits and one of leaves, and names each by its position.
Forest readListedTrees(Node &n) {
  std::vector<TreeNode> nodes = readTests(n, "nodes_splits");
  size_t splits = nodes.size();
  SmallVector<double> modes = realsOfSize(n, "nodes_modes", splits);
  SmallVector<double> members = realsOf(n, "membership_values");
  ArrayRef<double> unread = members;
  for (auto [node, mode] : llvm::zip_equal(nodes, modes)) {
    expect(mode >= 0 && mode < int(TreeNode::Mode::Leaf), "the attribute 'nodes_modes' must hold ",
           "numbers from 0 to ", int(TreeNode::Mode::Member));
    node.mode = TreeNode::Mode(int(mode));
    if (node.mode != TreeNode::Mode::Member)
      continue;
    expect(!unread.empty(), "the attribute 'membership_values' has fewer sets than nodes test");
    llvm::append_range(node.members, unread.take_until([](double x) { return std::isnan(x); }));
    unread = unread.drop_front(std::min(unread.size(), node.members.size() + 1));
  }

  Ints targets = n.getInts("leaf_targetids");
  SmallVector<double> values = realsOfSize(n, "leaf_weights", targets.size());
  for (auto [target, value] : llvm::zip_equal(targets, values))
    nodes.emplace_back().weights.push_back({target, value});
  auto find = [&](int64_t position, bool isLeaf, StringRef attribute) {
    size_t count = isLeaf ? targets.size() : splits;
    expect(size_t(position) < count, "the attribute '", attribute, "' names ",
           isLeaf ? "leaf " : "node ", position, ", but there are ", count,
           "; export the model again");
    return size_t(position) + (isLeaf ? splits : 0);
  };
  for (std::string side : {"true", "false"}) {
    std::string name = "nodes_" + side + "nodeids";
    Ints children = intsOfSize(n, name, splits);
    Ints areLeaves = intsOfSize(n, "nodes_" + side + "leafs", splits);
    for (size_t i = 0; i < splits; ++i)
      (side == "true" ? nodes[i].onTrue : nodes[i].onFalse) = find(children[i], areLeaves[i], name);
  }
  std::vector<size_t> roots;
  for (int64_t root : n.getInts("tree_roots"))
    roots.push_back(find(root, /*isLeaf=*/false, "tree_roots"));
  int64_t count = n.getInt("n_targets", targets.empty() ? 0 : *llvm::max_element(targets) + 1);
  return {n, std::move(nodes), std::move(roots), count, [&](size_t i) {
            return i < splits ? sentence("node ", i) : sentence("leaf ", i - splits);
          }};
}

/// Doubles are compared and summed as such, and all else as floats.
Expr rowsForTrees(Node &n) {
  Expr rows = featureRows(n);
  return rows.type().isF64() ? rows : rows.as(n.builder.getF32Type());
}

Expr aggregateTrees(Forest &forest, Expr rows, ReduceKind kind) {
  return kind == ReduceKind::Mean ? forest.combine(rows, ReduceKind::Sum) / forest.size()
                                  : forest.combine(rows, kind);
}

Results importTreeEnsemble(Node &n) {
  constexpr ReduceKind kAggregates[] = {ReduceKind::Mean, ReduceKind::Sum, ReduceKind::Min,
                                        ReduceKind::Max};
  int64_t aggregate = n.getInt("aggregate_function"), transform = n.getInt("post_transform");
  expect(size_t(aggregate) < std::size(kAggregates), "the aggregate_function ", aggregate,
         " is not one that ONNX defines");
  expect(size_t(transform) <= size_t(PostTransform::Probit), "the post_transform ", transform,
         " is not one that ONNX defines");
  Expr rows = rowsForTrees(n);
  Forest forest = readListedTrees(n);
  Expr scores = aggregateTrees(forest, rows, kAggregates[aggregate]);
  return {transformScores(scores, PostTransform(transform)).as(elementTypeOf(n.input(0)))};
}

Results importTreeRegressor(Node &n) {
  auto kind = n.getChoice<ReduceKind>("aggregate_function", {{"SUM", ReduceKind::Sum},
                                                             {"AVERAGE", ReduceKind::Mean},
                                                             {"MIN", ReduceKind::Min},
                                                             {"MAX", ReduceKind::Max}});
  Expr rows = rowsForTrees(n);
  Forest forest = readNumberedTrees(n, "target", n.getInt("n_targets"));
  Expr scores = aggregateTrees(forest, rows, kind);
  if (SmallVector<double> bases = realsOf(n, "base_values"); !bases.empty()) {
    expectAttributeSize("base_values", bases.size(), n.getInt("n_targets"));
    scores = scores + realVector(n, bases, rows.type());
  }
  return {transformScores(scores.as(n.builder.getF32Type()), postTransformOf(n))};
}

/// Exporters write two classes in several ways, which ONNX Runtime tells apart by the classes that
/// have weights, by the weights' signs and by the number of base values.
Results classifyInTwo(Node &n, Forest &forest, Expr rows, Classes classes, ArrayRef<double> bases) {
  PostTransform transform = postTransformOf(n);
  Type f32 = n.builder.getF32Type();
  bool hasOneScore = llvm::all_equal(n.getInts("class_ids"));
  bool isProbability =
      hasOneScore && llvm::none_of(realsOf(n, "class_weights"), [](double x) { return x < 0; });
  Expr hasFirst = forest.isWeighted(rows, 0), hasSecond = forest.isWeighted(rows, 1);
  bool lacksSecond = uniformValue(hasSecond) == 0;

  Expr totals = lacksSecond ? forest.firstTotal(rows) : forest.combine(rows, ReduceKind::Sum);
  Expr total = totals.slice(1, 0), second = lacksSecond ? total.like(0) : totals.slice(1, 1);
  Expr first = bases.empty() ? total : total + bases[0];
  if (bases.size() == 2) {
    second = (total + bases[1]).where(hasSecond, bases[1]).broadcast(total.shape());
    first = (-second).where(hasSecond, first);
  }
  second = second.broadcast(total.shape());
  Expr scores = transformScores(Expr(n, n.concat({first, second}, 1)).as(f32), transform);
  if (bases.size() < 2) {
    OtherClass other = isProbability                  ? OtherClass::Complement
                       : hasOneScore || bases.empty() ? OtherClass::Negation
                                                      : OtherClass::Missing;
    scores = scores.where(hasSecond, scoresOfTwoClasses(first.as(f32), other, transform));
  }
  // Where both classes have weights, labels that are integers come out as 0 and 1.
  if (!hasOneScore && classes.strings.empty())
    classes.integers = {0, 1};
  Expr deciding = second.where(hasSecond, first.where(hasFirst, 0));
  return {classes.labelsAt(deciding > (isProbability ? 0.5 : 0)), scores};
}

Results importTreeClassifier(Node &n) {
  Classes classes(n, "classlabels_int64s");
  Expr rows = rowsForTrees(n);
  Forest forest = readNumberedTrees(n, "class", classes.size());
  SmallVector<double> bases = realsOf(n, "base_values");
  auto given = int64_t(bases.size());
  if (given > classes.size())
    expectAttributeSize("base_values", given, classes.size());
  if (classes.size() == 2)
    return classifyInTwo(n, forest, rows, classes, bases);

  Expr scores = forest.combine(rows, ReduceKind::Sum);
  bases.resize(classes.size(), 0);
  if (given > 0)
    scores = scores + realVector(n, bases, rows.type());
  // A class with neither a weight nor a base value cannot win.
  Expr candidates = scores;
  if (given < classes.size()) {
    Expr hasScore = forest.isWeighted(rows);
    if (given > 0)
      hasScore = hasScore | (indicesAlong(n, classes.size()) < given);
    candidates = scores.where(hasScore, -HUGE_VAL);
  }
  return {classes.labelsAt(bestColumn(candidates)),
          transformScores(scores.as(n.builder.getF32Type()), postTransformOf(n))};
}

} // namespace

Operators treeEnsembleOperators() {
  return {
      {"TreeEnsemble", 5, importTreeEnsemble},
      {"TreeEnsembleClassifier", 1, importTreeClassifier},
      {"TreeEnsembleRegressor", 1, importTreeRegressor},
  };
}

} // namespace tinsmith::importer
