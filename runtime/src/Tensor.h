// A row-major array, as the C API and compiled code see it.
#pragma once

#include "Memory.h"
#include "tinsmith/abi.h"

struct tin_tensor {
  tin_tensor() = default;
  explicit tin_tensor(const tin_allocator &allocator) : allocator(allocator) {}

  [[nodiscard]] bool create(const tin_allocator &from, tin_type elementType, size_t axes);
  /// Sets the shape, dense strides and `bytes`. Fails on a negative extent, or a size that
  /// overflows.
  [[nodiscard]] bool reshape(const int64_t *extents);
  /// Takes the shape, strides and memory of a tensor of the same type and rank.
  void show(const tin_tensor &other);

  size_t rank() const { return layout.size() / 2; }
  int64_t *shape() const { return layout.begin(); }
  int64_t *strides() const { return layout.begin() + rank(); }
  size_t elementBytes() const { return tin_type_bits(type) / 8; }
  bool isAligned(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) % elementBytes() == 0;
  }
  unsigned char *data() const { return static_cast<unsigned char *>(buffer.data); }
  /// Points the tensor at memory. Compiled code is never given null.
  void bind(void *address, size_t capacity);
  bool isBound() const { return buffer.data != nullptr; }
  void unbind() { buffer.data = nullptr; }

  /// The most bytes that lie in a row wherever a run of them starts.
  size_t runBytes() const;
  /// Where the byte that would be at `position` in a dense copy is.
  unsigned char *locate(size_t position) const;
  void copyTo(unsigned char *dense) const;

  /// Only of a tensor that the caller owns.
  tin_allocator allocator = {};
  tin_type type = 0;
  tin_quantization quantization = {};
  size_t bytes = 0;
  tin_abi_buffer buffer = {};
  /// The extents, then the strides.
  tinsmith::runtime::Array<int64_t> layout;
  /// Empty if the memory is another's.
  tinsmith::runtime::Block storage;
};
