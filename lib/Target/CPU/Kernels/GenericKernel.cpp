// The generic path: parallel, vectorised loops around the element emitter.
#include "Generators.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A longer row is cut up, so that threads can share it.
constexpr int64_t kLongestRun = 4096;
/// An axis shorter than this wastes most of a vector.
constexpr int64_t kShortestRun = 4;
/// Up to this many elements of the last axis, each gets its own vector, and they are interleaved.
constexpr int64_t kMostInterleaved = 4;

/// The loops over a tensor: one in vectors along a run of adjacent axes, and the rest around it.
struct Traversal {
  Shape shape;
  size_t runBegin = 0, runEnd = 0;
  /// Whether the last axis follows the run, and is stored with it.
  bool interleaves = false;

  ArrayRef<Dim> runShape() const { return ArrayRef(shape).slice(runBegin, runEnd - runBegin); }
  Dim runLength() const { return product(runShape()); }
  Shape outerShape() const {
    Shape outer = shape;
    std::fill(outer.begin() + runBegin, interleaves ? outer.end() : outer.begin() + runEnd, 1);
    return outer;
  }
  Shape index(Shape outer, const Dim &position) const {
    llvm::copy(delinearize(position, runShape()), outer.begin() + runBegin);
    return outer;
  }
};

class GenericKernel {
public:
  GenericKernel(KernelBuilder &builder, Operation *anchor)
      : builder(builder), emitter(builder.emitter), loops(builder.loops), anchor(anchor),
        tensor(anchor ? anchor->getResult(0) : builder.kernel.getYielded()) {
    // The shape before a final reshape is the one in which indices are simple.
    while (!anchor && tensor.getDefiningOp<ReshapeOp>())
      tensor = tensor.getDefiningOp()->getOperand(0);
  }

  void emit() {
    Traversal traversal = chooseTraversal();
    Shape outerShape = traversal.outerShape();
    Dim length = traversal.runLength();
    Shape seams = seamsOf(traversal);
    // Reductions take several vectors at once, since each waits for its own sum.
    int64_t width =
        anchor ? 4 * builder.target.floatLanes() : builder.target.vectorBytes / widestElement();
    int64_t longest = anchor ? width : kLongestRun;
    bool isCut = seams.size() == 2 && !provablyAtMost(length, longest);
    Dim pieces = isCut ? ceilDiv(length, longest) : 1;
    int64_t cost = (isCut ? std::min(longest, estimate(length)) : estimate(length)) * elementCost();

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
  /// In bytes, but at most those of a float.
  int64_t widestElement() const {
    Block *body = builder.kernel.getBody();
    bool onlyBytes = holdsBytes(builder.kernel) &&
                     llvm::all_of(body->without_terminator(),
                                  [](Operation &op) { return holdsBytes(op.getResult(0)); });
    return onlyBytes ? 1 : 4;
  }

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

  /// For a last axis that is too short for vectors of its own.
  std::optional<Traversal> interleaving() const {
    Shape shape = shapeOf(tensor), index = indexVariables(shape);
    size_t last = shape.size() - 1;
    if (anchor || shape.size() < 2 || !shape[last].isConstant() || *shape[last].constant() < 2 ||
        *shape[last].constant() > kMostInterleaved || estimate(shape[last - 1]) < kShortestRun ||
        isStrided({shape, last - 1, last + 1}))
      return std::nullopt;
    Dim position = emitter.resultPosition(tensor, index);
    if (strideAlong(position, index[last]) != Dim(1) ||
        strideAlong(position, index[last - 1]) != shape[last])
      return std::nullopt;
    return Traversal{shape, last - 1, last, /*interleaves=*/true};
  }

  int64_t elementCost() const {
    int64_t cost = builder.kernel.getBody()->getOperations().size();
    if (!anchor)
      return cost;
    int64_t read = estimate(product(shapeOf(anchor->getOperand(0))));
    return cost + (isa<ReduceOp, ArgReduceOp>(anchor)
                       ? read / std::max<int64_t>(estimate(product(shapeOf(tensor))), 1)
                       : 64);
  }

  Traversal chooseTraversal() const {
    if (std::optional<Traversal> traversal = interleaving())
      return *traversal;
    Shape shape = shapeOf(tensor);
    std::optional<Traversal> innermost;
    for (size_t end = shape.size(); end > 0; --end) {
      Traversal traversal{shape, end - 1, end};
      while (!anchor && traversal.runBegin > 0 && isStrided({shape, traversal.runBegin - 1, end}))
        --traversal.runBegin;
      if (estimate(traversal.runLength()) >= kShortestRun)
        return traversal;
      if (!innermost && traversal.runLength() != 1)
        innermost = traversal;
    }
    return innermost.value_or(Traversal{shape});
  }

  /// Whether every access moves by a fixed stride along the run, and nothing else depends on it.
  bool isStrided(const Traversal &traversal) const {
    Dim step = indexVariable("run", traversal.runLength());
    Shape index = traversal.index(indexVariables(traversal.outerShape()), step);
    bool strided = strideAlong(emitter.resultPosition(tensor, index), step).has_value();
    emitter.forEachRead(tensor, index, [&](const Element &read) {
      Operation *op = read.tensor.getDefiningOp();
      if (auto address = emitter.addressOf(read.tensor, read.index))
        strided &= strideAlong(address->position, step).has_value();
      else if (auto concat = dyn_cast<ConcatOp>(op))
        strided &= !dependsOn(read.index[concat.getAxis()], step);
      else if (!isa<ElementwiseOp>(op))
        strided &= !dependsOn(read.index, step);
    });
    return strided;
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

void emitGeneric(KernelBuilder &builder, Operation *anchor) {
  GenericKernel(builder, anchor).emit();
}

bool tryScan(KernelBuilder &builder, Operation *anchor) {
  auto scan = dyn_cast<ScanOp>(anchor);
  if (!scan)
    return false;
  Shape shape = shapeOf(scan), others = shape;
  Dim extent = std::exchange(others[scan.getAxis()], 1);
  Dim columns = std::exchange(others.back(), 1);
  builder.parallelFor(product(others), estimate(extent * columns), [&](const Dim &unit) {
    builder.loops.vectorLoop(columns, builder.target.floatLanes(),
                             [&](const Dim &column, const Lanes &lanes) {
                               Shape index = delinearize(unit, others);
                               index.back() = column;
                               emitScan(builder.emitter, scan, index, lanes);
                             });
  });
  return true;
}

} // namespace tinsmith::cpu
