// Converts the npu dialect to upstream's TOSA dialect, where every change of scale is an op of its
// own.
#include "TosaBuilder.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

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
  Converter(TosaBuilder &b, Operation *op, ValueRange x)
      : b(b), op(op), kind(kindOf(op)), input(op->getOperand(0)), result(op->getResult(0)), x(x),
        in(input.encoding()), out(result.encoding()) {}

  Value run() {
    switch (kind) {
    case Kind::Conv:
    case Kind::Depthwise:
    case Kind::FullyConnected:
      return weighted();
    case Kind::MatMul: {
      Encoding other = second().encoding();
      Value sums =
          b.op("matmul", result.shape(), accumulator(), {x[0], x[1], zero(in), zero(other)});
      return out.isFloat() ? sums : b.narrow(sums, double(in.scale) * other.scale, out);
    }
    case Kind::MaxPool:
    case Kind::AveragePool:
      return pool();
    case Kind::Mean:
    case Kind::Sum: {
      if (!out.isQuantized())
        return reduce("reduce_sum", x[0]);
      int64_t count = input.size() / result.size();
      expect(count <= 1 << 22, "a sum of ", count, " bytes could overflow");
      return b.narrow(reduce("reduce_sum", b.widen(x[0], in)),
                      double(in.scale) / double(kind == Kind::Mean ? count : 1), out);
    }
    case Kind::Product:
      return reduce("reduce_product", x[0]);
    case Kind::Largest:
      return reduce("reduce_max", x[0]);
    case Kind::Smallest:
      return reduce("reduce_min", x[0]);
    case Kind::ArgMax:
      return make("argmax", x, b.axis(cast<ops::ArgReduceOp>(op).getAxis()));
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
      return make(nameOf(kind), x);
    case Kind::Clamp:
      return b.clamp(x[0], stored(cast<ops::ClampOp>(op).getLow()),
                     stored(cast<ops::ClampOp>(op).getHigh()));
    default:
      return kind >= Kind::Add ? elementwise() : move();
    }
  }

