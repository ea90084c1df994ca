// Builds the message that tin_last_error returns, without allocating.
#pragma once

#include "tinsmith/runtime.h"

#include <type_traits>

namespace tinsmith::format {
struct Kernel;
} // namespace tinsmith::format

namespace tinsmith::runtime {

/// Replaces this thread's message: `return Failure(TIN_ERROR_SYSTEM) << "cannot open " << path;`
/// Inlined into every error path, its methods would be a sixth of the library.
class Failure {
public:
  [[gnu::cold, gnu::noinline]] explicit Failure(tin_status status);

  [[gnu::noinline]] Failure &append(const char *text, size_t bytes);
  [[gnu::noinline]] Failure &operator<<(const char *text);
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  Failure &operator<<(Integer number) {
    if constexpr (std::is_signed_v<Integer>)
      if (number < 0)
        return (*this << "-").appendNumber(0 - static_cast<uint64_t>(number));
    return appendNumber(number);
  }

  operator tin_status() const { return status; }

private:
  [[gnu::noinline]] Failure &appendNumber(uint64_t number);

  tin_status status;
  size_t length = 0;
};

/// For compiled code that did what the ABI forbids. `what` follows "the model's code".
tin_status brokenContract(const char *what);
/// Appends " in node 'NAME'", or as near to that as the kernel allows.
Failure &locate(Failure &failure, const format::Kernel &kernel);

} // namespace tinsmith::runtime
