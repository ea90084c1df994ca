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

Window tinWindowOf(const Geometry &geometry) {
  return {geometry.kernel,       geometry.strides,       geometry.dilations,
          toShape(geometry.low), toShape(geometry.high), /*channelsLast=*/true};
}

/// Of a constant whose levels count in one scale, or in one for each index of an axis.
Array realsOf(Tensor constant, ArrayRef<float> scales, int64_t axis) {
  Array levels = constant.data(), reals(constant.shape(), Float32Type::get(constant.getContext()));
  int64_t run = scales.size() > 1 ? llvm::product_of(constant.shape().drop_front(axis + 1)) : 1;
  int64_t zeroPoint = constant.encoding().zeroPoint;
  for (auto [i, real] : llvm::enumerate(reals.mutableValues<float>()))
    real = float(levels.getInteger(int64_t(i)) - zeroPoint) * scales[i / run % scales.size()];
  return reals;
}

/// Each op becomes a float op, whose result is rounded to its encoding.
class LayerReplay {
public:
  LayerReplay(const Layer &layer, const Encodings &encodings, OpBuilder &builder)
      : layer(layer), encodings(encodings), graph(builder, layer.result.getLoc()) {}

  /// Null for a layer with ops that are left out here. Those only move data or look it up, so
  /// the layer's own ops say the same.
  Value run() {
    for (auto [argument, source] : llvm::zip_first(layer.body->getArguments(), layer.inputs))
      if (Tensor(argument).encoding().isQuantized())
        reals[argument] = dequantize(source, encodings.atPort(source));
    for (Operation &op : layer.body->without_terminator()) {
      Tensor y = op.getResult(0);
      if (!y.encoding().isQuantized())
        continue;
      auto operands =
          llvm::map_to_vector(op.getOperands(), [&](Value x) { return reals.lookup(x); });
      if (isWeighted(&op))
        operands[2] = graph.constant(realsOf(op.getOperand(2), biasScalesOf(&op), 0));
      if (llvm::is_contained(operands, Value()))
        continue;
      if (y.isConstant())
        reals[y] = graph.constant(realsOf(y, y.scales(), y.scaledAxis().value_or(0)));
      else if (Value exact = compute(&op, operands))
        reals[y] = dequantize(quantizeTo(graph, exact, y.encoding()), y.encoding());
    }
    Value result = reals.lookup(layer.body->back().getOperand(0));
    return result ? quantizeTo(graph, result, encodings.atPort(layer.result)) : Value();
  }

private:
  Value dequantize(Value levels, Encoding encoding) {
    return dequantizeFrom(graph, levels, encoding, graph.builder.getF32Type());
  }

  Value clamp(Value x, double low, double high) {
    return graph.binary<MinOp>(graph.binary<MaxOp>(x, low), high);
  }

  Value compute(Operation *op, ArrayRef<Value> x) {
    for (auto family : {&LayerReplay::contraction, &LayerReplay::reduction, &LayerReplay::movement,
                        &LayerReplay::elementwise})
      if (Value result = (this->*family)(op, x))
        return result;
    return {};
  }

  Value contraction(Operation *op, ArrayRef<Value> x) {
    switch (kindOf(op)) {
    case Kind::Conv:
    case Kind::Depthwise: {
      Value weight =
          graph.transpose(x[1], kindOf(op) == Kind::Conv ? Ints{0, 3, 1, 2} : Ints{3, 0, 1, 2});
      int64_t groups = extentsOf(x[0])[3] / extentsOf(weight)[1];
      return graph.conv(x[0], weight, x[2], tinWindowOf(windowOf(op)), groups);
    }
    case Kind::FullyConnected:
      return graph.binary<AddOp>(graph.matmul(x[0], graph.transpose(x[1], {1, 0})), x[2]);
    case Kind::MatMul:
      return graph.matmul(x[0], x[1]);
    default:
      return {};
    }
  }

