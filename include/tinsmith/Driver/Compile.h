// From a module to an artifact.
#pragma once

#include "tinsmith/Driver/ArtifactWriter.h"
#include "tinsmith/Driver/Interface.h"
#include "tinsmith/Driver/Pipelines.h"
#include "tinsmith/Target/CPU/Compile.h"
#include "tinsmith/Target/NPU/Interface.h"
#include "tinsmith/Target/Vulkan/Variant.h"

#include <map>

namespace tinsmith {

struct NpuOptions {
  npu::Interface interface;
  /// From a TFLite file to the one that Vela makes of it. What it throws is passed on.
  std::function<std::string(llvm::StringRef)> runVela;
};

struct CompileOptions {
  std::string target = "cpu";
  /// Empty for this machine's.
  std::string triple;
  /// One or more processors, separated by commas. Each gets a variant, and the runtime prefers the
  /// one with the most features.
  std::string cpu = "native";
  /// A processor whose tile sizes to use instead, to test them on a machine with narrower vectors.
  std::string tilesFor;
  /// The last phase that the module has been through.
  Phase resumeAfter = Phase::Import;
  /// For Vulkan too: the listing of MLIR then starts with the shaders.
  cpu::CodegenOptions codegen;
  /// The names of optimisations to do without.
  std::vector<std::string> disabled;
  /// Its precision is also that of the CPU's products, and of a TFLite file's weights.
  vulkan::Options gpu;
  NpuOptions npu;
  std::vector<StatePattern> states;
  /// For several modules, or to call the one something other than its function.
  std::vector<std::string> entryNames;
};

/// Runs the remaining phases and generates code. To keep a module, pass its clone; giving it up
/// frees each weight as soon as it is rewritten.
llvm::Expected<ArtifactBuffer> compile(Module module, const CompileOptions &options = {});
/// Each module becomes an entry point.
llvm::Expected<ArtifactBuffer> compile(std::vector<Module> modules, const CompileOptions &options);

/// A model for a linker.
struct Library {
  /// An object file, or a shared library.
  std::string binary;
  std::string header;
  /// What it holds besides its code.
  ArtifactBuffer artifact;
};

/// Its symbols start with `name`.
llvm::Expected<Library> compileLibrary(std::vector<Module> modules, CompileOptions options,
                                       llvm::StringRef name, bool isShared);

/// The files of a Vulkan compilation for another engine, by name. Every kernel must have a shader.
llvm::Expected<std::map<std::string, std::string>> emitSpirv(Module module,
                                                             const CompileOptions &options);

/// Refuses valid IR that is still no program: a function that cannot be called, or an op that has
/// no meaning here. Quantized types are lowered first.
llvm::Error checkRunnable(Module &module);

/// Such as "0.1.0".
llvm::StringRef version();

} // namespace tinsmith
