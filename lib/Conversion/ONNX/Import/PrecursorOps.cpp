// Operators of com.microsoft that exporters wrote where ONNX had none, or has none yet.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Results importEarlyGatherNd(Node &n) {
  return asStandard(n, "GatherND", {n.input(0), indexInput(n, 1)});
}

Results importEarlyGridSample(Node &n) {
  n.inputOfRank(0, 4, 4);
  Value sampled = asStandard(n, "GridSample", {floatInput(n, 0), floatInput(n, 1)}, 16);
  return n.cast(sampled, elementTypeOf(n.input(0)));
}

Results importEarlyTrilu(Node &n) {
  return asStandard(n, "Trilu", {n.input(0), n.hasInput(1) ? indexInput(n, 1) : Value()});
}

Results importEarlyRange(Node &n) {
  Type type = elementTypeOf(n.input(0));
  SmallVector<Value> operands{n.scalarInput(0), n.scalarInput(1),
                              n.hasInput(2) ? n.scalarInput(2) : n.scalar(1, type)};
  expect(!type.isInteger(1) &&
             llvm::all_of(operands, [&](Value x) { return elementTypeOf(x) == type; }),
         "its inputs must be numbers of one type");
  return asStandard(n, "Range", operands);
}

Results importExpandDims(Node &n) {
  n.scalarInput(1);
  return asStandard(n, "Unsqueeze", {n.input(0), Expr(n, indexInput(n, 1)).flat()});
}

/// The distances between the rows of two matrices, as skl2onnx writes them for neighbours.
Results importCDist(Node &n) {
  Shape shape = shapeOf(n.inputOfRank(1, 2, 2));
  shape[1] = shapeOf(n.inputOfRank(0, 2, 2))[1];
  Expr a(n, floatInput(n, 0));
  Expr b(n, n.conform(n.cast(floatInput(n, 1), a.type()), shape, "the second matrix"));
  b = b.transpose({1, 0});
  Expr squares = ((a * a).sum(1) + (b * b).sum(0) - Expr(n, n.matmul(a, b)) * 2).max(0);
  return n.cast(n.getString("metric") == "euclidean" ? squares.apply<SqrtOp>() : squares,
                elementTypeOf(n.input(0)));
}

Results importMatMulInteger16(Node &n) {
  auto isUnsigned = [&](size_t i) {
    expect(elementTypeOf(n.input(i)).isInteger(16), "input ", i, " must hold int16 or uint16");
    return elementTypeOf(n.input(i)).isUnsignedInteger();
  };
  bool isLeftUnsigned = isUnsigned(0), isRightUnsigned = isUnsigned(1);
  Type sums = isLeftUnsigned && isRightUnsigned ? n.builder.getIntegerType(32, /*isSigned=*/false)
                                                : n.builder.getI32Type();
  return asStandard(n, "MatMul", {n.cast(n.input(0), sums), n.cast(n.input(1), sums)});
}

} // namespace

Operators precursorOperators() {
  return inMicrosoftDomain({
      {"CDist", 1, importCDist},
      {"ExpandDims", 1, importExpandDims},
      {"GatherND", 1, importEarlyGatherNd},
      {"GridSample", 1, importEarlyGridSample},
      {"MatMulInteger16", 1, importMatMulInteger16},
      {"Range", 1, importEarlyRange},
      {"Trilu", 1, importEarlyTrilu},
  });
}

} // namespace tinsmith::importer
