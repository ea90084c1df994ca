// Joins layers into one graph of the npu dialect.
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Target/NPU/Layers.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith::npu {

/// How many findings an error lists.
constexpr size_t kMostListed = 10;

ops::GraphOp Layers::link(OpBuilder &builder, Ports inputs, Ports outputs) const {
  auto namesOf = [&](Ports ports) {
    return builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(llvm::make_first_range(ports)));
  };
  Location unknown = builder.getUnknownLoc();
  bool lostFloats =
      !target.npu.hasFloats() && llvm::cantFail(Target::lookUp(target.name())).npu.hasFloats();
  auto graph =
      ops::GraphOp::create(builder, unknown, func::FuncOp(function).getName(), target.name(),
                           namesOf(inputs), namesOf(outputs), lostFloats, /*leftovers=*/nullptr,
                           /*states=*/nullptr, /*counts=*/nullptr);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&graph.getRegion());
  Builder ports(builder, unknown, target, {});
  // From the function's tensors and from those of the layers' bodies.
  IRMapping made;
  for (Value value : llvm::make_second_range(inputs)) {
    Type type = RankedTensorType::get(extentsOf(value), encodings.atPort(value).type());
    made.map(value,
             Value(ports.convert(body->addArgument(type, unknown), encodings.inside(value))));
  }
  DenseSet<Value> needed(llvm::from_range, llvm::make_second_range(outputs));
  for (const Layer &layer : llvm::reverse(all))
    if (needed.contains(layer.result) && !made.contains(layer.result))
      needed.insert_range(layer.inputs);

  for (const Layer &layer : all) {
    if (!needed.contains(layer.result) || made.contains(layer.result))
      continue;
    // Further inputs only give it sizes.
    for (auto [argument, input] : llvm::zip_first(layer.body->getArguments(), layer.inputs))
      made.map(argument, made.lookup(input));
    for (Operation &op : layer.body->without_terminator())
      builder.clone(op, made)->setLoc(layer.location);
    made.map(layer.result, made.lookup(layer.body->back().getOperand(0)));
  }

  Tensors results;
  for (Value value : llvm::make_second_range(outputs))
    results.push_back(ports.convert(made.lookup(value), encodings.atPort(value)));
  ops::ReturnOp::create(builder, unknown, results);
  return graph;
}

void Layers::expectWhole(bool trustsScales) const {
  if (llvm::all_of(all, [](const Layer &layer) { return bool(layer.body); }))
    return;
  std::vector<Finding> faults = findings(/*onlyMissing=*/true);
  if (!trustsScales) {
    llvm::erase_if(faults, [](const Finding &x) { return StringRef(x.reason).contains("scale"); });
    if (faults.empty())
      return;
  }
  std::string list;
  for (const Finding &fault : ArrayRef(faults).take_front(kMostListed))
    list +=
        sentence("\n  ", fault.op, fault.nodes.empty() ? "" : " '", llvm::join(fault.nodes, "', '"),
                 fault.nodes.empty() ? "" : "'", ": ", fault.reason);
  if (faults.size() > kMostListed)
    list += sentence("\n  and ", faults.size() - kMostListed,
                     " more, which `tinsmith inspect --target` lists");
  StringRef name = target.npu.name;
  // The interpreter has no loops and no sizes from data either.
  bool canKeepTflite = !target.npu.hasFloats() && target.fallback == Target::Fallback::None &&
                       llvm::none_of(func::FuncOp(function).front(),
                                     [](Operation &op) { return tin::isControl(&op); });
  refuse(name, " cannot run all of the model:", list, "\nPass --target ", name,
         ",cpu to run those parts on Tinsmith's own kernels",
         canKeepTflite ? sentence(", or ", name, ",tflite to leave them to TFLite's.") : ".");
}

ops::GraphOp Layers::link(OpBuilder &builder) const {
  expectWhole();
  func::FuncOp source = function;
  std::vector<std::pair<std::string, Value>> inputs, outputs;
  for (auto [i, input] : llvm::enumerate(source.getArguments())) {
    inputs.emplace_back(inputName(source, i), input);
    Type element = encodings.atPort(input).element;
    expect(target.npu.takes(element) || target.mostGeneral().takes(element), "the input '",
           inputs.back().first, "' is ", nameOf(element), ": ",
           encodings.whyLacking(element, target.npu));
  }
  for (auto [i, output] : llvm::enumerate(source.front().getTerminator()->getOperands()))
    outputs.emplace_back(outputName(source, i), output);
  ops::GraphOp graph = link(builder, inputs, outputs);

  Ints states, counts;
  for (int64_t i : llvm::seq(source.getNumArguments()))
    if (auto feeder = source.getArgAttrOfType<IntegerAttr>(i, tin::TinDialect::kStateAttr))
      states.append({i, feeder.getInt()});
  for (int64_t i : llvm::seq(source.getNumResults()))
    if (auto count = source.getResultAttrOfType<DenseI64ArrayAttr>(i, kCountAttr))
      counts.append({i, count[0], count[1]});
  if (!states.empty())
    graph.setStates(states);
  if (!counts.empty())
    graph.setCounts(counts);
  SmallVector<Attribute> leftovers;
  for (const Finding &finding : findings())
    leftovers.push_back(
        ops::FindingAttr::get(builder.getContext(), builder.getStringAttr(finding.op),
                              builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(finding.nodes)),
                              builder.getStringAttr(finding.reason)));
  if (!leftovers.empty())
    graph.setLeftoversAttr(builder.getArrayAttr(leftovers));
  return graph;
}

ops::GraphOp loweredGraphOf(ModuleOp module) {
  auto graphs = module.getOps<ops::GraphOp>();
  expect(llvm::hasSingleElement(graphs),
         "the module must hold one npu.graph, as npu-lower leaves it");
  return *graphs.begin();
}

std::vector<Finding> leftoversOf(ops::GraphOp graph) {
  std::vector<Finding> findings;
  if (ArrayAttr leftovers = graph.getLeftoversAttr())
    for (auto leftover : leftovers.getAsRange<ops::FindingAttr>()) {
      auto nodes = leftover.getNodes().getAsValueRange<StringAttr>();
      findings.push_back(
          {{nodes.begin(), nodes.end()}, leftover.getOp().str(), leftover.getReason().str()});
    }
  return findings;
}

} // namespace tinsmith::npu
