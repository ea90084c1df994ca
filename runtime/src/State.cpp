// An output that is an input of the next run, without a copy.
#include "Session.h"

#include <algorithm>

namespace tinsmith::runtime {

constexpr const char *purpose = "a state";

bool State::attach(tin_session &owner, const format::State &description, size_t capacityHint) {
  session = &owner;
  input = &owner.inputs[description.input()];
  output = &owner.outputs[description.output()];
  axis = description.axis();
  hint = capacityHint;
  const format::Tensor &declared = *owner.entry->inputs()->Get(description.input());
  return offer.create(owner.allocator, declared.element_type(), declared.shape()->size());
}

void State::reset() {
  input->unbind();
  output->unbind();
}

bool State::assign(const tin_tensor &source) {
  Block fresh;
  Block &target = contains(source.data()) || source.bytes > storage.capacity() ? fresh : storage;
  // Growing states are often fed their own output, which is a little longer each time.
  size_t room = source.bytes > storage.capacity() ? storage.capacity() + storage.capacity() / 4 : 0;
  if (!target.reserve(session->stateAllocator, std::max(source.bytes, room), purpose))
    return false;
  source.copyTo(target.data());
  storage.swap(target);
  reset();
  // The source's own size shows that this cannot overflow.
  static_cast<void>(input->reshape(source.shape()));
  capacity = axis < 0 ? 0 : input->shape()[axis];
  input->bind(storage.data(), storage.capacity());
  return true;
}

/// A dynamic dimension takes its size from another input that has the same name for it, or is 0.
int64_t State::firstExtent(size_t position) const {
  auto declared = [&](const tin_tensor &tensor, size_t at) {
    return session->entry->inputs()->Get(&tensor - session->inputs.begin())->shape()->Get(at);
  };
  const format::Dimension *own = declared(*input, position);
  if (!own->expression())
    return own->extent();
  for (const tin_tensor &other : session->inputs)
    for (size_t at = 0; at < other.rank() && other.isBound() && int64_t(position) != axis; ++at)
      if (const flatbuffers::String *name = declared(other, at)->expression();
          name && strcmp(name->c_str(), own->expression()->c_str()) == 0)
        return other.shape()[at];
  return 0;
}

tin_status State::startRun() {
  if (input->isBound())
    return TIN_OK;
  for (size_t position = 0; position < input->rank(); ++position)
    input->shape()[position] = firstExtent(position);
  size_t bytes = input->reshape(input->shape()) ? input->bytes : SIZE_MAX;
  if (bytes > 0 && !storage.reserve(session->stateAllocator, bytes, purpose))
    return TIN_ERROR_OUT_OF_MEMORY;
  input->bind(storage.data(), storage.capacity());
  memset(input->data(), 0, bytes);
  isProvisional = true;
  return TIN_OK;
}

/// Gives a tensor whose shape is set the strides of the storage.
void State::spread(tin_tensor &tensor) const {
  for (int64_t outer = axis - 1; outer >= 0; --outer)
    tensor.strides()[outer] =
        tensor.strides()[outer + 1] * (outer + 1 == axis ? capacity : tensor.shape()[outer + 1]);
  tensor.bind(storage.data(), storage.capacity());
}

bool State::bindOutput() {
  if (axis < 0) {
    if (!output->storage.reserve(session->stateAllocator, output->bytes, purpose))
      return false;
    output->bind(output->storage.data(), output->storage.capacity());
    return true;
  }
  size_t rows = 1, itemBytes = output->strides()[axis] * output->elementBytes(), stepBytes = 0;
  bool overflows = false;
  for (int64_t outer = 0; outer < axis; ++outer)
    overflows |= __builtin_mul_overflow(rows, output->shape()[outer], &rows);
  overflows |= __builtin_mul_overflow(rows, itemBytes, &stepBytes);
  size_t length = output->shape()[axis];
  if (input->bytes == 0)
    capacity = stepBytes == 0 ? length : storage.capacity() / stepBytes;
  if (length > capacity) {
    size_t next = length <= hint ? hint : 2 * length, bytes = 0;
    overflows |= __builtin_mul_overflow(next, stepBytes, &bytes);
    Block larger;
    if (!larger.reserve(session->stateAllocator, overflows ? SIZE_MAX : bytes, purpose))
      return false;
    for (size_t row = 0; row < rows && input->bytes > 0; ++row)
      memcpy(larger.data() + row * next * itemBytes, storage.data() + row * capacity * itemBytes,
             input->bytes / rows);
    storage.swap(larger);
    capacity = next;
  }
  spread(*input);
  spread(*output);
  return true;
}

void State::advance() {
  if (axis < 0)
    storage.swap(output->storage);
  input->show(*output);
  isProvisional = false;
}

void State::endRun() {
  if (std::exchange(isProvisional, false))
    reset();
}

} // namespace tinsmith::runtime
