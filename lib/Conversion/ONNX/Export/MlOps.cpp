// What is written in the domain ai.onnx.ml: trees, and the labels and maps of outputs.
#include "MlOps.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Dialect/Tin/IR/Labels.h"
#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

constexpr StringLiteral kMlDomain = "ai.onnx.ml";
/// It has TreeEnsemble, which alone gives doubles, in place of TreeEnsembleRegressor.
constexpr int64_t kTreeEnsembleOpset = 5;

bool isInMlDomain(const auto &part) { return part.domain() == kMlDomain; }

Tensor addMlNode(Graph &g, StringRef opType, const Tensor &input, Type result,
                 NodeAttributes attributes) {
  Node node;
  node.proto.set_domain(kMlDomain.str());
  node.proto.set_op_type(opType.str());
  for (NodeAttribute &attribute : attributes)
    *node.proto.add_attribute() = std::move(attribute.proto);
  node.inputs = {input};
  return g.insert(std::move(node), result).front();
}

template <typename Number>
NodeAttribute tensorAttribute(StringRef name, ArrayRef<Number> values, int32_t type) {
  NodeAttribute attribute(name, int64_t(0));
  attribute.proto.clear_i();
  attribute.proto.set_type(onnx::AttributeProto::TENSOR);
  onnx::TensorProto &tensor = *attribute.proto.mutable_t();
  tensor.set_data_type(type);
  tensor.add_dims(int64_t(values.size()));
  tensor.set_raw_data(values.data(), values.size() * sizeof(Number));
  return attribute;
}

/// The nodes of trees as both operators list them.
struct WrittenTrees {
  static constexpr int64_t kNoChild = -1;
  struct Entry {
    int64_t tree, feature = 0;
    double threshold = 0;
    bool nanIsTrue = false;
    /// Positions among the entries.
    int64_t onTrue = kNoChild, onFalse = kNoChild;
    /// Of a leaf, the first target and the values.
    int64_t target = 0;
    ArrayRef<double> values;

    bool isLeaf() const { return onTrue == kNoChild; }
  };

  int64_t add(const Entry &entry) {
    entries.push_back(entry);
    return int64_t(entries.size()) - 1;
  }

  /// A split that is always true. Its other child is never reached.
  int64_t addDetour(int64_t tree, int64_t destination) {
    int64_t detour = add({tree, 0, HUGE_VAL, true, destination});
    int64_t unreached = add({.tree = tree, .values = neutral});
    entries[detour].onFalse = unreached;
    return detour;
  }

  /// With some of each leaf's values. ONNX Runtime only lets splits share a child on their true
  /// side, and takes the false side first.
  void addTree(TreesOp op, int32_t root, int64_t target, int64_t firstValue, int64_t count) {
    auto tree = int64_t(roots.size());
    struct Visit {
      int32_t node;
      int64_t parent;
      bool isOnTrue;
    };
    // TreeEnsemble's roots must be splits.
    roots.push_back(TreesOp::isLeaf(root) ? addDetour(tree, 0) : int64_t(entries.size()));
    std::vector<Visit> waiting{{root, TreesOp::isLeaf(root) ? roots.back() : kNoChild, true}};
    DenseMap<int32_t, int64_t> written;
    while (!waiting.empty()) {
      auto [node, parent, isOnTrue] = waiting.back();
      waiting.pop_back();
      int64_t entry = 0;
      if (TreesOp::isLeaf(node)) {
        entry = add(
            {.tree = tree, .target = target, .values = op.getLeaf(node).slice(firstValue, count)});
      } else if (auto known = written.find(node); known != written.end()) {
        entry = isOnTrue ? known->second : addDetour(tree, known->second);
      } else {
        // The children are filled in when they are reached.
        entry = written[node] =
            add({tree, op.getFeatures()[node], op.getRoundedThreshold(node).convertToDouble(),
                 op.getNanLeft()[node]});
        waiting.push_back({op.getLeft()[node], entry, true});
        waiting.push_back({op.getRight()[node], entry, false});
      }
      if (parent != kNoChild)
        (isOnTrue ? entries[parent].onTrue : entries[parent].onFalse) = entry;
    }
  }

  double neutral;
  std::vector<Entry> entries;
  Ints roots;
};

