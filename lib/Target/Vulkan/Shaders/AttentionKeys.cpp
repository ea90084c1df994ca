// Which keys and values a head's queries read, and what their scores become.
#include "AttentionKeys.h"

#include "tinsmith/Conversion/Kernels/SeenKeys.h"
#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

AttentionKeys::AttentionKeys(ShaderBuilder &builder, AttentionOp op, Shape head)
    : count(shapeOf(op.getKey()).end()[-2]), builder(builder), op(op), head(std::move(head)) {}

Shape AttentionKeys::inQueries(const Dim &query, const Dim &column) const {
  Shape index = head;
  index.append({query, column});
  return index;
}

Shape AttentionKeys::inKeys(const Dim &key, const Dim &column) const {
  Shape index = inQueries(key, column);
  if (AttentionOp attention = op; attention.hasHeadGroups())
    index.end()[-3] = floorDiv(
        head.back(), floorDiv(shapeOf(attention).end()[-3], shapeOf(attention.getKey()).end()[-3]));
  return index;
}

Interval AttentionKeys::seenBy(const Dim &query) {
  return emitSeenKeys(builder.emitter, op, head.empty() ? 0 : head.front(), query);
}

Interval AttentionKeys::neededBy(const Dim &first, const Dim &queries) {
  if (!hasKeyLimits(op))
    return {0, count};
  Dim begin = seenBy(first).begin, end = seenBy(first + queries - 1).end;
  HiddenKeys hidden = HiddenKeys::of(op);
  if (!hidden.isFinite())
    return {begin, end};

  LoopBuilder &loops = builder.loops;
  ScalarMath m(builder.b, builder.b.getF32Type());
  Value takesHidden = emitTakesHiddenKeys(
      loops, m.b, op, hidden.number, queries, [&](const Dim &i) { return seenBy(first + i); },
      [&](const Dim &i, const Dim &key) {
        return builder.emitter.element(op.getMask(), inQueries(first + i, key), {});
      });
  auto widened = [&](const Dim &all, const Dim &usual) {
    Value whole = loops.value(all);
    return loops.bind(m.select(takesHidden, whole, loops.value(usual)), count + 1);
  };
  return {widened(0, begin), widened(count, end)};
}

Value AttentionKeys::scoreOf(Value product, const Dim &query, const Dim &key,
                             const Interval &seen) {
  ScalarMath m(builder.b, builder.b.getF32Type());
  Value score = m.mul(product, m.number(op.getScale().convertToDouble(), product));
  Value mask =
      op.getMask() ? builder.emitter.element(op.getMask(), inQueries(query, key), {}) : Value();
  Value isSeen =
      hasKeyLimits(op) ? builder.loops.within(key - seen.begin, seen.end - seen.begin) : Value();
  return emitMaskedScore(builder.b, op, score, mask, isSeen);
}

Value AttentionKeys::shiftFor(Value largest) {
  ScalarMath m(builder.b, builder.b.getF32Type());
  return m.select(m.equal(largest, m.number(-INFINITY, largest)), m.number(0, largest), largest);
}

/// Without any weight that counts, the result is NaN, unless there is no key at all.
Value AttentionKeys::resultOf(Value total, Value weights) {
  ScalarMath m(builder.b, builder.b.getF32Type());
  Value isZero = op.getZeroNans() ? m.select(m.isNan(weights), m.isNan(weights),
                                             m.equal(weights, m.number(0, weights)))
                                  : builder.loops.less(count, 1);
  Value factor = builder.loops.splat(m.div(m.number(1, weights), weights), Lanes::full(kLanes));
  return m.select(isZero, m.number(0, total), m.mul(total, factor));
}

} // namespace tinsmith::vulkan
