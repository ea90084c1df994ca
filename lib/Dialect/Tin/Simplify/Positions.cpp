// Reasons about the element of a tensor at a symbolic index.
#include "Positions.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// No model's dimension starts with it.
constexpr StringLiteral kAxisPrefix = "\x7f#";

bool holdsPositions(Value tensor) {
  return elementTypeOf(tensor).isSignlessInteger(64) || elementTypeOf(tensor).isSignlessInteger(32);
}

/// Of a constant that grows evenly along each axis, such as a folded range.
std::optional<Dim> evenlyGrowingAt(const Array &array, ArrayRef<Dim> index) {
  if (array.size() == 0 || !llvm::isInt<32>(array.getInteger(0)))
    return std::nullopt;
  Dim value = array.getInteger(0);
  int64_t stride = 1;
  for (auto [extent, position] : llvm::reverse(llvm::zip_equal(array.shape(), index))) {
    if (extent == 1)
      continue;
    if (!llvm::isInt<32>(array.getInteger(stride)))
      return std::nullopt;
    int64_t step = array.getInteger(stride) - array.getInteger(0);
    for (int64_t i = stride; i < stride * extent; ++i)
      if (array.getInteger(i) != array.getInteger(i - stride) + step)
        return std::nullopt;
    value += position * step;
    stride *= extent;
  }
  return value;
}

class IntegerReader {
public:
  std::optional<Dim> read(const Position &given) {
    auto [tensor, index] = sourceOf(given);
    if (--steps < 0 || !tensor.getDefiningOp() || !holdsPositions(tensor))
      return std::nullopt;
    return readOp(tensor.getDefiningOp(), index);
  }

private:
  using Result = std::optional<Dim>;

  Result readOp(Operation *op, const Shape &index) {
    auto both = [&](auto combine) -> Result {
      Result x = read({op->getOperand(0), index});
      Result y = x ? read({op->getOperand(1), index}) : x;
      return y ? Result(combine(*x, *y)) : y;
    };
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](IotaOp iota) { return index[iota.getAxis()]; })
        .Case([&](ExtentsOp extents) {
          return llvm::all_equal(extents.getValues()) && !extents.getValues().empty()
                     ? Result(extents.getValues().front())
                     : std::nullopt;
        })
        .Case([&](ConstantOp x) { return evenlyGrowingAt(*Array::ofConstant(x), index); })
        .Case([&](CastOp cast) { return read({cast.getInput(), index}); })
        .Case([&](AddOp) { return both(std::plus<>()); })
        .Case([&](SubOp) { return both(std::minus<>()); })
        .Case([&](MulOp) { return both(std::multiplies<>()); })
        .Case([&](GatherOp gather) { return gathered(gather, index); })
        .Default(std::nullopt);
  }

  Result gathered(GatherOp op, const Shape &index) {
    Result place = rankOf(op.getInput()) == 1 ? read({op.getIndices(), index}) : std::nullopt;
    if (!place || !provablyNonNegative(*place) || !provablyBelow(*place, shapeOf(op.getInput())[0]))
      return std::nullopt;
    return read({op.getInput(), {*place}});
  }

  int steps = 100;
};

} // namespace

Shape anyIndex(ArrayRef<Dim> shape) {
  Shape index;
  for (auto [axis, extent] : llvm::enumerate(shape))
    index.push_back(Dim::index((kAxisPrefix + Twine(axis)).str(), extent));
  return index;
}

bool isFixed(const Dim &dim) {
  bool fixed = true;
  dim.forEachSymbol([&](StringRef name) { fixed &= !name.starts_with(kAxisPrefix); });
  return fixed;
}

Position sourceOf(Position at) {
  while (auto view = at.tensor.getDefiningOp<ViewOp>())
    at = {view->getOperand(0), view.getOperandIndex(at.index)};
  return at;
}

std::optional<Dim> integerAt(const Position &at) { return IntegerReader().read(at); }

bool replacesAllRows(ScatterOp op) {
  if (op.getKind() || op.getUpdates().getType() != op.getType())
    return false;
  Value rows = op.getIndices();
  if (auto reshape = rows.getDefiningOp<ReshapeOp>())
    rows = reshape.getInput();
  Shape index = anyIndex(shapeOf(rows));
  return integerAt({rows, index}) == linearize(index, denseStrides(shapeOf(rows)));
}

} // namespace tinsmith::tin
