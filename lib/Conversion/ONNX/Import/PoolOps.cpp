// Pools over windows, and over whole images.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Value pool(Node &n, ReduceKind kind, Value x) {
  Window window = slidingWindow(n, n.getInts("kernel_shape"));
  Shape input = shapeOf(x), shape = window.resultShape(input, input[1]);
  for (size_t i = 0; i < window.size(); ++i) {
    const Dim &extent = input[window.axis(i)];
    Dim &count = shape[window.axis(i)];
    if (n.getInt("ceil_mode") && !n.getString("auto_pad").starts_with("SAME")) {
      // The extra window is dropped if it would start beyond the input.
      Dim rounded = window.count(i, extent + window.strides[i] - 1);
      Dim starting = ceilDiv(extent + window.padsLow[i], window.strides[i]);
      count = n.facts.max(n.facts.min(rounded, starting), rounded - 1);
    }
    n.requireAtMost(1, count, "there must be room for a window");
  }
  return n.pool(kind, x, window, n.getInt("count_include_pad"), shape);
}

Value globalPool(Node &n, ReduceKind kind, Value x) {
  return n.reduce(kind, x, axisRange(2, rankOf(n.inputOfRank(0, 2))));
}

using Pool = Value (*)(Node &, ReduceKind, Value);

template <Pool Apply, ReduceKind Kind>
Results importPool(Node &n) {
  return Apply(n, Kind, n.input(0));
}

/// Where in the whole input each window's first maximum is.
Value placesOfMaxima(Node &n, Expr maxima) {
  Expr windows(n, n.input(0));
  Window window = slidingWindow(n, n.getInts("kernel_shape"));
  Shape input = windows.shape(), result = maxima.shape(), paired = result;
  int64_t size = int64_t(window.size());
  Expr place(n, n.extents(Dim(0), {})), isInside(n, n.scalar(1, n.builder.getI1Type()));
  Ints tapAxes;
  // Each spatial axis becomes two: the window, and the tap in it.
  for (int64_t i = 0; i < size; ++i) {
    const Dim &extent = input[2 + i];
    Expr position = indicesAlong(n, result[2 + i], 0, 2) * window.strides[i] - window.padsLow[i] +
                    indicesAlong(n, window.kernel[i]) * window.dilations[i];
    windows = windows.gather(position.min(extent - 1).max(0), 2 + 2 * i);
    Shape column = position.shape();
    column.append(2 * (size - 1 - i), 1);
    position = position.reshape(column);
    isInside = isInside & (position >= 0) & (position < extent);
    place = place * extent + position;
    tapAxes.push_back(3 + 2 * i);
    paired.insert(paired.begin() + tapAxes.back(), 1);
  }
  Shape extents(ArrayRef(input).drop_front(2));
  Expr isMaximum = isInside & (windows.equals(maxima.reshape(paired)) | windows.isNan());
  place = place.where(isMaximum, product(extents)).reduce(ReduceKind::Min, tapAxes).reshape(result);
  if (n.getInt("storage_order")) {
    Expr reversed = place.like(0);
    for (const Dim &extent : llvm::reverse(extents)) {
      reversed = reversed * extent + place % extent;
      place = place / extent;
    }
    place = reversed;
  }
  Expr image =
      indicesAlong(n, input[0], 0, 2 + size) * input[1] + indicesAlong(n, input[1], 1, 2 + size);
  return place + image * product(extents);
}

Results importMaxPool(Node &n) {
  Expr maxima(n, pool(n, ReduceKind::Max, n.input(0)));
  return {maxima, n.hasOutput(1) ? placesOfMaxima(n, maxima) : Value()};
}

template <Pool Apply>
Results importLpPool(Node &n) {
  Value result = lpNorm(n, n.widen(n.input(0)), n.getInt("p"),
                        [&](Value x) { return Apply(n, ReduceKind::Sum, x); });
  return n.cast(result, elementTypeOf(n.input(0)));
}

} // namespace

Operators poolOperators() {
  return {
      {"AveragePool", 1, importPool<pool, ReduceKind::Mean>},
      {"GlobalAveragePool", 1, importPool<globalPool, ReduceKind::Mean>},
      {"GlobalLpPool", 2, importLpPool<globalPool>},
      {"GlobalMaxPool", 1, importPool<globalPool, ReduceKind::Max>},
      {"LpPool", 2, importLpPool<pool>},
      {"MaxPool", 1, importMaxPool},
  };
}

} // namespace tinsmith::importer
