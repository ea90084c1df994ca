// Imports one node into a module that exists already. Failures throw `Refusal`.
#pragma once

#include "tinsmith/Conversion/ONNX/Nodes.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/StringMap.h"

namespace tinsmith {

/// Nothing for an attribute without a value, such as a reference to a function's.
std::optional<OnnxValue> readOnnxValue(const onnx::AttributeProto &attribute,
                                       mlir::MLIRContext *context);

/// The local functions and the opsets of the model that a module came from, as far as they are
/// known.
onnx::ModelProto definitionsOf(mlir::ModuleOp module);

/// Adds the ops of `node` to `block`, and the functions that they call to its module. `values` has
/// the tensors that the node names, whose producers must be valid. After a failure the caller must
/// erase what was added.
llvm::SmallVector<mlir::Value> importSingleNode(const onnx::NodeProto &node,
                                                onnx::ModelProto definitions,
                                                const llvm::StringMap<mlir::Value> &values,
                                                mlir::Block &block, mlir::Location location);

} // namespace tinsmith
