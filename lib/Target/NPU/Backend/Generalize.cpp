// Lowers a graph at several sizes, and reads the extents' formulas off the results.
#include "Generalize.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/IR/DynamicShapes.h"
#include "tinsmith/Target/NPU/Layers.h"
#include "tinsmith/Target/NPU/Legalize.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

using Sizes = std::map<std::string, int64_t>;

/// A dimension is tried at one of each row, and at its bound. The second row is even, since some
/// rewrites depend on that.
constexpr int64_t kFirstSizes[] = {13, 17, 19, 23, 29, 31},
                  kSecondSizes[] = {22, 26, 34, 38, 46, 58};

std::string adviceFor(func::FuncOp function) {
  std::string flags;
  for (BlockArgument input : function.getArguments())
    if (Shape shape = shapeOf(input); !constantShape(shape))
      flags += sentence(" --shape ", inputName(function, input.getArgNumber()), "=",
                        llvm::join(llvm::map_range(shape, std::mem_fn(&Dim::str)), ","));
  return "; pass" + flags + " with numbers for the names, or ? for those that may stay";
}

Sizes sizesFrom(ArrayRef<int64_t> row, func::FuncOp function) {
  Sizes sizes;
  for (Value input : function.getArguments())
    for (const Dim &extent : shapeOf(input))
      extent.forEachSymbol([&](StringRef name) {
        sizes.try_emplace(declaredName(name).str(), row[sizes.size() % row.size()]);
      });
  return sizes;
}

Dim evaluate(const Dim &dim, const Sizes &sizes) {
  return dim.substitute([&](StringRef name) -> std::optional<Dim> {
    auto found = sizes.find(declaredName(name).str());
    return found == sizes.end() ? std::nullopt : std::optional(Dim(found->second));
  });
}

void fixSizes(Operation *root, const Sizes &sizes) {
  renameDimensions(
      root, [&](const Dim &dim) { return evaluate(dim, sizes); }, /*keepsChecks=*/false);
}

/// The dimensions that say how much is read of a table, such as one of positions, with its length.
Sizes boundsIn(func::FuncOp function) {
  Sizes bounds;
  for (Operation &op : function.front()) {
    if (!isa<SliceOp, GatherOp>(op) || !op.getOperand(0).getDefiningOp<ConstantOp>())
      continue;
    Shape table = shapeOf(op.getOperand(0)), extents = shapeOf(op.getResult(0));
    if (auto gather = dyn_cast<GatherOp>(op)) {
      Value indices = gather.getIndices();
      while (isa_and_present<ReshapeOp, BroadcastOp>(indices.getDefiningOp()))
        indices = indices.getDefiningOp()->getOperand(0);
      auto counter = indices.getDefiningOp<IotaOp>();
      if (!counter)
        continue;
      table = {table[gather.getAxis()]};
      extents = {shapeOf(counter)[counter.getAxis()]};
    }
    for (auto [length, extent] : llvm::zip_equal(table, extents))
      extent.forEachSymbol([&, most = *length.constant()](StringRef name) {
        int64_t &bound = bounds.try_emplace(declaredName(name).str(), most).first->second;
        bound = std::min(bound, most);
      });
  }
  return bounds;
}

/// The graph at some sizes.
struct Probe {
  ops::GraphOp graph() const { return loweredGraphOf(cast<ModuleOp>(module->op)); }

  Sizes sizes;
  std::unique_ptr<KeptCopy> module;
  /// The inputs, and each op's result.
  SmallVector<Value> tensors;
};

class Generalizer {
public:
  Generalizer(const Step &step, function_ref<void(const Step &)> lower)
      : step(step), lower(lower), original(step.module), advice(adviceFor(step.function)),
        bounds(boundsIn(step.function)), first(sizesFrom(kFirstSizes, step.function)),
        second(sizesFrom(kSecondSizes, step.function)) {}

  void run() {
    expect(first.size() <= std::size(kFirstSizes), "the inputs have more than ",
           std::size(kFirstSizes), " dynamic dimensions", advice);
    expectPolynomials();
    Sizes largest = second;
    for (auto &[name, size] : largest)
      if (auto bound = bounds.find(name); bound != bounds.end()) {
        expect(bound->second >= size, "'", name, "' is at most ", bound->second, advice);
        size = bound->second;
      }
    Probe kept = probe(largest), base = probe(first);
    expectAlike(kept, base);
    std::vector<Shape> shapes;
    shapes.reserve(base.tensors.size());
    for (Tensor x : base.tensors)
      shapes.push_back(toShape(x.shape()));
    for (const auto &[name, size] : second) {
      Sizes sizes = first;
      sizes[name] = size;
      Probe other = probe(sizes);
      expectAlike(kept, other);
      for (auto [shape, before, after] : llvm::zip_equal(shapes, base.tensors, other.tensors))
        for (auto [axis, extent] : llvm::enumerate(shape))
          extent = withSymbol(extent, name, Tensor(before).extent(int64_t(axis)),
                              Tensor(after).extent(int64_t(axis)), before);
    }
    annotate(kept, shapes);
    for (Tensor x : kept.tensors)
      if (x.isConstant() && !onlyRepeatsOrIsBounded(x))
        refuseAt(x, "it holds numbers that depend on the sizes");
    ModuleOp(step.module).getBodyRegion().takeBody(kept.module->op->getRegion(0));
  }

private:
  [[noreturn]] void refuseAt(Value x, StringRef reason) const {
    SmallVector<StringRef> nodes = nodeNames(x.getLoc());
    refuse("a .tflite file cannot keep the shapes dynamic",
           nodes.empty() ? "" : sentence(" at '", nodes.back(), "'"), ": ", reason, advice);
  }

