// Attention with an online softmax: a block of rows meets the keys that it sees a block at a time.
//
// The scores are transposed, with a lane for each row. So the softmax needs no reduction across
// lanes, and keys and values of f32 are read where they lie.
#include "AttentionRows.h"
#include "Generators.h"
#include "RegisterTile.h"
#include "Transposition.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Conversion/Kernels/SeenKeys.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

class AttentionKernel : AttentionRows {
public:
  AttentionKernel(KernelBuilder &builder, const LoweringSpec &lowering)
      : AttentionRows(builder), instruction(*instructionNamed(lowering.instruction)),
        tileKeys(lowering.tile[0]), blockRows(lowering.tile[1]), tileColumns(lowering.tile[2]),
        blockKeys(lowering.block) {}

  void emit() {
    int64_t width = blockRows, vectors = width / lanes.count;
    queryPanel = builder.scratch(4 * paddedDepth * width);
    scores = builder.scratch(4 * blockKeys * width);
    factors = builder.scratch(4 * width);
    results = builder.scratch(4 * width * std::max(paddedColumns, paddedDepth));
    if (hasKeyLimits(op)) {
      begins = builder.scratch(4 * width);
      ends = builder.scratch(4 * width);
    }
    if (!isInMemory(op.getKey()))
      convertedKeys = builder.scratch(4 * tileKeys * paddedDepth);
    if (!isInMemory(op.getValue()))
      convertedValues = builder.scratch(4 * blockKeys * paddedColumns);
    // The rows after the last whole block go a vector at a time.
    Dim whole = floorDiv(rows, width), rest = rows - whole * width;
    Shape units{product(items), whole + ceilDiv(rest, lanes.count)};
    builder.parallelFor(
        product(units), builder.typical(keys * (depth + columns)), [&](const Dim &unit) {
          Shape at = delinearize(unit, units);
          enterItem(at[0]);
          Dim block = op.getCausal() ? fromBothEnds(at[1], units[1]) : at[1];
          loops.ifLess(
              block, whole, [&] { emitBlock({block * width, vectors, lanes}); },
              [&] {
                Dim first =
                    loops.bind(loops.value(whole * width + (block - whole) * lanes.count), rows);
                Dim count =
                    provablyAtMost(rest, lanes.count) ? rest : min(rows - first, lanes.count);
                emitBlock({first, 1, Lanes::partial(lanes.count, count)});
              });
        });
  }

private:
  struct Rows {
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

  bool isInMemory(Value tensor) const {
    return emitter.addressOf(tensor, indexVariables(shapeOf(tensor))).has_value();
  }

  /// Takes the last, the first, the last but one and so on. So each thread's run of causal blocks
  /// has as much work as another's.
  Dim fromBothEnds(const Dim &step, const Dim &count) {
    Dim pair = floorDiv(step, 2), isSecond = step - 2 * pair;
    return loops.bind(loops.value(count - 1 - pair + isSecond * (2 * pair + 1 - count)), count);
  }

  Values rowOf(Value buffer, const Rows &block, const Dim &row) {
    return llvm::map_to_vector(llvm::seq(block.vectors), [&](int64_t vector) {
      return builder.load(buffer, block.position(row, vector), real, lanes);
    });
  }

  void packQueries(const Rows &block) {
    stageRows(block.first, block.vectors * lanes.count, results, begins, ends);
    loops.loop(block.vectors, [&](const Dim &vector) {
      loops.loop(paddedDepth / lanes.count, [&](const Dim &square) {
        Dim feature = square * lanes.count;
        Values byRow = llvm::map_to_vector(llvm::seq(lanes.count), [&](int64_t i) {
          return builder.load(results, (vector * lanes.count + i) * paddedDepth + feature, real,
                              lanes);
        });
        for (auto [i, x] : llvm::enumerate(transposeSquare(m.b, byRow)))
          builder.store(x, queryPanel, block.position(feature + int64_t(i)) + vector * lanes.count,
                        lanes);
      });
    });
  }

