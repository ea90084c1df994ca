// Reads and writes range tables.
#include "tinsmith/Dialect/Tin/Quantize/RangeTable.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <charconv>
#include <cmath>

using namespace mlir;
namespace json = llvm::json;

namespace tinsmith::quantization {
namespace {

constexpr StringLiteral kFormat = "tinsmith-ranges";
constexpr int64_t kVersion = 1;
/// Beyond it, or its reciprocal, a factor would cost a weight its bits.
constexpr float kLargestFactor = 1e12F;

/// With the fewest digits that give the same float again.
std::string spell(ArrayRef<float> values) {
  auto shortest = [](float value) {
    std::array<char, 32> digits{};
    return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  };
  return llvm::join(llvm::map_range(values, shortest), ", ");
}

std::string spellEntry(const std::vector<float> &values) { return "[" + spell(values) + "]"; }

std::string spellEntry(const std::optional<TensorRange> &range) {
  if (!range)
    return "null";
  return R"({"min": )" + spell(range->chosen.min) + R"(, "max": )" + spell(range->chosen.max) +
         R"(, "seen": )" + spellEntry({range->seen.min, range->seen.max}) + "}";
}

std::string spellEntry(Raise raise) { return raise == Raise::Wider ? R"("wider")" : R"("float")"; }

std::string spellEntry(uint32_t checksum) { return std::to_string(checksum); }

std::string spellEntry(const Nudges &nudges) {
  std::vector<uint8_t> packed(llvm::divideCeil(nudges.size(), 4));
  for (auto [i, nudge] : llvm::enumerate(nudges))
    packed[i / 4] |= (nudge & 3) << (i % 4 * 2);
  return llvm::formatv(R"({{"count": {0}, "bits": "{1}"})", nudges.size(),
                       llvm::encodeBase64(packed));
}

template <typename T>
void writeSection(raw_ostream &stream, StringRef title, const ByName<T> &entries) {
  stream << ",\n  \"" << title << "\": {";
  llvm::ListSeparator comma(",");
  for (const auto &[name, entry] : entries)
    stream << comma << "\n    " << json::Value(name) << ": " << spellEntry(entry);
  stream << "\n  }";
}

bool read(const json::Value *value, float &number) {
  std::optional<double> wide = value ? value->getAsNumber() : std::nullopt;
  number = float(wide.value_or(NAN));
  return std::isfinite(number);
}

bool read(const json::Value *value, std::vector<float> &numbers) {
  const json::Array *list = value->getAsArray();
  return list && llvm::all_of(*list, [&](const json::Value &element) {
           return read(&element, numbers.emplace_back());
         });
}

bool read(const json::Value *value, std::optional<TensorRange> &range) {
  const json::Object *fields = value->getAsObject();
  if (!fields)
    return value->kind() == json::Value::Null;
  Range chosen;
  if (!read(fields->get("min"), chosen.min) || !read(fields->get("max"), chosen.max))
    return false;
  std::vector<float> seen;
  bool hasSeen = fields->get("seen") && read(fields->get("seen"), seen) && seen.size() == 2;
  range = {chosen, hasSeen ? Range{seen[0], seen[1]} : chosen};
  return chosen.min <= chosen.max;
}

bool read(const json::Value *value, Raise &raise) {
  raise = value->getAsString() == "wider" ? Raise::Wider : Raise::Float;
  return raise == Raise::Wider || value->getAsString() == "float";
}

bool read(const json::Value *value, uint32_t &checksum) {
  int64_t number = value->getAsInteger().value_or(-1);
  checksum = uint32_t(number);
  return checksum == number;
}

bool read(const json::Value *value, Nudges &nudges) {
  const json::Object *fields = value->getAsObject();
  std::vector<char> packed;
  if (!fields ||
      llvm::errorToBool(llvm::decodeBase64(fields->getString("bits").value_or("?"), packed)))
    return false;
  int64_t count = fields->getInteger("count").value_or(-1);
  if (count < 0 || llvm::divideCeil(count, 4) != packed.size())
    return false;
  for (int64_t i = 0; i < count; ++i)
    nudges.push_back(int8_t(llvm::SignExtend32<2>(packed[i / 4] >> (i % 4 * 2))));
  return !llvm::is_contained(nudges, -2);
}

template <typename T>
llvm::Error readSection(const json::Object &root, StringRef title, StringRef form,
                        ByName<T> &entries) {
  if (!root.get(title))
    return llvm::Error::success();
  const json::Object *section = root.getObject(title);
  if (!section)
    return llvm::createStringError("\"" + title + "\" must be an object");
  for (const auto *entry : json::sortedElements(*section))
    if (!read(&entry->second, entries[entry->first.str()]))
      return llvm::createStringError("'" + entry->first.str() + "' under \"" + title +
                                     "\" must be " + form);
  return llvm::Error::success();
}

llvm::Error checkHeader(const json::Object *root) {
  if (!root || root->getString("format") != kFormat || !root->getInteger("version"))
    return llvm::createStringError("this is no range table; write one with --save-ranges");
  if (int64_t version = *root->getInteger("version"); version != kVersion)
    return llvm::createStringError(
        llvm::formatv("the table has version {0}, but this Tinsmith reads version {1}; "
                      "upgrade, or calibrate again",
                      version, kVersion));
  for (const auto &[key, value] : *root)
    if (!llvm::is_contained<StringRef>({"format", "version", "unrolled", "ranges", "factors",
                                        "means", "raised", "nudges", "compensated"},
                                       key.str()))
      return llvm::createStringError(
          "the table has no section \"" + key.str() +
          "\"; it has ranges, factors, means, raised, nudges and compensated");
  return llvm::Error::success();
}

llvm::Expected<RangeTable> parse(StringRef text) {
  // Editors on Windows begin a file with a byte order mark.
  text.consume_front("\xEF\xBB\xBF");
  llvm::Expected<json::Value> document = json::parse(text);
  if (!document)
    return llvm::createStringError("the range table is not valid JSON, at [line:column, byte] " +
                                   llvm::toString(document.takeError()));
  const json::Object *root = document->getAsObject();
  if (llvm::Error error = checkHeader(root))
    return std::move(error);
  RangeTable table;
  constexpr StringLiteral kList = "a list of finite numbers";
  if (llvm::Error error = readSection(
          *root, "ranges", R"(null, or {"min": a, "max": b} with finite a <= b)", table.ranges))
    return std::move(error);
  if (llvm::Error error = readSection(*root, "factors", kList, table.factors))
    return std::move(error);
  if (llvm::Error error = readSection(*root, "means", kList, table.means))
    return std::move(error);
  if (llvm::Error error = readSection(*root, "raised", R"("wider" or "float")", table.raised))
    return std::move(error);
  if (llvm::Error error =
          readSection(*root, "nudges", "a count and its bits, as they were written", table.nudges))
    return std::move(error);
  if (llvm::Error error = readSection(*root, "compensated", "a checksum", table.compensated))
    return std::move(error);
  table.isUnrolled = root->getBoolean("unrolled").value_or(false);
  for (const auto &[name, factors] : table.factors)
    for (float factor : factors)
      if (factor < 1 / kLargestFactor || factor > kLargestFactor)
        return llvm::createStringError("the factors of '" + name + "' must lie in [1e-12, 1e12]");
  return table;
}

} // namespace

llvm::Expected<RangeTable> RangeTable::load(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    return llvm::createStringError(path + ": cannot read the file: " + file.getError().message());
  llvm::Expected<RangeTable> table = parse((*file)->getBuffer());
  if (!table)
    return llvm::createStringError(path + ": " + llvm::toString(table.takeError()));
  return table;
}

std::string RangeTable::str() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << "{\n  \"format\": \"" << kFormat << "\",\n  \"version\": " << kVersion;
  if (isUnrolled)
    stream << ",\n  \"unrolled\": true";
  writeSection(stream, "ranges", ranges);
  writeSection(stream, "factors", factors);
  writeSection(stream, "means", means);
  if (!raised.empty())
    writeSection(stream, "raised", raised);
  if (!nudges.empty())
    writeSection(stream, "nudges", nudges);
  if (!compensated.empty())
    writeSection(stream, "compensated", compensated);
  stream << "\n}\n";
  return text;
}

} // namespace tinsmith::quantization
