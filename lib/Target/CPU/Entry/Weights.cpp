// The layout of an artifact's weights: what is stored, and what each variant packs at load.
#include "Weights.h"

#include "../Kernels/Recipes.h"

#include "tinsmith/abi.h"

#include "llvm/Support/xxhash.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace tinsmith::cpu {
namespace {

/// Padding may add this share, and a recipe would take about these bytes, before forms count as
/// larger than their source.
constexpr uint64_t kPaddingShare = 16, kRecipesBytes = 256;

StringRef bytesOfArray(const tin::Array &array) {
  return {reinterpret_cast<const char *>(array.bytes()), size_t(array.byteSize())};
}

/// Each entry point's module has a context, and so types, of its own.
bool isSameKind(Type a, Type b) {
  return a.getTypeID() == b.getTypeID() && a.getIntOrFloatBitWidth() == b.getIntOrFloatBitWidth();
}

/// It is tiny, and would take a pass over the weights.
bool isAlwaysStored(const Packing &packing) {
  return packing.format == PackFormat::ChannelEnergies;
}

bool isExactInBF16(float x) { return (llvm::bit_cast<uint32_t>(x) & 0xFFFF) == 0; }

bool isExactInF16(float x) {
  constexpr float kLargest = 65504, kLeastInOne = 0x1p24F;
  constexpr uint32_t kDroppedBits = 0x1FFF;
  return (llvm::bit_cast<uint32_t>(x) & kDroppedBits) == 0 && std::abs(x) <= kLargest &&
         std::trunc(x * kLeastInOne) == x * kLeastInOne;
}

/// The narrowest floats from which all of the forms come out the same.
PackFormat narrowestSourceFor(const std::map<Packing, uint64_t> &forms, const tin::Array &array) {
  if (forms.begin()->first.isOfIntegers())
    return PackFormat::F32;
  for (PackFormat narrow : {PackFormat::F16, PackFormat::BF16})
    if (llvm::all_of(forms, [&](const auto &form) { return form.first.format == narrow; }))
      return narrow;
  ArrayRef<float> values(reinterpret_cast<const float *>(array.bytes()),
                         array.byteSize() / sizeof(float));
  return llvm::all_of(values, isExactInBF16)  ? PackFormat::BF16
         : llvm::all_of(values, isExactInF16) ? PackFormat::F16
                                              : PackFormat::F32;
}

int64_t bytesPerElement(const Packing &view) { return view.isOfIntegers() ? 1 : sizeof(float); }

/// All of an array, in its own order.
Packing wholeView(const tin::Array &array, const Packing &like) {
  return viewOf({.steps = {{1, 0}},
                 .columns = {array.byteSize() / bytesPerElement(like), 1},
                 .format = like.format});
}

void copyNarrowly(const Packing &view, const std::byte *source, PackFormat floats,
                  std::byte *destination) {
  // With one step, the panels are simply the pieces of one row.
  constexpr int64_t kPiece = 4096;
  int64_t count = elementCountOf(view);
  std::vector<float> wide(count);
  auto *bytes = reinterpret_cast<std::byte *>(wide.data());
  copyDensely(view, source, bytes);
  Packing row{.steps = {{1, 0}}, .columns = {count, 1}, .panelWidth = kPiece, .format = floats};
  row.apply(bytes, destination);
}

} // namespace

WeightLayout::Constant &WeightLayout::find(ElementsAttr attribute) {
  // Reshapes of one weight share its blob.
  auto resource = dyn_cast<DenseResourceElementsAttr>(attribute);
  Constant *&found =
      byIdentity[resource ? resource.getRawHandle().getResource() : attribute.getAsOpaquePointer()];
  if (found)
    return *found;
  tin::Array array = tin::Array::fromAttribute(attribute);
  if (!options.comparesContents)
    return *(found = &constants.emplace_back(array));
  uint64_t hash = llvm::xxh3_64bits(bytesOfArray(array));
  for (const auto &[unused, known] : llvm::make_range(byHash.equal_range(hash)))
    if (isSameKind(known->array.elementType(), array.elementType()) &&
        bytesOfArray(known->array) == bytesOfArray(array))
      return *(found = known);
  byHash.emplace(hash, found = &constants.emplace_back(array));
  return *found;
}

void WeightLayout::expect(ElementsAttr attribute, const std::optional<Packing> &packing) {
  Constant &constant = find(attribute);
  if (!packing)
    constant.isReadAsItIs = true;
  else if (!isAlwaysStored(*packing) && !constant.forms.contains(*packing))
    constant.forms[*packing] = packing->byteSize(constant.array.bytes());
}

void WeightLayout::choose() {
  for (Constant &constant : constants)
    if (options.mayPackAtLoad && !constant.forms.empty())
      choose(constant);
}

