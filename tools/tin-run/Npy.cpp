// A .npy file is a magic string, a version, a Python dictionary and the elements.
#include "Npy.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>

namespace tinsmith::npy {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// NumPy saves the types of ml_dtypes as opaque bytes.
constexpr std::pair<std::string_view, tin_type> typeCodes[] = {
    {"f4", TIN_TYPE_FLOAT32}, {"f8", TIN_TYPE_FLOAT64}, {"f2", TIN_TYPE_FLOAT16},
    {"i1", TIN_TYPE_INT8},    {"i2", TIN_TYPE_INT16},   {"i4", TIN_TYPE_INT32},
    {"i8", TIN_TYPE_INT64},   {"u1", TIN_TYPE_UINT8},   {"u2", TIN_TYPE_UINT16},
    {"u4", TIN_TYPE_UINT32},  {"u8", TIN_TYPE_UINT64},  {"b1", TIN_TYPE_BOOL},
    {"V2", TIN_TYPE_BFLOAT16}};
constexpr std::string_view narrowCode = "V1";

std::string_view codeOf(tin_type type) {
  for (auto [code, known] : typeCodes)
    if (type == known)
      return code;
  return narrowCode;
}

struct Header {
  std::optional<std::string_view> descriptor;
  std::optional<bool> fortranOrder;
  std::optional<std::vector<int64_t>> shape;
};

class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Header parse() {
    Header header;
    expect("{");
    parseList("}", [&] {
      std::string_view key = parseString();
      expect(":");
      if (key == "descr")
        header.descriptor = parseDescriptor();
      else if (key == "fortran_order")
        header.fortranOrder = parseBoolean();
      else if (key == "shape")
        header.shape = parseShape();
      else
        malformed();
    });
    if (!header.descriptor || !header.fortranOrder || !header.shape)
      malformed();
    return header;
  }

private:
  [[noreturn]] static void malformed() {
    throw std::runtime_error("its header is malformed; save it again with numpy.save");
  }

  void skipSpace() { rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size())); }

  bool accept(std::string_view token) {
    skipSpace();
    if (rest.substr(0, token.size()) != token)
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      malformed();
  }

  template <typename ParseItem>
  void parseList(std::string_view close, ParseItem parseItem) {
    while (!accept(close)) {
      parseItem();
      if (!accept(","))
        return expect(close);
    }
  }

  std::string_view parseString() {
    bool single = accept("'");
    if (!single)
      expect("\"");
    size_t length = rest.find(single ? '\'' : '"');
    if (length == std::string_view::npos)
      malformed();
    std::string_view text = rest.substr(0, length);
    rest.remove_prefix(length + 1);
    return text;
  }

  std::string_view parseDescriptor() {
    if (accept("["))
      throw std::runtime_error("it holds records; save a plain array of numbers");
    return parseString();
  }

  bool parseBoolean() {
    if (accept("True"))
      return true;
    expect("False");
    return false;
  }

  std::vector<int64_t> parseShape() {
    std::vector<int64_t> shape;
    expect("(");
    parseList(")", [&] {
      int64_t &extent = shape.emplace_back();
      auto [end, error] = std::from_chars(rest.begin(), rest.end(), extent);
      if (error != std::errc() || extent < 0)
        malformed();
      rest.remove_prefix(end - rest.begin());
      accept("L"); // Python 2's long integers.
    });
    return shape;
  }

  std::string_view rest;
};

std::string_view take(std::string_view &file, size_t bytes) {
  if (file.size() < bytes)
    throw std::runtime_error("it is cut short; copy or save it again");
  std::string_view front = file.substr(0, bytes);
  file.remove_prefix(bytes);
  return front;
}

std::string_view takeHeader(std::string_view &file) {
  if (file.substr(0, 2) == "PK")
    throw std::runtime_error("it is an .npz archive; unzip it and name the .npy file inside");
  if (file.substr(0, magic.size()) != magic)
    throw std::runtime_error("it is not a .npy file; write one with numpy.save");
  take(file, magic.size());
  int version = static_cast<unsigned char>(take(file, 2)[0]);
  if (version < 1 || version > 3)
    throw std::runtime_error("it has .npy version " + std::to_string(version) +
                             ", and only 1 to 3 are supported");
  std::string_view field = take(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::copy(field.begin(), field.end(), reinterpret_cast<char *>(&length));
  return take(file, length);
}

tin_type elementType(std::string_view descriptor, tin_type wanted) {
  std::string_view code = descriptor.substr(descriptor.find_first_of("<>|=") == 0 ? 1 : 0);
  // numpy.save gives ml_dtypes' float8_e5m2 a code of its own.
  if (wanted != 0 && (code == codeOf(wanted) || (code == "f1" && wanted == TIN_TYPE_FLOAT8_E5M2)))
    return wanted;
  for (auto [known, type] : typeCodes)
    if (code == known)
      return type;
  throw std::runtime_error("its element type '" + std::string(descriptor) +
                           "' is not supported; save real numbers or booleans");
}

/// Saturates, so that an absurd shape is simply more than the file holds.
size_t byteCount(const std::vector<int64_t> &shape, size_t elementBytes) {
  size_t bytes = elementBytes;
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      bytes = SIZE_MAX;
  return bytes;
}

/// `source` has the first axis changing fastest.
void copyFromColumnMajor(const std::byte *source, size_t elementBytes, Array &array) {
  size_t rank = array.shape.size();
  std::vector<size_t> strides(rank, elementBytes);
  for (size_t axis = 1; axis < rank; ++axis)
    strides[axis] = strides[axis - 1] * array.shape[axis - 1];
  std::vector<int64_t> position(rank);
  size_t from = 0;
  for (size_t to = 0; to < array.data.size(); to += elementBytes) {
    std::copy_n(source + from, elementBytes, &array.data[to]);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < array.shape[axis])
        break;
      from -= strides[axis] * array.shape[axis];
      position[axis] = 0;
    }
  }
}

} // namespace

Array parse(std::string_view file, tin_type wanted) {
  Header header = HeaderParser(takeHeader(file)).parse();
  Array array{elementType(*header.descriptor, wanted), std::move(*header.shape), {}};
  size_t elementBytes = tin_type_bits(array.type) / 8;
  std::string_view elements = take(file, byteCount(array.shape, elementBytes));
  const auto *source = reinterpret_cast<const std::byte *>(elements.data());
  array.data.assign(source, source + elements.size());
  if (*header.fortranOrder)
    copyFromColumnMajor(source, elementBytes, array);
  if (header.descriptor->front() == '>')
    for (size_t at = 0; at < array.data.size(); at += elementBytes)
      std::reverse(&array.data[at], &array.data[at] + elementBytes);
  return array;
}

std::string header(tin_type type, const std::vector<int64_t> &shape) {
  std::string text = tin_type_bits(type) == 8 ? "{'descr': '|" : "{'descr': '<";
  text += codeOf(type);
  text += "', 'fortran_order': False, 'shape': (";
  for (size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  text += shape.size() == 1 ? ",), }" : "), }";

  // The version and the length take four bytes. The elements start at a multiple of 64.
  size_t unpadded = magic.size() + 4 + text.size() + 1;
  text.append((64 - unpadded % 64) % 64, ' ') += '\n';
  return std::string(magic) + std::string{1, 0, char(text.size()), char(text.size() >> 8)} + text;
}

} // namespace tinsmith::npy
