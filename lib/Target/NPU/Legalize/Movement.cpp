// Ops that only move elements, as those that a target has, in at most four axes.
#include "Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

/// Beyond this many slices, a matmul with a matrix of zeros and ones is the smaller graph.
constexpr size_t kMostSlices = 32;
/// Up to this many, slices and a concat cost less than a gather.
constexpr size_t kMostSlicesBesideGather = 3;

/// The builder does this too, but an operand may only later turn out to be a reshape or a constant.
Tensor foldReshape(Builder &b, ReshapeOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  bool folds = x.shape() == y.shape() || x.isConstant() || beforeReshape(x) != x;
  return folds && x.encoding() == y.encoding() ? b.reshape(x, y.shape()) : Tensor();
}

/// Six axes split an image into blocks. Merged, they may swap the middle two of four.
Tensor transposeAsReorg(Builder &b, TransposeOp op) {
  Tensor x = op.getInput();
  if (x.rank() != 6 || !b.has(Kind::SpaceToDepth, x.encoding()))
    return {};
  Ints shape(x.shape()), order(op.getPermutation());
  simplifyTranspose(shape, order);
  if (order != Ints{0, 2, 1, 3})
    return {};
  int64_t rows = shape[0], first = shape[1], second = shape[2], run = shape[3];
  bool widens = run % second == 0 && (run % first != 0 || second <= first);
  int64_t block = widens ? second : first, columns = widens ? first : second;
  if (run % block != 0)
    return {};
  Ints deep{1, rows, columns, block * run}, wide{1, rows * block, columns * block, run / block};
  Tensor moved = b.create<ReorgOp>(widens ? wide : deep, x.encoding(),
                                   widens ? Kind::DepthToSpace : Kind::SpaceToDepth,
                                   b.reshape(x, widens ? deep : wide), block);
  return b.reshape(moved, Tensor(op.getResult()).shape());
}

Tensor splitTranspose(Builder &b, TransposeOp op) {
  Tensor x = op.getInput();
  if (x.rank() <= kHighestRank)
    return {};
  Ints shape(x.shape()), order(op.getPermutation());
  simplifyTranspose(shape, order);
  x = b.reshape(x, shape);
  ArrayRef<int64_t> result = Tensor(op.getResult()).shape();
  if (x.rank() <= kHighestRank)
    return b.reshape(b.transpose(x, order), result);
  // Moving one axis takes four. This one joins the axis that it is to follow.
  int64_t moved = order[1], before = order[0], place = moved > before ? before + 1 : before;
  Ints now = llvm::to_vector(llvm::seq(x.rank()));
  llvm::erase(now, moved);
  now.insert(now.begin() + place, moved);
  return b.reshape(
      b.transpose(b.transpose(x, now), applyPermutation(invertPermutationVector(now), order)),
      result);
}

Tensor concatInGroups(Builder &b, ConcatOp op) {
  if (int64_t(op.getInputs().size()) <= b.npu.concatInputs)
    return {};
  Tensors groups;
  for (ValueRange rest = op.getInputs(); !rest.empty();) {
    size_t count = std::min<size_t>(rest.size(), b.npu.concatInputs);
    groups.push_back(b.concat(rest.take_front(count), op.getAxis()));
    rest = rest.drop_front(count);
  }
  return b.concat(groups, op.getAxis());
}

/// The HTP cannot join vectors that a select has made.
Tensor concatAsColumns(Builder &b, ConcatOp op) {
  Tensor y = op.getResult();
  if (!b.npu.isQnn() || y.rank() != 1)
    return {};
  Tensors columns;
  for (Tensor part : op->getOperands())
    columns.push_back(b.reshape(part, {part.size(), 1}));
  return b.reshape(b.concat(columns, 0), y.shape());
}

Tensor mergeConcatAxes(Builder &b, ConcatOp op) {
  Tensor y = op.getResult();
  if (y.rank() <= kHighestRank)
    return {};
  Tensors parts;
  for (Value part : op.getInputs())
    parts.push_back(b.around(part, op.getAxis(), 1));
  return b.reshape(b.concat(parts, 2), y.shape());
}

Tensor reverseByTaking(Builder &b, ReverseOp op) {
  Tensor x = op.getInput();
  if (b.has(Kind::Reverse, x.encoding()))
    return {};
  return b.take(x, llvm::to_vector(llvm::reverse(llvm::seq(x.extent(op.getAxis())))), op.getAxis());
}

/// Whether `Builder::around` would leave a tensor as it is, for this axis and one leading one.
bool isAroundWidth(Tensor x, int64_t axis) {
  return x.rank() == 4 && x.extent(0) == 1 && axis == 2;
}

