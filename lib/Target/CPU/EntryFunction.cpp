// The native function that runs a whole graph: its checks, its buffers and its launches.
#include "EntryFunction.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;
using arith::CmpIPredicate;

namespace tinsmith::cpu {
namespace {

/// The importer takes slices that end beyond this to end at the end of any dimension.
constexpr int64_t kLargestExtent = INT32_MAX;

constexpr size_t kRegionSlots = sizeof(tin_abi_region) / 8;
/// Bits that say which copies of a buffer are current.
constexpr unsigned kOnHost = 1, kOnDevice = 2;

class EntryFunction {
public:
  EntryFunction(func::FuncOp graph, const Placement &placement, WeightLayout &weights,
                EntryPoint &description)
      : graph(graph), placement(placement), deviceArena(graph), weights(weights),
        description(description), b(UnknownLoc::get(graph.getContext()), graph.getContext()),
        loops(b, [this](StringRef name) { return symbolValue(name); }),
        pointer(b.getType<LLVM::LLVMPointerType>()), i64(b.getI64Type()), i32(b.getI32Type()) {}

  OwningOpRef<ModuleOp> emit(StringRef symbol, function_ref<const KernelCode &(KernelOp)> codeOf) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
    size_t slots = 1;
    for (KernelOp kernel : graph.getOps<KernelOp>()) {
      const Dispatch *onGpu = dispatchOf(kernel);
      (onGpu ? usesGpu : usesCpu) = true;
      slots = std::max(slots,
                       onGpu ? (kernel.getNumOperands() + 1) * kRegionSlots + onGpu->symbols.size()
                             : codeOf(kernel).arguments.size());
    }
    for (SubgraphOp subgraph : graph.getOps<SubgraphOp>()) {
      usesCpu = true;
      slots = std::max(slots, subgraph.getInputs().size() + subgraph.getOutputs().size());
    }
    for (Type type : graph.getResultTypes())
      slots = std::max(slots, shapeOf(type).size());

    begin(*module, symbol, slots);
    bindInputs();
    for (RequireOp require : graph.getOps<RequireOp>())
      check(require.getRelation(), loops.value(require.getSides()[0]),
            loops.value(require.getSides()[1]), messageOf(require));
    bindBuffers();
    auto launches = llvm::make_filter_range(graph.front(), llvm::IsaPred<KernelOp, SubgraphOp>);
    for (auto [index, op] : llvm::enumerate(launches)) {
      auto kernel = dyn_cast<KernelOp>(op);
      const Dispatch *onGpu = dispatchOf(kernel);
      moveBuffers(&op, onGpu ? kOnDevice : kOnHost);
      if (!kernel)
        runSubgraph(cast<SubgraphOp>(op), index);
      else if (onGpu)
        dispatch(kernel, *onGpu, index);
      else
        launch(kernel, codeOf(kernel), index, *module);
    }
    for (Value output : graph.front().getTerminator()->getOperands())
      bring(output, kOnHost);
    synchronize();
    LLVM::ReturnOp::create(b, status(TIN_ABI_OK));

    if (!unboundSymbol)
      return module;
    graph.emitError("the dimension '") << *unboundSymbol << "' is not an extent of any input";
    return nullptr;
  }

private:
  void begin(ModuleOp module, StringRef symbol, int64_t slotCount) {
    b.setInsertionPointToEnd(module.getBody());
    function = LLVM::LLVMFuncOp::create(b, symbol, LLVM::LLVMFunctionType::get(i32, {pointer}));
    b.setInsertionPointToEnd(function.addEntryBlock(b));
    call = function.getArgument(0);
    host = field(call, offsetof(tin_abi_call, host), pointer);
    context = field(call, offsetof(tin_abi_call, context), pointer);
    weightsPointer = field(call, offsetof(tin_abi_call, weights), pointer);
    slots = LLVM::AllocaOp::create(b, pointer, i64, loops.value(slotCount));
    launchRecord = LLVM::AllocaOp::create(b, pointer, i64, loops.value(sizeof(tin_abi_launch) / 8));
    setField(launchRecord, offsetof(tin_abi_launch, arguments), slots);
    if (usesGpu)
      dispatchRecord =
          LLVM::AllocaOp::create(b, pointer, i64, loops.value(sizeof(tin_abi_dispatch) / 8));
  }

