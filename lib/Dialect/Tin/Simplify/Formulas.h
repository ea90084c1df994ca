// Reads elementwise ops as formulas, whatever the order of their operands. Each reader looks only
// through values that have one user, so it stops at a variable that occurs twice in a pattern.
#pragma once

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include <cmath>

namespace tinsmith::tin {

/// The op that makes a value, if it is of this kind and a single op uses it.
template <typename Op>
Op privateOp(mlir::Value value) {
  return llvm::all_equal(value.getUsers()) ? value.getDefiningOp<Op>() : Op();
}

/// The operands of an op that commutes, in both orders.
inline std::array<std::pair<mlir::Value, mlir::Value>, 2> bothOrders(mlir::Operation *op) {
  mlir::Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  return {{{lhs, rhs}, {rhs, lhs}}};
}

/// Whether a constant is `exact` to within the rounding of the elements of `like`.
bool isNear(double constant, double exact, mlir::Value like);
/// A constant as an op's attribute, unless that is coarser than the elements of `like`.
std::optional<llvm::APFloat> asAttribute(double constant, mlir::Value like);

/// `slope * base + offset`.
struct Line {
  mlir::Value base;
  double slope = 1, offset = 0;
};
/// Takes off multiplications and divisions by a number.
Line multipleOf(mlir::Value value);
/// Also takes off one addition of a number.
Line lineOf(mlir::Value value);

/// `coefficient * base^exponent * ...`. A base may have to be broadcast.
struct Product {
  struct Factor {
    mlir::Value base;
    double exponent;
  };
  double coefficient = 1;
  llvm::SmallVector<Factor> factors;
};
/// `root` itself may have any number of users.
Product productOf(mlir::Value root);

/// Whether `value` is the polynomial in `x` with these coefficients, the constant one first.
bool isPolynomial(mlir::Value value, mlir::Value x, llvm::ArrayRef<double> coefficients);

/// `min(max(input, low), high)`, where `low` is at most `high`.
struct Bounds {
  mlir::Value input;
  double low = -HUGE_VAL, high = HUGE_VAL;
  int ops = 0;
};
/// Of a chain of relus, and of minima, maxima and clamps with numbers. `root` may have any users.
Bounds boundsOf(mlir::Value root);

/// Whether only `root` needs the values that are computed on the way from `inputs` to it.
bool hasNoOutsideUsers(mlir::Operation *root, llvm::ArrayRef<mlir::Value> inputs);

} // namespace tinsmith::tin
