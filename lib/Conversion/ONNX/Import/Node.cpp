// Checked access to a node's operands and attributes, and the requirements on its shapes.
#include "Node.h"

#include "GraphImporter.h"
#include "NarrowTypes.h"

#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

#include "onnx/defs/schema.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {

Node::Node(GraphImporter &importer, Scope &scope, const onnx::NodeProto &proto,
           const onnx::OpSchema *schema, int64_t opset, ArrayRef<Value> inputs)
    : GraphBuilder(importer.builder, importer.location), importer(importer), scope(scope),
      proto(proto), schema(schema), opset(opset), inputs(inputs), facts(importer.facts) {}

StringRef Node::opType() const { return proto.op_type(); }

size_t Node::outputCount() const { return proto.output_size(); }

bool Node::hasOutput(size_t i) const { return i < outputCount() && !proto.output(i).empty(); }

std::string Node::inputName(size_t i) const {
  if (schema && i < schema->inputs().size())
    return sentence("the input '", schema->inputs()[i].GetName(), "'");
  return sentence("input ", i);
}

Value Node::input(size_t i) const {
  if (!hasInput(i))
    refuse(inputName(i), " is missing");
  return inputs[i];
}

Value Node::inputOfRank(size_t i, int64_t least, int64_t most) const {
  int64_t rank = rankOf(input(i));
  if (rank < least || rank > most)
    refuse(inputName(i), " must have rank ", rank < least ? least : most,
           least == most  ? ""
           : rank < least ? " or more"
                          : " or less",
           ", but has shape ", shapeOf(input(i)));
  return input(i);
}

Value Node::scalarInput(size_t i) {
  return reshape(conform(input(i), Shape(rankOf(input(i)), 1), inputName(i)), {});
}

const onnx::AttributeProto *Node::attribute(StringRef name) const {
  for (const onnx::AttributeProto &attribute : proto.attribute())
    if (attribute.name() == name)
      return &attribute;
  if (!schema)
    return nullptr;
  auto declared = schema->attributes().find(name.str());
  bool hasDefault =
      declared != schema->attributes().end() && declared->second.default_value.has_type();
  return hasDefault ? &declared->second.default_value : nullptr;
}

int64_t Node::getInt(StringRef name, int64_t otherwise) const {
  return attribute(name) ? attribute(name)->i() : otherwise;
}

float Node::getFloat(StringRef name, float otherwise) const {
  return attribute(name) ? attribute(name)->f() : otherwise;
}

StringRef Node::getString(StringRef name, StringRef otherwise) const {
  return attribute(name) ? StringRef(attribute(name)->s()) : otherwise;
}

Ints Node::getInts(StringRef name) const {
  return attribute(name) ? llvm::to_vector(attribute(name)->ints()) : Ints();
}

SmallVector<double> Node::getFloats(StringRef name) const {
  return attribute(name) ? llvm::to_vector_of<double>(attribute(name)->floats())
                         : SmallVector<double>();
}

Type Node::getElementType(StringRef name, Type otherwise) const {
  if (Type narrow = findNarrowType(getInt(name), builder.getContext()))
    return narrow;
  return otherwise && getInt(name) == 0 ? otherwise
                                        : toElementType(getInt(name), builder.getContext());
}

std::optional<Shape> Node::findDims(Value value) const {
  std::optional<SymbolicTensor> tensor = importer.arithmetic.find(value);
  return tensor && tensor->viaFloat.empty() ? tensor->integers() : std::nullopt;
}

bool Node::isWholeNumbers(Value value) const {
  std::optional<SymbolicTensor> tensor = importer.arithmetic.find(value);
  return tensor && tensor->integers();
}

std::optional<Array> Node::findArray(Value value) const { return evaluateCheaply(value); }

Array Node::knownArray(size_t i) {
  if (std::optional<Array> array = findArray(input(i)))
    return *array;
  importer.refuseRunTimeOperand(input(i), inputName(i));
}

std::optional<Shape> Node::findSizes(Value list) {
  std::optional<SymbolicTensor> tensor = importer.arithmetic.find(list);
  if (std::optional<Shape> values = tensor ? tensor->integers() : std::nullopt) {
    for (const Dim &value : tensor->viaFloat)
      for (const Dim &signedValue : {value, -value})
        requireAtMost(signedValue, SymbolicTensor::kExactInFloat - 1,
                      "a shape is computed in floats, which must be exact");
    return values;
  }
  std::optional<Array> array = findArray(list);
  if (!array)
    return std::nullopt;
  Shape values;
  for (int64_t position = 0; position < array->size(); ++position)
    values.push_back(array->getInteger(position));
  return values;
}

Shape Node::knownDims(size_t i) {
  constexpr int64_t kLongestList = 1 << 20;
  expect(product(shapeOf(input(i))).constant() <= kLongestList, inputName(i), " is too long");
  if (std::optional<Shape> values = findSizes(input(i)))
    return *values;
  importer.refuseRunTimeOperand(input(i), inputName(i));
}

Ints Node::knownInts(size_t i) {
  if (std::optional<Ints> values = constantShape(knownDims(i)))
    return *values;
  importer.refuseRunTimeOperand(input(i), inputName(i));
}

