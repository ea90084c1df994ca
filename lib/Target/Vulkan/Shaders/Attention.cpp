// Attention with an online softmax, so that the scores never leave the workgroup.
//
// A workgroup has a few queries, and walks the keys in blocks. Eight threads share some of the
// queries: first they divide a block's keys, and then the result's columns. So what a thread reads
// of a key or a value serves all of its queries. Blocks that no query sees are left out.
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
        op(cast<AttentionOp>(builder.kernel.getAnchor())), f32(builder.b.getF32Type()),
        m(builder.b, f32), lanes(Lanes::full(kLanes)), queries(shapeOf(op).end()[-2]),
        keys(shapeOf(op.getKey()).end()[-2]), depth(all.front().depth), width(all.front().width),
        stride(all.front().headStride()), ownColumns(all.front().ownColumns()),
        blockQueries(constants.constant(all, &AttentionTiles::queries)),
        blockKeys(constants.constant(all, &AttentionTiles::keys)),
        ownQueries(constants.constant(all, &AttentionTiles::ownQueries)),
        ownKeys(named(loops, floorDiv(blockKeys, kThreadsPerQuery))),
        scores(builder, kMostOwnScores), largest(builder, kMostOwnQueries),
        weightSums(builder, kMostOwnQueries), totals(builder, kMostOwnQueries * ownColumns) {}

  void emit() {
    auto shared = [&](Type element, auto length) {
      return constants.shared(element, constants.constant(all, length));
    };
    queryTile = shared(lanes.typeOf(f32), &AttentionTiles::queryLength);
    tile = shared(lanes.typeOf(f32), &AttentionTiles::keyLength);
    weights = shared(f32, &AttentionTiles::weightLength);
    exchanged = shared(f32, &AttentionTiles::exchangeLength);
    forEachQueryBlock(constants, op, blockQueries, [&](const Shape &head, const Dim &first) {
      firstQuery = first;
      limits.emplace(builder, op, head);
      firstRow = named(loops, floorDiv(constants.thread, kThreadsPerQuery));
      part = loops.bind(loops.value(mod(constants.thread, kThreadsPerQuery)), kThreadsPerQuery);
      emitGroup();
    });
    constants.finish();
  }

