// Builds the function `main` from a model's graph, node by node.
#include "GraphImporter.h"

#include "Choices.h"
#include "Labels.h"
#include "NarrowTypes.h"
#include "NodeChecks.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/Interruption.h"

#include "mlir/IR/Verifier.h"
#include "onnx/defs/schema.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

void checkElementTypes(const onnx::OpSchema &schema, ArrayRef<Value> inputs) {
  llvm::StringMap<std::string> bound;
  for (auto [i, input] : llvm::enumerate(inputs)) {
    if (schema.inputs().empty())
      continue;
    const auto &parameter = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    expect(input || parameter.GetOption() != onnx::OpSchema::Variadic, "input ", i,
           " has no name, but cannot be left out");
    if (!input || isLabeled(input))
      continue;
    Form form = formOf(input);
    std::string type = onnxTypeName(onnxTypeOf(form.element)), whole = "tensor(" + type + ")";
    if (form.kind == Form::Kind::Sequence || form.kind == Form::Kind::OptionalSequence)
      whole = "seq(" + whole + ")";
    auto allows = [&](const std::string &text) {
      return parameter.GetTypes().contains(onnx::Utils::DataTypeUtils::ToType(text));
    };
    // What an optional holds may stand for it.
    expect(allows("optional(" + whole + ")") || (!form.isOptional() && allows(whole)),
           "the input '", parameter.GetName(), "' cannot have the ",
           form.kind == Form::Kind::Tensor ? "element type " + type
           : form.isOptional()             ? "type optional(" + whole + ")"
                                           : "type " + whole);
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
  if (failed(op->getName().verifyInvariants(op)) ||
      failed(op->getName().verifyRegionInvariants(op)))
    refuse(problem);
}

/// Whether an op is written as it was read, also after a pass has expanded it.
bool staysWritable(Operation *op) {
  auto update = dyn_cast<CacheUpdateOp>(op);
  return !expandsToLoop(op) && !(update && update.getOffsets()) &&
         !isa<ScatterOp, ArgSortOp, BitCastOp, UnrealizedConversionCastOp>(op);
}

/// Hands a node's inputs to its importer in the form that it takes.
Results importAs(const Operator &entry, Node &node) {
  if (llvm::any_of(node.inputs, isLabeled))
    return importOnLabels(entry, node);
  if (entry.takes == Takes::Anything || llvm::none_of(node.inputs, isStandIn))
    return entry.import(node);
  expect(entry.takes == Takes::NarrowBytes &&
             llvm::all_of(node.inputs, [](Value x) { return !x || isa<TensorType>(x.getType()); }),
         "it is only supported on tensors of the usual types");
  Values bytes = llvm::map_to_vector(node.inputs, [](Value x) { return x ? storageOf(x) : x; });
  Node moving(node.importer, node.scope, node.proto, node.schema, node.opset, bytes);
  return withElementType(node, entry.import(moving).front(), elementTypeOf(node.input(0)));
}

} // namespace

const onnx::OpSchema *findSchema(const onnx::NodeProto &node, const Opsets &opsets) {
  StringRef domain = canonicalDomain(node.domain());
  int opset = std::clamp<int64_t>(opsets.lookup(domain), 0, INT32_MAX);
  return onnx::OpSchemaRegistry::Schema(node.op_type(), opset, domain.str());
}

GraphImporter::GraphImporter(Model &model, const Signature &signature, const ImportOptions &options,
                             NameHints &hints, Facts &facts, Location modelLocation)
    : model(model), hints(hints), facts(facts), arithmetic(facts),
      builder(modelLocation.getContext()), location(modelLocation), signature(signature),
      options(options) {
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
  auto main = func::FuncOp::create(builder, location, "main", builder.getFunctionType({}, {}));
  mainBody = main.addEntryBlock();
  builder.setInsertionPointToEnd(mainBody);

  Scope scope{model.opsets};
  importInputs(main, scope);
  for (const auto &[name, array] : options.constants)
    define(name, GraphBuilder(builder, builder.getUnknownLoc()).constant(array), scope);
  // An exception leaves functions that use each other's values.
  llvm::scope_exit abandon([&] {
    if (module)
      module.get()->dropAllReferences();
  });
  Results results = importGraph(model.proto.graph().node(), outputs, scope, /*areTop=*/true);
  location = modelLocation;
  importOutputs(main, outputs, results, scope);

  removeDeadFunctions(*module);
  builder.setInsertionPointToStart(mainBody);
  facts.emit(builder);
  if (!isForExport())
    removeDeadOps(*mainBody, /*keepsChecks=*/true);
  for (Operation &op : llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(*mainBody)))) {
    // An opaque op may be all that defines a dimension.
    if (isForExport() && op.use_empty() && !isa<OpaqueOp, RequireOp>(op))
      op.erase();
    else if (op.getNumResults() == 1 && names.contains(op.getResult(0)))
      op.setLoc(withTensorNames(op.getLoc(), names[op.getResult(0)]));
  }
  removeDeadFunctions(*module);
  return module.release();
}

