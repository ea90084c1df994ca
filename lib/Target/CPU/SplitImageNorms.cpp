// Takes instance and group norms apart, into statistics and a formula that keep the channels last.
#include "Passes.h"

#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_SPLITIMAGENORMSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// How many ops may lie between a norm and the convolution that shows it to be of an image.
constexpr int kFurthestWindow = 10;
/// Fewer channels would leave most of a vector empty.
constexpr int64_t kFewestNormChannels = 4;
/// A block of pixels is one unit of work, and stays in the cache between its two sums.
constexpr int64_t kLongestBlock = 256, kShortestBlock = 32;
/// The mean of one in so many pixels is within four deviations of the mean of all, whatever they
/// are. So sums of squares around it lose at most four bits to cancellation.
constexpr int64_t kPixelsPerSample = 16;
/// A longer sum of f32 may drift by more than a deviation.
constexpr int64_t kLongestSingleSum = 4096;

bool keepsElementOrder(Operation *op) { return isa<ReshapeOp, ElementwiseOp>(op); }
bool keepsAxes(Operation *op) { return isa<ConcatOp, PadOp, SliceOp>(op); }
bool slidesOverImage(Operation *op) {
  return isa<ConvOp, PoolOp>(op) && !op->hasAttr("channels_last");
}

/// Finds `[N, C, spatial...]`, where a tensor has the elements of such an image in order.
class ImageSearch {
public:
  /// Of a window op that makes it.
  std::optional<Shape> before(Value tensor, int reach = kFurthestWindow) {
    Operation *op = tensor.getDefiningOp();
    if (op && slidesOverImage(op))
      return shapeOf(tensor);
    if (!op || !enters(op, reach))
      return std::nullopt;
    for (Value operand : op->getOperands()) {
      std::optional<Shape> image = before(operand, reach - 1);
      if (image && keepsElementOrder(op))
        return image;
      if (image == shapeOf(operand))
        return shapeOf(tensor);
    }
    return std::nullopt;
  }

  /// Of a window op that reads it.
  std::optional<Shape> after(Value tensor, int reach = kFurthestWindow) {
    for (Operation *op : tensor.getUsers()) {
      if (slidesOverImage(op) && op->getOperand(0) == tensor)
        return shapeOf(tensor);
      if (!enters(op, reach))
        continue;
      std::optional<Shape> image = after(op->getResult(0), reach - 1);
      if (image && keepsElementOrder(op))
        return image;
      if (image == shapeOf(op->getResult(0)) && rankOf(tensor) == rankOf(op->getResult(0)))
        return shapeOf(tensor);
    }
    return std::nullopt;
  }

private:
  bool enters(Operation *op, int reach) {
    return reach > 0 && (keepsElementOrder(op) || keepsAxes(op)) && visited.insert(op).second;
  }

  DenseSet<Operation *> visited;
};

/// Into how many groups the norm's rows divide the channels of each image, if that is what they do.
std::optional<int64_t> channelGroupsOf(LayerNormOp norm, const Shape &image) {
  Shape shape = shapeOf(norm);
  std::optional<int64_t> channels = image[1].constant();
  if (norm.getAxis() == 0 || shape[0] != image[0] || channels < kFewestNormChannels)
    return std::nullopt;
  std::optional<int64_t> groups = product(ArrayRef(shape).slice(1, norm.getAxis() - 1)).constant();
  return groups > 0 && *channels % *groups == 0 ? groups : std::nullopt;
}

/// A length that leaves no pixels over, if there is one.
int64_t blockLength(const Dim &pixels) {
  if (std::optional<int64_t> count = pixels.constant(); count > 0)
    for (int64_t length = kLongestBlock; length >= std::min(kShortestBlock, *count); --length)
      if (*count % length == 0)
        return length;
  return kLongestBlock;
}

/// The mean and the variance of each channel's group, as `[N, 1, C]`.
class GroupStatistics {
public:
  /// `x` is `[N, pixels, C]`.
  GroupStatistics(Expr x, int64_t groups)
      : x(x), batch(x.shape()[0]), pixels(x.shape()[1]), channels(x.shape()[2]), groups(groups),
        shift(sampleMean()) {}

