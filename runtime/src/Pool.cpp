// An allocator that keeps what is released: first fit, in the order of addresses.
#include "ArtifactFormat.h"
#include "Failure.h"
#include "Lock.h"
#include "tinsmith/abi.h"

#include <algorithm>
#include <memory>

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

constexpr size_t grain = TIN_ABI_ALIGNMENT;

/// At the start of a free range, or of a block from the source. As a block's first grain is never
/// free, the ranges of two blocks are never joined.
struct Span {
  Span *next;
  size_t bytes;

  char *start() { return reinterpret_cast<char *>(this); }
  char *end() { return start() + bytes; }
};

} // namespace

struct tin_pool {
  explicit tin_pool(const tin_allocator &source) : allocator(source) {}
  ~tin_pool() {
    while (blocks)
      releaseBlock(blocks);
  }

  void *take(size_t bytes) {
    Span **link = &gaps;
    while (*link && (*link)->bytes < bytes)
      link = &(*link)->next;
    if (!*link)
      return arena ? nullptr : addBlock(bytes);
    Span *gap = *link;
    *link = gap->bytes == bytes ? gap->next
                                : new (gap->start() + bytes) Span{gap->next, gap->bytes - bytes};
    if (arena)
      peakBytes = std::max<size_t>(peakBytes, gap->start() + bytes - arena);
    return gap;
  }

  void give(void *data, size_t bytes) {
    Span *before = nullptr, **link = &gaps;
    while (*link && std::less<void *>()(*link, data))
      link = &(before = *link)->next;
    Span *gap = *link = new (data) Span{*link, bytes};
    for (Span *span : {gap, before})
      if (span && span->next && span->end() == span->next->start())
        *span = {span->next->next, span->bytes + span->next->bytes};
  }

  void trim() {
    for (Span **block = &blocks; *block;) {
      Span **link = &gaps;
      while (*link && (*link)->start() != (*block)->start() + grain)
        link = &(*link)->next;
      if (*link && (*link)->end() == (*block)->end()) {
        *link = (*link)->next;
        releaseBlock(*block);
      } else {
        block = &(*block)->next;
      }
    }
  }

  void *addBlock(size_t bytes) {
    void *memory = allocator.allocate(allocator.user, grain + bytes, grain);
    if (!memory)
      return nullptr;
    blocks = new (memory) Span{blocks, grain + bytes};
    peakBytes = std::max(peakBytes, heldBytes += blocks->bytes);
    return blocks->start() + grain;
  }

  void releaseBlock(Span *&link) {
    Span *block = std::exchange(link, link->next);
    heldBytes -= block->bytes;
    allocator.release(allocator.user, block, block->bytes);
  }

  static void *allocate(void *user, size_t bytes, size_t alignment) {
    auto *pool = static_cast<tin_pool *>(user);
    Lock lock(pool->mutex);
    bool isPossible = alignment <= grain && bytes > 0 && bytes <= PTRDIFF_MAX;
    return isPossible ? pool->take(format::alignUp(bytes, grain)) : nullptr;
  }

  static void release(void *user, void *data, size_t bytes) {
    auto *pool = static_cast<tin_pool *>(user);
    Lock lock(pool->mutex);
    pool->give(data, format::alignUp(bytes, grain));
  }

  /// The source, which in the caller's arena only takes back the pool itself.
  tin_allocator allocator;
  tin_allocator interface = {this, allocate, release};
  char *arena = nullptr;
  Mutex mutex;
  Span *gaps = nullptr, *blocks = nullptr;
  size_t heldBytes = 0, peakBytes = 0;
};

tin_status tin_pool_create(const tin_allocator *source, tin_pool **pool) {
  return createHandle(source, "a pool", pool, [](tin_pool &) { return TIN_OK; });
}

tin_status tin_pool_create_in(void *arena, size_t bytes, tin_pool **pool) {
  constexpr size_t ownBytes = format::alignUp(sizeof(tin_pool), grain);
  *pool = nullptr;
  void *start = arena;
  if (!arena || !std::align(grain, ownBytes + grain, start, bytes))
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "an arena needs at least " << ownBytes + 2 * grain << " bytes";
  *pool = new (start) tin_pool({nullptr, nullptr, [](void *, void *, size_t) {}});
  (*pool)->arena = static_cast<char *>(arena);
  (*pool)->give(static_cast<char *>(start) + ownBytes, (bytes - ownBytes) / grain * grain);
  return TIN_OK;
}

void tin_pool_destroy(tin_pool *pool) { destroy(pool); }

const tin_allocator *tin_pool_allocator(tin_pool *pool) { return &pool->interface; }

void tin_pool_trim(tin_pool *pool) {
  Lock lock(pool->mutex);
  pool->trim();
}

size_t tin_pool_peak_bytes(tin_pool *pool) {
  Lock lock(pool->mutex);
  return pool->peakBytes;
}
