// Starts kernels, shaders, subgraphs and custom ops, and moves their buffers to where they run.
#include "Frame.h"

#include "tinsmith/Conversion/Kernels/Describe.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {

int64_t Frame::addLaunch(LaunchDescription launch) {
  host.description.launches.push_back(std::move(launch));
  return int64_t(host.description.launches.size()) - 1;
}

Value Frame::argumentValue(KernelOp kernel, const Argument &argument) {
  switch (argument.kind) {
  case Argument::Kind::Host:
    return host.table;
  case Argument::Kind::Symbol:
    return value(Dim::symbol(argument.symbol));
  case Argument::Kind::Zeros:
    return host.advance(host.weights, value(host.parts.weights.offsetOfZeros(argument.number)));
  case Argument::Kind::Result:
    return addressOf(kernel);
  case Argument::Kind::Operand:
    return addressOf(kernel.getInputs()[argument.number], argument.packing);
  }
}

void Frame::launch(KernelOp kernel) {
  const KernelCode &code = host.parts.codeOf(kernel);
  Value arguments =
      host.argumentList(llvm::map_to_vector(code.arguments, [&](const Argument &argument) {
        return argumentValue(argument.stage < 0 ? kernel : chainOf(kernel)[argument.stage],
                             argument);
      }));
  if (host.parts.standalone)
    return host.callKernel(code, arguments, value(code.tasks));
  auto set = [&](abi::Field field, Value x) { host.setField(host.launchRecord, field, x); };
  set(&tin_abi_launch::arguments, arguments);
  set(&tin_abi_launch::kernel, host.addressOfKernel(code.symbol));
  set(&tin_abi_launch::task_count, value(code.tasks));
  set(&tin_abi_launch::scratch_bytes, value(withRoom(code.scratchBytes)));
  set(&tin_abi_launch::operations, value(operationCount(kernel)));
  set(&tin_abi_launch::index, value(addLaunch(host.parts.describe(kernel))));
  host.command(&tin_abi_host::launch, {host.launchRecord});
}

void Frame::runSubgraph(SubgraphOp subgraph) {
  LaunchDescription launch = describe(subgraph);
  launch.subgraph->offset = host.parts.weights.offsetOf(
      subgraph.getProgram().getDefiningOp<ConstantOp>().getValue(), std::nullopt);
  Values buffers;
  for (Value tensor : llvm::concat<Value>(subgraph.getInputs(), subgraph.getOutputs()))
    buffers.push_back(addressOf(tensor));
  host.command(&tin_abi_host::run_subgraph, {value(addLaunch(launch)), host.list(buffers),
                                             value(int64_t(subgraph.getOperations()))});
}

void Frame::runCustomOp(CustomOp op) {
  Values operands, extents;
  for (Value operand : llvm::concat<Value>(op.getInputs(), op.getOutputs())) {
    Tensor tensor = tensorOf(operand);
    operands.push_back(tensor.data);
    extents.append(tensor.extents);
  }
  operands.append(extents);
  host.command(&tin_abi_host::run_custom_op, {value(addLaunch(describe(op))), host.list(operands)});
}

const Dispatch *Frame::dispatchOf(Operation *op) const {
  auto found = host.parts.placement.dispatches.find(op);
  return found == host.parts.placement.dispatches.end() ? nullptr : &found->second;
}

void Frame::reserveDeviceArena() {
  llvm::StringSet<> checked;
  for (KernelOp kernel : function.getOps<KernelOp>())
    for (const Dim &count : dispatchOf(kernel) ? elementCounts(kernel) : Shape())
      if (!count.isConstant() && checked.insert(count.str()).second)
        host.check(Relation::AtMost, value(count), value(Dispatch::kMostElements),
                   "a tensor would have {0} elements, but the limit on a GPU is {1}; use smaller "
                   "inputs");
  deviceArena.emplace(function);
  host.command(&tin_abi_host::reserve_device_arena, {value(deviceArena->bytes)});
  for (Value input : function.getArguments())
    copies[input] = kOnHost;
}

/// The result's buffer moves too, since other kernels may have written their parts of it.
void Frame::moveBuffers(Operation *op, unsigned side) {
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    bring(bufferOf(tensor), side);
  for (Value result : op->getResults())
    copies[bufferOf(result)] = side;
  if (side == kOnHost)
    synchronize();
}

void Frame::bring(Value buffer, unsigned side) {
  unsigned current = copies.lookup(buffer);
  if (current == 0 || (current & side) != 0)
    return;
  host.command(side == kOnDevice ? abi::Field(&tin_abi_host::upload)
                                 : abi::Field(&tin_abi_host::download),
               {value(deviceArena->offsetOf(buffer)), addressOf(buffer), value(bytesOf(buffer))});
  copies[buffer] = current | side;
  hasQueuedWork = true;
}

void Frame::synchronize() {
  if (std::exchange(hasQueuedWork, false))
    host.command(&tin_abi_host::synchronize, {});
}

void Frame::dispatch(KernelOp kernel, const Dispatch &how) {
  Values numbers;
  for (Value tensor : llvm::concat<Value>(kernel->getResults(), kernel->getOperands())) {
    Value buffer = bufferOf(tensor);
    auto weight = buffer.getDefiningOp<ConstantOp>();
    numbers.push_back(value(weight ? TIN_ABI_DEVICE_WEIGHTS : TIN_ABI_DEVICE_ARENA));
    numbers.push_back(value(weight
                                ? Dim(host.parts.weights.offsetOf(weight.getValue(), std::nullopt))
                                : deviceArena->offsetOf(buffer)));
    numbers.push_back(value(boundBytesOf(buffer)));
  }
  size_t firstSymbol = numbers.size();
  for (const std::string &symbol : how.symbols)
    numbers.push_back(value(Dim::symbol(symbol)));
  Value record = host.dispatchRecord, list = host.list(numbers);
  host.setField(record, &tin_abi_dispatch::regions, list);
  host.setField(record, &tin_abi_dispatch::symbols,
                abi::elementAddress(host.b, list, host.i64, firstSymbol));
  auto set = [&](abi::Field field, const Dim &number) {
    host.setField(record, field, value(number));
  };
  Value groups = abi::Field(&tin_abi_dispatch::groups).address(host.b, record);
  for (auto [axis, count] : llvm::enumerate(how.grid()))
    host.setSlot(groups, axis, value(count));
  set(&tin_abi_dispatch::shader, how.shader);
  set(&tin_abi_dispatch::region_count, kernel.getNumOperands() + 1);
  set(&tin_abi_dispatch::symbol_count, how.symbols.size());
  set(&tin_abi_dispatch::operations, operationCount(kernel));
  set(&tin_abi_dispatch::index, addLaunch(host.parts.describe(kernel)));
  host.command(&tin_abi_host::dispatch, {record});
  hasQueuedWork = true;
}

} // namespace tinsmith::cpu