NodeAttributes regressorAttributes(const WrittenTrees &trees, ReduceKind kind) {
  Ints treeIds, ids, features, nanIsTrue, onTrue, onFalse, ownerTrees, owners, targets;
  SmallVector<float> thresholds, weights;
  SmallVector<StringRef> modes;
  for (auto [position, entry] : llvm::enumerate(trees.entries)) {
    int64_t root = trees.roots[entry.tree];
    treeIds.push_back(entry.tree);
    ids.push_back(int64_t(position) - root);
    modes.push_back(entry.isLeaf() ? "LEAF" : "BRANCH_LEQ");
    features.push_back(entry.feature);
    thresholds.push_back(float(entry.threshold));
    nanIsTrue.push_back(entry.nanIsTrue);
    onTrue.push_back(entry.isLeaf() ? 0 : entry.onTrue - root);
    onFalse.push_back(entry.isLeaf() ? 0 : entry.onFalse - root);
    for (auto [i, value] : llvm::enumerate(entry.values)) {
      ownerTrees.push_back(entry.tree);
      owners.push_back(ids.back());
      targets.push_back(entry.target + int64_t(i));
      weights.push_back(float(value));
    }
  }
  return {{"aggregate_function", stringifyReduceKind(kind).upper()},
          {"nodes_treeids", treeIds},
          {"nodes_nodeids", ids},
          {"nodes_modes", modes},
          {"nodes_featureids", features},
          {"nodes_values", thresholds},
          {"nodes_missing_value_tracks_true", nanIsTrue},
          {"nodes_truenodeids", onTrue},
          {"nodes_falsenodeids", onFalse},
          {"target_treeids", ownerTrees},
          {"target_nodeids", owners},
          {"target_ids", targets},
          {"target_weights", weights}};
}

template <typename Real>
NodeAttributes ensembleAttributes(const WrittenTrees &trees, ReduceKind kind, int32_t type) {
  // Splits and leaves are numbered apart.
  Ints numbers, features, nanIsTrue, onTrue, onFalse, trueIsLeaf, falseIsLeaf, targets;
  int64_t counts[2] = {};
  for (const WrittenTrees::Entry &entry : trees.entries)
    numbers.push_back(counts[entry.isLeaf()]++);
  SmallVector<Real> thresholds, weights;
  for (const WrittenTrees::Entry &entry : trees.entries) {
    if (entry.isLeaf()) {
      targets.push_back(entry.target);
      weights.push_back(Real(entry.values.front()));
      continue;
    }
    features.push_back(entry.feature);
    thresholds.push_back(Real(entry.threshold));
    nanIsTrue.push_back(entry.nanIsTrue);
    onTrue.push_back(numbers[entry.onTrue]);
    onFalse.push_back(numbers[entry.onFalse]);
    trueIsLeaf.push_back(trees.entries[entry.onTrue].isLeaf());
    falseIsLeaf.push_back(trees.entries[entry.onFalse].isLeaf());
  }
  constexpr uint8_t kAtMost = 0;
  constexpr int64_t kSum = 1, kMin = 2, kMax = 3;
  return {{"aggregate_function", kind == ReduceKind::Sum   ? kSum
                                 : kind == ReduceKind::Min ? kMin
                                                           : kMax},
          {"tree_roots", llvm::map_to_vector(trees.roots, [&](int64_t x) { return numbers[x]; })},
          tensorAttribute<uint8_t>("nodes_modes", std::vector(features.size(), kAtMost),
                                   onnx::TensorProto::UINT8),
          {"nodes_featureids", features},
          tensorAttribute<Real>("nodes_splits", thresholds, type),
          {"nodes_missing_value_tracks_true", nanIsTrue},
          {"nodes_truenodeids", onTrue},
          {"nodes_falsenodeids", onFalse},
          {"nodes_trueleafs", trueIsLeaf},
          {"nodes_falseleafs", falseIsLeaf},
          {"leaf_targetids", targets},
          tensorAttribute<Real>("leaf_weights", weights, type)};
}

onnx::TypeProto &declareOutput(onnx::GraphProto &graph, const std::string &name) {
  for (onnx::ValueInfoProto &info : *graph.mutable_output())
    if (info.name() == name)
      return *info.mutable_type();
  graph.add_output()->set_name(name);
  return declareOutput(graph, name);
}

} // namespace

