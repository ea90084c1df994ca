// Dimensions that count the true elements of a mask, and the ops that can have further rows.
#include "Counts.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Layers.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

void fixDimension(func::FuncOp function, StringRef name, int64_t value) {
  renameDimensions(
      function, [&](const Dim &dim) { return dim.substitute(name, value); }, /*keepsChecks=*/false);
}

namespace {

/// Tensors have the count, or the least of it and a number, along one axis: their rows.
class Count {
public:
  explicit Count(MeasureOp measure)
      : measure(measure), function(measure->getParentOfType<func::FuncOp>()),
        name(measure.getDefines().front().asSymbol()->str()), size(Dim::symbol(name)) {
    if (measure.getDefines().size() == 1)
      findSource();
  }

  int64_t neededRows() const {
    if (!positions || !llvm::all_of(users(), [&](Operation *op) { return isBoundable(op); }))
      return kAnyCount;
    int64_t most = 0;
    for (Operation &op : function.front())
      for (OpOperand &use : op.getOpOperands()) {
        bool readsAll = op.getNumResults() != 1 || !counts(op.getResult(0)) ||
                        (isa<ArgSortOp, GatherOp, GatherElementsOp>(op) &&
                         use.getOperandNumber() == 0 && !keepsOrderOfRows(&op));
        if (int64_t axis = axisOf(use.get()); axis >= 0 && readsAll && !source.contains(&op))
          most = std::max(most, limitOf(shapeOf(use.get())[axis]));
      }
    return most;
  }

  std::optional<int64_t> largest() const {
    return positions ? shapeOf(positions)[0].constant() : std::nullopt;
  }

  bool counts(Value tensor) const { return axisOf(tensor) >= 0; }

  bool bound() {
    SmallVector<Operation *> all = users();
    std::optional<int64_t> most = largest();
    if (!most || !llvm::all_of(all, [&](Operation *op) { return isBoundable(op); }))
      return false;
    if (llvm::none_of(function.front().getTerminator()->getOperands(),
                      [&](Value x) { return counts(x); }) &&
        llvm::all_of(all, [&](Operation *op) { return ignoresGaps(op); }))
      mask = flags();
    if (SuppressOp taken = countedSuppression(); mask || (taken && shapeOf(taken)[0] == 1))
      leaveRowsInPlace();
    else if (taken)
      joinRowsOf(taken);
    for (Operation *op : all) {
      if (isa<GatherOp, GatherElementsOp>(op) && counts(op->getOperand(1)) && !mask)
        fillRest(op->getOpOperand(1), 0);
      else if (std::optional<double> fill = neutralFillFor(op))
        fillRest(op->getOpOperand(isa<SuppressOp>(op)), *fill);
    }
    countOutputs();
    measure.erase();
    fixDimension(function, name, *most);
    removeDeadOps(function.front(), /*keepsChecks=*/false);
    return true;
  }

private:
  static constexpr int64_t kNone = -1, kMixed = -2;

  /// The scatter of positions, whose last row takes those that are false, and the slice after it.
  void findSource() {
    for (ScatterOp scatter : function.getOps<ScatterOp>()) {
      auto rows = scatter.getIndices().getDefiningOp<SelectOp>();
      auto slice = scatter->hasOneUse() ? dyn_cast<SliceOp>(*scatter->user_begin()) : nullptr;
      if (shapeOf(scatter)[0] != size + 1 || !rows || !rows->hasOneUse() || !slice ||
          uniformValue(scatter.getInput()) != 0)
        continue;
      positions = rows;
      picked = slice;
      source.insert_range(ArrayRef<Operation *>{measure, scatter, slice});
      for (Value x : {Value(scatter.getInput()), Value(rows.getOnFalse())})
        for (Operation *op; x && x.hasOneUse() && (op = x.getDefiningOp());
             x = op->getNumOperands() > 0 ? op->getOperand(0) : nullptr)
          source.insert(op);
      return;
    }
  }

  SmallVector<Operation *> users() const {
    return llvm::filter_to_vector(
        llvm::make_pointer_range(function.front().without_terminator()), [&](Operation *op) {
          return !source.contains(op) && !isa<RequireOp>(op) &&
                 (usedSymbols(op).contains(name) ||
                  llvm::any_of(op->getOperands(), [&](Value x) { return axisOf(x) != kNone; }));
        });
  }

  int64_t limitOf(const Dim &extent) const {
    return extent.substitute(name, kAnyCount).constant().value_or(0);
  }

  int64_t axisOf(Value tensor) const {
    int64_t found = kNone;
    for (auto [axis, extent] : llvm::enumerate(shapeOf(tensor)))
      if (extent.dependsOn(name)) {
        bool isRows = extent == size || extent == min(size, limitOf(extent));
        found = found == kNone && isRows ? int64_t(axis) : kMixed;
      }
    return found;
  }

