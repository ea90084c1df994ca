// AMX's instructions, on the calling thread's tiles.
#include "Tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace amx {
namespace {

constexpr int kTiles = 8, kMostRows = 16, kMostRowBytes = 64;

struct Configuration {
  uint8_t palette, firstRow, reserved[14];
  uint16_t rowBytes[16];
  uint8_t rows[16];
};

union Tile {
  uint8_t u8[kMostRows][kMostRowBytes];
  uint16_t bf16[kMostRows][kMostRowBytes / 2];
  uint32_t u32[kMostRows][kMostRowBytes / 4];
  float f32[kMostRows][kMostRowBytes / 4];
};

thread_local Configuration shapes;
thread_local Tile tiles[kTiles];

void require(bool holds, const char *otherwise) {
  if (holds)
    return;
  fprintf(stderr, "AMX would fault: %s\n", otherwise);
  abort();
}

Tile &configured(int tile) {
  require(tile < kTiles && shapes.rows[tile] != 0, "this thread has not configured the tile");
  require(shapes.rowBytes[tile] % 4 == 0, "a row is no multiple of 4 bytes");
  return tiles[tile];
}

/// Visits each accumulator, with the words of the sum.
template <typename Visit>
void forEachSum(int accumulators, int lhs, int rhs, Visit visit) {
  for (int tile : {accumulators, lhs, rhs})
    configured(tile);
  require(accumulators != lhs && accumulators != rhs && lhs != rhs,
          "a product names one tile twice");
  require(shapes.rows[accumulators] == shapes.rows[lhs] &&
              shapes.rowBytes[accumulators] == shapes.rowBytes[rhs] &&
              shapes.rowBytes[lhs] == 4 * shapes.rows[rhs],
          "the shapes of a product's tiles do not agree");
  for (int m = 0; m < shapes.rows[accumulators]; ++m)
    for (int n = 0; n < shapes.rowBytes[accumulators] / 4; ++n)
      visit(m, n, int(shapes.rows[rhs]));
}

float flushed(float x) { return std::abs(x) < 0x1p-126F ? x * 0 : x; }
float widened(uint16_t bf16) { return flushed(std::bit_cast<float>(uint32_t(bf16) << 16)); }

} // namespace

thread_local uint64_t instructions;

void configure(const void *configuration) {
  Configuration given{};
  if (configuration)
    memcpy(&given, configuration, sizeof given);
  memset(tiles, 0, sizeof tiles);
  shapes = {};
  if (given.palette == 0)
    return;
  require(given.palette == 1, "the palette is not 1");
  require(std::ranges::max(given.reserved) == 0, "a reserved byte of the configuration is set");
  for (int i = 0; i < int(std::size(given.rows)); ++i)
    require(given.rows[i] <= (i < kTiles ? kMostRows : 0) && given.rowBytes[i] <= kMostRowBytes &&
                (given.rows[i] == 0) == (given.rowBytes[i] == 0),
            "a tile's shape is not allowed");
  shapes = given;
}

void storeConfiguration(void *configuration) { memcpy(configuration, &shapes, sizeof shapes); }

void zero(int tile) { configured(tile) = {}; }

void load(int tile, const uint8_t *memory, int64_t stride) {
  Tile &rows = configured(tile);
  for (int row = 0; row < shapes.rows[tile]; ++row)
    memcpy(rows.u8[row], memory + row * stride, shapes.rowBytes[tile]);
}

void store(int tile, uint8_t *memory, int64_t stride) {
  Tile &rows = configured(tile);
  for (int row = 0; row < shapes.rows[tile]; ++row)
    memcpy(memory + row * stride, rows.u8[row], shapes.rowBytes[tile]);
}

void multiplyInt8(int accumulators, int lhs, bool lhsIsSigned, int rhs, bool rhsIsSigned) {
  auto number = [](uint8_t byte, bool isSigned) { return isSigned ? int8_t(byte) : int(byte); };
  forEachSum(accumulators, lhs, rhs, [&](int m, int n, int words) {
    uint32_t sum = tiles[accumulators].u32[m][n];
    for (int k = 0; k < words; ++k)
      for (int i = 0; i < 4; ++i)
        sum += number(tiles[lhs].u8[m][4 * k + i], lhsIsSigned) *
               number(tiles[rhs].u8[k][4 * n + i], rhsIsSigned);
    tiles[accumulators].u32[m][n] = sum;
  });
}

void multiplyBF16(int accumulators, int lhs, int rhs) {
  forEachSum(accumulators, lhs, rhs, [&](int m, int n, int words) {
    float halves[2] = {};
    for (int k = 0; k < words; ++k)
      for (int i = 0; i < 2; ++i)
        halves[i] = flushed(halves[i] + widened(tiles[lhs].bf16[m][2 * k + i]) *
                                            widened(tiles[rhs].bf16[k][2 * n + i]));
    float &sum = tiles[accumulators].f32[m][n];
    sum = flushed(flushed(sum) + flushed(halves[0] + halves[1]));
  });
}

} // namespace amx