int64_t Node::knownInt(size_t i) {
  Ints values = knownInts(i);
  expect(values.size() == 1, inputName(i), " must have one element, but has ", values.size());
  return values.front();
}

Ints Node::intsFrom(StringRef name, size_t i) { return hasInput(i) ? knownInts(i) : getInts(name); }

void Node::require(Relation relation, const Dim &left, const Dim &right, const Twine &why) {
  if (RequireOp::decide(relation, left, right).value_or(false) ||
      importer.facts.require(relation, left, right,
                             {sentence(importer.nodeTitle, ": ", why), location}))
    return;
  refuse(why, ", but ", left, relation == Relation::AtMost ? " exceeds " : " is not ", right);
}

Value Node::conform(Value value, ArrayRef<Dim> shape, const Twine &what) {
  Shape actual = shapeOf(value);
  if (ArrayRef<Dim>(actual) == shape)
    return value;
  auto mayAgree = [&](const Dim &a, const Dim &b) { return !facts.different(a, b); };
  std::string why = sentence(what, " must have shape ", shape);
  expect(llvm::all_of_zip(actual, shape, mayAgree), why, ", but has ", actual);
  for (auto [wanted, extent] : llvm::zip_equal(shape, actual))
    require(Relation::Equal, wanted, extent, why);
  return reshape(value, shape);
}

Dim Node::broadcastExtent(const Dim &a, const Dim &b, const Twine &why) {
  if (a == b || a == 1 || b == 1)
    return a == 1 ? b : a;
  // `min(n, 512)` is 1 only where `n` is, so neither of them is ever the one that repeats.
  auto isCapOf = [&](const Dim &capped, const Dim &extent) {
    const Dim::Atom *atom = capped.asAtom();
    return atom && atom->kind == Dim::Atom::Kind::Min &&
           llvm::is_contained(atom->operands, extent) &&
           llvm::all_of(atom->operands, [&](auto &x) { return x == extent || facts.below(1, x); });
  };
  if (isCapOf(a, b) || isCapOf(b, a) || (facts.different(a, 1) && facts.different(b, 1))) {
    require(Relation::Equal, a, b, why);
    return facts.simplify(a);
  }
  if (importer.hints.areTaken && withDeclaredNames(a) == withDeclaredNames(b)) {
    require(Relation::Equal, a, b, why + kHintRemedy);
    return facts.simplify(a);
  }
  Dim result = facts.different(a, 1) ? a : facts.different(b, 1) ? b : tin::broadcast(a, b);
  require(Relation::BroadcastsTo, a, result, why);
  require(Relation::BroadcastsTo, b, result, why);
  return result;
}

Shape Node::broadcastShape(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  if (a == b)
    return Shape(a);
  std::string why = sentence("the shapes ", a, " and ", b, " must broadcast");
  Shape result(a.size() >= b.size() ? a : b);
  for (auto [extent, x, y] : llvm::zip(llvm::reverse(result), llvm::reverse(a), llvm::reverse(b)))
    extent = broadcastExtent(x, y, why);
  return result;
}

Value Node::broadcastTo(Value value, ArrayRef<Dim> shape) {
  Shape from = shapeOf(value);
  if (ArrayRef<Dim>(from) == shape)
    return value;
  std::string why = sentence("the shape ", from, " must broadcast to ", shape);
  expect(from.size() <= shape.size(), why);
  for (auto [extent, target] : llvm::zip(llvm::reverse(from), llvm::reverse(shape))) {
    require(Relation::BroadcastsTo, extent, target, why);
    if (facts.simplify(extent) == facts.simplify(target))
      extent = target;
  }
  return broadcast(reshape(value, from), shape);
}

SmallVector<Value> Node::broadcastTogether(ArrayRef<Value> values) {
  Shape shape;
  for (Value value : values) {
    expect(bool(value), "an input is missing");
    shape = broadcastShape(shape, shapeOf(value));
  }
  return llvm::map_to_vector(values, [&](Value value) { return broadcastTo(value, shape); });
}

Dim Node::newSymbol() { return importer.newSymbol(opType().lower()); }

Value Node::integers(ArrayRef<int64_t> values) {
  Array array({int64_t(values.size())}, builder.getI64Type());
  llvm::copy(values, array.mutableValues<int64_t>().begin());
  return constant(array);
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  expect(axis >= -rank && axis < rank, "axis ", axis, " does not exist at rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Ints result;
  for (int64_t axis : axes) {
    axis = normalizeAxis(axis, rank);
    expect(!llvm::is_contained(result, axis), "axis ", axis, " is named twice in ", axes);
    result.push_back(axis);
  }
  return result;
}

Ints axisRange(int64_t first, int64_t last) { return llvm::to_vector(llvm::seq(first, last)); }

void checkMagnitudes(ArrayRef<Dim> values, StringRef what) {
  for (const Dim &value : values)
    expect(llvm::isInt<32>(value.constantTerm()), "the ", what, " ", values, " are too large");
}

} // namespace tinsmith::importer
