// Changes to bytes mostly break a protobuf, so most mutations change a field of the parsed model.
#include "onnx/onnx_pb.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer defines it.
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

namespace {

constexpr int64_t kEdges[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 1LL << 32, 1LL << 62};
constexpr float kReals[] = {0, -1, 0.5F, 2, 1e-30F, 1e30F, INFINITY, NAN};

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  size_t below(size_t count) { return random() % count; }

  void mutate(onnx::ModelProto &model) {
    if (below(16) > 0)
      mutate(*model.mutable_graph());
    else
      pick(*model.mutable_opset_import()).set_version(7 + int64_t(below(20)));
  }

private:
  int64_t integer() {
    return below(6) == 0 ? kEdges[below(std::size(kEdges))] : int64_t(below(12)) - 3;
  }
  float real() { return kReals[below(std::size(kReals))]; }
  int elementType() { return int(below(onnx::TensorProto::DataType_ARRAYSIZE)); }

  /// An element, which is at times a new one. At times the last is dropped.
  template <typename List>
  List::value_type &pick(List &list) {
    if (list.size() > 1 && below(8) == 0)
      list.RemoveLast();
    return list.empty() || below(12) == 0 ? *list.Add() : *list.Mutable(int(below(list.size())));
  }

  void mutate(onnx::GraphProto &graph) {
    size_t choice = below(8);
    if (choice < 3)
      mutate(pick(*graph.mutable_node()), graph);
    else if (choice < 5)
      mutate(*pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    else if (choice < 7 && graph.initializer_size() > 0)
      mutate(pick(*graph.mutable_initializer()));
    else
      makeConstant(graph);
  }

  void mutate(onnx::NodeProto &node, onnx::GraphProto &graph) {
    size_t choice = below(8);
    if (choice < 5 && node.attribute_size() > 0)
      mutate(pick(*node.mutable_attribute()));
    else if (choice < 6)
      pick(*node.mutable_input()) = pick(*graph.mutable_input()).name();
    else if (choice < 7)
      pick(*node.mutable_input()) = std::string(pick(*node.mutable_input()));
    else
      pick(*node.mutable_output()).resize(below(3), 'y');
  }

  void mutate(onnx::AttributeProto &attribute) {
    if (attribute.has_g())
      mutate(*attribute.mutable_g());
    else if (attribute.has_t())
      mutate(*attribute.mutable_t());
    else if (attribute.has_f())
      attribute.set_f(real());
    else if (attribute.has_i())
      attribute.set_i(integer());
    else
      pick(*attribute.mutable_ints()) = integer();
  }

  void mutate(onnx::TypeProto::Tensor &type) {
    size_t choice = below(8);
    if (choice == 0)
      type.set_elem_type(elementType());
    else if (choice == 1)
      type.mutable_shape()->clear_dim();
    else if (choice == 2)
      pick(*type.mutable_shape()->mutable_dim()).set_dim_param(std::string(1 + below(2), 'n'));
    else
      pick(*type.mutable_shape()->mutable_dim()).set_dim_value(integer());
  }

  void mutate(onnx::TensorProto &tensor) {
    std::string &bytes = *tensor.mutable_raw_data();
    if (bytes.size() < sizeof(int64_t) || below(8) == 0) {
      pick(*tensor.mutable_dims()) = integer();
      return;
    }
    auto put = [&](auto value) {
      std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value], &value, sizeof value);
    };
    tensor.data_type() == onnx::TensorProto::FLOAT ? put(real()) : put(integer());
  }

  /// The node tests feed axes and sizes as inputs, while exporters write constants.
  void makeConstant(onnx::GraphProto &graph) {
    const onnx::ValueInfoProto &input = pick(*graph.mutable_input());
    onnx::TensorProto &tensor = *graph.add_initializer();
    tensor.set_name(input.name());
    tensor.set_data_type(input.type().tensor_type().elem_type());
    int64_t count = 1;
    for (const auto &dim : input.type().tensor_type().shape().dim()) {
      tensor.add_dims(std::clamp<int64_t>(dim.dim_value(), 0, count < 64 ? 8 : 1));
      count *= *tensor.dims().rbegin();
    }
    bool isReal = tensor.data_type() == onnx::TensorProto::FLOAT;
    for (int64_t i = 0; i < count; ++i) {
      if (isReal)
        tensor.add_float_data(real());
      else if (tensor.data_type() == onnx::TensorProto::INT64)
        tensor.add_int64_data(integer());
      else
        tensor.add_int32_data(int32_t(integer()));
    }
  }

  std::mt19937 random;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it.
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(5) > 0 && model.ParseFromArray(data, int(size))) {
    mutator.mutate(model);
    if (model.SerializeToArray(data, int(capacity)))
      return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
