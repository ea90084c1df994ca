// Matmul, and convolution as an implicit GEMM: tiles in shared memory, accumulators in registers.
//
// 8-bit integers are multiplied as they are stored. With zero points a and b, and n terms:
//   sum (x - a)(w - b) = sum xw - a sum w - b (sum x - n a)
#include "Generators.h"
#include "Staging.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// A round's sums in f16 that reach this may have overflowed on the way.
constexpr double kSuspectF16 = 1 << 15;
constexpr int32_t kFourOnes = 0x01010101;

class GemmShader {
public:
  GemmShader(ShaderBuilder &builder, const Contraction &problem, const LoweringSpec &lowering)
      : builder(builder), b(builder.b), loops(builder.loops), problem(problem),
        lanes(Lanes::full(kLanes)), sum(elementTypeOf(problem.result)), m(b, sum),
        inF16(roundsToF16(lowering.instruction)), hasDotProducts(lowering.instruction == kSuDot),
        needsColumnSums(problem.isInteger() && uniformValue(problem.lhsZeroPoint) != 0.0),
        tile(Tiling::of(lowering, builder.variant)),
        staging(builder, problem, tile, inF16 ? b.getF16Type() : sum) {}

  void emit() {
    if (tile.usesMatrices())
      builder.useMatrices();
    Shape groups{problem.batch, ceilDiv(problem.rows, tile.rows()),
                 ceilDiv(problem.columns, tile.columns())};
    builder.forEachWorkgroup(
        product(groups), tile.threads(), [&](const Dim &group, const Dim &thread) {
          Shape at = variablesFor(group, groups);
          origin = {at[0], at[1] * tile.rows(), at[2] * tile.columns()};
          Shape workers{tile.slices, tile.down, tile.across};
          at = variablesFor(
              tile.usesMatrices()
                  ? loops.bind(builder.builtIn(spirv::BuiltIn::SubgroupId), product(workers))
                  : thread,
              workers);
          std::tie(slice, firstRow, firstColumn) =
              std::tuple(at[0], at[1] * tile.workerRows, at[2] * tile.workerColumns);
          finish(thread, accumulate(thread));
        });
  }

private:
  Shape variablesFor(const Dim &position, ArrayRef<Dim> extents) {
    Shape index = delinearize(position, extents);
    for (auto [coordinate, extent] : llvm::zip_equal(index, extents))
      coordinate = loops.bind(loops.value(coordinate), extent);
    return index;
  }

  Values accumulate(const Dim &thread) {
    Values state = startAccumulators();
    size_t count = state.size();
    state.append(staging.fetch(origin, thread, 0));
    Dim rounds = ceilDiv(product(problem.taps) * quadsPerTap(problem), tile.quadsPerRound());
    state = loops.loop(0, rounds, rounds, state, [&](const Dim &round, ValueRange carried) {
      Values accumulators(carried.take_front(count)), fetched(carried.drop_front(count));
      staging.publish(thread, fetched);
      builder.barrier();
      if (rounds != 1)
        fetched = loops.branch(
            loops.less(round + 1, rounds), ValueRange(fetched).getTypes(),
            [&] { return staging.fetch(origin, thread, round + 1); }, [&] { return fetched; });
      accumulators = tile.usesMatrices()   ? addMatrices(accumulators)
                     : problem.isInteger() ? addInt8(accumulators)
                     : inF16               ? addF16(accumulators)
                                           : addFloats(accumulators);
      builder.barrier();
      accumulators.append(fetched);
      return accumulators;
    });
    state.truncate(count);
    return state;
  }

