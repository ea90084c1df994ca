// The experimental operators that ONNX dropped with opset 10. Old exports from Core ML, CNTK and
// Keras have them, and ONNX Runtime still runs them.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Value inFloats(Node &n, function_ref<Expr(Expr)> apply) {
  return n.cast(apply({n, floatInput(n, 0)}), elementTypeOf(n.input(0)));
}

Results importAffine(Node &n) {
  return inFloats(n, [&](Expr x) { return x * n.getFloat("alpha", 1) + n.getFloat("beta"); });
}

Results importScale(Node &n) {
  return inFloats(n, [&](Expr x) { return x * n.getFloat("scale", 1); });
}

/// `alpha * op(beta * x)`.
template <typename Op>
Results importStretched(Node &n) {
  return inFloats(n, [&](Expr x) {
    return (x * n.getFloat("beta")).template apply<Op>() * n.getFloat("alpha");
  });
}

Results importEarlyThresholdedRelu(Node &n) {
  return inFloats(n, [&](Expr x) { return x.where(x > n.getFloat("alpha", 1), 0); });
}

Results importImageScaler(Node &n) {
  Dim channels = shapeOf(n.inputOfRank(0, 4, 4))[1];
  SmallVector<double> biases = n.getFloats("bias");
  return inFloats(n, [&](Expr x) {
    x = x * n.getFloat("scale", 1);
    if (biases.empty())
      return x;
    n.require(Relation::Equal, channels, int64_t(biases.size()), "each channel must have a bias");
    Array column({int64_t(biases.size()), 1, 1}, x.type());
    for (auto [channel, bias] : llvm::enumerate(biases))
      column.setFloat(int64_t(channel), bias);
    return x + n.broadcastTo(n.constant(column), x.shape());
  });
}

Results importCrop(Node &n) {
  Value x = n.inputOfRank(0, 4, 4);
  // Left, top, right and bottom; then height and width.
  Ints border = n.getInts("border"), size = n.getInts("scale");
  expect(border.size() == 4 && (size.empty() || size.size() == 2),
         "the border must have 4 values and the scale 2, but they are ", border, " and ", size);
  checkMagnitudes(toShape(border), "borders");
  checkMagnitudes(toShape(size), "extents");
  for (int64_t i : {0, 1}) {
    Dim extent = shapeOf(x)[2 + i], start = border[1 - i];
    Dim length = size.empty() ? extent - start - border[3 - i] : size[i];
    for (const Dim &margin : {start, length, extent - start - length})
      n.requireAtMost(0, margin, "the crop must lie inside the image");
    x = n.sliceAxis(x, 2 + i, start, length);
  }
  return x;
}

Results importDynamicSlice(Node &n) {
  return asStandard(
      n, "Slice",
      {n.input(0), indexInput(n, 1), indexInput(n, 2), n.hasInput(3) ? indexInput(n, 3) : Value()});
}

Results importEarlyMeanVarianceNorm(Node &n) {
  n.inputOfRank(0, 4, 4);
  Ints axes = n.getInt("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  return inFloats(n, [&](Expr x) {
    x = x - x.reduce(ReduceKind::Mean, axes);
    return n.getInt("normalize_variance", 1)
               ? x / (x * x).reduce(ReduceKind::Mean, axes).apply<SqrtOp>()
               : x;
  });
}

} // namespace

Operators legacyOperators() {
  return {
      {"Affine", 1, importAffine},
      {"Crop", 1, importCrop},
      {"DynamicSlice", 1, importDynamicSlice},
      {"ImageScaler", 1, importImageScaler},
      {"MeanVarianceNormalization", 1, importEarlyMeanVarianceNorm},
      {"ParametricSoftplus", 1, importStretched<SoftplusOp>},
      {"Scale", 1, importScale},
      {"ScaledTanh", 1, importStretched<TanhOp>},
      {"ThresholdedRelu", 1, importEarlyThresholdedRelu},
  };
}

} // namespace tinsmith::importer
