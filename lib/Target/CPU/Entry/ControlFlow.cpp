// Branches, loops, and the dimensions that come from data. A function that is called keeps each of
// its results in an arena of its own, where the caller reads it, unless the caller only passes it
// on.
#include "Frame.h"

#include "tinsmith/Conversion/Kernels/Appends.h"
#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace tinsmith::tin;
using arith::CmpIPredicate;

namespace tinsmith::cpu {
namespace {

/// A tensor that differs with the path that was taken.
class TensorVariable {
public:
  TensorVariable(Host &host, int64_t rank)
      : host(host), rank(rank), record(host.variable(rank + 1)) {}

  void set(const Tensor &tensor) const {
    for (auto [axis, extent] : llvm::enumerate(tensor.extents))
      host.setSlot(record, axis, extent);
    host.setSlot(record, rank, tensor.data);
  }

  Tensor get() const {
    Tensor tensor{host.slot(record, rank, host.pointer)};
    for (int64_t axis = 0; axis < rank; ++axis)
      tensor.extents.push_back(host.slot(record, axis, host.i64));
    return tensor;
  }

private:
  Host &host;
  int64_t rank;
  Value record;
};

SmallVector<TensorVariable> variablesFor(Host &host, ValueRange tensors) {
  return llvm::map_to_vector(tensors, [&](Value x) { return TensorVariable(host, rankOf(x)); });
}

Tensors valuesOf(ArrayRef<TensorVariable> variables) {
  return llvm::map_to_vector(variables, [](const TensorVariable &x) { return x.get(); });
}

Value isTrue(Host &host, Value flag) {
  Value byte = LLVM::LoadOp::create(host.b, host.b.getI8Type(), flag);
  return arith::CmpIOp::create(host.b, CmpIPredicate::ne, byte,
                               arith::ConstantIntOp::create(host.b, 0, 8));
}

/// Firmware may have no C library, so LLVM must not make a call of this.
void copyBytes(Host &host, Value from, Value to, Value count) {
  ImplicitLocOpBuilder &b = host.b;
  Value counter = host.variable();
  host.setSlot(counter, 0, host.number(0));
  Block *test = host.newBlock(), *after = host.newBlock();
  host.enter(test);
  Value i = host.slot(counter, 0, host.i64);
  host.enter(host.newBlock(), arith::CmpIOp::create(b, CmpIPredicate::slt, i, count), after);
  Value byte = LLVM::LoadOp::create(b, b.getI8Type(), host.advance(from, i));
  LLVM::StoreOp::create(b, byte, host.advance(to, i), /*alignment=*/1, /*isVolatile=*/true);
  host.setSlot(counter, 0, arith::AddIOp::create(b, i, host.number(1)));
  LLVM::BrOp::create(b, test);
  b.setInsertionPointToEnd(after);
}

void defineExtents(Frame &frame, ValueRange values, ArrayRef<Tensor> tensors, ArrayRef<Dim> names) {
  for (auto [value, tensor] : llvm::zip(values, tensors))
    for (auto [dim, extent] : llvm::zip_equal(shapeOf(value), tensor.extents))
      if (llvm::is_contained(names, dim))
        frame.define(dim, extent);
}

/// Which of its function's results a branch's result is, if it goes there without a copy.
std::optional<size_t> passedOnAs(Value result) {
  for (OpOperand &use : result.getUses())
    if (kernels::isPassedOn(use))
      return use.getOperandNumber();
  return std::nullopt;
}

} // namespace

void Frame::runControl(Operation *op, OutputSource source) {
  if (auto measureOp = dyn_cast<MeasureOp>(op))
    return measure(measureOp);
  if (auto draw = dyn_cast<DrawOp>(op)) {
    define(draw.getDefines().front(),
           host.invoke(&tin_abi_host::draw, host.i64, host.number(draw.getRepeatable())));
    return;
  }
  Tensors results = isa<IfOp>(op) ? branch(cast<IfOp>(op), source) : loop(cast<LoopOp>(op));
  defineExtents(*this, op->getResults(), results, op->getAttrOfType<DimsAttr>("defines").getDims());
  for (auto [result, tensor] : llvm::zip_equal(op->getResults(), results))
    borrowed[result] = tensor.data;
}

void Frame::measure(MeasureOp op) {
  Value data = addressOf(op.getInput()), limit = host.number(kLargestExtent);
  for (auto [i, name] : llvm::enumerate(op.getDefines())) {
    Value size = host.slot(data, i, host.i64);
    host.check(arith::CmpIOp::create(host.b, CmpIPredicate::ule, size, limit), size, limit,
               messageFor(op, "a size or position is {0}, but must be from 0 to {1}"));
    define(name, size);
  }
}

Tensors Frame::branch(IfOp op, OutputSource source) {
  Values arguments = llvm::map_to_vector(op.getInputs(), [&](Value x) { return addressOf(x); });
  SmallVector<TensorVariable> results = variablesFor(host, op.getResults());
  int64_t firstArena = host.newArenas(op.getNumResults());
  std::array sides{host.newBlock(), host.newBlock()};
  Block *after = host.newBlock();
  host.enter(sides[0], isTrue(host, addressOf(op.getCondition())), sides[1]);
  for (auto [side, callee] : llvm::zip_equal(sides, calleesOf(op))) {
    host.b.setInsertionPointToEnd(side);
    Frame inner(host, callee, this);
    for (OpResult result : op.getResults())
      if (std::optional<size_t> own = passedOnAs(result); own && states.contains(*own))
        inner.giveState(result.getResultNumber(), states.at(*own));
    Tensors tensors = inner.run(arguments, [&](size_t number, ValueRange extents, Value bytes) {
      std::optional<size_t> own = passedOnAs(op.getResult(number));
      return own ? source(*own, extents, bytes)
                 : host.reserve(host.number(firstArena + int64_t(number)), bytes);
    });
    for (auto [result, tensor] : llvm::zip_equal(results, tensors))
      result.set(tensor);
    host.enter(after);
  }
  Tensors tensors = valuesOf(results);
  for (auto [result, tensor] : llvm::zip_equal(op.getResults(), tensors))
    if (std::optional<size_t> own = passedOnAs(result))
      outputs[*own] = tensor;
  return tensors;
}

Tensors Frame::loopInWorkspace(LoopOp op) {
  ImplicitLocOpBuilder &b = host.b;
  size_t carried = op.getCarried();
  Values arguments = llvm::map_to_vector(op.getInputs(), [&](Value x) { return addressOf(x); });
  SmallVector<TensorVariable> results = variablesFor(host, op.getResults());
  auto reserve = [&](Value like) {
    return host.reserve(host.number(host.newArenas()), value(kernels::bytesOf(like)));
  };
  // A carried tensor alternates between two blocks, starting in the second.
  SmallVector<std::array<Value, 2>> blocks;
  for (auto [number, tensor, result] : llvm::enumerate(op.getResults(), results)) {
    Value own = reserve(tensor);
    blocks.push_back({number < carried ? reserve(tensor) : own, own});
    result.set({own, llvm::map_to_vector(shapeOf(tensor), [&](const Dim &x) { return value(x); })});
    if (number < carried)
      copyBytes(host, arguments[number], own, value(kernels::bytesOf(tensor)));
  }
  Value counter = host.variable();
  host.setSlot(counter, 0, host.number(0));
  Block *test = host.newBlock(), *after = host.newBlock();
  host.enter(test);
  Value index = host.slot(counter, 0, host.i64);
  Tensors state = valuesOf(results);
  Value proceeds =
      arith::CmpIOp::create(b, CmpIPredicate::slt, index, value(op.getLimit().front()));
  if (op.getConditional())
    proceeds = arith::AndIOp::create(b, proceeds, isTrue(host, state.front().data));
  host.enter(host.newBlock(), proceeds, after);

  Frame body(host, calleesOf(op).front(), this);
  body.define(op.getLocals().front(), index);
  for (size_t number = 0; number < carried; ++number)
    arguments[number] = state[number].data;
  Value isOdd = arith::TruncIOp::create(b, b.getI1Type(), index);
  Tensors tensors = body.run(arguments, [&](size_t number, ValueRange, Value bytes) -> Value {
    if (number < carried)
      return arith::SelectOp::create(b, isOdd, blocks[number][1], blocks[number][0]);
    return host.advance(blocks[number][0], arith::MulIOp::create(b, index, bytes));
  });
  for (auto [result, tensor] : llvm::zip(ArrayRef(results).take_front(carried), tensors))
    if (tensor.data)
      result.set(tensor);
  host.setSlot(counter, 0, arith::AddIOp::create(b, index, host.number(1)));
  LLVM::BrOp::create(b, test);
  b.setInsertionPointToEnd(after);
  return state;
}

Tensors Frame::loop(LoopOp op) {
  if (host.parts.standalone && op.getDefines().empty() && op.getLocals().size() == 1 &&
      llvm::all_of(op.getResults(), [](Value x) { return kernels::bytesOf(x).isConstant(); }))
    return loopInWorkspace(op);
  ImplicitLocOpBuilder &b = host.b;
  size_t carried = op.getCarried();
  Values arguments = llvm::map_to_vector(op.getInputs(), [&](Value x) { return addressOf(x); });
  SmallVector<TensorVariable> results = variablesFor(host, op.getResults());
  // Each result has two arenas. A carried one alternates between them, starting in the second; a
  // stacked one, or the rows that are appended to a carried one, is computed in the first and
  // collected in the second.
  int64_t firstArena = host.newArenas(2 * int64_t(op.getNumResults()));
  auto arenaFor = [&](size_t number, Value second) {
    return arith::AddIOp::create(b, host.number(firstArena + 2 * int64_t(number)), second);
  };
  auto append = [&](size_t number, Value offset, Value data, Value bytes) {
    return host.request(&tin_abi_host::append,
                        {arenaFor(number, host.number(1)), offset, data, bytes});
  };
  Value zero = host.number(0);
  for (auto [number, result] : llvm::enumerate(results)) {
    if (number >= carried) {
      result.set(
          {append(number, zero, host.weights, zero), Values(rankOf(op.getResult(number)), zero)});
      continue;
    }
    Value input = op.getInputs()[number];
    Tensor first = tensorOf(input);
    result.set({append(number, zero, first.data, value(kernels::bytesOf(input))), first.extents});
  }
  Value counter = host.variable(), limit = value(op.getLimit().front());
  host.setSlot(counter, 0, zero);

  Block *test = host.newBlock(), *after = host.newBlock();
  host.enter(test);
  Value index = host.slot(counter, 0, host.i64);
  Tensors state = valuesOf(results);
  Value proceeds = arith::CmpIOp::create(b, CmpIPredicate::slt, index, limit);
  if (op.getConditional())
    proceeds = arith::AndIOp::create(b, proceeds, isTrue(host, state.front().data));
  host.enter(host.newBlock(), proceeds, after);

  func::FuncOp callee = calleesOf(op).front();
  Frame body(host, callee, this);
  body.define(op.getLocals().front(), index);
  defineExtents(body, callee.getArguments().take_front(carried), state, op.getLocals());
  for (size_t number = 0; number < carried; ++number)
    arguments[number] = state[number].data;
  Value parity = arith::AndIOp::create(b, index, host.number(1));
  Values sizes(results.size()), held(results.size());
  for (size_t number = 0; number < carried; ++number)
    if (kernels::appendedAxis(op, number))
      held[number] = body.value(kernels::bytesOf(callee.getArgument(number)));
  Tensors tensors = body.run(arguments, [&](size_t number, ValueRange, Value bytes) {
    sizes[number] = bytes;
    return host.reserve(arenaFor(number, number < carried && !held[number] ? parity : zero), bytes);
  });

  Value next = arith::AddIOp::create(b, index, host.number(1));
  Value isFirst = arith::CmpIOp::create(b, CmpIPredicate::eq, index, zero);
  for (auto [number, result, tensor] : llvm::enumerate(results, tensors)) {
    if (number >= carried && tensor.data) {
      for (auto [extent, earlier] :
           llvm::zip_equal(tensor.extents, llvm::drop_begin(state[number].extents)))
        host.check(Relation::Equal, extent, arith::SelectOp::create(b, isFirst, extent, earlier),
                   messageFor(op, "the tensors that the loop stacks differ in shape: an extent is "
                                  "{0} after it was {1}"));
      tensor.data = append(number, arith::MulIOp::create(b, index, sizes[number]), tensor.data,
                           sizes[number]);
      tensor.extents.insert(tensor.extents.begin(), next);
    }
    if (held[number] && tensor.data) {
      int64_t axis = *kernels::appendedAxis(op, number);
      tensor.data = append(number, held[number], tensor.data, sizes[number]);
      tensor.extents[axis] =
          arith::AddIOp::create(b, state[number].extents[axis], tensor.extents[axis]);
    }
    if (tensor.data)
      result.set(tensor);
  }
  host.setSlot(counter, 0, next);
  LLVM::BrOp::create(b, test);
  b.setInsertionPointToEnd(after);
  return state;
}

} // namespace tinsmith::cpu
