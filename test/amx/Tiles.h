// AMX's instructions, on the calling thread's tiles. Each aborts where the hardware would fault.
#pragma once

#include <cstdint>

namespace amx {

/// Null releases the tiles.
void configure(const void *configuration);
void storeConfiguration(void *configuration);
void zero(int tile);
void load(int tile, const uint8_t *memory, int64_t stride);
void store(int tile, uint8_t *memory, int64_t stride);
void multiplyInt8(int accumulators, int lhs, bool lhsIsSigned, int rhs, bool rhsIsSigned);
void multiplyBF16(int accumulators, int lhs, int rhs);

/// All that this thread has run, emulated or stepped through.
extern thread_local uint64_t instructions;

} // namespace amx
