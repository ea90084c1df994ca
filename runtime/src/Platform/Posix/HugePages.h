// What POSIX has no word for. Each system that uses Posix/Pages.cpp defines it.
#pragma once

#include <cstddef>

namespace tinsmith::runtime::platform {

inline constexpr size_t hugePageBytes = size_t{2} << 20;

/// `start` is a multiple of `hugePageBytes`. A system without them does nothing.
void adviseHugePages(void *start, size_t bytes);
/// For a system that would give huge pages unasked.
void adviseSmallPages(void *start, size_t bytes);

} // namespace tinsmith::runtime::platform
