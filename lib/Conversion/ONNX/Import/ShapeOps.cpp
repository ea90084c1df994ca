// Operators that read a shape, or rearrange all of a tensor's elements.
#include "Choices.h"
#include "GraphImporter.h"
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Results importShape(Node &n) {
  Shape shape = shapeOf(n.input(0));
  int64_t rank = shape.size();
  auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = clamped(n.getInt("start"));
  int64_t count = std::max<int64_t>(clamped(n.getInt("end", rank)) - start, 0);
  return n.extents(ArrayRef(shape).slice(start, count), count);
}

Results importSize(Node &n) { return n.extents(product(shapeOf(n.input(0))), {}); }

/// Removes the dynamic dimensions that both lists have, so that what is left is simple to compare.
void cancelCommon(Shape &a, Shape &b) {
  llvm::erase_if(a, [&](const Dim &extent) {
    auto *match = extent.isConstant() ? b.end() : llvm::find(b, extent);
    if (match == b.end())
      return false;
    b.erase(match);
    return true;
  });
}

/// For a shape in which only the run shows where the zeros and the -1 are.
Shape resolveInRun(Node &n, ArrayRef<Dim> from, ArrayRef<Dim> wanted) {
  Shape isInferred, given;
  Dim inferredCount = 0;
  for (auto [axis, extent] : llvm::enumerate(wanted)) {
    n.requireAtMost(-1, extent, "an extent must be at least -1");
    inferredCount += isInferred.emplace_back(n.facts.isBelow(extent, 0));
    Dim copied = axis < from.size() && !n.getInt("allowzero") ? from[axis] : 0;
    given.push_back(n.facts.max(extent, 0) + isInferred.back() +
                    copied * (n.facts.isBelow(extent, 1) - isInferred.back()));
  }
  n.requireAtMost(inferredCount, 1, "the shape must have at most one -1");
  given = shortened(n, given);
  Dim inferred = shortened(n, floorDiv(product(from), product(given))).front();
  for (auto [extent, flag] : llvm::zip_equal(given, isInferred))
    extent += flag * (inferred - 1);
  return shortened(n, given);
}

Results importReshape(Node &n) {
  Shape from = shapeOf(n.input(0)), shape = offsetsFrom(n, 1), given;
  if (llvm::any_of(
          shape, [&](const Dim &x) { return n.facts.comesFromData(x) && !n.facts.nonNegative(x); }))
    shape = resolveInRun(n, from, shape);
  std::string why = sentence("a tensor of shape ", from, " must have as many elements as ", shape);
  Dim *inferred = nullptr;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == -1) {
      expect(!std::exchange(inferred, &extent), "the shape ", shape, " has more than one -1");
      continue;
    }
    if (extent == 0 && !n.getInt("allowzero")) {
      expect(axis < from.size(), "the shape ", shape, " copies an axis that ", from, " lacks");
      extent = from[axis];
    }
    n.requireAtMost(0, extent, "an extent must not be negative");
    given.push_back(extent);
  }
  checkShape(given, "the new shape");
  cancelCommon(from, given);
  if (inferred) {
    expect(product(given) != 0, "the -1 in ", shape, " could be any number");
    *inferred = floorDiv(product(from), product(given));
    given.push_back(*inferred);
  }
  n.require(Relation::Equal, product(from), product(given), why);
  return n.reshape(n.input(0), shape);
}

Results importFlatten(Node &n) {
  Shape shape = shapeOf(n.input(0));
  int64_t rank = shape.size(), axis = n.getInt("axis");
  if (axis != rank)
    axis = normalizeAxis(axis, rank);
  return n.reshape(n.input(0), {product(ArrayRef(shape).take_front(axis)),
                                product(ArrayRef(shape).drop_front(axis))});
}

Results importSqueeze(Node &n) {
  Shape shape = shapeOf(n.input(0));
  Ints axes = axisSetFrom(n, "axes", 1, int64_t(shape.size()), /*allowsRepeats=*/true);
  if (!axes.empty()) {
    for (int64_t axis : axes)
      n.require(Relation::Equal, shape[axis], 1, "a squeezed axis must have one element");
    return n.dropAxes(n.input(0), axes);
  }
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    // A model that is written back has no check at run time.
    expect(!n.importer.isForExport() || extent == 1 || n.facts.different(extent, 1),
           "the result's rank depends on a dynamic dimension");
    bool splits = n.importer.prefersSplits();
    if (splits ? decideEqual(n, sentence("axis ", axis, " has one element"), extent, 1)
               : extent == 1)
      axes.push_back(int64_t(axis));
    else if (!splits && !n.facts.different(extent, 1))
      n.requireAtMost(2, extent,
                      "without axes, a dynamic dimension of 1 would change the result's rank");
  }
  return n.dropAxes(n.input(0), axes);
}

