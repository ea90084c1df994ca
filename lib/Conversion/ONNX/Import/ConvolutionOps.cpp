// Convolutions, in floats and in integers.
#include "Filter.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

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
  Value sums = convolve(n, filter, x, weight, readBias(n, filter.outer, 8));
  Value inputScale = n.scalarInput(1);
  return requantize(n, sums, inputScale, column(n, 4, rankOf(x) - 1));
}

} // namespace

Filter readFilter(Node &n, size_t weightInput) {
  int64_t rank = rankOf(n.inputOfRank(0, 3));
  Shape weight = shapeOf(n.inputOfRank(weightInput, rank, rank));
  std::optional<Ints> sizes = constantShape(weight);
  expect(sizes.has_value(), "the weight must have a fixed shape, but has ", weight);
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

Value readBias(Node &n, int64_t channels, size_t i) {
  return n.hasInput(i) ? n.conform(n.input(i), Dim(channels), "the bias") : Value();
}

Operators convolutionOperators() {
  return {
      {"CausalConvWithState", 27, importFunctionBody}, {"Conv", 1, importConv},
      {"ConvInteger", 10, importConvInteger},          {"ConvTranspose", 1, importConvTranspose},
      {"QLinearConv", 10, importQLinearConv},
  };
}

} // namespace tinsmith::importer
