// Keeps a copy of a state on the device, so that a run sends and fetches only its new rows.
#include "Session.h"
#include "Vulkan/Stream.h"

namespace tinsmith::runtime {

tin_status State::uploadRows(size_t first, size_t end) const {
  Lines lines(*output, axis);
  auto offset = int64_t(first * lines.rowBytes);
  return session->stream->copy({mirrorSpace, offset, TIN_ABI_HOST_MEMORY, offset,
                                int64_t((end - first) * lines.rowBytes), int64_t(lines.count),
                                int64_t(capacity * lines.rowBytes), storage.data()});
}

tin_status State::mirror(int64_t space) {
  bool isDense = axis < 0;
  if (!output->isBound() || change != (isDense ? Change::Keep : Change::Append))
    return brokenContract("mirrored a state that it had neither kept nor appended to");
  mirrorSpace = space;
  // The arena only grows, and so loses what it holds, when the storage is laid out anew.
  size_t bytes = isDense ? input->bytes : capacity * Lines(*output, axis).stepBytes;
  if (tin_status status =
          session->stream->reserveArena(space, 0, int64_t(bytes) + TIN_ABI_DEVICE_ALIGNMENT))
    return status;
  if (!isDense)
    return uploadRows(mirroredRows, input->shape()[axis]);
  return session->stream->copy(
      {space, 0, TIN_ABI_HOST_MEMORY, 0, int64_t(bytes), mirroredRows == 0, 0, input->data()});
}

/// The device cannot copy rows over themselves, and clears only whole words.
bool State::canMoveOnDevice() const {
  auto before = size_t(input->shape()[axis]);
  for (size_t item = 0; item < size_t(output->shape()[0]); ++item) {
    size_t first = placeOfItem(item).first;
    if (first + move.count > move.length || (first != before && first + move.count > before))
      return false;
  }
  return Lines(*output, axis).rowBytes % sizeof(uint32_t) == 0;
}

tin_status State::moveOnDevice() const {
  Lines lines(*output, axis);
  size_t before = input->shape()[axis], items = output->shape()[0], each = lines.count / items;
  for (size_t item = 0; item < items; ++item) {
    auto transfer = [&](size_t to, int64_t space, size_t from, size_t end) {
      auto offsetOf = [&](size_t row) {
        return int64_t((item * each * capacity + row) * lines.rowBytes);
      };
      return session->stream->copy({mirrorSpace, offsetOf(to), space, offsetOf(from),
                                    int64_t((std::max(end, from) - from) * lines.rowBytes),
                                    int64_t(each), int64_t(capacity * lines.rowBytes), nullptr});
    };
    auto [first, kept, oldEnd] = placeOfItem(item);
    size_t last = first + move.count;
    if (first != before)
      if (tin_status status = transfer(first, mirrorSpace, before, before + move.count))
        return status;
    // What was cut off, on either side of the new rows, and what the state has grown by.
    for (auto [begin, end] : {std::pair(kept, std::min(oldEnd, first)),
                              {std::max(kept, last), oldEnd},
                              {std::max(before, last), move.length}})
      if (tin_status status = transfer(begin, vulkan::zerosSpace, begin, end))
        return status;
  }
  return TIN_OK;
}

tin_status State::moveMirroredRows(bool hostCanWait) {
  mirroredRows = 0;
  if (hostCanWait && canMoveOnDevice())
    return moveOnDevice();
  if (tin_status status = session->stream->flush())
    return status;
  if (tin_status status = finishRows())
    return status;
  return uploadRows(0, output->shape()[axis]);
}

} // namespace tinsmith::runtime
