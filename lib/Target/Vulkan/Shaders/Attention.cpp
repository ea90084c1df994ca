// Attention with an online softmax, so that the scores never leave shared memory.
//
// A workgroup has a few queries, and walks the keys in blocks. Eight threads share a query: first
// they divide a block's keys, and then the result's columns. Blocks that none of the queries sees
// are left out.
#include "AttentionKeys.h"
#include "AttentionTiles.h"
#include "Generators.h"
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

class AttentionShader {
public:
  AttentionShader(ShaderBuilder &builder, const Choices<AttentionTiles> &choices)
      : builder(builder), loops(builder.loops), constants(builder, choices), all(choices.plans),
        op(cast<AttentionOp>(builder.kernel.getAnchor())), m(builder.b, builder.b.getF32Type()),
        lanes(Lanes::full(kLanes)), queries(shapeOf(op).end()[-2]),
        keys(shapeOf(op.getKey()).end()[-2]), depth(all.front().depth), width(all.front().width),
        stride(all.front().headStride()),
        blockQueries(constants.constant(all, &AttentionTiles::queries)),
        blockKeys(constants.constant(all, &AttentionTiles::keys)),
        ownKeys(named(loops, floorDiv(blockKeys, kThreadsPerQuery))), thread(constants.thread),
        dots(builder, kMostBlockKeys / kThreadsPerQuery),
        ownScores(builder, kMostBlockKeys / kThreadsPerQuery) {}

  void emit() {
    Type f32 = builder.b.getF32Type();
    auto shared = [&](Type element, auto length) {
      return constants.shared(element, constants.constant(all, length));
    };
    queryTile = shared(lanes.typeOf(f32), &AttentionTiles::queryLength);
    tile = shared(lanes.typeOf(f32), &AttentionTiles::keyLength);
    scores = shared(f32, &AttentionTiles::weightLength);
    weights = shared(f32, &AttentionTiles::weightLength);
    Shape heads(ArrayRef(shapeOf(op)).drop_back(2));
    Shape groups{product(heads), named(loops, ceilDiv(queries, blockQueries))};
    constants.forEachWorkgroup(product(groups), [&](const Dim &group) {
      Shape at = variablesFor(loops, group, groups);
      firstQuery = loops.bind(loops.value(at[1] * blockQueries), queries);
      limits.emplace(builder, op, delinearize(at[0], heads));
      row = named(loops, floorDiv(thread, kThreadsPerQuery));
      part = loops.bind(loops.value(mod(thread, kThreadsPerQuery)), kThreadsPerQuery);
      emitGroup();
    });
    constants.finish();
  }

private:
  Dim slot(const Dim &key) const { return row * (blockKeys + 1) + key; }
  Dim column(int64_t i) { return builder.clamped(part + i * kThreadsPerQuery, width); }

  /// The lines past the end are zeros: an infinity there, times its weight of 0, would be NaN.
  void stage(Value array, Value tensor, const Dim &first, const Dim &count, const Dim &extent,
             int64_t vectors) {
    constants.shareOut(count, vectors, [&](const Dim &line, const Dim &vector) {
      Dim position = builder.clamped(first + line, extent), own = vector * kLanes + lanes.variable;
      Shape index =
          array == queryTile ? limits->inQueries(position, own) : limits->inKeys(position, own);
      Value x = builder.emitter.element(tensor, index, lanes);
      if (Value exists = loops.within(first + line, extent))
        x = m.select(exists, x, m.number(0, x));
      builder.set(array, line * stride + vector, x);
    });
  }

  void emitGroup() {
    stage(queryTile, op.getQuery(), firstQuery, blockQueries, queries, depth);
    Type f32 = builder.b.getF32Type();
    Values state{m.identity(ReduceKind::Max, f32), builder.zeros(f32)};
    state.append(llvm::divideCeil(width, kThreadsPerQuery), builder.zeros(lanes.typeOf(f32)));
    ownQuery = builder.clamped(firstQuery + row, queries);
    seen = limits->seenBy(ownQuery);
    Interval needed = limits->neededBy(firstQuery, min(queries - firstQuery, blockQueries));
    state = loops.loop(0, ceilDiv(needed.end - needed.begin, blockKeys), keys, state,
                       [&](const Dim &block, ValueRange carried) {
                         return addBlock(needed.begin + block * blockKeys, carried);
                       });

    for (auto [i, total] : llvm::enumerate(ArrayRef(state).drop_front(2))) {
      Value result = limits->resultOf(total, state[1]);
      Dim vector = part + int64_t(i) * kThreadsPerQuery;
      loops.ifLess(firstQuery + row, queries, [&] {
        loops.ifLess(vector, width, [&] {
          builder.emitter.finish(
              op, result, limits->inQueries(ownQuery, vector * kLanes + lanes.variable), lanes);
        });
      });
    }
  }

