// Discrete Fourier transforms in terms of matmuls. Inside an FFT, complex numbers are planar: the
// second to last axis holds the real parts and then the imaginary ones.
#include "Fourier.h"

#include "ControlFlow.h"
#include "RunTimeSizes.h"

#include <numbers>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// A larger table is computed in each run.
constexpr int64_t kLargestStoredTable = 1 << 22;
/// A matmul of this depth costs about as much as the pass over memory that another step would.
constexpr int64_t kUsualRadix = 64;
/// A step for a larger prime costs more than Bluestein's two transforms.
constexpr int64_t kLargestPrimeRadix = 256;
/// One matmul beats an FFT if its basis is tiny, or stays in the cache and serves many rows.
constexpr double kTinyBasis = 1 << 14, kCachedBasis = 1 << 19;
constexpr int64_t kManyRows = 32;

bool willBeStored(ArrayRef<Dim> shape) {
  double size = 1;
  for (const Dim &extent : shape)
    size *= extent.isConstant() ? double(*extent.constant()) : INFINITY;
  return size <= kLargestStoredTable;
}

Expr storedTable(Node &n, Expr table) {
  std::optional<Array> array = willBeStored(table.shape()) ? n.findArray(table) : std::nullopt;
  return array ? Expr(n, n.constant(*array)) : table;
}

/// `[given, partsIn, results, partsOut]`
Expr basisOf(Node &n, const Fourier &t, Type type) {
  // With four steps between two angles, a sine is the cosine of a whole number of steps.
  Expr angles =
      indicesAlong(n, 4 * t.length).as(n.builder.getF64Type()) * (std::numbers::pi / 2) / t.length;
  Expr cosines = angles.apply<CosOp>();
  cosines = (t.isInverse ? cosines / t.length : cosines).as(type);
  Expr point = indicesAlong(n, t.given, 0, 4);
  Expr quarters = indicesAlong(n, t.partsIn, 1, 4) - indicesAlong(n, t.partsOut(), 3, 4);
  Expr steps =
      point * indicesAlong(n, t.results(), 2, 4) * (t.isInverse ? 4 : -4) + quarters * t.length;
  Expr basis = cosines.gather(steps % (4 * t.length));
  // Each bin stands for its mirror image too, unless it is its own.
  if (t.givesReals())
    basis = basis.where(point.equals(0) | (point * 2).equals(t.length), basis * 2);
  return basis;
}

Expr byBasis(Node &n, Expr x, const Fourier &t) {
  Dim rows = x.shape().front(), depth = t.given * t.partsIn;
  Expr basis = basisOf(n, t, x.type()).reshape({depth, t.results() * t.partsOut()});
  return Expr(n, n.matmul(x.reshape({rows, depth}), storedTable(n, basis)))
      .reshape({rows, t.results(), t.partsOut()});
}

/// `exp(2 * pi * i * steps / period)`, where the second to last extent of `steps` is 1.
Expr rootsOfUnity(Node &n, Expr steps, const Dim &period, Type type) {
  Type wide = n.builder.getF64Type();
  Expr turns = steps.as(wide) / period - indicesAlong(n, 2, 0, 2).as(wide) * 0.25;
  Expr angles = (turns - turns.apply<RoundOp>()) * (2 * std::numbers::pi);
  // Only the cosine of f32 is vectorised.
  if (!willBeStored(angles.shape()))
    return angles.as(type).apply<CosOp>();
  return storedTable(n, angles.apply<CosOp>().as(type));
}

/// The product of complex numbers, or of `x` and the conjugate of `factors`.
Expr complexProduct(Node &n, Expr x, Expr factors, bool conjugates = false) {
  Expr swapped(n, n.sliceAxis(x, rankOf(x) - 2, 1, 2, -1));
  Expr signs = (indicesAlong(n, 2, 0, 2).as(x.type()) * 2 - 1) * (conjugates ? -1 : 1);
  int64_t parts = rankOf(factors) - 2;
  return x * factors.slice(parts, 0) + swapped * (factors.slice(parts, 1) * signs);
}

/// Cooley and Tukey's steps. Each is a matmul along one digit of the position, and multiplies by
/// twiddle factors. No data moves in between, so the bins come out with their digits reversed.
class Fft {
public:
  Fft(Node &n, Shape radices, Dim partsIn, bool isInverse, Type type)
      : n(n), radices(std::move(radices)) {
    Dim rest = product(this->radices);
    for (auto [number, radix] : llvm::enumerate(this->radices)) {
      Expr basis = basisOf(n, {radix, radix, partsIn, isInverse, /*isOneSided=*/false}, type);
      Dim width = product(ArrayRef(this->radices).drop_front(number + 1));
      if (number + 1 == this->radices.size()) {
        matrices.push_back(
            storedTable(n, basis.transpose({1, 0, 3, 2}).reshape({partsIn * radix, 2 * radix})));
        break;
      }
      matrices.push_back(
          storedTable(n, basis.transpose({2, 3, 1, 0}).reshape({2 * radix, partsIn * radix})));
      Expr steps = indicesAlong(n, radix, 0, 3) * indicesAlong(n, width, 2, 3);
      twiddles.push_back(rootsOfUnity(n, isInverse ? steps : -steps, rest, type));
      rest = width;
      partsIn = 2;
    }
  }

