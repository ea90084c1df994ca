// What makes kernels share their code, whatever their dynamic dimensions are called.
#include "Fingerprint.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

using Substitution = std::function<std::optional<Dim>(StringRef)>;

static Shape substituteAll(ArrayRef<Dim> dims, const Substitution &valueOf) {
  return llvm::map_to_vector<4>(dims, [&](const Dim &x) { return x.substitute(valueOf); });
}

static AttrTypeReplacer substituting(const Substitution &valueOf) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([valueOf](DimsAttr dims) {
    return DimsAttr::get(dims.getContext(), substituteAll(dims.getDims(), valueOf));
  });
  return replacer;
}

AttrTypeReplacer replacerFor(const Renaming &renaming) {
  return substituting([&renaming](StringRef name) {
    auto found = renaming.find(name);
    return found == renaming.end() ? std::nullopt : std::optional(Dim::symbol(found->second));
  });
}

AnonymousModule::AnonymousModule(ModuleOp module) {
  Renaming renaming;
  AttrTypeWalker walker;
  walker.addWalk([&](DimsAttr dims) {
    for (const Dim &dim : dims.getDims())
      dim.forEachSymbol([&](StringRef name) {
        std::string anonymous = llvm::formatv("d{0,0+6}", renaming.size());
        if (renaming.try_emplace(name, anonymous).second)
          originalNames[anonymous] = name;
      });
  });
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    walker.walk(function.getFunctionType());
    // A control op's attributes define the dimensions that neither it nor an input has.
    for (Operation &op : function.getOps())
      if (Attribute properties = isBarrier(&op) ? op.getPropertiesAsAttribute() : nullptr)
        walker.walk(properties);
  }
  if (renaming.empty())
    return;

  copy = ModuleOp::create(module.getLoc());
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    copy->push_back(function.clone());
  replacerFor(renaming).recursivelyReplaceElementsIn(*copy, /*replaceAttrs=*/true,
                                                     /*replaceLocs=*/false, /*replaceTypes=*/true);
  NamedAttrList sizes;
  for (const auto &[name, anonymous] : renaming)
    if (DimSizeAttr size = sizeOfDimension(name, module))
      sizes.append(anonymous, size);
  copy.get()->setAttr(kDimSizesAttr, sizes.getDictionary(module.getContext()));
}

std::string fingerprint(KernelOp kernel, std::vector<std::string> &symbols) {
  Substitution numbered = [&](StringRef name) {
    size_t number = llvm::find(symbols, name) - symbols.begin();
    if (number == symbols.size())
      symbols.push_back(name.str());
    // The size of a thread's tasks follows the typical sizes.
    return Dim::symbol((Twine(number) + "~" + Twine(typicalSize(Dim::symbol(name), kernel))).str());
  };
  AttrTypeReplacer replacer = substituting(numbered);

  // Types and attributes are uniqued, so their addresses stand for them.
  std::string text;
  llvm::raw_string_ostream stream(text);
  DenseMap<Value, size_t> numbers;
  auto define = [&](Value value) {
    numbers.try_emplace(value, numbers.size());
    stream << replacer.replace(value.getType()).getAsOpaquePointer() << ';';
  };
  stream << str(substituteAll(stridesOf(kernel), numbered));
  for (auto [input, argument] :
       llvm::zip_equal(kernel.getInputs(), kernel.getBody()->getArguments())) {
    stream << (input.getDefiningOp<ConstantOp>()  ? "constant"
               : isChained(input.getDefiningOp()) ? "ring"
                                                  : str(substituteAll(stridesOf(input), numbered)));
    define(argument);
  }
  for (Operation &op : *kernel.getBody()) {
    stream << op.getName();
    if (Attribute properties = op.getPropertiesAsAttribute())
      stream << replacer.replace(properties).getAsOpaquePointer();
    stream << op.getRawDictionaryAttrs().getAsOpaquePointer();
    for (Value operand : op.getOperands())
      stream << ',' << numbers[operand];
    llvm::for_each(op.getResults(), define);
  }
  return text;
}

} // namespace tinsmith::kernels
