// Operators on sequences of tokens.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// How often each of `grams`, `[gram, item]`, occurs in each row with its items `step` apart.
Expr occurrences(Node &n, Expr rows, Expr grams, int64_t step) {
  Dim count = grams.shape()[0], width = rows.shape()[1];
  int64_t size = *grams.shape()[1].constant();
  Dim starts = n.facts.max(width - (size - 1) * step, 0);
  Expr matches(n, n.scalar(1, n.builder.getI1Type()));
  for (int64_t i = 0; i < size; ++i) {
    Expr items = rows.slice(1, n.facts.min(i * step, width), starts);
    matches = matches & items.equals(grams.slice(1, i).reshape({count, 1, 1}));
  }
  return matches.as(n.builder.getF32Type()).sum(2).reshape({count, rows.shape()[0]});
}

Results importTfIdf(Node &n) {
  constexpr int64_t kMostSteps = 64;
  expect(!n.attribute("pool_strings"), "strings are not supported");
  Ints pool = n.getInts("pool_int64s"), ends = n.getInts("ngram_counts");
  Ints places = n.getInts("ngram_indexes");
  int64_t skips = n.getInt("max_skip_count");
  expect(!places.empty() && llvm::all_of(places, llvm::isUInt<30>), "ngram_indexes is invalid");
  ends.push_back(int64_t(pool.size()));
  expect(ends.front() >= 0 && llvm::is_sorted(ends), "ngram_counts must rise within the pool");
  expect(skips >= 0 && skips < kMostSteps && ends.size() <= kMostSteps,
         "an n-gram's length and max_skip_count must be below ", kMostSteps);

  Shape shape = shapeOf(n.inputOfRank(0, 1, 2));
  Dim batch = shape.size() == 2 ? shape[0] : 1, width = *llvm::max_element(places) + 1;
  Expr rows = Expr(n, n.input(0)).asIndex().reshape({batch, shape.back()});
  Expr counts(n, n.broadcast(n.scalar(0, n.builder.getF32Type()), {width, batch}));
  ArrayRef<int64_t> unused = places;
  for (int64_t size = 1; size < int64_t(ends.size()); ++size) {
    int64_t count = (ends[size] - ends[size - 1]) / size;
    expect(count <= int64_t(unused.size()), "ngram_indexes must have a value for each n-gram");
    ArrayRef<int64_t> own = std::exchange(unused, unused.drop_front(count)).take_front(count);
    if (count == 0 || size < n.getInt("min_gram_length") || size > n.getInt("max_gram_length"))
      continue;
    Expr grams(n, n.integers(ArrayRef(pool).slice(ends[size - 1], count * size)));
    for (int64_t step = 1; step <= (size == 1 ? 1 : skips + 1); ++step)
      counts = {n, n.scatter(counts, n.integers(own),
                             occurrences(n, rows, grams.reshape({count, size}), step),
                             ReduceKind::Sum)};
  }
  counts = counts.transpose({1, 0});
  if (n.getChoice<bool>("mode", {{"TF", false}, {"TFIDF", false}, {"IDF", true}}))
    counts = counts.min(1);
  if (SmallVector<double> weights = n.getFloats("weights");
      !weights.empty() && n.getString("mode") != "TF") {
    Array array({int64_t(weights.size())}, counts.type());
    llvm::copy(weights, array.mutableValues<float>().begin());
    counts = counts * n.conform(n.constant(array), width, "the weights");
  }
  shape.back() = width;
  return Value(counts.reshape(shape));
}

} // namespace

Operators textOperators() { return {{"TfIdfVectorizer", 9, importTfIdf, "integer tokens"}}; }

} // namespace tinsmith::importer
