// Builds ops by name from arguments that nobody has checked, as a script gives them.
//
// Inference never complains: given nonsense it guesses, and the op's verifier names the fault.
#include "tinsmith/Driver/BuildOp.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith {
namespace {

bool isAxis(int64_t axis, ArrayRef<Dim> shape) { return axis >= 0 && axis < int64_t(shape.size()); }

Shape collapsed(Shape shape, ArrayRef<int64_t> axes) {
  for (int64_t axis : axes)
    if (isAxis(axis, shape))
      shape[axis] = 1;
  return shape;
}

Shape withLastOf(Shape shape, Value other) {
  if (!shape.empty() && rankOf(other) > 0)
    shape.back() = shapeOf(other).back();
  return shape;
}

Shape windowed(Shape shape, const Window &window, const std::optional<Dim> &channels) {
  size_t size = window.size();
  if (shape.size() != size + 2 ||
      !llvm::all_equal({size, window.strides.size(), window.dilations.size(), window.padsLow.size(),
                        window.padsHigh.size()}) ||
      llvm::any_of(llvm::concat<const int64_t>(window.kernel, window.strides),
                   [](int64_t value) { return value < 1; }))
    return shape;
  return window.resultShape(shape, channels.value_or(shape[window.channelAxis()]));
}

Shape reorganized(Shape shape, int64_t block, bool toDepth) {
  if (shape.size() != 4 || block < 1 || block > INT32_MAX)
    return shape;
  if (toDepth)
    return {shape[0], shape[1] * block * block, floorDiv(shape[2], block),
            floorDiv(shape[3], block)};
  return {shape[0], floorDiv(shape[1], block * block), shape[2] * block, shape[3] * block};
}

/// `op` has the operands and attributes that its definition asks for.
Shape inferShape(Operation *op) {
  Shape input = shapeOf(op->getOperand(0));
  return TypeSwitch<Operation *, Shape>(op)
      .Case([&](TransposeOp transpose) {
        ArrayRef<int64_t> order = transpose.getPermutation();
        bool valid = order.size() == input.size() && isPermutationVector(order);
        return valid ? Shape(applyPermutation(ArrayRef<Dim>(input), order)) : input;
      })
      .Case([&](ConcatOp concat) {
        int64_t axis = concat.getAxis();
        for (Value other : concat.getInputs().drop_front())
          if (isAxis(axis, input) && isAxis(axis, shapeOf(other)))
            input[axis] += shapeOf(other)[axis];
        return input;
      })
      .Case([&](GatherOp gather) {
        Shape indices = shapeOf(gather.getIndices());
        if (isAxis(gather.getAxis(), input))
          input.insert(input.erase(input.begin() + gather.getAxis()), indices.begin(),
                       indices.end());
        return input;
      })
      .Case([&](GatherElementsOp gather) { return shapeOf(gather.getIndices()); })
      .Case([&](ReduceOp reduce) { return collapsed(input, reduce.getAxes()); })
      .Case([&](ArgReduceOp reduce) { return collapsed(input, int64_t(reduce.getAxis())); })
      .Case([&](MatMulOp matmul) { return withLastOf(input, matmul.getRhs()); })
      .Case([&](AttentionOp attention) { return withLastOf(input, attention.getValue()); })
      .Case([&](ConvOp conv) {
        Shape weight = shapeOf(conv.getWeight());
        return weight.size() < 3 ? input : windowed(input, conv.getWindow(), weight.front());
      })
      .Case([&](PoolOp pool) { return windowed(input, pool.getWindow(), std::nullopt); })
      .Case([&](TileOp tile) { return TileOp::resultShape(input, tile.getRepeats()); })
      .Case([&](SpaceToDepthOp reorg) { return reorganized(input, reorg.getBlock(), true); })
      .Case([&](DepthToSpaceOp reorg) { return reorganized(input, reorg.getBlock(), false); })
      .Default(input);
}

Type inferElementType(Operation *op) {
  Builder types(op->getContext());
  if (isa<EqualOp, LessOp, LessEqualOp, IsNanOp>(op))
    return types.getI1Type();
  if (isa<ArgReduceOp>(op) || op->getNumOperands() == 0)
    return types.getI64Type();
  unsigned source = isa<SelectOp, QuantizeOp>(op) ? 2 : isa<DequantizeOp>(op) ? 1 : 0;
  return elementTypeOf(op->getOperand(std::min(source, op->getNumOperands() - 1)));
}

void addWindowDefaults(Builder &builder, OpRequest &request, bool isConv) {
  size_t size = std::max<int64_t>(rankOf(request.operands.front()) - 2, 0);
  Attribute ones = builder.getDenseI64ArrayAttr(SmallVector<int64_t>(size, 1));
  Attribute zeros = DimsAttr::get(builder.getContext(), Shape(size, 0));
  SmallVector<NamedAttribute> defaults{
      {"strides", ones}, {"dilations", ones}, {"pads_low", zeros}, {"pads_high", zeros}};
  if (isConv)
    defaults.emplace_back("groups", builder.getI64IntegerAttr(1));
  for (NamedAttribute attribute : defaults)
    if (!request.attributes.get(attribute.getName()))
      request.attributes.push_back(attribute);
}

/// Only extents of 1 are repeated: two named dimensions might differ at run time.
void broadcastOperands(OpBuilder &builder, Location location, OpRequest &request) {
  Shape common = GraphBuilder::commonShape(request.operands);
  for (Value &operand : request.operands) {
    Shape shape = shapeOf(operand);
    bool repeats = shape != common;
    for (auto [from, to] : llvm::zip(llvm::reverse(shape), llvm::reverse(common)))
      repeats &= from == to || from == 1;
    if (repeats)
      operand = BroadcastOp::create(builder, location, tensorType(common, elementTypeOf(operand)),
                                    operand);
  }
}

template <typename... Ops>
bool names(const OpRequest &request) {
  return ((request.name.getStringRef() == Ops::getOperationName()) || ...);
}

/// Whether the accessors that inference uses are safe to call.
bool isComplete(Operation *op) {
  for (StringAttr name : op->getName().getAttributeNames())
    if (!op->getAttr(name) && !takesAttribute(op->getName(), name, UnitAttr::get(op->getContext())))
      return false;
  unsigned least = isa<AttentionOp>(op)                                    ? 3
                   : isa<GatherOp, GatherElementsOp, MatMulOp, ConvOp>(op) ? 2
                                                                           : 1;
  return op->getNumOperands() >= least;
}

LogicalResult setResultType(Operation *op, const OpRequest &request) {
  if (auto value = op->getAttrOfType<ElementsAttr>("value"); value && isa<ConstantOp>(op)) {
    op->getResult(0).setType(value.getType());
    return success();
  }
  if (!request.shape &&
      isa<ReshapeOp, BroadcastOp, SliceOp, PadOp, IotaOp, ExtentsOp, OpaqueOp>(op))
    return op->emitOpError("needs the shape of its result");
  if (!request.elementType && isa<CastOp>(op))
    return op->emitOpError("needs the element type of its result");
  Shape shape = request.shape          ? *request.shape
                : isComplete(op)       ? inferShape(op)
                : op->getNumOperands() ? shapeOf(op->getOperand(0))
                                       : Shape();
  if (llvm::any_of(shape, [](const Dim &dim) { return provablyBelow(dim, 0); }))
    return op->emitOpError("would have the shape ") << str(shape);
  op->getResult(0).setType(
      tensorType(shape, request.elementType ? request.elementType : inferElementType(op)));
  return success();
}

} // namespace

