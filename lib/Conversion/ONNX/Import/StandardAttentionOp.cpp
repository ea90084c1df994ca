// ONNX's own Attention and RotaryEmbedding.
#include "Heads.h"
#include "Operators.h"

#include "onnx/onnx_pb.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

Expr readHeads(Node &n, Input i) {
  int64_t rank = rankOf(n.inputOfRank(kQuery, 3, 4));
  Expr x(n, n.inputOfRank(i, rank, rank));
  StringRef count = i == kQuery ? "q_num_heads" : "kv_num_heads";
  if (rank == 3)
    return splitHeads(n, x, headCount(n, count));
  if (n.getInt(count) != 0)
    n.require(Relation::Equal, x.shape()[1], headCount(n, count), "the heads must fit " + count);
  return x;
}

/// Each head of the keys or values serves a run of the queries' heads.
void requireHeadGroups(Node &n, const Dim &queryHeads, const Dim &keyHeads) {
  if (keyHeads == queryHeads)
    return;
  n.requireAtMost(1, keyHeads, "the keys and values must have a head");
  n.require(Relation::Equal, queryHeads, floorDiv(queryHeads, keyHeads) * keyHeads,
            "the keys' heads must divide the queries'");
}

/// The mask as numbers to add. It has rank 4, and is not broadcast along the first three axes.
Expr readAttentionMask(Node &n, ArrayRef<Dim> scores) {
  Type type = elementTypeOf(n.input(kQuery));
  Expr mask(n, n.inputOfRank(kMask, 0, 4)), never(n, n.scalar(-INFINITY, type));
  Shape shape = mask.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  mask = (mask.type().isInteger(1) ? never.unless(mask, 0) : mask.as(type)).reshape(shape);
  // Since opset 24, the keys beyond a short mask are masked.
  if (n.opset >= 24 && rankOf(n.input(kMask)) > 0) {
    n.requireAtMost(shape[3], scores[3], "the mask must not be longer than the keys");
    mask = {n, n.pad(mask, Shape(4, 0), {0, 0, 0, n.facts.simplify(scores[3] - shape[3])},
                     PadMode::Constant, never)};
  }
  for (auto [extent, whole] : llvm::zip(MutableArrayRef(shape).drop_back(), scores))
    extent = extent == 1 ? 1 : whole;
  shape[3] = scores[3];
  return {n, n.broadcastTo(mask, shape)};
}

/// `past` is the number of keys before the first query's own.
KeyLimits readKeyLimits(Node &n, ArrayRef<Dim> scores, const Dim &past) {
  bool isCausal = n.getInt("is_causal");
  if (!n.hasInput(kKeyCounts))
    return {.isCausal = isCausal, .offset = isCausal ? past : 0};
  Expr counts(n, n.conform(n.input(kKeyCounts), scores[0], "nonpad_kv_seqlen"));
  // In a cache that is updated outside, the queries are the last of the valid keys.
  return isCausal ? KeyLimits{.isCausal = true, .offsets = counts - scores[2]}
                  : KeyLimits{.lengths = counts};
}

/// Which queries see no key; null where each sees one. The data has no say, so that a NaN in it is
/// not hidden.
Value findEmptyRows(Node &n, const Heads &heads, const Scoring &scoring) {
  Shape scores = heads.scoreShape(), perItem{scores[0], 1, 1, 1};
  if (scoring.bias)
    return Expr(n, maskOf(n, heads, scoring)).reduce(ReduceKind::Max, 3).equals(-INFINITY);
  if (Value offsets = scoring.limits.offsets)
    return indicesAlong(n, scores[2], 2, 4) + n.reshape(offsets, perItem) < 0;
  return scoring.limits.lengths ? Expr(n, scoring.limits.lengths).reshape(perItem) <= 0 : Value();
}

} // namespace

