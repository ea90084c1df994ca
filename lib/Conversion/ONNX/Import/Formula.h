// Arithmetic on tensors in ordinary notation, for the operators that are long formulas.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// Operands broadcast without a check, so those that come from the model must conform first.
class Term {
public:
  Term(Node &n, mlir::Value value) : n(&n), value(value) {}
  operator mlir::Value() const { return value; }

  /// Numbers and dimensions take the element type of the term beside them.
  struct Other {
    Other(const Term &term) : value(term.value) {}
    Other(mlir::Value value) : value(value) {}
    Other(const Dim &dim) : dim(dim) {}
    template <typename Number>
      requires std::is_arithmetic_v<Number>
    Other(Number number) : number(double(number)) {}

    mlir::Value value;
    std::optional<Dim> dim;
    double number = 0;
  };

  Term like(const Other &other) const {
    mlir::Type type = tin::elementTypeOf(value);
    return with(other.value ? other.value
                : other.dim ? n->dimValue(*other.dim, type)
                            : n->scalar(other.number, type));
  }
  template <typename Op>
  Term apply() const {
    return with(n->unary<Op>(value));
  }
  template <typename Op>
  Term apply(const Other &other) const {
    return with(n->binary<Op>(value, like(other).value));
  }

  Term operator+(const Other &y) const { return apply<tin::AddOp>(y); }
  Term operator-(const Other &y) const { return apply<tin::SubOp>(y); }
  Term operator*(const Other &y) const { return apply<tin::MulOp>(y); }
  Term operator/(const Other &y) const { return apply<tin::DivOp>(y); }
  Term operator%(const Other &y) const { return apply<tin::ModOp>(y); }
  Term operator&(const Other &y) const { return apply<tin::AndOp>(y); }
  Term operator|(const Other &y) const { return apply<tin::OrOp>(y); }
  Term operator^(const Other &y) const { return apply<tin::XorOp>(y); }
  Term operator<<(const Other &y) const { return apply<tin::ShiftLeftOp>(y); }
  Term operator>>(const Other &y) const { return apply<tin::ShiftRightOp>(y); }
  Term operator<(const Other &y) const { return apply<tin::LessOp>(y); }
  Term operator<=(const Other &y) const { return apply<tin::LessEqualOp>(y); }
  Term operator>(const Other &y) const { return like(y) < *this; }
  Term operator>=(const Other &y) const { return like(y) <= *this; }
  Term operator-() const { return apply<tin::NegOp>(); }
  Term operator!() const { return apply<tin::NotOp>(); }
  Term equals(const Other &y) const { return apply<tin::EqualOp>(y); }
  Term min(const Other &y) const { return apply<tin::MinOp>(y); }
  Term max(const Other &y) const { return apply<tin::MaxOp>(y); }
  Term abs() const { return apply<tin::AbsOp>(); }
  Term floor() const { return apply<tin::FloorOp>(); }
  Term isNan() const { return !equals(*this); }
  /// This term where the condition holds.
  Term where(mlir::Value condition, const Other &otherwise) const {
    return with(n->select(condition, value, like(otherwise)));
  }
  Term unless(mlir::Value condition, const Other &instead) const {
    return like(instead).where(condition, *this);
  }

  Term as(mlir::Type elementType) const { return with(n->cast(value, elementType)); }
  Term asIndex() const { return as(n->builder.getI64Type()); }
  Term reshape(llvm::ArrayRef<Dim> shape) const { return with(n->reshape(value, shape)); }
  Term broadcast(llvm::ArrayRef<Dim> shape) const { return with(n->broadcast(value, shape)); }
  Term transpose(llvm::ArrayRef<int64_t> order) const { return with(n->transpose(value, order)); }
  Term flat() const { return reshape(tin::product(shape())); }
  Term slice(int64_t axis, const Dim &start, const Dim &size = 1) const {
    return with(n->sliceAxis(value, axis, start, size));
  }
  Term gather(mlir::Value indices, int64_t axis = 0) const {
    return with(n->gather(value, indices, axis));
  }
  Term reduce(tin::ReduceKind kind, llvm::ArrayRef<int64_t> axes) const {
    return with(n->reduce(kind, value, axes));
  }
  Term sum(llvm::ArrayRef<int64_t> axes) const { return reduce(tin::ReduceKind::Sum, axes); }
  /// Each element's sum of those before it.
  Term sumBefore(int64_t axis) const {
    return with(n->create<tin::ScanOp>(value.getType(), value, tin::ReduceKind::Sum, axis,
                                       /*exclusive=*/true, /*reverse=*/false));
  }

  Shape shape() const { return tin::shapeOf(value); }
  mlir::Type type() const { return tin::elementTypeOf(value); }

private:
  Term with(mlir::Value result) const { return {*n, result}; }

  Node *n;
  mlir::Value value;
};

/// The indices along one axis of a tensor of this rank, which broadcast along the others.
inline Term indicesAlong(Node &n, const Dim &extent, int64_t axis = 0, int64_t rank = 1) {
  Shape shape(rank, 1);
  shape[axis] = extent;
  return {n, n.iota(shape, axis)};
}

} // namespace tinsmith::importer
