// Attention for a few queries, as when a decoder adds a token: a workgroup has one query.
//
// It walks the keys in blocks of one for each thread, with an online softmax. A thread scores its
// key, and then adds up one vector of columns over its share of the block's values.
//
// A decoder has too few heads to fill a large device. There, a workgroup has one chunk of the keys,
// and a second step merges the chunks. Their length is the same for any number of keys, so a
// query's bits do not depend on the tokens after it.
#include "AttentionKeys.h"
#include "Generators.h"
#include "Workgroup.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// A chunk of so many is all of the keys.
constexpr int64_t kAllKeys = 1 << 30;
/// A cache that grows is chosen for at this length, since short ones take no second step anyway.
constexpr int64_t kUsualContext = 2048;

class DecodeShader {
public:
  explicit DecodeShader(ShaderBuilder &builder)
      : builder(builder), loops(builder.loops), op(cast<AttentionOp>(builder.kernel.getAnchor())),
        f32(builder.b.getF32Type()), m(builder.b, f32), lanes(Lanes::full(kLanes)),
        rows(ArrayRef(shapeOf(op)).drop_back()), allKeys(max(shapeOf(op.getKey()).end()[-2], 1)),
        width(*shapeOf(op).back().constant() / kLanes),
        depth(*shapeOf(op.getKey()).back().constant() / kLanes),
        across(int64_t(llvm::PowerOf2Ceil(width))) {}

  void emit(const LoweringSpec &lowering) {
    Choices<int64_t> choices = choose(lowering);
    constants.emplace(builder, choices);
    threads = constants->threads;
    thread = constants->thread;
    chunkKeys = constants->constant(choices.plans);
    slices = named(loops, floorDiv(threads, across));
    slice = floorDiv(thread, across);
    column = builder.clamped(mod(thread, across), width);
    chunks = chunkKeys == kAllKeys ? 1 : named(loops, ceilDiv(allKeys, chunkKeys));
    Shape groups{product(rows), named(loops, chunks + (1 - chunks) * constants->step)};
    constants->forEachWorkgroup(product(groups), [&](const Dim &group) {
      Shape at = variablesFor(loops, group, groups);
      emitGroup(at[0], at[1]);
    });
    constants->finish();
  }

private:
  /// A plan is the keys of a chunk.
  Choices<int64_t> choose(const LoweringSpec &lowering) const {
    Choices<int64_t> choices(builder.kernel);
    Dim heads = product(ArrayRef(rows).drop_back());
    Extent queries = choices.extent(product(rows), typicalSize(heads, op));
    Extent count = choices.extent(allKeys, std::max(typicalSize(allKeys, op), kUsualContext));
    if (!lowering.workgroup.empty()) {
      choices.add(kAllKeys, lowering.workgroup[0], {.steps = {{countOf({{queries, 1}})}}});
      return choices;
    }
    for (int64_t size : {64, 128, 256}) {
      choices.add(kAllKeys, size, describe(countOf({{queries, 1}}), size, count.typical));
      for (int64_t length : {size, 2 * size, 4 * size}) {
        if (!mayHaveSteps(builder.kernel) || length >= count.typical)
          break;
        Specialization choice = describe(countOf({{queries, 1}, {count, length}}), size, length);
        float parts = std::ceil(float(count.typical * across) / float(length * size));
        choice.steps[1] = {countOf({{queries, 1}}), 60 + 20 * parts, 0, 2 * kLanes * parts, 3};
        addReductionCosts(choice.steps[1], size, 3);
        choice.scratchBytes = countOf({{queries, 1}, {count, length}}, 16 * (width + 1));
        choice.oneStepUpTo = count.position ? length : 0;
        choices.add(length, size, choice);
      }
    }
    choices.keepShortlist(double(queries.typical) * double(count.typical) * kLanes *
                          double(depth + width));
    return choices;
  }

