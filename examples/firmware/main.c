/* Classifies the digits that are linked in, on a Cortex-M with no operating system and no heap. */
#include "board.h"
#include "digits.h"

/* From the file of pictures, 8 by 8 bytes each. */
extern const uint8_t pictures[], pictures_end[];

static uint64_t workspace[(DIGITS_WORKSPACE_BYTES + 7) / 8];

int main(void) {
  for (const uint8_t *picture = pictures; picture < pictures_end;
       picture += DIGITS_IN_IMAGE_COUNT) {
    float scores[DIGITS_OUT_PROBABILITIES_COUNT];
    if (digits_run(picture, scores, workspace) != 0)
      return 1;
    int best = 0;
    for (int digit = 1; digit < DIGITS_OUT_PROBABILITIES_COUNT; ++digit)
      best = scores[digit] > scores[best] ? digit : best;
    board_print((const char[]){(char)('0' + best), ':', 0});
    for (int digit = 0; digit < DIGITS_OUT_PROBABILITIES_COUNT; ++digit)
      board_print_bits(scores[digit]);
    board_print("\n");
  }
  return 0;
}
