// Winograd's F(2x2, 3x3), which takes 16 products for four results in place of 36.
//
// With so small a tile, the points that make up a result mix only the pixels of its own window. So
// a NaN or an outlier stays in its windows, and a window of zeros gives zero. Within the window,
// an infinity would become NaN and an outlier could drown the other terms, so such a result is
// convolved directly.
#include "Winograd.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// What `cpu-mark-direct-convolutions` puts on those whose rounding would show.
constexpr StringLiteral kDirectConvolution = "tin.direct";
constexpr int64_t kSide = 4, kTaps = 3;
/// With fewer channels, the transforms cost more than they save.
constexpr int64_t kFewestChannels = 16;
/// A tile has an outlier if its products are so much larger than those along one of its edges.
constexpr double kOutlierRatio = 1024;
/// A result has cancelled if it is so much smaller than the products that it is the sum of.
constexpr double kCancellation = 128;
constexpr int32_t kExponentBits = 0x7F800000;

using LineTransform = function_ref<Values(ArrayRef<Value>)>;

/// Transforms the rows of a square, and then its columns.
Values transformSquare(ArrayRef<Value> square, size_t side, LineTransform transform) {
  auto transformAndTranspose = [&](ArrayRef<Value> rows) {
    SmallVector<Values> lines;
    for (; !rows.empty(); rows = rows.drop_front(side))
      lines.push_back(transform(rows.take_front(side)));
    Values transposed;
    for (size_t column = 0; column < lines.front().size(); ++column)
      for (const Values &line : lines)
        transposed.push_back(line[column]);
    return transposed;
  };
  return transformAndTranspose(transformAndTranspose(square));
}

/// Whether all four results, in all lanes, can be trusted.
Value areSound(ShaderBuilder &builder, ArrayRef<Value> products, ArrayRef<Value> results) {
  ImplicitLocOpBuilder &b = builder.b;
  ScalarMath m(b, b.getF32Type());
  Values sizes =
      llvm::to_vector_of<Value>(llvm::map_range(products, [&](Value x) { return m.abs(x); }));
  auto sumOf = [&](int64_t first, int64_t step, int64_t count) {
    Value sum = sizes[first];
    for (int64_t i = 1; i < count; ++i)
      sum = m.add(sum, sizes[first + i * step]);
    return sum;
  };
  Value all = sumOf(0, 1, kWinogradPoints);
  auto isFarBelowAll = [&](Value x, double ratio) -> Value {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, m.mul(x, m.number(ratio, x)), all,
                                 arith::FastMathFlags::nnan);
  };
  auto either = [&](Value x, Value y) -> Value { return x ? arith::OrIOp::create(b, x, y) : y; };
  // Each pixel is missing from the points of at least one edge.
  Value hasOutlier, hasCancelled;
  for (auto [first, step] : {std::pair<int64_t, int64_t>(0, 1),
                             {0, kSide},
                             {kSide - 1, kSide},
                             {kWinogradPoints - kSide, 1}})
    hasOutlier = either(hasOutlier, isFarBelowAll(sumOf(first, step, kSide), kOutlierRatio));
  Values parts = transformSquare(sizes, kSide, [&](ArrayRef<Value> x) {
    Value middle = m.add(x[1], x[2]);
    return Values{m.add(x[0], middle), m.add(middle, x[3])};
  });
  for (auto [result, part] : llvm::zip_equal(results, parts)) {
    Value magnified = m.mul(m.abs(result), m.number(kCancellation, result));
    hasCancelled =
        either(hasCancelled, arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, magnified, part,
                                                   arith::FastMathFlags::nnan));
  }
  Type words = VectorType::get({kLanes}, b.getI32Type());
  Value exponent = builder.loops.splat(builder.loops.value(kExponentBits), Lanes::full(kLanes));
  Value isNotFinite = arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq,
      arith::AndIOp::create(b, arith::BitcastOp::create(b, words, all), exponent), exponent);
  Value isSuspect = either(isNotFinite, arith::AndIOp::create(b, hasOutlier, hasCancelled));
  Value no = builder.zeros(isSuspect.getType());
  return builder.combineLanes(
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, isSuspect, no),
      [&](Value x, Value y) -> Value { return arith::AndIOp::create(b, x, y); });
}

} // namespace

bool fitsWinograd(const Contraction &problem) {
  auto conv = problem.result.getDefiningOp<ConvOp>();
  if (!conv || problem.isInteger() || problem.batch != 1 || problem.taps != Shape{kTaps, kTaps} ||
      conv->hasAttr(kDirectConvolution) || isDisabled(conv, Switch::Winograd))
    return false;
  Window window = conv.getWindow();
  auto isOne = [](int64_t x) { return x == 1; };
  auto hasEnough = [](const Dim &channels) {
    return channels.isConstant() && mod(channels, kLanes) == 0 &&
           provablyAtMost(kFewestChannels, channels);
  };
  // Only constant weights are known to have no outlier, which would reach into the padding.
  Value weight = problem.rhs;
  while (isa_and_present<CastOp>(weight.getDefiningOp()) ||
         (weight.getDefiningOp() && isView(weight.getDefiningOp())))
    weight = weight.getDefiningOp()->getOperand(0);
  auto operand = dyn_cast<BlockArgument>(weight);
  return operand &&
         conv->getParentOp()->getOperand(operand.getArgNumber()).getDefiningOp<ConstantOp>() &&
         llvm::all_of(window.strides, isOne) && llvm::all_of(window.dilations, isOne) &&
         hasEnough(problem.depth) && hasEnough(problem.columns);
}

