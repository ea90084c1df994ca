// An output whose elements lie in a row, which those of a state that grows do not.
#pragma once

#include "tinsmith/runtime.hpp"

#include <optional>

namespace tinsmith::run {

class DenseOutput {
public:
  DenseOutput(const tin_session *session, size_t index)
      : tensor(tin_session_output(session, index)) {
    const tin_entry *entry = tin_session_entry(session);
    for (size_t state = 0; state < tin_entry_state_count(entry); ++state)
      if (tin_entry_state_output(entry, state) == index)
        tensor = copy.emplace(api::Tensor::clone(tensor)).get();
  }

  const tin_tensor *get() const { return tensor; }

private:
  const tin_tensor *tensor;
  std::optional<api::Tensor> copy;
};

} // namespace tinsmith::run
