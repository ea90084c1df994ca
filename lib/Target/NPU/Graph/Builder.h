// Builds an NPU's graph from any request that can be met: what its table lacks is rewritten into
// what it has. What cannot be met throws a `Refusal` that says why.
#pragma once

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/Capabilities.h"

namespace tinsmith::npu {

using llvm::ArrayRef;
using Nodes = llvm::SmallVector<Node *>;

/// Nothing but a reshape has more axes.
constexpr int64_t kHighestRank = 4;
/// An NPU multiplies about so many input channels at once, so smaller groups are merged for free.
constexpr int64_t kChannelsAtOnce = 32;
/// Of one output's weights, so that no sum of bytes overflows.
constexpr int64_t kLargestWeightSum = 127 << 16;

/// The most taps for which XNNPACK has a depthwise kernel.
constexpr int64_t kMostFastTaps = 25;

/// With other counts, XNNPACK multiplies pixels outside the window by zeros.
inline bool fillsDepthwiseKernel(int64_t taps) {
  return llvm::is_contained({3, 4, 9}, taps) || taps >= kMostFastTaps;
}

/// The constants of a convolution or a fully connected layer.
struct Filter {
  /// `[outputs, height, width, inputs / groups]`, of f32 or i8.
  tin::Array values;
  /// For i8: one, or one for each output.
  std::vector<float> scales;
  int64_t zeroPoint = 0;
  /// One for each output.
  std::vector<double> bias;

  int64_t outputs() const { return values.shape()[0]; }
  int64_t inputs() const { return values.shape()[3]; }
};

/// Weights of another shape. `sourceOf` takes an output, a row, a column and an input, and gives
/// the position in the old weights, or -1 for a zero.
template <typename Source>
tin::Array rearranged(const Filter &filter, ArrayRef<int64_t> shape, Source sourceOf) {
  tin::Array result(shape, filter.values.elementType());
  auto fill = [&]<typename T>(T zero) {
    ArrayRef<T> from = filter.values.values<T>();
    T *to = result.mutableValues<T>().data();
    for (int64_t o = 0; o < shape[0]; ++o)
      for (int64_t y = 0; y < shape[1]; ++y)
        for (int64_t x = 0; x < shape[2]; ++x)
          for (int64_t i = 0; i < shape[3]; ++i) {
            int64_t position = sourceOf(o, y, x, i);
            *to++ = position < 0 ? zero : from[position];
          }
  };
  filter.scales.empty() ? fill(0.0F) : fill(int8_t(filter.zeroPoint));
  return result;
}

inline int64_t positionIn(const Filter &filter, int64_t o, int64_t y, int64_t x, int64_t i) {
  ArrayRef<int64_t> shape = filter.values.shape();
  return ((o * shape[1] + y) * shape[2] + x) * shape[3] + i;
}

/// `result[o] = sum of matrix[o][i] * input[i]` along one axis.
struct Resampling {
  int64_t axis, from, to;
  std::vector<double> matrix;
};

/// Where there is an `out`, the result has that encoding, and it is quantized exactly when the
/// inputs are. Elsewhere the encoding stays.
class Builder {
public:
  Builder(const Capabilities &npu, std::deque<Node> &nodes, mlir::Location location)
      : npu(npu), location(location), nodes(nodes) {}

  Node *input(ArrayRef<int64_t> shape, Encoding encoding);
  Node *constant(const tin::Array &data, Encoding encoding);
  /// A constant of numbers, which are rounded to the encoding.
  Node *encode(const tin::Array &reals, Encoding encoding);
  /// A constant that goes with `like` in an elementwise op: quantized, by its own range, if that
  /// is.
  Node *encodeBeside(const tin::Array &reals, const Node *like);
  Node *number(double value, const Node *like);
  /// The same numbers in another encoding, of floats or quantized.
  Node *convert(Node *x, Encoding out);
  /// The same elements, under another scale and zero point.
  Node *reinterpret(Node *x, Encoding out);
  Node *cast(Node *x, Encoding out);
  /// Floats of 32 bits, rounded to those that a type of 16 bits holds.
  Node *roundTo(Node *x, mlir::FloatType type);

