// Plain loops for the ops that combine many elements. They make these ops work for any type.
#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Conversion/Kernels/ElementEmitter.h"
#include "tinsmith/Conversion/Kernels/SeenKeys.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

class Reduction {
public:
  Reduction(ElementEmitter &emitter, Operation *op, ArrayRef<Dim> index, const Lanes &lanes)
      : emitter(emitter), loops(emitter.loops), index(index), lanes(lanes),
        input(op->getOperand(0)), inputShape(shapeOf(input)), element(elementTypeOf(input)),
        m(loops.b, element) {}

  Value emit(ReduceOp op) {
    Shape extents;
    for (int64_t axis : op.getAxes())
      extents.push_back(inputShape[axis]);
    Value total =
        loops.nest(extents, start(op.getKind()), [&](ArrayRef<Dim> inner, ValueRange carried) {
          Shape at(index);
          for (auto [axis, position] : llvm::zip_equal(op.getAxes(), inner))
            at[axis] = position;
          return Values{m.combine(op.getKind(), carried[0], read(input, at))};
        })[0];
    return op.getKind() == ReduceKind::Mean
               ? emitMean(loops, total, product(extents), element, lanes)
               : total;
  }

  Value emit(ArgReduceOp op) {
    Dim extent = inputShape[op.getAxis()];
    auto at = [&](const Dim &step) {
      // Of equal elements the first one met wins.
      Shape result(index);
      result[op.getAxis()] = op.getLast() ? extent - 1 - step : step;
      return result;
    };
    auto positionAt = [&](const Dim &step) {
      Value position = loops.value(at(step)[op.getAxis()]);
      return loops.splat(ScalarMath(m.b, loops.indexType).cast(position, m.b.getI64Type()), lanes);
    };
    Values initial{start(op.getKind()), positionAt(0)};
    return loops.loop(0, extent, extent, initial, [&](const Dim &step, ValueRange best) {
      Value x = read(input, at(step));
      Value wins = op.getKind() == ReduceKind::Max ? m.less(best[0], x) : m.less(x, best[0]);
      if (m.isFloat())
        wins = m.select(m.isNan(x), m.equal(best[0], best[0]), wins);
      return Values{m.select(wins, x, best[0]), m.select(wins, positionAt(step), best[1])};
    })[1];
  }

  Value emit(MatMulOp op) {
    Dim depth = inputShape.back();
    return loops.loop(0, depth, depth, start(ReduceKind::Sum), [&](const Dim &k, ValueRange sum) {
      Shape left(index), right(index.take_back(rankOf(op.getRhs())));
      left.back() = right[right.size() - 2] = k;
      return multiplyAdd(sum[0], left, op.getRhs(), right);
    })[0];
  }

  Value emit(ConvOp op) {
    Window window = op.getWindow();
    Shape weight = shapeOf(op.getWeight());
    Dim output = index[window.channelAxis()];
    Dim firstInput = floorDiv(output, floorDiv(weight[0], int64_t(op.getGroups()))) * weight[1];
    Value initial = op.getBias() ? read(op.getBias(), output) : start(ReduceKind::Sum);
    return overWindow(window, initial, [&](ArrayRef<Dim> taps, Shape at, Value total) {
      return loops.loop(0, weight[1], weight[1], total, [&](const Dim &channel, ValueRange sum) {
        at[window.channelAxis()] = firstInput + channel;
        Shape inWeight{output, channel};
        llvm::append_range(inWeight, taps);
        return multiplyAdd(sum[0], at, op.getWeight(), inWeight);
      })[0];
    });
  }

  Value emit(PoolOp op) {
    Value total = overWindow(op.getWindow(), start(op.getKind()),
                             [&](ArrayRef<Dim>, const Shape &at, Value carried) {
                               return m.combine(op.getKind(), carried, read(input, at));
                             });
    return op.getKind() == ReduceKind::Mean
               ? emitMean(loops, total, meanDivisor(op, index), element, lanes)
               : total;
  }