// Its function body is not used, since that lacks the specification's errata.
Results importStandardAttention(Node &n) {
  expect(n.hasInput(kPastKey) == n.hasInput(kPastValue),
         "past_key and past_value must be given together");
  expect(!n.hasInput(kPastKey) || !n.hasInput(kKeyCounts),
         "nonpad_kv_seqlen cannot be given with a past");
  Expr query = readHeads(n, kQuery), key = readHeads(n, kKey), value = readHeads(n, kValue);
  Dim past = 0;
  if (n.hasInput(kPastKey)) {
    past = shapeOf(n.inputOfRank(kPastKey, 4, 4))[2];
    key = afterPast(n, {n, n.input(kPastKey)}, key);
    value = afterPast(n, {n, n.inputOfRank(kPastValue, 4, 4)}, value);
  }
  // The softmax has at least 32 bits, whatever is asked.
  Type type = query.type();
  if (n.getInt("softmax_precision") == onnx::TensorProto::DOUBLE || value.type().isF64())
    query = query.as(n.builder.getF64Type());
  else if (value.type() != type)
    query = {n, n.widen(query)};
  requireHeadGroups(n, query.shape()[1], key.shape()[1]);
  Heads heads = conformHeads(n, {query, key, value});
  Scoring scoring{n.attribute("scale") ? std::optional(n.getFloat("scale")) : std::nullopt,
                  n.getFloat("softcap")};
  if (n.hasInput(kMask))
    scoring.bias = readAttentionMask(n, heads.scoreShape());
  scoring.limits = readKeyLimits(n, heads.scoreShape(), past);
  expect(scoring.cap >= 0, "softcap must not be negative");

  auto withEmptyRows = [&](Expr x) {
    Value isEmpty = findEmptyRows(n, heads, scoring);
    return isEmpty ? x.unless(isEmpty, 0) : x;
  };
  Expr y = withEmptyRows(attend(n, heads, scoring));
  Results results{rankOf(n.input(kQuery)) == 3 ? mergeHeads(n, y) : y.as(type), key, value};
  if (n.hasOutput(3)) {
    SmallVector<Expr, 4> stages = scoreStages(n, heads, scoring);
    stages.back() = withEmptyRows(stages.back());
    results.push_back(stages[n.getInt("qk_matmul_output_mode")].as(type));
  }
  return results;
}

Results importStandardRotaryEmbedding(Node &n) {
  constexpr size_t kCosines = 1, kSines = 2, kPositions = 3;
  Expr x(n, n.inputOfRank(0, 3, 4));
  // Merged heads are split where they are, after the positions.
  bool isMerged = rankOf(x) == 3;
  if (isMerged)
    x = splitHeads(n, x, headCount(n, "num_heads")).transpose({0, 2, 1, 3});
  Shape s = x.shape();
  Dim rotated = n.getInt("rotary_embedding_dim") ? headCount(n, "rotary_embedding_dim") : s[3];
  Dim pairs = divideExactly(n, rotated, 2, "size of the rotated part");
  auto angles = [&](size_t i) {
    int64_t rank = n.hasInput(kPositions) ? 2 : 3;
    Value table = n.inputOfRank(i, rank, rank);
    if (n.hasInput(kPositions))
      table = n.gather(table, n.inputOfRank(kPositions, 2, 2), 0);
    Shape own = shapeOf(table);
    table = n.conform(table, {own[0], own[1], pairs}, "the cosines and sines");
    Shape forAllHeads{own[0], own[1], pairs};
    forAllHeads.insert(forAllHeads.begin() + (isMerged ? 2 : 1), 1);
    return Expr(n, n.broadcastTo(n.reshape(table, forAllHeads), {s[0], s[1], s[2], pairs}));
  };
  Expr cosine = angles(kCosines);
  Expr y = rotatePairs(n, x, cosine, angles(kSines), n.getInt("interleaved"));
  return n.reshape(y, shapeOf(n.input(0)));
}

} // namespace tinsmith::importer
