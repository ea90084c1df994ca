// What an application sees of a model's inputs and outputs: pixels, states and quantization.
#include "tinsmith/Driver/Interface.h"

#include "tinsmith/Backend/Options.h"
#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Driver/Signature.h"

#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith {
namespace {

template <typename Action>
llvm::Error withMain(Module &module, Action action) {
  llvm::Expected<func::FuncOp> function = mainFunction(module);
  if (!function)
    return function.takeError();
  try {
    action(*function);
  } catch (const Refusal &refusal) {
    return llvm::createStringError(module.name() + ": " + refusal.what());
  }
  return llvm::Error::success();
}

size_t positionOf(StringRef name, ArrayRef<std::string> names, StringRef kind) {
  size_t position = llvm::find(names, name) - names.begin();
  expect(position < names.size(), "there is no ", kind, " named '", name, "'; the ", kind,
         "s are '", llvm::join(names, "', '"), "'");
  return position;
}

void convertPixels(func::FuncOp function, StringRef name, const PixelConversion &conversion) {
  BlockArgument input = function.getArgument(positionOf(name, inputNames(function), "input"));
  expect(hasKnownShape(input.getType()) && isa<FloatType>(elementTypeOf(input)) &&
             (rankOf(input) == 3 || rankOf(input) == 4),
         "the input '", name, "' cannot take pixels, as it is not floats of three or four axes");
  Shape shape = shapeOf(input);
  int64_t last = rankOf(input) - 1;
  auto holdsChannels = [&](int64_t axis) {
    return shape[axis] == 1 || shape[axis] == 3 || shape[axis] == 4;
  };
  expect(holdsChannels(last - 2) || holdsChannels(last), "the input '", name, "' has the shape ",
         shape, ", with no axis of 1, 3 or 4 channels; fix it with --shape");
  auto order = llvm::to_vector(llvm::seq(last + 1));
  if (holdsChannels(last - 2)) {
    std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
    std::rotate(order.end() - 3, order.end() - 1, order.end());
  }

  int64_t channels = *shape.back().constant();
  expect(!conversion.reversesChannels || channels != 4, "four channels cannot be reversed");
  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  Array factors({channels}, builder.getF32Type()), offsets({channels}, builder.getF32Type());
  for (int64_t channel = 0; channel < channels; ++channel) {
    auto own = [&](ArrayRef<double> numbers, StringRef what) {
      expect(numbers.size() == 1 || int64_t(numbers.size()) == channels, "the ", what, " has ",
             numbers.size(), " numbers, but '", name, "' has ", channels, " channels");
      return numbers[channel % numbers.size()];
    };
    double deviation = own(conversion.deviation, "std"), mean = own(conversion.mean, "mean");
    expect(std::isfinite(conversion.white * mean / deviation),
           "the mean, std and white must be finite, and the std not 0");
    factors.setFloat(channel, conversion.white / 255 / deviation);
    offsets.setFloat(channel, -mean / deviation);
  }

  auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
  Type element = elementTypeOf(input);
  input.setType(tensorType(shape, builder.getIntegerType(8, /*isSigned=*/false)));
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  GraphBuilder graph(builder, NameLoc::get(builder.getStringAttr("pixels:" + name)));
  Value x = conversion.reversesChannels ? graph.sliceAxis(input, last, channels - 1, channels, -1)
                                        : input;
  x = graph.cast(x, builder.getF32Type());
  x = graph.binary<MulOp>(x, graph.broadcastAlong(graph.constant(factors), last, shape));
  x = graph.binary<AddOp>(x, graph.broadcastAlong(graph.constant(offsets), last, shape));
  x = graph.transpose(graph.cast(x, element), order);
  for (OpOperand *use : uses)
    use->set(x);
}

/// The name of the output that feeds this input, if the pattern is for it.
std::optional<std::string> feederOf(StringRef input, const StatePattern &pattern) {
  auto [before, after] = StringRef(pattern.first).split('*');
  if (!StringRef(pattern.first).contains('*') || !StringRef(pattern.second).contains('*'))
    return input == pattern.first ? std::optional(pattern.second) : std::nullopt;
  if (!input.consume_front(before) || !input.consume_back(after))
    return std::nullopt;
  auto [start, end] = StringRef(pattern.second).split('*');
  return (start + input + end).str();
}

void declareState(func::FuncOp function, unsigned input, StringRef feeder) {
  std::vector<std::string> names = inputNames(function);
  auto output = int64_t(positionOf(feeder, outputNames(function), "output"));
  Value before = function.getArgument(input);
  Value after = function.front().getTerminator()->getOperand(output);
  auto narrowType = [&](DictionaryAttr x) {
    return x ? x.get(TinDialect::kNarrowTypeAttr) : Attribute();
  };
  bool fits =
      hasKnownShape(before.getType()) && hasKnownShape(after.getType()) &&
      elementTypeOf(before) == elementTypeOf(after) && rankOf(before) == rankOf(after) &&
      narrowType(function.getArgAttrDict(input)) == narrowType(function.getResultAttrDict(output));
  expect(fits, "the output '", feeder, "' cannot feed the input '", names[input],
         "', as their types or ranks differ");
  for (auto [taken, given] : llvm::zip_equal(shapeOf(before), shapeOf(after)))
    expect(!taken.isConstant() || taken == given, "the output '", feeder, "' has the shape ",
           shapeOf(after), ", and cannot feed the input '", names[input], "' of ", shapeOf(before),
           "; leave the axes that change out of --shape");
  IntegerAttr mark = Builder(function).getI64IntegerAttr(output);
  for (unsigned other = 0; other < function.getNumArguments(); ++other)
    expect(other == input || function.getArgAttr(other, TinDialect::kStateAttr) != mark,
           "the output '", feeder, "' can feed only one input");
  function.setArgAttr(input, TinDialect::kStateAttr, mark);
}

/// The names that exporters give the output which feeds this input, the likeliest first.
SmallVector<std::string> usualFeeders(StringRef input) {
  constexpr std::pair<StringLiteral, StringLiteral> kRenamings[] = {{"past_key_values", "present"},
                                                                    {"past_key_value", "present"},
                                                                    {"past", "present"},
                                                                    {"past", "new"},
                                                                    {"_in", "_out"},
                                                                    {"in_", "out_"},
                                                                    {"_input", "_output"},
                                                                    {"input_", "output_"}};
  constexpr StringLiteral kPrefixes[] = {"present_", "present.", "new_", "out_",
                                         "output_",  "updated_", "next_"};
  constexpr StringLiteral kSuffixes[] = {"_out", "_output", "_new", "_updated", "_next", ".out"};
  SmallVector<std::string> names;
  if (!llvm::Regex("past|cache|(^|[._])kv([._]|$)", llvm::Regex::IgnoreCase).match(input))
    return names;
  for (auto [from, to] : kRenamings)
    for (size_t at : {input.find(from), input.rfind(from)})
      if (at != StringRef::npos)
        names.push_back((input.take_front(at) + to + input.drop_front(at + from.size())).str());
  for (StringRef prefix : kPrefixes)
    names.push_back((prefix + input).str());
  for (StringRef suffix : kSuffixes)
    names.push_back((input + suffix).str());
  return names;
}

std::optional<std::string> usualFeederOf(StringRef input, ArrayRef<std::string> outputs) {
  for (const std::string &name : usualFeeders(input))
    if (llvm::is_contained(outputs, name))
      return name;
  return std::nullopt;
}

using Scale = std::optional<std::pair<double, double>>;

template <typename Op>
Scale scaleOf(Operation *op) {
  auto conversion = dyn_cast_if_present<Op>(op);
  auto scale = conversion ? uniformValue(conversion.getScale()) : std::nullopt;
  auto zeroPoint = conversion ? uniformValue(conversion.getZeroPoint()) : std::nullopt;
  return scale && zeroPoint ? Scale({*scale, *zeroPoint}) : std::nullopt;
}

bool onlyCopiesElements(Operation *op) {
  auto resize = dyn_cast<ResizeOp>(op);
  return isView(op) || (resize && resize.getMode() == Interpolation::Nearest);
}

Scale scaleOfReaders(Value tensor) {
  auto scales = llvm::map_to_vector(tensor.getUsers(), [](Operation *user) {
    return onlyCopiesElements(user) ? scaleOfReaders(user->getResult(0))
                                    : scaleOf<DequantizeOp>(user);
  });
  return !scales.empty() && llvm::all_equal(scales) ? scales.front() : std::nullopt;
}

Scale scaleOfWriter(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && onlyCopiesElements(op) ? scaleOfWriter(op->getOperand(0)) : scaleOf<QuantizeOp>(op);
}

} // namespace

