// The verifiers of the npu dialect. They hold for every target; `npu-legalize` knows each one's
// limits.
#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

/// Whether an `Encoding`, with a list of scales, says all that the type says.
bool fitsEncoding(quant::QuantizedType type, ArrayRef<int64_t> shape) {
  auto byChannel = dyn_cast<quant::UniformQuantizedPerAxisType>(type);
  if (byChannel ? size_t(byChannel.getQuantizedDimension()) >= shape.size() ||
                      shape[byChannel.getQuantizedDimension()] != byChannel.getScales().size() ||
                      !llvm::all_equal(byChannel.getZeroPoints())
                : !isa<quant::UniformQuantizedType>(type))
    return false;
  Encoding encoding = Encoding::of(type);
  return type.getExpressedType().isF32() && !type.hasStorageTypeBounds() &&
         encoding.zeroPoint >= encoding.lowest() && encoding.zeroPoint <= encoding.highest();
}

/// Runs checks that throw a `Refusal`, after those that all ops share. So each check can rely on
/// the ones before it.
LogicalResult verifying(Operation *op, function_ref<void()> checks) {
  try {
    // An empty input may pass straight to an output.
    for (Tensor x : llvm::concat<Value>(op->getOperands(), op->getResults()))
      expect(isa<ConstantOp, ReshapeOp, ConvertOp>(op) || (x.size() > 0 && x.size() <= INT32_MAX),
             "has a tensor of ", x.size(), " elements, and not of 1 to 2^31 - 1");
    checks();
    return success();
  } catch (const Refusal &refusal) {
    return op->emitOpError(refusal.what());
  }
}

void expectShape(Tensor x, ArrayRef<int64_t> shape, StringRef what = "result") {
  expect(x.shape() == shape, "needs the shape ", shape, " for its ", what, ", not ", x.shape());
}

void expectRank(Tensor x, int64_t rank, StringRef what = "input") {
  expect(x.rank() == rank, "needs ", rank, " axes in its ", what, ", not ", x.rank());
}

void expectAxis(Tensor x, int64_t axis) {
  expect(axis >= 0 && axis < x.rank(), "has the axis ", axis, ", but its input has ", x.rank());
}

void expectList(ArrayRef<int64_t> values, int64_t count, int64_t least, StringRef what) {
  expect(values.size() == count &&
             llvm::all_of(values, [&](int64_t x) { return x >= least && x <= INT32_MAX; }),
         "needs ", count, " ", what, " of at least ", least, ", not ", values);
}

/// Each tuple has an index below each of the limits.
void expectTuples(ArrayRef<int64_t> values, ArrayRef<int64_t> limits, StringRef what) {
  expect(values.size() % limits.size() == 0 &&
             llvm::all_of(
                 llvm::seq(values.size()),
                 [&](size_t i) { return values[i] >= 0 && values[i] < limits[i % limits.size()]; }),
         "has ", what, " that do not fit its inputs and outputs: ", values);
}

void expectKind(Kind kind, Kind first, Kind last) {
  expect(kind >= first && kind <= last, "has no kind ", nameOf(kind));
}

void expectSameEncoding(Tensor x, Tensor y) {
  expect(x.encoding() == y.encoding(), "needs one element type, not ", x.encoding().type(), " and ",
         y.encoding().type());
}

/// Quantized tensors may differ in their scales and widths.
void expectSameDomain(Tensor x, Tensor y) {
  if (!x.encoding().isQuantized() || !y.encoding().isQuantized())
    expectSameEncoding(x, y);
}

void expectReals(Tensor x) {
  expect(x.encoding().isQuantized() || x.encoding().isFloat(),
         "needs f32 or a quantized type, not ", x.encoding().element);
}

/// For an op whose result has copies of its first operand's elements.
void expectMoved(Operation *op, ArrayRef<int64_t> shape) {
  expectSameEncoding(op->getOperand(0), op->getResult(0));
  expectShape(op->getResult(0), shape);
}

