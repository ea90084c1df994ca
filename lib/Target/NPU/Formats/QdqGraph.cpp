// An ONNX graph under construction, whose tensors are quantized as QNN takes them.
#include "QdqGraph.h"

#include "tinsmith/Conversion/Refusal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {

static std::vector<std::pair<int32_t, Type>> onnxTypesIn(MLIRContext *context) {
  using Proto = onnx::TensorProto;
  mlir::Builder b(context);
  return {{Proto::FLOAT, b.getF32Type()}, {Proto::BOOL, b.getI1Type()},
          {Proto::INT8, b.getI8Type()},   {Proto::UINT8, b.getIntegerType(8, false)},
          {Proto::INT16, b.getI16Type()}, {Proto::UINT16, b.getIntegerType(16, false)},
          {Proto::INT32, b.getI32Type()}, {Proto::INT64, b.getI64Type()}};
}

int32_t QdqGraph::numberOf(Type element) {
  for (auto [number, type] : onnxTypesIn(element.getContext()))
    if (type == element)
      return number;
  refuse("QNN has no ", nameOf(element));
}

Type QdqGraph::elementOf(int32_t wanted, MLIRContext &context) {
  for (auto [number, type] : onnxTypesIn(&context))
    if (number == wanted)
      return type;
  return {};
}

std::string QdqGraph::claim(const std::string &wanted) {
  std::string name = wanted;
  while (!names.insert(name).second)
    name = wanted + "_" + std::to_string(++repeats[wanted]);
  return name;
}

std::string QdqGraph::constant(const Array &data) {
  ArrayRef bytes(reinterpret_cast<const uint8_t *>(data.bytes()), data.byteSize());
  std::string &name =
      constants[sentence(data.type(), llvm::toStringRef(llvm::SHA256::hash(bytes)))];
  if (!name.empty())
    return name;
  onnx::TensorProto &tensor = *proto.add_initializer();
  tensor.set_name(name = claim(stem + "/constant"));
  tensor.set_data_type(numberOf(data.elementType()));
  tensor.mutable_dims()->Add(data.shape().begin(), data.shape().end());
  tensor.set_raw_data(bytes.data(), bytes.size());
  return name;
}

std::string QdqGraph::list(ArrayRef<int64_t> values, MLIRContext *context) {
  return constant({int64_t(values.size()), IntegerType::get(context, 64), values.data(), nullptr});
}

std::string QdqGraph::node(StringRef type, ArrayRef<std::string> inputs,
                           ArrayRef<Attribute> attributes) {
  using Proto = onnx::AttributeProto;
  onnx::NodeProto &made = *proto.add_node();
  made.set_op_type(type.str());
  made.set_name(claim(stem + "/" + type.str()));
  for (const std::string &input : inputs)
    made.add_input(input);
  made.add_output(made.name());
  for (const auto &[name, value] : attributes) {
    Proto &attribute = *made.add_attribute();
    attribute.set_name(name.str());
    constexpr Proto::AttributeType kTypes[] = {Proto::INT, Proto::FLOAT, Proto::INTS,
                                               Proto::STRING};
    attribute.set_type(kTypes[value.index()]);
    if (const auto *integer = std::get_if<int64_t>(&value))
      attribute.set_i(*integer);
    else if (const auto *real = std::get_if<float>(&value))
      attribute.set_f(*real);
    else if (const auto *several = std::get_if<Ints>(&value))
      attribute.mutable_ints()->Add(several->begin(), several->end());
    else
      attribute.set_s(std::get<StringRef>(value).str());
  }
  return made.name();
}

QdqGraph::Names QdqGraph::parameters(Encoding encoding, ArrayRef<float> scales) {
  Ints shape(scales.size() > 1, int64_t(scales.size()));
  Array factors(shape, Float32Type::get(encoding.element.getContext())),
      zeros(shape, encoding.element);
  for (int64_t i = 0; i < factors.size(); ++i) {
    factors.setFloat(i, scales.empty() ? encoding.scale : scales[i]);
    zeros.setInteger(i, encoding.zeroPoint);
  }
  return {constant(factors), constant(zeros)};
}

std::string QdqGraph::dequantize(const std::string &stored, Encoding encoding,
                                 ArrayRef<float> scales) {
  if (!encoding.isQuantized() && scales.empty())
    return stored;
  Names inputs = parameters(encoding, scales);
  inputs.insert(inputs.begin(), stored);
  return scales.size() > 1 ? node("DequantizeLinear", inputs, {{"axis", int64_t(0)}})
                           : node("DequantizeLinear", inputs);
}

std::string QdqGraph::quantize(const std::string &real, Encoding encoding) {
  if (!encoding.isQuantized())
    return real;
  Names inputs = parameters(encoding, {});
  inputs.insert(inputs.begin(), real);
  return node("QuantizeLinear", inputs);
}

void QdqGraph::declare(onnx::ValueInfoProto &port, const std::string &name, Tensor like) {
  port.set_name(name);
  onnx::TypeProto::Tensor &type = *port.mutable_type()->mutable_tensor_type();
  type.set_elem_type(numberOf(like.encoding().element));
  onnx::TensorShapeProto &shape = *type.mutable_shape();
  for (int64_t extent : like.shape())
    shape.add_dim()->set_dim_value(extent);
}

} // namespace tinsmith::npu
