// Kernels whose operands lie along another axis than their result: squares transposed in registers.
#include "Transposition.h"

#include "Generators.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A task's side. Its lines of the operands and of the result fit the first-level cache.
constexpr int64_t kTransposedBlock = 64;

/// Visits an element, and where `descends` holds, the operands of the elementwise op that gives it.
void walkElementwise(const Element &root, function_ref<bool(const Element &)> descends) {
  SmallVector<Element> pending{root};
  llvm::SmallDenseSet<Value> seen;
  while (!pending.empty()) {
    Element next = pending.pop_back_val();
    if (!seen.insert(next.tensor).second || !descends(next))
      continue;
    Element source = throughViews(next.tensor, next.index);
    if (auto op = source.tensor.getDefiningOp<ElementwiseOp>())
      for (Value operand : op->getOperands())
        pending.push_back({operand, source.index});
  }
}

/// A run, cut into tiles, and those into blocks. The last tile overlaps the one before it.
struct TiledRun {
  Dim length;
  int64_t side;

  Dim tiles() const { return ceilDiv(length, side); }
  Dim blocks() const { return max(floorDiv(length, kTransposedBlock), 1); }
  Dim firstTile(const Dim &block) const { return floorDiv(block * tiles(), blocks()); }

  void forEachTile(LoopBuilder &loops, const Dim &block,
                   function_ref<void(const Dim &start)> body) const {
    loops.loop(firstTile(block), firstTile(block + 1), tiles(), [&](const Dim &tile) {
      body(mod(length, side) == 0
               ? tile * side
               : loops.bind(loops.value(min(tile * side, length - side)), length - side + 1));
    });
  }
};

void emitTransposedTile(KernelBuilder &builder, const Transposition &plan, const Shape &outer,
                        const Dim &top, const Dim &left, int64_t side) {
  ElementEmitter &emitter = builder.emitter;
  Lanes lanes = Lanes::full(side);
  DenseMap<Value, Values> squares;
  for (int64_t column = 0; column < side; ++column)
    for (const Element &part : plan.partsOf(plan.index(outer, top + lanes.variable, left + column)))
      squares[part.tensor].push_back(emitter.element(part.tensor, part.index, lanes));
  for (Value tensor : plan.transposed)
    squares[tensor] = transposeSquare(builder.b, squares[tensor]);
  for (int64_t row = 0; row < side; ++row) {
    Shape index = plan.index(outer, top + row, left + lanes.variable);
    ElementEmitter::Known known;
    for (const Element &part : plan.partsOf(index))
      known[part.tensor] = {part.index, squares[part.tensor][row]};
    emitter.finish(plan.tensor, emitter.element(plan.tensor, index, lanes, known), index, lanes);
  }
}

} // namespace

/// There are log n rounds of shuffles that are one instruction each. The first
/// rounds interleave within 128 bits, and the others exchange whole parts of that size.
Values transposeSquare(ImplicitLocOpBuilder &b, Values vectors) {
  constexpr int64_t kSegmentBits = 128;
  auto n = int64_t(vectors.size());
  int64_t segment =
      std::min<int64_t>(n, kSegmentBits / getElementTypeOrSelf(vectors[0]).getIntOrFloatBitWidth());
  auto shuffle = [&](int64_t x, int64_t y, auto source) -> Value {
    return vector::ShuffleOp::create(b, vectors[x], vectors[y],
                                     llvm::map_to_vector(llvm::seq(n), source));
  };
  for (int64_t step = 1; step < n; step *= 2)
    vectors = llvm::map_to_vector(llvm::seq(n), [&](int64_t row) {
      if (step >= segment)
        return shuffle(row & ~step, row | step, [&](int64_t lane) {
          return (lane & step ? n : 0) + (lane & ~step) + (row & step);
        });
      int64_t half = segment / 2, first = row - row % segment + row % segment / 2;
      return shuffle(first, first + half, [&](int64_t lane) {
        return lane % 2 * n + lane - lane % segment + row % 2 * half + lane % segment / 2;
      });
    });
  return vectors;
}

