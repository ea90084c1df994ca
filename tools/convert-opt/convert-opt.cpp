// Runs passes on an ONNX model or on MLIR text, as mlir-opt does.
#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Conversion/ONNX/DataFiles.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Driver/Compile.h"
#include "tinsmith/Driver/Export.h"
#include "tinsmith/Driver/Files.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/ToolUtilities.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <csignal>

using namespace mlir;
using namespace tinsmith;
namespace cl = llvm::cl;

namespace {

enum ExitCode { kSuccess, kBadInput, kBadUsage };
enum class Emit { IR, Artifact, Code, Assembly, Onnx, OnnxText };

struct PhaseOption : cl::opt<Phase> {
  PhaseOption(StringRef name, StringRef description) : cl::opt<Phase>(name, cl::desc(description)) {
    for (const PhaseDescription &phase : phases())
      getParser().addLiteralOption(phase.name, phase.phase, phase.summary);
  }
};

struct Options {
  cl::opt<std::string> input{cl::Positional, cl::desc("<.onnx, .onnxtxt or MLIR file>"),
                             cl::init("-")};
  cl::opt<std::string> output{"o", cl::desc("Where to write"), cl::value_desc("file"),
                              cl::init("-")};
  cl::list<std::string> shapes{"shape", cl::desc("Fix the shape of an ONNX model's input"),
                               cl::value_desc("name=1,3,224,224")};
  cl::opt<bool> keepUnknownOps{"keep-unknown-ops",
                               cl::desc("Import the nodes that are not supported as tin.opaque")};
  cl::opt<bool> mapWeights{"map-weights", cl::desc("Map external data instead of reading it")};
  cl::opt<bool> remarks{"remarks", cl::desc("Say why each reshape and transpose stayed")};
  PhaseOption stopAfter{"stop-after", "After the passes, run the phases up to this one"};
  PhaseOption resumeAfter{"resume-after", "After the passes, run the phases that follow this one"};
  cl::opt<Emit> emit{"emit", cl::desc("What to write"), cl::init(Emit::IR),
                     cl::values(clEnumValN(Emit::IR, "ir", "The module (default)"),
                                clEnumValN(Emit::Artifact, "artifact", "A .tin file"),
                                clEnumValN(Emit::Code, "code", "The generated kernels, as MLIR"),
                                clEnumValN(Emit::Assembly, "assembly", "The machine code"),
                                clEnumValN(Emit::Onnx, "onnx", "An ONNX model"),
                                clEnumValN(Emit::OnnxText, "onnx-text",
                                           "An ONNX model as text, without large weights"))};
  cl::opt<int64_t> opset{"opset", cl::desc("The opset to write (default: the model's own)")};
  cl::opt<bool> resumable{
      "resumable",
      cl::desc("Print weights and locations too (the default with -o or --stop-after)")};
  cl::opt<Backend> target{"target", cl::desc("The kind of device"), cl::init(Backend::Cpu),
                          cl::values(clEnumValN(Backend::Cpu, "cpu", "Native code (default)"),
                                     clEnumValN(Backend::Vulkan, "vulkan", "SPIR-V"))};
  cl::opt<std::string> precision{"precision", cl::desc("f32, f16, or for the CPU bf16"),
                                 cl::init("f32")};
  cl::opt<bool> portable{"portable",
                         cl::desc("With =false, no variants for GPUs with fewer features"),
                         cl::init(true)};
  cl::opt<std::string> triple{"triple", cl::desc("The platform to compile for")};
  cl::opt<std::string> cpu{"cpu", cl::desc("The processors to compile for, separated by commas"),
                           cl::init("native")};
  cl::opt<bool> tuned{"tuned", cl::desc("With =false, every kernel takes the generic path"),
                      cl::init(true)};
  cl::list<std::string> disabled{"disable", cl::desc("Optimisations to do without"),
                                 cl::CommaSeparated};
  cl::opt<bool> splitInput{"split-input-file",
                           cl::desc("Treat the parts between `// -----` lines separately")};
  cl::opt<bool> verifyDiagnostics{"verify-diagnostics",
                                  cl::desc("Check the diagnostics against `expected-*` comments")};
  cl::opt<bool> printOperators{"print-operators",
                               cl::desc("List the ONNX operators that can be imported")};
  cl::opt<bool> printNpuOps{"print-npu-ops", cl::desc("List the ops that each NPU has")};
  PassPipelineCLParser passes{"", "Passes and phases to run, in order", "p"};

