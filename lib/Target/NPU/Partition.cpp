// Splits a graph between an NPU and our own kernels.
#include "tinsmith/Target/NPU/Partition.h"

#include "Patterns.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

/// What a CPU computes in the time that it takes to start an NPU, and to hand it one element.
constexpr int64_t kOperationsPerLaunch = 4096, kOperationsPerElement = 8;

class Partitioner {
public:
  explicit Partitioner(Layers &layers) : layers(layers.all) {
    for (auto [i, layer] : llvm::enumerate(this->layers)) {
      positions[layer.result] = i;
      for (Value input : layer.inputs)
        readers[input].push_back(&layer);
    }
    // Null stands for the code on the host.
    for (Operation &op : layers.function.front())
      if (isControl(&op) || isa<func::ReturnOp>(op))
        for (Value operand : op.getOperands())
          readers[operand].push_back(nullptr);
  }

  std::vector<Island> run() {
    bool isWhole = llvm::all_of(layers, [](Layer &x) { return isOnNpu(&x) || x.isConversion(); });
    leaveMovesAtBorders();
    std::vector<Island> islands = connect();
    llvm::erase_if(islands, [&](Island &island) {
      if (isWhole || pays(island))
        return false;
      for (Layer *layer : island.layers)
        layer->reason = "it is too little work to pay for the way to the NPU and back";
      return true;
    });
    return islands;
  }

private:
  static bool isOnNpu(const Layer *layer) { return layer && layer->reason.empty(); }
  Layer *writerOf(Value value) {
    return positions.contains(value) ? &layers[positions[value]] : nullptr;
  }

  /// A kernel folds them into its own indexing.
  void leaveMovesAtBorders() {
    auto isOnCpu = [](const Layer *layer) { return layer && !isOnNpu(layer); };
    auto leaveIf = [](Layer &layer, bool touchesOnlyCpu) {
      if (isOnNpu(&layer) && layer.operations() == 0 && touchesOnlyCpu)
        layer.reason = Layer::kAtBorder;
    };
    for (Layer &layer : layers)
      leaveIf(layer, llvm::all_of(layer.inputs, [&](Value x) { return isOnCpu(writerOf(x)); }));
    for (Layer &layer : llvm::reverse(layers))
      leaveIf(layer, llvm::all_of(readers[layer.result], isOnCpu));
  }

  /// A layer's stage counts the changes of device before it. Within one, no path leaves the NPU.
  std::vector<Island> connect() {
    std::vector<int64_t> stages(layers.size());
    llvm::IntEqClasses classes(layers.size());
    for (auto [i, layer] : llvm::enumerate(layers)) {
      auto computed = llvm::filter_to_vector(layer.inputs, [&](Value x) { return writerOf(x); });
      stages[i] = isOnNpu(&layer);
      for (Value input : computed)
        stages[i] = std::max(stages[i], stages[positions[input]] +
                                            (isOnNpu(writerOf(input)) != isOnNpu(&layer)));
      for (Value input : computed)
        if (stages[positions[input]] == stages[i])
          classes.join(i, positions[input]);
    }
    llvm::MapVector<unsigned, Island> islands;
    for (auto [i, layer] : llvm::enumerate(layers)) {
      if (!isOnNpu(&layer))
        continue;
      auto isInside = [&, own = classes.findLeader(i)](const Layer *other) {
        return other && classes.findLeader(positions[other->result]) == own;
      };
      Island &island = islands[classes.findLeader(i)];
      island.layers.push_back(&layer);
      for (Value input : layer.inputs)
        if (!isInside(writerOf(input)) && !llvm::is_contained(island.inputs, input))
          island.inputs.push_back(input);
      if (!llvm::all_of(readers[layer.result], isInside))
        island.outputs.push_back(layer.result);
    }
    auto found = llvm::make_second_range(islands);
    return {found.begin(), found.end()};
  }

  static bool pays(const Island &island) {
    int64_t cost = kOperationsPerLaunch;
    for (Value border : llvm::concat<const Value>(island.inputs, island.outputs))
      cost += kOperationsPerElement * llvm::product_of(extentsOf(border));
    return llvm::sum_of(llvm::map_range(island.layers, std::mem_fn(&Layer::operations))) >= cost;
  }

  std::deque<Layer> &layers;
  DenseMap<Value, size_t> positions;
  DenseMap<Value, SmallVector<Layer *>> readers;
};

std::vector<std::pair<std::string, Value>> numbered(StringRef stem, ArrayRef<Value> values) {
  std::vector<std::pair<std::string, Value>> ports;
  for (Value value : values)
    ports.emplace_back((stem + Twine(ports.size())).str(), value);
  return ports;
}

} // namespace

std::vector<Island> findIslands(Layers &layers) { return Partitioner(layers).run(); }

void outline(Layers &layers, ArrayRef<Island> islands,
             function_ref<std::string(ops::GraphOp)> write) {
  Block &body = layers.function.front();
  OpBuilder builder(body.getTerminator());
  // Until they are written the graphs stand in the module, which keeps their weights alive.
  OpBuilder beside(layers.function);
  SmallVector<OwningOpRef<ops::GraphOp>> graphs;
  for (const Island &island : islands)
    graphs.emplace_back(
        layers.link(beside, numbered("input", island.inputs), numbered("output", island.outputs)));
  SmallVector<SubgraphOp> subgraphs;
  for (auto [island, graph] : llvm::zip_equal(islands, graphs)) {
    finalize(*graph);
    auto file = std::make_shared<std::string>(write(*graph));
    Array program({int64_t(file->size())}, builder.getIntegerType(8, false), file->data(), file);
    auto names = llvm::map_to_vector(island.layers, [](Layer *x) { return Location(x->location); });
    subgraphs.push_back(SubgraphOp::create(
        builder, builder.getFusedLoc(names), ValueRange(island.outputs).getTypes(),
        GraphBuilder(builder, builder.getUnknownLoc()).constant(program), island.inputs,
        layers.target.npu.format(), layers.target.npu.name,
        llvm::sum_of(llvm::map_range(island.layers, std::mem_fn(&Layer::operations)))));
  }
  for (auto [island, subgraph] : llvm::zip_equal(islands, subgraphs))
    for (auto [output, result] : llvm::zip_equal(island.outputs, subgraph.getOutputs()))
      Value(output).replaceAllUsesWith(result);
  sortTopologically(&body, body.without_terminator());
  expect(succeeded(orderAfterDefinitions(body)), "the parts of the model depend on each other");
  quantization::eraseUnusedOps(layers.function);
}

} // namespace tinsmith::npu
