// The heap, and mapped pages.
#include "Platform/Platform.h"
#include "Platform/Posix/HugePages.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace tinsmith::runtime::platform {
namespace {

/// `alignment` is a power of two.
uintptr_t roundUpTo(uintptr_t value, uintptr_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

Error mapPages(Pages::Kind kind, size_t bytes, int protection, int flags, int file, Pages &pages) {
  void *start = mmap(nullptr, bytes, protection, MAP_PRIVATE | flags, file, 0);
  if (start == MAP_FAILED)
    return errno;
  pages = {start, bytes, kind};
  return 0;
}

} // namespace

void *allocateAligned(size_t bytes, size_t alignment) {
  // Kernels stride through their arena, and with small pages they miss the TLB as they go.
  bool isHuge = bytes >= hugePageBytes / 2;
  if (isHuge)
    alignment = hugePageBytes;
  bytes = roundUpTo(bytes, alignment);
  void *data = aligned_alloc(alignment, bytes);
  if (data && isHuge)
    adviseHugePages(data, bytes);
  return data;
}

void freeAligned(void *data) { free(data); }

Error mapFile(FileHandle file, size_t bytes, Pages &pages) {
  return mapPages(Pages::Kind::file, bytes, PROT_READ, 0, int(file), pages);
}

Error mapZeros(size_t bytes, Pages &pages) {
  // With small pages, the faults would take longer than reading a file into them does. So this maps
  // a huge page too much, and keeps the part that starts at a multiple of one.
  size_t kept = roundUpTo(bytes, sysconf(_SC_PAGESIZE));
  if (Error error = mapPages(Pages::Kind::zeros, kept + hugePageBytes, PROT_READ | PROT_WRITE,
                             MAP_ANONYMOUS | MAP_NORESERVE, -1, pages))
    return error;
  auto address = reinterpret_cast<uintptr_t>(pages.start);
  size_t skipped = roundUpTo(address, hugePageBytes) - address;
  char *start = static_cast<char *>(pages.start) + skipped;
  if (skipped > 0)
    munmap(pages.start, skipped);
  munmap(start + kept, hugePageBytes - skipped);
  adviseHugePages(start, kept);
  pages.start = start;
  pages.bytes = bytes;
  return 0;
}

Error mapSparse(size_t bytes, Pages &pages) {
  Error error =
      mapPages(Pages::Kind::zeros, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, pages);
  if (!error)
    adviseSmallPages(pages.start, bytes);
  return error;
}

Error mapCode(const void *code, size_t bytes, Pages &pages) {
  Pages copy;
  if (Error error =
          mapPages(Pages::Kind::code, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, copy))
    return error;
  char *first = static_cast<char *>(memcpy(copy.start, code, bytes));
  __builtin___clear_cache(first, first + bytes);
  if (mprotect(first, bytes, PROT_READ | PROT_EXEC) != 0) {
    Error error = errno;
    unmap(copy);
    return error;
  }
  pages = copy;
  return 0;
}

void makeReadOnly(const Pages &pages) { mprotect(pages.start, pages.bytes, PROT_READ); }

void discardPages(const void *start, size_t bytes) {
  auto address = reinterpret_cast<uintptr_t>(start);
  size_t page = sysconf(_SC_PAGESIZE), skipped = roundUpTo(address, page) - address;
  if (bytes >= skipped + page)
    madvise(const_cast<char *>(static_cast<const char *>(start)) + skipped,
            (bytes - skipped) / page * page, MADV_DONTNEED);
}

void unmap(const Pages &pages) { munmap(pages.start, pages.bytes); }

} // namespace tinsmith::runtime::platform
