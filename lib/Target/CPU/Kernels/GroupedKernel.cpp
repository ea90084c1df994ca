// Convolution in groups that are narrower than a vector.
//
// A vector holds the outputs of several groups. For each word of a group's inputs, a shuffle gives
// every lane its own group's word, so no lane idles and none reads another group.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// The taps along a row are unrolled.
constexpr int64_t kMostGroupedTaps = 7;

/// The outputs of all groups are the columns of one matrix.
std::optional<PackedOperand> planGroupedPacking(const Accesses &accesses,
                                                const Contraction &problem) {
  Shape index = indexVariables(shapeOf(problem.rhs)), steps(ArrayRef(index).drop_front(2));
  steps.push_back(index[1]);
  return planPacking(accesses, problem.rhs, index, 0, steps, index[0]);
}

class GroupedKernel {
public:
  GroupedKernel(KernelBuilder &builder, const Contraction &problem, const Instruction &instruction)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
        instruction(instruction), window(windowOf(builder.kernel.getAnchor())),
        last(window.size() - 1), inputShape(shapeOf(problem.lhs)),
        resultShape(shapeOf(problem.result)), word(elementTypeOf(problem.result)),
        m(builder.b, word), lanes(Lanes::full(builder.target.floatLanes())),
        outputs(*problem.columns.constant()), words(*problem.depth.constant() / instruction.k),
        packed(*planGroupedPacking(emitter, problem)) {
    packed.packing.panelWidth = packed.packing.lanes = lanes.count;
    packed.packing.format = instruction.packing();
    packed.packing.group = instruction.k;
  }

  /// A unit of work is a tile of pixels along a row, with all of their channels.
  void emit(int64_t pixels) {
    Shape units(ArrayRef(resultShape).drop_back(2));
    units.push_back(ceilDiv(resultShape[window.axis(last)], pixels));
    int64_t cost = builder.typical(resultShape.back()) * steps() * pixels / lanes.count;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape first = delinearize(unit, units);
      first.back() *= pixels;
      loops.vectorLoop(resultShape.back(), lanes.count, {},
                       [&](const Dim &channel, const Lanes &active, ValueRange) {
                         emitTile(first, pixels, channel, active);
                         return Values();
                       });
    });
  }

