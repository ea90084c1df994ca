// Convolutions and matrix products.
#include "Builder.h"

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

/// An NPU multiplies about so many input channels at once, so smaller groups are merged for free.
constexpr int64_t kChannelsAtOnce = 32;
/// Of one output's weights, so that no sum of bytes overflows.
constexpr int64_t kLargestWeightSum = 127 << 16;

/// Weights of another shape. `sourceOf` takes an output, a row, a column and an input, and gives
/// the position in the old weights, or -1 for a zero.
template <typename Source>
Array rearranged(const Filter &filter, ArrayRef<int64_t> shape, Source sourceOf) {
  Array result(shape, filter.values.elementType());
  auto fill = [&]<typename T>(T zero) {
    ArrayRef<T> from = filter.values.values<T>();
    T *to = result.mutableValues<T>().data();
    for (int64_t o = 0; o < shape[0]; ++o)
      for (int64_t y = 0; y < shape[1]; ++y)
        for (int64_t x = 0; x < shape[2]; ++x)
          for (int64_t i = 0; i < shape[3]; ++i) {
            int64_t position = sourceOf(o, y, x, i);
            *to++ = position < 0 ? zero : from[position];
          }
  };
  filter.scales.empty() ? fill(0.0F) : fill(int8_t(filter.zeroPoint));
  return result;
}

int64_t positionIn(const Filter &filter, int64_t o, int64_t y, int64_t x, int64_t i) {
  ArrayRef<int64_t> shape = filter.values.shape();
  return ((o * shape[1] + y) * shape[2] + x) * shape[3] + i;
}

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

void checkSums(const Filter &filter) {
  int64_t each = filter.values.size() / filter.outputs();
  for (int64_t o = 0; o < filter.outputs() && each * 255 > kLargestWeightSum; ++o) {
    int64_t sum = 0;
    for (int8_t weight : filter.values.values<int8_t>().slice(o * each, each))
      sum += std::abs(weight - filter.zeroPoint);
    expect(sum <= kLargestWeightSum, "its sum of ", each, " products could overflow 32 bits");
  }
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

/// Gives a convolution or a fully connected layer its operands.
Node *Builder::weighted(Node layer, Node *x, const Filter &filter) {
  bool isDepthwise = layer.kind == Kind::Depthwise, byChannel = filter.scales.size() > 1;
  ArrayRef<int64_t> shape = filter.values.shape();
  Array values = filter.values;
  if (layer.kind == Kind::FullyConnected)
    values = values.reshaped({shape[0], shape[3]});
  if (isDepthwise)
    values = rearranged(filter, {1, shape[1], shape[2], shape[0]},
                        [&](int64_t, int64_t y, int64_t column, int64_t o) {
                          return positionIn(filter, o, y, column, 0);
                        });
  Node *weight = constant(values, {values.elementType(),
                                   filter.scales.empty() ? 0 : filter.scales[0], filter.zeroPoint});
  if (byChannel) {
    weight->channelScales = filter.scales;
    weight->ints = {isDepthwise ? 3 : 0};
  }
  if (x->encoding.isFloat()) {
    Node *bias = constant(floatArray(location.getContext(), shape[0], filter.bias), floats());
    layer.inputs = {x, filter.scales.empty() ? weight : convert(weight, floats()), bias};
    return make(std::move(layer));
  }

  Encoding wanted = layer.encoding;
  bool isWide = !x->encoding.isByte(), isAsymmetric = filter.zeroPoint != 0 && !npu.isTosa();
  expect(isWide == !wanted.isByte(), "its input is ", nameOf(x->encoding.element),
         " and its result ", nameOf(wanted.element));
  expect(!byChannel || npu.hasChannelScales, "its weights have a scale for each channel, and ",
         npu.name, " takes only one; quantize the float model for this target");
  if (!isWide) {
    checkSums(filter);
    // TFLite has zero points for weights in uint8 alone, and scales for channels in int8 alone.
    if ((isAsymmetric || byChannel) && wanted.element.isUnsignedInteger() != isAsymmetric)
      layer.encoding = wanted.flipped();
    if (x->encoding.element != layer.encoding.element)
      x = convert(x, x->encoding.flipped());
  }
  expect(!isAsymmetric || (npu.has(layer.kind, weight->encoding.flipped().element) && !isWide),
         "its weights have a zero point, which ", npu.name, " cannot take beside ",
         nameOf(wanted.element), "; quantize the float model for this target");

  Array sums({shape[0]}, plain(isWide ? 64 : 32).element);
  std::vector<float> units;
  units.reserve(filter.scales.size());
  for (float scale : filter.scales)
    units.push_back(x->encoding.scale * scale);
  for (auto [o, real] : llvm::enumerate(filter.bias)) {
    double level = std::nearbyint(real / units[o % units.size()]);
    expect(std::abs(level) < (isWide ? 0x1p39 : 0x1p31), "its bias is too large for its scales");
    sums.setFloat(int64_t(o), level);
  }
  Node *bias = constant(sums, {sums.elementType(), units[0], 0});
  if (byChannel) {
    bias->channelScales = units;
    bias->ints = {0};
  }
  layer.inputs = {x, weight, bias};
  return convert(make(std::move(layer)), wanted);
}

Node *Builder::splitGroups(Node *x, const Filter &filter, const Geometry &window, const Ints &size,
                           int64_t groups, Encoding out) {
  int64_t inputs = filter.inputs(), together = std::max<int64_t>(1, kChannelsAtOnce / inputs);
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

Node *Builder::fullyConnected(Node *x, const Filter &filter, Encoding out) {
  int64_t rows = x->size() / filter.inputs();
  Node *result = weighted({Kind::FullyConnected, {}, {rows, filter.outputs()}, out},
                          reshape(x, {rows, filter.inputs()}), filter);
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
  Node *left = reshape(lhs, {batch, rows, inner}), *right = reshape(rhs, {batch, inner, columns});
  return reshape(make({Kind::MatMul, {left, right}, {batch, rows, columns}, out}),
                 with(lhs->shape, lhs->rank() - 1, columns));
}

} // namespace tinsmith::npu
