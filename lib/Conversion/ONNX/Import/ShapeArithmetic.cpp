// Runs tin ops on small tensors of dimension expressions.
#include "ShapeArithmetic.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

constexpr int64_t kMostElements = 64;
/// Expressions can double with each op, and no real shape is this long.
constexpr size_t kLongestExpression = 1000;
constexpr int64_t kLargestDenominator = 1 << 20;

using Element = std::optional<Fraction>;
using Index = SmallVector<int64_t>;

bool isFloat(Value value) { return isa<FloatType>(elementTypeOf(value)); }

bool isShapeLike(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.hasStaticShape() || type.getNumElements() > kMostElements)
    return false;
  Type element = type.getElementType();
  return element.isSignlessInteger(64) || element.isSignlessInteger(32) || element.isInteger(1) ||
         element.isF32() || element.isF64();
}

ArrayRef<int64_t> sizesOf(Value value) { return cast<ShapedType>(value.getType()).getShape(); }

std::optional<SymbolicTensor> fromArray(const Array &array) {
  SymbolicTensor tensor;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (!isa<FloatType>(array.elementType())) {
      tensor.elements.push_back({array.getInteger(i)});
      continue;
    }
    double scaled = array.getFloat(i);
    int64_t denominator = 1;
    for (; scaled != std::floor(scaled) && denominator < 1024; denominator *= 2)
      scaled *= 2;
    if (scaled != std::floor(scaled) || std::abs(scaled) >= SymbolicTensor::kExactInFloat)
      return std::nullopt;
    tensor.elements.push_back({int64_t(scaled), denominator});
  }
  return tensor;
}

/// Computes the elements of one op's result.
class Evaluator {
public:
  Evaluator(const Facts &facts, Operation *op, ArrayRef<SymbolicTensor> operands)
      : facts(facts), op(op), operands(operands) {}

  Element at(int64_t position) const {
    Index index = delinearize(position, computeStrides(sizesOf(op->getResult(0))));
    return llvm::TypeSwitch<Operation *, Element>(op)
        .Case([&](ExtentsOp extents) { return Fraction{extents.getValues()[position]}; })
        .Case([&](IotaOp iota) { return Fraction{index[iota.getAxis()]}; })
        .Case([&](ReshapeOp) { return operands[0].elements[position]; })
        .Case<BroadcastOp, TileOp>([&](auto) { return repeated(index); })
        .Case([&](TransposeOp transpose) {
          Index inverse = invertPermutationVector(transpose.getPermutation());
          return read(0, applyPermutation(index, inverse));
        })
        .Case([&](SliceOp slice) { return sliced(slice, index); })
        .Case([&](ConcatOp concat) { return joined(concat.getAxis(), index); })
        .Case([&](GatherOp gather) { return gathered(gather.getAxis(), index); })
        .Case([&](ReduceOp reduce) { return reduced(reduce, index); })
        .Default([&](Operation *) -> Element {
          if (!isa<ElementwiseOp>(op))
            return std::nullopt;
          auto x = llvm::map_to_vector(
              operands, [&](const SymbolicTensor &operand) { return operand.elements[position]; });
          return isFloat(op->getOperand(0)) ? onFloats(x) : onIntegers(x);
        });
  }

private:
  Element read(size_t operand, ArrayRef<int64_t> index) const {
    ArrayRef<int64_t> sizes = sizesOf(op->getOperand(operand));
    if (!llvm::all_of_zip(index, sizes, [](int64_t i, int64_t size) { return i >= 0 && i < size; }))
      return std::nullopt;
    return operands[operand].elements[linearize(index, computeStrides(sizes))];
  }

  Element repeated(ArrayRef<int64_t> index) const {
    ArrayRef<int64_t> sizes = sizesOf(op->getOperand(0));
    Index source(index.take_back(sizes.size()));
    for (auto [i, size] : llvm::zip_equal(source, sizes))
      i %= size;
    return read(0, source);
  }

  Element sliced(SliceOp slice, Index index) const {
    for (auto [i, start, step] : llvm::zip_equal(index, slice.getStarts(), slice.getSteps()))
      i = (start + Dim(i) * step).constant().value_or(-1);
    return read(0, index);
  }

  Element joined(int64_t axis, Index index) const {
    size_t part = 0;
    while (index[axis] >= sizesOf(op->getOperand(part))[axis])
      index[axis] -= sizesOf(op->getOperand(part++))[axis];
    return read(part, index);
  }

  Element gathered(int64_t axis, Index index) const {
    size_t rank = sizesOf(op->getOperand(1)).size();
    std::optional<int64_t> i = read(1, ArrayRef(index).slice(axis, rank))->numerator.constant();
    if (!i)
      return std::nullopt;
    index.insert(index.erase(index.begin() + axis, index.begin() + axis + rank),
                 *i < 0 ? *i + sizesOf(op->getOperand(0))[axis] : *i);
    return read(0, index);
  }

