// Tensors of labels, and the maps of ZipMap.
#include "Labels.h"

#include "Scores.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Dialect/Tin/IR/Labels.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Value labeled(GraphBuilder &graph, Value numbers, StringRef kind, ArrayAttr list) {
  Type element = OpaqueType::get(graph.builder.getStringAttr(TinDialect::getDialectNamespace()),
                                 kind == kLabelsAttr ? "string" : "map");
  auto op = UnrealizedConversionCastOp::create(graph.builder, graph.location,
                                               tensorType(shapeOf(numbers), element), numbers);
  op->setAttr(kind, list);
  return op.getResult(0);
}

ArrayAttr toLabelList(Builder &builder, ArrayRef<StringRef> labels) {
  for (auto [position, label] : llvm::enumerate(labels))
    expect(!label.contains('\0'), "label ", position, " has a null character; rename it");
  return builder.getStrArrayAttr(labels);
}

bool holdsLabels(Value value) {
  return isLabeled(value) && labelingOf(value).getName() == kLabelsAttr;
}

/// Whether an operator only moves the elements of its first input.
bool onlyMovesLabels(StringRef opType) {
  return llvm::is_contained<StringRef>({"ArrayFeatureExtractor", "Expand", "Flatten", "Gather",
                                        "GatherElements", "Reshape", "Slice", "Split", "Squeeze",
                                        "Tile", "Transpose", "Unsqueeze"},
                                       opType);
}

} // namespace

Strings stringsOf(Node &n, StringRef name) {
  return n.attribute(name) ? llvm::to_vector_of<StringRef>(n.attribute(name)->strings())
                           : Strings();
}

Strings stringsOf(const onnx::TensorProto &tensor) {
  Shape shape = toShape(llvm::to_vector(tensor.dims()));
  checkShape(shape, "the tensor '" + tensor.name() + "'");
  expect(product(shape) == tensor.string_data_size(), "the tensor '", tensor.name(), "' has shape ",
         shape, ", but holds ", tensor.string_data_size(), " strings");
  return llvm::to_vector_of<StringRef>(tensor.string_data());
}

bool isLabeled(Value value) {
  auto op = value ? value.getDefiningOp<UnrealizedConversionCastOp>() : nullptr;
  return op && (op->hasAttr(kLabelsAttr) || op->hasAttr(kMapKeysAttr));
}

Value withLabels(GraphBuilder &graph, Value indices, ArrayRef<StringRef> labels) {
  return labeled(graph, indices, kLabelsAttr, toLabelList(graph.builder, labels));
}

Value importStrings(GraphBuilder &graph, const onnx::TensorProto &tensor) {
  Strings strings = stringsOf(tensor);
  Array indices(llvm::to_vector(tensor.dims()), graph.builder.getI64Type());
  llvm::copy(llvm::seq(indices.size()), indices.mutableValues<int64_t>().begin());
  return withLabels(graph, graph.constant(indices), strings);
}

Value numbersBehind(Value standIn) { return standIn.getDefiningOp()->getOperand(0); }

NamedAttribute labelingOf(Value standIn) { return standIn.getDefiningOp()->getAttrs().front(); }

Strings labelsOf(Value standIn) {
  return llvm::to_vector(
      cast<ArrayAttr>(labelingOf(standIn).getValue()).getAsValueRange<StringAttr>());
}

Results importOnLabels(const Operator &entry, Node &n) {
  StringRef opType = n.opType();
  if (opType == "Identity" ||
      (opType == "Cast" && holdsLabels(n.input(0)) && n.getInt("to") == onnx::TensorProto::STRING))
    return n.input(0);
  expect(llvm::all_of(n.inputs, [](Value x) { return !isLabeled(x) || holdsLabels(x); }),
         "the maps of a ZipMap can only be an output; export the model without ZipMap");
  if (entry.domain == kMlDomain && entry.takes == Takes::Anything)
    return entry.import(n);

  bool measures = opType == "Shape" || opType == "Size";
  bool fits = opType == "Concat" ? llvm::all_of(n.inputs, isLabeled)
                                 : (measures || onlyMovesLabels(opType)) &&
                                       llvm::none_of(n.inputs.drop_front(), isLabeled);
  expect(fits, "it computes on strings, which is not supported; they can only be labels that reach "
               "an output");
  Strings labels;
  SmallVector<Value> inputs(n.inputs);
  for (Value &input : llvm::make_filter_range(inputs, isLabeled)) {
    auto earlier = int64_t(labels.size());
    labels.append(labelsOf(input));
    input = earlier == 0 ? numbersBehind(input) : Expr(n, numbersBehind(input)) + earlier;
  }
  Node onIndices(n.importer, n.scope, n.proto, n.schema, n.opset, inputs);
  Results results = entry.import(onIndices);
  for (Value &result : results)
    if (result && !measures)
      result = withLabels(n, result, labels);
  return results;
}

Results importZipMap(Node &n) {
  Classes keys(n, "classlabels_int64s");
  Expr rows = featureRows(n);
  Value matrix =
      n.conform(rows, {rows.shape()[0], keys.size()}, "the input, a column for each key,");
  return labeled(n, matrix, kMapKeysAttr,
                 keys.strings.empty() ? n.builder.getI64ArrayAttr(keys.integers)
                                      : toLabelList(n.builder, keys.strings));
}

} // namespace tinsmith::importer
