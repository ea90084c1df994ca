// Writes a graph of the npu dialect as ONNX in the QDQ form, for Qualcomm's HTP.
#include "QdqGraph.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/Legalize.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

/// The first with 16-bit integers, and its IR version.
constexpr int64_t kQdqOpset = 21, kQdqIrVersion = 10;

/// The kinds whose operands are just their node's inputs.
constexpr std::pair<Kind, StringLiteral> kOperators[] = {{Kind::MatMul, "MatMul"},
                                                         {Kind::Add, "Add"},
                                                         {Kind::Sub, "Sub"},
                                                         {Kind::Mul, "Mul"},
                                                         {Kind::Div, "Div"},
                                                         {Kind::Pow, "Pow"},
                                                         {Kind::Min, "Min"},
                                                         {Kind::Max, "Max"},
                                                         {Kind::PRelu, "PRelu"},
                                                         {Kind::Equal, "Equal"},
                                                         {Kind::Less, "Less"},
                                                         {Kind::LessEqual, "LessOrEqual"},
                                                         {Kind::Select, "Where"},
                                                         {Kind::Abs, "Abs"},
                                                         {Kind::Neg, "Neg"},
                                                         {Kind::Floor, "Floor"},
                                                         {Kind::Ceil, "Ceil"},
                                                         {Kind::Sqrt, "Sqrt"},
                                                         {Kind::Exp, "Exp"},
                                                         {Kind::Log, "Log"},
                                                         {Kind::Sin, "Sin"},
                                                         {Kind::Cos, "Cos"},
                                                         {Kind::Tanh, "Tanh"},
                                                         {Kind::Sigmoid, "Sigmoid"},
                                                         {Kind::HardSwish, "HardSwish"}};

/// The HTP's activations are unsigned.
Encoding unsignedFormOf(Encoding encoding) {
  if (!encoding.isQuantized() || encoding.element.isUnsignedInteger())
    return encoding;
  return {IntegerType::get(encoding.element.getContext(), encoding.element.getIntOrFloatBitWidth(),
                           IntegerType::Unsigned),
          encoding.scale, encoding.zeroPoint - encoding.lowest()};
}

/// From `[outputs, height, width, inputs]`, or a depthwise `[1, height, width, outputs]`.
Array inOnnxOrder(const Array &weights, bool isDepthwise) {
  ArrayRef<int64_t> from = weights.shape();
  int64_t outputs = from[isDepthwise ? 3 : 0], inputs = from[isDepthwise ? 0 : 3];
  int64_t taps = from[1] * from[2], bytes = tin::elementBytes(weights.elementType());
  Array result({outputs, inputs, from[1], from[2]}, weights.elementType());
  std::byte *to = result.mutableBytes();
  for (int64_t o = 0; o < outputs; ++o)
    for (int64_t i = 0; i < inputs; ++i)
      for (int64_t tap = 0; tap < taps; ++tap) {
        int64_t position = isDepthwise ? tap * outputs + o : (o * taps + tap) * inputs + i;
        to = std::copy_n(weights.bytes() + position * bytes, bytes, to);
      }
  return result;
}

Array inCentreOf3x3(const Array &weights, int64_t zeroPoint) {
  constexpr int64_t kTaps = 9;
  Array wide({weights.size(), 1, 3, 3}, weights.elementType());
  for (int64_t i = 0; i < wide.size(); ++i)
    wide.setInteger(i, i % kTaps == kTaps / 2 ? weights.getInteger(i / kTaps) : zeroPoint);
  return wide;
}

/// The HTP's floats have no more range, and it does not compare infinities reliably.
Array withinFloat16(const Array &floats) {
  constexpr float kLargest = 65504, kLeast = 0x1p-24;
  Array clamped = floats.copy();
  for (float &x : clamped.mutableValues<float>())
    x = x == 0 ? x : std::copysign(std::clamp(std::abs(x), kLeast, kLargest), x);
  return clamped;
}

class QdqWriter {
public:
  explicit QdqWriter(ops::GraphOp graph) : graph(graph), context(graph.getContext()) {}

