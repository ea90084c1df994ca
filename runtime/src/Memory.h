// Owners of memory. Every allocation of the runtime goes through a tin_allocator here.
#pragma once

#include "tinsmith/runtime.h"

#include <new>
#include <utility>

namespace tinsmith::runtime {

/// The C library's heap, with huge pages for large blocks.
extern const tin_allocator defaultAllocator;

/// Aligned for any type of the runtime and for compiled code. A null result has set the message,
/// in which `purpose` names what the memory was for.
void *allocate(const tin_allocator &allocator, size_t bytes, const char *purpose);

/// For an object that keeps the allocator it came from as its member `allocator`.
template <typename T>
T *create(const tin_allocator &allocator, const char *purpose) {
  void *memory = allocate(allocator, sizeof(T), purpose);
  return memory ? new (memory) T(allocator) : nullptr;
}

template <typename T>
void destroy(T *object) {
  if (!object)
    return;
  tin_allocator allocator = object->allocator;
  object->~T();
  allocator.release(allocator.user, object, sizeof(T));
}

class Immovable {
public:
  Immovable() = default;
  Immovable(const Immovable &) = delete;
  Immovable &operator=(const Immovable &) = delete;
};

/// Bytes that only grow. The allocator must outlive them.
class Block : Immovable {
public:
  ~Block() { release(); }

  /// Growing loses the contents. After success data() is not null, even for 0 bytes.
  [[nodiscard]] bool reserve(const tin_allocator &from, size_t bytes, const char *purpose) {
    return (start && bytes <= size) || grow(from, bytes, purpose);
  }
  unsigned char *data() const { return start; }
  size_t capacity() const { return size; }
  bool contains(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < size;
  }
  void swap(Block &other) noexcept;

private:
  bool grow(const tin_allocator &from, size_t bytes, const char *purpose);
  void release();

  const tin_allocator *allocator = nullptr;
  unsigned char *start = nullptr;
  size_t size = 0;
};

/// Value-initialised elements, whose number is set once.
template <typename T>
class Array {
public:
  ~Array() {
    for (T &element : *this)
      element.~T();
  }

  [[nodiscard]] bool create(const tin_allocator &from, size_t elements, const char *purpose) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(elements, sizeof(T), &bytes))
      bytes = SIZE_MAX;
    if (elements > 0 && !storage.reserve(from, bytes, purpose))
      return false;
    for (; count < elements; ++count)
      new (begin() + count) T();
    return true;
  }
  void swap(Array &other) noexcept {
    storage.swap(other.storage);
    std::swap(count, other.count);
  }

  size_t size() const { return count; }
  T *begin() const { return reinterpret_cast<T *>(storage.data()); }
  T *end() const { return begin() + count; }
  T &operator[](size_t index) const { return begin()[index]; }

private:
  Block storage;
  size_t count = 0;
};

/// Pages from the operating system.
class Mapping : Immovable {
public:
  ~Mapping();

  /// Maps a whole file, read-only.
  tin_status mapFile(const char *path);
  /// Copies code to pages that can be executed, and are never writable at the same time.
  tin_status mapCode(const unsigned char *code, size_t bytes);

  const unsigned char *data() const { return static_cast<const unsigned char *>(start); }
  size_t size() const { return length; }

private:
  bool map(size_t bytes, int protection, int flags, int file);

  void *start = nullptr;
  size_t length = 0;
};

} // namespace tinsmith::runtime
