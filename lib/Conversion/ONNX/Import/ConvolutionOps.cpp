// Convolutions, in floats and in integers.
#include "GraphImporter.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

struct Filter {
  Ints kernel;
  int64_t groups;
  /// The weight's first two extents.
  int64_t outer, inner;
};

Filter readFilter(Node &n, size_t weightInput = 1) {
  int64_t rank = rankOf(n.inputOfRank(0, 3));
  Shape weight = shapeOf(n.inputOfRank(weightInput, rank, rank));
  std::optional<Ints> sizes = constantShape(weight);
  if (!sizes)
    n.importer.refuseDynamic(weight,
                             sentence("the weight must have a static shape, but has ", weight));
  Filter filter{Ints(ArrayRef(*sizes).drop_front(2)), n.getInt("group"), (*sizes)[0], (*sizes)[1]};
  expect(n.getInts("kernel_shape").empty() || n.getInts("kernel_shape") == filter.kernel,
         "kernel_shape is ", n.getInts("kernel_shape"), ", but the weight has shape ", weight);
  expect(filter.groups >= 1 && filter.outer >= filter.groups && filter.outer % filter.groups == 0,
         "a weight of shape ", weight, " does not divide into ", filter.groups, " groups");
  return filter;
}

Value withChannels(Node &n, Value x, int64_t channels) {
  Shape shape = shapeOf(x);
  shape[1] = channels;
  return n.conform(x, shape, "for this weight, the input");
}

/// Null where input `i` is left out.
Value readBias(Node &n, int64_t channels, size_t i = 2) {
  return n.hasInput(i) ? n.conform(n.input(i), Dim(channels), "the bias") : Value();
}

Value convolve(Node &n, const Filter &filter, Value x, Value weight, Value bias) {
  x = withChannels(n, x, filter.inner * filter.groups);
  Window window = slidingWindow(n, filter.kernel);
  for (size_t i = 0; i < window.size(); ++i)
    n.requireAtMost(window.span(i),
                    shapeOf(x)[window.axis(i)] + window.padsLow[i] + window.padsHigh[i],
                    "the kernel must fit in the padded input");
  return n.conv(x, weight, bias, window, filter.groups);
}

/// Gathers each window's elements: `[batch, channels, taps, places, taps, places, ...]`.
Value gatherWindows(Node &n, Value x, ArrayRef<Dim> kernel) {
  Window window = readWindow(n, Ints(kernel.size(), 1));
  StringRef autoPad = n.getString("auto_pad");
  for (size_t i : llvm::reverse(llvm::seq(kernel.size()))) {
    auto axis = int64_t(window.axis(i));
    Dim extent = shapeOf(x)[axis], span = (kernel[i] - 1) * window.dilations[i] + 1;
    int64_t stride = window.strides[i];
    n.requireAtMost(1, kernel[i], "the kernel must not be empty");
    if (autoPad.starts_with("SAME"))
      splitPadding(window, i,
                   n.facts.max((ceilDiv(extent, stride) - 1) * stride + span - extent, 0),
                   autoPad == "SAME_UPPER");
    Dim padded = extent + window.padsLow[i] + window.padsHigh[i];
    n.requireAtMost(span, padded, "the kernel must fit in the padded input");
    Dim places =
        autoPad.starts_with("SAME") ? ceilDiv(extent, stride) : floorDiv(padded - span, stride) + 1;
    Shape low(rankOf(x), 0), high = low;
    std::tie(low[axis], high[axis]) = std::pair(window.padsLow[i], window.padsHigh[i]);
    Expr positions = indicesAlong(n, kernel[i], 0, 2) * window.dilations[i] +
                     indicesAlong(n, places, 1, 2) * stride;
    x = n.gather(n.pad(x, low, high), positions, axis);
  }
  return x;
}

/// For a weight whose shape is dynamic, as where one image is correlated with another: an im2col
/// and a matmul.
Value convolveByMatMul(Node &n) {
  int64_t rank = rankOf(n.inputOfRank(0, 3)), groups = n.getInt("group");
  Shape filter = shapeOf(n.inputOfRank(1, rank, rank)), input = shapeOf(n.input(0));
  expect(groups >= 1 && llvm::isInt<32>(groups), "the weight does not divide into ", groups,
         " groups");
  Ints kernel = n.getInts("kernel_shape");
  expect(kernel.empty() || int64_t(kernel.size()) == rank - 2, "kernel_shape is ", kernel,
         ", but the weight has shape ", filter);
  llvm::copy(kernel, filter.begin() + 2);
  Value weight = n.conform(n.input(1), filter, "the weight");
  input[1] = filter[1] * groups;
  Value windows = gatherWindows(n, n.conform(n.input(0), input, "for this weight, the input"),
                                ArrayRef(filter).drop_front(2));

  Ints tapsFirst{0, 1};
  Shape result{input[0], filter[0]};
  for (int64_t isPlace : {0, 1})
    for (int64_t axis = 2 + isPlace; axis < rankOf(windows); axis += 2) {
      tapsFirst.push_back(axis);
      if (isPlace)
        result.push_back(shapeOf(windows)[axis]);
    }
  Dim depth = product(ArrayRef(filter).drop_front());
  Dim rows = divideExactly(n, filter[0], groups, "number of filters");
  Value columns = n.reshape(n.transpose(windows, tapsFirst),
                            {input[0], groups, depth, product(ArrayRef(result).drop_front(2))});
  weight = n.broadcast(n.reshape(weight, {groups, rows, depth}), {input[0], groups, rows, depth});
  Value y = n.reshape(n.matmul(weight, columns), result);
  if (!n.hasInput(2))
    return y;
  return n.binary<AddOp>(y,
                         n.broadcastAlong(n.conform(n.input(2), filter[0], "the bias"), 1, result));
}

