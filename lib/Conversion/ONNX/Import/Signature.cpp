// Works out the types of a model's inputs, and checks the shapes and values that fix them.
#include "Signature.h"

#include "NarrowTypes.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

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

llvm::StringSet<> initializerNames(const onnx::GraphProto &graph) {
  llvm::StringSet<> names;
  for (const onnx::TensorProto &tensor : graph.initializer())
    names.insert(tensor.name());
  for (const onnx::SparseTensorProto &tensor : graph.sparse_initializer())
    names.insert(tensor.values().name());
  return names;
}

bool isSpecified(const std::string &input, const ImportOptions &options) {
  return options.shapes.contains(input) || options.constants.contains(input);
}

} // namespace

void refuseUnstatedRanks(const std::set<std::string> &inputs) {
  throw InputsNeeded(sentence("the model does not state the rank of the input '",
                              llvm::join(inputs, "', '"), "'; give its shape, as in --shape ",
                              *inputs.begin(),
                              "=1,3,224,224, with ? for an extent that is dynamic"),
                     {.ranks = inputs});
}

void replaceDefaults(onnx::ModelProto &model, const ImportOptions &options) {
  constexpr int64_t kFirstVersionWithDefaults = 4;
  onnx::GraphProto &graph = *model.mutable_graph();
  llvm::StringSet<> weights = initializerNames(graph);
  for (const onnx::ValueInfoProto &input : graph.input()) {
    const std::string &name = input.name();
    if (!weights.contains(name) || !isSpecified(name, options))
      continue;
    expect(model.ir_version() >= kFirstVersionWithDefaults, "'", name,
           "' is a weight: before IR version 4 every initializer is listed as an input, and none "
           "can be replaced; export the model with it as an input");
    auto remove = [](auto &list, auto isDefault) {
      list.erase(std::remove_if(list.begin(), list.end(), isDefault), list.end());
    };
    remove(*graph.mutable_initializer(), [&](const auto &x) { return x.name() == name; });
    remove(*graph.mutable_sparse_initializer(),
           [&](const auto &x) { return x.values().name() == name; });
  }
}

std::set<std::string> inputsWithoutRank(const onnx::GraphProto &graph,
                                        const ImportOptions &options) {
  llvm::StringSet<> weights = initializerNames(graph);
  std::set<std::string> names;
  for (const onnx::ValueInfoProto &input : graph.input())
    if (input.type().has_tensor_type() && !input.type().tensor_type().has_shape() &&
        !weights.contains(input.name()) && !isSpecified(input.name(), options))
      names.insert(input.name());
  return names;
}

Signature::Signature(const onnx::GraphProto &graph, const ImportOptions &options, const Ties &ties,
                     uint64_t openRanks, MLIRContext *context)
    : context(context) {
  llvm::StringSet<> weights = initializerNames(graph);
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
    expect(!weights.contains(name), "'", name, "' is a weight of the model, and not an input");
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
      inputs.push_back(describe(*input, options, openRanks));
  for (Input &input : inputs)
    input.type = withAliases(input, ties);
  // A name that only freed axes had is no longer that of a dimension.
  for (auto &entry : llvm::make_early_inc_range(namedDims))
    if (!entry.second.isConstant() && !llvm::is_contained(symbols, entry.first()))
      namedDims.erase(entry.first());
}

Type Signature::withAliases(const Input &input, const Ties &ties) {
  if (!input.type || !tin::hasKnownShape(input.type))
    return input.type;
  Shape shape = tin::shapeOf(input.type);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    std::string name = extent.asSymbol().value_or("").str();
    if (!namedDims.contains(name))
      continue;
    if (!llvm::is_contained(symbols, name)) {
      symbols.push_back(name);
      continue;
    }
    std::string alias = tin::aliasOf(name, input.name, axis);
    if (tin::declaredName(alias) != name)
      continue;
    auto tied = ties.find(alias);
    extent = Dim::symbol(tied == ties.end() ? alias : tied->second);
    symbols.push_back(alias);
  }
  return tin::tensorType(shape, cast<TensorType>(input.type).getElementType());
}

Signature::Input Signature::describe(const onnx::ValueInfoProto &input,
                                     const ImportOptions &options, uint64_t openRanks) const {
  const std::string &name = input.name();
  std::optional<std::vector<int64_t>> sizes;
  bool isOpen = false;
  if (auto given = options.shapes.find(name); given != options.shapes.end()) {
    sizes = given->second;
  } else if (openRanks && input.type().has_tensor_type() &&
             !input.type().tensor_type().has_shape()) {
    isOpen = !llvm::has_single_bit(openRanks);
    sizes.emplace(isOpen ? Form::kHighestOpenRank : llvm::Log2_64(openRanks),
                  ImportOptions::kFreeExtent);
  }
  auto withSizes = [&](Type type) -> Type {
    if (!sizes || !isa<TensorType>(type))
      return type;
    Shape shape = tin::toShape(*sizes);
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (extent != ImportOptions::kFreeExtent)
        continue;
      const auto &dims = dimsOf(input.type());
      extent = !dims.empty() && isStatic(dims[int(axis)])
                   ? Dim(dims[int(axis)].dim_value())
                   : freshSymbol(sentence(name, "_dim", axis));
    }
    return tin::tensorType(shape, cast<TensorType>(type).getElementType());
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
  if (!tin::hasKnownShape(type) || (isOpen && narrow))
    refuseUnstatedRanks({name});
  if (isOpen)
    form = {Form::Kind::OpenRank, form.element, form.rank, openRanks};
  return {name, type, form};
}

void Signature::fixShape(const onnx::ValueInfoProto &input, ArrayRef<int64_t> sizes) {
  Shape bounded = tin::toShape(sizes);
  llvm::replace(bounded, Dim(ImportOptions::kFreeExtent), Dim(1));
  checkShape(bounded, "the shape given for '" + input.name() + "'");
  if (!input.type().tensor_type().has_shape())
    return;
  std::string mismatch = sentence("the input '", input.name(), "' has shape ",
                                  declaredShape(input.type()), ", so it cannot be given ", sizes);
  expect(dimsOf(input.type()).size() == sizes.size(), mismatch, ": the ranks differ");
  for (auto [axis, dim, size] : llvm::enumerate(dimsOf(input.type()), sizes)) {
    if (size == ImportOptions::kFreeExtent)
      continue;
    expect(!isStatic(dim) || dim.dim_value() == size, mismatch, ": the model fixes axis ", axis);
    // Shapes that are given may contradict the names. The first one then stands for the name.
    if (isNamed(dim) && !namedDims[dim.dim_param()].isConstant())
      namedDims[dim.dim_param()] = size;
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
