// Has the runtime give each state the memory that suits what the function does with it.
#include "tinsmith/Conversion/Kernels/States.h"

#include "Frame.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

Value Frame::bindState(OpOperand &result, ValueRange extents) {
  Value output = host.number(states.at(result.getOperandNumber()));
  Operation *op = result.get().getDefiningOp();
  if (!growsInPlace(op)) {
    Value change = host.number(isPassedOn(result) ? TIN_ABI_KEEP_STATE : TIN_ABI_REPLACE_STATE);
    Value buffer = host.request(&tin_abi_host::bind_state, {output, host.list(extents), change});
    if (isKeptOnDevice(result)) {
      mirrorState(result);
      copies[result.get()] = kOnHost | kOnDevice;
    }
    return host.field(buffer, &tin_abi_buffer::data);
  }
  // The new rows are written after the old ones, wherever they go then.
  int64_t axis = axisOfParts(op);
  Dim appended = 0;
  for (OpOperand &part : partsOf(op))
    appended += shapeOf(part.get())[axis];
  if (!isKnown(appended))
    return {};
  Values room(extents);
  room[axis] = value(max(appended, shapeOf(result.get())[axis]));
  Value buffer = host.request(&tin_abi_host::bind_output, {output, host.list(room)});
  placeState(result, buffer);
  return host.field(buffer, &tin_abi_buffer::data);
}

bool Frame::isKeptOnDevice(OpOperand &result) const {
  return states.contains(result.getOperandNumber()) && isPassedOn(result) &&
         isa<BlockArgument>(result.get()) && onDevice.contains(result.get());
}

void Frame::mirrorState(OpOperand &result) {
  int64_t output = states.at(result.getOperandNumber());
  Value space = value(host.deviceSpaceOfState(output));
  host.command(&tin_abi_host::mirror_state, {value(output), space});
  places[result.get()] = {space, value(0)};
  hasTransfers = true;
}

void Frame::placeState(OpOperand &result, Value buffer) {
  Operation *op = result.get().getDefiningOp();
  auto input = cast<BlockArgument>(op->getOperand(0));
  int64_t axis = axisOfParts(op), number = result.getOperandNumber();
  inputs[input.getArgNumber()] = host.field(buffer, &tin_abi_buffer::data);
  Value strides = host.field(buffer, &tin_abi_buffer::strides);
  if (axis > 0) {
    Value pitch = host.slot(strides, axis - 1, host.i64);
    if (Dim unit = pitchUnitOf(op); unit != 1)
      pitch = arith::DivUIOp::create(host.b, pitch, value(max(unit, 1)));
    define(pitchOfOutput(number), pitch);
  }
  if (onDevice.contains(result.get()))
    mirrorState(result);

  Shape step = shapeOf(input);
  Dim length = std::exchange(step[axis], 1);
  if (length == shapeOf(result.get())[axis])
    return;
  Dim capacity = Dim::symbol("tin.capacity" + std::to_string(number));
  define(capacity, host.field(buffer, &tin_abi_buffer::capacity));
  Dim stepBytes = product(step) * elementBytes(elementTypeOf(input));
  // Without any elements, it has room for every length, and needs none.
  Dim room = floorDiv(capacity, stepBytes) * min(stepBytes, 1);
  length.forEachSymbol([&](StringRef name) {
    if (length.linearCoefficient(name) != Dim(1))
      return;
    rooms.try_emplace(name, room);
    // A mask's length has a name of its own.
    for (RequireOp require : function.getOps<RequireOp>())
      for (size_t side : {0, 1})
        if (std::optional<StringRef> other = require.getSides()[side].asSymbol();
            other && require.getSides()[1 - side].dependsOn(name))
          rooms.try_emplace(*other, room);
  });
}

void Frame::placeRows(CacheUpdateOp op) {
  if (!op.getOffsets())
    return;
  if (copies.lookup(op.getOffsets()) == kOnDevice) {
    bring(op.getOffsets(), kOnHost);
    finishTransfers();
  }
  // The runtime waits for the rows only if they have to move, and the device cannot do that alone.
  bring(op, kOnHost);
  if (onDevice.contains(op))
    bring(op, kOnDevice);
  int64_t output = states.lookup_or(storageOf(op)->number, -1);
  int64_t flags = (op.getTruncate() ? TIN_ABI_ROWS_TRUNCATE : 0) |
                  (op.getCircular() ? TIN_ABI_ROWS_CIRCULAR : 0);
  auto leavesHostAlone = [](Operation *user) {
    return isOffloaded(user) || isa<func::ReturnOp>(user);
  };
  if (onDevice.contains(op) && llvm::all_of(op->getUsers(), leavesHostAlone))
    flags |= TIN_ABI_ROWS_FOR_SHADERS;
  Value count = value(shapeOf(op.getRows())[op.getAxis()]),
        length = value(shapeOf(op)[op.getAxis()]);
  Value status = host.invoke(
      &tin_abi_host::place_rows, host.b.getI32Type(),
      {host.number(output), addressOf(op.getOffsets()), count, length, host.number(flags)});
  host.check(arith::CmpIOp::create(host.b, arith::CmpIPredicate::ne, status,
                                   host.status(TIN_ABI_INDEX_OUT_OF_RANGE)),
             count, length,
             messageFor(op, "an index is out of range: {0} new rows do not fit at their position "
                            "in a cache of {1}; check the values of the inputs"));
  host.returnOnFailure(status);
}

} // namespace tinsmith::cpu
