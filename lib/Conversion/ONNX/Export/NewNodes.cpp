// Makes a node of what a script gives, and has it imported or carried along.
#include "tinsmith/Conversion/ONNX/SingleNode.h"

#include "Contents.h"
#include "Versions.h"
#include "Writer.h"

#include "tinsmith/Conversion/ONNX/Export.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "mlir/IR/Verifier.h"
#include "onnx/defs/schema.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace tinsmith {
namespace {

using AttributeKind = onnx::AttributeProto::AttributeType;

/// For an operator without a schema.
AttributeKind guessKind(const OnnxValue &value) {
  using Proto = onnx::AttributeProto;
  // In the order of `OnnxScalar`, so that one float among integers decides.
  constexpr AttributeKind kSingle[] = {Proto::INT, Proto::FLOAT, Proto::STRING, Proto::TENSOR,
                                       Proto::GRAPH};
  constexpr AttributeKind kPlural[] = {Proto::INTS, Proto::FLOATS, Proto::STRINGS, Proto::TENSORS,
                                       Proto::GRAPHS};
  if (const auto *scalar = std::get_if<OnnxScalar>(&value))
    return kSingle[scalar->index()];
  size_t widest = 0;
  for (const OnnxScalar &item : std::get<std::vector<OnnxScalar>>(value))
    widest = std::max(widest, item.index());
  return kPlural[widest];
}

class AttributeWriter {
public:
  AttributeWriter(StringRef name, AttributeKind kind) {
    proto.set_name(name.str());
    proto.set_type(kind);
  }

  onnx::AttributeProto write(const OnnxValue &value) {
    using Proto = onnx::AttributeProto;
    switch (proto.type()) {
    case Proto::INT:
      proto.set_i(as<int64_t>(single(value)));
      break;
    case Proto::FLOAT:
      proto.set_f(real(single(value)));
      break;
    case Proto::STRING:
      proto.set_s(bytes(single(value)));
      break;
    case Proto::TENSOR:
      *proto.mutable_t() = tensor(single(value));
      break;
    case Proto::GRAPH:
      *proto.mutable_g() = message<onnx::GraphProto>(single(value));
      break;
    case Proto::SPARSE_TENSOR:
      *proto.mutable_sparse_tensor() = message<onnx::SparseTensorProto>(single(value));
      break;
    case Proto::TYPE_PROTO:
      *proto.mutable_tp() = message<onnx::TypeProto>(single(value));
      break;
    default:
      for (const OnnxScalar &item : items(value))
        append(item);
    }
    return proto;
  }

private:
  void append(const OnnxScalar &item) {
    using Proto = onnx::AttributeProto;
    if (proto.type() == Proto::INTS)
      proto.add_ints(as<int64_t>(item));
    else if (proto.type() == Proto::FLOATS)
      proto.add_floats(real(item));
    else if (proto.type() == Proto::STRINGS)
      proto.add_strings(bytes(item));
    else if (proto.type() == Proto::TENSORS)
      *proto.add_tensors() = tensor(item);
    else if (proto.type() == Proto::GRAPHS)
      *proto.add_graphs() = message<onnx::GraphProto>(item);
    else
      misfit();
  }

  [[noreturn]] void misfit() const {
    refuse("the attribute '", proto.name(), "' must have the type ",
           onnx::AttributeProto::AttributeType_Name(proto.type()));
  }

  template <typename T, typename Variant>
  const T &as(const Variant &value) const {
    if (!std::holds_alternative<T>(value))
      misfit();
    return std::get<T>(value);
  }

  const OnnxScalar &single(const OnnxValue &value) const { return as<OnnxScalar>(value); }

  /// A vector may stand for a list of numbers.
  std::vector<OnnxScalar> items(const OnnxValue &value) const {
    if (const auto *list = std::get_if<std::vector<OnnxScalar>>(&value))
      return *list;
    const auto &array = as<tin::Array>(single(value));
    if (array.shape().size() != 1)
      misfit();
    std::vector<OnnxScalar> list;
    list.reserve(array.size());
    for (int64_t i = 0; i < array.size(); ++i)
      list.push_back(isa<FloatType>(array.elementType()) ? OnnxScalar(array.getFloat(i))
                                                         : OnnxScalar(array.getInteger(i)));
    return list;
  }

