// Convolution by Winograd's minimal filtering along the last axis, for three or more taps there.
//
// A tile is four results, a dilation apart. The taps are cut into chunks of four, so the next chunk
// reads the next tile's inputs, and each tile is transformed once. The sum of a GEMM then runs over
// the chunks, the taps of the other axes and the channels.
//
// The weights are transformed for each block of tiles, and a tile whose pixels are too uneven is
// convolved directly from them; see WinogradKernel.cpp.
#include "Generators.h"
#include "RegisterTile.h"
#include "RowWinograd.h"
#include "Winograd.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// The product of `t - root` over the roots, lowest power first.
SmallVector<double> polynomialWithRoots(ArrayRef<double> roots) {
  SmallVector<double> coefficients{1};
  for (double root : roots) {
    coefficients.insert(coefficients.begin(), 0);
    for (size_t i = 0; i + 1 < coefficients.size(); ++i)
      coefficients[i] -= root * coefficients[i + 1];
  }
  return coefficients;
}

class RowWinogradKernel {
public:
  RowWinogradKernel(KernelBuilder &builder, const Contraction &problem,
                    const Instruction &instruction, const LoweringSpec &lowering)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
        instruction(instruction), window(windowOf(builder.kernel.getAnchor())),
        last(window.size() - 1), tiling(problem.result.getDefiningOp<ConvOp>()),
        real(builder.b.getF32Type()), m(builder.b, real),
        lanes(Lanes::full(builder.target.floatLanes())),
        otherTaps(ArrayRef(problem.taps).drop_back()), taps(window.kernel[last]),
        channels(*problem.depth.constant()), columns(*problem.columns.constant()),
        depth(*product(otherTaps).constant() * channels), height(lowering.tile[0]),
        width(lowering.tile[1]), block(lowering.block), inputSlots(block + tiling.chunks - 1),
        rowStride(oddLines(depth)), inputPlane(oddLines(inputSlots * rowStride)),
        productPlane(oddLines(block * width)) {
    finitePoints = tiling.points == 6 ? SmallVector<double>{0.625, -0.625, 1.5, -1.5, 0}
                                      : SmallVector<double>{0.5, -0.5, 1, -1, 2, -2};
  }

  void emit(PackedOperand packed) {
    packed.packing.lanes = lanes.count;
    packed.packing.panelWidth = width;
    weights = builder.packedPointer(packed);
    int64_t groupWeights = packed.packing.batchSize();
    packed.packing.format = PackFormat::ChannelEnergies;
    channelEnergies = builder.packedPointer(packed);
    evenness = builder.scratch(block);
    energies = builder.scratch(4 * inputSlots * tiling.points * lanes.count);
    inputs = builder.scratch(4 * tiling.points * inputPlane);
    products = builder.scratch(4 * tiling.points * productPlane);
    pointWeights = builder.scratch(4 * tiling.chunks * depth * width);

    Shape units{problem.batch, ceilDiv(tiling.tiles(), block), ceilDiv(Dim(columns), width)};
    int64_t cost = tiling.points * tiling.chunks * block * depth * width / lanes.count;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      group = at[0];
      first = at[1] * block;
      count = min(tiling.tiles() - first, block);
      builder.once(floorDiv(unit, units[2]), [&] { transformBlock(); });
      auto emitPanel = [&](const Dim &column, int64_t filled) {
        Value panel = builder.advance(weights, group * groupWeights + column * taps * depth, real);
        int64_t vectors = llvm::divideCeil(filled, lanes.count);
        multiply(panel, vectors);
        loops.loop(0, count, block,
                   [&](const Dim &slot) { finishTile(slot, panel, column, filled); });
      };
      loops.ifLess(
          at[2], columns / width, [&] { emitPanel(at[2] * width, width); },
          [&] {
            if (columns % width != 0)
              emitPanel(columns / width * width, columns % width);
          });
    });
  }

