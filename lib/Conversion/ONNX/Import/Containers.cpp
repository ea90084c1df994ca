// Sequences and optionals. They exist only during the import, as stand-ins for their tensors.
#include "Containers.h"

#include "Labels.h"
#include "NarrowTypes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using Kind = Form::Kind;

constexpr StringLiteral kKind = "kind", kRank = "rank", kRanks = "ranks", kIsList = "list";

/// The operands are the tensors of a list, or else the parts.
Value makeStandIn(Node &n, ValueRange operands, const Form &form, bool isList) {
  expect(!isNarrow(form.element), "sequences and optionals of narrow types are not supported");
  auto op = UnrealizedConversionCastOp::create(n.builder, n.location,
                                               n.builder.getTupleType(form.element), operands);
  op->setAttr(kKind, n.builder.getI64IntegerAttr(int64_t(form.kind)));
  op->setAttr(kRank, n.builder.getI64IntegerAttr(form.rank));
  op->setAttr(kRanks, n.builder.getI64IntegerAttr(int64_t(form.ranks)));
  op->setAttr(kIsList, n.builder.getBoolAttr(isList));
  return op.getResult(0);
}

int64_t joinRanks(int64_t a, int64_t b) {
  return a == b || b == Form::kNoRank ? a : a == Form::kNoRank ? b : Form::kAnyRank;
}

bool holdsSequence(const Form &form) {
  return form.kind == Kind::Sequence || form.kind == Kind::OptionalSequence;
}

uint64_t ranksOf(const Form &form) {
  return form.kind == Kind::OpenRank ? form.ranks : uint64_t(1) << form.rank;
}

Values partsOfOpenRank(Node &n, Value value, int64_t highest) {
  Values parts = hasOpenRank(value) ? Values(value.getDefiningOp()->getOperands())
                                    : Values{value, n.extents(Dim(rankOf(value)), {})};
  expect(!isStandIn(parts.front()), "a tensor of a narrow type must have one rank");
  Shape shape = shapeOf(parts.front());
  shape.insert(shape.begin(), highest - shape.size(), 1);
  return {n.reshape(parts.front(), shape), parts.back()};
}

Packed pack(Node &n, ValueRange tensors, Type element) {
  Values flat{n.constant(Array({0}, element))};
  Shape table;
  for (Value tensor : tensors) {
    Shape row = shapeOf(tensor);
    expect(row.size() <= Packed::kMostAxes, "a tensor in a sequence has ", row.size(),
           " axes, but the limit is ", Packed::kMostAxes);
    row.resize(Packed::kMostAxes, -1);
    table.append(row);
    flat.push_back(Expr(n, tensor).flat());
  }
  return {{n, n.concat(ValueRange(flat).drop_front(!tensors.empty()), 0)},
          {n, n.extents(table, {int64_t(tensors.size()), Packed::kMostAxes})}};
}

} // namespace

ArrayRef<StringLiteral> Form::suffixes() const {
  static constexpr StringLiteral sequence[] = {"", "#shapes", "#present"};
  static constexpr StringLiteral optional[] = {"", "#optional"};
  static constexpr StringLiteral openRank[] = {"", "#rank"};
  if (kind == Kind::OpenRank)
    return openRank;
  if (kind == Kind::OptionalTensor)
    return optional;
  return ArrayRef(sequence).take_front(kind == Kind::Tensor ? 1 : kind == Kind::Sequence ? 2 : 3);
}

bool isStandIn(Value value) { return value && value.getDefiningOp<UnrealizedConversionCastOp>(); }

bool hasOpenRank(Value value) { return isStandIn(value) && formOf(value).kind == Kind::OpenRank; }

Form formOf(Value value) {
  auto container = dyn_cast<TupleType>(value.getType());
  if (!container)
    return {Kind::Tensor, elementTypeOf(value), rankOf(value)};
  auto number = [&](StringRef name) {
    return value.getDefiningOp()->getAttrOfType<IntegerAttr>(name).getInt();
  };
  return {Kind(number(kKind)), container.getType(0), number(kRank), uint64_t(number(kRanks))};
}

Form join(const Form &a, const Form &b) {
  expect(a.element == b.element && holdsSequence(a) == holdsSequence(b),
         "the values that meet in one result must have one type");
  if (a.isOptional() || b.isOptional() || holdsSequence(a)) {
    expect(a.kind != Kind::OpenRank && b.kind != Kind::OpenRank,
           "the tensor in an optional must have one rank on each path");
    return {a.isOptional() ? a.kind : b.kind, a.element, joinRanks(a.rank, b.rank)};
  }
  if (a == b)
    return a;
  return {Kind::OpenRank, a.element, std::max(a.rank, b.rank), ranksOf(a) | ranksOf(b)};
}

std::optional<Values> listed(Value sequence) {
  if (formOf(sequence).kind == Kind::Tensor)
    return Values{sequence};
  Operation *op = sequence.getDefiningOp();
  if (!op->getAttrOfType<BoolAttr>(kIsList).getValue())
    return std::nullopt;
  return Values(op->getOperands());
}

Packed packed(Node &n, Value sequence) {
  if (std::optional<Values> tensors = listed(sequence))
    return pack(n, *tensors, formOf(sequence).element);
  Operation *op = sequence.getDefiningOp();
  return {{n, op->getOperand(0)}, {n, op->getOperand(1)}};
}

Value makeList(Node &n, ValueRange tensors, Type element, Kind kind) {
  Form form{kind, element, Form::kNoRank};
  for (Value tensor : tensors) {
    expect(formOf(tensor).kind == Kind::Tensor && elementTypeOf(tensor) == element,
           "a sequence must hold tensors of one element type");
    form.rank = joinRanks(form.rank, rankOf(tensor));
  }
  return makeStandIn(n, tensors, form, /*isList=*/true);
}

Values partsOf(Node &n, Value value, const Form &form) {
  expect(!isLabeled(value), "strings and maps cannot pass through a branch or a loop");
  if (form.kind == Kind::Tensor)
    return {storageOf(value)};
  if (form.kind == Kind::OpenRank)
    return partsOfOpenRank(n, value, form.rank);
  Packed contents = packed(n, value);
  Values parts{contents.data, contents.shapes};
  if (form.kind == Kind::OptionalSequence)
    parts.push_back(formOf(value).isOptional() ? value.getDefiningOp()->getOperand(2)
                                               : n.scalar(1, n.builder.getI1Type()));
  return parts;
}

Value fromParts(Node &n, ValueRange parts, const Form &form) {
  return form.kind == Kind::Tensor ? withElementType(n, parts.front(), form.element)
                                   : makeStandIn(n, parts, form, /*isList=*/false);
}

} // namespace tinsmith::importer
