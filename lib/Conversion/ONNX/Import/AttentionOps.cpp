// The attention operators of com.microsoft.
#include "Heads.h"
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Dialect/Tin/IR/DimNames.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Expr floatsOfRank(Node &n, size_t i, int64_t least, int64_t most) {
  n.inputOfRank(i, least, most);
  return {n, floatInput(n, i)};
}

void expectTogether(Node &n, size_t i, size_t j, StringRef what) {
  expect(n.hasInput(i) == n.hasInput(j), what, " must be given together");
}

/// The scale and the cap come from the node.
Value attendAndMerge(Node &n, const Heads &heads, Scoring scoring) {
  if (float scale = n.getFloat("scale"); scale != 0)
    scoring.scale = scale;
  scoring.cap = n.getFloat("softcap");
  expect(scoring.cap >= 0, "softcap must not be negative");
  return mergeHeads(n, attend(n, conformHeads(n, heads), scoring));
}

/// Which keys the mask in input `i` lets through. It has ends, ends and starts, or a flag for each.
Expr readMask(Node &n, size_t i, ArrayRef<Dim> scores) {
  Expr mask(n, indexInput(n, i));
  Dim batch = scores[0];
  if (rankOf(n.inputOfRank(i, 1, 3)) > 1) {
    Shape shape = mask.shape();
    shape.insert(shape.begin() + 1, 4 - shape.size(), 1);
    return Expr(n, n.broadcastTo(mask.reshape(shape),
                                 {batch, 1, shape[2] == 1 ? 1 : scores[2], scores[3]})) > 0;
  }
  Expr key = indicesAlong(n, scores[3]);
  auto bound = [&](const Dim &start) {
    return mask.slice(0, start, batch).reshape({batch, 1, 1, 1});
  };
  Dim length = mask.shape()[0];
  if (withDeclaredNames(length) == withDeclaredNames(batch)) {
    mask = {n, n.conform(mask, batch, "the mask")};
    return key < bound(0);
  }
  // Only a run may know whether the starts follow.
  Dim further = length - batch;
  n.require(Relation::Equal, further * (further - batch), 0,
            "a mask of one axis must have an end for each batch item, and may have as many starts");
  n.requireAtMost(batch, length, "the mask must cover the batch");
  Expr starts = bound(further) * n.facts.min(further, 1);
  return (key < bound(0)) & (key >= starts);
}

Scoring readScoring(Node &n, const Heads &heads, size_t maskInput, size_t biasInput) {
  Shape scores = heads.scoreShape();
  Expr bias = heads.query.like(0);
  if (n.hasInput(maskInput))
    bias = bias.where(readMask(n, maskInput, scores), n.getFloat("mask_filter_value", -10000));
  if (n.hasInput(biasInput))
    bias = bias + n.broadcastTo(floatsOfRank(n, biasInput, 2, 4).as(bias.type()), scores);
  Scoring scoring{.bias = rankOf(bias) > 0 ? std::optional(bias) : std::nullopt};
  if (n.getInt("unidirectional"))
    scoring.limits = {.isCausal = true, .offset = scores[3] - scores[2]};
  return scoring;
}

Value likeInput(Node &n, Value x) { return n.cast(x, elementTypeOf(n.input(0))); }

