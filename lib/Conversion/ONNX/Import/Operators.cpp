// Looks operators up, and lists them for the manual.
#include "Operators.h"

#include "GraphImporter.h"

#include "tinsmith/Conversion/ONNX/Import.h"

#include "onnx/defs/schema.h"

using namespace mlir;

namespace tinsmith {
namespace importer {
namespace {

/// By domain and name, and then by first opset.
using Table = std::map<std::pair<StringRef, StringRef>, std::map<int64_t, Operator>>;

const Table &table() {
  static const Table all = [] {
    Table table;
    for (auto family :
         {activationOperators,   attentionOperators,     blockWeightOperators, controlOperators,
          convolutionOperators,  detectionOperators,     elementwiseOperators, fusedOperators,
          gatherOperators,       generatorOperators,     legacyOperators,      matrixOperators,
          microsoftOperators,    normalizationOperators, poolOperators,        precursorOperators,
          quantizationOperators, randomOperators,        recurrentOperators,   reductionOperators,
          resizeOperators,       samplingOperators,      scatterOperators,     selectionOperators,
          sequenceOperators,     shapeOperators,         signalOperators,      sliceOperators,
          textOperators})
      for (const Operator &entry : family())
        table[{entry.domain, entry.name}].emplace(entry.firstOpset, entry);
    for (auto family :
         {encoderOperators, featureOperators, linearModelOperators, treeEnsembleOperators})
      for (Operator &entry : family()) {
        entry.domain = kMlDomain;
        table[{entry.domain, entry.name}].emplace(entry.firstOpset, entry);
      }
    return table;
  }();
  return all;
}

} // namespace

Operators taking(Takes takes, Operators operators, const Operators &others) {
  for (Operator &entry : operators)
    entry.takes = takes;
  llvm::append_range(operators, others);
  return operators;
}

Operators inMicrosoftDomain(Operators operators) {
  for (Operator &entry : operators)
    entry.domain = kMicrosoftDomain;
  return operators;
}

Results allAsStandard(Node &n, StringRef opType, ArrayRef<Value> inputs, int64_t opset) {
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(opType.str(), int(opset), "");
  n.importer.examineNewOps();
  Node standard(n.importer, n.scope, n.proto, schema, opset, inputs);
  return findOperator("", opType, opset)->import(standard);
}

Value asStandard(Node &n, StringRef opType, ArrayRef<Value> inputs, int64_t opset) {
  return allAsStandard(n, opType, inputs, opset).front();
}

Results asMicrosoft(Node &n, StringRef opType, ArrayRef<Value> inputs) {
  n.importer.examineNewOps();
  Node other(n.importer, n.scope, n.proto, nullptr, n.opset, inputs);
  return findOperator(kMicrosoftDomain, opType, n.opset)->import(other);
}

const Operator *findOperator(StringRef domain, StringRef name, int64_t opset) {
  auto versions = table().find({domain, name});
  if (versions == table().end())
    return nullptr;
  auto next = versions->second.upper_bound(opset);
  return next == versions->second.begin() ? nullptr : &std::prev(next)->second;
}

} // namespace importer

std::string operatorReference() {
  std::string page = "| operator | from opset | limits |\n|---|---|---|\n";
  for (const auto &[key, versions] : importer::table()) {
    auto [domain, name] = key;
    StringRef limits = versions.rbegin()->second.limits;
    page += sentence("| ", domain, domain.empty() ? "" : ".", name, " | ", versions.begin()->first,
                     " | ", limits, limits.empty() ? "|\n" : " |\n");
  }
  return page;
}

} // namespace tinsmith
