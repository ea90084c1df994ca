// Matmuls and attention.
#include "Blocks.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

Tensor matmul(Graph &g, const Tensor &a, const Tensor &b) {
  int64_t rank = std::max(a.rank(), b.rank());
  Shape shape = withRank(a.shape, rank), other = withRank(b.shape, rank);
  for (int64_t axis = 0; axis < rank - 2; ++axis)
    shape[axis] = broadcast(shape[axis], other[axis]);
  shape.back() = other.back();
  return g.add("MatMul", {a, b}, shape);
}

/// Gemm takes transposes and a bias, but runtimes have it for floats alone.
bool suitsGemm(const Tensor &a, const Tensor &b) {
  return a.rank() == 2 && b.rank() == 2 && isa<FloatType>(a.element());
}

Tensor gemm(Graph &g, const Tensor &a, const Tensor &b, const Tensor &bias) {
  constexpr StringLiteral kFlags[] = {"transA", "transB"};
  Tensors inputs{a, b, bias || g.opset >= 11 ? bias : g.scalar(0, a.element())};
  NodeAttributes attributes;
  for (auto [input, flag] : llvm::zip(inputs, kFlags))
    if (Tensor source = findUntransposed(input)) {
      input = source;
      attributes.emplace_back(flag, 1);
    }
  return g.add("Gemm", inputs, {a.shape[0], b.shape[1]}, attributes);
}

Tensor writeMatMul(Writer &w, MatMulOp op) {
  if (Tensor result = writeMatMulNBits(w, op))
    return result;
  Tensor a = w.matrices(op.getLhs()), b = w.matrices(op.getRhs());
  bool savesTranspose = suitsGemm(a, b) && (findUntransposed(a) || findUntransposed(b));
  return savesTranspose ? gemm(w, a, b, {}) : matmul(w, a, b);
}

/// Attention has heads, and gives a fully masked row no defined value.
bool suitsAttentionOperator(Writer &w, AttentionOp op) {
  auto isWhole = [&](Value x) { return w.compact(x).shape == shapeOf(x); };
  if (w.opset < 23 || rankOf(op) != 4 || op.getZeroNans() ||
      !(op.getScale().convertToFloat() > 0) || !elementTypeOf(op).isF32() ||
      !llvm::all_of(op->getOperands().take_front(3), isWhole))
    return false;
  // Runtimes do not broadcast the last two axes of a mask.
  return !op.getMask() || ArrayRef<Dim>(withRank(w.compact(op.getMask()).shape, 4)).take_back(2) ==
                              ArrayRef<Dim>(shapeOf(op.getMask())).take_back(2);
}

/// The operator shares heads, and is causal from the first key on. Other limits become a mask.
Tensor writeLimitedAttention(Writer &w, AttentionOp op) {
  KeyLimits limits = KeyLimits::of(op);
  if (limits.offset != 0 || limits.offsets || limits.lengths || limits.window ||
      HiddenKeys::of(op).isFinite() || softcapOf(op) || !suitsAttentionOperator(w, op))
    return {};
  return w.add("Attention",
               {w.full(op.getQuery()), w.full(op.getKey()), w.full(op.getValue()),
                op.getMask() ? w.compact(op.getMask()) : Tensor()},
               shapeOf(op), {{"scale", op.getScale()}, {"is_causal", int64_t(limits.isCausal)}});
}

Tensor writeAttention(Writer &w, AttentionOp op) {
  if (!op.isPlain())
    return writeLimitedAttention(w, op);
  Tensor query = w.matrices(op.getQuery()), key = w.matrices(op.getKey());
  Tensor value = w.matrices(op.getValue()),
         mask = op.getMask() ? w.compact(op.getMask()) : Tensor();
  if (suitsAttentionOperator(w, op))
    return w.add("Attention", {query, key, value, mask}, shapeOf(op), {{"scale", op.getScale()}});
  float scale = op.getScale().convertToFloat();
  // Scores soon leave the range of f16 before they are scaled.
  if (query.element().isF16() && std::abs(scale) < 1)
    query = w.withScalar("Mul", query, std::exchange(scale, 1));
  Tensor scores = matmul(w, query, transpose(w, key, swappingLastAxes(key.rank())));
  if (scale != 1)
    scores = w.withScalar("Mul", scores, scale);
  if (mask) {
    Shape matrix(ArrayRef(scores.shape).take_back(2));
    scores = w.elementwise("Add", {scores, mask});
    llvm::copy(matrix, scores.shape.end() - 2);
  }
  Tensor weights = softmax(w, scores, scores.rank() - 1, /*log=*/false);
  if (op.getZeroNans())
    weights = w.elementwise("Where", {w.elementwise("IsNaN", weights, {}, w.types.getI1Type()),
                                      w.scalar(0, weights.element()), weights});
  return matmul(w, weights, value);
}

/// Whether a batch of rows can become one matrix and a batch again, for less than the Add that Gemm
/// saves. Dynamic dimensions would need shape arithmetic, and hide attention from runtimes.
bool flattensCheaply(MatMulOp op) {
  Value sum = op->user_begin()->getResult(0), lhs = op.getLhs();
  return op.getType().hasStaticShape() && llvm::all_of(sum.getUsers(), llvm::IsaPred<ReshapeOp>) &&
         (soleProducer<ReshapeOp>(lhs) ||
          llvm::count_if(lhs.getUsers(), llvm::IsaPred<MatMulOp>) > 1);
}

} // namespace

Tensor fuseIntoGemm(Writer &w, Value x, Value bias) {
  auto op = soleProducer<MatMulOp>(x);
  if (!op || w.compact(x).constant() || w.blockMatMuls.contains(op.getRhs()))
    return {};
  Tensor a = w.matrices(op.getLhs()), b = w.matrices(op.getRhs()), c = w.compact(bias);
  Shape shape = w.compact(x).shape;
  if (a.rank() > 2 && b.rank() == 2 && flattensCheaply(op) &&
      product(c.shape) == withRank(c.shape, a.rank()).back()) {
    a = reshape(w, a, {product(ArrayRef(a.shape).drop_back()), a.shape.back()});
    c = reshape(w, c, product(c.shape));
  }
  if (!suitsGemm(a, b) || c.rank() > 2 || shape != shapeOf(x))
    return {};
  w.origin = w.compact(x).edge->producer->origin;
  return reshape(w, gemm(w, a, b, c), shape);
}

Tensor writeMatrix(Writer &w, Operation *op) {
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](MatMulOp op) { return writeMatMul(w, op); })
      .Case([&](AttentionOp op) { return writeAttention(w, op); })
      .Default(Tensor());
}

} // namespace tinsmith::exporter
