// One run of a fused function, emitted in line: its dimensions, its buffers and its launches.
#pragma once

#include "Host.h"

namespace tinsmith::cpu {

/// Where bytes start on a GPU.
struct DevicePlace {
  mlir::Value space, offset;
};

/// A dense tensor. It has memory on the host, but with a `place`, its elements are there instead.
struct Tensor {
  mlir::Value data;
  Values extents;
  DevicePlace place;
};
using Tensors = llvm::SmallVector<Tensor>;

class Frame {
public:
  /// The function also sees the dimensions of its `caller`.
  Frame(Host &host, mlir::func::FuncOp function, const Frame *caller = nullptr);

  /// Gives the memory for an output.
  using OutputSource =
      llvm::function_ref<mlir::Value(size_t number, mlir::ValueRange extents, mlir::Value bytes)>;
  Tensors run(mlir::ValueRange inputData, OutputSource source);

  mlir::Value value(const Dim &dim) { return loops.value(dim); }
  /// False, and without effect, where the dimension has a value already.
  bool define(const Dim &symbol, mlir::Value value);
  /// Has the runtime, not the `OutputSource`, give the memory for a result that is a state.
  void giveState(size_t result, int64_t entryOutput) { states[result] = entryOutput; }

private:
  /// Does all that has become possible since more dimensions are known.
  void beginStage(OutputSource source);
  void checkSizes();
  void reserveArena();
  /// Enough until the states are full, so that memory does not grow again and again with them.
  Dim withRoom(const Dim &bytes) const;
  bool isKnown(llvm::ArrayRef<Dim> dims) const;
  mlir::Value findSymbol(llvm::StringRef name) const;
  mlir::Value addressOf(mlir::Value tensor, const std::optional<Packing> &packing = std::nullopt);
  Tensor tensorOf(mlir::Value tensor);
  static std::string messageFor(mlir::Operation *op, llvm::StringRef text);

  // Launches.cpp
  void launch(tin::KernelOp kernel);
  void runSubgraph(tin::SubgraphOp subgraph);
  void runCustomOp(tin::CustomOp op);
  void dispatch(tin::KernelOp kernel);
  /// What `valueOf` gives for the kernel's version that suits this run's sizes, by its position.
  mlir::Value ofVersion(tin::KernelOp kernel, llvm::function_ref<mlir::Value(size_t)> valueOf);
  /// Appends the arguments of all of the kernel's launches, and gives where each one's start.
  llvm::SmallVector<size_t> appendArguments(tin::KernelOp kernel, Values &values);
  int64_t addLaunch(LaunchDescription launch);
  mlir::Value argumentValue(tin::KernelOp kernel, tin::ArgumentAttr argument);

  // DeviceBuffers.cpp
  /// Bits that say which copies of a buffer are current.
  static constexpr unsigned kOnHost = 1, kOnDevice = 2;
  void planDeviceArenas();
  void reserveDeviceArena();
  DevicePlace placeOf(mlir::Value buffer);
  /// Takes an argument wherever the caller has it.
  void receive(Frame &from, mlir::Value tensor, size_t argument);
  /// Where the function leaves one of its results.
  unsigned sideOf(mlir::OpOperand &result) const;
  void moveBuffers(mlir::Operation *op, unsigned side);
  void bring(mlir::Value buffer, unsigned side);
  /// Queues a copy to a side, of `count` runs that are `pitch` bytes apart.
  void transfer(unsigned side, const DevicePlace &place, mlir::Value data, mlir::Value bytes,
                const Dim &count = 1, const Dim &pitch = 0);
  void copyOnDevice(const DevicePlace &to, const DevicePlace &from, mlir::Value bytes);
  /// After it, the host may use its memory again. Dispatches alone are not waited for.
  void finishTransfers();

  // States.cpp
  /// Null while a size that it needs is not known.
  mlir::Value bindState(mlir::OpOperand &result, mlir::ValueRange extents);
  /// Whether the result is a state that shaders read and nothing changes.
  bool isKeptOnDevice(mlir::OpOperand &result) const;
  void mirrorState(mlir::OpOperand &result);
  /// Once the runtime has given the result of an op that grows in place a `tin_abi_buffer`.
  void placeState(mlir::OpOperand &result, mlir::Value buffer);
  void placeRows(tin::CacheUpdateOp op);

  // ControlFlow.cpp
  void runControl(mlir::Operation *op, OutputSource source);
  void measure(tin::MeasureOp op);
  Tensors branch(tin::IfOp op, OutputSource source);
  Tensors loop(tin::LoopOp op);
  /// Makes an arena hold one tensor of `offset + bytes`, whose bytes before the offset stay.
  DevicePlace reserveOnDevice(mlir::Value space, mlir::Value offset, mlir::Value bytes);
  /// For a standalone function, where all of its shapes are static.
  Tensors loopInWorkspace(tin::LoopOp op);

  Host &host;
  mlir::func::FuncOp function;
  const Frame *caller;
  kernels::LoopBuilder loops;
  llvm::StringMap<mlir::Value> symbols;
  Values inputs, arenas;
  /// For the results that are states, their numbers among the entry point's outputs.
  llvm::DenseMap<size_t, int64_t> states;
  /// For the lengths of states, what they may come to before those have to move.
  llvm::StringMap<Dim> rooms;
  Tensors outputs;
  /// The results of control ops, which stay where their functions put them.
  llvm::DenseMap<mlir::Value, mlir::Value> borrowed;
  std::vector<tin::RequireOp> unchecked;
  /// Shapes of data-dependent sizes, whose element counts could overflow.
  std::vector<std::pair<Shape, mlir::Operation *>> unmeasured;

  std::optional<kernels::DeviceArena> deviceArena;
  /// One for each stage that has begun.
  llvm::SmallVector<int64_t> deviceSpaces;
  /// The buffers that need memory on the device, and those that have it outside these arenas.
  llvm::DenseSet<mlir::Value> onDevice;
  llvm::DenseMap<mlir::Value, DevicePlace> places;
  llvm::DenseMap<mlir::Value, unsigned> copies;
  /// The results that the caller takes on the device, and what gives them memory there, if it does.
  llvm::DenseSet<size_t> deviceResults;
  std::function<DevicePlace(size_t number, mlir::Value bytes)> deviceSource;
  /// The shaders' counts of elements that are still to be checked.
  Shape unboundedCounts;
  bool hasTransfers = false;
};

} // namespace tinsmith::cpu
