// The layout of an artifact's weights.
#include "Weights.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace tinsmith::cpu {

uint64_t WeightLayout::append(uint64_t bytes) {
  return std::exchange(totalBytes,
                       llvm::alignTo(totalBytes + std::max<uint64_t>(bytes, 1), alignment));
}

const void *WeightLayout::firstEqualTo(const tin::Array &array, const void *identity) {
  auto bytesOf = [](const tin::Array &x) {
    return StringRef(reinterpret_cast<const char *>(x.bytes()), x.byteSize());
  };
  uint64_t hash = llvm::xxh3_64bits(bytesOf(array));
  for (const auto &[unused, known] : llvm::make_range(byHash.equal_range(hash)))
    if (bytesOf(known.first) == bytesOf(array))
      return known.second;
  byHash.insert({hash, {array, identity}});
  return identity;
}

uint64_t WeightLayout::offsetOf(ElementsAttr constant, const std::optional<Packing> &packing) {
  // Reshapes of one weight share its blob.
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  const void *identity =
      resource ? resource.getRawHandle().getResource() : constant.getAsOpaquePointer();
  tin::Array array = tin::Array::fromAttribute(constant);
  if (comparesContents)
    identity = firstEqualTo(array, identity);
  auto [entry, isNew] = offsets.try_emplace({identity, packing});
  if (!isNew)
    return entry->second;

  uint64_t bytes = packing ? packing->byteSize(array.bytes()) : array.byteSize();
  entry->second = append(bytes);
  chunks.push_back({entry->second, bytes, [array, packing](std::byte *destination) {
                      if (packing)
                        packing->apply(array.bytes(), destination);
                      else
                        std::copy_n(array.bytes(), array.byteSize(), destination);
                    }});
  return entry->second;
}

uint64_t WeightLayout::offsetOfZeros(uint64_t bytes) {
  if (bytes > zerosBytes) {
    zerosBytes = bytes;
    zerosOffset = append(bytes);
  }
  return zerosOffset;
}

} // namespace tinsmith::cpu
