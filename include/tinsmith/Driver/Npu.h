// From a module to the files of NPUs.
#pragma once

#include "tinsmith/Driver/Compile.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/Layers.h"

namespace tinsmith {

/// Whether a target gives a file of its own, and no .tin.
bool writesNpuFile(llvm::StringRef target);

/// Tells before any long work that an NPU needs fixed shapes.
llvm::Error checkFixedShapes(Module &module, llvm::StringRef target);

struct NpuFile {
  std::string bytes;
  /// By input and then by output: the scale and the zero point. A float has the scale 0.
  std::vector<std::pair<float, int64_t>> scales;
  /// What is left to the interpreter's CPU.
  std::vector<npu::Finding> leftovers;
};

/// As `compile`, for a target that `writesNpuFile`.
llvm::Expected<NpuFile> compileToNpuFile(Module module, const CompileOptions &options);

/// Makes subgraphs of the NPU's parts. Gives, by node, why the others stay on the CPU.
llvm::Expected<llvm::StringMap<std::string>> partition(Module &module,
                                                       const CompileOptions &options);

struct Unsupported {
  bool needsQuantization = false;
  std::vector<npu::Finding> findings;
};

/// What an NPU target cannot run. A float model is taken as it would be quantized, where the target
/// needs that or `quantizes` asks for it. Unknown ops are passed over.
llvm::Expected<Unsupported> findUnsupported(Module module, llvm::StringRef target, bool quantizes);

/// The passes that come before quantization for an NPU.
llvm::Error simplifyForNpu(Module &module, const npu::Target &target, bool quantizes);

/// Makes a quantized module compute on the CPU what the target's file will. One that the target
/// refuses, as it does free shapes, stays as it is.
void replayOnCpu(Module &module, const npu::Target &target);

/// Of a .tflite or .tosa file. Its types live in the module's context.
llvm::Expected<npu::FileDescription> describeNpuFile(llvm::StringRef bytes, const Module &owner);
/// An artifact whose one subgraph is such a file, so that a session can run it.
llvm::Expected<ArtifactBuffer> wrapNpuFile(llvm::StringRef bytes, llvm::StringRef name);

} // namespace tinsmith