  float real(const OnnxScalar &value) const {
    const auto *whole = std::get_if<int64_t>(&value);
    return whole ? float(*whole) : float(as<double>(value));
  }

  const std::string &bytes(const OnnxScalar &value) const {
    const auto *serialised = std::get_if<OnnxMessage>(&value);
    return serialised ? serialised->bytes : as<std::string>(value);
  }

  template <typename Message>
  Message message(const OnnxScalar &value) const {
    Message parsed;
    if (!parsed.ParseFromString(bytes(value)))
      misfit();
    return parsed;
  }

  onnx::TensorProto tensor(const OnnxScalar &value) const {
    const auto *array = std::get_if<tin::Array>(&value);
    return array ? exporter::toTensorProto(*array, /*withData=*/true)
                 : message<onnx::TensorProto>(value);
  }

  onnx::AttributeProto proto;
};

const onnx::OpSchema *schemaInDomain(const onnx::NodeProto &node, int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(node.op_type(), int(opset),
                                        exporter::isStandard(node) ? "" : node.domain());
}

void addAttributeTo(onnx::NodeProto &node, int64_t opset, const std::string &name,
                    const OnnxValue &value) {
  const onnx::OpSchema *schema = schemaInDomain(node, opset);
  bool isDeclared = schema && schema->attributes().contains(name);
  expect(!schema || isDeclared, "at opset ", opset, " it has no attribute '", name, "'");
  AttributeKind kind = isDeclared ? schema->attributes().at(name).type : guessKind(value);
  *node.add_attribute() = AttributeWriter(name, kind).write(value);
}

onnx::OperatorSetIdProto &importOfDomain(onnx::ModelProto &model, const onnx::NodeProto &node) {
  for (onnx::OperatorSetIdProto &entry : *model.mutable_opset_import())
    if (entry.domain() == node.domain() ||
        (exporter::isStandard(node) && exporter::isStandardDomain(entry.domain())))
      return entry;
  onnx::OperatorSetIdProto &entry = *model.add_opset_import();
  entry.set_domain(node.domain());
  return entry;
}

int64_t opsetForNewNode(const onnx::NodeProto &node, int64_t own, std::optional<int64_t> wanted) {
  const auto &ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  auto range = ranges.find(node.domain());
  int64_t newest = range == ranges.end() ? INT32_MAX : range->second.second;
  if (wanted) {
    expect(*wanted >= 1 && *wanted <= newest, "its domain has no opset ", *wanted);
    return *wanted;
  }
  if (range == ranges.end())
    return std::max<int64_t>(own, 1);
  return own > 0 && (schemaInDomain(node, own) || !schemaInDomain(node, newest)) ? own : newest;
}

/// Its only type, or int64 among the integers. Otherwise 0.
int32_t usualTypeOf(const onnx::OpSchema::FormalParameter &input) {
  std::set<int32_t> types;
  for (onnx::DataType type : input.GetTypes())
    types.insert(onnx::Utils::DataTypeUtils::ToTypeProto(type).tensor_type().elem_type());
  if (types.size() == 1)
    return *types.begin();
  return types.contains(onnx::TensorProto::INT64) && !types.contains(onnx::TensorProto::FLOAT)
             ? onnx::TensorProto::INT64
             : 0;
}

/// The importer reads the ops that compute an operand, which a script may have left invalid.
void expectValidProducers(const llvm::StringMap<Value> &values) {
  llvm::SetVector<Operation *> producers;
  for (const auto &entry : values)
    if (Operation *op = entry.second.getDefiningOp())
      producers.insert(op);
  for (size_t next = 0; next < producers.size(); ++next)
    for (Value operand : producers[next]->getOperands())
      if (Operation *op = operand.getDefiningOp()) {
        expect(op->isBeforeInBlock(producers[next]),
               "an input depends on an op that comes before its own operand");
        producers.insert(op);
      }
  for (Operation *op : producers) {
    std::string problem;
    ScopedDiagnosticHandler handler(op->getContext(),
                                    [&](Diagnostic &diagnostic) { problem = diagnostic.str(); });
    bool isValid = succeeded(verify(op));
    expect(isValid, "an input depends on invalid IR: ", problem);
  }
}

class NodeBuilder {
public:
  NodeBuilder(OpBuilder &builder, Location location, const OnnxNodeRequest &request)
      : builder(builder), location(location), request(request),
        module(builder.getBlock()->getParentOp()->getParentOfType<ModuleOp>()),
        definitions(definitionsOf(module)) {
    node.set_op_type(request.opType);
    node.set_domain(exporter::isStandardDomain(request.domain) ? "" : request.domain);
    onnx::OperatorSetIdProto &import = importOfDomain(definitions, node);
    opset = opsetForNewNode(node, import.version(), request.opset);
    import.set_version(opset);
    // Some operators of other domains are imported as standard ones.
    if (onnx::OperatorSetIdProto &standard = importOfDomain(definitions, {}); !standard.version())
      standard.set_version(exporter::newestOpset());
    for (const auto &[name, value] : request.attributes)
      addAttributeTo(node, opset, name, value);
    nameTensors();
  }

