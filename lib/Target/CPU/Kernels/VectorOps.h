// Operations on vectors that the generators and the instructions' emitters share.
#pragma once

#include "mlir/IR/Builders.h"

namespace tinsmith::cpu {

int64_t lanesOf(mlir::Value vector);
int64_t bitsOf(mlir::Value vector);
/// The same bits, as integers of `width` bits.
mlir::Value inElementsOf(mlir::ImplicitLocOpBuilder &b, int64_t width, mlir::Value vector);
/// `name` follows "llvm.".
mlir::Value intrinsic(mlir::ImplicitLocOpBuilder &b, const llvm::Twine &name, mlir::Type result,
                      mlir::ValueRange arguments);
/// `count` lanes from `first` on. Those past the vector's end are undefined.
mlir::Value lanesFrom(mlir::ImplicitLocOpBuilder &b, mlir::Value vector, int64_t first,
                      int64_t count);
/// The lanes of all vectors in turn. Their number is a power of two.
mlir::Value joinVectors(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<mlir::Value> vectors);
/// Applies an instruction that takes from `fewest` to `most` lanes to scalars, or to vectors whose
/// length is any power of two.
mlir::Value inPieces(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange operands, int64_t fewest,
                     int64_t most, llvm::function_ref<mlir::Value(mlir::ValueRange)> apply);

/// Takes each of `n` vectors as a row of `n` equal pieces, and transposes that square.
llvm::SmallVector<mlir::Value> transposePieces(mlir::ImplicitLocOpBuilder &b,
                                               llvm::ArrayRef<mlir::Value> vectors);
/// Half as many lanes, each the sum of two that are side by side.
mlir::Value addNeighbours(mlir::ImplicitLocOpBuilder &b, mlir::Value vector);
/// The even or the odd bytes of a vector of words, each extended to 16 bits.
mlir::Value alternateBytes(mlir::ImplicitLocOpBuilder &b, mlir::Value words, bool odd,
                           bool isSigned);
/// Adds two vectors of words, as pairs of int16.
mlir::Value addInt16Pairs(mlir::ImplicitLocOpBuilder &b, mlir::Value x, mlir::Value y);
/// Looks a vector of bytes up in a table of 256, with AVX-512 VBMI.
mlir::Value permuteBytes(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<int8_t> table,
                         mlir::Value indices);
/// The same on AArch64.
mlir::Value lookUpWithTbl(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<int8_t> table,
                          mlir::Value indices);

} // namespace tinsmith::cpu
