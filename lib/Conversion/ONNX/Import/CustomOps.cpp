// Nodes that functions of the user's run, and the declarations of their results.
#include "GraphImporter.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

constexpr StringLiteral kInPlace = "in-place";

std::string fullName(const onnx::NodeProto &node) {
  StringRef domain = canonicalDomain(node.domain());
  return domain.empty() ? node.op_type() : domain.str() + "." + node.op_type();
}

/// Takes a name such as "input1" off the front of `text`. Null if it starts otherwise.
Value takeInput(StringRef &text, ValueRange inputs) {
  size_t number = 0;
  StringRef rest = text;
  if (!rest.consume_front("input") || rest.consumeInteger(10, number))
    return {};
  expect(number < inputs.size(), "its declaration names input", number, ", but it has ",
         inputs.size(), " inputs");
  text = rest;
  return inputs[number];
}

/// By NumPy's name.
Type elementTypeNamed(StringRef name, MLIRContext *context) {
  name = name == "float32" ? "float" : name == "float64" ? "double" : name;
  for (int64_t number = 1; number <= onnx::TensorProto::BFLOAT16; ++number)
    if (onnxTypeName(number) == name)
      return findElementType(number, context);
  return {};
}

Type parseResult(StringRef text, ValueRange inputs, MLIRContext *context) {
  StringRef rest = text;
  Value model = takeInput(rest, inputs);
  if (model && rest.empty())
    return model.getType();
  auto [name, extents] = rest.split('[');
  Type element = model ? elementTypeOf(model) : elementTypeNamed(name.trim(), context);
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) { return success(); });
  auto dims = element && extents.consume_back("]")
                  ? dyn_cast_if_present<DimsAttr>(
                        parseAttribute(("#tin.dims<" + extents + ">").str(), context))
                  : nullptr;
  expect(bool(dims), "cannot read '", text, "' in its declaration; a result is like input0 or ",
         "float32[input0.0, 2*input1.3, 8]");
  auto extentOfInput = [&](StringRef symbol) -> std::optional<Dim> {
    size_t axis = 0;
    Value input = takeInput(symbol, inputs);
    if (!input || !symbol.consume_front(".") || symbol.getAsInteger(10, axis))
      return std::nullopt;
    expect(axis < size_t(rankOf(input)), "its declaration names axis ", axis,
           " of an input of the shape ", shapeOf(input));
    return shapeOf(input)[axis];
  };
  return tensorType(llvm::map_to_vector(dims.getDims(),
                                        [&](const Dim &x) { return x.substitute(extentOfInput); }),
                    element);
}

Attribute toSetting(const onnx::AttributeProto &attribute, ExternalData &external, Builder &b) {
  switch (attribute.type()) {
  case onnx::AttributeProto::INT:
    return b.getDenseI64ArrayAttr(attribute.i());
  case onnx::AttributeProto::INTS:
    return b.getDenseI64ArrayAttr(llvm::to_vector(attribute.ints()));
  case onnx::AttributeProto::FLOAT:
    return b.getDenseF32ArrayAttr(attribute.f());
  case onnx::AttributeProto::FLOATS:
    return b.getDenseF32ArrayAttr(llvm::to_vector(attribute.floats()));
  case onnx::AttributeProto::STRING:
    return b.getStringAttr(attribute.s());
  case onnx::AttributeProto::TENSOR:
    if (Array array = toArray(attribute.t(), external, b.getContext()); array.elementType().isF32())
      return b.getDenseF32ArrayAttr(array.values<float>());
    else if (array.elementType().isSignlessInteger(64))
      return b.getDenseI64ArrayAttr(array.values<int64_t>());
    [[fallthrough]];
  default:
    refuse("a custom op cannot take the attribute '", attribute.name(),
           "'; attributes may be a string, or any number of int64 or of float");
  }
}

} // namespace

const std::string *findDeclaration(const onnx::NodeProto &node, const ImportOptions &options) {
  for (const std::string &name : {fullName(node), node.op_type()})
    if (auto found = options.customOps.find(name); found != options.customOps.end())
      return &found->second;
  return nullptr;
}

void GraphImporter::importCustom(const onnx::NodeProto &proto, StringRef declaration,
                                 Scope &scope) {
  SmallVector<Value> inputs;
  for (StringRef name : proto.input())
    if (Value input = lookUp(name, scope)) {
      expect(!isStandIn(input) && hasKnownShape(input.getType()), "the input '", name,
             "' of a custom op must be a tensor of a usual type");
      inputs.push_back(input);
    }

  bool isInPlace = declaration == kInPlace;
  SmallVector<Type> types;
  if (declaration.empty())
    for (StringRef name : proto.output()) {
      const onnx::TypeProto *stated = declaredTypes.lookup(name);
      expect(stated && signature.isComplete(*stated), "the model does not state the shape of '",
             name, "'; declare it, as in --custom-op ", fullName(proto), "=input0");
      types.push_back(signature.typeOf(*stated, name));
    }
  else
    for (StringRef text : llvm::split(isInPlace ? "input0" : declaration, ';'))
      types.push_back(parseResult(text.trim(), inputs, builder.getContext()));
  expect(types.size() == size_t(proto.output_size()), "it has ", proto.output_size(),
         " outputs, but its declaration has ", types.size());

  NamedAttrList settings;
  for (const onnx::AttributeProto &attribute : proto.attribute()) {
    expect(!attribute.name().empty(), "an attribute has no name");
    settings.set(attribute.name(), toSetting(attribute, model.external, builder));
  }
  auto op = CustomOp::create(builder, location, types, inputs, fullName(proto),
                             settings.getDictionary(builder.getContext()), isInPlace);
  examineNewOps();
  for (auto [name, result] : llvm::zip(proto.output(), op.getResults()))
    if (!name.empty())
      define(name, result, scope);
}

} // namespace tinsmith::importer