  onnx::GraphProto run() {
    QdqGraph::Names inputs, outputs;
    for (auto [i, input] : llvm::enumerate(graph.inputValues()))
      QdqGraph::declare(*g.proto.add_input(), inputs.emplace_back(g.claim(graph.inputName(i))),
                        input);
    for (auto [i, output] : llvm::enumerate(graph.outputValues()))
      QdqGraph::declare(*g.proto.add_output(), outputs.emplace_back(g.claim(graph.outputName(i))),
                        output);
    for (auto [name, input] : llvm::zip_equal(inputs, graph.inputValues())) {
      g.stem = name;
      stored[input] =
          input.use_empty() ? name : converted(name, Tensor(input).encoding(), formOf(input));
    }
    for (Operation &op : graph.getBody()->without_terminator())
      if (!isa<ops::ConstantOp>(op))
        add(&op);
    for (auto [name, output] : llvm::zip_equal(outputs, graph.outputValues())) {
      g.stem = name;
      port(name, output);
    }
    g.proto.set_name("main");
    return std::move(g.proto);
  }

private:
  using Attribute = QdqGraph::Attribute;

  /// Whatever the file says, the HTP's probabilities of 16 bits span 0 to 1.
  static Encoding formOf(Tensor x) {
    Encoding form = unsignedFormOf(x.encoding());
    Operation *op = x.getDefiningOp();
    while (isa_and_present<ops::ReshapeOp, ops::TransposeOp, ops::SliceOp, ops::TileOp,
                           ops::GatherOp, ops::MaxPoolOp>(op) &&
           Tensor(op->getOperand(0)).encoding() == x.encoding())
      op = op->getOperand(0).getDefiningOp();
    bool isProbability = op && (kindOf(op) == Kind::Sigmoid || kindOf(op) == Kind::Softmax);
    return isProbability && form.element.isInteger(16) ? Encoding{form.element, 0x1p-16, 0} : form;
  }

  std::string converted(const std::string &name, Encoding from, Encoding to) {
    return from == to ? name : g.quantize(g.dequantize(name, from), to);
  }

  /// The output takes the place of the tensor's own name.
  void port(const std::string &name, Tensor y) {
    std::string own = converted(stored[y], formOf(y), y.encoding());
    // ONNX Runtime would move a window's transpose past a conversion, to where it has no scale.
    if (y.encoding().isQuantized() && y.rank() > 1)
      for (const Ints &shape : {Ints{y.size()}, Ints(y.shape())})
        own = g.quantize(g.node("Reshape", {g.dequantize(own, y.encoding()), list(shape)}),
                         y.encoding());
    bool isTaken =
        llvm::any_of(llvm::concat<const onnx::ValueInfoProto>(g.proto.input(), g.proto.output()),
                     [&](const onnx::ValueInfoProto &x) { return x.name() == own; });
    if (isTaken)
      own = g.node("Identity", own);
    for (onnx::NodeProto &node : *g.proto.mutable_node())
      for (auto *side : {node.mutable_input(), node.mutable_output()})
        std::replace(side->begin(), side->end(), own, name);
    for (std::string &other : llvm::make_second_range(stored))
      other = other == own ? name : other;
  }

  /// Each reader has a DequantizeLinear of its own, which makes it a unit with its QuantizeLinear.
  std::string real(Tensor x) {
    if (!x.isConstant())
      return g.dequantize(stored[x], formOf(x));
    return unsignedConstant(x.encoding().isFloat() ? withinFloat16(x.data()) : x.data(),
                            x.encoding());
  }

  std::string unsignedConstant(const Array &data, Encoding encoding) {
    Encoding form = unsignedFormOf(encoding);
    if (form == encoding)
      return g.dequantize(g.constant(data), form);
    Array shifted(data.shape(), form.element);
    for (int64_t i = 0; i < data.size(); ++i)
      shifted.setInteger(i, data.getInteger(i) - encoding.lowest());
    return g.dequantize(g.constant(shifted), form);
  }

  std::string list(ArrayRef<int64_t> values) { return g.list(values, context); }

  std::string number(double value) {
    Array data({}, Float32Type::get(context));
    data.setFloat(0, value);
    return g.constant(data);
  }

  /// ONNX's windows have their channels first. ONNX Runtime cancels these transposes.
  std::string onImage(Operation *op, StringRef type, QdqGraph::Names others,
                      ArrayRef<Attribute> attributes) {
    auto again = [&](const std::string &x, Tensor like) {
      return g.dequantize(g.quantize(x, formOf(like)), formOf(like));
    };
    Tensor x = op->getOperand(0);
    others.insert(others.begin(),
                  again(g.node("Transpose", real(x), {{"perm", Ints{0, 3, 1, 2}}}), x));
    return g.node("Transpose", again(g.node(type, others, attributes), op->getResult(0)),
                  {{"perm", Ints{0, 2, 3, 1}}});
  }