  /// Puts a row of the keys or values into a buffer of f32.
  void convertRow(Value tensor, const Dim &key, Value buffer, const Dim &position) {
    int64_t width = *shapeOf(tensor).back().constant();
    for (int64_t column = 0; column < width; column += lanes.count) {
      Lanes active = lanesAt(column, width);
      builder.store(readKey(tensor, key, column + active.variable, active), buffer,
                    position + column, lanes);
    }
  }

  void emitBlock(const Rows &block) {
    packQueries(block);
    loops.loop(ceilDiv(block.count(), kAttentionResultRows) *
                   (kAttentionResultRows * paddedColumns / lanes.count),
               [&](const Dim &i) { builder.store(constant(0), results, i * lanes.count, lanes); });

    // The largest scores so far, and then the sums of the weights.
    Values state(block.vectors, constant(-INFINITY));
    state.append(block.vectors, constant(0));
    Visit visit = keysFor(block.first, block.count());
    Dim rounds = ceilDiv(visit.keys.end - visit.keys.begin, blockKeys);
    state = loops.loop(0, rounds, rounds, state, [&](const Dim &round, ValueRange before) {
      Dim first = visit.keys.begin + round * blockKeys;
      Dim count = min(visit.keys.end - first, blockKeys);
      score(block, first, count);
      Values after = weigh(block, first, count, before);
      if (convertedValues)
        loops.loop(count, [&](const Dim &key) {
          convertRow(op.getValue(), first + key, convertedValues, key * paddedColumns);
        });
      auto addPanel = [&](const Dim &column, int64_t width) {
        addValues(block, {first, first + count}, visit.takesHidden, column, width);
      };
      Dim whole = columns / tileColumns;
      loops.loop(whole, [&](const Dim &panel) { addPanel(panel * tileColumns, tileColumns); });
      if (columns % tileColumns)
        addPanel(whole * tileColumns, columns % tileColumns);
      return after;
    });
    finish(block, ArrayRef(state).drop_front(block.vectors));
  }

  void score(const Rows &block, const Dim &first, const Dim &count) {
    loops.loop(ceilDiv(count, tileKeys), [&](const Dim &tileNumber) {
      Dim start = tileNumber * tileKeys;
      Shape tiled;
      for (int64_t i = 0; i < tileKeys; ++i) {
        tiled.push_back(loops.bind(loops.value(first + min(start + i, count - 1)), keys));
        if (convertedKeys)
          convertRow(op.getKey(), tiled.back(), convertedKeys, i * paddedDepth);
      }
      auto feature = [&](int64_t i, const Dim &k) {
        return convertedKeys ? builder.load(convertedKeys, i * paddedDepth + k, real, {})
                             : readKey(op.getKey(), tiled[i], k, {});
      };
      RegisterTile tile{builder, instruction, tileKeys, feature,
                        [&](const Dim &k) { return rowOf(queryPanel, block, k); }};
      for (auto [i, sum] : llvm::enumerate(tile.addSteps(depth, tile.zeros(block.vectors))))
        builder.store(sum, scores, block.position(start, int64_t(i)), lanes);
    });
  }

  Value masked(const Rows &block, int64_t vector, const Dim &key, Value score) {
    Value mask = op.getMask()
                     ? emitter.element(op.getMask(), rowIndex(block.in(vector), key), block.active)
                     : Value();
    auto limit = [&](Value buffer) {
      return builder.load(buffer, block.position(0, vector), word, lanes);
    };
    return emitMaskedScore(m.b, op, score, mask, isSeen(splatKey(key), limit, begins, ends));
  }

