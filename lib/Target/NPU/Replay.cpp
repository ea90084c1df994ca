// Spells what an NPU's file computes as tin ops, so that its error can be measured on the CPU.
#include "tinsmith/Target/NPU/Replay.h"

#include "Patterns.h"

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Target/NPU/Layers.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

/// TFLite's tables for int16 have an entry for one level in so many, and interpolate between them.
constexpr double kLevelsPerEntry = 128;

Window windowOf(const Geometry &geometry) {
  return {geometry.kernel,       geometry.strides,       geometry.dilations,
          toShape(geometry.low), toShape(geometry.high), /*channelsLast=*/true};
}

Array realsOf(const Node &constant) {
  Array reals(constant.shape, Float32Type::get(constant.encoding.element.getContext()));
  ArrayRef<float> scales = constant.channelScales;
  int64_t run = scales.empty()
                    ? 1
                    : llvm::product_of(ArrayRef(constant.shape).drop_front(constant.ints[0] + 1));
  for (auto [i, real] : llvm::enumerate(reals.mutableValues<float>()))
    real = float(constant.data.getInteger(int64_t(i)) - constant.encoding.zeroPoint) *
           (scales.empty() ? constant.encoding.scale : scales[i / run % scales.size()]);
  return reals;
}

/// Each node becomes a float op, whose result is rounded to the node's encoding.
class LayerReplay {
public:
  LayerReplay(const Layer &layer, const Encodings &encodings, OpBuilder &builder)
      : layer(layer), encodings(encodings), graph(builder, layer.result.getLoc()) {}

  /// Null for a layer with nodes that are left out here. Those only move data or look it up, so
  /// the layer's own ops say the same.
  Value run() {
    const Value *input = layer.inputs.begin();
    for (const Node &node : layer.nodes) {
      Value source = node.kind == Kind::Input ? *input++ : Value();
      auto operands = llvm::map_to_vector(node.inputs, [&](Node *x) { return reals.lookup(x); });
      if (!node.encoding.isQuantized() || llvm::is_contained(operands, Value()))
        continue;
      if (source)
        reals[&node] = dequantize(source, encodings.atPort(source));
      else if (node.isConstant())
        reals[&node] = graph.constant(realsOf(node));
      else if (Value exact = compute(node, operands))
        reals[&node] = dequantize(quantizeTo(graph, exact, node.encoding), node.encoding);
    }
    Value result = reals.lookup(layer.output);
    return result ? quantizeTo(graph, result, encodings.atPort(layer.result)) : Value();
  }

private:
  Value dequantize(Value levels, Encoding encoding) {
    return dequantizeFrom(graph, levels, encoding, graph.builder.getF32Type());
  }

  Value clamp(Value x, double low, double high) {
    return graph.binary<MinOp>(graph.binary<MaxOp>(x, low), high);
  }

  Value compute(const Node &node, ArrayRef<Value> x) {
    for (auto family : {&LayerReplay::product, &LayerReplay::reduction, &LayerReplay::movement,
                        &LayerReplay::elementwise})
      if (Value result = (this->*family)(node, x))
        return result;
    return {};
  }

  Value product(const Node &node, ArrayRef<Value> x) {
    switch (node.kind) {
    case Kind::Conv:
    case Kind::Depthwise: {
      Value weight =
          graph.transpose(x[1], node.kind == Kind::Conv ? Ints{0, 3, 1, 2} : Ints{3, 0, 1, 2});
      int64_t groups = node.inputs[0]->shape[3] / extentsOf(weight)[1];
      return graph.conv(x[0], weight, x[2], windowOf(node.window), groups);
    }
    case Kind::FullyConnected:
      return graph.binary<AddOp>(graph.matmul(x[0], graph.transpose(x[1], {1, 0})), x[2]);
    case Kind::MatMul:
      return graph.matmul(x[0], x[1]);
    default:
      return {};
    }
  }

  Value reduction(const Node &node, ArrayRef<Value> x) {
    switch (node.kind) {
    case Kind::MaxPool:
    case Kind::AveragePool:
      return graph.pool(node.kind == Kind::MaxPool ? ReduceKind::Max : ReduceKind::Mean, x[0],
                        windowOf(node.window), /*countPadding=*/false, toShape(node.shape));
    case Kind::Mean:
      return graph.reduce(ReduceKind::Mean, x[0], node.ints);
    case Kind::Sum:
      return graph.reduce(ReduceKind::Sum, x[0], node.ints);
    case Kind::Softmax:
    case Kind::LogSoftmax:
      return graph.unary<SoftmaxOp>(x[0], node.rank() - 1, node.kind == Kind::LogSoftmax);
    default:
      return {};
    }
  }

