// Creates sessions, and holds their settings and results.
#include "Session.h"

#include "Options.h"

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

tin_status createTensors(const tin_allocator &allocator, const Tables<format::Tensor> &declared,
                         Array<tin_tensor> &tensors) {
  if (!tensors.create(allocator, declared.size(), "the session"))
    return TIN_ERROR_OUT_OF_MEMORY;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const format::Tensor &tensor = *declared[index];
    if (tin_type_bits(tensor.element_type()) == 0)
      return Failure(TIN_ERROR_UNSUPPORTED)
             << "'" << tensor.name()->c_str() << "' has ONNX element type " << tensor.element_type()
             << ", which this runtime does not know; update the runtime";
    if (!tensors[index].create(allocator, tensor.element_type(), tensor.shape()->size()))
      return TIN_ERROR_OUT_OF_MEMORY;
  }
  return TIN_OK;
}

tin_status prepareSubgraphs(tin_session &session, const tin_session_options &options) {
  const Tables<format::Kernel> &kernels = *session.entry->kernels();
  for (size_t index = 0; index < kernels.size(); ++index) {
    if (!kernels[index]->subgraph())
      continue;
    if (!session.subgraphs.create(session.allocator, kernels.size(), "the session"))
      return TIN_ERROR_OUT_OF_MEMORY;
    if (tin_status status =
            session.subgraphs[index].prepare(*session.model, *kernels[index], options))
      return status;
  }
  return TIN_OK;
}

tin_status initialize(tin_session &session, const tin_model &model,
                      const tin_session_options &options) {
  const Tables<format::Entry> &entries = *model.variant->entries();
  size_t index = 0;
  if (options.entry)
    if (tin_status status = findByName(entries, "entry point", options.entry, index))
      return status;
  session.model = &model;
  session.entry = entries[index];

  const tin_allocator &allocator = session.allocator;
  if (tin_status status = createTensors(allocator, *session.entry->inputs(), session.inputs))
    return status;
  if (tin_status status = createTensors(allocator, *session.entry->outputs(), session.outputs))
    return status;
  if (!session.inputBuffers.create(allocator, session.inputs.size(), "the session") ||
      !session.profile.create(allocator, session.entry->kernels()->size(), "the session"))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = prepareSubgraphs(session, options))
    return status;
  if (model.device) {
    if (tin_status status = model.openDevice())
      return status;
    session.stream.reset(
        create<vulkan::Stream>(allocator, "the session", *model.context, *session.entry));
    if (!session.stream)
      return TIN_ERROR_OUT_OF_MEMORY;
  }
  return session.pool.start(allocator, options.threads);
}

} // namespace

tin_status tin_session_create(const tin_model *model, const tin_session_options *given,
                              tin_session **result) {
  *result = nullptr;
  tin_session_options options;
  if (tin_status status = readOptions(given, options))
    return status;
  if (!model->canRun())
    return model->refuseToRun();
  auto *session =
      create<tin_session>(options.allocator ? *options.allocator : model->allocator, "the session");
  if (!session)
    return TIN_ERROR_OUT_OF_MEMORY;
  tin_status status = initialize(*session, *model, options);
  if (status == TIN_OK)
    *result = session;
  else
    destroy(session);
  return status;
}

void tin_session_destroy(tin_session *session) { destroy(session); }

size_t tin_session_thread_count(const tin_session *session) { return session->pool.size(); }

void tin_session_set_output_callback(tin_session *session, tin_output_callback callback,
                                     void *user) {
  session->outputCallback = callback;
  session->outputUser = user;
}

const tin_tensor *tin_session_output(const tin_session *session, size_t index) {
  bool ready = index < session->outputs.size() && session->outputs[index].isBound();
  return ready ? &session->outputs[index] : nullptr;
}

void tin_session_set_profiling(tin_session *session, bool enabled) { session->profiling = enabled; }

void tin_session_reset_profile(tin_session *session) {
  for (tin_kernel_profile &totals : session->profile)
    totals = {};
}

const tin_kernel_profile *tin_session_profile(const tin_session *session, size_t kernel) {
  return kernel < session->profile.size() ? &session->profile[kernel] : nullptr;
}
