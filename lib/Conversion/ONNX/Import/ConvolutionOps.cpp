// Convolutions, in floats and in integers.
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
  expect(sizes.has_value(), "the weight must have a static shape, but has ", weight);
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

Results importConv(Node &n) {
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
