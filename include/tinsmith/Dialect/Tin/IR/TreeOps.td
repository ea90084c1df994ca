// Ensembles of decision trees.
#ifndef TIN_TREE_OPS
#define TIN_TREE_OPS

include "tinsmith/Dialect/Tin/IR/TinBase.td"

def Tin_TreesOp : Tin_TensorOp<"trees", [
    SameOperandsAndResultElementType,
    DeclareOpInterfaceMethods<Tin_Anchor, ["getOperationFactors"]>]> {
  let summary = "Takes each row down decision trees, and combines the leaves that it reaches";
  let description = [{
    The input is `[rows, features]`, and the result `[rows, targets]`, of f32 or f64. The number
    `i` names a split, and `-1 - i` a leaf. Split `i` goes to `left[i]` if the feature `features[i]`
    is at most `thresholds[i]`, or is NaN and `nan_left[i]` is true, and else to `right[i]`. A split
    comes after its children, which it may share with others.

    Each leaf has `width` of the `leaves`. Tree `t` starts at `roots[t]`, and its leaf goes to the
    targets from `first_targets[t]` on. The `kind` is `sum`, `min` or `max`. It starts from 0 or an
    infinity, and takes the trees in order.

    ```mlir
    %1 = tin.trees <sum> %0 {roots = array<i32: 0>, first_targets = array<i32: 0>,
        features = array<i32: 2>, thresholds = array<f64: 0.5>, nan_left = array<i1: false>,
        left = array<i32: -1>, right = array<i32: -2>, leaves = array<f64: 1.0, 2.0>, width = 1}
        : tensor<8x3xf32> -> tensor<8x1xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, Tin_ReduceKindAttr:$kind, DenseI32ArrayAttr:$roots,
                       DenseI32ArrayAttr:$first_targets, DenseI32ArrayAttr:$features,
                       DenseF64ArrayAttr:$thresholds, DenseBoolArrayAttr:$nan_left,
                       DenseI32ArrayAttr:$left, DenseI32ArrayAttr:$right,
                       DenseF64ArrayAttr:$leaves, I64Attr:$width);
  let assemblyFormat = "$kind $input attr-dict `:` type($input) `->` type($result)";
  let extraClassDeclaration = [{
    /// With these limits, a kernel's tables stay under 2 GB.
    static constexpr int64_t kMostTrees = 1 << 20, kMostEntries = 1 << 24;

    static bool isLeaf(int32_t node) { return node < 0; }
    /// The values of a node that is a leaf.
    ::llvm::ArrayRef<double> getLeaf(int32_t node) {
      return getLeaves().slice(~node * getWidth(), getWidth());
    }
    int64_t getFeatureCount() { return getInput().getType().getDimSize(1); }
    int64_t getTargetCount() { return getType().getDimSize(1); }
    /// The largest number of the element type that is at most a split's threshold.
    ::llvm::APFloat getRoundedThreshold(int32_t split);
  }];
}

#endif
