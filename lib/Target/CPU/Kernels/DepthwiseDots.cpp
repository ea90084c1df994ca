// A depthwise convolution of int8 by dot products, whose words hold the taps of one column.
//
// With an input's zero point of a: sum (x - a) w = sum xw - a sum w, where the padding holds a.
#include "DepthwiseDots.h"

#include "Emitters.h"
#include "Epilogues.h"
#include "VectorOps.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

struct DotProduct {
  StringRef feature;
  /// 4 of int8, or 2 of int16.
  int64_t rowsPerWord;
  /// A signed instruction sees each element 128 lower.
  int64_t shift;
  Emitter *emit;
};

namespace {

/// Best first.
constexpr DotProduct kDotProducts[] = {{"i8mm", 4, 0, emitUsdot},
                                       {"dotprod", 4, 128, emitSdot},
                                       {"avx512vnni", 4, 0, emitVpdpbusd},
                                       {"avxvnni", 4, 0, emitVpdpbusd},
                                       {"sse4.2", 2, 0, emitPmaddwdInOrder},
                                       {Target::kSignedDot, 4, 128, emitRelaxedDot},
                                       {"simd128", 2, 0, emitPmaddwdInOrder}};
/// All taps are unrolled.
constexpr int64_t kMostTapsEachWay = 7;

const DotProduct *dotProductFor(KernelOp kernel, const PackedOperand &weights,
                                const Target &target) {
  const DotProduct *found = llvm::find_if(kDotProducts, [&](const DotProduct &x) {
    return target.has(x.feature) &&
           !(x.feature == Target::kSignedDot && reachesLowestInt8(kernel, weights));
  });
  return found == std::end(kDotProducts) ? nullptr : found;
}

/// Absent unless a pixel's channels are consecutive, and a row's pixels evenly spaced.
std::optional<int64_t> pixelStrideOf(const Accesses &accesses, Value image) {
  Shape index = indexVariables(shapeOf(image));
  std::optional<Accesses::Address> address = accesses.addressOf(image, index);
  if (!address || strideAlong(address->position, index[3]) != Dim(1))
    return std::nullopt;
  std::optional<Dim> stride = strideAlong(address->position, index[2]);
  return stride && provablyNonNegative(*stride) ? stride->constant() : std::nullopt;
}

bool isOneNumber(Value tensor) {
  return product(shapeOf(throughViews(tensor, indexVariables(shapeOf(tensor))).tensor)) == 1;
}

/// Elements of twice the width, whose upper halves are those of `high`, or zeros if it is null.
Value sideBySide(ImplicitLocOpBuilder &b, Value low, Value high) {
  int64_t lanes = lanesOf(low), width = 2 * bitsOf(low) / lanes;
  if (!high)
    return arith::ExtUIOp::create(b, VectorType::get({lanes}, b.getIntegerType(width)), low);
  auto order =
      llvm::map_to_vector(llvm::seq(2 * lanes), [&](int64_t i) { return i / 2 + i % 2 * lanes; });
  return inElementsOf(b, width, vector::ShuffleOp::create(b, low, high, order));
}

} // namespace

std::optional<PackedOperand> DepthwiseDots::plan(const Accesses &accesses, const Target &target) {
  auto conv = cast<ConvOp>(accesses.kernel.getAnchor());
  auto input = conv.getInput().getDefiningOp<WidenOp>(),
       weight = conv.getWeight().getDefiningOp<WidenOp>();
  Window window = conv.getWindow();
  if (!input || !weight || window.size() != 2 || window.kernel[0] == 1 ||
      *llvm::max_element(window.kernel) > kMostTapsEachWay)
    return std::nullopt;
  if (!isSymmetric(weight.getInput(), weight.getZeroPoint()) ||
      !elementTypeOf(input.getInput()).isUnsignedInteger() || !isOneNumber(input.getZeroPoint()) ||
      !pixelStrideOf(accesses, input.getInput()))
    return std::nullopt;
  Shape index = indexVariables(shapeOf(weight));
  std::optional<PackedOperand> packed =
      planPacking(accesses, weight.getInput(), index, 0, {index[3], index[2]}, index[0]);
  if (!packed || !dotProductFor(accesses.kernel, *packed, target))
    return std::nullopt;
  packed->packing.format = PackFormat::Int8;
  packed->packing.group = 4;
  packed->packing.lanes = target.floatLanes();
  // A second vector of channels shares the loads and the stores, where there are registers for it.
  packed->packing.panelWidth = target.floatLanes() * (target.vectorRegisters < 32 ? 1 : 2);
  return packed;
}

