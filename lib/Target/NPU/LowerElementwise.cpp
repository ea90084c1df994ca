// Elementwise ops, and the groups of them that are one op to an NPU.
#include "Lowering.h"
#include "Resizes.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

/// The elementwise kinds have the names of their tin ops.
static std::optional<Kind> elementwiseKindOf(Operation *op) {
  std::optional<Kind> kind = symbolizeKind(op->getName().stripDialect());
  return kind >= Kind::Add ? kind : std::nullopt;
}

static bool isDequantizedConstant(Value value) {
  return quantization::beforeViews(value).getDefiningOp<DequantizeOp>() && isConstant(value);
}

/// A sum may start from its bias, and round away an offset that was to keep it off a pole or a
/// step.
static bool isEpsilon(ArrayRef<double> offsets, Value sum) {
  constexpr double kLargestEpsilon = 1e-2;
  return llvm::all_of(offsets, [](double offset) { return std::abs(offset) <= kLargestEpsilon; }) &&
         (poleReads(sum) || decisionReads(sum));
}

/// The input of the resize that gives `value`, and its resamplings. There are none for other ops.
static std::pair<Value, SmallVector<Resampling>> resamplingsBehind(Value value) {
  if (ResizeOp op = asInterpolation(value.getDefiningOp())) {
    expect(staysWhole(op), "it must be decomposed first; run npu-expand-resizes");
    return {op.getInput(), llvm::map_to_vector<1>(resizedAxes(op), [&](int64_t axis) {
              return resamplingAlong(op, axis);
            })};
  }
  if (auto found = asWeightedGathers(value))
    return {found->first, {std::move(found->second)}};
  return {};
}

Tensor Lowering::interpolation(Value result, Encoding out) {
  // Resizes of different axes that follow each other are one.
  Value source = result;
  SmallVector<Resampling> axes;
  auto isTaken = [&](const Resampling &next) {
    return llvm::any_of(axes, [&](const Resampling &one) { return one.axis == next.axis; });
  };
  while (true) {
    auto [input, earlier] = resamplingsBehind(source);
    if (earlier.empty() || llvm::any_of(earlier, isTaken))
      break;
    source = input;
    axes.insert(axes.begin(), std::move_iterator(earlier.begin()),
                std::move_iterator(earlier.end()));
  }
  if (axes.empty())
    return {};
  // Weighted gathers of floats can also be lowered op by op.
  if (!isInIntegers && !result.getDefiningOp<ResizeOp>() &&
      !asLinearResize(b.npu, extentsOf(source), out, axes))
    return {};
  return b.resample(operand(source, out), axes, out);
}

Tensor Lowering::group(Operation *op, Encoding out) {
  Value result = op->getResult(0);
  if (Tensor resized = interpolation(result, out))
    return resized;
  auto root = isa<ReciprocalOp>(op) ? op->getOperand(0).getDefiningOp<SqrtOp>() : nullptr;
  if (root && root->hasOneUse() && !b.flags.isExact)
    return b.unary(Kind::Rsqrt, operand(root.getInput(), out), out);
  auto select = dyn_cast<SelectOp>(op);
  if (Value slopes = select ? slopesOf(select) : nullptr) {
    Tensor x = operand(select.getOnFalse(), out);
    return b.binary(Kind::PRelu, x, compactOperand(slopes, out), out);
  }

  std::optional<Affine> step = asAffine(result, /*chained=*/false);
  if (!step)
    return {};
  Operation *before = step->input.getDefiningOp();
  int64_t last = rankOf(result) - 1;
  if (isa<AddOp>(op) && isa_and_present<ConvOp, MatMulOp>(before) && before->hasOneUse() &&
      (step->axis < 0 || step->axis == last) && isConstant(before->getOperand(1)) &&
      (isa<ConvOp>(before) || rankOf(before->getOperand(1)) == 2) &&
      (isInIntegers || !isEpsilon(step->offsets, result)))
    return contraction(before, step->offsets, out);
  if (!isInIntegers)
    return {};
  // A depthwise convolution is exact to its channels' scales, where a constant of bytes is not.
  Affine run = *asAffine(result, /*chained=*/true);
  if (run.input == step->input && !isa<DivOp>(op) &&
      (run.axis != last || run.axis < 0 || llvm::any_of(op->getOperands(), isDequantizedConstant)))
    return {};
  return affine(run, out);
}

