// The pass that unrolls loops, and computes both sides of branches.
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Target/NPU/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_FLATTENCONTROLPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

constexpr int64_t kMostUnrolledOps = 1 << 16;
/// Each call is computed whether it counts or not.
constexpr int64_t kMostGuardedCalls = 256;

using Values = SmallVector<Value>;
using Extents = std::map<std::string, Dim, std::less<>>;

/// The control op cannot be flattened, and stays.
struct NotFlat : std::exception {};
/// A run that gets this far is an error.
struct Unreachable : NotFlat {};

void giveUpUnless(bool holds) {
  if (!holds)
    throw NotFlat();
}

Dim substituted(const Dim &dim, const Extents &extents) {
  return dim.substitute([&](StringRef name) {
    auto found = extents.find(name);
    return found == extents.end() ? std::nullopt : std::optional(found->second);
  });
}

/// Gives those of `names` that are extents of `declared` the values that they have in `actual`.
void learnExtents(Extents &extents, ArrayRef<Dim> names, ValueRange declared, ValueRange actual) {
  for (auto [general, known] : llvm::zip(declared, actual))
    for (auto [name, extent] : llvm::zip_equal(shapeOf(general), shapeOf(known)))
      if (llvm::is_contained(names, name))
        extents[name.asSymbol()->str()] = extent;
}

class Flattener {
public:
  explicit Flattener(OpBuilder &builder) : builder(builder) {}

  /// `active` is a flag that says whether the op would run, or null for true.
  Values flatten(Operation *op, ValueRange operands, Extents &extents, Value active) {
    giveUpUnless(isa<IfOp, LoopOp>(op));
    GraphBuilder graph(builder, op->getLoc());
    Values results = isa<IfOp>(op) ? choose(graph, cast<IfOp>(op), operands, extents, active)
                                   : unroll(graph, cast<LoopOp>(op), operands, extents, active);
    learnExtents(extents, op->getAttrOfType<DimsAttr>("defines").getDims(), op->getResults(),
                 results);
    return results;
  }

private:
  static std::optional<bool> truthOf(Value flag) {
    std::optional<Array> known = isConstant(flag) ? evaluateCheaply(flag) : std::nullopt;
    return known ? std::optional(known->getInteger(0) != 0) : std::nullopt;
  }

  static Value both(GraphBuilder &graph, Value active, Value flag) {
    flag = graph.reshape(flag, {});
    return active ? graph.binary<AndOp>(active, flag) : flag;
  }

  static Values select(GraphBuilder &graph, Value flag, ValueRange onTrue, ValueRange onFalse) {
    Values results;
    for (auto [x, y] : llvm::zip_equal(onTrue, onFalse)) {
      giveUpUnless(x.getType() == y.getType());
      results.push_back(x == y ? x : graph.select(graph.reshape(flag, {}), x, y));
    }
    return results;
  }

  Values call(func::FuncOp callee, ValueRange arguments, Extents extents, Value active) {
    IRMapping made;
    made.map(callee.getArguments(), arguments);
    auto mapped = [&](Operation &op) {
      return llvm::map_to_vector(op.getOperands(), [&](Value x) { return made.lookup(x); });
    };
    for (Operation &op : callee.front().without_terminator()) {
      giveUpUnless(++opCount <= kMostUnrolledOps);
      if (isControl(&op)) {
        made.map(op.getResults(), flatten(&op, mapped(op), extents, active));
      } else if (auto require = dyn_cast<RequireOp>(op)) {
        if (RequireOp::decide(require.getRelation(), substituted(require.getSides()[0], extents),
                              substituted(require.getSides()[1], extents)) == false)
          throw Unreachable();
      } else {
        Operation *copy = builder.clone(op, made);
        replaceDimensionsOf(copy, [&](const Dim &dim) { return substituted(dim, extents); });
        if (active && isa<GatherOp, GatherElementsOp, ScatterOp>(copy))
          guardIndices(copy, active);
      }
    }
    return mapped(callee.front().back());
  }

