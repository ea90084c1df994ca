// What the host's code has to know about the kernels that run on another device.
#include "tinsmith/Conversion/Kernels/Offload.h"

#include "tinsmith/Conversion/Kernels/States.h"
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

bool usesDevice(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    return llvm::any_of(function.getOps(), [](Operation &inner) { return usesDevice(&inner); });
  return isOffloaded(op) || llvm::any_of(calleesOf(op), usesDevice);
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

Dim searchOperationsOf(KernelOp kernel) {
  // Of one comparison, with its load.
  constexpr int64_t kOperations = 8;
  Operation *anchor = kernel.getAnchor();
  if (auto scatter = dyn_cast_if_present<ScatterOp>(anchor))
    return kOperations * shapeOf(scatter.getIndices())[0] *
           ceilDiv(product(shapeOf(scatter)), kScatterTile);
  auto sort = dyn_cast_if_present<ArgSortOp>(anchor);
  if (!sort)
    return 0;
  Shape shape = shapeOf(sort.getInput());
  int64_t run = sortedRunOf(sort);
  return kOperations * product(shape) * floorDiv(shape.back(), run) *
         llvm::bit_width(uint64_t(run));
}

int64_t sortedRunOf(ArgSortOp sort) {
  auto marked = sort->getAttrOfType<IntegerAttr>(kSortedRunsAttr);
  return marked ? std::max<int64_t>(marked.getInt(), 1) : 1;
}

Dim offsetInBuffer(Value tensor) {
  return floorDiv(storageOf(tensor)->offset - storageOf(bufferOf(tensor))->offset,
                  elementBytes(elementTypeOf(tensor)));
}

Dim boundBytesOf(Value buffer) {
  Dim bytes = bytesOf(buffer);
  if (growsInPlace(buffer.getDefiningOp()))
    bytes = stridesOf(buffer)[0] * shapeOf(buffer)[0] * elementBytes(elementTypeOf(buffer));
  return roundUp(max(bytes, 1), kWidestLoad);
}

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

DeviceArena::DeviceArena(func::FuncOp function, function_ref<bool(Value)> needsRoom)
    : sizes(memoryPlanOf(function).getArenas().getDims()) {
  llvm::SetVector<Value> tensors(llvm::from_range, function.getArguments());
  tensors.insert_range(function.front().getTerminator()->getOperands());
  llvm::StringMap<size_t> stageOfSymbol;
  size_t stages = 0;
  for (Operation &op : function.getOps()) {
    if (isControl(&op))
      tensors.insert_range(op.getResults());
    SymbolNames defined = definedSymbols(&op);
    stages += !defined.empty();
    for (const std::string &name : defined)
      stageOfSymbol[name] = stages;
  }
  for (Value tensor : tensors) {
    if (needsRoom && !needsRoom(tensor))
      continue;
    size_t stage = 0;
    for (const std::string &name : symbolsIn(shapeOf(tensor)))
      stage = std::max(stage, stageOfSymbol.lookup(name));
    appended[tensor] = {stage, sizes[stage]};
    sizes[stage] += roundUp(bytesOf(tensor), TIN_ABI_DEVICE_ALIGNMENT);
  }
  for (Dim &size : sizes)
    size += TIN_ABI_DEVICE_ALIGNMENT; // An empty tensor at the end still binds a region.
  bytes = sizes.front();
}

size_t DeviceArena::stageOf(Value buffer) const {
  auto found = appended.find(buffer);
  return found == appended.end() ? storageOf(buffer)->number : found->second.first;
}

Dim DeviceArena::offsetOf(Value buffer) const {
  auto found = appended.find(buffer);
  return found == appended.end() ? storageOf(buffer)->offset : found->second.second;
}

} // namespace tinsmith::kernels
