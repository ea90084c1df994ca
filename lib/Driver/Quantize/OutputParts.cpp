// Finds what is to be judged of a graph: which tensors, their parts, and what is decided from each.
#include "OutputParts.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Driver/Signature.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

bool isReal(Value value) { return hasKnownShape(value.getType()) && isFloat(value); }

/// So many classes for each position of a batch of sequences are tokens, even without a table.
constexpr int64_t kSureVocabulary = 8192;
/// The batch, the heads, the tokens and the channels.
constexpr int64_t kRankOfCaches = 4;

/// Whether the last axis has an element for each row of an embedding.
bool spansVocabulary(func::FuncOp function, Value value) {
  if (!isReal(value) || rankOf(value) < 2 || rankOf(value) >= kRankOfCaches)
    return false;
  int64_t classes = shapeOf(value).back().constant().value_or(0);
  auto isEmbedding = [&](GatherOp op) {
    Shape table = shapeOf(op.getInput());
    return beforeViews(op.getInput()).getDefiningOp<ConstantOp>() && op.getAxis() == 0 &&
           table.size() == 2 && table[0] == classes && provablyBelow(2 * table[1], classes);
  };
  return (rankOf(value) == 3 && classes >= kSureVocabulary) ||
         llvm::any_of(withBodies(function), [&](func::FuncOp one) {
           return llvm::any_of(one.getOps<GatherOp>(), isEmbedding);
         });
}

bool isCapped(Value logits) {
  auto product = logits.getDefiningOp<MulOp>();
  return product &&
         llvm::any_of(product.getOperands(), [](Value x) { return x.getDefiningOp<TanhOp>(); });
}

bool holdsProduct(Operation *op) {
  return isa<ConvOp, MatMulOp>(op) || llvm::any_of(calleesOf(op), [](func::FuncOp body) {
           return llvm::any_of(llvm::make_pointer_range(body.front()), holdsProduct);
         });
}

/// What is known of a tensor's elements. `map` is null unless there are several parts.
struct Contents {
  SmallVector<Part, 1> parts{Part()};
  Value map;
};

/// Follows the graph forwards. Beside each op that moves a concatenation's elements it builds one
/// that moves their parts' numbers in the same way.
class PartFinder {
public:
  explicit PartFinder(func::FuncOp function)
      : names(nameTensors(function)), builder(function.front().getTerminator()),
        graph(builder, builder.getUnknownLoc()) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(function.front())))
      if (isa<IfOp>(op)) {
        takeFromBranch(op);
      } else if (op->getNumResults() == 1 && names.contains(op->getResult(0)) &&
                 hasKnownShape(op->getResult(0).getType())) {
        Contents found = visit(op);
        known[op->getResult(0)] = std::move(found);
      }
  }

  Contents contentsOf(Value value) const {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    return whole(isa<FloatType>(elementTypeOf(value)) ? Decision::None : Decision::Labels);
  }

