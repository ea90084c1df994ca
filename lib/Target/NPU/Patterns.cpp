// Finds constants, scales, and the groups of tin ops that are one op to an NPU.
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Calibration.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

/// A longer expression of constants is computed on the device, like any other.
constexpr int kDeepestConstant = 24;

bool isConstantWithin(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  return op && depth > 0 && !isa<OpaqueOp>(op) &&
         cast<ShapedType>(value.getType()).hasStaticShape() &&
         llvm::all_of(op->getOperands(), [&](Value x) { return isConstantWithin(x, depth - 1); });
}

Array withoutRepeatsAlong(const Array &array, int64_t axis) {
  int64_t extent = array.shape()[axis], outer = llvm::product_of(array.shape().take_front(axis));
  if (extent <= 1 || array.size() == 0)
    return array;
  int64_t run = array.byteSize() / (outer * extent);
  for (int64_t i = 0; i < outer; ++i)
    if (const std::byte *first = array.bytes() + i * extent * run;
        std::memcmp(first, first + run, (extent - 1) * run) != 0)
      return array;
  Array once(with(array.shape(), axis, 1), array.elementType());
  for (int64_t i = 0; i < outer; ++i)
    std::copy_n(array.bytes() + i * extent * run, run, once.mutableBytes() + i * run);
  return once;
}

/// The one axis along which a compact constant varies, or -1 for none.
std::optional<int64_t> onlyAxisOf(const Array &constant) {
  if (constant.size() == 1)
    return -1;
  const int64_t *found = llvm::find(constant.shape(), constant.size());
  return found == constant.shape().end() ? std::nullopt
                                         : std::optional(found - constant.shape().begin());
}

std::optional<Affine> asOneAffineOp(Operation *op) {
  if (!isa_and_present<AddOp, SubOp, MulOp, DivOp>(op) || !isFloat(op->getResult(0)))
    return std::nullopt;
  bool isFirst = isConstant(op->getOperand(0));
  std::optional<Array> constant = compactConstant(op->getOperand(!isFirst));
  std::optional<int64_t> axis = constant ? onlyAxisOf(*constant) : std::nullopt;
  if (!axis || !isFinite(*constant) || (isFirst && isa<DivOp>(op)))
    return std::nullopt;
  Affine affine{op->getOperand(isFirst), *axis};
  std::vector<double> numbers = numbersOf(*constant);
  for (double &number : numbers)
    number = isa<DivOp>(op) ? 1 / number : isa<SubOp>(op) && !isFirst ? -number : number;
  (isa<MulOp, DivOp>(op) ? affine.factors : affine.offsets) = numbers;
  if (isFirst && isa<SubOp>(op))
    affine.factors = {-1};
  return affine;
}

/// Adds one term of a sum to the matrix, or gives false.
bool addTaps(Value term, Value &source, Resampling &resampling) {
  if (auto add = term.getDefiningOp<AddOp>())
    return llvm::all_of(add->getOperands(),
                        [&](Value x) { return x.hasOneUse() && addTaps(x, source, resampling); });
  std::optional<Affine> product = asOneAffineOp(term.getDefiningOp<MulOp>());
  auto gather = (product ? product->input : term).getDefiningOp<GatherOp>();
  if (!gather || rankOf(gather.getIndices()) != 1 || !isConstant(gather.getIndices()) ||
      !gather.getInput().getType().hasStaticShape())
    return false;
  auto axis = int64_t(gather.getAxis());
  if (!source) {
    source = gather.getInput();
    resampling = {axis, extentsOf(source)[axis], extentsOf(gather)[axis]};
    if (resampling.from * resampling.to > kMostResamplingWeights)
      return false;
    resampling.matrix.resize(resampling.from * resampling.to);
  }
  std::optional<Array> indices = evaluateConstant(gather.getIndices());
  Affine weights = product.value_or(Affine());
  if (!indices || source != gather.getInput() || axis != resampling.axis ||
      (weights.axis >= 0 && weights.axis != axis))
    return false;
  for (int64_t o = 0; o < resampling.to; ++o) {
    int64_t index = indices->getInteger(o);
    if (index < 0 || index >= resampling.from)
      return false;
    resampling.matrix[o * resampling.from + index] += weights.factors[o % weights.factors.size()];
  }
  return true;
}

bool isInsideWeightedGathers(Value value) {
  if (isa_and_present<GatherOp, MulOp, AddOp>(value.getDefiningOp()))
    for (Value sum = value; sum.hasOneUse() && isa<MulOp, AddOp>(*sum.user_begin());) {
      Operation *user = *sum.user_begin();
      sum = user->getResult(0);
      if (asWeightedGathers(sum))
        return true;
      if (isa<AddOp>(user))
        break;
    }
  return false;
}

} // namespace

bool isConstant(Value value) { return isConstantWithin(value, kDeepestConstant); }

std::optional<Array> compactConstant(Value value) {
  Value source = beforeBroadcast(value);
  std::optional<Array> array = isConstant(source) ? evaluateConstant(source) : std::nullopt;
  if (!array)
    return std::nullopt;
  Ints shape(rankOf(value) - rankOf(source), 1);
  llvm::append_range(shape, array->shape());
  array = array->reshaped(shape);
  for (int64_t axis = 0; axis < rankOf(value); ++axis)
    array = withoutRepeatsAlong(*array, axis);
  return array;
}

std::vector<double> numbersOf(const Array &array) {
  std::vector<double> numbers(array.size());
  for (auto [i, number] : llvm::enumerate(numbers))
    number = array.getFloat(int64_t(i));
  return numbers;
}

bool isNarrow(Type element) { return element.isInteger(8) || element.isSignlessInteger(16); }

