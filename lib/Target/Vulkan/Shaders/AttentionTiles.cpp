// How a shader of attention for many queries is cut into blocks, and what those cost.
#include "AttentionTiles.h"

#include "CooperativeMatrices.h"
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

constexpr int64_t kWidestHead = 128;

std::vector<AttentionTiles> allAttentionTiles(AttentionOp op, const Variant &variant,
                                              bool hasMatrices) {
  std::vector<AttentionTiles> all;
  for (int64_t queries : {8, 16, 32})
    for (int64_t keys : {16, 32, 64, 128})
      if (AttentionTiles tiles(op, queries, keys, hasMatrices); tiles.fits(variant))
        all.push_back(tiles);
  return all;
}

/// Whether a tensor is stored in f16, so that rounding it to that changes nothing.
bool comesFromHalves(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<CastOp>(op) && elementTypeOf(op->getOperand(0)).isF16())
    return true;
  return op && (isView(op) || isa<ConcatOp>(op)) &&
         llvm::all_of(op->getOperands(), comesFromHalves);
}

Specialization describeAttention(const AttentionTiles &tiles, const Count &groups, int64_t keys) {
  // In instructions: of a thread's start and end, of a block, of a staged vector and of a score.
  constexpr float kStartCost = 150, kBlockCost = 80, kStagingCost = 12, kScoreCost = 20;
  constexpr float kBlockWaits = 3;
  constexpr int64_t kOtherRegisters = 40;
  int64_t ownKeys = tiles.keys / kThreadsPerQuery;
  auto ownColumns = int64_t(llvm::divideCeil(tiles.width, kThreadsPerQuery));
  auto blocks = float(llvm::divideCeil(keys, tiles.keys));
  float staged =
      std::ceil(float(tiles.keys * (tiles.depth + tiles.width)) / float(tiles.threads()));
  auto products = float(kLanes * (ownKeys * tiles.depth + tiles.keys * ownColumns));
  // Each product reads a word of shared memory, unless matrices share those.
  float reads = tiles.hasMatrices ? products / kMatrixRate : products + float(2 * tiles.keys);
  float block = kBlockCost + kStagingCost * staged + kScoreCost * float(ownKeys) + reads;
  return {.sharedBytes = uint32_t(tiles.sharedBytes()),
          .registers = uint32_t(kOtherRegisters + kLanes * ownColumns +
                                ownKeys * (tiles.hasMatrices ? 2 : 2 * kLanes)),
          .steps = {{groups, kStartCost + blocks * block, blocks * (reads + kLanes * staged),
                     blocks * kLanes * staged, 2 + blocks * kBlockWaits}}};
}

} // namespace

AttentionTiles::AttentionTiles(AttentionOp op, int64_t queries, int64_t keys, bool hasMatrices)
    : queries(queries), keys(keys), depth(*shapeOf(op.getKey()).back().constant() / kLanes),
      width(*shapeOf(op).back().constant() / kLanes), hasMatrices(hasMatrices) {}

int64_t AttentionTiles::sharedBytes() const {
  if (!hasMatrices)
    return 16 * (queryLength() + keyLength()) + 2 * kLanes * weightLength();
  return 8 * (queryLength() + keyLength() + weightLength()) + 16 * sumLength() + 4 * threads();
}

bool AttentionTiles::fits(const Variant &variant) const {
  if (threads() > variant.mostThreads() || sharedBytes() > variant.sharedBytes())
    return false;
  const std::optional<Matrices> &shape = variant.matrices;
  return !hasMatrices ||
         (shape && queries % shape->rows == 0 && keys % (kLanes * kThreadsPerQuery) == 0 &&
          std::min(shape->columns, shape->depth) >= kAlignedHalves &&
          kLanes * depth % shape->depth == 0 && kLanes * width % shape->columns == 0 &&
          threads() % shape->subgroup == 0);
}

bool fitsOneShader(AttentionOp attention) {
  return elementTypeOf(attention).isF32() &&
         llvm::all_of(ValueRange{attention.getKey(), attention.getValue()}, [](Value tensor) {
           std::optional<int64_t> size = shapeOf(tensor).back().constant();
           return size && *size > 0 && *size <= kWidestHead && *size % kLanes == 0;
         });
}

bool fitsMatrixAttention(AttentionOp op, const Variant &variant) {
  return llvm::all_of(ValueRange{op.getQuery(), op.getKey(), op.getValue()}, comesFromHalves) &&
         !allAttentionTiles(op, variant, /*hasMatrices=*/true).empty();
}

Choices<AttentionTiles> attentionTilesOf(const ShaderBuilder &builder,
                                         const LoweringSpec &lowering) {
  KernelOp kernel = builder.kernel;
  auto op = cast<AttentionOp>(kernel.getAnchor());
  bool hasMatrices = !lowering.instruction.empty();
  Shape shape = shapeOf(op);
  Choices<AttentionTiles> choices(kernel);
  Extent heads = choices.extent(product(ArrayRef(shape).drop_back(2)));
  Extent queries = choices.manyRows(shape.end()[-2]);
  Dim allKeys = shapeOf(op.getKey()).end()[-2];
  int64_t keys = std::max(typicalSize(allKeys, op), allKeys.isConstant() ? 1 : queries.typical);
  std::vector<AttentionTiles> all =
      allAttentionTiles(op, hasMatrices ? builder.variant : kLargeWorkgroups, hasMatrices);
  if (!lowering.tile.empty())
    all = {{op, lowering.tile[0], lowering.tile[1], hasMatrices}};
  for (const AttentionTiles &tiles : all)
    choices.add(tiles, tiles.threads(),
                describeAttention(tiles, countOf({{heads, 1}, {queries, tiles.queries}}), keys));
  choices.keepShortlist(double(heads.typical) * double(queries.typical) * double(keys) * kLanes *
                        double(all.front().depth + all.front().width));
  return choices;
}

} // namespace tinsmith::vulkan
