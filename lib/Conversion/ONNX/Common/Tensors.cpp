// Converts ONNX's element types and tensors.
#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <cstring>

using namespace mlir;
using onnx::TensorProto;

namespace tinsmith {
namespace {

using tin::Array;

/// Leaves room for byte offsets and for the products in proofs about indices.
constexpr uint64_t kMostElements = uint64_t(1) << 44;
/// Proofs about indices take time that grows fast with the rank.
constexpr size_t kMostAxes = 32;

struct Layout {
  SmallVector<int64_t> shape;
  Type element;
  int64_t count;

  Layout(const TensorProto &tensor, MLIRContext *context)
      : shape(tensor.dims().begin(), tensor.dims().end()),
        element(toElementType(tensor.data_type(), context)) {
    checkShape(tin::toShape(shape), "tensor '" + tensor.name() + "'");
    count = ShapedType::getNumElements(shape);
  }
  int64_t width() const { return tin::elementBytes(element); }
};

/// Shares the bytes where they have an owner and can be used as they are.
Array fromBytes(const TensorProto &tensor, const Layout &layout, StringRef bytes,
                std::shared_ptr<const void> owner) {
  expect(bytes.size() == layout.count * layout.width(), "tensor '", tensor.name(), "' of shape ",
         layout.shape, " needs ", layout.count * layout.width(), " bytes, but has ", bytes.size());
  bool isBool = layout.element.isInteger(1);
  if (owner && !isBool && llvm::isAddrAligned(llvm::Align(layout.width()), bytes.data()))
    return {layout.shape, layout.element, bytes.data(), std::move(owner)};
  Array array(layout.shape, layout.element);
  if (isBool)
    llvm::copy(bytes, array.mutableValues<bool>().begin());
  else
    llvm::copy(bytes, reinterpret_cast<char *>(array.mutableBytes()));
  return array;
}

/// A field may be wider than the element, whose bits are then its lowest.
template <typename Field>
Array fromField(const TensorProto &tensor, const Layout &layout, const Field &field) {
  expect(field.size() == layout.count, "tensor '", tensor.name(), "' of shape ", layout.shape,
         " needs ", layout.count, " values, but has ", field.size());
  Array array(layout.shape, layout.element);
  int64_t width = layout.width();
  if (layout.element.isInteger(1))
    llvm::copy(field, array.mutableValues<bool>().begin());
  else
    for (int64_t i = 0; i < layout.count; ++i)
      std::memcpy(array.mutableBytes() + i * width, &field[i], width);
  return array;
}

} // namespace

Type findElementType(int64_t onnxType, MLIRContext *context) {
  Builder b(context);
  switch (onnxType) {
  case TensorProto::FLOAT:
    return b.getF32Type();
  case TensorProto::DOUBLE:
    return b.getF64Type();
  case TensorProto::FLOAT16:
    return b.getF16Type();
  case TensorProto::BFLOAT16:
    return b.getBF16Type();
  case TensorProto::BOOL:
    return b.getI1Type();
  case TensorProto::INT8:
    return b.getI8Type();
  case TensorProto::INT16:
    return b.getI16Type();
  case TensorProto::INT32:
    return b.getI32Type();
  case TensorProto::INT64:
    return b.getI64Type();
  case TensorProto::UINT8:
    return b.getIntegerType(8, /*isSigned=*/false);
  case TensorProto::UINT16:
    return b.getIntegerType(16, /*isSigned=*/false);
  case TensorProto::UINT32:
    return b.getIntegerType(32, /*isSigned=*/false);
  case TensorProto::UINT64:
    return b.getIntegerType(64, /*isSigned=*/false);
  default:
    return {};
  }
}

Type toElementType(int64_t onnxType, MLIRContext *context) {
  Type type = findElementType(onnxType, context);
  if (!type)
    refuse("the element type ", onnxTypeName(onnxType), " is not supported");
  return type;
}

TensorProto::DataType toOnnxType(Type elementType) {
  for (int type = TensorProto::DataType_MIN; type <= TensorProto::DataType_MAX; ++type)
    if (findElementType(type, elementType.getContext()) == elementType)
      return TensorProto::DataType(type);
  refuse("ONNX has no element type ", elementType);
}

std::string onnxTypeName(int64_t onnxType) {
  if (!llvm::isInt<32>(onnxType) || !TensorProto::DataType_IsValid(onnxType))
    return sentence("number ", onnxType);
  return StringRef(TensorProto::DataType_Name(TensorProto::DataType(onnxType))).lower();
}

onnx::TypeProto toTypeProto(RankedTensorType type) {
  onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(toOnnxType(type.getElementType()));
  onnx::TensorShapeProto &shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const tin::Dim &extent : tin::shapeOf(type)) {
    if (extent.isConstant())
      shape.add_dim()->set_dim_value(*extent.constant());
    else
      shape.add_dim()->set_dim_param(extent.asSymbol() ? extent.asSymbol()->str() : extent.str());
  }
  return proto;
}

