// Attention with an online softmax: a block of queries meets the keys a block at a time.
//
// The scores are transposed, with a lane for each query. So the softmax needs no reduction across
// lanes, and keys and values are read where they lie.
#include "Generators.h"
#include "RegisterTile.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

class AttentionKernel {
public:
  AttentionKernel(KernelBuilder &builder, AttentionOp op, const LoweringSpec &lowering)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), op(op),
        instruction(*instructionNamed(lowering.instruction)), tileKeys(lowering.tile[0]),
        blockQueries(lowering.tile[1]), tileColumns(lowering.tile[2]), blockKeys(lowering.block),
        real(builder.b.getF32Type()), m(builder.b, real),
        lanes(Lanes::full(builder.target.floatLanes())), batch(shapeOf(op)),
        columns(*batch.pop_back_val().constant()), queries(batch.pop_back_val()),
        keys(shapeOf(op.getKey())[batch.size()]), depth(shapeOf(op.getKey()).back()),
        resultStride(llvm::alignTo(columns, lanes.count)) {}

  void emit() {
    int64_t width = blockQueries, vectors = width / lanes.count;
    queryPanel = builder.scratch(4 * depth * width);
    scores = builder.scratch(4 * blockKeys * width);
    factors = builder.scratch(4 * width);
    results = builder.scratch(4 * width * resultStride);
    // The queries after the last whole block go a vector at a time.
    Dim whole = floorDiv(queries, width), rest = queries - whole * width;
    Shape units{product(batch), whole + ceilDiv(rest, lanes.count)};
    builder.parallelFor(
        product(units), builder.typical(keys * (depth + columns)), [&](const Dim &unit) {
          Shape at = delinearize(unit, units);
          head = delinearize(at[0], batch);
          loops.ifLess(
              at[1], whole, [&] { emitBlock({at[1] * width, vectors, lanes}); },
              [&] {
                Dim first =
                    loops.bind(loops.value(whole * width + (at[1] - whole) * lanes.count), queries);
                Dim count =
                    provablyAtMost(rest, lanes.count) ? rest : min(queries - first, lanes.count);
                emitBlock({first, 1, Lanes::partial(lanes.count, count)});
              });
        });
  }