llvm::Error takePixels(Module &module, StringRef input, const PixelConversion &conversion) {
  return withMain(module,
                  [&](func::FuncOp function) { convertPixels(function, input, conversion); });
}

llvm::Error declareStates(MutableArrayRef<Module> modules, ArrayRef<StatePattern> patterns) {
  // A session sizes its states by the names of their dimensions.
  for (Module &module : modules)
    if (!patterns.empty())
      tieAliases(module.op());
  for (const StatePattern &pattern : patterns) {
    bool isUsed = false;
    bool isAuto = pattern.first == kStateOption.shorthand && pattern.second.empty();
    auto declare = [&](func::FuncOp function) {
      std::vector<std::string> outputs = outputNames(function);
      for (auto [input, name] : llvm::enumerate(inputNames(function)))
        if (auto feeder = isAuto ? usualFeederOf(name, outputs) : feederOf(name, pattern)) {
          // A pair that was named wins.
          if (!isAuto || !function.getArgAttr(input, TinDialect::kStateAttr))
            declareState(function, input, *feeder);
          isUsed = true;
        }
    };
    for (Module &module : modules)
      if (llvm::Error error = withMain(module, declare))
        return error;
    if (!isUsed)
      return withMain(modules.back(), [&](func::FuncOp function) {
        expect(!isAuto,
               "--state auto found no input and output with the names of a cache, such as "
               "past_key_values.0.key and present.0.key; name them, as in --state "
               "'past_*=present_*'. The inputs are '",
               llvm::join(inputNames(function), "', '"), "', and the outputs '",
               llvm::join(outputNames(function), "', '"), "'");
        refuse("no input matches the state '", pattern.first, "=", pattern.second,
               "'; the inputs are '", llvm::join(inputNames(function), "', '"), "'");
      });
  }
  return llvm::Error::success();
}

void noteQuantization(Module &module) {
  Builder b(&module.context());
  auto marks = [&](Scale scale) -> SmallVector<NamedAttribute> {
    if (!scale)
      return {};
    return {{TinDialect::kScaleAttr, b.getF32FloatAttr(float(scale->first))},
            {TinDialect::kZeroPointAttr, b.getI64IntegerAttr(int64_t(scale->second))}};
  };
  for (func::FuncOp function : module.op().getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    for (BlockArgument input : function.getArguments())
      for (NamedAttribute mark : marks(scaleOfReaders(input)))
        function.setArgAttr(input.getArgNumber(), mark.getName(), mark.getValue());
    for (OpOperand &output : function.front().getTerminator()->getOpOperands())
      for (NamedAttribute mark : marks(scaleOfWriter(output.get())))
        function.setResultAttr(output.getOperandNumber(), mark.getName(), mark.getValue());
  }
}

} // namespace tinsmith
