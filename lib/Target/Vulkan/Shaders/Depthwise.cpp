// Depthwise convolution: each thread has four channels of a few pixels along a row.
#include "DepthwiseBytes.h"
#include "Generators.h"
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"
#include "tinsmith/Conversion/Kernels/IndexMaps.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

constexpr int64_t kMostUnrolledTaps = 7, kMostUnrolledRows = 3, kUsualThreads = 64;

class DepthwiseShader {
public:
  explicit DepthwiseShader(ShaderBuilder &builder)
      : builder(builder), loops(builder.loops), conv(cast<ConvOp>(builder.kernel.getAnchor())),
        window(conv.getWindow()), input(shapeOf(conv.getInput())), result(shapeOf(conv)),
        last(window.size() - 1), along(window.axis(last)), taps(window.kernel[last]),
        stride(window.strides[last]), sharesColumns(window.dilations[last] == 1 && stride < taps) {}

  void emit(const LoweringSpec &lowering) {
    takesDots = !lowering.instruction.empty();
    Shape items = result;
    items.back() = ceilDiv(result.back(), kLanes);
    items[along] = 1;

    Choices<int64_t> choices(builder.kernel);
    Extent lines = choices.adaptingExtent(product(items)), length = choices.extent(result[along]);
    for (int64_t count :
         lowering.tile.empty() ? SmallVector<int64_t, 3>{1, 2, 4, 7, 8} : lowering.tile)
      for (int64_t threads : {kUsualThreads, 4 * kUsualThreads})
        if (lowering.tile.empty() || threads == kUsualThreads)
          choices.add(count, threads,
                      describe(count, countOf({{lines, 1}, {length, count}}, 1, threads)));
    choices.keepShortlist(double(typicalSize(product(result), conv)) *
                          llvm::product_of(window.kernel));
    mostPixels = *llvm::max_element(choices.plans);

    Specializer constants(builder, choices);
    pixels = constants.constant(choices.plans);
    items[along] = named(loops, ceilDiv(result[along], pixels));
    constants.forEachItem(product(items),
                          [&](const Dim &item) { emitItem(variablesFor(loops, item, items)); });
    constants.finish();
  }

private:
  /// The loads of all rows can then be on their way together.
  bool unrollsRows() const { return last == 1 && window.kernel[0] <= kMostUnrolledRows; }

  template <typename Number>
  Number columnsFor(const Number &count) const {
    return sharesColumns ? (count - 1) * stride + taps : count * taps;
  }

  Specialization describe(int64_t tile, const Count &groups) const {
    // In instructions: of a thread's start, of a load with its address, and of a pixel's epilogue.
    constexpr float kStartCost = 40, kLoadCost = 12, kResultCost = 20;
    constexpr int64_t kOtherRegisters = 24;
    auto rows = float(llvm::product_of(ArrayRef(window.kernel).drop_back()));
    auto count = float(tile), loads = float(columnsFor(tile) + taps);
    float words = builder.variant.f16Storage ? kLanes / 2 : kLanes;
    return {.registers = uint32_t(kLanes * (tile + int64_t(loads)) + kOtherRegisters),
            .steps = {{groups,
                       kStartCost + rows * (kLoadCost * loads + float(kLanes * taps) * count) +
                           kResultCost * count,
                       0, words * (rows * loads + count), unrollsRows() ? 2 : rows + 1}}};
  }

  /// Gives the input's index for a tap of an output along axis `i` of the window, and narrows
  /// `isInside`, which may be null, to whether that is no padding. Where neither the first thread's
  /// output nor the last one's meets any, the driver leaves the test out.
  Dim inputOf(size_t i, const Dim &output, const Dim &tap, const Dim &firstOutput,
              const Dim &lastOutput, Value &isInside) {
    const Dim &extent = input[window.axis(i)];
    Dim position = window.position(i, output, tap), nearest = builder.clamped(position, extent);
    Value always = extent.isConstant()
                       ? loops.within(window.position(i, firstOutput, tap), extent,
                                      loops.within(window.position(i, lastOutput, tap), extent))
                       : Value();
    auto ifAlways = [&](const Dim &then, const Dim &otherwise) -> Value {
      Value x = loops.value(then), y = loops.value(otherwise);
      return always ? arith::SelectOp::create(builder.b, always, x, y) : y;
    };
    if (!loops.within(position, extent))
      return nearest;
    // Mesa would merge an `or` of the tests before it folds the constants.
    Value tested = ifAlways(0, position);
    Value inside =
        arith::CmpIOp::create(builder.b, arith::CmpIPredicate::ult, tested, loops.value(extent));
    nearest = loops.bind(ifAlways(position, nearest), extent);
    isInside = isInside ? arith::AndIOp::create(builder.b, isInside, inside) : inside;
    return nearest;
  }