  void scoreOwnKeys(const Dim &firstKey) {
    Value zeros = builder.zeros(lanes.typeOf(builder.b.getF32Type()));
    unroll(loops, ownKeys, [&](const Dim &i) { dots.set(i, zeros); });
    loops.loop(depth, [&](const Dim &k) {
      Value query = builder.get(queryTile, row * stride + k);
      unroll(loops, ownKeys, [&](const Dim &i) {
        Value key = builder.get(tile, (part + i * kThreadsPerQuery) * stride + k);
        dots.set(i, math::FmaOp::create(m.b, query, key, dots.get(i)));
      });
    });
    unroll(loops, ownKeys, [&](const Dim &i) {
      Dim key = part + i * kThreadsPerQuery;
      Value score =
          builder.combineLanes(dots.get(i), [&](Value x, Value y) { return m.add(x, y); });
      score = limits->scoreOf(score, ownQuery, builder.clamped(firstKey + key, keys), seen);
      if (Value exists = loops.within(firstKey + key, keys))
        score = m.select(exists, score, m.number(-INFINITY, score));
      ownScores.set(i, score);
      builder.set(scores, slot(key), score);
    });
  }

  /// `state` is the largest score so far, the sum of the weights, and the weighted sums of values.
  Values addBlock(const Dim &firstKey, Values state) {
    stage(tile, op.getKey(), firstKey, blockKeys, keys, depth);
    builder.barrier();
    scoreOwnKeys(firstKey);
    builder.barrier();
    stage(tile, op.getValue(), firstKey, blockKeys, keys, width);
    Value largest =
        loops.loop(0, blockKeys, blockKeys, state[0], [&](const Dim &key, ValueRange most) {
          Value score = builder.get(scores, slot(key));
          return Values{m.select(m.less(most[0], score), score, most[0])};
        })[0];
    Value shift =
        m.select(m.equal(largest, m.number(-INFINITY, largest)), m.number(0, largest), largest);
    unroll(loops, ownKeys, [&](const Dim &i) {
      builder.set(weights, slot(part + i * kThreadsPerQuery),
                  softmaxTerm(m.b, m.sub(ownScores.get(i), shift)));
    });
    builder.barrier();

    Value decay = softmaxTerm(m.b, m.sub(state[0], shift));
    Values sums{m.mul(state[1], decay)};
    for (Value total : llvm::drop_begin(state, 2))
      sums.push_back(m.mul(total, loops.splat(decay, lanes)));
    sums = loops.loop(0, blockKeys, blockKeys, sums, [&](const Dim &key, ValueRange carried) {
      Value weight = builder.get(weights, slot(key));
      Values next{m.add(carried[0], weight)};
      for (auto [i, total] : llvm::enumerate(carried.drop_front())) {
        Value value = builder.get(tile, key * stride + column(i));
        next.push_back(math::FmaOp::create(m.b, loops.splat(weight, lanes), value, total));
      }
      return next;
    });
    builder.barrier();
    sums.insert(sums.begin(), largest);
    return sums;
  }

  ShaderBuilder &builder;
  LoopBuilder &loops;
  Specializer constants;
  const std::vector<AttentionTiles> &all;
  AttentionOp op;
  ScalarMath m;
  Lanes lanes;
  std::optional<AttentionKeys> limits;
  Dim queries, keys;
  /// In vectors: of a query or key, of a value, and of a row of a tile.
  int64_t depth, width, stride;
  Dim blockQueries, blockKeys, ownKeys;
  Value queryTile, tile, scores, weights;
  Dim thread, firstQuery, row, part, ownQuery;
  Registers dots, ownScores;
  Interval seen;
};

} // namespace

void emitAttention(ShaderBuilder &builder, const LoweringSpec &lowering) {
  AttentionShader(builder, attentionTilesOf(builder, lowering)).emit();
}

} // namespace tinsmith::vulkan
