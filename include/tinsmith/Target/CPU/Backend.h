// The back end for processors. Those that put a device beside one derive from it, as the entry
// function and the kernels that the device lacks are native code.
#pragma once

#include "tinsmith/Backend/Backend.h"
#include "tinsmith/Target/CPU/Compile.h"

namespace tinsmith::cpu {

/// The options that choose the processors.
std::vector<const Option *> processorOptions();
/// Best first. `precision` is a value of `--precision`.
llvm::Expected<std::vector<Target>> lookUpProcessors(const Options &options,
                                                     llvm::StringRef precision = "f32");

class NativeBackend : public Backend {
public:
  NativeBackend(llvm::StringRef target, const Options &options, std::vector<Target> processors)
      : Backend(target, options), processors(std::move(processors)) {}

  llvm::SmallVector<std::string> keptComposites() const override;
  PhaseBuilders phases() const override;
  llvm::SmallVector<Format> formats() const override;
  llvm::Error checkRequest(llvm::ArrayRef<mlir::ModuleOp> modules,
                           const OutputRequest &request) const override;

protected:
  /// Gives the variants for one processor, best first.
  using Generator = llvm::function_ref<mlir::FailureOr<std::vector<Program>>(
      const Target &processor, const CodegenOptions &)>;

  /// Writes the variants of all processors as a .tin file, a library or a listing. `module` has the
  /// metadata.
  llvm::Expected<Output> serializeVariants(mlir::ModuleOp module, const OutputRequest &request,
                                           Generator generate) const;

  std::vector<Target> processors;
};

} // namespace tinsmith::cpu
