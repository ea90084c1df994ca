// Choices that Vulkan leaves to a driver, and that lavapipe never makes.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tinsmith::testing {

/// Whether the environment's TWIST has this word.
///
///   rtz        f16 rounds towards zero, and never to infinity, as on Adreno
///   ftz        subnormal f16 are flushed, as on Adreno
///   rcp        a quotient is a product with the reciprocal, as on AMD
///   turns      an angle is scaled to turns in f32, as on AMD
///   loose      quotients, roots and other functions are two units in f32's last place too small
///   controls   the device offers to keep subnormal f16, which lavapipe does anyway
///   raspberry  the limits and features of a Raspberry Pi 4 or 5
///   adreno618  those of an Adreno 618
///   narrow     the same with a range of 64 KB, so that small tensors are bound in pieces
///   queues     the device also has a queue that cannot draw
///   molten     the device has only the portability subset, as MoltenVK's do
///   discrete   the device says that it has memory of its own, so all copies are staged
bool wants(std::string_view twist);

/// The same module, but for those choices. `rtz` and `ftz` yield to its execution modes.
std::vector<uint32_t> twistShader(std::span<const uint32_t> code);

} // namespace tinsmith::testing
