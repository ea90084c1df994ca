// Random tensors. Each element is a hash of its position and of a number that the run draws.
#include "ControlFlow.h"
#include "Operators.h"

#include <numbers>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// A bijection of 32 bits, in which each bit of the input flips about half of the output's.
Expr mix(Expr x) {
  x = (x ^ (x >> 16)) * 0x21f0aaadU;
  x = (x ^ (x >> 15)) * 0x735a2d97U;
  return x ^ (x >> 15);
}

/// Strictly between 0 and 1.
Expr uniform(Node &n, ArrayRef<Dim> shape) {
  constexpr int kBits = 23;
  Dim drawn = n.newSymbol();
  DrawOp::create(n.builder, n.location, Shape{drawn}, n.attribute("seed") != nullptr);
  Type word = n.builder.getIntegerType(32, /*isSigned=*/false);
  Expr key =
      mix(mix(Expr(n, n.dimValue(drawn, word)) + 1) ^ llvm::bit_cast<uint32_t>(n.getFloat("seed")));
  Expr bits =
      mix(mix(indicesAlong(n, product(shape)).as(word) ^ key) + mix(key + 1)) >> (32 - kBits);
  return ((bits.as(n.builder.getF32Type()) + 0.5) * std::ldexp(1, -kBits)).reshape(shape);
}

Shape shapeToFill(Node &n) {
  Shape shape = n.hasInput(0) ? shapeOf(n.input(0)) : toShape(n.getInts("shape"));
  for (const Dim &extent : shape)
    n.requireAtMost(0, extent, "an extent must not be negative");
  return shape;
}

Value asResult(Node &n, Value x) {
  return n.cast(x, n.getElementType("dtype", n.hasInput(0) ? elementTypeOf(n.input(0)) : Type()));
}

Results importUniform(Node &n) {
  return asResult(n, uniform(n, shapeToFill(n)) * (n.getFloat("high") - n.getFloat("low")) +
                         n.getFloat("low"));
}

/// By Box and Muller's transform.
Results importNormal(Node &n) {
  Expr radius = (uniform(n, shapeToFill(n)).apply<LogOp>() * -2).apply<SqrtOp>();
  Expr cosine = (uniform(n, shapeToFill(n)) * (2 * std::numbers::pi)).apply<CosOp>();
  return asResult(n, radius * cosine * n.getFloat("scale") + n.getFloat("mean"));
}

Results importBernoulli(Node &n) {
  Expr chance(n, n.widen(n.input(0)));
  return asResult(n, uniform(n, chance.shape()).as(chance.type()) < chance);
}

Results importMultinomial(Node &n) {
  Expr logits(n, n.widen(n.inputOfRank(0, 2, 2)));
  Dim batch = logits.shape()[0], classes = logits.shape()[1], samples = n.getInt("sample_size");
  n.requireAtMost(1, min(classes, samples), "there must be a class and a sample");
  Expr odds = (logits - logits.reduce(ReduceKind::Max, 1)).apply<ExpOp>();
  Expr ends(n, n.create<ScanOp>(Value(odds).getType(), odds, ReduceKind::Sum, 1,
                                /*exclusive=*/false, /*reverse=*/false));
  Expr drawn = uniform(n, {batch, samples}).as(odds.type()) * ends.slice(1, classes - 1);
  // A binary search for the first class that ends above the number, which is one that can happen.
  auto halve = [&](const Dim &, ArrayRef<Value> carried) {
    Expr first(n, carried[0]), count(n, carried[1]), half = count >> 1;
    Expr below(n, n.gatherElements(ends, first + (half - 1).max(0), 1));
    return Iteration{
        {(first + half).where(below <= drawn, first), count - half}, {}, count - half > 1};
  };
  constexpr int64_t kMostHalvings = 64;
  Expr count(n, n.extents(classes, {}));
  Values start{count.like(0).broadcast({batch, samples}), count};
  return asResult(n, repeat(n, kMostHalvings, start, halve).carried.front());
}

} // namespace

Operators randomOperators() {
  return {
      {"Bernoulli", 15, importBernoulli},  {"Multinomial", 7, importMultinomial},
      {"RandomNormal", 1, importNormal},   {"RandomNormalLike", 1, importNormal},
      {"RandomUniform", 1, importUniform}, {"RandomUniformLike", 1, importUniform},
  };
}

} // namespace tinsmith::importer
