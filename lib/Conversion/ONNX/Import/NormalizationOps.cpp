// Normalisations. Their statistics are taken in at least 32 bits.
#include "Model.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

APFloat epsilon(const Node &n) { return APFloat(n.getFloat("epsilon")); }

Value asInput(Node &n, Value result) { return n.cast(result, elementTypeOf(n.input(0))); }

/// Input `i` as a vector with the element type of `x`.
Value parameter(Node &n, size_t i, Value x, const Dim &length) {
  return n.cast(n.conform(n.input(i), length, "each parameter"), elementTypeOf(x));
}

Results importBatchNorm(Node &n) {
  expect(n.opset >= 14 || !n.hasOutput(1),
         "training mode is not supported; export the model for inference");
  Value x = n.widen(n.inputOfRank(0, 1));
  // A vector is a batch of one channel.
  bool isVector = rankOf(x) == 1;
  if (isVector)
    x = n.reshape(x, {shapeOf(x)[0], 1});
  Shape shape = shapeOf(x);
  shape[1] = product(shapeOf(n.input(1)));
  x = n.conform(x, shape, "for these parameters, the input");
  auto p =
      llvm::map_to_vector(axisRange(1, 5), [&](size_t i) { return parameter(n, i, x, shape[1]); });
  Results results{Value()};
  if (n.getInt("training_mode")) {
    Ints axes = axisRange(0, rankOf(x));
    axes.erase(axes.begin() + 1);
    Expr mean(n, n.reduce(ReduceKind::Mean, x, axes)), centred = Expr(n, x) - mean;
    Expr variance = (centred * centred).reduce(ReduceKind::Mean, axes);
    double momentum = n.getFloat("momentum");
    for (auto [i, current] : {std::pair(2, mean.flat()), std::pair(3, variance.flat())}) {
      Expr running = Expr(n, std::exchange(p[i], current)) * momentum + current * (1 - momentum);
      results.push_back(running.as(elementTypeOf(n.input(3))));
    }
  }
  results[0] =
      asInput(n, n.create<BatchNormOp>(x.getType(), x, p[0], p[1], p[2], p[3], 1, epsilon(n)));
  if (isVector)
    results[0] = n.reshape(results[0], shape[0]);
  return results;
}

Value layerNorm(Node &n, Value x, int64_t axis, Value scale, Value bias) {
  Shape shape(ArrayRef<Dim>(shapeOf(x)).drop_front(axis));
  auto spread = [&](Value value, double otherwise) {
    Type type = elementTypeOf(x);
    return n.broadcastTo(value ? n.cast(value, type) : n.scalar(otherwise, type), shape);
  };
  scale = spread(scale, 1);
  return n.create<LayerNormOp>(x.getType(), x, scale, spread(bias, 0), axis, epsilon(n));
}

/// Whether the parameters are the same for every slice that is normalised, as tin's ops need.
bool hasSharedParameters(Node &n, int64_t axis) {
  return llvm::all_of(n.inputs.drop_front(), [&](Value value) {
    return !value || (rankOf(value) <= rankOf(n.input(0)) - axis &&
                      elementTypeOf(value) == elementTypeOf(n.input(0)));
  });
}

Results importLayerNorm(Node &n) {
  Value x = n.widen(n.input(0)), bias = n.optionalInput(2);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  Results results;
  if (hasSharedParameters(n, axis)) {
    results.push_back(asInput(n, layerNorm(n, x, axis, n.input(1), bias)));
  } else {
    Value y = asInput(n, layerNorm(n, x, axis, {}, {}));
    y = n.binary<MulOp>(y, n.broadcastTo(n.input(1), shapeOf(x)));
    results.push_back(bias ? n.binary<AddOp>(y, n.broadcastTo(bias, shapeOf(x))) : y);
  }
  if (n.hasOutput(1) || n.hasOutput(2)) {
    Ints axes = axisRange(axis, rankOf(x));
    Value mean = n.reduce(ReduceKind::Mean, x, axes), centred = n.binary<SubOp>(x, mean);
    Value variance = n.reduce(ReduceKind::Mean, n.binary<MulOp>(centred, centred), axes);
    Value deviation = n.unary<SqrtOp>(n.binary<AddOp>(variance, n.getFloat("epsilon")));
    for (Value statistic : {mean, n.unary<ReciprocalOp>(deviation)})
      results.push_back(n.cast(statistic, n.getElementType("stash_type")));
  }
  return results;
}