  /// From `[rows, partsIn, length]` to `[rows, length / last radix, 2, last radix]`.
  Expr scramble(Expr x) const {
    Dim rows = x.shape().front(), batch = rows;
    for (auto [radix, matrix, factors] : llvm::zip(radices, matrices, twiddles)) {
      Dim width = factors.shape().back();
      x = fromLeft(matrix, x, batch, width).reshape({batch, radix, 2, width});
      x = complexProduct(n, x, factors);
      batch *= radix;
    }
    Value bins = n.matmul(x.reshape({batch, matrices.back().shape().front()}), matrices.back());
    return Expr(n, bins).reshape({rows, product(ArrayRef(radices).drop_back()), 2, radices.back()});
  }

  /// The adjoint of `scramble`, which undoes it but for a factor of the length.
  Expr unscramble(Expr x) const {
    Dim rows = x.shape().front(), batch = rows * x.shape()[1];
    x = Expr(n,
             n.matmul(x.reshape({batch, 2 * radices.back()}), matrices.back().transpose({1, 0})));
    for (size_t step : llvm::reverse(llvm::seq(twiddles.size()))) {
      Dim width = twiddles[step].shape().back();
      batch = rows * product(ArrayRef(radices).take_front(step));
      x = complexProduct(n, x.reshape({batch, radices[step], 2, width}), twiddles[step],
                         /*conjugates=*/true);
      x = fromLeft(matrices[step].transpose({1, 0}), x, batch, width);
    }
    return x.reshape({rows, 2, product(radices)});
  }

  /// The first `count` bins of a result of `scramble`, as `[rows, count, parts]`.
  Expr inOrder(Expr bins, const Dim &count, int64_t parts) const {
    auto digits = int64_t(radices.size());
    Dim rows = bins.shape().front(), inner = bins.shape()[1], outer = ceilDiv(count, inner);
    Shape shape{rows};
    llvm::append_range(shape, ArrayRef(radices).drop_back());
    shape.append({parts, outer});
    Ints order{0, digits + 1};
    llvm::append_range(order, llvm::reverse(axisRange(1, digits)));
    order.push_back(digits);
    Expr wanted = bins.slice(2, 0, parts).slice(3, 0, outer).reshape(shape);
    return wanted.transpose(order).reshape({rows, outer * inner, parts}).slice(1, 0, count);
  }

private:
  Expr fromLeft(Expr matrix, Expr x, const Dim &batch, const Dim &width) const {
    Dim height = matrix.shape().front(), depth = matrix.shape().back();
    return {n,
            n.matmul(matrix.broadcast({batch, height, depth}), x.reshape({batch, depth, width}))};
  }

  Node &n;
  Shape radices;
  SmallVector<Expr> matrices, twiddles;
};

/// As few and as even as may be, with the largest last. Empty if a prime factor is too large.
Shape radicesOf(int64_t length) {
  Ints primes;
  for (int64_t prime = 2; prime <= kLargestPrimeRadix; ++prime)
    for (; length % prime == 0; length /= prime)
      primes.push_back(prime);
  if (length > 1 || primes.empty())
    return {};
  for (size_t count = 1;; ++count) {
    Ints radices(count, 1);
    for (int64_t prime : llvm::reverse(primes))
      *llvm::min_element(radices) *= prime;
    llvm::sort(radices);
    if (radices.back() <= std::max(kUsualRadix, primes.back()))
      return toShape(radices);
  }
}

/// Radices whose product is at least `least`, and not much more.
Shape radicesToCover(Node &n, const Dim &least) {
  if (std::optional<int64_t> known = least.constant()) {
    // A power of two times a number up to 16 has only small factors.
    uint64_t unit = std::max<uint64_t>(llvm::bit_floor(uint64_t(*known)) / 8, 2);
    return radicesOf(int64_t(llvm::alignTo(*known, unit)));
  }
  // Three steps serve every length, since the radices grow with it. The last fills whole vectors.
  constexpr int64_t kLanes = 16;
  Expr total(n, n.dimValue(least, n.builder.getI64Type()));
  auto root = [&](Expr x, int degree) {
    return x.as(n.builder.getF32Type()).apply<PowOp>(1.0 / degree).asIndex().max(1);
  };
  auto cover = [](Expr x, const Expr::Other &unit) { return (x + unit - 1) / unit; };
  Expr last = cover(root(total, 3), kLanes) * kLanes, middle = root(cover(total, last), 2);
  Expr first = cover(total, last * middle);
  Shape radices = measure(n, n.concat({first.flat(), middle.flat(), last.flat()}, 0));
  for (const Dim &radix : radices)
    n.requireAtMost(1, radix, "a radix must be positive");
  n.requireAtMost(least, product(radices), "the radices must cover the transform");
  return radices;
}

