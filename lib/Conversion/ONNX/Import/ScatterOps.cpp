// Operators that write elements to places that their indices name.
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

std::optional<ReduceKind> reduction(Node &n) {
  return n.getChoice<std::optional<ReduceKind>>("reduction", {{"none", std::nullopt},
                                                              {"add", ReduceKind::Sum},
                                                              {"mul", ReduceKind::Product},
                                                              {"max", ReduceKind::Max},
                                                              {"min", ReduceKind::Min}});
}

/// `rows` has a position for each row of the updates, among the first `depth` axes of the data.
Value scatterRows(Node &n, Expr data, size_t depth, Expr rows, Expr updates,
                  std::optional<ReduceKind> kind = std::nullopt) {
  Shape shape = data.shape();
  Dim width = product(ArrayRef(shape).drop_front(depth));
  bool countsBooleans = kind && data.type().isInteger(1);
  Type type = countsBooleans ? n.builder.getI32Type() : data.type();
  Value result =
      n.scatter(data.reshape({product(ArrayRef(shape).take_front(depth)), width}).as(type),
                rows.flat(), updates.reshape({product(rows.shape()), width}).as(type), kind);
  return Expr(n, result).as(data.type()).reshape(shape);
}

Results importScatterElements(Node &n) {
  Expr data(n, n.inputOfRank(0, 1));
  Shape shape = data.shape(), counts = shapeOf(n.inputOfRank(1, rankOf(data), rankOf(data)));
  int64_t rank = rankOf(data), axis = normalizeAxis(n.getInt("axis"), rank);
  Expr position(n, n.extents(Dim(0), {}));
  for (int64_t i = 0; i < rank; ++i) {
    if (i != axis)
      n.requireAtMost(counts[i], shape[i], "the indices must not be larger than the data");
    position = position * shape[i] + (i == axis ? n.checkedIndices(n.input(1), shape[i])
                                                : Value(indicesAlong(n, counts[i], i, rank)));
  }
  return scatterRows(n, data, rank, position, {n, n.conform(n.input(2), counts, "the updates")},
                     reduction(n));
}

/// With known indices, each row of the result is a known row of the data or of the updates.
Value scatterByGather(Node &n, const Array &indices, ArrayRef<int64_t> extents, Expr updates) {
  Expr data(n, n.input(0));
  int64_t depth = int64_t(extents.size()), rowCount = ShapedType::getNumElements(extents);
  Ints sources = axisRange(0, rowCount);
  for (int64_t update = 0; update < indices.size() / depth; ++update) {
    int64_t row = 0;
    for (auto [axis, size] : llvm::enumerate(extents))
      row = row * size + resolveIndex(indices.getInteger(update * depth + int64_t(axis)), size);
    sources[row] = rowCount + update;
  }
  auto asRows = [&](Expr x, int64_t count) {
    Shape shape(ArrayRef<Dim>(data.shape()).drop_front(depth - 1));
    shape.front() = count;
    return x.reshape(shape);
  };
  Value rows = n.concat({asRows(data, rowCount), asRows(updates, indices.size() / depth)}, 0);
  return Expr(n, rows).gather(n.integers(sources)).reshape(data.shape());
}

Results importScatterNd(Node &n) {
  Expr data(n, n.input(0));
  Shape shape = data.shape(), outer = shapeOf(n.inputOfRank(1, 1));
  int64_t depth = indexDepth(n, rankOf(data));
  outer.pop_back();
  Shape updateShape = outer;
  llvm::append_range(updateShape, ArrayRef(shape).drop_front(depth));
  Expr updates(n, n.conform(n.input(2), updateShape, "the updates"));

  std::optional<Ints> extents = constantShape(ArrayRef(shape).take_front(depth));
  if (extents && !reduction(n) && llvm::isInt<28>(ShapedType::getNumElements(*extents)))
    if (std::optional<Array> indices = n.findArray(n.input(1)))
      return scatterByGather(n, *indices, *extents, updates);
  Expr position(n, n.extents(Dim(0), {}));
  for (int64_t axis = 0; axis < depth; ++axis) {
    Expr index = Expr(n, n.input(1)).slice(int64_t(outer.size()), axis).reshape(outer);
    position = position * shape[axis] + n.checkedIndices(index, shape[axis]);
  }
  return scatterRows(n, data, depth, position, updates, reduction(n));
}

Results importTensorScatter(Node &n) {
  Value cache = n.inputOfRank(0, 2);
  Shape shape = shapeOf(cache);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(cache));
  expect(axis > 0, "the axis must not be the batch's");
  shape[axis] = shapeOf(n.inputOfRank(1, rankOf(cache), rankOf(cache)))[axis];
  Value rows = n.conform(n.input(1), shape, "the update");
  Value offsets = n.hasInput(2) ? n.conform(n.input(2), shape[0], "the write indices")
                                : n.broadcast(n.extents(Dim(0), {}), shape[0]);
  return n.infer<CacheUpdateOp>(cache, rows, offsets, axis, /*length=*/nullptr, /*truncate=*/false,
                                n.getChoice<bool>("mode", {{"linear", false}, {"circular", true}}));
}

