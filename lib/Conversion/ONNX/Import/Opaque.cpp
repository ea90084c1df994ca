// Carries along the nodes and weights that tin cannot express.
#include "Opaque.h"

#include "GraphImporter.h"
#include "NarrowTypes.h"

#include "onnx/shape_inference/implementation.h"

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

/// ONNX's inference allocates by counts that it does not check, such as the length of a shape.
bool isTooLargeToInfer(int64_t count) { return !llvm::isInt<22>(count); }

/// Whether ONNX's inference could crash on this attribute, whose range it does not check.
bool isUnchecked(const onnx::NodeProto &node, const onnx::AttributeProto &attribute) {
  if (attribute.name() == "blocksize" || attribute.name() == "batch_dims")
    return !llvm::isUInt<16>(attribute.i());
  if (node.op_type() == "LayerNormalization" && node.output_size() > 1 &&
      attribute.name() == "axis")
    return attribute.i() != -1 && !llvm::isUInt<16>(attribute.i());
  return attribute.name() != "value_int" && isTooLargeToInfer(attribute.i());
}

void checkSafeToInfer(int64_t extent) {
  expect(extent >= 0 && !isTooLargeToInfer(extent), "an extent may be out of range");
}

void checkSafeToInfer(const onnx::TensorProto &tensor) {
  for (int64_t extent : tensor.dims())
    checkSafeToInfer(extent);
}

void prepareToInfer(onnx::GraphProto &graph, const Opsets &opsets);

/// ONNX's inference also trusts a node to fit its schema.
void prepareToInfer(Nodes &nodes, const Opsets &opsets) {
  for (onnx::NodeProto &node : nodes) {
    if (const onnx::OpSchema *schema = findSchema(node, opsets); schema && !schema->Deprecated())
      schema->Verify(node);
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      expect(!isUnchecked(node, attribute), "an attribute may be out of range");
      checkSafeToInfer(attribute.t());
      if (attribute.has_g())
        prepareToInfer(*attribute.mutable_g(), opsets);
    }
  }
}

/// It would take an extent of -1 for a number.
void prepareToInfer(onnx::GraphProto &graph, const Opsets &opsets) {
  for (auto *infos : {graph.mutable_input(), graph.mutable_value_info(), graph.mutable_output()})
    for (onnx::ValueInfoProto &info : *infos) {
      if (!info.type().tensor_type().has_shape())
        continue;
      onnx::TypeProto::Tensor &type = *info.mutable_type()->mutable_tensor_type();
      for (onnx::TensorShapeProto::Dimension &dim : *type.mutable_shape()->mutable_dim()) {
        if (dim.dim_value() < 0)
          dim.clear_dim_value();
        checkSafeToInfer(dim.dim_value());
      }
    }
  for (const onnx::TensorProto &tensor : graph.initializer())
    checkSafeToInfer(tensor);
  prepareToInfer(*graph.mutable_node(), opsets);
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

void inferTypesAfresh(Model &model) {
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  llvm::StringSet<> custom;
  for (const onnx::NodeProto &node : graph.node())
    if (!findSchema(node, model.opsets) && !model.findFunction(node))
      custom.insert_range(node.output());
  for (auto *infos : {graph.mutable_value_info(), graph.mutable_output()})
    for (onnx::ValueInfoProto &info : *infos)
      if (!custom.contains(info.name()) && info.type().has_tensor_type())
        info.mutable_type()->mutable_tensor_type()->clear_shape();
  try {
    prepareToInfer(graph, model.opsets);
    for (onnx::FunctionProto &function : *model.proto.mutable_functions())
      prepareToInfer(*function.mutable_node(), model.opsets);
    onnx::shape_inference::InferShapes(model.proto);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // What could not be inferred stays unranked.
  }
}

Value GraphImporter::importWeight(onnx::TensorProto &tensor) {
  Location nowhere = builder.getUnknownLoc();
  if (Type narrow = findNarrowType(tensor.data_type(), builder.getContext());
      narrow && !staysExportable()) {
    GraphBuilder graph(builder, nowhere);
    return withElementType(graph, graph.constant(readNarrow(tensor, *this)), narrow);
  }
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
