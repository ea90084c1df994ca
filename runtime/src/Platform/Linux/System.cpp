// Linux's names, and its transparent huge pages.
#include "Platform/Platform.h"
#include "Platform/Posix/HugePages.h"

#include <sys/mman.h>

namespace tinsmith::runtime::platform {

const char systemName[] = "linux";
const char vulkanLibrary[] = "libvulkan.so.1";

void adviseHugePages(void *start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

void adviseSmallPages(void *start, size_t bytes) { madvise(start, bytes, MADV_NOHUGEPAGE); }

} // namespace tinsmith::runtime::platform
