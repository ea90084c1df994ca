// Convolutions and pools.
#include "Writer.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// A window over `[N, C, spatial...]`, with the tensor that it reads and the shape that it gives.
struct Sliding : Window {
  Tensor input;
  Shape result;

  Dim extent(size_t i) const { return input.shape[axis(i)]; }
  /// The high pad with which the last window fits exactly.
  Dim reach(size_t i) const {
    return (result[axis(i)] - 1) * strides[i] + span(i) - extent(i) - padsLow[i];
  }
  bool everyAxis(function_ref<bool(size_t)> holds) const {
    return llvm::all_of(llvm::seq(size()), holds);
  }
  bool hasStaticPads() const { return constantShape(padsLow) && constantShape(padsHigh); }
};

NodeAttributes geometry(const Window &window) {
  NodeAttributes attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  if (llvm::any_of(window.dilations, [](int64_t dilation) { return dilation != 1; }))
    attributes.emplace_back("dilations", window.dilations);
  return attributes;
}

bool hasSamePadding(const Sliding &s, bool extraAtEnd) {
  return s.everyAxis([&](size_t i) {
    Dim count = ceilDiv(s.extent(i), s.strides[i]), total = s.padsLow[i] + s.padsHigh[i];
    Dim needed = (count - 1) * s.strides[i] + s.span(i) - s.extent(i);
    return s.dilations[i] == 1 && (total == needed || total == max(needed, 0)) &&
           (extraAtEnd ? s.padsLow[i] : s.padsHigh[i]) == floorDiv(total, 2);
  });
}

/// The attribute that says the pads, if one can.
std::optional<NodeAttribute> padding(const Sliding &s) {
  if (s.hasStaticPads()) {
    Ints pads = *constantShape(s.padsLow);
    llvm::append_range(pads, *constantShape(s.padsHigh));
    return NodeAttribute("pads", pads);
  }
  for (bool extraAtEnd : {true, false})
    if (hasSamePadding(s, extraAtEnd))
      return NodeAttribute("auto_pad", extraAtEnd ? "SAME_UPPER" : "SAME_LOWER");
  return std::nullopt;
}

Tensor padImage(Graph &g, const Tensor &x, ArrayRef<Dim> low, ArrayRef<Dim> high, double fill) {
  auto amounts = [](ArrayRef<Dim> spatial) {
    Shape all{0, 0};
    llvm::append_range(all, spatial);
    return all;
  };
  return pad(g, x, amounts(low), amounts(high), PadMode::Constant, g.scalar(fill, x.element()));
}

Tensor writeConv(Writer &w, ConvOp op, const Sliding &s) {
  NodeAttributes attributes = geometry(s);
  Tensor x = s.input;
  if (std::optional<NodeAttribute> pads = padding(s))
    attributes.push_back(*pads);
  else
    x = padImage(w, x, s.padsLow, s.padsHigh, 0);
  attributes.emplace_back("group", int64_t(op.getGroups()));
  return w.add("Conv", {x, w.full(op.getWeight()), w.full(op.getBias())}, s.result, attributes);
}

/// Runtimes take an output padding only below the stride.
bool suitsConvTranspose(const Window &window) {
  return constantShape(window.padsLow) && llvm::all_of(llvm::seq(window.size()), [&](size_t i) {
           return window.padsHigh[i].constant() > -window.strides[i];
         });
}

/// The operator gives its whole result, which a Pad then crops or extends.
Tensor writeUncroppedConvTranspose(Writer &w, ConvTransposeOp op, const Sliding &s) {
  Shape whole = s.result, low, high;
  for (size_t i = 0; i < s.size(); ++i) {
    whole[s.axis(i)] += s.padsLow[i] + s.padsHigh[i];
    low.push_back(-s.padsLow[i]);
    high.push_back(-s.padsHigh[i]);
  }
  NodeAttributes attributes = geometry(s);
  attributes.emplace_back("group", int64_t(op.getGroups()));
  w.offerDimensions(s.input);
  Tensor y = w.add("ConvTranspose", {s.input, w.full(op.getWeight())}, whole, attributes);
  y = padImage(w, y, low, high, 0);
  if (!op.getBias())
    return y;
  Shape column(s.size() + 1, 1);
  column[0] = s.result[1];
  return w.add("Add", {y, reshape(w, w.full(op.getBias()), column)}, s.result);
}

Tensor writeConvTranspose(Writer &w, ConvTransposeOp op, Sliding s) {
  if (!suitsConvTranspose(s))
    return writeUncroppedConvTranspose(w, op, s);
  Ints extra;
  for (Dim &high : s.padsHigh) {
    extra.push_back(*max(-high, 0).constant());
    high = max(high, 0);
  }
  NodeAttributes attributes = geometry(s);
  attributes.append({*padding(s), {"output_padding", extra}, {"group", int64_t(op.getGroups())}});
  return w.add("ConvTranspose", {s.input, w.full(op.getWeight()), w.full(op.getBias())}, s.result,
               attributes);
}

/// Whether `ceil_mode` gives these windows. Opsets differ on one that would start in the padding.
bool roundsUp(const Sliding &s) {
  return s.everyAxis([&](size_t i) {
    const Dim &count = s.result[s.axis(i)];
    Dim rounded = s.count(i, s.extent(i) + s.strides[i] - 1);
    Dim starting = ceilDiv(s.extent(i) + s.padsLow[i], s.strides[i]);
    return count == rounded ||
           (!count.isConstant() &&
            llvm::is_contained({min(rounded, starting), max(min(rounded, starting), rounded - 1)},
                               count));
  });
}

