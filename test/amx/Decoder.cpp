// Runs AMX's instructions from the handler of SIGILL. It does not change what CPUID says.
#include "Tiles.h"

#include <ucontext.h>

#include <csignal>
#include <cstring>

namespace amx {
namespace {

enum Prefix { None, P66, PF3, PF2 };
enum Opcode { Control = 0x49, Move = 0x4b, FloatProduct = 0x5c, Int8Product = 0x5e };
constexpr int kRegisterMode = 3;

struct Operand {
  int64_t base = 0, scaledIndex = 0;
};

/// `code` is an instruction with a three-byte VEX prefix. `next` moves past the operand's bytes.
Operand decodeMemory(const uint8_t *code, const uint8_t *&next, const greg_t *saved) {
  static constexpr int kNumbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                      REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                      REG_R12, REG_R13, REG_R14, REG_R15};
  constexpr int kHasSib = 4, kNoIndex = 4, kNoBase = 5;
  int highIndex = ~code[1] >> 3 & 8, highBase = ~code[1] >> 2 & 8;
  int mode = code[4] >> 6, base = code[4] & 7;
  bool isRelative = mode == 0 && base == kNoBase;
  Operand operand;
  if (base == kHasSib) {
    int index = (*next >> 3 & 7) | highIndex;
    operand.scaledIndex = index == kNoIndex ? 0 : saved[kNumbered[index]] * (1 << (*next >> 6));
    base = *next++ & 7;
  }
  bool hasBase = mode != 0 || base != kNoBase;
  if (mode == 1) {
    operand.base = int8_t(*next++); // NOLINT(bugprone-signed-char-misuse)
  } else if (mode == 2 || !hasBase) {
    int32_t offset;
    memcpy(&offset, next, sizeof offset);
    operand.base = offset;
    next += sizeof offset;
  }
  operand.base += hasBase ? saved[kNumbered[base | highBase]] : isRelative ? int64_t(next) : 0;
  return operand;
}

/// Gives the next instruction, or null if this one is not of AMX.
const uint8_t *execute(const uint8_t *code, const greg_t *saved) {
  bool isVex128InMap2 = code[0] == 0xc4 && (code[1] & 31) == 2 && (code[2] & 0x84) == 0;
  if (!isVex128InMap2)
    return nullptr;
  int opcode = code[3], prefix = code[2] & 3;
  int first = code[4] >> 3 & 7, second = code[4] & 7, third = ~code[2] >> 3 & 15;
  const uint8_t *next = code + 5;
  Operand memory = code[4] >> 6 == kRegisterMode ? Operand() : decodeMemory(code, next, saved);
  auto *base = reinterpret_cast<uint8_t *>(memory.base);
  auto *address = reinterpret_cast<uint8_t *>(memory.base + memory.scaledIndex);
  if (opcode == Control && prefix == None)
    configure(address);
  else if (opcode == Control && prefix == P66)
    storeConfiguration(address);
  else if (opcode == Control && prefix == PF2)
    zero(first);
  else if (opcode == Move && prefix == PF3)
    store(first, base, memory.scaledIndex);
  else if (opcode == Move)
    load(first, base, memory.scaledIndex);
  else if (opcode == Int8Product)
    multiplyInt8(first, second, prefix == PF2 || prefix == PF3, third,
                 prefix == PF2 || prefix == P66);
  else if (opcode == FloatProduct && prefix == PF3)
    multiplyBF16(first, second, third);
  else
    return nullptr;
  return next;
}

void onIllegalInstruction(int number, siginfo_t *, void *context) {
  greg_t *saved = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
  if (const uint8_t *next = execute(reinterpret_cast<const uint8_t *>(saved[REG_RIP]), saved)) {
    saved[REG_RIP] = greg_t(next);
    ++instructions;
  } else {
    signal(number, SIG_DFL);
  }
}

[[gnu::constructor]] void installDecoder() {
  struct sigaction action = {};
  action.sa_sigaction = onIllegalInstruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

} // namespace
} // namespace amx
