// The operations on narrow integers that need a processor's own instructions.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "mlir/IR/Builders.h"

namespace tinsmith::cpu {

/// Adds to each i32 of `sums` the products of the two signed halves of `x` and of `y`.
mlir::Value addHalfProducts(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Value sums,
                            mlir::Value x, mlir::Value y);
/// Adds to each i32 of `sums` the products of four unsigned and four signed bytes. Nothing
/// saturates.
mlir::Value addByteProducts(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Value sums,
                            mlir::Value unsignedBytes, mlir::Value signedBytes);
/// Looks a vector of bytes up in a table of 256, with AVX-512 VBMI.
mlir::Value permuteBytes(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<int8_t> table,
                         mlir::Value indices);

} // namespace tinsmith::cpu
