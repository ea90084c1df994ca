// What the shader generators may assume of a GPU.
#include "tinsmith/Target/Vulkan/Variant.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace tinsmith::vulkan {

Expected<Matrices> Matrices::parse(StringRef text) {
  Matrices shape{};
  StringRef rest = text;
  auto read = [&](int64_t &number, int64_t most, StringRef separator) {
    return !rest.consumeInteger(10, number) && number >= 4 && number <= most &&
           isPowerOf2_64(number) && rest.consume_front(separator);
  };
  if (read(shape.rows, 32, "x") && read(shape.columns, 32, "x") && read(shape.depth, 32, "/") &&
      read(shape.subgroup, 64, "") && rest.empty())
    return shape;
  return createStringError(
      "'" + text +
      "' is no shape of cooperative matrices; write MxNxK/subgroup "
      "size in powers of two from 4 to 32 (64 for the size), as in 16x16x16/32");
}

std::string Matrices::feature() const {
  return formatv("cooperative_matrix:{0}x{1}x{2}/{3}", rows, columns, depth, subgroup);
}

Expected<std::vector<Variant>> variantsFor(const Options &options) {
  bool halves = options.precision == "f16";
  if (!halves && options.precision != "f32")
    return createStringError("the Vulkan target has no precision '" + options.precision +
                             "'; use f32 or f16");
  if (!halves && !options.keepF32.empty())
    return createStringError("nodes can only be kept in f32 where the precision is f16");

  const Variant typed{.allTypes = true};
  Variant full = typed;
  full.subgroups = full.dotProducts = full.largeGroups = full.floatControls = true;
  std::vector<Variant> variants;
  auto inHalves = [](Variant variant) {
    variant.halves = true;
    return variant;
  };
  for (const std::string &text : options.cooperativeMatrices) {
    Expected<Matrices> shape = Matrices::parse(text);
    if (!shape)
      return shape.takeError();
    if (halves)
      variants.emplace_back(inHalves(full)).matrices = *shape;
  }
  if (halves)
    variants.emplace_back(inHalves(full)).halfControls = true;
  variants.push_back(halves ? inHalves(full) : full);
  if (!options.portable)
    return variants;
  if (halves)
    variants.insert(variants.end(), {inHalves(typed), full});
  variants.insert(variants.end(), {typed, Variant()});
  return variants;
}

} // namespace tinsmith::vulkan