Ints shapeWith(Tensor x, int64_t axis, int64_t extent) {
  Ints shape(x.shape());
  shape[axis] = extent;
  return shape;
}

void expectWindow(Operation *op, int64_t channels, bool mayOverhang = false) {
  Tensor x = op->getOperand(0), y = op->getResult(0);
  expectRank(y, 4, "result");
  expectShape(y, {x.extent(0), y.extent(1), y.extent(2), channels});
  Geometry window = windowOf(op);
  expectList(window.kernel, 2, 1, "extents of the kernel");
  expectList(window.strides, 2, 1, "strides");
  expectList(window.dilations, 2, 1, "dilations");
  expectList(window.low, 2, 0, "low pads");
  expectList(window.high, 2, 0, "high pads");
  for (int64_t i = 0; i < 2; ++i) {
    int64_t reached = (y.extent(1 + i) - 1) * window.strides[i] + window.span(i);
    int64_t padded = window.low[i] + x.extent(1 + i) + window.high[i];
    expect(reached <= padded + (mayOverhang ? window.strides[i] - 1 : 0), "has windows over ",
           reached, " elements of axis ", 1 + i, ", but its padded input has ", padded);
  }
}

void expectWeighted(Operation *op, int64_t rank, int64_t outputAxis) {
  Tensor x = op->getOperand(0), weights = op->getOperand(1), bias = op->getOperand(2);
  expectRank(x, rank);
  expectRank(weights, rank, "weights");
  expectShape(bias, weights.extent(outputAxis), "bias");
  expectReals(x);
  expectSameDomain(x, op->getResult(0));
  expect(weights.scaledAxis().value_or(outputAxis) == outputAxis,
         "needs its weights' scales along the axis ", outputAxis);
  Encoding in = x.encoding();
  expect(in.isFloat() || weights.encoding().isQuantized(), "needs quantized weights");
  Type stored =
      in.isFloat() ? in.element : IntegerType::get(op->getContext(), in.is8Bit() ? 32 : 64);
  Type given = bias.encoding().element;
  expect(given == stored || given.isF64(), "needs a bias of ", stored, " or f64, not ", given);
}

void expectPadded(Operation *op, ArrayRef<int64_t> low, ArrayRef<int64_t> high) {
  Tensor x = op->getOperand(0);
  expectList(low, x.rank(), 0, "low pads");
  expectList(high, x.rank(), 0, "high pads");
  Ints shape(x.shape());
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent += before + after;
  expectMoved(op, shape);
}

void expectResized(Tensor x, Tensor y) {
  expectRank(x, 4);
  expectRank(y, 4, "result");
  expectSameEncoding(x, y);
  expectShape(y, {x.extent(0), y.extent(1), y.extent(2), x.extent(3)});
}

void expectBroadcasts(Tensor x, Tensor y) {
  expect(llvm::equal(x.shape(), y.shape(),
                     [](int64_t from, int64_t to) { return from == 1 || from == to; }),
         "cannot broadcast ", x.shape(), " to ", y.shape());
}

void expectElementwise(Operation *op) {
  Tensor y = op->getResult(0);
  Ints shape(y.rank(), 1);
  for (Tensor x : op->getOperands()) {
    expectBroadcasts(x, y);
    for (auto [extent, own] : llvm::zip_equal(shape, x.shape()))
      extent = std::max(extent, own);
  }
  expectShape(y, shape);
}

void expectElement(Tensor x, unsigned bits, StringRef what) {
  expect(x.encoding().element.isSignlessInteger(bits), "needs i", bits, " for its ", what, ", not ",
         x.encoding().type());
}

} // namespace

