// The meaning of the ops that make tensors or move their elements.
#include "StridedCopy.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstring>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

/// Fills the result, seen as a dense tensor of `shape`, from the first operand.
void readInput(Step &step, ArrayRef<int64_t> shape, const Placement &from) {
  copyStrided(shape, step.operands[0], from, step.result, {stridesOf(shape)});
}

void copyRun(const Array &source, int64_t from, Array &target, int64_t to, int64_t count = 1) {
  int64_t width = elementBytes(source.elementType());
  std::memcpy(target.mutableBytes() + to * width, source.bytes() + from * width, count * width);
}

Sizes withLeadingOnes(ArrayRef<int64_t> values, size_t size) {
  Sizes padded(size - values.size(), 1);
  llvm::append_range(padded, values);
  return padded;
}

void runMovementOp(Step &step, ExtentsOp op) {
  for (auto [position, value] : llvm::enumerate(step.resolve(op.getValues())))
    step.result.setInteger(position, value);
}

void runMovementOp(Step &step, IotaOp op) {
  Lines lines(step.result.shape(), op.getAxis());
  for (int64_t position = 0; position < step.result.size(); ++position)
    step.result.setInteger(position, position / lines.stride % lines.length);
}

void runMovementOp(Step &step, TransposeOp op) {
  Sizes strides = stridesOf(step.operands[0].shape());
  readInput(step, step.result.shape(), {applyPermutation(strides, op.getPermutation())});
}

void runMovementOp(Step &step, BroadcastOp) {
  ArrayRef<int64_t> shape = step.result.shape();
  Sizes input = withLeadingOnes(step.operands[0].shape(), shape.size());
  Sizes strides = stridesOf(input);
  for (auto [stride, from, to] : llvm::zip_equal(strides, input, shape)) {
    if (from != 1 && from != to)
      return step.fail("cannot broadcast an extent of " + Twine(from) + " to " + Twine(to));
    stride = from == 1 ? 0 : stride;
  }
  readInput(step, shape, {strides});
}

void runMovementOp(Step &step, TileOp op) {
  size_t rank = step.result.shape().size();
  Sizes input = withLeadingOnes(step.operands[0].shape(), rank), shape, strides;
  for (auto [extent, stride, total] :
       llvm::zip_equal(input, stridesOf(input), step.result.shape())) {
    shape.append({total / extent, extent});
    strides.append({0, stride});
  }
  readInput(step, shape, {strides});
}

void runMovementOp(Step &step, SliceOp op) {
  ArrayRef<int64_t> input = step.operands[0].shape();
  Placement from{stridesOf(input)};
  for (auto [stride, start, by, count, extent] : llvm::zip_equal(
           from.strides, step.resolve(op.getStarts()), op.getSteps(), step.result.shape(), input)) {
    for (int64_t end : {start, start + (count - 1) * by})
      if (end < 0 || end >= extent)
        return step.fail("reads index " + Twine(end) + " of an axis of extent " + Twine(extent));
    from.offset += start * stride;
    stride *= count == 1 ? 0 : by;
  }
  readInput(step, step.result.shape(), from);
}

void runMovementOp(Step &step, ConcatOp op) {
  Placement to{stridesOf(step.result.shape())};
  for (const Array &input : step.operands) {
    copyStrided(input.shape(), input, {stridesOf(input.shape())}, step.result, to);
    to.offset += input.shape()[op.getAxis()] * to.strides[op.getAxis()];
  }
}

/// The index inside an axis that stands for `i`, which may lie outside it.
int64_t foldIndex(PadMode mode, int64_t i, int64_t extent) {
  if (mode == PadMode::Wrap)
    return llvm::mod(i, extent);
  if (mode == PadMode::Edge || extent == 1)
    return std::clamp<int64_t>(i, 0, extent - 1);
  int64_t period = 2 * (extent - 1), phase = llvm::mod(i, period);
  return phase < extent ? phase : period - phase;
}

