// Has a loop's body return only the rows that it adds to a carried tensor, not a copy of it all.
#include "tinsmith/Conversion/Kernels/Appends.h"

#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_APPENDINPLACEPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

constexpr StringLiteral kAppends = "tin.appends";

ArrayRef<int64_t> appendedBy(LoopOp loop) {
  auto numbers = loop->getAttrOfType<DenseI64ArrayAttr>(kAppends);
  return numbers ? numbers.asArrayRef() : ArrayRef<int64_t>();
}

OpOperand &returnedBy(func::FuncOp function, size_t number) {
  return function.front().getTerminator()->getOpOperand(number);
}

/// The first axis of a carried tensor that is not 1, if it alone changes from call to call.
std::optional<int64_t> growingAxis(LoopOp loop, size_t number) {
  func::FuncOp body = calleesOf(loop).front();
  Shape shape = shapeOf(body.getArgument(number)), next = shapeOf(returnedBy(body, number).get());
  int64_t axis =
      llvm::find_if(shape, [](const Dim &extent) { return extent != 1; }) - shape.begin();
  if (axis == int64_t(shape.size()) || !llvm::is_contained(loop.getLocals(), shape[axis]))
    return std::nullopt;
  next[axis] = shape[axis];
  return next == shape ? std::optional(axis) : std::nullopt;
}

bool ownsCallees(Operation *op) {
  return llvm::all_of(calleesOf(op), [](func::FuncOp callee) {
    auto uses = SymbolTable::getSymbolUses(callee, callee->getParentOp());
    return uses && llvm::hasSingleElement(*uses);
  });
}

/// Follows a tensor's way from an argument to a result, through concats, branches and loops.
class Appender {
public:
  explicit Appender(int64_t axis) : axis(axis) {}

  /// Whether `whole` is `base` with rows added, and serves nothing else.
  bool extends(Value whole, Value base) const {
    auto result = dyn_cast<OpResult>(whole);
    if (whole == base || !result || !whole.hasOneUse())
      return whole == base;
    Operation *op = result.getOwner();
    size_t number = result.getResultNumber();
    if (auto concat = dyn_cast<ConcatOp>(op))
      return int64_t(concat.getAxis()) == axis && extends(op->getOperand(0), base);
    if (!isa<IfOp, LoopOp>(op) || !hasPrivateLength(result) || !ownsCallees(op))
      return false;
    if (auto loop = dyn_cast<LoopOp>(op))
      return appendedAxis(loop, number) == axis &&
             isIgnored(calleesOf(op).front().getArgument(number)) &&
             extends(loop.getInputs()[number], base);
    return llvm::all_of(calleesOf(op), [&](func::FuncOp side) {
      Value inner = argumentFor(cast<IfOp>(op), side, base);
      return inner && extends(returnedBy(side, number).get(), inner);
    });
  }

  /// For a result that `extends` the argument `base`.
  void returnOnlyAdded(func::FuncOp function, size_t number, Value base) const {
    OpOperand &returned = returnedBy(function, number);
    SmallVector<Value> added = takeAdded(returned.get(), base);
    OpBuilder builder(returned.getOwner());
    GraphBuilder graph(builder, returned.get().getLoc());
    returned.set(added.empty() ? noRows(graph, base) : graph.concat(added, axis));
    function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                             returned.getOwner()->getOperandTypes()));
    removeDeadOps(function.front(), /*keepsChecks=*/true);
  }

private:
  SmallVector<Value> takeAdded(Value whole, Value base) const {
    if (whole == base)
      return {};
    Operation *op = whole.getDefiningOp();
    size_t number = cast<OpResult>(whole).getResultNumber();
    if (auto choice = dyn_cast<IfOp>(op)) {
      for (func::FuncOp side : calleesOf(op))
        returnOnlyAdded(side, number, argumentFor(choice, side, base));
      return {whole};
    }
    SmallVector<Value> added = takeAdded(op->getOperand(number), base);
    if (isa<ConcatOp>(op)) {
      llvm::append_range(added, op->getOperands().drop_front());
      return added;
    }
    OpBuilder builder(op);
    GraphBuilder graph(builder, op->getLoc());
    op->setOperand(number, added.empty() ? noRows(graph, base) : graph.concat(added, axis));
    return {whole};
  }

  Value noRows(GraphBuilder &graph, Value like) const {
    Shape shape = shapeOf(like);
    shape[axis] = 0;
    return graph.broadcast(graph.scalar(0, elementTypeOf(like)), shape);
  }

  static Value argumentFor(IfOp choice, func::FuncOp side, Value input) {
    for (auto [given, argument] : llvm::zip_equal(choice.getInputs(), side.getArguments()))
      if (given == input)
        return argument;
    return {};
  }

  /// Whether nothing would notice if the argument had fewer rows.
  bool isIgnored(BlockArgument argument) const {
    SymbolNames length = symbolsIn(shapeOf(argument)[axis]);
    return argument.use_empty() && llvm::none_of(*argument.getOwner(), [&](Operation &op) {
             return intersect(usedSymbols(&op), length);
           });
  }

  /// Whether its op defines the result's length, which only the concats on its way out use.
  bool hasPrivateLength(OpResult result) const {
    Operation *owner = result.getOwner();
    Dim extent = shapeOf(result)[axis];
    SymbolNames length = symbolsIn(extent);
    auto hasLength = [&](Value x) { return intersect(symbolsIn(shapeOf(x)), length); };
    if (!extent.asSymbol() || !intersect(definedSymbols(owner), length) ||
        llvm::count_if(owner->getResults(), hasLength) > 1)
      return false;
    llvm::SmallPtrSet<Operation *, 4> way{owner, owner->getBlock()->getTerminator()};
    for (Operation *op = *result.user_begin(); isa<ConcatOp>(op); op = *op->user_begin())
      way.insert(op);
    return llvm::none_of(*owner->getBlock(), [&](Operation &op) {
      return !way.contains(&op) && intersect(usedSymbols(&op), length);
    });
  }

  int64_t axis;
};

void appendInPlace(LoopOp loop) {
  func::FuncOp body = calleesOf(loop).front();
  SmallVector<int64_t> numbers(appendedBy(loop));
  for (int64_t number : llvm::seq(int64_t(loop.getCarried()))) {
    std::optional<int64_t> axis = growingAxis(loop, number);
    Value base = body.getArgument(number);
    if (!axis || llvm::is_contained(numbers, number) ||
        !Appender(*axis).extends(returnedBy(body, number).get(), base) || !ownsCallees(loop))
      continue;
    Appender(*axis).returnOnlyAdded(body, number, base);
    numbers.push_back(number);
    loop->setAttr(kAppends, DenseI64ArrayAttr::get(loop.getContext(), numbers));
  }
}

struct AppendInPlacePass : impl::AppendInPlacePassBase<AppendInPlacePass> {
  void runOnOperation() override {
    // Callees come after their callers, and an inner loop must be done first.
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : llvm::reverse(functions))
      for (LoopOp loop : function.getOps<LoopOp>())
        appendInPlace(loop);
  }
};

} // namespace

std::optional<int64_t> appendedAxis(LoopOp loop, size_t number) {
  bool isMarked = number < loop.getCarried() && llvm::is_contained(appendedBy(loop), number);
  return isMarked ? growingAxis(loop, number) : std::nullopt;
}

} // namespace tinsmith::kernels