bool canServeAs(Type type, Role role) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || tensor.getEncoding())
    return false;
  Type element = tensor.getElementType();
  if (auto quantized = dyn_cast<quant::QuantizedType>(element)) {
    if (role == Role::Numbers || !fitsEncoding(quantized, tensor.getShape()))
      return false;
    Encoding encoding = Encoding::of(element);
    return role == Role::Weights
               ? encoding.is8Bit()
               : isa<quant::UniformQuantizedType>(element) &&
                     (encoding.is8Bit() || encoding.element.isSignlessInteger(16));
  }
  if (role == Role::Weights)
    return element.isF32();
  return element.isF32() || element.isF64() || element.isSignlessInteger(32) ||
         element.isSignlessInteger(64) || (role != Role::Numbers && element.isSignlessInteger(1));
}

LogicalResult FindingAttr::verify(function_ref<InFlightDiagnostic()> emitError, StringAttr,
                                  ArrayAttr nodes, StringAttr) {
  if (llvm::all_of(nodes, llvm::IsaPred<StringAttr>))
    return success();
  return emitError() << "the nodes of a finding must be strings";
}

LogicalResult GraphOp::verifyRegions() {
  return verifying(*this, [&] {
    for (Operation &op : *getBody())
      expect(op.getDialect() == (*this)->getDialect() && !isa<GraphOp>(op), "cannot hold ",
             op.getName());
    for (Type type : inputValues().getTypes())
      expect(canServeAs(type, Role::Activation), "cannot have an input of the type ", type);
    expect(!getInputs() || getInputsAttr().size() == inputValues().size(),
           "needs a name for each of its ", inputValues().size(), " inputs");
    expect(!getOutputs() || getOutputsAttr().size() == outputValues().size(),
           "needs a name for each of its ", outputValues().size(), " outputs");
    auto inputs = int64_t(inputValues().size()), outputs = int64_t(outputValues().size());
    expectTuples(getStates().value_or(ArrayRef<int64_t>()), {inputs, outputs}, "states");
    expectTuples(getCounts().value_or(ArrayRef<int64_t>()), {outputs, INT32_MAX, outputs},
                 "counts");
  });
}

LogicalResult ConstantOp::verify() {
  return verifying(*this, [&] {
    Tensor y = getResult();
    Type stored = RankedTensorType::get(y.shape(), y.encoding().element);
    expect(getValue().getType() == stored, "needs a value of the type ", stored, ", not ",
           getValue().getType());
    if (isa<DenseElementsAttr>(getValue()))
      return;
    auto blob = dyn_cast<DenseResourceElementsAttr>(getValue());
    expect(bool(blob), "needs dense elements or a dense resource");
    expect(blob.getRawHandle().getBlob(), "lacks its weight; print the module as resumable");
    int64_t width = tin::elementBytes(y.encoding().element);
    ArrayRef<char> bytes = blob.getData();
    expect(bytes.size() == y.size() * width &&
               llvm::isAddrAligned(llvm::Align(width), bytes.data()),
           "needs a resource of ", y.size() * width, " aligned bytes, not of ", bytes.size());
  });
}

LogicalResult ConvOp::verify() {
  return verifying(*this, [&] {
    expectWeighted(*this, 4, 0);
    Tensor weights = getWeights();
    int64_t channels = Tensor(getInput()).extent(3), inputs = weights.extent(3);
    expect(channels % inputs == 0 && weights.extent(0) % (channels / inputs) == 0, "cannot split ",
           channels, " channels into groups for weights of the shape ", weights.shape());
    expectWindow(*this, weights.extent(0));
  });
}

LogicalResult DepthwiseOp::verify() {
  return verifying(*this, [&] {
    expectWeighted(*this, 4, 3);
    Tensor weights = getWeights();
    int64_t channels = Tensor(getInput()).extent(3);
    expect(weights.extent(0) == 1 && weights.extent(3) % channels == 0,
           "needs weights [1, height, width, a multiple of ", channels, "], not ", weights.shape());
    expectWindow(*this, weights.extent(3));
  });
}

LogicalResult FullyConnectedOp::verify() {
  return verifying(*this, [&] {
    expectWeighted(*this, 2, 0);
    Tensor x = getInput(), weights = getWeights();
    expectShape(weights, {weights.extent(0), x.extent(1)}, "weights");
    expectShape(getResult(), {x.extent(0), weights.extent(0)});
  });
}

