// Makes ops of the npu dialect, whether or not the target takes them: that is for the patterns.
#pragma once

#include "Filter.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::npu {

using Tensors = llvm::SmallVector<mlir::Value>;

/// No legal op but a reshape has more axes.
constexpr int64_t kHighestRank = 4;

/// `result[o] = sum of matrix[o][i] * input[i]` along one axis.
struct Resampling {
  int64_t axis, from, to;
  std::vector<double> matrix;
};

/// Where there is an `out`, the result has that encoding, and it is quantized exactly when the
/// inputs are. Elsewhere the encoding stays. A number that no element can stand for throws a
/// `Refusal`.
class Builder {
public:
  Builder(mlir::OpBuilder &builder, mlir::Location location, const Target &target, Flags flags)
      : builder(builder), location(location), target(target),
        npu(flags.isOnCpu ? target.interpreter() : target.npu), flags(flags) {}

  template <typename Op, typename... Arguments>
  Tensor create(ArrayRef<int64_t> shape, Encoding encoding, Arguments &&...arguments) {
    Op op = Op::create(builder, location, mlir::RankedTensorType::get(shape, encoding.type()),
                       std::forward<Arguments>(arguments)...);
    flags.setOn(op);
    return op.getResult();
  }
  /// The same op, with the same type, on other operands.
  Tensor copy(mlir::Operation *op, mlir::ValueRange operands);

  /// `origin` is as for `attributeFor`.
  Tensor constant(const tin::Array &data, Encoding encoding, mlir::Value origin = {});
  /// A constant of numbers, which are rounded to the encoding.
  Tensor encode(const tin::Array &reals, Encoding encoding, mlir::Value origin = {});
  /// A constant that goes with a tensor of the encoding `like` in an elementwise op: quantized, by
  /// its own range, if that is.
  Tensor encodeBeside(const tin::Array &reals, Encoding like);
  Tensor number(double value, Tensor like);
  /// A constant of i32.
  Tensor integers(ArrayRef<int64_t> shape, ArrayRef<int64_t> values);
  /// The filter's values, in the shape that they have, with its scales.
  Tensor weights(const Filter &filter, int64_t outputAxis);
  /// The same numbers in another encoding, of floats or quantized.
  Tensor convert(Tensor x, Encoding out);
  /// The same elements, under another scale and zero point.
  Tensor reinterpret(Tensor x, Encoding out);
  Tensor cast(Tensor x, Encoding out);

