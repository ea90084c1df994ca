// Operators on sequences of tokens.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using IntegerMap = std::map<int64_t, int64_t>;

int64_t floorRemainder(int64_t x, int64_t divisor) { return (x % divisor + divisor) % divisor; }

/// Cuckoo hashing: a key lies at its remainder by `size`, or after those at that by `size + 1`.
/// Absent where the keys do not fit.
std::optional<std::vector<std::optional<int64_t>>> placeKeys(const IntegerMap &map, int64_t size) {
  constexpr int kMostMoves = 256;
  std::vector<std::optional<int64_t>> slots(2 * size + 1);
  for (int64_t key : llvm::make_first_range(map)) {
    std::optional<int64_t> moving = key;
    for (int move = 0; moving; ++move) {
      if (move == kMostMoves)
        return std::nullopt;
      std::swap(moving, slots[move % 2 * size + floorRemainder(*moving, size + move % 2)]);
    }
  }
  return slots;
}

/// The values of a constant map, in a time that does not grow with it. A missing key gives 0.
Expr lookUpKeys(Node &n, const IntegerMap &map, Expr keys) {
  constexpr uint64_t kSlotsPerKey = 4, kSmallTable = 4096;
  int64_t lowest = map.begin()->first, highest = map.rbegin()->first;
  auto table = [&](ArrayRef<int64_t> values) { return Expr(n, n.integers(values)); };
  if (uint64_t span = uint64_t(highest) - lowest; span < kSmallTable + kSlotsPerKey * map.size()) {
    Ints values(span + 2, 0);
    for (auto [key, value] : map)
      values[key - lowest] = value;
    Expr isInside = (keys >= Dim(lowest)) & (keys <= Dim(highest));
    return table(values).gather((keys - Dim(lowest)).where(isInside, span + 1));
  }
  for (auto size = int64_t(map.size());;) {
    size += size / 4 + 1;
    auto slots = placeKeys(map, size);
    if (!slots)
      continue;
    Ints held, values;
    for (std::optional<int64_t> key : *slots) {
      held.push_back(key.value_or(0));
      values.push_back(key ? map.at(*key) : 0);
    }
    auto probe = [&, allHeld = table(held), allValues = table(values)](Expr slot) {
      return allValues.gather(slot).where(allHeld.gather(slot).equals(keys), 0);
    };
    Expr first = probe(keys % size);
    return first | probe(keys % (size + 1) + size);
  }
}

/// The n-grams of a pool, as a tree of their prefixes. Tokens and the prefixes of each length are
/// numbered from 1.
class GramTree {
public:
  void add(ArrayRef<int64_t> gram, int64_t place) {
    levels.resize(std::max(levels.size(), gram.size()));
    int64_t prefix = 0;
    for (auto [length, token] : llvm::enumerate(gram)) {
      int64_t number = numberIn(levels[0].numbers, token);
      prefix = length == 0 ? number : numberIn(levels[length].numbers, prefix * kRadix + number);
    }
    levels[gram.size() - 1].places[prefix] = place;
  }

  /// Visits the places of the n-grams at each position of `rows`, for each length and each step
  /// between their tokens. Where there is none, the place is `nowhere`.
  void find(Node &n, Expr rows, int64_t longestStep, int64_t nowhere,
            function_ref<void(Expr)> visit) const {
    if (levels.empty())
      return;
    auto report = [&](const Level &level, Expr prefixes) {
      if (level.places.empty())
        return;
      Ints places(level.numbers.size() + 1, nowhere);
      for (auto [prefix, place] : level.places)
        places[prefix] = place;
      visit(Expr(n, n.integers(places)).gather(prefixes));
    };
    Expr tokens = lookUpKeys(n, levels[0].numbers, rows);
    report(levels[0], tokens);
    Dim width = rows.shape()[1];
    for (int64_t step = 1; step <= longestStep; ++step) {
      Expr prefixes = tokens;
      for (size_t i = 1; i < levels.size(); ++i) {
        int64_t reach = int64_t(i) * step;
        Dim starts = n.facts.max(width - reach, 0);
        Expr next = tokens.slice(1, n.facts.min(reach, width), starts);
        prefixes = lookUpKeys(n, levels[i].numbers, prefixes.slice(1, 0, starts) * kRadix + next);
        report(levels[i], prefixes);
      }
    }
  }

private:
  /// Above the number of any token, and prime, so that both parts of a key move its remainders.
  static constexpr int64_t kRadix = INT32_MAX;

  struct Level {
    /// By token, or by a shorter prefix and a token. `places` is by those numbers.
    IntegerMap numbers, places;
  };

  static int64_t numberIn(IntegerMap &numbers, int64_t key) {
    return numbers.try_emplace(key, numbers.size() + 1).first->second;
  }

  std::vector<Level> levels;
};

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
  GramTree tree;
  ArrayRef<int64_t> unused = places;
  for (int64_t size = 1; size < int64_t(ends.size()); ++size) {
    int64_t count = (ends[size] - ends[size - 1]) / size;
    expect(count <= int64_t(unused.size()), "ngram_indexes must have a value for each n-gram");
    ArrayRef<int64_t> own = std::exchange(unused, unused.drop_front(count)).take_front(count);
    if (size >= n.getInt("min_gram_length") && size <= n.getInt("max_gram_length"))
      for (auto [i, place] : llvm::enumerate(own))
        tree.add(ArrayRef(pool).slice(ends[size - 1] + i * size, size), place);
  }
  // What is no n-gram is counted in one more column.
  Expr counts(n, n.broadcast(n.scalar(0, n.builder.getF32Type()), {batch * (width + 1), 1}));
  tree.find(n, rows, skips + 1, *width.constant(), [&](Expr found) {
    Expr cells = (found + indicesAlong(n, batch, 0, 2) * (width + 1)).flat();
    counts = {n, n.scatter(counts, cells, counts.like(1).broadcast({cells.shape()[0], 1}),
                           ReduceKind::Sum)};
  });
  counts = counts.reshape({batch, width + 1}).slice(1, 0, width);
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
