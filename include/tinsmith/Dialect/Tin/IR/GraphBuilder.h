// Builds tin ops from their operands, working out the result types.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::tin {

/// Inserts through `builder`, which may be a pattern rewriter. Views fold as they are made.
/// Arguments must be valid: checking a model's values is the importer's job.
class GraphBuilder {
public:
  GraphBuilder(mlir::OpBuilder &builder, mlir::Location location)
      : builder(builder), location(location) {}

  mlir::Value constant(const Array &array);
  /// A constant of rank 0.
  mlir::Value scalar(double value, mlir::Type elementType);
  /// A constant of the same type as `like`.
  mlir::Value splat(double value, mlir::Value like);
  mlir::Value extents(llvm::ArrayRef<Dim> values, llvm::ArrayRef<int64_t> shape);
  /// An expression as data of rank 0.
  mlir::Value dimValue(const Dim &dim, mlir::Type elementType);
  mlir::Value iota(llvm::ArrayRef<Dim> shape, int64_t axis);

  mlir::Value reshape(mlir::Value input, llvm::ArrayRef<Dim> shape);
  mlir::Value transpose(mlir::Value input, llvm::ArrayRef<int64_t> permutation);
  mlir::Value swapLastAxes(mlir::Value input);
  mlir::Value moveAxis(mlir::Value input, int64_t from, int64_t to);
  /// Drops axes whose extent is 1.
  mlir::Value dropAxes(mlir::Value input, llvm::ArrayRef<int64_t> axes);
  /// Repeats each element `count` times in a row along an axis.
  mlir::Value repeatEach(mlir::Value input, int64_t axis, int64_t count);
  mlir::Value broadcast(mlir::Value input, llvm::ArrayRef<Dim> shape);
  /// Broadcasts a vector along `axis` of `shape`.
  mlir::Value broadcastAlong(mlir::Value vector, int64_t axis, llvm::ArrayRef<Dim> shape);
  mlir::Value slice(mlir::Value input, llvm::ArrayRef<Dim> starts, llvm::ArrayRef<Dim> sizes,
                    llvm::ArrayRef<int64_t> steps);
  mlir::Value sliceAxis(mlir::Value input, int64_t axis, const Dim &start, const Dim &size,
                        int64_t step = 1);
  mlir::Value concat(mlir::ValueRange inputs, int64_t axis);
  /// Fills with zeros where `fill` is null.
  mlir::Value pad(mlir::Value input, llvm::ArrayRef<Dim> low, llvm::ArrayRef<Dim> high,
                  PadMode mode = PadMode::Constant, mlir::Value fill = {});
  mlir::Value gather(mlir::Value input, mlir::Value indices, int64_t axis);
  mlir::Value gatherElements(mlir::Value input, mlir::Value indices, int64_t axis);
  /// Counts a negative index from the end. One outside the axis is an error in the run.
  mlir::Value checkedIndices(mlir::Value indices, const Dim &extent);
  /// Of the rows of a matrix.
  mlir::Value scatter(mlir::Value input, mlir::Value indices, mlir::Value updates,
                      std::optional<ReduceKind> kind = std::nullopt);

  mlir::Value bitCast(mlir::Value input, mlir::Type elementType);
  mlir::Value cast(mlir::Value input, mlir::Type elementType);
  /// Casts f16 and bf16 to f32. Other types stay.
  mlir::Value widen(mlir::Value input);
  template <typename Op, typename... Attributes>
  mlir::Value unary(mlir::Value input, const Attributes &...attributes) {
    return create<Op>(input.getType(), input, attributes...);
  }
  /// Broadcasts the operands to their common shape.
  template <typename Op>
  mlir::Value binary(mlir::Value lhs, mlir::Value rhs) {
    Shape shape = commonShape({lhs, rhs});
    lhs = broadcast(lhs, shape);
    if constexpr (Op::template hasTrait<InferShapeOp::Trait>())
      return infer<Op>(lhs, broadcast(rhs, shape));
    else
      return create<Op>(lhs.getType(), lhs, broadcast(rhs, shape));
  }
  template <typename Op>
  mlir::Value binary(mlir::Value lhs, double rhs) {
    return binary<Op>(lhs, splat(rhs, lhs));
  }
  mlir::Value select(mlir::Value condition, mlir::Value onTrue, mlir::Value onFalse);

  mlir::Value reduce(ReduceKind kind, mlir::Value input, llvm::ArrayRef<int64_t> axes);
  mlir::Value argReduce(ReduceKind kind, mlir::Value input, int64_t axis, bool last);
  mlir::Value argSort(mlir::Value input, bool descending);
  mlir::Value matmul(mlir::Value lhs, mlir::Value rhs);
  /// `bias` may be null.
  mlir::Value conv(mlir::Value input, mlir::Value weight, mlir::Value bias, const Window &window,
                   int64_t groups);
  mlir::Value pool(ReduceKind kind, mlir::Value input, const Window &window, bool countPadding,
                   llvm::ArrayRef<Dim> resultShape);

  template <typename Op, typename... Arguments>
  mlir::Value create(Arguments &&...arguments) {
    return builder.createOrFold<Op>(location, std::forward<Arguments>(arguments)...);
  }
  /// The same without the result's type, which the op infers.
  template <typename Op, typename... Arguments>
  mlir::Value infer(Arguments &&...arguments) {
    mlir::OperationState state(location, Op::getOperationName());
    Op::build(builder, state, builder.getNoneType(), std::forward<Arguments>(arguments)...);
    return insertInferred(state);
  }
  /// The shape that the values broadcast to.
  static Shape commonShape(mlir::ValueRange values);

  mlir::OpBuilder &builder;
  mlir::Location location;

private:
  mlir::Value insertInferred(const mlir::OperationState &state);
};

/// The axes from `first` to the last one of a value.
inline llvm::SmallVector<int64_t> axesFrom(int64_t first, mlir::Value value) {
  return llvm::to_vector(llvm::seq(first, rankOf(value)));
}

} // namespace tinsmith::tin