private:
  static constexpr int64_t kTile = RowTiling::kTile;

  Value zeros() { return m.identity(ReduceKind::Sum, lanes.typeOf(real)); }

  /// The sum of `factors[i] * x[i]`.
  Value combination(ArrayRef<double> factors, ArrayRef<Value> x) {
    Value sum;
    for (auto [factor, term] : zip(reverse(factors), reverse(x.take_front(factors.size())))) {
      if (factor == 0)
        continue;
      if (!sum)
        sum = factor == 1 ? term : m.mul(m.number(factor, term), term);
      else
        sum = factor == 1    ? m.add(sum, term)
              : factor == -1 ? m.sub(sum, term)
                             : builder.multiplyAdd(m.number(factor, term), term, sum);
    }
    return sum;
  }

  SmallVector<double> pointsBut(size_t first, size_t count) const {
    SmallVector<double> others = finitePoints;
    others.erase(others.begin() + first, others.begin() + first + count);
    return others;
  }

  /// B: each point has the polynomial that is 0 at all others. A point and its negative share most.
  Values toPoints(ArrayRef<Value> x) {
    Values result;
    for (size_t i = 0; i < finitePoints.size(); i += 2) {
      if (finitePoints[i] == 0) {
        result.push_back(combination(polynomialWithRoots(pointsBut(i, 1)), x));
        continue;
      }
      SmallVector<double> shared = polynomialWithRoots(pointsBut(i, 2));
      Value lower = combination(shared, x), higher = combination(shared, x.drop_front());
      for (double point : {finitePoints[i], finitePoints[i + 1]})
        result.push_back(combination({point, 1}, {lower, higher}));
    }
    result.push_back(combination(polynomialWithRoots(finitePoints), x));
    return result;
  }

  /// G
  double factorOfTap(size_t point, int64_t tap) const {
    if (point == finitePoints.size())
      return tap == tiling.chunkTaps - 1;
    double factor = std::pow(finitePoints[point], tap);
    for (double other : pointsBut(point, 1))
      factor /= finitePoints[point] - other;
    return factor;
  }

  /// A: each result has a power of the points.
  Values fromPoints(ArrayRef<Value> x) {
    std::array<Values, 2> parts;
    for (size_t i = 0; i + 1 < finitePoints.size(); i += 2) {
      parts[0].push_back(m.add(x[i], x[i + 1]));
      parts[1].push_back(m.sub(x[i], x[i + 1]));
    }
    Values results = llvm::map_to_vector(llvm::seq(kTile), [&](int64_t power) {
      auto factors = llvm::map_to_vector(llvm::seq(parts[0].size()), [&](size_t pair) {
        return std::pow(finitePoints[2 * pair], power);
      });
      return combination(factors, parts[power % 2]);
    });
    if (finitePoints.back() == 0)
      results.front() = m.add(results.front(), x[finitePoints.size() - 1]);
    results.back() = m.add(results.back(), x.back());
    return results;
  }

  /// The index of a slot's first result, without the channel. Slots past the last repeat it.
  Shape resultAt(const Dim &slot) {
    Dim all = product(tiling.slots);
    Shape at = delinearize(loops.bind(loops.value(min(first + slot, all - 1)), all), tiling.slots);
    Dim tile = at.pop_back_val();
    at.back() += tile * kTile * window.dilations[last];
    return at;
  }

  /// Where the group's channels lie, `offset` taps after a result's first.
  Value pixelAt(Shape index, ArrayRef<Dim> otherTap, const Dim &offset) {
    Shape shape = shapeOf(problem.lhs);
    Value inside;
    for (size_t i = 0; i <= last; ++i) {
      Dim &position = index[window.axis(i)];
      position = window.position(i, position, i == last ? offset : otherTap[i]);
      inside = loops.within(position, shape[window.axis(i)], inside);
    }
    index.push_back(group * channels);
    ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
    Value pixel = builder.advance(builder.operandPointer(address.operand), address.position, real);
    return inside ? m.select(inside, pixel, builder.zeros(4 * channels)) : pixel;
  }

  void transformBlock() {
    loops.loop(0, ceilDiv(count, height) * height + tiling.chunks - 1, inputSlots,
               [&](const Dim &slot) { transformInput(slot); });
    loops.loop(0, count, block,
               [&](const Dim &slot) { builder.store(isEven(slot), evenness, slot, {}); });
  }

  void transformInput(const Dim &slot) {
    Shape result = resultAt(slot);
    Value factors = builder.advance(channelEnergies,
                                    group * int64_t(llvm::alignTo(channels, lanes.count)), real);
    auto transformTap = [&](ArrayRef<Dim> tap, ValueRange before) {
      Values pixels = llvm::map_to_vector(llvm::seq(tiling.points),
                                          [&](int64_t i) { return pixelAt(result, tap, i); });
      Dim start = slot * rowStride + linearize(tap, denseStrides(otherTaps)) * channels;
      return loops.vectorLoop(
          channels, lanes.count, before,
          [&](const Dim &position, const Lanes &active, ValueRange carried) {
            Dim channel = active.at(position, 0);
            Value factor = builder.load(factors, channel, real, lanes);
            Values x, sums(carried);
            for (auto [pixel, sum] : llvm::zip_equal(pixels, sums)) {
              x.push_back(builder.load(pixel, channel, real, active));
              sum = builder.multiplyAdd(m.mul(x.back(), x.back()), factor, sum);
            }
            for (auto [point, value] : llvm::enumerate(toPoints(x)))
              builder.store(value, inputs, int64_t(point) * inputPlane + start + channel, active);
            return sums;
          });
    };
    for (auto [i, sum] :
         llvm::enumerate(loops.nest(otherTaps, Values(tiling.points, zeros()), transformTap)))
      builder.store(sum, energies, (slot * tiling.points + int64_t(i)) * lanes.count, lanes);
  }

  /// Whether all that a tile's transforms mix is not much larger than what two windows share.
  Value isEven(const Dim &slot) {
    auto energyOf = [&](int64_t begin, int64_t end) {
      return loops.loop(begin, end, end, zeros(), [&](const Dim &pixel, ValueRange sum) {
        Dim chunk = min(floorDiv(pixel, kTile), tiling.chunks - 1);
        Dim place = (slot + chunk) * tiling.points + pixel - chunk * kTile;
        return Values{m.add(sum[0], builder.load(energies, place * lanes.count, real, lanes))};
      })[0];
    };
    auto sumOf = [&](Value vector) {
      return builder.combineLanes(vector, [&](Value x, Value y) { return m.add(x, y); });
    };
    Value common = energyOf(3, taps);
    Value left = m.add(common, energyOf(1, 3)), right = m.add(common, energyOf(taps, taps + 2));
    Value rest = m.add(energyOf(0, 1), energyOf(taps, (tiling.chunks - 1) * kTile + tiling.points));
    Value total = sumOf(m.add(left, rest)), least = sumOf(left);
    right = sumOf(right);
    Value isLess = loops.within(resultAt(slot).back() + 2 * window.dilations[last],
                                shapeOf(problem.result)[window.axis(last)], m.less(right, least));
    least = m.select(isLess, right, least);
    return m.less(total, builder.multiplyAdd(m.number(winograd::kMostEnergyRatio, least), least,
                                             m.number(FLT_MIN, least)));
  }

  void transformWeights(Value panel, int64_t vectors, const Dim &point) {
    Values factors = llvm::map_to_vector(llvm::seq(tiling.chunkTaps), [&](int64_t tap) {
      Value factor = m.number(factorOfTap(0, tap), m.identity(ReduceKind::Sum, real));
      for (int64_t i = 1; i < tiling.points; ++i)
        factor = m.select(loops.less(point, i), factor, m.number(factorOfTap(i, tap), factor));
      return loops.splat(factor, lanes);
    });
    int64_t tapVectors = channels * vectors, others = depth / channels;
    auto transformChunk = [&](const Dim &chunk, int64_t chunkTaps) {
      loops.nest({others, tapVectors}, {}, [&](ArrayRef<Dim> at, ValueRange) {
        Value sum;
        for (int64_t i = 0; i < chunkTaps; ++i) {
          Dim tap = at[0] * taps + chunk * tiling.chunkTaps + i;
          Value weight = builder.load(panel, (tap * tapVectors + at[1]) * lanes.count, real, lanes);
          sum = sum ? builder.multiplyAdd(weight, factors[i], sum) : m.mul(weight, factors[i]);
        }
        builder.store(sum, pointWeights,
                      ((chunk * others + at[0]) * tapVectors + at[1]) * lanes.count, lanes);
        return Values();
      });
    };
    loops.loop(taps / tiling.chunkTaps,
               [&](const Dim &chunk) { transformChunk(chunk, tiling.chunkTaps); });
    if (int64_t rest = taps % tiling.chunkTaps)
      transformChunk(tiling.chunks - 1, rest);
  }

  void multiply(Value panel, int64_t vectors) {
    loops.loop(tiling.points, [&](const Dim &point) {
      transformWeights(panel, vectors, point);
      loops.loop(0, ceilDiv(count, height), block / height, [&](const Dim &number) {
        Dim slot = number * height;
        auto addChunk = [&](const Dim &chunk, ValueRange carried) {
          Value rows =
              builder.advance(inputs, point * inputPlane + (slot + chunk) * rowStride, real);
          Value right = builder.advance(pointWeights, chunk * depth * vectors * lanes.count, real);
          auto left = [&](int64_t row, const Dim &k, const Lanes &run) {
            return builder.load(rows, row * rowStride + k, real, run);
          };
          RegisterTile tile{builder, instruction, height,
                            [&](int64_t row, const Dim &k) { return left(row, k, {}); },
                            [&](const Dim &k) {
                              return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t i) {
                                return builder.load(right, (k * vectors + i) * lanes.count, real,
                                                    lanes);
                              });
                            }};
          tile.leftRun = [&](int64_t row, const Dim &k) {
            return left(row, k, Lanes::full(RegisterTile::kUnroll));
          };
          return tile.addSteps(depth, carried);
        };
        Values sums = loops.loop(0, tiling.chunks, tiling.chunks, Values(height * vectors, zeros()),
                                 addChunk);
        for (int64_t i = 0; i < height * vectors; ++i)
          builder.store(sums[i], products,
                        point * productPlane + (slot + i / vectors) * width +
                            i % vectors * lanes.count,
                        lanes);
      });
    });
  }

  /// One vector of each of a tile's results. `column` points into a panel of so many vectors.
  Values convolveDirectly(const Shape &result, Value column, int64_t vectors) {
    return loops.nest(
        problem.taps, Values(kTile, zeros()), [&](ArrayRef<Dim> tap, ValueRange sums) {
          Values pixels = llvm::map_to_vector(llvm::seq(kTile), [&](int64_t i) {
            return pixelAt(result, tap.drop_back(), tap.back() + i);
          });
          Dim firstStep = linearize(tap, denseStrides(problem.taps)) * channels;
          return loops.loop(0, channels, channels, sums, [&](const Dim &k, ValueRange carried) {
            Value weight =
                builder.load(column, (firstStep + k) * vectors * lanes.count, real, lanes);
            Values totals(carried);
            for (auto [pixel, total] : llvm::zip_equal(pixels, totals))
              total = builder.multiplyAdd(loops.splat(builder.load(pixel, k, real, {}), lanes),
                                          weight, total);
            return totals;
          });
        });
  }

  void finishTile(const Dim &slot, Value panel, const Dim &firstColumn, int64_t filled) {
    Shape result = resultAt(slot);
    Dim end = shapeOf(problem.result)[window.axis(last)];
    auto finishVector = [&](const Dim &position, const Lanes &active, ValueRange) {
      Dim offset = active.at(position, 0), column = group * columns + firstColumn + position;
      auto transformed = [&] {
        return fromPoints(llvm::map_to_vector(llvm::seq(tiling.points), [&](int64_t point) {
          return builder.load(products, point * productPlane + slot * width + offset, real, lanes);
        }));
      };
      Values sums =
          loops.branch(builder.load(evenness, slot, builder.b.getI1Type(), {}),
                       SmallVector<Type>(kTile, lanes.typeOf(real)), transformed, [&] {
                         return convolveDirectly(result, builder.advance(panel, offset, real),
                                                 llvm::divideCeil(filled, lanes.count));
                       });
      Value bias = problem.bias ? emitter.element(problem.bias, column, active) : Value();
      for (auto [i, sum] : llvm::enumerate(sums)) {
        Shape index = result;
        index.back() += int64_t(i) * window.dilations[last];
        index.push_back(column);
        loops.ifLess(index[window.axis(last)], end, [&] {
          emitter.finish(problem.result, bias ? m.add(sum, bias) : sum, index, active);
        });
      }
      return Values();
    };
    // The slots between two lines have no results.
    loops.ifLess(result.back(), end,
                 [&] { loops.vectorLoop(filled, lanes.count, {}, finishVector); });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  const Instruction &instruction;
  Window window;
  size_t last;
  RowTiling tiling;
  Type real;
  ScalarMath m;
  Lanes lanes;
  Shape otherTaps;
  /// Of one group. `depth` is the length of a sum for one chunk.
  int64_t taps, channels, columns, depth;
  /// The register tile, and the slots of a block's results and of its inputs.
  int64_t height, width, block, inputSlots;
  /// In floats. Each point has a plane, with a row for each slot.
  int64_t rowStride, inputPlane, productPlane;
  /// Each beside its negative, and then perhaps 0. The last point, at infinity, is left out.
  SmallVector<double> finitePoints;
  /// Of the current block.
  Dim group, first, count;
  Value weights, channelEnergies;
  /// In scratch memory. `energies` has a vector for each pixel of each slot.
  Value inputs, products, pointWeights, energies, evenness;
};

} // namespace

void emitRowWinograd(KernelBuilder &builder, const LoweringSpec &lowering) {
  Gemm gemm = *Gemm::of(builder.emitter);
  RowWinogradKernel(builder, gemm.problem, *instructionNamed(lowering.instruction), lowering)
      .emit(*gemm.weights);
}

} // namespace tinsmith::cpu
