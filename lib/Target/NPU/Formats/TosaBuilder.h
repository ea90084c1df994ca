// Builds ops of upstream's TOSA dialect, whose integers carry no scales.
#pragma once

#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace tinsmith::npu {

inline Ints extentsOfTensor(mlir::Value value) {
  return Ints(mlir::cast<mlir::ShapedType>(value.getType()).getShape());
}

class TosaBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// By its name without "tosa.".
  mlir::Value op(llvm::StringRef name, llvm::ArrayRef<int64_t> shape, mlir::Type element,
                 mlir::ValueRange operands, llvm::ArrayRef<mlir::NamedAttribute> attributes = {});
  /// Its operands broadcast. The result has the last one's element type, unless one is given.
  mlir::Value elementwise(llvm::StringRef name, mlir::ValueRange operands, mlir::Type element = {});
  /// `origin` is as for `attributeFor`.
  mlir::Value constant(const tin::Array &data, mlir::Value origin = {});
  /// Of this rank, with extents of 1.
  mlir::Value number(double value, mlir::Type element, int64_t rank = 1);
  mlir::Value shape(llvm::ArrayRef<int64_t> values);
  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<int64_t> to);
  mlir::Value reduce(llvm::StringRef name, mlir::Value x, llvm::ArrayRef<int64_t> axes);
  mlir::Value clamp(mlir::Value x, double low, double high, bool keepsNan = true);

  /// `(x - from's zero point) * factors + to's zero point`, with one factor or one for each
  /// channel.
  mlir::Value rescale(mlir::Value x, Encoding from, llvm::ArrayRef<double> factors, Encoding to);
  /// Bytes less their zero point, times a factor, in 32 bits.
  mlir::Value widen(mlir::Value x, Encoding from, double factor = 1) {
    return rescale(x, from, factor, {getI32Type()});
  }
  /// From 32 bits that count in `units`.
  mlir::Value narrow(mlir::Value x, llvm::ArrayRef<double> units, Encoding to);
  /// Of bytes, along the last axis.
  mlir::Value softmax(mlir::Value x, Encoding from, Encoding to);

  mlir::NamedAttribute list(llvm::StringRef name, llvm::ArrayRef<int64_t> values) {
    return {name, getDenseI64ArrayAttr(values)};
  }
  mlir::NamedAttribute axis(int64_t value) { return {"axis", getI32IntegerAttr(int32_t(value))}; }
  /// TOSA's types are signless.
  mlir::Type storage(mlir::Type element) { return element.isInteger(8) ? getI8Type() : element; }
};

} // namespace tinsmith::npu