  void emitItem(Shape index) {
    ElementEmitter &emitter = builder.emitter;
    ScalarMath m(builder.b, elementTypeOf(conv));
    Dim first = named(loops, index[along] * pixels);
    Dim lastFirst = named(loops, floorDiv(max(result[along] - 1, 0), pixels) * pixels);
    Lanes lanes = builder.lanesOf(index.back(), result.back());
    Dim channel = index.back() = index.back() * kLanes + lanes.variable;
    Value zero = builder.zeros(lanes.typeOf(signless(elementTypeOf(conv))));
    Value start = conv.getBias() ? emitter.element(conv.getBias(), channel, lanes) : zero;
    std::optional<DepthwiseBytes> bytes;
    if (takesDots)
      bytes.emplace(builder, conv, lanes);
    Registers totals(builder, mostPixels), columns(builder, columnsFor(mostPixels));
    unroll(loops, pixels, [&](const Dim &pixel) { totals.set(pixel, start); });

    auto addRow = [&](ArrayRef<Dim> outerTaps, ValueRange) {
      Shape at = index, inWeight{channel, 0};
      Value isInImage;
      for (auto [i, tap] : llvm::enumerate(outerTaps)) {
        size_t axis = window.axis(i);
        at[axis] = unrollsRows() ? inputOf(i, index[axis], tap, 0, result[axis] - 1, isInImage)
                                 : window.position(i, index[axis], tap);
      }
      unroll(loops, named(loops, columnsFor(pixels)), [&](const Dim &column) {
        Dim pixel = sharesColumns ? 0 : floorDiv(column, taps);
        Value inside = isInImage;
        at[along] =
            inputOf(last, first + pixel, column - pixel * taps, pixel, lastFirst + pixel, inside);
        Value x = bytes ? bytes->input(at) : emitter.element(conv.getInput(), at, lanes);
        columns.set(column, inside ? m.select(inside, x, bytes ? bytes->padding() : zero) : x);
      });
      llvm::append_range(inWeight, outerTaps);
      inWeight.emplace_back();
      unroll(loops, taps, [&](const Dim &tap) {
        inWeight.back() = tap;
        Value weight = bytes ? bytes->nextWeights(inWeight)
                             : emitter.element(conv.getWeight(), inWeight, lanes);
        unroll(loops, pixels, [&](const Dim &pixel) {
          Value x = columns.get(pixel * (sharesColumns ? stride : taps) + tap);
          Value total = totals.get(pixel);
          totals.set(pixel, m.isFloat() ? math::FmaOp::create(m.b, x, weight, total)
                                        : m.add(total, bytes ? bytes->multiply(x, weight)
                                                             : m.mul(x, weight)));
        });
      });
      return Values();
    };
    SmallVector<Interval> ranges;
    for (size_t i = 0; i < last; ++i)
      ranges.push_back(tapsInside(window, i, index[window.axis(i)], input[window.axis(i)]));
    if (unrollsRows())
      unroll(loops, window.kernel[0], [&](const Dim &tap) { addRow(tap, {}); });
    else
      loops.nest(ranges, toShape(ArrayRef(window.kernel).drop_back()), {}, addRow);
    unroll(loops, pixels, [&](const Dim &pixel) {
      loops.ifLess(first + pixel, result[along], [&] {
        index[along] = loops.bind(loops.value(first + pixel), result[along]);
        Value total = totals.get(pixel);
        emitter.finish(conv, bytes ? bytes->withoutZeroPoint(total) : total, index, lanes);
      });
    });
  }

  ShaderBuilder &builder;
  LoopBuilder &loops;
  ConvOp conv;
  Window window;
  Shape input, result;
  /// The window's last axis, and the tensors' that it slides along.
  size_t last, along;
  int64_t taps, stride;
  /// Whether neighbouring pixels read some of the same inputs.
  bool sharesColumns;
  bool takesDots = false;
  Dim pixels;
  int64_t mostPixels = 1;
};

} // namespace

bool fitsDepthwiseShader(Operation *anchor) {
  auto conv = dyn_cast_if_present<ConvOp>(anchor);
  return conv && isDepthwise(conv) && conv.getChannelsLast() &&
         conv.getWindow().kernel.back() <= kMostUnrolledTaps;
}

bool depthwiseTakesDots(ConvOp conv) {
  auto input = conv.getInput().getDefiningOp<WidenOp>(),
       weight = conv.getWeight().getDefiningOp<WidenOp>();
  if (!input || !weight)
    return false;
  Element zeroPoint = throughViews(input.getZeroPoint(), indexVariables(shapeOf(input)));
  return product(shapeOf(zeroPoint.tensor)) == 1 &&
         isSymmetric(weight.getInput(), weight.getZeroPoint());
}

void emitDepthwise(ShaderBuilder &builder, const LoweringSpec &lowering) {
  DepthwiseShader(builder).emit(lowering);
}

} // namespace tinsmith::vulkan
