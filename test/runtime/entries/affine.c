/* y[n, 4] = x[n, 4] * weights[4] + shift[n], through the arena and scratch memory. */
#include "entry.h"

enum { WIDTH = 4 };

struct Rows {
  const float *from, *other;
  float *to;
};

static int32_t scale(const void *arguments, int64_t begin, int64_t end, void *scratch) {
  const struct Rows *rows = arguments;
  volatile float *row = scratch;
  for (int64_t n = begin; n < end; ++n) {
    for (int i = 0; i < WIDTH; ++i)
      row[i] = rows->from[n * WIDTH + i];
    for (int i = 0; i < WIDTH; ++i)
      rows->to[n * WIDTH + i] = row[i] * rows->other[i];
  }
  return TIN_ABI_OK;
}

static int32_t shift(const void *arguments, int64_t begin, int64_t end, void *scratch) {
  const struct Rows *rows = arguments;
  for (int64_t i = begin * WIDTH; i < end * WIDTH; ++i)
    rows->to[i] = rows->from[i] + rows->other[i / WIDTH];
  return TIN_ABI_OK;
}

ENTRY {
  const tin_abi_buffer *x = &call->inputs[0], *shifts = &call->inputs[1];
  int64_t count = x->shape[0];
  if (shifts->shape[0] != count) {
    call->host->fail(call->context, 0, shifts->shape[0], count);
    return TIN_ABI_CHECK_FAILED;
  }
  float *scaled = call->host->reserve_arena(call->context, 0, count * x->strides[0] * 4);
  const tin_abi_buffer *y = scaled ? call->host->bind_output(call->context, 0, x->shape) : 0;
  if (!y)
    return TIN_ABI_HOST_ERROR;

  struct Rows first = {x->data, call->weights, scaled}, second = {scaled, shifts->data, y->data};
  tin_abi_launch scaling = {scale, &first, count, WIDTH * sizeof(float), count * WIDTH, 0};
  tin_abi_launch shifting = {shift, &second, count, 0, count * WIDTH, 1};
  int32_t status = call->host->launch(call->context, &scaling);
  return status ? status : call->host->launch(call->context, &shifting);
}