  /// Of a sort or a gather.
  bool keepsOrderOfRows(Operation *op) const {
    auto axis = op->getAttrOfType<IntegerAttr>("axis");
    return (axis ? axis.getInt() : rankOf(op->getOperand(0)) - 1) != axisOf(op->getOperand(0));
  }

  /// For an op that reads across the rows: what further rows must hold so that they do not matter.
  std::optional<double> neutralFillFor(Operation *op) const {
    int64_t axis = op->getNumOperands() > 0 ? axisOf(op->getOperand(0)) : kNone;
    if (axis < 0)
      return std::nullopt;
    if (auto pad = dyn_cast<PadOp>(op);
        pad && !counts(pad) && pad.getLow()[axis] == 0 && constantShape(shapeOf(pad)))
      return uniformValue(pad.getFill());
    if (!isFloat(op->getOperand(0)))
      return std::nullopt;
    if (auto suppress = dyn_cast<SuppressOp>(op); suppress && axis == 1 && !suppress.getLooped())
      return -HUGE_VAL;
    if (auto sort = dyn_cast<ArgSortOp>(op); sort && axis == rankOf(sort) - 1)
      return sort.getDescending() ? -HUGE_VAL : HUGE_VAL;
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && !counts(reduce))
      for (auto [kind, fill] : {std::pair(ReduceKind::Max, -HUGE_VAL),
                                {ReduceKind::Min, HUGE_VAL},
                                {ReduceKind::Sum, 0}})
        if (reduce.getKind() == kind)
          return fill;
    return std::nullopt;
  }

