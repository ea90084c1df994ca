// What an artifact says about a fused function and its kernels.
#include "tinsmith/Conversion/Kernels/Describe.h"

#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/Labels.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

constexpr size_t kMostOpsInName = 4;

/// The artifact numbers element types as ONNX does.
int32_t typeNumber(Type element) {
  if (isa<FloatType>(element))
    return element.isF32() ? 1 : element.isF16() ? 10 : element.isF64() ? 11 : 16;
  bool isUnsigned = element.isUnsignedInteger();
  switch (element.getIntOrFloatBitWidth()) {
  case 1:
    return 9;
  case 8:
    return isUnsigned ? 2 : 3;
  case 16:
    return isUnsigned ? 4 : 5;
  case 32:
    return isUnsigned ? 12 : 6;
  default:
    return isUnsigned ? 13 : 7;
  }
}

void describeLabels(DictionaryAttr attributes, TensorDescription &tensor) {
  using enum TensorDescription::Labeling;
  auto labels = attributes.getAs<ArrayAttr>(kLabelsAttr);
  ArrayAttr entries = labels ? labels : attributes.getAs<ArrayAttr>(kMapKeysAttr);
  if (!entries || entries.empty())
    return;
  tensor.labeling = labels                                              ? Indices
                    : llvm::all_of(entries, llvm::IsaPred<IntegerAttr>) ? IntegerKeys
                                                                        : StringKeys;
  for (Attribute entry : entries)
    if (auto text = dyn_cast<StringAttr>(entry))
      tensor.labels.push_back(text.str());
    else if (auto number = dyn_cast<IntegerAttr>(entry))
      tensor.labels.push_back(std::to_string(number.getValue().getSExtValue()));
}

TensorDescription describeTensor(Type type, DictionaryAttr attributes, const Twine &fallbackName) {
  attributes = attributes ? attributes : DictionaryAttr::get(type.getContext());
  auto name = attributes.getAs<StringAttr>(TinDialect::kNameAttr);
  auto narrow = attributes.getAs<IntegerAttr>(TinDialect::kNarrowTypeAttr);
  TensorDescription tensor{name ? name.str() : fallbackName.str(),
                           narrow ? int32_t(narrow.getInt())
                                  : typeNumber(cast<ShapedType>(type).getElementType())};
  for (const Dim &extent : shapeOf(type)) {
    Dim named = withDeclaredNames(extent);
    std::string expression = named.asSymbol() ? named.asSymbol()->str() : named.str();
    tensor.shape.push_back({extent.constant(), extent.isConstant() ? "" : expression});
  }
  if (auto scale = attributes.getAs<FloatAttr>(TinDialect::kScaleAttr))
    tensor.scale = float(scale.getValueAsDouble());
  if (auto zeroPoint = attributes.getAs<IntegerAttr>(TinDialect::kZeroPointAttr))
    tensor.zeroPoint = int32_t(zeroPoint.getInt());
  describeLabels(attributes, tensor);
  return tensor;
}

std::vector<TensorDescription> describeAll(TypeRange types, StringRef stem) {
  std::vector<TensorDescription> tensors;
  for (auto [i, type] : llvm::enumerate(types))
    tensors.push_back(describeTensor(type, {}, stem + Twine(i)));
  return tensors;
}

std::vector<std::string> nodesOf(Operation *op) {
  SmallVector<StringRef> nodes = nodeNames(op->getLoc());
  return {nodes.begin(), nodes.end()};
}

std::string nameOf(Operation *op) {
  auto extents = [](const Window &window) {
    return llvm::join(llvm::map_range(window.kernel, [](int64_t k) { return std::to_string(k); }),
                      "x");
  };
  std::string prefix =
      isa<ConvOp, MatMulOp>(op) && op->getOperand(0).getDefiningOp<WidenOp>() ? "int8_" : "";
  if (auto conv = dyn_cast<ConvOp>(op)) {
    const char *kind = conv.getGroups() == 1 ? "conv"
                       : isDepthwise(conv)   ? "depthwise"
                                             : "grouped_conv";
    return prefix + kind + extents(conv.getWindow());
  }
  if (auto blocks = dyn_cast<BlockMatMulOp>(op))
    return "int" + std::to_string(blocks.getBits()) + "_block_matmul";
  if (auto pool = dyn_cast<PoolOp>(op))
    return stringifyReduceKind(pool.getKind()).str() + "_pool" + extents(pool.getWindow());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return "reduce_" + stringifyReduceKind(reduce.getKind()).str();
  return prefix + op->getName().stripDialect().str();
}

