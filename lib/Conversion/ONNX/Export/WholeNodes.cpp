// Chooses the nodes that an import for export keeps whole, since their ops would come back as more.
#include "Graph.h"
#include "Versions.h"

#include "tinsmith/Conversion/ONNX/Export.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith {
namespace {

using namespace exporter;

/// Whether the passes will make a constant of `root`: nothing it needs varies, or grows too large.
bool willFold(Operation *root) {
  llvm::SetVector<Operation *> sources;
  sources.insert(root);
  int64_t largestConstant = kLargestStoredExpansion, largestResult = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i];
    if (isa_and_present<OpaqueOp, DequantizeOp>(op) || !op ||
        !constantShape(shapeOf(op->getResult(0))))
      return false;
    if (auto extents = dyn_cast<ExtentsOp>(op); extents && !constantShape(extents.getValues()))
      return false;
    int64_t &largest = isa<ConstantOp>(op) ? largestConstant : largestResult;
    largest = std::max(largest, *product(shapeOf(op->getResult(0))).constant());
    for (Value operand : op->getOperands())
      sources.insert(operand.getDefiningOp());
  }
  return largestResult <= largestConstant;
}

/// Broadcasts are implicit again, and so is a reshape that only spells an extent differently.
bool costsANode(Operation *op) {
  if (auto reshape = dyn_cast<ReshapeOp>(op);
      reshape && rankOf(reshape) == rankOf(reshape.getInput()))
    return false;
  return !isa<ConstantOp, ExtentsOp, BroadcastOp>(op) && !op->hasTrait<OpTrait::ZeroResults>() &&
         !willFold(op);
}

/// The operators whose several ops the exporter makes one node of again.
bool isRecognized(const onnx::NodeProto &node, ArrayRef<Operation *> ops) {
  if (!isStandard(node) || llvm::any_of(ops, llvm::IsaPred<CastOp>))
    return false;
  if (node.op_type() == "Gemm")
    return llvm::all_of(node.attribute(),
                        [](auto &factor) { return !factor.has_f() || factor.f() == 1; });
  return llvm::is_contained<StringRef>({"ArgMax", "ArgMin", "Gather", "ReduceMax", "ReduceMean",
                                        "ReduceMin", "ReduceProd", "ReduceSum", "Split"},
                                       node.op_type());
}

/// Slice and Split clamp and round by themselves, which as shape arithmetic takes many nodes.
bool hasIntricateBounds(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return false;
  auto isIntricate = [](const Dim &bound, const Dim &extent) {
    return !(bound - extent).isConstant() && llvm::any_of(bound.terms(), [](const Dim::Term &term) {
      return llvm::any_of(term.factors, [](auto &atom) { return !atom->isVariable(); });
    });
  };
  return !llvm::all_of_zip(slice.getStarts(), shapeOf(slice), shapeOf(slice.getInput()),
                           [&](const Dim &start, const Dim &size, const Dim &extent) {
                             return !isIntricate(start, extent) &&
                                    !isIntricate(start + size, extent);
                           });
}

/// A composite may fit no operator, and a pass such as the quantizer expands it. Its node is safe
/// from both.
bool mayBecomeSeveral(Operation *op) {
  auto conv = dyn_cast<ConvTransposeOp>(op);
  bool isOneConv = conv && llvm::count(conv.getStrides(), 1) == conv.getStrides().size() &&
                   conv.getWeight().getDefiningOp<ConstantOp>();
  return needsExpansion(op) && !isOneConv && costsANode(op);
}

bool wouldGrow(const onnx::NodeProto &node, ArrayRef<Operation *> ops) {
  // The nodes of the branch that is taken were each asked about.
  if (isStandard(node) && node.op_type() == "If")
    return false;
  // Its op is written as one node only in some types and shapes.
  if (isStandard(node) && node.op_type() == "Attention")
    return true;
  // Runtimes find their integer kernels by where these nodes stand, so nothing may move past them.
  if (llvm::any_of(ops, llvm::IsaPred<QuantizeOp, DequantizeOp>))
    return true;
  if (llvm::any_of(ops, mayBecomeSeveral) ||
      (isStandard(node) && llvm::any_of(ops, hasIntricateBounds)))
    return true;
  return !isRecognized(node, ops) && llvm::count_if(ops, costsANode) > 1;
}

