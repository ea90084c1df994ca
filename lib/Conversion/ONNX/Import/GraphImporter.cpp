// Builds the function `main` from a model's graph, node by node.
#include "GraphImporter.h"

#include "Operators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "onnx/defs/schema.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Deeper than this, functions surely call each other without end.
constexpr int kDeepestNesting = 64;

void checkElementTypes(const onnx::OpSchema &schema, ArrayRef<Value> inputs) {
  llvm::StringMap<std::string> bound;
  for (auto [i, input] : llvm::enumerate(inputs)) {
    if (!input || schema.inputs().empty())
      continue;
    const auto &parameter = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    std::string type = onnxTypeName(toOnnxType(elementTypeOf(input)));
    expect(
        parameter.GetTypes().contains(onnx::Utils::DataTypeUtils::ToType("tensor(" + type + ")")),
        "the input '", parameter.GetName(), "' cannot have the element type ", type);
    const std::string &first = bound.try_emplace(parameter.GetTypeStr(), type).first->second;
    expect(first == type || !parameter.GetIsHomogeneous(),
           "the inputs must have one element type, but have ", first, " and ", type);
  }
}

void checkOp(Operation *op) {
  for (Type type : op->getResultTypes())
    if (hasKnownShape(type))
      checkShape(shapeOf(type), "the result");
  std::string problem;
  ScopedDiagnosticHandler handler(op->getContext(), [&](Diagnostic &diagnostic) {
    problem = diagnostic.str();
    return success();
  });
  if (failed(op->getName().verifyInvariants(op)))
    refuse(problem);
}

DictionaryAttr nameAttribute(Builder &builder, StringRef name) {
  return builder.getDictionaryAttr(
      builder.getNamedAttr(TinDialect::kNameAttr, builder.getStringAttr(name)));
}

} // namespace

const onnx::OpSchema *findSchema(const onnx::NodeProto &node, const Opsets &opsets) {
  StringRef domain = canonicalDomain(node.domain());
  int opset = std::clamp<int64_t>(opsets.lookup(domain), 0, INT32_MAX);
  return onnx::OpSchemaRegistry::Schema(node.op_type(), opset, domain.str());
}

GraphImporter::GraphImporter(Model &model, const Signature &signature, const ImportOptions &options,
                             Facts &facts, Location modelLocation)
    : model(model), facts(facts), arithmetic(facts), builder(modelLocation.getContext()),
      location(modelLocation), signature(signature), options(options) {
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  for (onnx::TensorProto &tensor : *graph.mutable_initializer())
    initializers[tensor.name()] = &tensor;
  for (const auto *infos : {&graph.output(), &graph.value_info()})
    for (const onnx::ValueInfoProto &info : *infos)
      if (info.has_type())
        declaredTypes[info.name()] = &info.type();
}

OwningOpRef<ModuleOp> GraphImporter::importModel(ArrayRef<StringRef> outputs) {
  Location modelLocation = location;
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  builder.setInsertionPointToEnd(module->getBody());
  auto inputTypes = llvm::map_to_vector(signature.inputs, [](auto &input) { return input.type; });
  auto main =
      func::FuncOp::create(builder, location, "main", builder.getFunctionType(inputTypes, {}));
  Block *body = main.addEntryBlock();
  builder.setInsertionPointToEnd(body);

  Scope scope{model.opsets};
  for (auto [input, argument] : llvm::zip_equal(signature.inputs, body->getArguments()))
    scope.values[input.name] = argument;
  for (const auto &[name, array] : options.constants)
    define(name, GraphBuilder(builder, builder.getUnknownLoc()).constant(array), scope);
  for (const onnx::NodeProto *node : liveNodes(model.proto.graph().node(), outputs))
    importTopNode(*node, scope);
  location = modelLocation;
  nodeTitle.clear();

  SmallVector<Value> results;
  for (StringRef name : outputs) {
    results.push_back(lookUp(name, scope));
    expect(bool(results.back()), "an output of the model has no name");
  }
  func::ReturnOp::create(builder, location, results);
  main.setType(builder.getFunctionType(inputTypes, ValueRange(results).getTypes()));
  main.setAllArgAttrs(llvm::map_to_vector(
      signature.inputs, [&](auto &input) { return nameAttribute(builder, input.name); }));
  main.setAllResultAttrs(
      llvm::map_to_vector(outputs, [&](StringRef name) { return nameAttribute(builder, name); }));

  for (Operation &op : llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(*body)))) {
    // An opaque op may be all that defines a dimension.
    if (op.use_empty() && !(isForExport() && isa<OpaqueOp>(op)))
      op.erase();
    else if (op.getNumResults() == 1 && names.contains(op.getResult(0)))
      op.setLoc(withTensorNames(op.getLoc(), names[op.getResult(0)]));
  }
  builder.setInsertionPointToStart(body);
  facts.emit(builder);
  return module;
}

