// Adds nodes and constants to a graph, and checks each node against its opset.
#include "Graph.h"

#include "Runtimes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "llvm/Support/xxhash.h"

#include <cstring>

using namespace mlir;

namespace tinsmith::exporter {
namespace {

using onnx::AttributeProto;

/// Equal weights are found by their first bytes, and then compared in full.
constexpr int64_t kHashedBytes = 1024;

/// The types that hold every value of `type`, narrowest first.
SmallVector<Type> widerTypes(Type type, Builder &types) {
  if (isa<FloatType>(type))
    return type.getIntOrFloatBitWidth() < 32 ? SmallVector<Type>{types.getF32Type()}
                                             : SmallVector<Type>();
  unsigned bits = type.getIntOrFloatBitWidth();
  SmallVector<Type> wider;
  for (auto [candidate, exactBits] :
       std::initializer_list<std::pair<Type, unsigned>>{{types.getI32Type(), 31},
                                                        {types.getI64Type(), 63},
                                                        {types.getF32Type(), 24},
                                                        {types.getF64Type(), 53}})
    if (bits <= exactBits)
      wider.push_back(candidate);
  return wider;
}

SmallVector<Type> elementsOf(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, [](const Tensor &x) { return x ? x.element() : Type(); });
}

/// Empty for a node that must run as often as the model says.
std::string identityOf(const Node &node, ArrayRef<Type> results, int64_t opset) {
  if (!isRepeatable(node.proto, opset))
    return {};
  std::string key = node.proto.op_type();
  llvm::raw_string_ostream stream(key);
  for (const Tensor &input : node.inputs)
    stream << ' ' << input.edge;
  for (Type result : results)
    stream << (result ? '+' : '-');
  for (const AttributeProto &attribute : node.proto.attribute())
    stream << attribute.SerializeAsString();
  return key;
}

[[noreturn]] void refuseBefore(int64_t least, int64_t opset, const Twine &what) {
  refuse(what, " needs opset ", least, ", but the model is written at opset ", opset,
         "; ask for a later one with --opset ", least);
}

} // namespace

const Node *Tensor::from(StringRef opType) const {
  const Node *node = edge->producer;
  return node && isStandard(node->proto) && node->proto.op_type() == opType ? node : nullptr;
}

const AttributeProto *Node::attribute(StringRef name) const { return findAttribute(proto, name); }

NodeAttribute::NodeAttribute(StringRef name, int64_t value) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::INT);
  proto.set_i(value);
}

NodeAttribute::NodeAttribute(StringRef name, const APFloat &value) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::FLOAT);
  proto.set_f(value.convertToFloat());
}

NodeAttribute::NodeAttribute(StringRef name, StringRef value) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::STRING);
  proto.set_s(value.str());
}

NodeAttribute::NodeAttribute(StringRef name, ArrayRef<int64_t> values) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::INTS);
  proto.mutable_ints()->Add(values.begin(), values.end());
}

NodeAttribute::NodeAttribute(StringRef name, ArrayRef<float> values) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::FLOATS);
  proto.mutable_floats()->Add(values.begin(), values.end());
}

NodeAttribute::NodeAttribute(StringRef name, ArrayRef<StringRef> values) {
  proto.set_name(name.str());
  proto.set_type(AttributeProto::STRINGS);
  for (StringRef value : values)
    proto.add_strings(value.str());
}

Tensor Graph::newEdge(Type type) {
  return {&edges.emplace_back(type), tin::hasKnownShape(type) ? tin::shapeOf(type) : Shape()};
}

Tensor Graph::constant(const Array &array) {
  uint64_t hash = llvm::xxh3_64bits(ArrayRef(reinterpret_cast<const uint8_t *>(array.bytes()),
                                             std::min(array.byteSize(), kHashedBytes)));
  SmallVector<Edge *, 1> &similar = constantsByHash[{array.type(), hash}];
  for (Edge *edge : similar)
    if (std::memcmp(edge->constant.bytes(), array.bytes(), array.byteSize()) == 0)
      return {edge, tin::toShape(array.shape())};
  Tensor tensor = newEdge(array.type());
  tensor.edge->constant = array;
  similar.push_back(tensor.edge);
  return tensor;
}

Tensor Graph::scalar(double value, Type element) {
  Array array({}, element);
  array.setFloat(0, value);
  return constant(array);
}

Tensor Graph::integer(int64_t value) { return constant(integers(value).constant().reshaped({})); }

Tensor Graph::integers(ArrayRef<int64_t> values) {
  Array array({int64_t(values.size())}, types.getI64Type());
  llvm::copy(values, array.mutableValues<int64_t>().begin());
  return constant(array);
}

Tensor Graph::add(StringRef opType, ArrayRef<Tensor> inputs, ArrayRef<Dim> shape, Type element,
                  const NodeAttributes &attributes) {
  return addWithResults(opType, inputs, Type(tin::tensorType(shape, element)), attributes).front();
}

Tensor Graph::add(StringRef opType, ArrayRef<Tensor> inputs, ArrayRef<Dim> shape,
                  const NodeAttributes &attributes) {
  return add(opType, inputs, shape, inputs.front().element(), attributes);
}

