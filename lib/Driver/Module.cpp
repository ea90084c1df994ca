// A model under compilation, with the context that it lives in.
#include "tinsmith/Driver/Module.h"

#include "tinsmith/Dialect/Tin/IR/Interruption.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Driver/Pipelines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace tinsmith {
namespace {

/// Such as "model.onnx: node 'conv1': " or "graph.mlir:3:8: ".
std::string describePlace(Location location, StringRef moduleName) {
  SmallVector<StringRef> nodes = tin::nodeNames(location);
  if (!nodes.empty())
    return llvm::formatv("{0}: {1} '{2}': ", moduleName, nodes.size() == 1 ? "node" : "nodes",
                         llvm::join(nodes, "', '"));
  auto line = location->findInstanceOf<FileLineColLoc>();
  if (line && line.getLine() > 0)
    return llvm::formatv("{0}:{1}:{2}: ", line.getFilename().getValue(), line.getLine(),
                         line.getColumn());
  return (moduleName + ": ").str();
}

/// Any pass may run upstream's folder, which takes `dcast(qcast(x))` for `x`.
LogicalResult lowerQuantTypesIn(Operation *root) {
  if (auto function = dyn_cast<func::FuncOp>(root))
    return quantization::lowerQuantTypes(function);
  auto module = dyn_cast<ModuleOp>(root);
  return success(!module || llvm::all_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return succeeded(quantization::lowerQuantTypes(function));
  }));
}

struct AroundEachPass : PassInstrumentation {
  explicit AroundEachPass(std::function<void(Pass &)> after) : after(std::move(after)) {}
  void runAfterPass(Pass *pass, Operation *) override { after(*pass); }
  void runBeforePass(Pass *pass, Operation *op) override {
    if (failed(checkInterruption(op->getLoc())) || failed(lowerQuantTypesIn(op)))
      signalPassFailure(pass);
  }
  std::function<void(Pass &)> after;
};

/// Says so where weights are missing, which the verifier would only report as a wrong size.
LogicalResult checkWeightsArePresent(ModuleOp module) {
  WalkResult result = module.walk([](tin::ConstantOp constant) -> WalkResult {
    auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(constant.getValueAttr());
    if (!resource || resource.getRawHandle().getBlob())
      return WalkResult::advance();
    return constant.emitError("the text lacks this weight; print the module as resumable");
  });
  return failure(result.wasInterrupted());
}

/// Below this, no count of elements or bytes overflows.
constexpr uint64_t kMostElements = uint64_t(1) << 44;

/// A symbolic extent counts as its largest number.
bool isTooLarge(Type type) {
  uint64_t count = 1;
  for (const tin::Dim &dim : tin::hasKnownShape(type) ? tin::shapeOf(type) : tin::Shape()) {
    uint64_t extent = std::max<uint64_t>(llvm::AbsoluteValue(dim.constantTerm()), 1);
    for (const tin::Dim::Term &term : dim.terms())
      extent = std::max(extent, llvm::AbsoluteValue(term.coefficient));
    count = llvm::SaturatingMultiply(count, extent);
  }
  return count > kMostElements;
}

LogicalResult checkSizesAndVerify(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    SmallVector<Type> types(op->getResultTypes());
    if (auto function = dyn_cast<func::FuncOp>(op); function && function.getFunctionTypeAttr())
      llvm::append_range(types, function.getArgumentTypes());
    if (auto *found = llvm::find_if(types, isTooLarge); found != types.end())
      return op->emitOpError() << "has the type " << *found << ", which is too large";
    return WalkResult::advance();
  });
  return result.wasInterrupted() ? failure() : verify(module);
}

} // namespace

struct Module::Shared {
  explicit Shared(std::string moduleName) : name(std::move(moduleName)) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<tin::TinDialect, func::FuncDialect, quant::QuantDialect>();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) { keep(diagnostic); });
  }

  void keep(const Diagnostic &diagnostic) {
    std::string text = diagnostic.str();
    for (const Diagnostic &note : diagnostic.getNotes())
      text += "\n  " + note.str();
    std::string place = describePlace(diagnostic.getLocation(), name);
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors.push_back(place + text);
    else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      remarks.push_back("warning: " + place + text);
    else
      remarks.push_back("remark: " + place + text);
  }

  void releaseUnusedWeights() {
    // For a moment the modules get one parent, under which their uses are looked for.
    OwningOpRef<ModuleOp> all = ModuleOp::create(UnknownLoc::get(&context));
    for (ModuleOp module : modules)
      all->push_back(module);
    tin::releaseUnusedWeights(*all);
    for (ModuleOp module : modules)
      module->remove();
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::string name;
  std::vector<ModuleOp> modules;
  std::vector<std::string> errors, remarks;
  std::vector<Snapshot> *trace = nullptr;
};

