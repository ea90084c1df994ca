// The layouts and types of a graph's inputs and outputs.
#include "tinsmith/Target/NPU/Interface.h"

#include "Patterns.h"

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Layers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

constexpr int64_t kToLast[] = {0, 2, 3, 1}, kToFirst[] = {0, 3, 1, 2};
/// How many elementwise ops may lie between a port and its transpose.
constexpr int kLongestPreparation = 12;

/// With one channel, the transpose has become a reshape.
bool permutes(Operation *op, ArrayRef<int64_t> permutation) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation() == permutation;
  return isa<ReshapeOp>(op) && rankOf(op->getOperand(0)) == 4 &&
         applyPermutation(extentsOf(op->getOperand(0)), permutation) == extentsOf(op->getResult(0));
}

/// As in a model from TensorFlow.
bool isReadChannelsLast(Value value, int depth = kLongestPreparation) {
  return depth > 0 && llvm::any_of(value.getUsers(), [&](Operation *user) {
           return permutes(user, kToFirst) ||
                  (isa<ElementwiseOp>(user) && isReadChannelsLast(user->getResult(0), depth - 1));
         });
}

bool isWrittenChannelsLast(Value value, int depth = kLongestPreparation) {
  Operation *op = value.getDefiningOp();
  return op && depth > 0 &&
         (permutes(op, kToLast) ||
          (isa<ElementwiseOp, SoftmaxOp>(op) && llvm::any_of(op->getOperands(), [&](Value x) {
             return isWrittenChannelsLast(x, depth - 1);
           })));
}

void updateType(func::FuncOp function) {
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.front().getTerminator()->getOperandTypes()));
}

/// Gives an input a new type. `restore` computes the old value from it.
void retype(BlockArgument input, Type type, function_ref<Value(GraphBuilder &)> restore) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
  auto builder = OpBuilder::atBlockBegin(input.getOwner());
  GraphBuilder graph(builder, builder.getUnknownLoc());
  input.setType(type);
  Value restored = restore(graph);
  for (OpOperand *use : uses)
    use->set(restored);
}

/// The position of the output that feeds an input.
std::optional<unsigned> feederOf(BlockArgument input) {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto feeder =
      function.getArgAttrOfType<IntegerAttr>(input.getArgNumber(), TinDialect::kStateAttr);
  return feeder ? std::optional(unsigned(feeder.getInt())) : std::nullopt;
}

/// Where its readers differ, the widest range serves them all.
std::optional<Encoding> encodingOfInput(BlockArgument input) {
  std::optional<Encoding> widest;
  if (llvm::all_of(input.getUsers(), encodingOf))
    for (Operation *user : input.getUsers())
      if (!widest || encodingOf(user)->scale > widest->scale)
        widest = encodingOf(user);
  return widest;
}

/// One of the two if that holds the other's range, and else a new one, in the wider type.
Encoding coveringBoth(Encoding a, Encoding b) {
  if (a.is8Bit() && !b.is8Bit())
    std::swap(a, b);
  auto low = [](Encoding x) { return x.real(x.lowest()); };
  auto high = [](Encoding x) { return x.real(x.highest()); };
  auto holds = [&](Encoding x, Encoding y) {
    return low(x) <= low(y) + x.scale && high(y) <= high(x) + x.scale;
  };
  if (holds(a, b))
    return a;
  return a.element == b.element && holds(b, a)
             ? b
             : a.covering(std::min(low(a), low(b)), std::max(high(a), high(b)));
}

Value roundedTo(Value real, Encoding encoding, Location location) {
  OpBuilder builder(real.getContext());
  builder.setInsertionPointAfterValue(real);
  GraphBuilder graph(builder, location);
  return dequantizeFrom(graph, quantizeTo(graph, real, encoding), encoding, elementTypeOf(real));
}

/// Its readers get the other encoding, if that has the same width, and so round only once.
void reencode(Operation *quantize, Encoding encoding) {
  std::optional<Encoding> own = encodingOf(quantize);
  if (!isa_and_present<QuantizeOp>(quantize) || !own || own == encoding ||
      own->element != encoding.element ||
      !llvm::all_of(quantize->getUsers(), [&](Operation *user) { return encodingOf(user) == own; }))
    return;
  Value rounded = roundedTo(quantize->getOperand(0), encoding, quantize->getLoc());
  for (Operation *user : quantize->getUsers())
    user->getResult(0).replaceAllUsesWith(rounded);
}

/// The encoding that a port is to have, or nothing if it stays float.
std::optional<Encoding> choose(std::optional<Encoding> inside, StringRef wanted,
                               const Target &target, const std::string &port, StringRef flag) {
  if (wanted == "auto")
    return target.npu.hasFloats() || target.fallback == Target::Fallback::Cpu ? std::nullopt
                                                                              : inside;
  if (wanted == "float32")
    return std::nullopt;
  expect(inside.has_value(), port, " is not quantized, so it cannot be ", wanted,
         "; pass --quantize int8 --calibration DIR, or leave out ", flag,
         "; if it stayed float to meet the error budget, raise --max-error");
  if (inside->is8Bit() && nameOf(inside->element) != wanted && wanted != "int16")
    inside = inside->flipped();
  expect(nameOf(inside->element) == wanted, port, " is quantized to ", nameOf(inside->element),
         ", so it cannot be ", wanted, "; change ", flag,
         ", or raise --max-error if it was widened to meet the error budget");
  return inside;
}

} // namespace

