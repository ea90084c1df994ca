// Converts a graph to upstream's TOSA dialect, where every change of scale is an op of its own.
#include "TosaBuilder.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/Formats.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

#include <numeric>

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// The bits below a byte with which two scales are brought to one, as in TFLite.
constexpr double kHeadroomOfSums = 0x1p20;

/// For the elementwise kinds. A name is TOSA's where it is not listed.
StringRef tosaName(Kind kind) {
  constexpr std::pair<Kind, StringRef> kNames[] = {
      {Kind::Min, "minimum"},   {Kind::Max, "maximum"},
      {Kind::Div, "intdiv"},    {Kind::And, "logical_and"},
      {Kind::Or, "logical_or"}, {Kind::Not, "logical_not"},
      {Kind::Less, "greater"},  {Kind::LessEqual, "greater_equal"}};
  const auto *found = llvm::find_if(kNames, [&](auto one) { return one.first == kind; });
  return found == std::end(kNames) ? nameOf(kind) : found->second;
}

class Converter {
public:
  Converter(TosaBuilder &b, const Node &node, ValueRange x)
      : b(b), node(node), x(x), in(node.inputs[0]->encoding), out(node.encoding) {}

  Value run() {
    switch (node.kind) {
    case Kind::Conv:
    case Kind::Depthwise:
    case Kind::FullyConnected:
      return weighted();
    case Kind::MatMul: {
      Encoding other = node.inputs[1]->encoding;
      Value sums = b.op("matmul", node.shape, accumulator(), {x[0], x[1], zero(in), zero(other)});
      return out.isFloat() ? sums : b.narrow(sums, double(in.scale) * other.scale, out);
    }
    case Kind::MaxPool:
    case Kind::AveragePool:
      return pool();
    case Kind::Mean:
    case Kind::Sum: {
      if (!out.isQuantized())
        return b.reduce("reduce_sum", x[0], node.ints);
      int64_t count = node.inputs[0]->size() / node.size();
      expect(count <= 1 << 22, "a sum of ", count, " bytes could overflow");
      return b.narrow(b.reduce("reduce_sum", b.widen(x[0], in), node.ints),
                      double(in.scale) / double(node.kind == Kind::Mean ? count : 1), out);
    }
    case Kind::Product:
      return b.reduce("reduce_product", x[0], node.ints);
    case Kind::Largest:
      return b.reduce("reduce_max", x[0], node.ints);
    case Kind::Smallest:
      return b.reduce("reduce_min", x[0], node.ints);
    case Kind::ArgMax:
      return make("argmax", x, b.axis(node.ints[0]));
    case Kind::Softmax:
      return b.softmax(x[0], in, out);
    case Kind::ResizeNearest:
    case Kind::ResizeLinear:
      return resize();
    case Kind::Quantize:
    case Kind::Dequantize:
      return convertFloats();
    case Kind::Requantize:
      return b.rescale(x[0], in, double(in.scale) / out.scale, out);
    case Kind::Cast:
    case Kind::Table:
      return make(nameOf(node.kind), x);
    case Kind::Clamp:
      return b.clamp(x[0], stored(node.bounds.low), stored(node.bounds.high));
    default:
      return node.kind >= Kind::Add ? elementwise() : move();
    }
  }

private:
  Value make(StringRef name, ValueRange operands, ArrayRef<NamedAttribute> attributes = {}) {
    return b.op(name, node.shape, out.element, operands, attributes);
  }
  Value zero(Encoding encoding) { return b.number(double(encoding.zeroPoint), encoding.element); }
  double stored(double real) const { return out.isQuantized() ? double(out.level(real)) : real; }
  Type accumulator() { return out.isFloat() ? out.element : b.getI32Type(); }
  NamedAttribute accumulatorType() { return {"acc_type", TypeAttr::get(accumulator())}; }
  NamedAttribute pads() {
    const Geometry &w = node.window;
    return b.list("pad", {w.low[0], w.high[0], w.low[1], w.high[1]});
  }

