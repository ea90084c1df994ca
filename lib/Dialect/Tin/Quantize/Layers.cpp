// The layers of a float graph that can be quantized, and names for them and for its tensors.
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// Below this many elements, a table saves too little to be worth its error.
constexpr int64_t kSmallestTable = 1 << 16;

/// Makes names unique, and valid as text.
class Names {
public:
  std::string claim(StringRef wanted) {
    std::string stem = asText(wanted);
    std::string name = stem;
    while (!taken.insert(name).second)
      name = stem + "#" + std::to_string(++repeats[stem]);
    return name;
  }

private:
  llvm::StringSet<> taken;
  llvm::StringMap<int> repeats;
};

/// A shared weight may lie behind a transpose that was too large to fold.
std::optional<Array> floatConstant(Value value) {
  if (!beforeViews(value).getDefiningOp<ConstantOp>() || !elementTypeOf(value).isF32())
    return std::nullopt;
  std::optional<Array> array = evaluateConstant(value);
  return array && array->size() > 0 && isFinite(*array) ? array : std::nullopt;
}

void findBiasOfMatMul(Layer &layer) {
  Value product = layer.op->getResult(0);
  auto add = product.hasOneUse() ? dyn_cast<AddOp>(*product.user_begin()) : AddOp();
  if (!add)
    return;
  std::optional<Array> bias =
      floatConstant(beforeBroadcast(add.getLhs() == product ? add.getRhs() : add.getLhs()));
  if (!bias || bias->shape().empty() || bias->size() != layer.outputChannels() ||
      bias->shape().back() != bias->size())
    return;
  layer.biasOp = add;
  layer.bias = bias->values<float>();
}

std::optional<Layer> asLayer(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather && !isa<ConvOp, MatMulOp>(op))
    return std::nullopt;
  Value operand = op->getOperand(gather ? 0 : 1);
  std::optional<Array> weight =
      isa<ConvOp>(op) || rankOf(operand) == 2 ? floatConstant(operand) : std::nullopt;
  if (!weight || (gather && (gather.getAxis() != 0 || weight->size() < kSmallestTable)))
    return std::nullopt;
  Layer layer{.op = op, .weight = *weight};
  if (isa<MatMulOp>(op))
    findBiasOfMatMul(layer);
  if (auto conv = dyn_cast<ConvOp>(op); conv && conv.getBias()) {
    std::optional<Array> bias = floatConstant(conv.getBias());
    if (!bias)
      return std::nullopt;
    layer.bias = bias->values<float>();
  }
  return layer;
}

/// Adds the results of the ops that are `isSource`, and all that is computed from `found`.
DenseSet<Value> downstream(func::FuncOp function, DenseSet<Value> found,
                           function_ref<bool(Operation *)> isSource) {
  for (Operation &op : function.front())
    if (isSource(&op) || llvm::any_of(op.getOperands(), [&](Value x) { return found.contains(x); }))
      found.insert_range(op.getResults());
  return found;
}

DenseSet<Value> varyingValues(func::FuncOp function) {
  DenseSet<Value> varying;
  for (func::FuncOp one : withBodies(function)) {
    varying.insert_range(one.getArguments());
    varying = downstream(one, std::move(varying), llvm::IsaPred<OpaqueOp>);
  }
  return varying;
}

bool holdsUnknownOp(Operation *op) {
  return isa<OpaqueOp>(op) || llvm::any_of(calleesOf(op), [](func::FuncOp body) {
           return llvm::any_of(llvm::make_pointer_range(body.front()), holdsUnknownOp);
         });
}

template <typename T>
void copyTransposed(const Array &matrix, Array &transposed) {
  constexpr int64_t kRowsInCache = 64;
  int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  const T *source = matrix.values<T>().data();
  T *target = transposed.mutableValues<T>().data();
  for (int64_t first = 0; first < rows; first += kRowsInCache)
    for (int64_t column = 0, end = std::min(first + kRowsInCache, rows); column < columns; ++column)
      for (int64_t row = first; row < end; ++row)
        target[column * rows + row] = source[row * columns + column];
}

} // namespace

