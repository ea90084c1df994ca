// A dense row-major array, as the C API and compiled code see it.
#pragma once

#include "Memory.h"
#include "tinsmith/abi.h"

struct tin_tensor {
  [[nodiscard]] bool create(const tin_allocator &allocator, tin_type elementType, size_t axes);
  /// Sets the shape, the strides and `bytes`. Fails on a negative extent, or a size that
  /// overflows.
  [[nodiscard]] bool reshape(const int64_t *extents);

  size_t rank() const { return layout.size() / 2; }
  int64_t *shape() const { return layout.begin(); }
  int64_t *strides() const { return layout.begin() + rank(); }
  size_t elementBytes() const { return tin_type_bits(type) / 8; }
  bool isAligned(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) % elementBytes() == 0;
  }
  /// Points the tensor at memory. Compiled code is never given null.
  void bind(void *address, size_t capacity);
  bool isBound() const { return buffer.data != nullptr; }
  void unbind() { buffer.data = nullptr; }

  tin_type type = 0;
  size_t bytes = 0;
  tin_abi_buffer buffer = {};
  /// The extents, then the strides.
  tinsmith::runtime::Array<int64_t> layout;
  /// Empty if the memory is the caller's.
  tinsmith::runtime::Block storage;
};
