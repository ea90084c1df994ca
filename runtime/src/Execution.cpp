// Runs an entry point, and serves the calls that it makes to its host.
#include "Session.h"

#include <algorithm>
#include <math.h>

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

tin_session &sessionOf(void *context) { return *static_cast<tin_session *>(context); }

/// Ends a call from compiled code whose message is already set.
std::nullptr_t abandon(tin_session &session, tin_status status) {
  session.failure = status;
  return nullptr;
}

/// If so, the run has failed.
bool isInterrupted(tin_session &session) {
  if (!session.interruptCallback || !session.interruptCallback(session.interruptUser))
    return false;
  session.failure = Failure(TIN_ERROR_INTERRUPTED) << "the run was interrupted";
  return true;
}

/// For a failure that inputs cause which do not fit the length of the states.
tin_status blameStates(const tin_session &session, Failure &failure) {
  if (size_t held = tin_session_state_length(&session))
    failure << ". The session's cache still holds " << held << (held == 1 ? " token" : " tokens")
            << ", which masks, positions and lengths must count; call reset_state to start "
               "afresh, or truncate_state to go back";
  return failure;
}

tin_status describeStatus(const tin_session &session, int32_t status,
                          const format::Kernel *kernel) {
  Failure failure(TIN_ERROR_RUN_FAILED);
  if (status == TIN_ABI_INDEX_OUT_OF_RANGE)
    failure << "an index is out of range";
  else
    failure << "the model failed with status " << status;
  if (kernel)
    locate(failure, *kernel);
  return blameStates(session, failure << "; check the values of the inputs");
}

/// Does a kernel's work, and adds it to the profile.
template <typename Work>
auto timed(tin_session &session, int64_t index, int64_t operations, Work work) {
  int64_t start = session.profiling ? platform::nanosecondsNow() : 0;
  auto status = work();
  if (session.profiling) {
    tin_kernel_profile &totals = session.profile[index];
    totals.calls += 1;
    totals.nanoseconds += platform::nanosecondsNow() - start;
    totals.operations += operations;
  }
  return status;
}

/// While a sibling has the workers, the caller does a few tasks at a time, and then asks again.
TIN_CALLS_COMPILED_CODE int32_t runTasks(tin_session &session, const tin_abi_launch &launch) {
  constexpr int64_t portionsPerThread = 4;
  auto lackMemory = [&] {
    session.failure = TIN_ERROR_OUT_OF_MEMORY;
    return TIN_ABI_HOST_ERROR;
  };
  ThreadPool &pool = session.original->pool;
  size_t scratchBytes = saturatedSize(launch.scratch_bytes);
  int64_t done = 0;
  while (!pool.tryTake()) {
    if (done == 0) {
      size_t bytes = std::max(scratchBytes, sizeof(int64_t));
      if (!session.ownScratch.reserve(session.workspaceAllocator, bytes,
                                      "the kernels' scratch memory"))
        return lackMemory();
      memset(session.ownScratch.data(), 0, sizeof(int64_t));
    }
    int64_t portions = pool.size() == 1 ? 1 : portionsPerThread * int64_t(pool.size());
    int64_t end = std::min(done + launch.task_count / portions + 1, launch.task_count);
    int32_t status = done < end
                         ? launch.kernel(launch.arguments, done, end, session.ownScratch.data())
                         : TIN_ABI_OK;
    if (status != TIN_ABI_OK || end == launch.task_count)
      return status;
    done = end;
  }
  int32_t status = pool.reserveScratch(session.original->workspaceAllocator, scratchBytes)
                       ? pool.run(launch.kernel, launch.arguments, launch.task_count - done, done)
                       : lackMemory();
  pool.giveBack();
  return status;
}

int32_t launch(void *context, const tin_abi_launch *launch) {
  tin_session &session = sessionOf(context);
  if (isInterrupted(session))
    return TIN_ABI_HOST_ERROR;
  if (static_cast<uint64_t>(launch->index) >= session.profile.size()) {
    session.failure = brokenContract("launched a kernel that it does not list");
    return TIN_ABI_HOST_ERROR;
  }
  int32_t status =
      timed(session, launch->index, launch->operations, [&] { return runTasks(session, *launch); });
  if (status != TIN_ABI_OK && session.failure == TIN_OK)
    session.failure = describeStatus(session, status, session.entry->kernels()->Get(launch->index));
  return status;
}

