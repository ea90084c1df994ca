// The power of two f32.
#pragma once

#include "Term.h"

namespace tinsmith::vulkan {

/// C's `pow`, within one unit in the last place. So a result that f32 can hold is exact.
Term power(Term x, Term y);

} // namespace tinsmith::vulkan
