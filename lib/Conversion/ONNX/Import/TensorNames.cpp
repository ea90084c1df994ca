// Keeps the model's names for tensors in locations: `loc("node"(fused<["tensor"]>[unknown]))`.
#include "GraphImporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace tinsmith {

Location importer::withTensorNames(Location location, ArrayRef<Attribute> names) {
  MLIRContext *context = location.getContext();
  // A NameLoc here would make a weight, which has no node around it, pass for a node.
  Location inner =
      FusedLoc::get(context, {UnknownLoc::get(context)}, ArrayAttr::get(context, names));
  auto node = dyn_cast<NameLoc>(location);
  return node ? NameLoc::get(node.getName(), inner) : inner;
}

SmallVector<StringRef> tensorNames(Value value) {
  Location location = value.getLoc();
  if (auto node = dyn_cast<NameLoc>(location))
    location = node.getChildLoc();
  auto names = dyn_cast<FusedLocWith<ArrayAttr>>(location);
  if (!names || !llvm::all_of(names.getMetadata(), llvm::IsaPred<StringAttr>))
    return {};
  return llvm::to_vector(names.getMetadata().getAsValueRange<StringAttr>());
}

Value findTensor(ModuleOp module, StringRef name) {
  auto isNamed = [&](Attribute attribute) {
    return attribute == StringAttr::get(module.getContext(), name);
  };
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    for (BlockArgument argument : function.getArguments())
      if (isNamed(function.getArgAttr(argument.getArgNumber(), tin::TinDialect::kNameAttr)))
        return argument;
    for (auto [i, result] : llvm::enumerate(function.front().getTerminator()->getOperands()))
      if (isNamed(function.getResultAttr(i, tin::TinDialect::kNameAttr)))
        return result;
    for (Operation &op : llvm::reverse(function.front()))
      if (op.getNumResults() == 1 && llvm::is_contained(tensorNames(op.getResult(0)), name))
        return op.getResult(0);
  }
  return {};
}

} // namespace tinsmith
