// ONNX's element types and tensors, and their counterparts in tin. Failures throw `Refusal`.
#pragma once

#include "tinsmith/Conversion/ONNX/ModelFile.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/Dim.h"

namespace tinsmith {

/// Null where tin has no such type.
mlir::Type findElementType(int64_t onnxType, mlir::MLIRContext *context);
mlir::Type toElementType(int64_t onnxType, mlir::MLIRContext *context);
onnx::TensorProto::DataType toOnnxType(mlir::Type elementType);
/// As ONNX's text syntax spells it, such as "float" or "int64".
std::string onnxTypeName(int64_t onnxType);
/// A dynamic dimension gets the text of its expression as its name.
onnx::TypeProto toTypeProto(mlir::RankedTensorType type);

/// Refuses a shape with a negative extent, or with more elements than any memory holds.
void checkShape(llvm::ArrayRef<tin::Dim> shape, const llvm::Twine &what);

/// Copies the data inside a tensor, and maps the data outside it.
tin::Array toArray(const onnx::TensorProto &tensor, ExternalData &external,
                   mlir::MLIRContext *context);
/// The same, but takes the raw data out of `tensor` without a copy.
tin::Array takeArray(onnx::TensorProto &tensor, ExternalData &external, mlir::MLIRContext *context);

/// A sparse tensor, with its zeros.
tin::Array toArray(const onnx::SparseTensorProto &tensor, ExternalData &external,
                   mlir::MLIRContext *context);

/// Whether the elements are int4 or uint4, which tin holds in bytes.
bool hasNibbles(const onnx::TensorProto &tensor);
/// A byte for each element of 2, 4 or 8 bits.
tin::Array unpackBits(const onnx::TensorProto &tensor, unsigned width, bool isSigned,
                      ExternalData &external, mlir::MLIRContext *context);
/// Nothing unless the elements are bytes whose values all fit four bits.
std::optional<onnx::TensorProto> packNibbles(const tin::Array &array);

} // namespace tinsmith
