// The pass that stores the quantized weights of float layers in the form that kernels read.
#include "Operands.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Conversion/Kernels/ConstantMatrix.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {

#define GEN_PASS_DEF_PACKWEIGHTSPASS
#include "tinsmith/Conversion/Integer/Passes.h.inc"

namespace {

/// Fewer weights than this take too little room to be worth unpacking at every run.
constexpr int64_t kFewestToKeep = 4096;

/// Bytes that hold rows `2i` and `2i + 1` as their nibbles, each `bias` higher. Absent if the
/// values do not fit.
std::optional<Array> asNibbles(const Array &integers, int bias) {
  int64_t columns = integers.shape().back(), rows = integers.size() / columns;
  if (rows % 2 != 0)
    return std::nullopt;
  Array packed({rows / 2, 1, columns},
               IntegerType::get(integers.type().getContext(), 8, IntegerType::Unsigned));
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      uint8_t nibble = integers.values<uint8_t>()[row * columns + column] + bias;
      if (nibble > 15)
        return std::nullopt;
      packed.mutableValues<uint8_t>()[row / 2 * columns + column] |= nibble << (row % 2 * 4);
    }
  return packed;
}

/// An expression with the values of `integers`, whose constant is as small as it can be.
Value stored(GraphBuilder &graph, const Array &integers) {
  int bias = integers.elementType().isUnsignedInteger() ? 0 : 8;
  std::optional<Array> packed = asNibbles(integers, bias);
  if (!packed)
    return graph.constant(integers);
  // A kernel that knows the row knows this shift, which it would not if that were a constant's.
  Value shifts = graph.binary<MulOp>(graph.cast(graph.iota({2, 1}, 0), packed->elementType()), 4);
  Value nibbles = graph.binary<ShiftRightOp>(graph.constant(*packed), shifts);
  nibbles = graph.cast(graph.binary<AndOp>(nibbles, 15), integers.elementType());
  return graph.reshape(bias ? graph.binary<SubOp>(nibbles, bias) : nibbles,
                       toShape(integers.shape()));
}

/// The same for a matrix, stored in strips of `width` columns, each of which is contiguous.
Value storedInStrips(GraphBuilder &graph, const Array &integers, int64_t width) {
  int64_t rows = integers.shape()[0], columns = integers.shape()[1];
  kernels::ConstantMatrix matrix{integers, rows, columns, 0, columns, 1};
  Block &block = *graph.builder.getBlock();
  SmallVector<GatherOp> gathers = kernels::gathersFromTiedTables(block, matrix);
  OpBuilder::InsertionGuard guard(graph.builder);
  if (!gathers.empty())
    graph.builder.setInsertionPointToStart(&block);
  Value all =
      kernels::joinStrips(graph, stored(graph, kernels::regroupInStrips(matrix, width)), columns);
  kernels::readTablesFrom(gathers, all);
  return all;
}

/// The order of axes in which every user reads a weight best. Absent if one reads it as floats.
std::optional<SmallVector<int64_t>> orderFor(DequantizeOp weight) {
  auto order = llvm::to_vector(llvm::seq(rankOf(weight)));
  auto readsPanels = [](OpOperand &use) {
    auto conv = dyn_cast<ConvOp>(use.getOwner());
    bool mixesChannels = conv && shapeOf(conv.getWeight())[1] != 1;
    return use.getOperandNumber() == (isa<GatherOp>(use.getOwner()) ? 0 : 1) &&
           (mixesChannels || isa<MatMulOp, GatherOp>(use.getOwner()));
  };
  if (!llvm::all_of(weight->getUses(), readsPanels))
    return std::nullopt;
  if (llvm::any_of(weight->getUsers(), llvm::IsaPred<ConvOp>)) {
    std::swap(order[0], order[1]);
    std::rotate(order.begin(), order.begin() + 2, order.end());
  }
  return order;
}

void pack(DequantizeOp weight, int64_t stripWidth) {
  OpBuilder builder(weight);
  GraphBuilder graph(builder, weight.getLoc());
  std::optional<SmallVector<int64_t>> order = orderFor(weight);
  if (!order || provablyBelow(product(shapeOf(weight)), kFewestToKeep)) {
    if (Value floats = folded(graph, weight))
      weight.replaceAllUsesWith(floats);
    return;
  }
  if (weight.getInput().getDefiningOp<BroadcastOp>())
    return;
  std::optional<Array> integers = evaluateConstant(graph.transpose(weight.getInput(), *order));
  if (!integers)
    return;
  bool takesStrips = stripWidth > 0 && rankOf(weight) == 2 && integers->shape()[1] > stripWidth &&
                     llvm::all_of(weight->getUsers(), llvm::IsaPred<MatMulOp>);
  weight.getInputMutable().assign(
      takesStrips ? storedInStrips(graph, *integers, stripWidth)
                  : graph.transpose(stored(graph, *integers), invertPermutationVector(*order)));
}

struct PackWeightsPass : impl::PackWeightsPassBase<PackWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (DequantizeOp op : llvm::to_vector(getOperation().getOps<DequantizeOp>()))
      if (isWidening(op))
        pack(op, stripWidth);
  }
};

} // namespace
} // namespace tinsmith::integer
