// Shapes and accessors of tensors.
#include "Tensor.h"

bool tin_tensor::create(const tin_allocator &allocator, tin_type elementType, size_t axes) {
  type = elementType;
  return layout.create(allocator, 2 * axes, "a tensor's shape");
}

bool tin_tensor::reshape(const int64_t *extents) {
  int64_t elements = 1;
  for (size_t axis = rank(); axis-- > 0;) {
    shape()[axis] = extents[axis];
    strides()[axis] = elements;
    if (extents[axis] < 0 || __builtin_mul_overflow(elements, extents[axis], &elements))
      return false;
  }
  ptrdiff_t total = 0;
  if (__builtin_mul_overflow(elements, elementBytes(), &total))
    return false;
  bytes = total;
  return true;
}

void tin_tensor::bind(void *address, size_t capacity) {
  alignas(TIN_ABI_ALIGNMENT) static char noElements;
  buffer = {address ? address : &noElements, shape(), strides(), static_cast<int64_t>(capacity)};
}

tin_type tin_tensor_type(const tin_tensor *tensor) { return tensor->type; }
size_t tin_tensor_rank(const tin_tensor *tensor) { return tensor->rank(); }
const int64_t *tin_tensor_shape(const tin_tensor *tensor) { return tensor->shape(); }
const void *tin_tensor_data(const tin_tensor *tensor) { return tensor->buffer.data; }
size_t tin_tensor_bytes(const tin_tensor *tensor) { return tensor->bytes; }
