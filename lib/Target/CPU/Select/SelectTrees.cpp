// The lowerings of ensembles of trees.
#include "SelectTrees.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"
#include "tinsmith/Conversion/Refusal.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// Each walk takes a register, of which x86-64 has 16.
constexpr int64_t kTreeWalks = 8, kMostTreeWalks = 32;
/// And each vector of a block's rows takes one.
constexpr int64_t kTreeBlockVectors = 8, kMostTreeBlockVectors = 32;
/// More would leave too few blocks for the threads, and their keys would not stay in the cache.
constexpr int64_t kTreeBlockRows = 64;
/// Fewer rows than this never fill a block well enough.
constexpr int64_t kFewestBlockRows = 8;

} // namespace

LoweringSpec selectTrees(Operation *anchor, const Target &target) {
  LoweringSpec spec{.method = LoweringMethod::Trees, .tile = {kTreeWalks}};
  // Blocks test more splits than a row needs, which only pays in vectors, and need more memory.
  bool suitsBlocks = target.family != Target::Family::CortexM &&
                     (target.family != Target::Family::RiscV || target.has("v"));
  if (suitsBlocks && !provablyBelow(shapeOf(anchor->getResult(0))[0], kFewestBlockRows))
    spec.block = std::min(kTreeBlockRows, kTreeBlockVectors * target.floatLanes());
  return spec;
}

void checkTrees(const LoweringSpec &lowering, const Target &target) {
  kernels::expectFields(lowering, {"tile"}, {"block"});
  kernels::expectLength("tile", lowering.tile, "[walks]");
  int64_t walks = lowering.tile[0], lanes = target.floatLanes();
  expect(walks <= kMostTreeWalks, "there can be at most ", kMostTreeWalks, " walks");
  expect(lowering.block % walks == 0 && lowering.block % lanes == 0 &&
             lowering.block <= kMostTreeBlockVectors * lanes,
         "the block must be a multiple of the walks and of ", lanes, ", and at most ",
         kMostTreeBlockVectors * lanes);
}

} // namespace tinsmith::cpu
