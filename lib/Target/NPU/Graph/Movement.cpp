// Ops that only move elements, in at most four axes.
#include "Builder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using tinsmith::tin::Array;
using tinsmith::tin::PadMode;

namespace tinsmith::npu {
namespace {

/// Beyond this many slices, a product with a matrix of zeros and ones is the smaller graph.
constexpr size_t kMostSlices = 32;

/// Drops the axes of extent 1, and merges those that stay neighbours.
void simplifyTranspose(Ints &shape, Ints &permutation) {
  auto drop = [&](int64_t axis) {
    shape.erase(shape.begin() + axis);
    llvm::erase(permutation, axis);
    for (int64_t &other : permutation)
      other -= other > axis;
  };
  for (int64_t axis = int64_t(shape.size()) - 1; axis >= 0; --axis)
    if (shape[axis] == 1)
      drop(axis);
  for (int64_t i = int64_t(permutation.size()) - 1; i > 0; --i)
    if (int64_t axis = permutation[i]; permutation[i - 1] == axis - 1) {
      shape[axis - 1] *= shape[axis];
      drop(axis);
    }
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

int64_t sourceOf(int64_t position, int64_t extent, PadMode mode) {
  if (mode == PadMode::Edge || extent == 1)
    return std::clamp<int64_t>(position, 0, extent - 1);
  if (mode == PadMode::Wrap)
    return llvm::mod(position, extent);
  position = llvm::mod(position, 2 * extent - 2);
  return std::min(position, 2 * extent - 2 - position);
}

} // namespace

Node *Builder::reshape(Node *x, ArrayRef<int64_t> shape) {
  if (x->kind == Kind::Reshape && x->inputs[0]->encoding == x->encoding)
    x = x->inputs[0];
  if (ArrayRef(x->shape) == shape)
    return x;
  if (x->isConstant())
    return constant(x->data.reshaped(shape), x->encoding);
  return make({Kind::Reshape, {x}, Ints(shape), x->encoding});
}

Node *Builder::around(Node *x, int64_t axis, int64_t leading) {
  Ints shape(leading, 1);
  shape.append({llvm::product_of(ArrayRef(x->shape).take_front(axis)), x->shape[axis],
                llvm::product_of(ArrayRef(x->shape).drop_front(axis + 1))});
  return reshape(x, shape);
}

Node *Builder::moveAxis(Node *x, int64_t from, int64_t to) {
  Ints order = llvm::to_vector(llvm::seq(x->rank()));
  llvm::erase(order, from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

/// A swap of the middle two of four axes, as space-to-depth or its inverse. Null if it is neither.
Node *Builder::reorg(Node *x, ArrayRef<int64_t> permutation) {
  if (permutation != ArrayRef<int64_t>{0, 2, 1, 3} || !has(Kind::SpaceToDepth, x->encoding))
    return nullptr;
  int64_t rows = x->shape[0], first = x->shape[1], second = x->shape[2], run = x->shape[3];
  bool widens = run % second == 0 && (run % first != 0 || second <= first);
  int64_t block = widens ? second : first, columns = widens ? first : second;
  if (run % block != 0)
    return nullptr;
  Ints deep{1, rows, columns, block * run}, wide{1, rows * block, columns * block, run / block};
  return make({widens ? Kind::DepthToSpace : Kind::SpaceToDepth,
               {reshape(x, widens ? deep : wide)},
               widens ? wide : deep,
               x->encoding,
               {block}});
}

Node *Builder::transpose(Node *x, ArrayRef<int64_t> permutation) {
  Ints result = applyPermutation(x->shape, permutation), shape = x->shape, order(permutation);
  simplifyTranspose(shape, order);
  if (order.size() < 2)
    return reshape(x, result);
  if (x->rank() <= kHighestRank)
    return make({Kind::Transpose, {x}, result, x->encoding, Ints(permutation)});
  bool splitsPixels = x->rank() == 6;
  x = reshape(x, shape);
  if (Node *moved = splitsPixels ? reorg(x, order) : nullptr)
    return reshape(moved, result);
  if (x->rank() <= kHighestRank)
    return reshape(transpose(x, order), result);
  // Moving one axis takes four. This one joins the axis that it is to follow.
  int64_t moved = order[1], before = order[0], place = moved > before ? before + 1 : before;
  Ints now = llvm::to_vector(llvm::seq(x->rank()));
  llvm::erase(now, moved);
  now.insert(now.begin() + place, moved);
  return reshape(
      transpose(transpose(x, now), applyPermutation(invertPermutationVector(now), order)), result);
}

Node *Builder::concat(Nodes parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  Ints shape = with(parts[0]->shape, axis, 0);
  for (Node *part : parts)
    shape[axis] += part->shape[axis];
  if (int64_t(parts.size()) > npu.concatInputs) {
    Nodes groups;
    for (ArrayRef<Node *> rest = parts; !rest.empty();) {
      size_t count = std::min<size_t>(rest.size(), npu.concatInputs);
      groups.push_back(concat(Nodes(rest.take_front(count)), axis));
      rest = rest.drop_front(count);
    }
    return concat(groups, axis);
  }
  if (parts[0]->rank() > kHighestRank) {
    for (Node *&part : parts)
      part = around(part, axis, 1);
    return reshape(concat(parts, 2), shape);
  }
  for (Node *&part : parts)
    part = convert(part, parts[0]->encoding);
  return make({Kind::Concat, parts, shape, parts[0]->encoding, {axis}});
}

Node *Builder::reverse(Node *x, int64_t axis) {
  if (!has(Kind::Reverse, x->encoding))
    return take(x, llvm::to_vector(llvm::reverse(llvm::seq(x->shape[axis]))), axis);
  Node *rows = around(x, axis, 1);
  return reshape(make({Kind::Reverse, {rows}, rows->shape, x->encoding, {2}}), x->shape);
}

/// Every element at a multiple of `step`.
Node *Builder::stepAlong(Node *x, int64_t axis, int64_t step) {
  Node *rows = around(x, axis, 1);
  int64_t extent = x->shape[axis], count = llvm::divideCeilSigned(extent, step);
  if (has(Kind::StridedSlice, x->encoding)) {
    rows = slice(rows, Ints(4, 0), with(rows->shape, 2, count), {1, 1, step, 1});
  } else {
    rows = pad(rows, Ints(4, 0), {0, 0, count * step - extent, 0});
    rows = sliceAxis(reshape(rows, {rows->shape[1], count, step, rows->shape[3]}), 2, 0, 1);
  }
  return reshape(rows, with(x->shape, axis, count));
}

Node *Builder::slice(Node *x, Ints starts, Ints sizes, Ints steps) {
  for (auto [size, step] : llvm::zip_equal(sizes, steps))
    step = size == 1 ? 1 : step;
  bool isDense = llvm::all_of(steps, [](int64_t step) { return step == 1; });
  if (isDense && sizes == x->shape)
    return x;
  if (isDense && x->rank() <= kHighestRank)
    return make({Kind::Slice, {x}, sizes, x->encoding, starts});
  // An NPU only strides over the height and the width.
  bool stridesOverPixels = x->rank() == 4 && steps[0] == 1 && steps[3] == 1;
  if (has(Kind::StridedSlice, x->encoding) && *llvm::min_element(steps) > 0 &&
      (stridesOverPixels || (npu.family == Family::Tflite && x->rank() <= kHighestRank)))
    return make({Kind::StridedSlice, {x}, sizes, x->encoding, starts, steps});

  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    int64_t step = steps[axis], reach = (sizes[axis] - 1) * std::abs(step) + 1;
    int64_t first = step > 0 ? starts[axis] : starts[axis] - reach + 1;
    x = reshape(sliceAxis(around(x, axis, 1), 2, first, reach), with(x->shape, axis, reach));
    if (std::abs(step) > 1)
      x = stepAlong(x, axis, std::abs(step));
    if (step < 0)
      x = reverse(x, axis);
  }
  return x;
}

Node *Builder::sliceAxis(Node *x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  return slice(x, with(Ints(x->rank(), 0), axis, start), with(x->shape, axis, size),
               with(Ints(x->rank(), 1), axis, step));
}

Node *Builder::pad(Node *x, Ints low, Ints high, double fill) {
  Encoding encoding = x->encoding;
  Ints shape = x->shape;
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent += before + after;
  if (shape == x->shape)
    return x;
  bool isZero = encoding.isQuantized() ? encoding.level(fill) == encoding.zeroPoint : fill == 0;
  Kind kind = isZero ? Kind::Pad : Kind::PadWith;
  // LLVM 22's tosa-validate holds the list of pads, two for each axis, to the limit on ranks.
  int64_t highest = npu.isTosa() ? 3 : kHighestRank;
  if (has(kind, encoding) && x->rank() <= highest)
    return make({kind, {x}, shape, encoding, low, {}, isZero ? 0 : fill});
  if (has(kind, encoding) && shape[0] == 1) {
    auto inner = [](ArrayRef<int64_t> values) { return Ints(values.drop_front()); };
    return reshape(pad(reshape(x, inner(x->shape)), inner(low), inner(high), fill), shape);
  }

  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Ints grown = with(x->shape, axis, shape[axis]);
    if (has(kind, encoding)) {
      x = reshape(pad(around(x, axis), {0, low[axis], 0}, {0, high[axis], 0}, fill), grown);
      continue;
    }
    auto border = [&](int64_t extent) {
      Ints size = with(x->shape, axis, extent);
      std::vector<double> values(llvm::product_of(size), fill);
      return encode(floatArray(location.getContext(), size, values), encoding);
    };
    Nodes parts{border(low[axis]), x, border(high[axis])};
    llvm::erase_if(parts, [](Node *part) { return part->size() == 0; });
    x = concat(parts, axis);
  }
  return x;
}

Node *Builder::pad(Node *x, Ints low, Ints high, PadMode mode) {
  Ints shape = x->shape;
  bool mirrors = mode == PadMode::Reflect && has(Kind::MirrorPad, x->encoding) && x->rank() == 4 &&
                 low[0] + high[0] + low[3] + high[3] == 0;
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high)) {
    mirrors &= std::max(before, after) < extent;
    extent += before + after;
  }
  if (mirrors)
    return make({Kind::MirrorPad, {x}, shape, x->encoding, low});
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Ints indices;
    for (int64_t i = 0; i < shape[axis]; ++i)
      indices.push_back(sourceOf(i - low[axis], x->shape[axis], mode));
    x = take(x, indices, axis);
  }
  return x;
}

