// The copies of a module's functions, one for each device that it is compiled for.
#include "tinsmith/Conversion/Kernels/Variants.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

static Attribute attributeAround(Operation *op, StringRef name) {
  while (!isa<func::FuncOp, ModuleOp>(op))
    op = op->getParentOp();
  return op->getDiscardableAttr(name);
}

CpuAttr cpuOf(Operation *op) { return cast_if_present<CpuAttr>(attributeAround(op, kCpuAttr)); }

GpuAttr gpuOf(Operation *op) { return cast_if_present<GpuAttr>(attributeAround(op, kGpuAttr)); }

SmallVector<DeviceVariant> variantsOf(ModuleOp module) {
  SmallVector<DeviceVariant> variants;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    DeviceVariant *variant = llvm::find_if(variants, [&](const DeviceVariant &x) {
      return x.cpu == cpuOf(function) && x.gpu == gpuOf(function);
    });
    if (variant == variants.end())
      variant = &variants.emplace_back(cpuOf(function), gpuOf(function));
    variant->functions.push_back(function);
  }
  return variants;
}

Functions copyFunctions(ArrayRef<func::FuncOp> functions) {
  Functions copies;
  if (functions.empty())
    return copies;
  SymbolTable symbols(functions.front()->getParentOp());
  DenseMap<Attribute, FlatSymbolRefAttr> renamed;
  for (func::FuncOp function : functions) {
    func::FuncOp copy = copies.emplace_back(function.clone());
    if (!copy->hasAttr(kVariantOfAttr))
      copy->setAttr(kVariantOfAttr, function.getSymNameAttr());
    renamed[FlatSymbolRefAttr::get(function)] = FlatSymbolRefAttr::get(symbols.insert(copy));
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr name) { return renamed.lookup_or(name, name); });
  for (func::FuncOp copy : copies)
    for (Operation &op : copy.getOps())
      if (isControl(&op))
        replacer.replaceElementsIn(&op);
  return copies;
}

void assignDevice(ArrayRef<func::FuncOp> functions, StringRef name, Attribute device) {
  for (func::FuncOp function : functions) {
    function->setAttr(name, device);
    function->moveBefore(function->getBlock(), function->getBlock()->end());
  }
}

LogicalResult forgetDevices(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function || op.hasAttr(kVariantOfAttr)) {
      op.erase();
      continue;
    }
    if (GpuAttr gpu = gpuOf(function); gpu && gpu.getF16Storage())
      return op.emitError("its tensors are in f16 already; resume from before select-lowering");
    for (StringRef name : {kCpuAttr, kGpuAttr})
      op.removeAttr(name);
    for (KernelOp kernel : function.getOps<KernelOp>()) {
      kernel.setChained(false);
      forgetLowering(kernel);
    }
  }
  return success();
}

} // namespace tinsmith::kernels
