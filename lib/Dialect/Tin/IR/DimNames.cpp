// Dimensions that a model names alike, though nothing says that they are equal.
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;

namespace tinsmith::tin {

std::string aliasOf(StringRef name, StringRef input, size_t axis) {
  return (name + "#" + input + "[" + Twine(axis) + "]").str();
}

StringRef declaredName(StringRef symbol) {
  return symbol.ends_with("]") ? symbol.split('#').first : symbol;
}

Dim withDeclaredNames(const Dim &dim) {
  return dim.substitute([](StringRef symbol) {
    StringRef name = declaredName(symbol);
    return name == symbol ? std::nullopt : std::optional(Dim::symbol(name));
  });
}

static AttrTypeReplacer replacerFor(function_ref<Dim(const Dim &)> rename) {
  auto renameAll = [=](ArrayRef<Dim> dims) { return llvm::map_to_vector<4>(dims, rename); };
  AttrTypeReplacer replacer;
  replacer.addReplacement([=](DimsAttr dims) {
    return std::pair(Attribute(DimsAttr::get(dims.getContext(), renameAll(dims.getDims()))),
                     WalkResult::skip());
  });
  // An extent may become a number, which the type has beside its encoding.
  replacer.addReplacement([=](RankedTensorType type) {
    Type renamed =
        hasKnownShape(type) ? tensorType(renameAll(shapeOf(type)), type.getElementType()) : type;
    return std::pair(renamed, WalkResult::skip());
  });
  return replacer;
}

void replaceDimensionsOf(Operation *op, function_ref<Dim(const Dim &)> rename) {
  replacerFor(rename).replaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void renameDimensions(Operation *root, function_ref<Dim(const Dim &)> rename, bool keepsChecks) {
  AttrTypeReplacer replacer = replacerFor(rename);
  root->walk([&](Operation *op) {
    if (!keepsChecks || !isa<RequireOp>(op))
      replacer.replaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                 /*replaceTypes=*/true);
  });
  root->walk([](Operation *op) {
    if (!isa<ReshapeOp, BroadcastOp>(op) ||
        op->getOperand(0).getType() != op->getResult(0).getType())
      return;
    op->replaceAllUsesWith(op->getOperands());
    op->erase();
  });
}

void tieAliases(ModuleOp module) {
  bool hasAliases = false;
  AttrTypeWalker walker;
  walker.addWalk([&](DimsAttr dims) {
    for (const Dim &dim : dims.getDims())
      dim.forEachSymbol([&](StringRef symbol) { hasAliases |= declaredName(symbol) != symbol; });
  });
  for (Operation &function : module.getOps())
    walker.walk(function.getAttrDictionary());
  if (hasAliases)
    renameDimensions(module, withDeclaredNames, /*keepsChecks=*/false);
}

} // namespace tinsmith::tin
