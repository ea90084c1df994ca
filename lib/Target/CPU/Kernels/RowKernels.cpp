// Kernels that work along the last axes: reductions, softmax and norms.
#include "Generators.h"
#include "Traversal.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// One row of an anchor's input: all elements of the axes from some axis on. Vectors go along it,
/// or else each lane has a row of its own.
class Row {
public:
  using Term = function_ref<Value(const Dim &position, const Lanes &)>;

  Row(KernelBuilder &builder, Operation *anchor, size_t firstAxis, Shape outer, int64_t width)
      : builder(builder), loops(builder.loops), anchor(anchor), outer(std::move(outer)),
        shape(ArrayRef<Dim>(shapeOf(anchor->getOperand(0))).drop_front(firstAxis)),
        element(elementTypeOf(anchor->getOperand(0))), m(builder.b, element), width(width) {}

  /// For a row in each of the lanes, on which `outer` depends.
  Row(KernelBuilder &builder, Operation *anchor, size_t firstAxis, Shape outer, const Lanes &lanes)
      : Row(builder, anchor, firstAxis, std::move(outer), lanes.count) {
    across = lanes;
  }

  /// Softmax and the norms keep a copy, which is whole vectors long and so needs no masks.
  void keepIn(Value scratch) { copy = scratch; }

  Dim length() const { return product(shape); }

  Value input(const Dim &position, const Lanes &lanes) {
    return builder.emitter.element(anchor->getOperand(0), indexAt(position), lanes);
  }

  /// Combines `term` over the row, lane by lane, into `partial`.
  Value accumulate(ReduceKind kind, Value partial, Term term) {
    // NaNs are gathered apart, so that each step waits for a single instruction.
    bool tracksNan = m.isFloat() && (kind == ReduceKind::Max || kind == ReduceKind::Min);
    auto step = [&](const Dim &position, const Lanes &lanes, ValueRange totals) {
      Value x = orIdentity(kind, term(position, lanes), lanes);
      if (!tracksNan)
        return Values{m.combine(kind, totals[0], x)};
      return Values{extremum(kind, totals[0], x), m.select(m.isNan(x), x, totals[1])};
    };
    Values totals = walk(Values(1 + tracksNan, partial), step);
    return tracksNan ? m.combine(kind, totals[0], totals[1]) : totals[0];
  }

  /// `total`, where `x` is NaN.
  Value extremum(ReduceKind kind, Value total, Value x) {
    return m.select(kind == ReduceKind::Max ? m.less(total, x) : m.less(x, total), x, total);
  }

  Value identity(ReduceKind kind) {
    return m.identity(kind, Lanes::full(width).typeOf(signless(element)));
  }

  Value sum(Term term) {
    if (!across)
      return builder.combineLanes(accumulate(ReduceKind::Sum, identity(ReduceKind::Sum), term),
                                  [&](Value x, Value y) { return m.add(x, y); });
    // One long chain of additions would lose the precision that a vector's partial sums keep.
    constexpr int64_t kTermsPerSum = 64;
    Dim groups = ceilDiv(length(), kTermsPerSum);
    Value zero = identity(ReduceKind::Sum);
    return loops.loop(0, groups, groups, zero, [&](const Dim &group, ValueRange total) {
      Values part = loops.loop(group * kTermsPerSum, min((group + 1) * kTermsPerSum, length()),
                               length(), zero, [&](const Dim &position, ValueRange partial) {
                                 return Values{m.add(partial[0], term(position, *across))};
                               });
      return Values{m.add(total[0], part[0])};
    })[0];
  }

  Value mean(Term term) {
    return emitMean(loops, sum(term), length(), element, across.value_or(Lanes()));
  }

