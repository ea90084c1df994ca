// Follows recipes, four columns at a time.
//
// Libraries carry this file as bitcode, for any 64-bit system. So it calls no library, and keeps
// its frames under 4 KB, beyond which Windows would need one. It is compiled without contraction:
// a correction only fits the very point that was stored.
#include "Recipe.h"

namespace tinsmith::format {
namespace {

using Element = Recipe::Element;
using Layout = Recipe::Layout;

constexpr int64_t quad = 4, wordBytes = 4, filterTaps = 9;

using Words = uint32_t __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(8)));
using Bytes = int8_t __attribute__((vector_size(4)));

/// Neither address needs any alignment.
template <typename Vector>
Vector loadVector(const unsigned char *from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}
void storeWords(uint32_t *to, Words words) { __builtin_memcpy(to, &words, sizeof words); }

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t ceilingOf(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr uint32_t signBit = 1U << 31;
/// Between the bits of a normal f16 and those of an f32.
constexpr uint32_t droppedBits = 13, rebias = (127 - 15) << 10;

/// The f16 is finite.
Words fromF16(Words half) {
  Words size = half & 0x7FFF;
  auto subnormal = Words(__builtin_convertvector(Integers(size), Floats) * 0x1p-24F);
  return (Integers(size) < 0x400 ? subnormal : (size + rebias) << droppedBits) |
         (half << 16 & signBit);
}

/// To the nearest even. The float must not be too large.
Words toF16(Words bits) {
  Words size = bits & ~signBit;
  // The last place of 0.5 is that of a subnormal f16.
  Words subnormal = Words(Floats(size) + 0.5F) & 0x7FF;
  Words normal = ((size + 0xFFF + (size >> droppedBits & 1)) >> droppedBits) - rebias;
  return ((Floats(size) < 0x1p-14F ? subnormal : normal) & 0x7FFF) | (bits & signBit) >> 16;
}

Words toBF16(Words bits) { return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; }

Doubles widen(Words bits) { return __builtin_convertvector(Floats(bits), Doubles); }
Words narrow(const Doubles &x) { return Words(__builtin_convertvector(x, Floats)); }

/// By how much the sum of a pair of int8 weights is beyond what `pmaddubsw` can take.
Integers excessOf(Integers first, Integers second) {
  constexpr int32_t largestSum = 128;
  Integers sum = first + second;
  return ((sum - largestSum) & (sum > largestSum)) | ((sum + largestSum) & (sum < -largestSum));
}

Words asByte(Integers x, int position) { return (Words(x) & 0xFF) << 8 * position; }

int64_t bytesOf(Element element) {
  return element == Element::F32 ? 4 : element <= Element::BF16 ? 2 : 1;
}

bool isWinograd(Layout layout) {
  return layout == Layout::WinogradPoints || layout == Layout::TapCorrections;
}

/// Of Winograd's points along one axis.
int64_t sideOf(const Recipe &recipe) { return recipe.points[1] == 0 ? 4 : 6; }

int64_t bytesPerColumn(const Recipe &recipe) {
  int64_t depth = recipe.depth.extent;
  int64_t elements = recipe.taps.extent * ceilingOf(depth, recipe.group) * recipe.group;
  switch (recipe.layout) {
  case Layout::F16:
  case Layout::BF16:
    return 2 * elements;
  case Layout::WinogradPoints:
    return wordBytes * sideOf(recipe) * sideOf(recipe) * depth;
  case Layout::TapCorrections:
    return 2 * wordBytes * depth;
  case Layout::Int8:
  case Layout::Int8Bounded:
    return elements + 2 * wordBytes;
  default:
    return wordBytes * elements;
  }
}

int64_t vectorCount(const Recipe &recipe) { return ceilingOf(recipe.columns.extent, recipe.lanes); }

int64_t excessListCount(const Recipe &recipe) {
  return recipe.batch.extent * vectorCount(recipe) * recipe.taps.extent;
}

/// Winograd's G: three taps to their points.
struct Transform {
  explicit Transform(const Recipe &recipe) : side(sideOf(recipe)) {
    for (int64_t i = 0; i < 2; ++i) {
      double point = recipe.points[i], other = recipe.points[1 - i];
      if (point == 0)
        continue;
      atZero /= -point * point;
      double scale = 1 / (2 * point * point * (other == 0 ? 1 : point * point - other * other));
      rows[i] = {scale, scale * point, scale * point * point};
    }
  }

  /// The points at one of the recipe's, and at its negative.
  void pair(int64_t i, const Doubles &a, const Doubles &b, const Doubles &c, Doubles &plus,
            Doubles &minus) const {
    Doubles even = rows[i].a * a + rows[i].c * c, odd = rows[i].b * b;
    plus = even + odd;
    minus = even - odd;
  }

  template <typename Take>
  void apply(const Doubles &a, const Doubles &b, const Doubles &c, Take take) const {
    take(0, atZero * a);
    for (int64_t at = 1; at < side - 1; at += 2) {
      Doubles plus, minus;
      pair(at / 2, a, b, c, plus, minus);
      take(at, plus);
      take(at + 1, minus);
    }
    take(side - 1, c);
  }

  int64_t side;
  double atZero = 1;
  struct {
    double a, b, c;
  } rows[2];
};

/// Some neighbouring columns of one batch, and the words that they become.
class Panel {
public:
  Panel(const Recipe &recipe, const unsigned char *stored, int64_t batch, int64_t first,
        int64_t most)
      : recipe(recipe), columns(lesser(most, recipe.columns.extent - first)),
        width(ceilingOf(columns, recipe.lanes) * recipe.lanes),
        denseColumns(recipe.columns.stride == 1 ? columns : 0), depth(recipe.depth.extent),
        tapStride(recipe.taps.stride * bytesOf(recipe.element)),
        depthStride(recipe.depth.stride * bytesOf(recipe.element)),
        flip(recipe.element == Element::UInt8 && recipe.layout != Layout::Int16 ? INT8_MIN : 0),
        source(stored + recipe.source +
               (batch * recipe.batch.stride + first * recipe.columns.stride) *
                   bytesOf(recipe.element)) {}

  void pack(uint32_t *words) const {
    switch (recipe.layout) {
    case Layout::F32:
      return packF32(words);
    case Layout::WinogradPoints:
      return packPoints(words);
    case Layout::TapCorrections:
      return packCorrections(words);
    case Layout::Int8:
    case Layout::Int8Bounded:
      return packInt8(words);
    default:
      return packHalves(words);
    }
  }

  /// Of four steps from `k` on.
  Words excess(int64_t tap, int64_t k, int64_t column) const {
    Words word = {};
    for (int i = 1; i < 4; i += 2)
      word |= asByte(excessOf(integers(row(tap, k + i - 1), column), //
                              integers(row(tap, k + i), column)),
                     i);
    return word;
  }

  /// Into a row whose columns are `spacing` words apart.
  void store(uint32_t *words, int64_t column, Words value, int64_t spacing = 1) const {
    if (spacing == 1 && column + quad <= width)
      storeWords(words + column, value);
    else
      scatter(words, column, value, spacing);
  }

private:
  const unsigned char *row(int64_t tap, int64_t k) const {
    return source + tap * tapStride + k * depthStride;
  }

  /// A panel takes a short piece of each row, and no processor foresees the next.
  void prefetchAfter(const unsigned char *at, int64_t offset) const {
    constexpr int64_t rowsAhead = 8;
    uintptr_t address = reinterpret_cast<uintptr_t>(at) + rowsAhead * depthStride + offset;
    __builtin_prefetch(reinterpret_cast<const void *>(address));
  }

  /// These two give zeros past the last column.
  Words floats(const unsigned char *at, int64_t column) const {
    if (recipe.element != Element::F32 || column + quad > denseColumns)
      return gather(at, column);
    prefetchAfter(at, wordBytes * column);
    return loadVector<Words>(at + wordBytes * column);
  }

  Integers integers(const unsigned char *at, int64_t column) const {
    if (column + quad > denseColumns)
      return Integers(gather(at, column));
    return __builtin_convertvector(loadVector<Bytes>(at + column), Integers) ^ flip;
  }

  [[gnu::noinline]] Words gather(const unsigned char *at, int64_t column) const {
    int64_t size = bytesOf(recipe.element);
    Words x = {};
    if (size == 2 && column + quad <= denseColumns) {
      prefetchAfter(at, size * column);
      x = __builtin_convertvector(loadVector<Halves>(at + size * column), Words);
    } else {
      for (int i = 0; i < quad; ++i) {
        if (column + i >= columns)
          break;
        int64_t index = (column + i) * recipe.columns.stride;
        x[i] = size == 4   ? reinterpret_cast<const uint32_t *>(at)[index]
               : size == 2 ? reinterpret_cast<const uint16_t *>(at)[index]
                           : uint32_t(int8_t(at[index]) ^ flip);
      }
    }
    return recipe.element == Element::F16 ? fromF16(x) : size == 2 ? x << 16 : x;
  }

  [[gnu::noinline]] void scatter(uint32_t *words, int64_t column, Words value,
                                 int64_t spacing) const {
    for (int i = 0; i < quad; ++i)
      if (column + i < width)
        words[(column + i) * spacing] = value[i];
  }

  [[gnu::noinline]] void packF32(uint32_t *words) const {
    for (int64_t tap = 0; tap < recipe.taps.extent; ++tap)
      for (int64_t k = 0; k < depth; ++k, words += width)
        for (int64_t column = 0; column < width; column += quad)
          store(words, column, floats(row(tap, k), column));
  }

  /// In the lower halves. Zeros past the depth.
  [[gnu::noinline]] Words halves(int64_t tap, int64_t k, int64_t column) const {
    if (k >= depth)
      return Words{};
    if (recipe.layout == Layout::Int16)
      return Words(integers(row(tap, k), column)) &
             (recipe.element == Element::UInt8 ? 0xFFU : 0xFFFFU);
    Words bits = floats(row(tap, k), column);
    return recipe.layout == Layout::F16 ? toF16(bits) : toBF16(bits);
  }

  [[gnu::noinline]] void packHalves(uint32_t *words) const {
    int64_t group = recipe.group, spacing = group / 2;
    auto *dense = reinterpret_cast<uint16_t *>(words);
    for (int64_t tap = 0; tap < recipe.taps.extent; ++tap)
      for (int64_t k = 0; k < depth; k += group) {
        for (int64_t column = 0; column < width; column += quad)
          for (int64_t i = 0; i < group; i += 2) {
            Words first = halves(tap, k + i, column);
            if (group > 1)
              store(words + i / 2, column, first | halves(tap, k + i + 1, column) << 16, spacing);
            else if (recipe.layout == Layout::Int16)
              store(words, column, first);
            else
              for (int lane = 0; lane < quad && column + lane < width; ++lane)
                *dense++ = uint16_t(first[lane]);
          }
        if (group > 1 || recipe.layout == Layout::Int16)
          words += ceilingOf(group, 2) * width;
      }
  }

  /// In strips of columns, whose sums are on the stack.
  [[gnu::noinline]] void packInt8(uint32_t *start) const {
    constexpr int64_t strip = 64;
    int64_t group = recipe.group, spacing = group / 4;
    int32_t bounds = recipe.layout == Layout::Int8Bounded ? -1 : 0;
    for (int64_t first = 0; first < width; first += strip) {
      int64_t quads = ceilingOf(lesser(strip, width - first), quad);
      struct {
        Words weights, products;
      } sums[strip / quad];
      for (int64_t i = 0; i < quads; ++i)
        sums[i].weights = sums[i].products = Words{};
      uint32_t *words = start;
      for (int64_t tap = 0; tap < recipe.taps.extent; ++tap)
        for (int64_t step = 0; step < depth; step += group, words += spacing * width)
          for (int64_t k = step; k < step + group; k += 4)
            for (int64_t i = 0; i < quads; ++i) {
              int64_t column = first + i * quad;
              Words word = {};
              for (int at = 0; at < 4 && k + at < depth; at += 2) {
                Integers x = integers(row(tap, k + at), column), y = {};
                if (k + at + 1 < depth)
                  y = integers(row(tap, k + at + 1), column);
                sums[i].weights += Words(x + y);
                sums[i].products += Words(x * y);
                word |= asByte(x, at) | asByte(y - (excessOf(x, y) & bounds), at + 1);
              }
              store(words + (k - step) / 4, column, word, spacing);
            }
      for (int64_t i = 0; i < quads; ++i) {
        store(words, first + i * quad, sums[i].weights);
        store(words + width, first + i * quad, sums[i].products);
      }
    }
  }

  void readFilters(int64_t k, int64_t column, Doubles *taps) const {
    for (int64_t tap = 0; tap < filterTaps; ++tap)
      taps[tap] = widen(floats(row(tap, k), column));
  }

  /// The planes of the points are often a power of two apart, and would evict each other from the
  /// caches. So each gets a whole line at a time. The width is in whole quads.
  [[gnu::noinline]] void packPoints(uint32_t *words) const {
    constexpr int64_t line = 4, mostSide = 6;
    Transform transform(recipe);
    int64_t side = transform.side, planeQuads = depth * width / quad, k = 0, column = 0;
    for (int64_t first = 0; first < planeQuads; first += line) {
      int64_t count = lesser(line, planeQuads - first);
      Words points[mostSide * mostSide][line];
      for (int64_t i = 0; i < count; ++i) {
        Doubles taps[filterTaps], rows[mostSide][3];
        readFilters(k, column, taps);
        for (int64_t x = 0; x < 3; ++x)
          transform.apply(taps[x], taps[3 + x], taps[6 + x],
                          [&](int64_t y, const Doubles &value) { rows[y][x] = value; });
        for (int64_t y = 0; y < side; ++y)
          transform.apply(rows[y][0], rows[y][1], rows[y][2], [&](int64_t x, const Doubles &value) {
            points[y * side + x][i] = narrow(value);
          });
        if ((column += quad) == width)
          column = 0, ++k;
      }
      for (int64_t point = 0; point < side * side; ++point)
        for (int64_t i = 0; i < line; ++i)
          if (i < count)
            storeWords(words + quad * (point * planeQuads + first + i), points[point][i]);
    }
  }

  /// A kernel takes a tap between two corners from the points beside the corner, as
  ///   (first - second + byte * 2^-30 * (|first| + |second|)) / divisor
  [[gnu::noinline]] void packCorrections(uint32_t *words) const {
    constexpr int64_t centre = 4;
    constexpr float unitsInOne = 0x1p30F;
    Transform transform(recipe);
    for (int64_t k = 0; k < depth; ++k, words += 2 * width)
      for (int64_t column = 0; column < width; column += quad) {
        Doubles taps[filterTaps];
        readFilters(k, column, taps);
        Words bytes = {};
        for (int edge = 0; edge < 4; ++edge) {
          int tap = 2 * edge + 1, apart = edge == 1 || edge == 2 ? 3 : 1;
          // As in the points themselves, the vertical transform comes first.
          double before = edge == 0 ? transform.atZero : 1,
                 after = edge == 1 ? transform.atZero : 1;
          Doubles plus, minus;
          transform.pair(0, before * taps[tap - apart], before * taps[tap],
                         before * taps[tap + apart], plus, minus);
          Words first = narrow(after * plus), second = narrow(after * minus);
          Doubles lost = taps[tap] * (before * after * 2 * transform.rows[0].b) -
                         (widen(first) - widen(second));
          auto units = Floats(narrow(lost / (widen(first & ~signBit) + widen(second & ~signBit))));
          units *= unitsInOne;
          // Zeros give NaN, and only subnormal points can have lost more than a byte holds.
          Floats size = Floats(Words(units) & ~signBit), most = Floats{} + float(INT8_MAX);
          size = size <= most ? size + 0.5F : size > most ? most : Floats{};
          auto rounded = Floats(Words(size) | (Words(units) & signBit));
          bytes |= asByte(__builtin_convertvector(rounded, Integers), edge);
        }
        store(words, column, narrow(taps[centre]));
        store(words + width, column, bytes);
      }
  }

  const Recipe &recipe;
  /// `denseColumns` are those that lie side by side.
  int64_t columns, width, denseColumns, depth, tapStride, depthStride;
  /// What makes an extended byte signed.
  int32_t flip;
  const unsigned char *source;
};

/// Returns the number of entries, which are only counted if there are no `words`. Damaged weights
/// may have more than the `room` that the compiler found, and lose those.
int64_t packExcess(const Recipe &recipe, const unsigned char *stored, uint32_t *words,
                   int64_t room) {
  int64_t lanes = recipe.lanes, lists = excessListCount(recipe), list = 0, entries = 0;
  for (int64_t batch = 0; batch < recipe.batch.extent; ++batch)
    for (int64_t first = 0; first < recipe.columns.extent; first += lanes) {
      Panel vector(recipe, stored, batch, first, lanes);
      for (int64_t tap = 0; tap < recipe.taps.extent; ++tap) {
        if (words)
          words[list++] = uint32_t(entries);
        for (int64_t step = 0; step < recipe.depth.extent / 4 && entries < room; ++step) {
          Words any = {};
          for (int64_t column = 0; column < lanes; column += quad)
            any |= vector.excess(tap, 4 * step, column);
          if ((any[0] | any[1] | any[2] | any[3]) == 0)
            continue;
          if (words) {
            uint32_t *entry = words + lists + 1 + entries * (lanes + 1);
            *entry = uint32_t(step);
            for (int64_t column = 0; column < lanes; column += quad)
              vector.store(entry + 1, column, vector.excess(tap, 4 * step, column));
          }
          ++entries;
        }
      }
    }
  if (words)
    words[lists] = uint32_t(entries);
  return entries;
}

bool hasSoundFormat(const Recipe &recipe) {
  bool isOfIntegers = recipe.element == Element::Int8 || recipe.element == Element::UInt8;
  if (recipe.element > Element::UInt8 || recipe.layout > Layout::Int8Excess ||
      isOfIntegers != (recipe.layout >= Layout::Int16) || recipe.lanes == 0 || recipe.panel == 0 ||
      recipe.panel % recipe.lanes != 0 || recipe.group == 0)
    return false;
  if (recipe.layout >= Layout::Int8)
    return recipe.group % 4 == 0;
  if (recipe.layout == Layout::F16 || recipe.layout == Layout::BF16)
    return recipe.group == 1 || recipe.group % 2 == 0;
  return recipe.group == 1 &&
         (!isWinograd(recipe.layout) ||
          (recipe.taps.extent == filterTaps && recipe.lanes % quad == 0 && recipe.points[0] != 0));
}

} // namespace

