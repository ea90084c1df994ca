// A function that a branch or a loop calls, while it is being imported.
#pragma once

#include "Containers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::importer {

/// Its ops use the values around it directly, so that shapes and constants are known inside, until
/// `close` makes arguments of those. One that is never closed is dropped at the end of the import.
class Callee {
public:
  Callee(Node &n, llvm::StringRef role);

  /// Has the node's builder insert into the function for the length of `build`. What is required
  /// meanwhile holds only inside.
  void inside(llvm::function_ref<void()> build);
  /// With all that is known inside.
  Shape plainShape(mlir::Value value) const { return facts.simplify(tin::shapeOf(value)); }
  Dim plain(const Dim &dim) const { return facts.simplify(dim); }
  /// Whether an extent has a value outside too.
  bool isOuter(const Dim &dim) const;

  /// Ends each function with its `results`. Gives the values for the arguments that it adds.
  static Values close(llvm::ArrayRef<Callee *> callees);

  mlir::func::FuncOp function;
  Values results;

private:
  Node &n;
  Facts facts;
  mlir::Operation *lastExamined = nullptr;
  size_t olderSymbols;
};

} // namespace tinsmith::importer