private:
  /// Both branches are taken to compute the same kind of thing.
  void takeFromBranch(Operation *op) {
    func::FuncOp branch = calleesOf(op).front();
    PartFinder inside(branch);
    for (auto [result, returned] :
         llvm::zip_equal(op->getResults(), branch.front().getTerminator()->getOperands()))
      if (Contents contents = inside.contentsOf(returned); !contents.map)
        known[result] = std::move(contents);
  }

  static Contents whole(Decision decision, int64_t axis = 0) {
    return {{Part{.decision = decision, .axis = axis}}};
  }

  static Contents logits(Value value, int64_t axis, Decision decision) {
    return whole(shapeOf(value)[axis] == 1 ? Decision::SignOfLogit : decision, axis);
  }

  Contents visit(Operation *op) {
    Value result = op->getResult(0);
    if (auto concat = dyn_cast<ConcatOp>(op))
      return join(concat);
    if (isView(op) || isa<GatherOp, GatherElementsOp, TileOp, DepthToSpaceOp, SpaceToDepthOp>(op))
      return move(op);
    if (auto resize = dyn_cast<ResizeOp>(op))
      return resample(resize);
    if (isa<ElementwiseOp>(op))
      return combine(op);
    if (!isFloat(result))
      return whole(Decision::Labels);
    if (auto softmax = dyn_cast<SoftmaxOp>(op))
      return whole(softmax.getLog() ? Decision::ArgMaxOfLogits : Decision::ArgMaxOfProbabilities,
                   int64_t(softmax.getAxis()));
    if (isa<MatMulOp>(op))
      return logits(result, rankOf(result) - 1, Decision::ArgMaxOfLogits);
    if (auto conv = dyn_cast<ConvOp>(op))
      return ofChannels(result, int64_t(conv.getWindow().channelAxis()));
    // Some classifiers average their logits over the picture.
    if (isa<ReduceOp, PoolOp>(op))
      if (Contents input = contentsOf(op->getOperand(0));
          !input.map && input.parts[0].decision == Decision::ArgMaxOfChannels)
        return ofChannels(result, input.parts[0].axis);
    return {};
  }

  static Contents ofChannels(Value image, int64_t axis) {
    Shape shape = shapeOf(image);
    if (product(ArrayRef<Dim>(shape).drop_front()) == shape[axis])
      return logits(image, axis, Decision::ArgMaxOfLogits);
    return whole(shape[axis] == 1 ? Decision::None : Decision::ArgMaxOfChannels, axis);
  }

  Contents join(ConcatOp concat) {
    Contents all{{}};
    SmallVector<Value> maps;
    for (Value input : concat.getInputs()) {
      Contents one = contentsOf(input);
      if (!one.map) {
        one.parts[0].number = ++partCount;
        one.parts[0].name = names.lookup_or(input, "a constant");
        one.map = graph.broadcast(graph.scalar(partCount, builder.getI32Type()), shapeOf(input));
      }
      for (const Part &part : one.parts)
        if (llvm::none_of(all.parts, [&](const Part &x) { return x.number == part.number; }))
          all.parts.push_back(part);
      maps.push_back(one.map);
    }
    all.map = mapLike(concat, maps);
    return all;
  }

  Contents move(Operation *op) {
    Contents moved = contentsOf(op->getOperand(0));
    if (moved.map)
      moved.map = mapLike(op, moved.map);
    for (Part &part : moved.parts)
      if (isArgMax(part.decision)) {
        std::optional<int64_t> axis = axisAfter(op, part.axis);
        part.axis = axis.value_or(0);
        part.decision = axis ? part.decision : Decision::None;
      }
    return moved;
  }

  Contents resample(ResizeOp op) {
    Contents moved = move(op);
    if (moved.map)
      moved.map.getDefiningOp<ResizeOp>().setMode(Interpolation::Nearest);
    if (op.getMode() != Interpolation::Nearest)
      for (Part &part : moved.parts)
        part.decision = decisionAfter(op, part.decision, 1);
    return moved;
  }

  static std::optional<int64_t> axisAfter(Operation *op, int64_t axis) {
    if (auto resize = dyn_cast<ResizeOp>(op);
        resize && shapeOf(resize)[axis] == shapeOf(resize.getInput())[axis])
      return axis;
    if (isa<TransposeOp, ReshapeOp>(op))
      return axisAcross(op, axis, /*forwards=*/true);
    int64_t added = rankOf(op->getResult(0)) - rankOf(op->getOperand(0));
    if (auto gather = dyn_cast<GatherOp>(op); gather && int64_t(gather.getAxis()) != axis)
      return axis < int64_t(gather.getAxis()) ? axis : axis + added;
    return isa<SliceOp, BroadcastOp>(op) ? std::optional(axis + added) : std::nullopt;
  }

  Contents combine(Operation *op) {
    auto varying = llvm::filter_to_vector(op->getOperands(), [&](Value x) {
      return names.contains(x) && !(isa<SelectOp>(op) && x == op->getOperand(0));
    });
    Contents found = varying.empty() ? Contents() : contentsOf(varying.front());
    for (Value operand : varying)
      if (!found.map && contentsOf(operand).map)
        found = contentsOf(operand);
    for (Part &part : found.parts)
      part.decision = decisionAfter(op, part.decision, varying.size());
    return found;
  }

  static Decision decisionAfter(Operation *op, Decision before, size_t varyingOperands) {
    if (isa<SigmoidOp>(op))
      return Decision::ThresholdOfProbability;
    if (elementTypeOf(op->getResult(0)).isInteger(1))
      return Decision::Labels;
    // Integers that were floats are near each other or far, like floats.
    if (isa<CastOp>(op))
      return isFloat(op->getOperand(0)) && !isFloat(op->getResult(0)) ? Decision::None : before;
    if (before == Decision::Labels)
      return isFloat(op->getResult(0)) ? Decision::None : before;
    // A bias, a temperature or a mask leaves logits what they are.
    bool isLogit = before == Decision::ArgMaxOfLogits || before == Decision::ArgMaxOfChannels ||
                   before == Decision::SignOfLogit;
    bool keeps = isa<AddOp, SubOp, SelectOp, ResizeOp>(op) ||
                 (isa<MulOp, DivOp>(op) && varyingOperands == 1);
    return isLogit && keeps ? before : Decision::None;
  }

  /// A copy of the op, which reads maps as its first operands.
  Value mapLike(Operation *op, ValueRange maps) {
    Operation *copy = builder.clone(*op);
    copy->setOperands(0, maps.size(), maps);
    copy->getResult(0).setType(tensorType(shapeOf(op->getResult(0)), builder.getI32Type()));
    return copy->getResult(0);
  }

  DenseMap<Value, std::string> names;
  DenseMap<Value, Contents> known;
  OpBuilder builder;
  GraphBuilder graph;
  int partCount = 0;
};