private:
  Value make(StringRef name, ValueRange operands, ArrayRef<NamedAttribute> attributes = {}) {
    return b.op(name, result.shape(), out.element, operands, attributes);
  }
  Tensor second() const { return op->getOperand(1); }
  Value reduce(StringRef name, Value data) {
    return b.reduce(name, data, cast<ops::ReduceOp>(op).getAxes());
  }
  Value zero(Encoding encoding) { return b.number(double(encoding.zeroPoint), encoding.element); }
  double stored(double real) const { return out.isQuantized() ? double(out.level(real)) : real; }
  Type accumulator() { return out.isFloat() ? out.element : b.getI32Type(); }
  NamedAttribute accumulatorType() { return {"acc_type", TypeAttr::get(accumulator())}; }
  NamedAttribute pads() {
    Geometry w = windowOf(op);
    return b.list("pad", {w.low[0], w.high[0], w.low[1], w.high[1]});
  }

  Value weighted() {
    bool isMatrix = kind == Kind::FullyConnected;
    Value image = isMatrix ? b.reshape(x[0], {1, input.extent(0), 1, input.extent(1)}) : x[0];
    Tensor weight = second();
    Ints filter(weight.shape()), shape(result.shape());
    if (isMatrix) {
      filter = {filter[0], 1, 1, filter[1]};
      shape = {1, shape[0], 1, shape[1]};
    }
    if (int64_t channels = input.shape().back(); kind == Kind::Depthwise)
      filter = {filter[1], filter[2], channels, filter[3] / channels};
    Value operands[] = {image, b.constant(weight.data().reshaped(filter), weight), x[2], zero(in),
                        zero(weight.encoding())};
    Value y = b.op(kind == Kind::Depthwise ? "depthwise_conv2d" : "conv2d", shape, accumulator(),
                   operands,
                   {pads(), b.list("stride", windowOf(op).strides),
                    b.list("dilation", windowOf(op).dilations), accumulatorType()});
    std::vector<double> units;
    for (float scale : weight.scales())
      units.push_back(double(in.scale) * scale);
    y = out.isFloat() ? y : b.narrow(y, units, out);
    return isMatrix ? b.reshape(y, result.shape()) : y;
  }

  Value pool() {
    SmallVector<NamedAttribute> window{b.list("kernel", windowOf(op).kernel),
                                       b.list("stride", windowOf(op).strides), pads()};
    if (kind == Kind::MaxPool)
      return make("max_pool2d", x, window);
    window.push_back(accumulatorType());
    return make("avg_pool2d", {x[0], zero(in), zero(out)}, window);
  }

  /// A pixel `o` of the result lies at `(o * step + offset) / unit` in the input.
  Value resize() {
    Grid grid = gridOf(op);
    Ints scale, offsets, borders;
    for (size_t i = 1; i <= 2; ++i) {
      int64_t from = input.shape()[i], to = result.shape()[i], corner = grid == Grid::Corners;
      int64_t unit = 2 * (to - corner), step = 2 * (from - corner);
      int64_t offset = grid == Grid::HalfPixel ? (step - unit) / 2 : 0;
      int64_t divisor = std::gcd(std::gcd(unit, step), offset);
      scale.append({unit / divisor, step / divisor});
      offsets.push_back(offset / divisor);
      borders.push_back(((to - 1) * step + offset - (from - 1) * unit) / divisor);
    }
    bool isLinear = kind == Kind::ResizeLinear, hasSums = isLinear && out.isQuantized();
    auto mode = tosa::ResizeModeAttr::get(
        b.getContext(), isLinear ? tosa::ResizeMode::BILINEAR : tosa::ResizeMode::NEAREST_NEIGHBOR);
    Value operands[] = {x[0], b.shape(scale), b.shape(offsets), b.shape(borders)};
    Value y = b.op("resize", result.shape(), hasSums ? accumulator() : out.element, operands,
                   NamedAttribute("mode", mode));
    return hasSums ? b.rescale(y, {accumulator()}, 1.0 / double(scale[0] * scale[2]), {out.element})
                   : y;
  }

  Value convertFloats() {
    Type f32 = b.getF32Type();
    if (kind == Kind::Dequantize) {
      Value levels = make("cast", b.widen(x[0], in));
      return b.elementwise("mul", {levels, b.number(in.scale, f32, result.rank())});
    }
    Value steps = b.elementwise("mul", {x[0], b.number(1.0 / out.scale, f32, result.rank())});
    // A product with the reciprocal may miss a quotient that lies halfway.
    auto number = [&](double value) { return b.number(value, f32, result.rank()); };
    Value halfway = b.elementwise("add", {b.elementwise("floor", steps), number(0.5)});
    Value isHalfway = b.elementwise(
        "equal", {b.elementwise("mul", {halfway, number(out.scale)}), x[0]}, b.getI1Type());
    steps = b.elementwise("select", {isHalfway, halfway, steps});
    steps = b.clamp(steps, -256, 256, /*keepsNan=*/false);
    return b.narrow(b.elementwise("cast", steps, b.getI32Type()), out.scale, out);
  }

  Value move() {
    ArrayRef<int64_t> from = input.shape();
    Ints amounts;
    switch (kind) {
    case Kind::Transpose:
      return make("transpose", x,
                  NamedAttribute("perms", b.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(
                                              cast<ops::TransposeOp>(op).getPermutation()))));
    case Kind::Concat:
    case Kind::Reverse:
      return make(nameOf(kind), x, b.axis(op->getAttrOfType<IntegerAttr>("axis").getInt()));
    case Kind::Slice:
      return make("slice",
                  {x[0], b.shape(cast<ops::SliceOp>(op).getStarts()), b.shape(result.shape())});
    case Kind::Pad:
    case Kind::PadWith: {
      auto pad = cast<ops::PadOp>(op);
      for (auto [low, high] : llvm::zip_equal(pad.getLow(), pad.getHigh()))
        amounts.append({low, high});
      return make("pad", {x[0], b.shape(amounts), b.number(stored(pad.getFill()), out.element)});
    }
    case Kind::Tile:
      for (auto [before, after] : llvm::zip_equal(from, result.shape()))
        amounts.push_back(after / before);
      return make("tile", {x[0], b.shape(amounts)});
    case Kind::Gather: {
      int64_t count = second().size(), run = result.size() / count;
      Value rows = b.reshape(x[0], {1, input.size() / run, run});
      rows = b.op("gather", {1, count, run}, out.element, {rows, b.reshape(x[1], {1, count})});
      return b.reshape(rows, result.shape());
    }
    default:
      expect(kind == Kind::Reshape, "TOSA has no ", nameOf(kind));
      return b.reshape(x[0], result.shape());
    }
  }

  Value elementwise() {
    StringRef name = tosaName(kind);
    if (kind == Kind::Less || kind == Kind::LessEqual)
      return make(name, {x[1], x[0]});
    if (!out.isQuantized() || kind == Kind::Select)
      return b.elementwise(name, x, out.element);
    Encoding other = second().encoding();
    bool isSum = kind == Kind::Add || kind == Kind::Sub;
    double unit = isSum ? 2 * std::max(in.scale, other.scale) / kHeadroomOfSums
                        : double(in.scale) * (kind == Kind::Mul ? other.scale : 1);
    Value lhs = b.widen(x[0], in, isSum ? in.scale / unit : 1);
    Value rhs = b.widen(x[1], other, isSum ? other.scale / unit : 1);
    return b.narrow(b.elementwise(name, {lhs, rhs}), unit, out);
  }

  TosaBuilder &b;
  Operation *op;
  Kind kind;
  Tensor input, result;
  /// The operands, in TOSA.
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

