// Fourier transforms, and the mel filters.
#include "Choices.h"
#include "Fourier.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Of the second to last axis.
Value transform(Node &n, Expr x, const Dim &length, bool isInverse, bool isOneSided) {
  Shape shape = x.shape();
  Dim parts = shape.pop_back_val(), extent = shape.pop_back_val();
  n.requireAtMost(1, parts, "a number must have one part or two");
  n.requireAtMost(parts, 2, "a number must have one part or two");
  n.requireAtMost(1, length, "the length of the transform must be positive");
  Dim used = isInverse && isOneSided ? floorDiv(length, 2) + 1 : length;
  Fourier t{length, n.facts.min(extent, used), parts, isInverse, isOneSided};
  Expr rows = x.slice(int64_t(shape.size()), 0, t.given).reshape({product(shape), t.given, parts});
  shape.append({t.results(), t.partsOut()});
  return n.cast(n.reshape(transformRows(n, rows, t), shape), elementTypeOf(n.input(0)));
}

Results importDft(Node &n) {
  int64_t rank = rankOf(n.inputOfRank(0, 2));
  int64_t axis = n.hasInput(2) ? axisFrom(n, 2, rank) : normalizeAxis(n.getInt("axis", -2), rank);
  expect(axis < rank - 1, "the last axis holds the parts of numbers, and cannot be transformed");
  bool isInverse = n.getInt("inverse"), isOneSided = n.getInt("onesided");
  Expr x(n, n.moveAxis(n.widen(n.input(0)), axis, rank - 2));
  Dim extent = x.shape()[rank - 2];
  Dim length = n.hasInput(1) ? sizeFrom(n, 1) : isInverse && isOneSided ? 2 * (extent - 1) : extent;
  return n.moveAxis(transform(n, x, length, isInverse, isOneSided), rank - 2, axis);
}

Results importStft(Node &n) {
  Expr x(n, n.widen(n.inputOfRank(0, 2, 3)));
  // PyTorch leaves the last axis of a real signal out.
  x = rankOf(x) == 2 ? x.reshape({x.shape()[0], x.shape()[1], 1}) : x;
  Dim extent = x.shape()[1], step = sizeFrom(n, 1);
  Dim length = n.hasInput(2)   ? shapeOf(n.inputOfRank(2, 1, 1))[0]
               : n.hasInput(3) ? sizeFrom(n, 3)
                               : extent;
  if (n.hasInput(2) && n.hasInput(3))
    n.require(Relation::Equal, length, sizeFrom(n, 3), "the window must be as long as a frame");
  n.requireAtMost(1, step, "the step must be positive");
  n.requireAtMost(length, extent, "a frame must fit the signal");
  Expr starts = indicesAlong(n, floorDiv(extent - length, step) + 1, 0, 2) * step;
  Expr frames = x.gather(starts + indicesAlong(n, length), 1);
  if (n.hasInput(2))
    frames = frames * n.reshape(n.widen(n.input(2)), {length, 1});
  return transform(n, frames, length, /*isInverse=*/false, n.getInt("onesided"));
}

Results importMelWeightMatrix(Node &n) {
  Dim bands = sizeFrom(n, 0), length = sizeFrom(n, 1);
  Type real = n.builder.getF64Type();
  auto number = [&](size_t i) { return Expr(n, n.scalarInput(i)).as(real); };
  // The mel scale is this logarithm times a factor, which cancels.
  auto pitch = [&](size_t i) { return (number(i) / 700 + 1).apply<LogOp>(); };
  Expr pitches =
      indicesAlong(n, bands + 2).as(real) * (pitch(4) - pitch(3)) / (bands + 2) + pitch(3);
  // The edges are whole numbers, and so a slope has one rounding.
  Type type = n.getElementType("output_datatype");
  Expr edges = ((pitches.apply<ExpOp>() - 1) * 700 * (length + 1) / number(2))
                   .floor()
                   .as(type == real ? real : n.builder.getF32Type());
  Expr low = edges.slice(0, 0, bands), centre = edges.slice(0, 1, bands),
       high = edges.slice(0, 2, bands);
  Expr bin = indicesAlong(n, floorDiv(length, 2) + 1, 0, 2).as(edges.type());
  Expr rises = bin < centre;
  Expr slope = (bin - low).where(rises, high - bin) / (centre - low).where(rises, high - centre);
  return n.cast(slope.max(0).unless(bin.equals(centre), 1), type);
}

} // namespace

Operators signalOperators() {
  return {
      {"DFT", 17, importDft},
      {"MelWeightMatrix", 17, importMelWeightMatrix},
      {"STFT", 17, importStft},
  };
}

} // namespace tinsmith::importer