void WeightLayout::choose(Constant &constant) const {
  uint64_t formBytes = 0, viewBytes = 0, wholeBytes = constant.array.byteSize();
  std::set<Packing> views;
  for (const auto &[form, bytes] : constant.forms) {
    formBytes += bytes;
    if (views.insert(viewOf(form)).second)
      viewBytes += elementCountOf(form) * bytesPerElement(form);
  }
  constant.keepsItsOrder =
      (constant.isReadAsItIs || viewBytes > wholeBytes) && llvm::all_of(views, hasEvenTaps);
  bool needsNoSource = constant.keepsItsOrder && constant.isReadAsItIs;
  if (!needsNoSource)
    constant.floats = narrowestSourceFor(constant.forms, constant.array);
  uint64_t sourceBytes = needsNoSource ? 0 : constant.keepsItsOrder ? wholeBytes : viewBytes;
  bool areFormsNarrow = constant.forms.begin()->first.format == constant.floats;
  if (constant.floats != PackFormat::F32 && (options.prefersNarrowFloats || areFormsNarrow))
    sourceBytes /= 2;
  constant.isPackedAtLoad = formBytes > sourceBytes + sourceBytes / kPaddingShare + kRecipesBytes;
}

bool WeightLayout::packsAtLoad() const {
  return llvm::any_of(constants, std::mem_fn(&Constant::isPackedAtLoad));
}

uint64_t WeightLayout::append(uint64_t bytes, std::function<void(std::byte *)> write) {
  if (write)
    chunks.push_back({totalBytes, bytes, std::move(write)});
  return std::exchange(totalBytes,
                       llvm::alignTo(totalBytes + std::max<uint64_t>(bytes, 1), options.alignment));
}

uint64_t WeightLayout::store(Constant &constant, const std::optional<Packing> &packing) {
  auto [entry, isNew] = constant.offsets.try_emplace(packing);
  if (!isNew)
    return entry->second;
  const tin::Array &array = constant.array;
  uint64_t bytes = packing ? packing->byteSize(array.bytes()) : array.byteSize();
  return entry->second = append(bytes, [array, packing](std::byte *destination) {
           if (packing)
             packing->apply(array.bytes(), destination);
           else
             std::copy_n(array.bytes(), array.byteSize(), destination);
         });
}

WeightLayout::Place WeightLayout::placeOf(ElementsAttr attribute,
                                          const std::optional<Packing> &packing) {
  Constant &constant = find(attribute);
  if (!packing || !constant.isPackedAtLoad || isAlwaysStored(*packing))
    return {false, store(constant, packing)};
  Variant &variant = variants.back();
  auto [entry, isNew] = variant.offsets.try_emplace({&constant, *packing}, variant.packedBytes);
  if (isNew) {
    variant.steps.push_back({&constant, *packing, variant.packedBytes});
    variant.packedBytes += llvm::alignTo(constant.forms.at(*packing), TIN_ABI_ALIGNMENT);
  }
  return {true, entry->second};
}

uint64_t WeightLayout::offsetOfZeros(uint64_t bytes) {
  if (bytes > zerosBytes) {
    zerosBytes = bytes;
    zerosOffset = append(bytes, nullptr);
  }
  return zerosOffset;
}

uint64_t WeightLayout::storeSource(Constant &constant, const Packing &view) {
  auto [entry, isNew] = constant.sourceOffsets.try_emplace(view);
  if (!isNew)
    return entry->second;
  PackFormat floats = constant.floats;
  uint64_t bytes = elementCountOf(view) * (floats == PackFormat::F32 ? bytesPerElement(view) : 2);
  return entry->second = append(bytes, [array = constant.array, view, floats](std::byte *to) {
           if (floats == PackFormat::F32)
             copyDensely(view, array.bytes(), to);
           else
             copyNarrowly(view, array.bytes(), floats, to);
         });
}

std::vector<std::byte> WeightLayout::recipesOf(const Variant &variant) {
  using Element = format::Recipe::Element;
  std::vector<format::Recipe> recipes;
  for (const auto &[constant, packing, offset] : variant.steps) {
    Element floats = constant->floats == PackFormat::F16    ? Element::F16
                     : constant->floats == PackFormat::BF16 ? Element::BF16
                                                            : Element::F32;
    uint64_t source = !constant->keepsItsOrder ? storeSource(*constant, viewOf(packing))
                      : constant->isReadAsItIs
                          ? store(*constant, std::nullopt)
                          : storeSource(*constant, wholeView(constant->array, packing));
    format::Recipe &recipe = recipes.emplace_back(
        recipeOf(constant->keepsItsOrder ? packing : ofDenseCopy(packing), source, floats));
    recipe.offset = offset;
    recipe.bytes = constant->forms.at(packing);
  }
  llvm::stable_sort(recipes, [&](const format::Recipe &a, const format::Recipe &b) {
    return lowestSourceOf(a) < lowestSourceOf(b);
  });
  const auto *bytes = reinterpret_cast<const std::byte *>(recipes.data());
  return {bytes, bytes + recipes.size() * sizeof(format::Recipe)};
}

void WeightLayout::finish(MutableArrayRef<std::vector<Program>> programsOfVariants) {
  uint64_t keptBytes = totalBytes;
  auto recipes = llvm::map_to_vector(variants, [&](const Variant &x) { return recipesOf(x); });
  for (auto [programs, variant, own] : llvm::zip_equal(programsOfVariants, variants, recipes))
    for (Program &program : programs) {
      program.recipes = own;
      program.packedBytes = variant.packedBytes;
      program.weightBytes = totalBytes;
      program.sourceBytes = totalBytes - keptBytes;
      program.repeatsWeights = true;
    }
  Program &first = programsOfVariants.front().front();
  first.repeatsWeights = false;
  first.weights = std::move(chunks);
}

} // namespace tinsmith::cpu
