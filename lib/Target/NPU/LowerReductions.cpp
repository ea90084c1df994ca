// Convolutions, matmuls, pools and the other ops that combine many elements into one.
#include "Lowering.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

/// A window over one axis is over an image of one row.
Geometry geometryOf(const Window &window, const Capabilities &npu) {
  expect(window.size() <= 2 && window.channelsLast, npu.name, " has no window over ", window.size(),
         " axes");
  auto two = [](Ints values, int64_t neutral) {
    values.insert(values.begin(), 2 - values.size(), neutral);
    return values;
  };
  return {two(window.kernel, 1), two(window.strides, 1), two(window.dilations, 1),
          two(Ints(*constantShape(window.padsLow)), 0),
          two(Ints(*constantShape(window.padsHigh)), 0)};
}

Ints asImage(ArrayRef<int64_t> given) {
  Ints shape(given);
  shape.insert(shape.begin() + 1, 4 - shape.size(), 1);
  return shape;
}

bool averagesWholeImage(Tensor x, const Geometry &window, const Ints &size, bool countsPads) {
  return llvm::all_of(llvm::seq<size_t>(2), [&](size_t i) {
    int64_t extent = x.extent(int64_t(1 + i)), inside = 0, counted = 0;
    for (int64_t tap = 0; tap < window.kernel[i]; ++tap) {
      int64_t position = tap * window.dilations[i] - window.low[i];
      inside += position >= 0 && position < extent;
      counted += position < extent + window.high[i];
    }
    return size[i] == 1 && inside == extent && (!countsPads || counted == inside);
  });
}

/// The dequantize that a constant is moved from, or null.
DequantizeOp dequantizeBehind(Value value) {
  Operation *op = value.getDefiningOp();
  while (isView(op) || isa<PadOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return dyn_cast<DequantizeOp>(op);
}

/// The scale of each element of such a constant. A pad has the fill instead.
std::optional<Array> scalesOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return evaluateConstant(dequantize.getScale());
  SmallVector<Array> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Array> array = operands.empty() ? scalesOf(operand) : evaluateConstant(operand);
    if (!array)
      return std::nullopt;
    operands.push_back(*array);
  }
  return evaluate(op, operands);
}

/// From `[outputs, inputs, taps...]` or `[inputs, outputs]`, to f32 in the order of a `Filter`.
Array inFilterOrder(const Array &weight, bool isConv) {
  ArrayRef<int64_t> shape = weight.shape();
  int64_t outputs = shape[!isConv], inputs = shape[isConv],
          taps = weight.size() / (outputs * inputs);
  int64_t width = isConv ? shape.back() : 1;
  Array result({outputs, taps / width, width, inputs},
               Float32Type::get(weight.type().getContext()));
  const float *floats = weight.elementType().isF32() ? weight.values<float>().data() : nullptr;
  float *to = result.mutableValues<float>().data();
  for (int64_t o = 0; o < outputs; ++o)
    for (int64_t tap = 0; tap < taps; ++tap)
      for (int64_t i = 0; i < inputs; ++i) {
        int64_t position = isConv ? (o * inputs + i) * taps + tap : i * outputs + o;
        *to++ = floats ? floats[position] : float(weight.getFloat(position));
      }
  return result;
}

