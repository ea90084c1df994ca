// Arithmetic on tensors in ordinary notation, for long formulas.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::tin {

/// Operands broadcast without a check, so those that come from a model must conform first.
class Expr {
public:
  Expr(GraphBuilder &graph, mlir::Value value) : owner(&graph), value(value) {}
  operator mlir::Value() const { return value; }

  /// Numbers and dimensions take the element type of the expression beside them.
  struct Other {
    Other(const Expr &expr) : value(expr.value) {}
    Other(mlir::Value value) : value(value) {}
    Other(const Dim &dim) : dim(dim) {}
    template <typename Number>
      requires std::is_arithmetic_v<Number>
    Other(Number number) : number(double(number)) {}

    mlir::Value value;
    std::optional<Dim> dim;
    double number = 0;
  };

  Expr like(const Other &other) const {
    mlir::Type type = elementTypeOf(value);
    return with(other.value ? other.value
                : other.dim ? owner->dimValue(*other.dim, type)
                            : owner->scalar(other.number, type));
  }
  template <typename Op>
  Expr apply() const {
    return with(owner->unary<Op>(value));
  }
  template <typename Op>
  Expr apply(const Other &other) const {
    return with(owner->binary<Op>(value, like(other).value));
  }

  Expr operator+(const Other &y) const { return apply<AddOp>(y); }
  Expr operator-(const Other &y) const { return apply<SubOp>(y); }
  Expr operator*(const Other &y) const { return apply<MulOp>(y); }
  Expr operator/(const Other &y) const { return apply<DivOp>(y); }
  Expr operator%(const Other &y) const { return apply<ModOp>(y); }
  Expr operator&(const Other &y) const { return apply<AndOp>(y); }
  Expr operator|(const Other &y) const { return apply<OrOp>(y); }
  Expr operator^(const Other &y) const { return apply<XorOp>(y); }
  Expr operator<<(const Other &y) const { return apply<ShiftLeftOp>(y); }
  Expr operator>>(const Other &y) const { return apply<ShiftRightOp>(y); }
  Expr operator<(const Other &y) const { return apply<LessOp>(y); }
  Expr operator<=(const Other &y) const { return apply<LessEqualOp>(y); }
  Expr operator>(const Other &y) const { return like(y) < *this; }
  Expr operator>=(const Other &y) const { return like(y) <= *this; }
  Expr operator-() const { return apply<NegOp>(); }
  Expr operator!() const { return apply<NotOp>(); }
  Expr equals(const Other &y) const { return apply<EqualOp>(y); }
  Expr min(const Other &y) const { return apply<MinOp>(y); }
  Expr max(const Other &y) const { return apply<MaxOp>(y); }
  Expr abs() const { return apply<AbsOp>(); }
  Expr floor() const { return apply<FloorOp>(); }
  Expr isNan() const { return !equals(*this); }
  /// This where the condition holds.
  Expr where(mlir::Value condition, const Other &otherwise) const {
    return with(owner->select(condition, value, like(otherwise)));
  }
  Expr unless(mlir::Value condition, const Other &instead) const {
    return like(instead).where(condition, *this);
  }

  Expr as(mlir::Type elementType) const { return with(owner->cast(value, elementType)); }
  Expr asIndex() const { return as(owner->builder.getI64Type()); }
  Expr reshape(llvm::ArrayRef<Dim> shape) const { return with(owner->reshape(value, shape)); }
  Expr broadcast(llvm::ArrayRef<Dim> shape) const { return with(owner->broadcast(value, shape)); }
  Expr transpose(llvm::ArrayRef<int64_t> order) const {
    return with(owner->transpose(value, order));
  }
  Expr flat() const { return reshape(product(shape())); }
  Expr slice(int64_t axis, const Dim &start, const Dim &size = 1) const {
    return with(owner->sliceAxis(value, axis, start, size));
  }
  Expr gather(mlir::Value indices, int64_t axis = 0) const {
    return with(owner->gather(value, indices, axis));
  }
  Expr reduce(ReduceKind kind, llvm::ArrayRef<int64_t> axes) const {
    return with(owner->reduce(kind, value, axes));
  }
  Expr sum(llvm::ArrayRef<int64_t> axes) const { return reduce(ReduceKind::Sum, axes); }
  /// Each element's sum of those before it.
  Expr sumBefore(int64_t axis) const {
    return with(owner->create<ScanOp>(value.getType(), value, ReduceKind::Sum, axis,
                                      /*exclusive=*/true, /*reverse=*/false));
  }

  GraphBuilder &graph() const { return *owner; }
  Shape shape() const { return shapeOf(value); }
  mlir::Type type() const { return elementTypeOf(value); }

private:
  Expr with(mlir::Value result) const { return {*owner, result}; }

  GraphBuilder *owner;
  mlir::Value value;
};

/// The indices along one axis of a tensor of this rank, which broadcast along the others.
inline Expr indicesAlong(GraphBuilder &graph, const Dim &extent, int64_t axis = 0,
                         int64_t rank = 1) {
  Shape shape(rank, 1);
  shape[axis] = extent;
  return {graph, graph.iota(shape, axis)};
}

} // namespace tinsmith::tin
