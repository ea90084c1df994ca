// A node that a function of the caller's runs, as one session has it.
#include "CustomNode.h"

#include <algorithm>

namespace tinsmith::runtime {

static Failure blame(tin_status status, const format::Kernel &kernel) {
  Failure failure(status);
  failure << "the custom op '" << kernel.custom_node()->op()->c_str() << "'";
  return locate(failure, kernel);
}

CustomNode::~CustomNode() {
  if (kernel && op.destroy)
    op.destroy(state);
}

tin_status CustomNode::prepare(const tin_allocator &allocator, const format::Kernel &owner,
                               const tin_session_options &options) {
  const format::CustomNode &node = *owner.custom_node();
  const tin_custom_op *first = options.custom_ops;
  const tin_custom_op *end = first + (first ? options.custom_op_count : 0);
  const tin_custom_op *given = std::find_if(first, end, [&](const tin_custom_op &candidate) {
    return candidate.name && strcmp(candidate.name, node.op()->c_str()) == 0;
  });
  if (given == end)
    return blame(TIN_ERROR_UNSUPPORTED, owner)
           << " has no function; give one in the session's options";
  if (node.in_place() ? !given->run_in_place : !given->run)
    return blame(TIN_ERROR_INVALID_ARGUMENT, owner)
           << (node.in_place() ? " was declared in place, and needs run_in_place"
                               : " was not declared in place, and needs run");

  size_t inputs = node.inputs()->size(), count = inputs + node.outputs()->size();
  if (!tensors.create(allocator, count, "a custom op") ||
      !handles.create(allocator, count, "a custom op"))
    return TIN_ERROR_OUT_OF_MEMORY;
  for (size_t index = 0; index < count; ++index)
    handles[index] = &tensors[index];
  if (tin_status status = createTensors(allocator, *node.inputs(), tensors.begin()))
    return status;
  if (tin_status status = createTensors(allocator, *node.outputs(), tensors.begin() + inputs))
    return status;

  op = *given;
  state = op.user;
  if (const char *complaint =
          op.create ? op.create(op.user, reinterpret_cast<const tin_custom_node *>(&node), &state)
                    : nullptr)
    return blame(TIN_ERROR_UNSUPPORTED, owner) << " could not be created: " << complaint;
  kernel = &owner;
  return TIN_OK;
}

tin_status CustomNode::run(const void *operands) {
  const auto *address = static_cast<void *const *>(operands);
  size_t extentsOffset = format::alignUp(tensors.size() * sizeof(void *), alignof(int64_t));
  const auto *extents =
      reinterpret_cast<const int64_t *>(static_cast<const char *>(operands) + extentsOffset);
  for (tin_tensor &tensor : tensors) {
    if (!tensor.reshape(extents))
      return brokenContract("gave a custom op an impossible shape");
    tensor.bind(*address++, tensor.bytes);
    extents += tensor.rank();
  }
  size_t inputs = kernel->custom_node()->inputs()->size();
  const char *complaint = nullptr;
  if (kernel->custom_node()->in_place()) {
    tin_tensor &result = tensors[inputs];
    if (result.data() != tensors[0].data())
      tensors[0].copyTo(result.data());
    complaint = op.run_in_place(state, &result, handles.begin() + 1, inputs - 1);
  } else {
    complaint =
        op.run(state, handles.begin(), inputs, handles.begin() + inputs, handles.size() - inputs);
  }
  if (complaint)
    return blame(TIN_ERROR_RUN_FAILED, *kernel) << " failed: " << complaint;
  return TIN_OK;
}

} // namespace tinsmith::runtime
