/* Firmware that runs a model RUNS times on the input that is linked in, and prints its RESULTS. */
#include "board.h"
#include "model.h"

extern const float pictures[];

static uint64_t workspace[(MODEL_WORKSPACE_BYTES + 7) / 8];

int main(void) {
  float results[RESULTS];
  for (int run = 0; run < RUNS; ++run)
    if (model_run(pictures, results, workspace) != 0)
      return 1;
  for (int i = 0; i < RESULTS; ++i)
    board_print_bits(results[i]);
  board_print("\n");
  return 0;
}