Tensor Lowering::affine(const Affine &run, Encoding out) {
  Ints order = axesFrom(0, run.input);
  if (run.axis >= 0)
    std::rotate(order.begin() + run.axis, order.begin() + run.axis + 1, order.end());
  Tensor x = b.transpose(operand(run.input, out), order);
  return b.transpose(b.affine(x, run.factors, run.offsets, out), invertPermutationVector(order));
}

Tensor Lowering::elementwise(Operation *op, Encoding out) {
  if (!isa<ElementwiseOp>(op))
    return {};
  Value first = op->getOperand(0);
  if (isa<ReluOp>(op))
    return b.clamp(inner(first, out), {.low = 0});
  if (auto gate = dyn_cast<HardSigmoidOp>(op)) {
    std::optional<Affine> before = isInIntegers ? asAffine(first, /*chained=*/true) : std::nullopt;
    Affine line = before.value_or(Affine{first});
    double alpha = gate.getAlpha().convertToDouble();
    if (!before && gate.getBeta().convertToDouble() == 0.5 && b.has(Kind::HardSigmoid, out))
      return b.unary(Kind::HardSigmoid, operand(first, out), out, alpha);
    for (double &factor : line.factors)
      factor *= alpha;
    for (double &offset : line.offsets)
      offset = offset * alpha + gate.getBeta().convertToDouble();
    return b.clamp(affine(line, out), {0, 1});
  }
  if (auto clamp = dyn_cast<ClampOp>(op)) {
    std::optional<Array> low = compactConstant(clamp.getLow()),
                         high = compactConstant(clamp.getHigh());
    // A double does not hold every int64.
    if (low && high && low->size() == 1 && high->size() == 1 && !out.element.isInteger(64)) {
      Bounds bounds{low->getFloat(0), high->getFloat(0)};
      if (out.element.isInteger(32))
        bounds = {bounds.low <= INT32_MIN ? -HUGE_VAL : bounds.low,
                  bounds.high >= INT32_MAX ? HUGE_VAL : bounds.high};
      return b.clamp(inner(first, out), bounds);
    }
  }

  bool selects = !selectedOperands(op).empty() || isa<ClampOp>(op);
  SmallVector<Tensor> x;
  for (Value value : op->getOperands()) {
    bool compares = isa<EqualOp, LessOp, LessEqualOp>(op) && isNarrow(elementTypeOf(value));
    Encoding like = compares ? encodings.inside(value) : out;
    x.push_back(compactOperand(value, like, selects));
    if (compares)
      x.back() = b.convert(unscaled(x.back(), value), b.floats());
  }
  auto lower = [&]() -> Tensor {
    if (isa<ClampOp>(op))
      return b.binary(Kind::Min, b.binary(Kind::Max, x[0], x[1], out), x[2], out);
    if (isa<SelectOp>(op))
      return b.select(x[0], b.convert(x[1], out), b.convert(x[2], out));
    if (isa<IsNanOp>(op))
      return b.unary(Kind::Not, b.binary(Kind::Equal, x[0], x[0], out), out);
    if (isa<XorOp>(op) && out.element.isInteger(1)) {
      Tensor notBoth = b.unary(Kind::Not, b.binary(Kind::And, x[0], x[1], out), out);
      return b.binary(Kind::And, b.binary(Kind::Or, x[0], x[1], out), notBoth, out);
    }
    std::optional<Kind> kind = elementwiseKindOf(op);
    expect(kind.has_value(), b.npu.name, " has no ", op->getName().stripDialect());
    if (x.size() == 2)
      return b.binary(*kind, x[0], x[1], out);
    auto alpha = op->getAttrOfType<FloatAttr>("alpha");
    auto gelu = dyn_cast<GeluOp>(op);
    return b.unary(*kind, x[0], out, alpha ? alpha.getValueAsDouble() : gelu && gelu.getTanh());
  };
  return b.broadcast(lower(), extentsOf(op->getResult(0)));
}

} // namespace tinsmith::npu
