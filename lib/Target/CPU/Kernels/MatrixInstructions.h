// The instructions of matrix units, whose accumulators are no vector registers: AMX and SME2.
#pragma once

#include "Gemm.h"

namespace tinsmith::cpu {

/// The rows and the columns of a matrix unit's accumulators: 2 x 2 tiles of 16 x 16.
constexpr int64_t kMatrixTile = 32;

/// Adds outer products to a tile of accumulators. A step takes one 32-bit word of each row and of
/// each column, as a vector instruction does, so the two can share their packed weights.
struct MatrixInstruction {
  enum class Unit { Amx, Sme };

  llvm::StringLiteral name;
  Unit unit;
  llvm::StringLiteral feature;
  /// The row of the vector instructions that has the same operands and packing.
  llvm::StringLiteral twinName;
  /// Of one step of 16 x 16 accumulators: on the unit, and with the best vector instruction.
  double cycles, vectorCycles;

  const Instruction &twin() const { return *instructionNamed(twinName); }
  llvm::StringRef unitName() const { return unit == Unit::Amx ? "amx" : "sme"; }
  bool existsOn(const Target &target) const;
  bool canCompute(const Gemm &gemm) const;
};

llvm::ArrayRef<MatrixInstruction> allMatrixInstructions();
/// Null if there is none.
const MatrixInstruction *matrixInstructionNamed(llvm::StringRef name);

bool isMatrixFeature(llvm::StringRef feature, Target::Family family);
/// Adds those that the processor `has`, and that its system and its precision let it use.
void addMatrixFeatures(Target &target, llvm::function_ref<bool(llvm::StringRef)> has);
Target withoutMatrixUnit(Target target);

/// The parts of a row of the left operand that are contiguous in memory.
struct Runs {
  /// The left operand is contiguous along the sum, and the depth is static.
  static Runs of(const Gemm &gemm, const MatrixInstruction &instruction);

  int64_t count() const { return *tin::product(taps).constant(); }
  int64_t stepsOfRow() const { return count() * steps; }

  /// Each starts a run.
  tin::Shape taps;
  /// Of one run.
  int64_t elements, steps;
};

} // namespace tinsmith::cpu
