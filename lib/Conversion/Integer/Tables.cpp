// Elementwise functions from int8 to int8, as tables.
#include "tinsmith/Conversion/Integer/Tables.h"

#include "Rules.h"

#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {
namespace {

constexpr int64_t kEntries = 256;
constexpr size_t kMostOps = 64;

/// Copies the ops between one int8 tensor and a result, so that they work on all 256 values.
class Function {
public:
  explicit Function(Location location) : builder(location.getContext()), graph(builder, location) {
    builder.setInsertionPointToEnd(&block);
  }

  /// Null if the op also depends on other data.
  Value copy(Operation *op) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      if (!operands.emplace_back(onEveryByte(operand)))
        return {};
    Operation *made = builder.clone(*op);
    made->setOperands(operands);
    made->getResult(0).setType(tensorType({kEntries}, elementTypeOf(op->getResult(0))));
    isAffine &= isa<QuantizeOp, DequantizeOp, ReluOp, ClampOp>(op);
    return made->getResult(0);
  }

  Value source;
  bool isAffine = true;

private:
  Value onEveryByte(Value value) {
    if (Value known = copies.lookup(value))
      return known;
    Value result = build(value);
    return copies[value] = result;
  }

  Value build(Value value) {
    Type element = elementTypeOf(value);
    if (std::optional<double> number = uniformValue(value); number && !element.isInteger(64))
      return graph.broadcast(graph.scalar(*number, element), {kEntries});
    Operation *op = value.getDefiningOp();
    if (holdsInt8(value) && !isa_and_present<LookupOp>(op)) {
      if (std::exchange(source, value))
        return {};
      Array integers({kEntries}, element);
      MutableArrayRef<uint8_t> values = integers.mutableValues<uint8_t>();
      std::iota(values.begin(), values.end(), 0);
      return graph.constant(integers);
    }
    return isa_and_present<ElementwiseOp>(op) && ++visited <= kMostOps ? copy(op) : Value();
  }

  Block block;
  OpBuilder builder;
  GraphBuilder graph;
  DenseMap<Value, Value> copies;
  size_t visited = 0;
};

} // namespace

std::optional<ByteFunction> asByteFunction(QuantizeOp op) {
  if (!holdsInt8(op))
    return std::nullopt;
  Function function(op.getLoc());
  Value results = function.copy(op);
  std::optional<Array> table =
      results && function.source ? evaluateConstant(results) : std::nullopt;
  if (!table)
    return std::nullopt;
  return ByteFunction{function.source, *table, function.isAffine};
}

Value tabulate(GraphBuilder &graph, QuantizeOp op) {
  std::optional<ByteFunction> function = asByteFunction(op);
  if (!function)
    return {};
  if (function->source.getType() == op.getType() &&
      llvm::equal(function->table.values<uint8_t>(), llvm::seq(kEntries)))
    return function->source;
  if (function->isAffine)
    return {};
  return graph.create<LookupOp>(op.getType(), function->source, function->table.values<int8_t>());
}

} // namespace tinsmith::integer
