// Matrices of weights as they lie in a constant, and the tables that repeat them.
#include "tinsmith/Conversion/Kernels/ConstantMatrix.h"

#include "tinsmith/Conversion/Kernels/IndexMaps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

/// Reading a table across its rows is slower, which only a large one makes up for.
constexpr int64_t kFewestWeightsToTie = 1 << 16;

/// Visits the elements in an order that suits the caches along either axis, while `visit` holds.
template <typename Visit>
bool allElements(const ConstantMatrix &matrix, Visit visit) {
  constexpr int64_t kBand = 64;
  for (int64_t first = 0; first < matrix.columns; first += kBand)
    for (int64_t row = 0; row < matrix.rows; ++row)
      for (int64_t column = first; column < std::min(first + kBand, matrix.columns); ++column)
        if (!visit(row, column))
          return false;
  return true;
}

/// Calls `apply` with an integer as wide as the elements, which are f32 or have 8 bits.
template <typename Apply>
auto withBitsOf(const ConstantMatrix &matrix, Apply apply) {
  return matrix.source.elementType().isF32() ? apply(uint32_t()) : apply(uint8_t());
}

bool isTransposeOf(const ConstantMatrix &table, const ConstantMatrix &weights) {
  return withBitsOf(weights, [&]<typename Bits>(Bits) {
    return allElements(weights, [&](int64_t k, int64_t token) {
      return weights.at<Bits>(k, token) == table.at<Bits>(token, k);
    });
  });
}

} // namespace

std::optional<ConstantMatrix> ConstantMatrix::of(Value matrix, int64_t repeats) {
  auto shape = constantShape(shapeOf(matrix));
  if (!shape || shape->size() != 2 || llvm::is_contained(*shape, 0))
    return std::nullopt;
  int64_t rows = llvm::divideCeilSigned(shape->front(), repeats), columns = shape->back();
  Dim row = indexVariable("row", rows), column = indexVariable("column", columns);
  Element element = throughViews(matrix, {row * repeats + indexVariable("copy", repeats), column});
  std::optional<Array> source = Array::ofConstant(element.tensor);
  if (!source)
    return std::nullopt;
  Dim position = linearize(element.index, denseStrides(shapeOf(element.tensor)));
  std::optional<Dim> down = strideAlong(position, row), across = strideAlong(position, column);
  if (!down || !across || !down->isConstant() || !across->isConstant() ||
      !(position - row * *down - column * *across).isConstant())
    return std::nullopt;
  return ConstantMatrix{
      *source, rows, columns, position.constantTerm(), *down->constant(), *across->constant()};
}

SmallVector<GatherOp> gathersFromTiedTables(Block &graph, const ConstantMatrix &weights) {
  SmallVector<GatherOp> gathers;
  if (weights.rows * weights.columns < kFewestWeightsToTie)
    return gathers;
  for (GatherOp gather : graph.getOps<GatherOp>()) {
    Value input = gather.getInput();
    if (gather.getAxis() != 0 || elementTypeOf(input) != weights.source.elementType() ||
        shapeOf(input) != Shape{weights.columns, weights.rows})
      continue;
    if (auto table = ConstantMatrix::of(input); table && isTransposeOf(*table, weights))
      gathers.push_back(gather);
  }
  return gathers;
}

void readTablesFrom(ArrayRef<GatherOp> gathers, Value stored) {
  for (GatherOp gather : gathers) {
    OpBuilder builder(gather);
    gather.getInputMutable().assign(GraphBuilder(builder, gather.getLoc()).swapLastAxes(stored));
  }
}

Array regroupInStrips(const ConstantMatrix &matrix, int64_t width) {
  Array strips({llvm::divideCeilSigned(matrix.columns, width), matrix.rows, width},
               matrix.source.elementType());
  withBitsOf(matrix, [&]<typename Bits>(Bits) {
    Bits *next = strips.mutableValues<Bits>().data();
    for (int64_t first = 0; first < matrix.columns; first += width)
      for (int64_t row = 0; row < matrix.rows; ++row, next += width)
        for (int64_t i = 0; i < std::min(width, matrix.columns - first); ++i)
          next[i] = matrix.at<Bits>(row, first + i);
  });
  return strips;
}

Value joinStrips(GraphBuilder &graph, Value strips, int64_t columns) {
  Shape shape = shapeOf(strips);
  Value wide = graph.reshape(graph.transpose(strips, {1, 0, 2}), {shape[1], shape[0] * shape[2]});
  return graph.sliceAxis(wide, 1, 0, columns);
}

} // namespace tinsmith::kernels
