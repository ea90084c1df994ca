// What the method `matrix_gemm` asks of AMX and of SME2.
#pragma once

#include "KernelBuilder.h"
#include "MatrixInstructions.h"

namespace tinsmith::cpu {

/// It holds one block of the left operand's rows in the thread's scratch memory, in a layout of
/// its own. It is made outside the kernel's loops.
class MatrixUnit {
public:
  /// The address of a run of the block's row `slot`.
  using RunSource = llvm::function_ref<mlir::Value(const Dim &slot, llvm::ArrayRef<Dim> tap)>;

  /// A right operand of up to `kMatrixTile` columns, as `[step][column]`.
  struct Columns {
    mlir::Value words;
    /// Both are whole vectors.
    int64_t count, wordsPerStep;
  };

  virtual ~MatrixUnit() = default;
  /// How many rows to multiply at a time: a multiple of `kMatrixTile`.
  virtual int64_t rowsPerPass() const = 0;
  /// Takes a new block. Bytes that only fill a step up become zeros.
  virtual void takeRows(const Dim &count, RunSource source) = 0;
  /// Stores one pass's products as rows of `kMatrixTile` words. It may write further rows, up to a
  /// multiple of `kMatrixTile`.
  virtual void multiply(const Dim &firstSlot, const Dim &count, const Columns &columns,
                        mlir::Value accumulators) = 0;
  /// Follows the kernel's loops.
  virtual void release() {}
};

std::unique_ptr<MatrixUnit> createAmxUnit(KernelBuilder &builder,
                                          const MatrixInstruction &instruction, const Runs &runs,
                                          int64_t blockRows);
std::unique_ptr<MatrixUnit> createSmeUnit(KernelBuilder &builder,
                                          const MatrixInstruction &instruction, const Runs &runs,
                                          int64_t blockRows);

} // namespace tinsmith::cpu
