// Chooses how each tensor of a function is computed, and tells what the NPU cannot do.
#include "Lowering.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

using Way = void (Lowering::*)();

/// The ops that compute `result` from the values that are `isInput`, in order.
SmallVector<Operation *> opsBehind(Value result, function_ref<bool(Value)> isInput) {
  SetVector<Operation *, SmallVector<Operation *>> ops;
  ops.insert(result.getDefiningOp());
  for (size_t next = 0; next < ops.size(); ++next)
    for (Value operand : ops[next]->getOperands())
      if (operand.getDefiningOp() && !isInput(operand) && !isConstant(operand))
        ops.insert(operand.getDefiningOp());
  SmallVector<Operation *> sorted = ops.takeVector();
  llvm::sort(sorted, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return sorted;
}

/// A layer also waits for the tensors that its dimensions come from.
void addSourcesOfSizes(Layer &layer, ArrayRef<Operation *> controls) {
  for (Operation *op : controls)
    if (intersect(definedSymbols(op), usedSymbols(layer.result.getDefiningOp())))
      llvm::append_range(layer.inputs,
                         llvm::make_filter_range(op->getOperands(), std::not_fn(isConstant)));
}

Location locationOf(const Layer &layer) {
  SmallVector<Location> names;
  for (Operation *part :
       opsBehind(layer.result, [&](Value x) { return llvm::is_contained(layer.inputs, x); }))
    // A dequantize has the name of the layer before it.
    if (part == layer.result.getDefiningOp() || !isa<DequantizeOp, BroadcastOp>(part))
      names.push_back(part->getLoc());
  return FusedLoc::get(layer.result.getContext(), names);
}

class Chooser {
public:
  Chooser(func::FuncOp function, const Target &target, const Encodings &encodings)
      : target(target), encodings(encodings), wantsIntegers(isQuantized(function)),
        legalizer(function.getContext(), target) {}

  void lower(Layer &layer) {
    Operation *op = layer.result.getDefiningOp();
    if (auto quantize = dyn_cast<QuantizeOp>(op); quantize && lowerInIntegers(layer, quantize))
      return;
    std::string reason = attempt(layer, Runner::Npu, &Lowering::asItIs);
    if (!reason.empty() && target.fallback == Target::Fallback::Tflite)
      // Where neither can, what would help is what the interpreter lacks.
      if (std::string own = attempt(layer, Runner::Interpreter, &Lowering::asItIs); !own.empty())
        reason = own;
    if (!layer.body)
      layer.inputs = llvm::filter_to_vector(op->getOperands(), std::not_fn(isConstant));
    bool isInFloats = llvm::any_of(op->getOperands(), isFloat) || isFloat(layer.result);
    if (wantsIntegers && isInFloats && !layer.isConversion() && !isConstant(layer.result) &&
        (layer.body || !target.npu.hasFloats()))
      reason = causes.lookup_or(op, "it is not quantized");
    layer.reason = reason;
  }

private:
  enum class Runner { Npu, Interpreter };

  /// Gives the reason if it fails.
  std::string attempt(Layer &layer, Runner runner, Way way) {
    layer.body = std::make_unique<Block>();
    layer.isInterpreted = runner == Runner::Interpreter;
    std::string reason;
    auto step = [&](function_ref<void()> action) {
      try {
        action();
      } catch (const Refusal &refusal) {
        reason = refusal.what();
      }
    };
    step([&] { std::invoke(way, Lowering(layer, target, encodings)); });
    // Even of half a layer: an op that is refused came before whatever stopped the lowering.
    step([&] { legalizer.legalize(*layer.body); });
    if (reason.empty()) {
      eraseDeadOps(*layer.body);
    } else {
      layer.inputs.clear();
      layer.body.reset();
    }
    return reason;
  }

  bool lowerInIntegers(Layer &layer, QuantizeOp op) {
    if (isa<BlockArgument>(op.getInput()) || isConstant(op))
      return false;
    // A table is exact, but only TOSA has one that costs nothing.
    if (target.npu.isTosa() && attempt(layer, Runner::Npu, &Lowering::asTable).empty())
      return true;
    auto tryAll = [&](Runner device) {
      std::string reason = attempt(layer, device, &Lowering::inIntegers);
      for (Way way : {&Lowering::asTable, &Lowering::inWideIntegers})
        if (!reason.empty() && attempt(layer, device, way).empty())
          reason.clear();
      return reason;
    };
    std::string reason = tryAll(Runner::Npu);
    if (!reason.empty() && target.fallback == Target::Fallback::Tflite)
      tryAll(Runner::Interpreter);
    if (layer.body) {
      layer.reason = reason;
      return true;
    }
    for (Operation *inside : opsBehind(op, [](Value x) { return !isFloat(x); }))
      causes[inside] = reason;
    return false;
  }

  const Target &target;
  const Encodings &encodings;
  bool wantsIntegers;
  Legalizer legalizer;
  /// Why a float op could not be done in integers.
  DenseMap<Operation *, std::string> causes;
};

/// Our own kernels do the floats of a quantized graph: a real NPU would not.
Target withoutFloatsIfPartitioned(Target target, func::FuncOp function) {
  if (target.fallback == Target::Fallback::Cpu && isQuantized(function))
    target.npu.types.consume_front("f");
  return target;
}

} // namespace