/// Whether the places of the result's elements, or their number, depend on the operands' values.
bool sortsOrFilters(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  return isa<ArgSortOp, SuppressOp>(op) ||
         (loop && loop.getConditional() && !definedSymbols(op).empty());
}

/// What is below a threshold may be sorted last as minus infinity. One such element in the place of
/// a number would be an infinite error.
Value beforeExclusions(Value scores) {
  while (auto select = scores.getDefiningOp<SelectOp>()) {
    if (uniformValue(select.getOperand(2)).value_or(0) > -FLT_MAX)
      break;
    scores = select.getOperand(1);
  }
  return scores;
}

} // namespace

bool isArgMax(Decision decision) {
  return llvm::is_contained({Decision::ArgMaxOfLogits, Decision::ArgMaxOfProbabilities,
                             Decision::ArgMaxOfTokens, Decision::ArgMaxOfChannels},
                            decision);
}

SmallVector<JudgedTensor> judgedTensors(func::FuncOp function) {
  DenseSet<Value> unreachable = behindUnknownOps(function);
  DenseMap<Value, std::string> names = nameTensors(function);
  auto readsAny = [](Operation &op, const DenseSet<Value> &values) {
    return llvm::any_of(op.getOperands(), [&](Value x) { return values.contains(x); });
  };
  // What products give carries an error, and what is sorted by that is shuffled.
  DenseSet<Value> inexact, shuffled;
  SmallVector<JudgedTensor> sources;
  SymbolNames counts;
  bool hasShuffledProduct = false;
  for (Operation &op : function.front().without_terminator()) {
    bool isProduct = holdsProduct(&op);
    bool isShuffled = readsAny(op, shuffled) || intersect(counts, usedSymbols(&op));
    if (isShuffled || (!isa<IfOp>(op) && readsAny(op, inexact)))
      counts.merge(definedSymbols(&op));
    hasShuffledProduct |= isProduct && isShuffled;
    if (isShuffled || (sortsOrFilters(&op) && readsAny(op, inexact))) {
      shuffled.insert_range(op.getResults());
      for (Value x : llvm::map_range(op.getOperands(), beforeExclusions))
        if (inexact.contains(x) && isReal(x) && !unreachable.contains(x))
          sources.push_back({names.lookup(x), x});
    } else if (isProduct || readsAny(op, inexact)) {
      inexact.insert_range(op.getResults());
    }
  }
  // Layers behind the sort only show in the outputs.
  bool standsIn = !hasShuffledProduct && !sources.empty();
  SmallVector<JudgedTensor> judged;
  OperandRange outputs = function.front().getTerminator()->getOperands();
  bool hasLogits = llvm::any_of(outputs, [&](Value output) {
    return !unreachable.contains(output) && spansVocabulary(function, output);
  });
  auto isCache = [&](Value x) { return hasLogits && isReal(x) && rankOf(x) >= kRankOfCaches; };
  for (auto [name, output] : llvm::zip_equal(outputNames(function), outputs))
    if (!unreachable.contains(output) && !(standsIn && shuffled.contains(output)) &&
        !isCache(output))
      judged.push_back({name, output});
  if (standsIn)
    judged.append(sources);
  return judged;
}

SmallVector<Value> judgedValues(func::FuncOp function) {
  return llvm::map_to_vector(judgedTensors(function), std::mem_fn(&JudgedTensor::value));
}

llvm::Expected<OutputParts> OutputParts::find(Module module, ArrayRef<JudgedTensor> tensors) {
  OutputParts found;
  SmallVector<Value> maps;
  PartFinder finder(functionOf(module));
  for (const JudgedTensor &tensor : tensors) {
    Contents contents = finder.contentsOf(tensor.value);
    if (contents.parts.size() > 1)
      maps.push_back(contents.map);
    else
      contents.parts[0].name.clear();
    // Logits that were capped by a tanh have lost their mark.
    Part &first = contents.parts[0];
    bool mayBeLogits = first.decision == Decision::ArgMaxOfLogits ||
                       (first.decision == Decision::None && isCapped(tensor.value));
    if (!contents.map && mayBeLogits && spansVocabulary(functionOf(module), tensor.value))
      first = {.decision = Decision::ArgMaxOfTokens, .axis = rankOf(tensor.value) - 1};
    found.outputs.push_back({tensor.name, std::move(contents.parts)});
  }
  if (!maps.empty())
    if (llvm::Error error = Runner::compile(std::move(module), maps).moveInto(found.mapper))
      return std::move(error);
  return found;
}

bool OutputParts::hasTokenLogits() const {
  return llvm::any_of(outputs, [](const Output &output) {
    return output.parts.front().decision == Decision::ArgMaxOfTokens;
  });
}

llvm::Expected<SmallVector<Array>> OutputParts::mapsFor(const Sample &sample) {
  return mapper ? mapper->run(sample) : SmallVector<Array>();
}

} // namespace tinsmith::quantization
