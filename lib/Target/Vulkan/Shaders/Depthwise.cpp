// Depthwise convolution: each thread has four channels of a few pixels along a row.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

constexpr int64_t kMostUnrolledTaps = 7;

bool fitsDepthwiseShader(Operation *anchor) {
  auto conv = dyn_cast_if_present<ConvOp>(anchor);
  return conv && isDepthwise(conv) && conv.getChannelsLast() &&
         conv.getWindow().kernel.back() <= kMostUnrolledTaps;
}

void emitDepthwise(ShaderBuilder &builder, const LoweringSpec &lowering) {
  auto conv = cast<ConvOp>(builder.kernel.getAnchor());
  Window window = conv.getWindow();
  Shape input = shapeOf(conv.getInput()), result = shapeOf(conv), items = result;
  size_t last = window.size() - 1, along = window.axis(last);
  items.back() = ceilDiv(result.back(), kLanes);
  int64_t pixels = lowering.tile[0];
  items[along] = ceilDiv(result[along], pixels);
  LoopBuilder &loops = builder.loops;
  ElementEmitter &emitter = builder.emitter;
  ScalarMath m(builder.b, elementTypeOf(conv));

  builder.forEachItem(product(items), [&](const Dim &item) {
    Shape index = delinearize(item, items);
    Dim vector = loops.bind(loops.value(index.back()), items.back()), first = index[along] * pixels;
    Lanes lanes = builder.lanesOf(vector, result.back());
    Dim channel = index.back() = vector * kLanes + lanes.variable;
    Value zero = builder.zeros(lanes.typeOf(signless(elementTypeOf(conv))));
    SmallVector<Interval> ranges;
    for (size_t i = 0; i < last; ++i)
      ranges.push_back(tapsInside(window, i, index[window.axis(i)], input[window.axis(i)]));

    auto addRow = [&](ArrayRef<Dim> taps, ValueRange carried) {
      Values totals(carried);
      Shape at = index, inWeight{channel, 0};
      for (auto [i, tap] : llvm::enumerate(taps))
        at[window.axis(i)] = window.position(i, index[window.axis(i)], tap);
      llvm::append_range(inWeight, taps);
      inWeight.emplace_back();
      std::map<int64_t, Value> columns;
      for (int64_t tap = 0; tap < window.kernel[last]; ++tap) {
        inWeight.back() = tap;
        Value weight = emitter.element(conv.getWeight(), inWeight, lanes);
        for (int64_t pixel = 0; pixel < pixels; ++pixel) {
          Value &x = columns[pixel * window.strides[last] + tap * window.dilations[last]];
          if (!x) {
            Dim position = window.position(last, first + pixel, tap);
            at[along] = builder.clamped(position, input[along]);
            x = emitter.element(conv.getInput(), at, lanes);
            if (Value inside = loops.within(position, input[along]))
              x = m.select(inside, x, zero);
          }
          totals[pixel] = m.isFloat() ? math::FmaOp::create(m.b, x, weight, totals[pixel])
                                      : m.add(totals[pixel], m.mul(x, weight));
        }
      }
      return totals;
    };
    Value start = conv.getBias() ? emitter.element(conv.getBias(), channel, lanes) : zero;
    Values totals = loops.nest(ranges, toShape(ArrayRef(window.kernel).drop_back()),
                               Values(pixels, start), addRow);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      index[along] = first + pixel;
      loops.ifLess(index[along], result[along],
                   [&] { emitter.finish(conv, totals[pixel], index, lanes); });
    }
  });
}

} // namespace tinsmith::vulkan
