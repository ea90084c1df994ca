// The pass that writes composite ops in terms of primitives.
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "tinsmith/Dialect/Tin/Simplify/Decompositions.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "tinsmith/Dialect/Tin/Simplify/Passes.h.inc"

namespace {

template <typename... Ops>
llvm::MapVector<StringRef, Rule> rulesByName() {
  llvm::MapVector<StringRef, Rule> rules;
  (rules.try_emplace(Ops::getOperationName().split('.').second, rule<Ops>(decompose)), ...);
  return rules;
}

struct Decompose : impl::DecomposePassBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    auto composites = rulesByName<SoftmaxOp, LayerNormOp, RmsNormOp, BatchNormOp, AttentionOp,
                                  TileOp, SpaceToDepthOp, DepthToSpaceOp>();
    for (const std::string &name : keep)
      if (!composites.contains(name)) {
        getOperation().emitError("cannot keep '")
            << name << "'; the composites are: " << llvm::join(composites.keys(), ", ");
        return signalPassFailure();
      }
    composites.remove_if([&](const auto &entry) { return llvm::is_contained(keep, entry.first); });
    applyRules(getOperation(), llvm::to_vector(composites.values()));
  }
};

} // namespace
} // namespace tinsmith::tin