/// Turns a filter of floats back into the bytes that they were dequantized from.
void restoreBytes(Filter &filter, Value weight, bool isConv) {
  DequantizeOp source = dequantizeBehind(weight);
  std::optional<Array> found =
      source && holdsInt8(source.getInput()) ? scalesOf(weight) : std::nullopt;
  expect(found.has_value(), "its weights are not quantized to eight bits");
  Array scales = inFilterOrder(*found, isConv);
  int64_t each = scales.size() / filter.outputs();
  std::vector<int16_t> levels;
  for (int64_t o = 0; o < filter.outputs(); ++o) {
    ArrayRef<float> row = scales.values<float>().slice(o * each, each);
    float scale = *llvm::max_element(row);
    expect(llvm::all_of(row, [&](float one) { return one == scale || one == 0; }) &&
               std::isfinite(scale),
           "its weights need one positive scale for each output channel");
    filter.scales.push_back(scale > 0 ? scale : 1);
    for (float real : filter.values.values<float>().slice(o * each, each))
      levels.push_back(
          int16_t(std::clamp(std::nearbyint(real / filter.scales.back()), -999.F, 999.F)));
  }
  if (llvm::all_equal(filter.scales))
    filter.scales.resize(1);
  auto fit = [&] {
    return llvm::all_of(levels, [&](int64_t x) { return llvm::isInt<8>(x + filter.zeroPoint); });
  };
  if (std::optional<Encoding> encoding = encodingOf(source); encoding && !fit())
    filter.zeroPoint = encoding->zeroPoint - encoding->lowest() - 128;
  expect(fit(), "its weights have both a zero point and a scale for each channel; quantize the "
                "float model for this target");
  filter.values = Array(filter.values.shape(), IntegerType::get(weight.getContext(), 8));
  for (auto [byte, level] : llvm::zip_equal(filter.values.mutableValues<int8_t>(), levels))
    byte = int8_t(level + filter.zeroPoint);
}

} // namespace

Filter Lowering::filterOf(Operation *op, ArrayRef<double> offsets) {
  auto conv = dyn_cast<ConvOp>(op);
  Value weight = op->getOperand(1), bias = conv ? conv.getBias() : nullptr;
  auto known = [&](Value value) {
    std::optional<Array> array = isConstant(value) ? evaluateConstant(value) : std::nullopt;
    expect(array.has_value(), "its weights are computed at run time");
    return *array;
  };
  Filter filter{inFilterOrder(known(weight), bool(conv))};
  filter.bias = bias ? numbersOf(known(bias)) : std::vector<double>(filter.outputs());
  for (size_t o = 0; o < filter.bias.size() && !offsets.empty(); ++o)
    filter.bias[o] += offsets[o % offsets.size()];
  if (isInIntegers) {
    restoreBytes(filter, weight, bool(conv));
    return filter;
  }
  // TFLite can keep bytes with a scale for each channel, and dequantize them when it loads.
  DequantizeOp source = dequantizeBehind(weight);
  std::optional<Array> scales = source ? compactConstant(source.getScale()) : std::nullopt;
  if (b.npu.family == Family::Tflite && source == weight.getDefiningOp() && scales &&
      elementTypeOf(source.getInput()).isSignlessInteger(8) &&
      uniformValue(source.getZeroPoint()) == 0 && scales->size() == filter.outputs() &&
      scales->shape()[!conv] == filter.outputs())
    restoreBytes(filter, weight, bool(conv));
  return filter;
}

Tensor Lowering::contraction(Operation *op, ArrayRef<double> offsets, Encoding out) {
  expect(isFloat(op->getResult(0)), b.npu.name, " has no ", op->getName().stripDialect(),
         " of integers without scales; export the model in QDQ form");
  Ints shape = extentsOf(op->getResult(0));
  Tensor x = operand(op->getOperand(0), out);
  if (auto conv = dyn_cast<ConvOp>(op)) {
    Geometry window = geometryOf(conv.getWindow(), b.npu);
    Ints image = asImage(shape);
    Ints size{image[1], image[2]};
    x = b.reshape(x, asImage(x.shape()));
    // Only an interpreter takes weights that are computed.
    if (isInIntegers || b.npu.family != Family::Tflite || !offsets.empty() ||
        llvm::all_of(op->getOperands().drop_front(), isConstant))
      return b.reshape(b.conv(x, filterOf(op, offsets), window, size, out), shape);
    Tensor weights = operand(conv.getWeight(), out);
    weights = b.reshape(weights, {image[3], weights.extent(1), window.kernel[0], window.kernel[1]});
    Tensor sums = b.conv(x, weights, window, size);
    if (Value bias = conv.getBias())
      sums = b.binary(Kind::Add, sums, b.reshape(operand(bias, out), {1, 1, 1, image[3]}), out);
    return b.reshape(sums, shape);
  }
  Value rhs = op->getOperand(1);
  if (isConstant(rhs) && rankOf(rhs) == 2)
    return b.fullyConnected(x, filterOf(op, offsets), out);
  return b.matmul(x, operand(rhs, out), out);
}