  /// Whether further rows would change nothing in those that count.
  bool isBoundable(Operation *op) const {
    if (op->getNumResults() != 1 ||
        llvm::any_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                     [&](Value x) { return axisOf(x) == kMixed; }))
      return false;
    int64_t to = axisOf(op->getResult(0));
    int64_t from = op->getNumOperands() > 0 ? axisOf(op->getOperand(0)) : kNone;
    // An index that counts is that of a row that counts.
    if (isa<GatherOp, GatherElementsOp>(op) || neutralFillFor(op))
      return true;
    auto before = [](Value x, int64_t axis) {
      return product(ArrayRef<Dim>(shapeOf(x)).take_front(axis));
    };
    return to >= 0 &&
           llvm::TypeSwitch<Operation *, bool>(op)
               .Case<ElementwiseOp, TransposeOp, BroadcastOp, IotaOp>([](auto) { return true; })
               .Case([&](ReshapeOp view) {
                 return from >= 0 && before(view.getInput(), from) == before(view, to);
               })
               .Case([&](SliceOp view) {
                 return from == to && view.getSteps()[to] == 1 && view.getStarts()[to] == 0 &&
                        constantShape(view.getStarts());
               })
               .Case<ConcatOp, SoftmaxOp, ArgReduceOp, ScanOp>(
                   [&](auto one) { return int64_t(one.getAxis()) != to; })
               .Case([&](ReduceOp) { return from == to; })
               .Case<MatMulOp, ConvOp, PoolOp>([&](auto) {
                 return from == to && (isa<MatMulOp>(op) || to == 0) &&
                        llvm::none_of(op->getOperands().drop_front(),
                                      [&](Value x) { return counts(x); });
               })
               .Default(false);
  }

  Value flags() const { return positions.getDefiningOp<SelectOp>().getCondition(); }

  /// Each of its rows has the taken boxes first.
  SuppressOp countedSuppression() const {
    auto test = flags().getDefiningOp<LessEqualOp>();
    auto flat = test ? test.getRhs().getDefiningOp<ReshapeOp>() : nullptr;
    auto taken = flat ? flat.getInput().getDefiningOp<SuppressOp>() : nullptr;
    return taken && uniformValue(test.getLhs()) == 0 ? taken : nullptr;
  }

  /// A position follows from the classes that end before it, which is far less work than a scatter.
  void joinRowsOf(SuppressOp taken) {
    OpBuilder builder(picked);
    GraphBuilder graph(builder, measure.getLoc());
    Dim classes = shapeOf(taken)[0], width = shapeOf(taken)[1];
    // The minima tell the analysis of ranges that all fits int32.
    auto most = double(*width.constant());
    Expr filled = Expr(graph, flags()).asIndex().reshape({classes, width}).sum(1).min(most);
    Expr ends = (filled.sumBefore(0) + filled).reshape({1, classes});
    Expr rows = indicesAlong(graph, classes * width, 0, 2);
    Expr gaps = (filled.like(most) - filled).reshape({1, classes});
    Expr places = rows + ((ends <= rows).asIndex() * gaps).sum(1);
    places = places.min(double(*largest() - 1)).max(0.0);
    picked.getResult().replaceAllUsesWith(graph.sliceAxis(places, 0, 0, size));
  }

  /// Whether it would do the same if the rows that count were not moved together.
  bool ignoresGaps(Operation *op) const {
    Value result = op->getResult(0);
    if (isa<SuppressOp>(op))
      return onlyFindsRows(result);
    if (auto gather = dyn_cast<GatherOp>(op);
        gather && axisOf(gather.getInput()) == int64_t(gather.getAxis()))
      return comesFromSuppression(gather.getIndices());
    if (!counts(result))
      return isa<ReduceOp>(op);
    return !isa<IotaOp, ArgSortOp, GatherElementsOp>(op) && shapeOf(result)[axisOf(result)] == size;
  }

  static bool passesOnIndices(Operation *op) { return isView(op) || isa<GatherOp>(op); }

  bool comesFromSuppression(Value indices) const {
    Operation *op = indices.getDefiningOp();
    while (op && passesOnIndices(op))
      op = op->getOperand(0).getDefiningOp();
    return isa_and_present<SuppressOp>(op) && counts(op->getOperand(0));
  }

  /// Whether the numbers of rows serve for nothing else than to gather those.
  bool onlyFindsRows(Value indices) const {
    return llvm::all_of(indices.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (use.getOperandNumber() == 0)
        return passesOnIndices(user) && onlyFindsRows(user->getResult(0));
      auto gather = dyn_cast<GatherOp>(user);
      return gather ? axisOf(gather.getInput()) == int64_t(gather.getAxis())
                    : isa<LessEqualOp>(user) && uniformValue(user->getOperand(0)) == 0;
    });
  }

  /// Moving thousands of a detector's candidates would cost more than all that follows.
  void leaveRowsInPlace() {
    OpBuilder builder(picked);
    GraphBuilder graph(builder, measure.getLoc());
    picked.getResult().replaceAllUsesWith(indicesAlong(graph, size, 0, rankOf(picked)));
  }

  void fillRest(OpOperand &use, double fill) {
    // The HTP cannot always select from joined columns.
    if (auto concat = use.get().getDefiningOp<ConcatOp>(); concat && concat->hasOneUse()) {
      for (OpOperand &part : concat->getOpOperands())
        fillRest(part, fill);
      return;
    }
    OpBuilder builder(use.getOwner());
    GraphBuilder graph(builder, measure.getLoc());
    int64_t axis = axisOf(use.get());
    Expr rows = indicesAlong(graph, shapeOf(use.get())[axis], axis, rankOf(use.get()));
    Expr isKept =
        mask ? Expr(graph, mask).gather(rows) : rows < graph.reshape(measure.getInput(), {});
    use.set(Expr(graph, use.get()).where(isKept, fill));
  }

  /// Outputs with the same limit share an output that says how many rows count.
  void countOutputs() {
    Operation *end = function.front().getTerminator();
    std::map<int64_t, int64_t> countByLimit;
    for (unsigned output : llvm::seq(end->getNumOperands())) {
      Value x = end->getOperand(output);
      int64_t axis = axisOf(x);
      if (axis < 0)
        continue;
      int64_t limit = limitOf(shapeOf(x)[axis]);
      if (countByLimit.try_emplace(limit, end->getNumOperands()).second)
        addCount(outputName(function, output) + "_count", limit);
      Type element = elementTypeOf(x);
      fillRest(end->getOpOperand(output),
               element.isSignlessInteger() && !element.isInteger(1) ? -1 : 0);
      function.setResultAttr(output, kCountAttr,
                             DenseI64ArrayAttr::get(x.getContext(), {axis, countByLimit[limit]}));
    }
  }

  void addCount(std::string title, int64_t limit) {
    Operation *end = function.front().getTerminator();
    OpBuilder builder(end);
    GraphBuilder graph(builder, measure.getLoc());
    unsigned position = end->getNumOperands();
    Expr count = Expr(graph, measure.getInput()).reshape({1}).as(builder.getI32Type());
    if (limit < *largest())
      count = count.min(double(limit));
    end->insertOperands(position, Value(count));
    while (llvm::any_of(llvm::seq(position),
                        [&](unsigned i) { return outputName(function, i) == title; }))
      title += "_";
    NamedAttribute named(TinDialect::kNameAttr, builder.getStringAttr(title));
    (void)function.insertResult(position, Value(count).getType(), builder.getDictionaryAttr(named));
  }

  MeasureOp measure;
  mutable func::FuncOp function;
  std::string name;
  Dim size;
  Value positions;
  /// The positions of the true elements.
  SliceOp picked;
  /// Set once the rows stay where they are.
  Value mask;
  DenseSet<Operation *> source;
};

} // namespace

int64_t neededRows(MeasureOp count) { return Count(count).neededRows(); }

std::optional<int64_t> mostRows(MeasureOp count, Value tensor) {
  Count found(count);
  return found.counts(tensor) ? found.largest() : std::nullopt;
}

bool boundCount(MeasureOp count) { return Count(count).bound(); }

} // namespace tinsmith::npu
