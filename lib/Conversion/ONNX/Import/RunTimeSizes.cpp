// Sizes, pads and positions that a model computes from its data.
#include "RunTimeSizes.h"

#include "Choices.h"
#include "GraphImporter.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Whether two values are computed alike, as far as a short search shows.
bool isSame(Value a, Value b, int &budget) {
  if (a == b)
    return true;
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  --budget;
  return budget > 0 && x && y && a.getType() == b.getType() && !isControl(x) &&
         x->getNumResults() == 1 && x->getName() == y->getName() &&
         x->getPropertiesAsAttribute() == y->getPropertiesAsAttribute() &&
         llvm::all_of_zip(x->getOperands(), y->getOperands(),
                          [&](Value p, Value q) { return isSame(p, q, budget); });
}

/// Looks into how a list was put together, so that only its unknown parts are measured.
Shape elementsOf(Node &n, Value value, bool maybeNegative) {
  if (std::optional<Shape> known = n.findSizes(value))
    return *known;
  Operation *op = value.getDefiningOp();
  bool widens = isa_and_present<CastOp>(op) && elementTypeOf(value).isSignlessInteger(64) &&
                elementTypeOf(op->getOperand(0)).isSignlessInteger(32);
  if (widens || isa_and_present<ReshapeOp>(op) ||
      (isa_and_present<ConcatOp>(op) && rankOf(value) == 1)) {
    Shape all;
    for (Value part : op->getOperands())
      if (product(shapeOf(part)).isConstant())
        all.append(elementsOf(n, part, maybeNegative));
    if (product(shapeOf(value)) == int64_t(all.size()))
      return all;
  }
  Expr values = Expr(n, value).flat().asIndex();
  if (!maybeNegative)
    return measure(n, values);
  values = values.min(kLargestExtent).max(-kLargestExtent);
  Shape both = measure(n, n.concat({values.max(0), (-values).max(0)}, 0));
  Shape differences(ArrayRef(both).take_front(both.size() / 2));
  for (auto [above, below] : llvm::zip(differences, llvm::drop_begin(both, both.size() / 2)))
    above = above - below;
  return differences;
}

Shape elementsOfInput(Node &n, size_t i, bool maybeNegative) {
  constexpr int64_t kLongestList = 1 << 10;
  // Pads have two entries for each axis.
  int64_t count = lengthOfList(n, i, /*entriesPerAxis=*/n.opType() == "Pad" ? 2 : 1);
  if (count > kLongestList || n.importer.staysExportable())
    return n.knownDims(i);
  bool isStatic = product(shapeOf(n.input(i))).isConstant();
  return elementsOf(n, isStatic ? n.input(i) : n.reshape(n.input(i), Dim(count)), maybeNegative);
}

Dim onlyElement(Node &n, size_t i, bool maybeNegative) {
  Value scalar = n.scalarInput(i);
  bool isStatic = product(shapeOf(n.input(i))).isConstant();
  return (isStatic || n.importer.staysExportable() ? elementsOfInput(n, i, maybeNegative)
                                                   : elementsOf(n, scalar, maybeNegative))
      .front();
}

} // namespace

Shape measure(Node &n, Value integers) {
  integers = Expr(n, integers).flat().asIndex();
  for (MeasureOp earlier : n.builder.getBlock()->getOps<MeasureOp>())
    if (int budget = 100; isSame(earlier.getInput(), integers, budget))
      return n.facts.simplify(earlier.getDefines());
  Shape names(*shapeOf(integers).front().constant());
  for (Dim &name : names)
    name = n.newSymbol();
  if (!names.empty())
    MeasureOp::create(n.builder, n.location, integers, names);
  return names;
}

Shape sizesFrom(Node &n, size_t i) { return elementsOfInput(n, i, /*maybeNegative=*/false); }

Shape offsetsFrom(Node &n, size_t i) { return elementsOfInput(n, i, /*maybeNegative=*/true); }

Shape offsetsFrom(Node &n, StringRef name, size_t i) {
  return n.hasInput(i) ? offsetsFrom(n, i) : toShape(n.getInts(name));
}

Shape offsetsIn(Node &n, Value list) { return elementsOf(n, list, /*maybeNegative=*/true); }

Dim sizeFrom(Node &n, size_t i) { return onlyElement(n, i, /*maybeNegative=*/false); }

Dim offsetFrom(Node &n, size_t i) { return onlyElement(n, i, /*maybeNegative=*/true); }

Shape shortened(Node &n, ArrayRef<Dim> dims) {
  auto isLong = [&](const Dim &dim) { return n.facts.comesFromData(dim) && !dim.asSymbol(); };
  Shape result(dims), chosen = llvm::filter_to_vector<4>(dims, isLong);
  if (chosen.empty())
    return result;
  Shape names = measure(n, n.extents(chosen, int64_t(chosen.size())));
  for (auto [dim, name] : llvm::zip_equal(llvm::make_filter_range(result, isLong), names))
    dim = name;
  return result;
}

void checkAll(Node &n, Value holds, const Twine &why) {
  Value faults = (!Expr(n, holds)).flat().asIndex().sum(0).min(1);
  std::optional<Array> known = n.findArray(faults);
  expect(!known || known->getInteger(0) == 0, why);
  if (!known)
    n.importer.facts.requireZero(measure(n, faults).front(),
                                 {sentence(n.importer.nodeTitle, ": ", why), n.location});
}

} // namespace tinsmith::importer
