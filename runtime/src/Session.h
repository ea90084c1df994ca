// The threads and memory to run one entry point.
#pragma once

#include "CustomNode.h"
#include "Model.h"
#include "State.h"
#include "Subgraph.h"
#include "Tensor.h"
#include "ThreadPool.h"

struct tin_session {
  template <typename T>
  using Array = tinsmith::runtime::Array<T>;

  explicit tin_session(const tin_allocator &allocator) : allocator(allocator) {}
  ~tin_session() { tinsmith::runtime::vulkan::closeStream(*this); }

  /// The state that has this input, or this output. Null if there is none.
  tinsmith::runtime::State *stateOf(const tin_tensor &tensor) const;

  tin_allocator allocator, tensorAllocator = {}, workspaceAllocator = {}, stateAllocator = {};
  const tin_model *model = nullptr;
  const tinsmith::format::Entry *entry = nullptr;

  Array<tin_tensor> inputs;
  /// The inputs' buffers side by side, as compiled code takes them.
  Array<tin_abi_buffer> inputBuffers;
  Array<tin_tensor> outputs;
  tin_output_callback outputCallback = nullptr;
  void *outputUser = nullptr;
  tin_interrupt_callback interruptCallback = nullptr;
  void *interruptUser = nullptr;
  Array<tinsmith::runtime::State> states;
  Array<tinsmith::runtime::Block> arenas;
  /// Empty, or one for each kernel, as are the subgraphs.
  Array<tinsmith::runtime::CustomNode> customNodes;
  /// Empty, or one for each kernel. Only those that a driver runs are prepared.
  Array<tinsmith::runtime::Subgraph> subgraphs;
  /// Null unless the variant has shaders.
  tinsmith::runtime::vulkan::Stream *stream = nullptr;

  /// Why the current run fails, once a call from compiled code has set the message.
  tin_status failure = TIN_OK;
  /// Stays set in the child of a fork that another thread made during a run.
  bool isRunning = false;
  std::atomic<uint32_t> draws{0};
  bool profiling = false;
  Array<tin_kernel_profile> profile;

  /// The session whose `pool` and `draws` this one uses. Only a sibling's is another.
  tin_session *original = this;
  /// For the tasks that the caller does while a sibling has the pool.
  tinsmith::runtime::Block ownScratch;
  tinsmith::runtime::ThreadPool pool;
};
