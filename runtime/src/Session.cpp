// Creates sessions, and holds their settings and results.
#include "Session.h"

#include "Options.h"

#include <algorithm>

using namespace tinsmith;
using namespace tinsmith::runtime;

tin_status runtime::createTensors(const tin_allocator &allocator,
                                  const Tables<format::Tensor> &declared, tin_tensor *first) {
  for (const format::Tensor *tensor : declared) {
    if (tin_type_bits(tensor->element_type()) == 0)
      return Failure(TIN_ERROR_UNSUPPORTED)
             << "'" << tensor->name()->c_str() << "' has ONNX element type "
             << tensor->element_type() << ", which this runtime does not know; update the runtime";
    if (!first->create(allocator, tensor->element_type(), tensor->shape()->size()))
      return TIN_ERROR_OUT_OF_MEMORY;
    first++->quantization = {tensor->scale(), tensor->zero_point()};
  }
  return TIN_OK;
}

namespace {

tin_status chooseAllocators(tin_session &session, const tin_session_options &options) {
  for (auto [own, given] : {std::pair(&session.tensorAllocator, options.tensor_allocator),
                            std::pair(&session.workspaceAllocator, options.workspace_allocator),
                            std::pair(&session.stateAllocator, options.state_allocator)}) {
    if (tin_status status = checkAllocator(given))
      return status;
    *own = given ? *given : session.allocator;
  }
  if (session.stateAllocator.allocate == defaultAllocator.allocate)
    session.stateAllocator = sparseAllocator;
  return TIN_OK;
}

tin_status createInterface(tin_session &session, size_t stateCapacity) {
  const tin_allocator &allocator = session.allocator;
  const format::Entry &entry = *session.entry;
  if (!session.inputs.create(allocator, entry.inputs()->size(), "the session") ||
      !session.inputBuffers.create(allocator, entry.inputs()->size(), "the session") ||
      !session.outputs.create(allocator, entry.outputs()->size(), "the session") ||
      !session.states.create(allocator, entry.states() ? entry.states()->size() : 0, "the session"))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = createTensors(allocator, *entry.inputs(), session.inputs.begin()))
    return status;
  if (tin_status status = createTensors(allocator, *entry.outputs(), session.outputs.begin()))
    return status;
  for (size_t index = 0; index < session.states.size(); ++index)
    if (!session.states[index].attach(session, *entry.states()->Get(index), stateCapacity))
      return TIN_ERROR_OUT_OF_MEMORY;
  return TIN_OK;
}

tin_status prepareCustomNodes(tin_session &session, const tin_session_options &options) {
  const Tables<format::Kernel> &kernels = *session.entry->kernels();
  for (size_t index = 0; index < kernels.size(); ++index) {
    if (!kernels[index]->custom_node())
      continue;
    if (!session.customNodes.create(session.allocator, kernels.size(), "the session"))
      return TIN_ERROR_OUT_OF_MEMORY;
    if (tin_status status =
            session.customNodes[index].prepare(session.allocator, *kernels[index], options))
      return status;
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

/// All but the threads.
tin_status prepare(tin_session &session, const tin_model &model, const format::Entry *entry,
                   const tin_session_options &options) {
  session.model = &model;
  session.entry = entry;
  const tin_allocator &allocator = session.allocator;
  if (tin_status status = chooseAllocators(session, options))
    return status;
  if (tin_status status = createInterface(session, options.state_capacity))
    return status;
  if (!session.profile.create(allocator, session.entry->kernels()->size(), "the session"))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = prepareCustomNodes(session, options))
    return status;
  if (tin_status status = prepareSubgraphs(session, options))
    return status;
  return model.device ? vulkan::openStream(session) : TIN_OK;
}

tin_status initialize(tin_session &session, const tin_model &model,
                      const tin_session_options &options) {
  const Tables<format::Entry> &entries = *model.variant->entries();
  size_t index = 0;
  if (options.entry)
    if (tin_status status = findByName(entries, "entry point", options.entry, index))
      return status;
  if (tin_status status = prepare(session, model, entries[index], options))
    return status;
  if (tin_status status = options.thread_pool
                              ? session.pool.borrow(session.allocator, *options.thread_pool)
                              : session.pool.start(session.allocator, options.threads))
    return status;
  return model.packedWeights.prepare(model, session.pool);
}

} // namespace