  Element reduced(ReduceOp reduce, ArrayRef<int64_t> index) const {
    ReduceKind kind = reduce.getKind();
    if (isFloat(reduce) || kind == ReduceKind::Mean)
      return std::nullopt;
    Index strides = computeStrides(sizesOf(reduce.getInput()));
    Element result;
    for (auto [position, element] : llvm::enumerate(operands[0].elements)) {
      Index target = delinearize(position, strides);
      for (int64_t axis : reduce.getAxes())
        target[axis] = 0;
      if (ArrayRef(target) != index)
        continue;
      const Dim &x = element.numerator;
      if (result && result->numerator.terms().size() > kMostElements)
        return std::nullopt;
      result = {!result                       ? x
                : kind == ReduceKind::Sum     ? result->numerator + x
                : kind == ReduceKind::Product ? result->numerator * x
                : kind == ReduceKind::Max     ? facts.max(result->numerator, x)
                                              : facts.min(result->numerator, x)};
    }
    return result;
  }

  /// Rounds towards zero, for a divisor that is not negative.
  Dim truncatedDiv(const Dim &a, const Dim &b) const {
    return floorDiv(facts.max(a, 0), b) - floorDiv(facts.max(-a, 0), b);
  }

  std::optional<Dim> quotient(const Dim &a, const Dim &b) const {
    if (b == 0 || a == INT64_MIN || b == INT64_MIN)
      return std::nullopt;
    if (facts.nonNegative(b))
      return truncatedDiv(a, b);
    return facts.below(b, 0) ? std::optional(-truncatedDiv(a, -b)) : std::nullopt;
  }

  Dim isBelow(const Dim &a, const Dim &b) const {
    // The difference of two constants may wrap.
    return a.isConstant() && b.isConstant() ? Dim(*a.constant() < *b.constant())
                                            : facts.isBelow(a, b);
  }
  Dim differs(const Dim &a, const Dim &b) const { return isBelow(a, b) + isBelow(b, a); }

  /// Booleans are 0 or 1.
  std::optional<Dim> onBooleans(const Dim &a, const Dim &b) const {
    return llvm::TypeSwitch<Operation *, std::optional<Dim>>(op)
        .Case([&](NotOp) { return 1 - a; })
        .Case([&](AndOp) { return facts.min(a, b); })
        .Case([&](OrOp) { return facts.max(a, b); })
        .Case([&](XorOp) { return differs(a, b); })
        .Case([&](CastOp) { return differs(a, 0); })
        .Case([&](EqualOp) { return 1 - differs(a, b); })
        .Case([&](LessOp) { return isBelow(a, b); })
        .Case([&](LessEqualOp) { return 1 - isBelow(b, a); })
        .Default(std::nullopt);
  }

  std::optional<Dim> onNumbers(const Dim &a, const Dim &b) const {
    return llvm::TypeSwitch<Operation *, std::optional<Dim>>(op)
        .Case([&](CastOp) { return a; })
        .Case([&](NegOp) { return -a; })
        .Case([&](AbsOp) { return facts.max(a, -a); })
        .Case([&](ReluOp) { return facts.max(a, 0); })
        .Case([&](AddOp) { return a + b; })
        .Case([&](SubOp) { return a - b; })
        .Case([&](MulOp) { return a * b; })
        .Case([&](MinOp) { return facts.min(a, b); })
        .Case([&](MaxOp) { return facts.max(a, b); })
        .Case([&](DivOp) { return quotient(a, b); })
        .Case([&](RemOp) {
          std::optional<Dim> whole = quotient(a, b);
          return whole ? std::optional(a - *whole * b) : std::nullopt;
        })
        .Case([&](ModOp) {
          return b != 0 && facts.nonNegative(b) ? std::optional(mod(a, b)) : std::nullopt;
        })
        .Default(std::nullopt);
  }

  Element onIntegers(ArrayRef<Fraction> x) const {
    const Dim &a = x.front().numerator, &b = x.back().numerator;
    if (isa<SelectOp>(op)) {
      if (a.isConstant())
        return x[a == 0 ? 2 : 1];
      return isFloat(op->getResult(0)) ? Element() : Fraction{b + a * (x[1].numerator - b)};
    }
    if (isa<ClampOp>(op))
      return Fraction{facts.min(facts.max(a, x[1].numerator), b)};
    Type type = elementTypeOf(op->getResult(0));
    std::optional<Dim> result = type.isInteger(1) ? onBooleans(a, b) : onNumbers(a, b);
    if (result && result->isConstant() && type.isInteger(32))
      return Fraction{int32_t(*result->constant())};
    return result ? Element({*result}) : std::nullopt;
  }