  Specialization describe(const Count &groups, int64_t size, int64_t count) const {
    // In instructions: of a thread's start and end, of a block's softmax, and of a vector's load
    // and products.
    constexpr float kStartCost = 100, kBlockCost = 60, kVectorCost = 10, kVectorWait = 0.25F;
    constexpr uint32_t kRegisters = 48;
    auto blocks = float(llvm::divideCeil(count, size)), vectors = blocks * float(depth + across);
    Specialization choice{
        .sharedBytes = uint32_t(32 * size),
        .registers = kRegisters,
        .steps = {{groups, kStartCost + kBlockCost * blocks + kVectorCost * vectors,
                   kLanes * vectors, kLanes * vectors, 2 + kVectorWait * vectors}}};
    addReductionCosts(choice.steps[0], size, blocks + 2);
    return choice;
  }

  Dim columnsOf(const Dim &vector) const { return vector * kLanes + lanes.variable; }
  Value read(Value tensor, const Shape &index) {
    return builder.emitter.element(tensor, index, lanes);
  }
  Value lane(Value vector, int64_t i) { return vector::ExtractOp::create(builder.b, vector, i); }
  /// In scratch memory, a chunk has its weighted values, and then its largest score and its
  /// weights.
  Dim placeOf(const Dim &row, const Dim &chunk) const {
    return (row * chunks + chunk) * (width + 1);
  }

  void emitGroup(const Dim &row, const Dim &chunk) {
    Shape head = delinearize(loops.bind(loops.value(row), product(rows)), rows);
    query = head.pop_back_val();
    keys.emplace(builder, op, head);
    Interval needed = keys->neededBy(query, 1);
    Dim neededChunks =
        chunks == 1 ? 1 : named(loops, max(ceilDiv(needed.end - needed.begin, chunkKeys), 1));
    loops.ifLess(chunk, neededChunks, [&] {
      // The largest score, and this thread's sums of weights and of weighted values.
      Values state{m.identity(ReduceKind::Max, f32), builder.zeros(f32),
                   builder.zeros(lanes.typeOf(f32))};
      auto attend = [&] {
        Dim first = named(loops, needed.begin + chunk * chunkKeys);
        return addKeys({first, named(loops, min(needed.end, first + chunkKeys))}, state);
      };
      state = constants->step == 0
                  ? attend()
                  : loops.branch(loops.less(constants->step, 1), ValueRange(state).getTypes(),
                                 attend, [&] { return addChunks(row, neededChunks, state); });

      Value sum = reduceWorkgroup(*constants, ReduceKind::Sum, state[1]);
      Value total = combineThreads(*constants, state[2], across,
                                   [&](Value x, Value y) { return m.add(x, y); });
      auto leavePart = [&] {
        constants->storeScratch(total, placeOf(row, chunk) + column);
        loops.ifLess(thread, 1, [&] {
          Value both = spirv::CompositeConstructOp::create(builder.b, total.getType(),
                                                           ValueRange{state[0], sum, sum, sum});
          constants->storeScratch(both, placeOf(row, chunk) + width);
        });
      };
      loops.ifLess(thread, width, [&] {
        loops.ifLess(constants->step, min(chunks - 1, 1), leavePart, [&] {
          builder.emitter.finish(op, keys->resultOf(total, sum),
                                 keys->inQueries(query, columnsOf(column)), lanes);
        });
      });
    });
  }

