// Reads and writes elements of any type as one of two kinds of number.
#include "Elements.h"

using namespace mlir;

namespace tinsmith::tin::interpreter {

/// The value of every bit pattern of a 16-bit float.
static std::vector<double> tabulate(const llvm::fltSemantics &semantics) {
  std::vector<double> table(1 << 16);
  for (auto [bits, value] : llvm::enumerate(table))
    value = APFloat(semantics, APInt(16, bits)).convertToDouble();
  return table;
}

static ArrayRef<double> valuesOf16Bits(Type type) {
  if (type.isF16()) {
    static const std::vector<double> table = tabulate(APFloat::IEEEhalf());
    return table;
  }
  static const std::vector<double> table = tabulate(APFloat::BFloat());
  return table;
}

void load(const Array &array, int64_t begin, MutableArrayRef<double> numbers) {
  Type type = array.elementType();
  if (type.isF32()) {
    llvm::copy(array.values<float>().slice(begin, numbers.size()), numbers.begin());
  } else if (type.isF64()) {
    llvm::copy(array.values<double>().slice(begin, numbers.size()), numbers.begin());
  } else {
    ArrayRef<double> table = valuesOf16Bits(type);
    llvm::transform(array.values<uint16_t>().slice(begin, numbers.size()), numbers.begin(),
                    [&](uint16_t bits) { return table[bits]; });
  }
}

void load(const Array &array, int64_t begin, MutableArrayRef<Integer> numbers) {
  bool isUnsigned = array.elementType().isUnsignedInteger();
  for (Integer &number : numbers) {
    int64_t value = array.getInteger(begin++);
    number = isUnsigned ? Integer(uint64_t(value)) : Integer(value);
  }
}

void store(Array &array, int64_t begin, ArrayRef<double> numbers) {
  if (array.elementType().isF32())
    llvm::copy(numbers, array.mutableValues<float>().begin() + begin);
  else
    for (double number : numbers)
      array.setFloat(begin++, number);
}

void store(Array &array, int64_t begin, ArrayRef<Integer> numbers) {
  for (Integer number : numbers)
    array.setInteger(begin++, int64_t(number));
}

static bool isSigned(Type type) { return type.isSignlessInteger() && !type.isInteger(1); }

Integer lowestInteger(Type type) { return isSigned(type) ? -highestInteger(type) - 1 : 0; }

Integer highestInteger(Type type) {
  return (Integer(1) << (type.getIntOrFloatBitWidth() - isSigned(type))) - 1;
}

} // namespace tinsmith::tin::interpreter
