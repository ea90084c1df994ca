// IEEE 754's results for the operations that Vulkan lets a device approximate.
#pragma once

#include "Term.h"

namespace tinsmith::vulkan {

/// Of f32 or f64. Where an operand or the result is subnormal, they are the device's own.
Term divide(Term x, Term y);
Term squareRoot(Term x);
/// C's `fmod`.
Term floatRemainder(Term x, Term y);

/// Between f32 and the bits of an f16, which are the lower half of a 32-bit integer.
Term toHalfBits(Term x);
Term fromHalfBits(Term bits);

} // namespace tinsmith::vulkan