Results importAttention(Node &n) {
  Expr x = floatsOfRank(n, 0, 3, 3), weight = floatsOfRank(n, 1, 2, 2).as(x.type());
  Dim width = weight.shape()[1];
  Shape sizes = toShape(n.getInts("qkv_hidden_sizes"));
  if (sizes.empty())
    sizes.assign(3, divideExactly(n, width, 3, "width of the weights"));
  expect(sizes.size() == 3, "qkv_hidden_sizes must have three values");
  Expr all(n, asStandard(n, "MatMul", {x, weight}));
  if (n.hasInput(2))
    all = all + n.conform(floatsOfRank(n, 2, 1, 1).as(x.type()), width, "the bias");
  SmallVector<Value> parts = splitAxis(n, all, 2, sizes);
  auto part = [&](int i) { return splitHeads(n, {n, parts[i]}, headCount(n, "num_heads")); };
  Heads heads{part(0), part(1), part(2)};
  if (n.hasInput(4)) {
    Expr past = floatsOfRank(n, 4, 5, 5);
    n.require(Relation::Equal, past.shape()[0], 2, "the past must hold keys and values");
    heads.key = afterPast(n, {n, n.dropAxes(past.slice(0, 0), 0)}, heads.key);
    heads.value = afterPast(n, {n, n.dropAxes(past.slice(0, 1), 0)}, heads.value);
  }
  Results results = attendAndMerge(n, heads, readScoring(n, heads, 3, 5));
  if (n.hasOutput(1)) {
    Shape shape = heads.key.shape();
    shape.insert(shape.begin(), 2);
    results.push_back(
        likeInput(n, n.reshape(concatChecked(n, {heads.key, heads.value}, 0), shape)));
  }
  return results;
}

/// The cache in input `i`, which has room for `rows` after its first `past`.
Expr writeIntoCache(Node &n, size_t i, Expr rows, const Dim &past) {
  Expr cache = alike(n, floatsOfRank(n, i, 4, 4), rows, 2, "the past");
  n.requireAtMost(past + rows.shape()[2], cache.shape()[2], "the new keys must fit in the cache");
  Value offsets = n.broadcast(n.dimValue(past, n.builder.getI64Type()), rows.shape()[0]);
  return {n, n.infer<CacheUpdateOp>(cache, rows, offsets, 2, /*length=*/nullptr,
                                    /*truncate=*/false, /*circular=*/false)};
}

/// In a beam search, input `i` says which beam of its batch item wrote each of the `past` rows.
Expr followBeams(Node &n, size_t i, Expr rows, const Dim &past) {
  Shape table = shapeOf(n.inputOfRank(i, 3, 3)), shape = rows.shape();
  Dim items = shape[0], length = shape[2];
  n.require(Relation::Equal, table[0] * table[1], items, "the beams must make up the batch");
  n.requireAtMost(length, table[2], "the cache indirection must cover the keys");
  Expr position = indicesAlong(n, length, 2, 3);
  Expr beam = Expr(n, indexInput(n, i))
                  .slice(2, 0, length)
                  .where(position < past, indicesAlong(n, table[1], 1, 3));
  Expr item = indicesAlong(n, table[0], 0, 3) * table[1] + n.checkedIndices(beam, table[1]);
  return rows.transpose({0, 2, 1, 3})
      .reshape({items * length, shape[1], shape[3]})
      .gather((item * length + position).reshape({items, length}))
      .transpose({0, 2, 1, 3});
}

