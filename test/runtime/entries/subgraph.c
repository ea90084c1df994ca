/* Hands its input to the first subgraph, and what that gives to the second. */
#include "entry.h"

ENTRY {
  int64_t extent = 2;
  float middle[2];
  const tin_abi_buffer *output = call->host->bind_output(call->context, 0, &extent);
  if (!output)
    return TIN_ABI_HOST_ERROR;
  void *buffers[3];
  buffers[0] = call->inputs[0].data;
  buffers[1] = middle;
  buffers[2] = output->data;
  int32_t status = call->host->run_subgraph(call->context, 0, buffers, 5);
  return status ? status : call->host->run_subgraph(call->context, 1, buffers + 1, 7);
}