  /// Where the op would not have run, an index may be out of range.
  static void guardIndices(Operation *op, Value active) {
    OpBuilder before(op);
    GraphBuilder graph(before, op->getLoc());
    if (!isConstant(op->getOperand(1)))
      op->setOperand(1, Expr(graph, op->getOperand(1)).where(active, 0));
  }

  Values choose(GraphBuilder &graph, IfOp op, ValueRange operands, const Extents &extents,
                Value active) {
    Value flag = operands.front();
    auto side = [&](bool truth, Value runs) {
      return call(calleesOf(op)[!truth], operands.drop_front(), extents, runs);
    };
    if (std::optional<bool> truth = truthOf(flag))
      return side(*truth, active);
    Values onTrue = side(true, both(graph, active, flag));
    return select(graph, flag, onTrue, side(false, both(graph, active, graph.unary<NotOp>(flag))));
  }

  Values unroll(GraphBuilder &graph, LoopOp op, ValueRange operands, Extents extents,
                Value active) {
    std::optional<int64_t> limit = substituted(op.getLimit().front(), extents).constant();
    giveUpUnless(limit.has_value());
    func::FuncOp body = calleesOf(op).front();
    size_t carried = op.getCarried();
    Values state(operands);
    SmallVector<Values> rows(op.getNumResults() - carried);
    for (int64_t index = 0, guarded = 0; index < *limit; ++index) {
      std::optional<bool> proceeds = op.getConditional() ? truthOf(state.front()) : true;
      if (proceeds == false)
        break;
      giveUpUnless(proceeds || (rows.empty() && ++guarded <= kMostGuardedCalls));
      ArrayRef<Value> before = ArrayRef(state).take_front(carried);
      extents[op.getLocals().front().asSymbol()->str()] = index;
      learnExtents(extents, op.getLocals(), body.getArguments(), before);
      Values results;
      try {
        results = call(body, state, extents, proceeds ? active : both(graph, active, state[0]));
      } catch (const Unreachable &) {
        giveUpUnless(!proceeds);
        break;
      }
      for (auto [list, row] : llvm::zip_equal(rows, ArrayRef(results).drop_front(carried))) {
        giveUpUnless(list.empty() ||
                     ArrayRef<Dim>(shapeOf(list[0])).drop_front() == ArrayRef<Dim>(shapeOf(row)));
        Shape shape = shapeOf(row);
        shape.insert(shape.begin(), 1);
        list.push_back(graph.reshape(row, shape));
      }
      results.truncate(carried);
      if (!proceeds)
        results = select(graph, state.front(), results, before);
      // A counter stays a constant, however many calls there are.
      llvm::transform(results, state.begin(), [&](Value x) {
        std::optional<Array> known = isConstant(x) ? evaluateCheaply(x) : std::nullopt;
        return known ? graph.constant(*known) : x;
      });
    }
    state.truncate(carried);
    for (const Values &list : rows) {
      giveUpUnless(!list.empty());
      state.push_back(graph.concat(list, 0));
    }
    return state;
  }

  OpBuilder &builder;
  int64_t opCount = 0;
};

void flattenIfPossible(Operation *op) {
  Block scratch;
  OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  Extents extents;
  Values results;
  try {
    results = Flattener(builder).flatten(op, op->getOperands(), extents, /*active=*/nullptr);
  } catch (const NotFlat &) {
    return;
  }
  Operation *function = op->getParentOp();
  op->getBlock()->getOperations().splice(op->getIterator(), scratch.getOperations());
  op->replaceAllUsesWith(results);
  op->erase();
  if (!extents.empty())
    renameDimensions(
        function, [&](const Dim &dim) { return substituted(dim, extents); }, /*keepsChecks=*/false);
}

struct FlattenControlPass : impl::FlattenControlPassBase<FlattenControlPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic())
        for (Operation *op : llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                                                    llvm::IsaPred<IfOp, LoopOp>))
          flattenIfPossible(op);
    removeDeadFunctions(getOperation());
  }
};

} // namespace
} // namespace tinsmith::npu