/// The few ops that say most about a kernel, in order.
SmallVector<Operation *> namedOps(KernelOp kernel) {
  SmallVector<Operation *> ops;
  for (Operation &op : *kernel.getBody())
    if (isAnchor(&op) || (isa<ElementwiseOp, GatherOp, GatherElementsOp, IotaOp, ExtentsOp>(op) &&
                          !isa<WidenOp>(op)))
      ops.push_back(&op);
  auto weight = [](Operation *op) {
    if (isa<CastOp, XorOp, AndOp, ShiftRightOp, DequantizeOp>(op))
      return 0;
    return isAnchor(op) ? 3 : isa<AddOp, SubOp, MulOp>(op) ? 1 : 2;
  };
  while (ops.size() > kMostOpsInName)
    ops.erase(
        llvm::min_element(ops, [&](Operation *a, Operation *b) { return weight(a) < weight(b); }));
  return ops;
}

} // namespace

EntryPoint describe(func::FuncOp function) {
  auto original = function->getAttrOfType<StringAttr>(kVariantOfAttr);
  EntryPoint entry{original ? original.str() : function.getName().str()};
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    entry.inputs.push_back(describeTensor(typeOfWholeBatch(function, type),
                                          function.getArgAttrDict(i), "input" + Twine(i)));
  for (auto [i, type] : llvm::enumerate(function.getResultTypes()))
    entry.outputs.push_back(describeTensor(typeOfWholeBatch(function, type),
                                           function.getResultAttrDict(i), "output" + Twine(i)));
  for (uint32_t input = 0; input < function.getNumArguments(); ++input)
    if (auto output = function.getArgAttrOfType<IntegerAttr>(input, TinDialect::kStateAttr)) {
      auto axis = [&](StringRef name) {
        auto number = function.getArgAttrOfType<IntegerAttr>(input, name);
        return number ? int32_t(number.getInt()) : -1;
      };
      const StateDescription &state = entry.states.emplace_back(
          input, uint32_t(output.getInt()), axis(kRoomAxisAttr), axis(kLengthAxisAttr),
          bool(function.getArgAttr(input, kNarrowedAttr)));
      if (state.isFloat16)
        entry.inputs[input].elementType = entry.outputs[state.output].elementType =
            typeNumber(Float32Type::get(function.getContext()));
    }
  MemoryPlanAttr plan = memoryPlanOf(function);
  Dim arena = plan.getArenas().getDims().front();
  entry.arenaBytes = atUnitSizes(arena);
  entry.arenaExpression = arena.isConstant() ? "" : withDeclaredNames(arena).str();
  entry.peakLiveBytes = plan.getPeakLiveBytes();
  return entry;
}

LaunchDescription describe(KernelOp kernel) {
  SmallVector<std::string> names;
  std::vector<std::string> nodes;
  for (KernelOp stage : chainOf(kernel)) {
    SmallVector<std::string> steps = llvm::map_to_vector(namedOps(stage), nameOf);
    names.push_back(steps.empty() ? "copy" : llvm::join(steps, "+"));
    for (const std::string &node : nodesOf(stage))
      if (!llvm::is_contained(nodes, node))
        nodes.push_back(node);
  }
  return {llvm::join(names, " > "), kernel.getDevice().str(), nodes,
          kernel.getReason().value_or("").str()};
}

LaunchDescription describe(SubgraphOp op) {
  SubgraphDescription subgraph{
      op.getFormat().str(), 0, uint64_t(op.getProgram().getType().getNumElements()),
      describeAll(op.getInputs().getTypes(), "input"), describeAll(op.getResultTypes(), "output")};
  return {"subgraph", op.getDevice().str(), nodesOf(op), "", subgraph};
}

LaunchDescription describe(CustomOp op) {
  CustomNodeDescription node{op.getCallee().str(),
                             describeAll(op.getOperandTypes(), "input"),
                             describeAll(op.getResultTypes(), "output"),
                             {},
                             op.getInPlace()};
  for (NamedAttribute setting : op.getSettings()) {
    auto &value = node.attributes.emplace_back(setting.getName().str()).value;
    if (auto integers = dyn_cast<DenseI64ArrayAttr>(setting.getValue()))
      value = integers.asArrayRef().vec();
    else if (auto floats = dyn_cast<DenseF32ArrayAttr>(setting.getValue()))
      value = floats.asArrayRef().vec();
    else
      value = cast<StringAttr>(setting.getValue()).str();
  }
  return {node.op, "custom", nodesOf(op), "", std::nullopt, node};
}

Dim operationCount(KernelOp kernel) {
  Dim total = 0;
  for (Value input : kernel.getInputs())
    if (isChained(input.getDefiningOp()))
      total += operationCount(input.getDefiningOp<KernelOp>());
  for (Operation &op : kernel.getBody()->without_terminator())
    if (auto anchor = dyn_cast<AnchorOp>(op))
      total += anchor.countOperations();
    else if (isa<ElementwiseOp>(op) && !isa<WidenOp>(op))
      total += product(shapeOf(op.getResult(0)));
  return total;
}

} // namespace tinsmith::kernels
