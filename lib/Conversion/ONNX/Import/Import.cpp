// The importer's entry points, where refusals become diagnostics.
#include "tinsmith/Conversion/ONNX/Import.h"

#include "Cut.h"
#include "GraphImporter.h"
#include "Opaque.h"
#include "Operators.h"
#include "TypeInference.h"

#include "tinsmith/Dialect/Tin/IR/DimNames.h"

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
    // The size of their blocks of channels is that of some processor, and is not in the file.
    expect(!StringRef(list).contains("(com.microsoft.nchwc,"),
           "ONNX Runtime has laid this model out for the processor that optimized it:", list,
           "\nTake the original, or optimize it with ORT_ENABLE_EXTENDED.");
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

void noteNeededInputs(const std::exception &error, const ImportOptions &options) {
  if (const auto *missing = dynamic_cast<const InputsNeeded *>(&error); missing && options.needed)
    *options.needed = missing->needed;
}

DictionaryAttr metadataOf(const onnx::ModelProto &model, Builder &builder) {
  NamedAttrList entries;
  for (const onnx::StringStringEntryProto &entry : model.metadata_props())
    if (!entry.key().empty())
      entries.set(entry.key(), builder.getStringAttr(entry.value()));
  return entries.getDictionary(builder.getContext());
}

/// Imports a model's graph as often as it takes to learn the ranks and the dimensions of its
/// inputs.
class Attempts {
public:
  Attempts(Model &model, const ImportOptions &options, Location location)
      : model(model), options(options), location(location), hints(model),
        outputs(options.outputs.empty() ? outputNames(model.proto.graph())
                                        : llvm::to_vector_of<StringRef>(options.outputs)) {
    expect(!outputs.empty(), "the model has no outputs");
  }

  /// Null after a diagnostic about a node. What concerns the whole model is thrown.
  OwningOpRef<ModuleOp> run() {
    findOpenRanks();
    Facts facts;
    OwningOpRef<ModuleOp> module = learnTies(facts);
    if (!module) {
      facts = Facts();
      module = importAndReport(facts);
    }
    // What late nodes require also simplifies the shapes of early ones.
    facts = facts.aboutInputs();
    return module && facts.size() > 0 ? importAndReport(facts) : std::move(module);
  }

private:
  Signature signature() const {
    return {model.proto.graph(), options, hints.everywhere, openRanks, location.getContext()};
  }

  /// Null if the graph is refused.
  OwningOpRef<ModuleOp> importQuietly(Facts &facts) {
    try {
      Signature inputs = signature();
      return GraphImporter(model, inputs, options, hints, facts, location).importModel(outputs);
    } catch (const std::exception &) {
      return nullptr;
    }
  }

  OwningOpRef<ModuleOp> importAndReport(Facts &facts) {
    Signature inputs = signature();
    GraphImporter importer(model, inputs, options, hints, facts, location);
    try {
      return importer.importModel(outputs);
    } catch (const std::exception &error) {
      if (importer.nodeTitle.empty())
        throw;
      if (!options.keepUnknownOps)
        MissingOperators(model, options, outputs, dynamic_cast<const UnsupportedOperator *>(&error))
            .refuseIfAny();
      noteNeededInputs(error, options);
      emitError(location) << importer.nodeTitle << ": " << StringRef(error.what()).str();
      return nullptr;
    }
  }

  /// An input whose rank is not stated takes each rank at which the graph is valid.
  void findOpenRanks() {
    // The graph is copied for each rank, which is only worth it for a small one.
    constexpr int kMostCopiedNodes = 512;
    std::set<std::string> names = inputsWithoutRank(model.proto.graph(), options);
    if (names.empty() || options.keepUnknownOps)
      return;
    MissingOperators(model, options, outputs, /*inSubgraphs=*/false).refuseIfAny();
    uint64_t valid = 0;
    if (names.size() == 1 && !options.exportable)
      for (int64_t rank = 0; rank <= Form::kHighestOpenRank; ++rank) {
        openRanks = uint64_t(1) << rank;
        Facts facts;
        valid |= importQuietly(facts) ? openRanks : 0;
      }
    int count = llvm::popcount(valid);
    if (count == 0 || (count > 1 && count * model.proto.graph().node_size() > kMostCopiedNodes))
      refuseUnstatedRanks(names);
    openRanks = valid;
  }

  /// Gives the module that it learnt from, if that needs no tie.
  OwningOpRef<ModuleOp> learnTies(Facts &facts) {
    hints.symbols = signature().symbols;
    auto isAlias = [](StringRef symbol) { return tin::declaredName(symbol) != symbol; };
    OwningOpRef<ModuleOp> module =
        llvm::any_of(hints.symbols, isAlias) ? importQuietly(facts) : nullptr;
    if (!module) {
      hints.tieAll();
      return nullptr;
    }
    hints.learn(facts);
    return hints.areTaken || !hints.everywhere.empty() ? nullptr : std::move(module);
  }

  Model &model;
  const ImportOptions &options;
  Location location;
  NameHints hints;
  SmallVector<StringRef> outputs;
  uint64_t openRanks = 0;
};

OwningOpRef<ModuleOp> importModel(Model &model, const ImportOptions &options, Location location) {
  replaceDefaults(model.proto, options);
  std::string skeleton;
  if (options.keepUnknownOps) {
    skeleton = serializeSkeleton(model);
    inferTypesAfresh(model);
  } else {
    // As for the other domains. A model that is written back keeps the imports that it has.
    model.opsets.try_emplace("", newestOpset(""));
  }
  OwningOpRef<ModuleOp> module = Attempts(model, options, location).run();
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
  auto import = [&](onnx::ModelProto proto, const ImportOptions &how) {
    Model model(std::move(proto), path);
    model.external.mapsFiles = how.mapsWeights;
    return importModel(model, how, location);
  };
  try {
    onnx::ModelProto proto = read();
    ImportOptions forPart = options;
    if (!options.inputs || cutModel(proto, forPart, import))
      module = import(std::move(proto), forPart);
  } catch (const std::exception &error) {
    noteNeededInputs(error, options);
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
