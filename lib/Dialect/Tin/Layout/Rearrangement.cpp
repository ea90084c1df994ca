// The algebra of reshapes and transposes.
#include "Rearrangement.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

using Spelling = Rearrangement::Spelling;

Shape permuted(ArrayRef<Dim> shape, ArrayRef<int64_t> permutation) {
  return applyPermutation(shape, permutation);
}

Permutation inOrder(int64_t size) { return llvm::to_vector(llvm::seq(size)); }

/// The indices below `size`, by ascending key, and by index where keys are equal.
template <typename Key>
Permutation sortedBy(int64_t size, Key key) {
  Permutation indices = inOrder(size);
  llvm::sort(indices,
             [&](int64_t a, int64_t b) { return std::pair(key(a), a) < std::pair(key(b), b); });
  return indices;
}

std::optional<Dim> divideExactly(const Dim &a, const Dim &b) {
  Dim quotient = floorDiv(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

/// A factor that lies inside one axis of each of two shapes.
struct Piece {
  Dim size;
  int64_t left, right;
};
using Pieces = SmallVector<Piece>;

/// The coarsest shape that reshapes to both by merging alone. Unit axes get no piece.
std::optional<Pieces> commonPieces(Shape left, Shape right) {
  Pieces pieces;
  for (size_t i = 0, j = 0;;) {
    while (i < left.size() && left[i] == 1)
      ++i;
    while (j < right.size() && right[j] == 1)
      ++j;
    if (i == left.size() || j == right.size())
      return i == left.size() && j == right.size() ? std::optional(pieces) : std::nullopt;
    Dim *small = &left[i], *large = &right[j];
    std::optional<Dim> rest = *small == *large ? 1 : divideExactly(*large, *small);
    if (!rest) {
      std::swap(small, large);
      rest = divideExactly(*large, *small);
    }
    if (!rest)
      return std::nullopt;
    pieces.push_back({*small, int64_t(i), int64_t(j)});
    *small = 1;
    *large = *rest;
  }
}

/// The same transpose, with its axes (the pieces' left side) cut into pieces.
Spelling splitInto(const Pieces &pieces, ArrayRef<int64_t> order) {
  Permutation place = invertPermutationVector(order);
  return {llvm::map_to_vector<4>(pieces, [](const Piece &piece) { return piece.size; }),
          sortedBy(pieces.size(), [&](int64_t i) { return place[pieces[i].left]; })};
}

/// The same transpose, also cut where `shape` cuts its input, if that is possible.
Spelling cutAlong(const Spelling &spelling, const Shape &shape) {
  std::optional<Pieces> pieces = commonPieces(spelling.shape, shape);
  return pieces ? splitInto(*pieces, spelling.permutation) : spelling;
}

Spelling inverted(const Spelling &spelling) {
  return {permuted(spelling.shape, spelling.permutation),
          invertPermutationVector(spelling.permutation)};
}

Permutation axesWhere(ArrayRef<Dim> shape, bool unit) {
  return llvm::filter_to_vector(inOrder(shape.size()),
                                [&](int64_t axis) { return (shape[axis] == 1) == unit; });
}

/// Puts `moved` in the places of the axes that are not 1, and leaves the others.
Permutation aroundUnitAxes(ArrayRef<Dim> shape, ArrayRef<int64_t> moved) {
  Permutation permutation = inOrder(shape.size());
  for (auto [place, axis] : llvm::zip_equal(axesWhere(shape, false), moved))
    permutation[place] = axis;
  return permutation;
}

/// A shape whose neighbouring axes are merged where a broadcast repeats both, or neither.
struct Runs {
  Shape sizes;
  SmallVector<bool> repeated;

  void append(const Dim &size, bool isRepeated) {
    if (size == 1)
      return;
    if (!sizes.empty() && repeated.back() == isRepeated) {
      sizes.back() *= size;
      return;
    }
    sizes.push_back(size);
    repeated.push_back(isRepeated);
  }
};

} // namespace

Rearrangement::Rearrangement(ArrayRef<Dim> from, ArrayRef<Dim> allFactors,
                             ArrayRef<int64_t> fullOrder, ArrayRef<Dim> to)
    : source(from), target(to) {
  Permutation rank(allFactors.size());
  for (auto [position, factor] : llvm::enumerate(axesWhere(allFactors, false)))
    rank[factor] = position;
  // The runs of factors that are neighbours on both sides, in the result's order.
  Shape sizes;
  Permutation starts;
  int64_t next = -1;
  for (int64_t factor : fullOrder) {
    if (allFactors[factor] == 1)
      continue;
    if (rank[factor] != next) {
      sizes.push_back(1);
      starts.push_back(factor);
    }
    sizes.back() *= allFactors[factor];
    next = rank[factor] + 1;
  }
  if (sizes.size() < 2)
    return;
  Permutation bySource = sortedBy(sizes.size(), [&](int64_t run) { return starts[run]; });
  factors = permuted(sizes, bySource);
  order = invertPermutationVector(bySource);
}

Rearrangement Rearrangement::reshape(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  return {from, {}, {}, to};
}

Rearrangement Rearrangement::transpose(ArrayRef<Dim> from, ArrayRef<int64_t> permutation) {
  return {from, from, permutation, permuted(from, permutation)};
}

Rearrangement Rearrangement::inverse() const {
  return {target, permuted(factors, order), invertPermutationVector(order), source};
}

std::optional<Rearrangement> Rearrangement::then(const Rearrangement &next) const {
  if (isReshape())
    return Rearrangement(source, next.factors, next.order, next.target);
  if (next.isReshape())
    return Rearrangement(source, factors, order, next.target);
  std::optional<Pieces> pieces = commonPieces(permuted(factors, order), next.factors);
  if (!pieces)
    return std::nullopt;
  Spelling first = inverted(splitInto(*pieces, invertPermutationVector(order)));
  for (Piece &piece : *pieces)
    piece.left = piece.right;
  Permutation second = splitInto(*pieces, next.order).permutation;
  return Rearrangement(source, first.shape, applyPermutation(first.permutation, second),
                       next.target);
}

/// Leaves out the unit axes. None where an axis is split.
std::optional<Permutation> Rearrangement::sourceAxesInResultOrder() const {
  Permutation axes = axesWhere(source, false);
  if (isReshape())
    return axes;
  std::optional<Pieces> pieces = commonPieces(factors, source);
  if (!pieces || pieces->size() != axes.size())
    return std::nullopt;
  return applyPermutation(axes, splitInto(*pieces, order).permutation);
}

std::optional<Permutation> Rearrangement::asPermutation() const {
  Permutation units = axesWhere(source, true), unitPlaces = axesWhere(target, true);
  if (source.size() != target.size() || units.size() != unitPlaces.size())
    return std::nullopt;
  std::optional<Permutation> moved = sourceAxesInResultOrder();
  if (!moved)
    return std::nullopt;
  Permutation permutation = aroundUnitAxes(target, *moved);
  for (auto [place, axis] : llvm::zip_equal(unitPlaces, units))
    permutation[place] = axis;
  return permuted(source, permutation) == target ? std::optional(permutation) : std::nullopt;
}

std::optional<Permutation> Rearrangement::storageOrder() const {
  if (std::optional<Permutation> permutation = asPermutation())
    return invertPermutationVector(*permutation);
  std::optional<Pieces> pieces = commonPieces(permuted(factors, order), target);
  if (isReshape() || !pieces)
    return std::nullopt;
  // An axis lies where its innermost piece does, and a unit axis behind the axis before it.
  Permutation place(target.size(), -1);
  for (const Piece &piece : *pieces)
    std::fill(place.begin() + piece.right, place.end(), order[piece.left]);
  return sortedBy(target.size(), [&](int64_t axis) { return place[axis]; });
}

std::optional<Rearrangement> Rearrangement::beforeBroadcast(ArrayRef<Dim> input) const {
  Shape padded(source.size() - input.size(), 1);
  llvm::append_range(padded, input);
  if (std::optional<Permutation> permutation = asPermutation())
    return Rearrangement(input, padded, *permutation, permuted(padded, *permutation));

  Runs before;
  for (auto [extent, full] : llvm::zip_equal(padded, source)) {
    if (extent != 1 && extent != full)
      return std::nullopt; // Only the run knows whether this axis repeats.
    before.append(full, extent == 1);
  }
  std::optional<Pieces> pieces =
      commonPieces(isReshape() ? Shape{product(source)} : factors, before.sizes);
  if (!pieces)
    return std::nullopt;
  Spelling split = splitInto(*pieces, isReshape() ? Permutation{0} : order);
  Runs after;
  for (int64_t i : split.permutation) {
    bool repeated = before.repeated[(*pieces)[i].right];
    after.append(split.shape[i], repeated);
    if (repeated)
      split.shape[i] = 1;
  }

  std::optional<Pieces> axes = commonPieces(after.sizes, target);
  if (!axes || axes->size() != axesWhere(target, false).size())
    return std::nullopt; // An axis of the result repeats in part.
  Shape result(target.size(), 1);
  for (const Piece &axis : *axes)
    if (!after.repeated[axis.left])
      result[axis.right] = axis.size;
  if (product(result) != product(input))
    return std::nullopt; // An extent of 0 hides which axes repeat.
  return Rearrangement(input, split.shape, split.permutation, result);
}

std::optional<Rearrangement> Rearrangement::withinRows(ArrayRef<Dim> shape) const {
  if (isReshape() || shape.empty() || product(shape) == 0)
    return std::nullopt;
  Dim rows = product(shape.drop_back());
  std::optional<Dim> rest = divideExactly(factors.front(), rows);
  if (!rest || (rows != 1 && order.front() != 0))
    return std::nullopt;
  Shape inner = factors;
  inner.front() = *rest;
  if (product(inner) != shape.back())
    return std::nullopt;
  return Rearrangement(shape.back(), inner, order, shape.back());
}

Rearrangement Rearrangement::along(ArrayRef<Dim> shape, int64_t axis) const {
  Shape all{product(shape.take_front(axis))};
  llvm::append_range(all, factors);
  all.push_back(product(shape.drop_front(axis + 1)));
  Permutation fullOrder = inOrder(all.size());
  for (auto [place, factor] : llvm::enumerate(order))
    fullOrder[place + 1] = factor + 1;
  return {shape, all, fullOrder, shape};
}

Spelling Rearrangement::spelling() const {
  if (isReshape())
    return {source, inOrder(source.size())};
  if (std::optional<Permutation> permutation = asPermutation())
    return {source, *permutation};
  if (std::optional<Permutation> moved = sourceAxesInResultOrder())
    return {source, aroundUnitAxes(source, *moved)};
  if (std::optional<Permutation> moved = inverse().sourceAxesInResultOrder())
    return inverted({target, aroundUnitAxes(target, *moved)});
  // Reshapes that only split, and then only merge, make the simplest index arithmetic.
  return inverted(cutAlong(inverted(cutAlong({factors, order}, source)), target));
}

int64_t Rearrangement::opCount() const {
  if (isReshape())
    return source != target;
  auto [shape, permutation] = spelling();
  return 1 + (shape != source) + (permuted(shape, permutation) != target);
}

} // namespace tinsmith::tin