std::optional<Transposition> Transposition::of(const Accesses &accesses, size_t first, size_t end) {
  Value tensor = Traversal::tensorOf(accesses.kernel);
  Shape shape = shapeOf(tensor);
  if (accesses.kernel.getAnchor() || end >= shape.size())
    return std::nullopt;
  Transposition plan{tensor, {shape, first, end}, {shape, shape.size() - 1, shape.size()}};
  plan.columns.grow(accesses, end);
  Dim row = indexVariable("row", plan.rows.runLength()),
      column = indexVariable("column", plan.columns.runLength());
  Shape index = plan.index(indexVariables(plan.outerShape()), row, column);
  walkElementwise({tensor, index}, [&](const Element &part) {
    bool liesAlongRows = spacingOfReads(accesses, part, row) == Spacing::Consecutive &&
                         spacingOfReads(accesses, part, column) == Spacing::Strided;
    if (liesAlongRows)
      plan.transposed.insert(part.tensor);
    return !liesAlongRows;
  });
  if (plan.transposed.empty() ||
      spacingOf(accesses.resultPosition(tensor, index), column) != Spacing::Consecutive)
    return std::nullopt;
  return plan;
}

Shape Transposition::outerShape() const {
  return Traversal{rows.outerShape(), columns.runBegin, columns.runEnd}.outerShape();
}

Shape Transposition::index(Shape outer, const Dim &row, const Dim &column) const {
  return columns.index(rows.index(std::move(outer), row), column);
}

SmallVector<Element> Transposition::partsOf(ArrayRef<Dim> index) const {
  SmallVector<Element> parts;
  walkElementwise({tensor, Shape(index)}, [&](const Element &part) {
    if (transposed.contains(part.tensor))
      parts.push_back(part);
    return !transposed.contains(part.tensor);
  });
  return parts;
}

void emitTranspose(KernelBuilder &builder, const LoweringSpec &lowering) {
  LoopBuilder &loops = builder.loops;
  ElementEmitter &emitter = builder.emitter;
  Transposition plan = *Transposition::of(emitter, lowering.axes[0], lowering.axes[1]);
  int64_t side = lowering.tile[0];
  TiledRun down{plan.rows.runLength(), side}, across{plan.columns.runLength(), side};
  Shape outerShape = plan.outerShape(), units{product(outerShape), down.blocks(), across.blocks()};
  int64_t elements =
      builder.typical(min(down.length, kTransposedBlock) * min(across.length, kTransposedBlock));
  auto ops = int64_t(builder.kernel.getBody()->getOperations().size());

  builder.parallelFor(product(units), elements * ops / 4, [&](const Dim &unit) {
    Shape place = delinearize(unit, units), outer = delinearize(place[0], outerShape);
    auto withoutTiles = [&] {
      auto start = [&](const TiledRun &run, const Dim &block) {
        return min(run.firstTile(block) * side, run.length);
      };
      Dim left = start(across, place[2]);
      Dim width = loops.bind(loops.value(start(across, place[2] + 1) - left), across.length + 1);
      left = loops.bind(loops.value(left), across.length + 1);
      loops.loop(
          start(down, place[1]), start(down, place[1] + 1), down.length, [&](const Dim &row) {
            loops.vectorLoop(width, side, [&](const Dim &column, const Lanes &lanes) {
              Shape index = plan.index(outer, row, left + column);
              emitter.finish(plan.tensor, emitter.element(plan.tensor, index, lanes), index, lanes);
            });
          });
    };
    loops.ifLess(min(down.length, across.length), side, withoutTiles, [&] {
      down.forEachTile(loops, place[1], [&](const Dim &top) {
        across.forEachTile(loops, place[2], [&](const Dim &left) {
          emitTransposedTile(builder, plan, outer, top, left, side);
        });
      });
    });
  });
}

} // namespace tinsmith::cpu
