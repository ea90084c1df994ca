// The pass that chooses the layers to compute in strips of rows, so that the workspace is small.
#include "Kernels/Generators.h"
#include "Passes.h"
#include "Strips.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_SPLITSTRIPSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

constexpr int64_t kSmallestGoal = 16 << 10;
/// Each goal is this share of the one before.
constexpr double kStepOfGoals = 0.9;
constexpr double kMostExtraWork = 0.06;
/// Each kernel takes a kilobyte or two of flash.
constexpr int64_t kMostExtraKernels = 24, kMostStrips = 8;
constexpr size_t kMostLayers = 10;

int64_t elementCountOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getNumElements(); }
int64_t byteCountOf(Value tensor) {
  return elementCountOf(tensor) * elementBytes(elementTypeOf(tensor));
}

/// Whether its readers take it in, and so read its operand.
bool isReadThrough(Operation *op) { return op && (isView(op) || isa<WidenOp, DequantizeOp>(op)); }

/// The layers from `first` to `last`, in `count` strips.
struct Split {
  Strips strips;
  /// The sum or mean of the rows that follows, or null.
  ReduceOp reduction;
  size_t first, last;
  int64_t count, peakBytes = 0;
  double extraWork = 0;

  int64_t extraKernels() const { return (count - 1) * int64_t(last - first + 1 - bool(reduction)); }
};

/// Fusion comes later, so this takes the inputs of anchors to be what is stored.
class StripPlanner {
public:
  explicit StripPlanner(func::FuncOp function) {
    variables.insert_range(function.getArguments());
    for (Operation &op : function.front()) {
      if (llvm::none_of(op.getOperands(), [&](Value x) { return variables.contains(x); }))
        continue;
      variables.insert_range(op.getResults());
      if (isAnchor(&op))
        layers.push_back({&op, op.getOperand(0)});
    }
    for (Layer &layer : layers) {
      while (isReadThrough(layer.input.getDefiningOp()))
        layer.input = layer.input.getDefiningOp()->getOperand(0);
      if (layer.input.getDefiningOp() && variables.contains(layer.input))
        lastReaders[layer.input] = lastReaderOf(layer.input);
      totalWork += workOf(layer.op);
    }
  }

  std::vector<Split> plan() {
    int64_t peak = 0;
    for (size_t i = 0; i < layers.size(); ++i)
      peak = std::max(peak, peaks.emplace_back(bytesDuring(i, i, byteCountOf)));
    std::vector<Split> best;
    if (peak <= kSmallestGoal)
      return best;
    for (size_t last = 0; last < layers.size(); ++last)
      for (size_t first = last + 1 - std::min(last + 1, kMostLayers); first <= last; ++first)
        addCandidates(first, last);
    for (int64_t goal = peak; goal > kSmallestGoal;) {
      goal = std::max(int64_t(double(goal) * kStepOfGoals), kSmallestGoal);
      std::optional<std::vector<Split>> found = cover(goal);
      if (!found)
        break;
      best = std::move(*found);
    }
    return best;
  }

private:
  struct Layer {
    Operation *op;
    Value input;
  };

  static Operation *lastReaderOf(Value tensor) {
    Operation *last = tensor.getDefiningOp();
    for (Operation *user : tensor.getUsers())
      if (Operation *end = isReadThrough(user) ? lastReaderOf(user->getResult(0)) : user;
          last->isBeforeInBlock(end))
        last = end;
    return last;
  }

  static double workOf(Operation *op) {
    if (!isa<ConvOp, MatMulOp>(op))
      return double(elementCountOf(op->getOperand(0)));
    ArrayRef<int64_t> weights = cast<ShapedType>(op->getOperand(1).getType()).getShape();
    return double(elementCountOf(op->getResult(0))) *
           double(isa<ConvOp>(op) ? llvm::product_of(weights.drop_front()) : weights.end()[-2]);
  }

  /// Of the stored tensors that are alive at some time from one layer to another.
  int64_t bytesDuring(size_t first, size_t last, function_ref<int64_t(Value)> bytesOf) const {
    int64_t sum = 0;
    for (auto [tensor, reader] : lastReaders)
      if (!reader->isBeforeInBlock(layers[first].op) &&
          (last + 1 == layers.size() ||
           tensor.getDefiningOp()->isBeforeInBlock(layers[last + 1].op)))
        sum += bytesOf(tensor);
    return sum;
  }

  void addCandidates(size_t first, size_t last) {
    auto reduction = dyn_cast<ReduceOp>(layers[last].op);
    Operation *window = layers[last - (reduction && last > first)].op;
    if (!isa<ConvOp, PoolOp>(window) || !windowOf(window).channelsLast ||
        (!reduction && last + 1 == layers.size()))
      return;
    constexpr int64_t kRowAxis = 1;
    if (reduction &&
        (!elementTypeOf(reduction).isF32() || !llvm::is_contained(reduction.getAxes(), kRowAxis) ||
         (reduction.getKind() != ReduceKind::Mean && reduction.getKind() != ReduceKind::Sum)))
      return;
    Value end = reduction ? Value(reduction.getInput()) : layers[last + 1].input;
    // The first layer also takes in what prepares the model's input.
    Operation *before = first > 0 ? layers[first].input.getDefiningOp() : nullptr;
    if (!end.getDefiningOp() || rankOf(end) <= kRowAxis)
      return;
    std::optional<Strips> strips = Strips::upTo(end, kRowAxis, [&](Operation *op) {
      return variables.contains(op->getResult(0)) && !isa<BroadcastOp>(op) &&
             (!before || before->isBeforeInBlock(op));
    });
    auto isInside = [&](size_t i) { return strips->contains(layers[i].op->getResult(0)); };
    if (!strips || !llvm::all_of(llvm::seq(first, last + !reduction), isInside) ||
        llvm::any_of(llvm::seq(first), isInside) || (reduction && !end.hasOneUse()))
      return;
    for (int64_t count = 2; count <= kMostStrips; ++count)
      if (Split split{*strips, reduction, first, last, count}; price(split))
        candidates.push_back(std::move(split));
  }

