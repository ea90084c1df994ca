// What Python makes of Ctrl-C and of LLVM's fatal errors.
#pragma once

namespace tinsmith::python {

void installHandlers();

} // namespace tinsmith::python
