// What a model says besides its nodes: signature, opsets, local functions and metadata.
#pragma once

#include "Assembly.h"

namespace tinsmith::exporter {

/// Starts from the imported model's header, where the module has kept it.
onnx::ModelProto readHeader(mlir::ModuleOp module);
/// Replaces the graph's inputs and outputs, keeping what the model declared of them.
void declarePorts(onnx::GraphProto &graph, llvm::ArrayRef<Port> inputs,
                  llvm::ArrayRef<Port> outputs);
/// Drops the functions that no node calls, and moves the others to the opset.
void declareOpset(onnx::ModelProto &model, int64_t opset);

} // namespace tinsmith::exporter