  std::string sums(const Array &levels, ArrayRef<float> scales) {
    Array narrow(levels.shape(), IntegerType::get(context, 32));
    for (int64_t i = 0; i < levels.size(); ++i)
      narrow.setInteger(i, levels.getInteger(i));
    return g.dequantize(g.constant(narrow), {narrow.elementType()}, scales);
  }

  std::string weighted(Operation *op) {
    Tensor weights = op->getOperand(1), bias = op->getOperand(2);
    bool isDense = isa<ops::FullyConnectedOp>(op);
    Array data = isDense ? weights.data() : inOnnxOrder(weights.data(), isa<ops::DepthwiseOp>(op));
    Geometry window = isDense ? Geometry() : windowOf(op);
    // The HTP makes a product and a sum of a depthwise 1x1 window, and clips the product.
    if (isa<ops::DepthwiseOp>(op) && window.kernel == Ints{1, 1} && weights.encoding().is8Bit()) {
      data = inCentreOf3x3(data, weights.encoding().zeroPoint);
      window.kernel = {3, 3};
      window.dilations = {1, 1};
      for (int64_t &pad : llvm::concat<int64_t>(window.low, window.high))
        ++pad;
    }
    QdqGraph::Names inputs{g.dequantize(g.constant(data), weights.encoding(), weights.scales()),
                           bias.encoding().isFloat() ? real(bias)
                                                     : sums(bias.data(), biasScalesOf(op))};
    if (isDense)
      return g.node("Gemm", {real(op->getOperand(0)), inputs[0], inputs[1]},
                    {{"transB", int64_t(1)}});
    SmallVector<Attribute> attributes = windowAttributes(window);
    attributes.emplace_back("group", Tensor(op->getOperand(0)).extent(3) / data.shape()[1]);
    return onImage(op, "Conv", inputs, attributes);
  }

  static SmallVector<Attribute> windowAttributes(const Geometry &w) {
    return {{"kernel_shape", w.kernel},
            {"strides", w.strides},
            {"dilations", w.dilations},
            {"pads", Ints{w.low[0], w.low[1], w.high[0], w.high[1]}}};
  }

  std::string resize(Operation *op) {
    Tensor y = op->getResult(0);
    constexpr StringLiteral kGrids[] = {"asymmetric", "half_pixel", "align_corners"};
    SmallVector<Attribute> attributes{
        {"mode", StringRef("linear")},
        {"coordinate_transformation_mode", StringRef(kGrids[int(gridOf(op))])}};
    if (isa<ops::ResizeNearestOp>(op))
      attributes = {{"mode", StringRef("nearest")},
                    {"coordinate_transformation_mode", StringRef("asymmetric")},
                    {"nearest_mode", StringRef("floor")}};
    return onImage(op, "Resize",
                   {"", "", list({y.extent(0), y.extent(3), y.extent(1), y.extent(2)})},
                   attributes);
  }

  std::string layerNorm(ops::LayerNormOp op) {
    Tensor x = op.getInput(), bias = op.getBias();
    std::string offsets;
    // The HTP gets a bias of int32 wrong.
    if (x.encoding().isQuantized()) {
      Array data = bias.data();
      ArrayRef<float> values = data.values<float>();
      Encoding own = x.encoding().covering(std::min(*llvm::min_element(values), 0.0F),
                                           std::max(*llvm::max_element(values), FLT_EPSILON));
      Array levels(bias.shape(), own.element);
      for (auto [i, value] : llvm::enumerate(values))
        levels.setInteger(int64_t(i), own.level(value));
      offsets = unsignedConstant(levels, own);
    } else {
      offsets = real(bias);
    }
    return g.node("LayerNormalization", {real(x), real(op.getScale()), offsets},
                  {{"axis", int64_t(-1)}, {"epsilon", float(op.getEpsilon())}});
  }

  /// The HTP's floats have 16 bits. It finds its kernels for some ops only if that is declared.
  std::string inFloat16(Operation *op, StringRef type, ArrayRef<Attribute> attributes = {}) {
    auto cast = [&](Tensor like, const std::string &x, onnx::TensorProto::DataType to) {
      return like.encoding().isFloat() ? g.node("Cast", x, {{"to", int64_t(to)}}) : x;
    };
    QdqGraph::Names inputs = llvm::map_to_vector(
        op->getOperands(), [&](Tensor x) { return cast(x, real(x), onnx::TensorProto::FLOAT16); });
    return cast(op->getResult(0), g.node(type, inputs, attributes), onnx::TensorProto::FLOAT);
  }

