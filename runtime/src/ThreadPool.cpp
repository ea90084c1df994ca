// Publishing a launch, claiming its units, and waiting.
#include "ThreadPool.h"

#include "ArtifactFormat.h"
#include "Failure.h"

#include <algorithm>
#include <utility>

namespace tinsmith::runtime {
namespace {

/// A claim takes half of what is left, so a share is at most six kernel calls, and the last are
/// small enough for threads to finish together.
constexpr uint32_t unitsPerShare = 32;
constexpr unsigned epochShift = 14;
constexpr unsigned cursorBits = 7;
static_assert(unitsPerShare < 1 << cursorBits && 2 * cursorBits <= epochShift);
static_assert(unitsPerShare * ThreadPool::maxThreads < 1 << epochShift);

/// The unclaimed units of a share, counted from its start. A share that bears an earlier epoch
/// than the launch is untouched, so nobody has to reset it.
struct Share {
  uint64_t epoch;
  uint32_t front, back;

  static Share unpack(uint64_t word) {
    constexpr uint32_t mask = (1 << cursorBits) - 1;
    return {word >> epochShift, uint32_t(word >> cursorBits) & mask, uint32_t(word) & mask};
  }
  uint64_t pack() const { return epoch << epochShift | front << cursorBits | back; }
};

/// Paces a loop that polls memory.
class Spinner {
public:
  /// Waits a moment. Returns false once the wait has grown too long to be worth a processor.
  bool spin() {
    if (++polls % pollsPerClockRead != 0) {
      platform::spinHint();
      return true;
    }
    int64_t now = platform::nanosecondsNow();
    if (polls == pollsPerClockRead)
      deadline = now + patienceNanoseconds;
    return now < deadline;
  }

private:
  static constexpr uint64_t pollsPerClockRead = 64;
  static constexpr int64_t patienceNanoseconds = 200'000;

  uint64_t polls = 0;
  int64_t deadline = 0;
};

} // namespace

/// Announces a launch. One with no units tells the workers to exit.
struct ThreadPool::Ticket {
  uint64_t epoch;
  uint32_t units;