  /// One for each matrix, or else for each row. Integers add the sums of the columns and rows.
  Values startAccumulators() {
    if (tile.usesMatrices()) {
      const Matrices &shape = *builder.variant.matrices;
      Value zero = spirv::CompositeConstructOp::create(
          b, matrixType(spirv::CooperativeMatrixUseKHR::MatrixAcc), builder.zeros(sum));
      return Values(tile.workerRows / shape.rows * tile.workerColumns / shape.columns, zero);
    }
    Values accumulators(tile.workerRows + needsColumnSums, builder.zeros(lanes.typeOf(sum)));
    accumulators.append(problem.needsRowSums() ? tile.workerRows : 0, builder.zeros(sum));
    return accumulators;
  }

  Value lane(Value vector, int64_t i) { return vector::ExtractOp::create(b, vector, i); }

  /// Calls `add` with a word of a row and the four words of columns that it multiplies.
  void forEachProduct(function_ref<void(int64_t row, Value left, Value right)> add) {
    for (int64_t i = 0; i < tile.quads; ++i) {
      Dim quad = slice * tile.quads + i;
      Values right;
      for (int64_t word = 0; word < kLanes; ++word)
        right.push_back(builder.get(staging.rhs, (quad * kLanes + word) * tile.rhsStride() +
                                                     floorDiv(firstColumn, kLanes)));
      for (int64_t row = 0; row < tile.workerRows; ++row) {
        Value left = builder.get(staging.lhs, (firstRow + row) * tile.lhsStride() + quad);
        for (int64_t word = 0; word < kLanes; ++word)
          add(row, lane(left, word), right[word]);
      }
    }
  }

  /// Computes in the type of `sums`.
  Values addFloats(Values accumulators) {
    ScalarMath words(b, inF16 ? b.getF16Type() : sum);
    Type type = cast<VectorType>(accumulators[0].getType()).getElementType();
    forEachProduct([&](int64_t row, Value left, Value right) {
      left = loops.splat(words.cast(left, type), lanes);
      accumulators[row] = math::FmaOp::create(b, left, words.cast(right, type), accumulators[row]);
    });
    return accumulators;
  }

  /// A round is summed in f16 and then added in f32. One that may have overflowed is done again.
  Values addF16(Values accumulators) {
    ScalarMath f16(b, b.getF16Type());
    Values partial =
        addFloats(Values(accumulators.size(), builder.zeros(lanes.typeOf(b.getF16Type()))));
    Value size = f16.abs(partial[0]);
    for (Value part : llvm::drop_begin(partial))
      size = f16.add(size, f16.abs(part));
    size = builder.combineLanes(size, [&](Value x, Value y) { return f16.add(x, y); });
    auto keep = [&] {
      Values totals;
      for (auto [total, part] : llvm::zip_equal(accumulators, partial))
        totals.push_back(m.add(total, f16.cast(part, sum)));
      return totals;
    };
    return loops.branch(f16.less(size, f16.number(kSuspectF16, size)),
                        ValueRange(accumulators).getTypes(), keep,
                        [&] { return addFloats(accumulators); });
  }

  /// Of four uint8 and four int8.
  Value dot(Value left, Value right) {
    if (hasDotProducts) {
      builder.require("integer_dot_product");
      auto format = b.getAttr<spirv::PackedVectorFormatAttr>(
          spirv::PackedVectorFormat::PackedVectorFormat4x8Bit);
      return spirv::SUDotOp::create(b, sum, right, left, format);
    }
    Value total = builder.zeros(sum), eight = loops.value(8);
    for (int64_t shift = 0; shift < 32; shift += 8) {
      Value x = spirv::BitFieldUExtractOp::create(b, left, loops.value(shift), eight);
      total = m.add(
          total, m.mul(x, spirv::BitFieldSExtractOp::create(b, right, loops.value(shift), eight)));
    }
    return total;
  }

