// The types of a model's inputs, after the user has fixed shapes or values.
#pragma once

#include "Containers.h"
#include "Model.h"

#include "tinsmith/Conversion/ONNX/Import.h"

#include "llvm/ADT/StringSet.h"

namespace tinsmith::importer {

class Signature {
public:
  struct Input {
    llvm::StringRef name;
    /// Null for a sequence or an optional.
    mlir::Type type;
    Form form;
  };

  Signature(const onnx::GraphProto &graph, const ImportOptions &options,
            mlir::MLIRContext *context);

  /// The type of a tensor that the model declares but tin cannot work out. Only the inputs'
  /// dimensions are trusted by name; the others get a new one.
  mlir::Type typeOf(const onnx::TypeProto &type, llvm::StringRef tensorName) const;

  /// Whether `typeOf` knows the element type and every extent.
  bool isComplete(const onnx::TypeProto &type) const;

  /// A dimension that no input has.
  Dim freshSymbol(std::string name) const;

  /// Without the weights and the inputs whose values are fixed.
  std::vector<Input> inputs;

private:
  void fixShape(const onnx::ValueInfoProto &input, llvm::ArrayRef<int64_t> sizes);
  Input describe(const onnx::ValueInfoProto &input, const ImportOptions &options) const;

  mlir::MLIRContext *context;
  llvm::StringMap<Dim> namedDims;
};

} // namespace tinsmith::importer