  static Ticket unpack(uint64_t word) {
    return {word >> epochShift, uint32_t(word) & ((1 << epochShift) - 1)};
  }
  uint64_t pack() const { return epoch << epochShift | units; }
  uint32_t participants(size_t threads) const { return std::min<size_t>(threads, units); }
};

tin_status ThreadPool::start(const tin_allocator &allocator, size_t threadCount) {
  threadCount = std::min(threadCount ? threadCount : platform::processorCount(), maxThreads);
  if (!threads.create(allocator, threadCount, "the threads"))
    return TIN_ERROR_OUT_OF_MEMORY;
  process = platform::processId();
  for (; startedThreads < threadCount; ++startedThreads) {
    Thread &thread = threads[startedThreads];
    thread.pool = this;
    thread.worker = {serve, &thread};
    if (platform::Error error = platform::startThread(thread.worker))
      return Failure(TIN_ERROR_SYSTEM) << "cannot start " << threadCount << " threads ("
                                       << platform::describe(error).text << "); ask for fewer";
  }
  return TIN_OK;
}

tin_status ThreadPool::borrow(const tin_allocator &allocator, const tin_thread_pool &pool) {
  if (!pool.run || pool.threads == 0)
    return Failure(TIN_ERROR_INVALID_ARGUMENT) << "a thread pool needs threads and run";
  borrowed = pool;
  return threads.create(allocator, std::min(pool.threads, maxThreads), "the threads")
             ? TIN_OK
             : TIN_ERROR_OUT_OF_MEMORY;
}

ThreadPool::~ThreadPool() {
  // The child of a fork has no workers: there, the caller has been taking every share itself.
  if (platform::processId() != process)
    return;
  publish({++epoch, 0});
  for (size_t index = 1; index < startedThreads; ++index)
    platform::joinThread(threads[index].worker);
}

bool ThreadPool::growScratch(const tin_allocator &allocator, size_t bytes) {
  size_t stride = format::alignUp(bytes, separation), total = 0;
  if (stride < bytes || __builtin_mul_overflow(stride, size(), &total))
    total = SIZE_MAX;
  bool grown = scratch.reserve(allocator, total, "the kernels' scratch memory");
  scratchStride = grown ? stride : 0;
  return grown;
}

TIN_CALLS_COMPILED_CODE int32_t ThreadPool::run(tin_abi_kernel kernel, const void *arguments,
                                                int64_t taskCount, int64_t firstTask) {
  if (taskCount <= 0)
    return TIN_ABI_OK;
  ++epoch;
  if (taskCount == 1 || size() == 1)
    return kernel(arguments, firstTask, firstTask + taskCount, scratchFor(0, epoch));

  Ticket ticket = {epoch, uint32_t(std::min<uint64_t>(taskCount, unitsPerShare * size()))};
  launch.kernel = kernel;
  launch.arguments = arguments;
  launch.firstTask = firstTask;
  launch.taskCount = taskCount;
  launch.status.store(TIN_ABI_OK, std::memory_order_relaxed);
  publish(ticket);
  if (borrowed.run) {
    auto work = [](void *data, size_t self) {
      auto *pool = static_cast<ThreadPool *>(data);
      pool->participate(self, Ticket::unpack(pool->launch.ticket.load()));
    };
    borrowed.run(borrowed.user, ticket.participants(size()), work, this);
  } else {
    participate(0, ticket);
  }
  awaitUnits(ticket);
  return launch.status.load(std::memory_order_relaxed);
}

void *ThreadPool::scratchFor(uint32_t self, uint64_t launchEpoch) {
  auto *own = scratch.data() + self * scratchStride;
  if (scratchStride != 0 && std::exchange(threads[self].scratchEpoch, launchEpoch) != launchEpoch)
    memset(own, 0, sizeof(int64_t));
  return own;
}

void ThreadPool::publish(Ticket ticket) {
  // Sequentially consistent, as is the worker that sets the alarm and then looks for a ticket:
  // at least one of the two sees the other.
  launch.ticket.store(ticket.pack());
  if (launch.alarm.load() % 2 != 0) {
    launch.alarm.fetch_add(1);
    platform::wakeAll(launch.alarm);
  }
}

void ThreadPool::awaitUnits(Ticket ticket) {
  issuedUnits += ticket.units;
  for (Spinner spinner;;) {
    uint64_t finished = 0;
    for (const Thread &thread : threads)
      finished += thread.finishedUnits.load(std::memory_order_acquire);
    if (finished == issuedUnits)
      return;
    // The worker that holds the last claim may be waiting for this very processor.
    if (!spinner.spin())
      platform::yieldThread();
  }
}

void ThreadPool::serve(void *argument) {
  auto *thread = static_cast<Thread *>(argument);
  ThreadPool &pool = *thread->pool;
  platform::nameThisThread("tin-worker");
  for (Ticket ticket = pool.awaitLaunchAfter(0); ticket.units != 0;
       ticket = pool.awaitLaunchAfter(ticket.epoch))
    pool.participate(thread - pool.threads.begin(), ticket);
}

ThreadPool::Ticket ThreadPool::awaitLaunchAfter(uint64_t seen) {
  for (Spinner spinner;;) {
    Ticket ticket = Ticket::unpack(launch.ticket.load(std::memory_order_acquire));
    if (ticket.epoch != seen)
      return ticket;
    if (spinner.spin())
      continue;
    uint32_t alarm = launch.alarm.fetch_or(1) | 1;
    if (Ticket::unpack(launch.ticket.load()).epoch == seen)
      platform::waitWhileEqual(launch.alarm, alarm);
  }
}

void ThreadPool::participate(uint32_t self, Ticket ticket) {
  uint32_t participants = ticket.participants(size());
  if (self >= participants)
    return;
  for (uint32_t owner = self; owner < participants; ++owner)
    drainShare(self, owner, ticket);
  for (uint32_t owner = 0; owner < self; ++owner)
    drainShare(self, owner, ticket);
}

void ThreadPool::drainShare(uint32_t self, uint32_t owner, Ticket ticket) {
  std::atomic<uint64_t> &word = threads[owner].share;
  uint32_t participants = ticket.participants(size());
  uint32_t first = owner * ticket.units / participants;
  uint32_t length = (owner + 1) * ticket.units / participants - first;

  // A claim carries no data, so it is relaxed: the ticket and the finished counts order the rest.
  // With a stale ticket every claim fails, because its launch left these shares empty.
  for (uint64_t seen = word.load(std::memory_order_relaxed);;) {
    Share left = Share::unpack(seen);
    if (left.epoch < ticket.epoch)
      left = {ticket.epoch, 0, length};
    if (left.epoch > ticket.epoch || left.front == left.back)
      return;
    uint32_t count = (left.back - left.front + 1) / 2;
    uint32_t begin = first + (owner == self ? left.front : left.back - count);
    if (owner == self)
      left.front += count;
    else
      left.back -= count;
    if (word.compare_exchange_weak(seen, left.pack(), std::memory_order_relaxed)) {
      runUnits(self, begin, begin + count, ticket);
      seen = word.load(std::memory_order_relaxed);
    }
  }
}

TIN_CALLS_COMPILED_CODE void ThreadPool::runUnits(uint32_t self, uint32_t begin, uint32_t end,
                                                  Ticket ticket) {
  uint32_t units = ticket.units;
  // unit * taskCount / units, in a form that cannot overflow.
  uint64_t whole = launch.taskCount / units;
  uint32_t spare = launch.taskCount % units;
  auto firstTask = [&](uint32_t unit) -> int64_t {
    return launch.firstTask + unit * whole + unit * spare / units;
  };
  if (int32_t status = launch.kernel(launch.arguments, firstTask(begin), firstTask(end),
                                     scratchFor(self, ticket.epoch)))
    launch.status.store(status, std::memory_order_relaxed);

  std::atomic<uint64_t> &finished = threads[self].finishedUnits;
  finished.store(finished.load(std::memory_order_relaxed) + (end - begin),
                 std::memory_order_release);
}

} // namespace tinsmith::runtime