std::optional<Encoding> encodingOf(Operation *op) {
  if (!isa_and_present<QuantizeOp, DequantizeOp>(op))
    return std::nullopt;
  Type element = elementTypeOf(op->getOperand(2));
  std::optional<double> scale = uniformValue(op->getOperand(1));
  std::optional<double> zeroPoint = uniformValue(op->getOperand(2));
  if (!isNarrow(element) || !scale || !zeroPoint || *scale <= 0 || !std::isnormal(float(*scale)))
    return std::nullopt;
  return Encoding{element, float(*scale), int64_t(*zeroPoint)};
}

static Value zeroPointFor(GraphBuilder &graph, Value x, Encoding encoding) {
  return graph.broadcast(graph.scalar(double(encoding.zeroPoint), encoding.element), shapeOf(x));
}

Value quantizeTo(GraphBuilder &graph, Value real, Encoding encoding) {
  Value zero = zeroPointFor(graph, real, encoding), scale = graph.splat(encoding.scale, real);
  Value levels = graph.create<QuantizeOp>(zero.getType(), real, scale, zero);
  std::optional<Array> known = compactConstant(levels);
  return known ? graph.broadcast(graph.constant(*known), shapeOf(real)) : levels;
}

Value dequantizeFrom(GraphBuilder &graph, Value levels, Encoding encoding, Type element) {
  Value scale = graph.broadcast(graph.scalar(encoding.scale, element), shapeOf(levels));
  Value zero = zeroPointFor(graph, levels, encoding);
  return graph.create<DequantizeOp>(scale.getType(), levels, scale, zero);
}

OperandRange selectedOperands(Operation *op) {
  auto kind = isa<PoolOp, ReduceOp>(op) ? op->getAttrOfType<ReduceKindAttr>("kind") : nullptr;
  bool isExtreme = kind && llvm::is_contained({ReduceKind::Max, ReduceKind::Min}, kind.getValue());
  if (isa<ConcatOp, PadOp, MinOp, MaxOp, SelectOp>(op))
    return op->getOperands().drop_front(isa<SelectOp>(op));
  bool picks = isa<GatherOp, GatherElementsOp, ResizeOp>(op) && !asInterpolation(op);
  return op->getOperands().take_front(isView(op) || picks || isExtreme);
}

std::optional<Affine> asAffine(Value value, bool chained) {
  std::optional<Affine> outer = asOneAffineOp(value.getDefiningOp());
  while (outer && chained && outer->input.hasOneUse()) {
    std::optional<Affine> inner = asOneAffineOp(outer->input.getDefiningOp());
    if (!inner || (std::min(inner->axis, outer->axis) >= 0 && inner->axis != outer->axis))
      break;
    Affine both{inner->input, std::max(inner->axis, outer->axis), {}, {}};
    for (int64_t i = 0; i < (both.axis < 0 ? 1 : extentsOf(value)[both.axis]); ++i) {
      auto at = [&](ArrayRef<double> numbers) { return numbers[i % numbers.size()]; };
      both.factors.push_back(at(inner->factors) * at(outer->factors));
      both.offsets.push_back(at(inner->offsets) * at(outer->factors) + at(outer->offsets));
    }
    outer = both;
  }
  return outer;
}

ResizeOp asInterpolation(Operation *op) {
  auto resize = dyn_cast_if_present<ResizeOp>(op);
  return resize && resize.getMode() != Interpolation::Nearest ? resize : nullptr;
}

std::optional<std::pair<Value, Resampling>> asWeightedGathers(Value value) {
  Value source;
  Resampling resampling{};
  if (!value.getDefiningOp<AddOp>() || !isFloat(value) || !addTaps(value, source, resampling))
    return std::nullopt;
  return std::pair(source, std::move(resampling));
}

int64_t repeatCount(GatherOp gather) {
  if (!gather || rankOf(gather.getIndices()) != 1 || !isConstant(gather.getIndices()))
    return 0;
  std::optional<Array> indices = evaluateConstant(gather.getIndices());
  if (!indices)
    return 0;
  return repeatCount(llvm::map_to_vector(llvm::seq(indices->size()),
                                         [&](int64_t i) { return indices->getInteger(i); }),
                     extentsOf(gather.getInput())[gather.getAxis()]);
}

Value slopesOf(SelectOp select) {
  Value x = select.getOnFalse();
  auto less = select.getCondition().getDefiningOp<LessOp>();
  auto product = select.getOnTrue().getDefiningOp<MulOp>();
  if (!less || !product || !isFloat(x) || less.getLhs() != x || uniformValue(less.getRhs()) != 0)
    return {};
  Value other = product.getLhs() == x   ? product.getRhs()
                : product.getRhs() == x ? product.getLhs()
                                        : nullptr;
  return other && isConstant(other) ? other : Value();
}

bool isInsideLayer(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || value.use_empty())
    return false;
  if (isInsideWeightedGathers(value))
    return true;
  if (asInterpolation(op) || asWeightedGathers(value))
    return llvm::all_of(value.getUsers(), [](Operation *user) {
      return asInterpolation(user) ||
             (isa<GatherOp>(user) && isInsideWeightedGathers(user->getResult(0)));
    });
  Operation *user = *value.user_begin();
  if (!value.hasOneUse() || user->getNumResults() != 1)
    return false;
  if (auto select = dyn_cast<SelectOp>(user))
    return slopesOf(select) && value == select.getOnTrue();
  if (isa<ReluOp, ClampOp>(user))
    return isa<MulOp, SubOp>(op);
  if (isa<ReciprocalOp>(user))
    return isa<SqrtOp>(op);
  std::optional<Affine> run = asAffine(user->getResult(0), /*chained=*/true);
  return run && run->input != value;
}

} // namespace tinsmith::npu
