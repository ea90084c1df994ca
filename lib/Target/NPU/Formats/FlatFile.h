// What the writers and readers of both FlatBuffers formats share.
#pragma once

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Target/NPU/Formats.h"

#include "llvm/ADT/StringSet.h"

#include <flatbuffers/flatbuffers.h>

namespace tinsmith::npu {

using flatbuffers::Offset;

class FlatWriter : public flatbuffers::FlatBufferBuilder {
public:
  Offset<flatbuffers::Vector<int32_t>> integers(llvm::ArrayRef<int64_t> values) {
    return CreateVector(std::vector<int32_t>(values.begin(), values.end()));
  }

  Offset<flatbuffers::Vector<uint8_t>> aligned(const void *data, size_t size) {
    // FlatBuffers' offsets have 31 bits. This leaves room for the tables.
    expect(GetSize() + size < (2000U << 20),
           "the file would exceed 2 GB, which the format cannot hold; quantize the model");
    ForceVectorAlignment(size, 1, 16);
    return CreateVector(static_cast<const uint8_t *>(data), size);
  }

  /// The name, or if that is taken the name with a number.
  std::string claim(const std::string &wanted) {
    std::string name = wanted;
    while (!names.insert(name).second)
      name = wanted + ":" + std::to_string(++repeats[wanted]);
    return name;
  }

  std::string bytes() { return {reinterpret_cast<const char *>(GetBufferPointer()), GetSize()}; }

private:
  llvm::StringSet<> names;
  llvm::StringMap<int> repeats;
};

template <typename Root>
const Root &verifiedRoot(llvm::StringRef bytes, const char *identifier) {
  expect(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
             flatbuffers::Verifier(bytes.bytes_begin(), bytes.size(), 64, 1 << 24)
                 .VerifyBuffer<Root>(identifier),
         "the file is damaged; compile the model again");
  return *flatbuffers::GetRoot<Root>(bytes.data());
}

/// An element of a vector that a file may lack.
template <typename Vector>
auto elementOf(const Vector *vector, int64_t index) {
  expect(vector && index >= 0 && index < vector->size(),
         "the file is damaged; compile the model again");
  return vector->Get(index);
}

template <typename Vector>
auto elementsOf(const Vector *vector) {
  using Elements = std::vector<decltype(vector->Get(0))>;
  return vector ? Elements(vector->begin(), vector->end()) : Elements();
}

} // namespace tinsmith::npu