  Value emit(AttentionOp op) {
    Dim keys = shapeOf(op.getKey())[index.size() - 2], depth = inputShape.back();
    auto at = [&](const Dim &row, const Dim &column) {
      Shape result(index.drop_back(2));
      result.append({row, column});
      return result;
    };
    auto inKeys = [&](const Dim &key, const Dim &column) {
      Shape result = at(key, column);
      if (op.hasHeadGroups())
        result.end()[-3] = floorDiv(result.end()[-3],
                                    floorDiv(inputShape.end()[-3], shapeOf(op.getKey()).end()[-3]));
      return result;
    };
    Dim query = index[index.size() - 2];
    if (hasKeyLimits(op) && dependsOn(index.drop_back(), lanes.variable))
      return emitter.laneByLane(op, index, lanes);
    Interval seen = emitSeenKeys(emitter, op, index.front(), query);
    Value zero = start(ReduceKind::Sum);
    auto score = [&](const Dim &key) {
      Value dot = loops.loop(0, depth, depth, zero, [&](const Dim &k, ValueRange sum) {
        return multiplyAdd(sum[0], at(query, k), op.getKey(), inKeys(key, k));
      })[0];
      dot = m.mul(dot, m.number(op.getScale().convertToDouble(), dot));
      Value mask = op.getMask() ? read(op.getMask(), at(query, key)) : Value();
      return emitMaskedScore(
          m.b, op, dot, mask,
          hasKeyLimits(op) ? loops.within(key - seen.begin, seen.end - seen.begin) : Value());
    };
    Value largest =
        loops.loop(0, keys, keys, start(ReduceKind::Max), [&](const Dim &key, ValueRange most) {
          return Values{m.max(most[0], score(key))};
        })[0];
    Values sums = loops.loop(0, keys, keys, {zero, zero}, [&](const Dim &key, ValueRange totals) {
      Value weight = softmaxTerm(m.b, m.sub(score(key), largest));
      Value term = m.mul(weight, read(op.getValue(), inKeys(key, index.back())));
      return Values{m.add(totals[0], term), m.add(totals[1], weight)};
    });
    Value result = m.select(m.equal(sums[1], zero), zero, m.div(sums[0], sums[1]));
    return op.getZeroNans() ? m.select(m.isNan(sums[1]), zero, result) : result;
  }

private:
  Value start(ReduceKind kind) { return m.identity(kind, lanes.typeOf(signless(element))); }
  Value read(Value tensor, ArrayRef<Dim> at) { return emitter.element(tensor, at, lanes); }

  Values multiplyAdd(Value sum, ArrayRef<Dim> inInput, Value other, ArrayRef<Dim> inOther) {
    Value left = read(input, inInput);
    Value right = read(other, inOther);
    if (!element.isF64())
      return {m.add(sum, m.mul(left, right))};
    // Doubles have no GEMM generator, so this is all that they get.
    constexpr auto fused = arith::FastMathFlags::contract;
    return {arith::AddFOp::create(m.b, sum, arith::MulFOp::create(m.b, left, right, fused), fused)};
  }

  Value overWindow(const Window &window, Value initial,
                   function_ref<Value(ArrayRef<Dim> taps, Shape at, Value total)> body) {
    SmallVector<Interval> ranges;
    for (size_t i = 0; i < window.size(); ++i)
      ranges.push_back(tapsInside(window, i, index[window.axis(i)], inputShape[window.axis(i)]));
    return loops.nest(ranges, toShape(window.kernel), initial,
                      [&](ArrayRef<Dim> taps, ValueRange carried) {
                        Shape at(index);
                        for (auto [i, tap] : llvm::enumerate(taps))
                          at[window.axis(i)] = window.position(i, index[window.axis(i)], tap);
                        return Values{body(taps, at, carried[0])};
                      })[0];
  }

  ElementEmitter &emitter;
  LoopBuilder &loops;
  ArrayRef<Dim> index;
  const Lanes &lanes;
  Value input;
  Shape inputShape;
  Type element;
  ScalarMath m;
};

bool lanesShareWindow(const Window &window, ArrayRef<Dim> index, const Lanes &lanes) {
  return !dependsOn(index.slice(window.axis(0), window.size()), lanes.variable);
}

} // namespace

Value emitReduction(ElementEmitter &emitter, Operation *anchor, ArrayRef<Dim> index,
                    const Lanes &lanes) {
  Reduction reduction(emitter, anchor, index, lanes);
  return llvm::TypeSwitch<Operation *, Value>(anchor)
      .Case<ReduceOp, ArgReduceOp, MatMulOp, AttentionOp>(
          [&](auto op) { return reduction.emit(op); })
      .Case<ConvOp, PoolOp>([&](auto op) {
        return lanesShareWindow(op.getWindow(), index, lanes)
                   ? reduction.emit(op)
                   : emitter.laneByLane(op, index, lanes);
      });
}

void emitScan(ElementEmitter &emitter, ScanOp scan, Shape index, const Lanes &lanes) {
  ScalarMath m(emitter.loops.b, elementTypeOf(scan));
  Dim extent = shapeOf(scan)[scan.getAxis()];
  Value start = m.identity(scan.getKind(), lanes.typeOf(signless(elementTypeOf(scan))));
  emitter.loops.loop(0, extent, extent, start, [&](const Dim &step, ValueRange before) {
    index[scan.getAxis()] = scan.getReverse() ? extent - 1 - step : step;
    Value after =
        m.combine(scan.getKind(), before[0], emitter.element(scan.getInput(), index, lanes));
    emitter.finish(scan, scan.getExclusive() ? before[0] : after, index, lanes);
    return Values{after};
  });
}

Value emitMean(LoopBuilder &loops, Value total, const Dim &count, Type element,
               const Lanes &lanes) {
  Value divisor = ScalarMath(loops.b, loops.indexType).cast(loops.value(count), element);
  return ScalarMath(loops.b, element).div(total, loops.splat(divisor, lanes));
}

} // namespace tinsmith::kernels
