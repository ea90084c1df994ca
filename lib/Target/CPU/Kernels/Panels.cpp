// The right operand of a contraction, in panels that are a few vectors wide.
#include "Panels.h"

#include "ExcessWeights.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

Panels::Panels(KernelBuilder &builder, const Gemm &gemm, const Instruction &instruction,
               const LoweringSpec &lowering)
    : word(elementTypeOf(gemm.problem.result)), lanes(Lanes::full(builder.target.floatLanes())),
      builder(builder), problem(gemm.problem), instruction(instruction) {
  int64_t width = lowering.tile[1];
  if (lowering.packing == PackFormat::RunTime) {
    buffer = builder.scratch(4 * wordsPerColumn() * width);
  } else if (lowering.packing) {
    packed = gemm.weights;
    packed->packing.panelWidth = width;
    packed->packing.lanes = lanes.count;
    packed->packing.format = *lowering.packing;
    packed->packing.group = instruction.k;
    stored = packed->packing.wordBytes() == 2 ? builder.b.getF16Type() : word;
  }
}

Panel Panels::from(Panel panel, const Dim &step) {
  panel.firstStep += step;
  if (panel.data)
    panel.data =
        builder.advance(panel.data, step * panel.vectors * instruction.m * lanes.count, stored);
  return panel;
}

void Panels::fetch(Panel &panel) {
  if (packed) {
    Dim start =
        panel.batchIndex * packed->packing.batchSize() + panel.firstColumn * wordsPerColumn();
    panel.data = builder.advance(builder.packedPointer(*packed), start, stored);
    return;
  }
  panel.data = buffer;
  if (buffer)
    problem.isInteger() ? copyInt8(panel) : copyFloats(panel);
}

void Panels::forEachVector(const Panel &panel,
                           function_ref<void(int64_t, const Dim &, const Lanes &)> visit) {
  for (int64_t vector = 0; vector < panel.vectors; ++vector) {
    Dim left = panel.columns - vector * lanes.count;
    builder.loops.ifLess(0, left, [&] {
      Lanes active = Lanes::partial(lanes.count, min(left, lanes.count));
      visit(vector, panel.firstColumn + vector * lanes.count + active.variable, active);
    });
  }
}

Values Panels::load(const Panel &panel, const Dim &step) {
  int64_t count = panel.vectors * instruction.m;
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    if (panel.data) {
      Value x = builder.load(panel.data, (step * count + i) * lanes.count, stored, lanes);
      return stored == word ? x : arith::ExtFOp::create(builder.b, lanes.typeOf(word), x);
    }
    Lanes active = Lanes::partial(lanes.count, min(panel.columns - i * lanes.count, lanes.count));
    Dim column = panel.firstColumn + i * lanes.count + active.variable;
    return builder.emitter.element(
        problem.rhs, problem.rhsIndex(panel.batchIndex, {}, panel.firstStep + step, column),
        active);
  });
}

Value Panels::loadTrailer(const Panel &panel, int64_t which, int64_t vector) {
  return builder.load(panel.data, ((stepWords() + which) * panel.vectors + vector) * lanes.count,
                      word, lanes);
}

Values Panels::forEachExcess(const Panel &panel, int64_t vector, const Dim &tap, ValueRange initial,
                             function_ref<Values(const Dim &, Value, ValueRange)> visit) {
  PackedOperand excess = *packed;
  excess.packing.format = PackFormat::Int8Excess;
  Value words = builder.packedPointer(excess);
  auto numberAt = [&](const Dim &position, const Dim &extent) {
    Value number = builder.load(words, position, word, {});
    return builder.loops.bind(arith::ExtUIOp::create(builder.b, builder.loops.indexType, number),
                              extent);
  };
  Dim column = panel.batchIndex * ceilDiv(problem.columns, lanes.count) +
               floorDiv(panel.firstColumn, lanes.count) + vector;
  Dim list = column * product(problem.taps) + tap;
  Dim begin = numberAt(list, INT32_MAX), end = numberAt(list + 1, INT32_MAX);
  int64_t tableWords = excessListCount(excess.packing) + 1;
  return builder.loops.loop(begin, end, INT32_MAX, initial, [&](const Dim &i, ValueRange carried) {
    Dim entry = tableWords + i * (lanes.count + 1);
    Dim step = numberAt(entry, problem.stepsPerTap());
    return visit(step, builder.load(words, entry + 1, word, lanes), carried);
  });
}

void Panels::store(Value value, const Panel &panel, const Dim &step, int64_t vector) {
  builder.store(value, panel.data, (step * panel.vectors + vector) * lanes.count, lanes);
}

Value Panels::zeros() {
  return arith::ConstantOp::create(builder.b, builder.b.getZeroAttr(lanes.typeOf(word)));
}

void Panels::copyFloats(const Panel &panel) {
  Shape extents = problem.taps;
  extents.push_back(problem.depth);
  builder.loops.nest(extents, {}, [&](ArrayRef<Dim> at, ValueRange) {
    Dim step = linearize(at, denseStrides(extents));
    // Stale bytes could be subnormal numbers, which are slow to multiply.
    for (int64_t vector = 0; vector < panel.vectors && !panel.columns.isConstant(); ++vector)
      store(zeros(), panel, step, vector);
    forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
      Shape index = problem.rhsIndex(panel.batchIndex, at.drop_back(), at.back(), column);
      store(builder.emitter.element(problem.rhs, index, active), panel, step, vector);
    });
    return Values();
  });
}

void Panels::copyInt8(const Panel &panel) {
  Shape extents = problem.taps;
  extents.push_back(problem.stepsPerTap());
  ScalarMath m(builder.b, word);
  forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
    Values sums = builder.loops.nest(extents, zeros(), [&](ArrayRef<Dim> at, ValueRange sum) {
      Dim first = 4 * at.back();
      Value words = composeWords(
          builder.loops, min(problem.depth - first, 4), active, [&](const Dim &k) -> Value {
            Shape index = problem.rhsIndex(panel.batchIndex, at.drop_back(), first + k, column);
            Value bytes = builder.emitter.element(problem.rhs, index, active);
            if (!elementTypeOf(problem.rhs).isUnsignedInteger())
              return bytes;
            return arith::XOrIOp::create(builder.b, bytes, m.number(0x80, bytes));
          });
      store(words, panel, linearize(at, denseStrides(extents)), vector);
      return Values{instruction.accumulate(builder.b, builder.target, sum[0],
                                           m.number(0x01010101, words), words)};
    });
    store(sums[0], panel, problem.steps(), vector);
  });
}

Value composeWords(LoopBuilder &loops, const Dim &count, const Lanes &lanes,
                   function_ref<Value(const Dim &)> byteAt) {
  ImplicitLocOpBuilder &b = loops.b;
  ScalarMath m(b, b.getI32Type());
  Type type = lanes.typeOf(b.getI32Type());
  Value words = arith::ExtUIOp::create(b, type, byteAt(0));
  for (int64_t i = 1; i < 4 && !provablyAtMost(count, i); ++i) {
    Value next = arith::ExtUIOp::create(b, type, byteAt(min(i, count - 1)));
    if (!provablyBelow(i, count))
      next = m.select(loops.less(i, count), next, m.number(0, next));
    words = arith::OrIOp::create(b, words, arith::ShLIOp::create(b, next, m.number(8.0 * i, next)));
  }
  return words;
}

} // namespace tinsmith::cpu
