// Operators on sequences and optionals. Where a length is known now, they cost nothing.
#include "Choices.h"
#include "Containers.h"
#include "GraphImporter.h"
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "onnx/onnx_pb.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using Kind = Form::Kind;

Dim lengthOf(Node &n, Value sequence) {
  std::optional<Values> tensors = listed(sequence);
  return tensors ? Dim(int64_t(tensors->size())) : packed(n, sequence).count();
}

/// Input `i`, counted from the start of input 0. Without it, the last of `places`.
Dim positionFrom(Node &n, size_t i, const Dim &places) {
  Dim position = n.hasInput(i) ? offsetFrom(n, i) : places - 1;
  if (n.hasInput(i))
    position += lengthOf(n, n.input(0)) * n.facts.isBelow(position, 0);
  StringRef why = "the position must lie inside the sequence";
  n.requireAtMost(0, position, why);
  n.requireAtMost(position + 1, places, why);
  return position;
}

Expr sizeOfFirst(const Packed &sequence, const Dim &count) {
  return sequence.sizes().slice(0, 0, count).sum(0);
}

int64_t rankInside(Value sequence) {
  int64_t rank = formOf(sequence).rank;
  expect(rank != Form::kNoRank, "the sequence is empty");
  expect(rank != Form::kAnyRank && rank <= Packed::kMostAxes,
         "the tensors of a sequence whose length depends on data must have one known rank");
  return rank;
}

void requireInside(Node &n, const Packed &sequence, const Dim &end) {
  n.requireAtMost(end, sequence.data.shape().front(), "the sequence's shapes must fit its data");
}

/// The extents in one row of the shapes.
Shape extentsAt(Node &n, const Packed &sequence, const Dim &position, int64_t rank) {
  Expr row = sequence.shapes.slice(0, position).flat();
  checkAll(n, (row < 0).equals(indicesAlong(n, Packed::kMostAxes) >= rank),
           sentence("the tensors in the sequence must have rank ", rank));
  return measure(n, row.slice(0, 0, rank));
}

/// Where a tensor's elements start. A body that reads its caller's sequence looks that up in a
/// table, which is made once, beside the sequence.
Expr startOfTensor(Node &n, Value sequence, const Packed &all, const Dim &position) {
  Operation *standIn = sequence.getDefiningOp();
  if (listed(sequence) || standIn->getBlock() == n.builder.getBlock())
    return sizeOfFirst(all, position);
  Expr starts = [&] {
    OpBuilder::InsertionGuard guard(n.builder);
    n.builder.setInsertionPoint(standIn);
    return all.sizes().sumBefore(0);
  }();
  return starts.slice(0, position);
}

/// Where the tensors of a sequence differ in rank, or the model does not state it, a run chooses.
int64_t rankAt(Node &n, Value sequence, const Packed &all, const Dim &position) {
  if (formOf(sequence).rank != Form::kAnyRank || !n.importer.canSplit())
    return rankInside(sequence);
  Expr rank = (all.shapes.slice(0, position) >= 0).asIndex().sum(1).reshape({});
  for (int64_t one = 0; one < Packed::kMostAxes; ++one)
    if (decide(n, sentence("the tensor has rank ", one), rank.equals(one)))
      return one;
  return Packed::kMostAxes;
}

Value elementAt(Node &n, Value sequence, const Dim &position) {
  std::optional<Values> tensors = listed(sequence);
  if (tensors && position.isConstant())
    return (*tensors)[*position.constant()];
  if (tensors && !tensors->empty() && llvm::all_equal(ValueRange(*tensors).getTypes())) {
    Values rows = llvm::map_to_vector(*tensors, [&](Value x) { return Value(Expr(n, x).flat()); });
    Dim size = shapeOf(rows.front()).front();
    return Expr(n, n.concat(rows, 0))
        .slice(0, position * size, size)
        .reshape(shapeOf(tensors->front()));
  }
  Packed all = packed(n, sequence);
  Shape shape = extentsAt(n, all, position, rankAt(n, sequence, all, position));
  Dim start = position == 0 ? 0 : measure(n, startOfTensor(n, sequence, all, position)).front();
  requireInside(n, all, start + product(shape));
  return all.data.slice(0, start, product(shape)).reshape(shape);
}