  bool readsOnnx() const {
    StringRef extension = llvm::sys::path::extension(input);
    return extension.equals_insensitive(".onnx") || extension.equals_insensitive(".onnxtxt");
  }
  bool writesOnnx() const { return emit == Emit::Onnx || emit == Emit::OnnxText; }
  std::optional<int64_t> wantedOpset() const {
    return opset.getNumOccurrences() ? std::optional<int64_t>(opset) : std::nullopt;
  }
  Phase lastPhase() const {
    if (stopAfter.getNumOccurrences())
      return stopAfter;
    return resumeAfter.getNumOccurrences() ? Phase::PlanMemory : Phase::Import;
  }
  bool printsResumable() const {
    return resumable.getNumOccurrences() ? bool(resumable)
                                         : output != "-" || stopAfter.getNumOccurrences();
  }
};

void unregisterOptions() {
  SmallVector<cl::Option *> options;
  for (auto &[name, option] : cl::getRegisteredOptions())
    if (!llvm::is_contained({"h", "help", "help-hidden", "version"}, name))
      options.push_back(option);
  for (cl::Option *option : options)
    option->removeArgument();
}

/// Returns whether there was none. An empty one was already shown by a handler.
bool report(llvm::Error error) {
  if (!error)
    return true;
  std::string message = llvm::toString(std::move(error));
  if (!message.empty())
    llvm::errs() << "error: " << message << '\n';
  return false;
}

llvm::Error readShape(StringRef text, ImportOptions &import) {
  auto [name, extents] = text.rsplit('=');
  bool valid = !name.empty() && text.contains('=');
  std::vector<int64_t> shape;
  if (!extents.empty())
    for (StringRef extent : llvm::split(extents, ','))
      valid &= llvm::to_integer(extent, shape.emplace_back(), 10) && shape.back() >= 0;
  if (!valid)
    return llvm::createStringError("--shape takes NAME=1,3,224,224, not '" + text + "'");
  import.shapes[name.str()] = shape;
  return llvm::Error::success();
}

llvm::Error checkUsage(const Options &options, ImportOptions &import) {
  for (StringRef shape : options.shapes)
    if (llvm::Error error = readShape(shape, import))
      return error;
  import.keepUnknownOps = options.keepUnknownOps;
  import.mapsWeights = options.mapWeights;
  if (options.writesOnnx())
    if (llvm::Error error = prepareForExport(import, options.wantedOpset()))
      return error;
  const std::pair<bool, const char *> conflicts[] = {
      {options.wantedOpset() && !options.writesOnnx(), "--opset only goes with --emit=onnx"},
      {options.emit == Emit::Onnx && (options.output == "-" || options.splitInput),
       "--emit=onnx needs -o FILE, and a single module"},
      {options.emit == Emit::Onnx &&
           (isDataFileOf(onnxDataPath(options.output), options.input) ||
            llvm::sys::fs::equivalent(onnxDataPath(options.output), options.input)),
       "the weights of -o would replace a data file of the input"},
      {!options.readsOnnx() && (!options.shapes.empty() || options.keepUnknownOps),
       "--shape and --keep-unknown-ops need an .onnx or .onnxtxt file"},
      {options.readsOnnx() && (options.splitInput || options.verifyDiagnostics),
       "--split-input-file and --verify-diagnostics need MLIR text"},
      {options.readsOnnx() && options.resumeAfter != Phase::Import,
       "--resume-after needs the MLIR text that --stop-after printed"},
      {options.lastPhase() < options.resumeAfter, "--stop-after is earlier than --resume-after"},
      {options.emit != Emit::IR && options.stopAfter.getNumOccurrences(),
       "--stop-after only goes with --emit=ir"},
      {options.emit == Emit::Artifact && (options.output == "-" || options.splitInput),
       "--emit=artifact needs -o FILE, and a single module"},
      {options.output != "-" && llvm::sys::fs::equivalent(options.input, options.output),
       "-o names the input file"},
      {options.readsOnnx() && isDataFileOf(options.output, options.input),
       "-o names a file that holds the model's weights"},
  };
  for (auto [applies, message] : conflicts)
    if (applies)
      return llvm::createStringError(message);
  return llvm::Error::success();
}

/// Runs the passes of the command line, and then the phases up to `last`.
llvm::Error transform(Module &module, const Options &options, Phase last) {
  if (llvm::Error error = kernels::disable(module.op(), options.disabled))
    return error;
  std::unique_ptr<PassManager> passes = module.makePassManager();
  auto complain = [&](const Twine &message) -> LogicalResult {
    return emitError(UnknownLoc::get(&module.context()), message);
  };
  if (failed(applyPassManagerCLOptions(*passes)) ||
      failed(options.passes.addToPipeline(*passes, complain)))
    return module.takeError();
  // Reshapes are explained while they still stand in the graph, outside any kernel.
  Phase explained = std::clamp(Phase::Layout, Phase(options.resumeAfter), last);
  buildPhases(*passes, options.resumeAfter, explained, options.target);
  if (options.remarks)
    passes->addPass(tin::createExplainReshapesPass());
  buildPhases(*passes, explained, last, options.target);
  llvm::Error error = module.run(*passes);
  for (const std::string &remark : module.takeRemarks())
    llvm::errs() << remark << '\n';
  return error;
}

llvm::Error emitOnnx(Module &module, const Options &options, raw_ostream &stream) {
  if (llvm::Error error = transform(module, options, options.lastPhase()))
    return error;
  llvm::Expected<OnnxModel> model = exportOnnx(module, options.wantedOpset());
  if (!model)
    return model.takeError();
  if (options.emit == Emit::Onnx)
    return saveOnnx(*model, options.output).takeError();
  model->print(stream);
  return llvm::Error::success();
}

llvm::Error process(Module module, const Options &options, raw_ostream &stream) {
  if (options.writesOnnx())
    return emitOnnx(module, options, stream);
  bool generatesCode = options.emit != Emit::IR;
  if (llvm::Error error = generatesCode ? checkRunnable(module) : llvm::Error::success())
    return error;
  if (llvm::Error error =
          transform(module, options, generatesCode ? Phase::PlanMemory : options.lastPhase()))
    return error;
  if (!generatesCode) {
    module.print(stream, options.printsResumable());
    return llvm::Error::success();
  }
  llvm::Expected<ArtifactBuffer> artifact =
      compile(std::move(module),
              {.target = options.target == Backend::Vulkan ? "vulkan" : "cpu",
               .triple = options.triple,
               .cpu = options.cpu,
               .resumeAfter = Phase::PlanMemory,
               .codegen = {.tuned = options.tuned,
                           .mlirListing = options.emit == Emit::Code ? &stream : nullptr,
                           .assemblyListing = options.emit == Emit::Assembly ? &stream : nullptr},
               .gpu = {.precision = options.precision, .portable = options.portable}});
  if (!artifact)
    return artifact.takeError();
  if (options.emit == Emit::Artifact)
    stream.write(reinterpret_cast<const char *>(artifact->data()), artifact->size());
  return llvm::Error::success();
}

llvm::Error processOnnx(const Options &options, const ImportOptions &import, raw_ostream &stream) {
  Module module(options.input);
  if (llvm::Error error = module.importFile(options.input, import))
    return error;
  return process(std::move(module), options, stream);
}

LogicalResult processChunk(std::unique_ptr<llvm::MemoryBuffer> chunk, const Options &options,
                           raw_ostream &stream) {
  // It keeps the context alive for the handlers, when the parsed module has been given up.
  Module owner(chunk->getBufferIdentifier().str());
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(std::move(chunk), SMLoc());
  auto run = [&] {
    Module module = owner.clone();
    llvm::Error error = module.parse(source);
    return report(error ? std::move(error) : process(std::move(module), options, stream));
  };
  if (!options.verifyDiagnostics) {
    SourceMgrDiagnosticHandler handler(source, &owner.context());
    return success(run());
  }
  SourceMgrDiagnosticVerifierHandler handler(source, &owner.context());
  run();
  return handler.verify();
}

llvm::Error processText(const Options &options, raw_ostream &stream) {
  // A volatile file is read and not mapped.
  auto file = options.input == "-" ? llvm::MemoryBuffer::getSTDIN()
                                   : llvm::MemoryBuffer::getFile(options.input, /*IsText=*/false,
                                                                 /*RequiresNullTerminator=*/true,
                                                                 /*IsVolatile=*/true);
  if (!file)
    return llvm::createStringError(options.input +
                                   ": cannot read the file: " + file.getError().message());
  auto each = [&](std::unique_ptr<llvm::MemoryBuffer> chunk, raw_ostream &chunkStream) {
    // A chunk has no null character at its end, which the lexer needs.
    return processChunk(
        llvm::MemoryBuffer::getMemBufferCopy(chunk->getBuffer(), chunk->getBufferIdentifier()),
        options, chunkStream);
  };
  LogicalResult result = options.splitInput
                             ? splitAndProcessBuffer(std::move(*file), each, stream,
                                                     kDefaultSplitMarker, kDefaultSplitMarker)
                             : processChunk(std::move(*file), options, stream);
  return failed(result) ? llvm::createStringError("") : llvm::Error::success();
}

} // namespace