bool takesAttribute(OperationName op, StringRef name, Attribute value, std::string *complaint) {
  MLIRContext *context = value.getContext();
  ScopedDiagnosticHandler quiet(context, [&](Diagnostic &diagnostic) {
    if (complaint)
      *complaint = diagnostic.str();
  });
  NamedAttrList attributes;
  attributes.set(name, value);
  return succeeded(
      op.verifyInherentAttrs(attributes, [&] { return emitError(UnknownLoc::get(context)); }));
}

Operation *buildOp(OpBuilder &builder, Location location, OpRequest request) {
  for (Value operand : request.operands)
    if (!hasKnownShape(operand.getType())) {
      emitError(location) << "an operand has the type " << operand.getType()
                          << ", whose shape is not known";
      return nullptr;
    }
  SmallVector<Value> given = request.operands;
  if (request.name.hasInterface<ElementwiseOp>())
    broadcastOperands(builder, location, request);
  if (names<ConvOp, PoolOp>(request) && !given.empty())
    addWindowDefaults(builder, request, names<ConvOp>(request));

  OperationState state(location, request.name, request.operands, {}, request.attributes);
  bool hasResult = !request.name.hasTrait<OpTrait::ZeroResults>();
  if (hasResult)
    state.addTypes(builder.getNoneType());
  Operation *op = builder.create(state);
  if ((!hasResult || succeeded(setResultType(op, request))) && succeeded(verify(op)))
    return op;
  op->erase();
  for (auto [operand, original] : llvm::zip_equal(request.operands, given))
    if (operand != original)
      operand.getDefiningOp()->erase();
  return nullptr;
}

} // namespace tinsmith
