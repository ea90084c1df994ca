// Decompresses a variant's code.
#pragma once

#include <cstddef>

namespace tinsmith::runtime {

/// Reads a zlib stream (RFC 1950 and 1951), but not its checksum. False unless the stream is well
/// formed and gives exactly `outputBytes`.
bool inflate(const unsigned char *input, size_t inputBytes, unsigned char *output,
             size_t outputBytes);

} // namespace tinsmith::runtime
