// What is written in the domain ai.onnx.ml: trees, and the labels and maps of outputs.
#pragma once

#include "Writer.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::exporter {

/// Turns a function's result into the strings or the maps that its attributes, which may be null,
/// say it stands for. Declares such an output's type in `graph`.
Tensor writeLabels(Writer &w, const Tensor &result, mlir::DictionaryAttr attributes,
                   const std::string &name, onnx::GraphProto &graph);
/// The opset that the model has for that domain, or else the oldest that holds the function's
/// trees.
int64_t chooseMlOpset(const onnx::ModelProto &model, mlir::func::FuncOp function);
/// Imports it, if the model needs it and does not yet.
void declareMlOpset(onnx::ModelProto &model, int64_t opset);

} // namespace tinsmith::exporter