bool Layer::isConversion() const {
  return isa<QuantizeOp, DequantizeOp>(result.getDefiningOp()) &&
         encodingOf(result.getDefiningOp()) && (isFloat(result) || llvm::any_of(inputs, isFloat));
}

int64_t Layer::operations() const {
  return body ? llvm::sum_of(llvm::map_range(llvm::make_pointer_range(*body), operationsOf)) : 0;
}

Layers::Layers(func::FuncOp function, const Target &wanted)
    : function(function), target(withoutFloatsIfPartitioned(wanted, function)),
      encodings(function, target) {
  Chooser chooser(function, target, encodings);
  DenseSet<Value> needed(llvm::from_range, function.front().getTerminator()->getOperands());
  auto controls = llvm::filter_to_vector(llvm::make_pointer_range(function.front()), isControl);
  for (Operation *op : controls)
    needed.insert_range(llvm::make_filter_range(op->getOperands(), std::not_fn(isConstant)));
  for (Operation &op : llvm::reverse(function.front()))
    for (Value result : op.getResults()) {
      if (!needed.contains(result))
        continue;
      Layer &layer = all.emplace_front();
      layer.result = result;
      chooser.lower(layer);
      addSourcesOfSizes(layer, controls);
      needed.insert_range(layer.inputs);
      layer.location = locationOf(layer);
    }
}

std::vector<Finding> Layers::findings(bool onlyMissing) const {
  std::vector<Finding> found;
  llvm::StringSet<> named;
  for (const Layer &layer : all) {
    Operation *op = layer.result.getDefiningOp();
    bool isAtPort =
        llvm::any_of(layer.inputs, llvm::IsaPred<BlockArgument>) && !isFloat(layer.result);
    isAtPort |=
        isFloat(layer.result) && llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
    if (layer.reason.empty() || layer.reason == Layer::kAtBorder || (onlyMissing && layer.body) ||
        (layer.isConversion() && (!isAtPort || target.fallback == Target::Fallback::Cpu)))
      continue;
    while (layer.body && isa<QuantizeOp, ReluOp, ClampOp>(op) && !layer.isConversion() &&
           op->getOperand(0).getDefiningOp() &&
           !llvm::is_contained(layer.inputs, op->getOperand(0)))
      op = op->getOperand(0).getDefiningOp();
    Finding finding{{}, op->getName().stripDialect().str(), layer.reason};
    SmallVector<StringRef> nodes = nodeNames(layer.location);
    for (StringRef node : nodes)
      if (layer.isConversion() || named.insert(node).second)
        finding.nodes.push_back(node.str());
    if (nodes.empty() || !finding.nodes.empty())
      found.push_back(std::move(finding));
  }
  return found;
}

bool isQuantized(func::FuncOp function) {
  return !function.getOps<QuantizeOp>().empty() ||
         llvm::any_of(function.getOps<DequantizeOp>(), [](DequantizeOp op) {
           // A cast of pixels, or a table of bytes, does not make a model quantized.
           auto lookUp = op.getInput().getDefiningOp<GatherOp>();
           return !isConstant(lookUp ? lookUp.getInput() : op.getInput()) &&
                  uniformValue(op.getScale()) != 1;
         });
}

std::string inputName(func::FuncOp function, unsigned index) {
  auto name = function.getArgAttrOfType<StringAttr>(index, TinDialect::kNameAttr);
  return name ? name.str() : "input" + std::to_string(index);
}

std::string outputName(func::FuncOp function, unsigned index) {
  auto name = function.getResultAttrOfType<StringAttr>(index, TinDialect::kNameAttr);
  return name ? name.str() : "output" + std::to_string(index);
}

} // namespace tinsmith::npu
