// Arithmetic with the dialect's meaning, on scalars and vectors of arith's signless types.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::tin {

/// The type that arith uses for an element type.
mlir::Type signless(mlir::Type elementType);

class ScalarMath {
public:
  /// `elementType` is the tensor's, which says whether integers are signed.
  ScalarMath(mlir::ImplicitLocOpBuilder &builder, mlir::Type elementType)
      : b(builder), type(elementType) {}

  bool isFloat() const { return mlir::isa<mlir::FloatType>(type); }
  bool isUnsigned() const { return type.isUnsignedInteger() || type.isInteger(1); }

  /// A constant with the type of `like`.
  mlir::Value number(double value, mlir::Value like);
  mlir::Value add(mlir::Value x, mlir::Value y);
  mlir::Value sub(mlir::Value x, mlir::Value y);
  mlir::Value mul(mlir::Value x, mlir::Value y);
  mlir::Value div(mlir::Value x, mlir::Value y);
  mlir::Value rem(mlir::Value x, mlir::Value y);
  mlir::Value abs(mlir::Value x);
  mlir::Value min(mlir::Value x, mlir::Value y);
  mlir::Value max(mlir::Value x, mlir::Value y);
  mlir::Value equal(mlir::Value x, mlir::Value y);
  mlir::Value less(mlir::Value x, mlir::Value y);
  mlir::Value lessEqual(mlir::Value x, mlir::Value y);
  mlir::Value isNan(mlir::Value x);
  mlir::Value select(mlir::Value condition, mlir::Value onTrue, mlir::Value onFalse);
  /// `shifted`, or 0 where `amount` is the type's width or more.
  mlir::Value unlessShiftedOut(mlir::Value shifted, mlir::Value amount);
  /// As `tin.cast` converts.
  mlir::Value cast(mlir::Value x, mlir::Type to);

  /// The value that a reduction starts from, as a scalar or vector of type `like`.
  mlir::Value identity(ReduceKind kind, mlir::Type like);
  mlir::Value combine(ReduceKind kind, mlir::Value total, mlir::Value element);

  mlir::ImplicitLocOpBuilder &b;

private:
  mlir::Value constant(mlir::TypedAttr element, mlir::Type like);
  mlir::Value limit(bool highest, mlir::Type like);
  /// Whether dividing by `y` could trap: by 0, or the lowest integer by -1.
  mlir::Value isAwkwardDivisor(mlir::Value y);
  mlir::Value castFloat(mlir::Value x, mlir::FloatType to);
  mlir::Value truncateToInteger(mlir::Value x, mlir::Type to);

  mlir::Type type;
};

} // namespace tinsmith::tin