void GraphImporter::importTopNode(const onnx::NodeProto &proto, Scope &scope) {
  location = NameLoc::get(builder.getStringAttr(nodeName(proto)));
  nodeTitle = sentence("node '", nodeName(proto), "' (", proto.op_type(), ")");
  if (!options.keepUnknownOps)
    return importNode(proto, scope);
  // A weight that cannot be read is the model's fault, which no opaque op should hide.
  for (StringRef name : proto.input())
    lookUp(name, scope);
  Facts before = facts;
  try {
    importNode(proto, scope);
  } catch (const std::exception &) {
    // The ops of the attempt have no users, so they go at the end.
    facts = before;
    lastExamined = builder.getBlock()->empty() ? nullptr : &builder.getBlock()->back();
    importOpaque(proto, scope);
  }
}

Results GraphImporter::importNested(const Nodes &nodes, ArrayRef<StringRef> outputs, Scope &scope) {
  llvm::scope_exit leave([&] { --depth; });
  expect(++depth <= kDeepestNesting, "the model's functions call each other without end");
  for (const onnx::NodeProto *node : liveNodes(nodes, outputs))
    importNode(*node, scope);
  Results results;
  for (StringRef name : outputs)
    results.push_back(lookUp(name, scope));
  return results;
}

void GraphImporter::importNode(const onnx::NodeProto &proto, Scope &scope) {
  StringRef domain = canonicalDomain(proto.domain());
  int64_t opset = scope.opsets.lookup(domain);
  const onnx::FunctionProto *function = model.findFunction(proto);
  const Operator *entry = findOperator(domain, proto.op_type(), opset);
  if (!function && !entry)
    throw UnsupportedOperator(sentence("it needs ", proto.op_type(), ", which is not supported"));

  SmallVector<Value> inputs;
  for (StringRef name : proto.input()) {
    Value nibbles = proto.op_type() == "DequantizeLinear" ? importNibbles(name, scope) : Value();
    inputs.push_back(nibbles ? nibbles : lookUp(name, scope));
    expect(!inputs.back() || hasKnownShape(inputs.back().getType()), "the shape of '", name,
           "' is not known");
  }
  const onnx::OpSchema *schema = function ? nullptr : findSchema(proto, scope.opsets);
  if (schema) {
    // Verify refuses whatever is deprecated, though models still carry it.
    if (!schema->Deprecated())
      schema->Verify(proto);
    checkElementTypes(*schema, inputs);
  }
  examineNewOps();
  Operation *previous = lastExamined;

  Node node(*this, scope, proto, schema, opset, inputs);
  Results results = function ? importCall(node, *function) : entry->import(node);
  examineNewOps();
  for (size_t i = 0; i < node.outputCount(); ++i)
    expect(!node.hasOutput(i) || (i < results.size() && results[i]), "output ", i, " ('",
           proto.output(i), "') is not supported");
  if (isForExport() && &scope.opsets == &model.opsets && keepWhole(proto, scope, previous, results))
    return;
  for (auto [name, result] : llvm::zip(proto.output(), results))
    if (!name.empty())
      define(name, replaceIfKnown(result), scope);
}