int32_t runSubgraph(void *context, int64_t index, void *const *buffers, int64_t operations) {
  tin_session &session = sessionOf(context);
  if (isInterrupted(session))
    return TIN_ABI_HOST_ERROR;
  bool isListed = static_cast<uint64_t>(index) < session.subgraphs.size() &&
                  session.subgraphs[index].isPrepared();
  session.failure = isListed ? timed(session, index, operations,
                                     [&] { return session.subgraphs[index].run(buffers); })
                             : brokenContract("ran a subgraph that it does not list");
  return session.failure == TIN_OK ? TIN_ABI_OK : TIN_ABI_HOST_ERROR;
}

int32_t runCustomOp(void *context, int64_t index, const void *operands) {
  tin_session &session = sessionOf(context);
  if (isInterrupted(session))
    return TIN_ABI_HOST_ERROR;
  bool isListed = static_cast<uint64_t>(index) < session.customNodes.size() &&
                  session.customNodes[index].isPrepared();
  session.failure =
      isListed ? timed(session, index, 0, [&] { return session.customNodes[index].run(operands); })
               : brokenContract("ran a custom op that it does not list");
  return session.failure == TIN_OK ? TIN_ABI_OK : TIN_ABI_HOST_ERROR;
}

bool addArenas(tin_session &session, size_t count) {
  Array<Block> more;
  if (!more.create(session.allocator, count, "the list of arenas"))
    return false;
  for (size_t index = 0; index < session.arenas.size(); ++index)
    more[index].swap(session.arenas[index]);
  session.arenas.swap(more);
  return true;
}

void *reserveArena(void *context, int64_t arena, int64_t bytes) {
  tin_session &session = sessionOf(context);
  // A loop's body may launch nothing, but it asks for the memory of its results.
  if (isInterrupted(session))
    return nullptr;
  if (arena < 0 || arena > INT32_MAX)
    return abandon(session, brokenContract("asked for an arena that cannot exist"));
  size_t index = arena;
  if ((index >= session.arenas.size() && !addArenas(session, 2 * index + 1)) ||
      !session.arenas[index].reserve(session.workspaceAllocator, saturatedSize(bytes),
                                     "intermediate tensors"))
    return abandon(session, TIN_ERROR_OUT_OF_MEMORY);
  return session.arenas[index].data();
}

void *append(void *context, int64_t arena, int64_t offset, const void *data, int64_t bytes) {
  tin_session &session = sessionOf(context);
  if (!reserveArena(context, arena, offset == 0 ? bytes : 0))
    return nullptr;
  Block &block = session.arenas[arena];
  if (bytes < 0 || static_cast<uint64_t>(offset) > block.capacity())
    return abandon(session, brokenContract("appended past the end of an arena"));
  if (!block.openGap(session.workspaceAllocator, offset, offset, saturatedSize(bytes),
                     "the results of a loop"))
    return abandon(session, TIN_ERROR_OUT_OF_MEMORY);
  if (bytes > 0)
    memcpy(block.data() + offset, data, bytes);
  return block.data();
}

int64_t draw(void *context, int64_t repeatable) {
  int64_t count = sessionOf(context).original->draws++;
  return (repeatable ? count : count + platform::nanosecondsNow()) & INT32_MAX;
}

Failure refuseOutput(const tin_session &session, size_t index, tin_status status) {
  return Failure(status) << "output '" << session.entry->outputs()->Get(index)->name()->c_str()
                         << "' ";
}

tin_status bindToCallersMemory(tin_session &session, size_t index) {
  tin_tensor &output = session.outputs[index];
  void *data = session.outputCallback(session.outputUser, index, output.type, output.rank(),
                                      output.shape(), output.bytes);
  if (output.bytes > 0 && !data)
    return refuseOutput(session, index, TIN_ERROR_OUT_OF_MEMORY)
           << "needs " << output.bytes << " bytes, which the output callback did not provide";
  if (output.bytes > 0 && !output.isAligned(data))
    return refuseOutput(session, index, TIN_ERROR_INVALID_ARGUMENT)
           << "must be aligned to " << output.elementBytes() << " bytes";
  output.bind(data, output.bytes);
  return TIN_OK;
}

State *stateOfOutput(const tin_session &session, int64_t index) {
  return static_cast<uint64_t>(index) < session.outputs.size()
             ? session.stateOf(session.outputs[index])
             : nullptr;
}