DepthwiseDots::DepthwiseDots(KernelBuilder &builder, const PackedOperand &weights,
                             int64_t mostPixels)
    : builder(builder), weights(weights), conv(cast<ConvOp>(builder.kernel.getAnchor())),
      input(conv.getInput().getDefiningOp<WidenOp>()), window(conv.getWindow()),
      dot(*dotProductFor(builder.kernel, weights, builder.target)),
      pixelStride(*pixelStrideOf(builder.emitter, input.getInput())),
      wordsPerTap(int64_t(llvm::divideCeil(window.kernel[0], 4))) {
  int64_t spacing = 4 / dot.rowsPerWord;
  for (int64_t word = 0; word < wordsPerTap; ++word) {
    int64_t end = std::min(4 * word + 4, window.kernel[0]);
    for (int64_t first = 4 * word; first < std::min(4 * word + spacing, end); ++first) {
      Group &group = groups.emplace_back(Group{word, first % 2 == 1});
      for (int64_t row = first; row < end; row += spacing)
        group.rows.push_back(row);
    }
  }
  preparePadding(mostPixels);
  if (hasLongEpilogue(builder.kernel))
    spilled = builder.scratch(4 * mostPixels * spilledPerPixel());
}

/// In whole vectors of the epilogue.
int64_t DepthwiseDots::spilledPerPixel() const {
  return int64_t(
      llvm::alignTo(weights.packing.columns.extent, kEpilogueVectors * weights.packing.lanes));
}

void DepthwiseDots::preparePadding(int64_t mostPixels) {
  if (llvm::count(window.padsLow, 0) + llvm::count(window.padsHigh, 0) == 4)
    return;
  int64_t columns = (mostPixels - 1) * window.strides[1] + window.span(1);
  int64_t bytes = (columns - 1) * pixelStride + weights.packing.columns.extent;
  if (uniformValue(input.getZeroPoint()) == 0.0) {
    padding = builder.zeros(bytes);
    return;
  }
  Lanes all = Lanes::full(builder.target.vectorBytes);
  padding = builder.scratch(bytes + all.count);
  Value fill = zeroPoints(all);
  builder.once(0, [&] {
    builder.loops.loop(ceilDiv(bytes, all.count),
                       [&](const Dim &i) { builder.store(fill, padding, i * all.count, all); });
  });
}

Value DepthwiseDots::zeroPoints(const Lanes &lanes) {
  return builder.emitter.element(input.getZeroPoint(), Shape(4, 0), lanes);
}

std::map<int64_t, DepthwiseDots::Column> DepthwiseDots::columnsOf(ArrayRef<Dim> row,
                                                                  const Dim &firstPixel,
                                                                  int64_t count,
                                                                  bool clipsAtRunTime) {
  std::map<int64_t, Column> columns;
  for (int64_t pixel = 0; pixel < count; ++pixel)
    for (int64_t tap = 0; tap < window.kernel[1]; ++tap)
      columns[pixel * window.strides[1] + tap * window.dilations[1]].uses.push_back({pixel, tap});

  Shape shape = shapeOf(input);
  Type byte = builder.b.getI8Type();
  Dim left = window.position(1, firstPixel, 0);
  for (int64_t tap = 0; tap < window.kernel[0]; ++tap) {
    Dim y = window.position(0, row[1], tap);
    Accesses::Address address = *builder.emitter.addressOf(input.getInput(), {row[0], y, 0, 0});
    Value first = builder.advance(builder.operandPointer(address.operand),
                                  address.position + left * pixelStride, byte);
    auto orPadding = [&](Value pointer, const Dim &position, const Dim &extent) -> Value {
      Value inside = padding ? builder.loops.within(position, extent) : Value();
      return inside ? arith::SelectOp::create(builder.b, inside, pointer, padding) : pointer;
    };
    first = orPadding(first, y, shape[1]);
    for (auto &[offset, column] : columns) {
      Dim x = left + offset;
      if (provablyBelow(x, 0) || provablyAtMost(shape[2], x))
        continue;
      Value pointer = builder.advance(first, offset * pixelStride, byte);
      column.pointers.push_back(clipsAtRunTime ? orPadding(pointer, x, shape[2]) : pointer);
    }
  }
  return columns;
}