bool canBeWritten(OpaqueOp whole, const onnx::NodeProto &node, int64_t from, int64_t to) {
  // A local function may hold what the other opset lacks, whereas its ops can always be tried.
  if (!schemaOf(node, from))
    return from == to || node.domain() == onnx::AI_ONNX_ML_DOMAIN;
  try {
    nodeAtOpset(whole, from, to);
    return true;
  } catch (const Refusal &) {
    return false;
  }
}

bool isAlwaysEmpty(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getNumElements() == 0;
}

/// Empty unless it is known.
Shape targetOf(OpaqueOp reshape) {
  Value target = reshape.getInputs().back();
  if (auto extents = target.getDefiningOp<ExtentsOp>())
    return Shape(extents.getValues());
  std::optional<Array> array = Array::ofConstant(target);
  return array && array->elementType().isInteger(64) ? toShape(array->values<int64_t>()) : Shape();
}

/// Whether a computed extent, if it is 0, would copy one of the input that is not. A -1 beside it
/// then takes the 0, and the result has a shape that its op does not give.
bool mayCopyByAccident(OpaqueOp reshape, const onnx::NodeProto &node) {
  const onnx::AttributeProto *allowsZero = findAttribute(node, "allowzero");
  Value input = reshape.getInputs().front();
  Shape given = targetOf(reshape);
  if ((allowsZero && allowsZero->i()) || !hasKnownShape(input.getType()) ||
      !llvm::is_contained(given, -1))
    return false;
  return llvm::any_of(llvm::zip(given, shapeOf(input)), [](auto pair) {
    auto [extent, own] = pair;
    return !extent.isConstant() && !provablyBelow(0, extent) && !provablyAtMost(own, extent);
  });
}

/// A Reshape with -1 fails where another extent is 0. Knowing that none is, the exporter may write
/// -1 beside them too.
void requireNonZeroExtents(OpaqueOp reshape) {
  Value result = reshape.getResult(0);
  Shape given = targetOf(reshape);
  if (!hasKnownShape(result.getType()) || !llvm::is_contained(given, -1))
    return;
  // The importer takes the ops at the block's end for those of its next node.
  OpBuilder builder = OpBuilder::atBlockBegin(reshape->getBlock());
  for (auto [spelt, extent] : llvm::zip(given, shapeOf(result)))
    if (spelt != -1 && !extent.isConstant())
      RequireOp::create(builder, reshape.getLoc(), Relation::AtMost, Shape{1, extent},
                        "an extent beside -1 must be at least {0}, but it is {1}");
}

} // namespace

llvm::Error prepareForExport(ImportOptions &options, std::optional<int64_t> opset) {
  if (std::optional<std::string> complaint = opset ? checkOpset(*opset) : std::nullopt)
    return llvm::createStringError(*complaint);
  options.exportOpset = opset;
  options.keepUnknownOps = true;
  options.keepsWhole = [opset](OpaqueOp whole, ArrayRef<Operation *> ops, int64_t own) {
    // Its ops are written as a constant. ONNX Runtime crashes in some operators on an empty one.
    if (llvm::all_of(whole.getResultTypes(), isAlwaysEmpty))
      return false;
    onnx::NodeProto node = parseNode(whole);
    bool isReshape = isStandard(node) && node.op_type() == "Reshape";
    bool mayCopy = isReshape && mayCopyByAccident(whole, node);
    if (isReshape && !mayCopy)
      requireNonZeroExtents(whole);
    int64_t target = std::max(opset.value_or(own), kOldestOpset);
    return (mayCopy || wouldGrow(node, ops)) && canBeWritten(whole, node, own, target);
  };
  return llvm::Error::success();
}

void exposeOps(ImportOptions &options, std::set<std::string> wanted, std::set<std::string> parts) {
  options.keepsWhole = [usual = std::move(options.keepsWhole), wanted = std::move(wanted),
                        parts = std::move(parts)](OpaqueOp whole, ArrayRef<Operation *> ops,
                                                  int64_t own) {
    auto isLookedFor = [&](Operation *op) {
      std::string name = op->getName().getStringRef().str();
      bool isLayer = isa<CompositeOp, SiluOp, GeluOp, HardSigmoidOp, HardSwishOp>(op);
      return (isLayer && wanted.contains(name)) ||
             (!whole.getDomain().empty() && parts.contains(name));
    };
    return usual(whole, ops, own) && llvm::none_of(ops, isLookedFor);
  };
}

} // namespace tinsmith