  SmallVector<Value> build() {
    if (!request.outputTypes.empty())
      return carryAlong(builder, request.outputTypes).getResults();
    expectValidProducers(values);

    // The ops are drafted in a function of their own, which a failure drops with its callees.
    auto draft = func::FuncOp::create(location, "", builder.getFunctionType({}, {}));
    module.push_back(draft);
    llvm::scope_exit dropDraft([&] { draft.erase(); });
    llvm::scope_exit dropCallees([&] {
      auto added = llvm::make_range(draft->getIterator(), module.end());
      for (Operation &function : added)
        function.dropAllReferences();
      for (Operation &function : llvm::make_early_inc_range(llvm::drop_begin(added)))
        function.erase();
    });
    Block &block = *draft.addEntryBlock();
    SmallVector<Value> results = importSingleNode(node, definitions, values, block, location);
    SmallVector<Type> types(ValueRange(results).getTypes());
    if (request.isForExport && staysWhole(block, types))
      return carryAlong(builder, types).getResults();

    auto inDraft = OpBuilder::atBlockEnd(&block);
    auto end = func::ReturnOp::create(inDraft, location, results);
    tin::removeDeadOps(block, /*keepsChecks=*/true);
    end.erase();
    for (Operation &op : block)
      op.setLoc(location);
    builder.getBlock()->getOperations().splice(builder.getInsertionPoint(), block.getOperations());
    dropCallees.release();
    return results;
  }

private:
  void nameTensors() {
    SmallVector<StringRef> origins = tin::nodeNames(location);
    node.set_name(origins.empty() ? request.opType : origins.front().str());
    for (const auto &[name, value] : request.captures)
      values[name] = value;
    auto fresh = [&](std::string name) {
      while (request.captures.contains(name))
        name += '_';
      return name;
    };
    for (auto [i, input] : llvm::enumerate(request.inputs)) {
      node.add_input(input ? fresh(sentence("input", i)) : "");
      if (input)
        values[node.input(int(i))] = input;
    }
    for (size_t i = 0; i < request.outputCount; ++i)
      node.add_output(fresh(sentence(node.name(), "_output_", i)));
  }

  tin::OpaqueOp carryAlong(OpBuilder &where, TypeRange types) const {
    SmallVector<Value> operands =
        llvm::filter_to_vector(request.inputs, [](Value input) { return bool(input); });
    llvm::append_range(operands, llvm::make_second_range(request.captures));
    auto op = tin::OpaqueOp::create(where, location, types, operands, node.domain(), node.op_type(),
                                    node.SerializeAsString());
    op->setAttr(kOpsetAttr, where.getI64IntegerAttr(opset));
    if (!request.captures.empty())
      op->setAttr(kCapturesAttr, where.getStrArrayAttr(llvm::to_vector_of<StringRef>(
                                     llvm::make_first_range(request.captures))));
    return op;
  }

