// What the host's code has to know about the kernels that run on another device.
#include "tinsmith/Conversion/Kernels/Offload.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/abi.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

constexpr int64_t kWidestLoad = 32;

static Dim roundUp(const Dim &bytes, int64_t unit) { return ceilDiv(bytes, unit) * unit; }

bool isOffloaded(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  return kernel && !runsOnHost(kernel);
}

void moveToHost(KernelOp kernel, StringRef reason) {
  kernel.setDevice(kHostDevice);
  kernel.setReason(reason);
  forgetLowering(kernel);
}

llvm::SetVector<StringAttr> shadersOf(ArrayRef<func::FuncOp> functions) {
  llvm::SetVector<StringAttr> shaders;
  for (func::FuncOp function : functions)
    for (KernelOp kernel : llvm::make_filter_range(function.getOps<KernelOp>(), isOffloaded))
      for (LaunchAttr launch : kernel.getAllLaunches())
        shaders.insert(launch.getCodeName());
  return shaders;
}

Shape gridOf(LaunchAttr launch) {
  Dim workgroups = onlyDim(launch.getTasks());
  return {min(workgroups, kWorkgroupsPerRow), ceilDiv(workgroups, kWorkgroupsPerRow), 1};
}

Dim offsetInBuffer(Value tensor) {
  return floorDiv(storageOf(tensor)->offset - storageOf(bufferOf(tensor))->offset,
                  elementBytes(elementTypeOf(tensor)));
}

Dim boundBytesOf(Value buffer) { return roundUp(max(bytesOf(buffer), 1), kWidestLoad); }

Shape elementCounts(KernelOp kernel) {
  Shape counts;
  for (Value tensor : llvm::concat<Value>(kernel->getOperands(), kernel->getResults()))
    counts.push_back(product(shapeOf(bufferOf(tensor))));
  for (Operation &op : kernel.getBody()->without_terminator()) {
    counts.push_back(product(shapeOf(op.getResult(0))));
    if (auto extents = dyn_cast<ExtentsOp>(op))
      for (const Dim &value : extents.getValues())
        counts.push_back(max(value, -value));
  }
  return counts;
}

DeviceArena::DeviceArena(func::FuncOp function)
    : bytes(memoryPlanOf(function).getArenas().getDims().front()) {
  SmallVector<Value> tensors(function.getArguments());
  llvm::append_range(tensors, function.front().getTerminator()->getOperands());
  for (Operation &op : function.getOps())
    if (isControl(&op))
      llvm::append_range(tensors, op.getResults());
  SymbolNames fromData = definedSymbols(function.front());
  for (Value tensor : tensors) {
    if (intersect(symbolsIn(shapeOf(tensor)), fromData))
      continue;
    appended[tensor] = bytes;
    bytes += roundUp(bytesOf(tensor), TIN_ABI_DEVICE_ALIGNMENT);
  }
  bytes += TIN_ABI_DEVICE_ALIGNMENT; // An empty tensor at the end still binds a region.
}

Dim DeviceArena::offsetOf(Value buffer) const {
  auto found = appended.find(buffer);
  return found == appended.end() ? storageOf(buffer)->offset : found->second;
}

} // namespace tinsmith::kernels
