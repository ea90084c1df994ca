// Many sessions of one model at once.
#include "Wrapped.h"

#include <optional>
#include <thread>

namespace tinsmith::test {
namespace {

void onNewThreads(void *, size_t count, void (*work)(void *, size_t), void *data) {
  std::vector<std::thread> threads;
  while (threads.size() < count)
    threads.emplace_back(work, data, threads.size());
  for (std::thread &thread : threads)
    thread.join();
}

TEST(Concurrency, EightSessionsShareAModelAndAPool) {
  api::Pool pool;
  api::Model model = loadWrapped(sampleProgram());
  auto serve = [&](size_t number) {
    api::Options options;
    options.threads(3).allocator(TIN_MEMORY_GENERAL, pool.allocator());
    if (number % 2)
      options.threadPool({nullptr, 2, onNewThreads});
    api::Session session(model, options);
    for (int64_t run = 1; run <= 25; ++run) {
      AffineCase example(13 * run + int64_t(number));
      EXPECT_EQ(runAffine(session, example), example.expected);
      EXPECT_THAT([&] { session.output("y" + std::to_string(number)); },
                  throwsWith("'y" + std::to_string(number)));
    }
  };
  onNewThreads(
      nullptr, 8,
      [](void *body, size_t number) { (*static_cast<decltype(serve) *>(body))(number); }, &serve);
}

TEST(Concurrency, SiblingsShareTheWorkersOfOneSession) {
  api::Model model = loadWrapped(sampleProgram());
  api::Options options;
  options.threads(3);
  api::Session original(model, options);
  auto serve = [&](size_t number) {
    api::Session sibling = original.sibling();
    EXPECT_EQ(tin_session_thread_count(sibling.get()), 3U);
    for (int64_t run = 1; run <= 200; ++run) {
      AffineCase example(13 * run + int64_t(number));
      EXPECT_EQ(runAffine(number == 0 ? original : sibling, example), example.expected);
    }
  };
  onNewThreads(
      nullptr, 4,
      [](void *body, size_t number) { (*static_cast<decltype(serve) *>(body))(number); }, &serve);
}

TEST(Concurrency, ASiblingRunsWhileAKernelHoldsTheWorkers) {
  api::Model model = loadWrapped(sampleProgram());
  std::optional<api::Session> original;
  auto runSiblingFirst = [](void *user, size_t count, void (*work)(void *, size_t), void *data) {
    api::Session sibling = (*static_cast<decltype(original) *>(user))->sibling();
    AffineCase example(777);
    EXPECT_EQ(runAffine(sibling, example), example.expected);
    onNewThreads(nullptr, count, work, data);
  };
  api::Options options;
  options.threadPool({&original, 2, runSiblingFirst});
  original.emplace(model, options);
  AffineCase example(1000);
  EXPECT_EQ(runAffine(*original, example), example.expected);
}

} // namespace
} // namespace tinsmith::test