private:
  int64_t steps() const { return *product(problem.taps).constant() * words; }

  Value weightsAt(const Dim &firstChannel, const Dim &step) {
    return builder.load(builder.packedPointer(packed),
                        firstChannel * packed.packing.wordsPerColumn() + step * lanes.count, word,
                        lanes);
  }

  /// In each element of a vector with `lanes`.
  Value zeroPoint(const Lanes &lanes) {
    return emitter.element(problem.lhsZeroPoint, Shape(inputShape.size(), 0), lanes);
  }

  void emitTile(ArrayRef<Dim> first, int64_t pixels, const Dim &channel, const Lanes &active) {
    Dim firstChannel = active.at(channel, 0);
    Value start = problem.bias ? emitter.element(problem.bias, channel, active)
                               : m.identity(ReduceKind::Sum, lanes.typeOf(word));
    if (problem.isInteger()) {
      Value widened = arith::ExtUIOp::create(builder.b, lanes.typeOf(word), zeroPoint(lanes));
      start = m.sub(start, m.mul(widened, weightsAt(firstChannel, steps())));
    }
    Values totals = loops.nest(ArrayRef(problem.taps).drop_back(), Values(pixels, start),
                               [&](ArrayRef<Dim> taps, ValueRange sums) {
                                 return addRow(first, taps, firstChannel,
                                               *active.active.constant() / outputs, sums);
                               });
    for (auto [pixel, total] : llvm::enumerate(totals)) {
      Shape index(first);
      index.back() += int64_t(pixel);
      index.push_back(channel);
      loops.ifLess(index[window.axis(last)], resultShape[window.axis(last)],
                   [&] { emitter.finish(problem.result, total, index, active); });
    }
  }

  /// The words of some groups at a pixel, which may lie in the padding or past it.
  Value inputsAt(Shape index, const Dim &firstGroup, int64_t groups) {
    Value inside;
    for (size_t i = 0; i <= last; ++i) {
      Dim &position = index[window.axis(i)];
      const Dim &extent = inputShape[window.axis(i)];
      inside = loops.within(position, extent, inside);
      position = loops.bind(loops.value(max(min(position, extent - 1), 0)), extent);
    }
    int64_t perWord = instruction.k;
    Lanes read = Lanes::partial(lanes.count / outputs * words * perWord, groups * words * perWord);
    index.push_back(firstGroup * problem.depth + read.variable);
    Value x = emitter.element(problem.lhs, index, read);
    if (inside)
      x = m.select(inside, x, problem.isInteger() ? zeroPoint(read) : m.number(0, x));
    return LLVM::BitcastOp::create(builder.b, VectorType::get({read.count / perWord}, word), x);
  }

  /// Adds the taps along the row. Each pixel is shuffled once for all that read it.
  Values addRow(ArrayRef<Dim> first, ArrayRef<Dim> taps, const Dim &firstChannel, int64_t groups,
                Values totals) {
    Shape index(first), firstTap(taps);
    firstTap.push_back(0);
    for (size_t i = 0; i <= last; ++i)
      index[window.axis(i)] = window.position(i, first[window.axis(i)], firstTap[i]);
    Dim firstStep = linearize(firstTap, denseStrides(problem.taps)) * words;
    std::map<int64_t, Value> inputs;
    for (int64_t k = 0; k < words; ++k) {
      auto sources = llvm::map_to_vector(llvm::seq(lanes.count),
                                         [&](int64_t lane) { return lane / outputs * words + k; });
      Values weights = llvm::map_to_vector(llvm::seq(window.kernel[last]), [&](int64_t tap) {
        return weightsAt(firstChannel, firstStep + tap * words + k);
      });
      for (auto [pixel, total] : llvm::enumerate(totals))
        for (auto [tap, weight] : llvm::enumerate(weights)) {
          auto column = int64_t(pixel * window.strides[last] + tap * window.dilations[last]);
          Value &x = inputs[column];
          if (!x) {
            Shape at = index;
            at.back() += column;
            x = inputsAt(at, floorDiv(firstChannel, outputs), groups);
          }
          total =
              instruction.accumulate(builder.b, builder.target, total,
                                     vector::ShuffleOp::create(builder.b, x, x, sources), weight);
        }
    }
    return totals;
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  const Instruction &instruction;
  Window window;
  /// The spatial axis along which a tile lies.
  size_t last;
  Shape inputShape, resultShape;
  Type word;
  ScalarMath m;
  Lanes lanes;
  /// Of one group: its output channels, and the 32-bit words of its input channels.
  int64_t outputs, words;
  PackedOperand packed;
};

} // namespace

bool fitsGroupedKernel(const Accesses &accesses, const Gemm &gemm, const Instruction &instruction,
                       const Target &target) {
  const Contraction &problem = gemm.problem;
  bool readsWords = (instruction.lhs == NumberKind::F32 || instruction.lhs == NumberKind::U8) &&
                    (instruction.form == LhsForm::InPlace || instruction.form == LhsForm::Split);
  if (problem.taps.empty() || problem.batch == 1 || !readsWords || !gemm.canTake(instruction) ||
      problem.needsRowSums() || !planGroupedPacking(accesses, problem))
    return false;
  int64_t outputs = *problem.columns.constant(), inputs = *problem.depth.constant();
  Window window = windowOf(accesses.kernel.getAnchor());
  // Padding is read at the nearest pixel, so there must be one.
  bool hasPixels = llvm::all_of(problem.paddedAxes(), [&](size_t axis) {
    return provablyBelow(0, shapeOf(problem.lhs)[axis]) ||
           provablyBelow(window.padsLow[axis - 1] + window.padsHigh[axis - 1],
                         window.span(axis - 1));
  });
  return hasPixels && outputs > 1 && outputs < target.floatLanes() &&
         target.floatLanes() % outputs == 0 && inputs % instruction.k == 0 &&
         inputs / instruction.k <= outputs && window.kernel.back() <= kMostGroupedTaps;
}

void emitGrouped(KernelBuilder &builder, const LoweringSpec &lowering) {
  Gemm gemm = *Gemm::of(builder.emitter);
  GroupedKernel(builder, gemm.problem, *instructionNamed(lowering.instruction))
      .emit(lowering.tile[0]);
}

} // namespace tinsmith::cpu