Results GraphImporter::importGraph(const Nodes &nodes, ArrayRef<StringRef> outputs, Scope &scope,
                                   bool areTop) {
  std::vector<const onnx::NodeProto *> live = liveNodes(nodes, outputs);
  scope.nodes = live;
  scope.outputs = outputs;
  importNodes(live, outputs, scope, areTop);
  if (areTop)
    nodeTitle.clear();
  Results results;
  for (StringRef name : outputs)
    results.push_back(lookUp(name, scope));
  return results;
}

void GraphImporter::importInOrder(const onnx::NodeProto &proto, Scope &scope, bool isTop) {
  expect(succeeded(checkInterruption(location)), "it was not imported");
  // The nodes of a branch or a loop go by their own names, and those of a function by the call's.
  if (!isTop && builder.getBlock() != mainBody && &scope.opsets == &model.opsets)
    location = NameLoc::get(builder.getStringAttr(nodeName(proto)));
  llvm::SaveAndRestore current(currentNode, &proto);
  isTop ? importTopNode(proto, scope) : importNode(proto, scope);
}

Dim GraphImporter::newSymbol(StringRef stem) {
  expect(!staysExportable(), "a shape depends on data");
  Dim symbol = signature.freshSymbol(sentence(stem, "_", symbolsFromData.size()));
  symbolsFromData.push_back(symbol.asSymbol()->str());
  facts.addFromData(symbolsFromData.back());
  return symbol;
}

void GraphImporter::importTopNode(const onnx::NodeProto &proto, Scope &scope) {
  location = NameLoc::get(builder.getStringAttr(nodeName(proto)));
  nodeTitle = sentence("node '", nodeName(proto), "' (", proto.op_type(), ")");
  if (!options.keepUnknownOps || isOnPath || findDeclaration(proto, options))
    return importNode(proto, scope);
  // A weight that cannot be read is the model's fault, which no opaque op should hide.
  for (StringRef name : proto.input())
    lookUp(name, scope);
  Facts before = facts;
  try {
    importNode(proto, scope);
  } catch (const Undecided &) {
    throw;
  } catch (const std::exception &) {
    // The ops of the attempt have no users, so they go at the end.
    facts = before;
    lastExamined = builder.getBlock()->empty() ? nullptr : &builder.getBlock()->back();
    importOpaque(proto, scope);
  }
}

Results GraphImporter::importNested(const Nodes &nodes, ArrayRef<StringRef> outputs, Scope &scope) {
  llvm::scope_exit leave([&, outer = location] {
    --depth;
    location = outer;
  });
  expect(++depth <= kDeepestNesting, kNestingComplaint);
  return importGraph(nodes, outputs, scope, /*areTop=*/false);
}

void GraphImporter::importNode(const onnx::NodeProto &proto, Scope &scope) {
  if (const std::string *declaration = findDeclaration(proto, options))
    return importCustom(proto, *declaration, scope);
  StringRef domain = canonicalDomain(proto.domain());
  int64_t opset = scope.opsets.lookup(domain);
  const onnx::FunctionProto *function = model.findFunction(proto);
  const Operator *entry = findOperator(domain, proto.op_type(), opset);
  if (!function && !entry)
    throw UnsupportedOperator(sentence("it needs ", proto.op_type(), ", which is not supported"));

  SmallVector<Value> inputs;
  for (StringRef name : proto.input()) {
    Value nibbles = staysExportable() && proto.op_type() == "DequantizeLinear"
                        ? importNibbles(name, scope)
                        : Value();
    inputs.push_back(nibbles ? nibbles : lookUp(name, scope));
    if (hasOpenRank(inputs.back())) {
      Node asking(*this, scope, proto, nullptr, opset, {});
      scope.values[name] = inputs.back() = withKnownRank(asking, inputs.back(), name);
    }
    expect(!inputs.back() || isStandIn(inputs.back()) || hasKnownShape(inputs.back().getType()),
           "the shape of '", name, "' is not known");
  }
  const onnx::OpSchema *schema = function ? nullptr : findSchema(proto, scope.opsets);
  if (!function)
    checkNode(proto, schema);
  if (schema)
    checkElementTypes(*schema, inputs);
  examineNewOps();
  Operation *previous = lastExamined;

  Node node(*this, scope, proto, schema, opset, inputs);
  Results results = function ? importCall(node, *function) : importAs(*entry, node);
  examineNewOps();
  for (auto [i, name] : llvm::enumerate(proto.output())) {
    bool isMissing = !name.empty() && (i >= results.size() || !results[i]);
    expect(!isMissing || (!isForExport() && !scope.reads(name)), "output ", i, " ('", name,
           "') is not supported");
  }
  if (isForExport() && &scope.opsets == &model.opsets && keepWhole(proto, scope, previous, results))
    return;
  for (auto [name, result] : llvm::zip(proto.output(), results))
    if (!name.empty() && result)
      define(name, replaceIfKnown(result), scope);
}

