// Marks the states that a run changes in place, or leaves as they are.
#include "StateFlow.h"

#include "tinsmith/Conversion/Kernels/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_PLACESTATESPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

/// The branches then write the other results too, such as a decoder's logits, without a copy.
void passOnResults(Operation *choice) {
  for (Value result : choice->getResults())
    if (result.hasOneUse() && isa<func::ReturnOp>(*result.user_begin()))
      setPassedOn(*result.use_begin());
}

struct PlaceStatesPass : impl::PlaceStatesPassBase<PlaceStatesPass> {
  void runOnOperation() override {
    DenseSet<Operation *> inPlace;
    for (const StateFlow &flow : traceStates(getOperation())) {
      if (mayStandAlone(flow.steps.front().function()))
        continue;
      bool hasRoom = flow.canHaveRoom();
      if (hasRoom)
        flow.setAttribute(kRoomAxisAttr,
                          Builder(&getContext()).getI64IntegerAttr(*flow.updatedAxis()));
      if (flow.getsLonger())
        flow.setAttribute(kLengthAxisAttr,
                          Builder(&getContext()).getI64IntegerAttr(*flow.updatedAxis()));
      for (const StateStep &step : flow.steps) {
        if (step.kind == StateStep::Kind::Branch)
          passOnResults(step.op());
        else if (step.kind == StateStep::Kind::Keep)
          setPassedOn(*step.output);
        else if (step.kind == StateStep::Kind::Update && hasRoom)
          inPlace.insert(step.op());
      }
    }
    llvm::for_each(inPlace, setGrowsInPlace);
    expandCacheUpdates(getOperation(), inPlace);
  }
};

} // namespace
} // namespace tinsmith::kernels
