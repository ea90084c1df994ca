// The native function that runs a whole graph: where its inputs and outputs meet the runtime.
#include "EntryFunction.h"

#include "Frame.h"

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
  Value buffers = host.field(host.call, offsetof(tin_abi_call, inputs), host.pointer);
  for (auto [number, input] : llvm::enumerate(host.description.inputs)) {
    auto pointerAt = [&](size_t offset) {
      return host.field(buffers, number * sizeof(tin_abi_buffer) + offset, host.pointer);
    };
    inputs.push_back(pointerAt(offsetof(tin_abi_buffer, data)));
    for (auto [axis, dim] : llvm::enumerate(shapeOf(graph.getArgument(number)))) {
      if (dim.isConstant())
        continue;
      Value value = host.field(pointerAt(offsetof(tin_abi_buffer, shape)), axis * 8, host.i64);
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
                   ", which is {1} in this call; give the inputs matching sizes");
  return inputs;
}

OwningOpRef<ModuleOp> emitEntryFunction(func::FuncOp graph, StringRef symbol,
                                        const EntryParts &parts, EntryPoint &description) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(graph.getContext()));
  Host host(*module, symbol, parts, description);
  Frame frame(host, graph);
  frame.run(bindInputs(host, frame, graph), [&](size_t number, ValueRange extents, Value) {
    Value buffer = host.request(offsetof(tin_abi_host, bind_output),
                                {host.number(int64_t(number)), host.list(extents)});
    return host.field(buffer, offsetof(tin_abi_buffer, data), host.pointer);
  });
  LLVM::ReturnOp::create(host.b, host.status(TIN_ABI_OK));
  if (!host.unboundSymbol)
    return module;
  graph.emitError("the dimension '") << *host.unboundSymbol << "' is not an extent of any input";
  return nullptr;
}

} // namespace tinsmith::cpu
