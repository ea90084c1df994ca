// The arguments and results that a model's inputs and outputs become.
#include "GraphImporter.h"
#include "Labels.h"
#include "NarrowTypes.h"
#include "RunTimeSizes.h"

#include "llvm/Support/SaveAndRestore.h"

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

void checkRank(Node &n, Expr rank, const Form &form, StringRef name) {
  Ints ranks = llvm::filter_to_vector(axisRange(0, form.rank + 1),
                                      [&](int64_t one) { return form.mayHaveRank(one); });
  llvm::SaveAndRestore title(n.importer.nodeTitle, sentence("input '", name, "'"));
  checkAll(n, rank.equals(n.integers(ranks)).asIndex().sum(0) > 0,
           sentence("its rank must be one of ", ranks));
}

} // namespace

void GraphImporter::importInputs(func::FuncOp main, Scope &scope) {
  Node n(*this, scope, onnx::NodeProto::default_instance(), nullptr, 0, {});
  for (const Signature::Input &input : signature.inputs) {
    const auto &[name, type, form] = input;
    bool isOpen = form.kind == Form::Kind::OpenRank;
    SmallVector<Type> types{type, tensorType({}, builder.getI64Type())};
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
      argumentOwners.push_back(&input);
    }
    if (isOpen)
      checkRank(n, {n, parts.back()}, form, name);
    scope.values[name] = !type || isOpen ? fromParts(n, parts, form)
                         : form.element && isNarrow(form.element)
                             ? fromLowBits(n, parts.front(), form.element)
                             : parts.front();
  }
}

void GraphImporter::importOutputs(func::FuncOp main, ArrayRef<StringRef> outputs,
                                  const Results &values, Scope &scope) {
  Node n(*this, scope, onnx::NodeProto::default_instance(), nullptr, 0, {});
  Values results;
  auto add = [&](const Twine &name, Value part, Type element) {
    (void)main.insertResult(results.size(), part.getType(), attributesOf(builder, name, element));
    results.push_back(part);
  };
  SmallVector<std::pair<std::string, Value>> ranks;
  for (auto [name, value] : llvm::zip_equal(outputs, values)) {
    expect(bool(value), "an output of the model has no name");
    if (isLabeled(value)) {
      NamedAttrList attributes(attributesOf(builder, name, {}));
      attributes.push_back(labelingOf(value));
      (void)main.insertResult(results.size(), numbersBehind(value).getType(),
                              attributes.getDictionary(builder.getContext()));
      results.push_back(numbersBehind(value));
      continue;
    }
    Form form = isStandIn(value) ? formOf(value) : Form();
    Values parts = !isStandIn(value)                 ? Values{value}
                   : form.kind == Form::Kind::Tensor ? Values{toLowBits(n, value)}
                                                     : partsOf(n, value, form);
    if (form.kind == Form::Kind::OpenRank)
      ranks.emplace_back((name + form.suffixes().back()).str(), parts.pop_back_val());
    for (auto [suffix, part] : llvm::zip(form.suffixes(), parts))
      add(name + suffix, part, form.element);
  }
  // These go last, so that each tensor has the position that it has in the model.
  for (const auto &[name, rank] : ranks)
    add(name, rank, {});
  func::ReturnOp::create(builder, location, results);
}

} // namespace tinsmith::importer