/// Input 0 with `added` in place of `removed` tensors.
Value splice(Node &n, const Dim &position, int64_t removed, ValueRange added) {
  Form form = formOf(n.input(0));
  Value insertion = makeList(n, added, form.element);
  if (std::optional<Values> tensors = listed(n.input(0)); tensors && position.isConstant()) {
    Value *place = tensors->begin() + *position.constant();
    tensors->insert(tensors->erase(place, place + removed), added.begin(), added.end());
    return makeList(n, *tensors, form.element);
  }
  Packed old = packed(n, n.input(0)), fresh = packed(n, insertion);
  Dim total = old.data.shape().front();
  auto startOf = [&](const Dim &count) {
    Dim start = count == old.count() ? total : measure(n, sizeOfFirst(old, count)).front();
    requireInside(n, old, start);
    return start;
  };
  auto around = [&](Expr whole, Value middle, const Dim &cut, const Dim &resumed) {
    Dim rest = whole.shape().front() - resumed;
    return n.concat({whole.slice(0, 0, cut), middle, whole.slice(0, resumed, rest)}, 0);
  };
  Dim start = startOf(position), end = removed ? startOf(position + removed) : start;
  n.requireAtMost(start, end, "the sequence's shapes must fit its data");
  return fromParts(n,
                   {around(old.data, fresh.data, start, end),
                    around(old.shapes, fresh.shapes, position, position + removed)},
                   join(form, formOf(insertion)));
}

Results importConstruct(Node &n) { return makeList(n, n.inputs, elementTypeOf(n.input(0))); }

Results importEmpty(Node &n) {
  return makeList(n, {}, n.getElementType("dtype", n.builder.getF32Type()));
}

Results importLength(Node &n) { return n.extents(lengthOf(n, n.input(0)), {}); }

Results importAt(Node &n) {
  return elementAt(n, n.input(0), positionFrom(n, 1, lengthOf(n, n.input(0))));
}

Results importInsert(Node &n) {
  return splice(n, positionFrom(n, 2, lengthOf(n, n.input(0)) + 1), 0, n.input(1));
}

Results importErase(Node &n) {
  return splice(n, positionFrom(n, 1, lengthOf(n, n.input(0))), 1, {});
}

/// Pieces of `size` along an axis, of which there may be any number.
Value splitPacked(Node &n, Expr x, int64_t axis, const Dim &size, bool dropsAxis) {
  Shape shape = x.shape();
  Dim extent = shape[axis], count = ceilDiv(extent, size);
  Dim outer = product(ArrayRef(shape).take_front(axis));
  Dim inner = product(ArrayRef(shape).drop_front(axis + 1));
  auto lengthOfPiece = [&](Expr piece) { return (-piece * size + extent).min(size); };
  Expr position = indicesAlong(n, product(shape)), piece = position / (outer * size * inner);
  Expr inPiece = position - piece * (outer * size * inner), run = lengthOfPiece(piece) * inner;
  Expr source = inPiece / run * (extent * inner) + piece * (size * inner) + inPiece % run;

  Value sample = x.slice(axis, 0, 0);
  sample = dropsAxis
               ? n.broadcast(n.scalar(0, x.type()), shapeOf(n.dropAxes(x.slice(axis, 0), axis)))
               : sample;
  Value one = makeList(n, sample, x.type());
  Expr shapes = packed(n, one).shapes.broadcast({count, Packed::kMostAxes});
  if (!dropsAxis)
    shapes = shapes.unless(indicesAlong(n, Packed::kMostAxes).equals(axis),
                           lengthOfPiece(indicesAlong(n, count, 0, 2)));
  return fromParts(n, {outer == 1 ? x.flat() : x.flat().gather(source), shapes}, formOf(one));
}

Results importSplitToSequence(Node &n) {
  constexpr int64_t kLongestList = 1024;
  Expr x(n, n.input(0));
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  Dim extent = x.shape()[axis];
  bool dropsAxis = !n.hasInput(1) && !n.getInt("keepdims");
  Shape sizes = n.hasInput(1) ? sizesFrom(n, 1) : Shape{1};
  if (!n.hasInput(1) || rankOf(n.input(1)) == 0) {
    Dim size = sizes.front();
    checkMagnitudes(size, "sizes");
    n.requireAtMost(1, size, "the size of a piece must be positive");
    std::optional<int64_t> count = ceilDiv(extent, size).constant();
    if (!count || *count > kLongestList)
      return splitPacked(n, x, axis, size, dropsAxis);
    sizes.assign(*count, size);
    if (*count > 0)
      sizes.back() = extent - size * (*count - 1);
  }
  Values pieces = splitAxis(n, x, axis, sizes);
  for (Value &piece : pieces)
    piece = dropsAxis ? n.dropAxes(piece, axis) : piece;
  return makeList(n, pieces, x.type());
}