Value beforeViews(Value value) {
  while (value.getDefiningOp() && isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

std::string asText(StringRef name) {
  return llvm::json::isUTF8(name) ? name.str() : llvm::json::fixUTF8(name);
}

StringRef Layer::kind() const {
  if (!isConv())
    return isTable() ? "table" : "matmul";
  return groups() > 1 && weight.shape()[1] == 1 ? "depthwise" : "conv";
}

SmallVector<StringRef> Layer::nodes() const {
  return nodeNames(FusedLoc::get(op->getContext(), {op->getLoc(), result().getLoc()}));
}

int64_t Layer::channelAxis() const {
  auto conv = dyn_cast<ConvOp>(op);
  return conv ? int64_t(conv.getWindow().channelAxis()) : rankOf(result()) - 1;
}

int64_t Layer::groups() const { return isConv() ? int64_t(cast<ConvOp>(op).getGroups()) : 1; }

double Layer::multiplications() const {
  return double(typicalSize(product(shapeOf(result())), op)) * double(weight.size()) /
         double(outputChannels());
}

Layer Layer::channels(int64_t first, int64_t count) const {
  if (count == outputChannels())
    return *this;
  Layer part = *this;
  part.weight = Array({inputChannels(), count}, weight.elementType());
  for (int64_t row = 0; row < inputChannels(); ++row)
    std::copy_n(&weight.values<float>()[row * outputChannels() + first], count,
                &part.weight.mutableValues<float>()[row * count]);
  if (!bias.empty())
    part.bias = ArrayRef(bias).slice(first, count);
  return part;
}

Value Layer::rebuild(OpBuilder &builder, Value newInput, Value newWeight, Value newBias) const {
  GraphBuilder graph(builder, op->getLoc());
  if (auto conv = dyn_cast<ConvOp>(op))
    return graph.create<ConvOp>(conv.getType(), newInput, newWeight, newBias, conv.getStrides(),
                                conv.getDilations(), conv.getPadsLow(), conv.getPadsHigh(),
                                groups(), conv.getChannelsLast());
  Shape shape = shapeOf(result());
  shape.back() = outputChannels();
  Value product =
      graph.create<MatMulOp>(tensorType(shape, weight.elementType()), newInput, newWeight);
  graph.location = result().getLoc();
  return newBias ? graph.binary<AddOp>(product, newBias) : product;
}

SmallVector<func::FuncOp> withBodies(func::FuncOp function) {
  SetVector<func::FuncOp, SmallVector<func::FuncOp>> functions;
  functions.insert(function);
  for (size_t i = 0; i < functions.size(); ++i)
    for (func::FuncOp caller = functions[i]; Operation &op : caller.front())
      functions.insert_range(calleesOf(&op));
  return functions.takeVector();
}

std::vector<Layer> findLayers(func::FuncOp function) {
  DenseSet<Value> varying = varyingValues(function);
  std::vector<Layer> layers;
  Names names;
  for (func::FuncOp one : withBodies(function))
    for (Operation &op : one.front())
      if (std::optional<Layer> layer = asLayer(&op);
          layer && varying.contains(layer->input().get())) {
        SmallVector<StringRef> nodes = layer->nodes();
        layer->name = names.claim(nodes.empty() ? layer->kind() : nodes.front());
        layers.push_back(std::move(*layer));
      }
  return layers;
}

DenseMap<Value, std::string> nameTensors(func::FuncOp function) {
  DenseSet<Value> varying = varyingValues(function);
  DenseMap<Value, std::string> tensors;
  Names names;
  for (func::FuncOp one : withBodies(function)) {
    std::string stem = one == function ? "input" : one.getName().str() + ":input";
    for (auto [i, input] : llvm::enumerate(one.getArguments())) {
      auto name = one.getArgAttrOfType<StringAttr>(i, TinDialect::kNameAttr);
      tensors[input] = names.claim(name ? name.str() : stem + std::to_string(i));
    }
    for (Operation &op : llvm::reverse(one.front())) {
      SmallVector<StringRef> nodes = nodeNames(op.getLoc());
      for (Value result : op.getResults())
        if (varying.contains(result))
          tensors[result] = names.claim(nodes.empty() ? op.getName().stripDialect() : nodes.back());
    }
  }
  return tensors;
}

DenseSet<Value> behindUnknownOps(func::FuncOp function) {
  DenseSet<Value> found = downstream(function, {}, holdsUnknownOp);
  for (Operation &op : function.front())
    if (llvm::any_of(op.getResults(), [&](Value x) { return found.contains(x); }))
      for (func::FuncOp callee : calleesOf(&op))
        found.insert_range(varyingValues(callee));
  return found;
}

std::optional<int64_t> axisAcross(Operation *op, int64_t axis, bool forwards) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return forwards ? invertPermutationVector(transpose.getPermutation())[axis]
                    : transpose.getPermutation()[axis];
  if (isa<ReshapeOp>(op)) {
    Shape from = shapeOf(op->getOperand(0)), to = shapeOf(op->getResult(0));
    if (!forwards)
      std::swap(from, to);
    for (size_t i = 0; i < to.size(); ++i)
      if (to[i] == from[axis] &&
          product(ArrayRef<Dim>(to).take_front(i)) == product(ArrayRef<Dim>(from).take_front(axis)))
        return i;
    return std::nullopt;
  }
  auto reduce = dyn_cast<ReduceOp>(op);
  auto pool = dyn_cast<PoolOp>(op);
  if ((reduce && llvm::is_contained(reduce.getAxes(), axis)) ||
      (pool && int64_t(pool.getWindow().channelAxis()) != axis))
    return std::nullopt;
  return axis;
}

void eraseUnusedOps(func::FuncOp function) {
  for (func::FuncOp one : withBodies(function))
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(one.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
}

Array transposeMatrix(const Array &matrix) {
  Array transposed({matrix.shape()[1], matrix.shape()[0]}, matrix.elementType());
  (matrix.elementType().isF32() ? copyTransposed<float> : copyTransposed<uint8_t>)(matrix,
                                                                                   transposed);
  return transposed;
}

Value constantVector(GraphBuilder &graph, ArrayRef<float> values) {
  Array array({int64_t(values.size())}, graph.builder.getF32Type());
  llvm::copy(values, array.mutableValues<float>().begin());
  return graph.constant(array);
}

} // namespace tinsmith::quantization
