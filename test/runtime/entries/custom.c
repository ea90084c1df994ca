/* y[n] = in_place(pair(x[n], x[n]), x[n]), by two custom ops. */
#include "entry.h"

ENTRY {
  const tin_abi_buffer *x = &call->inputs[0];
  void *middle = call->host->reserve_arena(call->context, 0, 4 * x->shape[0]);
  const tin_abi_buffer *y = middle ? call->host->bind_output(call->context, 0, x->shape) : 0;
  if (!y)
    return TIN_ABI_HOST_ERROR;
  struct {
    void *addresses[3];
    int64_t extents[3];
  } operands;
  operands.extents[0] = operands.extents[1] = operands.extents[2] = x->shape[0];
  operands.addresses[0] = operands.addresses[1] = x->data;
  operands.addresses[2] = middle;
  int32_t status = call->host->run_custom_op(call->context, 0, &operands);
  operands.addresses[0] = middle;
  operands.addresses[2] = y->data;
  return status ? status : call->host->run_custom_op(call->context, 1, &operands);
}
