// Kernels that work along the innermost axes: reductions, softmax and norms.
#include "Generators.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// One row of an anchor's input: all elements of the axes from some axis on.
class Row {
public:
  using Term = function_ref<Value(const Dim &position, const Lanes &)>;

  Row(KernelBuilder &builder, Operation *anchor, size_t firstAxis, Shape outer, int64_t width)
      : builder(builder), loops(builder.loops), anchor(anchor), outer(std::move(outer)),
        shape(ArrayRef<Dim>(shapeOf(anchor->getOperand(0))).drop_front(firstAxis)),
        element(elementTypeOf(anchor->getOperand(0))), m(builder.b, element), width(width) {}

  Dim length() const { return product(shape); }

  Value input(const Dim &position, const Lanes &lanes) {
    return builder.emitter.element(anchor->getOperand(0), indexAt(position), lanes);
  }

  /// Combines `term` over the row, lane by lane, into `partial`.
  Value accumulate(ReduceKind kind, Value partial, Term term) {
    // NaNs are gathered apart, so that each step waits for a single instruction.
    bool tracksNan = m.isFloat() && (kind == ReduceKind::Max || kind == ReduceKind::Min);
    auto step = [&](const Dim &position, const Lanes &lanes, ValueRange totals) {
      Value x = term(position, lanes);
      if (!lanes.isFull())
        x = m.select(loops.activeMask(lanes), x, identity(kind));
      if (!tracksNan)
        return Values{m.combine(kind, totals[0], x)};
      return Values{extremum(kind, totals[0], x), m.select(m.isNan(x), x, totals[1])};
    };
    Values totals = loops.vectorLoop(length(), width, Values(1 + tracksNan, partial), step);
    return tracksNan ? m.combine(kind, totals[0], totals[1]) : totals[0];
  }

  /// `total`, where `x` is NaN.
  Value extremum(ReduceKind kind, Value total, Value x) {
    return m.select(kind == ReduceKind::Max ? m.less(total, x) : m.less(x, total), x, total);
  }

  Value identity(ReduceKind kind) {
    return m.identity(kind, Lanes::full(width).typeOf(signless(element)));
  }

  Value reduce(ReduceKind kind, Term term) {
    Value total = builder.combineLanes(accumulate(kind, identity(kind), term),
                                       [&](Value x, Value y) { return m.combine(kind, x, y); });
    return kind == ReduceKind::Mean ? emitMean(loops, total, length(), element, {}) : total;
  }

  void softmax(bool log) {
    reserveCopy();
    // A NaN spoils the sum, so the maximum may pass over it.
    auto larger = [&](Value x, Value y) { return extremum(ReduceKind::Max, x, y); };
    Value lowest = identity(ReduceKind::Max);
    Values partial = loops.vectorLoop(
        length(), width, lowest, [&](const Dim &position, const Lanes &lanes, ValueRange total) {
          Value x = keep(input(position, lanes), position, lanes);
          return Values{
              larger(total[0], lanes.isFull() ? x : m.select(loops.activeMask(lanes), x, lowest))};
        });
    Value largest = builder.combineLanes(partial[0], larger);
    Value sum = reduce(ReduceKind::Sum, [&](const Dim &position, const Lanes &lanes) {
      Value shifted = m.sub(kept(position, lanes), loops.splat(largest, lanes));
      Value power = softmaxTerm(m.b, shifted);
      keep(log ? shifted : power, position, lanes);
      return power;
    });
    Value factor = log ? Value(math::LogOp::create(m.b, sum)) : m.div(m.number(1, sum), sum);
    finish([&](const Dim &position, const Lanes &lanes) {
      Value x = kept(position, lanes), y = loops.splat(factor, lanes);
      return log ? m.sub(x, y) : m.mul(x, y);
    });
  }

  /// An RMS norm is a layer norm with no mean and no bias.
  void normalize(Value scale, Value bias, double epsilon) {
    reserveCopy();
    Value mean;
    if (bias)
      mean = reduce(ReduceKind::Mean, [&](const Dim &position, const Lanes &lanes) {
        return keep(input(position, lanes), position, lanes);
      });
    Value variance = reduce(ReduceKind::Mean, [&](const Dim &position, const Lanes &lanes) {
      Value x =
          mean ? m.sub(kept(position, lanes), loops.splat(mean, lanes)) : input(position, lanes);
      keep(x, position, lanes);
      return m.mul(x, x);
    });
    Value deviation = math::SqrtOp::create(m.b, m.add(variance, m.number(epsilon, variance)));
    Value inverse = m.div(m.number(1, deviation), deviation);
    finish([&](const Dim &position, const Lanes &lanes) {
      Shape inner = delinearize(position, shape);
      Value x = kept(position, lanes);
      x = m.mul(x, loops.splat(inverse, lanes));
      Value factor = builder.emitter.element(scale, inner, lanes);
      return bias ? builder.multiplyAdd(x, factor, builder.emitter.element(bias, inner, lanes))
                  : m.mul(x, factor);
    });
  }

private:
  Shape indexAt(const Dim &position) const {
    Shape index = outer;
    index.append(delinearize(position, shape));
    return index;
  }

