/* values = weights[indices], and nonzero = the indices other than 0, whose number depends on the
 * data and which pass through a later arena. */
#include "entry.h"

enum { TABLE_SIZE = 4 };

struct Lookup {
  const float *table;
  const int64_t *indices;
  float *values;
};

static int32_t gather(const void *arguments, int64_t begin, int64_t end, void *scratch) {
  const struct Lookup *lookup = arguments;
  for (int64_t i = begin; i < end; ++i) {
    if ((uint64_t)lookup->indices[i] >= TABLE_SIZE)
      return TIN_ABI_INDEX_OUT_OF_RANGE;
    lookup->values[i] = lookup->table[lookup->indices[i]];
  }
  return TIN_ABI_OK;
}

ENTRY {
  const int64_t *indices = call->inputs[0].data;
  int64_t count = call->inputs[0].shape[0];
  int64_t *kept = call->host->reserve_arena(call->context, 0, sizeof *kept);
  const tin_abi_buffer *values = kept ? call->host->bind_output(call->context, 0, &count) : 0;
  if (!values)
    return TIN_ABI_HOST_ERROR;
  struct Lookup lookup = {call->weights, indices, values->data};
  tin_abi_launch launch = {gather, &lookup, count, 0, 0, 0};
  int32_t status = call->host->launch(call->context, &launch);
  if (status)
    return status;

  *kept = 0;
  for (int64_t i = 0; i < count; ++i)
    *kept += indices[i] != 0;
  int64_t *found = call->host->reserve_arena(call->context, 3, *kept * sizeof *found);
  const tin_abi_buffer *nonzero = found ? call->host->bind_output(call->context, 1, kept) : 0;
  if (!nonzero)
    return TIN_ABI_HOST_ERROR;
  for (int64_t i = 0, next = 0; i < count; ++i)
    if (indices[i] != 0)
      found[next++] = indices[i];
  for (int64_t i = 0; i < *kept; ++i)
    ((int64_t *)nonzero->data)[i] = found[i];
  return TIN_ABI_OK;
}