uint64_t packedBytes(const Recipe &recipe, const unsigned char *stored) {
  if (recipe.layout != Layout::Int8Excess)
    return recipe.batch.extent * vectorCount(recipe) * recipe.lanes * bytesPerColumn(recipe);
  int64_t entries = stored ? packExcess(recipe, stored, nullptr, INT64_MAX) : 0;
  return wordBytes * (excessListCount(recipe) + 1 + entries * (recipe.lanes + int64_t{1}));
}

bool isSound(const Recipe &recipe, uint64_t storedBytes, uint64_t allPackedBytes) {
  // Below this, doubles are exact, and no product of the integers can overflow.
  constexpr double limit = 0x1p48;
  if (!hasSoundFormat(recipe) || recipe.source % bytesOf(recipe.element) != 0 ||
      recipe.offset % wordBytes != 0 || recipe.offset > allPackedBytes ||
      recipe.bytes > allPackedBytes - recipe.offset)
    return false;
  auto size = double(bytesOf(recipe.element));
  double first = double(recipe.source), end = first + size, elements = 1;
  const Recipe::Axis *axes[] = {&recipe.batch, &recipe.taps, &recipe.depth, &recipe.columns};
  for (const Recipe::Axis *axis : axes) {
    auto stride = double(axis->stride);
    if (axis->extent < 1 || stride > limit || stride < -limit)
      return false;
    (stride < 0 ? first : end) += double(axis->extent - 1) * stride * size;
    elements *= double(axis->extent);
  }
  // Each element takes at least a byte in some form, which bounds the time that packing takes.
  double allBytes = double(storedBytes) + double(allPackedBytes);
  if (first < 0 || end > double(storedBytes) || end > limit || elements > allBytes ||
      elements * recipe.lanes * recipe.group > limit)
    return false;
  uint64_t least = packedBytes(recipe, nullptr);
  return recipe.layout == Layout::Int8Excess ? recipe.bytes >= least : recipe.bytes == least;
}

