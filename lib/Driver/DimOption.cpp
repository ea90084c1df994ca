// Puts the sizes that `--dim` gives into modules.
#include "DimOption.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace tinsmith {

static tin::SymbolNames dimensionsOfInputs(ModuleOp module) {
  tin::SymbolNames names;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (Type type : function.getArgumentTypes())
      if (function.isPublic() && tin::hasKnownShape(type))
        names.merge(tin::symbolsIn(tin::shapeOf(kernels::typeOfWholeBatch(function, type))));
  return names;
}

/// Whoever makes inputs for the artifact finds the sizes in its metadata.
static void noteDeclaredSizes(ModuleOp module, llvm::json::Object sizes) {
  StringRef key = tin::TinDialect::kMetadataAttr;
  NamedAttrList metadata(module->getAttrOfType<DictionaryAttr>(key));
  std::string text = llvm::formatv("{0}", llvm::json::Value(std::move(sizes)));
  metadata.set("tinsmith.dims", StringAttr::get(module.getContext(), text));
  module->setAttr(key, metadata.getDictionary(module.getContext()));
}

llvm::Error declareDimSizes(ArrayRef<Module> modules, const Options &options) {
  llvm::json::Object declared;
  for (const auto &[name, text] : options.pairs(kDimOption)) {
    auto [typicalText, boundText] = StringRef(text).split(':');
    int64_t typical = 0, bound = 0;
    bool isValid = llvm::to_integer(typicalText, typical, 10) && typical >= 1 &&
                   (!StringRef(text).contains(':') ||
                    (llvm::to_integer(boundText, bound, 10) && bound >= typical));
    if (!isValid || std::max(typical, bound) > tin::kLargestExtent)
      return llvm::createStringError(
          "--dim takes NAME=TYPICAL or NAME=TYPICAL:BOUND, with 1 <= TYPICAL <= BOUND <= " +
          Twine(tin::kLargestExtent) + ", not '" + name + "=" + text + "'");

    tin::SymbolNames known;
    for (const Module &module : modules)
      for (const std::string &symbol : dimensionsOfInputs(module.op())) {
        known.insert(tin::declaredName(symbol).str());
        if (tin::declaredName(symbol) == name)
          tin::setSizeOfDimension(module.op(), symbol,
                                  tin::DimSizeAttr::get(&module.context(), typical, bound));
      }
    if (!known.contains(name))
      return llvm::createStringError(modules.front().name() + ": --dim names '" + name +
                                     "', which is no dynamic dimension of an input; " +
                                     (known.empty() ? "every shape is static, so leave it out"
                                                    : "they are: " + llvm::join(known, ", ")));
    declared[llvm::json::fixUTF8(name)] = llvm::json::Array{typical, bound};
  }
  if (!declared.empty())
    noteDeclaredSizes(modules.front().op(), std::move(declared));
  return llvm::Error::success();
}

} // namespace tinsmith