  Tensor reshape(Tensor x, ArrayRef<int64_t> shape);
  /// As `[outer, axis, inner]`, with `leading` further axes of 1 in front.
  Tensor around(Tensor x, int64_t axis, int64_t leading = 0);
  Tensor transpose(Tensor x, ArrayRef<int64_t> permutation);
  Tensor moveAxis(Tensor x, int64_t from, int64_t to);
  Tensor concat(mlir::ValueRange parts, int64_t axis);
  Tensor slice(Tensor x, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes, Ints steps);
  Tensor sliceAxis(Tensor x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  Tensor reverse(Tensor x, int64_t axis);
  Tensor pad(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high, double fill = 0);
  /// By a window's pads.
  Tensor padImage(Tensor x, const Geometry &window, double fill = 0);
  Tensor mirrorPad(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high);
  Tensor padByTaking(Tensor x, ArrayRef<int64_t> low, ArrayRef<int64_t> high, tin::PadMode mode);
  /// To a shape of the same rank.
  Tensor broadcast(Tensor x, ArrayRef<int64_t> shape);
  /// The indices are a vector, and none is negative.
  Tensor gather(Tensor x, Tensor indices, int64_t axis);
  Tensor take(Tensor x, ArrayRef<int64_t> indices, int64_t axis);
  /// Repeats each pixel of an image so often along its height and width.
  Tensor repeatPixels(Tensor x, ArrayRef<int64_t> factors);
  Tensor resample(Tensor x, ArrayRef<Resampling> resamplings, Encoding out);
  /// One resampling, as a fully connected layer.
  Tensor multiplyAlong(Tensor x, const Resampling &resampling, Encoding out);

  /// The op of a kind, on its input, weights and bias.
  Tensor weighted(Kind kind, mlir::ValueRange x, const Geometry &w, ArrayRef<int64_t> shape,
                  Encoding out);
  /// The window's high pads are worked out from `size`, the result's height and width.
  Tensor conv(Tensor x, const Filter &filter, const Geometry &window, const Ints &size,
              Encoding out);
  /// In floats, by weights `[outputs, inputs / groups, height, width]` that are no constant.
  Tensor conv(Tensor x, Tensor weights, const Geometry &window, const Ints &size);
  Tensor fullyConnected(Tensor x, Filter filter, Encoding out);
  /// `x * factors + offsets`, with one number or one for each index of the last axis.
  Tensor affine(Tensor x, ArrayRef<double> factors, ArrayRef<double> offsets, Encoding out);
  Tensor matmul(Tensor lhs, Tensor rhs, Encoding out);
  Tensor maxPool(Tensor x, const Geometry &window, const Ints &size);
  /// `countsPads` counts positions inside the window's own pads, as in `tin.pool`.
  Tensor averagePool(Tensor x, const Geometry &window, const Ints &size, bool countsPads,
                     Encoding out);
  Tensor sumPool(Tensor x, const Geometry &window, const Ints &size, double factor, Encoding out);

  Tensor reduce(Kind kind, Tensor x, ArrayRef<int64_t> axes, Encoding out);
  /// The result is int32, and lacks the axis.
  Tensor argReduce(Kind kind, Tensor x, int64_t axis);
  /// Of a matrix, with a result of `count` rows.
  Tensor segment(Kind kind, Tensor x, Tensor rows, int64_t count);
  Tensor cumulativeSum(Tensor x, int64_t axis, bool exclusive, bool reverse);
  Tensor softmax(Tensor x, int64_t axis, bool isLog, Encoding out);

  Tensor clamp(Tensor x, Bounds bounds);
  Tensor unary(Kind kind, Tensor x, Encoding out, double alpha = 0);
  Tensor binary(Kind kind, Tensor lhs, Tensor rhs, Encoding out);
  /// With a number, in the encoding of `lhs`, or as flags for a comparison.
  Tensor binary(Kind kind, Tensor lhs, double rhs);
  Tensor select(Tensor condition, Tensor onTrue, Tensor onFalse);
  /// `table` has the result, in `out`, for each 8-bit level from the lowest up.
  Tensor lookUp(Tensor x, const tin::Array &table, Encoding out);

  Encoding plain(unsigned bits) const { return {builder.getIntegerType(bits)}; }
  Encoding floats() const { return {builder.getF32Type()}; }
  tin::Array floatArray(ArrayRef<int64_t> shape, ArrayRef<double> values) const;
  bool has(Kind kind, Encoding encoding) const { return npu.canRun(kind, encoding); }

  mlir::OpBuilder &builder;
  mlir::Location location;
  const Target &target;
  /// What runs the new ops: the target's NPU, or the interpreter's CPU.
  const Capabilities &npu;
  /// Each new op gets them.
  Flags flags;

private:
  Tensor doubles(ArrayRef<int64_t> shape, ArrayRef<double> values);
  /// Quantized as the target takes weights, if the input is.
  Filter filterOf(const tin::Array &reals, std::vector<double> bias, Encoding input) const;
};

inline Ints with(ArrayRef<int64_t> values, int64_t position, int64_t value) {
  Ints copy(values);
  copy[position] = value;
  return copy;
}

Ints broadcastShapeOf(mlir::ValueRange operands);
/// The input of a reshape that keeps the encoding, or else the tensor.
Tensor beforeReshape(Tensor x);
/// Drops the axes of extent 1, and merges those that stay neighbours.
void simplifyTranspose(Ints &shape, Ints &permutation);

/// How far the last of `size` windows reaches past the input. It is negative if it stops short.
int64_t overhang(Tensor x, const Geometry &window, ArrayRef<int64_t> size, size_t i);
/// With the high pads that the last window needs, and no more.
Geometry tightened(Tensor x, Geometry window, ArrayRef<int64_t> size);

/// How often the indices repeat each of `extent` elements, or 0 if they do something else.
int64_t repeatCount(ArrayRef<int64_t> indices, int64_t extent);
/// By how much each index exceeds the one before, or 0 unless that is one positive number.
int64_t evenStep(ArrayRef<int64_t> indices);
/// Whether an axis is the height or the width of an image.
inline bool isImageAxis(int64_t rank, int64_t axis) {
  return rank == 4 && (axis == 1 || axis == 2);
}

struct LinearResize {
  Grid grid;
  int64_t channelAxis;
  /// Of the result, with its channels last.
  Ints shape;
};
/// The target's own op that does these resamplings, if it has one.
std::optional<LinearResize> asLinearResize(const Capabilities &npu, ArrayRef<int64_t> input,
                                           Encoding encoding, ArrayRef<Resampling> axes);

} // namespace tinsmith::npu