uint64_t lowestSourceOf(const Recipe &recipe) {
  int64_t elements = 0;
  const Recipe::Axis *axes[] = {&recipe.batch, &recipe.taps, &recipe.depth, &recipe.columns};
  for (const Recipe::Axis *axis : axes)
    elements += lesser(0, (axis->extent - 1) * axis->stride);
  return recipe.source + elements * bytesOf(recipe.element);
}

int64_t taskCount(const Recipe &recipe) {
  return recipe.layout == Layout::Int8Excess
             ? 1
             : recipe.batch.extent * ceilingOf(recipe.columns.extent, recipe.panel);
}

void packTask(const Recipe &recipe, int64_t task, const unsigned char *stored,
              unsigned char *packed) {
  packed += recipe.offset;
  if (recipe.layout == Layout::Int8Excess) {
    int64_t entryWords = int64_t(recipe.bytes / wordBytes) - excessListCount(recipe) - 1;
    packExcess(recipe, stored, reinterpret_cast<uint32_t *>(packed),
               entryWords / (recipe.lanes + int64_t{1}));
    return;
  }
  int64_t panels = ceilingOf(recipe.columns.extent, recipe.panel);
  int64_t batch = task / panels, first = task % panels * recipe.panel;
  packed += (batch * vectorCount(recipe) * recipe.lanes + first) * bytesPerColumn(recipe);
  Panel(recipe, stored, batch, first, recipe.panel).pack(reinterpret_cast<uint32_t *>(packed));
}

void tinsmithPackAll(const Recipe *recipes, int64_t count, const unsigned char *stored,
                     unsigned char *packed) {
  for (int64_t i = 0; i < count; ++i)
    for (int64_t task = 0, tasks = taskCount(recipes[i]); task < tasks; ++task)
      packTask(recipes[i], task, stored, packed);
}

} // namespace tinsmith::format
