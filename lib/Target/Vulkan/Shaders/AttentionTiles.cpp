// How a shader of attention for many queries is cut into blocks, and what those cost.
#include "AttentionTiles.h"

#include "CooperativeMatrices.h"
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

constexpr int64_t kWidestHead = 128, kFewestAttentionThreads = 64;

std::vector<AttentionTiles> allAttentionTiles(AttentionOp op, const Variant &variant,
                                              bool hasMatrices) {
  std::vector<AttentionTiles> all;
  for (int64_t queries : {8, 16, 32, 64})
    for (int64_t keys : {16, 32, 64, 128})
      for (AttentionTiles tiles(op, queries, keys, hasMatrices);
           tiles.ownQueries <= (hasMatrices ? 1 : kMostOwnQueries); tiles.ownQueries *= 2)
        if (tiles.threads() >= kFewestAttentionThreads && tiles.fits(variant) &&
            tiles.ownQueries * keys <= kMostOwnScores * kThreadsPerQuery)
          all.push_back(tiles);
  // Wide heads leave no choice.
  auto isLean = [](const AttentionTiles &x) {
    return x.sharedBytes() <= std::min(kSharedBytesOfThread * x.threads(), Variant().sharedBytes());
  };
  if (!hasMatrices && llvm::any_of(all, isLean))
    std::erase_if(
        all, [](const auto &x) { return x.sharedBytes() > kSharedBytesOfThread * x.threads(); });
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
  constexpr int64_t kOtherRegisters = 24;
  int64_t ownKeys = tiles.keys / kThreadsPerQuery;
  int64_t ownColumns = tiles.ownColumns(), ownScores = tiles.ownQueries * ownKeys;
  auto blocks = float(llvm::divideCeil(keys, tiles.keys));
  float staged =
      std::ceil(float(tiles.keys * (tiles.depth + tiles.width)) / float(tiles.threads()));
  auto ofQuery = float(kLanes * (ownKeys * tiles.depth + tiles.keys * ownColumns));
  float products = ofQuery * float(tiles.ownQueries) / (tiles.hasMatrices ? kMatrixRate : 1);
  float reads = tiles.hasMatrices
                    ? products
                    : ofQuery + float(tiles.ownQueries * (kLanes * tiles.depth + tiles.keys));
  float block = kBlockCost * float(tiles.ownQueries) + kStagingCost * staged +
                kScoreCost * float(ownScores) + products + reads / kLanes;
  // A driver starts on all of the reads for four keys at once.
  int64_t registers =
      kOtherRegisters + ownScores + tiles.ownQueries * kLanes * (ownColumns + 2) +
      (tiles.hasMatrices ? ownScores : kLanes * std::max(kLanes * ownColumns, ownKeys));
  return {.sharedBytes = uint32_t(tiles.sharedBytes()),
          .registers = uint32_t(registers),
          .steps = {{groups, kStartCost + blocks * block, blocks * (reads + kLanes * staged),
                     blocks * kLanes * staged, 2 + blocks * kBlockWaits}}};
}

} // namespace

AttentionTiles::AttentionTiles(AttentionOp op, int64_t queries, int64_t keys, bool hasMatrices)
    : queries(queries), keys(keys), depth(*shapeOf(op.getKey()).back().constant() / kLanes),
      width(*shapeOf(op).back().constant() / kLanes), hasMatrices(hasMatrices) {}

int64_t AttentionTiles::sharedBytes() const {
  if (!hasMatrices)
    return 16 * (queryLength() + keyLength()) + 4 * (weightLength() + exchangeLength());
  return 8 * (queryLength() + keyLength() + weightLength()) + 16 * sumLength() +
         4 * exchangeLength();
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

void forEachQueryBlock(Specializer &constants, AttentionOp op, const Dim &blockQueries,
                       function_ref<void(const Shape &, const Dim &)> body) {
  kernels::LoopBuilder &loops = constants.builder.loops;
  Shape heads = shapeOf(op);
  heads.pop_back();
  Dim queries = heads.pop_back_val();
  Shape groups{product(heads), named(loops, ceilDiv(queries, blockQueries))};
  constants.forEachWorkgroup(product(groups), [&](const Dim &group) {
    Shape at = variablesFor(loops, group, groups);
    body(delinearize(at[0], heads), loops.bind(loops.value(at[1] * blockQueries), queries));
  });
}

Value combineParts(ShaderBuilder &builder, Value array, const Dim &row,
                   ShaderBuilder::Combine combine) {
  Value total = builder.get(array, row * kThreadsPerQuery);
  for (int64_t other = 1; other < kThreadsPerQuery; ++other)
    total = combine(total, builder.get(array, row * kThreadsPerQuery + other));
  return total;
}

} // namespace tinsmith::vulkan
