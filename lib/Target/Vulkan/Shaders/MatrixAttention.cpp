// Attention whose two products are made by cooperative matrices.
//
// A workgroup has a few queries, and walks the keys in blocks. Its subgroups divide the matrices of
// each product among them, and leave the results in shared memory, since no thread knows which
// elements of a matrix it holds. There eight threads share a query's online softmax.
#include "AttentionKeys.h"
#include "AttentionTiles.h"
#include "CooperativeMatrices.h"
#include "Generators.h"
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// The weights are at most 1. So much larger, the small ones are still normal numbers in f16.
constexpr double kWeightScale = 1 << 14;

class MatrixAttentionShader {
public:
  MatrixAttentionShader(ShaderBuilder &builder, const Choices<AttentionTiles> &choices)
      : builder(builder), b(builder.b), loops(builder.loops), constants(builder, choices),
        all(choices.plans), op(cast<AttentionOp>(builder.kernel.getAnchor())), m(b, b.getF32Type()),
        lanes(Lanes::full(kLanes)), shape(*builder.variant.matrices),
        queries(shapeOf(op).end()[-2]), depth(all.front().depth), width(all.front().width),
        headStride(all.front().headStride()),
        blockQueries(constants.constant(all, &AttentionTiles::queries)),
        blockKeys(constants.constant(all, &AttentionTiles::keys)),
        weightStride(constants.constant(all, &AttentionTiles::weightStride)),
        sumStride(constants.constant(all, &AttentionTiles::sumStride)), thread(constants.thread) {}

  void emit() {
    builder.useMatrices();
    Type halves = lanes.typeOf(b.getF16Type());
    auto shared = [&](Type element, auto length) {
      return constants.shared(element, constants.constant(all, length));
    };
    queryTile = shared(halves, &AttentionTiles::queryLength);
    keyTile = shared(halves, &AttentionTiles::keyLength);
    weightTile = shared(halves, &AttentionTiles::weightLength);
    sumTile = shared(lanes.typeOf(b.getF32Type()), &AttentionTiles::sumLength);
    exchanged = shared(b.getF32Type(), &AttentionTiles::exchangeLength);
    forEachQueryBlock(constants, op, blockQueries, [&](const Shape &head, const Dim &first) {
      firstQuery = first;
      limits.emplace(builder, op, head);
      subgroup = loops.bind(builder.builtIn(spirv::BuiltIn::SubgroupId), constants.mostThreads);
      row = named(loops, floorDiv(thread, kThreadsPerQuery));
      part = loops.bind(loops.value(mod(thread, kThreadsPerQuery)), kThreadsPerQuery);
      emitGroup();
    });
    constants.finish();
  }

private:
  /// The lines past the end are zeros: an infinity there, times its weight of 0, would be NaN.
  Value halvesAt(Value tensor, bool isQuery, const Dim &line, const Dim &vector) {
    Dim extent = isQuery ? queries : limits->count;
    Dim position = builder.clamped(line, extent), column = vector * kLanes + lanes.variable;
    Shape index = isQuery ? limits->inQueries(position, column) : limits->inKeys(position, column);
    Value x = m.cast(builder.emitter.element(tensor, index, lanes), b.getF16Type());
    Value exists = loops.within(line, extent);
    return exists ? arith::SelectOp::create(b, exists, x, builder.zeros(x.getType())) : x;
  }

  void stage(Value array, Value tensor, const Dim &first, const Dim &count) {
    constants.shareOut(count, depth, [&](const Dim &line, const Dim &vector) {
      builder.set(array, line * headStride + vector,
                  halvesAt(tensor, array == queryTile, first + line, vector));
    });
  }