  /// The position of the largest or the smallest element. Each lane keeps its best, and the number
  /// of the vector that had it.
  Value bestPosition(ReduceKind kind, bool prefersLast) {
    ImplicitLocOpBuilder &b = m.b;
    Lanes all = Lanes::full(width);
    Type stepType = b.getIntegerType(provablyAtMost(length(), INT32_MAX) ? 32 : 64);
    ScalarMath steps(b, stepType), indices(b, b.getI64Type());
    auto stepOf = [&](const Dim &position) {
      return loops.splat(indices.cast(loops.value(position), stepType), all);
    };
    // Where the last wins, any element beats the start, and a lane without one must lose.
    Values start{identity(kind), stepOf(prefersLast ? -width : 0)};
    Values end = walk(start, [&](const Dim &position, const Lanes &lanes, ValueRange best) {
      Value x = input(position, lanes), low = best[0], high = x;
      if (kind == ReduceKind::Min)
        std::swap(low, high);
      Value wins = prefersLast ? m.lessEqual(low, high) : m.less(low, high);
      if (m.isFloat()) {
        Value isFirstNan = arith::AndIOp::create(b, m.isNan(x), m.equal(best[0], best[0]));
        wins = arith::OrIOp::create(b, wins, prefersLast ? m.isNan(x) : isFirstNan);
      }
      if (!lanes.isFull())
        wins = arith::AndIOp::create(b, wins, loops.activeMask(lanes));
      return Values{m.select(wins, x, best[0]),
                    m.select(wins, stepOf(lanes.at(position, 0)), best[1])};
    });
    Value top =
        builder.combineLanes(end[0], [&](Value x, Value y) { return m.combine(kind, x, y); });
    Value isTop = m.equal(end[0], loops.splat(top, all));
    if (m.isFloat())
      isTop = arith::OrIOp::create(b, isTop, m.isNan(end[0]));
    ReduceKind order = prefersLast ? ReduceKind::Max : ReduceKind::Min;
    Value positions = m.select(isTop, steps.add(end[1], loops.laneNumbers(all, stepType)),
                               steps.identity(order, all.typeOf(stepType)));
    return steps.cast(builder.combineLanes(
                          positions, [&](Value x, Value y) { return steps.combine(order, x, y); }),
                      b.getI64Type());
  }

  void softmax(bool log) {
    // A NaN spoils the sum, so the maximum may pass over it.
    auto larger = [&](Value x, Value y) { return extremum(ReduceKind::Max, x, y); };
    Values partial = walk(identity(ReduceKind::Max),
                          [&](const Dim &position, const Lanes &lanes, ValueRange total) {
                            Value x = keep(input(position, lanes), position, lanes);
                            return Values{larger(total[0], orIdentity(ReduceKind::Max, x, lanes))};
                          });
    Value largest = across ? partial[0] : builder.combineLanes(partial[0], larger);
    Value total = sum([&](const Dim &position, const Lanes &lanes) {
      Value shifted = m.sub(kept(position, lanes), spread(largest, lanes));
      Value power = softmaxTerm(m.b, shifted);
      keep(log ? shifted : power, position, lanes);
      return power;
    });
    Value factor = log ? Value(math::LogOp::create(m.b, total)) : m.div(m.number(1, total), total);
    finish([&](const Dim &position, const Lanes &lanes) {
      Value x = kept(position, lanes), y = spread(factor, lanes);
      return log ? m.sub(x, y) : m.mul(x, y);
    });
  }

