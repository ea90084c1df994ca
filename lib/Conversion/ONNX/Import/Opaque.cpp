// Carries along the nodes and weights that tin cannot express.
#include "Opaque.h"

#include "GraphImporter.h"
#include "Labels.h"
#include "NarrowTypes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

bool isGiven(const std::string &name) { return !name.empty(); }

OpaqueOp createOpaque(OpBuilder &builder, Location location, onnx::NodeProto node,
                      ExternalData &external, ValueRange operands, TypeRange results) {
  external.embed(node);
  return OpaqueOp::create(builder, location, results, operands, canonicalDomain(node.domain()),
                          node.op_type(), node.SerializeAsString());
}

} // namespace

std::string serializeSkeleton(Model &model) {
  for (onnx::FunctionProto &function : *model.proto.mutable_functions())
    for (onnx::NodeProto &node : *function.mutable_node())
      model.external.embed(node);
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  onnx::GraphProto aside;
  auto swapContents = [&] {
    graph.mutable_node()->Swap(aside.mutable_node());
    graph.mutable_initializer()->Swap(aside.mutable_initializer());
    graph.mutable_value_info()->Swap(aside.mutable_value_info());
  };
  swapContents();
  std::string skeleton = model.proto.SerializeAsString();
  swapContents();
  return skeleton;
}

Value GraphImporter::importWeight(onnx::TensorProto &tensor) {
  Location nowhere = builder.getUnknownLoc();
  if (Type narrow = findNarrowType(tensor.data_type(), builder.getContext());
      narrow && !staysExportable()) {
    GraphBuilder graph(builder, nowhere);
    return withElementType(graph, graph.constant(readNarrow(tensor, *this)), narrow);
  }
  if (GraphBuilder graph(builder, nowhere);
      tensor.data_type() == onnx::TensorProto::STRING && !staysExportable())
    return importStrings(graph, tensor);
  if (!options.keepUnknownOps || findElementType(tensor.data_type(), builder.getContext())) {
    ElementsAttr weight = model.weight(tensor, builder.getContext());
    return ConstantOp::create(builder, nowhere, weight.getType(), weight);
  }
  onnx::NodeProto node;
  node.set_op_type("Constant");
  node.add_output(tensor.name());
  onnx::AttributeProto &value = *node.add_attribute();
  value.set_name("value");
  value.set_type(onnx::AttributeProto::TENSOR);
  *value.mutable_t() = tensor;
  return createOpaque(builder, nowhere, node, model.external, {}, builder.getNoneType())
      .getResult(0);
}

OpaqueOp GraphImporter::makeOpaque(const onnx::NodeProto &proto, Scope &scope, TypeRange types) {
  SmallVector<Value> operands;
  for (StringRef name : llvm::make_filter_range(proto.input(), isGiven))
    operands.push_back(lookUp(name, scope));
  llvm::SetVector<StringRef> captured = capturedNames(proto);
  for (StringRef name : captured)
    operands.push_back(lookUp(name, scope));
  OpaqueOp op = createOpaque(builder, location, proto, model.external, operands, types);
  if (!captured.empty())
    op->setAttr(kCapturesAttr, builder.getStrArrayAttr(captured.getArrayRef()));
  return op;
}

void GraphImporter::defineOutputs(const onnx::NodeProto &proto, OpaqueOp op, Scope &scope) {
  for (auto [name, result] :
       llvm::zip(llvm::make_filter_range(proto.output(), isGiven), op.getResults()))
    define(name, result, scope);
}

void GraphImporter::importOpaque(const onnx::NodeProto &proto, Scope &scope) {
  SmallVector<Type> types;
  for (StringRef name : llvm::make_filter_range(proto.output(), isGiven))
    types.push_back(signature.typeOf(
        *declaredTypes.try_emplace(name, &onnx::TypeProto::default_instance()).first->second,
        name));
  defineOutputs(proto, makeOpaque(proto, scope, types), scope);
}

bool GraphImporter::keepWhole(const onnx::NodeProto &proto, Scope &scope, Operation *previous,
                              const Results &results) {
  SmallVector<Type> types;
  bool isKnown = true;
  for (auto [name, result] : llvm::zip(proto.output(), results))
    if (isGiven(name)) {
      types.push_back(result.getType());
      isKnown &= result.getDefiningOp<ConstantOp>() || arithmetic.find(result);
    }
  // Later nodes may need the value to work out their shapes.
  if (isKnown)
    return false;
  Block *block = builder.getBlock();
  auto first = previous ? std::next(previous->getIterator()) : block->begin();
  auto ops = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first, block->end())));
  OpaqueOp whole = makeOpaque(proto, scope, types);
  if (!options.keepsWhole(whole, ops, model.opsets.lookup(""))) {
    whole.erase();
    return false;
  }
  defineOutputs(proto, whole, scope);
  return true;
}

} // namespace tinsmith::importer
