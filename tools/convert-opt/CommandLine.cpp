// convert-opt's flags, and the checks of how they are combined.
#include "CommandLine.h"

#include "tinsmith/Conversion/ONNX/DataFiles.h"
#include "tinsmith/Driver/Export.h"
#include "tinsmith/Driver/Pipelines.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace tinsmith {
namespace {

bool isScheme(StringRef name) {
  return name == quantization::Options().name ||
         !llvm::errorToBool(quantization::Scheme().choose(name));
}

/// `--quantize` is a pass, unless a scheme follows it, as in `tinsmith compile`.
void respellQuantize(MutableArrayRef<std::string> arguments) {
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    StringRef rest = argument;
    if (!rest.consume_front("--quantize"))
      continue;
    if (rest.empty() && index + 1 < arguments.size() && isScheme(arguments[index + 1]))
      argument = "--scheme";
    else if (rest.consume_front("=") && isScheme(rest))
      argument = ("--scheme=" + rest).str();
  }
}

llvm::Error readShape(StringRef text, ImportOptions &import) {
  auto [name, extents] = text.rsplit('=');
  bool valid = !name.empty() && text.contains('=');
  std::vector<int64_t> shape;
  if (!extents.empty())
    for (StringRef extent : llvm::split(extents, ',')) {
      if (extent == "?")
        shape.push_back(ImportOptions::kFreeExtent);
      else
        valid &= llvm::to_integer(extent, shape.emplace_back(), 10) && shape.back() >= 0;
    }
  if (!valid)
    return llvm::createStringError("--shape takes NAME=1,3,224,224, not '" + text + "'");
  import.shapes[name.str()] = shape;
  return llvm::Error::success();
}

template <typename... Flags>
bool isAnyGiven(const Flags &...flags) {
  return (flags.getNumOccurrences() || ...);
}

} // namespace

PhaseFlag::PhaseFlag(StringRef name, StringRef description)
    : cl::opt<Phase>(name, cl::desc(description)) {
  for (const PhaseDescription &phase : kPhases)
    getParser().addLiteralOption(phase.name, phase.phase, phase.summary);
}

bool QuantizeFlags::hasSettings() const {
  return isAnyGiven(ranges, exclude, perTensor, signedActivations, unsignedWeights, everyOp,
                    blockSize, noEqualize, noCorrectBias);
}

llvm::Expected<quantization::Options> QuantizeFlags::options(StringRef target) const {
  quantization::Options options{.name = scheme,
                                .target = target.str(),
                                .equalizes = !noEqualize,
                                .exclusions = {exclude.begin(), exclude.end()}};
  options.scheme.perTensor = perTensor;
  options.scheme.signedActivations = signedActivations;
  options.scheme.unsignedWeights = unsignedWeights;
  options.scheme.everyOp = everyOp;
  options.scheme.blockSize = blockSize;
  options.scheme.correctsBias = !noCorrectBias;
  if (!ranges.empty())
    if (llvm::Error error = quantization::RangeTable::load(ranges).moveInto(options.table))
      return std::move(error);
  return options;
}

bool PixelFlags::hasSettings() const { return isAnyGiven(mean, deviation, white, order); }

PixelConversion PixelFlags::conversion() const {
  auto orElse = [](ArrayRef<double> given, double usual) {
    return given.empty() ? std::vector{usual} : given.vec();
  };
  return {orElse(mean, 0), orElse(deviation, 1), white, order == Order::Bgr};
}

std::string CommandLine::describeTargets() {
  std::vector<std::string> names;
  for (const BackendRegistration &registration : registeredBackends())
    llvm::append_range(names, registration.targets);
  return "The device, by default the first of: " + llvm::join(names, ", ");
}

bool CommandLine::parse(int argc, char **argv) {
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  SmallVector<const char *> texts;
  if (!cl::expandResponseFiles(argc, argv, /*EnvVar=*/nullptr, saver, texts))
    return false;
  arguments.assign(texts.begin(), texts.end());
  respellQuantize(arguments);
  texts.assign({argv[0]});
  for (const std::string &argument : arguments)
    texts.push_back(argument.c_str());
  if (!cl::ParseCommandLineOptions(int(texts.size()), texts.data(),
                                   "Runs Tinsmith's passes on a model\n", &llvm::errs()))
    return false;
  hasTextualPipeline = cl::getRegisteredOptions().lookup("pass-pipeline")->getNumOccurrences();
  return true;
}

bool CommandLine::readsOnnx() const {
  StringRef extension = llvm::sys::path::extension(input);
  return extension.equals_insensitive(".onnx") || extension.equals_insensitive(".onnxtxt");
}

bool CommandLine::printsResumable() const {
  return isAnyGiven(resumable) ? bool(resumable) : output != "-" || isAnyGiven(stopAfter);
}

std::optional<int64_t> CommandLine::wantedOpset() const {
  return isAnyGiven(opset) ? std::optional<int64_t>(opset) : std::nullopt;
}

Schedule CommandLine::schedule() const {
  Phase last = compiles() || isAnyGiven(resumeAfter) ? kLastPhase : Phase::Import;
  return {.resumeAfter = resumeAfter,
          .stopAfter = isAnyGiven(stopAfter) ? Phase(stopAfter) : last,
          .explainsReshapes = remarks,
          .instrument = applyPassManagerCLOptions};
}

OutputRequest CommandLine::request() const {
  OutputRequest request{.format = emit, .libraryName = libraryName};
  if (isAnyGiven(entry))
    request.entryNames = {entry};
  if (libraryName.empty())
    for (char letter : llvm::sys::path::stem(output))
      request.libraryName += llvm::isAlnum(letter) ? letter : '_';
  return request;
}

