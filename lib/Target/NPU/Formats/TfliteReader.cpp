// Describes a TFLite file, and works out the arena that TFLite Micro needs for it.
#include "TfliteTypes.h"

#include "llvm/Support/Endian.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

namespace fb = tflite;
using fb::Op;

constexpr int64_t kBufferAlignment = 16;

std::string operatorNameOf(const fb::Model &model, const fb::Operator &op) {
  const fb::Code *code = elementOf(model.codes(), op.code());
  Op number = std::max(code->op(), Op(code->short_op()));
  std::string name =
      number == Op::CUSTOM ? flatbuffers::GetString(code->custom()) : fb::EnumNameOp(number);
  return name.empty() ? "BUILTIN_" + std::to_string(int(number)) : name;
}

StringRef metadataOf(const fb::Model &model, StringRef key) {
  for (const fb::Metadata *entry : elementsOf(model.metadata()))
    if (const auto *data = elementOf(model.buffers(), entry->buffer())->data();
        data && flatbuffers::GetString(entry->name()) == key)
      return {reinterpret_cast<const char *>(data->data()), data->size()};
  return {};
}

/// Follows TFLite Micro's greedy planner. The interpreter's own structures are counted at their
/// sizes with 64-bit pointers, which no microcontroller exceeds.
class MicroArena {
public:
  MicroArena(const fb::Model &model, const fb::Subgraph &graph, MLIRContext &context)
      : model(model), graph(graph) {
    // Vela lists each tensor's offset after three words of header. Others have -1.
    StringRef plan = metadataOf(model, "OfflineMemoryAllocation").substr(3 * sizeof(int32_t));
    auto types = typesIn(&context);
    for (const fb::Tensor *tensor : elementsOf(graph.tensors())) {
      uint32_t bytes = 0;
      for (auto [number, type] : types)
        if (number == tensor->type())
          bytes = llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
      for (int32_t extent : elementsOf(tensor->shape()))
        bytes = llvm::SaturatingMultiply(bytes, uint32_t(extent));
      const auto *data = elementOf(model.buffers(), tensor->buffer())->data();
      Buffer &buffer = buffers.emplace_back(Buffer{bytes, data && data->size() > 0});
      if (plan.size() >= sizeof(int32_t))
        buffer.offset = int32_t(llvm::support::endian::read32le(plan.data()));
      plan = plan.substr(sizeof(int32_t));
    }
  }

  int64_t plannedBytes() const {
    int64_t end = 0;
    for (const Buffer &buffer : buffers)
      end = std::max(end, buffer.offset < 0 ? 0 : buffer.offset + buffer.bytes);
    return end;
  }

  int64_t wholeBytes() {
    auto tensorCount = int64_t(buffers.size());
    int64_t persistent = kInterpreterBytes + kBytesPerTensor * tensorCount, time = 0;
    use(graph.inputs(), 0);
    for (const fb::Operator *op : elementsOf(graph.operators())) {
      use(op->inputs(), ++time);
      use(op->outputs(), time);
      persistent += kBytesPerOperator + addKernel(*op, time);
    }
    use(graph.outputs(), time);
    persistent += kBytesPerPort *
                  int64_t(elementsOf(graph.inputs()).size() + elementsOf(graph.outputs()).size());
    // The planner's own lists lie where the tensors will.
    int64_t planning = kPlanningBytesPerBuffer * int64_t(buffers.size()) + widestScales;
    return int64_t(llvm::alignTo(persistent + std::max(place(), planning), kBufferAlignment));
  }

private:
  static constexpr int64_t kInterpreterBytes = 1024, kBytesPerTensor = 24, kBytesPerOperator = 64,
                           kBytesPerPort = 128, kPlanningBytesPerBuffer = 80;

  struct Buffer {
    int64_t bytes;
    bool isConstant = false;
    int64_t offset = -1, first = -1, last = -1;
  };

  Buffer &bufferOf(int32_t tensor) {
    elementOf(graph.tensors(), tensor);
    return buffers[tensor];
  }

  void use(const flatbuffers::Vector<int32_t> *indices, int64_t time) {
    for (int32_t index : elementsOf(indices))
      if (index >= 0) {
        Buffer &buffer = bufferOf(index);
        buffer.first = buffer.first < 0 ? time : buffer.first;
        buffer.last = time;
      }
  }

