// The operators of ai.onnx.ml that scale, fill in and pick features.
#include "Scores.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// One value, or one for each feature, in a shape that broadcasts to `x`. With more than two axes,
/// ONNX Runtime counts the features on the second, but repeats the values in memory order.
Value forEachFeature(Node &n, Expr &x, Expr values, StringRef name) {
  Dim count = values.shape()[0];
  expect(count != 0, "the attribute '", name, "' is missing");
  if (count == 1)
    return values.reshape({});
  Shape shape = x.shape();
  size_t axis = shape.size() > 1;
  shape[axis] = count;
  x = Expr(n, n.conform(x, shape, "the input, with a feature for each value of '" + name + "',"));
  if (shape.size() <= 2)
    return values;
  Shape others = shape;
  others[axis] = 1;
  return values.broadcast({product(others), count}).reshape(shape);
}

Results importScaler(Node &n) {
  Type f32 = n.builder.getF32Type();
  Expr x(n, n.inputOfRank(0, 1));
  x = x.type().isF64() ? x : x.as(f32);
  auto parameter = [&](StringRef name) {
    return forEachFeature(n, x, realVector(n, n.getFloats(name), x.type()), name);
  };
  Value offset = parameter("offset"), scale = parameter("scale");
  return {((x - offset) * scale).as(f32)};
}

Results importImputer(Node &n) {
  Expr x(n, n.inputOfRank(0, 1));
  if (!isa<FloatType>(x.type())) {
    Expr values = Expr(n, n.integers(n.getInts("imputed_value_int64s"))).as(x.type());
    Value fill = forEachFeature(n, x, values, "imputed_value_int64s");
    return {x.unless(x.asIndex().equals(n.integers({n.getInt("replaced_value_int64")})), fill)};
  }
  Expr values = realVector(n, n.getFloats("imputed_value_floats"), x.type());
  Value fill = forEachFeature(n, x, values, "imputed_value_floats");
  float missing = n.getFloat("replaced_value_float");
  return {x.unless(std::isnan(missing) ? x.isNan() : x.equals(missing), fill)};
}

Results importBinarizer(Node &n) {
  Expr x(n, n.input(0));
  Expr real = isa<FloatType>(x.type()) ? x : x.as(n.builder.getF64Type());
  return {(real > n.getFloat("threshold")).as(x.type())};
}

Results importNormalizer(Node &n) {
  enum Norm { kLargest, kL1, kL2 };
  auto norm = n.getChoice<Norm>("norm", {{"MAX", kLargest}, {"L1", kL1}, {"L2", kL2}});
  Expr x = Expr(n, n.inputOfRank(0, 1)).as(n.builder.getF32Type());
  int64_t axis = rankOf(x) > 1;
  // The largest is that of the numbers, with their signs.
  Expr size = norm == kLargest ? x.unless(x.isNan(), -HUGE_VAL).reduce(ReduceKind::Max, axis)
              : norm == kL1    ? x.abs().sum(axis)
                               : (x * x).sum(axis).apply<SqrtOp>();
  return {x / size.unless(size.equals(0), 1)};
}

Results importArrayFeatureExtractor(Node &n) {
  Expr x(n, n.inputOfRank(0, 1));
  Expr picked = x.gather(Expr(n, n.input(1)).flat(), rankOf(x) - 1);
  return {rankOf(x) == 1 ? picked.reshape({1, picked.shape()[0]}) : picked};
}

/// Each input is cut off, or filled up with zeros, to its number of columns.
Results importFeatureVectorizer(Node &n) {
  Ints widths = n.getInts("inputdimensions");
  expectAttributeSize("inputdimensions", widths.size(), n.inputs.size());
  SmallVector<Value> parts;
  for (auto [i, width] : llvm::enumerate(widths)) {
    expect(llvm::isUInt<31>(width), "the inputdimensions ", widths, " must be sizes");
    Expr x = Expr(n, n.inputOfRank(i, 1)).as(n.builder.getF32Type());
    Shape shape = x.shape();
    if (shape.size() == 1)
      shape.insert(shape.begin(), 1);
    Dim columns = product(ArrayRef(shape).drop_front()), kept = min(columns, width);
    Value rows = x.reshape({shape[0], columns}).slice(1, 0, kept);
    parts.push_back(n.pad(rows, {0, 0}, {0, width - kept}));
  }
  return concatChecked(n, parts, 1);
}

} // namespace

Operators featureOperators() {
  return {
      {"ArrayFeatureExtractor", 1, importArrayFeatureExtractor},
      {"Binarizer", 1, importBinarizer},
      {"FeatureVectorizer", 1, importFeatureVectorizer},
      {"Imputer", 1, importImputer},
      {"Normalizer", 1, importNormalizer},
      {"Scaler", 1, importScaler},
      {"ZipMap", 1, importZipMap, "Only as an output."},
  };
}

} // namespace tinsmith::importer