  /// A minimum, say, might behave in another way beyond all sizes that are tried.
  void expectPolynomials() {
    OwningOpRef<ModuleOp> copy = cast<ModuleOp>(original.op->clone());
    auto check = [&](const Dim &dim) {
      expect(isPolynomial(withDeclaredNames(dim)),
             "a .tflite file cannot keep the shapes dynamic, since the model has the extent ", dim,
             advice);
      return dim;
    };
    renameDimensions(*copy, check, /*keepsChecks=*/true);
  }

  bool isPolynomial(const Dim &dim) const {
    auto isPlain = [&](const Dim::AtomRef &atom) {
      Dim whole = Dim::fromAtom(atom);
      if (atom->isVariable() ||
          llvm::none_of(first, [&](const auto &size) { return whole.dependsOn(size.first); }))
        return true;
      if (atom->kind == Dim::Atom::Kind::Broadcast)
        return llvm::all_of(atom->operands, [&](const Dim &x) { return isPolynomial(x); });
      // Beyond its bound, the file fails to run.
      return llvm::any_of(bounds, [&](const auto &bound) {
        return whole == min(Dim::symbol(bound.first), bound.second);
      });
    };
    return llvm::all_of(dim.terms(),
                        [&](const Dim::Term &term) { return llvm::all_of(term.factors, isPlain); });
  }

  Probe probe(const Sizes &sizes) {
    ModuleOp module = step.module;
    OwningOpRef<ModuleOp> copy = cast<ModuleOp>(original.op->clone());
    module.getBodyRegion().takeBody(copy->getBodyRegion());
    fixSizes(module, sizes);
    lower({module, graphOf(module), step.run});
    Probe made{sizes, std::make_unique<KeptCopy>(module)};
    ops::GraphOp graph = made.graph();
    llvm::append_range(made.tensors, graph.inputValues());
    for (Operation &op : graph.getBody()->without_terminator())
      made.tensors.push_back(op.getResult(0));
    return made;
  }

  /// The same ops on the same operands. A constant may be the start of that in `largest`.
  void expectAlike(const Probe &largest, const Probe &other) const {
    constexpr StringLiteral kDiffers = "other sizes need other ops";
    IRMapping twins;
    for (auto [x, y] : llvm::zip(largest.tensors, other.tensors)) {
      Tensor large = x, small = y;
      Operation *a = x.getDefiningOp(), *b = y.getDefiningOp();
      twins.map(x, y);
      if (large.rank() != small.rank() || getElementTypeOrSelf(x) != getElementTypeOrSelf(y) ||
          (a && a->getName() != b->getName()))
        refuseAt(x, kDiffers);
      if (large.isConstant()) {
        Array data = large.data();
        if (!haveSameBytes(large.shape() == small.shape() ? data
                                                          : cutOrRepeated(data, small.shape()),
                           small.data()))
          refuseAt(x, "it holds numbers that depend on the sizes");
      } else if (a && (a->getAttrDictionary() != b->getAttrDictionary() ||
                       !llvm::equal(a->getOperands(), b->getOperands(),
                                    [&](Value p, Value q) { return twins.lookup(p) == q; }))) {
        refuseAt(x, kDiffers);
      }
    }
    if (largest.tensors.size() != other.tensors.size())
      refuseAt(largest.tensors.back(), kDiffers);
  }

  /// Takes out of an extent the powers of a symbol by which it grew.
  Dim withSymbol(Dim extent, const std::string &name, int64_t before, int64_t after,
                 Value where) const {
    for (int64_t from = first.at(name), to = second.at(name); before != after;
         before /= from, after /= to) {
      if (before % from != 0 || after % to != 0 || before * after == 0)
        refuseAt(where, "an extent is no product of the inputs' dimensions");
      extent = floorDiv(extent, from) * Dim::symbol(name);
    }
    return extent;
  }

  void annotate(Probe &kept, ArrayRef<Shape> shapes) const {
    MLIRContext *context = kept.graph().getContext();
    SmallVector<Attribute> inputs;
    for (auto [x, shape] : llvm::zip_equal(kept.tensors, shapes)) {
      for (auto [extent, size] : llvm::zip_equal(shape, Tensor(x).shape()))
        if (evaluate(extent, kept.sizes) != size)
          refuseAt(x, "an extent is no product of the inputs' dimensions");
      if (Operation *op = x.getDefiningOp())
        op->setAttr(kExtentsAttr, DimsAttr::get(context, shape));
      else
        inputs.push_back(DimsAttr::get(context, shape));
    }
    kept.graph()->setAttr(kExtentsAttr, ArrayAttr::get(context, inputs));
  }

  /// Otherwise the file would hold too little of it for sizes above those that were tried.
  bool onlyRepeatsOrIsBounded(Tensor constant) const {
    Shape shape = dynamicShapeOf(constant);
    return constantShape(shape) || llvm::all_of(llvm::seq(constant.rank()), [&](int64_t axis) {
             return llvm::all_of(symbolsOf(shape[axis]),
                                 [&](const std::string &x) { return bounds.contains(x); }) ||
                    repeatsAlong(constant, axis);
           });
  }

  const Step &step;
  function_ref<void(const Step &)> lower;
  KeptCopy original;
  std::string advice;
  Sizes bounds, first, second;
};

} // namespace

void fixToSomeSizes(func::FuncOp function) {
  fixSizes(function->getParentOp(), sizesFrom(kFirstSizes, function));
}

void lowerForAllSizes(const Step &step, function_ref<void(const Step &)> lower) {
  Generalizer(step, lower).run();
}

} // namespace tinsmith::npu
