// Rewrites a shader's arithmetic into what every device computes alike.
#pragma once

#include "tinsmith/Target/Vulkan/Variant.h"

#include "mlir/IR/Operation.h"

namespace tinsmith::vulkan {

/// Afterwards, only ops with the flag `afn` are left to the device's own approximations.
void expandArithmetic(mlir::Operation *function, const Variant &variant);

/// Keeps a driver from fusing or regrouping the sums and products without the flag `contract`. It
/// could otherwise take `1 - x + 1e-10` for `1 - x`, and `x * 0` for 0.
void forbidContraction(mlir::Operation *function);

} // namespace tinsmith::vulkan
