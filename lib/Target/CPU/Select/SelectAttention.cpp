// Chooses between the two methods for attention, and their tiles.
#include "../Kernels/AttentionRows.h"
#include "Select.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kAttentionTileKeys = 6, kAttentionTilesPerBlock = 20;
/// Speculative decoding checks up to so many tokens at once.
constexpr int64_t kMostDecodeQueries = 8;
/// Reads of keys and of values alternate by blocks. With longer ones, memory is idle in between.
constexpr int64_t kDecodeBlockKeys = 64;

/// How many vectors fit into the registers as a tile of so many rows, with one more for an operand.
int64_t vectorsBeside(int64_t rows, const Target &target, int64_t most) {
  return std::clamp<int64_t>((target.vectorRegisters - 1) / (rows + 1), 1, most);
}

/// The size of the fewest equal pieces of at most `most`.
int64_t evenPiece(int64_t whole, int64_t most) {
  return llvm::divideCeil(whole, llvm::divideCeil(whole, most));
}

} // namespace

Selection selectAttention(const Accesses &accesses, const Target &target) {
  auto op = cast<AttentionOp>(accesses.kernel.getAnchor());
  auto isF32 = [](const Instruction &x) { return x.lhs == NumberKind::F32 && !x.takesLane; };
  StringRef instruction = bestInstruction(target, isF32)->name;
  int64_t lanes = target.floatLanes();
  int64_t columnVectors = llvm::divideCeil(*shapeOf(op).back().constant(), lanes);
  LoweringSpec prefill{
      .method = LoweringMethod::Attention,
      .instruction = instruction,
      .tile = {kAttentionTileKeys, lanes * vectorsBeside(kAttentionTileKeys, target, 4),
               lanes * evenPiece(columnVectors, vectorsBeside(kAttentionResultRows, target, 4))},
      .block = kAttentionTileKeys * kAttentionTilesPerBlock};
  Dim queries = shapeOf(op).end()[-2];
  if (provablyBelow(kMostDecodeQueries, queries) || !hasDenseRows(accesses, op.getKey()) ||
      !hasDenseRows(accesses, op.getValue()))
    return {prefill};

  int64_t rows = evenPiece(AttentionRows::groupOf(op), vectorsBeside(kDecodeTileKeys, target, 6));
  int64_t vectors = evenPiece(columnVectors, vectorsBeside(rows, target, 8));
  LoweringSpec decode{.method = LoweringMethod::DecodeAttention,
                      .instruction = instruction,
                      .tile = {rows, lanes * vectors},
                      .block = kDecodeBlockKeys};
  if (provablyAtMost(queries, kMostDecodeQueries))
    return {decode};
  return {prefill, Selection::Version{queries, kMostDecodeQueries, decode}};
}

} // namespace tinsmith::cpu