WinogradSizes::WinogradSizes(const Contraction &problem)
    : inputVectors(*problem.depth.constant() / kLanes),
      outputVectors(*problem.columns.constant() / kLanes) {
  Shape result = shapeOf(problem.result);
  tileShape = {result[0], ceilDiv(result[1], kWinogradOutputTile),
               ceilDiv(result[2], kWinogradOutputTile)};
  tiles = product(tileShape);
}

Specialization WinogradSizes::withTransforms(Specialization gemm, const Extent &tileCount,
                                             int64_t threads) const {
  // In instructions, with the addresses and the tests for outliers.
  constexpr float kInputCost = 350, kResultCost = 600;
  constexpr uint32_t kRegisters = 84;
  constexpr int64_t kBytesOfPoints = 16 * kWinogradPoints;
  gemm.steps[1] = gemm.steps[0];
  gemm.steps[0] = {countOf({{tileCount, 1}}, inputVectors, threads, weights()), kInputCost, 0,
                   2 * kLanes * kWinogradPoints, 2};
  gemm.steps[2] = {countOf({{tileCount, 1}}, outputVectors, threads), kResultCost, 0,
                   kLanes * (kWinogradPoints + 4), 3};
  gemm.scratchBytes = countOf({{tileCount, 1}}, kBytesOfPoints * (inputVectors + outputVectors), 1,
                              kBytesOfPoints * weights());
  gemm.registers = std::max(gemm.registers, kRegisters);
  return gemm;
}

Winograd::Winograd(ShaderBuilder &builder, Specializer &constants, const Contraction &problem,
                   const GemmOperands &direct)
    : builder(builder), loops(builder.loops), constants(constants), problem(problem),
      direct(direct), window(problem.result.getDefiningOp<ConvOp>().getWindow()), sizes(problem),
      firstWeight(kWinogradPoints * sizes.inputs()),
      firstProduct(firstWeight + kWinogradPoints * sizes.weights()) {}

/// At a position of the padded image.
Value Winograd::inputAt(const Dim &image, const Dim &y, const Dim &x, const Dim &channel,
                        const Lanes &lanes) {
  Shape shape = shapeOf(problem.lhs);
  Shape index{image, window.position(0, y, 0), window.position(1, x, 0), channel};
  Value inside;
  for (size_t axis : {1, 2}) {
    inside = loops.within(index[axis], shape[axis], inside);
    index[axis] = builder.clamped(index[axis], shape[axis]);
  }
  Value value = builder.emitter.element(problem.lhs, index, lanes);
  return inside ? arith::SelectOp::create(builder.b, inside, value, builder.zeros(value.getType()))
                : value;
}

void Winograd::transformInput(const Dim &item) {
  ScalarMath m(builder.b, builder.b.getF32Type());
  Lanes lanes = Lanes::full(kLanes);
  Shape extents = sizes.tileShape;
  extents.push_back(sizes.inputVectors);
  Shape at = variablesFor(loops, item, extents);
  Values pixels;
  for (int64_t i = 0; i < kWinogradPoints; ++i)
    pixels.push_back(inputAt(at[0], kWinogradOutputTile * at[1] + i / kSide,
                             kWinogradOutputTile * at[2] + i % kSide,
                             at[3] * kLanes + lanes.variable, lanes));
  Values points = transformSquare(pixels, kSide, [&](ArrayRef<Value> x) {
    return Values{m.sub(x[0], x[2]), m.add(x[1], x[2]), m.sub(x[2], x[1]), m.sub(x[1], x[3])};
  });
  for (auto [point, value] : llvm::enumerate(points))
    constants.storeScratch(value, int64_t(point) * sizes.inputs() + item);
}

void Winograd::transformWeights(const Dim &item) {
  ScalarMath m(builder.b, builder.b.getF32Type());
  Lanes lanes = Lanes::full(kLanes);
  Shape at = variablesFor(loops, item, {problem.depth, sizes.outputVectors});
  Values taps;
  for (int64_t i = 0; i < kTaps * kTaps; ++i)
    taps.push_back(builder.emitter.element(
        problem.rhs,
        problem.rhsIndex(0, {i / kTaps, i % kTaps}, at[0], at[1] * kLanes + lanes.variable),
        lanes));
  Values points = transformSquare(taps, kTaps, [&](ArrayRef<Value> x) {
    Value ends = m.add(x[0], x[2]), half = m.number(0.5, ends);
    return Values{x[0], m.mul(m.add(ends, x[1]), half), m.mul(m.sub(ends, x[1]), half), x[2]};
  });
  for (auto [point, value] : llvm::enumerate(points))
    constants.storeScratch(value, firstWeight + int64_t(point) * sizes.weights() + item);
}

