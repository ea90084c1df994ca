// The pass that keeps weights, and the tensors between kernels, in f16.
#include "Passes.h"
#include "Shaders/Generators.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/Float16Range.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;
using tinsmith::kernels::bufferOf;

namespace tinsmith::vulkan {

#define GEN_PASS_DEF_STOREHALVESPASS
#include "tinsmith/Target/Vulkan/Passes.h.inc"

namespace {

bool exceedsHalves(Value value) {
  std::optional<Array> array = Array::ofConstant(value);
  return array && array->elementType().isF32() && llvm::any_of(array->values<float>(), [](float x) {
           return std::isfinite(x) && std::abs(x) > kLargestFloat16;
         });
}

/// Whether a product or a gather reads a value of a kernel as its weights.
bool isWeight(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isView(user))
      return isWeight(user->getResult(0));
    return use.getOperandNumber() == (isa<GatherOp>(user) ? 0 : 1) &&
           isa<ConvOp, MatMulOp, GatherOp>(user);
  });
}

bool hasUnfitWeights(KernelOp kernel) {
  return llvm::any_of(kernel.getBody()->getArguments(), [&](BlockArgument argument) {
    std::optional<Array> array = Array::ofConstant(kernel.getInputs()[argument.getArgNumber()]);
    return array && array->elementType().isF32() && isWeight(argument) && !fitsFloat16(*array);
  });
}

Array toHalves(const Array &singles) {
  Array halves(singles.shape(), Float16Type::get(singles.type().getContext()));
  llvm::transform(singles.values<float>(), halves.mutableValues<_Float16>().begin(),
                  [](float x) { return _Float16(x); });
  return halves;
}

class Halver {
public:
  explicit Halver(func::FuncOp function)
      : function(function), f16(Float16Type::get(function.getContext())) {}

  void keep(KernelOp kernel) {
    kept.insert(kernel);
    for (Value tensor : llvm::concat<Value>(kernel->getOperands(), kernel->getResults()))
      singles.insert(bufferOf(tensor));
  }

  void run() {
    for (Value output : function.front().getTerminator()->getOperands())
      singles.insert(output);
    for (Operation &op : function.getOps())
      if (isBarrier(&op))
        singles.insert_range(llvm::concat<Value>(op.getOperands(), op.getResults()));
    for (KernelOp kernel : function.getOps<KernelOp>()) {
      if (mayBeHuge(kernel)) {
        huge.insert(bufferOf(kernel));
        singles.insert(bufferOf(kernel));
      }
      // Beside weights that f16 cannot hold, it cannot hold the input or the result either.
      if (hasUnfitWeights(kernel))
        keep(kernel);
    }
    for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
      if (auto kernel = dyn_cast<KernelOp>(op))
        rewrite(kernel);
      if (isa<KernelOp, ConcatOp>(op) && isHalved(op.getResult(0)))
        op.getResult(0).setType(tensorType(shapeOf(op.getResult(0)), f16));
    }
    for (ConstantOp constant : llvm::make_early_inc_range(function.getOps<ConstantOp>()))
      if (constant->use_empty())
        constant.erase();
  }

private:
  bool isHalved(Value tensor) const {
    return elementTypeOf(tensor).isF32() && !singles.contains(bufferOf(tensor));
  }

  bool readsHuge(KernelOp kernel) const {
    return llvm::any_of(kernel.getInputs(),
                        [&](Value x) { return huge.contains(bufferOf(x)) || exceedsHalves(x); }) ||
           llvm::any_of(kernel.getOps<ConstantOp>(), exceedsHalves);
  }

  bool mayBeHuge(KernelOp kernel) const {
    Operation *anchor = kernel.getAnchor();
    auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
    bool accumulates =
        isa_and_present<ScanOp>(anchor) ||
        (reduce && llvm::is_contained({ReduceKind::Sum, ReduceKind::Product}, reduce.getKind()));
    return accumulates || (!isa_and_present<SoftmaxOp, AttentionOp>(anchor) && readsHuge(kernel));
  }

  void rewrite(KernelOp kernel) {
    Block &body = *kernel.getBody();
    OpBuilder builder = OpBuilder::atBlockBegin(&body);
    GraphBuilder graph(builder, builder.getUnknownLoc());
    if (!kept.contains(kernel) && !readsHuge(kernel))
      kernel->setAttr(kMultipliesHalves, builder.getUnitAttr());
    for (auto [operand, argument] : llvm::zip_equal(kernel->getOpOperands(), body.getArguments())) {
      std::optional<Array> weight = Array::ofConstant(operand.get());
      if (weight && weight->elementType().isF32() && !kept.contains(kernel) && isWeight(argument) &&
          !exceedsHalves(operand.get())) {
        Value &halves = weights[operand.get()];
        OpBuilder outside(kernel);
        if (!halves)
          halves = GraphBuilder(outside, operand.get().getLoc()).constant(toHalves(*weight));
        operand.set(halves);
      }
      if (argument.getType() == operand.get().getType())
        continue;
      argument.setType(operand.get().getType());
      Value widened = graph.cast(argument, builder.getF32Type());
      argument.replaceAllUsesExcept(widened, widened.getDefiningOp());
    }
    builder.setInsertionPoint(body.getTerminator());
    if (isHalved(kernel))
      body.getTerminator()->setOperand(0, graph.cast(kernel.getYielded(), f16));
  }

  func::FuncOp function;
  Type f16;
  DenseSet<Operation *> kept;
  DenseSet<Value> singles, huge;
  DenseMap<Value, Value> weights;
};

struct StoreHalvesPass : impl::StoreHalvesPassBase<StoreHalvesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation().isExternal() || getOperation().isPrivate())
      return;
    for (Operation &op : getOperation().getOps())
      if (!isa<KernelOp, ConstantOp, ConcatOp, RequireOp, func::ReturnOp>(op) && !isBarrier(&op)) {
        op.emitOpError("is not what fuse leaves; run fuse before vulkan-store-halves");
        return signalPassFailure();
      }
    Halver halver(getOperation());
    for (const std::string &name : keepF32) {
      auto named = llvm::filter_to_vector(getOperation().getOps<KernelOp>(), [&](KernelOp kernel) {
        return llvm::is_contained(nodeNames(kernel.getLoc()), name);
      });
      if (named.empty()) {
        getOperation().emitError("cannot keep '")
            << name
            << "' in f32, as no kernel has a node of that name; `tinsmith inspect` lists them";
        return signalPassFailure();
      }
      for (KernelOp kernel : named)
        halver.keep(kernel);
    }
    halver.run();
  }
};

} // namespace
} // namespace tinsmith::vulkan
