// Rewrites the nodes that are carried along for another opset. Failures throw `Refusal`.
#pragma once

#include "Schemas.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::exporter {

/// A graph that computes at opset `to` what the node computed at `from`. It has the node's names
/// for its inputs, outputs and captured values, and may add initializers.
onnx::GraphProto nodeAtOpset(tin::OpaqueOp op, int64_t from, int64_t to);
void moveToOpset(onnx::FunctionProto &function, int64_t to);

onnx::NodeProto parseNode(tin::OpaqueOp op);
/// The names that the node has for the op's operands: its inputs, and then what it captures.
std::vector<std::string> operandNames(tin::OpaqueOp op, const onnx::NodeProto &node);

} // namespace tinsmith::exporter
