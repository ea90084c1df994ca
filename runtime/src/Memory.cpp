// The default allocator, growing blocks and mapped pages.
#include "Memory.h"

#include "ArtifactFormat.h"
#include "Failure.h"
#include "File.h"
#include "tinsmith/abi.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace tinsmith::runtime {
namespace {

constexpr size_t hugePageBytes = size_t{2} << 20;

void *allocateFromHeap(void *, size_t bytes, size_t alignment) {
  // Kernels stride through their arena, and with small pages they miss the TLB as they go.
  bool huge = bytes >= hugePageBytes / 2;
  if (huge)
    alignment = hugePageBytes;
  bytes = format::alignUp(bytes, alignment);
  void *data = aligned_alloc(alignment, bytes);
  if (data && huge)
    madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

void releaseToHeap(void *, void *data, size_t) { free(data); }

} // namespace

const tin_allocator defaultAllocator = {nullptr, allocateFromHeap, releaseToHeap};

tin_status checkAllocator(const tin_allocator *allocator) {
  if (allocator && !(allocator->allocate && allocator->release))
    return Failure(TIN_ERROR_INVALID_ARGUMENT) << "an allocator needs both allocate and release";
  return TIN_OK;
}

void *allocate(const tin_allocator &allocator, size_t bytes, const char *purpose) {
  void *data =
      bytes <= PTRDIFF_MAX ? allocator.allocate(allocator.user, bytes, TIN_ABI_ALIGNMENT) : nullptr;
  if (!data)
    Failure(TIN_ERROR_OUT_OF_MEMORY)
        << "out of memory: cannot allocate " << bytes << " bytes for " << purpose;
  return data;
}

bool Block::grow(const tin_allocator &from, size_t bytes, const char *purpose) {
  // Sizes that creep up from run to run, as a sequence's do, then seldom need a new block.
  bytes = std::max({bytes, size + size / 4, size_t{TIN_ABI_ALIGNMENT}});
  release();
  allocator = &from;
  start = static_cast<unsigned char *>(allocate(from, bytes, purpose));
  size = start ? bytes : 0;
  return start != nullptr;
}

bool Block::openGap(const tin_allocator &from, size_t used, size_t offset, size_t gap,
                    const char *purpose) {
  if (used + gap > size) {
    Block larger;
    if (!larger.reserve(from, 2 * (used + gap), purpose))
      return false;
    std::copy_n(start, used, larger.start);
    swap(larger);
  }
  memmove(start + offset + gap, start + offset, used - offset);
  return true;
}

bool Block::assign(const tin_allocator &from, const char *text, const char *purpose) {
  Block copy;
  if (!copy.reserve(from, strlen(text) + 1, purpose))
    return false;
  memcpy(copy.start, text, strlen(text) + 1);
  swap(copy);
  return true;
}

void Block::release() {
  if (start)
    allocator->release(allocator->user, start, size);
}

void Block::swap(Block &other) noexcept {
  std::swap(allocator, other.allocator);
  std::swap(start, other.start);
  std::swap(size, other.size);
}

Mapping::~Mapping() {
  if (start)
    munmap(start, length);
}

bool Mapping::map(size_t bytes, int protection, int flags, int file) {
  void *pages = mmap(nullptr, bytes, protection, flags, file, 0);
  if (pages == MAP_FAILED)
    return false;
  start = pages;
  length = bytes;
  return true;
}

tin_status Mapping::mapFile(const File &file) {
  bool isMapped = file.size() == 0 || map(file.size(), PROT_READ, MAP_PRIVATE, file.descriptor);
  return isMapped ? TIN_OK : file.refuse();
}

tin_status Mapping::reserveFor(const File &file) {
  if (file.size() == 0)
    return TIN_OK;
  size_t bytes = format::alignUp(file.size(), getpagesize());
  if (!map(bytes + hugePageBytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1))
    return Failure(TIN_ERROR_OUT_OF_MEMORY)
           << "out of memory: cannot allocate " << file.size() << " bytes to read a file into";
  // With small pages, the faults would take longer than the copy.
  auto address = reinterpret_cast<uintptr_t>(start);
  size_t skipped = format::alignUp(address, hugePageBytes) - address;
  if (skipped > 0)
    munmap(start, skipped);
  munmap(data() + skipped + bytes, hugePageBytes - skipped);
  start = data() + skipped;
  length = file.size();
  madvise(start, bytes, MADV_HUGEPAGE);
  return TIN_OK;
}

void Mapping::seal() { mprotect(start, length, PROT_READ); }

tin_status Mapping::mapCode(const unsigned char *code, size_t bytes) {
  if (map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {
    char *first = static_cast<char *>(memcpy(start, code, bytes));
    __builtin___clear_cache(first, first + bytes);
    if (mprotect(start, bytes, PROT_READ | PROT_EXEC) == 0)
      return TIN_OK;
  }
  return Failure(TIN_ERROR_SYSTEM)
         << "cannot get executable memory for the model's code: " << strerror(errno);
}

} // namespace tinsmith::runtime
