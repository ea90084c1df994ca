// The shapes of tensors and windows, and the names that locations carry.
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {

bool hasKnownShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return false;
  if (tensor.hasStaticShape())
    return !tensor.getEncoding();
  auto encoding = dyn_cast_if_present<DimsAttr>(tensor.getEncoding());
  return encoding && int64_t(encoding.getDims().size()) == tensor.getRank() &&
         llvm::all_of_zip(encoding.getDims(), tensor.getShape(), [](const Dim &dim, int64_t size) {
           return dim.constant().value_or(ShapedType::kDynamic) == size;
         });
}

Shape shapeOf(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  if (auto encoding = dyn_cast_if_present<DimsAttr>(tensor.getEncoding()))
    return Shape(encoding.getDims());
  return toShape(tensor.getShape());
}

RankedTensorType tensorType(ArrayRef<Dim> shape, Type elementType) {
  auto sizes = llvm::map_to_vector(
      shape, [](const Dim &dim) { return dim.constant().value_or(ShapedType::kDynamic); });
  Attribute encoding;
  if (ShapedType::isDynamicShape(sizes))
    encoding = DimsAttr::get(elementType.getContext(), Shape(shape));
  return RankedTensorType::get(sizes, elementType, encoding);
}

int64_t elementBytes(Type elementType) {
  return llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8);
}

SmallVector<StringRef> nodeNames(Location location) {
  llvm::SetVector<StringRef, SmallVector<StringRef>> names;
  location->walk([&](Location part) {
    auto named = dyn_cast<NameLoc>(part);
    if (!named)
      return WalkResult::advance();
    names.insert(named.getName().getValue());
    return WalkResult::skip();
  });
  return names.takeVector();
}

Shape Window::resultShape(ArrayRef<Dim> input, const Dim &channels) const {
  Shape result(input);
  result[channelAxis()] = channels;
  for (size_t i = 0; i < size(); ++i)
    result[axis(i)] = count(i, input[axis(i)]);
  return result;
}

template <typename Op>
static Window windowOf(Op op, ArrayRef<int64_t> kernel) {
  return {
      llvm::to_vector(kernel), llvm::to_vector(op.getStrides()), llvm::to_vector(op.getDilations()),
      Shape(op.getPadsLow()),  Shape(op.getPadsHigh()),          op.getChannelsLast()};
}

Window ConvOp::getWindow() {
  return windowOf(*this, getWeight().getType().getShape().drop_front(2));
}

Window ConvTransposeOp::getWindow() {
  return windowOf(*this, getWeight().getType().getShape().drop_front(2));
}

Window PoolOp::getWindow() { return windowOf(*this, getKernel()); }

Shape PadOp::getHigh() {
  Shape high = shapeOf(getResult());
  for (auto [amount, extent, low] : llvm::zip_equal(high, shapeOf(getInput()), getLow()))
    amount = amount - extent - low;
  return high;
}

std::optional<bool> RequireOp::decide(Relation relation, const Dim &left, const Dim &right) {
  if (left == right || (relation == Relation::BroadcastsTo && left == 1))
    return true;
  if (relation == Relation::AtMost) {
    if (provablyAtMost(left, right))
      return true;
    return provablyBelow(right, left) ? std::optional(false) : std::nullopt;
  }
  bool mayBeOne = relation == Relation::BroadcastsTo && !provablyDifferent(left, 1);
  return provablyDifferent(left, right) && !mayBeOne ? std::optional(false) : std::nullopt;
}

} // namespace tinsmith::tin