Node *Builder::broadcast(Node *x, ArrayRef<int64_t> shape) {
  bool tiles = has(Kind::Tile, x->encoding);
  if (tiles && npu.hasFloats() && x->rank() <= kHighestRank && ArrayRef(x->shape) != shape)
    return make({Kind::Tile, {x}, Ints(shape), x->encoding});
  for (int64_t axis = x->rank() - 1; axis >= 0; --axis) {
    int64_t count = shape[axis];
    if (x->shape[axis] == count)
      continue;
    Node *rows = around(x, axis, 1);
    if (tiles)
      rows = make({Kind::Tile, {rows}, with(rows->shape, 2, count), x->encoding});
    // Without a tile, each concat doubles it.
    for (int64_t done = rows->shape[2]; done < count; done = rows->shape[2])
      rows = concat({rows, sliceAxis(rows, 2, 0, std::min(done, count - done))}, 2);
    x = reshape(rows, with(x->shape, axis, count));
  }
  return x;
}

Node *Builder::gather(Node *x, Node *indices, int64_t axis) {
  Node *rows = around(x, axis);
  Ints gathered = with(rows->shape, 1, indices->size());
  if (rows->shape[0] == 1) {
    rows = reshape(rows, {rows->shape[1], rows->shape[2]});
    rows = make({Kind::Gather, {rows, indices}, {gathered[1], gathered[2]}, x->encoding, {0}});
  } else if (npu.family == Family::Tflite) {
    rows = make({Kind::Gather, {rows, indices}, gathered, x->encoding, {1}});
  } else {
    // The others only gather along the first axis.
    rows = gather(moveAxis(rows, 1, 0), indices, 0);
    rows = moveAxis(rows, 0, 1);
  }
  return reshape(rows, with(x->shape, axis, indices->size()));
}

