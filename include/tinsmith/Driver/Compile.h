// Takes modules through a back end's phases to its output. convert-opt, the `tinsmith` command and
// Python all compile through here.
#pragma once

#include "tinsmith/Driver/Backends.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith {

/// Which phases run, and what is shown of them.
struct Schedule {
  /// The last phase that the modules have been through.
  Phase resumeAfter = Phase::Import;
  Phase stopAfter = kLastPhase;
  /// Whether remarks say why each reshape and transpose stayed.
  bool explainsReshapes = false;
  /// Sets up each module's pass manager, for example to print the IR after every pass.
  std::function<mlir::LogicalResult(mlir::PassManager &)> instrument;
};

/// Notes in the module the options that passes read from it. The phases do this by themselves, so
/// it is only for passes that run before them.
llvm::Error applyOptions(Module &module, const Options &options);

/// Stopping after a phase and resuming there, with the same options, gives the same result as one
/// run.
llvm::Error runPhases(llvm::MutableArrayRef<Module> modules, const Backend &backend,
                      const Schedule &schedule);

/// Runs the phases that remain, and serializes. Each module becomes an entry point. To keep one,
/// pass its clone; giving it up frees each weight as soon as it is rewritten.
llvm::Expected<Output> compile(llvm::MutableArrayRef<Module> modules, const Backend &backend,
                               const OutputRequest &request = {}, const Schedule &schedule = {});
/// A .tin file for this machine.
llvm::Expected<ArtifactBuffer> compileForHost(Module module, Phase resumeAfter = Phase::Import);

/// The back end's format of this name.
llvm::Expected<Format> findFormat(const Backend &backend, llvm::StringRef name);
/// Refuses at once an imported model that the back end cannot take, however it is quantized.
llvm::Error checkInput(const Module &module, const Backend &backend);
/// As `Backend::buildSupportCheck` says. Unknown ops are passed over.
llvm::Expected<Unsupported> findUnsupported(Module module, const Backend &backend, bool quantizes);

} // namespace tinsmith
