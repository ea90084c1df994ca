// The pool allocator, alone and under a session.
#include "Wrapped.h"

#include <random>

namespace tinsmith::test {
namespace {

/// Takes and releases blocks at random, and checks that none overlaps another.
void churn(const tin_allocator &allocator) {
  std::mt19937 random(1);
  std::vector<std::pair<unsigned char *, size_t>> held(32);
  for (int step = 0; step < 3000 + 32; ++step) {
    size_t slot = step < 3000 ? random() % held.size() : step - 3000;
    auto &[data, bytes] = held[slot];
    if (data) {
      ASSERT_EQ(size_t(std::count(data, data + bytes, slot)), bytes);
      allocator.release(allocator.user, std::exchange(data, nullptr), bytes);
    } else if (step < 3000) {
      bytes = 1 + random() % 700;
      data = static_cast<unsigned char *>(allocator.allocate(allocator.user, bytes, 64));
      ASSERT_TRUE(data && reinterpret_cast<uintptr_t>(data) % 64 == 0);
      memset(data, int(slot), bytes);
    }
  }
}

TEST(Pool, KeepsBlocksUntilItIsTrimmed) {
  CountingAllocator source;
  api::Pool pool(&source.interface);
  churn(*pool.allocator());
  EXPECT_LT(source.calls, 100U);
  pool.trim();
  EXPECT_EQ(source.live.size(), 1U);
}

TEST(Pool, JoinsWhatIsReleasedInAnArena) {
  std::vector<char> arena(1 << 16);
  api::Pool pool(arena.data() + 3, arena.size() - 3);
  const tin_allocator &allocator = *pool.allocator();
  churn(allocator);
  EXPECT_EQ(allocator.allocate(allocator.user, arena.size(), 64), nullptr);
  EXPECT_NE(allocator.allocate(allocator.user, arena.size() - 512, 64), nullptr);
  EXPECT_THAT([&] { api::Pool(arena.data(), 100); }, throwsWith("an arena needs at least"));
}

TEST(Pool, SaysHowLargeAnArenaMustBe) {
  std::vector<char> arena(1 << 20);
  AffineCase example(500);
  auto peakIn = [&](size_t bytes) {
    api::Pool pool(arena.data(), bytes);
    api::Options options;
    options.threads(2).allocator(TIN_MEMORY_GENERAL, pool.allocator());
    api::Model model = loadWrapped(sampleProgram(), options);
    api::Session session(model, options);
    EXPECT_EQ(runAffine(session, example), example.expected);
    return pool.peakBytes();
  };
  size_t enough = peakIn(arena.size());
  EXPECT_EQ(peakIn(enough), enough);
  EXPECT_THAT([&] { peakIn(enough - 64); }, throwsWith("out of memory"));
}

} // namespace
} // namespace tinsmith::test
