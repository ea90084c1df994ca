// What tin-run needs beyond the C++ library and StagedFile. Each system implements it in a file.
#pragma once

#include <string_view>
#include <system_error>

namespace tinsmith::run {

/// To a descriptor of the C library.
std::error_code writeAll(int descriptor, std::string_view bytes);
/// From now on, what is printed goes to the standard error.
void redirectOutputToErrors();

} // namespace tinsmith::run
