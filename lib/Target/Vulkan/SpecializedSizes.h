// Lets specialization constants size a shader's workgroup and its shared memory.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace tinsmith::vulkan {

/// Upstream's dialect can say neither, so this edits a serialized module. It must have the
/// constants that `Specializer` declares. An array in shared memory that has a location gets the
/// constant with that id as its length instead.
std::vector<uint32_t> withSpecializedSizes(llvm::ArrayRef<uint32_t> module);

} // namespace tinsmith::vulkan