Value concatPacked(Node &n, Value sequence, bool stacks) {
  Packed all = packed(n, sequence);
  n.requireAtMost(1, all.count(), "the sequence must not be empty");
  Shape shape = extentsAt(n, all, 0, rankInside(sequence));
  int64_t axis = normalizeAxis(n.getInt("axis"), int64_t(shape.size()) + stacks);
  Expr mayDiffer = indicesAlong(n, Packed::kMostAxes).equals(stacks ? -1 : axis);
  checkAll(n, all.shapes.equals(all.shapes.slice(0, 0)) | mayDiffer,
           "the tensors must have one shape, apart from the axis that is joined");
  if (stacks) {
    shape.insert(shape.begin(), all.count());
    requireInside(n, all, product(shape));
    Ints order = axisRange(0, int64_t(shape.size()));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    return all.data.slice(0, 0, product(shape)).reshape(shape).transpose(order);
  }
  Expr lengths = all.shapes.slice(1, axis).flat(), starts = lengths.sumBefore(0);
  shape[axis] = measure(n, lengths.sum(0)).front();
  requireInside(n, all, product(shape));
  Dim outer = product(ArrayRef(shape).take_front(axis));
  Dim inner = product(ArrayRef(shape).drop_front(axis + 1));
  Expr along = indicesAlong(n, shape[axis]);
  // A position belongs to the last of the tensors that start there or earlier.
  Value starting = n.scatter(starts.like(0).broadcast({shape[axis] + 1, 1}), starts,
                             starts.like(1).broadcast({all.count(), 1}), ReduceKind::Sum);
  Expr owner = Expr(n, starting).flat().sumBefore(0).slice(0, 1, shape[axis]) - 1;
  Expr row = starts.gather(owner) * (outer - 1) + along +
             indicesAlong(n, outer, 0, 2) * lengths.gather(owner);
  Expr rows = all.data.slice(0, 0, product(shape)).reshape({outer * shape[axis], inner});
  return (outer == 1 ? rows : rows.gather(row)).reshape(shape);
}

Results importConcatFromSequence(Node &n) {
  bool stacks = n.getInt("new_axis");
  std::optional<Values> tensors = listed(n.input(0));
  if (!tensors)
    return concatPacked(n, n.input(0), stacks);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankInside(n.input(0)) + stacks);
  for (Value &tensor : *tensors) {
    Shape shape = shapeOf(tensor);
    shape.insert(shape.begin() + axis, stacks, 1);
    tensor = n.reshape(tensor, shape);
  }
  return concatChecked(n, *tensors, axis);
}

Results importOptional(Node &n) {
  if (n.hasInput(0)) {
    Form form = formOf(n.input(0));
    if (form.kind == Kind::Tensor)
      return makeList(n, n.input(0), form.element, Kind::OptionalTensor);
    form.kind = Kind::OptionalSequence;
    return fromParts(n, partsOf(n, n.input(0), form), form);
  }
  expect(n.attribute("type"), "without an input it needs a type");
  const onnx::TypeProto &type = n.attribute("type")->tp();
  const onnx::TypeProto &tensor =
      type.has_sequence_type() ? type.sequence_type().elem_type() : type;
  Type element = toElementType(tensor.tensor_type().elem_type(), n.builder.getContext());
  Value nothing = makeList(n, {}, element, Kind::OptionalTensor);
  if (!type.has_sequence_type())
    return nothing;
  Packed empty = packed(n, nothing);
  return fromParts(n, {empty.data, empty.shapes, n.scalar(0, n.builder.getI1Type())},
                   {Kind::OptionalSequence, element, Form::kNoRank});
}

Results importHasElement(Node &n) {
  if (!n.hasInput(0) || !formOf(n.input(0)).isOptional())
    return n.scalar(n.hasInput(0), n.builder.getI1Type());
  Form form = formOf(n.input(0));
  return form.kind == Kind::OptionalSequence
             ? partsOf(n, n.input(0), form).back()
             : n.dimValue(lengthOf(n, n.input(0)), n.builder.getI1Type());
}

Results importGetElement(Node &n) {
  Form form = formOf(n.input(0));
  StringRef why = "the optional must not be empty";
  if (form.kind == Kind::OptionalTensor) {
    n.requireAtMost(1, lengthOf(n, n.input(0)), why);
    return elementAt(n, n.input(0), 0);
  }
  if (form.kind != Kind::OptionalSequence)
    return n.input(0);
  Values parts = partsOf(n, n.input(0), form);
  checkAll(n, parts.pop_back_val(), why);
  form.kind = Kind::Sequence;
  return fromParts(n, parts, form);
}

} // namespace

Operators sequenceOperators() {
  return taking(Takes::Anything, {
                                     {"ConcatFromSequence", 11, importConcatFromSequence},
                                     {"Optional", 15, importOptional},
                                     {"OptionalGetElement", 15, importGetElement},
                                     {"OptionalHasElement", 15, importHasElement},
                                     {"SequenceAt", 11, importAt},
                                     {"SequenceConstruct", 11, importConstruct},
                                     {"SequenceEmpty", 11, importEmpty},
                                     {"SequenceErase", 11, importErase},
                                     {"SequenceInsert", 11, importInsert},
                                     {"SequenceLength", 11, importLength},
                                     {"SequenceMap", 17, importFunctionBody},
                                     {"SplitToSequence", 11, importSplitToSequence},
                                 });
}

} // namespace tinsmith::importer
