// Matmuls, and the operators that are built on them.
#include "ControlFlow.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// NumPy's matmul: vectors count as matrices, and batch axes broadcast.
Value multiply(Node &n, Value lhs, Value rhs) {
  Shape a = shapeOf(lhs), b = shapeOf(rhs);
  expect(!a.empty() && !b.empty(), "a scalar has no matrix product");
  n.require(Relation::Equal, a.back(), b[b.size() - std::min<size_t>(b.size(), 2)],
            sentence("the inner extents of ", a, " and ", b, " must agree"));
  bool lhsIsVector = a.size() == 1, rhsIsVector = b.size() == 1;
  if (lhsIsVector)
    a.insert(a.begin(), 1);
  if (rhsIsVector)
    b.push_back(1);
  a.back() = b[b.size() - 2] = n.facts.simplify(a.back());
  Shape batch = n.broadcastShape(ArrayRef(a).drop_back(2), ArrayRef(b).drop_back(2));
  auto batched = [&](Value value, ArrayRef<Dim> shape) {
    Shape whole = batch;
    llvm::append_range(whole, shape.take_back(2));
    return n.broadcastTo(n.reshape(value, shape), whole);
  };
  lhs = batched(lhs, a);
  bool isShared = b.size() == 2 || (product(ArrayRef(b).drop_back(2)) == 1 && product(batch) != 1);
  Value result =
      n.matmul(lhs, isShared ? n.reshape(rhs, ArrayRef(b).take_back(2)) : batched(rhs, b));
  Ints added;
  if (lhsIsVector)
    added.push_back(batch.size());
  if (rhsIsVector)
    added.push_back(batch.size() + 1);
  return n.dropAxes(result, added);
}

Results importMatMul(Node &n) { return multiply(n, n.input(0), n.input(1)); }

Results importGemm(Node &n) {
  auto matrix = [&](size_t i, StringRef flag) {
    Value x = n.inputOfRank(i, 2, 2);
    return n.getInt(flag) ? n.swapLastAxes(x) : x;
  };
  auto scaled = [&](Value x, StringRef name) {
    float factor = n.getFloat(name);
    expect(!elementTypeOf(x).isInteger() ||
               (factor == std::floor(factor) && std::abs(factor) < 1e9),
           "integers need a whole ", name);
    return factor == 1 ? x : n.binary<MulOp>(x, factor);
  };
  Value lhs = matrix(0, "transA");
  Value result = scaled(multiply(n, lhs, matrix(1, "transB")), "alpha");
  if (!n.hasInput(2) || n.getFloat("beta") == 0)
    return result;
  return n.binary<AddOp>(result, n.broadcastTo(scaled(n.input(2), "beta"), shapeOf(result)));
}

/// A scale or a zero point of the left operand, where a vector has a value for each row.
Value forRows(Node &n, size_t i) {
  Value x = n.optionalInput(i);
  return x && rankOf(x) == 1 && rankOf(n.input(0)) > 1 ? n.reshape(x, {shapeOf(x)[0], 1}) : x;
}

Results importMatMulInteger(Node &n) {
  Value lhs = centre(n, n.input(0), forRows(n, 2));
  return multiply(n, lhs, centre(n, n.input(1), n.optionalInput(3)));
}

Results importQLinearMatMul(Node &n) {
  Value lhs = centre(n, n.input(0), forRows(n, 2));
  Value sums = multiply(n, lhs, centre(n, n.input(3), n.input(5)));
  return requantize(n, sums, forRows(n, 1), n.input(4));
}

/// By elimination, with the largest pivot of each column.
Results importDet(Node &n) {
  Shape shape = shapeOf(n.inputOfRank(0, 2));
  Dim size = shape[shape.size() - 2];
  shape.back() = size;
  Expr x(n, n.widen(n.conform(n.input(0), shape, "the matrices")));
  shape.pop_back_n(2);
  Dim count = product(shape);
  auto eliminate = [&](const Dim &k, ArrayRef<Value> carried) {
    Expr a(n, carried[0]), row = indicesAlong(n, size, 1, 3);
    Expr best(n, n.argReduce(ReduceKind::Max, a.slice(2, k).abs().where(row >= k, -1), 1, false));
    Expr swapped = row.unless(row.equals(best), k).unless(row.equals(k), best);
    a = {n, n.gatherElements(a, swapped.broadcast(a.shape()), 1)};
    Expr pivot = a.slice(1, k).slice(2, k);
    Expr factor = (a.slice(2, k) / pivot).where((row > k) & !pivot.equals(0), 0);
    return Iteration{
        {a - factor * a.slice(1, k), pivot.where(best.equals(k), -pivot) * carried[1]}};
  };
  Iteration end = repeat(
      n, size, {x.reshape({count, size, size}), x.like(1).broadcast({count, 1, 1})}, eliminate);
  return n.cast(n.reshape(end.carried[1], shape), elementTypeOf(n.input(0)));
}

/// Its function body would ignore an input that the rule does not take.
Results importLinearAttention(Node &n) {
  StringRef rule = n.getString("update_rule");
  expect(n.hasInput(4) == rule.starts_with("gated") && n.hasInput(5) == rule.ends_with("delta"),
         "the inputs 'decay' and 'beta' do not fit the update_rule '", rule, "'");
  return importFunctionBody(n);
}

} // namespace

Operators matrixOperators() {
  return {
      {"Attention", 23, importStandardAttention},
      {"Det", 11, importDet},
      {"Einsum", 12, importEinsum},
      {.name = "FlexAttention",
       .firstOpset = 1,
       .import = importFunctionBody,
       .domain = "ai.onnx.preview"},
      {"Gemm", 7, importGemm},
      {"LinearAttention", 27, importLinearAttention},
      {"MatMul", 1, importMatMul},
      {"MatMulInteger", 10, importMatMulInteger},
      {"QLinearMatMul", 10, importQLinearMatMul, "no 8-bit floats"},
      {"RotaryEmbedding", 23, importStandardRotaryEmbedding},
  };
}

} // namespace tinsmith::importer
