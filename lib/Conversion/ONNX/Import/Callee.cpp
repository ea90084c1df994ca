// A function that a branch or a loop calls, while it is being imported.
#include "Callee.h"

#include "GraphImporter.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Weights are copied into a function, whose kernels can then pack them.
bool isWorthCopying(Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0)
    return false;
  bool isCheap = isa<ExtentsOp, IotaOp>(op) || isView(op) ||
                 (isa<ConstantOp, ConcatOp, ElementwiseOp>(op) && constantShape(shapeOf(value)));
  return isCheap &&
         llvm::all_of(op->getOperands(), [&](Value x) { return isWorthCopying(x, budget); });
}

} // namespace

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

Value Callee::copyInside(Value value, IRMapping &copies, OpBuilder &builder) {
  if (!copies.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      copyInside(operand, copies, builder);
    builder.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookup(value);
}

Values Callee::close(ArrayRef<Callee *> callees) {
  llvm::SetVector<Value, Values> captured;
  for (Callee *callee : callees) {
    Block &body = callee->function.front();
    auto builder = OpBuilder::atBlockEnd(&body);
    func::ReturnOp::create(builder, builder.getUnknownLoc(), callee->results);
    builder.setInsertionPointToStart(&body);
    callee->facts.emit(builder);
    callee->n.importer.arithmetic.forget(body);
    removeDeadOps(body, /*keepsChecks=*/true);

    builder.setInsertionPointToStart(&body);
    IRMapping copies;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body)))
      for (OpOperand &use : op->getOpOperands()) {
        if (use.get().getParentBlock() == &body)
          continue;
        if (int budget = 64; isWorthCopying(use.get(), budget))
          use.set(callee->copyInside(use.get(), copies, builder));
        else
          captured.insert(use.get());
      }
  }
  for (Callee *callee : callees) {
    Block &body = callee->function.front();
    for (Value value : captured)
      value.replaceUsesWithIf(body.addArgument(value.getType(), callee->function.getLoc()),
                              [&](OpOperand &use) { return use.getOwner()->getBlock() == &body; });
    callee->function.setType(FunctionType::get(callee->function.getContext(),
                                               body.getArgumentTypes(),
                                               body.getTerminator()->getOperandTypes()));
  }
  return captured.takeVector();
}

} // namespace tinsmith::importer