Tensor Lowering::pool(PoolOp op, Encoding out) {
  Geometry window = geometryOf(op.getWindow(), b.npu);
  Tensor x = operand(op.getInput(), out);
  x = b.reshape(x, asImage(x.shape()));
  Ints image = asImage(extentsOf(op)), size{image[1], image[2]};
  Tensor result = op.getKind() == ReduceKind::Max   ? b.convert(b.maxPool(x, window, size), out)
                  : op.getKind() == ReduceKind::Sum ? b.sumPool(x, window, size, 1, out)
                  : averagesWholeImage(x, window, size, op.getCountPadding())
                      ? b.reduce(Kind::Mean, x, {1, 2}, out)
                      : b.averagePool(x, window, size, op.getCountPadding(), out);
  return b.reshape(result, extentsOf(op));
}

Tensor Lowering::layerNorm(LayerNormOp op, Encoding out) {
  expect(b.has(Kind::LayerNorm, out), b.npu.name, " has no layer_norm");
  std::optional<Array> bias =
      isConstant(op.getBias()) ? evaluateConstant(op.getBias()) : std::nullopt;
  expect(bias.has_value(), "its bias is computed at run time");
  Tensor x = operand(op.getInput(), out), scale = operand(op.getScale(), out);
  Ints rows(x.shape().take_front(op.getAxis()));
  if (rows.size() >= kHighestRank)
    rows = {llvm::product_of(rows)};
  rows.push_back(scale.size());
  Tensor y = b.create<ops::LayerNormOp>(
      rows, out, b.reshape(x, rows), b.reshape(scale, scale.size()),
      b.encode(bias->reshaped(scale.size()), b.floats()), op.getEpsilon().convertToDouble());
  return b.reshape(y, x.shape());
}

Tensor Lowering::reduction(Operation *op, Encoding out) {
  auto input = [&] { return operand(op->getOperand(0), out); };
  return llvm::TypeSwitch<Operation *, Tensor>(op)
      .Case<ConvOp, MatMulOp>([&](Operation *) { return contraction(op, {}, out); })
      .Case([&](PoolOp window) { return pool(window, out); })
      .Case([&](ReduceOp reduce) {
        return b.reduce(kindOf(reduce.getKind()), input(), reduce.getAxes(), out);
      })
      .Case([&](LayerNormOp norm) { return layerNorm(norm, out); })
      .Case([&](SoftmaxOp softmax) {
        return b.softmax(input(), int64_t(softmax.getAxis()), softmax.getLog(), out);
      })
      .Case([&](ScanOp scan) {
        expect(scan.getKind() == ReduceKind::Sum, b.npu.name, " has no cumulative product");
        return b.cumulativeSum(input(), int64_t(scan.getAxis()), scan.getExclusive(),
                               scan.getReverse());
      })
      .Case([&](ArgReduceOp choice) {
        Kind kind = choice.getKind() == ReduceKind::Max ? Kind::ArgMax : Kind::ArgMin;
        Tensor x = read(choice.getInput());
        auto axis = int64_t(choice.getAxis());
        int64_t extent = x.extent(axis);
        if (choice.getLast())
          x = b.sliceAxis(x, axis, extent - 1, extent, -1);
        Tensor index = b.reshape(b.argReduce(kind, x, axis), extentsOf(choice));
        if (choice.getLast())
          index = b.binary(Kind::Sub, b.number(double(extent - 1), index), index, b.plain(32));
        return castTo(index, out);
      })
      .Default(Tensor());
}

} // namespace tinsmith::npu