/// `change` is for a state, and may be null.
const tin_abi_buffer *bindAs(tin_session &session, int64_t index, const int64_t *shape,
                             const State::Change *change) {
  if (static_cast<uint64_t>(index) >= session.outputs.size())
    return abandon(session, brokenContract("bound an output that it does not list"));
  tin_tensor &output = session.outputs[index];
  if (!output.reshape(shape))
    return abandon(session, refuseOutput(session, index, TIN_ERROR_RUN_FAILED)
                                << "would have a negative or enormous size; check the inputs");
  if (State *state = session.stateOf(output)) {
    if (tin_status status = state->bindOutput(change ? *change : state->usualChange()))
      return abandon(session, status);
  } else if (session.outputCallback) {
    if (tin_status status = bindToCallersMemory(session, index))
      return abandon(session, status);
  } else {
    if (!output.storage.reserve(session.tensorAllocator, output.bytes, "an output"))
      return abandon(session, TIN_ERROR_OUT_OF_MEMORY);
    output.bind(output.storage.data(), output.storage.capacity());
  }
  return &output.buffer;
}

const tin_abi_buffer *bindOutput(void *context, int64_t index, const int64_t *shape) {
  return bindAs(sessionOf(context), index, shape, nullptr);
}

const tin_abi_buffer *bindState(void *context, int64_t index, const int64_t *shape, int64_t how) {
  tin_session &session = sessionOf(context);
  if (!stateOfOutput(session, index))
    return abandon(session, brokenContract("bound a state that it does not list"));
  State::Change change = how == TIN_ABI_KEEP_STATE ? State::Change::Keep : State::Change::Replace;
  return bindAs(session, index, shape, &change);
}

int32_t placeRows(void *context, int64_t index, const int64_t *offsets, int64_t count,
                  int64_t length, int64_t flags) {
  tin_session &session = sessionOf(context);
  State *state = stateOfOutput(session, index);
  bool fits = true;
  session.failure = state ? state->placeRows(offsets, count, length, flags, fits)
                          : brokenContract("placed rows in a state that it does not list");
  if (session.failure != TIN_OK)
    return TIN_ABI_HOST_ERROR;
  return fits ? TIN_ABI_OK : TIN_ABI_INDEX_OUT_OF_RANGE;
}

void failCheck(void *context, int64_t check, int64_t left, int64_t right) {
  tin_session &session = sessionOf(context);
  if (static_cast<uint64_t>(check) >= session.entry->checks()->size()) {
    session.failure = brokenContract("failed a check that it does not list");
    return;
  }
  Failure failure(TIN_ERROR_RUN_FAILED);
  const char *rest = session.entry->checks()->Get(check)->c_str();
  const char *brace = rest;
  for (; (brace = strchr(brace, '{')); ++brace) {
    if ((brace[1] == '0' || brace[1] == '1') && brace[2] == '}') {
      failure.append(rest, brace - rest) << (brace[1] == '0' ? left : right);
      rest = brace + 3;
    }
  }
  session.failure = blameStates(session, failure << rest);
}

/// Serves a call that needs the device.
template <typename Action>
int32_t onDevice(void *context, Action action) {
  tin_session &session = sessionOf(context);
  if (isInterrupted(session))
    return TIN_ABI_HOST_ERROR;
  tin_status status =
      session.stream ? action(*session.stream) : brokenContract("used a GPU but has no shaders");
  if (status == TIN_OK)
    return TIN_ABI_OK;
  session.failure = status;
  return TIN_ABI_HOST_ERROR;
}

int32_t reserveDeviceSpace(void *context, int64_t space, int64_t kept, int64_t bytes) {
  return onDevice(context, [&](vulkan::Stream &stream) {
    return vulkan::reserveArena(stream, space, kept, bytes);
  });
}

int32_t reserveDeviceArena(void *context, int64_t bytes) {
  return reserveDeviceSpace(context, TIN_ABI_DEVICE_ARENA, 0, bytes);
}

int32_t copy(void *context, const tin_abi_copy *copy) {
  return onDevice(context, [&](vulkan::Stream &stream) { return vulkan::copy(stream, *copy); });
}

