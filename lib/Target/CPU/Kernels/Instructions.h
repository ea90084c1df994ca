// The table of multiply-accumulate instructions, from which every GEMM's inner loop is made.
#pragma once

#include "Emitters.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::cpu {

enum class NumberKind { F32, F16, BF16, U4, U8, S8, S16, S32 };

/// How the left operand, which is f32 or uint8 in memory, reaches an instruction.
enum class LhsForm {
  /// It is read where it lies, a 32-bit word at a time.
  InPlace,
  /// Each thread first converts a block of rows, with all of their taps; see PackedRows.h.
  Packed,
  /// In place, for an instruction on int16: a step splits both operands into even and odd bytes.
  Split,
  /// For an instruction on int16, at half the multiplications; see PairedRows.h.
  Paired,
  /// In place, for an instruction that could saturate; see ExcessWeights.h.
  Bounded
};

/// What a register tile of `rows` times `vectors` accumulators costs.
struct TileModel {
  int64_t (*registers)(int64_t rows, int64_t vectors);
  /// Of one step.
  double (*cycles)(int64_t rows, int64_t vectors);
};

/// Adds an M x K matrix times a K x N one to a vector of accumulators, so N is its lanes over M.
/// With an M of 1, the left operand is one word in every lane. Otherwise it is M rows in turn, the
/// right one N columns in turn, and the accumulators are M rows in turn.
struct Instruction {
  llvm::StringLiteral name;

  /// Where it exists. Of the features, any one will do. The runtime must be able to test them.
  std::optional<Target::Family> family;
  std::array<llvm::StringRef, 2> features;
  /// A feature with which a later row is faster.
  llvm::StringRef unless;
  /// 0 for vectors of any length.
  int64_t vectorBytes = 0;

  NumberKind lhs, rhs, accumulator;
  int64_t m = 1, k = 1;
  LhsForm form = LhsForm::InPlace;
  /// Whether the left operand may be any lane of a register, which saves its broadcast.
  bool takesLane = false;
  TileModel model;
  Emitter *emit;

  bool existsOn(const Target &target) const;
  /// Whether it multiplies int8 weights as they are stored.
  bool isInteger() const { return rhs == NumberKind::S8; }
  /// Weights are packed so, with the `k` elements of a step together.
  tin::PackFormat packing() const;
  /// The 32-bit words that one step reads of a row, or of a column.
  int64_t wordsPerStep() const { return isInteger() ? k / 4 : (k + 1) / 2; }
  bool copiesLhs() const { return form == LhsForm::Packed || form == LhsForm::Paired; }
  /// One step, on operands as they are in memory.
  mlir::Value accumulate(mlir::ImplicitLocOpBuilder &b, const Target &target,
                         mlir::Value accumulator, mlir::Value lhs, mlir::Value rhs) const;
};

/// Of those with the same kinds of numbers, the faster come first.
llvm::ArrayRef<Instruction> allInstructions();
/// Null if there is none.
const Instruction *instructionNamed(llvm::StringRef name);

} // namespace tinsmith::cpu