  /// Null for other ops.
  std::string movement(Operation *op) {
    Tensor x = op->getOperand(0), y = op->getResult(0);
    auto pads = [&](auto pad) {
      return list(llvm::to_vector(llvm::concat<const int64_t>(pad.getLow(), pad.getHigh())));
    };
    return llvm::TypeSwitch<Operation *, std::string>(op)
        .Case([&](ops::ReshapeOp) { return g.node("Reshape", {real(x), list(y.shape())}); })
        .Case([&](ops::TileOp) {
          Ints repeats(y.shape());
          for (auto [count, extent] : llvm::zip_equal(repeats, x.shape()))
            count /= extent;
          return g.node("Tile", {real(x), list(repeats)});
        })
        .Case([&](ops::TransposeOp view) {
          return g.node("Transpose", real(x), {{"perm", Ints(view.getPermutation())}});
        })
        .Case([&](ops::ConcatOp concat) {
          return g.node("Concat", reals(op), {{"axis", concat.getAxis()}});
        })
        .Case([&](ops::GatherOp) { return inFloat16(op, "Gather", {{"axis", x.rank() - 2}}); })
        .Case([&](ops::SliceOp slice) {
          Ints ends(slice.getStarts());
          for (auto [end, size, step] : llvm::zip_equal(ends, y.shape(), slice.getSteps()))
            end += (size - 1) * step + 1;
          return g.node("Slice",
                        {real(x), list(slice.getStarts()), list(ends),
                         list(llvm::to_vector(llvm::seq(x.rank()))), list(slice.getSteps())});
        })
        .Case([&](ops::PadOp pad) {
          Array fill({}, x.encoding().element);
          fill.setFloat(0, x.encoding().isQuantized() ? double(x.encoding().level(pad.getFill()))
                                                      : pad.getFill());
          return g.node("Pad", {real(x), pads(pad), unsignedConstant(fill, x.encoding())});
        })
        .Case([&](ops::MirrorPadOp pad) {
          return g.node("Pad", {real(x), pads(pad)}, {{"mode", StringRef("reflect")}});
        })
        .Case<ops::ResizeNearestOp, ops::ResizeLinearOp>([&](auto) { return resize(op); })
        .Default(std::string());
  }

  QdqGraph::Names reals(Operation *op) {
    return llvm::map_to_vector(op->getOperands(), [&](Value x) { return real(x); });
  }

  std::string compute(Operation *op) {
    Kind kind = kindOf(op);
    Tensor x = op->getOperand(0), y = op->getResult(0);
    if (isWeighted(op))
      return weighted(op);
    if (kind == Kind::Mul && !x.isConstant() && !Tensor(op->getOperand(1)).isConstant())
      return inFloat16(op, "Mul");
    for (auto [one, type] : kOperators)
      if (one == kind)
        return g.node(type, reals(op));
    auto cast = [&](const std::string &input) {
      return g.node("Cast", input, {{"to", int64_t(QdqGraph::numberOf(y.encoding().element))}});
    };
    return llvm::TypeSwitch<Operation *, std::string>(op)
        .Case<ops::MaxPoolOp, ops::AveragePoolOp>([&](auto) {
          return onImage(op, kind == Kind::MaxPool ? "MaxPool" : "AveragePool", {},
                         windowAttributes(windowOf(op)));
        })
        .Case([&](ops::ReduceOp reduce) {
          return g.node(kind == Kind::Mean      ? "ReduceMean"
                        : kind == Kind::Sum     ? "ReduceSum"
                        : kind == Kind::Largest ? "ReduceMax"
                                                : "ReduceMin",
                        {real(x), list(reduce.getAxes())});
        })
        .Case([&](ops::ArgReduceOp choice) {
          return cast(inFloat16(op, kind == Kind::ArgMax ? "ArgMax" : "ArgMin",
                                {{"axis", choice.getAxis()}, {"keepdims", int64_t(0)}}));
        })
        .Case([&](ops::SoftmaxOp softmax) {
          return g.node(softmax.getLog() ? "LogSoftmax" : "Softmax", real(x),
                        {{"axis", softmax.getAxis()}});
        })
        .Case([&](ops::LayerNormOp norm) { return layerNorm(norm); })
        .Case([&](ops::ConvertOp) { return real(x); })
        .Case([&](ops::CastOp) { return cast(real(x)); })
        .Case([&](ops::ClampOp clamp) {
          if (clamp.bounds() == Bounds{.low = 0})
            return g.node("Relu", real(x));
          return g.node("Clip", {real(x), number(std::max<double>(clamp.getLow(), -FLT_MAX)),
                                 number(std::min<double>(clamp.getHigh(), FLT_MAX))});
        })
        .Case([&](ops::UnaryOp unary) {
          if (kind != Kind::Gelu)
            return g.node(kind == Kind::Elu         ? "Elu"
                          : kind == Kind::LeakyRelu ? "LeakyRelu"
                                                    : "HardSigmoid",
                          real(x), {{"alpha", float(unary.getAlpha())}});
          return g.node("Gelu", real(x),
                        {{"approximate", StringRef(unary.getAlpha() != 0 ? "tanh" : "none")}});
        })
        .Default([&](Operation *) { return movement(op); });
  }

