// Checks that a node holds nothing that its importer would ignore.
#pragma once

namespace onnx {
class NodeProto;
class OpSchema;
} // namespace onnx

namespace tinsmith::importer {

/// Refuses an unknown attribute, attribute value or input. Where ONNX has no `schema`, the node
/// must fit the importer's own list, so an operator that is missing there takes nothing.
void checkNode(const onnx::NodeProto &node, const onnx::OpSchema *schema);

} // namespace tinsmith::importer
