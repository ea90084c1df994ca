// Many sessions of one model at once.
#include "Wrapped.h"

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

} // namespace
} // namespace tinsmith::test
