// 3x3 convolution by Winograd's minimal filtering, in one launch.
//
// A thread transforms a block of the input's tiles into its scratch memory. For each panel of
// channels it then does one matrix product for each point, and transforms those back.
#include "Generators.h"
#include "RegisterTile.h"
#include "Tiling.h"
#include "Winograd.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

class WinogradKernel {
public:
  WinogradKernel(KernelBuilder &builder, const Contraction &problem, const WinogradPlan &plan)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
        plan(plan), window(problem.result.getDefiningOp<ConvOp>().getWindow()),
        real(builder.b.getF32Type()), m(builder.b, real),
        lanes(Lanes::full(builder.target.floatLanes())), side(plan.tile + 2),
        channels(*problem.depth.constant()), columns(*problem.columns.constant()),
        width(plan.vectors * lanes.count), blockTiles(plan.rows * plan.groups),
        rowStride(oddLines(channels)), inputPlane(oddLines(blockTiles * rowStride)),
        productPlane(oddLines(blockTiles * width)), tiles(winogradTiles(problem, plan.tile)) {}

  void emit(KernelBuilder::PackedOperand packed) {
    packed.packing.panelWidth = width;
    packed.packing.winogradTile = plan.tile;
    weights = builder.packedPointer(packed);
    inputs = builder.scratch(4 * side * side * inputPlane);
    products = builder.scratch(4 * side * side * productPlane);
    Shape units{ceilDiv(product(tiles), blockTiles), ceilDiv(Dim(columns), width)};
    int64_t cost = side * side * blockTiles * channels * plan.vectors;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      Dim first = at[0] * blockTiles, count = min(product(tiles) - first, blockTiles);
      Dim groups = ceilDiv(count, plan.rows);
      builder.once(at[0], [&] {
        // The last group is filled up with copies of the last tile.
        loops.loop(0, groups * plan.rows, blockTiles, [&](const Dim &slot) {
          transformInput(tileAt(min(first + slot, product(tiles) - 1)), slot);
        });
      });
      int64_t whole = columns / width, restVectors = llvm::divideCeil(columns % width, lanes.count);
      loops.ifLess(
          at[1], whole, [&] { multiply(at[1] * width, plan.vectors, groups); },
          [&] { multiply(whole * width, restVectors, groups); });
      loops.loop(0, count, blockTiles,
                 [&](const Dim &slot) { transformResult(tileAt(first + slot), slot, at[1]); });
    });
  }

