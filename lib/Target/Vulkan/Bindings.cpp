// A finished shader's accesses to its buffers and to shared memory, for passes that redirect them.
#include "Bindings.h"

#include "Shaders/ShaderBuilder.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace tinsmith::vulkan {

std::optional<ArrayElement> ArrayElement::of(Value pointer) {
  auto chain = pointer.getDefiningOp<spirv::AccessChainOp>();
  auto address = chain ? chain.getBasePtr().getDefiningOp<spirv::AddressOfOp>() : nullptr;
  if (!address)
    return std::nullopt;
  ArrayElement element{
      cast<spirv::GlobalVariableOp>(SymbolTable::lookupSymbolIn(
          address->getParentOfType<spirv::FuncOp>()->getParentOp(), address.getVariableAttr())),
      chain.getIndices().back()};
  bool isShared = element.array.storageClass() == spirv::StorageClass::Workgroup;
  return isShared || element.isInBuffer() ? std::optional(element) : std::nullopt;
}

Value ArrayElement::pointer(ImplicitLocOpBuilder &b) {
  SmallVector<Value, 2> indices;
  if (isInBuffer())
    indices.push_back(spirv::ConstantOp::getZero(b.getI32Type(), b.getLoc(), b));
  indices.push_back(index);
  return spirv::AccessChainOp::create(b, spirv::AddressOfOp::create(b, array), indices);
}

spirv::GlobalVariableOp arrayLike(spirv::GlobalVariableOp original, Type element,
                                  const Twine &suffix) {
  std::string name = (original.getSymName() + "_" + suffix).str();
  if (Operation *made = SymbolTable::lookupSymbolIn(original->getParentOp(), name))
    return cast<spirv::GlobalVariableOp>(made);
  Type type = cast<spirv::PointerType>(original.getType()).getPointeeType();
  if (auto shared = dyn_cast<spirv::ArrayType>(type)) {
    type = spirv::ArrayType::get(element, shared.getNumElements());
  } else {
    SmallVector<spirv::StructType::StructDecorationInfo> decorations;
    cast<spirv::StructType>(type).getStructDecorations(decorations);
    type = spirv::StructType::get(spirv::RuntimeArrayType::get(element, storedBytesOf(element)),
                                  {0}, {}, decorations);
  }
  auto copy = cast<spirv::GlobalVariableOp>(OpBuilder(original).clone(*original));
  copy.setSymName(name);
  copy.setType(spirv::PointerType::get(type, original.storageClass()));
  return copy;
}

void eraseUnusedCode(spirv::FuncOp function) {
  DenseSet<StringRef> used;
  function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isOpTriviallyDead(op) || (isa<spirv::LoadOp>(op) && op->use_empty()))
      op->erase();
    else if (auto address = dyn_cast<spirv::AddressOfOp>(op))
      used.insert(address.getVariable());
  });
  // The entry point names the built-in ones.
  for (auto global :
       llvm::make_early_inc_range(function->getBlock()->getOps<spirv::GlobalVariableOp>()))
    if (!global.getBuiltIn() && !used.contains(global.getSymName()))
      global.erase();
}

} // namespace tinsmith::vulkan