  /// Adds its scratch buffers, and gives the bytes that it keeps.
  int64_t addKernel(const fb::Operator &op, int64_t time) {
    std::string name = operatorNameOf(model, op);
    auto is = [&](std::initializer_list<StringRef> names) {
      return llvm::is_contained(names, name);
    };
    // Vela writes some of its own without outputs.
    if (elementsOf(op.outputs()).empty())
      return 0;
    const fb::Tensor *result = elementOf(graph.tensors(), elementOf(op.outputs(), 0));
    int64_t count = 1, channels = 1;
    for (int32_t extent : elementsOf(result->shape()))
      count = int64_t(llvm::SaturatingMultiply(uint32_t(count), uint32_t(channels = extent)));
    auto scratch = [&](int64_t bytes) { buffers.push_back({bytes, false, -1, time, time}); };
    if (is({"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"})) {
      // Preparing it copies the zero points of its weights and its bias.
      widestScales = std::max(widestScales, 8 * channels + 1024);
      return 176 + 8 * channels;
    }
    if (is({"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"})) {
      scratch(is({"MEAN", "SUM"}) ? 4 * count : 16);
      scratch(16);
      scratch(16);
      return 96;
    }
    // It keeps both operands transposed.
    if (is({"BATCH_MATMUL"}))
      return 512 + bufferOf(elementOf(op.inputs(), 0)).bytes +
             bufferOf(elementOf(op.inputs(), 1)).bytes;
    if (is({"SOFTMAX"}))
      return 96 + (result->type() == fb::Type::INT16 ? 2 * 1040 : 0);
    if (is({"ELU"}))
      return 256;
    if (is({"RESHAPE", "CONCATENATION", "STRIDED_SLICE", "ADD", "SUB", "PAD", "PADV2"}))
      return 96;
    return is({"TRANSPOSE", "SLICE", "CAST", "MAXIMUM", "MINIMUM", "SELECT_V2"}) ? 16 : 64;
  }

  /// Largest first, each at the lowest offset that is free for all of its life.
  int64_t place() {
    std::vector<Buffer> waiting, placed;
    for (Buffer buffer : llvm::reverse(buffers)) {
      buffer.bytes = int64_t(llvm::alignTo(buffer.bytes, kBufferAlignment));
      if (!buffer.isConstant && buffer.first >= 0)
        (buffer.offset < 0 ? waiting : placed).push_back(buffer);
    }
    std::ranges::stable_sort(waiting, std::greater(), &Buffer::bytes);
    std::ranges::sort(placed, {}, &Buffer::offset);
    for (Buffer &buffer : waiting) {
      buffer.offset = 0;
      for (const Buffer &other : placed)
        if (other.first <= buffer.last && buffer.first <= other.last &&
            other.offset < buffer.offset + buffer.bytes)
          buffer.offset = std::max(buffer.offset, other.offset + other.bytes);
      placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Buffer::offset), buffer);
    }
    int64_t end = 0;
    for (const Buffer &buffer : placed)
      end = std::max(end, buffer.offset + buffer.bytes);
    return end;
  }

  const fb::Model &model;
  const fb::Subgraph &graph;
  std::vector<Buffer> buffers;
  int64_t widestScales = 0;
};

} // namespace

bool isTflite(StringRef bytes) { return bytes.substr(4).starts_with(fb::ModelIdentifier()); }

FileDescription describeTflite(StringRef bytes, MLIRContext &context) {
  const auto &model = verifiedRoot<fb::Model>(bytes, fb::ModelIdentifier());
  const fb::Subgraph *graph = elementOf(model.subgraphs(), 0);
  FileDescription file{.format = "tflite"};
  auto describe = [&](int32_t index) {
    const fb::Tensor *tensor = elementOf(graph->tensors(), index);
    PortDescription port{flatbuffers::GetString(tensor->name())};
    llvm::append_range(port.shape, elementsOf(tensor->shape()));
    for (auto [number, type] : typesIn(&context))
      if (number == tensor->type())
        port.encoding.element = type;
    if (const fb::Quantization *q = tensor->quantization(); q && q->scale() && q->scale()->size())
      port.encoding = {port.encoding.element, q->scale()->Get(0), elementOf(q->zero_point(), 0)};
    return port;
  };
  llvm::append_range(file.inputs, llvm::map_range(elementsOf(graph->inputs()), describe));
  llvm::append_range(file.outputs, llvm::map_range(elementsOf(graph->outputs()), describe));
  for (const fb::Operator *op : elementsOf(graph->operators()))
    file.operators.push_back(operatorNameOf(model, *op));
  if (llvm::is_contained(file.operators, "ethos-u"))
    file.format = "ethos-u";
  if (StringRef roles = metadataOf(model, PortRoles::kKey); !roles.empty())
    file.roles = PortRoles::parse(roles, file.inputs, file.outputs);
  MicroArena arena(model, *graph, context);
  file.plannedBytes = arena.plannedBytes();
  if (file.format == "ethos-u" || !metadataOf(model, kForMicroKey).empty())
    file.microArenaBytes = arena.wholeBytes();
  return file;
}

} // namespace tinsmith::npu
