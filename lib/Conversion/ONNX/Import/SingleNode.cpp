// Runs the importer on one node, whose inputs are values of a module that exists already.
#include "tinsmith/Conversion/ONNX/SingleNode.h"

#include "GraphImporter.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith {
namespace {

/// The importer ends the name of each new dimension and function with a count. This gives the
/// first that `name` cannot have.
size_t countAfter(StringRef name) {
  // A user's dimension may end in any number, which the importer would never count up to.
  constexpr size_t kMostDigits = 6;
  name = name.rtrim('_');
  StringRef digits = name.drop_front(name.rtrim("0123456789").size());
  size_t count = 0;
  return digits.size() <= kMostDigits && llvm::to_integer(digits, count, 10) ? count + 1 : 0;
}

void avoidNamesOf(ModuleOp module, importer::GraphImporter &reader) {
  size_t symbols = 0;
  AttrTypeWalker walker;
  walker.addWalk([&](tin::DimsAttr dims) {
    for (const std::string &name : tin::symbolsIn(dims.getDims()))
      symbols = std::max(symbols, countAfter(name));
  });
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    reader.functionCount = std::max(reader.functionCount, countAfter(function.getName()));
    walker.walk(function.getFunctionType());
    for (Operation &op : function.getOps()) {
      if (isa<tin::OpaqueOp>(op))
        for (Type type : op.getResultTypes())
          walker.walk(type);
      if (!tin::isControl(&op))
        continue;
      walker.walk(op.getAttrDictionary());
      for (const std::string &name : tin::definedSymbols(&op))
        reader.facts.addFromData(name);
    }
  }
  reader.symbolsFromData.resize(symbols);
}

/// Operands such as a Reshape's target are known through the ops that compute them.
void evaluateProducers(const llvm::StringMap<Value> &values, importer::GraphImporter &reader) {
  llvm::SetVector<Operation *> producers;
  auto add = [&](Value value) {
    if (Operation *op = value.getDefiningOp(); op && !isa<tin::OpaqueOp>(op))
      producers.insert(op);
  };
  for (const auto &entry : values)
    add(entry.second);
  for (size_t next = 0; next < producers.size(); ++next)
    llvm::for_each(producers[next]->getOperands(), add);
  SmallVector<Operation *> ordered(producers.getArrayRef());
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ordered)
    reader.arithmetic.evaluate(op);
}

} // namespace

onnx::ModelProto definitionsOf(ModuleOp module) {
  onnx::ModelProto model;
  if (auto header = module->getAttrOfType<StringAttr>(kOnnxModelAttr))
    expect(model.ParseFromArray(header.data(), int(header.size())), "the module's ", kOnnxModelAttr,
           " is no ONNX model");
  else if (auto opset = module->getAttrOfType<IntegerAttr>(kOpsetAttr))
    model.add_opset_import()->set_version(opset.getInt());
  model.clear_graph();
  return model;
}

SmallVector<Value> importSingleNode(const onnx::NodeProto &node, onnx::ModelProto definitions,
                                    const llvm::StringMap<Value> &values, Block &block,
                                    Location location) {
  using namespace importer;
  *definitions.mutable_graph()->add_node() = node;
  Model model(std::move(definitions), std::nullopt);
  StringRef domain = canonicalDomain(node.domain());
  int64_t opset = model.opsets.lookup(domain);
  expect(model.findFunction(node) || findOperator(domain, node.op_type(), opset),
         "there is no such operator to import at opset ", opset,
         "; docs/operators.md lists them. To carry it along unread, give its results' types as "
         "`outputs`");

  ImportOptions options;
  Signature signature(model.proto.graph(), options, {}, /*openRanks=*/0, location.getContext());
  NameHints hints(model);
  hints.tieAll();
  Facts facts;
  GraphImporter reader(model, signature, options, hints, facts, location);
  avoidNamesOf(block.getParentOp()->getParentOfType<ModuleOp>(), reader);
  evaluateProducers(values, reader);
  reader.builder.setInsertionPointToEnd(&block);
  reader.nodeTitle = sentence("node '", nodeName(node), "' (", node.op_type(), ")");
  Scope scope{model.opsets, nullptr, values};
  Results results = reader.importNested(model.proto.graph().node(),
                                        llvm::to_vector_of<StringRef>(node.output()), scope);
  expect(llvm::none_of(results, isStandIn),
         "its result is a sequence, an optional or of a narrow type, which no Value can be");
  reader.builder.setInsertionPointToStart(&block);
  facts.emit(reader.builder);
  return {results.begin(), results.end()};
}

} // namespace tinsmith
