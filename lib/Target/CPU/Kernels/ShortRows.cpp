// The left operand of a product in 16-bit floats.
#include "ShortRows.h"

#include "ByteInstructions.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

ShortRows::ShortRows(KernelBuilder &builder, const kernels::Contraction &problem, int64_t mostRows)
    : builder(builder), problem(problem),
      stride(oddLines(*problem.steps().constant() + builder.target.floatLanes() / 2)),
      words(builder.scratch(4 * stride * mostRows)) {}

void ShortRows::fill(const Dim &block, const Dim &firstRow, const Dim &endRow,
                     WideRows::Source source) {
  first = firstRow;
  int64_t width = builder.target.floatLanes();
  // A partial vector is filled up with zeros, which the next tap overwrites.
  auto fillTap = [&](const Dim &row, ArrayRef<Dim> tap) {
    Value floats = source(row, tap);
    Dim start =
        (row - first) * stride + linearize(tap, denseStrides(problem.taps)) * problem.wordsPerTap();
    return builder.loops.vectorLoop(
        problem.depth, width, {}, [&](const Dim &k, const Lanes &lanes, ValueRange) {
          Value x = builder.load(floats, lanes.at(k, 0), builder.b.getF32Type(), lanes);
          builder.store(toShortFloats(builder.b, builder.target, x), words,
                        2 * start + lanes.at(k, 0), Lanes::full(width));
          return Values();
        });
  };
  builder.once(block, [&] {
    builder.loops.loop(endRow - firstRow, [&](const Dim &i) {
      builder.loops.nest(problem.taps, {},
                         [&](ArrayRef<Dim> tap, ValueRange) { return fillTap(first + i, tap); });
    });
  });
}

Value ShortRows::word(const Dim &row, const Dim &step) {
  return builder.load(words, (row - first) * stride + step, builder.b.getF32Type(), {});
}

} // namespace tinsmith::cpu