Results importMultiHeadAttention(Node &n) {
  expectTogether(n, 6, 7, "the past keys and values");
  size_t sources = rankOf(n.input(0)) == 5 ? 1 : rankOf(n.input(1)) == 5 ? 2 : 3;
  for (size_t i = sources; i < 3; ++i)
    expect(!n.hasInput(i), "input ", i, " cannot be given, since a packed input holds it");
  // A packed input is `[batch, position, head, part, size]`.
  auto unpack = [&](size_t i, int64_t part) {
    Expr all = floatsOfRank(n, i, 5, 5);
    n.require(Relation::Equal, all.shape()[3], 3 - int64_t(i),
              "a packed input must have all its parts");
    return Expr(n, n.dropAxes(all.slice(3, part), 3)).transpose({0, 2, 1, 3});
  };
  Dim biasUsed = 0;
  auto read = [&](size_t i) {
    size_t source = std::min(i, sources - 1);
    int64_t rank = rankOf(n.inputOfRank(source, 3, source == 2 ? 4 : 5));
    Expr x = rank == 5   ? unpack(source, int64_t(i - source))
             : rank == 4 ? floatsOfRank(n, i, 4, 4)
                         : splitHeads(n, floatsOfRank(n, i, 3, 3), headCount(n, "num_heads"));
    Dim count = x.shape()[1], size = x.shape()[3],
        start = std::exchange(biasUsed, biasUsed + count * size);
    n.require(Relation::Equal, count, headCount(n, "num_heads"), "the heads must fit num_heads");
    expect(i > 0 || rank != 4, "the query must have rank 3 or 5");
    // Keys and values that come as heads have had their bias.
    if (!n.hasInput(3) || rank == 4)
      return x;
    Expr bias = floatsOfRank(n, 3, 1, 1).as(x.type());
    n.requireAtMost(biasUsed, bias.shape()[0], "the bias must cover the queries, keys and values");
    return x + bias.slice(0, start, count * size).reshape({count, 1, size});
  };
  Heads heads{read(0), read(1), read(2)};
  // Otherwise ONNX Runtime's providers disagree on where the diagonal is.
  if (Dim queries = heads.query.shape()[2], extra = heads.key.shape()[2] - queries;
      n.getInt("unidirectional") && extra != 0)
    n.requireAtMost(min(queries - 1, max(extra, -extra)), 0,
                    "unidirectional attention needs one query, or one for each new key");
  Heads present = heads;
  if (n.hasInput(6) && n.hasInput(8)) {
    indexInput(n, 8);
    Dim past = sizeFrom(n, 8), total = past + heads.key.shape()[2];
    auto update = [&](size_t i, Expr &rows, Expr &cache) {
      cache = writeIntoCache(n, i, rows, past);
      rows = n.hasInput(9) ? followBeams(n, 9, cache.slice(2, 0, total), past)
                           : cache.slice(2, 0, total);
    };
    update(6, heads.key, present.key);
    update(7, heads.value, present.value);
  } else if (n.hasInput(6)) {
    present.key = heads.key = afterPast(n, floatsOfRank(n, 6, 4, 4), heads.key);
    present.value = heads.value = afterPast(n, floatsOfRank(n, 7, 4, 4), heads.value);
  }
  Scoring scoring = readScoring(n, heads, 4, 5);
  Results results{attendAndMerge(n, heads, scoring), likeInput(n, present.key),
                  likeInput(n, present.value)};
  if (n.hasOutput(3)) {
    constexpr size_t kBeforeSoftmax = 2;
    if (float scale = n.getFloat("scale"); scale != 0)
      scoring.scale = scale;
    results.push_back(
        likeInput(n, scoreStages(n, conformHeads(n, heads), scoring)[kBeforeSoftmax]));
  }
  return results;
}

/// MultiHeadAttention for one token, with its inputs in another order. The shape of the cache
/// indirection repeats the beam width.
Results importDecoderMaskedAttention(Node &n) {
  expect(!n.hasInput(5) || (n.getInt("past_present_share_buffer") && n.hasInput(7)),
         "a past needs past_present_share_buffer and past_sequence_length");
  SmallVector<Value> inputs = llvm::map_to_vector(ArrayRef<size_t>{0, 1, 2, 10, 3, 4, 5, 6, 7, 9},
                                                  [&](size_t i) { return n.optionalInput(i); });
  if (!n.hasInput(1)) {
    Expr all = floatsOfRank(n, 0, 3, 3);
    Shape sizes(3, divideExactly(n, all.shape()[2], 3, "width of the packed input"));
    llvm::copy(splitAxis(n, likeInput(n, all), 2, sizes), inputs.begin());
  }
  return asMicrosoft(n, "MultiHeadAttention", inputs);
}

/// Turns pairs of each head by the angles of `positions`, `[batch, position]`. Input `cosines` has
/// a row for each position, and the sines follow it.
Expr rotate(Node &n, Expr x, Value positions, size_t cosines, bool isInterleaved) {
  Shape s = x.shape(), tableShape = floatsOfRank(n, cosines, 2, 2).shape();
  Dim pairs = tableShape[1];
  auto table = [&](size_t i) {
    Expr rows(n, n.conform(floatsOfRank(n, i, 2, 2).as(x.type()), tableShape, "the sines"));
    return rows.gather(n.broadcastTo(positions, {s[0], s[2]})).reshape({s[0], 1, s[2], pairs});
  };
  Expr cosine = table(cosines);
  return rotatePairs(n, x, cosine, table(cosines + 1), isInterleaved);
}

