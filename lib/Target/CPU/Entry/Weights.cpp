// The layout of an artifact's weights.
#include "Weights.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"

using namespace mlir;

namespace tinsmith::cpu {

uint64_t WeightLayout::append(uint64_t bytes) {
  return std::exchange(totalBytes,
                       llvm::alignTo(totalBytes + std::max<uint64_t>(bytes, 1), alignment));
}

uint64_t WeightLayout::offsetOf(ElementsAttr constant, const std::optional<Packing> &packing) {
  // Reshapes of one weight share its blob.
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  const void *identity =
      resource ? resource.getRawHandle().getResource() : constant.getAsOpaquePointer();
  auto [entry, isNew] = offsets.try_emplace({identity, packing});
  if (!isNew)
    return entry->second;

  tin::Array array = tin::Array::fromAttribute(constant);
  uint64_t bytes = packing ? packing->byteSize() : array.byteSize();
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
