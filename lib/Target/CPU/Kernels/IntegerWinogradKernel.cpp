// 3x3 convolution of int8 by Winograd's F(2, 3), in int16 and exact.
//
// It is for processors whose best integer instruction multiplies pairs of int16, where it saves
// five multiplications of nine. The weights are stored as for a GEMM, and a thread transforms each
// panel as it comes to it. Along an axis, the points and the results are:
//   m = (x0 - x2, x1 + x2, x2 - x1, x3 - x1) * (w0, w0 + w1 + w2, w0 - w1 + w2, w2)
//   y = (m0 + (m1 + m2) / 2, m3 + (m1 - m2) / 2)
#include "Generators.h"
#include "RegisterTile.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

class IntegerWinogradKernel {
public:
  IntegerWinogradKernel(KernelBuilder &builder, const Gemm &gemm, const LoweringSpec &lowering)
      : builder(builder), b(builder.b), loops(builder.loops), emitter(builder.emitter),
        problem(gemm.problem), packed(*gemm.weights),
        instruction(*instructionNamed(lowering.instruction)), m(b, b.getI32Type()),
        lanes(Lanes::full(builder.target.floatLanes())), channels(*problem.depth.constant()),
        columns(*problem.columns.constant()), quads(llvm::divideCeilSigned(channels, 4)),
        height(lowering.tile[0]), width(lowering.tile[1]), blockTiles(lowering.block),
        rowStride(2 * quads), inputPlane(oddLines(blockTiles * rowStride)),
        weightPlane(oddLines(2 * quads * width)), productPlane(oddLines(blockTiles * width)),
        tiles(shapeOf(problem.result)) {
    tiles = {tiles[0], ceilDiv(tiles[1], kTile), ceilDiv(tiles[2], kTile)};
    packed.packing.lanes = lanes.count;
    packed.packing.panelWidth = width;
    packed.packing.format = PackFormat::Int8;
    packed.packing.group = 4;
  }

  void emit() {
    padding = builder.repeatedByte(zeroPoint(Lanes::full(builder.target.vectorBytes)), channels);
    inputs = builder.scratch(4 * kPoints * inputPlane);
    weights = builder.scratch(4 * kPoints * weightPlane);
    products = builder.scratch(4 * kPoints * productPlane);
    Shape units{ceilDiv(product(tiles), blockTiles), ceilDiv(Dim(columns), width)};
    int64_t cost = kPoints * blockTiles * quads * width / lanes.count;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      Dim first = at[0] * blockTiles, count = min(product(tiles) - first, blockTiles);
      Dim groups = ceilDiv(count, height);
      builder.once(at[0], [&] {
        // The last group is filled up with copies of the last tile.
        loops.loop(0, groups * height, blockTiles, [&](const Dim &slot) {
          transformInput(tileAt(min(first + slot, product(tiles) - 1)), slot);
        });
      });
      auto emitPanel = [&](const Dim &firstColumn, int64_t panelColumns) {
        int64_t vectors = llvm::divideCeilSigned(panelColumns, lanes.count);
        transformWeights(firstColumn, vectors);
        multiply(firstColumn, vectors, groups);
        loops.loop(0, count, blockTiles, [&](const Dim &slot) {
          Shape tile = tileAt(first + slot);
          loops.vectorLoop(panelColumns, lanes.count, [&](const Dim &column, const Lanes &active) {
            finish(tile, slot * width + active.at(column, 0), firstColumn + column, active);
          });
        });
      };
      int64_t whole = columns / width;
      loops.ifLess(
          at[1], whole, [&] { emitPanel(at[1] * width, width); },
          [&] {
            if (columns % width)
              emitPanel(whole * width, columns % width);
          });
    });
  }