int main(int argc, char **argv) {
  // These go back to what they were, so that `writeFile` can remove its temporary file on them.
  std::map<int, struct sigaction> interruptions{{SIGHUP, {}}, {SIGINT, {}}, {SIGTERM, {}}};
  for (auto &[number, action] : interruptions)
    sigaction(number, nullptr, &action);
  llvm::InitLLVM init(argc, argv);
  for (auto &[number, action] : interruptions)
    sigaction(number, &action, nullptr);
  // LLVM's library brings thousands of options, one of which is also named stop-after.
  unregisterOptions();
  registerPasses();
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
  Options options;
  cl::SetVersionPrinter([](raw_ostream &stream) { stream << "tinsmith " << version() << '\n'; });
  ImportOptions import;
  if (!cl::ParseCommandLineOptions(argc, argv, "Runs Tinsmith's passes on a model\n",
                                   &llvm::errs()) ||
      !report(checkUsage(options, import)))
    return kBadUsage;
  if (options.printOperators || options.printNpuOps) {
    llvm::outs() << (options.printOperators ? operatorReference() : npu::capabilityReference());
    return kSuccess;
  }
  // lld, which links in this process, resets every option that is registered.
  unregisterOptions();
  options.input.removeArgument();

  auto write = [&](raw_ostream &stream) {
    return options.readsOnnx() ? processOnnx(options, import, stream)
                               : processText(options, stream);
  };
  // An ONNX model may be two files, which it writes by itself.
  llvm::Error error =
      options.emit == Emit::Onnx ? write(llvm::nulls()) : writeFile(options.output, write);
  return report(std::move(error)) ? kSuccess : kBadInput;
}