bool isInputOrWeight(Value x) {
  while (auto reshape = x.getDefiningOp<ReshapeOp>())
    x = reshape.getInput();
  return !x.getDefiningOp() || x.getDefiningOp<ConstantOp>();
}

Results importMaxUnpool(Node &n) {
  Expr x(n, n.input(0)), places(n, n.conform(n.input(1), x.shape(), "the indices"));
  auto scattered = [&](ArrayRef<Dim> shape) {
    checkShape(shape, "the result");
    return scatterRows(n, x.like(0).broadcast(shape), shape.size(), places, x);
  };
  Window window = readWindow(n, n.getInts("kernel_shape"));
  Shape wanted = n.hasInput(2) ? sizesFrom(n, 2) : x.shape(), shape = x.shape();
  expect(wanted.size() == shape.size(), "the output shape must have ", shape.size(), " extents");
  checkMagnitudes(wanted, "output extents");
  // MaxPool's indices count in the shape of its input, which is the output shape here. ONNX's own
  // test feeds indices that count in the shape that the windows give.
  if (n.hasInput(2) && !isInputOrWeight(n.input(1))) {
    for (const Dim &extent : wanted)
      n.requireAtMost(0, extent, "an extent must not be negative");
    return scattered(wanted);
  }
  for (size_t i = 0; i < window.size(); ++i) {
    Dim &extent = shape[window.axis(i)];
    extent =
        (extent - 1) * window.strides[i] + window.span(i) - window.padsLow[i] - window.padsHigh[i];
    n.requireAtMost(0, extent, "the pads must not exceed the result");
  }
  Value result = scattered(shape);
  if (!n.hasInput(2))
    return result;
  Shape extra = wanted;
  for (auto [amount, extent] : llvm::zip_equal(extra, shape)) {
    n.requireAtMost(extent, amount, "the output shape must hold all windows");
    amount = amount - extent;
  }
  return n.pad(result, Shape(shape.size(), 0), extra);
}

Results importCol2Im(Node &n) {
  Shape image = sizesFrom(n, 1), block = sizesFrom(n, 2), input = shapeOf(n.inputOfRank(0, 3, 3));
  int64_t size = int64_t(image.size());
  expect(size > 0 && block.size() == size, "the image and the block must have one rank");
  checkShape(image, "the image");
  checkShape(block, "the block");
  Window window = readWindow(n, Ints(size, 1), size);
  Expr pixel(n, n.extents(Dim(0), {})), isInside(n, n.scalar(1, n.builder.getI1Type()));
  Shape counts;
  for (int64_t i = 0; i < size; ++i) {
    Dim room = image[i] + window.padsLow[i] + window.padsHigh[i] -
               (block[i] - 1) * window.dilations[i] - 1;
    n.requireAtMost(1, block[i], "a block must not be empty");
    n.requireAtMost(0, room, "a block must fit the image");
    Dim count = floorDiv(room, window.strides[i]) + 1;
    counts.push_back(count);
    Expr place = indicesAlong(n, block[i], i, 2 * size) * window.dilations[i] - window.padsLow[i] +
                 indicesAlong(n, count, size + i, 2 * size) * window.strides[i];
    isInside = isInside & (place >= 0) & (place < image[i]);
    pixel = pixel * image[i] + place;
  }
  checkShape(llvm::to_vector(llvm::concat<Dim>(block, counts)), "the table of blocks");
  Dim blocks = product(counts), taps = product(block), pixels = product(image),
      channels = floorDiv(input[1], taps);
  Expr columns(n, n.conform(n.input(0), {input[0], channels * taps, blocks}, "the input"));
  columns = columns.reshape({input[0] * channels, taps * blocks}).transpose({1, 0});
  // What falls into the padding goes to one more row.
  Expr sums(n, scatterRows(n, columns.like(0).broadcast({pixels + 1, input[0] * channels}), 1,
                           pixel.where(isInside, pixels), columns, ReduceKind::Sum));
  image.insert(image.begin(), {input[0], channels});
  return Value(sums.slice(0, 0, pixels).transpose({1, 0}).reshape(image));
}

} // namespace

Operators scatterOperators() {
  return {
      {"Col2Im", 18, importCol2Im},          {"MaxUnpool", 9, importMaxUnpool},
      {"Scatter", 9, importScatterElements}, {"ScatterElements", 11, importScatterElements},
      {"ScatterND", 11, importScatterNd},    {"TensorScatter", 24, importTensorScatter},
  };
}

} // namespace tinsmith::importer