  Value weighted() {
    bool isMatrix = node.kind == Kind::FullyConnected;
    Value input =
        isMatrix ? b.reshape(x[0], {1, node.shape[0], 1, node.inputs[0]->shape[1]}) : x[0];
    const Node &weight = *node.inputs[1];
    Ints filter = weight.shape, shape = node.shape;
    if (isMatrix) {
      filter = {filter[0], 1, 1, filter[1]};
      shape = {1, shape[0], 1, shape[1]};
    }
    if (int64_t channels = node.inputs[0]->shape.back(); node.kind == Kind::Depthwise)
      filter = {filter[1], filter[2], channels, filter[3] / channels};
    Value operands[] = {input, b.constant(weight.data.reshaped(filter)), x[2], zero(in),
                        zero(weight.encoding)};
    Value result = b.op(node.kind == Kind::Depthwise ? "depthwise_conv2d" : "conv2d", shape,
                        accumulator(), operands,
                        {pads(), b.list("stride", node.window.strides),
                         b.list("dilation", node.window.dilations), accumulatorType()});
    std::vector<double> units;
    for (float scale : weight.channelScales.empty() ? ArrayRef(weight.encoding.scale)
                                                    : ArrayRef(weight.channelScales))
      units.push_back(double(in.scale) * scale);
    result = out.isFloat() ? result : b.narrow(result, units, out);
    return isMatrix ? b.reshape(result, node.shape) : result;
  }

  Value pool() {
    SmallVector<NamedAttribute> window{b.list("kernel", node.window.kernel),
                                       b.list("stride", node.window.strides), pads()};
    if (node.kind == Kind::MaxPool)
      return make("max_pool2d", x, window);
    window.push_back(accumulatorType());
    return make("avg_pool2d", {x[0], zero(in), zero(out)}, window);
  }

  /// A pixel `o` of the result lies at `(o * step + offset) / unit` in the input.
  Value resize() {
    Ints scale, offsets, borders;
    for (size_t i = 1; i <= 2; ++i) {
      int64_t from = node.inputs[0]->shape[i], to = node.shape[i],
              corner = node.grid == Grid::Corners;
      int64_t unit = 2 * (to - corner), step = 2 * (from - corner);
      int64_t offset = node.grid == Grid::HalfPixel ? (step - unit) / 2 : 0;
      int64_t divisor = std::gcd(std::gcd(unit, step), offset);
      scale.append({unit / divisor, step / divisor});
      offsets.push_back(offset / divisor);
      borders.push_back(((to - 1) * step + offset - (from - 1) * unit) / divisor);
    }
    bool isLinear = node.kind == Kind::ResizeLinear, hasSums = isLinear && out.isQuantized();
    auto mode = tosa::ResizeModeAttr::get(
        b.getContext(), isLinear ? tosa::ResizeMode::BILINEAR : tosa::ResizeMode::NEAREST_NEIGHBOR);
    Value operands[] = {x[0], b.shape(scale), b.shape(offsets), b.shape(borders)};
    Value result = b.op("resize", node.shape, hasSums ? accumulator() : out.element, operands,
                        NamedAttribute("mode", mode));
    return hasSums ? b.rescale(result, {accumulator()}, 1.0 / double(scale[0] * scale[2]),
                               {out.element})
                   : result;
  }

  Value convertFloats() {
    Type f32 = b.getF32Type();
    if (node.kind == Kind::Dequantize) {
      Value levels = make("cast", b.widen(x[0], in));
      return b.elementwise("mul", {levels, b.number(in.scale, f32, node.rank())});
    }
    Value steps = b.elementwise("mul", {x[0], b.number(1.0 / out.scale, f32, node.rank())});
    // A product with the reciprocal may miss a quotient that lies halfway.
    auto number = [&](double value) { return b.number(value, f32, node.rank()); };
    Value halfway = b.elementwise("add", {b.elementwise("floor", steps), number(0.5)});
    Value isHalfway = b.elementwise(
        "equal", {b.elementwise("mul", {halfway, number(out.scale)}), x[0]}, b.getI1Type());
    steps = b.elementwise("select", {isHalfway, halfway, steps});
    steps = b.clamp(steps, -256, 256, /*keepsNan=*/false);
    return b.narrow(b.elementwise("cast", steps, b.getI32Type()), out.scale, out);
  }

