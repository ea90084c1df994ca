// What a shader needs of its kernel and of its lowering. One that passes computes the right result.
#include "tinsmith/Conversion/Kernels/Constraints.h"

#include "../Shaders/AttentionTiles.h"
#include "../Shaders/BlockTiles.h"
#include "../Shaders/Winograd.h"
#include "Select.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// Nearly every device can bind this many buffers.
constexpr size_t kMostRegions = 24;
/// A shader may have to apply all updates of a scatter one after another.
constexpr int64_t kMostSearchOperations = int64_t{1} << 32, kMostUpdates = 1 << 15;
/// One for each vector of the widest head.
constexpr int64_t kFewestDecodeThreads = 32;
constexpr int64_t kMostWindowPixels = 16;

void expectThreads(ArrayRef<int64_t> workgroup, const Variant &variant) {
  int64_t threads = llvm::product_of(workgroup);
  expect(llvm::isPowerOf2_64(threads) && threads <= variant.mostThreads(),
         "a workgroup's threads must be a power of two, up to ", variant.mostThreads());
}

void checkTile(const GemmForm &form, const LoweringSpec &spec, const Variant &variant) {
  expectFields(spec, {"instruction", "tile", "workgroup"});
  expectLength("tile", spec.tile, "[rows, columns, depth]");
  expectLength("workgroup", spec.workgroup, "[down, across, slices]");
  std::optional<Tiling> tile = Tiling::of(spec, form);
  expect(tile && tile->isPossible() && tile->threads() <= variant.mostThreads() &&
             tile->sharedBytes() <= variant.sharedBytes(),
         "a tile is up to ", kMostAccumulators, " accumulators of ", form.rows(), " by ",
         kLanes * form.vectors(),
         ", and all sizes but its rows are powers of two, such that a "
         "thread brings at most 8 vectors of each operand for a round, within ",
         variant.mostThreads(), " threads and ", variant.sharedBytes(), " bytes of shared memory");
}

void checkGemm(Operation *anchor, const LoweringSpec &spec, const Variant &variant) {
  expect(fitsGemmShader(anchor), "the operands must be f32 or int8, with channels last");
  Contraction problem = *Contraction::of(anchor);
  SmallVector<StringRef> instructions = instructionsFor(problem, variant);
  expect(
      llvm::is_contained(instructions, spec.instruction),
      "on this variant, the instructions for these operands are: ", llvm::join(instructions, ", "));
  if (!spec.tile.empty() || !spec.workgroup.empty()) {
    Accesses accesses(anchor->getParentOfType<KernelOp>());
    return checkTile(GemmForm::of(accesses, problem, spec.instruction, variant), spec, variant);
  }
  expectFields(spec, {"instruction"}, {"block", "output_tile"});
  expect(spec.instruction != kCooperativeMatrix || hasTilings(*variant.matrices),
         "no tile of these matrices fits every device, so it needs a tile and a workgroup");
  expect(spec.outputTile == 0 || (spec.outputTile == kWinogradOutputTile &&
                                  spec.instruction == kFma && fitsWinograd(problem)),
         "Winograd's method has an output tile of 2, and is for fma on 3x3 convolutions "
         "with constant weights and 16 channels or more");
}

void checkAttention(AttentionOp op, const LoweringSpec &spec, const Variant &variant) {
  expectFields(spec, {}, {"instruction", "tile"});
  expect(fitsOneShader(op), "the heads must be f32, and a multiple of 4 up to 128 wide");
  bool hasMatrices = !spec.instruction.empty();
  expect(!hasMatrices ||
             (spec.instruction == kCooperativeMatrix && fitsMatrixAttention(op, variant)),
         "its only instruction is cooperative_matrix, for operands that are stored in f16, and "
         "heads of whole matrices");
  if (spec.tile.empty())
    return;
  expectLength("tile", spec.tile, "[queries, keys]");
  expectThreads({spec.tile[0], kThreadsPerQuery}, variant);
  AttentionTiles tiles(op, spec.tile[0], spec.tile[1], hasMatrices);
  expect(tiles.keys % kThreadsPerQuery == 0 && tiles.keys <= kMostBlockKeys,
         "the keys must be a multiple of ", kThreadsPerQuery, ", up to ", kMostBlockKeys);
  expect(tiles.sharedBytes() <= variant.sharedBytes(), "the tile needs ", tiles.sharedBytes(),
         " bytes of shared memory, but the variant has ", variant.sharedBytes());
  expect(tiles.fits(variant), "the tile must be whole matrices, with a multiple of 32 keys");
}

void checkBlockGemm(BlockMatMulOp op, const LoweringSpec &spec, const Variant &variant) {
  expect(spec.instruction == kBlockFma || (spec.instruction == kBlockDot && variant.dotProducts),
         "the instruction is ", kBlockFma, ", or with dot products ", kBlockDot);
  expect(isa<BlockArgument>(op.getWeights()), "the weights must be an operand of the kernel");
  if (spec.tile.empty() && spec.workgroup.empty())
    return expectFields(spec, {"instruction"}, {"block"});
  expectFields(spec, {"instruction", "tile", "workgroup"});
  expectLength("tile", spec.tile, "[rows, blocks]");
  expectLength("workgroup", spec.workgroup, "[down, across, slices]");
  auto isModest = [&](int64_t x) { return x <= variant.sharedBytes(); };
  BlockTiles tiles = BlockTiles::of(op, spec);
  expect(tiles.rows <= kMostBlockRows && isModest(tiles.blocks) &&
             llvm::all_of(spec.workgroup, isModest) && tiles.threads() <= variant.mostThreads() &&
             tiles.sharedBytes() <= variant.sharedBytes(),
         "a thread has at most ", kMostBlockRows, " rows, and a workgroup ", variant.mostThreads(),
         " threads and ", variant.sharedBytes(), " bytes of shared memory");
}

