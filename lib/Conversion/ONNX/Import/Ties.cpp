// Which of the axes that a model names alike are compiled as one dimension.
#include "Ties.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

bool hasConvolutionOrAttention(const Nodes &nodes) {
  bool followsSoftmax = false;
  for (const onnx::NodeProto &node : nodes) {
    StringRef type = node.op_type();
    if (type.contains("Conv") || type.contains("Attention") ||
        (followsSoftmax && (type.contains("MatMul") || type == "Einsum")))
      return true;
    followsSoftmax |= type.contains("Softmax");
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g() && hasConvolutionOrAttention(attribute.g().node()))
        return true;
  }
  return false;
}

bool hasConvolutionOrAttention(const onnx::ModelProto &model) {
  return hasConvolutionOrAttention(model.graph().node()) ||
         llvm::any_of(model.functions(), [](const onnx::FunctionProto &function) {
           return hasConvolutionOrAttention(function.node());
         });
}

bool holdsByNames(const Facts::Requirement &check) {
  return RequireOp::decide(check.relation, withDeclaredNames(check.left),
                           withDeclaredNames(check.right)) == true;
}

/// Whether a check says no more and no less than that two axes of one name are equal.
bool equatesAliases(const Facts::Requirement &check) {
  Dim difference = check.left - check.right;
  SymbolNames symbols = symbolsIn(difference);
  return check.relation == Relation::Equal && symbols.size() == 2 && holdsByNames(check) &&
         llvm::all_of(symbols, [&](const std::string &symbol) {
           std::optional<Dim> factor = difference.linearCoefficient(symbol);
           return factor && factor->isConstant();
         });
}

/// Whether a check, such as `a + b = c`, has axes of one name in roles where they may differ.
bool tellsAliasesApart(const Facts::Requirement &check) {
  Shape sides{check.left, check.right};
  Shape declared = llvm::map_to_vector<4>(sides, withDeclaredNames);
  return symbolsIn(declared).size() < symbolsIn(sides).size() && !holdsByNames(check);
}

/// Where a check equates a broadcast with an extent that one of its operands has by its names, as
/// between attention's scores and values, it is that operand which meets the extent.
Facts::Requirement pastBroadcast(const Facts::Requirement &check, const Facts &facts) {
  if (check.relation != Relation::Equal || holdsByNames(check))
    return check;
  for (const Facts::Requirement &other : facts.checks())
    for (const auto &[side, opposite] :
         {std::pair(check.left, check.right), {check.right, check.left}})
      if (other.relation == Relation::BroadcastsTo && other.right == side &&
          withDeclaredNames(other.left) == withDeclaredNames(opposite))
        return {Relation::Equal, other.left, opposite, check.reason};
  return check;
}

} // namespace

NameHints::NameHints(const Model &model) : areTaken(hasConvolutionOrAttention(model.proto)) {}

void NameHints::learn(const onnx::GraphProto &subgraph, const Facts &facts) {
  if (isLearning && areTaken)
    inSubgraphs[&subgraph] = tiesIn(facts);
}

void NameHints::tieAll() {
  for (const std::string &symbol : symbols)
    if (declaredName(symbol) != symbol)
      everywhere[symbol] = declaredName(symbol);
  inSubgraphs.clear();
  isLearning = false;
}

Ties NameHints::tiesIn(const Facts &facts) const {
  // Each layer of a decoder may only compare its own cache with the mask, so meeting is transitive.
  llvm::StringMap<int> numbers;
  auto numberOf = [&](StringRef symbol) {
    return numbers.try_emplace(symbol, int(numbers.size())).first->second;
  };
  llvm::EquivalenceClasses<int> meeting;
  for (const Facts::Requirement &stated : facts.checks()) {
    Facts::Requirement check = areTaken ? pastBroadcast(stated, facts) : stated;
    if (areTaken ? tellsAliasesApart(check) : !equatesAliases(check))
      continue;
    SymbolNames met =
        areTaken ? symbolsIn({check.left, check.right}) : symbolsIn(check.left - check.right);
    for (const std::string &symbol : met)
      meeting.unionSets(numberOf(*met.begin()), numberOf(symbol));
  }
  Ties ties;
  std::map<std::pair<int, StringRef>, StringRef> firsts;
  for (const std::string &symbol : symbols) {
    int group = meeting.getOrInsertLeaderValue(numberOf(symbol));
    auto [first, isFirst] = firsts.try_emplace({group, declaredName(symbol)}, symbol);
    if (!isFirst)
      ties[symbol] = first->second;
  }
  return ties;
}

} // namespace tinsmith::importer