int32_t upload(void *context, int64_t offset, const void *data, int64_t bytes) {
  tin_abi_copy run{TIN_ABI_DEVICE_ARENA,    offset, TIN_ABI_HOST_MEMORY, 0, bytes, 1, 0,
                   const_cast<void *>(data)};
  return copy(context, &run);
}

int32_t download(void *context, int64_t offset, void *data, int64_t bytes) {
  tin_abi_copy run{TIN_ABI_HOST_MEMORY, 0, TIN_ABI_DEVICE_ARENA, offset, bytes, 1, 0, data};
  return copy(context, &run);
}

int32_t mirrorState(void *context, int64_t index, int64_t space) {
  State *state = stateOfOutput(sessionOf(context), index);
  return onDevice(context, [&](vulkan::Stream &) {
    return state ? state->mirror(space) : brokenContract("mirrored a state that it does not list");
  });
}

int32_t dispatch(void *context, const tin_abi_dispatch *dispatch) {
  return onDevice(context,
                  [&](vulkan::Stream &stream) { return vulkan::dispatch(stream, *dispatch); });
}

int32_t synchronize(void *context) {
  tin_session &session = sessionOf(context);
  return onDevice(context, [&](vulkan::Stream &stream) {
    tin_status status = vulkan::flush(stream);
    const format::Kernel *failed = vulkan::takeFailedKernel(stream);
    return failed ? describeStatus(session, TIN_ABI_INDEX_OUT_OF_RANGE, failed) : status;
  });
}

#define TIN_LIST(function) function,
// With Microsoft's C library, the address of a function is no constant.
double (*const unaryMath[])(double) = {TIN_ABI_UNARY_MATH(TIN_LIST)};
double (*const binaryMath[])(double, double) = {TIN_ABI_BINARY_MATH(TIN_LIST)};
#undef TIN_LIST

constexpr tin_abi_host host = {launch,
                               reserveArena,
                               bindOutput,
                               failCheck,
                               unaryMath,
                               binaryMath,
                               reserveDeviceArena,
                               upload,
                               download,
                               dispatch,
                               synchronize,
                               runSubgraph,
                               append,
                               draw,
                               runCustomOp,
                               bindState,
                               placeRows,
                               reserveDeviceSpace,
                               copy,
                               mirrorState};

TIN_CALLS_COMPILED_CODE int32_t callEntry(tin_session &session) {
  const tin_model &model = *session.model;
  tin_abi_call call = {&host, &session, model.bytes + model.variant->weights()->offset(),
                       session.inputBuffers.begin(), model.packedWeights.data()};
  return model.codeOf(*session.entry)(&call);
}

tin_status execute(tin_session &session) {
  if (tin_status status = session.stream ? vulkan::startRun(session) : TIN_OK)
    return status;
  for (size_t index = 0; index < session.inputs.size(); ++index)
    if (!session.inputs[index].isBound() && !session.stateOf(session.inputs[index]))
      return Failure(TIN_ERROR_INVALID_ARGUMENT)
             << "input '" << session.entry->inputs()->Get(index)->name()->c_str()
             << "' is missing; the model needs every input";
  for (State &state : session.states)
    if (tin_status status = state.startRun())
      return status;
  for (size_t index = 0; index < session.inputs.size(); ++index)
    session.inputBuffers[index] = session.inputs[index].buffer;
  session.failure = TIN_OK;
  int32_t status = callEntry(session);
  if (session.failure != TIN_OK)
    return session.failure;
  if (status != TIN_ABI_OK)
    return describeStatus(session, status, nullptr);
  if (session.stream && vulkan::owesResults(*session.stream))
    return brokenContract("did not wait for the device");
  for (const tin_tensor &output : session.outputs)
    if (!output.isBound())
      return brokenContract("left an output unset");
  for (State &state : session.states)
    if (tin_status status = state.finishRows())
      return status;
  for (State &state : session.states)
    state.advance();
  return TIN_OK;
}

void forgetOutputs(tin_session &session) {
  for (tin_tensor &output : session.outputs)
    output.unbind();
}

} // namespace

tin_status tin_session_run(tin_session *session) {
  if (std::exchange(session->isRunning, true))
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "the session is in the middle of a run, or was when this process was forked; "
              "create another";
  forgetOutputs(*session);
  tin_status status = execute(*session);
  if (status != TIN_OK)
    forgetOutputs(*session);
  for (State &state : session->states)
    state.endRun();
  session->isRunning = false;
  return status;
}