  Values addKeys(const Interval &own, ValueRange start) {
    Value queryRow = constants->shared(lanes.typeOf(f32), depth);
    Value weights = constants->shared(f32, threads);
    loops.ifLess(thread, depth, [&] {
      builder.set(queryRow, thread, read(op.getQuery(), keys->inQueries(query, columnsOf(thread))));
    });
    builder.barrier();
    Interval seen = keys->seenBy(query);
    auto addBlock = [&](const Dim &block, ValueRange state) {
      Dim first = own.begin + block * threads, key = builder.clamped(first + thread, keys->count);
      Value dots = loops.loop(
          0, depth, depth, builder.zeros(lanes.typeOf(f32)), [&](const Dim &k, ValueRange sum) {
            Value x = read(op.getKey(), keys->inKeys(key, columnsOf(k)));
            return Values{math::FmaOp::create(m.b, builder.get(queryRow, k), x, sum[0])};
          })[0];
      Value product = builder.combineLanes(dots, [&](Value x, Value y) { return m.add(x, y); });
      Value score = keys->scoreOf(product, query, key, seen);
      score = m.select(loops.less(first + thread, own.end), score, m.number(-INFINITY, score));
      Value largest = reduceWorkgroup(*constants, ReduceKind::Max, score);
      largest = m.select(m.less(state[0], largest), largest, state[0]);
      Value shift = keys->shiftFor(largest), weight = softmaxTerm(m.b, m.sub(score, shift));
      builder.set(weights, thread, weight);
      builder.barrier();

      Value decay = softmaxTerm(m.b, m.sub(state[0], shift));
      Value total = loops.loop(
          0, ceilDiv(min(own.end - first, threads) - slice, slices), across,
          m.mul(state[2], loops.splat(decay, lanes)), [&](const Dim &round, ValueRange sum) {
            Dim inBlock = round * slices + slice;
            Dim row = loops.bind(loops.value(first + inBlock), keys->count);
            Value value = read(op.getValue(), keys->inKeys(row, columnsOf(column)));
            Value share = loops.splat(builder.get(weights, inBlock), lanes);
            return Values{math::FmaOp::create(m.b, share, value, sum[0])};
          })[0];
      return Values{largest, m.add(m.mul(state[1], decay), weight), total};
    };
    return loops.loop(0, ceilDiv(own.end - own.begin, threads), allKeys, start, addBlock);
  }

  Values addChunks(const Dim &row, const Dim &count, ValueRange start) {
    auto summaryOf = [&](const Dim &chunk) {
      return constants->loadScratch(f32, placeOf(row, chunk) + width);
    };
    Value largest = loops.loop(0, ceilDiv(count - thread, threads), allKeys, start[0],
                               [&](const Dim &round, ValueRange most) {
                                 Value own = lane(summaryOf(round * threads + thread), 0);
                                 return Values{m.select(m.less(most[0], own), own, most[0])};
                               })[0];
    largest = reduceWorkgroup(*constants, ReduceKind::Max, largest);
    Value shift = keys->shiftFor(largest);
    Values sums = loops.loop(
        0, ceilDiv(count - slice, slices), allKeys, start.drop_front(),
        [&](const Dim &round, ValueRange before) {
          Dim chunk = round * slices + slice;
          Value summary = summaryOf(chunk);
          Value decay = softmaxTerm(m.b, m.sub(lane(summary, 0), shift));
          Value part = constants->loadScratch(f32, placeOf(row, chunk) + column);
          return Values{math::FmaOp::create(m.b, decay, lane(summary, 1), before[0]),
                        math::FmaOp::create(m.b, loops.splat(decay, lanes), part, before[1])};
        });
    // All of a slice's threads have its weights.
    return {largest, m.select(loops.less(mod(thread, across), 1), sums[0], start[1]), sums[1]};
  }

  ShaderBuilder &builder;
  LoopBuilder &loops;
  AttentionOp op;
  Type f32;
  ScalarMath m;
  Lanes lanes;
  Shape rows;
  /// At least one, so that there is a chunk.
  Dim allKeys;
  /// In vectors: of a value, of a key, and the threads that share a value.
  int64_t width, depth, across;
  std::optional<Specializer> constants;
  std::optional<AttentionKeys> keys;
  Dim threads, slices, chunkKeys, chunks;
  Dim thread, slice, column, query;
};

} // namespace

void emitDecodeAttention(ShaderBuilder &builder, const LoweringSpec &lowering) {
  DecodeShader(builder).emit(lowering);
}

} // namespace tinsmith::vulkan
