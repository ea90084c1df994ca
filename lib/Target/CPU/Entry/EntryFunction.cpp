// The native function that runs a whole graph: where its inputs and outputs meet the runtime.
#include "EntryFunction.h"

#include "Frame.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

/// The first extent with a name defines it. Every other one is then checked.
static Values bindInputs(Host &host, Frame &frame, func::FuncOp graph) {
  struct Extent {
    Dim dim;
    Value value;
    std::string place;
  };
  SmallVector<Extent> others;
  Values inputs;
  Value buffers = host.field(host.call, &tin_abi_call::inputs);
  for (auto [number, input] : llvm::enumerate(host.description.inputs)) {
    inputs.push_back(host.field(buffers, &tin_abi_buffer::data, number));
    for (auto [axis, dim] : llvm::enumerate(
             shapeOf(kernels::typeOfWholeBatch(graph, graph.getArgumentTypes()[number])))) {
      if (dim.isConstant())
        continue;
      Value value = host.slot(host.field(buffers, &tin_abi_buffer::shape, number), axis, host.i64);
      std::string place = "axis " + std::to_string(axis) + " of input '" + input.name + "'";
      if (dim.asSymbol() && frame.define(dim, value))
        host.check(Relation::AtMost, value, host.number(kLargestExtent),
                   place + " is {0}, but the limit is {1}");
      else
        others.push_back({dim, value, place});
    }
  }
  for (const Extent &extent : others)
    host.check(Relation::Equal, extent.value, frame.value(extent.dim),
               extent.place + " is {0}, but the model names it " + extent.dim.str() +
                   ", which is {1} in this call; give the inputs matching sizes, or free this "
                   "one's with `--shape NAME=?,?`");
  return inputs;
}

static Value bindOutput(Host &host, size_t number, ValueRange extents) {
  Value buffer =
      host.request(&tin_abi_host::bind_output, {host.number(int64_t(number)), host.list(extents)});
  return host.field(buffer, &tin_abi_buffer::data);
}

/// `frame` only holds the dimensions.
static void runEachImage(Host &host, Frame &frame, func::FuncOp graph, Values inputs,
                         Frame::OutputSource source) {
  Values outputs;
  for (auto [number, type] : llvm::enumerate(graph.getResultTypes())) {
    auto extents = llvm::map_to_vector(shapeOf(kernels::typeOfWholeBatch(graph, type)),
                                       [&](const Dim &x) { return frame.value(x); });
    outputs.push_back(source(number, extents, Value()));
  }
  Value counter = host.variable(), batch = frame.value(kernels::splitBatchOf(graph));
  host.setSlot(counter, 0, host.number(0));
  Block *test = host.newBlock(), *after = host.newBlock();
  host.enter(test);
  Value image = host.slot(counter, 0, host.i64);
  host.enter(host.newBlock(),
             arith::CmpIOp::create(host.b, arith::CmpIPredicate::slt, image, batch), after);

  Frame body(host, graph, &frame);
  auto advance = [&](Value data, Value bytes) {
    return host.advance(data, arith::MulIOp::create(host.b, image, bytes));
  };
  for (auto [data, input] : llvm::zip_equal(inputs, graph.getArguments()))
    data = advance(data, body.value(kernels::bytesOf(input)));
  body.run(inputs,
           [&](size_t number, ValueRange, Value bytes) { return advance(outputs[number], bytes); });
  host.setSlot(counter, 0, arith::AddIOp::create(host.b, image, host.number(1)));
  LLVM::BrOp::create(host.b, test);
  host.b.setInsertionPointToEnd(after);
}

OwningOpRef<ModuleOp> emitEntryFunction(func::FuncOp graph, StringRef symbol,
                                        const EntryParts &parts, EntryPoint &description) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(graph.getContext()));
  Host host(*module, symbol, parts, description);
  Frame frame(host, graph);
  size_t inputs = description.inputs.size();
  auto parameter = [&](size_t number) { return host.parameter(number); };
  Values data = parts.standalone ? Values(llvm::map_range(llvm::seq(inputs), parameter))
                                 : bindInputs(host, frame, graph);
  auto source = [&](size_t number, ValueRange extents, Value) {
    return parts.standalone ? parameter(inputs + number) : bindOutput(host, number, extents);
  };
  if (!parts.standalone)
    for (const StateDescription &state : description.states)
      frame.giveState(state.output, state.output);
  if (kernels::splitBatchOf(graph) == 1)
    frame.run(data, source);
  else
    runEachImage(host, frame, graph, data, source);
  LLVM::ReturnOp::create(host.b, host.status(TIN_ABI_OK));
  if (!host.unboundSymbol)
    return module;
  graph.emitError("the dimension '") << *host.unboundSymbol << "' is not an extent of any input";
  return nullptr;
}

} // namespace tinsmith::cpu
