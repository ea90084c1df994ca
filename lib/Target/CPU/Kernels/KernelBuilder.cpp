// The function of one kernel: its arguments, its memory and its division into tasks.
#include "KernelBuilder.h"

#include "ByteInstructions.h"

#include "tinsmith/abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// Less work than this is not worth handing to another thread.
constexpr int64_t kCyclesPerTask = 4096;

/// The parameters of `tin_abi_kernel`.
enum Parameter { kArguments, kBegin, kEnd, kScratch };

Type inMemory(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8) : element;
}

} // namespace

KernelBuilder::KernelBuilder(KernelOp kernel, const Target &target, StringRef symbol)
    : kernel(kernel), target(target), b(UnknownLoc::get(kernel.getContext()), kernel.getContext()),
      loops(b,
            [this](StringRef name) {
              return argument({.kind = Argument::Kind::Symbol, .symbol = name.str()});
            }),
      emitter(kernel, loops, *this) {
  code.symbol = symbol;
  code.module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(code.module->getBody());
  Type pointer = b.getType<LLVM::LLVMPointerType>(), index = b.getI64Type();
  auto type = LLVM::LLVMFunctionType::get(b.getI32Type(), {pointer, index, index, pointer});
  entry = LLVM::LLVMFuncOp::create(b, symbol, type).addEntryBlock(b);
  b.setInsertionPointToEnd(entry);
  status = LLVM::AllocaOp::create(b, pointer, b.getI32Type(), loops.value(1));
  LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, TIN_ABI_OK, 32), status);
  argument({Argument::Kind::Host});
}

KernelCode KernelBuilder::finish(bool isTuned) {
  LLVM::ReturnOp::create(b, LLVM::LoadOp::create(b, b.getI32Type(), status).getResult());
  code.isTuned = isTuned;
  return std::move(code);
}

void KernelBuilder::parallelFor(const Dim &units, int64_t cost,
                                function_ref<void(const Dim &)> body) {
  int64_t grain = llvm::divideCeil(kCyclesPerTask, std::max<int64_t>(cost, 1));
  code.tasks = ceilDiv(units, grain);
  if (code.tasks == 1)
    return loops.loop(units, body);
  Dim begin = loops.bind(entry->getArgument(kBegin), code.tasks + 1);
  Dim end = loops.bind(entry->getArgument(kEnd), code.tasks + 1);
  loops.loop(begin * grain, min(end * grain, units), units, body);
}

Value KernelBuilder::argument(const Argument &wanted) {
  size_t slot = llvm::find(code.arguments, wanted) - code.arguments.begin();
  if (slot < code.arguments.size())
    return argumentValues[slot];
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(entry);
  Value arguments = entry->getArgument(kArguments);
  Value address = LLVM::GEPOp::create(b, arguments.getType(), b.getI64Type(), arguments,
                                      ArrayRef<LLVM::GEPArg>{int32_t(slot)});
  Type type = wanted.kind == Argument::Kind::Symbol ? b.getI64Type() : arguments.getType();
  code.arguments.push_back(wanted);
  return argumentValues.emplace_back(LLVM::LoadOp::create(b, type, address));
}

Value KernelBuilder::operandPointer(unsigned operand) {
  return argument({Argument::Kind::Operand, operand});
}

std::optional<KernelBuilder::PackedOperand>
KernelBuilder::planPacking(Value tensor, ArrayRef<Dim> index, const Dim &batch, ArrayRef<Dim> steps,
                           const Dim &column, int64_t panelWidth, Packing::Format format) {
  auto address = emitter.addressOf(tensor, index);
  if (!address || !kernel.getInputs()[address->operand].getDefiningOp<ConstantOp>())
    return std::nullopt;
  Dim rest = address->position;
  bool isFixed = true;
  auto axisOf = [&](const Dim &variable) -> Packing::Axis {
    Dim extent = variable.asAtom() ? variable.asAtom()->operands[0] : 1;
    Dim stride = kernels::strideAlong(rest, variable).value_or(0);
    rest = rest - stride * variable;
    isFixed &= extent.isConstant() && stride.isConstant();
    return {extent.constantTerm(), stride.constantTerm()};
  };
  Packing packing{.batch = axisOf(batch),
                  .columns = axisOf(column),
                  .panelWidth = panelWidth,
                  .lanes = target.floatLanes(),
                  .format = format,
                  .isUnsigned = elementTypeOf(tensor).isUnsignedInteger()};
  for (const Dim &step : steps)
    packing.steps.push_back(axisOf(step));
  if (!isFixed || !rest.isConstant())
    return std::nullopt;
  packing.start = *rest.constant();
  return PackedOperand{address->operand, packing};
}

Value KernelBuilder::packedPointer(const PackedOperand &packed) {
  return argument({Argument::Kind::Operand, packed.operand, packed.packing});
}

Value KernelBuilder::zeros(int64_t bytes) { return argument({Argument::Kind::Zeros, bytes}); }

Value KernelBuilder::scratch(const Dim &bytes) {
  Dim start = ceilDiv(code.scratchBytes, TIN_ABI_ALIGNMENT) * TIN_ABI_ALIGNMENT;
  code.scratchBytes = start + bytes;
  return advance(entry->getArgument(kScratch), start, b.getI8Type());
}