  Values addInt8(Values accumulators) {
    Value ones = loops.value(kFourOnes);
    auto addDots = [&](Value &total, Value left, Value right) {
      Values dots;
      for (int64_t i = 0; i < kLanes; ++i)
        dots.push_back(dot(left, lane(right, i)));
      total = m.add(total, spirv::CompositeConstructOp::create(b, total.getType(), dots));
    };
    forEachProduct([&](int64_t row, Value left, Value right) {
      addDots(accumulators[row], left, right);
      if (needsColumnSums && row == 0)
        addDots(accumulators[tile.workerRows], ones, right);
      if (problem.needsRowSums()) {
        Value &total = accumulators[tile.workerRows + needsColumnSums + row];
        total = m.add(total, dot(left, ones));
      }
    });
    return accumulators;
  }

  Type matrixType(spirv::CooperativeMatrixUseKHR use) {
    using Use = spirv::CooperativeMatrixUseKHR;
    const Matrices &shape = *builder.variant.matrices;
    return spirv::CooperativeMatrixType::get(use == Use::MatrixAcc ? sum : b.getF16Type(),
                                             use == Use::MatrixB ? shape.depth : shape.rows,
                                             use == Use::MatrixA ? shape.depth : shape.columns,
                                             spirv::Scope::Subgroup, use);
  }

  spirv::MemoryAccessAttr visibleToWorkgroup() {
    return b.getAttr<spirv::MemoryAccessAttr>(spirv::MemoryAccess::NonPrivatePointer);
  }

  Values addMatrices(Values accumulators) {
    using Use = spirv::CooperativeMatrixUseKHR;
    const Matrices &shape = *builder.variant.matrices;
    auto load = [&](Use use, Value array, const Dim &row, const Dim &column,
                    int64_t stride) -> Value {
      Value start = builder.pointerTo(array, row * stride + floorDiv(column, kLanes));
      return spirv::KHRCooperativeMatrixLoadOp::create(
          b, matrixType(use), start, spirv::CooperativeMatrixLayoutKHR::RowMajor,
          loops.value(stride), visibleToWorkgroup(), nullptr);
    };
    for (int64_t step = 0; step < kLanes * tile.quads; step += shape.depth) {
      Dim k = slice * kLanes * tile.quads + step;
      Values right;
      for (int64_t column = 0; column < tile.workerColumns; column += shape.columns)
        right.push_back(load(Use::MatrixB, staging.rhs, k, firstColumn + column, tile.rhsStride()));
      Value *total = accumulators.begin();
      for (int64_t row = 0; row < tile.workerRows; row += shape.rows) {
        Value left = load(Use::MatrixA, staging.lhs, firstRow + row, k, tile.lhsStride());
        for (Value matrix : right) {
          *total = spirv::KHRCooperativeMatrixMulAddOp::create(b, left, matrix, *total);
          ++total;
        }
      }
    }
    return accumulators;
  }

  /// Takes the zero points out of a worker's sums. The term that is no sum goes to the first slice.
  void centre(Values &accumulators) {
    Shape tap(problem.taps.size(), 0);
    Dim vector = builder.clamped(floorDiv(origin.column + firstColumn, kLanes),
                                 ceilDiv(problem.columns, kLanes));
    Lanes active = builder.lanesOf(vector, problem.columns);
    Type stored = elementTypeOf(problem.rhs);
    Shape index = problem.rhsIndex(origin.batchIndex, tap, 0, vector * kLanes + active.variable);
    Value right = ScalarMath(b, stored).cast(
        builder.emitter.element(problem.rhsZeroPoint, index, active), sum);
    right = m.sub(right, m.number(stored.isUnsignedInteger() ? 128 : 0, right));
    Value terms = loops.value(product(problem.taps) * problem.depth * (1 - min(slice, 1)));
    for (int64_t row = 0; row < tile.workerRows; ++row) {
      index = problem.lhsIndex(origin.batchIndex,
                               builder.clamped(origin.row + firstRow + row, problem.rows), tap, 0);
      Value left =
          arith::ExtUIOp::create(b, sum, builder.emitter.element(problem.lhsZeroPoint, index, {}));
      if (needsColumnSums)
        accumulators[row] = m.sub(accumulators[row],
                                  m.mul(loops.splat(left, lanes), accumulators[tile.workerRows]));
      if (problem.needsRowSums()) {
        Value centred =
            m.sub(accumulators[tile.workerRows + needsColumnSums + row], m.mul(terms, left));
        accumulators[row] = m.sub(accumulators[row], m.mul(loops.splat(centred, lanes), right));
      }
    }
    accumulators.truncate(tile.workerRows);
  }

