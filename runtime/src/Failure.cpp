// The thread's error message.
#include "Failure.h"

#include "artifact_generated.h"

#include <cinttypes>
#include <cstdio>

namespace tinsmith::runtime {
namespace {

constexpr char ellipsis[] = "...";
constexpr size_t longestMessage = 2040;
thread_local char message[longestMessage + sizeof ellipsis];

bool continuesUtf8Character(char byte) { return (byte & 0xc0) == 0x80; }

} // namespace

Failure::Failure(tin_status status) : status(status) { message[0] = '\0'; }

Failure &Failure::append(const char *text, size_t bytes) {
  if (length > longestMessage)
    return *this;
  bool fits = bytes <= longestMessage - length;
  if (!fits) {
    bytes = longestMessage - length;
    while (bytes > 0 && continuesUtf8Character(text[bytes]))
      --bytes;
  }
  memcpy(message + length, text, bytes);
  length += bytes;
  message[length] = '\0';
  if (!fits) {
    memcpy(message + length, ellipsis, sizeof ellipsis);
    length = sizeof message;
  }
  return *this;
}

Failure &Failure::operator<<(const char *text) { return append(text, strlen(text)); }

Failure &Failure::appendNumber(uint64_t number) {
  char digits[24];
  return append(digits, snprintf(digits, sizeof digits, "%" PRIu64, number));
}

tin_status brokenContract(const char *what) {
  return Failure(TIN_ERROR_INVALID_MODEL)
         << "the model's code " << what << "; this is a bug in the compiler, please report it";
}

Failure &locate(Failure &failure, const format::Kernel &kernel) {
  if (kernel.nodes()->size() == 0)
    return failure << " in kernel '" << kernel.name()->c_str() << "'";
  const char *separator = kernel.nodes()->size() == 1 ? " in node '" : " in one of the nodes '";
  for (const flatbuffers::String *node : *kernel.nodes()) {
    failure << separator << node->c_str() << "'";
    separator = ", '";
  }
  return failure;
}

} // namespace tinsmith::runtime

const char *tin_last_error() { return tinsmith::runtime::message; }
