// Operators that make a tensor from constants, counts and positions.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Results importConstant(Node &n) {
  if (n.attribute("value"))
    return n.constant(n.getTensor("value"));
  if (n.attribute("value_int"))
    return n.extents(Dim(n.getInt("value_int")), {});
  if (n.attribute("value_ints"))
    return n.integers(n.getInts("value_ints"));
  if (n.attribute("value_float"))
    return n.scalar(n.getFloat("value_float"), n.builder.getF32Type());
  expect(n.attribute("value_floats"), "it needs a value that is dense and numeric");
  SmallVector<double> values = n.getFloats("value_floats");
  Array array({int64_t(values.size())}, n.builder.getF32Type());
  llvm::copy(values, array.mutableValues<float>().begin());
  return n.constant(array);
}

Results importConstantOfShape(Node &n) {
  Shape shape = n.knownDims(0);
  for (const Dim &extent : shape)
    n.requireAtMost(0, extent, "an extent must not be negative");
  Array value = n.attribute("value") ? n.getTensor("value") : Array({}, n.builder.getF32Type());
  expect(value.size() == 1, "the value must have one element, but has ", value.size());
  return n.broadcast(n.constant(value.reshaped({})), shape);
}

Dim rangeLength(Node &n) {
  bool isWhole = elementTypeOf(n.input(0)).isInteger() ||
                 llvm::all_of(n.inputs, [&](Value value) { return n.isWholeNumbers(value); });
  if (isWhole) {
    int64_t step = n.knownInt(2);
    expect(step != 0 && step != INT64_MIN, "the step must not be ", step);
    Dim start = n.knownDims(0).front(), distance = n.knownDims(1).front() - start;
    return ceilDiv(n.facts.max(step > 0 ? distance : -distance, 0), std::abs(step));
  }
  auto number = [&](size_t i) { return n.knownArray(i).getFloat(0); };
  Array distance({}, elementTypeOf(widen(n, n.input(0))));
  distance.setFloat(0, number(1) - number(0));
  double length = std::ceil(distance.getFloat(0) / number(2));
  expect(std::abs(length) < 1e15, "the range has no end");
  return int64_t(std::max(length, 0.0));
}

Results importRange(Node &n) {
  Value start = widen(n, n.scalarInput(0)), step = widen(n, n.scalarInput(2));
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

Results importTrilu(Node &n) {
  Value x = n.inputOfRank(0, 2), diagonal = diagonals(n, x);
  Value k = n.hasInput(1) ? n.scalarInput(1) : n.extents(Dim(0), {});
  Value isKept =
      n.getInt("upper") ? n.binary<LessEqualOp>(k, diagonal) : n.binary<LessEqualOp>(diagonal, k);
  return n.select(isKept, x, n.splat(0, x));
}

Results importOneHot(Node &n) {
  n.scalarInput(1);
  Dim depth = n.knownDims(1).front();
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
      {"AffineGrid", 20, importFunctionBody},
      {"BlackmanWindow", 17, importFunctionBody},
      {"Constant", 1, importConstant, "not sparse"},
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
