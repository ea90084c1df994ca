// Runs ops, constant subgraphs and whole functions.
#include "Step.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Interruption.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Cost.h"

using namespace mlir;

namespace tinsmith::tin {
namespace interpreter {

Sizes Step::resolve(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<6>(dims, [&](const Dim &dim) {
    Dim value = dim.substitute([&](StringRef name) -> std::optional<Dim> {
      auto bound = bindings.find(name);
      return bound == bindings.end() ? std::nullopt : std::optional<Dim>(bound->second);
    });
    if (!value.isConstant())
      fail("needs the value of " + value.str() + ", which no input gives");
    return value.constant().value_or(0);
  });
}

void forEachIndex(ArrayRef<int64_t> shape, function_ref<void(ArrayRef<int64_t>)> visit) {
  Sizes index(shape.size(), 0);
  for (int64_t left = countOf(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

} // namespace interpreter

namespace {

using interpreter::runBlock;
using interpreter::Sizes;
using interpreter::Step;

std::string describe(ArrayRef<int64_t> shape) { return str(toShape(shape)); }

/// Shapes come from the model, so running out of memory is an error like any other.
void allocateResult(Step &step, ArrayRef<int64_t> shape, Type elementType) {
  int64_t bytes = elementBytes(elementType);
  bool overflows = false;
  for (int64_t extent : shape)
    overflows |= bool(llvm::MulOverflow(bytes, extent, bytes));
  void *memory = overflows ? nullptr : std::calloc(std::max<int64_t>(bytes, 1), 1);
  if (!memory)
    return step.fail("has a result of shape " + describe(shape) + ", which does not fit in memory");
  step.result = Array(shape, elementType, memory, std::shared_ptr<void>(memory, std::free));
}

/// A module whose first function computes an op by its decomposition.
OwningOpRef<ModuleOp> decomposeAside(Operation *op) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(op->getLoc());
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto function =
      func::FuncOp::create(builder, op->getLoc(), "main",
                           builder.getFunctionType(op->getOperandTypes(), op->getResultTypes()));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  Operation *copy = builder.clone(*op);
  copy->setOperands(function.getArguments());
  func::ReturnOp::create(builder, op->getLoc(), copy->getResults());
  replaceByDecomposition(cast<CompositeOp>(copy));
  return module;
}

Block &firstBodyOf(ModuleOp module) {
  return cast<func::FuncOp>(module.getBody()->front()).front();
}

/// The meaning of a composite that has none of its own.
void runDecomposition(Step &step);

void runOp(Step &step) {
  Operation *op = step.op;
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return step.fail("stands for the unsupported operator " + opaque.getOpType());
  if (op->getNumResults() != 1 || !hasKnownShape(op->getResult(0).getType()))
    return step.fail("cannot be interpreted");
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    step.result = Array::fromAttribute(constant.getValue());
    return;
  }

  Sizes shape = step.resolve(shapeOf(op->getResult(0)));
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    step.fail("has a result of the impossible shape " + describe(shape));
  if (!step.error.empty())
    return;
  if (isa<ReshapeOp>(op)) {
    if (interpreter::countOf(shape) != step.operands[0].size())
      return step.fail("cannot reshape " + describe(step.operands[0].shape()) + " to " +
                       describe(shape));
    step.result = step.operands[0].reshaped(shape);
    return;
  }
  allocateResult(step, shape, elementTypeOf(op->getResult(0)));
  if (!step.result || step.result.size() == 0)
    return;
  if (evaluateElementwise(step) || evaluateMovement(step) || evaluateReduction(step) ||
      evaluateComposite(step) || evaluateLayer(step) || evaluateOrdering(step) ||
      evaluateTrees(step))
    return;
  isa<CompositeOp>(op) ? runDecomposition(step) : step.fail("cannot be interpreted");
}

/// The arrays of a run, each kept until its last use.
class Frame {
public:
  void expectUses(Operation *user) {
    for (Value operand : user->getOperands())
      ++slots[operand].usesLeft;
  }
  void define(Value value, Array array) {
    if (auto slot = slots.find(value); slot != slots.end())
      slot->second.array = std::move(array);
  }
  SmallVector<Array> takeOperands(Operation *user) {
    SmallVector<Array> arrays;
    for (Value operand : user->getOperands()) {
      Slot &slot = slots[operand];
      arrays.push_back(--slot.usesLeft == 0 ? std::move(slot.array) : slot.array);
    }
    return arrays;
  }

private:
  struct Slot {
    Array array;
    int64_t usesLeft = 0;
  };
  DenseMap<Value, Slot> slots;
};

void runDecomposition(Step &step) {
  OwningOpRef<ModuleOp> module = decomposeAside(step.op);
  Block &body = firstBodyOf(*module);
  Frame frame;
  for (Operation &op : body)
    frame.expectUses(&op);
  for (auto [argument, operand] : llvm::zip_equal(body.getArguments(), step.operands))
    frame.define(argument, operand);
  for (Operation &op : body.without_terminator()) {
    SmallVector<Array> operands = frame.takeOperands(&op);
    Step part{&op, operands, step.bindings};
    runOp(part);
    if (!part.error.empty())
      return step.fail(part.error);
    frame.define(op.getResult(0), part.result);
  }
  step.result = frame.takeOperands(body.getTerminator()).front();
}

LogicalResult check(RequireOp require, const Bindings &bindings) {
  Step step{require, {}, bindings};
  Sizes sides = step.resolve(require.getSides());
  if (!step.error.empty())
    return emitError(require.getLoc()) << "a check of the shapes " << step.error;
  if (RequireOp::decide(require.getRelation(), sides[0], sides[1]) == true)
    return success();
  // The message may hold other braces, from the model's names, so it is no format string.
  InFlightDiagnostic error = emitError(require.getLoc());
  for (StringRef rest = require.getMessage(); !rest.empty();) {
    if (rest.consume_front("{0}")) {
      error << sides[0];
    } else if (rest.consume_front("{1}")) {
      error << sides[1];
    } else {
      StringRef text = rest.take_front(rest.find('{', 1));
      error << text.str();
      rest = rest.drop_front(text.size());
    }
  }
  return error;
}

InFlightDiagnostic inputError(func::FuncOp function, unsigned index) {
  InFlightDiagnostic error = emitError(function.getLoc()) << "input ";
  if (auto name = function.getArgAttrOfType<StringAttr>(index, TinDialect::kNameAttr))
    error << "'" << name.getValue() << "'";
  else
    error << index;
  return error;
}

FailureOr<Bindings> bindSymbols(func::FuncOp function, ArrayRef<Array> inputs) {
  if (inputs.size() != function.getNumArguments())
    return emitError(function.getLoc())
           << "expected " << function.getNumArguments() << " inputs, but got " << inputs.size();
  Bindings bindings;
  for (auto [index, argument, input] : llvm::enumerate(function.getArguments(), inputs)) {
    if (!hasKnownShape(argument.getType()))
      return inputError(function, index) << " is not a tensor with a known shape";
    if (elementTypeOf(argument) != input.elementType())
      return inputError(function, index) << " has elements of type " << input.elementType()
                                         << ", but must have " << elementTypeOf(argument);
    for (auto [dim, extent] : llvm::zip(shapeOf(argument), input.shape()))
      if (std::optional<StringRef> name = dim.asSymbol())
        bindings.try_emplace(*name, extent);
  }
  for (auto [index, argument, input] : llvm::enumerate(function.getArguments(), inputs)) {
    Step step{function, {}, bindings};
    Shape declared = shapeOf(argument);
    Sizes expected = step.resolve(declared);
    if (step.error.empty() && ArrayRef(expected) == input.shape())
      continue;
    InFlightDiagnostic error = inputError(function, index);
    error << " has shape " << describe(input.shape()) << ", but must have " << str(declared);
    if (step.error.empty() && !constantShape(declared))
      error << ", which is " << describe(expected);
    return error;
  }
  return bindings;
}

/// The ops that `value` is computed from, operands first, unless it depends on more than constants.
std::optional<SmallVector<Operation *>> constantSubgraph(Value value) {
  SmallVector<Operation *> order;
  DenseSet<Operation *> seen;
  SmallVector<std::pair<Operation *, unsigned>> path;
  auto enter = [&](Value next) {
    Operation *op = next.getDefiningOp();
    if (!op || isa<OpaqueOp>(op) || isBarrier(op))
      return false;
    if (seen.insert(op).second)
      path.emplace_back(op, 0);
    return true;
  };
  if (!enter(value))
    return std::nullopt;
  while (!path.empty()) {
    auto &[op, nextOperand] = path.back();
    if (nextOperand == op->getNumOperands())
      order.push_back(path.pop_back_val().first);
    else if (!enter(op->getOperand(nextOperand++)))
      return std::nullopt;
  }
  return order;
}

} // namespace

FailureOr<SmallVector<Array>> interpreter::runBlock(Block &block, ArrayRef<Array> inputs,
                                                    Bindings bindings) {
  SymbolNames undefined = definedSymbols(block);
  std::vector<RequireOp> unchecked(block.op_begin<RequireOp>(), block.op_end<RequireOp>());
  auto checkWhatIsKnown = [&] {
    bool holds = true;
    std::erase_if(unchecked, [&](RequireOp require) {
      bool isKnown = !intersect(symbolsIn(require.getSides()), undefined);
      holds = holds && (!isKnown || succeeded(check(require, bindings)));
      return isKnown;
    });
    return holds;
  };
  if (!checkWhatIsKnown())
    return failure();

  Frame frame;
  for (Operation &op : block)
    frame.expectUses(&op);
  for (auto [argument, input] : llvm::zip_equal(block.getArguments(), inputs))
    frame.define(argument, input);
  for (Operation &op : block.without_terminator()) {
    if (failed(checkInterruption(op.getLoc())))
      return failure();
    if (isControl(&op) || (isa<CompositeOp>(op) && op.getNumResults() > 1)) {
      FailureOr<SmallVector<Array>> results =
          isControl(&op)
              ? runControl(&op, frame.takeOperands(&op), bindings)
              : runBlock(firstBodyOf(*decomposeAside(&op)), frame.takeOperands(&op), bindings);
      for (const std::string &name : definedSymbols(&op))
        undefined.erase(name);
      if (failed(results) || !checkWhatIsKnown())
        return failure();
      for (auto [result, array] : llvm::zip_equal(op.getResults(), *results))
        frame.define(result, array);
    } else if (!isa<RequireOp>(op)) {
      FailureOr<Array> result = evaluate(&op, frame.takeOperands(&op), bindings);
      if (failed(result))
        return failure();
      frame.define(op.getResult(0), *result);
    }
  }
  return frame.takeOperands(block.getTerminator());
}

FailureOr<Array> evaluate(Operation *op, ArrayRef<Array> operands, const Bindings &bindings) {
  if (auto kernel = dyn_cast<KernelOp>(op)) {
    FailureOr<SmallVector<Array>> results = runBlock(*kernel.getBody(), operands, bindings);
    return failed(results) ? FailureOr<Array>(failure()) : results->front();
  }
  Step step{op, operands, bindings};
  runOp(step);
  if (!step.error.empty())
    return emitError(op->getLoc()) << op->getName() << " " << step.error;
  return std::move(step.result);
}

std::optional<Array> evaluateConstant(Value value) {
  std::optional<SmallVector<Operation *>> ops = constantSubgraph(value);
  if (!ops)
    return std::nullopt;
  Frame frame;
  for (Operation *op : *ops)
    frame.expectUses(op);
  const Bindings none;
  Array last;
  for (Operation *op : *ops) {
    SmallVector<Array> operands = frame.takeOperands(op);
    Step step{op, operands, none};
    runOp(step);
    if (!step.error.empty())
      return std::nullopt;
    last = step.result;
    frame.define(op->getResult(0), last);
  }
  return last;
}

std::optional<Array> evaluateCheaply(Value value) {
  auto isCheap = [](Operation *op) {
    double most = kMostExpandedElements;
    if (op->getNumResults() != 1 || !hasKnownShape(op->getResult(0).getType()))
      return false;
    for (Value operand : op->getOperands())
      most = std::max(most, sizeOf(operand));
    return isa<ConstantOp>(op) || (sizeOf(op->getResult(0)) <= most &&
                                   operationsOf(op) <= std::max(most, kMostOperations));
  };
  std::optional<SmallVector<Operation *>> ops = constantSubgraph(value);
  return ops && llvm::all_of(*ops, isCheap) ? evaluateConstant(value) : std::nullopt;
}

FailureOr<SmallVector<Array>> interpret(func::FuncOp function, ArrayRef<Array> inputs) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc()) << "only a function of one block can be interpreted";
  FailureOr<Bindings> bindings = bindSymbols(function, inputs);
  if (failed(bindings))
    return failure();
  FailureOr<SmallVector<Array>> results = runBlock(function.front(), inputs, *bindings);
  if (failed(results))
    return failure();
  for (Array &result : *results)
    result = result.copy();
  return results;
}

} // namespace tinsmith::tin
