// Counts a thread's instructions between its readings of the clock, by single-stepping.
//
// With AMX_COUNT_FROM=N, each reading prints the count so far, and it steps from the Nth to the
// next.
#include "Tiles.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

extern "C" int clock_gettime(clockid_t clock, timespec *time) noexcept {
  constexpr uint64_t kTrapFlag = 1 << 8;
  static thread_local long readings;
  if (const char *first = getenv("AMX_COUNT_FROM")) {
    __writeeflags(__readeflags() & ~kTrapFlag);
    fprintf(stderr, "instructions: %lu\n", amx::instructions);
    if (++readings == strtol(first, nullptr, 10)) {
      // An instruction that is emulated never completes, and so is not counted twice.
      signal(SIGTRAP, [](int) { ++amx::instructions; });
      __writeeflags(__readeflags() | kTrapFlag);
    }
  }
  return int(syscall(SYS_clock_gettime, clock, time));
}
