// Small constructions that several families of operators share.
#include "Idioms.h"

#include "Choices.h"
#include "GraphImporter.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {

Value concatChecked(Node &n, ArrayRef<Value> tensors, int64_t axis) {
  // Exporters write empty constants of any shape, and runtimes skip them.
  auto parts = llvm::filter_to_vector(tensors, [&](Value x) { return shapeOf(x)[axis] != 0; });
  if (parts.empty())
    return tensors.front();
  Shape shape = shapeOf(parts.front());
  for (Value &part : parts) {
    shape[axis] = shapeOf(part)[axis];
    part = n.conform(part, shape, "each input");
  }
  constexpr size_t kMostTerms = 4;
  Value whole = n.concat(parts, axis);
  bool isLong = shapeOf(whole)[axis].terms().size() > kMostTerms;
  return isLong ? n.reshape(whole, shortened(n, shapeOf(whole))) : whole;
}

SmallVector<Value> splitAxis(Node &n, Value x, int64_t axis, ArrayRef<Dim> sizes) {
  SmallVector<Value> parts;
  Dim start = 0;
  for (const Dim &size : sizes) {
    n.requireAtMost(0, size, "a part's size must not be negative");
    parts.push_back(n.sliceAxis(x, axis, start, size));
    start += size;
  }
  n.require(Relation::Equal, shapeOf(x)[axis], start, "the parts must add up to the axis");
  return parts;
}

Value lpNorm(Node &n, Value x, int64_t p, function_ref<Value(Value)> sum) {
  expect(p >= 1, "p must be at least 1, but is ", p);
  if (p == 1)
    return sum(n.unary<AbsOp>(x));
  if (p == 2)
    return n.unary<SqrtOp>(sum(n.binary<MulOp>(x, x)));
  return n.binary<PowOp>(sum(n.binary<PowOp>(n.unary<AbsOp>(x), double(p))), 1.0 / p);
}

Dim divideExactly(Node &n, const Dim &extent, int64_t divisor, StringRef what) {
  Dim quotient = floorDiv(extent, divisor);
  n.require(Relation::Equal, extent, quotient * divisor,
            sentence("the ", what, " must be a multiple of ", divisor));
  return quotient;
}

Value floatInput(Node &n, size_t i) {
  expect(isa<FloatType>(elementTypeOf(n.input(i))), "input ", i, " must hold floats");
  return n.widen(n.input(i));
}

Value indexInput(Node &n, size_t i) {
  expect(elementTypeOf(n.input(i)).isInteger(), "input ", i, " must hold integers");
  return n.cast(n.input(i), n.builder.getI64Type());
}

Value matMulPlusBias(Node &n, Value x, Value weight, size_t bias) {
  Type real = n.builder.getF32Type();
  Value result = asStandard(n, "MatMul", {n.cast(x, real), weight});
  if (!n.hasInput(bias))
    return result;
  return n.binary<AddOp>(result, n.broadcastTo(n.cast(floatInput(n, bias), real), shapeOf(result)));
}

int64_t resolveIndex(int64_t index, int64_t extent) {
  expect(index >= -extent && index < extent, "index ", index, " is outside an axis of ", extent);
  return index < 0 ? index + extent : index;
}

int64_t indexDepth(Node &n, int64_t most) {
  Dim depth = shapeOf(n.inputOfRank(1, 1)).back();
  if (!depth.isConstant() && most >= 1) {
    if (!n.importer.prefersSplits())
      n.importer.refuseDynamic(depth, "the indices' last extent must be static");
    return chooseNumber(n, "the indices' last extent", depth, 1, most);
  }
  expect(depth.constant() >= 1 && depth.constant() <= most,
         "the indices' last extent must be from 1 to ", most, ", but is ", depth);
  return *depth.constant();
}

Value truePositions(Node &n, Value mask) {
  Expr ones = Expr(n, mask).asIndex();
  Dim length = ones.shape().front();
  std::optional<Array> known = n.findArray(ones.sum(0));
  Dim count = known ? known->getInteger(0) : measure(n, ones.sum(0)).front();
  // The others go to one more row.
  Value rows = n.scatter(ones.like(0).broadcast({count + 1, 1}),
                         ones.sumBefore(0).where(mask, count), n.iota({length, 1}, 0));
  return Expr(n, rows).slice(0, 0, count).flat();
}

Value centre(Node &n, Value x, Value zeroPoint) {
  Type accumulators = n.builder.getI32Type();
  x = n.cast(x, accumulators);
  return zeroPoint ? n.binary<SubOp>(x, n.broadcastTo(n.cast(zeroPoint, accumulators), shapeOf(x)))
                   : x;
}

Value requantize(Node &n, Value accumulators, Value leftScale, Value rightScale) {
  Shape shape = shapeOf(accumulators);
  SmallVector<Value> scales = n.broadcastTogether({n.widen(leftScale), n.widen(rightScale)});
  Value factor = n.binary<MulOp>(scales[0], scales[1]);
  factor = n.broadcastTo(n.binary<DivOp>(factor, n.widen(n.scalarInput(6))), shape);
  Value scaled = n.binary<MulOp>(n.cast(accumulators, elementTypeOf(factor)), factor);
  Value one = n.splat(1, scaled), zeroPoint = n.broadcast(n.scalarInput(7), shape);
  return n.create<QuantizeOp>(zeroPoint.getType(), scaled, one, zeroPoint);
}

Window readWindow(Node &n, ArrayRef<int64_t> kernel, std::optional<size_t> spatialAxes) {
  size_t size = spatialAxes ? *spatialAxes : rankOf(n.inputOfRank(0, 3)) - 2;
  auto checked = [&](StringRef name, Ints values, size_t count, int64_t least) {
    expect(values.size() == count, "the ", name, " must have ", count, " values, but are ", values);
    for (int64_t value : values)
      expect(value >= least, "the ", name, " must be at least ", least, ", but are ", values);
    checkMagnitudes(toShape(values), name);
    return values;
  };
  auto read = [&](StringRef name, size_t count, int64_t least) {
    Ints values = n.getInts(name);
    return values.empty() ? Ints(count, least) : checked(name, values, count, least);
  };
  bool isExplicit = n.getChoice<bool>("auto_pad", {{"NOTSET", true},
                                                   {"", true},
                                                   {"VALID", false},
                                                   {"SAME_UPPER", false},
                                                   {"SAME_LOWER", false}});
  Ints pads = isExplicit ? read("pads", 2 * size, 0) : Ints(2 * size, 0);
  return {checked("kernel extents", Ints(kernel), size, 1), read("strides", size, 1),
          read("dilations", size, 1), toShape(ArrayRef(pads).take_front(size)),
          toShape(ArrayRef(pads).take_back(size))};
}

void splitPadding(Window &window, size_t i, const Dim &total, bool extraAtEnd) {
  Dim half = floorDiv(total, 2);
  window.padsLow[i] = extraAtEnd ? half : total - half;
  window.padsHigh[i] = total - window.padsLow[i];
}

Window slidingWindow(Node &n, ArrayRef<int64_t> kernel) {
  Window window = readWindow(n, kernel);
  Shape input = shapeOf(n.input(0));
  if (!n.getString("auto_pad").starts_with("SAME"))
    return window;
  for (size_t i = 0; i < window.size(); ++i) {
    const Dim &extent = input[window.axis(i)];
    Dim reach = (ceilDiv(extent, window.strides[i]) - 1) * window.strides[i] + window.span(i);
    splitPadding(window, i, n.facts.max(reach - extent, 0),
                 n.getString("auto_pad") == "SAME_UPPER");
  }
  return window;
}

} // namespace tinsmith::importer