OwningOpRef<ModuleOp> convertToTosa(ops::GraphOp graph) {
  expect(targetOf(graph).npu.isTosa(), "the graph is for ", graph.getTarget(),
         "; run npu-legalize with target=tosa");
  expectWritable(graph);
  MLIRContext *context = graph.getContext();
  context->loadDialect<tosa::TosaDialect>();
  TosaBuilder b(UnknownLoc::get(context), context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  auto typesOf = [&](ValueRange ports) {
    return llvm::map_to_vector(ports, [&](Tensor port) -> Type {
      return RankedTensorType::get(port.shape(), b.storage(port.encoding().element));
    });
  };
  b.setInsertionPointToEnd(module->getBody());
  auto function = func::FuncOp::create(
      b, "main", b.getFunctionType(typesOf(graph.inputValues()), typesOf(graph.outputValues())));
  b.setInsertionPointToEnd(function.addEntryBlock());
  DenseMap<Value, Value> values;
  for (auto [i, port] : llvm::enumerate(graph.inputValues())) {
    function.setArgAttr(i, tin::TinDialect::kNameAttr, b.getStringAttr(graph.inputName(i)));
    values[port] = function.getArgument(i);
  }
  for (Operation &op : graph.getBody()->without_terminator()) {
    b.setLoc(op.getLoc());
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value x) { return values[x]; });
    Tensor y = op.getResult(0);
    values[y] = y.isConstant() ? b.constant(y.data(), y) : Converter(b, &op, operands).run();
  }
  SmallVector<Value> results;
  for (auto [i, port] : llvm::enumerate(graph.outputValues())) {
    function.setResultAttr(i, tin::TinDialect::kNameAttr, b.getStringAttr(graph.outputName(i)));
    results.push_back(values[port]);
  }
  func::ReturnOp::create(b, results);
  for (auto unused : llvm::make_early_inc_range(function.getOps<tosa::ConstOp>()))
    if (unused->use_empty())
      unused.erase();
  validate(*module);
  return module;
}

} // namespace tinsmith::npu
