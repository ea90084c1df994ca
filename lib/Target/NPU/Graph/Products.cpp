// Convolutions and matrix products.
#include "Builder.h"

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

void fillDilations(Filter &filter, Geometry &window) {
  int64_t down = window.dilations[0], across = window.dilations[1];
  Ints spans{window.span(0), window.span(1)};
  filter.values = rearranged(filter, {filter.outputs(), spans[0], spans[1], filter.inputs()},
                             [&](int64_t o, int64_t y, int64_t x, int64_t i) {
                               bool isTap = y % down == 0 && x % across == 0;
                               return isTap ? positionIn(filter, o, y / down, x / across, i) : -1;
                             });
  window.kernel = spans;
  window.dilations = {1, 1};
}

/// `count` of the groups, from `first` on, as one whose weights are zero between them.
Filter mergeGroups(const Filter &filter, int64_t groups, int64_t first, int64_t count) {
  int64_t each = filter.outputs() / groups, start = first * each, inputs = filter.inputs();
  Ints shape = with(with(filter.values.shape(), 0, count * each), 3, count * inputs);
  Filter part = filter;
  part.values = rearranged(filter, shape, [&](int64_t o, int64_t y, int64_t x, int64_t i) {
    return o / each == i / inputs ? positionIn(filter, start + o, y, x, i % inputs) : -1;
  });
  part.bias = ArrayRef(filter.bias).slice(start, shape[0]);
  if (filter.scales.size() > 1)
    part.scales = ArrayRef(filter.scales).slice(start, shape[0]);
  return part;
}

/// The inputs from the first to the last at which some weight is not zero.
std::pair<int64_t, int64_t> usedInputs(const Filter &filter) {
  int64_t first = filter.inputs(), last = 0;
  for (auto [i, weight] : llvm::enumerate(filter.values.values<int8_t>()))
    if (int64_t input = int64_t(i) % filter.inputs(); weight != filter.zeroPoint) {
      first = std::min(first, input);
      last = std::max(last, input);
    }
  return {first, last - first + 1};
}

/// Both filters' weights, one after the other, under the first one's scales.
Filter stacked(Filter filter, const Array &more) {
  Array both(with(more.shape(), 0, 2 * filter.outputs()), more.elementType());
  llvm::copy(more.values<int8_t>(),
             llvm::copy(filter.values.values<int8_t>(), both.mutableValues<int8_t>().begin()));
  filter.values = both;
  return filter;
}

} // namespace

Filter Builder::filterOf(const Array &reals, std::vector<double> bias, Encoding input) {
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

Node *Builder::repeatInputs(Node *x, Filter &filter, const Array &excess) {
  auto [first, count] = usedInputs({excess, {}, filter.zeroPoint});
  int64_t inputs = filter.inputs(), outputs = filter.outputs(), axis = x->rank() - 1;
  Filter both = stacked(filter, excess);
  filter.values =
      rearranged(both, with(excess.shape(), 3, inputs + count),
                 [&, first = first](int64_t o, int64_t y, int64_t column, int64_t i) {
                   return i < inputs ? positionIn(both, o, y, column, i)
                                     : positionIn(both, outputs + o, y, column, first + i - inputs);
                 });
  return concat({x, sliceAxis(x, axis, first, count)}, axis);
}

Node *Builder::repeatRows(Node *x, Filter &filter, const Array &excess, Geometry &window) {
  int64_t outputs = filter.outputs();
  Filter both = stacked(filter, excess);
  fillDilations(both, window);
  filter.values = rearranged(both, {outputs, 2 * window.kernel[0], window.kernel[1], 1},
                             [&](int64_t o, int64_t y, int64_t column, int64_t) {
                               return positionIn(both, o + y % 2 * outputs, y / 2, column, 0);
                             });
  for (Ints *extents : {&window.kernel, &window.strides, &window.low})
    extents->front() *= 2;
  return repeatPixels(x, {2, 1});
}

Node *Builder::splitGroups(Node *x, const Filter &filter, const Geometry &window, const Ints &size,
                           int64_t groups, Encoding out) {
  // In floats, the zeros between merged groups would spread an infinity or a NaN.
  int64_t inputs = filter.inputs();
  int64_t together = out.isFloat() ? 1 : std::max<int64_t>(1, kChannelsAtOnce / inputs);
  Nodes parts;
  for (int64_t first = 0; first < groups; first += together) {
    int64_t count = std::min(together, groups - first);
    parts.push_back(conv(sliceAxis(x, 3, first * inputs, count * inputs),
                         mergeGroups(filter, groups, first, count), window, size, 1, out));
  }
  return concat(parts, 3);
}

Node *Builder::conv(Node *x, Filter filter, Geometry window, Ints size, int64_t groups,
                    Encoding out) {
  bool isDepthwise = groups > 1 && filter.inputs() == 1;
  // Only interpreters multiply a depthwise convolution's channels.
  if (isDepthwise && filter.outputs() > groups && !npu.hasFloats())
    isDepthwise = false;
  if (groups > 1 && !isDepthwise && !npu.hasGroups)
    return splitGroups(x, filter, window, size, groups, out);

  if (out.isFloat() && npu.family == Family::Tflite && filter.inputs() == 1 &&
      filter.outputs() == groups && !fillsDepthwiseKernel(llvm::product_of(window.kernel))) {
    x = fitWindow(x, window, size, 0);
    x = pad(x, {0, window.low[0], window.low[1], 0}, {0, window.high[0], window.high[1], 0});
    return splitTaps(x, filter, window, size, {0, 0}, window.kernel);
  }

  Filter whole = filter;
  if (Array excess = takeExcess(filter, x->encoding, out); excess && groups == 1) {
    x = repeatInputs(x, filter, excess);
  } else if (excess && isDepthwise) {
    x = repeatRows(x, filter, excess, window);
  } else if (excess) {
    return splitGroups(x, whole, window, size, groups, out);
  }

  int64_t stride = *llvm::max_element(window.strides);
  if (isDepthwise && stride > npu.depthwiseStride) {
    Geometry dense = window;
    Ints denseSize = size, steps{1, 1, 1, 1};
    for (size_t i = 0; i < 2; ++i) {
      while (dense.strides[i] > npu.depthwiseStride || window.strides[i] % dense.strides[i] != 0)
        --dense.strides[i];
      steps[1 + i] = window.strides[i] / dense.strides[i];
      denseSize[i] = (size[i] - 1) * steps[1 + i] + 1;
    }
    return slice(conv(x, filter, dense, denseSize, groups, out), Ints(4, 0),
                 {x->shape[0], size[0], size[1], filter.outputs()}, steps);
  }
  if (window.dilations != Ints{1, 1} && (!npu.hasDilation || stride > npu.paddedStride))
    fillDilations(filter, window);
  x = fitWindow(x, window, size, 0);
  return weighted({.kind = isDepthwise ? Kind::Depthwise : Kind::Conv,
                   .shape = {x->shape[0], size[0], size[1], filter.outputs()},
                   .encoding = out,
                   .window = window},
                  x, filter);
}

Node *Builder::conv(Node *x, Node *weights, Geometry window, const Ints &size, int64_t groups) {
  int64_t outputs = weights->shape[0];
  bool isDepthwise = groups > 1 && weights->shape[1] == 1;
  x = fitWindow(x, window, size, 0);
  weights = transpose(weights, isDepthwise ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1});
  Array zeros = floatArray(location.getContext(), outputs, std::vector<double>(outputs));
  return make({.kind = isDepthwise ? Kind::Depthwise : Kind::Conv,
               .inputs = {x, weights, constant(zeros, floats())},
               .shape = {x->shape[0], size[0], size[1], outputs},
               .encoding = floats(),
               .window = window});
}