Module::Module(std::string name) : shared(std::make_shared<Shared>(std::move(name))) {
  root = ModuleOp::create(UnknownLoc::get(&context()));
  shared->modules.push_back(op());
}

Module::Module(std::shared_ptr<Shared> shared, OwningOpRef<ModuleOp> root)
    : shared(std::move(shared)), root(std::move(root)) {
  this->shared->modules.push_back(op());
}

Module &Module::operator=(Module other) {
  std::swap(shared, other.shared);
  std::swap(root, other.root);
  return *this;
}

Module::~Module() {
  if (!shared)
    return;
  llvm::erase(shared->modules, op());
  if (!shared->modules.empty())
    releaseUnusedWeights();
}

llvm::Error Module::adopt(OwningOpRef<ModuleOp> replacement) {
  if (!replacement)
    return takeError();
  *this = Module(shared, std::move(replacement));
  return llvm::Error::success();
}

llvm::Error Module::importFile(StringRef path, const ImportOptions &options) {
  return adopt(importOnnxFile(path, context(), options));
}

llvm::Error Module::importBytes(StringRef bytes, const ImportOptions &options) {
  return adopt(importOnnxBytes(bytes, name(), context(), options));
}

llvm::Error Module::parse(const llvm::SourceMgr &source) {
  auto parsed =
      parseSourceFile<ModuleOp>(source, ParserConfig(&context(), /*verifyAfterParse=*/false));
  if (!parsed || failed(checkWeightsArePresent(*parsed)) || failed(checkSizesAndVerify(*parsed)))
    return takeError();
  return adopt(std::move(parsed));
}

Module Module::clone() const { return {shared, op().clone()}; }

bool Module::hasClones() const { return shared->modules.size() > 1; }

MLIRContext &Module::context() const { return shared->context; }

const std::string &Module::name() const { return shared->name; }

llvm::Error Module::verify() const {
  return failed(checkSizesAndVerify(op())) ? takeError() : llvm::Error::success();
}

std::unique_ptr<PassManager> Module::makePassManager() const {
  auto passes = std::make_unique<PassManager>(&context(), ModuleOp::getOperationName(),
                                              PassManager::Nesting::Implicit);
  auto after = [weak = std::weak_ptr(shared), module = op()](Pass &pass) {
    std::shared_ptr<Shared> owner = weak.lock();
    // A pass without a name only holds others.
    if (owner->trace && !pass.getArgument().empty())
      owner->trace->emplace_back(pass.getArgument(), Module(owner, ModuleOp(module).clone()));
    owner->releaseUnusedWeights();
  };
  passes->addInstrumentation(std::make_unique<AroundEachPass>(after));
  return passes;
}

llvm::Error Module::run(PassManager &passes) {
  return failed(passes.run(op())) ? takeError() : llvm::Error::success();
}

llvm::Error Module::runOnThreads(PassManager &passes) {
  context().enableMultithreading();
  llvm::scope_exit joinThreads([&] { context().disableMultithreading(); });
  return run(passes);
}

llvm::Error Module::run(function_ref<void(OpPassManager &)> build) {
  std::unique_ptr<PassManager> passes = makePassManager();
  build(*passes);
  return run(*passes);
}

llvm::Error Module::runPasses(StringRef pipeline) {
  std::unique_ptr<PassManager> passes = makePassManager();
  for (StringRef step : splitPipeline(pipeline))
    if (llvm::Error error = addStep(*passes, step))
      return error;
  return run(*passes);
}

void Module::traceInto(std::vector<Snapshot> *snapshots) { shared->trace = snapshots; }

void Module::releaseUnusedWeights() const { shared->releaseUnusedWeights(); }

void Module::print(raw_ostream &stream, bool resumable) const {
  OpPrintingFlags flags;
  if (resumable)
    flags.enableDebugInfo();
  else
    flags.elideLargeResourceString(0);
  op()->print(stream, flags);
}

llvm::Error Module::takeError() const {
  return llvm::createStringError(llvm::join(std::exchange(shared->errors, {}), "\n"));
}

std::vector<std::string> Module::takeRemarks() const { return std::exchange(shared->remarks, {}); }

llvm::Error withDiagnostics(llvm::Error error, ArrayRef<Module> modules) {
  if (!error)
    return error;
  SmallVector<std::string> messages;
  for (const Module &module : modules)
    messages.push_back(llvm::toString(module.takeError()));
  messages.push_back(llvm::toString(std::move(error)));
  llvm::erase(messages, "");
  return llvm::createStringError(llvm::join(messages, "\n"));
}

} // namespace tinsmith
