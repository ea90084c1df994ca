// Reads ONNX models into the tin dialect.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace tinsmith {

/// The inputs of which a model must be told more before it can be imported.
struct NeededInputs {
  std::set<std::string> ranks, shapes, values;

  bool empty() const { return ranks.empty() && shapes.empty() && values.empty(); }
};

struct ImportOptions {
  /// In `shapes`, an extent that is not fixed. A dynamic one becomes a dimension of its own.
  static constexpr int64_t kFreeExtent = -1;

  /// Fixes the shapes of inputs, and with them the same named dimensions in other inputs. An input
  /// with a default is a weight, unless it is named here or in `constants`.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Fixes the values of inputs, which then are no longer arguments.
  std::map<std::string, tin::Array> constants;
  /// Where an import fails for what only a run knows, this receives the inputs that it follows
  /// from. With those in `shapes` or `constants` it gets further.
  NeededInputs *needed = nullptr;
  /// The tensors to return, where they are not the model's own outputs.
  std::vector<std::string> outputs;
  /// Makes a `tin.opaque` of each node that cannot be imported.
  ///
  /// Its operands are the node's inputs, without those that are left out, and then the values that
  /// the node's subgraphs capture, whose names are in its `kCapturesAttr`. Its results are the
  /// node's outputs, without those that are left out. A result of unknown rank is an unranked
  /// tensor, and one that is no tensor of a known element type has the type `none`. Tensors inside
  /// the serialised node hold their own data, and an initializer of a type that tin lacks becomes
  /// an opaque Constant node. The module gets `kOnnxModelAttr`.
  bool keepUnknownOps = false;
  /// Adds no branch for a rank or an axis that only a run knows. With `keepUnknownOps`, also makes
  /// opaque what could be compiled but not written back: loops, sorts, scatters, sequences, narrow
  /// types and sizes that depend on data.
  bool exportable = true;
  /// With `keepUnknownOps`, says whether a node that was imported as `ops` is to stay `whole`
  /// instead. Such an opaque op has the exact types. `opset` is the model's.
  std::function<bool(tin::OpaqueOp whole, llvm::ArrayRef<mlir::Operation *> ops, int64_t opset)>
      keepsWhole;
  /// For `kOpsetAttr`, where it is not the model's own.
  std::optional<int64_t> exportOpset;
  /// The operators that become a `tin.custom`, each with a declaration of its results. A name may
  /// leave out the domain. docs/runtime.md has the syntax.
  std::map<std::string, std::string> customOps;
  /// Maps external data instead of reading it. Its files must then stay as they are.
  bool mapsWeights = false;
  /// Cuts the model: these tensors become its first inputs, and of its own it keeps only those that
  /// the outputs still need. `shapes` may name either kind.
  std::optional<std::vector<std::string>> inputs;
};

/// On a module: the serialised ModelProto, without its graph's nodes, initializers and value_info.
constexpr llvm::StringLiteral kOnnxModelAttr = "onnx.model";
/// On a module: the opset at which it is exported, unless another is asked for. On a `tin.opaque`
/// that is not from the model: the version of its domain.
constexpr llvm::StringLiteral kOpsetAttr = "onnx.opset";
/// On a `tin.opaque`: an array of strings, the names by which subgraphs know its last operands.
constexpr llvm::StringLiteral kCapturesAttr = "onnx.captures";

/// Gives a module with the function `main`, or null after a diagnostic. A file named `*.onnxtxt`
/// is in ONNX's text syntax. External data is mapped from the model's folder.
mlir::OwningOpRef<mlir::ModuleOp> importOnnxFile(llvm::StringRef path, mlir::MLIRContext &context,
                                                 const ImportOptions &options = {});
/// The same for a model in memory, which messages call `name`. It cannot have external data.
mlir::OwningOpRef<mlir::ModuleOp> importOnnxBytes(llvm::StringRef bytes, llvm::StringRef name,
                                                  mlir::MLIRContext &context,
                                                  const ImportOptions &options = {});

/// The names that the model has for the result of an op. They are kept inside the `NameLoc` of its
/// node, so they are exact until a pass reuses that location for another value.
llvm::SmallVector<llvm::StringRef> tensorNames(mlir::Value value);
/// The argument or the last result in `module` that has this name, or null.
mlir::Value findTensor(mlir::ModuleOp module, llvm::StringRef name);

/// The Markdown page that lists the operators which can be imported.
std::string operatorReference();

} // namespace tinsmith
