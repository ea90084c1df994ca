// A part of a model that a driver runs, as one session has it.
#pragma once

#include "Model.h"

namespace tinsmith::runtime {

class Subgraph : Immovable {
public:
  ~Subgraph();

  /// Hands the kernel's program to the first of the options' drivers that takes its format.
  tin_status prepare(const tin_model &model, const format::Kernel &owner,
                     const tin_session_options &options);
  bool isPrepared() const { return kernel != nullptr; }
  /// `buffers` are the inputs, and then the outputs.
  tin_status run(void *const *buffers) const;

private:
  const format::Kernel *kernel = nullptr;
  tin_driver driver = {};
  void *state = nullptr;
};

} // namespace tinsmith::runtime
