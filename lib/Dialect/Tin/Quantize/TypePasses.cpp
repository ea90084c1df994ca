// The passes between upstream's quantized types and tin's operands.
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"

#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Quantize/Types.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "mlir/Dialect/Quant/IR/Quant.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {

#define GEN_PASS_DEF_LOWERQUANTTYPESPASS
#define GEN_PASS_DEF_RAISEQUANTTYPESPASS
#include "tinsmith/Dialect/Tin/Quantize/Passes.h.inc"

namespace {

quant::QuantizedType quantizedTypeOf(Value value) {
  return quant::QuantizedType::getQuantizedElementType(value.getType());
}

bool canBeLowered(Value value) {
  quant::QuantizedType type = quantizedTypeOf(value);
  return hasKnownShape(value.getType()) &&
         (!type || isa<quant::UniformQuantizedType, quant::UniformQuantizedPerAxisType,
                       quant::UniformQuantizedSubChannelType>(type));
}

/// The same bits as another integer type.
Value reinterpret(GraphBuilder &graph, Value x, Type element) {
  auto cast = x.getDefiningOp<CastOp>();
  if (cast && elementTypeOf(cast.getInput()) == element &&
      element.getIntOrFloatBitWidth() == elementTypeOf(x).getIntOrFloatBitWidth())
    return cast.getInput();
  return graph.cast(x, element);
}

Value lower(Operation *op, quant::QuantizedType operandType) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  Value x = op->getOperand(0);
  quant::QuantizedType resultType = quantizedTypeOf(op->getResult(0));
  if (isa<quant::QuantizeCastOp>(op))
    return quantize(graph, x, resultType);
  if (isa<quant::DequantizeCastOp>(op))
    return dequantize(graph, x, operandType);
  return reinterpret(graph, x,
                     resultType ? storageOf(resultType) : elementTypeOf(op->getResult(0)));
}

struct LowerQuantTypesPass : impl::LowerQuantTypesPassBase<LowerQuantTypesPass> {
  void runOnOperation() override {
    if (failed(lowerQuantTypes(getOperation())))
      signalPassFailure();
  }
};

/// A constant that varies along one axis of the tensor at most.
struct Parameter {
  Array values;
  std::optional<int64_t> axis;
};

std::optional<Parameter> readParameter(Value operand) {
  std::optional<Array> values = evaluateConstant(beforeBroadcast(operand));
  if (!values || values->size() == 0)
    return std::nullopt;
  if (values->size() == 1)
    return Parameter{*values, std::nullopt};
  const int64_t *extent = llvm::find(values->shape(), values->size());
  if (extent == values->shape().end())
    return std::nullopt;
  return Parameter{*values, rankOf(operand) - (values->shape().end() - extent)};
}

/// Of a quantize or a dequantize. Null where no type says the same.
quant::QuantizedType typeOfParameters(Operation *op) {
  std::optional<Parameter> scale = readParameter(op->getOperand(1));
  std::optional<Parameter> zero = readParameter(op->getOperand(2));
  if (!scale || !zero || (scale->axis && zero->axis && scale->axis != zero->axis))
    return {};
  SmallVector<double> scales;
  SmallVector<int64_t> zeros;
  for (int64_t i = 0; i < std::max(scale->values.size(), zero->values.size()); ++i) {
    scales.push_back(scale->values.getFloat(i % scale->values.size()));
    zeros.push_back(zero->values.getInteger(i % zero->values.size()));
  }
  unsigned bits = zero->values.elementType().getIntOrFloatBitWidth();
  if (bits > quant::QuantizedType::MaxStorageBits ||
      !llvm::all_of(scales, [](double value) { return value > 0 && value < HUGE_VAL; }))
    return {};
  bool isSigned = !zero->values.elementType().isUnsignedInteger();
  unsigned flags = isSigned ? quant::QuantizationFlags::Signed : 0;
  Type storage = IntegerType::get(op->getContext(), bits), real = scale->values.elementType();
  int64_t lowest = quant::QuantizedType::getDefaultMinimumForInteger(isSigned, bits);
  int64_t highest = quant::QuantizedType::getDefaultMaximumForInteger(isSigned, bits);
  if (std::optional<int64_t> axis = scale->axis ? scale->axis : zero->axis)
    return quant::UniformQuantizedPerAxisType::get(flags, storage, real, scales, zeros,
                                                   int32_t(*axis), lowest, highest);
  return quant::UniformQuantizedType::get(flags, storage, real, scales[0], zeros[0], lowest,
                                          highest);
}

struct RaiseQuantTypesPass : impl::RaiseQuantTypesPassBase<RaiseQuantTypesPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock())
      return;
    for (Operation &op : getOperation().front())
      if (isa<QuantizeOp, DequantizeOp>(op))
        if (quant::QuantizedType type = typeOfParameters(&op))
          op.getResult(0).replaceAllUsesWith(raise(&op, type));
    eraseUnusedOps(getOperation());
  }

  static Value raise(Operation *op, quant::QuantizedType type) {
    OpBuilder builder(op);
    GraphBuilder graph(builder, op->getLoc());
    Value x = op->getOperand(0), result = op->getResult(0);
    Type typed = tensorType(shapeOf(x), type);
    if (isa<QuantizeOp>(op)) {
      x = quant::QuantizeCastOp::create(builder, op->getLoc(), typed, x);
      x = graph.create<quant::StorageCastOp>(tensorType(shapeOf(x), type.getStorageType()), x);
      return graph.cast(x, elementTypeOf(result));
    }
    x = graph.create<quant::StorageCastOp>(typed, reinterpret(graph, x, type.getStorageType()));
    // Its folder would drop the rounding of a qcast before it.
    return quant::DequantizeCastOp::create(builder, op->getLoc(), result.getType(), x);
  }
};

} // namespace

LogicalResult lowerQuantTypes(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return success();
  Block &body = function.front();
  // A value loses its type when it is replaced, and its users still need it.
  SmallVector<std::pair<Operation *, quant::QuantizedType>> casts;
  for (Operation &op : body) {
    if (!isa_and_present<quant::QuantDialect>(op.getDialect()))
      continue;
    if (!canBeLowered(op.getOperand(0)) || !canBeLowered(op.getResult(0)))
      return op.emitError(
          "only tensors with a known shape and a !quant.uniform type can be lowered");
    casts.emplace_back(&op, quantizedTypeOf(op.getOperand(0)));
  }
  bool changes = !casts.empty();
  for (BlockArgument input : body.getArguments())
    if (quantizedTypeOf(input) && canBeLowered(input)) {
      input.setType(tensorType(shapeOf(input), storageOf(quantizedTypeOf(input))));
      changes = true;
    }
  if (!changes)
    return success();
  for (auto [op, operandType] : casts) {
    op->getResult(0).replaceAllUsesWith(lower(op, operandType));
    op->erase();
  }
  eraseUnusedOps(function);
  function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  return success();
}

void registerDialects(DialectRegistry &registry) { registry.insert<quant::QuantDialect>(); }

} // namespace tinsmith::quantization
