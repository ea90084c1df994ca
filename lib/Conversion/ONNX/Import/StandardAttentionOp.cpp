// ONNX's own Attention. Its function body is not used, since that lacks the specification's errata.
#include "Heads.h"
#include "Operators.h"

#include "onnx/onnx_pb.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

Term readHeads(Node &n, Input i) {
  int64_t rank = rankOf(n.inputOfRank(kQuery, 3, 4));
  Term x(n, n.inputOfRank(i, rank, rank));
  StringRef count = i == kQuery ? "q_num_heads" : "kv_num_heads";
  if (rank == 3)
    return splitHeads(n, x, headCount(n, count));
  if (n.getInt(count) != 0)
    n.require(Relation::Equal, x.shape()[1], headCount(n, count), "the heads must fit " + count);
  return x;
}

/// Each head of the keys or values serves a run of the queries' heads.
Term shared(Node &n, Term x, const Dim &queryHeads) {
  Shape s = x.shape();
  if (s[1] == queryHeads)
    return x;
  n.requireAtMost(1, s[1], "the keys and values must have a head");
  Dim run = floorDiv(queryHeads, s[1]);
  n.require(Relation::Equal, queryHeads, run * s[1], "the keys' heads must divide the queries'");
  return x.reshape({s[0], s[1], 1, s[2], s[3]})
      .broadcast({s[0], s[1], run, s[2], s[3]})
      .reshape({s[0], queryHeads, s[2], s[3]});
}

/// The mask as numbers to add. It has rank 4, and is not broadcast along the first three axes.
Term readAttentionMask(Node &n, ArrayRef<Dim> scores) {
  Type type = elementTypeOf(n.input(kQuery));
  Term mask(n, n.inputOfRank(kMask, 0, 4)), never(n, n.scalar(-INFINITY, type));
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
std::optional<Term> readAttentionBias(Node &n, const Heads &heads, const Dim &past) {
  Shape scores = heads.scoreShape();
  Term key = indicesAlong(n, scores[3], 3, 4), query = indicesAlong(n, scores[2], 2, 4);
  std::optional<Term> bias, isSeen;
  if (n.hasInput(kMask))
    bias = readAttentionMask(n, scores);
  Term position = query + past;
  if (n.hasInput(kKeyCounts)) {
    Term counts = Term(n, n.conform(n.input(kKeyCounts), scores[0], "nonpad_kv_seqlen"))
                      .reshape({scores[0], 1, 1, 1});
    isSeen = key < counts;
    // In a cache that is updated outside, the queries are the last of the valid keys.
    position = query + (counts - scores[2]);
  }
  if (n.getInt("is_causal"))
    isSeen = key <= position;
  return isSeen ? bias.value_or(heads.query.like(0)).where(*isSeen, -INFINITY) : bias;
}

} // namespace

Results importStandardAttention(Node &n) {
  expect(n.hasInput(kPastKey) == n.hasInput(kPastValue),
         "past_key and past_value must be given together");
  expect(!n.hasInput(kPastKey) || !n.hasInput(kKeyCounts),
         "nonpad_kv_seqlen cannot be given with a past");
  Term query = readHeads(n, kQuery), key = readHeads(n, kKey), value = readHeads(n, kValue);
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
    query = {n, widen(n, query)};
  Dim count = query.shape()[1];
  Heads heads = conformHeads(n, {query, shared(n, key, count), shared(n, value, count)});
  Scoring scoring{n.attribute("scale") ? std::optional(n.getFloat("scale")) : std::nullopt,
                  n.getFloat("softcap"), readAttentionBias(n, heads, past)};
  expect(scoring.cap >= 0, "softcap must not be negative");

  // The bias alone says which rows are zeros, so that a NaN in the data is not hidden.
  auto withEmptyRows = [&](Term x) {
    if (!n.hasInput(kMask) && !n.hasInput(kKeyCounts))
      return x;
    return x.unless(scoring.bias->reduce(ReduceKind::Max, 3).equals(-INFINITY), 0);
  };
  Term y = withEmptyRows(attend(n, heads, scoring));
  Results results{rankOf(n.input(kQuery)) == 3 ? mergeHeads(n, y) : y.as(type), key, value};
  if (n.hasOutput(3)) {
    SmallVector<Term, 4> stages = scoreStages(n, heads, scoring);
    stages.back() = withEmptyRows(stages.back());
    results.push_back(stages[n.getInt("qk_matmul_output_mode")].as(type));
  }
  return results;
}

} // namespace tinsmith::importer