  /// Turns the scores into weights, and leaves the factors for what has been summed before.
  Values weigh(const Rows &block, const Dim &first, const Dim &count, ValueRange before) {
    ValueRange earlier = before.take_front(block.vectors);
    Values largest = loops.loop(0, count, blockKeys, earlier, [&](const Dim &key, ValueRange most) {
      Values row = rowOf(scores, block, key);
      for (auto [vector, x, top] : llvm::enumerate(row, most)) {
        if (op.getMask() || hasKeyLimits(op)) {
          x = masked(block, int64_t(vector), first + key, x);
          builder.store(x, scores, block.position(key, int64_t(vector)), lanes);
        }
        x = larger(top, x);
      }
      return row;
    });
    Values shifts, sums;
    for (auto [vector, top] : llvm::enumerate(largest)) {
      shifts.push_back(shiftFor(top));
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

  /// How many of a block's keys have a weight for the rows up to `last`.
  Dim keysUpTo(const Dim &last, const Interval &block, Value takesHidden) {
    if (!op.getCausal())
      return block.end - block.begin;
    Value end = arith::ExtUIOp::create(m.b, loops.indexType, builder.load(ends, last, word, {}));
    if (takesHidden)
      end = m.select(takesHidden, loops.value(keys), end);
    Dim count = min(loops.bind(end, keys + 1), block.end) - block.begin;
    return loops.bind(loops.value(max(count, 0)), blockKeys + 1);
  }

  void addValues(const Rows &block, const Interval &weighted, Value takesHidden, const Dim &column,
                 int64_t width) {
    int64_t vectors = llvm::divideCeil(width, lanes.count);
    auto valuesOf = [&](const Dim &key) {
      return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
        Dim start = column + vector * lanes.count;
        Lanes active = lanesAt(vector * lanes.count, width);
        return convertedValues
                   ? builder.load(convertedValues, key * paddedColumns + start, real, lanes)
                   : readKey(op.getValue(), weighted.begin + key, start + active.variable, active);
      });
    };
    loops.loop(ceilDiv(block.count(), kAttentionResultRows), [&](const Dim &tileNumber) {
      Dim first = tileNumber * kAttentionResultRows;
      auto place = [&](int64_t i) {
        return (first + i / vectors) * paddedColumns + column + i % vectors * lanes.count;
      };
      RegisterTile tile{builder, instruction, kAttentionResultRows,
                        [&](int64_t row, const Dim &key) {
                          return builder.load(scores, block.position(key) + first + row, real, {});
                        },
                        valuesOf};
      Values sums = llvm::map_to_vector(llvm::seq(kAttentionResultRows * vectors), [&](int64_t i) {
        Value factor = loops.splat(builder.load(factors, first + i / vectors, real, {}), lanes);
        return m.mul(builder.load(results, place(i), real, lanes), factor);
      });
      Dim count = keysUpTo(first + kAttentionResultRows - 1, weighted, takesHidden);
      for (auto [i, sum] : llvm::enumerate(tile.addSteps(count, sums)))
        builder.store(sum, results, place(int64_t(i)), lanes);
    });
  }

  void finish(const Rows &block, ArrayRef<Value> sums) {
    for (auto [vector, sum] : llvm::enumerate(sums))
      builder.store(sum, factors, block.position(0, int64_t(vector)), lanes);
    loops.loop(block.count(), [&](const Dim &row) {
      finishRow(block.first + row, builder.load(factors, row, real, {}),
                [&](const Dim &column, const Lanes &all) {
                  return builder.load(results, row * paddedColumns + column, real, all);
                });
    });
  }

  const Instruction &instruction;
  /// The scores' register tile is keys by rows, and the result's a few rows by columns.
  int64_t tileKeys, blockRows, tileColumns, blockKeys;
  /// In scratch memory. Those that the op does not need are null.
  Value queryPanel, scores, factors, results, begins, ends, convertedKeys, convertedValues;
};

} // namespace

void emitAttention(KernelBuilder &builder, const LoweringSpec &lowering) {
  AttentionKernel(builder, lowering).emit();
}

} // namespace tinsmith::cpu
