// Carries a tuning trial's decisions from the kernels to its output.
#include "tinsmith/Target/CPU/Tuning.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

/// Each problem, followed by its candidate.
constexpr StringLiteral kDecisionsAttr = "tin.decisions";

void noteDecisions(Operation *kernel, ArrayRef<Tuning::Decision> decisions) {
  SmallVector<StringRef> texts;
  for (const auto &[problem, candidate] : decisions)
    texts.append({problem, candidate});
  kernel->setAttr(kDecisionsAttr, Builder(kernel).getStrArrayAttr(texts));
}

static void appendDecisions(KernelOp kernel, std::vector<Tuning::Decision> &launch) {
  auto texts = kernel->getAttrOfType<ArrayAttr>(kDecisionsAttr);
  for (size_t i = 0; texts && i + 1 < texts.size(); i += 2) {
    auto problem = dyn_cast<StringAttr>(texts[i]), candidate = dyn_cast<StringAttr>(texts[i + 1]);
    if (problem && candidate)
      launch.emplace_back(problem.str(), candidate.str());
  }
}

static void appendLaunches(func::FuncOp function, std::vector<std::vector<Tuning::Decision>> &all) {
  for (Operation &op : function.getOps()) {
    for (func::FuncOp callee : calleesOf(&op))
      appendLaunches(callee, all);
    if (isa<KernelOp, SubgraphOp, CustomOp>(op) && !isChained(&op))
      all.emplace_back();
    if (auto kernel = dyn_cast<KernelOp>(op); kernel && !kernel.getChained())
      for (KernelOp stage : chainOf(kernel))
        appendDecisions(stage, all.back());
  }
}

std::vector<std::vector<Tuning::Decision>> decisionsOf(ModuleOp module) {
  std::vector<std::vector<Tuning::Decision>> all;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.isPublic())
      appendLaunches(function, all);
  return all;
}

} // namespace tinsmith::cpu