  /// A float holds a fraction exactly where its denominator is a power of two. Any other has been
  /// rounded, though never across a whole number, so it can still be rounded to one.
  Element onFloats(ArrayRef<Fraction> x) const {
    auto [a, p] = x.front();
    auto [b, q] = x.back();
    Type type = elementTypeOf(op->getResult(0));
    if (isa<FloorOp>(op))
      return Fraction{floorDiv(a, p)};
    if (isa<CeilOp>(op))
      return Fraction{ceilDiv(a, p)};
    if (isa<CastOp>(op) && type.isInteger() && !type.isInteger(1))
      return Fraction{truncatedDiv(a, p)};
    if (!llvm::isPowerOf2_64(p) || !llvm::isPowerOf2_64(q) || type.isInteger(1))
      return std::nullopt;
    if (isa<MulOp>(op))
      return Fraction{a * b, p * q};
    if (isa<DivOp>(op))
      return b.constant() > 0 ? Element({a * q, p * *b.constant()}) : std::nullopt;
    if (!isa<CastOp, NegOp, AddOp, SubOp, MinOp, MaxOp>(op))
      return std::nullopt;
    int64_t common = std::max(p, q);
    return Fraction{*onNumbers(a * (common / p), b * (common / q)), common};
  }

  const Facts &facts;
  Operation *op;
  ArrayRef<SymbolicTensor> operands;
};

bool isSymbolic(const SymbolicTensor &tensor) {
  return llvm::any_of(tensor.elements, [](auto &x) { return !x.numerator.isConstant(); });
}

/// Notes that a float must hold `element`. False where it cannot.
bool passThroughFloat(const Fraction &element, Shape &viaFloat) {
  if (std::optional<int64_t> value = element.numerator.constant())
    return *value > -SymbolicTensor::kExactInFloat && *value < SymbolicTensor::kExactInFloat;
  if (!llvm::is_contained(viaFloat, element.numerator))
    viaFloat.push_back(element.numerator);
  return viaFloat.size() <= kMostElements;
}

} // namespace

std::optional<Shape> SymbolicTensor::integers() const {
  Shape values;
  for (const auto &[numerator, denominator] : elements) {
    if (denominator != 1 && mod(numerator, denominator) != 0)
      return std::nullopt;
    values.push_back(floorDiv(numerator, denominator));
  }
  return values;
}

std::optional<SymbolicTensor> ShapeArithmetic::find(Value value) const {
  if (auto found = known.find(value); found != known.end()) {
    SymbolicTensor tensor = found->second;
    for (Fraction &element : tensor.elements)
      element.numerator = facts.simplify(element.numerator);
    return tensor;
  }
  std::optional<Array> array = isShapeLike(value) ? Array::ofConstant(value) : std::nullopt;
  return array ? fromArray(*array) : std::nullopt;
}

void ShapeArithmetic::forget(Block &block) {
  for (Operation &op : block)
    for (Value result : op.getResults())
      known.erase(result);
}

void ShapeArithmetic::evaluate(Operation *op) {
  if (isa<ConstantOp, OpaqueOp>(op) || isControl(op) || !isShapeLike(op->getResult(0)) ||
      !llvm::all_of(op->getOperands(), isShapeLike))
    return;
  auto found = llvm::map_to_vector(op->getOperands(), [&](Value value) { return find(value); });
  bool hasSymbols = llvm::any_of(found, [](auto &tensor) { return tensor && isSymbolic(*tensor); });

  SymbolicTensor result;
  SmallVector<SymbolicTensor> operands;
  for (auto [value, tensor] : llvm::zip_equal(op->getOperands(), found)) {
    // Only beside a symbol is it worth running the interpreter on a computed constant.
    if (std::optional<Array> array = !tensor && hasSymbols ? evaluateCheaply(value) : std::nullopt)
      tensor = fromArray(*array);
    if (!tensor)
      return;
    for (const Dim &value : tensor->viaFloat)
      if (!passThroughFloat({value}, result.viaFloat))
        return;
    operands.push_back(std::move(*tensor));
  }

  Evaluator evaluator(facts, op, operands);
  Value value = op->getResult(0);
  for (int64_t i = 0; i < ShapedType::getNumElements(sizesOf(value)); ++i) {
    Element element = evaluator.at(i);
    if (!element || element->denominator > kLargestDenominator ||
        element->numerator.str().size() > kLongestExpression ||
        (isFloat(value) && !passThroughFloat(*element, result.viaFloat)))
      return;
    result.elements.push_back(std::move(*element));
  }
  known[value] = std::move(result);
}

} // namespace tinsmith::importer
