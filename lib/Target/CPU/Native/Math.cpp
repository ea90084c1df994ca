// Replaces the math ops that processors have no instruction for.
#include "Math.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"
#include "tinsmith/abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using tinsmith::tin::ScalarMath;

namespace tinsmith::cpu {
namespace {

/// The op's position in the host's table of unary or of binary functions.
std::optional<size_t> hostFunction(Operation *op) {
#define NAME(function) #function,
  static constexpr StringRef unary[] = {TIN_ABI_UNARY_MATH(NAME)};
  static constexpr StringRef binary[] = {TIN_ABI_BINARY_MATH(NAME)};
#undef NAME
  if (!isa<arith::RemFOp>(op) && !isa<math::MathDialect>(op->getDialect()))
    return std::nullopt;
  StringRef name = isa<arith::RemFOp>(op)  ? "fmod"
                   : isa<math::PowFOp>(op) ? "pow"
                                           : op->getName().stripDialect();
  ArrayRef<StringRef> table = op->getNumOperands() == 1 ? ArrayRef(unary) : ArrayRef(binary);
  size_t position = llvm::find(table, name) - table.begin();
  return position < table.size() ? std::optional(position) : std::nullopt;
}

Value callHost(ImplicitLocOpBuilder &b, Operation *op, size_t position) {
  Type pointer = b.getType<LLVM::LLVMPointerType>(), f64 = b.getF64Type();
  Value function = op->getParentOfType<LLVM::LLVMFuncOp>().getArgument(0);
  size_t table = op->getNumOperands() == 1 ? offsetof(tin_abi_host, unary_math)
                                           : offsetof(tin_abi_host, binary_math);
  // From the kernel's arguments to the host, its table, and the entry.
  for (size_t offset : {size_t(0), table, position * sizeof(void *)}) {
    Value address = LLVM::GEPOp::create(b, pointer, b.getI8Type(), function,
                                        ArrayRef<LLVM::GEPArg>{int32_t(offset)});
    function = LLVM::LoadOp::create(b, pointer, address);
  }

  Type element = getElementTypeOrSelf(op->getResult(0));
  auto type = LLVM::LLVMFunctionType::get(f64, SmallVector<Type>(op->getNumOperands(), f64));
  auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
  Value result = op->getOperand(0);
  for (int64_t lane = 0; lane < (vector ? vector.getNumElements() : 1); ++lane) {
    SmallVector<Value> arguments{function};
    for (Value x : op->getOperands())
      arguments.push_back(
          ScalarMath(b, element).cast(vector ? vector::ExtractOp::create(b, x, lane) : x, f64));
    Value value =
        ScalarMath(b, f64).cast(LLVM::CallOp::create(b, type, arguments).getResult(), element);
    result = vector ? vector::InsertOp::create(b, value, result, lane) : value;
  }
  return result;
}

} // namespace

void expandMath(ModuleOp module) {
  module.walk([](Operation *op) {
    std::optional<size_t> position = hostFunction(op);
    if (!position)
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value result = kernels::approximate(b, op, /*hasNativeExp=*/false);
    op->getResult(0).replaceAllUsesWith(result ? result : callHost(b, op, *position));
    op->erase();
  });
}

} // namespace tinsmith::cpu