Results importRotaryEmbedding(Node &n) {
  Expr x = floatsOfRank(n, 0, 3, 4);
  bool isMerged = rankOf(x) == 3;
  Dim rotated = 2 * floatsOfRank(n, 2, 2, 2).shape()[1];
  bool isPartial = n.getInt("rotary_embedding_dim") != 0;
  if (isMerged)
    x = splitHeads(n, x,
                   isPartial || n.getInt("num_heads") ? Dim(headCount(n, "num_heads"))
                                                      : floorDiv(x.shape()[2], rotated));
  n.require(Relation::Equal, rotated,
            isPartial ? Dim(headCount(n, "rotary_embedding_dim")) : x.shape()[3],
            "the tables must fit the rotated part");
  Expr positions(n, indexInput(n, 1));
  if (rankOf(positions) < 2)
    positions = indicesAlong(n, x.shape()[2]) + Expr(n, n.scalarInput(1)).asIndex();
  n.require(Relation::Equal, positions.shape().back(), x.shape()[2],
            "there must be one offset, or a position for each token");
  Expr y = rotate(n, x, positions, 2, n.getInt("interleaved"));
  return isMerged ? mergeHeads(n, y) : likeInput(n, y);
}

/// The cache in input `i`, grown to `length`, with the new rows after each item's `past`.
Expr updateCache(Node &n, size_t i, Expr rows, Expr past, const Dim &length) {
  Shape empty = rows.shape();
  empty[2] = 0;
  Expr cache = n.hasInput(i) ? alike(n, floatsOfRank(n, i, 4, 4), rows, 2, "the past")
                             : rows.like(0).broadcast(empty);
  n.requireAtMost(cache.shape()[2], length, "the past keys and values must be as long");
  return {n, n.infer<CacheUpdateOp>(cache, rows, past, 2,
                                    DimsAttr::get(n.builder.getContext(), Shape{length}),
                                    /*truncate=*/true, /*circular=*/false)};
}

/// Input `i` has a weight for each element of a head.
Expr normalizeHeads(Node &n, Expr x, size_t i) {
  Value weight = n.conform(floatsOfRank(n, i, 1, 1).as(x.type()), x.shape()[3], "a norm's weight");
  return {n, n.create<RmsNormOp>(Value(x).getType(), x, weight, 3,
                                 APFloat(n.getFloat("qk_norm_epsilon", 1e-6F)))};
}

/// `usual` is `[batch, position]`. In the first prompt, only the first of input `i` counts.
Value givenPositions(Node &n, size_t i, Expr usual, const Dim &total) {
  Expr given(n, indexInput(n, i));
  Dim count = usual.shape()[1];
  n.requireAtMost(1, product(given.shape()), "the positions must not be empty");
  Expr counted = given.flat().slice(0, 0) + indicesAlong(n, count);
  return counted.where(usual.like(total).equals(count), n.broadcastTo(given, usual.shape()));
}

/// A sink is one more key, with a fixed score and a value of zeros.
void addSinks(Node &n, Heads &heads, Scoring &scoring, Expr sinks) {
  Shape scores = heads.scoreShape(), column = scores;
  column.back() = 1;
  Value mask = n.broadcast(maskOf(n, heads, scoring), scores);
  scoring = {.bias = Expr(n, n.concat({mask, sinks.broadcast(column)}, 3))};
  for (Expr *x : {&heads.key, &heads.value})
    *x = {n, n.pad(*x, Shape(4, 0), {0, 0, 1, 0})};
}

