// A mutex that needs only the C library.
#pragma once

#include "Memory.h"

#include <pthread.h>

namespace tinsmith::runtime {

class Mutex : Immovable {
  friend class Lock;
  pthread_mutex_t handle = PTHREAD_MUTEX_INITIALIZER;
};

class Lock : Immovable {
public:
  explicit Lock(Mutex &mutex) : mutex(mutex) { pthread_mutex_lock(&mutex.handle); }
  ~Lock() { pthread_mutex_unlock(&mutex.handle); }

private:
  Mutex &mutex;
};

} // namespace tinsmith::runtime
