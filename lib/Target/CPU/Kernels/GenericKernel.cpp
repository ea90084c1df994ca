// The generic path: parallel, vectorised loops around the element emitter.
#include "Generators.h"
#include "Traversal.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A longer row is cut up, so that threads can share it.
constexpr int64_t kLongestRun = 4096;

class GenericKernel {
public:
  explicit GenericKernel(KernelBuilder &builder)
      : builder(builder), emitter(builder.emitter), loops(builder.loops),
        anchor(builder.kernel.getAnchor()), tensor(Traversal::tensorOf(builder.kernel)) {}

  void emit(const Traversal &traversal, int64_t width) {
    Shape outerShape = traversal.outerShape();
    Dim length = traversal.runLength();
    Shape seams = seamsOf(traversal);
    int64_t longest = anchor ? width : kLongestRun;
    bool isCut = seams.size() == 2 && !provablyAtMost(length, longest);
    Dim pieces = isCut ? ceilDiv(length, longest) : 1;
    int64_t cost = (isCut ? std::min(longest, builder.typical(length)) : builder.typical(length)) *
                   elementCost();

    builder.parallelFor(product(outerShape) * pieces, cost / 4, [&](const Dim &unit) {
      Dim row = floorDiv(unit, pieces), piece = unit - row * pieces;
      Shape outer = delinearize(row, outerShape);
      auto run = [&](const Dim &first, const Dim &count) {
        loops.vectorLoop(count, width, [&](const Dim &position, const Lanes &lanes) {
          Shape index = traversal.index(outer, first + position);
          if (traversal.interleaves)
            storeInterleaved(index, lanes);
          else
            emitter.finish(tensor, emitter.element(tensor, index, lanes), index, lanes);
        });
      };
      if (!isCut) {
        for (auto [first, end] : llvm::zip(seams, llvm::drop_begin(seams)))
          run(first, end - first);
        return;
      }
      Dim whole = floorDiv(length, longest);
      loops.ifLess(
          piece, whole, [&] { run(piece * longest, longest); },
          [&] { run(whole * longest, length - whole * longest); });
    });
  }

private:
  void storeInterleaved(Shape index, const Lanes &lanes) {
    ImplicitLocOpBuilder &b = builder.b;
    int64_t count = *shapeOf(tensor).back().constant();
    Dim position = lanes.at(emitter.resultPosition(tensor, index), 0);
    Values parts;
    for (int64_t i = 0; i < count; ++i) {
      index.back() = i;
      Value part = emitter.element(tensor, index, lanes);
      parts.push_back(lanes.count > 1 ? part
                                      : vector::BroadcastOp::create(
                                            b, VectorType::get({1}, part.getType()), part));
    }
    auto join = [&](Value x, Value y) -> Value {
      return vector::ShuffleOp::create(b, x, y, llvm::to_vector(llvm::seq(2 * lanes.count)));
    };
    SmallVector<int64_t> order;
    for (int64_t slot = 0; slot < count * lanes.count; ++slot)
      order.push_back(slot % count * lanes.count + slot / count);
    Value front = join(parts[0], parts[1]), back = count > 2 ? join(parts[2], parts.back()) : front;
    builder.store(vector::ShuffleOp::create(b, front, back, order), position,
                  Lanes::partial(count * lanes.count, count * lanes.active));
  }

  int64_t elementCost() const {
    int64_t cost = builder.kernel.getBody()->getOperations().size();
    if (!anchor)
      return cost;
    int64_t read = builder.typical(product(shapeOf(anchor->getOperand(0))));
    return cost + (isa<ReduceOp, ArgReduceOp>(anchor)
                       ? read / std::max<int64_t>(builder.typical(product(shapeOf(tensor))), 1)
                       : 64);
  }

