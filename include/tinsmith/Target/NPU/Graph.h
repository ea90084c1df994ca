// A graph as NPUs take it: fixed shapes, channels last, and tensors that carry their own scales.
// TFLite and TOSA are both written from it.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"

#include <cmath>
#include <deque>

namespace tinsmith::npu {

using Ints = llvm::SmallVector<int64_t>;

/// How a tensor's elements stand for numbers. Integers of 8 and 16 bits always have a scale.
struct Encoding {
  mlir::Type element;
  float scale = 0;
  int64_t zeroPoint = 0;

  bool isQuantized() const { return scale > 0; }
  bool isFloat() const { return element.isF32(); }
  bool isByte() const { return element.isInteger(8); }
  int64_t lowest() const;
  int64_t highest() const;
  /// The nearest element, which saturates.
  int64_t level(double real) const;
  double real(int64_t level) const { return double(level - zeroPoint) * scale; }
  /// For bytes: the same numbers in the other signedness.
  Encoding flipped() const;
  /// Covers a range and zero, with this element type. Sixteen bits are symmetric.
  Encoding covering(double low, double high) const;

  bool operator==(const Encoding &) const = default;
};

/// The operands, and the fields of `Node` that each kind reads.
enum class Kind {
  Input,
  Constant,
  // (input, weight, bias) and `window`. Weights are [O, H, W, I], [1, H, W, O] and [O, I].
  Conv,
  Depthwise,
  FullyConnected,
  /// Of rank 3.
  MatMul,
  // `window`. Padding is never counted.
  MaxPool,
  AveragePool,
  // Along the axes in `ints`, which stay. An index drops its axis.
  Mean,
  Sum,
  Product,
  Largest,
  Smallest,
  ArgMax,
  ArgMin,
  CumulativeSum,
  // Along the last axis.
  Softmax,
  LogSoftmax,
  // `ints` are the permutation, the axis, the starts or the low pads. `number` is the fill.
  Reshape,
  Transpose,
  Concat,
  Slice,
  StridedSlice,
  Reverse,
  Pad,
  PadWith,
  MirrorPad,
  Tile,
  /// (data, a vector of indices). Only TFLite has an axis other than 0.
  Gather,
  SpaceToDepth,
  DepthToSpace,
  /// By whole factors.
  ResizeNearest,
  /// On `grid`.
  ResizeLinear,
  Quantize,
  Dequantize,
  Requantize,
  Cast,
  /// (input, table), whose first entry is for the lowest byte.
  Table,
  /// To `bounds`.
  Clamp,
  // Operands have one rank, and broadcast.
  Add,
  Sub,
  Mul,
  Div,
  Pow,
  Min,
  Max,
  PRelu,
  Equal,
  Less,
  LessEqual,
  And,
  Or,
  Select,
  // `number` is an alpha, or for GELU 1 for its tanh form.
  Not,
  Abs,
  Neg,
  Sign,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Rsqrt,
  Reciprocal,
  Exp,
  Log,
  Erf,
  Sin,
  Cos,
  Tan,
  Tanh,
  Sigmoid,
  Silu,
  Softplus,
  HardSwish,
  LeakyRelu,
  Elu,
  Gelu,
};

/// Of the height and the width. No window reaches past the pads, which are as small as can be.
struct Geometry {
  Ints kernel{1, 1}, strides{1, 1}, dilations{1, 1}, low{0, 0}, high{0, 0};

  int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
  bool isPadded() const { return low[0] + low[1] + high[0] + high[1] > 0; }
};

struct Bounds {
  double low = -HUGE_VAL, high = HUGE_VAL;
  bool operator==(const Bounds &) const = default;
};

/// Where the pixels of a resized image lie in the original.
enum class Grid { Asymmetric, HalfPixel, Corners };

/// An op, and its one result.
struct Node {
  Kind kind;
  llvm::SmallVector<Node *> inputs;
  Ints shape;
  Encoding encoding;

  Ints ints, steps;
  double number = 0;
  Geometry window;
  Bounds bounds;
  Grid grid = Grid::Asymmetric;
  /// Of a constant. A weight or a bias may have a scale for each index of the axis in `ints`.
  tin::Array data;
  std::vector<float> channelScales;

  mlir::LocationAttr location;
  /// Why it is left to the interpreter's CPU. Empty if it is not.
  std::string reason;

  int64_t rank() const { return int64_t(shape.size()); }
  int64_t size() const { return llvm::product_of(shape); }
  bool isConstant() const { return kind == Kind::Constant; }
  /// Counts a multiply-add as two, and what only moves data as nothing.
  int64_t operations() const;
};

struct Port {
  std::string name;
  Node *node;
};

/// It borrows weights from the module that it was made from.
struct Graph {
  Graph() = default;
  Graph(Graph &&) = default; // NOLINT(performance-noexcept-move-constructor): a deque's allocates.

  void print(llvm::raw_ostream &stream) const;

  /// Each after its inputs. Every output is computed by a node of its own.
  std::deque<Node> nodes;
  std::vector<Port> inputs, outputs;
};

/// Such as "average_pool".
llvm::StringRef nameOf(Kind kind);
/// As NumPy names it, such as "int8".
std::string nameOf(mlir::Type element);

} // namespace tinsmith::npu
