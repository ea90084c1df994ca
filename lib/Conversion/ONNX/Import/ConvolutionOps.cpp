// Convolutions, plain and transposed.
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

/// Splits `axis` into two, the inner of which has the extent `inner`.
Value splitAxis(Node &n, Value x, int64_t axis, const Dim &outer, const Dim &inner) {
  Shape shape = shapeOf(x);
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return n.reshape(x, shape);
}

Value padAxis(Node &n, Value x, int64_t axis, const Dim &amount) {
  Shape low(rankOf(x), 0), high = low;
  high[axis] = amount;
  return n.pad(x, low, high);
}

/// Turns a transposed convolution's weight `[inputs, outputs / groups, kernel...]` into that of a
/// plain one, `[outputs * phases, inputs / groups, taps...]`. Output position `q * stride + phase`
/// is the sum over `t` of `input[q - t] * kernel[t * stride + phase]`, so no zero is multiplied.
Value weightByPhase(Node &n, const Filter &filter, const Window &window) {
  Value weight = splitAxis(n, n.input(1), 0, filter.groups, filter.outer / filter.groups);
  Ints phaseAxes, tapAxes;
  Shape shape{filter.groups * filter.inner, filter.outer / filter.groups};
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t axis = 3 + 2 * i, stride = window.strides[i], dilation = window.dilations[i];
    int64_t taps = llvm::divideCeil(window.span(i), stride);
    weight = padAxis(n, splitAxis(n, weight, axis, window.kernel[i], 1), axis + 1, dilation - 1);
    Shape dense = shapeOf(weight);
    dense[axis] *= dilation;
    dense.erase(dense.begin() + axis + 1);
    weight = n.sliceAxis(n.reshape(weight, dense), axis, 0, window.span(i));
    weight =
        splitAxis(n, padAxis(n, weight, axis, taps * stride - window.span(i)), axis, taps, stride);
    if (taps > 1)
      weight = n.sliceAxis(weight, axis, taps - 1, taps, -1);
    tapAxes.push_back(axis);
    phaseAxes.push_back(axis + 1);
    shape[0] *= stride;
    shape.push_back(taps);
  }
  // Phases come before outputs, so that with channels last, interleaving moves whole pixels.
  Ints order{0};
  llvm::append_range(order, phaseAxes);
  order.append({2, 1});
  llvm::append_range(order, tapAxes);
  return n.reshape(n.transpose(weight, order), shape);
}

/// Sets the pads that `output_shape` or `auto_pad` implies, and gives the result's spatial extents.
Shape transposedExtents(Node &n, Window &window) {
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
  Shape extents;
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
    extents.push_back(extent);
  }
  return extents;
}

Results importConvTranspose(Node &n) {
  Filter filter = readFilter(n);
  Value x = withChannels(n, n.input(0), filter.outer);
  Window window = readWindow(n, filter.kernel);
  Shape extents = transposedExtents(n, window);
  Value weight = weightByPhase(n, filter, window);
  size_t size = window.size();

  Window plain{*constantShape(ArrayRef<Dim>(shapeOf(weight)).drop_front(2)), Ints(size, 1),
               Ints(size, 1)};
  Dim batch = shapeOf(x)[0];
  Shape byPhase{batch, filter.groups}, interleaved{batch, filter.groups * filter.inner};
  Shape starts{0, 0}, sizes = interleaved;
  llvm::append_range(byPhase, window.strides);
  byPhase.push_back(filter.inner);
  Ints order{0, 1, int64_t(2 + size)};
  for (size_t i = 0; i < size; ++i) {
    // Only the blocks of `stride` positions that the result touches are computed.
    int64_t stride = window.strides[i], reach = plain.kernel[i] - 1;
    Dim input = shapeOf(x)[window.axis(i)];
    Dim skipped = n.facts.min(floorDiv(window.padsLow[i], stride), reach);
    Dim end = ceilDiv(window.padsLow[i] + extents[i], stride);
    plain.padsLow.push_back(reach - skipped);
    plain.padsHigh.push_back(n.facts.max(end - input, 0));
    byPhase.push_back(plain.count(i, input));
    interleaved.push_back(byPhase.back() * stride);
    order.append({int64_t(3 + size + i), int64_t(2 + i)});
    starts.push_back(window.padsLow[i] - skipped * stride);
    sizes.push_back(extents[i]);
  }
  Value bias = readBias(n, filter.groups * filter.inner);
  if (bias) {
    Shape repeated{filter.groups, product(toShape(window.strides)), filter.inner};
    bias = n.broadcast(n.reshape(bias, {filter.groups, 1, filter.inner}), repeated);
    bias = n.reshape(bias, product(repeated));
  }
  Value result = n.reshape(n.conv(x, weight, bias, plain, filter.groups), byPhase);
  result = n.reshape(n.transpose(result, order), interleaved);
  return n.slice(result, starts, sizes, Ints(size + 2, 1));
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