  Value reduction(Operation *op, ArrayRef<Value> x) {
    switch (kindOf(op)) {
    case Kind::MaxPool:
    case Kind::AveragePool:
      return graph.pool(kindOf(op) == Kind::MaxPool ? ReduceKind::Max : ReduceKind::Mean, x[0],
                        tinWindowOf(windowOf(op)), /*countPadding=*/false,
                        toShape(extentsOf(op->getResult(0))));
    case Kind::Mean:
      return graph.reduce(ReduceKind::Mean, x[0], cast<ops::ReduceOp>(op).getAxes());
    case Kind::Sum:
      return graph.reduce(ReduceKind::Sum, x[0], cast<ops::ReduceOp>(op).getAxes());
    case Kind::Softmax:
    case Kind::LogSoftmax:
      return graph.unary<SoftmaxOp>(x[0], cast<ops::SoftmaxOp>(op).getAxis(),
                                    kindOf(op) == Kind::LogSoftmax);
    default:
      return {};
    }
  }

  Value movement(Operation *op, ArrayRef<Value> x) {
    Shape shape = toShape(extentsOf(op->getResult(0)));
    switch (kindOf(op)) {
    case Kind::Requantize:
      return x[0];
    case Kind::Reshape: {
      // It keeps the levels, even where it gives them another meaning.
      Value levels = quantizeTo(graph, graph.reshape(x[0], shape), dataEncodingOf(op));
      return dequantize(levels, Tensor(op->getResult(0)).encoding());
    }
    case Kind::Transpose:
      return graph.transpose(x[0], cast<ops::TransposeOp>(op).getPermutation());
    case Kind::Concat:
      return graph.concat(x, cast<ops::ConcatOp>(op).getAxis());
    case Kind::Slice:
    case Kind::StridedSlice: {
      auto slice = cast<ops::SliceOp>(op);
      return graph.slice(x[0], toShape(slice.getStarts()), shape, slice.getSteps());
    }
    case Kind::Tile:
      return graph.broadcast(x[0], shape);
    case Kind::Pad:
    case Kind::PadWith: {
      auto pad = cast<ops::PadOp>(op);
      return graph.pad(x[0], toShape(pad.getLow()), toShape(pad.getHigh()), PadMode::Constant,
                       graph.scalar(pad.getFill(), graph.builder.getF32Type()));
    }
    default:
      return {};
    }
  }

  Value elementwise(Operation *op, ArrayRef<Value> x) {
    switch (kindOf(op)) {
    case Kind::Clamp:
      return clamp(x[0], cast<ops::ClampOp>(op).getLow(), cast<ops::ClampOp>(op).getHigh());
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
      return tabulated(op, x[0], [&](Value y) { return graph.unary<ExpOp>(y); });
    case Kind::Log:
      return tabulated(op, x[0], [&](Value y) { return graph.unary<LogOp>(y); });
    case Kind::Rsqrt:
      return tabulated(op, x[0],
                       [&](Value y) { return graph.unary<ReciprocalOp>(graph.unary<SqrtOp>(y)); });
    default:
      return {};
    }
  }

  /// Each entry is moved by half of the error in the middle of the segment that it starts.
  Value tabulated(Operation *op, Value x, function_ref<Value(Value)> function) {
    Encoding out = Tensor(op->getResult(0)).encoding();
    if (out.is8Bit())
      return function(x);
    double step = kLevelsPerEntry * dataEncodingOf(op).scale;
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
  DenseMap<Value, Value> reals;
};

} // namespace

void replayLayers(func::FuncOp function, const Target &target) {
  Layers layers(function, target);
  Encodings encodings(function, layers.target);
  OpBuilder builder(function.getContext());
  // Backwards, so that the inputs which a layer remembers are still in use.
  for (Layer &layer : llvm::reverse(layers.all)) {
    if (!layer.body || !layer.result.getDefiningOp<QuantizeOp>())
      continue;
    builder.setInsertionPoint(layer.result.getDefiningOp());
    if (Value result = LayerReplay(layer, encodings, builder).run())
      layer.result.replaceAllUsesWith(result);
  }
  quantization::eraseUnusedOps(function);
}

} // namespace tinsmith::npu
