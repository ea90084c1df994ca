// A module as Python holds it, and the handles to its ops and values.
#pragma once

#include "Conversions.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith::python {

class Graph;

/// There is at most one for each op, so Python's `is` works. It keeps its graph alive.
struct OpHandle {
  ~OpHandle();
  /// Raises if the op is gone.
  mlir::Operation *get() const;

  std::shared_ptr<Graph> graph;
  /// Null once the op is erased.
  mlir::Operation *op = nullptr;
};

/// A result of an op, or an argument of its region.
struct ValueHandle {
  mlir::Value get() const;
  bool operator==(const ValueHandle &) const = default;

  std::shared_ptr<OpHandle> owner;
  unsigned index = 0;
  bool isArgument = false;
};

/// Every change that may erase an op goes through here, so that no handle dangles.
class Graph : public std::enable_shared_from_this<Graph> {
public:
  explicit Graph(Module module) : content(std::move(module)) {}

  /// Raises if the module was given up.
  Module &module();
  Module giveUp();

  std::shared_ptr<OpHandle> handleOf(mlir::Operation *op);
  ValueHandle handleOf(mlir::Value value);
  /// Raises unless the value is of this graph and in `block`.
  mlir::Value valueIn(mlir::Block *block, const ValueHandle &handle) const;

  void erase(mlir::Operation *op);
  /// For C++ code that erases ops without telling.
  void change(llvm::function_ref<void()> action);
  /// If `action` throws, the module and the handles from before it are as they were.
  void transact(llvm::function_ref<void()> action);

private:
  friend OpHandle;
  void forget(mlir::Operation *op);
  void forgetAll();

  std::optional<Module> content;
  llvm::DenseMap<mlir::Operation *, std::weak_ptr<OpHandle>> handles;
};

/// Where a builder inserts: beside `anchor`, or else last. Its ops stand for `node`, or for the
/// nodes of `origin`.
struct Place {
  std::pair<mlir::OpBuilder, mlir::Location> in(Graph &graph) const;

  const OpHandle *anchor;
  bool after;
  const OpHandle *origin;
  std::string node;
};

/// Raises unless an op that `builder` inserts, which messages call `user`, can read the value.
mlir::Value operandFor(const mlir::OpBuilder &builder, Graph &graph, const ValueHandle &handle,
                       llvm::StringRef user);

void bindOps(py::module_ &core);

} // namespace tinsmith::python
