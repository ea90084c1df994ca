// An entry function under construction, and its calls to the runtime.
#include "Host.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using arith::CmpIPredicate;
using tinsmith::tin::Relation;

namespace tinsmith::cpu {

Host::Host(ModuleOp module, StringRef symbol, const EntryParts &parts, EntryPoint &description)
    : parts(parts), description(description), b(module.getLoc(), module.getContext()),
      pointer(b.getType<LLVM::LLVMPointerType>()), i64(b.getI64Type()), module(module),
      constants(b, nullptr) {
  b.setInsertionPointToEnd(module.getBody());
  size_t parameters =
      parts.standalone ? description.inputs.size() + description.outputs.size() + 1 : 1;
  if (parts.standalone)
    LLVM::GlobalOp::create(b, b.getI8Type(), /*isConstant=*/true, LLVM::Linkage::External,
                           parts.standalone->weightsSymbol, Attribute());
  function = LLVM::LLVMFuncOp::create(
      b, symbol,
      LLVM::LLVMFunctionType::get(b.getI32Type(), SmallVector<Type>(parameters, pointer)));
  b.setInsertionPointToEnd(function.addEntryBlock(b));
  if (parts.standalone) {
    table = context = LLVM::ZeroOp::create(b, pointer);
    weights = LLVM::AddressOfOp::create(b, pointer, parts.standalone->weightsSymbol);
  } else {
    call = function.getArgument(0);
    table = field(call, offsetof(tin_abi_call, host), pointer);
    context = field(call, offsetof(tin_abi_call, context), pointer);
    weights = field(call, offsetof(tin_abi_call, weights), pointer);
  }
  slots = LLVM::AllocaOp::create(b, pointer, i64, number(1));
  launchRecord = variable(sizeof(tin_abi_launch));
  dispatchRecord = variable(sizeof(tin_abi_dispatch));
}

Value Host::status(int32_t code) { return arith::ConstantIntOp::create(b, code, 32); }

Value Host::advance(Value base, Value bytes) {
  return LLVM::GEPOp::create(b, pointer, b.getI8Type(), base, ValueRange{bytes});
}

Value Host::field(Value record, size_t offset, Type type) {
  return LLVM::LoadOp::create(b, type, advance(record, number(int64_t(offset))));
}

void Host::setField(Value record, size_t offset, Value value) {
  LLVM::StoreOp::create(b, value, advance(record, number(int64_t(offset))));
}

Value Host::variable(size_t bytes) {
  Value count = number(int64_t(bytes / 8));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(slots);
  return LLVM::AllocaOp::create(b, pointer, i64, count);
}

Value Host::list(ValueRange values) {
  slotCount = std::max(slotCount, values.size());
  slots.getArraySizeMutable().assign(number(int64_t(slotCount)));
  for (auto [slot, value] : llvm::enumerate(values))
    setField(slots, 8 * slot, value);
  return slots;
}

Value Host::addressOfKernel(StringRef symbol) {
  if (declared.insert(symbol).second) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    LLVM::LLVMFuncOp::create(
        b, symbol, LLVM::LLVMFunctionType::get(b.getI32Type(), {pointer, i64, i64, pointer}));
  }
  return LLVM::AddressOfOp::create(b, pointer, symbol);
}

void Host::callKernel(const KernelCode &code, Value arguments, Value tasks) {
  if (code.tasks == 0)
    return;
  if (code.scratchBytes != 0)
    setField(workspace(), 0, number(0));
  addressOfKernel(code.symbol);
  returnOnFailure(LLVM::CallOp::create(b, module.lookupSymbol<LLVM::LLVMFuncOp>(code.symbol),
                                       ValueRange{arguments, number(0), tasks, workspace()})
                      .getResult());
}

Value Host::invoke(size_t offset, Type result, ValueRange arguments) {
  if (parts.standalone)
    parts.standalone->isImpossible = true;
  Values all{field(table, offset, pointer), context};
  llvm::append_range(all, arguments);
  auto parameters = llvm::to_vector(ValueRange(all).drop_front().getTypes());
  return LLVM::CallOp::create(b, LLVM::LLVMFunctionType::get(result, parameters), all).getResult();
}

void Host::command(size_t offset, ValueRange arguments) {
  returnOnFailure(invoke(offset, b.getI32Type(), arguments));
}

void Host::returnOnFailure(Value result) {
  returnUnless(arith::CmpIOp::create(b, CmpIPredicate::eq, result, status(TIN_ABI_OK)),
               [&] { return result; });
}

Value Host::request(size_t offset, ValueRange arguments) {
  Value memory = invoke(offset, pointer, arguments);
  Value isThere =
      LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, memory, LLVM::ZeroOp::create(b, pointer));
  returnUnless(isThere, [&] { return status(TIN_ABI_HOST_ERROR); });
  return memory;
}

Value Host::reserve(Value arena, Value bytes) {
  APInt size;
  if (parts.standalone && matchPattern(arena, m_Constant()) &&
      matchPattern(bytes, m_ConstantInt(&size))) {
    int64_t &end = parts.standalone->workspaceBytes;
    return advance(workspace(),
                   number(std::exchange(
                       end, end + int64_t(llvm::alignTo(size.getZExtValue(), TIN_ABI_ALIGNMENT)))));
  }
  return request(offsetof(tin_abi_host, reserve_arena), {arena, bytes});
}

void Host::check(Value holds, Value left, Value right, std::string message) {
  Value position = number(int64_t(description.checks.size()));
  description.checks.push_back(std::move(message));
  returnUnless(holds, [&] {
    if (!parts.standalone)
      invoke(offsetof(tin_abi_host, fail), b.getType<LLVM::LLVMVoidType>(),
             {position, left, right});
    return status(TIN_ABI_CHECK_FAILED);
  });
}

void Host::check(Relation relation, Value left, Value right, std::string message) {
  auto predicate = relation == Relation::AtMost ? CmpIPredicate::sle : CmpIPredicate::eq;
  Value holds = arith::CmpIOp::create(b, predicate, left, right);
  if (relation == Relation::BroadcastsTo)
    holds = arith::OrIOp::create(b, holds,
                                 arith::CmpIOp::create(b, CmpIPredicate::eq, left, number(1)));
  check(holds, left, right, std::move(message));
}

void Host::enter(Block *next, Value condition, Block *otherwise) {
  if (condition)
    LLVM::CondBrOp::create(b, condition, next, otherwise);
  else
    LLVM::BrOp::create(b, next);
  b.setInsertionPointToEnd(next);
}

void Host::returnUnless(Value condition, function_ref<Value()> failureStatus) {
  Block *failed = newBlock();
  enter(newBlock(), condition, failed);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(failed);
  LLVM::ReturnOp::create(b, failureStatus());
}

} // namespace tinsmith::cpu