Results importRmsNorm(Node &n) {
  Value x = n.widen(n.input(0));
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  if (!hasSharedParameters(n, axis))
    return importFunctionBody(n);
  Value scale = n.broadcastTo(n.widen(n.input(1)), ArrayRef<Dim>(shapeOf(x)).drop_front(axis));
  return asInput(n, n.create<RmsNormOp>(x.getType(), x, scale, axis, epsilon(n)));
}

/// `size` is that of each parameter. `groups` may be null.
Value groupNorm(Node &n, const Dim &size, IntegerAttr groups) {
  Value x = n.input(0), scale = parameter(n, 1, x, size);
  return n.infer<GroupNormOp>(x, scale, parameter(n, 2, x, size), epsilon(n), groups,
                              /*channelsLast=*/false);
}

Results importInstanceNorm(Node &n) { return groupNorm(n, shapeOf(n.inputOfRank(0, 3))[1], {}); }

Results importGroupNorm(Node &n) {
  Dim channels = shapeOf(n.inputOfRank(0, 2))[1];
  int64_t groups = n.getInt("num_groups");
  expect(groups >= 1, "num_groups must be positive, but is ", groups);
  divideExactly(n, channels, groups, "number of channels");
  // The parameters were for each group at first, and are for each channel since opset 21.
  return groupNorm(n, n.opset < 21 ? groups : channels, n.builder.getI64IntegerAttr(groups));
}

/// ONNX's function body takes `E[x^2] - E[x]^2`, which cancels for data that is far from 0.
Results importMeanVarianceNorm(Node &n) {
  constexpr double kEpsilon = 1e-9;
  Expr x(n, n.widen(n.input(0)));
  Ints axes = n.getInts("axes");
  // The default is for images. As in ONNX Runtime, a tensor of lower rank takes what it has of it.
  if (n.proto.attribute().empty())
    llvm::erase_if(axes, [&](int64_t axis) { return axis >= rankOf(x); });
  axes = normalizeAxes(axes, rankOf(x));
  axes = axes.empty() ? axisRange(0, rankOf(x)) : axes;
  llvm::sort(axes);
  // The epsilon is too small to hide the rounding of a mean, so equal values must cancel exactly.
  x = x - x.reduce(ReduceKind::Max, axes);
  x = x - x.reduce(ReduceKind::Mean, axes);
  return asInput(n, x / ((x * x).reduce(ReduceKind::Mean, axes).apply<SqrtOp>() + kEpsilon));
}

Results importLrn(Node &n) {
  Value x = n.widen(n.inputOfRank(0, 2));
  int64_t size = n.getInt("size");
  expect(size >= 1 && llvm::isInt<32>(size), "the size ", size, " is out of range");
  Shape shape = shapeOf(x), image{shape[0], 1, shape[1], product(ArrayRef(shape).drop_front(2))};
  Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  Value sums =
      n.pool(ReduceKind::Sum, n.reshape(n.binary<MulOp>(x, x), image), window, false, image);
  Value base = n.binary<AddOp>(n.binary<MulOp>(n.reshape(sums, shape), n.getFloat("alpha") / size),
                               n.getFloat("bias"));
  return asInput(n, n.binary<DivOp>(x, n.binary<PowOp>(base, n.getFloat("beta"))));
}

Results importLpNorm(Node &n) {
  Value x = n.widen(n.input(0));
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  Value norm =
      lpNorm(n, x, n.getInt("p"), [&](Value y) { return n.reduce(ReduceKind::Sum, y, axis); });
  Value isZero = n.binary<EqualOp>(norm, 0.0);
  return asInput(n, n.binary<DivOp>(x, n.select(isZero, n.splat(1, norm), norm)));
}

} // namespace

Operators normalizationOperators() {
  return {
      {"BatchNormalization", 7, importBatchNorm, "no training mode before opset 14"},
      {"GroupNormalization", 18, importGroupNorm},
      {"InstanceNormalization", 1, importInstanceNorm},
      {"LRN", 1, importLrn},
      {"LayerNormalization", 17, importLayerNorm},
      {"LpNormalization", 1, importLpNorm},
      {"MeanVarianceNormalization", 9, importMeanVarianceNorm},
      {"RMSNormalization", 23, importRmsNorm},
  };
}

} // namespace tinsmith::importer
