// Writes a model as one file, or with its weights in a second, straight from the module's memory.
#include "Contents.h"

#include "Schemas.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "onnx/defs/printer.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/LEB128.h"

using namespace mlir;

namespace tinsmith {
namespace {

using Weight = OnnxModel::Contents::Weight;

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr size_t kSmallestExternalBytes = 1024;
/// A page, so that runtimes can map each weight.
constexpr uint64_t kExternalAlignment = 4096;
constexpr size_t kMostPrintedBytes = 128;

/// A protobuf message as a row of pieces, so that the weights in it need no copy.
class Message {
public:
  explicit Message(const google::protobuf::MessageLite &fields) {
    append(fields.SerializeAsString());
  }
  explicit Message(StringRef borrowed) : pieces{{"", borrowed}} {}

  void addField(int number, const Message &field) {
    constexpr int kLengthDelimited = 2;
    std::string prefix;
    llvm::raw_string_ostream stream(prefix);
    llvm::encodeULEB128(number << 3 | kLengthDelimited, stream);
    llvm::encodeULEB128(field.size(), stream);
    append(std::move(prefix));
    llvm::append_range(pieces, field.pieces);
  }

  uint64_t size() const {
    uint64_t total = 0;
    for (const auto &[owned, borrowed] : pieces)
      total += owned.size() + borrowed.size();
    return total;
  }

  void write(raw_ostream &stream) const {
    for (const auto &[owned, borrowed] : pieces)
      stream << owned << borrowed;
  }

private:
  void append(std::string bytes) { pieces.emplace_back(std::move(bytes), ""); }

  std::vector<std::pair<std::string, StringRef>> pieces;
};

bool isExternal(const Weight &weight) { return weight.bytes.size() >= kSmallestExternalBytes; }

onnx::TensorProto externalHeader(const Weight &weight, StringRef dataName, uint64_t offset) {
  onnx::TensorProto header = weight.header;
  header.set_data_location(onnx::TensorProto::EXTERNAL);
  for (auto [key, value] :
       {std::pair("location", dataName.str()), std::pair("offset", std::to_string(offset)),
        std::pair("length", std::to_string(weight.bytes.size()))}) {
    onnx::StringStringEntryProto &entry = *header.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return header;
}

/// Without a `dataName`, every weight is inside.
Message assembleFile(const OnnxModel::Contents &contents, StringRef dataName = "") {
  Message graph(contents.proto.graph());
  uint64_t offset = 0;
  for (const Weight &weight : contents.weights) {
    bool isOutside = !dataName.empty() && isExternal(weight);
    Message tensor(isOutside ? externalHeader(weight, dataName, offset) : weight.header);
    if (isOutside)
      offset += llvm::alignTo(weight.bytes.size(), kExternalAlignment);
    else
      tensor.addField(onnx::TensorProto::kRawDataFieldNumber, Message(weight.bytes));
    graph.addField(onnx::GraphProto::kInitializerFieldNumber, tensor);
  }
  onnx::ModelProto rest = contents.proto;
  rest.clear_graph();
  Message model(rest);
  model.addField(onnx::ModelProto::kGraphFieldNumber, graph);
  return model;
}

} // namespace

StringRef exporter::bytesOf(const tin::Array &array) {
  return {reinterpret_cast<const char *>(array.bytes()), size_t(array.byteSize())};
}

onnx::TensorProto exporter::toTensorProto(const tin::Array &array, bool withData) {
  onnx::TensorProto tensor;
  tensor.mutable_dims()->Add(array.shape().begin(), array.shape().end());
  tensor.set_data_type(toOnnxType(array.elementType()));
  if (withData)
    tensor.set_raw_data(bytesOf(array).str());
  return tensor;
}

NodeCounts exporter::countNodes(onnx::GraphProto &graph) {
  NodeCounts counts;
  for (onnx::NodeProto &outer : *graph.mutable_node())
    walkNodes(outer, [&](const onnx::NodeProto &node) {
      ++counts[isStandard(node) ? node.op_type() : node.domain() + "." + node.op_type()];
    });
  return counts;
}

int64_t OnnxModel::opset() const { return contents->opset; }

NodeCounts OnnxModel::nodeCounts() const { return contents->nodeCounts; }

uint64_t OnnxModel::byteSize() const { return assembleFile(*contents).size(); }

void OnnxModel::write(raw_ostream &stream) const { assembleFile(*contents).write(stream); }

void OnnxModel::writeWithoutWeights(raw_ostream &stream, StringRef dataName) const {
  assembleFile(*contents, dataName).write(stream);
}

void OnnxModel::writeWeights(raw_ostream &stream) const {
  for (const Weight &weight : llvm::make_filter_range(contents->weights, isExternal)) {
    stream << weight.bytes;
    stream.write_zeros(
        llvm::offsetToAlignment(weight.bytes.size(), llvm::Align(kExternalAlignment)));
  }
}

void OnnxModel::print(raw_ostream &stream) const {
  onnx::ModelProto model = contents->proto;
  for (const Weight &weight : contents->weights) {
    onnx::TensorProto &tensor = *model.mutable_graph()->add_initializer() = weight.header;
    if (weight.bytes.size() <= kMostPrintedBytes)
      tensor.set_raw_data(weight.bytes.str());
  }
  stream << onnx::ProtoToString(model) << '\n';
}

} // namespace tinsmith
