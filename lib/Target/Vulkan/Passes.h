// The passes that fit a graph to the GPU's shaders.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::vulkan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Target/Vulkan/Passes.h.inc"

} // namespace tinsmith::vulkan
