// Matmul and convolution as one problem, so that one generator serves both.
#include "tinsmith/Conversion/Kernels/Contraction.h"

#include "tinsmith/Conversion/Kernels/IndexMaps.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

bool isSymmetric(Value tensor, Value zeroPoint) {
  return uniformValue(zeroPoint) == (elementTypeOf(tensor).isUnsignedInteger() ? 128.0 : 0.0);
}

std::optional<Contraction> Contraction::of(Operation *op) {
  if (!isa<ConvOp, MatMulOp>(op))
    return std::nullopt;
  Contraction problem;
  problem.lhs = op->getOperand(0);
  problem.rhs = op->getOperand(1);
  problem.result = op->getResult(0);
  auto left = problem.lhs.getDefiningOp<WidenOp>(), right = problem.rhs.getDefiningOp<WidenOp>();
  if (left && right && elementTypeOf(left.getInput()).isUnsignedInteger()) {
    std::tie(problem.lhs, problem.lhsZeroPoint) = std::pair(left.getInput(), left.getZeroPoint());
    std::tie(problem.rhs, problem.rhsZeroPoint) = std::pair(right.getInput(), right.getZeroPoint());
    problem.depthPerStep = 4;
  } else if (!elementTypeOf(problem.result).isF32()) {
    return std::nullopt;
  }
  Shape result = shapeOf(problem.result), rhs = shapeOf(problem.rhs);
  ArrayRef<Dim> leading = ArrayRef(result).drop_back();

  if (auto conv = dyn_cast<ConvOp>(op)) {
    if (!conv.getChannelsLast())
      return std::nullopt;
    problem.window = conv.getWindow();
    problem.bias = conv.getBias();
    problem.batch = int64_t(conv.getGroups());
    problem.rowShape = Shape(leading);
    problem.columns = floorDiv(result.back(), problem.batch);
    problem.depth = rhs[1];
    problem.taps = toShape(problem.window->kernel);
  } else {
    // Where the whole batch shares the right operand, it is just more rows.
    size_t batchRank = rhs.size() - 2;
    problem.batchShape = Shape(leading.take_front(batchRank));
    problem.batch = product(problem.batchShape);
    problem.rowShape = Shape(leading.drop_front(batchRank));
    problem.columns = result.back();
    problem.depth = rhs[batchRank];
  }
  problem.rows = product(problem.rowShape);
  if (problem.isInteger() && !problem.hasUniformZeroPoints())
    return std::nullopt;
  return problem;
}

bool Contraction::hasUniformZeroPoints() const {
  auto isUniform = [](Value zeroPoint, size_t firstAxis, size_t count) {
    Shape index = indexVariables(shapeOf(zeroPoint));
    Element source = throughViews(zeroPoint, index);
    return llvm::none_of(ArrayRef(index).slice(firstAxis, count),
                         [&](const Dim &axis) { return dependsOn(source.index, axis); });
  };
  size_t left = rankOf(lhs), right = rankOf(rhs);
  return window ? isUniform(lhsZeroPoint, 0, left) && isUniform(rhsZeroPoint, 1, right - 1)
                : isUniform(lhsZeroPoint, left - 1, 1) && isUniform(rhsZeroPoint, right - 2, 1);
}

bool Contraction::needsRowSums() const { return isInteger() && !isSymmetric(rhs, rhsZeroPoint); }

void Contraction::takeTapsAsDepth() {
  hasTapsAsDepth = window && batch == 1 && depth == 1 && window->dilations.back() == 1 &&
                   window->padsLow.back() == 0 && window->padsHigh.back() == 0;
  if (hasTapsAsDepth)
    std::swap(depth, taps.back());
}

Shape Contraction::resultIndex(const Dim &batchIndex, const Dim &row, const Dim &column) const {
  Shape index = delinearize(batchIndex, batchShape);
  index.append(delinearize(row, rowShape));
  index.push_back(window ? batchIndex * columns + column : column);
  return index;
}

Shape Contraction::lhsIndex(const Dim &batchIndex, const Dim &row, ArrayRef<Dim> tap,
                            const Dim &k) const {
  Shape index = resultIndex(batchIndex, row, 0);
  index.back() = window ? batchIndex * depth + k : k;
  for (auto [i, offset] : llvm::enumerate(tap))
    index[window->axis(i)] = window->position(i, index[window->axis(i)], offset);
  if (hasTapsAsDepth)
    index.end()[-2] += std::exchange(index.back(), 0);
  return index;
}

Shape Contraction::rhsIndex(const Dim &batchIndex, ArrayRef<Dim> tap, const Dim &k,
                            const Dim &column) const {
  if (window) {
    Shape index{batchIndex * columns + column, k};
    llvm::append_range(index, tap);
    if (hasTapsAsDepth)
      index.back() = std::exchange(index[1], 0);
    return index;
  }
  Shape index = delinearize(batchIndex, batchShape);
  index.append({k, column});
  return index;
}

SmallVector<size_t> Contraction::paddedAxes() const {
  SmallVector<size_t> axes;
  for (size_t i = 0; i < taps.size(); ++i)
    if (window->padsLow[i] != 0 || window->padsHigh[i] != 0)
      axes.push_back(window->axis(i));
  return axes;
}

int64_t Contraction::freshTapsPerRow() const {
  int64_t count = 1;
  for (size_t i = 0; i < taps.size(); ++i)
    count *= std::min(*taps[i].constant(), window->strides[i]);
  return count;
}

bool Contraction::mayHaveOneRow() const {
  bool hasPixels = window && product(ArrayRef(rowShape).drop_front()) != 1;
  return !rows.isConstant() && !hasPixels && atUnitSizes(rows) <= 1;
}

} // namespace tinsmith::kernels