private:
  /// Visits the thread's queries, with their rows in the block.
  void forEachQuery(function_ref<void(const Dim &i, const Dim &row)> body) {
    Dim apart = named(loops, floorDiv(constants.threads, kThreadsPerQuery));
    unroll(loops, ownQueries, [&](const Dim &i) { body(i, firstRow + i * apart); });
  }
  void forEachKey(function_ref<void(const Dim &j, const Dim &key)> body) {
    unroll(loops, ownKeys, [&](const Dim &j) { body(j, part + j * kThreadsPerQuery); });
  }
  Dim weightAt(const Dim &row, const Dim &key) const { return row * (blockKeys + kLanes) + key; }
  Value larger(Value x, Value y) { return m.select(m.less(x, y), y, x); }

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
    forEachQuery([&](const Dim &i, const Dim &) {
      largest.set(i, m.identity(ReduceKind::Max, f32));
      weightSums.set(i, builder.zeros(f32));
      for (int64_t column = 0; column < ownColumns; ++column)
        totals.set(i * ownColumns + column, builder.zeros(lanes.typeOf(f32)));
    });
    Interval needed = limits->neededBy(firstQuery, min(queries - firstQuery, blockQueries));
    loops.loop(0, ceilDiv(needed.end - needed.begin, blockKeys), keys, [&](const Dim &block) {
      Dim firstKey = named(loops, needed.begin + block * blockKeys);
      stage(tile, op.getKey(), firstKey, blockKeys, keys, depth);
      builder.barrier();
      multiplyKeys();
      score(firstKey);
      builder.barrier();
      stage(tile, op.getValue(), firstKey, blockKeys, keys, width);
      weigh();
      builder.barrier();
      multiplyValues();
      builder.barrier();
    });
    finish();
  }

  void multiplyKeys() {
    unroll(loops, ownQueries * ownKeys, [&](const Dim &i) { scores.set(i, builder.zeros(f32)); });
    Registers own(builder, kMostOwnQueries);
    keepRolled(loops, depth, [&](const Dim &k) {
      forEachQuery([&](const Dim &i, const Dim &row) {
        own.set(i, builder.get(queryTile, row * stride + k));
      });
      forEachKey([&](const Dim &j, const Dim &key) {
        Value x = builder.get(tile, key * stride + k);
        forEachQuery([&](const Dim &i, const Dim &) {
          Value query = own.get(i), sum = scores.get(i * ownKeys + j);
          for (int64_t lane = 0; lane < kLanes; ++lane) {
            Value term = vector::ExtractOp::create(m.b, query, lane);
            sum = math::FmaOp::create(m.b, term, vector::ExtractOp::create(m.b, x, lane), sum);
          }
          scores.set(i * ownKeys + j, sum);
        });
      });
    });
  }

  /// Turns the products into scores, and leaves the largest so far in `exchanged`.
  void score(const Dim &firstKey) {
    Registers most(builder, 1);
    forEachQuery([&](const Dim &i, const Dim &row) {
      Dim query = builder.clamped(firstQuery + row, queries);
      Interval seen = limits->seenBy(query);
      most.set(0, largest.get(i));
      forEachKey([&](const Dim &j, const Dim &key) {
        Value x = limits->scoreOf(scores.get(i * ownKeys + j), query,
                                  builder.clamped(firstKey + key, keys), seen);
        if (Value exists = loops.within(firstKey + key, keys))
          x = m.select(exists, x, m.number(-INFINITY, x));
        scores.set(i * ownKeys + j, x);
        most.set(0, larger(most.get(0), x));
      });
      builder.set(exchanged, row * kThreadsPerQuery + part, most.get(0));
    });
  }

  /// Leaves the scores' weights in shared memory, and scales the earlier sums to match.
  void weigh() {
    forEachQuery([&](const Dim &i, const Dim &row) {
      Value most =
          combineParts(builder, exchanged, row, [&](Value x, Value y) { return larger(x, y); });
      Value shift = limits->shiftFor(most), decay = softmaxTerm(m.b, m.sub(largest.get(i), shift));
      largest.set(i, most);
      weightSums.set(i, m.mul(weightSums.get(i), decay));
      for (int64_t column = 0; column < ownColumns; ++column) {
        Value total = totals.get(i * ownColumns + column);
        totals.set(i * ownColumns + column, m.mul(total, loops.splat(decay, lanes)));
      }
      forEachKey([&](const Dim &j, const Dim &key) {
        Value weight = softmaxTerm(m.b, m.sub(scores.get(i * ownKeys + j), shift));
        weightSums.set(i, m.add(weightSums.get(i), weight));
        builder.set(weights, weightAt(row, key), weight);
      });
    });
  }

  /// Four keys at a time, whose weights a driver can read as one vector.
  void multiplyValues() {
    keepRolled(loops, named(loops, floorDiv(blockKeys, kLanes)), [&](const Dim &quad) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        Dim key = quad * kLanes + lane;
        Values values;
        for (int64_t column = 0; column < ownColumns; ++column)
          values.push_back(builder.get(
              tile, key * stride + builder.clamped(part + column * kThreadsPerQuery, width)));
        forEachQuery([&](const Dim &i, const Dim &row) {
          Value weight = loops.splat(builder.get(weights, weightAt(row, key)), lanes);
          for (auto [column, value] : llvm::enumerate(values)) {
            Dim number = i * ownColumns + int64_t(column);
            totals.set(number, math::FmaOp::create(m.b, weight, value, totals.get(number)));
          }
        });
      }
    });
  }

  void finish() {
    forEachQuery([&](const Dim &i, const Dim &row) {
      builder.set(exchanged, row * kThreadsPerQuery + part, weightSums.get(i));
    });
    builder.barrier();
    forEachQuery([&](const Dim &i, const Dim &row) {
      Value sum =
          combineParts(builder, exchanged, row, [&](Value x, Value y) { return m.add(x, y); });
      loops.ifLess(firstQuery + row, queries, [&] {
        Dim query = loops.bind(loops.value(firstQuery + row), queries);
        for (int64_t column = 0; column < ownColumns; ++column) {
          Dim vector = part + column * kThreadsPerQuery;
          loops.ifLess(vector, width, [&] {
            builder.emitter.finish(op, limits->resultOf(totals.get(i * ownColumns + column), sum),
                                   limits->inQueries(query, vector * kLanes + lanes.variable),
                                   lanes);
          });
        }
      });
    });
  }

  ShaderBuilder &builder;
  LoopBuilder &loops;
  Specializer constants;
  const std::vector<AttentionTiles> &all;
  AttentionOp op;
  Type f32;
  ScalarMath m;
  Lanes lanes;
  std::optional<AttentionKeys> limits;
  Dim queries, keys;
  /// In vectors: of a query or key, of a value, of a row of a tile, and of a thread's columns.
  int64_t depth, width, stride, ownColumns;
  Dim blockQueries, blockKeys, ownQueries, ownKeys;
  /// For each of the thread's queries: its keys' scores, the largest of all so far, the sum of its
  /// keys' weights, and the weighted sums of its columns.
  Registers scores, largest, weightSums, totals;
  /// The values take the place of the keys.
  Value queryTile, tile, weights, exchanged;
  Dim firstQuery, firstRow, part;
};

} // namespace

void emitAttention(ShaderBuilder &builder, const LoweringSpec &lowering) {
  AttentionShader(builder, attentionTilesOf(builder, lowering)).emit();
}

} // namespace tinsmith::vulkan