void checkLowering(Operation *anchor, const LoweringSpec &spec, const Variant &variant) {
  switch (spec.method) {
  case LoweringMethod::Generic:
  case LoweringMethod::Scan:
  case LoweringMethod::Sort:
  case LoweringMethod::Scatter:
    return expectFields(spec, {});
  case LoweringMethod::Gemm:
    return checkGemm(anchor, spec, variant);
  case LoweringMethod::Attention:
    return checkAttention(cast<AttentionOp>(anchor), spec, variant);
  case LoweringMethod::DecodeAttention:
    expectFields(spec, {}, {"workgroup"});
    expect(fitsOneShader(cast<AttentionOp>(anchor)),
           "the heads must be f32, and a multiple of 4 up to 128 wide");
    if (spec.workgroup.empty())
      return;
    expectLength("workgroup", spec.workgroup, "[threads]");
    expect(spec.workgroup[0] >= kFewestDecodeThreads, "a workgroup has at least ",
           kFewestDecodeThreads, " threads");
    return expectThreads(spec.workgroup, variant);
  case LoweringMethod::BlockGemm:
    return checkBlockGemm(cast<BlockMatMulOp>(anchor), spec, variant);
  case LoweringMethod::Window:
    expectFields(spec, {}, {"instruction", "tile"});
    expect(fitsDepthwiseShader(anchor),
           "it is for depthwise convolutions of up to 7 taps along a row");
    expect(spec.instruction.empty() || (spec.instruction == kSignedDot && variant.dotProducts &&
                                        depthwiseTakesDots(cast<ConvOp>(anchor))),
           "its only instruction is ", kSignedDot,
           ", with dot products and symmetric int8 weights");
    if (spec.tile.empty())
      return;
    expectLength("tile", spec.tile, "[pixels]");
    return expect(spec.tile[0] <= kMostWindowPixels, "a tile has at most ", kMostWindowPixels,
                  " pixels");
  case LoweringMethod::Normalization:
    expectFields(spec, {}, {"workgroup"});
    if (!spec.workgroup.empty())
      expectLength("workgroup", spec.workgroup, "[threads]");
    return expectThreads(spec.workgroup, variant);
  case LoweringMethod::Reduction:
    expectFields(spec, {}, {"workgroup"});
    expect(rankOf(anchor->getResult(0)) > 0, "a scalar has nothing to reduce");
    if (spec.workgroup.empty())
      return;
    expectLength("workgroup", spec.workgroup, "[results, threads for each]");
    expect(isa<ReduceOp>(anchor) || spec.workgroup[0] == 1, "a workgroup finds one index");
    expect(spec.workgroup[0] == 1 || shapeOf(anchor->getResult(0)).back() != 1,
           "where the last axis is reduced, a workgroup has one result");
    return expectThreads(spec.workgroup, variant);
  default:
    refuse("Vulkan has no such method");
  }
}

} // namespace

std::string whyNoShader(KernelOp kernel) {
  if (suitsAnchor(LoweringMethod::Trees, kernel.getAnchor()))
    return "shaders cannot walk decision trees";
  auto scatter = dyn_cast_if_present<ScatterOp>(kernel.getAnchor());
  // The CPU too takes longer for more rows.
  Shape rows = isa_and_present<ArgSortOp>(kernel.getAnchor())
                   ? shapeOf(kernel.getAnchor()->getOperand(0))
                   : Shape{1};
  rows.pop_back();
  int64_t rowCount = std::max<int64_t>(typicalSize(product(rows), kernel), 1);
  if (typicalSize(searchOperationsOf(kernel), kernel) / rowCount > kMostSearchOperations ||
      (scatter && typicalSize(shapeOf(scatter.getIndices())[0], kernel) > kMostUpdates))
    return "it sorts or scatters so much that the CPU is faster";
  if (kernel.getNumOperands() + 1 > kMostRegions)
    return llvm::formatv("it reads {0} tensors, and a shader can bind {1}", kernel.getNumOperands(),
                         kMostRegions - 1);
  for (const Dim &count : elementCounts(kernel))
    if (provablyBelow(kMostShaderElements, count))
      return kTooLargeForShaders.str();
  return {};
}

LogicalResult verifyLowering(KernelOp kernel, const Variant &variant) {
  if (std::string reason = whyNoShader(kernel); !reason.empty())
    return kernel.emitOpError("can have no shader, as ") << reason;
  if (kernel.getChained())
    return kernel.emitOpError("cannot be chained on a GPU");
  return verifyLowerings(
      kernel, [&](const LoweringSpec &spec) { checkLowering(kernel.getAnchor(), spec, variant); });
}

} // namespace tinsmith::vulkan
