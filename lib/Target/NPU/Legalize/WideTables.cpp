// Exp, log and rsqrt of int16. TFLite and Vela interpolate in 512 equal intervals over the input's
// whole range, so each table is given only a part of it on which the function bends little.
#include "Rules.h"

using namespace mlir;

namespace tinsmith::npu {

/// Each table of a log or rsqrt covers magnitudes within this ratio, and the last reaches zero.
constexpr float kRatioOfTable = 16;
constexpr int kTables = 3;
/// How far a log is then off.
constexpr double kErrorOfLog = 0x1p-12;

Tensor interpolate(Builder &b, Kind kind, Tensor x, Encoding out) {
  // A table is clipped before it is interpolated, so it gets room beyond the result's range.
  Encoding roomy{out.element, 2 * out.scale, 0};
  auto table = [&](Tensor input, float scale) {
    return b.unary(kind, b.convert(input, {out.element, scale, 0}), roomy);
  };
  float scale = x.encoding().scale;
  if (kind == Kind::Exp) {
    double needed = std::max<double>(std::abs(std::log(out.scale / 2)),
                                     std::abs(std::log(roomy.real(roomy.highest()))));
    while (scale / 2 * INT16_MAX > needed)
      scale /= 2;
    return b.convert(table(x, scale), out);
  }

  expect(kind != Kind::Log || out.scale * 128 > kErrorOfLog, b.npu.name,
         " computes it at a scale that is too coarse for that of its result");
  // f(x) = f(min(x, a)) + f(max(x, a)) - f(a), where the finer scale saturates at a.
  Encoding steps{out.element, 2 * roomy.scale, 0};
  Tensor result;
  for (int i = kTables - 1; i >= 0; --i) {
    float own = scale / std::pow(kRatioOfTable, float(i));
    if (!result) {
      result = table(x, own);
      continue;
    }
    double start = own / kRatioOfTable * 0x1p15;
    double atStart = kind == Kind::Log ? std::log(start) : 1 / std::sqrt(start);
    Tensor offset = b.encode(b.floatArray(Ints(x.rank(), 1), atStart), roomy);
    Tensor part = table(b.clamp(x, {.low = start}), own);
    result = b.binary(Kind::Add, result, b.binary(Kind::Sub, part, offset, steps), i ? roomy : out);
  }
  return result;
}

} // namespace tinsmith::npu