/// `[rows, partsIn, given]`
Expr planar(Node &n, Expr x, const Fourier &t) {
  x = x.transpose({0, 2, 1});
  if (!t.givesReals())
    return x;
  // Each bin stands for its mirror image too, unless it is its own.
  Expr bin = indicesAlong(n, t.given);
  return x * x.like(1).where(bin.equals(0) | (bin * 2).equals(t.length), 2);
}

Expr bySteps(Node &n, Expr x, const Fourier &t, const Shape &radices) {
  Fft fft(n, radices, t.partsIn, t.isInverse, x.type());
  Expr whole(n, n.pad(planar(n, x, t), {0, 0, 0}, {0, 0, t.length - t.given}));
  return fft.inOrder(fft.scramble(whole), t.results(), t.partsOut());
}

/// Bluestein's method. Since `2jk = j^2 + k^2 - (k - j)^2`, the transform is a convolution with a
/// chirp between two products with it, and a convolution may be padded to any length.
Expr byChirps(Node &n, Expr x, const Fourier &t) {
  Dim rows = x.shape().front(), results = t.results();
  Shape radices = radicesToCover(n, t.length + results - 1);
  Dim padded = product(radices);
  auto chirp = [&](Expr j, bool isRising) {
    Expr steps = (j * j) % (2 * t.length);
    return rootsOfUnity(n, isRising ? steps : -steps, 2 * t.length, x.type());
  };
  Expr factors = chirp(indicesAlong(n, t.length, 1, 2), t.isInverse);
  Expr position = indicesAlong(n, padded, 2, 3);
  Expr filter = chirp(position.where(position < results, -position + padded), !t.isInverse);

  Expr signal(n, n.pad(planar(n, x, t), {0, 0, 0}, {0, 2 - t.partsIn, 0}));
  signal = complexProduct(n, signal, factors.slice(1, 0, t.given));
  signal = Expr(n, n.pad(signal, {0, 0, 0}, {0, 0, padded - t.given}));
  // The filter goes through the same kernels, as one more row.
  Fft fft(n, radices, 2, /*isInverse=*/false, x.type());
  Expr bins = fft.scramble({n, n.concat({signal, filter}, 0)});
  Expr response = bins.slice(0, rows) / padded;
  response = t.isInverse ? response / t.length : response;
  Expr sums = fft.unscramble(complexProduct(n, bins.slice(0, 0, rows), response));
  return complexProduct(n, sums.slice(2, 0, results), factors.slice(1, 0, results))
      .slice(1, 0, t.partsOut())
      .transpose({0, 2, 1});
}

/// An input's dimensions decide in each run. The basis is then computed too, so it needs rows to
/// serve.
Expr byLengthInRun(Node &n, Expr x, const Fourier &t) {
  constexpr int64_t kAlwaysDirect = 32, kPointsPerRow = 4, kLongestDirect = 512;
  Dim longest = min(kAlwaysDirect + kPointsPerRow * x.shape().front(), kLongestDirect);
  Expr isShort = Expr(n, n.dimValue(t.length, n.builder.getI64Type())) <= longest;
  auto side = [&](bool direct) { return Values{direct ? byBasis(n, x, t) : byChirps(n, x, t)}; };
  return {n, branch(n, isShort, side).front()};
}

} // namespace

Expr transformRows(Node &n, Expr x, const Fourier &t) {
  std::optional<int64_t> length = t.length.constant();
  if (!length)
    return byLengthInRun(n, x, t);
  checkMagnitudes(t.length, "length");
  double basis = double(t.given.constant().value_or(*length)) * double(*t.results().constant()) *
                 double(t.partsIn.constant().value_or(2) * t.partsOut());
  bool hasFewRows = provablyBelow(x.shape().front(), kManyRows);
  Shape radices = radicesOf(*length);
  if (basis <= (hasFewRows ? kTinyBasis : kCachedBasis) || radices.size() == 1)
    return byBasis(n, x, t);
  return radices.empty() ? byChirps(n, x, t) : bySteps(n, x, t, radices);
}

} // namespace tinsmith::importer
