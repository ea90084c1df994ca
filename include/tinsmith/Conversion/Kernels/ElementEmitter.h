// The generic lowering: code for any element of any tensor inside a kernel.
#pragma once

#include "tinsmith/Conversion/Kernels/Accesses.h"
#include "tinsmith/Conversion/Kernels/LoopBuilder.h"

namespace tinsmith::kernels {

/// How a device reaches a kernel's operands and result. Positions count elements.
class Memory {
public:
  virtual ~Memory() = default;
  /// Loads the active lanes from consecutive elements.
  virtual mlir::Value load(unsigned operand, const Dim &position, mlir::Type element,
                           const Lanes &lanes) = 0;
  /// Stores the active lanes to consecutive elements of the result.
  virtual void store(mlir::Value value, const Dim &position, const Lanes &lanes) = 0;
  /// The entries of a table of 256 bytes. Null leaves it to the op's own scalar body.
  virtual mlir::Value lookUp(llvm::ArrayRef<int8_t> table, mlir::Value indices) { return {}; }
  /// Whether loading whole vectors and shuffling them beats loading single elements.
  virtual bool prefersShuffles() const { return true; }
  /// Makes the kernel fail, once it is done.
  virtual void reportIndexOutOfRange() = 0;
  /// An elementwise op in the device's own instructions. Null leaves it to its scalar body.
  virtual mlir::Value applyNatively(mlir::Operation *op, mlir::ValueRange operands) { return {}; }
};

/// The type that holds an element in generated code. 16-bit floats travel as their bits, since
/// most devices can do nothing with them but convert.
mlir::Type carrierType(mlir::Type element);

/// Evaluates a kernel's ops at an index. Tuned generators use it too: for their operands, and for
/// all that follows their anchor.
class ElementEmitter : public Accesses {
public:
  ElementEmitter(tin::KernelOp kernel, LoopBuilder &loops, Memory &memory);

  /// What has been evaluated in the current block, so that a value with two users is emitted once.
  using Known = llvm::DenseMap<mlir::Value, std::pair<Shape, mlir::Value>>;

  mlir::Value element(mlir::Value tensor, llvm::ArrayRef<Dim> index, const Lanes &lanes);
  mlir::Value element(mlir::Value tensor, llvm::ArrayRef<Dim> index, const Lanes &lanes,
                      Known &known);
  /// Runs the ops from `tensor` to the kernel's result on one of its elements, and stores that.
  void finish(mlir::Value tensor, mlir::Value value, llvm::ArrayRef<Dim> index, const Lanes &lanes);

  /// Builds a vector from one scalar evaluation for each lane.
  mlir::Value laneByLane(mlir::Value tensor, llvm::ArrayRef<Dim> index, const Lanes &lanes);

  LoopBuilder &loops;

private:
  mlir::Value evaluate(mlir::Operation *op, llvm::ArrayRef<Dim> index, const Lanes &lanes,
                       Known &known);
  mlir::Value applyBody(tin::ElementwiseOp op, mlir::ValueRange operands, const Lanes &lanes);
  mlir::Value read(mlir::Value tensor, const Address &address, const Lanes &lanes);
  mlir::Value readEvery(int64_t stride, const Address &address, mlir::Type carrier,
                        const Lanes &lanes);
  void write(mlir::Value value, const Dim &position, const Lanes &lanes);
  mlir::Value number(const Dim &value, mlir::Value tensor);
  mlir::Value numbers(tin::IotaOp op, llvm::ArrayRef<Dim> index, const Lanes &lanes);
  mlir::Value extent(tin::ExtentsOp op, llvm::ArrayRef<Dim> index);
  mlir::Value concatenated(tin::ConcatOp op, mlir::ValueRange parts, Shape index,
                           const Lanes &lanes);
  mlir::Value padded(tin::PadOp op, llvm::ArrayRef<Dim> index, const Lanes &lanes);
  mlir::Value gathered(mlir::Operation *op, int64_t axis, llvm::ArrayRef<Dim> index,
                       const Lanes &lanes);

  Memory &memory;
  mlir::ImplicitLocOpBuilder &b;
};

/// An element of a reduce, arg_reduce, matmul, attention, conv or pool, by a plain loop over what
/// it combines.
mlir::Value emitReduction(ElementEmitter &emitter, mlir::Operation *anchor,
                          llvm::ArrayRef<Dim> index, const Lanes &lanes);
/// Computes and stores the line of a scan that goes through `index`.
void emitScan(ElementEmitter &emitter, tin::ScanOp scan, Shape index, const Lanes &lanes);
/// A total divided by the number of elements in it.
mlir::Value emitMean(LoopBuilder &loops, mlir::Value total, const Dim &count, mlir::Type element,
                     const Lanes &lanes);

} // namespace tinsmith::kernels
