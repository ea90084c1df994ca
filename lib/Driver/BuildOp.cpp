// Builds ops by name from arguments that nobody has checked, as a script gives them.
#include "tinsmith/Driver/BuildOp.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith {
namespace {

bool takes(const OpRequest &request, StringRef attribute) {
  return llvm::is_contained(request.name.getAttributeNames(), attribute);
}

void addWindowDefaults(Builder &builder, OpRequest &request) {
  if (!takes(request, "strides") || request.operands.empty())
    return;
  size_t size = std::max<int64_t>(rankOf(request.operands.front()) - 2, 0);
  Attribute ones = builder.getDenseI64ArrayAttr(SmallVector<int64_t>(size, 1));
  Attribute zeros = DimsAttr::get(builder.getContext(), Shape(size, 0));
  SmallVector<NamedAttribute> defaults{
      {"strides", ones}, {"dilations", ones}, {"pads_low", zeros}, {"pads_high", zeros}};
  if (takes(request, "groups"))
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

/// An op with several optional operands takes the first of them.
void assignOperandsInOrder(Operation *op) {
  StringRef name = OpTrait::AttrSizedOperandSegments<void>::getOperandSegmentSizeAttr();
  auto segments = op->getAttrOfType<DenseI32ArrayAttr>(name);
  if (!segments)
    return;
  SmallVector<int32_t> sizes(op->getNumOperands(), 1);
  sizes.resize(segments.size(), 0);
  op->setAttr(name, DenseI32ArrayAttr::get(op->getContext(), sizes));
}

LogicalResult setResultType(Operation *op, const OpRequest &request) {
  Value result = op->getResult(0);
  if (auto value = op->getAttrOfType<ElementsAttr>("value"); value && isa<ConstantOp>(op)) {
    result.setType(value.getType());
    return success();
  }
  if (!request.shape && !isa<InferShapeOp, ElementwiseOp, ConstantOp>(op))
    return op->emitOpError("needs the shape of its result");
  if (!request.elementType && isa<CastOp>(op))
    return op->emitOpError("needs the element type of its result");

  Value first = op->getNumOperands() > 0 ? op->getOperand(0) : Value();
  auto inference = first ? dyn_cast<InferShapeOp>(op) : nullptr;
  Type element = request.elementType ? request.elementType
                 : inference         ? inference.inferElementType()
                 : first             ? elementTypeOf(first)
                                     : IntegerType::get(op->getContext(), 64);
  Shape shape = request.shape.value_or(first ? shapeOf(first) : Shape());
  if (inference && !request.shape) {
    // Inference needs valid operands and attributes. Their check takes any shape for the result.
    result.setType(tensorType(shape, element));
    if (failed(op->getName().verifyInvariants(op)))
      return failure();
    shape = inference.inferShape();
  }
  if (llvm::any_of(shape, [](const Dim &dim) { return provablyBelow(dim, 0); }))
    return op->emitOpError("would have the shape ") << str(shape);
  result.setType(tensorType(shape, element));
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
  addWindowDefaults(builder, request);

  OperationState state(location, request.name, request.operands, {}, request.attributes);
  bool hasResult = !request.name.hasTrait<OpTrait::ZeroResults>();
  if (hasResult)
    state.addTypes(builder.getNoneType());
  Operation *op = builder.create(state);
  assignOperandsInOrder(op);
  if ((!hasResult || succeeded(setResultType(op, request))) && succeeded(verify(op)))
    return op;
  op->erase();
  for (auto [operand, original] : llvm::zip_equal(request.operands, given))
    if (operand != original)
      operand.getDefiningOp()->erase();
  return nullptr;
}

} // namespace tinsmith
