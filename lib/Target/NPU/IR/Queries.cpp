// What the npu dialect's tensors and ops say of themselves.
#include "tinsmith/Target/NPU/IR/DynamicShapes.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {

constexpr std::pair<StringLiteral, bool Flags::*> kFlags[] = {
    {"npu.robust", &Flags::isRobust},
    {"npu.keeps_infinity", &Flags::keepsInfinity},
    {"npu.exact", &Flags::isExact},
    {"npu.small", &Flags::isSmall},
    {"npu.on_cpu", &Flags::isOnCpu}};

Flags Flags::of(Operation *op) {
  Flags flags;
  for (auto [name, member] : kFlags)
    flags.*member = bool(op->getDiscardableAttr(name));
  return flags;
}

void Flags::setOn(Operation *op) const {
  SmallVector<NamedAttribute> set;
  for (auto [name, member] : kFlags)
    if (this->*member)
      set.emplace_back(name, UnitAttr::get(op->getContext()));
  op->setDiscardableAttrs(set);
}

LogicalResult NpuDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto names = llvm::make_first_range(kFlags);
  if (attribute.getName() == kExtentsAttr ||
      (llvm::is_contained(names, attribute.getName().getValue()) &&
       isa<UnitAttr>(attribute.getValue())))
    return success();
  return op->emitOpError("has the attribute ")
         << attribute.getName() << "; the dialect's are " << kExtentsAttr
         << " and the unit attributes " << llvm::join(names, ", ");
}

std::vector<float> Tensor::scales() const {
  if (auto byChannel = dyn_cast<quant::UniformQuantizedPerAxisType>(type().getElementType()))
    return {byChannel.getScales().begin(), byChannel.getScales().end()};
  return encoding().isQuantized() ? std::vector{encoding().scale} : std::vector<float>();
}

std::optional<int64_t> Tensor::scaledAxis() const {
  auto byChannel = dyn_cast<quant::UniformQuantizedPerAxisType>(type().getElementType());
  return byChannel ? std::optional(byChannel.getQuantizedDimension()) : std::nullopt;
}

tin::Array Tensor::data() const {
  return tin::Array::fromAttribute(getDefiningOp<ConstantOp>().getValue());
}

ElementsAttr attributeFor(const tin::Array &data, Value origin) {
  Operation *op = origin ? origin.getDefiningOp() : nullptr;
  auto blob = op ? op->getAttrOfType<DenseResourceElementsAttr>("value") : nullptr;
  if (blob && blob.getData().data() == reinterpret_cast<const char *>(data.bytes()) &&
      blob.getData().size() == data.byteSize())
    return DenseResourceElementsAttr::get(data.type(), blob.getRawHandle());
  return data.toAttribute();
}

Kind kindOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, Kind>(op)
      .Case<UnaryOp, BinaryOp, ReduceOp, ArgReduceOp, ReorgOp>(
          [](auto one) { return one.getKind(); })
      .Case([](SoftmaxOp softmax) { return softmax.getLog() ? Kind::LogSoftmax : Kind::Softmax; })
      .Case([](PadOp pad) { return pad.getFill() == 0 ? Kind::Pad : Kind::PadWith; })
      .Case([](SliceOp slice) {
        return llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; })
                   ? Kind::Slice
                   : Kind::StridedSlice;
      })
      .Case([](ConvertOp convert) {
        return Tensor(convert.getInput()).encoding().isFloat()    ? Kind::Quantize
               : Tensor(convert.getResult()).encoding().isFloat() ? Kind::Dequantize
                                                                  : Kind::Requantize;
      })
      // The others have the names of their rows.
      .Default([](Operation *other) { return *symbolizeKind(other->getName().stripDialect()); });
}

Encoding dataEncodingOf(Operation *op) {
  bool goesByResult = isa<ConstantOp>(op) || (isa<ConvertOp>(op) && kindOf(op) == Kind::Quantize);
  return Tensor(goesByResult ? op->getResult(0) : op->getOperand(isa<SelectOp>(op))).encoding();
}

Geometry windowOf(Operation *op) {
  if (!hasWindow(op))
    return {};
  auto list = [&](StringRef name) {
    return Ints(op->getAttrOfType<DenseI64ArrayAttr>(name).asArrayRef());
  };
  return {isWeighted(op) ? Ints(Tensor(op->getOperand(1)).shape().slice(1, 2)) : list("kernel"),
          list("strides"), list("dilations"), list("low"), list("high")};
}

Grid gridOf(Operation *op) {
  auto linear = dyn_cast<ResizeLinearOp>(op);
  return linear ? linear.getGrid() : isa<ResizeNearestOp>(op) ? Grid::HalfPixel : Grid::Asymmetric;
}

std::vector<float> biasScalesOf(Operation *op) {
  std::vector<float> scales = Tensor(op->getOperand(1)).scales();
  float input = Tensor(op->getOperand(0)).encoding().scale;
  for (float &scale : scales)
    scale *= input;
  return scales;
}

int64_t operationsOf(Operation *op) {
  if (isa<ConstantOp, ReturnOp>(op))
    return 0;
  Tensor x = op->getOperand(0), y = op->getResult(0);
  if (isWeighted(op))
    return 2 * y.size() * (Tensor(op->getOperand(1)).size() / y.shape().back());
  if (isa<MatMulOp>(op))
    return 2 * y.size() * x.shape().back();
  if (hasWindow(op))
    return y.size() * llvm::product_of(windowOf(op).kernel);
  bool onlyMoves = kindOf(op) >= Kind::Reshape && kindOf(op) <= Kind::ResizeNearest;
  return onlyMoves ? 0 : std::max(y.size(), x.size());
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (!isa<ReturnOp>(op) && op.use_empty())
      op.erase();
}

} // namespace tinsmith::npu