Tensors Graph::addWithResults(StringRef opType, ArrayRef<Tensor> inputs, ArrayRef<Type> results,
                              const NodeAttributes &attributes) {
  while (!inputs.empty() && !inputs.back())
    inputs = inputs.drop_back();
  Node node{.inputs = Tensors(inputs)};
  node.proto.set_op_type(opType.str());
  for (const NodeAttribute &attribute : attributes)
    *node.proto.add_attribute() = attribute.proto;
  SmallVector<Type> given = elementsOf(inputs);
  auto runs = [&](ArrayRef<Type> elements) {
    return !findMisfit(node.proto, elements, opset) && !runtimesLack(opType, elements);
  };
  if (runs(given))
    return insert(std::move(node), results);

  for (Type narrow : opType == "Cast" ? ArrayRef<Type>() : given)
    for (Type wide : narrow ? widerTypes(narrow, types) : SmallVector<Type>()) {
      SmallVector<Type> widened = given;
      std::ranges::replace(widened, narrow, wide);
      if (!runs(widened))
        continue;
      for (auto [input, element] : llvm::zip_equal(node.inputs, widened))
        input = input ? cast(input, element) : input;
      bool follows = resultFollowsInputs(node.proto, opset);
      Tensors outputs = insert(std::move(node), llvm::map_to_vector(results, [&](Type type) {
                                 return follows ? tin::tensorType(tin::shapeOf(type), wide) : type;
                               }));
      for (auto [output, type] : llvm::zip_equal(outputs, results))
        output = cast(output, mlir::cast<ShapedType>(type).getElementType());
      return outputs;
    }

  // No type is wider, so it is left to the runtimes that have this one.
  std::optional<std::string> what = findMisfit(node.proto, given, opset);
  if (!what)
    return insert(std::move(node), results);
  for (int64_t later = opset + 1; later <= newestOpset(); ++later)
    if (!findMisfit(node.proto, given, later))
      refuseBefore(later, opset, *what);
  refuse("ONNX has no ", *what, "; give the model another element type");
}

Tensors Graph::insert(Node node, ArrayRef<Type> results) {
  std::string key = identityOf(node, results, opset);
  if (Node *known = key.empty() ? nullptr : nodesByKey.lookup(key)) {
    Tensors outputs = known->outputs;
    for (auto [output, type] : llvm::zip_equal(outputs, results))
      if (type && tin::hasKnownShape(type))
        output.shape = tin::shapeOf(type);
    return outputs;
  }
  Node &added = nodes.emplace_back(std::move(node));
  added.origin = origin;
  for (const Tensor &input : added.inputs)
    offerDimensions(input);
  for (Type type : results) {
    added.outputs.push_back(type ? newEdge(type) : Tensor());
    if (type)
      added.outputs.back().edge->producer = &added;
  }
  nodesByKey[key] = &added;
  return added.outputs;
}

Tensor Graph::elementwise(StringRef opType, ArrayRef<Tensor> inputs,
                          const NodeAttributes &attributes, Type element) {
  Shape shape;
  for (const Tensor &input : inputs) {
    if (input.shape.size() > shape.size())
      shape.insert(shape.begin(), input.shape.size() - shape.size(), 1);
    for (auto [extent, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(input.shape)))
      extent = tin::broadcast(extent, own);
  }
  return add(opType, inputs, shape, element ? element : inputs.back().element(), attributes);
}

Tensor Graph::withScalar(StringRef opType, const Tensor &x, double value) {
  return elementwise(opType, {x, scalar(value, x.element())});
}

Tensor Graph::cast(const Tensor &x, Type element) {
  if (x.element() == element)
    return x;
  return add("Cast", x, x.shape, element, {{"to", int64_t(toOnnxType(element))}});
}

Tensor Graph::withAxes(StringRef opType, const Tensor &x, ArrayRef<int64_t> axes,
                       int64_t inputSince, ArrayRef<Dim> shape, NodeAttributes attributes) {
  if (opset >= inputSince)
    return add(opType, {x, integers(axes)}, shape, attributes);
  attributes.emplace_back("axes", axes);
  return add(opType, x, shape, attributes);
}

void Graph::needOpset(int64_t least, const Twine &what) const {
  if (opset < least)
    refuseBefore(least, opset, what);
}

void Graph::offerDimensions(const Tensor &x) {
  if (!tin::constantShape(x.shape) &&
      offeredShapes.insert(tin::tensorType(x.shape, types.getI1Type())).second)
    dimensionSources.push_back(x);
}

bool Graph::equal(const Dim &a, const Dim &b) const {
  auto plain = [&](Dim dim) {
    for (const auto &[left, right] : equalities) {
      auto [from, to] =
          right.asSymbol() || left.isConstant() ? std::pair(right, left) : std::pair(left, right);
      if (dim == from)
        dim = to;
      else if (from.asSymbol())
        dim = dim.substitute(*from.asSymbol(), to);
    }
    return dim;
  };
  return a == b || plain(a) == plain(b);
}

bool Graph::isNeverZero(const Dim &dim) const {
  auto divides = [&](const Dim &known) { return tin::floorDiv(known, dim) * dim == known; };
  if (tin::provablyBelow(0, dim) ||
      llvm::any_of(nonZeros, [&](const Dim &known) { return equal(known, dim) || divides(known); }))
    return true;
  if (dim.asAtom() || dim.terms().size() != 1 || dim.constantTerm() != 0)
    return false;
  return llvm::all_of(dim.terms().front().factors,
                      [&](const Dim::AtomRef &atom) { return isNeverZero(Dim::fromAtom(atom)); });
}

bool isWorthStoring(ArrayRef<Dim> shape) {
  return tin::constantShape(shape) && tin::product(shape).constant() <= kLargestStoredExpansion;
}

} // namespace tinsmith::exporter
