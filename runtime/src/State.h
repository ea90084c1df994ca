// An output that is an input of the next run, without a copy.
#pragma once

#include "Model.h"
#include "Tensor.h"

namespace tinsmith::runtime {

/// One that grows has room along its axis, and a run writes only what is new. Any other has two
/// blocks, which change places after each run.
class State : Immovable {
public:
  [[nodiscard]] bool attach(tin_session &owner, const format::State &description,
                            size_t capacityHint);
  bool has(const tin_tensor &tensor) const { return &tensor == input || &tensor == output; }
  bool contains(const void *address) const { return storage.contains(address); }

  void reset();
  /// Null if the next run starts afresh.
  const tin_tensor *value() const { return input->isBound() ? input : nullptr; }
  /// Copies a tensor that suits the input, and may be a part of the state. A failure changes
  /// nothing.
  [[nodiscard]] bool assign(const tin_tensor &source);

  /// Makes the first value, if there is none. The other inputs must be set.
  tin_status startRun();
  /// The output has its shape.
  [[nodiscard]] bool bindOutput();
  /// After a run that succeeded.
  void advance();
  /// After any run.
  void endRun();

  /// Describes the caller's input until it has been accepted.
  tin_tensor offer;

private:
  int64_t firstExtent(size_t position) const;
  void spread(tin_tensor &tensor) const;

  tin_session *session = nullptr;
  tin_tensor *input = nullptr, *output = nullptr;
  Block storage;
  /// Of one that grows: the axis, and the extent along it that `storage` is laid out for.
  int64_t axis = -1;
  size_t capacity = 0, hint = 0;
  /// The value was made for the current run, and fits only its inputs.
  bool isProvisional = false;
};

} // namespace tinsmith::runtime
