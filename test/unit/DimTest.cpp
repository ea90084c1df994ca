// Checks the algebra of dimensions against plain integer arithmetic, on seeded random expressions.
#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

namespace tinsmith::tin {

/// GoogleTest finds it by the argument's namespace.
void PrintTo(const Dim &dim, std::ostream *stream) { *stream << dim.str(); }

namespace {

constexpr int kPoints = 24, kTrials = 1500;
using Values = std::array<int64_t, kPoints>;

/// An expression, and what it should be at each of the points.
struct Sample {
  Dim dim;
  Values values;
};

int64_t divideDown(int64_t a, int64_t b) { return int64_t(std::floor(double(a) / double(b))); }

class DimProperty : public testing::Test {
protected:
  DimProperty() {
    for (int point = 0; point < kPoints; ++point) {
      m.values[point] = below(point < kPoints / 2 ? 3 : 20);
      n.values[point] = below(point % 2 == 0 ? 3 : 20);
      i.values[point] = below(4);
      j.values[point] = below(n.values[point] + 1);
    }
  }

  int64_t below(int64_t limit) { return int64_t(random() % limit); }

  static Sample number(int64_t value) {
    Sample sample{value, {}};
    sample.values.fill(value);
    return sample;
  }

  template <typename Function>
  static Sample combine(const Dim &dim, const Sample &a, const Sample &b, Function function) {
    Sample sample{dim, {}};
    std::ranges::transform(a.values, b.values, sample.values.begin(), function);
    return sample;
  }

  Sample positive() {
    Sample constant = number(1 + below(8));
    const Sample &symbol = below(2) == 0 ? m : n;
    return below(3) > 0 ? constant
                        : combine(symbol.dim + constant.dim, symbol, constant, std::plus());
  }

  Sample expression(int depth) {
    if (depth == 0)
      return std::array{m, n, i, j, number(below(17) - 6)}[below(5)];
    Sample a = expression(depth - 1), b = expression(int(below(depth))), d = positive();
    switch (below(9)) {
    case 0:
      return combine(a.dim + b.dim, a, b, std::plus());
    case 1:
      return combine(a.dim - b.dim, a, b, std::minus());
    case 2:
      return combine(a.dim * b.dim, a, b, std::multiplies());
    case 3:
      return combine(a.dim * d.dim, a, d, std::multiplies());
    case 4:
      return combine(floorDiv(a.dim, d.dim), a, d, divideDown);
    case 5:
      return combine(ceilDiv(a.dim, d.dim), a, d,
                     [](auto x, auto y) { return -divideDown(-x, y); });
    case 6:
      return combine(mod(a.dim, d.dim), a, d, [](auto x, auto y) { return (x % y + y) % y; });
    case 7:
      return combine(min(a.dim, b.dim), a, b, std::ranges::min);
    default:
      return combine(max(a.dim, b.dim), a, b, std::ranges::max);
    }
  }

  Values evaluate(const Dim &dim) const {
    Values values;
    for (int point = 0; point < kPoints; ++point)
      values[point] = dim.substitute([&](llvm::StringRef name) -> std::optional<Dim> {
                           for (const Sample *variable : {&m, &n, &i, &j})
                             if (variable->dim.asSymbol() == name)
                               return variable->values[point];
                           return std::nullopt;
                         })
                          .constant()
                          .value();
    return values;
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure has to repeat.
  std::mt19937_64 random{1};
  Sample m{Dim::symbol("m"), {}}, n{Dim::symbol("n"), {}};
  Sample i{Dim::index("i", 4), {}}, j{Dim::index("j", n.dim + 1), {}};
};

TEST_F(DimProperty, SimplifyingKeepsValues) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Sample sample = expression(1 + trial % 3);
    ASSERT_EQ(evaluate(sample.dim), sample.values) << sample.dim.str();
  }
}

TEST_F(DimProperty, ProofsAreTrue) {
  int proofs = 0;
  for (int trial = 0; trial < 4 * kTrials; ++trial) {
    Sample a = expression(trial % 4), b = expression(trial % 3);
    if (!provablyAtMost(a.dim, b.dim))
      continue;
    ++proofs;
    for (int point = 0; point < kPoints; ++point)
      ASSERT_LE(a.values[point], b.values[point]) << a.dim.str() << " <= " << b.dim.str();
  }
  EXPECT_GT(proofs, kTrials / 2);
}

TEST_F(DimProperty, EqualPolynomialsHaveOneForm) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Dim a = expression(2).dim, b = expression(1).dim, c = expression(1).dim;
    Dim factored = (b + c) * a, expanded = a * c + a * b;
    ASSERT_EQ(factored, expanded);
    ASSERT_EQ(factored.str(), expanded.str());
    ASSERT_EQ(hash_value(factored), hash_value(expanded));
    ASSERT_EQ(a + b - a, b);
  }
}

TEST_F(DimProperty, SubstitutingInStepsKeepsValues) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Sample sample = expression(3);
    int64_t point = below(kPoints);
    Dim partial = sample.dim.substitute("m", m.values[point]);
    ASSERT_FALSE(partial.dependsOn("m"));
    ASSERT_EQ(evaluate(partial)[point], sample.values[point]) << sample.dim.str();
  }
}

TEST_F(DimProperty, DelinearizingUndoesLinearizing) {
  for (int trial = 0; trial < kTrials; ++trial) {
    Shape shape, index;
    for (const char *name : {"a", "b", "c"}) {
      shape.push_back(std::array<Dim, 3>{1 + below(6), m.dim, n.dim}[below(3)]);
      index.push_back(Dim::index(name, shape.back()));
    }
    ASSERT_EQ(str(delinearize(linearize(index, denseStrides(shape)), shape)), str(index))
        << str(shape);
  }
}

TEST(Dim, SimplifiesTheExtentsOfCommonLayers) {
  Dim h = Dim::symbol("h"), w = Dim::symbol("w");
  EXPECT_EQ(floorDiv(h * w * 12, w * 4), h * 3);
  EXPECT_EQ(ceilDiv(ceilDiv(h, 2), 2), ceilDiv(h, 4));
  EXPECT_EQ(mod(h * 6 + 7, 3), 1);
  EXPECT_EQ(min(floorDiv(h, 2), h), floorDiv(h, 2));
  EXPECT_EQ(broadcast(1, h), h);
  EXPECT_EQ(broadcast(h, 3), 3);
  EXPECT_EQ(broadcast(broadcast(h, w), h), broadcast(w, h));
}

} // namespace
} // namespace tinsmith::tin