  /// As an import for export decides it. A node of another domain is wanted for its own sake.
  bool staysWhole(Block &block, TypeRange types) const {
    auto ops = llvm::to_vector(llvm::make_pointer_range(block));
    if (!exporter::isStandard(node) || !llvm::all_of(ops, exporter::hasOnnxForm))
      return true;
    auto written = module->getAttrOfType<IntegerAttr>(kOpsetAttr);
    ImportOptions options;
    if (llvm::Error error = prepareForExport(
            options, std::max(written ? written.getInt() : opset, exporter::kOldestOpset)))
      refuse(llvm::toString(std::move(error)));
    auto inDraft = OpBuilder::atBlockEnd(&block);
    tin::OpaqueOp whole = carryAlong(inDraft, types);
    bool stays = options.keepsWhole(whole, ops, opset);
    whole.erase();
    return stays;
  }

  OpBuilder &builder;
  Location location;
  const OnnxNodeRequest &request;
  ModuleOp module;
  onnx::ModelProto definitions;
  onnx::NodeProto node;
  int64_t opset = 0;
  llvm::StringMap<Value> values;
};

} // namespace

std::vector<int32_t> wantedInputTypes(ModuleOp module, const OnnxNodeRequest &request,
                                      ArrayRef<int32_t> given) {
  onnx::NodeProto node;
  node.set_op_type(request.opType);
  node.set_domain(exporter::isStandardDomain(request.domain) ? "" : request.domain);
  std::vector<int32_t> wanted = given.vec();
  const onnx::OpSchema *schema = nullptr;
  try {
    onnx::ModelProto definitions = definitionsOf(module);
    schema = schemaInDomain(
        node, opsetForNewNode(node, importOfDomain(definitions, node).version(), request.opset));
  } catch (const Refusal &) {
    // Building the node reports it.
    return wanted;
  }
  if (!schema || schema->inputs().empty())
    return wanted;
  // The last one may be repeated.
  auto formal = [&](size_t i) -> const auto & {
    return schema->inputs()[std::min(i, schema->inputs().size() - 1)];
  };
  for (auto [i, type] : llvm::enumerate(wanted)) {
    for (auto [other, known] : llvm::enumerate(given))
      if (type == 0 && formal(other).GetTypeStr() == formal(i).GetTypeStr())
        type = known;
    if (type == 0)
      type = usualTypeOf(formal(i));
  }
  return wanted;
}

FailureOr<SmallVector<Value>> buildOnnxNode(OpBuilder &builder, Location location,
                                            const OnnxNodeRequest &request) {
  try {
    return NodeBuilder(builder, location, request).build();
  } catch (const std::exception &error) {
    return emitError(location) << "cannot build " << request.opType << ": "
                               << StringRef(error.what()).str();
  }
}

LogicalResult setOnnxAttribute(tin::OpaqueOp op, StringRef name,
                               const std::optional<OnnxValue> &value) {
  try {
    onnx::NodeProto node = exporter::parseNode(op);
    onnx::ModelProto model = definitionsOf(op->getParentOfType<ModuleOp>());
    auto own = op->getAttrOfType<IntegerAttr>(kOpsetAttr);
    auto &attributes = *node.mutable_attribute();
    auto old = llvm::find_if(attributes, [&](auto &one) { return one.name() == name; });
    if (old != attributes.end() && value)
      *old = AttributeWriter(name, old->type()).write(*value);
    else if (old != attributes.end())
      attributes.erase(old);
    else if (value)
      addAttributeTo(node, own ? own.getInt() : importOfDomain(model, node).version(), name.str(),
                     *value);
    op.setNode(node.SerializeAsString());
    return success();
  } catch (const Refusal &refusal) {
    return emitError(op.getLoc()) << op.getOpType() << ": " << StringRef(refusal.what()).str();
  }
}

} // namespace tinsmith
