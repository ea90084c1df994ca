// Reads a contraction's operands as quads, and stores its result.
#include "GemmOperands.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// The top bit of each byte. Flipping it takes 128 from a uint8, and makes it an int8.
constexpr int32_t kSignsOfBytes = int32_t(0x80808080);

class QuadReader {
public:
  QuadReader(ShaderBuilder &builder, const Contraction &problem, const GemmForm &form)
      : builder(builder), b(builder.b), loops(builder.loops), problem(problem), form(form) {}

  Value lhs(Fetcher &fetcher, ArrayRef<Dim> line, const SumStep &step) const {
    Value inside = isInsideImage(fetcher, line, step);
    if (inside)
      fetcher.readOnlyIf(inside = fetcher.carried(inside));
    auto read = [&](const Dim &k, const Lanes &lanes) {
      return fetcher.emitter.element(problem.lhs, problem.lhsIndex(line[0], line[1], step.tap, k),
                                     lanes);
    };
    if (!problem.isInteger()) {
      Value floats = withoutExcess(asWords(readAlongDepth(step.quad, read)), step.quad);
      return zeroUnless(inside ? arith::AndIOp::create(b, inside, step.exists) : step.exists,
                        floats);
    }
    Value words = wordsOf(
        [&](int64_t word) { return asWord(readAlongDepth(step.quad * kLanes + word, read)); });
    if (inside) {
      Value zero = builder.emitter.element(problem.lhsZeroPoint, Shape(rankOf(problem.lhs), 0),
                                           Lanes::full(kLanes));
      words =
          arith::SelectOp::create(b, inside, words, loops.splat(asWord(zero), Lanes::full(kLanes)));
    }
    Value masks = wordsOf([&](int64_t word) { return maskOfBytes(step.quad * kLanes + word); });
    return zeroUnless(step.exists, arith::AndIOp::create(b, withSignsFlipped(words), masks));
  }

  Value rhs(Fetcher &fetcher, ArrayRef<Dim> line, const SumStep &step) const {
    auto element = [&](const Dim &k, const Dim &column, const Lanes &lanes) {
      return fetcher.emitter.element(problem.rhs, problem.rhsIndex(line[0], step.tap, k, column),
                                     lanes);
    };
    auto ofColumn = [&](const Dim &lane, const Dim &number) {
      Dim column = line[1] * kLanes + lane;
      if (mod(problem.columns, kLanes) != 0)
        column = min(column, problem.columns - 1);
      return readAlongDepth(
          number, [&](const Dim &k, const Lanes &lanes) { return element(k, column, lanes); });
    };
    if (form.readsQuads())
      return zeroUnless(step.exists,
                        withoutExcess(asWords(ofColumn(line[2], step.quad)), step.quad));

    Dim number = step.quad * kLanes + line[2];
    if (problem.isInteger()) {
      Value words = wordsOf([&](int64_t lane) { return asWord(ofColumn(lane, number)); });
      if (elementTypeOf(problem.rhs).isUnsignedInteger())
        words = withSignsFlipped(words);
      Value masks = loops.splat(maskOfBytes(number), Lanes::full(kLanes));
      return zeroUnless(step.exists, arith::AndIOp::create(b, words, masks));
    }
    Lanes lanes = builder.lanesOf(line[1], problem.columns);
    Value value =
        element(builder.clamped(number, problem.depth), line[1] * kLanes + lanes.variable, lanes);
    return zeroUnless(loops.within(number, problem.depth, step.exists), asWords(value));
  }