  /// They are transposed, since a matrix whose terms are not neighbours is read one by one.
  void stageValues(const Dim &firstKey) {
    constants.shareOut(
        named(loops, floorDiv(blockKeys, kLanes)), width, [&](const Dim &quad, const Dim &vector) {
          Values square;
          for (int64_t key = 0; key < kLanes; ++key)
            square.push_back(
                halvesAt(op.getValue(), false, firstKey + quad * kLanes + key, vector));
          for (int64_t column = 0; column < kLanes; ++column) {
            auto terms = llvm::map_to_vector(
                square, [&](Value x) -> Value { return vector::ExtractOp::create(b, x, column); });
            builder.set(keyTile, (vector * kLanes + column) * weightStride + quad,
                        spirv::CompositeConstructOp::create(b, square[0].getType(), terms));
          }
        });
  }

  /// Multiplies a tile with a row for each query by that of the keys or values, into `sumTile`.
  /// Both have this stride.
  void multiply(Value left, const Dim &stride, const Dim &terms, const Dim &columns) {
    Shape matrices{named(loops, floorDiv(blockQueries, shape.rows)),
                   named(loops, floorDiv(columns, shape.columns))};
    Dim subgroups = named(loops, floorDiv(constants.threads, shape.subgroup));
    unroll(loops, named(loops, ceilDiv(product(matrices), subgroups)), [&](const Dim &turn) {
      loops.ifLess(turn * subgroups + subgroup, product(matrices), [&] {
        Shape at = variablesFor(loops, turn * subgroups + subgroup, matrices);
        Dim top = at[0] * shape.rows, vector = at[1] * (shape.columns / kLanes);
        Registers sums(builder, 1);
        sums.set(
            0, spirv::CompositeConstructOp::create(b, matrixTypeOf(b, shape, MatrixUse::MatrixAcc),
                                                   builder.zeros(b.getF32Type())));
        unroll(loops, named(loops, floorDiv(terms, shape.depth)), [&](const Dim &step) {
          Dim quad = step * (shape.depth / kLanes);
          Value x = loadMatrix(builder, MatrixUse::MatrixA, left, top * stride + quad, stride);
          Value y = loadMatrix(builder, MatrixUse::MatrixB, keyTile,
                               vector * kLanes * stride + quad, stride, MatrixLayout::ColumnMajor);
          sums.set(0, spirv::KHRCooperativeMatrixMulAddOp::create(b, x, y, sums.get(0)));
        });
        storeMatrix(builder, sums.get(0), sumTile, top * sumStride + vector, sumStride);
      });
    });
    builder.barrier();
  }

  /// Of the values of a query's threads. A barrier must come between two of these.
  Value exchange(Value own, ShaderBuilder::Combine combine) {
    builder.set(exchanged, thread, own);
    builder.barrier();
    return combineParts(builder, exchanged, row, combine);
  }