void GraphImporter::define(StringRef name, Value value, Scope &scope) {
  scope.values[name] = value;
  if (depth == 0)
    names[value].push_back(builder.getStringAttr(name));
}

Value GraphImporter::lookUp(StringRef name, Scope &scope) {
  if (name.empty())
    return {};
  if (auto found = scope.values.find(name); found != scope.values.end())
    return found->second ? withPlainShape(found->second) : Value();
  if (scope.parent)
    return lookUp(name, *scope.parent);
  onnx::TensorProto *tensor = &scope.opsets == &model.opsets ? initializers.lookup(name) : nullptr;
  if (!tensor) {
    for (const onnx::SparseTensorProto &sparse : model.proto.graph().sparse_initializer())
      expect(sparse.values().name() != name, "the weight '", name,
             "' is sparse, which is not supported");
    refuse("the model has no tensor '", name, "'");
  }
  Value value = importWeight(*tensor);
  names[value].push_back(builder.getStringAttr(name));
  return scope.values[name] = value;
}

Value GraphImporter::importNibbles(StringRef name, const Scope &scope) {
  onnx::TensorProto *tensor = scope.parent || depth > 0 ? nullptr : initializers.lookup(name);
  if (!tensor || !hasNibbles(*tensor))
    return {};
  return GraphBuilder(builder, builder.getUnknownLoc())
      .constant(unpackNibbles(*tensor, model.external, builder.getContext()));
}

Value GraphImporter::withPlainShape(Value value) {
  if (facts.size() == 0 || !hasKnownShape(value.getType()))
    return value;
  Shape shape = shapeOf(value), plain = facts.simplify(shape);
  return plain == shape ? value : GraphBuilder(builder, location).reshape(value, plain);
}

void GraphImporter::examineNewOps() {
  Block *block = builder.getBlock();
  auto first = lastExamined ? std::next(lastExamined->getIterator()) : block->begin();
  for (Operation &op : llvm::make_range(first, block->end())) {
    lastExamined = &op;
    checkOp(&op);
    arithmetic.evaluate(&op);
  }
}

/// Shape arithmetic that is used as data costs one op, however the model spelt it.
Value GraphImporter::replaceIfKnown(Value value) {
  if (!value.getDefiningOp() || isa<ConstantOp, ExtentsOp, OpaqueOp>(value.getDefiningOp()) ||
      isa<FloatType>(elementTypeOf(value)))
    return value;
  std::optional<SymbolicTensor> tensor = arithmetic.find(value);
  if (!tensor || !tensor->viaFloat.empty())
    return value;
  GraphBuilder graph(builder, location);
  auto type = cast<RankedTensorType>(value.getType());
  Shape elements = *tensor->integers();
  if (std::optional<Ints> constants = constantShape(elements)) {
    Array array(type.getShape(), type.getElementType());
    for (auto [position, element] : llvm::enumerate(*constants))
      array.setInteger(position, element);
    return graph.constant(array);
  }
  return type.getElementType().isInteger(1) ? value
                                            : graph.create<ExtentsOp>(type, ArrayRef(elements));
}

void GraphImporter::refuseRunTimeOperand(Value operand, StringRef what) const {
  std::set<std::string> inputs;
  llvm::SetVector<Value> sources;
  sources.insert(operand);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (auto argument = dyn_cast<BlockArgument>(sources[i]))
      inputs.insert(signature.inputs[argument.getArgNumber()].name.str());
    else
      sources.insert_range(sources[i].getDefiningOp()->getOperands());
  }
  std::string text = sentence(what, " must be known when the model is compiled, but it ");
  if (inputs.empty())
    refuse(text, "depends on a free dimension or cannot be computed; fix the inputs' shapes with "
                 "--shape");
  throw RunTimeOperand(sentence(text, "is computed from the data in '", llvm::join(inputs, "', '"),
                                "'; export the model with that as a constant"),
                       inputs);
}

} // namespace tinsmith::importer