  Value move() {
    const Ints &from = node.inputs[0]->shape;
    Ints amounts;
    switch (node.kind) {
    case Kind::Transpose:
      return make(
          "transpose", x,
          NamedAttribute("perms", b.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(node.ints))));
    case Kind::Concat:
    case Kind::Reverse:
      return make(nameOf(node.kind), x, b.axis(node.ints[0]));
    case Kind::Slice:
      return make("slice", {x[0], b.shape(node.ints), b.shape(node.shape)});
    case Kind::Pad:
    case Kind::PadWith:
      for (auto [low, before, after] : llvm::zip_equal(node.ints, from, node.shape))
        amounts.append({low, after - before - low});
      return make("pad", {x[0], b.shape(amounts), b.number(stored(node.number), out.element)});
    case Kind::Tile:
      for (auto [before, after] : llvm::zip_equal(from, node.shape))
        amounts.push_back(after / before);
      return make("tile", {x[0], b.shape(amounts)});
    case Kind::Gather: {
      int64_t count = node.inputs[1]->size(), run = node.size() / count;
      Value rows = b.reshape(x[0], {1, node.inputs[0]->size() / run, run});
      rows = b.op("gather", {1, count, run}, out.element, {rows, b.reshape(x[1], {1, count})});
      return b.reshape(rows, node.shape);
    }
    default:
      expect(node.kind == Kind::Reshape, "TOSA has no ", nameOf(node.kind));
      return b.reshape(x[0], node.shape);
    }
  }

  Value elementwise() {
    StringRef name = tosaName(node.kind);
    if (node.kind == Kind::Less || node.kind == Kind::LessEqual)
      return make(name, {x[1], x[0]});
    if (!out.isQuantized() || node.kind == Kind::Select)
      return b.elementwise(name, x, out.element);
    Encoding other = node.inputs[1]->encoding;
    bool isSum = node.kind == Kind::Add || node.kind == Kind::Sub;
    double unit = isSum ? 2 * std::max(in.scale, other.scale) / kHeadroomOfSums
                        : double(in.scale) * (node.kind == Kind::Mul ? other.scale : 1);
    Value lhs = b.widen(x[0], in, isSum ? in.scale / unit : 1);
    Value rhs = b.widen(x[1], other, isSum ? other.scale / unit : 1);
    return b.narrow(b.elementwise(name, {lhs, rhs}), unit, out);
  }

  TosaBuilder &b;
  const Node &node;
  ValueRange x;
  Encoding in, out;
};

void validate(ModuleOp module) {
  std::string complaint;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    SmallVector<StringRef> nodes = tin::nodeNames(diagnostic.getLocation());
    if (complaint.empty())
      complaint =
          (nodes.empty() ? "" : sentence("node '", nodes.front(), "': ")) + diagnostic.str();
  });
  PassManager passes(module.getContext());
  tosa::TosaAttachTargetOptions target;
  target.profiles = {"pro_int", "pro_fp"};
  passes.addPass(tosa::createTosaAttachTarget(target));
  passes.addPass(tosa::createTosaValidation({.strictOpSpecAlignment = true}));
  bool isValid = succeeded(passes.run(module));
  expect(isValid, "TOSA 1.0 at the level 8K cannot hold the model: ", complaint);
  // MLIR prints its empty list of extensions in a form that it cannot parse.
  module->removeAttr("tosa.target_env");
}

} // namespace

OwningOpRef<ModuleOp> convertToTosa(const Graph &graph, MLIRContext &context) {
  context.loadDialect<tosa::TosaDialect>();
  TosaBuilder b(UnknownLoc::get(&context), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  auto typesOf = [&](ArrayRef<Port> ports) {
    return llvm::map_to_vector(ports, [&](const Port &port) -> Type {
      return RankedTensorType::get(port.node->shape, b.storage(port.node->encoding.element));
    });
  };
  b.setInsertionPointToEnd(module->getBody());
  auto function = func::FuncOp::create(
      b, "main", b.getFunctionType(typesOf(graph.inputs), typesOf(graph.outputs)));
  b.setInsertionPointToEnd(function.addEntryBlock());
  DenseMap<const Node *, Value> values;
  for (auto [i, port] : llvm::enumerate(graph.inputs)) {
    function.setArgAttr(i, tin::TinDialect::kNameAttr, b.getStringAttr(port.name));
    values[port.node] = function.getArgument(i);
  }
  for (const Node &node : graph.nodes) {
    b.setLoc(node.location ? Location(node.location) : b.getUnknownLoc());
    auto operands = llvm::map_to_vector(node.inputs, [&](const Node *x) { return values[x]; });
    if (node.kind != Kind::Input)
      values[&node] =
          node.isConstant() ? b.constant(node.data) : Converter(b, node, operands).run();
  }
  SmallVector<Value> results;
  for (auto [i, port] : llvm::enumerate(graph.outputs)) {
    function.setResultAttr(i, tin::TinDialect::kNameAttr, b.getStringAttr(port.name));
    results.push_back(values[port.node]);
  }
  func::ReturnOp::create(b, results);
  for (auto unused : llvm::make_early_inc_range(function.getOps<tosa::ConstOp>()))
    if (unused->use_empty())
      unused.erase();
  validate(*module);
  return module;
}

} // namespace tinsmith::npu
