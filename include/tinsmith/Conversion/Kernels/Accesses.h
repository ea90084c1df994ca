// Where a kernel reads and writes, worked out without emitting any code.
#pragma once

#include "tinsmith/Conversion/Kernels/IndexMaps.h"

namespace tinsmith::kernels {

/// Positions count elements. `tensor` is always a value of the kernel's body.
class Accesses {
public:
  explicit Accesses(tin::KernelOp kernel);

  struct Address {
    unsigned operand;
    Dim position;
  };
  /// Where an element lies, if only views separate the tensor from an operand.
  std::optional<Address> addressOf(mlir::Value tensor, llvm::ArrayRef<Dim> index) const;
  /// Where the kernel stores what follows from an element.
  Dim resultPosition(mlir::Value tensor, llvm::ArrayRef<Dim> index) const;
  /// What the ops after an element read from the operands that are as large as the tensor.
  llvm::SmallVector<Address> streamsAfter(mlir::Value tensor, llvm::ArrayRef<Dim> index) const;
  /// Visits what an element is computed from. Stops at anchors and gathers.
  void forEachRead(mlir::Value tensor, llvm::ArrayRef<Dim> index,
                   llvm::function_ref<void(const Element &)> visit) const;
  /// Makes an operand, or else the result, a ring that holds `count` rows of one image.
  void keepRows(std::optional<unsigned> operand, int64_t count);

  mutable tin::KernelOp kernel;

protected:
  struct Layout {
    Shape strides;
    int64_t ringRows = 0;

    Dim position(llvm::ArrayRef<Dim> index) const;
  };

  /// The ops that depend on `tensor`, in order.
  llvm::SmallVector<mlir::Operation *> opsAfter(mlir::Value tensor) const;

  llvm::SmallVector<Layout> operandLayouts;
  Layout resultLayout;
};

} // namespace tinsmith::kernels