  Node *reshape(Node *x, ArrayRef<int64_t> shape);
  Node *transpose(Node *x, ArrayRef<int64_t> permutation);
  Node *concat(Nodes parts, int64_t axis);
  Node *slice(Node *x, Ints starts, Ints sizes, Ints steps);
  Node *sliceAxis(Node *x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  Node *pad(Node *x, Ints low, Ints high, double fill = 0);
  Node *pad(Node *x, Ints low, Ints high, tin::PadMode mode);
  /// To a shape of the same rank.
  Node *broadcast(Node *x, ArrayRef<int64_t> shape);
  /// The indices are a vector, and none is negative.
  Node *gather(Node *x, Node *indices, int64_t axis);
  Node *take(Node *x, ArrayRef<int64_t> indices, int64_t axis);
  /// Repeats each pixel of an image so often along its height and width.
  Node *repeatPixels(Node *x, ArrayRef<int64_t> factors);
  Node *resample(Node *x, ArrayRef<Resampling> axes, Encoding out);

  /// The window's high pads are worked out from `size`, the result's height and width.
  Node *conv(Node *x, Filter filter, Geometry window, Ints size, int64_t groups, Encoding out);
  /// In floats, by weights `[outputs, inputs / groups, height, width]` that are no constant.
  Node *conv(Node *x, Node *weights, Geometry window, const Ints &size, int64_t groups);
  Node *fullyConnected(Node *x, Filter filter, Encoding out);
  /// `x * factors + offsets`, with one number or one for each index of the last axis.
  Node *affine(Node *x, ArrayRef<double> factors, ArrayRef<double> offsets, Encoding out);
  Node *matmul(Node *lhs, Node *rhs, Encoding out);
  Node *maxPool(Node *x, Geometry window, const Ints &size);
  /// `countsPads` counts positions inside the window's own pads, as in `tin.pool`.
  Node *averagePool(Node *x, Geometry window, Ints size, bool countsPads, Encoding out);
  Node *sumPool(Node *x, const Geometry &window, Ints size, double factor, Encoding out);

  Node *reduce(Kind kind, Node *x, ArrayRef<int64_t> axes, Encoding out);
  /// The result is int32, and keeps the axis.
  Node *argReduce(Kind kind, Node *x, int64_t axis);
  Node *cumulativeSum(Node *x, int64_t axis, bool exclusive, bool reverse);
  Node *softmax(Kind kind, Node *x, int64_t axis, Encoding out);

  Node *clamp(Node *x, Bounds bounds);
  Node *unary(Kind kind, Node *x, Encoding out, double alpha = 0);
  Node *binary(Kind kind, Node *lhs, Node *rhs, Encoding out);
  Node *select(Node *condition, Node *onTrue, Node *onFalse);
  /// `table` has the result, in `out`, for each byte from the lowest up.
  Node *lookUp(Node *x, const tin::Array &table, Encoding out);

  Encoding plain(unsigned bits) const {
    return {mlir::IntegerType::get(location.getContext(), bits)};
  }
  Encoding floats() const { return {mlir::Float32Type::get(location.getContext())}; }

  const Capabilities &npu;
  mlir::Location location;
  /// Whether a float result that is infinite must not become the largest float.
  bool keepsInfinity = false;
  /// Whether a quotient, mean or root must be exact where it is a whole number.
  bool isExact = false;

private:
  /// Whether `make` would take it, if need be with bytes of the other signedness.
  bool has(Kind kind, Encoding encoding) const;
  /// Adds one op, which must be in the table.
  Node *make(Node node);
  Node *append(Node node);
  void checkLimits(const Node &op) const;
  /// Converts a result whose encoding was not for us to choose, unless that is too coarse.
  Node *refine(Node *x, Encoding out);
  /// A float depthwise convolution by `count` taps from `first` on, as a sum of parts that each
  /// fill a kernel. The input has been padded.
  Node *splitTaps(Node *x, const Filter &filter, const Geometry &window, const Ints &size,
                  const Ints &first, const Ints &count);
  Node *keepingNonFinite(Node op);
  /// Each takes an op, and the result `y` that TFLite gives for it.
  Node *restoreInfinity(Node op, Node *y);
  Node *restoreNan(Node op, Node *y);

  /// As `[outer, axis, inner]`, with `leading` further axes of 1 in front.
  Node *around(Node *x, int64_t axis, int64_t leading = 0);
  Node *moveAxis(Node *x, int64_t from, int64_t to);
  Node *reorg(Node *x, ArrayRef<int64_t> permutation);
  Node *stepAlong(Node *x, int64_t axis, int64_t step);
  Node *reverse(Node *x, int64_t axis);
  Node *resizeLinearly(Node *x, ArrayRef<Resampling> axes);
  Node *multiplyAlong(Node *x, const Resampling &resampling, Encoding out);

  Filter filterOf(const tin::Array &reals, std::vector<double> bias, Encoding input);
  /// Gives a convolution or a fully connected layer its operands.
  Node *weighted(Node layer, Node *x, Filter filter);
  Node *weightedInFloats(Node layer, Node *x, Filter filter);
  Node *weightOf(Kind kind, const Filter &filter);
  /// It may lower the filter's scales, where that changes no result.
  Node *biasOf(Filter &filter, Encoding in, Encoding out);
  /// Holds the weights to [-127, 127], as LiteRT's kernels for Arm need. If that could move a
  /// result by a level, it gives the weights that make up the difference.
  tin::Array takeExcess(Filter &filter, Encoding in, Encoding out) const;
  /// These repeat a part of the input, and extend the filter by the excess to match.
  Node *repeatInputs(Node *x, Filter &filter, const tin::Array &excess);
  Node *repeatRows(Node *x, Filter &filter, const tin::Array &excess, Geometry &window);
  Node *splitGroups(Node *x, const Filter &filter, const Geometry &window, const Ints &size,
                    int64_t groups, Encoding out);
  /// Pads or trims the input where the window's own pads cannot be expressed.
  Node *fitWindow(Node *x, Geometry &window, ArrayRef<int64_t> size, double fill);
  bool canPadImplicitly(const Node *x, const Geometry &window, ArrayRef<int64_t> size) const;
  Node *maxBySlices(Node *x, const Geometry &window, ArrayRef<int64_t> size);

  Node *broadcasting(Node op);
  /// In ops that the NPU has, or null.
  Node *expandUnary(Kind kind, Node *x, Encoding out, double alpha);
  Node *expandBinary(Kind kind, Node *lhs, Node *rhs, Encoding out);
  Node *interpolate(Kind kind, Node *x, Encoding out);
  /// Replaces an estimate by the nearest multiple of a half, where that times `divisor` is
  /// `dividend`. Without a divisor, where its square is.
  Node *snap(Node *estimate, Node *dividend, Node *divisor);

  std::deque<Node> &nodes;
  bool isRestoring = false;
};

/// How many levels an element can be from zero.
inline int64_t reach(Encoding encoding) {
  return std::max(encoding.highest() - encoding.zeroPoint, encoding.zeroPoint - encoding.lowest());
}

/// The int16 that holds every number of an encoding of bytes, or else that encoding.
Encoding widened(Encoding encoding);

/// The encoding that TFLite demands of an op's result, if it does.
std::optional<Encoding> fixedEncoding(Kind kind, mlir::Type element);

inline Ints with(ArrayRef<int64_t> values, int64_t position, int64_t value) {
  Ints copy(values);
  copy[position] = value;
  return copy;
}

tin::Array floatArray(mlir::MLIRContext *context, ArrayRef<int64_t> shape, ArrayRef<double> values);

} // namespace tinsmith::npu
