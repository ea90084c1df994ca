// 3x3 convolution by Winograd's minimal filtering, in one launch.
//
// A thread transforms a block of the input's tiles into its scratch memory. For each panel of
// channels it then does one GEMM for each point, and transforms those back.
//
// The transforms mix all pixels of a tile, so each result gets the rounding errors of the largest,
// and any NaN. A tile whose pixels are too uneven for that is convolved directly instead.
#include "Generators.h"
#include "RegisterTile.h"
#include "Winograd.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// The side of a cell. Those tile the pixels inside a tile's border, and each window holds one.
constexpr int64_t kCell = 2;

/// The sizes of a lowering, in the kernel's own units.
struct WinogradPlan {
  /// The side of a tile of the result.
  int64_t tile;
  /// The register tile, and how many of them make a block.
  int64_t rows, vectors, groups;
  bool prefetches;
};

class WinogradKernel {
public:
  WinogradKernel(KernelBuilder &builder, const Contraction &problem, const Instruction &instruction,
                 const WinogradPlan &plan)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
        instruction(instruction), plan(plan),
        window(problem.result.getDefiningOp<ConvOp>().getWindow()), real(builder.b.getF32Type()),
        m(builder.b, real), lanes(Lanes::full(builder.target.floatLanes())), side(plan.tile + 2),
        channels(*problem.depth.constant()), columns(*problem.columns.constant()),
        width(plan.vectors * lanes.count), blockTiles(plan.rows * plan.groups),
        rowStride(oddLines(channels)), inputPlane(oddLines(blockTiles * rowStride)),
        productPlane(oddLines(blockTiles * width)), tiles(shapeOf(problem.result)) {
    tiles = {tiles[0], ceilDiv(tiles[1], plan.tile), ceilDiv(tiles[2], plan.tile)};
  }