private:
  struct Queries {
    Dim first;
    int64_t vectors;
    Lanes active;

    Dim in(int64_t vector) const { return first + vector * active.count + active.variable; }
    Dim count() const { return active.active * vectors; }
    /// In a buffer with a row of vectors for each key or feature.
    Dim position(const Dim &row, int64_t vector = 0) const {
      return (row * vectors + vector) * active.count;
    }
  };

  Value read(Value tensor, const Dim &row, const Dim &column, const Lanes &active = {}) {
    Shape index = head;
    index.append({row, column});
    return emitter.element(tensor, index, active);
  }

  Value constant(double value) {
    return loops.splat(m.number(value, m.identity(ReduceKind::Sum, real)), lanes);
  }

  Values rowOf(Value buffer, const Queries &block, const Dim &row) {
    return llvm::map_to_vector(llvm::seq(block.vectors), [&](int64_t vector) {
      return builder.load(buffer, block.position(row, vector), real, lanes);
    });
  }

  void emitBlock(const Queries &block) {
    loops.loop(depth, [&](const Dim &feature) {
      for (int64_t vector = 0; vector < block.vectors; ++vector) {
        Value x = read(op.getQuery(), block.in(vector), feature, block.active);
        builder.store(m.mul(x, constant(op.getScale().convertToDouble())), queryPanel,
                      block.position(feature, vector), lanes);
      }
    });
    loops.loop(ceilDiv(block.count(), kAttentionResultRows) *
                   (kAttentionResultRows * resultStride / lanes.count),
               [&](const Dim &i) { builder.store(constant(0), results, i * lanes.count, lanes); });

    // The largest scores so far, and then the sums of the weights.
    Values state(block.vectors, constant(-INFINITY));
    state.append(block.vectors, constant(0));
    Dim rounds = ceilDiv(keys, blockKeys);
    state = loops.loop(0, rounds, rounds, state, [&](const Dim &round, ValueRange before) {
      Dim first = round * blockKeys, count = min(keys - first, blockKeys);
      score(block, first, count);
      Values after = weigh(block, first, count, before);
      int64_t width = tileColumns;
      Dim whole = columns / width;
      loops.loop(whole,
                 [&](const Dim &panel) { addValues(block, first, count, panel * width, width); });
      if (columns % width)
        addValues(block, first, count, whole * width, columns % width);
      return after;
    });
    finish(block, ArrayRef(state).drop_front(block.vectors));
  }

  void score(const Queries &block, const Dim &first, const Dim &count) {
    loops.loop(ceilDiv(count, tileKeys), [&](const Dim &group) {
      Shape rows;
      for (int64_t i = 0; i < tileKeys; ++i)
        rows.push_back(loops.bind(loops.value(min(first + group * tileKeys + i, keys - 1)), keys));
      RegisterTile tile{builder, instruction, tileKeys,
                        [&](int64_t row, const Dim &k) { return read(op.getKey(), rows[row], k); },
                        [&](const Dim &k) { return rowOf(queryPanel, block, k); }};
      for (auto [i, sum] : llvm::enumerate(tile.addSteps(depth, tile.zeros(block.vectors))))
        builder.store(sum, scores, block.position(group * tileKeys, int64_t(i)), lanes);
    });
  }

  /// Turns the scores into weights, and leaves the factors for what has been summed before.
  Values weigh(const Queries &block, const Dim &first, const Dim &count, ValueRange before) {
    ValueRange earlier = before.take_front(block.vectors);
    Values largest = loops.loop(0, count, blockKeys, earlier, [&](const Dim &key, ValueRange most) {
      Values row = rowOf(scores, block, key);
      for (auto [vector, x, top] : llvm::enumerate(row, most)) {
        if (op.getMask()) {
          x = m.add(x, read(op.getMask(), block.in(int64_t(vector)), first + key, block.active));
          builder.store(x, scores, block.position(key, int64_t(vector)), lanes);
        }
        // A NaN spoils the sum, so the maximum may pass over it.
        x = m.select(m.less(top, x), x, top);
      }
      return row;
    });
    Values shifts, sums;
    for (auto [vector, top] : llvm::enumerate(largest)) {
      // Later keys may be the first that the mask lets through.
      shifts.push_back(m.select(m.equal(top, constant(-INFINITY)), constant(0), top));
      Value factor = softmaxTerm(m.b, m.sub(earlier[vector], shifts.back()));
      builder.store(factor, factors, block.position(0, int64_t(vector)), lanes);
      sums.push_back(m.mul(before[block.vectors + vector], factor));
    }
    largest.append(loops.loop(0, count, blockKeys, sums, [&](const Dim &key, ValueRange totals) {
      Values row = rowOf(scores, block, key);
      for (auto [vector, x, shift, total] : llvm::enumerate(row, shifts, totals)) {
        x = softmaxTerm(m.b, m.sub(x, shift));
        builder.store(x, scores, block.position(key, int64_t(vector)), lanes);
        x = m.add(total, x);
      }
      return row;
    }));
    return largest;
  }

  void addValues(const Queries &block, const Dim &first, const Dim &count, const Dim &column,
                 int64_t width) {
    int64_t vectors = llvm::divideCeil(width, lanes.count);
    loops.loop(ceilDiv(block.count(), kAttentionResultRows), [&](const Dim &group) {
      Dim query = group * kAttentionResultRows;
      auto place = [&](int64_t i) {
        return (query + i / vectors) * resultStride + column + i % vectors * lanes.count;
      };
      RegisterTile tile{builder, instruction, kAttentionResultRows,
                        [&](int64_t row, const Dim &key) {
                          return builder.load(scores, block.position(key) + query + row, real, {});
                        },
                        [&](const Dim &key) {
                          return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
                            Lanes active = Lanes::partial(
                                lanes.count, std::min(width - vector * lanes.count, lanes.count));
                            return read(op.getValue(), first + key,
                                        column + vector * lanes.count + active.variable, active);
                          });
                        }};
      Values sums = llvm::map_to_vector(llvm::seq(kAttentionResultRows * vectors), [&](int64_t i) {
        Value factor = loops.splat(builder.load(factors, query + i / vectors, real, {}), lanes);
        return m.mul(builder.load(results, place(i), real, lanes), factor);
      });
      for (auto [i, sum] : llvm::enumerate(tile.addSteps(count, sums)))
        builder.store(sum, results, place(int64_t(i)), lanes);
    });
  }

  void finish(const Queries &block, ArrayRef<Value> sums) {
    for (auto [vector, sum] : llvm::enumerate(sums))
      builder.store(sum, factors, block.position(0, int64_t(vector)), lanes);
    loops.loop(block.count(), [&](const Dim &query) {
      Value sum = builder.load(factors, query, real, {}), inverse = m.div(m.number(1, sum), sum);
      // Without any key, the result is an empty sum.
      Value counts = op.getZeroNans() ? m.less(m.number(0, sum), sum) : loops.less(0, keys);
      loops.vectorLoop(columns, lanes.count, [&](const Dim &column, const Lanes &active) {
        Value x = builder.load(results, query * resultStride + active.at(column, 0), real,
                               Lanes::full(active.count));
        x = m.select(counts, m.mul(x, loops.splat(inverse, active)), m.number(0, x));
        Shape index = head;
        index.append({block.first + query, column});
        emitter.finish(op, x, index, active);
      });
    });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  AttentionOp op;
  const Instruction &instruction;
  /// The scores' register tile is keys by queries, and the result's a few queries by columns.
  int64_t tileKeys, blockQueries, tileColumns, blockKeys;
  Type real;
  ScalarMath m;
  Lanes lanes;
  Shape batch, head;
  int64_t columns;
  Dim queries, keys, depth;
  int64_t resultStride;
  /// In scratch memory.
  Value queryPanel, scores, factors, results;
};

} // namespace

bool fitsAttentionKernel(AttentionOp op) {
  return !elementTypeOf(op).isF64() && shapeOf(op).back().isConstant() &&
         shapeOf(op.getKey()).back().isConstant();
}

void emitAttention(KernelBuilder &builder, const LoweringSpec &lowering) {
  AttentionKernel(builder, cast<AttentionOp>(builder.kernel.getAnchor()), lowering).emit();
}

} // namespace tinsmith::cpu
