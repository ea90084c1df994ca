// Rounds the weights of four bits, guided by what the samples show of each matmul's input.
#include "Compensation.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {

Compensator::Compensator(const Plan &plan, const llvm::BitVector &excluded) : plan(plan) {
  llvm::EquivalenceClasses<size_t> together;
  DenseMap<Value, size_t> firstReaders;
  for (auto [i, layer] : llvm::enumerate(plan.layers)) {
    together.unionSets(i, plan.weightOwners[i]);
    if (layer.isMatMul())
      together.unionSets(i, firstReaders.try_emplace(layer.input().get(), i).first->second);
    if (plan.fourBitChannels[i] > 0 && !excluded[i])
      owners.push_back(plan.weightOwners[i]);
  }
  for (size_t i = 0; i < plan.layers.size(); ++i)
    pools.push_back(together.getLeaderValue(i));
  std::ranges::sort(owners, {}, [&](size_t owner) { return std::pair(pools[owner], owner); });
  owners.erase(llvm::unique(owners), owners.end());
  for (size_t owner : owners)
    if (const Layer &layer = plan.layers[owner]; layer.isMatMul() && plan.scheme.compensates)
      moments.try_emplace(pools[owner], layer.inputChannels());
}

void Compensator::add(size_t layer, const Array &input) {
  if (auto found = moments.find(pools[layer]); found != moments.end())
    found->second.add(input.values<float>());
}

void Compensator::round(RangeTable &table, const Progress &progress) {
  Guidance guidance;
  for (auto [done, owner] : llvm::enumerate(owners)) {
    progress("Rounding weights", int64_t(done), int64_t(owners.size()));
    if (done == 0 || pools[owner] != pools[owners[done - 1]]) {
      auto found = moments.find(pools[owner]);
      guidance = found == moments.end() ? Guidance() : found->second.finish();
    }
    const std::string &name = plan.layers[owner].name;
    table.rounded[name] = plan.roundToFourBits(owner, guidance);
    if (!guidance.sections.empty())
      table.compensated[name] = table.rounded[name].checksum();
  }
}

} // namespace tinsmith::quantization