Results importGroupQueryAttention(Node &n) {
  int64_t queries = headCount(n, "num_heads"), keys = headCount(n, "kv_num_heads");
  expect(queries % keys == 0, "kv_num_heads must divide num_heads");
  expect(!n.hasInput(12) && !n.hasInput(13), "quantized caches are not supported");
  expectTogether(n, 1, 2, "the keys and values");
  expectTogether(n, 3, 4, "the past keys and values");
  expectTogether(n, 14, 15, "the weights of the two norms");
  bool isCausal = n.getInt("causal", 1);
  int64_t window = n.getInt("local_window_size", -1);
  expect(window == -1 || (isCausal && window > 0 && llvm::isInt<32>(window)),
         "local_window_size is ", window, ", but must be -1, or positive with a causal mask");
  bool isPacked = !n.hasInput(1);
  Expr first = splitHeads(n, floatsOfRank(n, 0, 3, 3), isPacked ? queries + 2 * keys : queries);
  Expr query = first.slice(1, 0, queries);
  auto read = [&](size_t i) {
    Expr x = isPacked ? first.slice(1, queries + (int64_t(i) - 1) * keys, keys)
                      : splitHeads(n, floatsOfRank(n, i, 3, 3), keys);
    return alike(n, x, query, 1, "the keys and values");
  };
  Heads heads{query, read(1), read(2)};
  Dim batch = query.shape()[0], count = query.shape()[2];
  Expr lasts(n, n.conform(Expr(n, indexInput(n, 5)).flat(), batch, "seqlens_k"));
  Expr lengths = lasts + 1, past = (lengths - count).max(0);
  indexInput(n, 6);
  Dim total = sizeFrom(n, 6);
  if (n.hasInput(14))
    heads = {normalizeHeads(n, heads.query, 14), normalizeHeads(n, heads.key, 15), heads.value};
  if (n.getInt("do_rotary")) {
    Expr usual = past.reshape({batch, 1}) + indicesAlong(n, count, 1, 2);
    Value angles = n.hasInput(9) ? givenPositions(n, 9, usual, total) : usual;
    for (Expr *x : {&heads.query, &heads.key})
      *x = rotate(n, *x, angles, 7, n.getInt("rotary_interleaved"));
  }
  Dim length = n.hasInput(3) ? n.facts.max(total, floatsOfRank(n, 3, 4, 4).shape()[2]) : total;
  Expr presentKey = updateCache(n, 3, heads.key, past, length),
       presentValue = updateCache(n, 4, heads.value, past, length);

  Scoring scoring{.limits = {.isCausal = isCausal, .lengths = lengths}};
  if (isCausal)
    scoring.limits.offsets = past;
  if (window > 0)
    scoring.limits.window = window;
  if (n.hasInput(10))
    scoring.bias = Expr(n, n.broadcastTo(floatsOfRank(n, 10, 4, 4).as(query.type()),
                                         {batch, queries, count, total}));
  heads = {heads.query, presentKey.slice(2, 0, total), presentValue.slice(2, 0, total)};
  if (n.hasInput(11))
    addSinks(
        n, heads, scoring,
        Expr(n, n.conform(floatsOfRank(n, 11, 1, 1).as(query.type()), Dim(queries), "the sinks"))
            .reshape({queries, 1, 1}));
  else if (n.getInt("smooth_softmax") == 1)
    addSinks(n, heads, scoring, query.like(0));
  return {attendAndMerge(n, heads, scoring), likeInput(n, presentKey), likeInput(n, presentValue)};
}

} // namespace

Operators attentionOperators() {
  return inMicrosoftDomain({
      {"Attention", 1, importAttention, "no rotation or shared past"},
      {"DecoderMaskedMultiHeadAttention", 1, importDecoderMaskedAttention},
      {"GroupQueryAttention", 1, importGroupQueryAttention,
       "no quantized or sliding cache, or scores as an output"},
      {"MultiHeadAttention", 1, importMultiHeadAttention},
      {"RotaryEmbedding", 1, importRotaryEmbedding, "no scale or packed batch"},
  });
}

} // namespace tinsmith::importer
