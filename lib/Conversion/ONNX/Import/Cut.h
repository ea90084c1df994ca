// Cuts a model before it is imported, so that the nodes outside the part may be anything.
#pragma once

#include "Model.h"

#include "tinsmith/Conversion/ONNX/Import.h"

namespace tinsmith::importer {

/// Leaves the nodes from `inputs` to `outputs`, which default to the graph's own. The inputs that
/// the part still needs follow the new ones, whose types are as declared.
void cutGraph(onnx::GraphProto &graph, llvm::ArrayRef<std::string> inputs,
              llvm::ArrayRef<std::string> outputs);

using WholeImport =
    llvm::function_ref<mlir::OwningOpRef<mlir::ModuleOp>(onnx::ModelProto, const ImportOptions &)>;

/// Cuts at the options' inputs and outputs, and leaves the options for the part. The new inputs get
/// the types that `import` finds for them. False if that failed.
bool cutModel(onnx::ModelProto &model, ImportOptions &options, WholeImport import);

} // namespace tinsmith::importer
