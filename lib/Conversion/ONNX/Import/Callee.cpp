// A function that a branch or a loop calls, while it is being imported.
#include "Callee.h"

#include "GraphImporter.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
Callee::Callee(Node &n, StringRef role)
    : n(n), facts(n.facts.forCallee()), olderSymbols(n.importer.symbolsFromData.size()) {
  constexpr size_t kMostFunctions = 10'000;
  expect(!n.importer.staysExportable(), "it needs a branch or a loop");
  size_t number = n.importer.functionCount++;
  if (number > kMostFunctions)
    throw UnsupportedOperator("the model has too many branches and loops");
  auto module = n.builder.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  function = func::FuncOp::create(builder, builder.getUnknownLoc(), sentence(role, number),
                                  builder.getFunctionType({}, {}));
  function.setPrivate();
  function.addEntryBlock();
}

void Callee::inside(function_ref<void()> build) {
  GraphImporter &importer = n.importer;
  OpBuilder::InsertionGuard guard(n.builder);
  auto exchange = [&] {
    std::swap(importer.facts, facts);
    std::swap(importer.lastExamined, lastExamined);
  };
  exchange();
  llvm::scope_exit leave(exchange);
  n.builder.setInsertionPointToEnd(&function.front());
  build();
  importer.examineNewOps();
}

bool Callee::isOuter(const Dim &dim) const {
  return llvm::none_of(llvm::drop_begin(n.importer.symbolsFromData, olderSymbols),
                       [&](const std::string &name) { return dim.dependsOn(name); });
}

Values Callee::close(ArrayRef<Callee *> callees) {
  SmallVector<func::FuncOp> functions;
  for (Callee *callee : callees) {
    Block &body = callee->function.front();
    auto builder = OpBuilder::atBlockEnd(&body);
    func::ReturnOp::create(builder, builder.getUnknownLoc(), callee->results);
    builder.setInsertionPointToStart(&body);
    callee->facts.emit(builder);
    callee->n.importer.arithmetic.forget(body);
    functions.push_back(callee->function);
  }
  Values captured = captureOuterValues(functions);
  // An argument can have the shape that the checks ensure, which saves its reshape.
  for (Callee *callee : callees)
    if (callee->facts.equatesAliases())
      renameDimensions(
          callee->function, [&](const Dim &dim) { return callee->facts.withEqualAliases(dim); },
          /*keepsChecks=*/true);
  return captured;
}

} // namespace tinsmith::importer