Node *Builder::take(Node *x, ArrayRef<int64_t> indices, int64_t axis) {
  int64_t extent = x->shape[axis], count = int64_t(indices.size()), repeats = count / extent;
  if (repeats * extent == count &&
      llvm::all_of(llvm::seq(count), [&](int64_t i) { return indices[i] == i / repeats; })) {
    Node *rows = around(x, axis);
    rows = reshape(rows, {1, rows->shape[0] * extent, 1, rows->shape[2]});
    return reshape(broadcast(rows, with(rows->shape, 2, repeats)), with(x->shape, axis, count));
  }
  SmallVector<Run> runs = runsOf(indices);
  if (runs.size() > 3 && has(Kind::Gather, x->encoding)) {
    Array data({count}, plain(32).element);
    llvm::copy(indices, data.mutableValues<int32_t>().begin());
    return gather(x, constant(data, plain(32)), axis);
  }
  if (runs.size() > kMostSlices && x->encoding.isQuantized()) {
    Resampling choice{axis, extent, count, std::vector<double>(extent * count)};
    for (auto [i, index] : llvm::enumerate(indices))
      choice.matrix[i * extent + index] = 1;
    return multiplyAlong(x, choice, x->encoding);
  }
  Nodes parts;
  for (Run run : runs)
    parts.push_back(broadcast(sliceAxis(x, axis, run.start, run.step ? run.size : 1),
                              with(x->shape, axis, run.size)));
  return concat(parts, axis);
}

