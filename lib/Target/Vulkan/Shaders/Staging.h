// Brings a contraction's operands into shared memory, a round's share of the sum at a time.
#pragma once

#include "ShaderBuilder.h"
#include "Tiling.h"

namespace tinsmith::vulkan {

/// Where a workgroup's tile lies in the result.
struct TileOrigin {
  Dim batchIndex, row, column;
};

/// The left tile is `[rows][quads]`, and the right one `[words][columns / 4]`, in vectors of four
/// words. Words past the sum's end are zeros. The right operand's 8-bit integers are signed.
class Staging {
public:
  Staging(ShaderBuilder &builder, const kernels::Contraction &problem, const Tiling &tile,
          mlir::Type word);

  /// A thread's share of a round, in registers, so that it can be asked for one round early.
  Values fetch(const TileOrigin &origin, const Dim &thread, const Dim &round);
  void publish(const Dim &thread, mlir::ValueRange fetched);

  mlir::Value lhs, rhs;

private:
  struct Step {
    Shape tap;
    /// Within the tap.
    Dim quad;
    /// Null where it is certain.
    mlir::Value exists;
  };
  Step stepAt(const Dim &quad);
  using Reader = llvm::function_ref<mlir::Value(const Dim &k, const Lanes &)>;
  /// Vector `number` along the channels of a tap.
  mlir::Value alongDepth(const Step &step, const Dim &number, Reader read);
  mlir::Value fetchLhs(const Dim &item, const Dim &row, const Step &step);
  mlir::Value fetchRhs(const Dim &item, const Dim &columnVector, const Step &step, const Dim &word);
  mlir::Value asWords(mlir::Value floats);
  mlir::Value packBytes(llvm::function_ref<mlir::Value(int64_t)> bytes);
  int64_t lhsItems() const { return tile.rows() * tile.quadsPerRound(); }
  int64_t rhsItems() const { return tile.columns() * tile.quadsPerRound(); }

  ShaderBuilder &builder;
  kernels::LoopBuilder &loops;
  const kernels::Contraction &problem;
  const Tiling &tile;
  mlir::VectorType type;
};

} // namespace tinsmith::vulkan