  Value scoresOf(const Dim &firstKey, const Dim &vector) {
    Value products = builder.get(sumTile, row * sumStride + vector);
    Values scores;
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      Dim key = firstKey + vector * kLanes + lane;
      Value score = limits->scoreOf(vector::ExtractOp::create(b, products, lane), ownQuery,
                                    builder.clamped(key, limits->count), seen);
      Value exists = loops.within(key, limits->count);
      scores.push_back(exists ? m.select(exists, score, m.number(-INFINITY, score)) : score);
    }
    return spirv::CompositeConstructOp::create(b, products.getType(), scores);
  }

  /// `state` is the largest score so far, the sum of this thread's weights, and the weighted sums
  /// of its columns of the values.
  Values addBlock(const Dim &firstKey, ValueRange state) {
    stage(keyTile, op.getKey(), firstKey, blockKeys);
    builder.barrier();
    multiply(queryTile, headStride, kLanes * depth, blockKeys);
    stageValues(firstKey);

    auto larger = [&](Value x, Value y) { return m.select(m.less(x, y), y, x); };
    auto add = [&](Value x, Value y) { return m.add(x, y); };
    Dim ownVectors = named(loops, floorDiv(blockKeys, kLanes * kThreadsPerQuery));
    Registers scores(builder, kMostBlockKeys / (kLanes * kThreadsPerQuery)), running(builder, 1);
    running.set(0, state[0]);
    unroll(loops, ownVectors, [&](const Dim &i) {
      Value own = scoresOf(firstKey, i * kThreadsPerQuery + part), most = running.get(0);
      scores.set(i, own);
      for (int64_t lane = 0; lane < kLanes; ++lane)
        most = larger(most, vector::ExtractOp::create(b, own, lane));
      running.set(0, most);
    });
    Value largest = exchange(running.get(0), larger);
    Value shift = limits->shiftFor(largest);
    Value decay = softmaxTerm(b, m.sub(state[0], shift));
    running.set(0, m.mul(state[1], decay));
    unroll(loops, ownVectors, [&](const Dim &i) {
      Value weights = softmaxTerm(b, m.sub(scores.get(i), loops.splat(shift, lanes)));
      weights = m.mul(weights, m.number(kWeightScale, weights));
      Value sum = builder.combineLanes(weights, add);
      running.set(0, m.add(running.get(0), sum));
      builder.set(weightTile, row * weightStride + i * kThreadsPerQuery + part,
                  m.cast(weights, b.getF16Type()));
    });
    Values next{largest, running.get(0)};
    builder.barrier();

    multiply(weightTile, weightStride, blockKeys, kLanes * width);
    for (auto [i, total] : llvm::enumerate(state.drop_front(2))) {
      Dim vector = builder.clamped(int64_t(i) * kThreadsPerQuery + part, width);
      next.push_back(math::FmaOp::create(b, total, loops.splat(decay, lanes),
                                         builder.get(sumTile, row * sumStride + vector)));
    }
    return next;
  }

  void emitGroup() {
    stage(queryTile, op.getQuery(), firstQuery, blockQueries);
    Type f32 = b.getF32Type();
    Values state{m.identity(ReduceKind::Max, f32), builder.zeros(f32)};
    state.append(llvm::divideCeil(width, kThreadsPerQuery), builder.zeros(lanes.typeOf(f32)));
    ownQuery = builder.clamped(firstQuery + row, queries);
    seen = limits->seenBy(ownQuery);
    Interval needed = limits->neededBy(firstQuery, min(queries - firstQuery, blockQueries));
    state = loops.loop(0, ceilDiv(needed.end - needed.begin, blockKeys), limits->count, state,
                       [&](const Dim &block, ValueRange carried) {
                         return addBlock(needed.begin + block * blockKeys, carried);
                       });

    Value weights = exchange(state[1], [&](Value x, Value y) { return m.add(x, y); });
    for (auto [i, total] : llvm::enumerate(ArrayRef(state).drop_front(2))) {
      Value result = limits->resultOf(total, weights);
      Dim vector = part + int64_t(i) * kThreadsPerQuery;
      loops.ifLess(firstQuery + row, queries, [&] {
        loops.ifLess(vector, width, [&] {
          Shape index = limits->inQueries(ownQuery, vector * kLanes + lanes.variable);
          builder.emitter.finish(op, result, index, lanes);
        });
      });
    }
  }

  ShaderBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  Specializer constants;
  const std::vector<AttentionTiles> &all;
  AttentionOp op;
  ScalarMath m;
  Lanes lanes;
  Matrices shape;
  Dim queries;
  /// In vectors, as are the strides.
  int64_t depth, width, headStride;
  Dim blockQueries, blockKeys, weightStride, sumStride;
  std::optional<AttentionKeys> limits;
  /// The values take the place of the keys, and their weighted sums that of the scores.
  Value queryTile, keyTile, weightTile, sumTile, exchanged;
  Dim thread, firstQuery, subgroup, row, part, ownQuery;
  Interval seen;
};

} // namespace

void emitMatrixAttention(ShaderBuilder &builder, const LoweringSpec &lowering) {
  MatrixAttentionShader(builder, attentionTilesOf(builder, lowering)).emit();
}

} // namespace tinsmith::vulkan