Tensor writeTrees(Writer &w, Operation *any) {
  auto op = dyn_cast<TreesOp>(any);
  if (!op)
    return {};
  bool isEnsemble = w.mlOpset >= kTreeEnsembleOpset, isDouble = elementTypeOf(op).isF64();
  expect(isEnsemble || !isDouble, "trees of doubles need opset ", kTreeEnsembleOpset, " of ",
         kMlDomain, ", but the model has ", w.mlOpset);
  // A leaf of TreeEnsemble has one value, so each target gets a copy of the tree.
  auto width = int64_t(op.getWidth()), count = isEnsemble ? 1 : width;
  WrittenTrees trees{neutralLeaf(op.getKind())};
  std::vector<bool> hasTree(op.getTargetCount());
  for (auto [root, target] : llvm::zip_equal(op.getRoots(), op.getFirstTargets())) {
    for (int64_t first = 0; first < width; first += count)
      trees.addTree(op, root, target + first, first, count);
    std::fill_n(hasTree.begin() + target, width, true);
  }
  // Without a leaf, a target would be 0 even in a minimum.
  for (int64_t target = 0; target < op.getTargetCount(); ++target) {
    if (hasTree[target])
      continue;
    auto tree = int64_t(trees.roots.size());
    trees.roots.push_back(trees.addDetour(tree, 0));
    int64_t leaf = trees.add({.tree = tree, .target = target, .values = trees.neutral});
    trees.entries[trees.roots.back()].onTrue = leaf;
  }
  NodeAttributes attributes =
      !isEnsemble ? regressorAttributes(trees, op.getKind())
      : isDouble  ? ensembleAttributes<double>(trees, op.getKind(), onnx::TensorProto::DOUBLE)
                  : ensembleAttributes<float>(trees, op.getKind(), onnx::TensorProto::FLOAT);
  attributes.emplace_back("n_targets", op.getTargetCount());
  return addMlNode(w, isEnsemble ? "TreeEnsemble" : "TreeEnsembleRegressor", w.full(op.getInput()),
                   op.getType(), std::move(attributes));
}

Tensor writeLabels(Writer &w, const Tensor &result, DictionaryAttr attributes,
                   const std::string &name, onnx::GraphProto &graph) {
  auto labels = attributes ? attributes.getAs<ArrayAttr>(kLabelsAttr) : nullptr;
  auto keys = attributes ? attributes.getAs<ArrayAttr>(kMapKeysAttr) : nullptr;
  if (!labels && !keys)
    return result;
  Ints integers;
  SmallVector<StringRef> strings;
  for (Attribute entry : labels ? labels : keys)
    if (auto text = dyn_cast<StringAttr>(entry))
      strings.push_back(text);
    else if (auto number = dyn_cast<IntegerAttr>(entry))
      integers.push_back(number.getValue().getSExtValue());

  onnx::TypeProto &type = declareOutput(graph, name);
  if (labels) {
    type = toTypeProto(tensorType(result.shape, result.element()));
    type.mutable_tensor_type()->set_elem_type(onnx::TensorProto::STRING);
    Ints indices = llvm::to_vector(llvm::seq<int64_t>(strings.size()));
    return addMlNode(w, "CategoryMapper", result, w.types.getNoneType(),
                     {{"cats_int64s", indices}, {"cats_strings", strings}});
  }
  onnx::TypeProto::Map &map =
      *type.mutable_sequence_type()->mutable_elem_type()->mutable_map_type();
  map.set_key_type(strings.empty() ? onnx::TensorProto::INT64 : onnx::TensorProto::STRING);
  map.mutable_value_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  return addMlNode(w, "ZipMap", result, w.types.getNoneType(),
                   {strings.empty() ? NodeAttribute("classlabels_int64s", integers)
                                    : NodeAttribute("classlabels_strings", strings)});
}

int64_t chooseMlOpset(const onnx::ModelProto &model, func::FuncOp function) {
  for (const onnx::OperatorSetIdProto &entry : model.opset_import())
    if (isInMlDomain(entry))
      return entry.version();
  bool hasDoubles = llvm::any_of(function.getOps<TreesOp>(),
                                 [](TreesOp op) { return elementTypeOf(op).isF64(); });
  return hasDoubles ? kTreeEnsembleOpset : 1;
}

void declareMlOpset(onnx::ModelProto &model, int64_t opset) {
  auto isInDomain = [](const auto &part) { return isInMlDomain(part); };
  if (llvm::none_of(model.graph().node(), isInDomain) ||
      llvm::any_of(model.opset_import(), isInDomain))
    return;
  onnx::OperatorSetIdProto &entry = *model.add_opset_import();
  entry.set_domain(kMlDomain.str());
  entry.set_version(opset);
}

} // namespace tinsmith::exporter
