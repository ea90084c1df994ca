// DEFLATE, in as little code as it takes: the runtime may need no library but C's.
#include "Inflate.h"

#include <cstdint>
#include <cstring>

namespace tinsmith::runtime {
namespace {

constexpr unsigned longestCode = 15, literalSymbols = 288, distanceSymbols = 32, endOfBlock = 256;

/// A canonical Huffman code.
struct PrefixCode {
  [[gnu::noinline]] PrefixCode(const uint8_t *lengths, unsigned symbolCount) {
    unsigned listed = 0;
    for (unsigned length = 1; length <= longestCode; ++length) {
      unsigned before = listed;
      for (unsigned symbol = 0; symbol < symbolCount; ++symbol)
        if (lengths[symbol] == length)
          symbols[listed++] = symbol;
      counts[length - 1] = listed - before;
    }
  }

  /// Of the codes of each length.
  uint16_t counts[longestCode];
  /// In the order of their codes.
  uint16_t symbols[literalSymbols];
};

class Inflater {
public:
  Inflater(const unsigned char *input, size_t inputBytes, unsigned char *output, size_t outputBytes)
      : input(input), inputBytes(inputBytes), output(output), outputBytes(outputBytes) {}

  bool run() {
    constexpr unsigned deflateMethod = 8;
    enum BlockType { stored, fixedCodes, ownCodes };
    if (take(16) % 16 != deflateMethod)
      return false;
    for (bool isLast = false; !isLast;) {
      isLast = take(1);
      unsigned type = take(2);
      bool isGood = type == stored       ? copyStored()
                    : type == fixedCodes ? readWithFixedCodes()
                                         : type == ownCodes && readWithOwnCodes();
      if (!isGood || isPastEnd())
        return false;
    }
    return written == outputBytes;
  }

private:
  static constexpr unsigned noSymbol = 0xFFFF;

  bool isPastEnd() const { return position > uint64_t{8} * inputBytes; }

  /// At least the next 16 bits. There are zeros past the end.
  uint32_t peek() const {
    uint32_t bits = 0;
    if (uint64_t at = position / 8; at + sizeof bits <= inputBytes)
      memcpy(&bits, input + at, sizeof bits);
    else
      for (unsigned shift = 0; at < inputBytes; shift += 8)
        bits |= input[at++] << shift;
    return bits >> position % 8;
  }

  [[gnu::noinline]] unsigned take(unsigned count) {
    unsigned bits = peek() & ((1U << count) - 1);
    position += count;
    return bits;
  }

  [[gnu::noinline]] unsigned decode(const PrefixCode &code) {
    // `rank` is among the codes of one length, and those before it that are longer.
    unsigned bits = peek(), rank = 0, shorter = 0;
    for (unsigned length = 0; length < longestCode; ++length, bits >>= 1) {
      rank = 2 * rank + (bits & 1);
      if (rank < code.counts[length]) {
        position += length + 1;
        return code.symbols[shorter + rank];
      }
      rank -= code.counts[length];
      shorter += code.counts[length];
    }
    return noSymbol;
  }

  /// Lengths and distances take one more extra bit for each `1 << scale` symbols.
  unsigned extend(unsigned symbol, unsigned scale) {
    unsigned step = 1U << scale;
    if (symbol < step)
      return symbol;
    unsigned extra = symbol / step - 1;
    return ((step + symbol % step) << extra) + take(extra);
  }

  [[gnu::noinline]] bool readSymbols(const uint8_t *lengths, unsigned literalCount,
                                     unsigned distanceCount) {
    constexpr unsigned shortestMatch = 3, longestMatch = 258, longestMatchSymbol = 285;
    constexpr unsigned usedDistances = 30;
    PrefixCode literals(lengths, literalCount), distances(lengths + literalCount, distanceCount);
    for (unsigned symbol = decode(literals); symbol != endOfBlock; symbol = decode(literals)) {
      if (symbol > longestMatchSymbol || written == outputBytes || isPastEnd())
        return false;
      if (symbol < endOfBlock) {
        output[written++] = symbol;
        continue;
      }
      size_t length = symbol == longestMatchSymbol
                          ? longestMatch
                          : shortestMatch + extend(symbol - endOfBlock - 1, 2);
      if (symbol = decode(distances); symbol >= usedDistances)
        return false;
      size_t distance = 1 + extend(symbol, 1);
      if (distance > written || length > outputBytes - written)
        return false;
      unsigned char *to = output + written;
      for (written += length; length > 0; --length, ++to)
        *to = *(to - distance);
    }
    return true;
  }

  bool copyStored() {
    position += -position % 8;
    size_t length = take(16);
    if ((length ^ take(16)) != 0xFFFF || length > outputBytes - written)
      return false;
    for (; length > 0; --length)
      output[written++] = take(8);
    return true;
  }

  bool readWithFixedCodes() {
    uint8_t lengths[literalSymbols + distanceSymbols];
    for (unsigned at = 0; at < sizeof lengths; ++at)
      lengths[at] = at < 144 ? 8 : at < 256 ? 9 : at < 280 ? 7 : at < literalSymbols ? 8 : 5;
    return readSymbols(lengths, literalSymbols, distanceSymbols);
  }

  bool readWithOwnCodes() {
    static constexpr uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                        11, 4,  12, 3, 13, 2, 14, 1, 15};
    enum Run { ofLast = 16, ofFewZeros, ofManyZeros };
    unsigned literalCount = endOfBlock + 1 + take(5), distanceCount = 1 + take(5);
    uint8_t lengths[literalSymbols + distanceSymbols] = {};
    for (unsigned count = 4 + take(4), at = 0; at < count; ++at)
      lengths[order[at]] = take(3);
    PrefixCode ofLengths(lengths, sizeof order);
    for (unsigned at = 0, end = literalCount + distanceCount; at < end;) {
      unsigned symbol = decode(ofLengths);
      if (symbol == noSymbol || (symbol == ofLast && at == 0))
        return false;
      unsigned count = symbol < ofLast         ? 1
                       : symbol == ofManyZeros ? 11 + take(7)
                                               : 3 + take(symbol == ofLast ? 2 : 3);
      if (count > end - at)
        return false;
      memset(lengths + at,
             symbol < ofLast    ? int(symbol)
             : symbol == ofLast ? lengths[at - 1]
                                : 0,
             count);
      at += count;
    }
    return readSymbols(lengths, literalCount, distanceCount);
  }

  const unsigned char *input;
  size_t inputBytes;
  unsigned char *output;
  size_t outputBytes;
  /// In bits.
  uint64_t position = 0;
  size_t written = 0;
};

} // namespace

bool inflate(const unsigned char *input, size_t inputBytes, unsigned char *output,
             size_t outputBytes) {
  return Inflater(input, inputBytes, output, outputBytes).run();
}

} // namespace tinsmith::runtime
