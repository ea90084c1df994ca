/* Applies each function that the host lends to a scalar: f(x), then f(x, 2 * x + 1). */
#include "entry.h"

#define ONE(function) +1

ENTRY {
  int64_t unary = TIN_ABI_UNARY_MATH(ONE), total = unary TIN_ABI_BINARY_MATH(ONE);
  const tin_abi_buffer *output = call->host->bind_output(call->context, 0, &total);
  if (!output)
    return TIN_ABI_HOST_ERROR;
  double x = *(const double *)call->inputs[0].data, *results = output->data;
  for (int64_t i = 0; i < total; ++i)
    results[i] =
        i < unary ? call->host->unary_math[i](x) : call->host->binary_math[i - unary](x, 2 * x + 1);
  return TIN_ABI_OK;
}
