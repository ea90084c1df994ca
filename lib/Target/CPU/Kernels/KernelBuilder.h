// The function of one kernel: its arguments, its memory and its division into tasks.
#pragma once

#include "Packing.h"

#include "tinsmith/Conversion/Kernels/ElementEmitter.h"
#include "tinsmith/Target/CPU/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::cpu {

using kernels::Interval;
using kernels::Lanes;
using kernels::Values;
using tin::Dim;
using tin::Shape;

/// One 64-bit slot of the arguments that a launch passes.
struct Argument {
  enum class Kind { Host, Result, Operand, Zeros, Symbol };
  Kind kind;
  /// The operand's position, or the bytes of zeros.
  int64_t number = 0;
  /// For a constant operand that is read in another order than it has.
  std::optional<Packing> packing;
  std::string symbol;

  bool operator==(const Argument &) const = default;
};

/// A generated `tin_abi_kernel`, and how to launch it.
struct KernelCode {
  std::string symbol;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The first is the host, for the math functions that it lends.
  std::vector<Argument> arguments;
  Dim tasks;
  Dim scratchBytes;
  bool isTuned = false;
};

class KernelBuilder final : public kernels::Memory {
public:
  KernelBuilder(tin::KernelOp kernel, const Target &target, llvm::StringRef symbol);
  /// Ends the function.
  KernelCode finish(bool isTuned);

  /// The kernel's outermost loop, which threads share. `cost` is roughly the cycles of one unit.
  void parallelFor(const Dim &units, int64_t cost, llvm::function_ref<void(const Dim &)> body);

  mlir::Value resultPointer() { return argument({Argument::Kind::Result}); }
  mlir::Value operandPointer(unsigned operand);
  /// How to pack a tensor that is a strided view of a constant. The three parts of `index`
  /// are its variables; absent if it is no such view.
  struct PackedOperand {
    unsigned operand;
    Packing packing;
  };
  std::optional<PackedOperand> planPacking(mlir::Value tensor, llvm::ArrayRef<Dim> index,
                                           const Dim &batch, llvm::ArrayRef<Dim> steps,
                                           const Dim &column, int64_t panelWidth,
                                           Packing::Format format);
  mlir::Value packedPointer(const PackedOperand &packed);
  mlir::Value zeros(int64_t bytes);
  /// A new buffer in the calling thread's own memory.
  mlir::Value scratch(const Dim &bytes);

  mlir::Value advance(mlir::Value pointer, const Dim &elements, mlir::Type element);
  mlir::Value load(mlir::Value pointer, const Dim &position, mlir::Type element, const Lanes &lanes,
                   bool isInvariant = false);
  void store(mlir::Value value, mlir::Value pointer, const Dim &position, const Lanes &lanes);
  void prefetch(mlir::Value pointer, const Dim &bytes);
  mlir::Value multiplyAdd(mlir::Value x, mlir::Value y, mlir::Value sum);
  /// The reduction of a vector's lanes.
  mlir::Value combineLanes(mlir::Value vector,
                           llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine);

  mlir::Value load(unsigned operand, const Dim &position, mlir::Type element,
                   const Lanes &lanes) override;
  void store(mlir::Value value, const Dim &position, const Lanes &lanes) override;
  mlir::Value lookUp(llvm::ArrayRef<int8_t> table, mlir::Value indices) override;
  void reportIndexOutOfRange() override;

  tin::KernelOp kernel;
  const Target &target;
  mlir::ImplicitLocOpBuilder b;
  kernels::LoopBuilder loops;
  kernels::ElementEmitter emitter;

private:
  mlir::Value argument(const Argument &wanted);

  KernelCode code;
  mlir::Block *entry;
  mlir::Value status;
  Values argumentValues;
  std::map<const int8_t *, std::string> tables;
};

} // namespace tinsmith::cpu