private:
  static constexpr int64_t kTile = 2, kTaps = 3, kSide = 4, kPoints = kSide * kSide;

  Shape tileAt(const Dim &number) {
    return delinearize(loops.bind(loops.value(number), product(tiles)), tiles);
  }

  Value zeroPoint(const Lanes &all) {
    return emitter.element(problem.lhsZeroPoint, Shape(rankOf(problem.lhs), 0), all);
  }

  /// Applies a transform to each column of a square, and then to each row.
  static Values alongBothAxes(int64_t side, function_ref<Value(int64_t)> read,
                              function_ref<Values(ArrayRef<Value>)> transform) {
    SmallVector<Values> down;
    for (int64_t x = 0; x < side; ++x)
      down.push_back(transform(
          llvm::map_to_vector(llvm::seq(side), [&](int64_t y) { return read(y * side + x); })));
    Values result;
    for (size_t y = 0; y < down.front().size(); ++y)
      result.append(
          transform(llvm::map_to_vector(down, [&](const Values &column) { return column[y]; })));
    return result;
  }

  /// The even or the odd channels of a vector of bytes, in int16.
  Value halfOf(Value bytes, bool odd, bool isSigned) {
    return inElementsOf(b, 16, alternateBytes(b, inElementsOf(b, 32, bytes), odd, isSigned));
  }

  Values pixelsOf(ArrayRef<Dim> tile) {
    Window window = problem.result.getDefiningOp<ConvOp>().getWindow();
    Shape shape = shapeOf(problem.lhs);
    return llvm::map_to_vector(llvm::seq(kPoints), [&](int64_t i) {
      Shape index{tile[0], tile[1] * kTile + i / kSide - window.padsLow[0],
                  tile[2] * kTile + i % kSide - window.padsLow[1], 0};
      ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
      Value pixel =
          builder.advance(builder.operandPointer(address.operand), address.position, b.getI8Type());
      Value inside = loops.within(index[2], shape[2], loops.within(index[1], shape[1]));
      return inside ? m.select(inside, pixel, padding) : pixel;
    });
  }

  /// A tile's row in each plane has its even channels, and then its odd ones.
  void transformInput(ArrayRef<Dim> tile, const Dim &slot) {
    Values pixels = pixelsOf(tile);
    int64_t chunk = builder.target.vectorBytes;
    Value zero = halfOf(zeroPoint(Lanes::full(chunk)), /*odd=*/false, /*isSigned=*/false);
    auto transformChunk = [&](const Dim &position, const Lanes &active, ValueRange) {
      Dim channel = active.at(position, 0);
      for (bool odd : {false, true}) {
        Values points = alongBothAxes(
            kSide,
            [&](int64_t i) {
              return halfOf(builder.load(pixels[i], channel, b.getI8Type(), active), odd, false);
            },
            [&](ArrayRef<Value> x) {
              return Values{m.sub(x[0], x[2]), m.add(x[1], x[2]), m.sub(x[2], x[1]),
                            m.sub(x[3], x[1])};
            });
        // The zero point cancels in all points but the sum of the four inner pixels.
        points[kSide + 1] = m.sub(points[kSide + 1], m.mul(zero, m.number(4, zero)));
        for (auto [point, value] : llvm::enumerate(points))
          builder.store(inElementsOf(b, 32, value), inputs,
                        int64_t(point) * inputPlane + slot * rowStride + (odd ? quads : 0) +
                            floorDiv(channel, 4),
                        Lanes::partial(lanes.count, ceilDiv(active.active, 4)));
      }
      return Values();
    };
    loops.vectorLoop(channels, chunk, {}, transformChunk);
  }

  Value packedPanel(const Dim &firstColumn) {
    return builder.advance(builder.packedPointer(packed),
                           firstColumn * packed.packing.wordsPerColumn(), b.getI32Type());
  }

  void transformWeights(const Dim &firstColumn, int64_t vectors) {
    Value panel = packedPanel(firstColumn);
    int64_t tapWords = quads * vectors * lanes.count;
    loops.loop(quads * vectors, [&](const Dim &vector) {
      for (bool odd : {false, true}) {
        Values points = alongBothAxes(
            kTaps,
            [&](int64_t tap) {
              Dim position = tap * tapWords + vector * lanes.count;
              return halfOf(builder.load(panel, position, b.getI32Type(), lanes), odd, true);
            },
            [&](ArrayRef<Value> w) {
              Value ends = m.add(w[0], w[2]);
              return Values{w[0], m.add(ends, w[1]), m.sub(ends, w[1]), w[2]};
            });
        for (auto [point, value] : llvm::enumerate(points))
          builder.store(inElementsOf(b, 32, value), weights,
                        int64_t(point) * weightPlane + (odd ? tapWords : 0) + vector * lanes.count,
                        lanes);
      }
    });
  }

  void multiply(const Dim &firstColumn, int64_t vectors, const Dim &groups) {
    Type word = b.getI32Type();
    int64_t stepWords = vectors * lanes.count;
    Value nextPanel = packedPanel(firstColumn + width);
    loops.loop(kPoints, [&](const Dim &point) {
      Value panel = builder.advance(weights, point * weightPlane, word);
      loops.loop(0, groups, blockTiles / height, [&](const Dim &group) {
        Dim slot = group * height;
        Value rows = builder.advance(inputs, point * inputPlane + slot * rowStride, word);
        RegisterTile tile{builder, instruction, height,
                          [&](int64_t row, const Dim &k) {
                            return builder.load(rows, row * rowStride + k, word, {});
                          },
                          [&](const Dim &k) {
                            return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
                              return builder.load(panel, k * stepWords + vector * lanes.count, word,
                                                  lanes);
                            });
                          }};
        // All rounds together ask for the next panel.
        int64_t steps = kPoints * blockTiles / height * rowStride;
        int64_t share = llvm::divideCeilSigned(4 * packed.packing.wordsPerColumn() * width, steps);
        tile.prefetch = [&](const Dim &k) {
          builder.prefetch(nextPanel,
                           ((point * (blockTiles / height) + group) * rowStride + k) * share);
        };
        Value zero = m.identity(ReduceKind::Sum, lanes.typeOf(word));
        Values sums = tile.addSteps(rowStride, Values(height * vectors, zero));
        for (int64_t i = 0; i < height * vectors; ++i)
          builder.store(sums[i], products,
                        point * productPlane + (slot + i / vectors) * width +
                            i % vectors * lanes.count,
                        lanes);
      });
    });
  }

  void finish(ArrayRef<Dim> tile, const Dim &position, const Dim &column, const Lanes &active) {
    auto halved = [&](Value x) -> Value { return arith::ShRSIOp::create(b, x, m.number(1, x)); };
    Values results = alongBothAxes(
        kSide,
        [&](int64_t point) {
          return builder.load(products, point * productPlane + position, b.getI32Type(),
                              Lanes::full(active.count));
        },
        [&](ArrayRef<Value> x) {
          return Values{m.add(x[0], halved(m.add(x[1], x[2]))),
                        m.add(x[3], halved(m.sub(x[1], x[2])))};
        });
    Shape shape = shapeOf(problem.result);
    Value bias = problem.bias ? emitter.element(problem.bias, column, active) : Value();
    for (auto [i, sum] : llvm::enumerate(results)) {
      Shape index{tile[0], tile[1] * kTile + int64_t(i) / kTile,
                  tile[2] * kTile + int64_t(i) % kTile, column};
      loops.ifLess(index[1], shape[1], [&] {
        loops.ifLess(index[2], shape[2], [&] {
          emitter.finish(problem.result, bias ? m.add(sum, bias) : sum, index, active);
        });
      });
    }
  }

  KernelBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  PackedOperand packed;
  const Instruction &instruction;
  ScalarMath m;
  Lanes lanes;
  /// `quads` are the words of a pixel, and `height` and `width` those of a register tile.
  int64_t channels, columns, quads, height, width, blockTiles;
  /// In words. Each point has a plane.
  int64_t rowStride, inputPlane, weightPlane, productPlane;
  /// Along the batch and the two axes.
  Shape tiles;
  /// In scratch memory.
  Value padding, inputs, weights, products;
};

} // namespace

void emitIntegerWinograd(KernelBuilder &builder, const LoweringSpec &lowering) {
  Gemm gemm = *Gemm::of(builder.emitter);
  IntegerWinogradKernel(builder, gemm, lowering).emit();
}

} // namespace tinsmith::cpu
