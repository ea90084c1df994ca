// Threads, the clock, dynamic libraries and the text of errors.
#include "Platform/Platform.h"

#include <cstdio>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace tinsmith::runtime::platform {

ErrorText describe(Error error) {
  ErrorText result;
  snprintf(result.text, sizeof result.text, "%s", strerror(error));
  return result;
}

// A pthread_t is an integer on some systems and a pointer on others, which only this cast covers.
static_assert(sizeof(pthread_t) <= sizeof(uintptr_t));

Error startThread(Thread &thread) {
  auto enter = [](void *self) -> void * {
    static_cast<Thread *>(self)->run(static_cast<Thread *>(self)->argument);
    return nullptr;
  };
  pthread_t handle;
  if (Error error = pthread_create(&handle, nullptr, enter, &thread))
    return error;
  thread.handle = (uintptr_t)handle;
  return 0;
}

void joinThread(Thread &thread) { pthread_join((pthread_t)thread.handle, nullptr); }

void yieldThread() { sched_yield(); }

int64_t processId() { return getpid(); }

int64_t nanosecondsNow() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

void *loadLibrary(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void *findSymbol(void *library, const char *name) { return dlsym(library, name); }

} // namespace tinsmith::runtime::platform