  void store(Value total, ArrayRef<Dim> at) const {
    Lanes active = builder.lanesOf(at[2], problem.columns);
    Dim column = at[2] * kLanes + active.variable;
    if (problem.bias)
      total = ScalarMath(b, elementTypeOf(problem.result))
                  .add(total, builder.emitter.element(problem.bias,
                                                      at[0] * problem.columns + column, active));
    builder.emitter.finish(problem.result, total, problem.resultIndex(at[0], at[1], column),
                           active);
  }

private:
  /// Null without padding. Where they fit a word, each line has a bit for each tap of each axis,
  /// which is set if it falls into the padding.
  Value isInsideImage(Fetcher &fetcher, ArrayRef<Dim> line, const SumStep &step) const {
    SmallVector<size_t> axes = problem.paddedAxes();
    Shape shape = shapeOf(problem.lhs);
    auto tapsOf = [&](size_t axis) { return *problem.taps[axis - 1].constant(); };
    int64_t bits = 0;
    for (size_t axis : axes)
      bits += tapsOf(axis);
    if (axes.empty() || bits >= 32) {
      Shape index = problem.lhsIndex(line[0], line[1], step.tap, 0);
      Value inside;
      for (size_t axis : axes)
        inside = loops.within(index[axis], shape[axis], inside);
      return inside;
    }

    Value zero = loops.value(0);
    Value outside = fetcher.ofLine([&] {
      Value mask = zero;
      int64_t bit = 1;
      for (size_t axis : axes)
        for (int64_t tap = 0; tap < tapsOf(axis); ++tap, bit *= 2) {
          Shape index = problem.lhsIndex(line[0], line[1], Shape(step.tap.size(), tap), 0);
          if (Value inside = loops.within(index[axis], shape[axis]))
            mask = arith::OrIOp::create(b, mask,
                                        arith::SelectOp::create(b, inside, zero, loops.value(bit)));
        }
      return mask;
    });
    Value wanted = zero;
    int64_t first = 1;
    for (size_t axis : axes) {
      Value bit = arith::ShLIOp::create(b, loops.value(first), loops.value(step.tap[axis - 1]));
      wanted = arith::OrIOp::create(b, wanted, bit);
      first <<= tapsOf(axis);
    }
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                 arith::AndIOp::create(b, outside, wanted), zero);
  }

  /// Vector `number` along the channels of a tap. Its lanes past their end hold anything.
  Value readAlongDepth(const Dim &number,
                       function_ref<Value(const Dim &, const Lanes &)> read) const {
    Dim vector = builder.clamped(number, ceilDiv(problem.depth, kLanes));
    Lanes lanes = builder.lanesOf(vector, problem.depth);
    return read(vector * kLanes + lanes.variable, lanes);
  }

  Value withoutExcess(Value floats, const Dim &quad) const {
    Lanes lanes = builder.lanesOf(quad, problem.depth);
    return lanes.isFull() ? floats : zeroUnless(loops.activeMask(lanes), floats);
  }

  /// The bits of word `number` of a tap that hold channels.
  Value maskOfBytes(const Dim &number) const {
    Value all = loops.value(-1);
    Dim count = problem.depth - kLanes * number;
    if (provablyAtMost(kLanes, count))
      return all;
    Value excess = arith::ShLIOp::create(b, all, loops.value(8 * max(min(count, kLanes - 1), 0)));
    return arith::SelectOp::create(b, loops.less(count, kLanes),
                                   arith::XOrIOp::create(b, excess, all), all);
  }

  Value zeroUnless(Value condition, Value value) const {
    return arith::SelectOp::create(b, condition, value, builder.zeros(value.getType()));
  }
  Value asWords(Value floats) const {
    return form.matrices ? ScalarMath(b, b.getF32Type()).cast(floats, b.getF16Type()) : floats;
  }
  Value asWord(Value bytes) const { return spirv::BitcastOp::create(b, b.getI32Type(), bytes); }
  Value wordsOf(function_ref<Value(int64_t)> word) const {
    Values words;
    for (int64_t i = 0; i < kLanes; ++i)
      words.push_back(word(i));
    return spirv::CompositeConstructOp::create(b, VectorType::get({kLanes}, b.getI32Type()), words);
  }
  Value withSignsFlipped(Value words) const {
    return arith::XOrIOp::create(b, words,
                                 loops.splat(loops.value(kSignsOfBytes), Lanes::full(kLanes)));
  }

  ShaderBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  const Contraction &problem;
  GemmForm form;
};

} // namespace

GemmOperands GemmOperands::of(ShaderBuilder &builder, const Contraction &problem,
                              const GemmForm &form) {
  QuadReader reader(builder, problem, form);
  return {problem.batch,
          problem.rows,
          ceilDiv(problem.columns, kLanes),
          problem.taps,
          vulkan::quadsPerTap(problem),
          std::bind_front(&QuadReader::lhs, reader),
          std::bind_front(&QuadReader::rhs, reader),
          std::bind_front(&QuadReader::store, reader),
          problem.isInteger() ? &problem : nullptr,
          form.matrices ? LeftMatrices::of(builder.emitter, problem, *form.matrices)
                        : std::nullopt};
}

} // namespace tinsmith::vulkan