Tensor reverseAlongWidth(Builder &b, ReverseOp op) {
  Tensor x = op.getInput();
  if (isAroundWidth(x, op.getAxis()))
    return {};
  return b.reshape(b.reverse(b.around(x, op.getAxis(), 1), 2), x.shape());
}

/// Every element at a multiple of `step`.
Tensor stepAlong(Builder &b, Tensor x, int64_t axis, int64_t step) {
  Tensor rows = b.around(x, axis, 1);
  int64_t extent = x.extent(axis), count = llvm::divideCeilSigned(extent, step);
  if (b.has(Kind::StridedSlice, x.encoding())) {
    rows = b.slice(rows, Ints(4, 0), with(rows.shape(), 2, count), {1, 1, step, 1});
  } else {
    rows = b.pad(rows, Ints(4, 0), {0, 0, count * step - extent, 0});
    rows = b.sliceAxis(b.reshape(rows, {rows.extent(1), count, step, rows.extent(3)}), 2, 0, 1);
  }
  return b.reshape(rows, with(x.shape(), axis, count));
}

Tensor sliceAxisByAxis(Builder &b, SliceOp op) {
  Tensor x = op.getInput();
  ArrayRef<int64_t> starts = op.getStarts(), steps = op.getSteps(),
                    sizes = Tensor(op.getResult()).shape();
  if (x.rank() <= kHighestRank) {
    // An NPU only strides over the height and the width.
    bool stridesOverPixels = x.rank() == 4 && steps[0] == 1 && steps[3] == 1;
    if (kindOf(op) == Kind::Slice ||
        (b.has(Kind::StridedSlice, x.encoding()) && *llvm::min_element(steps) > 0 &&
         (stridesOverPixels || b.npu.family == Family::Tflite || b.npu.isQnn())))
      return {};
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    int64_t step = steps[axis], reach = (sizes[axis] - 1) * std::abs(step) + 1;
    int64_t first = step > 0 ? starts[axis] : starts[axis] - reach + 1;
    x = b.reshape(b.sliceAxis(b.around(x, axis, 1), 2, first, reach), with(x.shape(), axis, reach));
    if (std::abs(step) > 1)
      x = stepAlong(b, x, axis, std::abs(step));
    if (step < 0)
      x = b.reverse(x, axis);
  }
  return x;
}

Tensor padByConcat(Builder &b, PadOp op) {
  Tensor x = op.getInput();
  if (b.has(kindOf(op), x.encoding()))
    return {};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    auto border = [&](int64_t extent) {
      Ints size = with(x.shape(), axis, extent);
      std::vector<double> values(llvm::product_of(size), op.getFill());
      return extent > 0 ? b.encode(b.floatArray(size, values), x.encoding()) : Tensor();
    };
    Tensors parts{border(op.getLow()[axis]), x, border(op.getHigh()[axis])};
    llvm::erase(parts, Value());
    x = b.concat(parts, axis);
  }
  return x;
}

Tensor padInFewerAxes(Builder &b, PadOp op) {
  Tensor x = op.getInput();
  ArrayRef<int64_t> low = op.getLow(), high = op.getHigh(), shape = Tensor(op.getResult()).shape();
  // LLVM 22's tosa-validate holds the list of pads, two for each axis, to the limit on ranks.
  // The HTP fills the last axis with the level 0 if another is padded too.
  bool isMisread = b.npu.isQnn() && low.back() + high.back() > 0;
  if (x.rank() <= (b.npu.isTosa() ? 3 : kHighestRank) && !isMisread)
    return {};
  if (shape[0] == 1 && !isMisread)
    return b.reshape(b.pad(b.reshape(x, x.shape().drop_front()), low.drop_front(),
                           high.drop_front(), op.getFill()),
                     shape);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = b.reshape(b.pad(b.around(x, axis), {0, low[axis], 0}, {0, high[axis], 0}, op.getFill()),
                  with(x.shape(), axis, shape[axis]));
  return x;
}

Tensor mirrorByTaking(Builder &b, MirrorPadOp op) {
  Tensor x = op.getInput();
  ArrayRef<int64_t> low = op.getLow(), high = op.getHigh();
  bool mirrors = b.has(Kind::MirrorPad, x.encoding()) && x.rank() == 4 &&
                 low[0] + high[0] + low[3] + high[3] == 0;
  for (auto [extent, before, after] : llvm::zip_equal(x.shape(), low, high))
    mirrors &= std::max(before, after) < extent;
  return mirrors ? Tensor() : b.padByTaking(x, low, high, tin::PadMode::Reflect);
}

