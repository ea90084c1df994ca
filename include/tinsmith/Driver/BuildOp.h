// Builds ops by name from arguments that nobody has checked, as a script gives them.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith {

struct OpRequest {
  mlir::RegisteredOperationName name;
  llvm::SmallVector<mlir::Value> operands;
  mlir::NamedAttrList attributes;
  /// The result's, where they do not follow from the rest.
  std::optional<tin::Shape> shape;
  mlir::Type elementType;
};

/// Whether `value` is of the kind that the op's definition asks for under this name.
bool takesAttribute(mlir::OperationName op, llvm::StringRef name, mlir::Attribute value,
                    std::string *complaint = nullptr);

/// Gives a verified op, or null after a diagnostic and with nothing inserted. The operands of an
/// elementwise op are broadcast, and a window's geometry has ONNX's defaults.
mlir::Operation *buildOp(mlir::OpBuilder &builder, mlir::Location location, OpRequest request);

} // namespace tinsmith