tin_status tin_session_create(const tin_model *model, const tin_session_options *given,
                              tin_session **result) {
  *result = nullptr;
  tin_session_options options;
  if (tin_status status = readOptions(given, options))
    return status;
  if (!model->canRun)
    return model->refuseToRun();
  return createHandle(options.allocator ? options.allocator : &model->allocator, "the session",
                      result,
                      [&](tin_session &session) { return initialize(session, *model, options); });
}

tin_status tin_session_create_sibling(tin_session *original, const tin_session_options *given,
                                      tin_session **result) {
  *result = nullptr;
  tin_session_options options;
  if (tin_status status = readOptions(given, options))
    return status;
  const tin_model &model = *original->model;
  return createHandle(options.allocator ? options.allocator : &model.allocator, "the session",
                      result, [&](tin_session &session) {
                        session.original = original->original;
                        return prepare(session, model, original->entry, options);
                      });
}

void tin_session_destroy(tin_session *session) {
  // A fork may have caught it between releasing a block and noting the next.
  if (session && !session->isRunning && !session->pool.isTaken())
    destroy(session);
}

size_t tin_session_thread_count(const tin_session *session) {
  return session->original->pool.size();
}

void tin_session_set_output_callback(tin_session *session, tin_output_callback callback,
                                     void *user) {
  session->outputCallback = callback;
  session->outputUser = user;
}

void tin_session_set_interrupt_callback(tin_session *session, tin_interrupt_callback callback,
                                        void *user) {
  session->interruptCallback = callback;
  session->interruptUser = user;
}

const tin_tensor *tin_session_output(const tin_session *session, size_t index) {
  if (index >= session->outputs.size() || !session->outputs[index].isBound())
    return nullptr;
  State *state = session->stateOf(session->outputs[index]);
  bool isConverted = state && state->offer.type != session->outputs[index].type;
  return isConverted ? state->value() : &session->outputs[index];
}

tin_status tin_session_output_by_name(const tin_session *session, const char *name,
                                      const tin_tensor **tensor) {
  size_t index = 0;
  *tensor = nullptr;
  if (tin_status status = findByName(*session->entry->outputs(), "output", name, index))
    return status;
  if (!session->outputs[index].isBound())
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "output '" << name << "' has no value; run the session first";
  *tensor = tin_session_output(session, index);
  return *tensor ? TIN_OK : TIN_ERROR_OUT_OF_MEMORY;
}

State *tin_session::stateOf(const tin_tensor &tensor) const {
  for (State &state : states)
    if (state.has(tensor))
      return &state;
  return nullptr;
}

const tin_tensor *tin_session_state(const tin_session *session, size_t index) {
  return index < session->states.size() ? session->states[index].value() : nullptr;
}

void tin_session_reset_state(tin_session *session) {
  for (State &state : session->states)
    state.reset();
}

size_t tin_session_state_length(const tin_session *session) {
  size_t longest = 0;
  for (const State &state : session->states)
    longest = std::max(longest, state.length());
  return longest;
}

tin_status tin_session_truncate_state(tin_session *session, size_t length) {
  if (std::none_of(session->states.begin(), session->states.end(),
                   [](const State &state) { return state.grows(); }))
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "the model has no state that grows, and so none to truncate"
           << (session->states.size() == 0 ? "; compile it with --state" : "");
  if (size_t held = tin_session_state_length(session); length > held)
    return Failure(TIN_ERROR_INVALID_ARGUMENT) << "cannot truncate the states to a length of "
                                               << length << ", as they hold only " << held;
  for (State &state : session->states)
    state.truncate(length);
  return TIN_OK;
}

void tin_session_set_profiling(tin_session *session, bool enabled) { session->profiling = enabled; }

void tin_session_reset_profile(tin_session *session) {
  for (tin_kernel_profile &totals : session->profile)
    totals = {};
}

const tin_kernel_profile *tin_session_profile(const tin_session *session, size_t kernel) {
  return kernel < session->profile.size() ? &session->profile[kernel] : nullptr;
}