void GraphImporter::define(StringRef name, Value value, Scope &scope) {
  scope.values[name] = value;
  StringAttr text = builder.getStringAttr(name);
  if (depth == 0 && !llvm::is_contained(names[value], text))
    names[value].push_back(text);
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
      if (sparse.values().name() == name && &scope.opsets == &model.opsets)
        return GraphBuilder(builder, builder.getUnknownLoc())
            .constant(toArray(sparse, model.external, builder.getContext()));
    refuse("the model has no tensor '", name, "'");
  }
  // A weight is shared by all the functions that use it.
  OpBuilder::InsertionGuard guard(builder);
  if (builder.getBlock() != mainBody)
    builder.setInsertionPointToStart(mainBody);
  Value value = importWeight(*tensor);
  names[value].push_back(builder.getStringAttr(name));
  return scope.values[name] = value;
}

Value GraphImporter::importNibbles(StringRef name, const Scope &scope) {
  onnx::TensorProto *tensor = scope.parent || depth > 0 ? nullptr : initializers.lookup(name);
  if (!tensor || !hasNibbles(*tensor))
    return {};
  return GraphBuilder(builder, builder.getUnknownLoc()).constant(readNarrow(*tensor, *this));
}

Value GraphImporter::withPlainShape(Value value) {
  if (facts.size() == 0 || isStandIn(value) || !hasKnownShape(value.getType()))
    return value;
  Shape shape = shapeOf(value), plain = facts.simplify(shape);
  return plain == shape ? value : GraphBuilder(builder, location).reshape(value, plain);
}

void GraphImporter::examineNewOps() {
  Block *block = builder.getBlock();
  auto first = lastExamined ? std::next(lastExamined->getIterator()) : block->begin();
  for (Operation &op : llvm::make_range(first, block->end())) {
    lastExamined = &op;
    expect(!staysExportable() || staysWritable(&op), "it could not be written back");
    checkOp(&op);
    arithmetic.evaluate(&op);
  }
}

/// Shape arithmetic that is used as data costs one op, however the model spelt it.
Value GraphImporter::replaceIfKnown(Value value) {
  if (!value.getDefiningOp() || isStandIn(value) ||
      isa<ConstantOp, ExtentsOp, OpaqueOp>(value.getDefiningOp()) ||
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

std::set<std::string> GraphImporter::inputsWithDimensions(const SymbolNames &symbols) const {
  DenseSet<StringRef> wanted(llvm::from_range, llvm::map_range(symbols, declaredName));
  std::set<std::string> owners, dynamic;
  for (const Signature::Input &input : signature.inputs) {
    if (!input.type || !hasKnownShape(input.type))
      continue;
    for (const std::string &symbol : symbolsIn(shapeOf(input.type)))
      (wanted.contains(declaredName(symbol)) ? owners : dynamic).insert(input.name.str());
  }
  return owners.empty() ? dynamic : owners;
}

void GraphImporter::refuseDynamic(ArrayRef<Dim> extents, StringRef complaint) const {
  std::set<std::string> inputs = inputsWithDimensions(symbolsIn(extents));
  expect(!inputs.empty(), complaint);
  throw InputsNeeded(sentence(complaint, "; fix the inputs' shapes with --shape, for '",
                              llvm::join(inputs, "', '"), "'"),
                     {.shapes = inputs});
}

void GraphImporter::refuseRunTimeOperand(Value operand, StringRef what) const {
  NeededInputs needed;
  Shape extents;
  llvm::SetVector<Value> sources;
  sources.insert(operand);
  for (size_t i = 0; i < sources.size(); ++i) {
    Value source = sources[i];
    if (auto numbers = source.getDefiningOp<ExtentsOp>())
      llvm::append_range(extents, numbers.getValues());
    if (Operation *op = source.getDefiningOp()) {
      sources.insert_range(op->getOperands());
    } else if (source.getParentBlock() == mainBody) {
      const Signature::Input &input = *argumentOwners[cast<BlockArgument>(source).getArgNumber()];
      (input.form.kind == Form::Kind::OpenRank ? needed.ranks : needed.values)
          .insert(input.name.str());
    }
  }
  std::string text = sentence(what, " must be known when the model is compiled, but it ");
  if (needed.empty())
    refuseDynamic(extents, text + "depends on a dynamic dimension or cannot be computed");
  if (!needed.ranks.empty())
    refuseUnstatedRanks(needed.ranks);
  throw InputsNeeded(sentence(text, "is computed from the data in '",
                              llvm::join(needed.values, "', '"),
                              "'; export the model with that as a constant, or give its value "
                              "with --constant"),
                     needed);
}

} // namespace tinsmith::importer
