// A mutex on the platform's waiting, so that it needs no library and no port.
#pragma once

#include "Memory.h"
#include "Platform/Platform.h"

namespace tinsmith::runtime {

class Mutex : Immovable {
  friend class Lock;
  /// `contended` means that a thread may be asleep, which releasing must then wake.
  enum : uint32_t { unlocked, locked, contended };
  std::atomic<uint32_t> state{unlocked};
};

class Lock : Immovable {
public:
  explicit Lock(Mutex &mutex) : state(mutex.state) {
    uint32_t expected = Mutex::unlocked;
    if (state.compare_exchange_strong(expected, Mutex::locked, std::memory_order_acquire))
      return;
    while (state.exchange(Mutex::contended, std::memory_order_acquire) != Mutex::unlocked)
      platform::waitWhileEqual(state, Mutex::contended);
  }
  ~Lock() {
    if (state.exchange(Mutex::unlocked, std::memory_order_release) == Mutex::contended)
      platform::wakeOne(state);
  }

private:
  std::atomic<uint32_t> &state;
};

} // namespace tinsmith::runtime
