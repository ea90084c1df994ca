// Makes ops of the npu dialect, and folds those that would do nothing or work on a constant.
#include "Builder.h"

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;
using tinsmith::tin::PadMode;

namespace tinsmith::npu {
namespace {

Ints paddedShape(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high) {
  Ints shape(x.shape());
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent += before + after;
  return shape;
}

int64_t sourceOf(int64_t position, int64_t extent, PadMode mode) {
  if (mode == PadMode::Edge || extent == 1)
    return std::clamp<int64_t>(position, 0, extent - 1);
  if (mode == PadMode::Wrap)
    return llvm::mod(position, extent);
  position = llvm::mod(position, 2 * extent - 2);
  return std::min(position, 2 * extent - 2 - position);
}

Ints imageShape(Tensor x, ArrayRef<int64_t> size, int64_t channels) {
  return {x.extent(0), size[0], size[1], channels};
}

} // namespace

void simplifyTranspose(Ints &shape, Ints &permutation) {
  auto drop = [&](int64_t axis) {
    shape.erase(shape.begin() + axis);
    llvm::erase(permutation, axis);
    for (int64_t &other : permutation)
      other -= other > axis;
  };
  for (int64_t axis = int64_t(shape.size()) - 1; axis >= 0; --axis)
    if (shape[axis] == 1)
      drop(axis);
  for (int64_t i = int64_t(permutation.size()) - 1; i > 0; --i)
    if (int64_t axis = permutation[i]; permutation[i - 1] == axis - 1) {
      shape[axis - 1] *= shape[axis];
      drop(axis);
    }
}

int64_t overhang(Tensor x, const Geometry &window, ArrayRef<int64_t> size, size_t i) {
  return (size[i] - 1) * window.strides[i] + window.span(i) - window.low[i] - x.extent(1 + i);
}

Geometry tightened(Tensor x, Geometry window, ArrayRef<int64_t> size) {
  for (size_t i = 0; i < 2; ++i)
    window.high[i] = std::max<int64_t>(overhang(x, window, size, i), 0);
  return window;
}

Ints broadcastShapeOf(ValueRange operands) {
  Ints shape(Tensor(operands.front()).shape());
  for (Tensor operand : operands)
    for (auto [extent, own] : llvm::zip_equal(shape, operand.shape()))
      extent = std::max(extent, own);
  return shape;
}

Tensor beforeReshape(Tensor x) {
  auto reshape = x.getDefiningOp<ReshapeOp>();
  return reshape && Tensor(reshape.getInput()).encoding() == x.encoding() ? reshape.getInput()
                                                                          : Value(x);
}

Tensor Builder::copy(Operation *op, ValueRange operands) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  flags.setOn(clone);
  return clone->getResult(0);
}

Array Builder::floatArray(ArrayRef<int64_t> shape, ArrayRef<double> values) const {
  Array array(shape, builder.getF32Type());
  llvm::copy(values, array.mutableValues<float>().begin());
  return array;
}

Tensor Builder::constant(const Array &data, Encoding encoding, Value origin) {
  return ConstantOp::create(builder, location, RankedTensorType::get(data.shape(), encoding.type()),
                            attributeFor(data, origin))
      .getResult();
}

Tensor Builder::doubles(ArrayRef<int64_t> shape, ArrayRef<double> values) {
  Array array(shape, builder.getF64Type());
  llvm::copy(values, array.mutableValues<double>().begin());
  return constant(array, {array.elementType()});
}

Tensor Builder::weights(const Filter &filter, int64_t outputAxis) {
  Encoding encoding{filter.values.elementType(), 0, filter.zeroPoint};
  Tensor result = constant(filter.values, encoding, filter.origin);
  if (!filter.scales.empty())
    result.setType(RankedTensorType::get(result.shape(), encoding.type(filter.scales, outputAxis)));
  return result;
}

