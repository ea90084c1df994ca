// Operators that make a tensor from constants, counts and positions.
#include "GraphImporter.h"
#include "Labels.h"
#include "NarrowTypes.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Results importConstant(Node &n) {
  auto isValue = [](const auto &x) { return StringRef(x.name()).contains("value"); };
  expect(llvm::count_if(n.proto.attribute(), isValue) <= 1, "it has more than one value");
  if (n.attribute("value"))
    return importTensor(n, n.attribute("value")->t());
  if (n.attribute("sparse_value"))
    return n.constant(toArray(n.attribute("sparse_value")->sparse_tensor(),
                              n.importer.model.external, n.builder.getContext()));
  if (n.attribute("value_int"))
    return n.extents(Dim(n.getInt("value_int")), {});
  if (n.attribute("value_ints"))
    return n.integers(n.getInts("value_ints"));
  if (n.attribute("value_float"))
    return n.scalar(n.getFloat("value_float"), n.builder.getF32Type());
  if (n.attribute("value_string"))
    return withLabels(n, n.scalar(0, n.builder.getI64Type()), n.getString("value_string"));
  if (Strings strings = stringsOf(n, "value_strings"); n.attribute("value_strings"))
    return withLabels(n, n.iota(Dim(int64_t(strings.size())), 0), strings);
  expect(n.attribute("value_floats"), "it needs a value");
  SmallVector<double> values = n.getFloats("value_floats");
  Array array({int64_t(values.size())}, n.builder.getF32Type());
  llvm::copy(values, array.mutableValues<float>().begin());
  return n.constant(array);
}

Results importConstantOfShape(Node &n) {
  Shape shape = sizesFrom(n, 0);
  for (const Dim &extent : shape)
    n.requireAtMost(0, extent, "an extent must not be negative");
  Value value = n.attribute("value") ? importTensor(n, n.attribute("value")->t())
                                     : n.scalar(0, n.builder.getF32Type());
  expect(product(shapeOf(value)) == 1, "the value must have one element, but has ",
         product(shapeOf(value)));
  return withElementType(n, n.broadcast(n.reshape(storageOf(value), {}), shape),
                         elementTypeOf(value));
}

Dim rangeLength(Node &n) {
  bool isWhole = llvm::all_of(n.inputs, [&](Value value) {
    return n.isWholeNumbers(value) || (elementTypeOf(value).isInteger() && n.findArray(value));
  });
  if (std::optional<int64_t> step = isWhole ? n.knownDims(2).front().constant() : std::nullopt) {
    expect(step != 0 && step != INT64_MIN, "the step must not be ", *step);
    Dim start = n.knownDims(0).front(), distance = n.knownDims(1).front() - start;
    return ceilDiv(n.facts.max(step > 0 ? distance : -distance, 0), std::abs(*step));
  }
  auto number = [&](size_t i) { return Expr(n, n.widen(n.scalarInput(i))); };
  Type real = n.builder.getF64Type();
  Expr length = ((number(1) - number(0)).as(real) / number(2).as(real)).apply<CeilOp>().max(0);
  std::optional<Array> known = n.findArray(length);
  if (!known)
    return measure(n, length).front();
  expect(known->getFloat(0) < 1e15, "the range has no end");
  return int64_t(known->getFloat(0));
}

Results importRange(Node &n) {
  Value start = n.widen(n.scalarInput(0)), step = n.widen(n.scalarInput(2));
  n.scalarInput(1);
  Value range = n.cast(n.iota(rangeLength(n), 0), elementTypeOf(start));
  if (uniformValue(step) != 1)
    range = n.binary<MulOp>(range, step);
  if (uniformValue(start) != 0)
    range = n.binary<AddOp>(range, start);
  return n.cast(range, elementTypeOf(n.input(0)));
}

/// For each element of a matrix, the number of its diagonal: 0 on the main one, more above it.
Value diagonals(Node &n, Value matrices) {
  Shape shape(ArrayRef<Dim>(shapeOf(matrices)).take_back(2));
  Value columns = n.iota(shape, 1);
  return n.binary<SubOp>(columns, n.iota(shape, 0));
}

Results importEyeLike(Node &n) {
  Value x = n.inputOfRank(0, 2, 2), diagonal = diagonals(n, x);
  return n.cast(n.binary<EqualOp>(diagonal, n.extents(Dim(n.getInt("k")), {})),
                n.getElementType("dtype", elementTypeOf(x)));
}

/// ONNX's function body squeezes a batch of one away, and then fails.
Results importAffineGrid(Node &n) {
  Shape size = sizesFrom(n, 1);
  expect(size.size() == 4 || size.size() == 5, "the size must have 4 or 5 values, but is ", size);
  int64_t axes = int64_t(size.size()) - 2, rank = axes + 2;
  for (const Dim &extent : size)
    n.requireAtMost(0, extent, "an extent must not be negative");
  Expr theta(n, n.widen(n.conform(n.input(0), {size[0], axes, axes + 1}, "theta")));
  Shape column(rank, 1);
  column.front() = size[0];
  column.back() = axes;
  Expr grid = theta.slice(2, axes).reshape(column);
  for (int64_t axis = 1; axis <= axes; ++axis) {
    const Dim &extent = size[axis + 1];
    Expr twice = indicesAlong(n, extent, axis, rank).as(theta.type()) * 2;
    Expr place = n.getInt("align_corners") ? twice / max(extent - 1, 1) : (twice + 1) / extent;
    grid = grid + (place - 1) * theta.slice(2, axes - axis).reshape(column);
  }
  return n.cast(grid, elementTypeOf(n.input(0)));
}

Results importTrilu(Node &n) {
  Value x = n.inputOfRank(0, 2), diagonal = diagonals(n, x);
  Value k = n.hasInput(1) ? n.scalarInput(1) : n.extents(Dim(0), {});
  Value isKept =
      n.getInt("upper") ? n.binary<LessEqualOp>(k, diagonal) : n.binary<LessEqualOp>(diagonal, k);
  return n.select(isKept, x, n.splat(0, x));
}

Results importOneHot(Node &n) {
  Dim depth = sizeFrom(n, 1);
  n.requireAtMost(1, depth, "the depth must be positive");
  Value indices = n.cast(n.input(0), n.builder.getI64Type());
  if (n.opset >= 11) {
    Value fromEnd = n.binary<AddOp>(indices, n.extents(depth, {}));
    indices = n.select(n.binary<LessOp>(indices, 0.0), fromEnd, indices);
  }
  Shape shape = shapeOf(indices);
  int64_t axis = normalizeAxis(n.getInt("axis"), shape.size() + 1);
  shape.insert(shape.begin() + axis, 1);
  indices = n.reshape(indices, shape);
  shape[axis] = depth;
  Value values = n.conform(n.input(2), Dim(2), "the values");
  Value off = n.sliceAxis(values, 0, 0, 1), on = n.sliceAxis(values, 0, 1, 1);
  return n.select(n.binary<EqualOp>(indices, n.iota(shape, axis)), on, off);
}

} // namespace

Operators generatorOperators() {
  return {
      {"AffineGrid", 20, importAffineGrid},
      {"BlackmanWindow", 17, importFunctionBody},
      {"Constant", 1, importConstant},
      {"ConstantOfShape", 9, importConstantOfShape},
      {"EyeLike", 9, importEyeLike},
      {"HammingWindow", 17, importFunctionBody},
      {"HannWindow", 17, importFunctionBody},
      {"OneHot", 9, importOneHot},
      {"Range", 11, importRange},
      {"Trilu", 14, importTrilu},
  };
}

} // namespace tinsmith::importer
