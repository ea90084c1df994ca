// The inputs and outputs of a module's graph: naming them, adding them, and cutting at new ones.
#include "tinsmith/Driver/Signature.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

using namespace mlir;

namespace tinsmith {
namespace {

constexpr StringLiteral kNameAttr = tin::TinDialect::kNameAttr;

DictionaryAttr nameAttributes(MLIRContext *context, StringRef name) {
  Builder builder(context);
  return builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
}

Operation *returnOf(func::FuncOp function) { return function.front().getTerminator(); }

/// The named dimensions that can be read off the shape of an input.
std::set<std::string> givenDimensions(ValueRange inputs) {
  std::set<std::string> symbols;
  for (Value input : inputs)
    if (tin::hasKnownShape(input.getType()))
      for (const tin::Dim &dim : tin::shapeOf(input))
        if (std::optional<StringRef> name = dim.asSymbol())
          symbols.insert(name->str());
  return symbols;
}

/// Drops the inputs from `first` on that nothing reads. With `keepShapes`, one stays if its
/// shape gives a dimension that the graph needs.
void dropUnusedInputs(func::FuncOp function, unsigned first, bool keepShapes) {
  std::set<std::string> needed;
  function.getBody().walk([&](Operation *op) {
    if (!isa<tin::RequireOp>(op))
      needed.merge(tin::usedSymbols(op));
  });
  llvm::BitVector unused(function.getNumArguments());
  for (BlockArgument input : function.getArguments()) {
    unused[input.getArgNumber()] = input.getArgNumber() >= first && input.use_empty();
    if (!unused[input.getArgNumber()])
      for (const std::string &symbol : givenDimensions(input))
        needed.erase(symbol);
  }
  for (BlockArgument input : keepShapes ? function.getArguments() : Block::BlockArgListType())
    for (const std::string &symbol : givenDimensions(input))
      if (needed.erase(symbol))
        unused.reset(input.getArgNumber());
  (void)function.eraseArguments(unused);
}

void dropChecksOfLostDimensions(func::FuncOp function) {
  std::set<std::string> given = givenDimensions(function.getArguments());
  given.merge(tin::definedSymbols(function.front()));
  function.walk([&](tin::RequireOp check) {
    if (!llvm::includes(given, tin::usedSymbols(check)))
      check.erase();
  });
}

llvm::Expected<SmallVector<Value>> findAll(const Module &module, ArrayRef<std::string> names) {
  SmallVector<Value> values;
  for (const std::string &name : names) {
    if (llvm::count(names, name) > 1)
      return llvm::createStringError(module.name() + ": '" + name + "' is named twice");
    if (llvm::Error error = findNamedTensor(module, name).moveInto(values.emplace_back()))
      return std::move(error);
  }
  return values;
}

} // namespace

llvm::Expected<func::FuncOp> mainFunction(const Module &module) {
  auto functions = module.op().getOps<func::FuncOp>();
  auto function = module.op().lookupSymbol<func::FuncOp>("main");
  if (!function && !functions.empty())
    function = *functions.begin();
  if (!function || !function.getBody().hasOneBlock() || !isa<func::ReturnOp>(returnOf(function)))
    return llvm::createStringError(module.name() + ": there is no function that is one block");
  return function;
}

void addMainFunction(Module &module) {
  auto builder = OpBuilder::atBlockEnd(module.op().getBody());
  Location location = builder.getUnknownLoc();
  auto function = func::FuncOp::create(builder, location, "main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());
  func::ReturnOp::create(builder, location);
}

std::vector<std::string> inputNames(func::FuncOp function) {
  std::vector<std::string> names;
  for (unsigned i = 0; i < function.getNumArguments(); ++i) {
    auto name = function.getArgAttrOfType<StringAttr>(i, kNameAttr);
    names.push_back(name ? name.str() : "input" + std::to_string(i));
  }
  return names;
}

std::vector<std::string> outputNames(func::FuncOp function) {
  std::vector<std::string> names;
  for (unsigned i = 0; i < function.getNumResults(); ++i) {
    auto name = function.getResultAttrOfType<StringAttr>(i, kNameAttr);
    names.push_back(name ? name.str() : "output" + std::to_string(i));
  }
  return names;
}

Value addInput(func::FuncOp function, StringRef name, Type type) {
  unsigned index = function.getNumArguments();
  (void)function.insertArgument(index, type, nameAttributes(type.getContext(), name),
                                UnknownLoc::get(type.getContext()));
  return function.getArgument(index);
}

void addOutput(func::FuncOp function, StringRef name, Value value) {
  unsigned index = function.getNumResults();
  (void)function.insertResult(index, value.getType(), nameAttributes(value.getContext(), name));
  returnOf(function)->insertOperands(index, value);
}

llvm::Expected<Value> findNamedTensor(const Module &module, StringRef name) {
  llvm::Expected<func::FuncOp> function = mainFunction(module);
  if (!function)
    return function.takeError();
  for (auto [candidate, value] : llvm::zip(inputNames(*function), function->getArguments()))
    if (candidate == name)
      return value;
  for (auto [candidate, value] :
       llvm::zip(outputNames(*function), returnOf(*function)->getOperands()))
    if (candidate == name)
      return value;
  if (Value value = findTensor(module.op(), name);
      value && value.getParentBlock() == &function->front())
    return value;
  return llvm::createStringError(module.name() + ": there is no tensor named '" + name +
                                 "'; passes remove tensors, so look for it before they run");
}

std::set<std::string> unboundDimensions(func::FuncOp function) {
  std::set<std::string> symbols = tin::usedSymbols(function);
  for (const std::string &symbol : givenDimensions(function.getArguments()))
    symbols.erase(symbol);
  return symbols;
}

void removeDeadOps(func::FuncOp function) {
  tin::removeDeadOps(function.front(), /*keepsChecks=*/false);
  tin::removeDeadFunctions(function->getParentOfType<ModuleOp>());
}

llvm::Expected<Module> cut(const Module &module, ArrayRef<std::string> inputs,
                           ArrayRef<std::string> outputs) {
  if (llvm::Error error = module.verify())
    return std::move(error);
  Module part = module.clone();
  func::FuncOp function;
  SmallVector<Value> sources, sinks;
  if (llvm::Error error = mainFunction(part).moveInto(function))
    return std::move(error);
  if (llvm::Error error = findAll(part, inputs).moveInto(sources))
    return std::move(error);
  if (llvm::Error error = findAll(part, outputs).moveInto(sinks))
    return std::move(error);

  if (!outputs.empty()) {
    (void)function.eraseResults(llvm::BitVector(function.getNumResults(), true));
    returnOf(function)->setOperands({});
  }
  for (auto [name, value] : llvm::zip_equal(outputs, sinks))
    addOutput(function, name, value);
  for (auto [index, name, value] : llvm::enumerate(inputs, sources)) {
    (void)function.insertArgument(index, value.getType(), nameAttributes(&part.context(), name),
                                  value.getLoc());
    value.replaceAllUsesWith(function.getArgument(index));
  }
  removeDeadOps(function);
  // The inputs whose aliases an inner tensor has may be cut off.
  if (!inputs.empty())
    tin::tieAliases(part.op());
  dropUnusedInputs(function, inputs.size(), /*keepShapes=*/inputs.empty());
  dropChecksOfLostDimensions(function);
  if (std::set<std::string> lost = unboundDimensions(function); !lost.empty())
    return llvm::createStringError(module.name() + ": no input of the part has the dimension '" +
                                   *lost.begin() +
                                   "' as an extent; load the model with static shapes");
  return part;
}

void cutOutUnknownOps(func::FuncOp function) {
  for (tin::OpaqueOp op : llvm::to_vector(function.getOps<tin::OpaqueOp>()))
    for (Value result : op.getResults())
      result.replaceAllUsesWith(addInput(function, "", result.getType()));
  for (tin::OpaqueOp op : llvm::to_vector(function.getOps<tin::OpaqueOp>())) {
    for (Value operand : op.getOperands())
      addOutput(function, "", operand);
    op.erase();
  }
  auto isUnknown = [](Type type) { return !tin::hasKnownShape(type); };
  llvm::BitVector inputs, outputs;
  for (Type type : function.getArgumentTypes())
    inputs.push_back(isUnknown(type));
  for (Type type : function.getResultTypes())
    outputs.push_back(isUnknown(type));
  function.front().getTerminator()->eraseOperands(outputs);
  (void)function.eraseResults(outputs);
  (void)function.eraseArguments(inputs);
}

} // namespace tinsmith
