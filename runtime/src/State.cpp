// An output that is an input of the next run, without a copy.
#include "Float16.h"
#include "Session.h"

#include <algorithm>

namespace tinsmith::runtime {

constexpr const char *purpose = "a state";

static size_t saturatedProduct(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : saturatedSize(product);
}

/// Visits each run of elements that lie in a row, with its position in a dense copy.
template <typename Element, typename Visit>
static void forEachRun(const tin_tensor &tensor, Visit visit) {
  for (size_t position = 0, run = tensor.runBytes(); position < tensor.bytes; position += run)
    visit(reinterpret_cast<const Element *>(tensor.locate(position)), run / sizeof(Element),
          position / sizeof(Element));
}

State::Lines::Lines(const tin_tensor &tensor, int64_t axis)
    : rowBytes(saturatedProduct(tensor.strides()[axis], tensor.elementBytes())) {
  for (int64_t outer = 0; outer < axis; ++outer)
    count = saturatedProduct(count, tensor.shape()[outer]);
  stepBytes = saturatedProduct(count, rowBytes);
}

bool State::attach(tin_session &owner, const format::State &description, size_t capacityHint) {
  session = &owner;
  input = &owner.inputs[description.input()];
  output = &owner.outputs[description.output()];
  axis = description.axis();
  lengthAxis = description.length_axis().value_or(axis);
  hint = grows() ? capacityHint : 0;
  isFloat16 = description.float16();
  tin_type declared = input->type;
  if (isFloat16)
    input->type = output->type = TIN_TYPE_FLOAT16;
  return offer.create(owner.allocator, declared, input->rank()) &&
         (!isFloat16 || widened.create(owner.allocator, declared, input->rank()));
}

void State::reset() {
  input->unbind();
  output->unbind();
  widened.unbind();
  knowsEnds = false;
  mirroredRows = 0;
}

const tin_tensor *State::value() {
  if (!hasValue() || !isFloat16)
    return hasValue() ? input : nullptr;
  if (widened.isBound())
    return &widened;
  size_t bytes = widened.reshape(input->shape()) ? widened.bytes : SIZE_MAX;
  if (!widened.storage.reserve(session->stateAllocator, bytes, "a state in float32"))
    return nullptr;
  widened.bind(widened.storage.data(), widened.storage.capacity());
  forEachRun<uint16_t>(*input, [&](const uint16_t *bits, size_t count, size_t position) {
    widenFloat16(bits, count, reinterpret_cast<float *>(widened.data()) + position);
  });
  return &widened;
}

tin_status State::refuseOverflow(tin_status status) const {
  return Failure(status)
         << "the state '"
         << session->entry->inputs()->Get(input - session->inputs.begin())->name()->c_str()
         << "' is kept in float16, but gets a value beyond 65504; compile with --cache-type f32";
}

tin_status State::assign(const tin_tensor &source) {
  bool overflows = false;
  if (isFloat16)
    forEachRun<float>(source, [&](const float *values, size_t count, size_t) {
      overflows |= exceedsFloat16(values, count);
    });
  if (overflows)
    return refuseOverflow(TIN_ERROR_INVALID_ARGUMENT);

  size_t bytes = source.bytes / source.elementBytes() * input->elementBytes();
  Block fresh;
  Block &target = contains(source.data()) || bytes > storage.capacity() ? fresh : storage;
  // Growing states are often fed their own output, which is a little longer each time.
  size_t room = bytes > storage.capacity() ? storage.capacity() + storage.capacity() / 4 : 0;
  if (!target.reserve(session->stateAllocator, std::max(bytes, room), purpose))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (isFloat16)
    forEachRun<float>(source, [&](const float *values, size_t count, size_t position) {
      narrowToFloat16(values, count, reinterpret_cast<uint16_t *>(target.data()) + position);
    });
  else
    source.copyTo(target.data());
  storage.swap(target);
  reset();
  // The source's own size shows that this cannot overflow.
  static_cast<void>(input->reshape(source.shape()));
  capacity = axis < 0 ? 0 : input->shape()[axis];
  input->bind(storage.data(), storage.capacity());
  return TIN_OK;
}

void State::truncate(size_t rows) {
  size_t before = length();
  if (rows >= before)
    return;
  Lines lines(*input, lengthAxis);
  mirroredRows = axis < 0 ? 0 : std::min(mirroredRows, rows);
  input->shape()[lengthAxis] = int64_t(rows);
  static_cast<void>(input->reshape(input->shape()));
  if (axis >= 0)
    spread(*input);
  else
    for (size_t line = 1; line < lines.count && input->bytes > 0; ++line)
      memmove(input->data() + line * rows * lines.rowBytes,
              input->data() + line * before * lines.rowBytes, rows * lines.rowBytes);
  if (output->isBound())
    output->show(*input);
  widened.unbind();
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
    for (size_t at = 0; at < other.rank() && other.isBound() && int64_t(position) != lengthAxis;
         ++at)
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
  capacity = axis < 0 ? 0 : input->shape()[axis];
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

/// For the output's rows. The input's are moved apart within their block, if that is large enough.
bool State::makeRoom() {
  Lines lines(*output, axis);
  size_t needed = output->shape()[axis], before = input->shape()[axis];
  size_t available = lines.stepBytes == 0 ? needed : storage.capacity() / lines.stepBytes;
  if (input->bytes == 0)
    capacity = available;
  if (needed <= capacity)
    return true;
  mirroredRows = 0;
  size_t next = available;
  Block larger;
  if (available < std::max(needed, hint)) {
    // One of a fixed length only has the new rows beyond it, until they are placed.
    next = needed <= hint ? hint : 2 * needed - (grows() ? 0 : before);
    if (!larger.reserve(session->stateAllocator, saturatedProduct(next, lines.stepBytes), purpose))
      return false;
  }
  Block &target = larger.data() ? larger : storage;
  for (size_t line = input->bytes == 0 ? 0 : lines.count; line-- > 0;)
    memmove(target.data() + line * next * lines.rowBytes,
            storage.data() + line * capacity * lines.rowBytes, before * lines.rowBytes);
  storage.swap(target);
  capacity = next;
  return true;
}

/// An empty state has nothing to lose, so it needs no second block.
bool State::bindReplacement() {
  bool willGrow = axis >= 0;
  Block &target = willGrow && input->bytes == 0 ? storage : output->storage;
  size_t room = willGrow ? saturatedProduct(hint, Lines(*output, axis).stepBytes) : 0;
  if (!target.reserve(session->stateAllocator, std::max(output->bytes, room), purpose))
    return false;
  output->bind(target.data(), target.capacity());
  return true;
}

tin_status State::bindOutput(Change how) {
  change = how;
  hasUncheckedRows = isFloat16 && change != Change::Keep;
  if (change == Change::Keep) {
    output->show(*input);
    return TIN_OK;
  }
  if (change == Change::Replace)
    return bindReplacement() ? TIN_OK : TIN_ERROR_OUT_OF_MEMORY;
  if (!makeRoom())
    return TIN_ERROR_OUT_OF_MEMORY;
  spread(*input);
  spread(*output);
  return TIN_OK;
}

tin_status State::checkNewRows() {
  if (!std::exchange(hasUncheckedRows, false) || output->bytes == 0)
    return TIN_OK;
  auto overflows = [&](size_t offset, size_t bytes) {
    return hasInfinity(reinterpret_cast<const uint16_t *>(output->data() + offset),
                       bytes / sizeof(uint16_t));
  };
  if (change == Change::Replace)
    return overflows(0, output->bytes) ? refuseOverflow(TIN_ERROR_RUN_FAILED) : TIN_OK;
  Lines lines(*output, axis);
  size_t first = input->shape()[axis];
  size_t count = move.isDue ? move.count : output->shape()[axis] - first;
  for (size_t line = 0; line < lines.count; ++line)
    if (overflows((line * capacity + first) * lines.rowBytes, count * lines.rowBytes))
      return refuseOverflow(TIN_ERROR_RUN_FAILED);
  return TIN_OK;
}

void State::advance() {
  if (change == Change::Replace) {
    if (output->data() == output->storage.data())
      storage.swap(output->storage);
    capacity = axis < 0 ? 0 : output->shape()[axis];
    mirroredRows = 0;
  }
  if (mirrorSpace)
    mirroredRows = axis < 0 ? 1 : output->shape()[axis];
  input->show(*output);
  if (change != Change::Keep) {
    widened.unbind();
    knowsEnds = hasNewEnds;
  }
  undo.clear();
  isProvisional = hasNewEnds = false;
}

void State::endRun() {
  undo.restore();
  // A run that failed may have changed some of the ends.
  knowsEnds &= !std::exchange(hasNewEnds, false);
  hasUncheckedRows = move.isDue = false;
  mirrorSpace = 0;
  if (std::exchange(isProvisional, false))
    reset();
}

} // namespace tinsmith::runtime