  Value symbolValue(StringRef name) {
    if (Value value = symbols.lookup(name))
      return value;
    unboundSymbol = name;
    return loops.value(0);
  }

  static std::string messageOf(RequireOp require) {
    SmallVector<StringRef> nodes = nodeNames(require.getLoc());
    StringRef message = require.getMessage();
    return nodes.empty() ? message.str() : ("node '" + nodes.front() + "': " + message).str();
  }

  /// The first extent with a name defines it. Every other one is then checked.
  void bindInputs() {
    struct Extent {
      Dim dim;
      Value value;
      std::string place;
    };
    SmallVector<Extent> others;
    Value buffers = field(call, offsetof(tin_abi_call, inputs), pointer);
    for (auto [number, input] : llvm::enumerate(description.inputs)) {
      Value buffer = advance(buffers, number * sizeof(tin_abi_buffer));
      inputs.push_back(field(buffer, offsetof(tin_abi_buffer, data), pointer));
      for (auto [axis, dim] : llvm::enumerate(shapeOf(graph.getArgument(number)))) {
        if (dim.isConstant())
          continue;
        Value value = field(field(buffer, offsetof(tin_abi_buffer, shape), pointer), axis * 8, i64);
        std::string place = "axis " + std::to_string(axis) + " of input '" + input.name + "'";
        std::optional<StringRef> name = dim.asSymbol();
        if (name && symbols.try_emplace(*name, value).second)
          check(Relation::AtMost, value, loops.value(kLargestExtent),
                place + " is {0}, but the limit is {1}");
        else
          others.push_back({dim, value, place});
      }
    }
    for (const Extent &extent : others)
      check(Relation::Equal, extent.value, loops.value(extent.dim),
            extent.place + " is {0}, but the model names it " + extent.dim.str() +
                ", which is {1} in this call; give the inputs matching sizes");
  }

  void check(Relation relation, Value left, Value right, std::string message) {
    auto predicate = relation == Relation::AtMost ? CmpIPredicate::sle : CmpIPredicate::eq;
    Value holds = arith::CmpIOp::create(b, predicate, left, right);
    if (relation == Relation::BroadcastsTo)
      holds = arith::OrIOp::create(
          b, holds, arith::CmpIOp::create(b, CmpIPredicate::eq, left, loops.value(1)));
    Value number = loops.value(description.checks.size());
    description.checks.push_back(std::move(message));
    returnUnless(holds, [&] {
      callHost(offsetof(tin_abi_host, fail), b.getType<LLVM::LLVMVoidType>(),
               {number, left, right});
      return status(TIN_ABI_CHECK_FAILED);
    });
  }

  void bindBuffers() {
    arena = request(offsetof(tin_abi_host, reserve_arena),
                    {loops.value(0), loops.value(usesCpu ? arenaOf(graph)->bytes : 0)});
    if (usesGpu)
      reserveDeviceArena();
    for (auto [number, type] : llvm::enumerate(graph.getResultTypes())) {
      for (auto [axis, dim] : llvm::enumerate(shapeOf(type)))
        setField(slots, axis * 8, loops.value(dim));
      Value buffer = request(offsetof(tin_abi_host, bind_output), {loops.value(number), slots});
      outputs.push_back(field(buffer, offsetof(tin_abi_buffer, data), pointer));
    }
  }

  void launch(KernelOp kernel, const KernelCode &code, int64_t index, ModuleOp module) {
    if (declared.insert(code.symbol).second) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(module.getBody());
      LLVM::LLVMFuncOp::create(b, code.symbol,
                               LLVM::LLVMFunctionType::get(i32, {pointer, i64, i64, pointer}));
    }
    for (auto [slot, argument] : llvm::enumerate(code.arguments))
      setField(slots, slot * 8, argumentValue(kernel, argument));
    setField(launchRecord, offsetof(tin_abi_launch, kernel),
             LLVM::AddressOfOp::create(b, pointer, code.symbol));
    setField(launchRecord, offsetof(tin_abi_launch, task_count), loops.value(code.tasks));
    setField(launchRecord, offsetof(tin_abi_launch, scratch_bytes), loops.value(code.scratchBytes));
    setField(launchRecord, offsetof(tin_abi_launch, operations),
             loops.value(operationCount(kernel)));
    setField(launchRecord, offsetof(tin_abi_launch, index), loops.value(index));
    command(offsetof(tin_abi_host, launch), {launchRecord});
  }

