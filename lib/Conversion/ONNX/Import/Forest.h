// Decision trees as a model has them, and their way to `tin.trees`, which has only one kind of
// test.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

struct TreeNode {
  /// In the order of TreeEnsemble's numbers.
  enum class Mode { AtMost, Below, AtLeast, Above, Equal, NotEqual, Member, Leaf };
  struct Weight {
    int64_t target;
    double value;
  };

  bool isLeaf() const { return mode == Mode::Leaf; }

  Mode mode = Mode::Leaf;
  bool nanIsTrue = false;
  int64_t feature = 0;
  double threshold = 0;
  /// Positions among the nodes.
  size_t onTrue = 0, onFalse = 0;
  llvm::SmallVector<double, 0> members;
  llvm::SmallVector<Weight, 1> weights;
};

class Forest {
public:
  /// The roots and the children must be among the nodes. Refuses all else that is malformed, and
  /// calls a node what `nameOf` says.
  Forest(Node &n, std::vector<TreeNode> nodes, std::vector<size_t> roots, int64_t targets,
         llvm::function_ref<std::string(size_t)> nameOf);

  int64_t size() const { return int64_t(roots.size()); }
  /// `[rows, targets]`, for a matrix of f32 or f64. A target without a weight gets 0.
  Expr combine(Expr rows, tin::ReduceKind kind);
  /// The sum for the first target alone, where no other has a weight.
  Expr firstTotal(Expr rows);
  /// Whether any leaf that a row reaches has a weight for a target. It broadcasts to the result of
  /// `combine`, and is a constant where that is the same for all rows.
  Expr isWeighted(Expr rows);
  Expr isWeighted(Expr rows, int64_t target);

private:
  /// Of the leaves below a node.
  struct Reach {
    int64_t lowestTarget = INT64_MAX, highestTarget = -1;
    /// The fewest targets that one has weights for.
    int64_t fewestTargets = 0;
  };
  class Builder;

  void orderNodes(llvm::function_ref<std::string(size_t)> nameOf);
  void survey();
  Expr usedColumns(Expr rows);

  Node &n;
  std::vector<TreeNode> nodes;
  std::vector<size_t> roots;
  int64_t targets;
  /// The nodes that a root leads to, each after its children.
  std::vector<size_t> order;
  std::vector<Reach> reaches;
  /// 1 if each tree has a single target, and else the number of targets.
  int64_t width = 1;
  /// By target, where it is the same for all rows.
  std::vector<std::optional<bool>> knownWeighted;
  /// Sorted. With `gathersColumns`, the op's input has only these.
  Ints features;
  bool gathersColumns = false;
  mlir::Value weightCounts;
};

} // namespace tinsmith::importer
