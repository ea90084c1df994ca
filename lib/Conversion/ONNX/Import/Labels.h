// Tensors of labels, and the maps of ZipMap. They exist only during the import, as stand-ins: for
// indices into strings that are known now, and for a matrix.
#pragma once

#include "Operators.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace tinsmith::importer {

using Strings = llvm::SmallVector<llvm::StringRef>;

Strings stringsOf(Node &n, llvm::StringRef attribute);
Strings stringsOf(const onnx::TensorProto &tensor);

/// Whether a value, which may be null, is either kind of stand-in.
bool isLabeled(mlir::Value value);
mlir::Value withLabels(tin::GraphBuilder &graph, mlir::Value indices,
                       llvm::ArrayRef<llvm::StringRef> labels);
mlir::Value importStrings(tin::GraphBuilder &graph, const onnx::TensorProto &tensor);

/// Of a stand-in: the tensor behind it, and the attribute that a function's result gets for it.
mlir::Value numbersBehind(mlir::Value standIn);
mlir::NamedAttribute labelingOf(mlir::Value standIn);
Strings labelsOf(mlir::Value standIn);

/// For a node that has a stand-in among its inputs.
Results importOnLabels(const Operator &entry, Node &n);
Results importZipMap(Node &n);

} // namespace tinsmith::importer