private:
  using Transform = Values (WinogradKernel::*)(ArrayRef<Value>);

  Shape tileAt(const Dim &number) {
    return delinearize(loops.bind(loops.value(number), product(tiles)), tiles);
  }

  /// `factor * x + y`
  Value scaled(double factor, Value x, Value y) {
    return factor == 1    ? m.add(y, x)
           : factor == -1 ? m.sub(y, x)
                          : builder.multiplyAdd(m.number(factor, x), x, y);
  }

  /// B: each row holds the coefficients of the polynomial that is 0 at all other points.
  Values toPoints(ArrayRef<Value> x) {
    if (plan.tile == 2)
      return {m.sub(x[2], x[0]), m.add(x[2], x[1]), m.sub(x[2], x[1]), m.sub(x[3], x[1])};
    std::vector<double> points = winograd::pointsFor(plan.tile);
    double a = points[0] * points[0], b = points[1] * points[1];
    auto atEnd = [&](int i) { return scaled(a * b, x[i], scaled(-a - b, x[i + 2], x[i + 4])); };
    Values result{atEnd(0)};
    for (auto [point, other] : {std::pair(points[0], b), std::pair(points[1], a)}) {
      Value even = scaled(-other, x[2], x[4]), odd = scaled(-other, x[1], x[3]);
      result.append({scaled(point, odd, even), scaled(-point, odd, even)});
    }
    result.push_back(atEnd(1));
    return result;
  }

  /// A: each row holds a power of the points.
  Values fromPoints(ArrayRef<Value> x) {
    Values result(plan.tile);
    result.front() = x.front();
    result.back() = x.back();
    for (auto [i, point] : llvm::enumerate(winograd::pointsFor(plan.tile))) {
      std::array parts{m.add(x[2 * i + 1], x[2 * i + 2]), m.sub(x[2 * i + 1], x[2 * i + 2])};
      for (auto [power, sum] : llvm::enumerate(result)) {
        double factor = std::pow(point, power);
        Value part = parts[power % 2];
        sum = sum ? scaled(factor, part, sum) : m.mul(m.number(factor, part), part);
      }
    }
    return result;
  }

  void alongBothAxes(Transform transform, function_ref<Value(int64_t, int64_t)> read,
                     function_ref<void(int64_t, ArrayRef<Value>)> writeRow) {
    SmallVector<Values> down;
    for (int64_t x = 0; x < side; ++x)
      down.push_back((this->*transform)(
          llvm::map_to_vector(llvm::seq(side), [&](int64_t y) { return read(y, x); })));
    for (int64_t y = 0; y < int64_t(down.front().size()); ++y)
      writeRow(y, (this->*transform)(
                      llvm::map_to_vector(down, [&](const Values &column) { return column[y]; })));
  }

  void transformInput(ArrayRef<Dim> tile, const Dim &slot) {
    Shape shape = shapeOf(problem.lhs);
    Values pixels;
    for (int64_t i = 0; i < side * side; ++i) {
      Shape index{tile[0], tile[1] * plan.tile + i / side - window.padsLow[0],
                  tile[2] * plan.tile + i % side - window.padsLow[1], 0};
      ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
      Value pixel =
          builder.advance(builder.operandPointer(address.operand), address.position, real);
      Value inside = loops.within(index[2], shape[2], loops.within(index[1], shape[1]));
      pixels.push_back(inside ? m.select(inside, pixel, builder.zeros(4 * channels)) : pixel);
    }
    loops.vectorLoop(
        channels, lanes.count, {}, [&](const Dim &position, const Lanes &active, ValueRange) {
          Dim channel = active.at(position, 0);
          alongBothAxes(
              &WinogradKernel::toPoints,
              [&](int64_t y, int64_t x) {
                return builder.load(pixels[y * side + x], channel, real, active);
              },
              [&](int64_t y, ArrayRef<Value> row) {
                for (auto [x, value] : llvm::enumerate(row))
                  builder.store(value, inputs,
                                (y * side + int64_t(x)) * inputPlane + slot * rowStride + channel,
                                lanes);
              });
          return Values();
        });
  }

  void multiply(const Dim &firstColumn, int64_t vectors, const Dim &groups) {
    int64_t stepWords = vectors * lanes.count;
    loops.loop(side * side, [&](const Dim &point) {
      Value panel = builder.advance(
          weights, (firstColumn * (side * side) + point * stepWords) * channels, real);
      loops.loop(0, groups, plan.groups, [&](const Dim &group) {
        Dim slot = group * plan.rows;
        Value rows = builder.advance(inputs, point * inputPlane + slot * rowStride, real);
        RegisterTile tile{builder, plan.rows,
                          [&](int64_t row, const Dim &k) {
                            return builder.load(rows, row * rowStride + k, real, {});
                          },
                          [&](const Dim &k) {
                            return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
                              return builder.load(panel, k * stepWords + vector * lanes.count, real,
                                                  lanes);
                            });
                          }};
        tile.leftRun = [&](int64_t row, const Dim &k) {
          return builder.load(rows, row * rowStride + k, real, Lanes::full(RegisterTile::kUnroll));
        };
        if (plan.prefetches)
          tile.prefetch = [&](const Dim &k) {
            prefetchNextPanel(builder, panel, channels, 4 * stepWords, group, plan.groups, k);
          };
        Values sums = tile.addSteps(channels, tile.zeros(vectors));
        for (int64_t i = 0; i < plan.rows * vectors; ++i)
          builder.store(sums[i], products,
                        point * productPlane + (slot + i / vectors) * width +
                            i % vectors * lanes.count,
                        lanes);
      });
    });
  }

  void transformResult(ArrayRef<Dim> tile, const Dim &slot, const Dim &panel) {
    int64_t whole = columns / lanes.count;
    loops.loop(panel * plan.vectors, min((panel + 1) * plan.vectors, whole), whole,
               [&](const Dim &vector) {
                 finishVector(tile, slot * width + vector * lanes.count - panel * width,
                              vector * lanes.count, lanes);
               });
    if (int64_t rest = columns % lanes.count)
      loops.ifLess(panel, columns / width, nullptr, [&] {
        finishVector(tile, slot * width + whole * lanes.count % width, whole * lanes.count,
                     Lanes::partial(lanes.count, rest));
      });
  }

  void finishVector(ArrayRef<Dim> tile, const Dim &position, const Dim &firstColumn,
                    const Lanes &active) {
    Shape shape = shapeOf(problem.result);
    Dim column = firstColumn + active.variable;
    Value bias = problem.bias ? emitter.element(problem.bias, column, active) : Value();
    alongBothAxes(
        &WinogradKernel::fromPoints,
        [&](int64_t y, int64_t x) {
          return builder.load(products, (y * side + x) * productPlane + position, real, lanes);
        },
        [&](int64_t y, ArrayRef<Value> row) {
          Shape index{tile[0], tile[1] * plan.tile + y, 0, column};
          loops.ifLess(index[1], shape[1], [&] {
            for (auto [x, value] : llvm::enumerate(row)) {
              index[2] = tile[2] * plan.tile + int64_t(x);
              loops.ifLess(index[2], shape[2], [&] {
                emitter.finish(problem.result, bias ? m.add(value, bias) : value, index, active);
              });
            }
          });
        });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  WinogradPlan plan;
  Window window;
  Type real;
  ScalarMath m;
  Lanes lanes;
  /// `side` is that of an input tile, and `width` that of a panel.
  int64_t side, channels, columns, width, blockTiles;
  /// In floats. Each point has a plane, with a row for each tile of the block.
  int64_t rowStride, inputPlane, productPlane;
  /// Along the batch and the two axes.
  Shape tiles;
  Value weights, inputs, products;
};

} // namespace

void emitWinograd(KernelBuilder &builder, const Contraction &problem, const WinogradPlan &plan,
                  const KernelBuilder::PackedOperand &weights) {
  WinogradKernel(builder, problem, plan).emit(weights);
}

} // namespace tinsmith::cpu
