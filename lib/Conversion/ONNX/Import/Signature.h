// The types of a model's inputs, after the user has fixed shapes or values.
#pragma once

#include "Containers.h"
#include "Model.h"
#include "Ties.h"

#include "tinsmith/Conversion/ONNX/Import.h"

#include "llvm/ADT/StringSet.h"

namespace tinsmith::importer {

/// The model can be imported once more is known of its inputs.
struct InputsNeeded : Refusal {
  InputsNeeded(const std::string &text, NeededInputs needed)
      : Refusal(text), needed(std::move(needed)) {}
  NeededInputs needed;
};

[[noreturn]] void refuseUnstatedRanks(const std::set<std::string> &inputs);

/// Takes away the default of each input that the options give a shape or a value.
void replaceDefaults(onnx::ModelProto &model, const ImportOptions &options);
/// The tensors among the inputs whose ranks neither the model nor the options state.
std::set<std::string> inputsWithoutRank(const onnx::GraphProto &graph,
                                        const ImportOptions &options);

class Signature {
public:
  struct Input {
    llvm::StringRef name;
    /// Null for a sequence or an optional.
    mlir::Type type;
    Form form;
  };

  /// `openRanks` has a bit for each rank that an input may have if its own is not stated.
  Signature(const onnx::GraphProto &graph, const ImportOptions &options, const Ties &ties,
            uint64_t openRanks, mlir::MLIRContext *context);

  /// The type of a tensor that the model declares but tin cannot work out. Only the inputs'
  /// dimensions are trusted by name; the others get a new one.
  mlir::Type typeOf(const onnx::TypeProto &type, llvm::StringRef tensorName) const;

  /// Whether `typeOf` knows the element type and every extent.
  bool isComplete(const onnx::TypeProto &type) const;

  /// A dimension that no input has.
  Dim freshSymbol(std::string name) const;

  /// Without the weights and the inputs whose values are fixed.
  std::vector<Input> inputs;
  /// The names of their dimensions and the aliases of those, in order, whether tied or not.
  std::vector<std::string> symbols;

private:
  void fixShape(const onnx::ValueInfoProto &input, llvm::ArrayRef<int64_t> sizes);
  Input describe(const onnx::ValueInfoProto &input, const ImportOptions &options,
                 uint64_t openRanks) const;
  /// Gives each axis whose name an earlier one has an alias of it, unless that is tied.
  mlir::Type withAliases(const Input &input, const Ties &ties);

  mlir::MLIRContext *context;
  llvm::StringMap<Dim> namedDims;
};

} // namespace tinsmith::importer