  void runSubgraph(SubgraphOp subgraph, int64_t index) {
    description.launches[index].subgraph->offset = weights.offsetOf(
        subgraph.getProgram().getDefiningOp<ConstantOp>().getValue(), std::nullopt);
    int64_t slot = 0;
    for (Value tensor : llvm::concat<Value>(subgraph.getInputs(), subgraph.getOutputs()))
      setField(slots, 8 * slot++, addressOf(tensor, std::nullopt));
    command(offsetof(tin_abi_host, run_subgraph),
            {loops.value(index), slots, loops.value(int64_t(subgraph.getOperations()))});
  }

  const Dispatch *dispatchOf(KernelOp kernel) const {
    auto found = placement.dispatches.find(kernel);
    return found == placement.dispatches.end() ? nullptr : &found->second;
  }

  void reserveDeviceArena() {
    llvm::StringSet<> checked;
    for (KernelOp kernel : graph.getOps<KernelOp>())
      for (const Dim &count : dispatchOf(kernel) ? elementCounts(kernel) : Shape())
        if (!count.isConstant() && checked.insert(count.str()).second)
          check(Relation::AtMost, loops.value(count), loops.value(Dispatch::kMostElements),
                "a tensor would have {0} elements, but the limit on a GPU is {1}; use smaller "
                "inputs");
    command(offsetof(tin_abi_host, reserve_device_arena), {loops.value(deviceArena.bytes)});
    for (Value input : graph.getArguments())
      copies[input] = kOnHost;
  }

  /// The result's buffer moves too, since other kernels may have written their parts of it.
  void moveBuffers(Operation *op, unsigned side) {
    for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
      bring(bufferOf(tensor), side);
    for (Value result : op->getResults())
      copies[bufferOf(result)] = side;
    if (side == kOnHost)
      synchronize();
  }

  void bring(Value buffer, unsigned side) {
    unsigned current = copies.lookup(buffer);
    if (current == 0 || (current & side) != 0)
      return;
    command(side == kOnDevice ? offsetof(tin_abi_host, upload) : offsetof(tin_abi_host, download),
            {loops.value(deviceArena.offsetOf(buffer)), addressOf(buffer, std::nullopt),
             loops.value(bytesOf(buffer))});
    copies[buffer] = current | side;
    hasQueuedWork = true;
  }

  void synchronize() {
    if (std::exchange(hasQueuedWork, false))
      command(offsetof(tin_abi_host, synchronize), {});
  }

  void dispatch(KernelOp kernel, const Dispatch &how, int64_t index) {
    size_t position = 0;
    auto append = [&](const Dim &number) { setField(slots, 8 * position++, loops.value(number)); };
    for (Value tensor : llvm::concat<Value>(kernel->getResults(), kernel->getOperands())) {
      Value buffer = bufferOf(tensor);
      auto weight = buffer.getDefiningOp<ConstantOp>();
      append(weight ? TIN_ABI_DEVICE_WEIGHTS : TIN_ABI_DEVICE_ARENA);
      append(weight ? Dim(weights.offsetOf(weight.getValue(), std::nullopt))
                    : deviceArena.offsetOf(buffer));
      append(boundBytesOf(buffer));
    }
    auto set = [&](size_t offset, const Dim &number) {
      setField(dispatchRecord, offset, loops.value(number));
    };
    setField(dispatchRecord, offsetof(tin_abi_dispatch, regions), slots);
    setField(dispatchRecord, offsetof(tin_abi_dispatch, symbols), advance(slots, 8 * position));
    for (const std::string &symbol : how.symbols)
      append(Dim::symbol(symbol));
    for (auto [axis, count] : llvm::enumerate(how.grid()))
      set(offsetof(tin_abi_dispatch, groups) + 8 * axis, count);
    set(offsetof(tin_abi_dispatch, shader), how.shader);
    set(offsetof(tin_abi_dispatch, region_count), kernel.getNumOperands() + 1);
    set(offsetof(tin_abi_dispatch, symbol_count), how.symbols.size());
    set(offsetof(tin_abi_dispatch, operations), operationCount(kernel));
    set(offsetof(tin_abi_dispatch, index), index);
    command(offsetof(tin_abi_host, dispatch), {dispatchRecord});
    hasQueuedWork = true;
  }

