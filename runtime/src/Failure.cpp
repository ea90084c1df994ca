// The thread's error message.
#include "Failure.h"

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

} // namespace tinsmith::runtime

const char *tin_last_error() { return tinsmith::runtime::message; }