  void finish(const Dim &thread, Values accumulators) {
    if (problem.isInteger())
      centre(accumulators);
    if (!tile.sumsThroughMemory()) {
      for (auto [row, total] : llvm::enumerate(accumulators))
        store(total, firstRow + int64_t(row), floorDiv(firstColumn, kLanes));
      return;
    }
    int64_t stride = tile.columns() / kLanes, vectors = tile.rows() * stride;
    Value partial = builder.shared(lanes.typeOf(sum), tile.slices * vectors);
    int64_t rowStep = tile.usesMatrices() ? builder.variant.matrices->rows : 1;
    int64_t columnStep = tile.usesMatrices() ? builder.variant.matrices->columns : kLanes;
    for (auto [i, total] : llvm::enumerate(accumulators)) {
      int64_t perRow = tile.workerColumns / columnStep;
      Dim position = slice * vectors + (firstRow + i / perRow * rowStep) * stride +
                     floorDiv(firstColumn + i % perRow * columnStep, kLanes);
      if (tile.usesMatrices())
        spirv::KHRCooperativeMatrixStoreOp::create(b, builder.pointerTo(partial, position), total,
                                                   spirv::CooperativeMatrixLayoutKHR::RowMajor,
                                                   loops.value(stride), visibleToWorkgroup(),
                                                   nullptr);
      else
        builder.set(partial, position, total);
    }
    builder.barrier();
    loops.loop(llvm::divideCeil(vectors, tile.threads()), [&](const Dim &round) {
      Dim item = round * tile.threads() + thread;
      loops.ifLess(item, vectors, [&] {
        Value total = builder.get(partial, item);
        for (int64_t other = 1; other < tile.slices; ++other)
          total = m.add(total, builder.get(partial, other * vectors + item));
        store(total, floorDiv(item, stride), mod(item, stride));
      });
    });
  }

  void store(Value total, const Dim &rowInTile, const Dim &vectorInTile) {
    Dim vectors = ceilDiv(problem.columns, kLanes);
    Dim row = origin.row + rowInTile, vector = floorDiv(origin.column, kLanes) + vectorInTile;
    loops.ifLess(row, problem.rows, [&] {
      loops.ifLess(vector, vectors, [&] {
        row = loops.bind(loops.value(row), problem.rows);
        vector = loops.bind(loops.value(vector), vectors);
        Lanes active = builder.lanesOf(vector, problem.columns);
        Dim column = vector * kLanes + active.variable;
        if (problem.bias)
          total =
              m.add(total, builder.emitter.element(
                               problem.bias, origin.batchIndex * problem.columns + column, active));
        builder.emitter.finish(problem.result, total,
                               problem.resultIndex(origin.batchIndex, row, column), active);
      });
    });
  }

  ShaderBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  const Contraction &problem;
  Lanes lanes;
  Type sum;
  ScalarMath m;
  bool inF16, hasDotProducts, needsColumnSums;
  Tiling tile;
  Staging staging;
  TileOrigin origin;
  /// Of this worker, within the tile.
  Dim slice, firstRow, firstColumn;
};

} // namespace

bool fitsGemmShader(Operation *anchor) {
  std::optional<Contraction> problem = anchor ? Contraction::of(anchor) : std::nullopt;
  return problem && product(shapeOf(problem->lhs)) != 0;
}

void emitGemm(ShaderBuilder &builder, const LoweringSpec &lowering) {
  GemmShader(builder, *Contraction::of(builder.kernel.getAnchor()), lowering).emit();
}

} // namespace tinsmith::vulkan
