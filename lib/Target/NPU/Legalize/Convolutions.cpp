// Convolutions and matmuls whose groups, strides, dilations or weights a target does not take.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

Encoding resultEncodingOf(Operation *op) { return Tensor(op->getResult(0)).encoding(); }

int64_t groupsOf(Operation *op) {
  int64_t channels = Tensor(op->getOperand(0)).extent(3);
  return isa<DepthwiseOp>(op) ? channels : channels / Tensor(op->getOperand(1)).extent(3);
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

/// These two repeat a part of the input, and extend the filter by the excess to match.
Tensor repeatInputs(Builder &b, Tensor x, Filter &filter, const Array &excess) {
  auto [first, count] = usedInputs({excess, {}, filter.zeroPoint});
  int64_t inputs = filter.inputs(), outputs = filter.outputs(), axis = x.rank() - 1;
  Filter both = stacked(filter, excess);
  filter.values =
      rearranged(both, with(excess.shape(), 3, inputs + count),
                 [&, first = first](int64_t o, int64_t y, int64_t column, int64_t i) {
                   return i < inputs ? positionIn(both, o, y, column, i)
                                     : positionIn(both, outputs + o, y, column, first + i - inputs);
                 });
  return b.concat({x, b.sliceAxis(x, axis, first, count)}, axis);
}

Tensor repeatRows(Builder &b, Tensor x, Filter &filter, const Array &excess, Geometry &window) {
  int64_t outputs = filter.outputs();
  Filter both = stacked(filter, excess);
  fillDilations(both, window);
  filter.values = rearranged(both, {outputs, 2 * window.kernel[0], window.kernel[1], 1},
                             [&](int64_t o, int64_t y, int64_t column, int64_t) {
                               return positionIn(both, o + y % 2 * outputs, y / 2, column, 0);
                             });
  for (Ints *extents : {&window.kernel, &window.strides, &window.low})
    extents->front() *= 2;
  return b.repeatPixels(x, {2, 1});
}

Tensor asDenseConvolutions(Builder &b, Operation *op) {
  Filter filter = Filter::of(op);
  Encoding out = resultEncodingOf(op);
  // In floats, the zeros between merged groups would spread an infinity or a NaN.
  int64_t inputs = filter.inputs(), groups = groupsOf(op);
  int64_t together = out.isFloat() ? 1 : std::max<int64_t>(1, kChannelsAtOnce / inputs);
  Tensors parts;
  for (int64_t first = 0; first < groups; first += together) {
    int64_t count = std::min(together, groups - first);
    parts.push_back(b.conv(b.sliceAxis(op->getOperand(0), 3, first * inputs, count * inputs),
                           mergeGroups(filter, groups, first, count), windowOf(op), imageSizeOf(op),
                           out));
  }
  return b.concat(parts, 3);
}

Tensor splitGroups(Builder &b, Operation *op) {
  if (groupsOf(op) == 1 || b.npu.hasGroups || runsAsDepthwise(b.npu, op) ||
      !Filter::isConstantIn(op))
    return {};
  return asDenseConvolutions(b, op);
}

/// A float depthwise convolution by `count` taps from `first` on, as a sum of parts that each fill
/// a kernel. The input has been padded.
Tensor sumOfTaps(Builder &b, Tensor x, const Filter &filter, const Geometry &window,
                 const Ints &size, const Ints &first, const Ints &count) {
  int64_t channels = filter.outputs();
  if (!fillsDepthwiseKernel(llvm::product_of(count)) && count != Ints{1, 1}) {
    size_t axis = count[1] > count[0];
    int64_t part = count[axis] - 1;
    while (part > 1 && !fillsDepthwiseKernel(part * count[1 - axis]))
      --part;
    Tensor head = sumOfTaps(b, x, filter, window, size, first, with(count, axis, part));
    Tensor tail = sumOfTaps(b, x, filter, window, size, with(first, axis, first[axis] + part),
                            with(count, axis, count[axis] - part));
    return b.binary(Kind::Add, head, tail, b.floats());
  }

  std::vector<double> weights;
  for (int64_t o = 0; o < channels; ++o)
    for (int64_t y = first[0]; y < first[0] + count[0]; ++y)
      for (int64_t column = first[1]; column < first[1] + count[1]; ++column)
        weights.push_back(filter.values.getFloat(positionIn(filter, o, y, column, 0)) *
                          (filter.scales.empty() ? 1 : filter.scales[o % filter.scales.size()]));
  std::vector<double> bias = first == Ints{0, 0} ? filter.bias : std::vector<double>(channels);
  Geometry own{count, window.strides, window.dilations};
  Ints starts{0, first[0] * own.dilations[0], first[1] * own.dilations[1], 0};
  if (count != Ints{1, 1}) {
    Ints extents(x.shape());
    for (size_t i = 0; i < 2; ++i)
      extents[1 + i] = (size[i] - 1) * own.strides[i] + own.span(i);
    return b.conv(b.slice(x, starts, extents, Ints(4, 1)),
                  {b.floatArray({channels, count[0], count[1], 1}, weights), {}, 0, bias}, own,
                  size, b.floats());
  }
  auto byChannel = [&](ArrayRef<double> numbers) {
    return b.constant(b.floatArray({1, 1, 1, channels}, numbers), b.floats());
  };
  Tensor taps = b.slice(x, starts, {x.extent(0), size[0], size[1], channels},
                        {1, own.strides[0], own.strides[1], 1});
  Tensor y = b.binary(Kind::Mul, taps, byChannel(weights), b.floats());
  bool hasBias = llvm::any_of(bias, [](double offset) { return offset != 0; });
  return hasBias ? b.binary(Kind::Add, y, byChannel(bias), b.floats()) : y;
}

/// XNNPACK would spread a NaN beyond its windows.
Tensor splitTaps(Builder &b, Operation *op) {
  Tensor x = op->getOperand(0), y = op->getResult(0);
  Geometry window = windowOf(op);
  bool isByChannel = groupsOf(op) == x.extent(3) && y.extent(3) == x.extent(3);
  if (!y.encoding().isFloat() || b.npu.family != Family::Tflite || !isByChannel ||
      fillsDepthwiseKernel(llvm::product_of(window.kernel)) || !Filter::isConstantIn(op))
    return {};
  x = b.padImage(fitWindow(b, x, window, imageSizeOf(op), 0), window);
  return sumOfTaps(b, x, Filter::of(op), window, imageSizeOf(op), {0, 0}, window.kernel);
}

Tensor limitConvolutionWeights(Builder &b, Operation *op) {
  Tensor x = op->getOperand(0);
  if (!hasExcess(b.npu, x.encoding(), op->getOperand(1)) || !Filter::isConstantIn(op))
    return {};
  Filter filter = Filter::of(op);
  Geometry window = windowOf(op);
  Array excess = takeExcess(filter, x.encoding(), resultEncodingOf(op));
  if (excess && groupsOf(op) == 1)
    x = repeatInputs(b, x, filter, excess);
  else if (excess && runsAsDepthwise(b.npu, op))
    x = repeatRows(b, x, filter, excess, window);
  else if (excess)
    return asDenseConvolutions(b, op);
  return b.conv(x, filter, window, imageSizeOf(op), resultEncodingOf(op));
}

Tensor limitFullyConnectedWeights(Builder &b, FullyConnectedOp op) {
  Tensor x = op.getInput();
  if (!hasExcess(b.npu, x.encoding(), op.getWeights()) || !Filter::isConstantIn(op))
    return {};
  Filter filter = Filter::of(op);
  if (Array excess = takeExcess(filter, x.encoding(), resultEncodingOf(op)))
    x = repeatInputs(b, x, filter, excess);
  return b.fullyConnected(x, filter, resultEncodingOf(op));
}

/// A constant operand is a weight.
Tensor limitMatMulWeights(Builder &b, MatMulOp op) {
  Encoding out = resultEncodingOf(op);
  int64_t inner = Tensor(op.getLhs()).extent(2);
  expect(!out.is8Bit() || inner * UINT8_MAX <= kLargestWeightSum, "its sum of ", inner,
         " products could overflow 32 bits");
  int64_t side = Tensor(op.getRhs()).isConstant();
  Tensors sides(op->getOperands());
  Tensor own = sides[side], other = sides[1 - side];
  if (!hasExcess(b.npu, other.encoding(), own))
    return {};
  if (own.encoding().element.isUnsignedInteger())
    own = b.convert(own, own.encoding().flipped());
  Encoding encoding = own.encoding();
  Filter filter{own.data().reshaped({1, 1, 1, own.size()}), {encoding.scale}, encoding.zeroPoint};
  Array excess = takeExcess(filter, other.encoding(), out);
  encoding.zeroPoint = filter.zeroPoint;
  sides[side] = b.constant(filter.values.reshaped(own.shape()), encoding);
  if (excess) {
    sides[side] =
        b.concat({sides[side], b.constant(excess.reshaped(own.shape()), encoding)}, 2 - side);
    sides[1 - side] = b.concat({other, other}, 1 + side);
  }
  return b.copy(op, sides);
}

Tensor shortenDepthwiseStride(Builder &b, Operation *op) {
  Geometry window = windowOf(op), dense = window;
  int64_t longest = b.npu.depthwiseStride;
  if (*llvm::max_element(window.strides) <= longest || !runsAsDepthwise(b.npu, op) ||
      !Filter::isConstantIn(op))
    return {};
  Ints size = imageSizeOf(op), steps{1, 1, 1, 1};
  for (size_t i = 0; i < 2; ++i) {
    while (dense.strides[i] > longest || window.strides[i] % dense.strides[i] != 0)
      --dense.strides[i];
    steps[1 + i] = window.strides[i] / dense.strides[i];
    size[i] = (size[i] - 1) * steps[1 + i] + 1;
  }
  Tensor y = op->getResult(0);
  return b.slice(b.conv(op->getOperand(0), Filter::of(op), dense, size, y.encoding()), Ints(4, 0),
                 y.shape(), steps);
}

Tensor undilate(Builder &b, Operation *op) {
  Geometry window = windowOf(op);
  bool canDilate = b.npu.hasDilation && *llvm::max_element(window.strides) <= b.npu.paddedStride;
  if (window.dilations == Ints{1, 1} || canDilate || !Filter::isConstantIn(op))
    return {};
  Filter filter = Filter::of(op);
  fillDilations(filter, window);
  return b.conv(op->getOperand(0), filter, window, imageSizeOf(op), resultEncodingOf(op));
}

} // namespace

bool runsAsDepthwise(const Capabilities &npu, Operation *op) {
  int64_t channels = Tensor(op->getOperand(0)).extent(3),
          outputs = Tensor(op->getResult(0)).extent(3);
  // Only interpreters multiply a depthwise convolution's channels.
  return channels > 1 && groupsOf(op) == channels && (outputs == channels || npu.hasFloats());
}

void addConvolutionRules(Rules &rules) {
  for (auto rule :
       {splitGroups, splitTaps, limitConvolutionWeights, shortenDepthwiseStride, undilate})
    rules.addFor<ConvOp, DepthwiseOp>(rule);
  rules.add(limitFullyConnectedWeights);
  rules.add(limitMatMulWeights);
}

} // namespace tinsmith::npu
