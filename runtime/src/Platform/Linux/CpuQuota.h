// The processor time that the process's cgroups allow it.
#pragma once

#include <cstddef>

namespace tinsmith::runtime::platform {

/// The tightest quota of the process's cgroup and of those above it, in processors and rounded up.
/// SIZE_MAX if there is none. `root` is put before every path.
size_t cpuQuota(const char *root = "");

} // namespace tinsmith::runtime::platform
