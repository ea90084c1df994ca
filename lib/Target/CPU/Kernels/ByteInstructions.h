// The operations on narrow numbers that need a processor's own instructions.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "mlir/IR/Builders.h"

namespace tinsmith::cpu {

/// Adds to each i32 of `sums` the products of the two signed halves of `x` and of `y`.
mlir::Value addHalfProducts(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Value sums,
                            mlir::Value x, mlir::Value y);
/// The same where `x` fits 16 bits and the upper halves of `y` are zeros.
mlir::Value addLowerHalfProducts(mlir::ImplicitLocOpBuilder &b, const Target &target,
                                 mlir::Value sums, mlir::Value x, mlir::Value y);
/// Adds to each i32 of `sums` the products of four unsigned and four signed bytes, or where the
/// target `multipliesSignedBytes`, of signed ones alone. Nothing saturates.
mlir::Value addByteProducts(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Value sums,
                            mlir::Value unsignedBytes, mlir::Value signedBytes);
/// Adds to each of 16 floats the products of the two bfloat16 in the words of `x` and of `y`.
mlir::Value addBrainProducts(mlir::ImplicitLocOpBuilder &b, mlir::Value sums, mlir::Value x,
                             mlir::Value y);
/// Rounds a vector of floats to the bits of the target's precision.
mlir::Value toShortFloats(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Value floats);
/// Half as many lanes, each the sum of two that are side by side.
mlir::Value addNeighbours(mlir::ImplicitLocOpBuilder &b, mlir::Value vector);
/// Looks a vector of bytes up in a table of 256, with AVX-512 VBMI.
mlir::Value permuteBytes(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<int8_t> table,
                         mlir::Value indices);

/// The even or the odd bytes of a vector of words, each extended to 16 bits.
mlir::Value alternateBytes(mlir::ImplicitLocOpBuilder &b, mlir::Value words, bool odd,
                           bool isSigned);

/// Adds two vectors of words, as pairs of 16-bit halves.
mlir::Value addHalves(mlir::ImplicitLocOpBuilder &b, mlir::Value x, mlir::Value y);

} // namespace tinsmith::cpu