  void emit(PackedOperand packed) {
    packed.packing.lanes = lanes.count;
    packed.packing.panelWidth = width;
    packed.packing.winogradTile = plan.tile;
    weights = builder.packedPointer(packed);
    packed.packing.format = PackFormat::TapCorrections;
    corrections = builder.packedPointer(packed);
    packed.packing.format = PackFormat::ChannelEnergies;
    channelEnergies = builder.packedPointer(packed);
    evenness = builder.scratch(blockTiles);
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
      loops.loop(0, count, blockTiles, [&](const Dim &slot) {
        Shape tile = tileAt(first + slot);
        loops.branch(
            isEven(slot), {}, [] { return Values(); },
            [&] {
              convolveDirectly(tile, slot, at[1]);
              return Values();
            });
        transformResult(tile, slot, at[1]);
      });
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

  Value zeros() { return m.identity(ReduceKind::Sum, lanes.typeOf(real)); }

  /// Where the pixels of some rows of an input tile lie.
  Values pixelsOf(ArrayRef<Dim> tile, const Dim &firstRow, int64_t rows) {
    Shape shape = shapeOf(problem.lhs);
    Values pixels;
    for (int64_t i = 0; i < rows * side; ++i) {
      Shape index{tile[0], tile[1] * plan.tile + firstRow + i / side - window.padsLow[0],
                  tile[2] * plan.tile + i % side - window.padsLow[1], 0};
      ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
      Value pixel =
          builder.advance(builder.operandPointer(address.operand), address.position, real);
      Value inside = loops.within(index[2], shape[2], loops.within(index[1], shape[1]));
      pixels.push_back(inside ? m.select(inside, pixel, builder.zeros(4 * channels)) : pixel);
    }
    return pixels;
  }

  int64_t cellsAcross() const { return plan.tile / kCell; }

  /// The parts of an input tile are its border, and then its cells.
  int64_t partAt(int64_t y, int64_t x) const {
    bool isBorder = std::min(y, x) == 0 || std::max(y, x) == side - 1;
    return isBorder ? 0 : 1 + (y - 1) / kCell * cellsAcross() + (x - 1) / kCell;
  }

  void transformInput(ArrayRef<Dim> tile, const Dim &slot) {
    Values pixels = pixelsOf(tile, 0, side);
    auto transformVector = [&](const Dim &position, const Lanes &active, ValueRange carried) {
      Dim channel = active.at(position, 0);
      Values squares(carried.size()), energies(carried);
      alongBothAxes(
          &WinogradKernel::toPoints,
          [&](int64_t y, int64_t x) {
            Value value = builder.load(pixels[y * side + x], channel, real, active);
            Value &sum = squares[partAt(y, x)];
            sum = sum ? builder.multiplyAdd(value, value, sum) : m.mul(value, value);
            return value;
          },
          [&](int64_t y, ArrayRef<Value> row) {
            for (auto [x, value] : llvm::enumerate(row))
              builder.store(value, inputs,
                            (y * side + int64_t(x)) * inputPlane + slot * rowStride + channel,
                            lanes);
          });
      Value factors = builder.load(channelEnergies, channel, real, lanes);
      for (auto [energy, sum] : llvm::zip_equal(energies, squares))
        energy = builder.multiplyAdd(sum, factors, energy);
      return energies;
    };
    Values energies = loops.vectorLoop(
        channels, lanes.count, Values(1 + cellsAcross() * cellsAcross(), zeros()), transformVector);
    builder.store(areEven(tile, energies), evenness, slot, {});
  }

  /// False for a NaN or an infinity, for a number whose square overflows, and for a window of zeros
  /// beside other numbers, whose result thus stays exact.
  Value areEven(ArrayRef<Dim> tile, ArrayRef<Value> energies) {
    auto sumOf = [&](Value vector) {
      return builder.combineLanes(vector, [&](Value x, Value y) { return m.add(x, y); });
    };
    Shape shape = shapeOf(problem.result);
    Value total = sumOf(energies.front()), least = total;
    for (auto [cell, energy] : llvm::enumerate(energies.drop_front())) {
      Value sum = sumOf(energy), isLess = m.less(sum, least);
      // A cell counts only if it is in the window of a result.
      for (auto [axis, place] : {std::pair(1, cell / cellsAcross()), {2, cell % cellsAcross()}})
        if (place > 0)
          isLess = loops.within(tile[axis] * plan.tile + kCell * place, shape[axis], isLess);
      least = m.select(isLess, sum, least);
      total = m.add(total, sum);
    }
    return m.less(total, scaled(winograd::kMostEnergyRatio, least, m.number(FLT_MIN, least)));
  }

  Value isEven(const Dim &slot) { return builder.load(evenness, slot, builder.b.getI1Type(), {}); }

  /// The nine taps, from what `point` and `correction` load.
  Values recoverTaps(function_ref<Value(int64_t)> point, Value centre, Value correction) {
    ScalarMath words(builder.b, builder.b.getI32Type());
    auto over = [&](Value x, double divisor) { return m.mul(x, m.number(1 / divisor, x)); };
    Values taps(winograd::kTaps, centre);
    for (const winograd::TapSource &corner : winograd::cornerTaps(plan.tile))
      taps[corner.tap] = over(point(corner.first), corner.divisor);
    for (auto [i, edge] : llvm::enumerate(winograd::edgeTaps(plan.tile))) {
      Value byte = arith::ShLIOp::create(m.b, correction, m.number(24 - 8 * i, correction));
      byte = words.cast(arith::ShRSIOp::create(m.b, byte, m.number(24, byte)), real);
      Value first = point(edge.first), second = point(edge.second);
      Value units = m.mul(byte, m.add(m.abs(first), m.abs(second)));
      taps[edge.tap] =
          over(scaled(winograd::kCorrectionUnit, units, m.sub(first, second)), edge.divisor);
    }
    return taps;
  }

  /// Puts a tile's results, row by row, in the place of its first products.
  void convolveDirectly(ArrayRef<Dim> tile, const Dim &slot, const Dim &panel) {
    constexpr int64_t kRows = 2;
    Dim vectors = min(ceilDiv(columns, lanes.count) - panel * plan.vectors, plan.vectors);
    Dim stepWords = vectors * lanes.count;
    loops.loop(plan.tile / kRows, [&](const Dim &band) {
      Values pixels = pixelsOf(tile, band * kRows, kRows + 2);
      loops.loop(0, vectors, plan.vectors, [&](const Dim &vector) {
        auto load = [&](Value packed, int64_t planes, const Dim &step, Type type) {
          Dim start = panel * width * planes * channels + vector * lanes.count;
          return builder.load(packed, start + step * stepWords, type, lanes);
        };
        auto addChannel = [&](const Dim &k, ValueRange sums) {
          Values taps = recoverTaps(
              [&](int64_t point) { return load(weights, side * side, point * channels + k, real); },
              load(corrections, 2, 2 * k, real),
              load(corrections, 2, 2 * k + 1, builder.b.getI32Type()));
          return addWindows(pixels, k, taps, sums);
        };
        Values sums =
            loops.loop(0, channels, channels, Values(kRows * plan.tile, zeros()), addChannel);
        for (auto [i, sum] : llvm::enumerate(sums))
          builder.store(sum, products,
                        (band * kRows * plan.tile + int64_t(i)) * productPlane + slot * width +
                            vector * lanes.count,
                        lanes);
      });
    });
  }

  /// Adds channel `k` of each pixel to the sums whose windows hold it.
  Values addWindows(ArrayRef<Value> pixels, const Dim &k, ArrayRef<Value> taps, Values sums) {
    for (int64_t i = 0; i < int64_t(pixels.size()); ++i) {
      Value pixel = loops.splat(builder.load(pixels[i], k, real, {}), lanes);
      for (int64_t tap = 0; tap < winograd::kTaps; ++tap) {
        int64_t y = i / side - tap / 3, x = i % side - tap % 3, result = y * plan.tile + x;
        if (y >= 0 && x >= 0 && x < plan.tile && result < int64_t(sums.size()))
          sums[result] = builder.multiplyAdd(pixel, taps[tap], sums[result]);
      }
    }
    return sums;
  }

  void multiply(const Dim &firstColumn, int64_t vectors, const Dim &groups) {
    int64_t stepWords = vectors * lanes.count;
    loops.loop(side * side, [&](const Dim &point) {
      Value panel = builder.advance(
          weights, (firstColumn * (side * side) + point * stepWords) * channels, real);
      loops.loop(0, groups, plan.groups, [&](const Dim &group) {
        Dim slot = group * plan.rows;
        Value rows = builder.advance(inputs, point * inputPlane + slot * rowStride, real);
        RegisterTile tile{builder, instruction, plan.rows,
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
                 finishVector(tile,
                              resultsAt(slot, slot * width + vector * lanes.count - panel * width),
                              vector * lanes.count, lanes);
               });
    if (int64_t rest = columns % lanes.count)
      loops.ifLess(panel, columns / width, nullptr, [&] {
        finishVector(tile, resultsAt(slot, slot * width + whole * lanes.count % width),
                     whole * lanes.count, Lanes::partial(lanes.count, rest));
      });
  }

  /// One vector of each result of a tile, row by row.
  Values resultsAt(const Dim &slot, const Dim &position) {
    auto product = [&](int64_t i) {
      return builder.load(products, i * productPlane + position, real, lanes);
    };
    auto transformed = [&] {
      Values results;
      alongBothAxes(
          &WinogradKernel::fromPoints, [&](int64_t y, int64_t x) { return product(y * side + x); },
          [&](int64_t, ArrayRef<Value> row) { llvm::append_range(results, row); });
      return results;
    };
    int64_t count = plan.tile * plan.tile;
    return loops.branch(isEven(slot), SmallVector<Type>(count, lanes.typeOf(real)), transformed,
                        [&] { return llvm::map_to_vector(llvm::seq(count), product); });
  }

  void finishVector(ArrayRef<Dim> tile, ArrayRef<Value> results, const Dim &firstColumn,
                    const Lanes &active) {
    Shape shape = shapeOf(problem.result);
    Dim column = firstColumn + active.variable;
    Value bias = problem.bias ? emitter.element(problem.bias, column, active) : Value();
    for (int64_t y = 0; y < plan.tile; ++y) {
      Shape index{tile[0], tile[1] * plan.tile + y, 0, column};
      loops.ifLess(index[1], shape[1], [&] {
        for (auto [x, value] : llvm::enumerate(results.slice(y * plan.tile, plan.tile))) {
          index[2] = tile[2] * plan.tile + int64_t(x);
          loops.ifLess(index[2], shape[2], [&] {
            emitter.finish(problem.result, bias ? m.add(value, bias) : value, index, active);
          });
        }
      });
    }
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  const Instruction &instruction;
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
  Value weights, corrections, channelEnergies;
  /// In scratch memory. `evenness` has a flag for each tile of the block.
  Value inputs, products, evenness;
};

} // namespace

void emitWinograd(KernelBuilder &builder, const LoweringSpec &lowering) {
  Gemm gemm = *Gemm::of(builder.emitter);
  if (gemm.problem.isInteger())
    return emitIntegerWinograd(builder, lowering);
  if (!gemm.canUseWinograd())
    return emitRowWinograd(builder, lowering);
  WinogradPlan plan{lowering.outputTile, lowering.tile[0],
                    lowering.tile[1] / builder.target.floatLanes(),
                    lowering.block / lowering.tile[0], lowering.prefetchWeights};
  WinogradKernel(builder, gemm.problem, *instructionNamed(lowering.instruction), plan)
      .emit(*gemm.weights);
}

} // namespace tinsmith::cpu
