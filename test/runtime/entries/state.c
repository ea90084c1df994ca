/* Appends x[rows, n] to a history that grows in place, and adds its first column to totals[rows].
 * It fails at its very end if x starts with a negative number. */
#include "entry.h"

ENTRY {
  const tin_abi_buffer *x = &call->inputs[0], *past = &call->inputs[1], *before = &call->inputs[2];
  int64_t rows = x->shape[0], count = x->shape[1], length = past->shape[1];
  if (past->shape[0] != rows) {
    call->host->fail(call->context, 0, past->shape[0], rows);
    return TIN_ABI_CHECK_FAILED;
  }
  int64_t shape[] = {rows, length + count};
  const tin_abi_buffer *history = call->host->bind_output(call->context, 0, shape);
  const tin_abi_buffer *totals = history ? call->host->bind_output(call->context, 1, shape) : 0;
  if (!totals)
    return TIN_ABI_HOST_ERROR;
  const float *fresh = x->data;
  for (int64_t row = 0; row < rows; ++row) {
    volatile float *end = (float *)history->data + row * history->strides[0] + length;
    for (int64_t i = 0; i < count; ++i)
      end[i] = fresh[row * count + i];
    ((volatile float *)totals->data)[row] = ((const float *)before->data)[row] + fresh[row * count];
  }
  return fresh[0] < 0 ? TIN_ABI_INDEX_OUT_OF_RANGE : TIN_ABI_OK;
}
