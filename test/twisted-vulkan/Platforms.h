// Gives the device a queue that cannot draw, or MoltenVK's rules.
#pragma once

#include <string_view>
#include <vulkan/vulkan_core.h>

namespace tinsmith::testing {

/// Gives `ours` in place of the function that was found, which it keeps in `real`.
template <typename Function>
PFN_vkVoidFunction intercept(PFN_vkVoidFunction found, Function &real, Function ours) {
  real = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(ours);
}

/// What the process is to call for the real loader's function of that name.
PFN_vkVoidFunction twistPlatform(std::string_view name, PFN_vkVoidFunction found);

} // namespace tinsmith::testing