  /// Calls a function of the host that returns a status.
  void command(size_t offset, ValueRange arguments) {
    Value result = callHost(offset, i32, arguments);
    returnUnless(arith::CmpIOp::create(b, CmpIPredicate::eq, result, status(TIN_ABI_OK)),
                 [&] { return result; });
  }

  Value argumentValue(KernelOp kernel, const Argument &argument) {
    switch (argument.kind) {
    case Argument::Kind::Host:
      return host;
    case Argument::Kind::Symbol:
      return symbolValue(argument.symbol);
    case Argument::Kind::Zeros:
      return advance(weightsPointer, weights.offsetOfZeros(argument.number));
    case Argument::Kind::Result:
      return addressOf(kernel, std::nullopt);
    case Argument::Kind::Operand:
      return addressOf(kernel.getInputs()[argument.number], argument.packing);
    }
  }

  Value addressOf(Value tensor, const std::optional<Packing> &packing) {
    Storage storage = *storageOf(tensor);
    switch (storage.buffer) {
    case Storage::Buffer::Constant:
      return advance(weightsPointer,
                     weights.offsetOf(tensor.getDefiningOp<ConstantOp>().getValue(), packing));
    case Storage::Buffer::Input:
      return inputs[storage.number];
    case Storage::Buffer::Output:
      return advance(outputs[storage.number], storage.offset);
    case Storage::Buffer::Arena:
      return advance(arena, storage.offset);
    }
  }

  /// Calls a function of the host that returns memory, or null when it fails.
  Value request(size_t offset, ValueRange arguments) {
    Value memory = callHost(offset, pointer, arguments);
    Value isThere =
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, memory, LLVM::ZeroOp::create(b, pointer));
    returnUnless(isThere, [&] { return status(TIN_ABI_HOST_ERROR); });
    return memory;
  }

  Value callHost(size_t offset, Type result, ValueRange arguments) {
    Values all{field(host, offset, pointer), context};
    llvm::append_range(all, arguments);
    auto parameters = llvm::to_vector(ValueRange(all).drop_front().getTypes());
    return LLVM::CallOp::create(b, LLVM::LLVMFunctionType::get(result, parameters), all)
        .getResult();
  }

  void returnUnless(Value condition, function_ref<Value()> failureStatus) {
    Block *failed = function.addBlock(), *next = function.addBlock();
    LLVM::CondBrOp::create(b, condition, next, failed);
    b.setInsertionPointToEnd(failed);
    LLVM::ReturnOp::create(b, failureStatus());
    b.setInsertionPointToEnd(next);
  }

  Value status(int32_t code) { return arith::ConstantIntOp::create(b, code, 32); }
  Value advance(Value base, const Dim &bytes) {
    return LLVM::GEPOp::create(b, pointer, b.getI8Type(), base, ValueRange{loops.value(bytes)});
  }
  Value field(Value record, size_t offset, Type type) {
    return LLVM::LoadOp::create(b, type, advance(record, offset));
  }
  void setField(Value record, size_t offset, Value value) {
    LLVM::StoreOp::create(b, value, advance(record, offset));
  }

  func::FuncOp graph;
  const Placement &placement;
  DeviceArena deviceArena;
  WeightLayout &weights;
  EntryPoint &description;
  ImplicitLocOpBuilder b;
  LoopBuilder loops;
  Type pointer, i64, i32;

  LLVM::LLVMFuncOp function;
  Value call, host, context, weightsPointer, arena, launchRecord, dispatchRecord;
  /// Holds a kernel's arguments, or an output's shape.
  Value slots;
  Values inputs, outputs;
  llvm::StringMap<Value> symbols;
  llvm::StringSet<> declared;
  std::optional<std::string> unboundSymbol;
  bool usesCpu = false, usesGpu = false, hasQueuedWork = false;
  DenseMap<Value, unsigned> copies;
};

} // namespace

OwningOpRef<ModuleOp> emitEntryFunction(func::FuncOp graph, StringRef symbol,
                                        function_ref<const KernelCode &(KernelOp)> codeOf,
                                        const Placement &placement, WeightLayout &weights,
                                        EntryPoint &description) {
  return EntryFunction(graph, placement, weights, description).emit(symbol, codeOf);
}

} // namespace tinsmith::cpu
