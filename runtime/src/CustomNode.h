// A node that a function of the caller's runs, as one session has it.
#pragma once

#include "Model.h"
#include "Tensor.h"

namespace tinsmith::runtime {

class CustomNode : Immovable {
public:
  ~CustomNode();

  /// Binds it to the first of the options' custom ops that has its name.
  tin_status prepare(const tin_allocator &allocator, const format::Kernel &owner,
                     const tin_session_options &options);
  bool isPrepared() const { return kernel != nullptr; }
  /// `operands` are as `tin_abi_host::run_custom_op` takes them.
  tin_status run(const void *operands);

private:
  const format::Kernel *kernel = nullptr;
  tin_custom_op op = {};
  void *state = nullptr;
  /// The inputs, then the outputs.
  Array<tin_tensor> tensors;
  Array<tin_tensor *> handles;
};

} // namespace tinsmith::runtime