Results importUnsqueeze(Node &n) {
  Shape shape = shapeOf(n.input(0));
  int64_t count = n.hasInput(1) ? lengthOfList(n, 1) : int64_t(n.getInts("axes").size());
  for (int64_t axis :
       axisSetFrom(n, "axes", 1, int64_t(shape.size()) + count, /*allowsRepeats=*/false))
    shape.insert(shape.begin() + axis, 1);
  return n.reshape(n.input(0), shape);
}

Results importTranspose(Node &n) {
  int64_t rank = rankOf(n.input(0));
  Ints permutation = n.attribute("perm") ? normalizeAxes(n.getInts("perm"), rank)
                                         : llvm::to_vector(llvm::reverse(axisRange(0, rank)));
  expect(permutation.size() == rank, "the permutation ", permutation, " does not fit rank ", rank);
  return n.transpose(n.input(0), permutation);
}

Results importExpand(Node &n) {
  Shape shape = sizesFrom(n, 1);
  for (const Dim &extent : shape)
    n.requireAtMost(0, extent, "an extent must not be negative");
  return n.broadcastTo(n.input(0), n.broadcastShape(shapeOf(n.input(0)), shape));
}

Results importTile(Node &n) {
  Value x = n.input(0);
  Shape repeats = sizesFrom(n, 1);
  expect(repeats.size() == rankOf(x), "the repeats ", repeats, " do not fit rank ", rankOf(x));
  checkMagnitudes(repeats, "repeats");
  for (const Dim &count : repeats)
    n.requireAtMost(0, count, "repeats must not be negative");
  Shape shape = shapeOf(x);
  checkShape(llvm::to_vector(llvm::concat<Dim>(shape, repeats)), "the repeated shape");
  return n.infer<TileOp>(x, ArrayRef(repeats));
}

Results importConcat(Node &n) {
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(n.input(0)));
  for (size_t i = 0; i < n.inputs.size(); ++i)
    n.inputOfRank(i, rankOf(n.input(0)), rankOf(n.input(0)));
  return concatChecked(n, n.inputs, axis);
}

int64_t blockSize(Node &n) {
  int64_t block = n.getInt("blocksize");
  expect(block >= 1 && llvm::isUInt<16>(block), "the block size ", block, " is out of range");
  return block;
}

Results importSpaceToDepth(Node &n) {
  Value x = n.inputOfRank(0, 4, 4);
  int64_t block = blockSize(n);
  Shape s = shapeOf(x);
  Shape shape{s[0], s[1] * block * block, divideExactly(n, s[2], block, "height"),
              divideExactly(n, s[3], block, "width")};
  return n.create<SpaceToDepthOp>(tensorType(shape, elementTypeOf(x)), x, block,
                                  ChannelOrder::BlockMajor);
}

Results importDepthToSpace(Node &n) {
  Value x = n.inputOfRank(0, 4, 4);
  int64_t block = blockSize(n);
  Shape s = shapeOf(x);
  Shape shape{s[0], divideExactly(n, s[1], block * block, "number of channels"), s[2] * block,
              s[3] * block};
  auto order = n.getChoice<ChannelOrder>(
      "mode", {{"DCR", ChannelOrder::BlockMajor}, {"CRD", ChannelOrder::ChannelMajor}});
  return n.create<DepthToSpaceOp>(tensorType(shape, elementTypeOf(x)), x, block, order);
}

} // namespace

Operators shapeOperators() {
  return taking(Takes::NarrowBytes,
                {
                    {"Concat", 4, importConcat},
                    {"DepthToSpace", 1, importDepthToSpace},
                    {"Expand", 8, importExpand},
                    {"Flatten", 1, importFlatten},
                    {"Reshape", 5, importReshape},
                    {"SpaceToDepth", 1, importSpaceToDepth},
                    {"Squeeze", 1, importSqueeze},
                    {"Tile", 6, importTile},
                    {"Transpose", 1, importTranspose},
                    {"Unsqueeze", 1, importUnsqueeze},
                },
                taking(Takes::Anything, {{"Shape", 1, importShape}, {"Size", 1, importSize}}));
}

} // namespace tinsmith::importer
