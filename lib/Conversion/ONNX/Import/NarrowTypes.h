// The floats of 8 and 4 bits and the integers of 4 and 2. The dialect holds each in a byte: a
// float as its bits, and an integer as its value.
#pragma once

#include "Node.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace tinsmith::importer {

/// Null unless ONNX's type is a narrow one.
mlir::Type findNarrowType(int64_t onnxType, mlir::MLIRContext *context);
bool isNarrow(mlir::Type elementType);
/// For narrow types too.
int64_t onnxTypeOf(mlir::Type elementType);
/// The element type that holds another, which is itself unless it is narrow.
mlir::Type storageType(mlir::Type elementType);

/// A stand-in of the narrow type for the bytes that hold it. Other types need none.
mlir::Value withElementType(tin::GraphBuilder &graph, mlir::Value storage, mlir::Type elementType);
mlir::Value storageOf(mlir::Value tensor);
/// Any tensor of the model as a constant.
mlir::Value importTensor(Node &n, const onnx::TensorProto &tensor);
tin::Array readNarrow(const onnx::TensorProto &tensor, GraphImporter &importer);

/// The bits of a narrow integer as an input has them, and back.
mlir::Value fromLowBits(Node &n, mlir::Value bytes, mlir::Type elementType);
mlir::Value toLowBits(Node &n, mlir::Value tensor);

/// The same numbers in a type that the dialect has.
mlir::Value expandNarrow(Node &n, mlir::Value tensor);
/// As ONNX's Cast converts between any two types, with the node's `saturate` and `round_mode`.
mlir::Value convert(Node &n, mlir::Value tensor, mlir::Type elementType);

} // namespace tinsmith::importer
