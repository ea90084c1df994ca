// Tensors in the compiler's own memory, and their conversion to and from attributes.
#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/Support/MemAlloc.h"

#include <cstring>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Up to this size a constant is uniqued, so that equal ones merge and print readably.
constexpr int64_t kLargestInlineElements = 64;

TinDialect &dialectOf(MLIRContext *context) { return *context->getOrLoadDialect<TinDialect>(); }

uint64_t loadBits(const std::byte *data, int64_t position, int64_t width) {
  uint64_t bits = 0;
  std::memcpy(&bits, data + position * width, width);
  return bits;
}

void storeBits(std::byte *data, int64_t position, int64_t width, uint64_t bits) {
  std::memcpy(data + position * width, &bits, width);
}

} // namespace

Array::Array(ArrayRef<int64_t> shape, Type elementType)
    : Array(shape, elementType, nullptr, nullptr) {
  void *memory = llvm::safe_calloc(std::max<int64_t>(byteSize(), 1), 1);
  owner = std::shared_ptr<void>(memory, std::free);
  data = static_cast<std::byte *>(memory);
}

Array::Array(ArrayRef<int64_t> shape, Type elementType, const void *data,
             std::shared_ptr<const void> owner)
    : tensor(RankedTensorType::get(shape, elementType)), count(tensor.getNumElements()),
      data(static_cast<std::byte *>(const_cast<void *>(data))), owner(std::move(owner)) {}

Array Array::fromAttribute(ElementsAttr attribute) {
  ShapedType type = attribute.getShapedType();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute))
    return {type.getShape(), type.getElementType(), resource.getData().data(), nullptr};

  auto dense = cast<DenseElementsAttr>(attribute);
  Array array(type.getShape(), type.getElementType());
  // An empty attribute that was made from one value still holds it.
  if (array.count == 0)
    return array;
  int64_t width = elementBytes(type.getElementType());
  if (type.getElementType().isInteger(1))
    llvm::copy(dense.getValues<bool>(), array.mutableValues<bool>().begin());
  else if (dense.isSplat())
    for (int64_t i = 0; i < array.count; ++i)
      std::memcpy(array.data + i * width, dense.getRawData().data(), width);
  else
    llvm::copy(dense.getRawData(), reinterpret_cast<char *>(array.data));
  return array;
}

std::optional<Array> Array::ofConstant(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return fromAttribute(constant.getValue());
  return std::nullopt;
}

ElementsAttr Array::toAttribute() const {
  ArrayRef<char> raw(reinterpret_cast<const char *>(data), byteSize());
  if (count <= kLargestInlineElements)
    return elementType().isInteger(1) ? DenseElementsAttr::get(tensor, values<bool>())
                                      : DenseElementsAttr::getFromRawBuffer(tensor, raw);

  auto &blobs = dialectOf(tensor.getContext()).weightBlobs;
  // Borrowed bytes belong to another blob, which may be released before this one.
  if (!owner)
    return copy().toAttribute();
  AsmResourceBlob blob(
      raw, elementBytes(elementType()), [keep = owner](void *, size_t, size_t) {},
      /*dataIsMutable=*/false);
  auto attribute =
      DenseResourceElementsAttr::get(tensor, "w" + std::to_string(blobs.size()), std::move(blob));
  blobs.push_back(attribute.getRawHandle());
  return attribute;
}

Array Array::copy() const {
  Array result(shape(), elementType());
  std::copy_n(data, byteSize(), result.data);
  return result;
}

Array Array::reshaped(ArrayRef<int64_t> newShape) const {
  return {newShape, elementType(), data, owner};
}

int64_t Array::byteSize() const { return count * elementBytes(elementType()); }

double Array::getFloat(int64_t position) const {
  Type element = elementType();
  if (element.isF32())
    return values<float>()[position];
  if (element.isF64())
    return values<double>()[position];
  if (auto half = dyn_cast<FloatType>(element))
    return APFloat(half.getFloatSemantics(), APInt(16, loadBits(data, position, 2)))
        .convertToDouble();
  int64_t value = getInteger(position);
  return element.isUnsignedInteger() ? double(uint64_t(value)) : double(value);
}

