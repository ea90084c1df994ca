// tin-run's own system calls, on POSIX.
#include "System.h"

#include <cerrno>
#include <unistd.h>

namespace tinsmith::run {

std::error_code writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0)
      return {errno, std::generic_category()};
    bytes.remove_prefix(written);
  }
  return {};
}

void redirectOutputToErrors() { dup2(STDERR_FILENO, STDOUT_FILENO); }

} // namespace tinsmith::run