void runMovementOp(Step &step, PadOp op) {
  const Array &input = step.operands[0];
  ArrayRef<int64_t> shape = step.result.shape();
  Sizes low = step.resolve(op.getLow()), strides = stridesOf(shape);
  for (auto [before, extent, total] : llvm::zip_equal(low, input.shape(), shape))
    if (before < 0 || before + extent > total)
      return step.fail("has a negative amount");
  if (op.getMode() == PadMode::Constant) {
    copyStrided(shape, step.operands[1], {Sizes(shape.size(), 0)}, step.result, {strides});
    copyStrided(input.shape(), input, {stridesOf(input.shape())}, step.result,
                {strides, mlir::linearize(low, strides)});
    return;
  }
  if (input.size() == 0)
    return step.fail("cannot repeat the elements of an empty tensor");
  int64_t next = 0;
  forEachIndex(shape, [&](ArrayRef<int64_t> index) {
    int64_t position = 0;
    for (auto [i, before, extent] : llvm::zip(index, low, input.shape()))
      position = position * extent + foldIndex(op.getMode(), i - before, extent);
    copyRun(input, position, step.result, next++);
  });
}

/// The indices of a gather, counted from the start, or nothing if one lies outside the axis.
std::optional<std::vector<int64_t>> checkedIndices(Step &step, int64_t axis) {
  int64_t extent = step.operands[0].shape()[axis];
  std::vector<int64_t> indices(step.operands[1].size());
  for (auto [position, index] : llvm::enumerate(indices)) {
    index = step.operands[1].getInteger(position);
    if (index < -extent || index >= extent) {
      step.fail("has the index " + Twine(index) + ", outside an axis of extent " + Twine(extent));
      return std::nullopt;
    }
    index += index < 0 ? extent : 0;
  }
  return indices;
}

void runMovementOp(Step &step, GatherOp op) {
  std::optional<std::vector<int64_t>> indices = checkedIndices(step, op.getAxis());
  if (!indices)
    return;
  Lines lines(step.operands[0].shape(), op.getAxis());
  int64_t next = 0;
  for (int64_t line = 0; line < lines.count; line += lines.stride)
    for (int64_t index : *indices) {
      copyRun(step.operands[0], lines.position(line, index), step.result, next, lines.stride);
      next += lines.stride;
    }
}

void runMovementOp(Step &step, GatherElementsOp op) {
  const Array &input = step.operands[0];
  size_t gathered = op.getAxis();
  for (auto [axis, extent, count] : llvm::enumerate(input.shape(), step.result.shape()))
    if (axis != gathered && count > extent)
      return step.fail("has more indices than elements on axis " + Twine(axis));
  std::optional<std::vector<int64_t>> indices = checkedIndices(step, gathered);
  if (!indices)
    return;
  Sizes strides = stridesOf(input.shape());
  int64_t next = 0;
  forEachIndex(step.result.shape(), [&](ArrayRef<int64_t> index) {
    int64_t moved = ((*indices)[next] - index[gathered]) * strides[gathered];
    copyRun(input, mlir::linearize(index, strides) + moved, step.result, next++);
  });
}

/// Both reorgs visit `[n, c, row, y, column, x]`, where `(y, x)` is a pixel of a block.
template <typename Op>
void reorganize(Step &step, Op op) {
  constexpr bool toDepth = std::is_same_v<Op, SpaceToDepthOp>;
  ArrayRef<int64_t> wide = (toDepth ? step.operands[0] : step.result).shape();
  ArrayRef<int64_t> deep = (toDepth ? step.result : step.operands[0]).shape();
  int64_t block = op.getBlock();
  if (wide[1] * block * block != deep[1] || wide[2] != deep[2] * block ||
      wide[3] != deep[3] * block)
    return step.fail("cannot divide " + str(toShape(step.operands[0].shape())) +
                     " into blocks of " + Twine(block));
  Sizes shape{wide[0], wide[1], deep[2], block, deep[3], block}, strides = stridesOf(deep);
  bool blockMajor = op.getOrder() == ChannelOrder::BlockMajor;
  int64_t channel = strides[1] * (blockMajor ? 1 : block * block);
  int64_t pixel = strides[1] * (blockMajor ? wide[1] : 1);
  Placement inWide{stridesOf(shape)};
  Placement inDeep{{strides[0], channel, strides[2], block * pixel, 1, pixel}};
  copyStrided(shape, step.operands[0], toDepth ? inWide : inDeep, step.result,
              toDepth ? inDeep : inWide);
}

} // namespace

bool evaluateMovement(Step &step) {
  return TypeSwitch<Operation *, bool>(step.op)
      .Case<ExtentsOp, IotaOp, TransposeOp, BroadcastOp, TileOp, SliceOp, ConcatOp, PadOp, GatherOp,
            GatherElementsOp>([&](auto op) { return runMovementOp(step, op), true; })
      .Case<SpaceToDepthOp, DepthToSpaceOp>([&](auto op) { return reorganize(step, op), true; })
      .Default(false);
}

} // namespace tinsmith::tin::interpreter