int64_t Array::getInteger(int64_t position) const {
  Type element = elementType();
  if (isa<FloatType>(element)) {
    // Unlike a cast, this is defined out of range: it saturates, and NaN gives 0.
    APSInt whole(64, /*isUnsigned=*/false);
    bool isExact = false;
    APFloat(getFloat(position)).convertToInteger(whole, APFloat::rmTowardZero, &isExact);
    return whole.getExtValue();
  }
  int64_t width = elementBytes(element);
  uint64_t bits = loadBits(data, position, width);
  return element.isUnsignedInteger() ? int64_t(bits) : llvm::SignExtend64(bits, 8 * width);
}

void Array::setFloat(int64_t position, double value) {
  Type element = elementType();
  if (element.isF32()) {
    mutableValues<float>()[position] = float(value);
  } else if (element.isF64()) {
    mutableValues<double>()[position] = value;
  } else if (auto half = dyn_cast<FloatType>(element)) {
    APFloat narrow(value);
    bool inexact = false;
    narrow.convert(half.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
    storeBits(data, position, 2, narrow.bitcastToAPInt().getZExtValue());
  } else if (element.isInteger(1)) {
    setInteger(position, value != 0);
  } else {
    // Unlike a cast, this is defined out of range.
    APSInt whole(64, /*isUnsigned=*/value >= 0 && element.isUnsignedInteger());
    bool isExact = false;
    APFloat(value).convertToInteger(whole, APFloat::rmTowardZero, &isExact);
    setInteger(position, int64_t(whole.getZExtValue()));
  }
}

void Array::setInteger(int64_t position, int64_t value) {
  Type element = elementType();
  if (isa<FloatType>(element))
    setFloat(position, double(value));
  else
    storeBits(data, position, elementBytes(element), element.isInteger(1) ? value != 0 : value);
}

std::optional<double> uniformValue(Value value) {
  while (isa_and_present<ViewOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  std::optional<Array> array = Array::ofConstant(value);
  if (!array || array->size() == 0)
    return std::nullopt;
  // Bytes that equal themselves one element further on are all one element.
  int64_t width = elementBytes(array->elementType());
  if (std::memcmp(array->bytes(), array->bytes() + width, array->byteSize() - width) != 0)
    return std::nullopt;
  return array->getFloat(0);
}

size_t weightCount(MLIRContext *context) { return dialectOf(context).weightBlobs.size(); }

KeptCopy::KeptCopy(Operation *module) : op(module->clone()) {
  dialectOf(op->getContext()).keptCopies.insert(op);
}

KeptCopy::~KeptCopy() {
  dialectOf(op->getContext()).keptCopies.erase(op);
  op->erase();
}

void releaseUnusedWeights(Operation *root, size_t keep) {
  DenseSet<const void *> used;
  // The constants of a target's dialect share these blobs.
  auto visit = [&](Operation *op) {
    // Generated code is long, and has no weights.
    if (isa<ModuleOp>(op) && (op->hasAttr(kCpuAttr) || op->hasAttr(kGpuAttr)))
      return WalkResult::skip();
    if (op->getNumOperands() == 0 && op->getNumResults() == 1)
      for (StringAttr name : op->getName().getAttributeNames())
        if (auto resource = op->getAttrOfType<DenseResourceElementsAttr>(name))
          used.insert(resource.getRawHandle().getResource());
    return WalkResult::advance();
  };
  root->walk<WalkOrder::PreOrder>(visit);
  for (Operation *copy : dialectOf(root->getContext()).keptCopies)
    copy->walk<WalkOrder::PreOrder>(visit);
  for (DenseResourceElementsHandle handle :
       llvm::drop_begin(dialectOf(root->getContext()).weightBlobs, keep))
    if (!used.contains(handle.getResource()))
      handle.getResource()->setBlob(AsmResourceBlob());
}

} // namespace tinsmith::tin
