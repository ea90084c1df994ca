// Moves the rows that a run has appended to a state to each batch item's own position.
//
// Kernels write new rows after the old ones, where they harm nothing. When a decoder generates for
// items of one length, that is their place already.
#include "Session.h"

#include <algorithm>

namespace tinsmith::runtime {

bool UndoLog::save(const tin_allocator &allocator, unsigned char *place, size_t bytes) {
  Entry entry{place, bytes};
  if (bytes == 0)
    return true;
  if (!log.openGap(allocator, used, used, bytes + sizeof entry, "the rows that a run replaces"))
    return false;
  memcpy(log.data() + used, place, bytes);
  memcpy(log.data() + used + bytes, &entry, sizeof entry);
  used += bytes + sizeof entry;
  return true;
}

void UndoLog::restore() {
  while (used > 0) {
    Entry entry{};
    memcpy(&entry, log.data() + used - sizeof entry, sizeof entry);
    used -= entry.bytes + sizeof entry;
    memcpy(entry.place, log.data() + used, entry.bytes);
  }
}

tin_status State::placeRows(const int64_t *offsets, int64_t count, int64_t length, int64_t flags,
                            bool &fits) {
  if (axis < 1 || !output->isBound() || change != Change::Append)
    return brokenContract("placed rows that it had not appended");
  int64_t before = input->shape()[axis], bound = output->shape()[axis];
  if (count < 0 || count > bound - before || length < before || length > bound)
    return brokenContract("placed rows for which it had made no room");
  bool areInPlace = length == before + count;
  for (int64_t item = 0; item < output->shape()[0] && output->bytes > 0; ++item) {
    bool isInside = offsets[item] >= -length && offsets[item] <= length - count;
    fits &= count == 0 || (flags & TIN_ABI_ROWS_CIRCULAR ? length > 0 : isInside);
    areInPlace &= offsets[item] == before;
  }
  if (!fits)
    return TIN_OK;

  output->shape()[axis] = length;
  static_cast<void>(output->reshape(output->shape()));
  spread(*output);
  if (areInPlace || output->bytes == 0)
    return TIN_OK;
  // The caller may have reused the offsets' memory by the time that the rows move.
  size_t bytes = output->shape()[0] * sizeof *offsets;
  if (!move.offsets.reserve(session->stateAllocator, bytes, "a state's offsets"))
    return TIN_ERROR_OUT_OF_MEMORY;
  memcpy(move.offsets.data(), offsets, bytes);
  move.count = count;
  move.length = length;
  move.truncates = flags & TIN_ABI_ROWS_TRUNCATE;
  move.isDue = true;
  return mirrorSpace ? moveMirroredRows(flags & TIN_ABI_ROWS_FOR_SHADERS) : finishRows();
}

tin_status State::finishRows() {
  if (tin_status status = checkNewRows())
    return status;
  return !std::exchange(move.isDue, false) || moveRows() ? TIN_OK : TIN_ERROR_OUT_OF_MEMORY;
}

State::Place State::placeOfItem(size_t item) const {
  int64_t offset = reinterpret_cast<const int64_t *>(move.offsets.data())[item];
  auto oldEnd = size_t(input->shape()[axis]);
  if (knowsEnds)
    oldEnd = std::min(oldEnd, reinterpret_cast<const size_t *>(ends.data())[item]);
  int64_t period = std::max<int64_t>(int64_t(move.length), 1);
  return {size_t((offset % period + period) % period),
          move.truncates ? size_t(std::clamp<int64_t>(offset, 0, int64_t(oldEnd))) : oldEnd,
          oldEnd};
}

bool State::moveRows() {
  const tin_allocator &allocator = session->stateAllocator;
  Lines lines(*output, axis);
  size_t before = input->shape()[axis], items = output->shape()[0], each = lines.count / items;
  size_t count = move.count, length = move.length;
  mirroredRows = 0;
  hasNewEnds = true;
  if (!movingRows.reserve(allocator, count * lines.rowBytes, "a state's new rows") ||
      !ends.reserve(allocator, items * sizeof(size_t), "a state's lengths"))
    return false;

  for (size_t item = 0; item < items; ++item) {
    auto [first, kept, oldEnd] = placeOfItem(item);
    for (size_t line = item * each; line < (item + 1) * each; ++line) {
      auto row = [&](size_t position) {
        return storage.data() + (line * capacity + position) * lines.rowBytes;
      };
      auto save = [&](size_t begin, size_t end) {
        return begin >= end || undo.save(allocator, row(begin), (end - begin) * lines.rowBytes);
      };
      memcpy(movingRows.data(), row(before), count * lines.rowBytes);
      if (!save(kept, oldEnd))
        return false;
      memset(row(kept), 0, (oldEnd - kept) * lines.rowBytes);
      memset(row(before), 0, (length - before) * lines.rowBytes);
      for (size_t done = 0, position = first; done < count; position = 0) {
        size_t run = std::min(count - done, length - position);
        if (!save(position, std::min(position + run, before)))
          return false;
        memcpy(row(position), movingRows.data() + done * lines.rowBytes, run * lines.rowBytes);
        done += run;
      }
    }
    reinterpret_cast<size_t *>(ends.data())[item] = std::max(kept, std::min(first + count, length));
  }
  return true;
}

} // namespace tinsmith::runtime
