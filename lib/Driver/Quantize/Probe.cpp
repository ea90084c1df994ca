// Shows the inner tensors of a compiled model, also those inside its Ifs and Loops.
#include "Probe.h"

#include "Runner.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include <deque>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// This is the layout that the kernels use, so it costs no copy.
Value withChannelsLast(GraphBuilder &graph, Value tensor, int64_t axis) {
  auto order = llvm::to_vector(llvm::seq(rankOf(tensor)));
  if (!order.empty())
    std::rotate(&order[axis], &order[axis] + 1, order.end());
  return graph.transpose(tensor, order);
}

/// A body runs any number of times, so its tensors cannot be outputs. Each passes through a custom
/// op instead, which also gets it with its channels last.
struct Tap {
  void insert(Value tensor, int64_t axis) const {
    auto uses = llvm::to_vector(llvm::make_pointer_range(tensor.getUses()));
    OpBuilder builder(tensor.getContext());
    builder.setInsertionPointAfterValue(tensor);
    GraphBuilder graph(builder, tensor.getLoc());
    Value shown = withChannelsLast(graph, tensor, axis);
    auto op = CustomOp::create(builder, tensor.getLoc(), tensor.getType(),
                               ValueRange{tensor, shown}, name, builder.getDictionaryAttr({}));
    for (OpOperand *use : uses)
      use->set(op.getResult(0));
  }

  static const char *run(void *self, const tin_tensor *const *inputs, size_t,
                         tin_tensor *const *outputs, size_t) {
    Tap &tap = *static_cast<Tap *>(self);
    Array shown({tin_tensor_shape(inputs[1]), tin_tensor_rank(inputs[1])}, tap.element,
                tin_tensor_data(inputs[1]), nullptr);
    std::copy_n(static_cast<const std::byte *>(tin_tensor_data(inputs[0])), shown.byteSize(),
                static_cast<std::byte *>(tin_tensor_mutable_data(outputs[0])));
    tap.show(shown);
    return nullptr;
  }

  std::string name;
  Type element;
  std::function<void(const Array &)> show;
};

} // namespace

func::FuncOp Probe::function() const { return functionOf(module); }

size_t Probe::watch(ChannelAxis channels) {
  return positions.try_emplace({channels.tensor, channels.axis}, positions.size()).first->second;
}

llvm::Error Probe::run(StringRef activity, const Samples &samples, const Progress &progress,
                       Visitor visit) {
  if (positions.empty())
    return llvm::Error::success();
  progress("Compiling the float model", 0, 0);
  std::string fault;
  auto show = [&](size_t position, const Array &tensor) {
    if (fault.empty())
      fault = llvm::toString(visit(position, tensor));
  };
  SmallVector<Value> outputs;
  SmallVector<size_t> returned;
  std::deque<Tap> taps;
  SmallVector<tin_custom_op> customOps;
  DenseSet<Value> unreachable = behindUnknownOps(function());
  OpBuilder builder(function().front().getTerminator());
  for (auto [channels, position] : positions) {
    auto [tensor, axis] = channels;
    if (!isInBodyOf(function(), tensor)) {
      GraphBuilder graph(builder, tensor.getLoc());
      outputs.push_back(withChannelsLast(graph, tensor, axis));
      returned.push_back(position);
      continue;
    }
    Tap &tap = taps.emplace_back("tap" + std::to_string(position), elementTypeOf(tensor),
                                 std::bind_front(show, position));
    tap.insert(tensor, axis);
    customOps.push_back({.name = tap.name.c_str(), .user = &tap, .run = Tap::run});
  }
  for (Operation &op : function().front())
    if (!taps.empty() && !calleesOf(&op).empty())
      llvm::copy_if(op.getResults(), std::back_inserter(outputs),
                    [&](Value result) { return !unreachable.contains(result); });

  llvm::Expected<Runner> runner = Runner::compile(std::move(module), outputs, customOps);
  if (!runner)
    return runner.takeError();
  return samples(activity, [&](const Sample &sample) -> llvm::Error {
    llvm::Expected<SmallVector<Array>> tensors = runner->run(sample);
    if (!tensors)
      return tensors.takeError();
    for (auto [position, tensor] : llvm::zip(returned, *tensors))
      show(position, tensor);
    return fault.empty() ? llvm::Error::success()
                         : llvm::createStringError(sample.name + ": " + fault);
  });
}

} // namespace tinsmith::quantization
