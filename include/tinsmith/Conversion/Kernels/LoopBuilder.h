// Builds loops and index arithmetic from dimension expressions.
#pragma once

#include "tinsmith/Conversion/Kernels/IndexMaps.h"

#include "llvm/ADT/StringMap.h"

namespace tinsmith::kernels {

using Values = llvm::SmallVector<mlir::Value>;

/// The elements that one vector holds. An index describes them all, in terms of `variable`.
struct Lanes {
  /// The length of the vector. With 1, values are scalars.
  int64_t count = 1;
  /// How many lanes, from the first, hold elements: at least one. The others hold anything.
  Dim active = 1;
  Dim variable = 0;

  static Lanes full(int64_t count) { return partial(count, count); }
  static Lanes partial(int64_t count, const Dim &active) {
    return {count, active, indexVariable("lane", active)};
  }
  bool isFull() const { return active == count; }
  mlir::Type typeOf(mlir::Type element) const {
    return count == 1 ? element : mlir::VectorType::get({count}, element);
  }
  /// The value of an expression in one lane.
  Dim at(const Dim &expression, const Dim &lane) const;
};

/// Each step of index arithmetic is emitted once, in the outermost region that
/// has its operands: LLVM would not hoist a division by a symbolic extent. Code must be built
/// front to back.
class LoopBuilder {
public:
  using SymbolSource = std::function<mlir::Value(llvm::StringRef)>;

  /// `symbols` gives the model's dimensions, as values of the function's outermost region.
  LoopBuilder(mlir::ImplicitLocOpBuilder &builder, SymbolSource symbols, unsigned indexBits = 64)
      : b(builder), indexType(builder.getIntegerType(indexBits)), symbols(std::move(symbols)) {}

  mlir::Value value(const Dim &dim);
  /// A variable for a value that is known to be at least 0 and below `extent`.
  Dim bind(mlir::Value value, const Dim &extent);
  mlir::Value less(const Dim &x, const Dim &y);
  /// Whether `0 <= position < extent`, and `condition` if that is not null. Null stands for true.
  mlir::Value within(const Dim &position, const Dim &extent, mlir::Value condition = {});
  mlir::Value splat(mlir::Value scalar, const Lanes &lanes);
  /// The vector 0, 1, 2 and so on.
  mlir::Value laneNumbers(const Lanes &lanes, mlir::Type integer);
  mlir::Value activeMask(const Lanes &lanes);

  using Body = llvm::function_ref<Values(const Dim &, mlir::ValueRange carried)>;
  /// Runs from `begin` up to `end`, which lie between 0 and `extent`.
  Values loop(const Dim &begin, const Dim &end, const Dim &extent, mlir::ValueRange initial,
              Body body);
  void loop(const Dim &begin, const Dim &end, const Dim &extent,
            llvm::function_ref<void(const Dim &)> body);
  void loop(const Dim &extent, llvm::function_ref<void(const Dim &)> body) {
    loop(0, extent, extent, body);
  }

  using NestBody = llvm::function_ref<Values(llvm::ArrayRef<Dim>, mlir::ValueRange carried)>;
  /// One loop for each range, the first outermost.
  Values nest(llvm::ArrayRef<Interval> ranges, llvm::ArrayRef<Dim> extents,
              mlir::ValueRange initial, NestBody body);
  Values nest(llvm::ArrayRef<Dim> extents, mlir::ValueRange initial, NestBody body);

  using VectorBody =
      llvm::function_ref<Values(const Dim &position, const Lanes &, mlir::ValueRange carried)>;
  /// Covers `extent` with vectors of `width` lanes, of which the last may be partial.
  Values vectorLoop(const Dim &extent, int64_t width, mlir::ValueRange initial, VectorBody body);
  /// Without carried values, a partial vector can also be a narrower one.
  void vectorLoop(const Dim &extent, int64_t width,
                  llvm::function_ref<void(const Dim &position, const Lanes &)> body);

  Values branch(mlir::Value condition, mlir::TypeRange types, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  /// Emits only what can happen, where it is provable whether `x < y`.
  void ifLess(const Dim &x, const Dim &y, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise = nullptr);

  mlir::ImplicitLocOpBuilder &b;
  const mlir::IntegerType indexType;
  /// Set once a constant did not fit an index, which makes the code wrong.
  bool hasOverflowed = false;

private:
  mlir::Value constant(int64_t number);
  mlir::Value atomValue(const Dim::Atom &atom);
  mlir::Value floorDivision(const Dim &dividend, const Dim &divisor);
  void hoistTo(mlir::Region *region);
  template <typename Op, typename... Leading>
  mlir::Value hoisted(mlir::Value x, mlir::Value y, Leading... leading);

  SymbolSource symbols;
  llvm::StringMap<mlir::Value> variables;
  std::map<int64_t, mlir::Value> constants;
  llvm::DenseMap<std::tuple<mlir::TypeID, int, mlir::Value, mlir::Value>, mlir::Value> emitted;
};

} // namespace tinsmith::kernels