LogicalResult MatMulOp::verify() {
  return verifying(*this, [&] {
    Tensor lhs = getLhs(), rhs = getRhs();
    for (Tensor x : {lhs, rhs}) {
      expectRank(x, 3, "operands");
      expectReals(x);
      expectSameDomain(x, getResult());
    }
    expectShape(rhs, {lhs.extent(0), lhs.extent(2), rhs.extent(2)}, "right operand");
    expectShape(getResult(), shapeWith(lhs, 2, rhs.extent(2)));
  });
}

LogicalResult MaxPoolOp::verify() {
  return verifying(*this, [&] {
    expectRank(getInput(), 4);
    expectSameEncoding(getInput(), getResult());
    expectWindow(*this, Tensor(getInput()).extent(3));
  });
}

LogicalResult AveragePoolOp::verify() {
  return verifying(*this, [&] {
    expectRank(getInput(), 4);
    expectReals(getInput());
    expectSameDomain(getInput(), getResult());
    expectWindow(*this, Tensor(getInput()).extent(3), getCountPads());
  });
}

LogicalResult ReduceOp::verify() {
  return verifying(*this, [&] {
    expectKind(getKind(), Kind::Mean, Kind::Smallest);
    Tensor x = getInput();
    ArrayRef<int64_t> axes = getAxes();
    expect(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal<>()) == axes.end(),
           "needs axes in rising order, not ", axes);
    Ints shape(x.shape());
    for (int64_t axis : getAxes()) {
      expectAxis(x, axis);
      shape[axis] = 1;
    }
    expectSameDomain(x, getResult());
    expectShape(getResult(), shape);
  });
}

LogicalResult ArgReduceOp::verify() {
  return verifying(*this, [&] {
    expectKind(getKind(), Kind::ArgMax, Kind::ArgMin);
    expectAxis(getInput(), getAxis());
    Ints shape(Tensor(getInput()).shape());
    shape.erase(shape.begin() + getAxis());
    expectElement(getResult(), 32, "result");
    expectShape(getResult(), shape);
  });
}

LogicalResult CumulativeSumOp::verify() {
  return verifying(*this, [&] {
    expectRank(getInput(), 3);
    expectMoved(*this, Tensor(getInput()).shape());
  });
}

LogicalResult SoftmaxOp::verify() {
  return verifying(*this, [&] {
    expectAxis(getInput(), getAxis());
    expectReals(getInput());
    expectSameDomain(getInput(), getResult());
    expectElementwise(*this);
  });
}

LogicalResult LayerNormOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput();
    expectAxis(x, 0);
    expectReals(x);
    expectSameDomain(x, getScale());
    expectSameDomain(x, getResult());
    expectShape(getScale(), x.shape().back(), "scale");
    expectShape(getBias(), x.shape().back(), "bias");
    expect(Tensor(getBias()).isConstant() && Tensor(getBias()).encoding().isFloat(),
           "needs a constant bias of f32");
    expectShape(getResult(), x.shape());
  });
}

LogicalResult TopKOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expectRank(x, 2);
    expectRank(y, 2, "result");
    expectElement(y, 32, "result");
    expectShape(y, {x.extent(0), std::min(x.extent(1), y.extent(1))});
  });
}

LogicalResult SuppressOp::verify() {
  return verifying(*this, [&] {
    for (Tensor x : getOperands())
      expect(x.encoding().isFloat(), "needs f32, not ", x.encoding().type());
    expectRank(getScores(), 1, "scores");
    expectShape(getBoxes(), {Tensor(getScores()).size(), 4}, "boxes");
    expectShape(getOverlap(), {}, "overlap");
    expectRank(getResult(), 1, "result");
    expectElement(getResult(), 32, "result");
  });
}

