// The steps from generated MLIR to machine code.
#include "Backend.h"

#include "Math.h"
#include "NativeCode.h"

#include "tinsmith/Dialect/Tin/IR/Interruption.h"
#include "tinsmith/Target/CPU/Compile.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;

namespace tinsmith::cpu {
namespace {

/// The generators have unrolled and vectorised already, and LLVM's own attempts would only undo
/// their register tiles. Nothing here turns a loop into a library call, either.
constexpr StringLiteral kHotPipeline =
    "function(sroa,early-cse,instsimplify,simplifycfg,loop-mssa(loop-rotate,licm),"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce)";

StringRef abiNameOf(const Target &target) {
  return target.family == Target::Family::RiscV ? "lp64d" : "";
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kHotPipeline));
  passes.run(module, modules);
}

} // namespace

Lowering::Lowering(MLIRContext *context, const Target &target, bool isLinked)
    : target(target), isLinked(isLinked), types(context), legal(*context) {
  legal.addLegalOp<ModuleOp>();
  RewritePatternSet expansions(context), conversions(context);
  arith::populateExpandBFloat16Patterns(expansions);
  populateSCFToControlFlowConversionPatterns(conversions);
  cf::populateControlFlowToLLVMConversionPatterns(types, conversions);
  arith::populateArithToLLVMConversionPatterns(types, conversions);
  populateMathToLLVMConversionPatterns(types, conversions);
  populateVectorToLLVMConversionPatterns(types, conversions);
  expand = std::move(expansions);
  convert = std::move(conversions);
}

std::unique_ptr<llvm::Module> Lowering::run(ModuleOp module, llvm::LLVMContext &context) {
  if (failed(verify(module)))
    return nullptr;
  expandMath(module, isLinked);
  if (target.family == Target::Family::CortexM)
    expandNewerMath(module);
  walkAndApplyPatterns(module, expand);
  if (failed(applyFullConversion(module, legal, convert)))
    return nullptr;
  // Loads and stores that name no alignment get the target's.
  module->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(module.getContext(),
                      llvm::Triple(target.triple).computeDataLayout(abiNameOf(target))));
  return translateModuleToLLVMIR(module, context, "tinsmith");
}

std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, bool isHot,
                                                   bool isLinked) {
  llvm::Triple triple(target.triple);
  llvm::TargetOptions options;
  // So that a program's linker can drop the form of the model that it does not use.
  options.FunctionSections = options.DataSections = isLinked;
  options.MCOptions.ABIName = abiNameOf(target);
  auto features =
      llvm::map_to_vector(target.features, [](const std::string &name) { return "+" + name; });
  bool isMicrocontroller = target.family == Target::Family::CortexM;
  // A Cortex-M's unit for doubles is optional too, and no triple tells of it.
  if (isMicrocontroller)
    features.emplace_back(triple.isHardFloatABI() ? "-fp64" : "-fpregs");
  // Whatever processor it names, code without these features may be run on a Cortex-A53.
  if (target.family == Target::Family::AArch64 && !target.has("dotprod") &&
      !target.has("fullfp16") && !triple.isOSDarwin())
    features.emplace_back("+fix-cortex-a53-835769");
  std::string unused;
  // Only the listed features may be used, so the processor's name guides nothing but tuning.
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(
              triple, target.baseCpu, llvm::join(features, ","), options,
              isMicrocontroller && isLinked ? llvm::Reloc::Static : llvm::Reloc::PIC_,
              llvm::CodeModel::Small,
              isHot ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

void prepare(llvm::Module &module, llvm::TargetMachine &machine, const Target &target, bool isHot) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isIntrinsic())
      continue;
    function.setVisibility(llvm::GlobalValue::HiddenVisibility);
    function.setDoesNotThrow();
    function.addFnAttr("no-builtins");
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
    function.addFnAttr("tune-cpu", target.tuneCpu);
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
  }
  if (isHot)
    optimize(module, machine);
}

std::string emit(llvm::Module &module, llvm::TargetMachine &machine, llvm::CodeGenFileType type) {
  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(bytes);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

FailureOr<std::vector<std::string>> compileObjects(ArrayRef<CodeUnit> units, const Target &target,
                                                   raw_ostream *assemblyListing) {
  struct Job {
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module;
  };
  std::vector<std::string> objects(units.size()), listings(units.size());
  Location location = units.front().module->getLoc();
  Lowering lowering(location.getContext(), target, /*isLinked=*/false);
  std::vector<std::shared_future<void>> results;
  std::atomic<bool> isOver = false;
  llvm::DefaultThreadPool pool;
  // The pool waits for its jobs, which after a failure need not start.
  llvm::scope_exit abandon([&] { isOver = true; });
  for (auto [position, unit] : llvm::enumerate(units)) {
    auto job = std::make_shared<Job>();
    job->context.setDiscardValueNames(true);
    job->module = lowering.run(unit.module, job->context);
    if (!job->module || failed(checkInterruption(location)))
      return failure();
    results.push_back(pool.async([&, job, position = position, isHot = unit.isHot]() mutable {
      // The future outlives the work, and would keep the job's memory.
      std::shared_ptr<Job> own = std::move(job);
      if (isOver)
        return;
      std::unique_ptr<llvm::TargetMachine> machine = createMachine(target, isHot);
      prepare(*own->module, *machine, target, isHot);
      if (assemblyListing)
        listings[position] =
            emit(*llvm::CloneModule(*own->module), *machine, llvm::CodeGenFileType::AssemblyFile);
      objects[position] = emit(*own->module, *machine, llvm::CodeGenFileType::ObjectFile);
    }));
  }
  for (const std::shared_future<void> &result : results) {
    if (failed(checkInterruption(location)))
      return failure();
    // Passes on what a handler of LLVM's fatal errors threw.
    result.get();
  }
  if (assemblyListing)
    llvm::interleave(listings, *assemblyListing, "");
  return objects;
}

} // namespace tinsmith::cpu
