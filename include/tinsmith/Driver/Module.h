// A model under compilation, with the context that it lives in.
#pragma once

#include "tinsmith/Conversion/ONNX/Import.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/SourceMgr.h"

#include <memory>

namespace tinsmith {

/// A module and its clones share a context and weights, and serve one thread at a time. No thread
/// outlives a call, so a process that holds one may fork.
///
/// An error holds the diagnostics of its cause, which name the file and the node. Its message is
/// empty where a handler that was added to the context took them all.
class Module {
public:
  /// An empty module in a context of its own. Messages call it `name`.
  explicit Module(std::string name);
  Module(Module &&other) noexcept = default;
  /// Takes the other's ops, and destroys its own.
  Module &operator=(Module other);
  ~Module();

  /// Each of these replaces the module's ops.
  llvm::Error importFile(llvm::StringRef path, const ImportOptions &options = {});
  llvm::Error importBytes(llvm::StringRef bytes, const ImportOptions &options = {});
  llvm::Error parse(const llvm::SourceMgr &source);

  Module clone() const;
  bool hasClones() const;

  mlir::ModuleOp op() const { return *root; }
  mlir::MLIRContext &context() const;
  const std::string &name() const;

  llvm::Error verify() const;
  /// Takes what is added to it at any depth, verifies after each pass and frees the weights that a
  /// pass replaced. It must not outlive this module's context.
  std::unique_ptr<mlir::PassManager> makePassManager() const;
  /// After a failure the ops may be invalid.
  llvm::Error run(mlir::PassManager &passes);
  /// For passes on the whole module that share their work among the context's threads.
  llvm::Error runOnThreads(mlir::PassManager &passes);
  /// Runs the passes that `build` adds.
  llvm::Error run(llvm::function_ref<void(mlir::OpPassManager &)> build);
  /// Runs passes, and phases of the default target, by name: "remove-reshapes,cse".
  llvm::Error runPasses(llvm::StringRef pipeline);
  /// The name of a pass, and a module as that pass left it.
  using Snapshot = std::pair<std::string, Module>;
  /// While it is set, `snapshots` grows with each pass that runs on this module or on a clone.
  void traceInto(std::vector<Snapshot> *snapshots);
  /// Frees the weights that neither this module nor a clone uses.
  void releaseUnusedWeights() const;

  /// Only `resumable` text, which has the weights and the nodes' names, can be parsed again.
  void print(llvm::raw_ostream &stream, bool resumable = false) const;

  /// The errors that were emitted in the context since the last call, as one.
  llvm::Error takeError() const;
  /// Likewise the warnings and remarks, each with its severity.
  std::vector<std::string> takeRemarks() const;

private:
  struct Shared;
  Module(std::shared_ptr<Shared> shared, mlir::OwningOpRef<mlir::ModuleOp> root);
  llvm::Error adopt(mlir::OwningOpRef<mlir::ModuleOp> replacement);

  std::shared_ptr<Shared> shared;
  mlir::OwningOpRef<mlir::ModuleOp> root;
};

/// Adds to a failure the errors that its cause left in the modules' contexts.
llvm::Error withDiagnostics(llvm::Error error, llvm::ArrayRef<Module> modules);

} // namespace tinsmith
