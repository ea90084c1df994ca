// Where the phases take up a module that has been through some of them.
#include "Resume.h"

#include "tinsmith/Conversion/Kernels/Variants.h"
#include "tinsmith/Driver/Backends.h"

using namespace mlir;

namespace tinsmith {

constexpr StringLiteral kOptionsAttr = "tin.options";

static StringRef defaultOf(StringRef name) {
  for (const Option *option : allOptions())
    if (option->name == name)
      return option->byDefault;
  return "";
}

/// The first that is given now, and had another value when the lowerings were selected.
static std::optional<std::string> changedOption(ModuleOp module, const Options &options) {
  auto recorded = module->getAttrOfType<DictionaryAttr>(kOptionsAttr);
  for (const auto &[name, value] : options.givenTexts()) {
    auto before = recorded ? recorded.getAs<StringAttr>(name) : nullptr;
    if (recorded && value != (before ? before.getValue() : defaultOf(name)))
      return name;
  }
  return std::nullopt;
}

void noteOptions(ModuleOp module, const Backend &backend) {
  Builder builder(module);
  NamedAttrList options;
  for (const auto &[name, value] : backend.options().givenTexts())
    if (value != defaultOf(name))
      options.append(name, builder.getStringAttr(value));
  if (!module->hasAttr(kOptionsAttr))
    module->setAttr(kOptionsAttr, options.getDictionary(module.getContext()));
}

FailureOr<Phase> phaseToResumeAfter(ModuleOp module, const Backend &backend, Phase claimed) {
  bool isFused = false, isSelected = true;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    isSelected &= bool(kernels::cpuOf(function));
    for (tin::KernelOp kernel : function.getOps<tin::KernelOp>()) {
      isFused = true;
      isSelected &= bool(kernel.getLoweringAttr());
    }
  }
  if (!backend.phases().contains(Phase::SelectLowering) || (!isFused && claimed < Phase::Fuse))
    return claimed;
  if (std::optional<std::string> name = changedOption(module, backend.options())) {
    emitWarning(UnknownLoc::get(module.getContext()))
        << "--" << *name << " has changed, so the kernels' lowerings are selected again";
    module->removeAttr(kOptionsAttr);
    return failed(kernels::forgetDevices(module)) ? FailureOr<Phase>() : Phase::Fuse;
  }
  // The earlier phases do not look inside kernels.
  return isSelected ? std::max(claimed, Phase::Fuse) : Phase::Fuse;
}

} // namespace tinsmith