  Value movement(const Node &node, ArrayRef<Value> x) {
    Shape shape = toShape(node.shape);
    switch (node.kind) {
    case Kind::Requantize:
      return x[0];
    case Kind::Reshape: {
      // It keeps the levels, even where it gives them another meaning.
      Value levels = quantizeTo(graph, graph.reshape(x[0], shape), node.inputs[0]->encoding);
      return dequantize(levels, node.encoding);
    }
    case Kind::Transpose:
      return graph.transpose(x[0], node.ints);
    case Kind::Concat:
      return graph.concat(x, node.ints[0]);
    case Kind::Slice:
    case Kind::StridedSlice:
      return graph.slice(x[0], toShape(node.ints), shape,
                         node.kind == Kind::Slice ? Ints(node.rank(), 1) : node.steps);
    case Kind::Tile:
      return graph.broadcast(x[0], shape);
    case Kind::Pad:
    case Kind::PadWith: {
      Shape high;
      for (auto [to, from, low] : llvm::zip_equal(node.shape, node.inputs[0]->shape, node.ints))
        high.push_back(to - from - low);
      return graph.pad(x[0], toShape(node.ints), high, PadMode::Constant,
                       graph.scalar(node.number, graph.builder.getF32Type()));
    }
    default:
      return {};
    }
  }

  Value elementwise(const Node &node, ArrayRef<Value> x) {
    switch (node.kind) {
    case Kind::Clamp:
      return clamp(x[0], node.bounds.low, node.bounds.high);
    case Kind::Add:
      return graph.binary<AddOp>(x[0], x[1]);
    case Kind::Sub:
      return graph.binary<SubOp>(x[0], x[1]);
    case Kind::Mul:
      return graph.binary<MulOp>(x[0], x[1]);
    case Kind::Min:
      return graph.binary<MinOp>(x[0], x[1]);
    case Kind::Max:
      return graph.binary<MaxOp>(x[0], x[1]);
    case Kind::PRelu:
      return graph.select(graph.binary<LessOp>(x[0], 0.0), graph.binary<MulOp>(x[0], x[1]), x[0]);
    case Kind::Tanh:
      return graph.unary<TanhOp>(x[0]);
    case Kind::Sigmoid:
      return graph.unary<SigmoidOp>(x[0]);
    case Kind::Exp:
      return tabulated(node, x[0], [&](Value y) { return graph.unary<ExpOp>(y); });
    case Kind::Log:
      return tabulated(node, x[0], [&](Value y) { return graph.unary<LogOp>(y); });
    case Kind::Rsqrt:
      return tabulated(node, x[0],
                       [&](Value y) { return graph.unary<ReciprocalOp>(graph.unary<SqrtOp>(y)); });
    default:
      return {};
    }
  }

  /// Each entry is moved by half of the error in the middle of the segment that it starts.
  Value tabulated(const Node &node, Value x, function_ref<Value(Value)> function) {
    Encoding out = node.encoding;
    if (out.isByte())
      return function(x);
    double step = kLevelsPerEntry * node.inputs[0]->encoding.scale;
    Value position = graph.binary<DivOp>(x, step), segment = graph.unary<FloorOp>(position);
    auto at = [&](double offset) {
      Value y = function(graph.binary<MulOp>(graph.binary<AddOp>(segment, offset), step));
      return clamp(y, out.real(out.lowest()), out.real(out.highest()));
    };
    auto entry = [&](double offset) {
      Value start = at(offset);
      Value chord = graph.binary<MulOp>(graph.binary<AddOp>(start, at(offset + 1)), 0.5);
      Value gap = graph.binary<SubOp>(chord, at(offset + 0.5));
      return graph.binary<SubOp>(start, graph.binary<MulOp>(gap, 0.5));
    };
    Value first = entry(0), rise = graph.binary<SubOp>(entry(1), first);
    return graph.binary<AddOp>(first,
                               graph.binary<MulOp>(rise, graph.binary<SubOp>(position, segment)));
  }

  const Layer &layer;
  const Encodings &encodings;
  GraphBuilder graph;
  DenseMap<const Node *, Value> reals;
};

} // namespace

void replayLayers(func::FuncOp function, const Target &target) {
  Layers layers(function, target);
  Encodings encodings(function, layers.target);
  OpBuilder builder(function.getContext());
  // Backwards, so that the inputs which a layer remembers are still in use.
  for (Layer &layer : llvm::reverse(layers.all)) {
    if (!layer.output || !layer.result.getDefiningOp<QuantizeOp>())
      continue;
    builder.setInsertionPoint(layer.result.getDefiningOp());
    if (Value result = LayerReplay(layer, encodings, builder).run())
      layer.result.replaceAllUsesWith(result);
  }
  quantization::eraseUnusedOps(function);
}

} // namespace tinsmith::npu