  /// An RMS norm is a layer norm with no mean and no bias.
  void normalize(Value scale, Value bias, double epsilon) {
    Value centre;
    if (bias)
      centre = mean([&](const Dim &position, const Lanes &lanes) {
        return keep(input(position, lanes), position, lanes);
      });
    Value variance = mean([&](const Dim &position, const Lanes &lanes) {
      Value x =
          centre ? m.sub(kept(position, lanes), spread(centre, lanes)) : input(position, lanes);
      keep(x, position, lanes);
      return m.mul(x, x);
    });
    Value deviation = math::SqrtOp::create(m.b, m.add(variance, m.number(epsilon, variance)));
    Value inverse = m.div(m.number(1, deviation), deviation);
    finish([&](const Dim &position, const Lanes &lanes) {
      Shape inner = delinearize(position, shape);
      Value x = kept(position, lanes);
      x = m.mul(x, spread(inverse, lanes));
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

  Values walk(ValueRange initial, LoopBuilder::VectorBody body) {
    if (!across)
      return loops.vectorLoop(length(), width, initial, body);
    return loops.loop(0, length(), length(), initial, [&](const Dim &position, ValueRange carried) {
      return body(position, *across, carried);
    });
  }

  /// Replaces the lanes past the row's end.
  Value orIdentity(ReduceKind kind, Value x, const Lanes &lanes) {
    return across || lanes.isFull() ? x : m.select(loops.activeMask(lanes), x, identity(kind));
  }

  /// A row's statistic, for each of its elements in a vector.
  Value spread(Value statistic, const Lanes &lanes) {
    return across ? statistic : loops.splat(statistic, lanes);
  }

  Dim inCopy(const Dim &position, const Lanes &lanes) const {
    return across ? position * width : lanes.at(position, 0);
  }

  Value keep(Value value, const Dim &position, const Lanes &lanes) {
    builder.store(value, copy, inCopy(position, lanes), Lanes::full(lanes.count));
    return value;
  }

  Value kept(const Dim &position, const Lanes &lanes) {
    return builder.load(copy, inCopy(position, lanes), element, Lanes::full(lanes.count));
  }

  void finish(Term term) {
    auto store = [&](const Dim &position, const Lanes &lanes) {
      builder.emitter.finish(anchor->getResult(0), term(position, lanes), indexAt(position), lanes);
    };
    if (across)
      loops.loop(length(), [&](const Dim &position) { store(position, *across); });
    else
      loops.vectorLoop(length(), width, store);
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  Operation *anchor;
  Shape outer, shape;
  Type element;
  ScalarMath m;
  int64_t width;
  Value copy;
  std::optional<Lanes> across;
};

void emitRowSearch(KernelBuilder &builder, ArgReduceOp op, int64_t width) {
  Shape result = shapeOf(op);
  int64_t axis = op.getAxis(), cost = builder.typical(shapeOf(op.getInput())[axis]) / 4 + 40;
  builder.parallelFor(product(result), cost, [&](const Dim &unit) {
    Shape index = delinearize(unit, result);
    Row row(builder, op, axis, Shape(ArrayRef(index).take_front(axis)), width);
    builder.emitter.finish(op, row.bestPosition(op.getKind(), op.getLast()), index, {});
  });
}

} // namespace

void emitNormalization(KernelBuilder &builder, const LoweringSpec &lowering) {
  Operation *anchor = builder.kernel.getAnchor();
  Shape shape = shapeOf(anchor->getResult(0));
  size_t axis = anchor->getAttrOfType<IntegerAttr>("axis").getInt();
  ArrayRef<Dim> rows = ArrayRef(shape).take_front(axis);
  Dim length = product(ArrayRef(shape).drop_front(axis));
  int64_t cost = builder.typical(length) + 50, width = lowering.tile[0];
  bool isAcross = !lowering.axes.empty();
  Value copy = builder.scratch((isAcross ? length * width : length + width) *
                               elementBytes(elementTypeOf(anchor->getOperand(0))));
  auto compute = [&](Row row) {
    row.keepIn(copy);
    if (auto softmax = dyn_cast<SoftmaxOp>(anchor))
      row.softmax(softmax.getLog());
    else if (auto norm = dyn_cast<LayerNormOp>(anchor))
      row.normalize(norm.getScale(), norm.getBias(), norm.getEpsilon().convertToDouble());
    else if (auto rms = dyn_cast<RmsNormOp>(anchor))
      row.normalize(rms.getScale(), {}, rms.getEpsilon().convertToDouble());
  };
  if (!isAcross)
    return builder.parallelFor(product(rows), cost, [&](const Dim &unit) {
      compute(Row(builder, anchor, axis, delinearize(unit, rows), width));
    });

  Traversal run{Shape(rows), size_t(lowering.axes[0]), size_t(lowering.axes[1])};
  Shape outer = run.outerShape();
  Dim strips = ceilDiv(run.runLength(), width), whole = floorDiv(run.runLength(), width);
  builder.parallelFor(
      product(outer) * strips, builder.typical(length) * width, [&](const Dim &unit) {
        Dim strip = mod(unit, strips);
        auto take = [&](const Dim &first, const Lanes &lanes) {
          Shape index =
              run.index(delinearize(floorDiv(unit, strips), outer), first + lanes.variable);
          compute(Row(builder, anchor, axis, index, lanes));
        };
        Dim rest = run.runLength() - whole * width;
        if (rest == 0)
          return take(strip * width, Lanes::full(width));
        builder.loops.ifLess(
            strip, whole, [&] { take(strip * width, Lanes::full(width)); },
            [&] { take(whole * width, Lanes::partial(width, rest)); });
      });
}

void emitRowReduction(KernelBuilder &builder, const LoweringSpec &lowering) {
  Operation *anchor = builder.kernel.getAnchor();
  if (auto search = dyn_cast<ArgReduceOp>(anchor))
    return emitRowSearch(builder, search, lowering.tile[0]);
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