void Winograd::transformOperands() {
  constants.forEachItem(sizes.inputs() + sizes.weights(), [&](const Dim &item) {
    loops.ifLess(
        item, sizes.inputs(), [&] { transformInput(item); },
        [&] { transformWeights(loops.bind(loops.value(item - sizes.inputs()), sizes.weights())); });
  });
}

GemmOperands Winograd::points() {
  auto read = [this](Fetcher &fetcher, const Dim &vector, const SumStep &step) -> Value {
    Value quad = fetcher.load(Fetcher::kScratch, vector * kLanes, builder.b.getF32Type(),
                              Lanes::full(kLanes));
    return arith::SelectOp::create(builder.b, step.exists, quad, builder.zeros(quad.getType()));
  };
  auto lhs = [=, this](Fetcher &fetcher, ArrayRef<Dim> line, const SumStep &step) {
    return read(fetcher, line[0] * sizes.inputs() + line[1] * sizes.inputVectors + step.quad, step);
  };
  auto rhs = [=, this](Fetcher &fetcher, ArrayRef<Dim> line, const SumStep &step) {
    Dim row = step.quad * kLanes + line[2];
    return read(fetcher,
                firstWeight + line[0] * sizes.weights() + row * sizes.outputVectors + line[1],
                step);
  };
  auto store = [this](Value total, ArrayRef<Dim> at) {
    constants.storeScratch(total, firstProduct + at[0] * sizes.products() +
                                      at[1] * sizes.outputVectors + at[2]);
  };
  return {
      kWinogradPoints, sizes.tiles, sizes.outputVectors, {}, sizes.inputVectors, lhs, rhs, store};
}

Value Winograd::convolveDirectly(ArrayRef<Dim> pixel, const Dim &vector) {
  Lanes lanes = Lanes::full(kLanes);
  Value zeros = builder.zeros(lanes.typeOf(builder.b.getF32Type()));
  // One loop, which no driver would unroll.
  Shape extents{kTaps, kTaps, sizes.inputVectors};
  return loops.nest(product(extents), zeros, [&](ArrayRef<Dim> step, ValueRange carried) {
    Shape at = variablesFor(loops, step[0], extents);
    Value total = carried[0];
    Value quad = inputAt(pixel[0], pixel[1] + at[0], pixel[2] + at[1],
                         at[2] * kLanes + lanes.variable, lanes);
    for (int64_t term = 0; term < kLanes; ++term) {
      Shape index = problem.rhsIndex(0, {at[0], at[1]}, at[2] * kLanes + term,
                                     vector * kLanes + lanes.variable);
      Value weights = builder.emitter.element(problem.rhs, index, lanes);
      Value x = loops.splat(vector::ExtractOp::create(builder.b, quad, term), lanes);
      total = math::FmaOp::create(builder.b, x, weights, total);
    }
    return Values{total};
  })[0];
}

void Winograd::transformResult() {
  ScalarMath m(builder.b, builder.b.getF32Type());
  Shape extents = sizes.tileShape, result = shapeOf(problem.result);
  extents.push_back(sizes.outputVectors);
  constants.forEachItem(sizes.products(), [&](const Dim &item) {
    Shape at = variablesFor(loops, item, extents);
    Values products;
    for (int64_t point = 0; point < kWinogradPoints; ++point)
      products.push_back(constants.loadScratch(builder.b.getF32Type(),
                                               firstProduct + point * sizes.products() + item));
    Values totals = transformSquare(products, kSide, [&](ArrayRef<Value> x) {
      return Values{m.add(m.add(x[0], x[1]), x[2]), m.sub(m.sub(x[1], x[2]), x[3])};
    });
    Value isSound = areSound(builder, products, totals);
    Registers results(builder, int64_t(totals.size()));
    for (auto [i, total] : llvm::enumerate(totals))
      results.set(int64_t(i), total);
    unroll(loops, int64_t(totals.size()), [&](const Dim &i) {
      Shape pixel{at[0], kWinogradOutputTile * at[1] + floorDiv(i, kWinogradOutputTile),
                  kWinogradOutputTile * at[2] + mod(i, kWinogradOutputTile)};
      loops.ifLess(pixel[1], result[1], [&] {
        loops.ifLess(pixel[2], result[2], [&] {
          for (size_t axis : {1, 2})
            pixel[axis] = loops.bind(loops.value(pixel[axis]), result[axis]);
          Value total = results.get(i);
          total = loops.branch(
              isSound, total.getType(), [&] { return Values{total}; },
              [&] { return Values{convolveDirectly(pixel, at[3])}; })[0];
          direct.store(total, {0, (pixel[0] * result[1] + pixel[1]) * result[2] + pixel[2], at[3]});
        });
      });
    });
  });
}

} // namespace tinsmith::vulkan
