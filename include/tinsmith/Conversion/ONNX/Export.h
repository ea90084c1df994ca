// Writes a graph of tin ops as a standard ONNX model.
#pragma once

#include "tinsmith/Conversion/ONNX/Import.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace tinsmith {

/// The number of nodes of each operator, those in subgraphs included.
using NodeCounts = std::map<std::string, int64_t>;

/// An exported model. It reads its weights from the module, which must stay as it is meanwhile.
class OnnxModel {
public:
  struct Contents;
  explicit OnnxModel(std::shared_ptr<const Contents> contents) : contents(std::move(contents)) {}

  int64_t opset() const;
  NodeCounts nodeCounts() const;
  /// Of the model as one file. ONNX's readers take at most `kLargestOnnxFile`.
  uint64_t byteSize() const;

  void write(llvm::raw_ostream &stream) const;
  /// The two halves of a model whose weights are in a file named `dataName` beside it.
  void writeWithoutWeights(llvm::raw_ostream &stream, llvm::StringRef dataName) const;
  void writeWeights(llvm::raw_ostream &stream) const;
  /// ONNX's text syntax, for reading: the values of large weights are left out.
  void print(llvm::raw_ostream &stream) const;

private:
  std::shared_ptr<const Contents> contents;
};

constexpr uint64_t kLargestOnnxFile = INT32_MAX;

/// Fails after a diagnostic. The opset is by default the one in the module's `kOpsetAttr`.
mlir::FailureOr<OnnxModel> exportOnnx(mlir::func::FuncOp function,
                                      std::optional<int64_t> opset = std::nullopt);

/// Sets up an import for a model that will be written back at `opset`, by default its own. Unknown
/// nodes stay whole, and so do those that would come back as several.
llvm::Error prepareForExport(ImportOptions &options, std::optional<int64_t> opset = std::nullopt);
/// After that, has a node imported all the same if it gives a `wanted` composite or activation. So
/// is a node of another domain, such as a local function's call, that gives one of their `parts`.
void exposeOps(ImportOptions &options, std::set<std::string> wanted, std::set<std::string> parts);

/// What a model's file holds.
struct OnnxSurvey {
  int64_t opset = 0;
  NodeCounts nodeCounts;
  /// The files with its external data, relative to its folder.
  std::set<std::string> dataFiles;
};

llvm::Expected<OnnxSurvey> surveyOnnxFile(llvm::StringRef path);

} // namespace tinsmith
