// Builds ops of upstream's TOSA dialect, whose integers carry no scales.
#include "TosaBuilder.h"

#include "tinsmith/Conversion/Refusal.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {

/// The validator only reads the values of dense attributes, and only needs those of small tensors.
constexpr int64_t kLargestDense = 1 << 12;

Value TosaBuilder::op(StringRef name, ArrayRef<int64_t> shape, Type element, ValueRange operands,
                      ArrayRef<NamedAttribute> attributes) {
  return OpBuilder::create(getLoc(), getStringAttr("tosa." + name), operands,
                           RankedTensorType::get(shape, storage(element)), attributes)
      ->getResult(0);
}

Value TosaBuilder::elementwise(StringRef name, ValueRange operands, Type element) {
  Ints shape = extentsOfTensor(operands.front());
  for (Value operand : operands)
    for (auto [extent, own] : llvm::zip_equal(shape, extentsOfTensor(operand)))
      extent = std::max(extent, own);
  SmallVector<Value> all(operands);
  if (name == "mul")
    all.push_back(number(0, getI8Type()));
  return op(name, shape, element ? element : getElementTypeOrSelf(operands.back()), all);
}

Value TosaBuilder::constant(const Array &data, Value origin) {
  auto type = RankedTensorType::get(data.shape(), storage(data.elementType()));
  ArrayRef<char> bytes(reinterpret_cast<const char *>(data.bytes()), data.byteSize());
  ElementsAttr values;
  if (data.elementType().isInteger(1))
    values = DenseElementsAttr::get(type, data.values<bool>());
  else if (data.size() <= kLargestDense || type.getRank() == 1 || type != data.type())
    values = DenseElementsAttr::getFromRawBuffer(type, bytes);
  else
    values = attributeFor(data, origin);
  return tosa::ConstOp::create(*this, type, values);
}

Value TosaBuilder::number(double value, Type element, int64_t rank) {
  Array data(Ints(rank, 1), element);
  data.setFloat(0, value);
  return constant(data);
}

Value TosaBuilder::shape(ArrayRef<int64_t> values) {
  return tosa::ConstShapeOp::create(*this, tosa::shapeType::get(context, int(values.size())),
                                    getIndexTensorAttr(values));
}

Value TosaBuilder::reshape(Value x, ArrayRef<int64_t> to) {
  return op("reshape", to, getElementTypeOrSelf(x), {x, shape(to)});
}

Value TosaBuilder::reduce(StringRef name, Value x, ArrayRef<int64_t> axes) {
  Ints kept = extentsOfTensor(x);
  for (int64_t along : axes) {
    kept[along] = 1;
    x = op(name, kept, getElementTypeOrSelf(x), x, axis(along));
  }
  return x;
}

Value TosaBuilder::clamp(Value x, double low, double high, bool keepsNan) {
  Type element = getElementTypeOrSelf(x);
  auto bound = [&](double value) -> Attribute {
    if (element.isF32())
      return getF32FloatAttr(float(value));
    return getIntegerAttr(element, int64_t(value));
  };
  using tosa::NanPropagationMode;
  return tosa::ClampOp::create(*this, x.getType(), x, bound(low), bound(high),
                               keepsNan ? NanPropagationMode::PROPAGATE
                                        : NanPropagationMode::IGNORE);
}

Value TosaBuilder::rescale(Value x, Encoding from, ArrayRef<double> factors, Encoding to) {
  auto count = int64_t(factors.size());
  Array multipliers({count}, getI32Type()), shifts({count}, getI8Type());
  for (auto [i, factor] : llvm::enumerate(factors)) {
    // The input must fit in one bit less than the shift.
    expect(factor < 0x1p21, "a scale is more than 2^21 times the next, which TOSA cannot rescale");
    int shift = std::min(30 - std::ilogb(std::max(factor, 0x1p-62)), 62);
    multipliers.setFloat(int64_t(i), std::min(std::round(std::ldexp(factor, shift)), 0x1p31 - 1));
    shifts.setInteger(int64_t(i), shift);
  }
  Value operands[] = {x, constant(multipliers), constant(shifts),
                      number(double(from.zeroPoint), from.element),
                      number(double(to.zeroPoint), to.element)};
  return op(
      "rescale", extentsOfTensor(x), to.element, operands,
      {{"scale32", getBoolAttr(true)},
       {"rounding_mode", tosa::RoundingModeAttr::get(context, tosa::RoundingMode::SINGLE_ROUND)},
       {"per_channel", getBoolAttr(count > 1)},
       {"input_unsigned", getBoolAttr(from.element.isUnsignedInteger())},
       {"output_unsigned", getBoolAttr(to.element.isUnsignedInteger())}});
}

Value TosaBuilder::narrow(Value x, ArrayRef<double> units, Encoding to) {
  return rescale(x, {getI32Type()},
                 llvm::map_to_vector(units, [&](double unit) { return unit / to.scale; }), to);
}

/// Without the extension for int16, a table has eight bits, so each power is looked up in three.
Value TosaBuilder::softmax(Value x, Encoding from, Encoding to) {
  Type i32 = getI32Type(), i8 = getI8Type();
  Ints extents = extentsOfTensor(x);
  auto rank = int64_t(extents.size());
  Value largest = widen(reduce("reduce_max", x, rank - 1), {i8});
  Value below = elementwise("sub", {widen(x, {i8}), largest});
  Value index = rescale(below, {i32}, 1, {i8, 1, 127});
  double one = std::min<int64_t>(INT32_MAX / 2 / extents.back(), 1 << 23);
  Value powers;
  for (int shift : {0, 8, 16}) {
    Array table({256}, i8);
    for (int64_t i = 0; i < 256; ++i)
      table.setInteger(i, ((std::llround(one * std::exp(from.scale * (i - 255))) >> shift) & 255) -
                              128);
    Value part = op("table", extents, i8, {index, constant(table)});
    part = widen(part, {i8, 1, -128}, 1 << shift);
    powers = powers ? elementwise("add", {powers, part}) : part;
  }
  // The quotient counts quarters of a level, so that it can be rounded.
  Value divisor = rescale(reduce("reduce_sum", powers, rank - 1), {i32}, to.scale / 4, {i32});
  divisor = elementwise("maximum", {divisor, number(1, i32, rank)});
  return rescale(elementwise("intdiv", {powers, divisor}), {i32}, 0.25, to);
}

} // namespace tinsmith::npu
