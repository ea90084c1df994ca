// The built-in operator of TFLite that each op is, with its version and its options.
#pragma once

#include "TfliteTypes.h"

#include "tinsmith/Target/NPU/IR/NpuOps.h"

namespace tinsmith::npu {

std::pair<tflite::Op, int> codeOf(Kind kind, Encoding input);
std::pair<tflite::Op, int> codeOf(mlir::Operation *op);
tflite::Activation activationOf(ops::ClampOp clamp);
std::pair<tflite::Kind, Offset<void>> optionsOf(FlatWriter &file, mlir::Operation *op,
                                                tflite::Activation activation);

} // namespace tinsmith::npu