  /// The row's copy in scratch memory is whole vectors long, so it needs no masks.
  void reserveCopy() { copy = builder.scratch((length() + width) * elementBytes(element)); }

  Value keep(Value value, const Dim &position, const Lanes &lanes) {
    builder.store(value, copy, lanes.at(position, 0), Lanes::full(lanes.count));
    return value;
  }

  Value kept(const Dim &position, const Lanes &lanes) {
    return builder.load(copy, lanes.at(position, 0), element, Lanes::full(lanes.count));
  }

  void finish(Term term) {
    loops.vectorLoop(length(), width, [&](const Dim &position, const Lanes &lanes) {
      builder.emitter.finish(anchor->getResult(0), term(position, lanes), indexAt(position), lanes);
    });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  Operation *anchor;
  Shape outer, shape;
  Type element;
  ScalarMath m;
  int64_t width;
  Value copy;
};

} // namespace

void emitNormalization(KernelBuilder &builder, const LoweringSpec &lowering) {
  Operation *anchor = builder.kernel.getAnchor();
  Shape shape = shapeOf(anchor->getResult(0));
  size_t axis = anchor->getAttrOfType<IntegerAttr>("axis").getInt();
  ArrayRef<Dim> rows = ArrayRef(shape).take_front(axis);
  int64_t cost = builder.typical(product(ArrayRef(shape).drop_front(axis))) + 50;
  builder.parallelFor(product(rows), cost, [&](const Dim &unit) {
    Row row(builder, anchor, axis, delinearize(unit, rows), lowering.tile[0]);
    if (auto softmax = dyn_cast<SoftmaxOp>(anchor))
      row.softmax(softmax.getLog());
    else if (auto norm = dyn_cast<LayerNormOp>(anchor))
      row.normalize(norm.getScale(), norm.getBias(), norm.getEpsilon().convertToDouble());
    else if (auto rms = dyn_cast<RmsNormOp>(anchor))
      row.normalize(rms.getScale(), {}, rms.getEpsilon().convertToDouble());
  });
}

void emitRowReduction(KernelBuilder &builder, const LoweringSpec &lowering) {
  Operation *anchor = builder.kernel.getAnchor();
  auto reduce = cast<ReduceOp>(anchor);
  Shape input = shapeOf(reduce.getInput()), result = shapeOf(reduce);
  int64_t firstAxis = lowering.axes[0], width = lowering.tile[0];
  Shape outerReduced(firstAxis, 1);
  for (int64_t axis : reduce.getAxes())
    if (axis < firstAxis)
      outerReduced[axis] = input[axis];
  Dim count = product(outerReduced) * product(ArrayRef(input).drop_front(firstAxis));
  ReduceKind kind = reduce.getKind();
  Type element = elementTypeOf(reduce);

  builder.parallelFor(product(result), builder.typical(count) / 4 + 20, [&](const Dim &unit) {
    Shape index = delinearize(unit, result);
    Value start = Row(builder, anchor, firstAxis, {}, width).identity(kind);
    auto addRow = [&](ArrayRef<Dim> offsets, ValueRange partial) {
      Shape outer(offsets);
      for (auto [coordinate, kept] : llvm::zip(outer, index))
        coordinate += kept;
      Row row(builder, anchor, firstAxis, outer, width);
      return Values{row.accumulate(kind, partial[0], [&](const Dim &position, const Lanes &lanes) {
        return row.input(position, lanes);
      })};
    };
    Value total = builder.combineLanes(
        builder.loops.nest(outerReduced, start, addRow)[0],
        [&](Value x, Value y) { return ScalarMath(builder.b, element).combine(kind, x, y); });
    if (kind == ReduceKind::Mean)
      total = emitMean(builder.loops, total, count, element, {});
    builder.emitter.finish(reduce, total, index, {});
  });
}

} // namespace tinsmith::cpu