  std::pair<Expr, Expr> meanAndVariance() const {
    Expr sums = shiftedSums();
    // Each reader gets a formula of its own, which then needs no kernel to store it.
    auto moment = [&](int64_t order) { return sums.slice(1, order - 1); };
    Expr count = x.like(pixels);
    Expr mean =
        overGroup({shift, moment(1)}, [&](ArrayRef<Expr> of) { return of[0] + of[1] / count; });
    Expr variance = overGroup({shift, moment(1), moment(2), mean}, [&](ArrayRef<Expr> of) {
      // Squares that overflow must give an infinity, and not the difference of two.
      double largest = APFloat::getLargest(semanticsOf(x.type())).convertToDouble();
      Expr first = of[1] * (x.like(1) / count), apart = of[0] - of[3] + first;
      return (of[2] / count - (first * first).min(largest)).max(0) + apart * apart;
    });
    return {mean, variance};
  }

private:
  Expr sampleMean() const {
    Dim count = ceilDiv(pixels, kPixelsPerSample);
    Type wide =
        provablyAtMost(count, kLongestSingleSum) ? x.type() : x.graph().builder.getF64Type();
    return x.slice(1, 0, count).as(wide).reduce(ReduceKind::Mean, {1}).as(x.type());
  }

  /// `[N, 2, C]`: the sums of `x - shift` and of its square.
  Expr shiftedSums() const {
    int64_t length = blockLength(pixels);
    Dim blocks = floorDiv(pixels, length), rest = pixels - blocks * length;
    Expr sums = blockSums(0, blocks, length);
    if (blocks != 1)
      sums = sums.sum({1});
    if (rest != 0)
      sums = sums + blockSums(blocks * length, 1, rest);
    return sums.reshape({batch, 2, channels});
  }

  /// `[N, blocks, 2, 1, C]`. One kernel takes both sums, so it reads each block from memory once.
  Expr blockSums(const Dim &first, const Dim &blocks, const Dim &length) const {
    Shape both{batch, blocks, 2, length, channels};
    Expr part = x.slice(1, first, blocks * length).reshape({batch, blocks, 1, length, channels});
    Expr shifted = part.broadcast(both) - shift.reshape({batch, 1, 1, 1, channels});
    Expr isSquare = indicesAlong(x.graph(), 2, /*axis=*/0, /*rank=*/3) > 0;
    return (shifted * shifted).where(isSquare, shifted).sum({3});
  }

  /// The mean of a formula over each group, repeated for its channels so that readers need no
  /// division to find it.
  Expr overGroup(ArrayRef<Expr> operands, function_ref<Expr(ArrayRef<Expr>)> formula) const {
    Dim size = floorDiv(channels, groups);
    if (size == 1)
      return formula(operands);
    Shape pairs{batch, groups, groups == 1 ? 1 : size, size};
    auto repeated = llvm::map_to_vector(operands, [&](Expr operand) {
      return operand.reshape({batch, groups, 1, size}).broadcast(pairs);
    });
    Expr means = formula(repeated).reduce(ReduceKind::Mean, {3});
    return means.reshape({batch, 1, groups * pairs[2]}).broadcast({batch, 1, channels});
  }

  Expr x;
  Dim batch, pixels, channels;
  int64_t groups;
  Expr shift;
};

Expr markedAsNorm(Expr x) {
  Value(x).getDefiningOp()->setAttr(kPartOfNorm, x.graph().builder.getUnitAttr());
  return x;
}

Value splitImageNorm(GraphBuilder &graph, LayerNormOp norm) {
  std::optional<Shape> image = ImageSearch().before(norm.getInput());
  image = image ? image : ImageSearch().after(norm);
  std::optional<int64_t> groups = image ? channelGroupsOf(norm, *image) : std::nullopt;
  // The channels of a single pixel are a row already.
  if (!groups || product(ArrayRef(*image).drop_front(2)) == 1)
    return {};
  auto last = int64_t(image->size()) - 1;
  Expr x(graph, graph.moveAxis(graph.reshape(norm.getInput(), *image), 1, last));
  Dim batch = (*image)[0], channels = (*image)[1];
  Expr pixels = x.reshape({batch, product(ArrayRef(*image).drop_front(2)), channels});
  auto [mean, variance] = GroupStatistics(pixels, *groups).meanAndVariance();
  Expr deviation = markedAsNorm(variance + norm.getEpsilon().convertToDouble()).apply<SqrtOp>();

  Shape perChannel(image->size(), 1);
  perChannel.front() = batch;
  perChannel.back() = channels;
  x = markedAsNorm(x - mean.reshape(perChannel)) *
      deviation.apply<ReciprocalOp>().reshape(perChannel);
  Expr result = Expr(graph, graph.moveAxis(x, last, 1)).reshape(shapeOf(norm));
  if (uniformValue(norm.getScale()) != 1)
    result = result * norm.getScale();
  return uniformValue(norm.getBias()) == 0 ? result : result + norm.getBias();
}

struct SplitImageNormsPass : impl::SplitImageNormsPassBase<SplitImageNormsPass> {
  void runOnOperation() override {
    if (!getOperation().getOps<LayerNormOp>().empty())
      applyRules(getOperation(), rule(splitImageNorm));
  }
};

} // namespace
} // namespace tinsmith::cpu