/// Bytes for which there is no row have weights of 0.
Value DepthwiseDots::interleave(const Values &rows) {
  ImplicitLocOpBuilder &b = builder.b;
  auto pairFrom = [&](size_t first) -> Value {
    if (first >= rows.size())
      return {};
    Value pairs = sideBySide(b, rows[first], first + 1 < rows.size() ? rows[first + 1] : Value());
    constexpr auto kSignBits = int16_t(0x8080);
    return dot.shift ? arith::XOrIOp::create(b, pairs,
                                             ScalarMath(b, b.getI16Type()).number(kSignBits, pairs))
                     : pairs;
  };
  Value front = pairFrom(0);
  if (dot.rowsPerWord == 4 || rows.size() == 1)
    return sideBySide(b, front, pairFrom(2));
  return inElementsOf(b, 32, sideBySide(b, inElementsOf(b, 8, front), {}));
}

Value DepthwiseDots::packedWords(int64_t step, const Dim &channel, const Lanes &lanes) {
  auto width = int64_t(llvm::alignTo(*lanes.active.constant(), weights.packing.lanes));
  return builder.load(builder.packedPointer(weights),
                      lanes.at(channel, 0) * weights.packing.wordsPerColumn() + step * width,
                      builder.b.getI32Type(), Lanes::full(lanes.count));
}

Value DepthwiseDots::start(const Dim &channel, const Lanes &lanes) {
  ImplicitLocOpBuilder &b = builder.b;
  ScalarMath m(b, b.getI32Type());
  Value zeroPoint = arith::ExtUIOp::create(b, lanes.typeOf(b.getI32Type()), zeroPoints(lanes));
  Value sums = packedWords(window.kernel[1] * wordsPerTap, channel, lanes);
  Value total = m.mul(m.sub(m.number(double(dot.shift), sums), zeroPoint), sums);
  return conv.getBias() ? m.add(total, builder.emitter.element(conv.getBias(), channel, lanes))
                        : total;
}

void DepthwiseDots::emitTile(ArrayRef<Dim> row, const Dim &firstPixel, int64_t count,
                             bool clipsAtRunTime) {
  ImplicitLocOpBuilder &b = builder.b;
  std::map<int64_t, Column> columns = columnsOf(row, firstPixel, count, clipsAtRunTime);
  auto finish = [&](Value total, const Dim &pixel, const Dim &channel, const Lanes &lanes) {
    builder.emitter.finish(conv, total, {row[0], row[1], firstPixel + pixel, channel}, lanes);
  };
  auto emitChannels = [&](const Dim &channel, Lanes lanes) {
    constexpr int64_t kNarrowestVector = 4;
    lanes.count = std::max(lanes.count, kNarrowestVector);
    Values totals(count, start(channel, lanes));
    for (const Group &group : groups) {
      Values taps = llvm::map_to_vector(llvm::seq(window.kernel[1]), [&](int64_t tap) {
        Value words = packedWords(tap * wordsPerTap + group.word, channel, lanes);
        return dot.rowsPerWord == 4 ? words
                                    : alternateBytes(b, words, group.isOdd, /*isSigned=*/true);
      });
      for (const Column &column : llvm::make_second_range(columns)) {
        Value words = interleave(llvm::map_to_vector(group.rows, [&](int64_t i) {
          return column.pointers.empty()
                     ? zeroPoints(lanes)
                     : builder.load(column.pointers[i], lanes.at(channel, 0), b.getI8Type(), lanes);
        }));
        for (auto [pixel, tap] : column.uses) {
          totals[pixel] = dot.emit(b, builder.target, totals[pixel], words, taps[tap]);
          // A pixel gives up its registers as soon as it can.
          if (&group != &groups.back() || tap != window.kernel[1] - 1)
            continue;
          if (spilled)
            builder.store(totals[pixel], spilled, pixel * spilledPerPixel() + lanes.at(channel, 0),
                          Lanes::full(lanes.count));
          else
            finish(totals[pixel], pixel, channel, lanes);
        }
      }
    }
  };
  builder.loops.vectorLoop(shapeOf(conv).back(), weights.packing.panelWidth, emitChannels);
  if (!spilled)
    return;
  auto finishChannels = [&](const Dim &channel, const Lanes &lanes) {
    builder.loops.loop(count, [&](const Dim &pixel) {
      Dim position = pixel * spilledPerPixel() + lanes.at(channel, 0);
      finish(builder.load(spilled, position, b.getI32Type(), Lanes::full(lanes.count)), pixel,
             channel, lanes);
    });
  };
  builder.loops.vectorLoop(shapeOf(conv).back(), kEpilogueVectors * weights.packing.lanes,
                           finishChannels);
}

} // namespace tinsmith::cpu