std::string CommandLine::headerPath() const {
  SmallString<128> path(output);
  llvm::sys::path::replace_extension(path, ".h");
  return std::string(path);
}

llvm::Error CommandLine::addPasses(PassManager &passes) const {
  auto complain = [&](const Twine &message) -> LogicalResult {
    return emitError(UnknownLoc::get(passes.getContext()), message);
  };
  if (hasTextualPipeline)
    return failed(passFlags.addToPipeline(passes, complain)) ? diagnosed() : llvm::Error::success();
  // MLIR's parser has checked these flags. It does not give their order, which a phase of the
  // chosen target needs in order to stand among the passes.
  for (StringRef argument : arguments) {
    if (argument == "--")
      break;
    if (!argument.consume_front("--") && !argument.consume_front("-"))
      continue;
    if (std::optional<Phase> phase = phaseNamed(argument)) {
      if (llvm::Error error = addPhase(passes, *phase, target, backend->options()))
        return error;
      continue;
    }
    auto [name, options] = argument.split('=');
    const PassRegistryEntry *found = PassPipelineInfo::lookup(name);
    found = found ? found : PassInfo::lookup(name);
    if (found && failed(found->addToPipeline(passes, options, complain)))
      return llvm::createStringError("cannot read the options of --" + argument);
  }
  return llvm::Error::success();
}

llvm::Error CommandLine::readImportOptions() {
  for (StringRef shape : shapes)
    if (llvm::Error error = readShape(shape, import))
      return error;
  for (StringRef declaration : customOps) {
    auto [op, results] = declaration.split('=');
    import.customOps[op.str()] = results.str();
  }
  import.keepUnknownOps = keepUnknownOps;
  import.exportable = keepUnknownOps || writesOnnx();
  import.mapsWeights = mapWeights;
  return writesOnnx() ? prepareForExport(import, wantedOpset()) : llvm::Error::success();
}

bool CommandLine::wouldReplaceInput(StringRef path) const {
  return llvm::sys::fs::equivalent(path, input) || isDataFileOf(path, input);
}

llvm::Error CommandLine::checkCombinations(std::optional<Format::Kind> written) const {
  bool writesLibrary = written == Format::Kind::Library;
  bool writesBinary = emit == "onnx" || (written && written != Format::Kind::Listing);
  std::vector<std::string> sideInputs{quantize.ranges};
  for (const Option *option : allOptions())
    if (option->kind == Option::Kind::Path)
      sideInputs.push_back(backend->options().text(*option).str());
  auto isWritten = [&](StringRef path) {
    return (output != "-" && llvm::sys::fs::equivalent(path, output)) ||
           (writesLibrary && llvm::sys::fs::equivalent(path, headerPath()));
  };
  const std::pair<bool, std::string> conflicts[] = {
      {wantedOpset() && !writesOnnx(), "--opset only goes with --emit=onnx"},
      {written == Format::Kind::Folder,
       "--emit=" + emit + " writes a folder, which only `tinsmith compile` does"},
      {emit != "ir" && isAnyGiven(stopAfter), "--stop-after only goes with --emit=ir"},
      {writesBinary && (output == "-" || splitInput),
       "--emit=" + emit + " needs -o FILE, and a single module"},
      {emit == "onnx" && wouldReplaceInput(onnxDataPath(output)),
       "the weights of -o would replace a data file of the input"},
      {writesLibrary && (headerPath() == output || wouldReplaceInput(headerPath())),
       "the header beside -o would replace the library or the input; name another file"},
      {isAnyGiven(libraryName) && !writesLibrary, "--name needs --emit=static or shared"},
      {!readsOnnx() && isAnyGiven(shapes, keepUnknownOps, customOps),
       "--shape, --keep-unknown-ops and --custom-op need an .onnx or .onnxtxt file"},
      {readsOnnx() && (splitInput || verifyDiagnostics),
       "--split-input-file and --verify-diagnostics need MLIR text"},
      {readsOnnx() && resumeAfter != Phase::Import,
       "--resume-after needs the MLIR text that --stop-after printed"},
      {schedule().stopAfter < resumeAfter, "--stop-after is earlier than --resume-after"},
      {resumeAfter != Phase::Import && isAnyGiven(quantize.scheme, pixels.inputs, keep),
       "--quantize, --pixels and --keep come before the phases; pass them with --stop-after"},
      {quantize.hasSettings() && quantize.scheme.empty(),
       "--ranges and the other options of quantization need a scheme, such as --quantize=int8"},
      {pixels.hasSettings() && pixels.inputs.empty(),
       "--mean, --std, --white and --channel-order need --pixels"},
      {output != "-" && llvm::sys::fs::equivalent(input, output), "-o names the input file"},
      {readsOnnx() && isDataFileOf(output, input),
       "-o names a file that holds the model's weights"},
      {llvm::any_of(sideInputs, isWritten), "-o names a file that another option reads"},
  };
  for (const auto &[applies, message] : conflicts)
    if (applies)
      return llvm::createStringError(message);
  return llvm::Error::success();
}

llvm::Error CommandLine::check() {
  if (llvm::Error error = readImportOptions())
    return error;
  llvm::Expected<Options> options = backendFlags.read();
  if (!options)
    return options.takeError();
  if (llvm::Error error = createBackend(target, *options).moveInto(backend))
    return error;
  if (!compiles())
    return checkCombinations(std::nullopt);
  llvm::Expected<Format> format = findFormat(*backend, emit);
  if (!format)
    return llvm::createStringError(llvm::toString(format.takeError()) +
                                   ", and here also ir, onnx and onnx-text");
  return checkCombinations(format->kind);
}

} // namespace tinsmith