Tensor tileAxisByAxis(Builder &b, TileOp op) {
  Tensor x = op.getInput();
  ArrayRef<int64_t> shape = Tensor(op.getResult()).shape();
  bool tiles = b.has(Kind::Tile, x.encoding());
  bool tilesWidth = isAroundWidth(x, 2) && with(x.shape(), 2, shape[2]) == shape;
  if (tiles && (tilesWidth || (b.npu.hasFloats() && x.rank() <= kHighestRank)))
    return {};
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    int64_t count = shape[axis];
    if (x.extent(axis) == count)
      continue;
    Tensor rows = b.around(x, axis, 1);
    if (tiles)
      rows = b.broadcast(rows, with(rows.shape(), 2, count));
    // Without a tile, each concat doubles it.
    for (int64_t done = rows.extent(2); done < count; done = rows.extent(2))
      rows = b.concat({rows, b.sliceAxis(rows, 2, 0, std::min(done, count - done))}, 2);
    x = b.reshape(rows, with(x.shape(), axis, count));
  }
  return x;
}

/// Only TFLite gathers along any other.
Tensor gatherAlongFirstAxis(Builder &b, GatherOp op) {
  Tensor x = op.getInput();
  if (x.rank() == 2 || b.npu.family == Family::Tflite)
    return {};
  return b.moveAxis(b.gather(b.moveAxis(x, 1, 0), op.getIndices(), 0), 0, 1);
}

struct Run {
  int64_t start, size, step;
};

/// Splits indices into runs that each go up by one, or that repeat one index.
SmallVector<Run> runsOf(ArrayRef<int64_t> indices) {
  SmallVector<Run> runs;
  for (auto [i, index] : llvm::enumerate(indices)) {
    int64_t step = i > 0 ? index - indices[i - 1] : -1;
    if ((step == 0 || step == 1) && (runs.back().size == 1 || runs.back().step == step))
      runs.back() = {runs.back().start, runs.back().size + 1, step};
    else
      runs.push_back({index, 1, 1});
  }
  return runs;
}

Tensor takeAsTile(Builder &b, TakeOp op) {
  Tensor x = op.getInput();
  ArrayRef<int64_t> indices = op.getIndices();
  int64_t extent = x.extent(op.getAxis()), count = int64_t(indices.size()),
          repeats = count / extent;
  if (repeats * extent != count ||
      !llvm::all_of(llvm::seq(count), [&](int64_t i) { return indices[i] == i / repeats; }))
    return {};
  Tensor rows = b.around(x, op.getAxis());
  rows = b.reshape(rows, {1, rows.extent(0) * extent, 1, rows.extent(2)});
  return b.reshape(b.broadcast(rows, with(rows.shape(), 2, repeats)),
                   Tensor(op.getResult()).shape());
}

Tensor takeAsGather(Builder &b, TakeOp op) {
  if (!b.has(Kind::Gather, dataEncodingOf(op)) ||
      runsOf(op.getIndices()).size() <= kMostSlicesBesideGather)
    return {};
  return b.gather(op.getInput(), b.integers(int64_t(op.getIndices().size()), op.getIndices()),
                  op.getAxis());
}

Tensor takeAsMatMul(Builder &b, TakeOp op) {
  Tensor x = op.getInput();
  if (!x.encoding().isQuantized() || runsOf(op.getIndices()).size() <= kMostSlices)
    return {};
  int64_t extent = x.extent(op.getAxis()), count = int64_t(op.getIndices().size());
  Resampling choice{op.getAxis(), extent, count, std::vector<double>(extent * count)};
  for (auto [i, index] : llvm::enumerate(op.getIndices()))
    choice.matrix[i * extent + index] = 1;
  return b.multiplyAlong(x, choice, x.encoding());
}

Tensor takeAsSlices(Builder &b, TakeOp op) {
  Tensor x = op.getInput();
  int64_t axis = op.getAxis();
  Tensors parts;
  for (Run run : runsOf(op.getIndices()))
    parts.push_back(b.broadcast(b.sliceAxis(x, axis, run.start, run.step ? run.size : 1),
                                with(x.shape(), axis, run.size)));
  return b.concat(parts, axis);
}

} // namespace

void addMovementRules(Rules &rules) {
  rules.add(foldReshape);
  rules.add(transposeAsReorg);
  rules.add(splitTranspose);
  rules.add(concatInGroups);
  rules.add(concatAsColumns);
  rules.add(mergeConcatAxes);
  rules.add(reverseByTaking);
  rules.add(reverseAlongWidth);
  rules.add(sliceAxisByAxis);
  rules.add(padByConcat);
  rules.add(padInFewerAxes);
  rules.add(mirrorByTaking);
  rules.add(tileAxisByAxis);
  rules.add(gatherAlongFirstAxis);
  rules.add(takeAsTile);
  rules.add(takeAsGather);
  rules.add(takeAsMatMul);
  rules.add(takeAsSlices);
}

} // namespace tinsmith::npu