  void add(Operation *op) {
    Tensor x = op->getOperand(0), y = op->getResult(0);
    SmallVector<StringRef> nodes = tin::nodeNames(op->getLoc());
    g.stem = nodes.empty() ? nameOf(kindOf(op)).str() : quantization::asText(nodes.back());
    // Both signs of bytes are stored alike.
    std::string result = isa<ops::ConvertOp>(op) && !x.isConstant() && formOf(x) == formOf(y)
                             ? stored[x]
                             : g.quantize(compute(op), formOf(y));
    stored[y] = result;
  }

  ops::GraphOp graph;
  MLIRContext *context;
  QdqGraph g;
  DenseMap<Value, std::string> stored;
};

} // namespace

std::string writeQdq(ops::GraphOp graph, StringRef producer) {
  expect(targetOf(graph).npu.isQnn(), "the graph is for ", graph.getTarget(),
         "; run npu-legalize with another target");
  expectWritable(graph);
  onnx::ModelProto model;
  model.set_ir_version(kQdqIrVersion);
  model.set_producer_name(producer.str());
  model.add_opset_import()->set_version(kQdqOpset);
  *model.mutable_graph() = QdqWriter(graph).run();
  if (std::string roles = PortRoles::of(graph).str(); !roles.empty()) {
    onnx::StringStringEntryProto &entry = *model.add_metadata_props();
    entry.set_key(PortRoles::kKey.str());
    entry.set_value(roles);
  }
  expect(model.ByteSizeLong() <= INT32_MAX,
         "the file would exceed 2 GB, which the format cannot hold");
  return model.SerializeAsString();
}

bool isQdq(StringRef bytes) {
  // The tag of the IR version, which is the first field.
  constexpr char kStart[] = {0x08, kQdqIrVersion, 0};
  return bytes.starts_with(kStart) && !isTflite(bytes);
}

FileDescription describeQdq(StringRef bytes, MLIRContext &context) {
  onnx::ModelProto model;
  expect(model.ParseFromArray(bytes.data(), int(bytes.size())),
         "the file is damaged; compile the model again");
  FileDescription file{.format = "qnn"};
  auto scalar = [&](const std::string &name) {
    for (const onnx::TensorProto &x : model.graph().initializer())
      if (Type element = QdqGraph::elementOf(x.data_type(), context);
          x.name() == name && element && int64_t(x.raw_data().size()) == tin::elementBytes(element))
        return Array({}, element, x.raw_data().data(), nullptr).getFloat(0);
    return 0.0;
  };
  auto describe = [&](const onnx::ValueInfoProto &given) {
    const onnx::TypeProto::Tensor &type = given.type().tensor_type();
    PortDescription port{given.name(), {}, {QdqGraph::elementOf(type.elem_type(), context)}};
    for (const auto &dim : type.shape().dim())
      port.shape.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
    for (const onnx::NodeProto &node : model.graph().node())
      if (node.input_size() == 3 && node.output_size() == 1 &&
          (node.op_type() == "QuantizeLinear"
               ? node.output(0) == given.name()
               : node.op_type() == "DequantizeLinear" && node.input(0) == given.name()))
        port.encoding = {port.encoding.element, float(scalar(node.input(1))),
                         int64_t(scalar(node.input(2)))};
    return port;
  };
  llvm::append_range(file.inputs, llvm::map_range(model.graph().input(), describe));
  llvm::append_range(file.outputs, llvm::map_range(model.graph().output(), describe));
  for (const onnx::NodeProto &node : model.graph().node())
    if (!StringRef(node.op_type()).ends_with("uantizeLinear"))
      file.operators.push_back(node.op_type());
  for (const onnx::StringStringEntryProto &entry : model.metadata_props())
    if (entry.key() == PortRoles::kKey)
      file.roles = PortRoles::parse(entry.value(), file.inputs, file.outputs);
  return file;
}

} // namespace tinsmith::npu