  bool price(Split &split) const {
    const Strips &strips = split.strips;
    auto isInStrips = [&](Value x) {
      return strips.contains(x) && (x != strips.last || split.reduction);
    };
    int64_t whole = bytesDuring(split.first, split.last,
                                [&](Value x) { return isInStrips(x) ? 0 : byteCountOf(x); });
    for (int64_t number = 0; number < split.count; ++number) {
      std::optional<Strips::Needs> needs = strips.needsOf(number, split.count);
      if (!needs)
        return false;
      auto shareOf = [&](Value x) {
        return double(needs->lookup(x).size()) / double(strips.heightOf(x));
      };
      for (size_t i = split.first; i <= split.last; ++i) {
        split.peakBytes =
            std::max(split.peakBytes,
                     whole + bytesDuring(i, i, [&](Value x) {
                       return isInStrips(x) ? int64_t(shareOf(x) * double(byteCountOf(x))) : 0;
                     }));
        if (Value result = layers[i].op->getResult(0); strips.contains(result))
          split.extraWork += workOf(layers[i].op) * (shareOf(result) - 1.0 / double(split.count));
      }
    }
    return true;
  }

  /// The cheapest splits after which no layer needs more than `goal`, if they are affordable.
  std::optional<std::vector<Split>> cover(int64_t goal) const {
    struct Plan {
      std::vector<const Split *> splits;
      double work = 0;
      int64_t kernels = 0;
    };
    auto cost = [&](const Plan &plan) {
      return plan.work / (kMostExtraWork * totalWork) + double(plan.kernels) / kMostExtraKernels;
    };
    // By the number of layers that they cover.
    std::vector<std::optional<Plan>> plans(layers.size() + 1);
    plans[0].emplace();
    for (size_t last = 0; last < layers.size(); ++last) {
      std::optional<Plan> &best = plans[last + 1];
      if (peaks[last] <= goal)
        best = plans[last];
      for (const Split &split : candidates) {
        if (split.last != last || split.peakBytes > goal || !plans[split.first])
          continue;
        Plan longer = *plans[split.first];
        longer.splits.push_back(&split);
        longer.work += split.extraWork;
        longer.kernels += split.extraKernels();
        if (longer.work <= kMostExtraWork * totalWork && longer.kernels <= kMostExtraKernels &&
            (!best || cost(longer) < cost(*best)))
          best = std::move(longer);
      }
    }
    if (!plans.back())
      return std::nullopt;
    auto chosen = llvm::make_pointee_range(plans.back()->splits);
    return std::vector<Split>(chosen.begin(), chosen.end());
  }

  DenseSet<Value> variables;
  std::vector<Layer> layers;
  llvm::MapVector<Value, Operation *> lastReaders;
  double totalWork = 0;
  std::vector<int64_t> peaks;
  std::vector<Split> candidates;
};

void apply(const Split &split) {
  ReduceOp reduction = split.reduction;
  Value result = reduction ? reduction.getResult() : split.strips.last;
  OpBuilder builder(result.getDefiningOp());
  GraphBuilder graph(builder, result.getLoc());
  SmallVector<Value> parts;
  for (int64_t number = 0; number < split.count; ++number) {
    Value rows = split.strips.build(graph, *split.strips.needsOf(number, split.count));
    graph.location = result.getLoc();
    parts.push_back(reduction ? graph.reduce(ReduceKind::Sum, rows, reduction.getAxes()) : rows);
  }
  if (!reduction)
    return result.replaceAllUsesWith(graph.concat(parts, split.strips.axes.lookup(result)));
  // Additions would be fused into the first strip's sum, whose rows would then wait for the last.
  int64_t axis = reduction.getAxes().front();
  Expr sum = Expr(graph, graph.concat(parts, axis)).sum(axis);
  if (reduction.getKind() == ReduceKind::Mean)
    sum = sum / (elementCountOf(reduction.getInput()) / elementCountOf(result));
  result.replaceAllUsesWith(sum);
}

struct SplitStripsPass : impl::SplitStripsPassBase<SplitStripsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto isStatic = [](Type type) { return cast<ShapedType>(type).hasStaticShape(); };
    if (kernels::isDisabled(function, kernels::Switch::Strips) ||
        !llvm::all_of(function.getArgumentTypes(), isStatic) ||
        !llvm::all_of(function.front(),
                      [&](Operation &op) { return llvm::all_of(op.getResultTypes(), isStatic); }))
      return;
    // Backwards, so that each still reads the tensors that it was planned with.
    std::vector<Split> splits = StripPlanner(function).plan();
    llvm::for_each(llvm::reverse(splits), apply);
    removeDeadOps(function.front(), /*keepsChecks=*/true);
  }
};

} // namespace
} // namespace tinsmith::cpu
