// Keeps each buffer current where it is next used: on the host, or in one of the device's arenas.
#include "Frame.h"

#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

void Frame::planDeviceArenas() {
  for (Operation &op : function.getOps()) {
    if (isOffloaded(&op) || (isa<LoopOp>(op) && usesDevice(&op)))
      for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults()))
        onDevice.insert(bufferOf(tensor));
    if (isOffloaded(&op))
      llvm::append_range(unboundedCounts, elementCounts(cast<KernelOp>(op)));
  }
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (sideOf(result) == kOnDevice)
      onDevice.insert(result.get());
  for (Value input : function.getArguments())
    copies.try_emplace(input, kOnHost);
  if (onDevice.empty())
    return;
  llvm::SmallDenseSet<Value> kept;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (isKeptOnDevice(result))
      kept.insert(result.get());
  deviceArena.emplace(function, [&](Value tensor) {
    return onDevice.contains(tensor) && !places.contains(tensor) && !kept.contains(tensor) &&
           !growsInPlace(bufferOf(tensor).getDefiningOp());
  });
}

void Frame::reserveDeviceArena() {
  llvm::StringSet<> checked;
  llvm::erase_if(unboundedCounts, [&](const Dim &count) {
    if (isKnown(count) && !count.isConstant() && checked.insert(count.str()).second)
      host.check(Relation::AtMost, value(count), value(kMostShaderElements),
                 "a tensor would have {0} elements, but the limit on a GPU is {1}; use smaller "
                 "inputs");
    return isKnown(count);
  });
  bool isFirst = !caller && deviceSpaces.empty();
  Value bytes = value(withRoom(deviceArena->sizes[deviceSpaces.size()]));
  deviceSpaces.push_back(isFirst ? TIN_ABI_DEVICE_ARENA : host.newDeviceSpaces());
  if (isFirst)
    host.command(&tin_abi_host::reserve_device_arena, {bytes});
  else
    host.command(&tin_abi_host::reserve_device_space,
                 {value(deviceSpaces.back()), value(0), bytes});
}

DevicePlace Frame::placeOf(Value buffer) {
  if (auto weight = buffer.getDefiningOp<ConstantOp>())
    return {value(TIN_ABI_DEVICE_WEIGHTS),
            value(int64_t(host.parts.weights.offsetOf(weight.getValue())))};
  if (auto found = places.find(buffer); found != places.end())
    return found->second;
  size_t stage = deviceArena->stageOf(buffer);
  if (stage >= deviceSpaces.size())
    host.unboundSymbol = str(shapeOf(buffer));
  return {value(stage < deviceSpaces.size() ? deviceSpaces[stage] : 0),
          value(deviceArena->offsetOf(buffer))};
}

void Frame::receive(Frame &from, Value tensor, size_t argument) {
  unsigned current = from.copies.lookup_or(tensor, kOnHost | kOnDevice);
  copies[function.getArgument(argument)] = current;
  if (current & kOnDevice)
    places[function.getArgument(argument)] = from.placeOf(tensor);
}

unsigned Frame::sideOf(OpOperand &result) const {
  return deviceResults.contains(result.getOperandNumber()) ? kOnDevice : kOnHost;
}

/// The result's buffer moves too, since other kernels may have written their parts of it.
void Frame::moveBuffers(Operation *op, unsigned side) {
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    bring(bufferOf(tensor), side);
  for (Value result : op->getResults())
    copies[bufferOf(result)] = side;
  if (side == kOnHost)
    finishTransfers();
}

void Frame::bring(Value buffer, unsigned side) {
  unsigned current = copies.lookup(buffer);
  if (current == 0 || (current & side) != 0)
    return;
  copies[buffer] = current | side;
  Value data = addressOf(buffer), bytes = value(bytesOf(buffer));
  Operation *op = buffer.getDefiningOp();
  if (!growsInPlace(op)) {
    if (places.contains(buffer) || caller || deviceArena->stageOf(buffer) > 0)
      return transfer(side, placeOf(buffer), data, bytes);
    hasTransfers = true;
    return host.command(side == kOnDevice ? abi::Field(&tin_abi_host::upload)
                                          : abi::Field(&tin_abi_host::download),
                        {placeOf(buffer).offset, data, bytes});
  }
  // Both sides have a state's past already.
  int64_t axis = axisOfParts(op), element = elementBytes(elementTypeOf(buffer));
  Shape strides = stridesOf(buffer), lines = shapeOf(buffer);
  lines.truncate(axis);
  Dim row = strides[axis] * element, appended = 0;
  for (OpOperand &part : partsOf(op).drop_front())
    appended += shapeOf(part.get())[axis];
  Value start = value(shapeOf(op->getOperand(0))[axis] * row);
  transfer(side, {placeOf(buffer).space, start}, host.advance(data, start), value(appended * row),
           product(lines), axis > 0 ? strides[axis - 1] * element : 0);
}

void Frame::transfer(unsigned side, const DevicePlace &place, Value data, Value bytes,
                     const Dim &count, const Dim &pitch) {
  DevicePlace to = place, from{value(TIN_ABI_HOST_MEMORY), value(0)};
  if (side == kOnHost)
    std::swap(to, from);
  host.command(&tin_abi_host::copy, {host.list({to.space, to.offset, from.space, from.offset, bytes,
                                                value(count), value(pitch), data})});
  hasTransfers = true;
}

void Frame::copyOnDevice(const DevicePlace &to, const DevicePlace &from, Value bytes) {
  host.command(&tin_abi_host::copy, {host.list({to.space, to.offset, from.space, from.offset, bytes,
                                                value(1), value(0), host.weights})});
}

void Frame::finishTransfers() {
  if (std::exchange(hasTransfers, false))
    host.command(&tin_abi_host::synchronize, {});
}

} // namespace tinsmith::cpu