Results importConv(Node &n) {
  if (!constantShape(shapeOf(n.input(1))) && !n.importer.staysExportable())
    return convolveByMatMul(n);
  Filter filter = readFilter(n);
  return convolve(n, filter, n.input(0), n.input(1), readBias(n, filter.outer));
}

/// Sets the pads that `output_shape` or `auto_pad` implies. The output padding lessens the high
/// one.
void resolveTransposedPads(Node &n, Window &window) {
  size_t size = window.size();
  Ints extra = n.getInts("output_padding"), wanted = n.getInts("output_shape");
  if (extra.empty())
    extra.assign(size, 0);
  expect(extra.size() == size, "output_padding must have ", size, " values, but is ", extra);
  expect(llvm::is_contained({size_t(0), size, size + 2}, wanted.size()), "output_shape must have ",
         size, " values, but is ", wanted);
  checkMagnitudes(toShape(extra), "output pads");
  checkMagnitudes(toShape(wanted), "output extents");
  StringRef autoPad = n.getString("auto_pad");
  for (size_t i = 0; i < size; ++i) {
    Dim input = shapeOf(n.input(0))[window.axis(i)];
    n.requireAtMost(1, input, "the input must not be empty");
    Dim full = (input - 1) * window.strides[i] + window.span(i) + extra[i];
    Dim extent = full - window.padsLow[i] - window.padsHigh[i];
    if (!wanted.empty() || autoPad.starts_with("SAME")) {
      extent = wanted.empty() ? n.facts.min(input * window.strides[i], full)
                              : Dim(wanted[wanted.size() - size + i]);
      splitPadding(window, i, n.facts.max(full - extent, 0), autoPad == "SAME_UPPER");
    }
    n.requireAtMost(1, extent, "the result must not be empty");
    window.padsHigh[i] = full - extra[i] - window.padsLow[i] - extent;
  }
}

Results importConvTranspose(Node &n) {
  Filter filter = readFilter(n);
  Value x = withChannels(n, n.input(0), filter.outer);
  Window window = readWindow(n, filter.kernel);
  resolveTransposedPads(n, window);
  return n.infer<ConvTransposeOp>(x, n.input(1), readBias(n, filter.groups * filter.inner),
                                  window.strides, window.dilations, window.padsLow, window.padsHigh,
                                  filter.groups, /*channelsLast=*/false);
}

/// Input `i`, if given, as a column of this rank: it has one value, or one for each channel.
Value column(Node &n, size_t i, int64_t rank) {
  if (!n.hasInput(i))
    return {};
  Shape shape(rank, 1);
  shape[0] = product(shapeOf(n.input(i)));
  return n.reshape(n.input(i), shape);
}

Results importConvInteger(Node &n) {
  Filter filter = readFilter(n);
  Value x = centre(n, n.input(0), n.hasInput(2) ? n.scalarInput(2) : Value());
  return convolve(n, filter, x, centre(n, n.input(1), column(n, 3, rankOf(x))), {});
}

Results importQLinearConv(Node &n) {
  Filter filter = readFilter(n, 3);
  Value x = centre(n, n.input(0), n.scalarInput(2));
  Value weight = centre(n, n.input(3), column(n, 5, rankOf(x)));
  Value accumulators = convolve(n, filter, x, weight, readBias(n, filter.outer, 8));
  Value inputScale = n.scalarInput(1);
  return requantize(n, accumulators, inputScale, column(n, 4, rankOf(x) - 1));
}

} // namespace

Operators convolutionOperators() {
  return {
      {"CausalConvWithState", 27, importFunctionBody}, {"Conv", 1, importConv},
      {"ConvInteger", 10, importConvInteger},          {"ConvTranspose", 1, importConvTranspose},
      {"QLinearConv", 10, importQLinearConv},
  };
}

} // namespace tinsmith::importer
