// Checks the caller's arrays against the model's inputs.
#include "Session.h"

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

Failure refuseInput(const format::Tensor &input) {
  return Failure(TIN_ERROR_INVALID_ARGUMENT) << "input '" << input.name()->c_str() << "' ";
}

Failure &appendShape(Failure &failure, size_t rank, const int64_t *shape) {
  failure << "[";
  for (size_t axis = 0; axis < rank; ++axis)
    failure << (axis ? ", " : "") << shape[axis];
  return failure << "]";
}

Failure &appendShape(Failure &failure, const Tables<format::Dimension> &shape) {
  failure << "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    failure << (axis ? ", " : "");
    if (const flatbuffers::String *expression = shape[axis]->expression())
      failure << expression->c_str();
    else
      failure << shape[axis]->extent();
  }
  return failure << "]";
}

bool fits(const Tables<format::Dimension> &declared, size_t rank, const int64_t *shape) {
  if (rank != declared.size())
    return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    int64_t extent = declared[axis]->extent();
    if (shape[axis] < 0 || (extent != TIN_SYMBOLIC_EXTENT && extent != shape[axis]))
      return false;
  }
  return true;
}

tin_status setShape(const format::Tensor &declared, tin_tensor &input, size_t rank,
                    const int64_t *shape) {
  if (rank > 0 && !shape)
    return refuseInput(declared) << "was given a null shape";
  bool matches = fits(*declared.shape(), rank, shape);
  if (matches && input.reshape(shape))
    return TIN_OK;
  Failure failure = refuseInput(declared) << "has shape ";
  appendShape(failure, rank, shape);
  if (matches)
    return failure << ", which is too large for memory";
  return appendShape(failure << ", but the model takes ", *declared.shape());
}

tin_status checkData(const tin_session &session, const format::Tensor &declared,
                     const tin_tensor &input, const void *data, bool isCopied) {
  if (input.bytes == 0)
    return TIN_OK;
  if (!data)
    return refuseInput(declared) << "was given null data";
  if (!input.isAligned(data))
    return refuseInput(declared) << "must be aligned to " << input.elementBytes() << " bytes";
  for (const tin_tensor &output : session.outputs)
    if (!isCopied && (output.storage.contains(data) ||
                      (session.stateOf(output) && session.stateOf(output)->contains(data))))
      return refuseInput(declared)
             << "is an output of this session, which the next run overwrites; "
                "copy it first";
  return TIN_OK;
}

/// Without a `source`, the data is dense.
tin_status setInput(tin_session &session, size_t index, tin_type type, size_t rank,
                    const int64_t *shape, const void *data, const tin_tensor *source) {
  if (index >= session.inputs.size())
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "the model has no input at index " << index << "; it has " << session.inputs.size();
  const format::Tensor &declared = *session.entry->inputs()->Get(index);
  State *state = session.stateOf(session.inputs[index]);
  tin_tensor &input = state ? state->offer : session.inputs[index];
  input.unbind();
  if (type != input.type)
    return refuseInput(declared) << "has type " << tin_type_name(type) << ", but the model takes "
                                 << tin_type_name(input.type) << "; convert it first";
  if (tin_status status = setShape(declared, input, rank, shape))
    return status;
  if (tin_status status = checkData(session, declared, input, data, state))
    return status;
  if (source && !state && source->runBytes() != source->bytes)
    return refuseInput(declared) << "is not dense; clone it first";
  input.bind(const_cast<void *>(data), input.bytes);
  return state ? state->assign(source ? *source : input) : TIN_OK;
}

} // namespace

tin_status tin_session_set_input(tin_session *session, size_t index, tin_type type, size_t rank,
                                 const int64_t *shape, const void *data) {
  return setInput(*session, index, type, rank, shape, data, nullptr);
}

tin_status tin_session_set_input_tensor(tin_session *session, size_t index,
                                        const tin_tensor *tensor) {
  return setInput(*session, index, tensor->type, tensor->rank(), tensor->shape(), tensor->data(),
                  tensor);
}

tin_status tin_session_set_input_by_name(tin_session *session, const char *name, tin_type type,
                                         size_t rank, const int64_t *shape, const void *data) {
  size_t index = 0;
  if (tin_status status = tin_entry_find_input(tin_session_entry(session), name, &index))
    return status;
  return tin_session_set_input(session, index, type, rank, shape, data);
}