void checkShape(ArrayRef<tin::Dim> shape, const Twine &what) {
  expect(shape.size() <= kMostAxes, what, " has ", shape.size(), " axes, but the limit is ",
         kMostAxes);
  // A product of sums is multiplied out, so its terms grow exponentially with the rank.
  constexpr uint64_t kMostTerms = 1 << 13;
  uint64_t count = 1, terms = 1;
  for (const tin::Dim &extent : shape) {
    size_t summands = extent.terms().size() + (extent.constantTerm() != 0);
    terms = llvm::SaturatingMultiply<uint64_t>(terms, std::max<size_t>(summands, 1));
    int64_t size = extent.constant().value_or(1);
    expect(size >= 0, what, " has a negative extent: ", shape);
    count = llvm::SaturatingMultiply<uint64_t>(count, std::max<int64_t>(size, 1));
  }
  expect(count <= kMostElements, what, " is too large: ", shape, "; the limit is 2^44 elements");
  expect(terms <= kMostTerms, "the size of ", what,
         " is too intricate an expression; fix the inputs' shapes with --shape");
}

Array toArray(const TensorProto &tensor, ExternalData &external, MLIRContext *context) {
  Layout layout(tensor, context);
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    auto [bytes, owner] = external.bytesOf(tensor, layout.count * layout.width());
    return fromBytes(tensor, layout, bytes, owner);
  }
  if (tensor.has_raw_data())
    return fromBytes(tensor, layout, tensor.raw_data(), nullptr);
  switch (tensor.data_type()) {
  case TensorProto::FLOAT:
    return fromField(tensor, layout, tensor.float_data());
  case TensorProto::DOUBLE:
    return fromField(tensor, layout, tensor.double_data());
  case TensorProto::INT64:
    return fromField(tensor, layout, tensor.int64_data());
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return fromField(tensor, layout, tensor.uint64_data());
  default:
    return fromField(tensor, layout, tensor.int32_data());
  }
}

Array takeArray(TensorProto &tensor, ExternalData &external, MLIRContext *context) {
  if (!tensor.has_raw_data() || tensor.data_location() == TensorProto::EXTERNAL)
    return toArray(tensor, external, context);
  Layout layout(tensor, context);
  std::shared_ptr<std::string> bytes(tensor.release_raw_data());
  return fromBytes(tensor, layout, *bytes, bytes);
}

Array toArray(const onnx::SparseTensorProto &tensor, ExternalData &external, MLIRContext *context) {
  constexpr int64_t kMostFilled = int64_t(1) << 30;
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  std::string what = "the sparse tensor '" + tensor.values().name() + "'";
  checkShape(tin::toShape(shape), what);
  expect(ShapedType::getNumElements(shape) <= kMostFilled, what, " is too large: ", shape,
         "; the limit is 2^30 elements");
  Array values = toArray(tensor.values(), external, context), dense(shape, values.elementType());
  Array indices = toArray(tensor.indices(), external, context);
  // Each index is a position, or has a coordinate for each axis.
  SmallVector<int64_t> extents =
      indices.shape().size() == 2 ? shape : SmallVector<int64_t>{dense.size()};
  expect(indices.elementType().isInteger(64) &&
             indices.size() == values.size() * int64_t(extents.size()),
         what, " must have an index for each value");
  int64_t width = tin::elementBytes(values.elementType());
  for (int64_t i = 0, next = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (int64_t extent : extents) {
      int64_t index = indices.getInteger(next++);
      expect(index >= 0 && index < extent, what, " has an index outside its shape");
      position = position * extent + index;
    }
    std::memcpy(dense.mutableBytes() + position * width, values.bytes() + i * width, width);
  }
  return dense;
}

bool hasNibbles(const TensorProto &tensor) {
  return tensor.data_type() == TensorProto::INT4 || tensor.data_type() == TensorProto::UINT4;
}

Array unpackBits(const TensorProto &tensor, unsigned width, bool isSigned, ExternalData &external,
                 MLIRContext *context) {
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  checkShape(tin::toShape(shape), "tensor '" + tensor.name() + "'");
  unsigned perByte = 8 / width;
  TensorProto asBytes = tensor;
  asBytes.set_data_type(isSigned ? TensorProto::INT8 : TensorProto::UINT8);
  asBytes.clear_dims();
  asBytes.add_dims((ShapedType::getNumElements(shape) + perByte - 1) / perByte);
  Array packed = takeArray(asBytes, external, context), array(shape, packed.elementType());
  for (auto [i, byte] : llvm::enumerate(array.mutableValues<uint8_t>())) {
    uint8_t bits =
        packed.values<uint8_t>()[i / perByte] >> (i % perByte * width) & llvm::maxUIntN(width);
    byte = isSigned ? llvm::SignExtend32(bits, width) : bits;
  }
  return array;
}

std::optional<TensorProto> packNibbles(const Array &array) {
  if (!array.elementType().isInteger(8))
    return std::nullopt;
  bool isSigned = !array.elementType().isUnsignedInteger();
  std::string pairs((array.size() + 1) / 2, 0);
  for (auto [i, value] : llvm::enumerate(array.values<int8_t>())) {
    if (isSigned ? !llvm::isInt<4>(value) : !llvm::isUInt<4>(uint8_t(value)))
      return std::nullopt;
    pairs[i / 2] = char(pairs[i / 2] | (value & 15) << (i % 2 * 4));
  }
  TensorProto tensor;
  tensor.mutable_dims()->Add(array.shape().begin(), array.shape().end());
  tensor.set_data_type(isSigned ? TensorProto::INT4 : TensorProto::UINT4);
  tensor.set_raw_data(std::move(pairs));
  return tensor;
}

} // namespace tinsmith