  /// Where along the run a concat or a pad changes its source, with the run's two ends. Between
  /// seams, whole vectors come from one place.
  Shape seamsOf(const Traversal &traversal) const {
    Dim length = traversal.runLength(), step = indexVariable("run", length);
    Shape seams{0, length};
    auto add = [&](const Dim &coordinate, const Dim &border) {
      Dim seam = border - (coordinate - step);
      bool isUniform = true;
      seam.forEachSymbol([&](StringRef name) { isUniform &= !isIndexVariable(name); });
      for (size_t i = 1; isUniform && i < seams.size() && !llvm::is_contained(seams, seam); ++i)
        if (provablyAtMost(seams[i - 1], seam) && provablyAtMost(seam, seams[i]))
          seams.insert(seams.begin() + i, seam);
    };
    Shape index = traversal.index(indexVariables(traversal.outerShape()), step);
    emitter.forEachRead(tensor, index, [&](const Element &read) {
      if (auto concat = read.tensor.getDefiningOp<ConcatOp>()) {
        Dim border = 0;
        for (Value part : concat.getInputs())
          add(read.index[concat.getAxis()], border += shapeOf(part)[concat.getAxis()]);
      } else if (auto pad = read.tensor.getDefiningOp<PadOp>()) {
        for (auto [coordinate, low, extent] :
             llvm::zip_equal(read.index, pad.getLow(), shapeOf(pad.getInput()))) {
          add(coordinate, low);
          add(coordinate, low + extent);
        }
      }
    });
    return seams;
  }

  KernelBuilder &builder;
  ElementEmitter &emitter;
  LoopBuilder &loops;
  Operation *anchor;
  Value tensor;
};

} // namespace

void emitGeneric(KernelBuilder &builder, const LoweringSpec &lowering) {
  Traversal traversal{shapeOf(Traversal::tensorOf(builder.kernel)), size_t(lowering.axes[0]),
                      size_t(lowering.axes[1])};
  GenericKernel(builder).emit(traversal, lowering.tile[0]);
}

void emitInterleave(KernelBuilder &builder, const LoweringSpec &lowering) {
  GenericKernel(builder).emit(*Traversal::interleaved(builder.emitter), lowering.tile[0]);
}

void emitScan(KernelBuilder &builder, const LoweringSpec &) {
  // A thread walks a strip of so many columns row by row, which is the order of memory.
  constexpr int64_t kStripColumns = 512;
  auto scan = cast<ScanOp>(builder.kernel.getAnchor());
  LoopBuilder &loops = builder.loops;
  Shape shape = shapeOf(scan), others = shape;
  Dim extent = std::exchange(others[scan.getAxis()], 1);
  Dim columns = std::exchange(others.back(), 1);
  int64_t width = builder.target.floatLanes();
  if (builder.typical(columns) <= 2 * width)
    return builder.parallelFor(
        product(others), builder.typical(extent * columns), [&](const Dim &unit) {
          loops.vectorLoop(columns, width, [&](const Dim &column, const Lanes &lanes) {
            Shape index = delinearize(unit, others);
            index.back() = column;
            kernels::emitScan(builder.emitter, scan, index, lanes);
          });
        });

  Type element = signless(elementTypeOf(scan));
  ScalarMath m(builder.b, elementTypeOf(scan));
  Value totals = builder.scratch(kStripColumns * elementBytes(element));
  others.back() = ceilDiv(columns, kStripColumns);
  int64_t cost = builder.typical(extent * min(columns, kStripColumns)) / 4;
  builder.parallelFor(product(others), cost, [&](const Dim &unit) {
    Shape index = delinearize(unit, others);
    Dim first = index.back() * kStripColumns, count = min(columns - first, kStripColumns);
    if (!count.isConstant())
      count = loops.bind(loops.value(count), kStripColumns + 1);
    Lanes all = Lanes::full(width);
    loops.loop(ceilDiv(count, width), [&](const Dim &i) {
      builder.store(m.identity(scan.getKind(), all.typeOf(element)), totals, i * width, all);
    });
    loops.loop(extent, [&](const Dim &step) {
      index[scan.getAxis()] = scan.getReverse() ? extent - 1 - step : step;
      loops.vectorLoop(count, width, [&](const Dim &column, const Lanes &lanes) {
        index.back() = first + column;
        Lanes whole = Lanes::full(lanes.count);
        Value before = builder.load(totals, lanes.at(column, 0), element, whole);
        Value after = m.combine(scan.getKind(), before,
                                builder.emitter.element(scan.getInput(), index, lanes));
        builder.store(after, totals, lanes.at(column, 0), whole);
        builder.emitter.finish(scan, scan.getExclusive() ? before : after, index, lanes);
      });
    });
  });
}

} // namespace tinsmith::cpu
