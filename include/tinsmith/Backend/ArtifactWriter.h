// Lays compiled programs out as the bytes of a .tin file.
#pragma once

#include "tinsmith/Conversion/Program.h"

#include <memory>
#include <utility>

namespace tinsmith {

struct ArtifactMetadata {
  /// The compiler's name and version.
  std::string producer;
  /// The model's own keys and values, kept in this order.
  std::vector<std::pair<std::string, std::string>> properties;
};

/// The bytes of a .tin file, aligned so that tin_model_load_memory uses them in place. They keep
/// their address when the buffer is moved.
class ArtifactBuffer {
public:
  const std::byte *data() const { return pages.get(); }
  size_t size() const { return usedBytes; }
  /// Where a variant's sections start.
  struct Offsets {
    uint64_t weights, recipes;
  };
  const Offsets &offsetsOf(size_t variant) const { return offsets[variant]; }

private:
  friend std::optional<ArtifactBuffer> writeArtifact(const std::vector<Program> &,
                                                     const ArtifactMetadata &);
  struct Unmap {
    size_t bytes;
    void operator()(std::byte *start) const;
  };

  ArtifactBuffer(std::byte *start, size_t mappedBytes) : pages(start, Unmap{mappedBytes}) {}

  std::unique_ptr<std::byte, Unmap> pages;
  size_t usedBytes = 0;
  std::vector<Offsets> offsets;
};

/// Writes `variants`, one or more in order of preference. Those whose weights come out equal share
/// them. The same arguments give the same bytes. Returns nothing if memory runs out.
std::optional<ArtifactBuffer> writeArtifact(const std::vector<Program> &variants,
                                            const ArtifactMetadata &metadata);

} // namespace tinsmith
