// An output that is an input of the next run, without a copy.
#pragma once

#include "Model.h"
#include "Tensor.h"

namespace tinsmith::runtime {

/// The bytes of a state that a run has overwritten, so that a failure can put them back.
class UndoLog {
public:
  [[nodiscard]] bool save(const tin_allocator &allocator, unsigned char *place, size_t bytes);
  void restore();
  void clear() { used = 0; }

private:
  /// It follows the bytes that it describes.
  struct Entry {
    unsigned char *place;
    size_t bytes;
  };
  Block log;
  size_t used = 0;
};

/// One that is changed in place has room along its axis, and a run writes only what is new. One
/// that a run replaces has two blocks, which change places afterwards.
class State : Immovable {
public:
  enum class Change { Append, Replace, Keep };

  [[nodiscard]] bool attach(tin_session &owner, const format::State &description,
                            size_t capacityHint);
  bool has(const tin_tensor &tensor) const { return &tensor == input || &tensor == output; }
  bool contains(const void *address) const { return storage.contains(address); }

  void reset();
  bool hasValue() const { return input->isBound(); }
  /// In the type that the model declares. Null if the next run starts afresh, or without memory.
  const tin_tensor *value();
  /// Copies a tensor that suits the input, and may be a part of the state. A failure changes
  /// nothing.
  tin_status assign(const tin_tensor &source);
  bool grows() const { return lengthAxis >= 0; }
  size_t length() const { return grows() && hasValue() ? input->shape()[lengthAxis] : 0; }
  /// Leaves a shorter state as it is.
  void truncate(size_t rows);

  /// Makes the first value, if there is none. The other inputs must be set.
  tin_status startRun();
  /// What `bind_output` stands for.
  Change usualChange() const { return axis < 0 ? Change::Replace : Change::Append; }
  /// The output has its shape.
  tin_status bindOutput(Change how);
  /// Serves `mirror_state`.
  tin_status mirror(int64_t space);
  /// Serves `place_rows`. Where a row would lie outside, it clears `fits` and changes nothing.
  tin_status placeRows(const int64_t *offsets, int64_t count, int64_t length, int64_t flags,
                       bool &fits);
  /// Once the new rows have arrived: refuses any that have overflowed float16, and moves them if
  /// that is still due.
  tin_status finishRows();
  /// After a run that succeeded.
  void advance();
  /// After any run.
  void endRun();

  /// Describes the caller's input until it has been accepted.
  tin_tensor offer;

private:
  /// A tensor as the rows along one axis: `count` lines, each of which has rows of `rowBytes`.
  struct Lines {
    Lines(const tin_tensor &tensor, int64_t axis);
    size_t count = 1, rowBytes;
    /// Of one row in each line. It is SIZE_MAX if that overflows.
    size_t stepBytes = 0;
  };

  /// What `place_rows` has asked for. `offsets` has a number for each batch item.
  struct Move {
    Block offsets;
    size_t count = 0, length = 0;
    bool truncates = false, isDue = false;
  };
  /// In rows: where an item's new ones go, and the old ones from `kept` on that become zeros.
  struct Place {
    size_t first, kept, oldEnd;
  };

  int64_t firstExtent(size_t position) const;
  void spread(tin_tensor &tensor) const;
  [[nodiscard]] bool makeRoom();
  [[nodiscard]] bool bindReplacement();
  tin_status refuseOverflow(tin_status status) const;
  tin_status checkNewRows();
  Place placeOfItem(size_t item) const;
  [[nodiscard]] bool moveRows();

  // Vulkan/StateMirror.cpp, with `mirror`.
  tin_status uploadRows(size_t first, size_t end) const;
  tin_status moveMirroredRows(bool hostCanWait);
  bool canMoveOnDevice() const;
  tin_status moveOnDevice() const;

  tin_session *session = nullptr;
  tin_tensor *input = nullptr, *output = nullptr;
  Block storage;
  /// Of one that is changed in place: the axis, and the extent that `storage` is laid out for.
  int64_t axis = -1;
  size_t capacity = 0, hint = 0;
  int64_t lengthAxis = -1;
  /// The value was made for the current run, and fits only its inputs.
  bool isProvisional = false;

  /// The first so many rows of each line are on the GPU too. A dense state counts as one.
  size_t mirroredRows = 0;

  /// Of the current run. The space is 0 unless the new rows go to the GPU too.
  int64_t mirrorSpace = 0;
  Change change = Change::Keep;
  bool hasUncheckedRows = false;
  UndoLog undo;
  Move move;
  Block movingRows;
  /// For each batch item, the row from which it has only zeros. Runs that place rows keep it up.
  Block ends;
  bool knowsEnds = false, hasNewEnds = false;

  /// The caller sees float32, in `widened`, which is made when it is asked for.
  bool isFloat16 = false;
  tin_tensor widened;
};

} // namespace tinsmith::runtime
