// The exporter's entry points, where refusals become diagnostics.
#include "tinsmith/Conversion/ONNX/Export.h"

#include "Header.h"
#include "MlOps.h"
#include "Writer.h"

#include "tinsmith/Conversion/ONNX/DataFiles.h"
#include "tinsmith/Conversion/ONNX/ModelFile.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tinsmith {
namespace {

using namespace exporter;

/// For a module that came from no model. It has LayerNormalization, and most runtimes take it.
constexpr int64_t kDefaultOpset = 17;

int64_t chooseOpset(ModuleOp module, std::optional<int64_t> wanted) {
  auto own = module->getAttrOfType<IntegerAttr>(kOpsetAttr);
  int64_t opset = own && own.getInt() > 0 ? std::max(own.getInt(), kOldestOpset) : kDefaultOpset;
  if (std::optional<std::string> complaint = checkOpset(wanted.value_or(opset)))
    refuse(*complaint);
  return wanted.value_or(opset);
}

std::string portName(Attribute name, StringRef kind, size_t position) {
  auto text = dyn_cast_if_present<StringAttr>(name);
  return text && !text.empty() ? text.str() : sentence(kind, position);
}

/// The import has made plain tensors of such an input or output.
void expectPlain(DictionaryAttr port) {
  auto name = port ? port.getAs<StringAttr>(tin::TinDialect::kNameAttr) : StringAttr();
  expect(!name || !(port.contains(tin::TinDialect::kNarrowTypeAttr) ||
                    name.strref().ends_with("#shapes") || name.strref().ends_with("#optional")),
         "writing back a sequence, an optional or a narrow type is not supported; load the model "
         "with keep_unknown_ops");
}

/// The model's own nodes have their domains declared already.
void declareNewDomains(onnx::ModelProto &model, func::FuncOp function) {
  for (tin::OpaqueOp op : function.getOps<tin::OpaqueOp>()) {
    auto version = op->getAttrOfType<IntegerAttr>(kOpsetAttr);
    if (!version || isStandardDomain(op.getDomain()))
      continue;
    auto &imports = *model.mutable_opset_import();
    auto found = llvm::find_if(imports, [&](auto &one) { return one.domain() == op.getDomain(); });
    if (found != imports.end()) {
      expect(found->version() == version.getInt(), "the model has opset ", found->version(), " of ",
             op.getDomain(), ", so it cannot hold a ", op.getOpType(), " of opset ",
             version.getInt());
      continue;
    }
    onnx::OperatorSetIdProto &entry = *imports.Add();
    entry.set_domain(op.getDomain().str());
    entry.set_version(version.getInt());
  }
}

/// `location` follows the op that is being written.
OnnxModel exportFunction(func::FuncOp function, std::optional<int64_t> wanted, Location &location) {
  constexpr StringLiteral kName = tin::TinDialect::kNameAttr;
  expect(function.getBody().hasOneBlock(), "the function must have one block");
  expect(function.getNumResults() > 0, "the module has no outputs");
  auto module = function->getParentOfType<ModuleOp>();
  auto contents = std::make_shared<OnnxModel::Contents>();
  onnx::ModelProto &model = contents->proto = readHeader(module);
  int64_t opset = contents->opset = chooseOpset(module, wanted);
  int64_t own = standardOpset(model.opset_import());
  Writer writer(function.getContext(), opset, own > 0 ? own : opset);
  writer.mlOpset = chooseMlOpset(model, function);

  std::vector<Port> inputs, outputs;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    expectPlain(function.getArgAttrDict(i));
    Tensor tensor = writer.newEdge(argument.getType());
    inputs.push_back({portName(function.getArgAttr(i, kName), "input", i), tensor});
    writer.define(argument, tensor);
    writer.offerDimensions(tensor);
  }
  for (tin::RequireOp require : function.getOps<tin::RequireOp>())
    if (require.getRelation() == tin::Relation::AtMost &&
        tin::provablyBelow(0, require.getSides()[0]))
      writer.assumeNonZero(require.getSides()[1]);
  for (Operation &op : llvm::make_early_inc_range(function.front().without_terminator())) {
    location = op.getLoc();
    expect(hasOnnxForm(&op) || isa<tin::MeasureOp>(op), "writing ", op.getName(),
           " back is not supported; load the model with keep_unknown_ops, which keeps the node as "
           "it is");
    writer.write(&op);
  }
  writer.origin.clear();
  for (auto [i, result] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
    location = result.getLoc();
    expectPlain(function.getResultAttrDict(i));
    std::string name = portName(function.getResultAttr(i, kName), "output", i);
    outputs.push_back({name, writeLabels(writer, writer.full(result), function.getResultAttrDict(i),
                                         name, *model.mutable_graph())});
  }
  location = function.getLoc();

  assemble(writer, inputs, outputs, *contents);
  declarePorts(*model.mutable_graph(), inputs, outputs);
  declareNewDomains(model, function);
  declareOpset(model, opset);
  declareMlOpset(model, writer.mlOpset);
  contents->nodeCounts = countNodes(*model.mutable_graph());
  return OnnxModel(contents);
}

} // namespace

FailureOr<OnnxModel> exportOnnx(func::FuncOp function, std::optional<int64_t> opset) {
  Location location = function.getLoc();
  // Writing decomposes ops, so it works on a copy, which shares the weights.
  IRMapping copies;
  OwningOpRef<Operation *> module = function->getParentOp()->clone(copies);
  try {
    return exportFunction(cast<func::FuncOp>(copies.lookup(function.getOperation())), opset,
                          location);
  } catch (const Refusal &refusal) {
    return emitError(location) << StringRef(refusal.what()).str();
  }
}

llvm::Expected<OnnxSurvey> surveyOnnxFile(StringRef path) {
  try {
    onnx::ModelProto model = readModel(path);
    return OnnxSurvey{standardOpset(model.opset_import()), countNodes(*model.mutable_graph()),
                      dataFilesOf(model)};
  } catch (const std::exception &error) {
    return llvm::createStringError(path + ": " + error.what());
  }
}

} // namespace tinsmith
