// The importer's entry points, where refusals become diagnostics.
#include "tinsmith/Conversion/ONNX/Import.h"

#include "GraphImporter.h"
#include "Opaque.h"
#include "Operators.h"
#include "TypeInference.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith {
namespace {

using namespace importer;

/// Finds every operator that is missing, so that a user learns of them all at once.
class MissingOperators {
public:
  /// A branch that is never taken may hold anything, so subgraphs count only on request.
  MissingOperators(const Model &model, const ImportOptions &options, ArrayRef<StringRef> outputs,
                   bool inSubgraphs)
      : model(model), options(options), inSubgraphs(inSubgraphs) {
    visit(model.proto.graph().node(), outputs, model.opsets);
  }

  void refuseIfAny() const {
    constexpr size_t kNamesShown = 3;
    std::string list;
    for (const auto &[title, nodes] : users) {
      list += sentence("\n  ", title, ": '",
                       llvm::join(ArrayRef(nodes).take_front(kNamesShown), "', '"), "'");
      if (nodes.size() > kNamesShown)
        list += sentence(" and ", nodes.size() - kNamesShown, " more");
    }
    expect(users.empty(), "the model has operators that are not supported:", list,
           "\nExport it without them; docs/operators.md lists those that are. To run them with "
           "functions of your own, declare them with --custom-op.");
  }

private:
  void visit(const Nodes &nodes, ArrayRef<StringRef> outputs, const Opsets &opsets) {
    for (const onnx::NodeProto *node : liveNodes(nodes, outputs)) {
      StringRef domain = canonicalDomain(node->domain());
      if (const onnx::FunctionProto *function = model.findFunction(*node)) {
        Opsets inner = readOpsets(function->opset_import(), opsets);
        if (visited.insert(function).second)
          visit(function->node(), llvm::to_vector_of<StringRef>(function->output()), inner);
      } else if (!findDeclaration(*node, options) &&
                 !findOperator(domain, node->op_type(), opsets.lookup(domain))) {
        users[sentence(node->op_type(), " (", domain.empty() ? "ai.onnx" : domain, ", opset ",
                       opsets.lookup(domain), ")")]
            .push_back(nodeName(*node));
      }
      for (const onnx::AttributeProto &attribute : node->attribute())
        if (inSubgraphs && attribute.has_g())
          visit(attribute.g().node(), outputNames(attribute.g()), opsets);
    }
  }

  const Model &model;
  const ImportOptions &options;
  bool inSubgraphs;
  DenseSet<const onnx::FunctionProto *> visited;
  std::map<std::string, std::vector<std::string>> users;
};

DictionaryAttr metadataOf(const onnx::ModelProto &model, Builder &builder) {
  NamedAttrList entries;
  for (const onnx::StringStringEntryProto &entry : model.metadata_props())
    if (!entry.key().empty())
      entries.set(entry.key(), builder.getStringAttr(entry.value()));
  return entries.getDictionary(builder.getContext());
}

/// Null after a diagnostic about a node. What concerns the whole model is thrown.
OwningOpRef<ModuleOp> importGraph(Model &model, const ImportOptions &options, Facts &facts,
                                  Location location) {
  SmallVector<StringRef> outputs = options.outputs.empty()
                                       ? outputNames(model.proto.graph())
                                       : llvm::to_vector_of<StringRef>(options.outputs);
  expect(!outputs.empty(), "the model has no outputs");
  Signature signature(model.proto.graph(), options, location.getContext());
  GraphImporter importer(model, signature, options, facts, location);
  try {
    return importer.importModel(outputs);
  } catch (const std::exception &error) {
    if (importer.nodeTitle.empty())
      throw;
    if (!options.keepUnknownOps)
      MissingOperators(model, options, outputs, dynamic_cast<const UnsupportedOperator *>(&error))
          .refuseIfAny();
    if (const auto *operand = dynamic_cast<const RunTimeOperand *>(&error);
        operand && options.inputsToPin)
      options.inputsToPin->insert(operand->inputs.begin(), operand->inputs.end());
    emitError(location) << importer.nodeTitle << ": " << StringRef(error.what()).str();
    return nullptr;
  }
}

OwningOpRef<ModuleOp> importModel(Model &model, const ImportOptions &options, Location location) {
  std::string skeleton;
  if (options.keepUnknownOps) {
    skeleton = serializeSkeleton(model);
    inferTypesAfresh(model);
  }
  Facts facts;
  OwningOpRef<ModuleOp> module = importGraph(model, options, facts, location);
  // What late nodes require also simplifies the shapes of early ones.
  facts = facts.aboutInputs();
  if (module && facts.size() > 0)
    module = importGraph(model, options, facts, location);
  if (!module)
    return nullptr;
  Builder builder(location.getContext());
  module.get()->setAttr(tin::TinDialect::kMetadataAttr, metadataOf(model.proto, builder));
  module.get()->setAttr(
      kOpsetAttr, builder.getI64IntegerAttr(options.exportOpset.value_or(model.opsets.lookup(""))));
  if (options.keepUnknownOps)
    module.get()->setAttr(kOnnxModelAttr, builder.getStringAttr(skeleton));
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

OwningOpRef<ModuleOp> readAndImport(function_ref<onnx::ModelProto()> read,
                                    std::optional<std::string> path, MLIRContext &context,
                                    const ImportOptions &options) {
  context.loadDialect<tin::TinDialect, func::FuncDialect>();
  Location location = UnknownLoc::get(&context);
  size_t olderWeights = tin::weightCount(&context);
  OwningOpRef<ModuleOp> module;
  try {
    Model model(read(), std::move(path));
    model.external.mapsFiles = options.mapsWeights;
    module = importModel(model, options, location);
  } catch (const std::exception &error) {
    emitError(location) << StringRef(error.what()).str();
  }
  OwningOpRef<ModuleOp> empty = ModuleOp::create(location);
  tin::releaseUnusedWeights(module ? *module : *empty, olderWeights);
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importOnnxFile(StringRef path, MLIRContext &context,
                                     const ImportOptions &options) {
  return readAndImport([&] { return readModel(path); }, path.str(), context, options);
}

OwningOpRef<ModuleOp> importOnnxBytes(StringRef bytes, StringRef name, MLIRContext &context,
                                      const ImportOptions &options) {
  return readAndImport([&] { return parseModel(bytes, name); }, std::nullopt, context, options);
}

} // namespace tinsmith