Tensor Builder::encode(const Array &reals, Encoding encoding, Value origin) {
  if (!encoding.isQuantized() && reals.elementType() == encoding.element)
    return constant(reals, encoding, origin);
  Array data(reals.shape(), encoding.element);
  for (int64_t i = 0; i < data.size(); ++i) {
    double value = reals.getFloat(i);
    expect(!encoding.element.isInteger(32) || (value >= INT32_MIN && value <= INT32_MAX),
           "a constant does not fit in int32, and ", npu.name, " has no int64");
    data.setFloat(i, encoding.isQuantized() ? double(encoding.level(value)) : value);
  }
  return constant(data, encoding);
}

Tensor Builder::encodeBeside(const Array &reals, Encoding like) {
  if (!like.isQuantized())
    return encode(reals, like);
  double low = 0, high = 0;
  for (int64_t i = 0; i < reals.size(); ++i) {
    double value = reals.getFloat(i);
    expect(std::isfinite(value), "a constant is infinite or NaN, which no integer can stand for");
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return encode(reals, low == high ? like : like.covering(low, high));
}

Tensor Builder::number(double value, Tensor like) {
  return encodeBeside(floatArray(Ints(like.rank(), 1), value), like.encoding());
}

Tensor Builder::integers(ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  Array data(shape, plain(32).element);
  llvm::copy(values, data.mutableValues<int32_t>().begin());
  return constant(data, plain(32));
}

Tensor Builder::convert(Tensor x, Encoding out) {
  Encoding in = x.encoding();
  if (in == out)
    return x;
  if (!x.isConstant())
    return create<ConvertOp>(x.shape(), out, x);
  Array data = x.data(), reals(x.shape(), builder.getF64Type());
  for (auto [i, real] : llvm::enumerate(reals.mutableValues<double>()))
    real = in.isQuantized() ? in.real(data.getInteger(i)) : data.getFloat(i);
  return encode(reals, out);
}

Tensor Builder::reinterpret(Tensor x, Encoding out) {
  if (x.encoding() == out)
    return x;
  return x.isConstant() ? constant(x.data(), out, x) : create<ReshapeOp>(x.shape(), out, x);
}

Tensor Builder::cast(Tensor x, Encoding out) {
  return x.encoding() == out ? x : create<CastOp>(x.shape(), out, x);
}

Tensor Builder::reshape(Tensor x, ArrayRef<int64_t> shape) {
  x = beforeReshape(x);
  if (x.shape() == shape)
    return x;
  return x.isConstant() ? constant(x.data().reshaped(shape), x.encoding(), x)
                        : create<ReshapeOp>(shape, x.encoding(), x);
}

Tensor Builder::around(Tensor x, int64_t axis, int64_t leading) {
  Ints shape(leading, 1);
  shape.append({llvm::product_of(x.shape().take_front(axis)), x.extent(axis),
                llvm::product_of(x.shape().drop_front(axis + 1))});
  return reshape(x, shape);
}

Tensor Builder::moveAxis(Tensor x, int64_t from, int64_t to) {
  Ints order = llvm::to_vector(llvm::seq(x.rank()));
  llvm::erase(order, from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Tensor Builder::transpose(Tensor x, ArrayRef<int64_t> permutation) {
  Ints result = applyPermutation(x.shape(), permutation), shape(x.shape()), order(permutation);
  simplifyTranspose(shape, order);
  return order.size() < 2 ? reshape(x, result)
                          : create<TransposeOp>(result, x.encoding(), x, permutation);
}

Tensor Builder::concat(ValueRange parts, int64_t axis) {
  Tensor first = parts.front();
  Ints shape = with(first.shape(), axis, 0);
  for (Tensor part : parts)
    shape[axis] += part.extent(axis);
  return parts.size() == 1 ? first : create<ConcatOp>(shape, first.encoding(), parts, axis);
}

Tensor Builder::slice(Tensor x, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes, Ints steps) {
  for (auto [size, step] : llvm::zip_equal(sizes, steps))
    step = size == 1 ? 1 : step;
  if (sizes == x.shape() && steps == Ints(x.rank(), 1))
    return x;
  return create<SliceOp>(sizes, x.encoding(), x, starts, steps);
}

Tensor Builder::sliceAxis(Tensor x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  return slice(x, with(Ints(x.rank(), 0), axis, start), with(x.shape(), axis, size),
               with(Ints(x.rank(), 1), axis, step));
}

Tensor Builder::reverse(Tensor x, int64_t axis) {
  return create<ReverseOp>(x.shape(), x.encoding(), x, axis);
}

Tensor Builder::pad(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high, double fill) {
  Encoding encoding = x.encoding();
  Ints shape = paddedShape(x, low, high);
  bool isZero = encoding.isQuantized() ? encoding.level(fill) == encoding.zeroPoint : fill == 0;
  return shape == x.shape() ? x : create<PadOp>(shape, encoding, x, low, high, isZero ? 0 : fill);
}

Tensor Builder::padImage(Tensor x, const Geometry &window, double fill) {
  return pad(x, {0, window.low[0], window.low[1], 0}, {0, window.high[0], window.high[1], 0}, fill);
}

Tensor Builder::mirrorPad(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high) {
  return create<MirrorPadOp>(paddedShape(x, low, high), x.encoding(), x, low, high);
}

Tensor Builder::padByTaking(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high, PadMode mode) {
  Ints shape = paddedShape(x, low, high);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Ints indices;
    for (int64_t i = 0; i < shape[axis]; ++i)
      indices.push_back(sourceOf(i - low[axis], x.extent(axis), mode));
    x = take(x, indices, axis);
  }
  return x;
}

Tensor Builder::broadcast(Tensor x, ArrayRef<int64_t> shape) {
  return x.shape() == shape ? x : create<TileOp>(shape, x.encoding(), x);
}

Tensor Builder::gather(Tensor x, Tensor indices, int64_t axis) {
  Tensor rows = around(x, axis);
  if (rows.extent(0) == 1)
    rows = reshape(rows, rows.shape().drop_front());
  rows = create<GatherOp>(with(rows.shape(), rows.rank() - 2, indices.size()), x.encoding(), rows,
                          indices);
  return reshape(rows, with(x.shape(), axis, indices.size()));
}

Tensor Builder::take(Tensor x, ArrayRef<int64_t> indices, int64_t axis) {
  return create<TakeOp>(with(x.shape(), axis, int64_t(indices.size())), x.encoding(), x, indices,
                        axis);
}

Tensor Builder::repeatPixels(Tensor x, ArrayRef<int64_t> factors) {
  Ints size{x.extent(1) * factors[0], x.extent(2) * factors[1]};
  return create<ResizeNearestOp>(imageShape(x, size, x.extent(3)), x.encoding(), x);
}

Tensor Builder::resample(Tensor x, ArrayRef<Resampling> resamplings, Encoding out) {
  Ints shape(x.shape()), axes;
  Tensors matrices;
  for (const Resampling &one : resamplings) {
    shape[axes.emplace_back(one.axis)] = one.to;
    matrices.push_back(doubles({one.to, one.from}, one.matrix));
  }
  return create<ResampleOp>(shape, out, x, matrices, axes);
}

Tensor Builder::multiplyAlong(Tensor x, const Resampling &resampling, Encoding out) {
  Array matrix = floatArray({resampling.to, 1, 1, resampling.from}, resampling.matrix);
  Filter filter = filterOf(matrix, std::vector<double>(resampling.to), x.encoding());
  int64_t last = x.rank() - 1;
  return moveAxis(fullyConnected(moveAxis(x, resampling.axis, last), filter, out), last,
                  resampling.axis);
}

Filter Builder::filterOf(const Array &reals, std::vector<double> bias, Encoding input) const {
  if (!input.isQuantized())
    return {reals, {}, 0, std::move(bias)};
  quantization::WeightFormat format;
  if (npu.hasChannelScales)
    format.axis = 0;
  Array copy = reals;
  std::vector<float> narrowBias(bias.begin(), bias.end());
  quantization::QuantizedArray weight =
      quantizeWeight(copy, format, quantization::leastWeightScales(narrowBias, input.scale));
  std::vector<float> scales = quantization::parametersOf(weight.type, 0).first.values<float>();
  if (llvm::all_equal(scales))
    scales.resize(1);
  return {weight.values, scales, 0, std::move(bias)};
}

Tensor Builder::weighted(Kind kind, ValueRange x, const Geometry &w, ArrayRef<int64_t> shape,
                         Encoding out) {
  if (kind == Kind::FullyConnected)
    return create<FullyConnectedOp>(shape, out, x[0], x[1], x[2]);
  if (kind == Kind::Depthwise)
    return create<DepthwiseOp>(shape, out, x[0], x[1], x[2], w.strides, w.dilations, w.low, w.high);
  return create<ConvOp>(shape, out, x[0], x[1], x[2], w.strides, w.dilations, w.low, w.high);
}

Tensor Builder::conv(Tensor x, const Filter &filter, const Geometry &window, const Ints &size,
                     Encoding out) {
  return weighted(Kind::Conv, {x, weights(filter, 0), doubles(filter.outputs(), filter.bias)},
                  tightened(x, window, size), imageShape(x, size, filter.outputs()), out);
}

Tensor Builder::conv(Tensor x, Tensor weights, const Geometry &window, const Ints &size) {
  int64_t outputs = weights.extent(0);
  bool isDepthwise = x.extent(3) > 1 && weights.extent(1) == 1;
  weights = transpose(weights, isDepthwise ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1});
  Tensor zeros = constant(Array(outputs, floats().element), floats());
  return weighted(isDepthwise ? Kind::Depthwise : Kind::Conv, {x, weights, zeros},
                  tightened(x, window, size), imageShape(x, size, outputs), floats());
}

Tensor Builder::fullyConnected(Tensor x, Filter filter, Encoding out) {
  int64_t inputs = filter.inputs(), outputs = filter.outputs(), count = x.size() / inputs;
  filter.values = filter.values.reshaped({outputs, inputs});
  Tensor rows =
      weighted(Kind::FullyConnected,
               {reshape(x, {count, inputs}), weights(filter, 0), doubles(outputs, filter.bias)}, {},
               {count, outputs}, out);
  return reshape(rows, with(x.shape(), x.rank() - 1, outputs));
}

Tensor Builder::affine(Tensor x, ArrayRef<double> factors, ArrayRef<double> offsets, Encoding out) {
  if (out.isFloat() && factors.size() == 1 && offsets.size() == 1) {
    x = binary(Kind::Mul, x, number(factors[0], x), out);
    return binary(Kind::Add, x, number(offsets[0], x), out);
  }
  int64_t channels = x.rank() > 0 ? x.shape().back() : 1;
  std::vector<double> weights, bias;
  for (int64_t c = 0; c < channels; ++c) {
    weights.push_back(factors[c % factors.size()]);
    bias.push_back(offsets[c % offsets.size()]);
    expect(std::isfinite(weights.back() + bias.back()), "a constant is infinite or NaN");
  }
  Filter filter = filterOf(floatArray({channels, 1, 1, 1}, weights), std::move(bias), x.encoding());
  Tensor image = x.rank() == 4 ? x : reshape(x, {1, x.size() / channels, 1, channels});
  return reshape(conv(image, filter, {}, {image.extent(1), image.extent(2)}, out), x.shape());
}

Tensor Builder::matmul(Tensor lhs, Tensor rhs, Encoding out) {
  int64_t inner = lhs.shape().back(), columns = rhs.shape().back();
  int64_t batch = rhs.size() / (inner * columns), rows = lhs.size() / (batch * inner);
  Tensor left = reshape(lhs, {batch, rows, inner}), right = reshape(rhs, {batch, inner, columns});
  return reshape(create<MatMulOp>({batch, rows, columns}, out, left, right),
                 with(lhs.shape(), lhs.rank() - 1, columns));
}

Tensor Builder::maxPool(Tensor x, const Geometry &window, const Ints &size) {
  Geometry w = tightened(x, window, size);
  return create<MaxPoolOp>(imageShape(x, size, x.extent(3)), x.encoding(), x, w.kernel, w.strides,
                           w.dilations, w.low, w.high);
}

Tensor Builder::averagePool(Tensor x, const Geometry &window, const Ints &size, bool countsPads,
                            Encoding out) {
  Geometry w = countsPads ? window : tightened(x, window, size);
  return create<AveragePoolOp>(imageShape(x, size, x.extent(3)), out, x, w.kernel, w.strides,
                               w.dilations, w.low, w.high, countsPads);
}

Tensor Builder::sumPool(Tensor x, const Geometry &window, const Ints &size, double factor,
                        Encoding out) {
  int64_t channels = x.extent(3);
  Ints shape{channels, window.kernel[0], window.kernel[1], 1};
  std::vector<double> weights(llvm::product_of(shape), factor);
  Filter filter = filterOf(floatArray(shape, weights), std::vector<double>(channels), x.encoding());
  return conv(x, filter, window, size, out);
}

Tensor Builder::reduce(Kind kind, Tensor x, ArrayRef<int64_t> given, Encoding out) {
  Ints axes = llvm::filter_to_vector(given, [&](int64_t axis) { return x.extent(axis) > 1; });
  Ints shape(x.shape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return axes.empty() ? convert(x, out) : create<ReduceOp>(shape, out, kind, x, axes);
}

Tensor Builder::argReduce(Kind kind, Tensor x, int64_t axis) {
  Ints shape(x.shape());
  shape.erase(shape.begin() + axis);
  return create<ArgReduceOp>(shape, plain(32), kind, x, axis);
}

Tensor Builder::segment(Kind kind, Tensor x, Tensor rows, int64_t count) {
  return create<SegmentOp>({count, x.extent(1)}, x.encoding(), kind, x, rows);
}

Tensor Builder::cumulativeSum(Tensor x, int64_t axis, bool exclusive, bool reverse) {
  Tensor rows = around(x, axis);
  return reshape(create<CumulativeSumOp>(rows.shape(), x.encoding(), rows, exclusive, reverse),
                 x.shape());
}

Tensor Builder::softmax(Tensor x, int64_t axis, bool isLog, Encoding out) {
  return create<SoftmaxOp>(x.shape(), out, x, axis, isLog);
}

Tensor Builder::clamp(Tensor x, Bounds bounds) {
  return create<ClampOp>(x.shape(), x.encoding(), x, std::min(bounds.low, bounds.high),
                         bounds.high);
}

Tensor Builder::unary(Kind kind, Tensor x, Encoding out, double alpha) {
  return create<UnaryOp>(x.shape(), out, kind, x, alpha);
}

Tensor Builder::binary(Kind kind, Tensor lhs, Tensor rhs, Encoding out) {
  return create<BinaryOp>(broadcastShapeOf({lhs, rhs}), out, kind, lhs, rhs);
}

Tensor Builder::binary(Kind kind, Tensor lhs, double rhs) {
  bool compares = kind >= Kind::Equal && kind <= Kind::LessEqual;
  return binary(kind, lhs, number(rhs, lhs), compares ? plain(1) : lhs.encoding());
}

Tensor Builder::select(Tensor condition, Tensor onTrue, Tensor onFalse) {
  onFalse = convert(onFalse, onTrue.encoding());
  return create<SelectOp>(broadcastShapeOf({condition, onTrue, onFalse}), onTrue.encoding(),
                          condition, onTrue, onFalse);
}

Tensor Builder::lookUp(Tensor x, const Array &table, Encoding out) {
  return create<TableOp>(x.shape(), out, x, constant(table, out));
}

} // namespace tinsmith::npu
