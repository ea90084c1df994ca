/* Starts a Cortex-M, and talks to the host by semihosting. */
#include "board.h"

#include <stdint.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };

extern char stack_end[], zeros[], zeros_end[];
int main(void);

static void ask_host(uintptr_t request, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = request, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print(const char *text) { ask_host(WRITE_TEXT, (uintptr_t)text); }

void board_print_bits(float number) {
  union {
    float number;
    uint32_t bits;
  } value = {number};
  char text[10];
  text[0] = ' ';
  text[9] = 0;
  for (int i = 8; i > 0; --i, value.bits >>= 4)
    text[i] = "0123456789abcdef"[value.bits & 15];
  board_print(text);
}

static void fault(void) { ask_host(EXIT, FAILED); }

static void reset(void) {
  /* Switches the floating-point unit on. */
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20;
  __asm__ volatile("dsb\nisb");
  for (volatile char *byte = zeros; byte < zeros_end; ++byte)
    *byte = 0;
  ask_host(EXIT, main() == 0 ? FINISHED : FAILED);
}

__attribute__((used, section(".vectors"))) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_end, {reset, fault, fault}};
