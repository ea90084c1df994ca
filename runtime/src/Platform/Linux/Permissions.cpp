// The features that Linux gives a process only when it asks.
#include "Platform/Platform.h"
#include "ProcessorFeatures.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace tinsmith::runtime::platform {

bool requestFeature([[maybe_unused]] const char *name) {
#if defined(__x86_64__)
  using namespace format::x86;
  static_assert(archPrctl == SYS_arch_prctl);
  return strcmp(name, tilesFeature) == 0 && syscall(archPrctl, requestPermission, tileData) == 0;
#else
  return false;
#endif
}

} // namespace tinsmith::runtime::platform
