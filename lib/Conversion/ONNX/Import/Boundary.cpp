// The arguments and results that a model's inputs and outputs become.
#include "GraphImporter.h"
#include "NarrowTypes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

DictionaryAttr attributesOf(Builder &builder, const Twine &name, Type element) {
  NamedAttrList attributes;
  attributes.set(TinDialect::kNameAttr, builder.getStringAttr(name));
  if (element && isNarrow(element))
    attributes.set(TinDialect::kNarrowTypeAttr, builder.getI64IntegerAttr(onnxTypeOf(element)));
  return attributes.getDictionary(builder.getContext());
}

} // namespace

void GraphImporter::importInputs(func::FuncOp main, Scope &scope) {
  Node n(*this, scope, onnx::NodeProto::default_instance(), nullptr, 0, {});
  for (const auto &[name, type, form] : signature.inputs) {
    SmallVector<Type> types{type};
    if (!type)
      types = {tensorType(signature.freshSymbol(sentence(name, "_elements")), form.element),
               tensorType({signature.freshSymbol(sentence(name, "_length")), Packed::kMostAxes},
                          builder.getI64Type()),
               tensorType({}, builder.getI1Type())};
    Values parts;
    for (auto [suffix, partType] : llvm::zip(form.suffixes(), types)) {
      (void)main.insertArgument(main.getNumArguments(), partType,
                                attributesOf(builder, name + suffix, form.element), location);
      parts.push_back(main.getArguments().back());
      argumentOwners.push_back(name);
    }
    scope.values[name] = !type ? fromParts(n, parts, form)
                         : form.element && isNarrow(form.element)
                             ? fromLowBits(n, parts.front(), form.element)
                             : parts.front();
  }
}

void GraphImporter::importOutputs(func::FuncOp main, ArrayRef<StringRef> outputs,
                                  const Results &values, Scope &scope) {
  Node n(*this, scope, onnx::NodeProto::default_instance(), nullptr, 0, {});
  Values results;
  for (auto [name, value] : llvm::zip_equal(outputs, values)) {
    expect(bool(value), "an output of the model has no name");
    Form form = isStandIn(value) ? formOf(value) : Form();
    Values parts = !isStandIn(value)                 ? Values{value}
                   : form.kind == Form::Kind::Tensor ? Values{toLowBits(n, value)}
                                                     : partsOf(n, value, form);
    for (auto [suffix, part] : llvm::zip_equal(form.suffixes(), parts)) {
      (void)main.insertResult(results.size(), part.getType(),
                              attributesOf(builder, name + suffix, form.element));
      results.push_back(part);
    }
  }
  func::ReturnOp::create(builder, location, results);
}

} // namespace tinsmith::importer
