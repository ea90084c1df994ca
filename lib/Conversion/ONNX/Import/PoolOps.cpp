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

template <Pool Apply>
Results importLpPool(Node &n) {
  Value result = lpNorm(n, widen(n, n.input(0)), n.getInt("p"),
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
      {"MaxPool", 1, importPool<pool, ReduceKind::Max>, "no Indices output"},
  };
}

} // namespace tinsmith::importer
