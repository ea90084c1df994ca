// Brings a GEMM's operands into shared memory, a round's share of the sum at a time.
#pragma once

#include "Accumulators.h"

namespace tinsmith::vulkan {

/// Where a workgroup's tile lies in the result.
struct TileOrigin {
  /// Of a row and a vector of columns within the tile, moved to the nearest that exists.
  Dim rowAt(const Dim &inTile) const { return builder.clamped(row + inTile, operands.rows); }
  Dim vectorAt(const Dim &inTile) const {
    return builder.clamped(vector + inTile, operands.vectors);
  }

  /// How far a matrix that is loaded from the operand moves up from a row of the tile, so as to end
  /// within it.
  Dim overhangAt(const Dim &inTile, int64_t matrixRows) const {
    return named(builder.loops, max(row + inTile + matrixRows - operands.rows, 0));
  }

  ShaderBuilder &builder;
  const GemmOperands &operands;
  Dim batchIndex, row, vector;
};

/// A worker's place in its workgroup. Its accumulators alternate with those of the others.
struct Worker {
  Dim slice, row, column;
};

/// The left tile is `[rows][quads]`. The right one follows, as `[quads][4][vectors]`, or as
/// `[columns][quads]` for column-major matrices. A thread brings one quad of several lines of each.
class Staging {
public:
  /// The place of each of its quads.
  using Round = llvm::function_ref<SumStep(const Dim &quad)>;

  /// With `leftMatrices`, each worker keeps its own of those in registers, and there is no left
  /// tile.
  Staging(Specializer &constants, const TileOrigin &origin, const TileShape<Dim> &tile,
          const Worker &worker, mlir::Value array, const LeftMatrices *leftMatrices, Round any);

  /// Starts the loads of a round, into registers.
  void request(Round round);
  /// Puts what was requested into shared memory.
  void publish(Round round);
  /// Adds a worker's share of what was published. `zero` is added to the addresses.
  void multiply(Accumulators &sums, const Dim &zero = 0);

private:
  /// One operand's part in this.
  struct Side {
    /// The thread's quad, and its first line. The others are `stride` apart.
    Dim quad, firstLine;
    /// Of the tile, and of the thread.
    Dim lines, count;
    std::optional<Fetcher> fetcher;
  };

  void assign(Side &side, const Dim &lines, bool quadsAreNeighbours);
  /// A line of the right tile, as a vector of columns and one of its four.
  Shape splitRhsLine(const Dim &line) const;
  Dim rhsPosition(const Dim &quad, const Dim &vector, const Dim &oneOfFour) const;
  void publish(Side &side, Round round, llvm::function_ref<Dim(const Dim &)> positionOfLine,
               const Dim &start);
  void requestMatrices(Round round);

  ShaderBuilder &builder;
  kernels::LoopBuilder &loops;
  Specializer &constants;
  const TileOrigin &origin;
  const TileShape<Dim> &tile;
  const Worker &worker;
  mlir::Value array;
  const LeftMatrices *leftMatrices;
  /// In shared memory. The spare places follow the right tile.
  Dim stride, lhsStride, rhsStride, rhsStart, spareStart;
  Side lhs, rhs;
  /// A worker's quads of a round make so many steps.
  Dim steps;
  /// The left matrices, as `[steps][tall]`.
  Registers requested, published;
};

} // namespace tinsmith::vulkan
