// Works out the types of a model's inputs, and checks the shapes and values that fix them.
#include "Signature.h"

#include "NarrowTypes.h"

#include "tinsmith/Conversion/Refusal.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

using Dimension = onnx::TensorShapeProto::Dimension;

bool isStatic(const Dimension &dim) { return dim.has_dim_value() && dim.dim_value() >= 0; }

/// Some exporters give every unknown extent the same stand-in for a name.
bool isNamed(const Dimension &dim) {
  return !llvm::is_contained<StringRef>({"", "?", "*", "-1", "None"}, dim.dim_param());
}

const auto &dimsOf(const onnx::TypeProto &type) { return type.tensor_type().shape().dim(); }

std::string declaredShape(const onnx::TypeProto &type) {
  auto extents = llvm::map_range(dimsOf(type), [](const Dimension &dim) {
    return isStatic(dim) ? std::to_string(dim.dim_value()) : isNamed(dim) ? dim.dim_param() : "?";
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

Form::Kind kindOf(const onnx::TypeProto &type, const onnx::TypeProto *&tensor) {
  tensor = type.has_optional_type() ? &type.optional_type().elem_type() : &type;
  if (!tensor->has_sequence_type())
    return type.has_optional_type() ? Form::Kind::OptionalTensor : Form::Kind::Tensor;
  tensor = &tensor->sequence_type().elem_type();
  return type.has_optional_type() ? Form::Kind::OptionalSequence : Form::Kind::Sequence;
}

} // namespace

Signature::Signature(const onnx::GraphProto &graph, const ImportOptions &options,
                     MLIRContext *context)
    : context(context) {
  llvm::StringSet<> weights;
  for (const onnx::TensorProto &tensor : graph.initializer())
    weights.insert(tensor.name());
  llvm::MapVector<StringRef, const onnx::ValueInfoProto *> declared;
  for (const onnx::ValueInfoProto &input : graph.input()) {
    if (weights.contains(input.name()))
      continue;
    expect(declared.try_emplace(input.name(), &input).second, "the model has two inputs named '",
           input.name(), "'");
    for (const Dimension &dim : dimsOf(input.type()))
      if (isNamed(dim))
        namedDims[dim.dim_param()] = Dim::symbol(dim.dim_param());
  }

  auto inputNamed = [&](StringRef name) -> const onnx::ValueInfoProto & {
    if (!declared.contains(name))
      refuse("the model has no input '", name, "'; its inputs are '",
             llvm::join(llvm::make_first_range(declared), "', '"), "'");
    return *declared.lookup(name);
  };
  for (const auto &[name, sizes] : options.shapes)
    fixShape(inputNamed(name), sizes);
  for (const auto &[name, array] : options.constants) {
    int wanted = inputNamed(name).type().tensor_type().elem_type();
    expect(toOnnxType(array.elementType()) == wanted, "the input '", name, "' has the type ",
           onnxTypeName(wanted), ", but its value has ",
           onnxTypeName(toOnnxType(array.elementType())));
    fixShape(inputNamed(name), array.shape());
  }

  for (auto [name, input] : declared)
    if (!options.constants.contains(name.str()))
      inputs.push_back(describe(*input, options));
}

Signature::Input Signature::describe(const onnx::ValueInfoProto &input,
                                     const ImportOptions &options) const {
  const std::string &name = input.name();
  auto sizes = options.shapes.find(name);
  auto withSizes = [&](Type type) {
    return sizes != options.shapes.end() && isa<TensorType>(type)
               ? RankedTensorType::get(sizes->second, cast<TensorType>(type).getElementType())
               : type;
  };
  const onnx::TypeProto *tensor = nullptr;
  Form form{kindOf(input.type(), tensor)};
  int32_t number = tensor->tensor_type().elem_type();
  Type narrow = findNarrowType(number, context);
  bool needsStandIn =
      narrow || (form.kind != Form::Kind::Tensor && findElementType(number, context));
  if (options.keepUnknownOps && (options.exportable || !needsStandIn))
    return {name, withSizes(typeOf(input.type(), name))};

  expect(tensor->has_tensor_type(), "the input '", name,
         "' is not a tensor, a sequence of tensors or an optional of these");
  onnx::TypeProto stored = *tensor;
  if (narrow)
    stored.mutable_tensor_type()->set_elem_type(onnx::TensorProto::UINT8);
  Type type = withSizes(typeOf(stored, name));
  expect(!isa<NoneType>(type), "the input '", name, "' has the element type ", onnxTypeName(number),
         ", which is not supported");
  form.element = narrow ? narrow : cast<TensorType>(type).getElementType();
  form.rank = tin::hasKnownShape(type) ? cast<TensorType>(type).getRank() : Form::kAnyRank;
  if (form.kind != Form::Kind::Tensor)
    return {name, {}, form};
  expect(tin::hasKnownShape(type), "the model does not state the rank of the input '", name,
         "'; give its shape, as in --shape ", name, "=1,3,224,224");
  return {name, type, form};
}

void Signature::fixShape(const onnx::ValueInfoProto &input, ArrayRef<int64_t> sizes) {
  checkShape(tin::toShape(sizes), "the shape given for '" + input.name() + "'");
  if (!input.type().tensor_type().has_shape())
    return;
  std::string mismatch = sentence("the input '", input.name(), "' has shape ",
                                  declaredShape(input.type()), ", so it cannot be given ", sizes);
  expect(dimsOf(input.type()).size() == sizes.size(), mismatch, ": the ranks differ");
  for (auto [axis, dim, size] : llvm::enumerate(dimsOf(input.type()), sizes)) {
    expect(!isStatic(dim) || dim.dim_value() == size, mismatch, ": the model fixes axis ", axis);
    if (!isNamed(dim))
      continue;
    Dim &named = namedDims[dim.dim_param()];
    expect(!named.isConstant() || named == size, mismatch, ": '", dim.dim_param(),
           "' is also given as ", named);
    named = size;
  }
}

Dim Signature::freshSymbol(std::string name) const {
  while (namedDims.contains(name))
    name += '_';
  return Dim::symbol(name);
}

bool Signature::isComplete(const onnx::TypeProto &type) const {
  return findElementType(type.tensor_type().elem_type(), context) &&
         type.tensor_type().has_shape() && llvm::all_of(dimsOf(type), [&](const Dimension &dim) {
           return isStatic(dim) || namedDims.contains(dim.dim_param());
         });
}

Type Signature::typeOf(const onnx::TypeProto &type, StringRef tensorName) const {
  Type element = findElementType(type.tensor_type().elem_type(), context);
  if (!element)
    return NoneType::get(context);
  if (!type.tensor_type().has_shape())
    return UnrankedTensorType::get(element);
  Shape shape;
  for (auto [axis, dim] : llvm::enumerate(dimsOf(type)))
    shape.push_back(isStatic(dim) ? Dim(dim.dim_value())
                    : namedDims.contains(dim.dim_param())
                        ? namedDims.at(dim.dim_param())
                        : freshSymbol(sentence(tensorName, "_dim", axis)));
  checkShape(shape, "the tensor '" + tensorName + "'");
  return tin::tensorType(shape, element);
}

} // namespace tinsmith::importer