Node *Builder::fullyConnected(Node *x, Filter filter, Encoding out) {
  int64_t count = x->size() / filter.inputs();
  Node *rows = reshape(x, {count, filter.inputs()});
  if (Array excess = takeExcess(filter, x->encoding, out))
    rows = repeatInputs(rows, filter, excess);
  Node *result = weighted({Kind::FullyConnected, {}, {count, filter.outputs()}, out}, rows, filter);
  return reshape(result, with(x->shape, x->rank() - 1, filter.outputs()));
}

Node *Builder::affine(Node *x, ArrayRef<double> factors, ArrayRef<double> offsets, Encoding out) {
  if (out.isFloat() && factors.size() == 1 && offsets.size() == 1) {
    x = binary(Kind::Mul, x, number(factors[0], x), out);
    return binary(Kind::Add, x, number(offsets[0], x), out);
  }
  int64_t channels = x->rank() > 0 ? x->shape.back() : 1;
  std::vector<double> weights, bias;
  for (int64_t c = 0; c < channels; ++c) {
    weights.push_back(factors[c % factors.size()]);
    bias.push_back(offsets[c % offsets.size()]);
    expect(std::isfinite(weights.back() + bias.back()), "a constant is infinite or NaN");
  }
  Filter filter = filterOf(floatArray(location.getContext(), {channels, 1, 1, 1}, weights),
                           std::move(bias), x->encoding);
  Node *image = x->rank() == 4 ? x : reshape(x, {1, x->size() / channels, 1, channels});
  return reshape(conv(image, filter, {}, {image->shape[1], image->shape[2]}, channels, out),
                 x->shape);
}

Node *Builder::matmul(Node *lhs, Node *rhs, Encoding out) {
  int64_t inner = lhs->shape.back(), columns = rhs->shape.back();
  int64_t batch = rhs->size() / (inner * columns), rows = lhs->size() / (batch * inner);
  expect(!out.isByte() || inner * 255 <= kLargestWeightSum, "its sum of ", inner,
         " products could overflow 32 bits");
  Nodes sides{reshape(lhs, {batch, rows, inner}), reshape(rhs, {batch, inner, columns})};
  // A constant is a weight.
  if (int64_t side = rhs->isConstant();
      sides[side]->isConstant() && sides[side]->encoding.isByte()) {
    Node *own = sides[side], *other = sides[1 - side];
    if (own->encoding.element.isUnsignedInteger())
      own = convert(own, own->encoding.flipped());
    Filter filter{
        own->data.reshaped({1, 1, 1, own->size()}), {own->encoding.scale}, own->encoding.zeroPoint};
    Array excess = takeExcess(filter, other->encoding, out);
    Encoding encoding{own->encoding.element, own->encoding.scale, filter.zeroPoint};
    sides[side] = constant(filter.values.reshaped(own->shape), encoding);
    if (excess) {
      sides[side] =
          concat({sides[side], constant(excess.reshaped(own->shape), encoding)}, 2 - side);
      sides[1 - side] = concat({other, other}, 1 + side);
    }
  }
  return reshape(make({Kind::MatMul, sides, {batch, rows, columns}, out}),
                 with(lhs->shape, lhs->rank() - 1, columns));
}

} // namespace tinsmith::npu