llvm::Error Interface::check(const Target &target) const {
  for (StringRef layout : {inputLayout, outputLayout})
    if (layout != "model" && layout != "nhwc")
      return llvm::createStringError("unknown layout '" + layout +
                                     "'; the layouts are: model, nhwc");
  if ((narrowsInt64 || narrowsFloat64) && target.fallback == Target::Fallback::Cpu)
    return llvm::createStringError(Twine("a .tin file has the model's own types; leave out ") +
                                   (narrowsInt64 ? "--narrow-int64" : "--narrow-float64") +
                                   ", or ',cpu'");
  for (StringRef type : {inputType, outputType}) {
    if (!llvm::is_contained({"auto", "float32", "int8", "uint8", "int16"}, type))
      return llvm::createStringError("unknown type '" + type +
                                     "'; the types are: auto, float32, int8, uint8, int16");
    if (type != "auto" && type != "float32" && target.fallback == Target::Fallback::Cpu)
      return llvm::createStringError("a .tin file has the model's own types; leave out "
                                     "--input-type and --output-type, or ',cpu'");
  }
  return llvm::Error::success();
}

void setLayouts(func::FuncOp function, const Interface &interface) {
  OpBuilder builder(function.front().getTerminator());
  for (OpOperand &output : function.front().getTerminator()->getOpOperands())
    if (Value value = output.get(); interface.outputLayout == "nhwc" && rankOf(value) == 4 &&
                                    !isWrittenChannelsLast(value) && constantShape(shapeOf(value)))
      output.set(GraphBuilder(builder, value.getLoc()).transpose(value, kToLast));
  for (BlockArgument input : function.getArguments())
    if (interface.inputLayout == "nhwc" && rankOf(input) == 4 && !isReadChannelsLast(input))
      retype(input,
             tensorType(applyPermutation(ArrayRef<Dim>(shapeOf(input)), kToLast),
                        elementTypeOf(input)),
             [&](GraphBuilder &graph) { return graph.transpose(input, kToFirst); });
  updateType(function);
}

void unifyStateScales(func::FuncOp function) {
  for (BlockArgument input : function.getArguments()) {
    if (!feederOf(input) || !isFloat(input))
      continue;
    OpOperand &output = function.front().getTerminator()->getOpOperand(*feederOf(input));
    auto last = output.get().getDefiningOp<DequantizeOp>();
    std::optional<Encoding> enters = encodingOfInput(input), leaves = encodingOf(last);
    if (!leaves || !(enters || input.use_empty()))
      continue;
    Encoding common = coveringBoth(*leaves, enters.value_or(*leaves));
    reencode(last.getInput().getDefiningOp(), common);
    if (encodingOf(output.get().getDefiningOp()) != common)
      output.set(roundedTo(output.get(), common, output.get().getLoc()));
    for (Operation *user : llvm::to_vector(input.getUsers()))
      reencode(user, common);
    quantization::eraseUnusedOps(function);
    auto others =
        llvm::filter_to_vector(llvm::make_pointer_range(input.getUses()), [&](OpOperand *use) {
          return encodingOf(use->getOwner()) != common;
        });
    for (OpOperand *use : others)
      use->set(roundedTo(input, common, input.getLoc()));
  }
}

void setTypes(func::FuncOp function, const Interface &interface, const Target &target) {
  Operation *end = function.front().getTerminator();
  OpBuilder builder(end);
  auto encodingOfOutput = [&](unsigned i) {
    return encodingOf(end->getOperand(i).getDefiningOp<DequantizeOp>());
  };
  // The output that feeds a state has the type of its input.
  DenseMap<unsigned, std::optional<Encoding>> feeders;
  for (BlockArgument input : function.getArguments()) {
    Type real = elementTypeOf(input);
    if (!isFloat(input))
      continue;
    std::optional<Encoding> inside = encodingOfInput(input);
    std::optional<unsigned> feeder = feederOf(input);
    if (input.use_empty())
      inside =
          feeder ? encodingOfOutput(*feeder)
                 : Encoding{builder.getIntegerType(interface.inputType == "int16" ? 16 : 8), 1, 0};
    if (feeder && inside != encodingOfOutput(*feeder))
      inside.reset();
    std::optional<Encoding> encoding =
        choose(inside, interface.inputType, target,
               "the input '" + inputName(function, input.getArgNumber()) + "'", "--input-type");
    if (feeder)
      feeders[*feeder] = encoding;
    if (encoding)
      retype(input, tensorType(shapeOf(input), encoding->element),
             [&](GraphBuilder &graph) { return dequantizeFrom(graph, input, *encoding, real); });
  }
  for (OpOperand &output : end->getOpOperands()) {
    Value real = output.get();
    unsigned i = output.getOperandNumber();
    if (!isFloat(real))
      continue;
    GraphBuilder graph(builder, real.getLoc());
    if (auto encoding =
            feeders.contains(i)
                ? feeders[i]
                : choose(encodingOfOutput(i), interface.outputType, target,
                         "the output '" + outputName(function, i) + "'", "--output-type"))
      output.set(quantizeTo(graph, real, *encoding));
  }
  quantization::eraseUnusedOps(function);
  updateType(function);
}

void expectStaticShapes(func::FuncOp function, const Capabilities &npu) {
  for (BlockArgument input : function.getArguments()) {
    std::string name = inputName(function, input.getArgNumber());
    auto extents = llvm::map_to_vector(shapeOf(input), [](const Dim &dim) { return dim.str(); });
    expect(constantShape(shapeOf(input)).has_value(), npu.name,
           " needs fixed shapes, but the input '", name, "' has the shape ", shapeOf(input),
           "; pass --shape ", name, "=", llvm::join(extents, ","), " with numbers for the names");
  }
}

} // namespace tinsmith::npu