LogicalResult SegmentOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expectKind(getKind(), Kind::Sum, Kind::Smallest);
    expectRank(x, 2);
    expectRank(y, 2, "result");
    expectElement(getRows(), 32, "rows");
    expectShape(getRows(), x.extent(0), "rows");
    expectMoved(*this, {y.extent(0), x.extent(1)});
  });
}

LogicalResult BitCastOp::verify() {
  return verifying(*this, [&] {
    Tensor longs = getInput(), words = getResult();
    if (longs.rank() == 2)
      std::swap(longs, words);
    expectRank(longs, 1, "vector");
    expectElement(longs, 64, "vector");
    expectElement(words, 32, "rows");
    expectShape(words, {longs.size(), 2}, "rows");
  });
}

LogicalResult ReshapeOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expect(x.size() == y.size(), "cannot make ", y.size(), " elements of ", x.size());
    expect(x.encoding().element == y.encoding().element, "needs one stored type, not ",
           x.encoding().element, " and ", y.encoding().element);
  });
}

LogicalResult TransposeOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput();
    expect(getPermutation().size() == x.rank() && isPermutationVector(getPermutation()),
           "needs a permutation of ", x.rank(), " axes, not ", getPermutation());
    expectMoved(*this, applyPermutation(x.shape(), getPermutation()));
  });
}

LogicalResult ConcatOp::verify() {
  return verifying(*this, [&] {
    expect(!getInputs().empty(), "needs an input");
    Tensor first = getInputs().front();
    expectAxis(first, getAxis());
    int64_t total = 0;
    for (Tensor part : getInputs()) {
      expectRank(part, first.rank(), "inputs");
      expectShape(part, shapeWith(first, getAxis(), part.extent(getAxis())), "input");
      expectSameEncoding(first, part);
      total += part.extent(getAxis());
    }
    expectMoved(*this, shapeWith(first, getAxis(), total));
  });
}

LogicalResult SliceOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expectRank(y, x.rank(), "result");
    expectSameEncoding(x, y);
    expectList(getStarts(), x.rank(), 0, "starts");
    expectList(getSteps(), x.rank(), -INT32_MAX, "steps");
    for (auto [axis, start, step] : llvm::enumerate(getStarts(), getSteps())) {
      int64_t last = start + (y.shape()[axis] - 1) * step;
      expect(step != 0, "has a step of 0");
      expect(last >= 0 && std::max(start, last) < x.shape()[axis], "reads from ", start, " to ",
             last, " on axis ", axis, ", whose extent is ", x.shape()[axis]);
    }
  });
}

LogicalResult ReverseOp::verify() {
  return verifying(*this, [&] {
    expectAxis(getInput(), getAxis());
    expectMoved(*this, Tensor(getInput()).shape());
  });
}

LogicalResult PadOp::verify() {
  return verifying(*this, [&] { expectPadded(*this, getLow(), getHigh()); });
}

LogicalResult MirrorPadOp::verify() {
  return verifying(*this, [&] { expectPadded(*this, getLow(), getHigh()); });
}

LogicalResult TileOp::verify() {
  return verifying(*this, [&] {
    expectSameEncoding(getInput(), getResult());
    expectBroadcasts(getInput(), getResult());
  });
}

LogicalResult GatherOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), indices = getIndices();
    expect(x.rank() == 2 || x.rank() == 3, "needs 2 or 3 axes in its input, not ", x.rank());
    expectRank(indices, 1, "indices");
    if (!indices.encoding().element.isInteger(64))
      expectElement(indices, 32, "indices");
    expectMoved(*this, shapeWith(x, x.rank() - 2, indices.size()));
  });
}

LogicalResult TakeOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput();
    expectAxis(x, getAxis());
    for (int64_t index : getIndices())
      expect(index >= 0 && index < x.extent(getAxis()), "has the index ", index,
             " on an axis whose extent is ", x.extent(getAxis()));
    expectMoved(*this, shapeWith(x, getAxis(), int64_t(getIndices().size())));
  });
}