/// One node, where the pads and the number of windows can be said in attributes.
Tensor plainPool(Graph &g, StringRef opType, Sliding s, bool countsPadding) {
  NodeAttributes attributes = geometry(s);
  if (!s.everyAxis([&](size_t i) { return s.result[s.axis(i)] == s.count(i, s.extent(i)); })) {
    if (g.opset >= 10 && s.hasStaticPads() && roundsUp(s))
      attributes.emplace_back("ceil_mode", 1);
    else if (!countsPadding && s.everyAxis([&](size_t i) { return s.reach(i).isConstant(); }))
      for (size_t i = 0; i < s.size(); ++i)
        s.padsHigh[i] = max(s.reach(i), 0);
    else
      return {};
  }
  // Runtimes refuse a pad that is as wide as the kernel.
  bool padsAreNarrow = s.everyAxis([&](size_t i) {
    return max(s.padsLow[i], s.padsHigh[i]).constant().value_or(0) < s.kernel[i];
  });
  std::optional<NodeAttribute> pads = padding(s);
  if (!pads || !padsAreNarrow)
    return {};
  attributes.push_back(*pads);
  if (countsPadding)
    attributes.emplace_back("count_include_pad", 1);
  return g.add(opType, s.input, s.result, attributes);
}

/// Pools `x` after a Pad that makes every window whole. `x` may already have `low` and `high`.
Tensor paddedPool(Graph &g, StringRef opType, const Sliding &s, const Tensor &x, double fill,
                  bool hasPads = false) {
  Shape low = s.padsLow, high, shape = s.result;
  for (size_t i = 0; i < s.size(); ++i) {
    high.push_back(s.reach(i) - (hasPads ? s.padsHigh[i] : 0));
    low[i] = hasPads ? 0 : low[i];
  }
  std::copy_n(x.shape.begin(), 2, shape.begin());
  return g.add(opType, padImage(g, x, low, high, fill), shape, geometry(s));
}

Tensor maxPool(Graph &g, const Sliding &s) {
  if (Tensor result = plainPool(g, "MaxPool", s, /*countsPadding=*/false))
    return result;
  Type element = s.input.element();
  double lowest = element.isUnsignedInteger() ? 0
                  : element.isInteger() ? -std::ldexp(1.0, element.getIntOrFloatBitWidth() - 1)
                                        : -INFINITY;
  return paddedPool(g, "MaxPool", s, s.input, lowest);
}

Tensor meanPool(Graph &g, const Sliding &s, bool countsPadding) {
  if (Tensor result = plainPool(g, "AveragePool", s, countsPadding))
    return result;
  Shape image = withRank(ArrayRef(s.input.shape).drop_front(2), s.input.rank());
  g.offerDimensions(s.input);
  Tensor counted = expand(g, g.scalar(1, s.input.element()), image);
  if (countsPadding)
    counted = padImage(g, counted, s.padsLow, s.padsHigh, 1);
  return g.elementwise("Div", {paddedPool(g, "AveragePool", s, s.input, 0),
                               paddedPool(g, "AveragePool", s, counted, 0, countsPadding)});
}

Tensor sumPool(Graph &g, const Sliding &s) {
  bool isInside = s.everyAxis([&](size_t i) { return provablyAtMost(s.reach(i), s.padsHigh[i]); });
  Tensor mean = isInside ? plainPool(g, "AveragePool", s, /*countsPadding=*/true) : Tensor();
  return g.withScalar("Mul", mean ? mean : paddedPool(g, "AveragePool", s, s.input, 0),
                      double(computeProduct(s.kernel)));
}

Tensor writePool(Writer &w, PoolOp op, Sliding s) {
  if (op.getKind() == ReduceKind::Max)
    return maxPool(w, s);
  Type element = s.input.element();
  if (element.isInteger())
    s.input = w.cast(s.input, w.types.getF64Type());
  if (op.getKind() == ReduceKind::Mean)
    return w.cast(meanPool(w, s, op.getCountPadding()), element);
  Tensor sum = sumPool(w, s);
  return element.isInteger() ? w.cast(w.elementwise("Round", sum), element) : sum;
}

template <typename Op, typename Write>
Tensor inChannelsFirst(Writer &w, Op op, Write write) {
  Window window = op.getWindow();
  Ints order{0, int64_t(window.channelAxis())};
  for (size_t i = 0; i < window.size(); ++i)
    order.push_back(window.axis(i));
  window.channelsLast = false;
  Shape result(applyPermutation(ArrayRef<Dim>(shapeOf(op)), order));
  Tensor x = write(w, op, {window, transpose(w, w.full(op.getInput()), order), result});
  x.shape = result;
  w.offerDimensions(x);
  return transpose(w, x, invertPermutationVector(order));
}

} // namespace

Tensor writeWindow(Writer &w, Operation *op) {
  if (auto conv = dyn_cast<ConvOp>(op))
    return inChannelsFirst(w, conv, writeConv);
  if (auto conv = dyn_cast<ConvTransposeOp>(op))
    return inChannelsFirst(w, conv, writeConvTranspose);
  auto pool = dyn_cast<PoolOp>(op);
  return pool ? inChannelsFirst(w, pool, writePool) : Tensor();
}

} // namespace tinsmith::exporter