Value KernelBuilder::advance(Value pointer, const Dim &elements, Type element) {
  // The constant part stays apart, so that neighbouring accesses share one address register.
  for (const Dim &part : {elements - elements.constantTerm(), Dim(elements.constantTerm())})
    if (part != 0)
      pointer = LLVM::GEPOp::create(b, pointer.getType(), inMemory(element), pointer,
                                    ValueRange{loops.value(part)});
  return pointer;
}

Value KernelBuilder::load(Value pointer, const Dim &position, Type element, const Lanes &lanes,
                          bool isInvariant) {
  Value address = advance(pointer, position, element);
  Type type = lanes.typeOf(inMemory(element));
  unsigned alignment = elementBytes(element);
  auto zero = [&] { return arith::ConstantOp::create(b, b.getZeroAttr(type)); };
  std::optional<int64_t> active = lanes.active.constant();
  Value value;
  if (lanes.isFull() || lanes.count == 1) {
    auto load = LLVM::LoadOp::create(b, type, address, alignment);
    load.setInvariant(isInvariant);
    value = load;
  } else if (active && alignment < 4 && !target.has("avx512bw")) {
    // There is no masked load of narrow elements, and LLVM would load them one by one.
    value =
        LLVM::LoadOp::create(b, VectorType::get({*active}, inMemory(element)), address, alignment);
    auto order = llvm::map_to_vector(llvm::seq(lanes.count),
                                     [&](int64_t i) { return std::min(i, *active); });
    value = vector::ShuffleOp::create(
        b, value, arith::ConstantOp::create(b, b.getZeroAttr(value.getType())), order);
  } else {
    Value mask = loops.activeMask(lanes);
    value = LLVM::MaskedLoadOp::create(b, type, address, mask, zero(), alignment);
  }
  return element.isInteger(1) ? arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, zero())
                              : value;
}

void KernelBuilder::store(Value value, Value pointer, const Dim &position, const Lanes &lanes) {
  Type element = getElementTypeOrSelf(value);
  if (element.isInteger(1))
    value = arith::ExtUIOp::create(b, lanes.typeOf(inMemory(element)), value);
  Value address = advance(pointer, position, element);
  unsigned alignment = elementBytes(element);
  bool isRagged = !lanes.active.isConstant() || (!llvm::isPowerOf2_64(*lanes.active.constant()) &&
                                                 !lanes.isFull() && target.has("avx512bw"));
  if (isRagged) {
    LLVM::MaskedStoreOp::create(b, value, address, loops.activeMask(lanes), alignment);
    return;
  }
  // Masked stores are slow before AVX-512, and a narrower vector does the same.
  if (!lanes.isFull())
    value = vector::ShuffleOp::create(b, value, value,
                                      llvm::to_vector(llvm::seq(*lanes.active.constant())));
  LLVM::StoreOp::create(b, value, address, alignment);
}

void KernelBuilder::prefetch(Value pointer, const Dim &bytes) {
  constexpr uint32_t kRead = 0, kIntoLevel2 = 2, kData = 1;
  LLVM::Prefetch::create(b, advance(pointer, bytes, b.getI8Type()), kRead, kIntoLevel2, kData);
}

Value KernelBuilder::multiplyAdd(Value x, Value y, Value sum) {
  return LLVM::FMulAddOp::create(b, x, y, sum);
}

Value KernelBuilder::combineLanes(Value vector, function_ref<Value(Value, Value)> combine) {
  for (int64_t half = cast<VectorType>(vector.getType()).getNumElements() / 2; half > 0;
       half /= 2) {
    auto part = [&](int64_t first) {
      return vector::ShuffleOp::create(b, vector, vector,
                                       llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = part(0);
    vector = combine(low, part(half));
  }
  return vector::ExtractOp::create(b, vector, int64_t(0));
}

Value KernelBuilder::load(unsigned operand, const Dim &position, Type element, const Lanes &lanes) {
  // No kernel writes its operands, so what it derives from a single number need not be repeated.
  return load(operandPointer(operand), position, element, lanes, /*isInvariant=*/lanes.count == 1);
}

Value KernelBuilder::lookUp(ArrayRef<int8_t> table, Value indices) {
  auto type = dyn_cast<VectorType>(indices.getType());
  if (type && target.has("avx512vbmi"))
    return permuteBytes(b, table, indices);

  auto [entry, isNew] = tables.try_emplace(table.data(), "table" + std::to_string(tables.size()));
  if (isNew) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(code.module->getBody());
    StringRef bytes(reinterpret_cast<const char *>(table.data()), table.size());
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), table.size()),
                           /*isConstant=*/true, LLVM::Linkage::Private, entry->second,
                           b.getStringAttr(bytes));
  }
  Value start = LLVM::AddressOfOp::create(b, b.getType<LLVM::LLVMPointerType>(), entry->second);
  auto entryAt = [&](Value byte) {
    Dim position =
        loops.bind(arith::ExtUIOp::create(b, b.getI64Type(), byte), int64_t(table.size()));
    return load(start, position, b.getI8Type(), {});
  };
  if (!type)
    return entryAt(indices);
  Value entries = indices;
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
    entries = vector::InsertOp::create(b, entryAt(vector::ExtractOp::create(b, indices, lane)),
                                       entries, lane);
  return entries;
}

void KernelBuilder::store(Value value, const Dim &position, const Lanes &lanes) {
  store(value, resultPointer(), position, lanes);
}

void KernelBuilder::reportIndexOutOfRange() {
  LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, TIN_ABI_INDEX_OUT_OF_RANGE, 32), status);
}

} // namespace tinsmith::cpu