LogicalResult ReorgOp::verify() {
  return verifying(*this, [&] {
    expectKind(getKind(), Kind::SpaceToDepth, Kind::DepthToSpace);
    Tensor wide = getInput(), deep = getResult();
    expectRank(wide, 4);
    expectRank(deep, 4, "result");
    expectSameEncoding(wide, deep);
    if (getKind() == Kind::DepthToSpace)
      std::swap(wide, deep);
    int64_t block = getBlock();
    expect(block > 0 && wide.extent(1) % block == 0 && wide.extent(2) % block == 0,
           "cannot cut an image of the shape ", wide.shape(), " into blocks of ", block);
    expectShape(deep,
                {wide.extent(0), wide.extent(1) / block, wide.extent(2) / block,
                 wide.extent(3) * block * block},
                "deep side");
  });
}

LogicalResult ResizeNearestOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expectResized(x, y);
    expect(y.extent(1) % x.extent(1) == 0 && y.extent(2) % x.extent(2) == 0,
           "needs whole factors from ", x.shape(), " to ", y.shape());
  });
}

LogicalResult ResizeLinearOp::verify() {
  return verifying(*this, [&] { expectResized(getInput(), getResult()); });
}

LogicalResult ResampleOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput();
    expect(!getAxes().empty() && getAxes().size() == getMatrices().size(),
           "needs a matrix for each of one or more axes");
    Ints shape(x.shape());
    for (auto [axis, value] : llvm::zip_equal(getAxes(), getMatrices())) {
      Tensor matrix = value;
      expectAxis(x, axis);
      expect(llvm::count(getAxes(), axis) == 1, "has the axis ", axis, " twice");
      expect(matrix.encoding().element.isF64(), "needs matrices of f64");
      expectRank(matrix, 2, "matrices");
      expectShape(matrix, {matrix.extent(0), shape[axis]}, "matrix");
      shape[axis] = matrix.extent(0);
    }
    expectReals(x);
    expectSameDomain(x, getResult());
    expectShape(getResult(), shape);
  });
}

LogicalResult ConvertOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput(), y = getResult();
    expectReals(x);
    expectReals(y);
    expect(x.encoding().isQuantized() || y.encoding().isQuantized(), "needs a quantized side");
    expectShape(y, x.shape());
  });
}

LogicalResult CastOp::verify() {
  return verifying(*this, [&] {
    expect(!Tensor(getResult()).encoding().isQuantized(), "cannot give a quantized type");
    expectElementwise(*this);
  });
}

LogicalResult TableOp::verify() {
  return verifying(*this, [&] {
    Tensor x = getInput();
    expect(x.encoding().is8Bit(), "needs 8 bits for its input, not ", x.encoding().type());
    expectShape(getTable(), 256, "table");
    expectSameEncoding(getTable(), getResult());
    expectShape(getResult(), x.shape());
  });
}

LogicalResult ClampOp::verify() {
  return verifying(*this, [&] {
    expect(!(getLow() > getHigh()), "has a min above its max");
    expectMoved(*this, Tensor(getInput()).shape());
  });
}

LogicalResult UnaryOp::verify() {
  return verifying(*this, [&] {
    expectKind(getKind(), Kind::Not, Kind::Atanh);
    expectSameDomain(getInput(), getResult());
    expectElementwise(*this);
  });
}

LogicalResult BinaryOp::verify() {
  return verifying(*this, [&] {
    expectKind(getKind(), Kind::Add, Kind::ShiftRight);
    expectSameDomain(getLhs(), getRhs());
    if (getKind() >= Kind::Equal && getKind() <= Kind::LessEqual)
      expectElement(getResult(), 1, "result");
    else
      expectSameDomain(getLhs(), getResult());
    expectElementwise(*this);
  });
}

LogicalResult SelectOp::verify() {
  return verifying(*this, [&] {
    expectElement(getCondition(), 1, "condition");
    expectSameEncoding(getOnTrue(), getResult());
    expectSameEncoding(getOnFalse(), getResult());
    expectElementwise(*this);
  });
}

} // namespace tinsmith::npu
