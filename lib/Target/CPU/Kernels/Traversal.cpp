// The loops with which the generic path covers a kernel's tensor.
#include "Traversal.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

Spacing spacingOf(const Dim &position, const Dim &step) {
  std::optional<Dim> stride = strideAlong(position, step);
  if (!stride)
    return Spacing::Irregular;
  return *stride == 0 ? Spacing::Uniform : *stride == 1 ? Spacing::Consecutive : Spacing::Strided;
}

Spacing spacingOfReads(const Accesses &accesses, const Element &element, const Dim &step) {
  Spacing dearest = Spacing::Uniform;
  accesses.forEachRead(element.tensor, element.index, [&](const Element &read) {
    Operation *op = read.tensor.getDefiningOp();
    if (auto address = accesses.addressOf(read.tensor, read.index)) {
      dearest = std::max(dearest, spacingOf(address->position, step));
    } else if (!isa<ElementwiseOp, IotaOp, ConstantOp>(op)) {
      for (auto [axis, coordinate] : llvm::enumerate(read.index)) {
        bool isCopied = isa<ConcatOp, PadOp>(op) &&
                        shapeOf(op->getOperand(0))[axis] == shapeOf(read.tensor)[axis];
        if (!isCopied && dependsOn(coordinate, step))
          dearest = Spacing::Irregular;
      }
    }
  });
  return dearest;
}

Value Traversal::tensorOf(KernelOp kernel) {
  if (Operation *anchor = kernel.getAnchor())
    return anchor->getResult(0);
  Value tensor = kernel.getYielded();
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

std::optional<Traversal> Traversal::interleaved(const Accesses &accesses) {
  constexpr int64_t kMostInterleaved = 4;
  Value tensor = tensorOf(accesses.kernel);
  Shape shape = shapeOf(tensor), index = indexVariables(shape);
  if (accesses.kernel.getAnchor() || shape.size() < 2 || !shape.back().isConstant() ||
      *shape.back().constant() < 2 || *shape.back().constant() > kMostInterleaved)
    return std::nullopt;
  size_t last = shape.size() - 1;
  Dim position = accesses.resultPosition(tensor, index);
  if (strideAlong(position, index[last]) != Dim(1) ||
      strideAlong(position, index[last - 1]) != shape[last])
    return std::nullopt;
  return Traversal{shape, last - 1, last, /*interleaves=*/true};
}

Shape Traversal::outerShape() const {
  Shape outer = shape;
  std::fill(outer.begin() + runBegin, interleaves ? outer.end() : outer.begin() + runEnd, 1);
  return outer;
}

Shape Traversal::index(Shape outer, const Dim &position) const {
  llvm::copy(delinearize(position, runShape()), outer.begin() + runBegin);
  return outer;
}

bool Traversal::isStrided(const Accesses &accesses) const {
  Value tensor = tensorOf(accesses.kernel);
  Dim step = indexVariable("run", runLength());
  Shape at = index(indexVariables(outerShape()), step);
  bool strided = strideAlong(accesses.resultPosition(tensor, at), step).has_value();
  accesses.forEachRead(tensor, at, [&](const Element &read) {
    Operation *op = read.tensor.getDefiningOp();
    if (auto address = accesses.addressOf(read.tensor, read.index))
      strided &= strideAlong(address->position, step).has_value();
    else if (auto concat = dyn_cast<ConcatOp>(op))
      strided &= !dependsOn(read.index[concat.getAxis()], step);
    else if (!isa<ElementwiseOp>(op))
      strided &= !dependsOn(read.index, step);
  });
  return strided;
}

void Traversal::grow(const Accesses &accesses, size_t firstAxis) {
  while (runBegin > firstAxis && Traversal{shape, runBegin - 1, runEnd}.isStrided(accesses))
    --runBegin;
}

} // namespace tinsmith::cpu