Node *Builder::repeatPixels(Node *x, ArrayRef<int64_t> factors) {
  Ints size{x->shape[1] * factors[0], x->shape[2] * factors[1]};
  if (has(Kind::ResizeNearest, x->encoding) &&
      npu.canResize(Kind::ResizeNearest, Grid::HalfPixel, *x, size))
    return make({.kind = Kind::ResizeNearest,
                 .inputs = {x},
                 .shape = {x->shape[0], size[0], size[1], x->shape[3]},
                 .encoding = x->encoding,
                 .grid = Grid::HalfPixel});
  for (int64_t i : {1, 0})
    x = take(x, llvm::map_to_vector(llvm::seq(size[i]), [&](int64_t j) { return j / factors[i]; }),
             1 + i);
  return x;
}

Node *Builder::multiplyAlong(Node *x, const Resampling &resampling, Encoding out) {
  Array matrix =
      floatArray(location.getContext(), {resampling.to, 1, 1, resampling.from}, resampling.matrix);
  Filter filter = filterOf(matrix, std::vector<double>(resampling.to), x->encoding);
  int64_t last = x->rank() - 1;
  return moveAxis(fullyConnected(moveAxis(x, resampling.axis, last), filter, out), last,
                  resampling.axis);
}

/// Whether a resampling is the linear interpolation on a grid.
static bool interpolatesOn(const Resampling &resampling, Grid grid) {
  auto from = double(resampling.from), to = double(resampling.to);
  for (int64_t o = 0; o < resampling.to; ++o) {
    double position = grid == Grid::Asymmetric  ? double(o) * from / to
                      : grid == Grid::HalfPixel ? (double(o) + 0.5) * from / to - 0.5
                                                : double(o) * (from - 1) / std::max(to - 1, 1.0);
    position = std::clamp(position, 0.0, from - 1);
    for (int64_t i = 0; i < resampling.from; ++i)
      if (std::abs(resampling.matrix[o * resampling.from + i] -
                   std::max(0.0, 1 - std::abs(position - double(i)))) > 1e-6)
        return false;
  }
  return true;
}

/// Null unless the NPU's own op does it.
Node *Builder::resizeLinearly(Node *x, ArrayRef<Resampling> axes) {
  // Away from convolutions, an image may still have its channels first.
  int64_t shift = llvm::any_of(axes, [](const Resampling &one) { return one.axis == 3; });
  int64_t channels = shift ? 1 : 3;
  Node image{.shape = x->shape, .encoding = x->encoding};
  std::rotate(image.shape.begin() + 1, image.shape.begin() + 1 + shift, image.shape.end());
  Ints shape = image.shape;
  for (const Resampling &one : axes) {
    if (one.axis == 0 || one.axis == channels)
      return nullptr;
    shape[one.axis - shift] = one.to;
  }
  for (Grid grid : {Grid::HalfPixel, Grid::Asymmetric, Grid::Corners})
    if (has(Kind::ResizeLinear, x->encoding) &&
        llvm::all_of(axes, [&](const Resampling &one) { return interpolatesOn(one, grid); }) &&
        npu.canResize(Kind::ResizeLinear, grid, image, {shape[1], shape[2]}))
      return moveAxis(make({.kind = Kind::ResizeLinear,
                            .inputs = {moveAxis(x, channels, 3)},
                            .shape = shape,
                            .encoding = x->encoding,
                            .grid = grid}),
                      3, channels);
  return nullptr;
}

Node *Builder::resample(Node *x, ArrayRef<Resampling> axes, Encoding out) {
  if (Node *resized = x->rank() == 4 ? resizeLinearly(x, axes) : nullptr)
    return refine(resized, out);
  // The zeros of a matrix would turn an infinity into NaN far from its place.
  if (!out.isQuantized())
    return nullptr;
  for (const Resampling &one : axes) {
    // A cubic filter overshoots, so the first of two results needs the room of both encodings.
    Encoding in = x->encoding;
    Encoding both = out.covering(std::min(in.real(in.lowest()), out.real(out.lowest())),
                                 std::max(in.real(in.highest()), out.real(out.highest())));
    x = multiplyAlong(x, one, &one == &axes.back() ? out : both);
  }
  return x;
}

} // namespace tinsmith::npu
