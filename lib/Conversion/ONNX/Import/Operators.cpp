// Looks operators up, and lists them for the manual.
#include "Operators.h"

#include "tinsmith/Conversion/ONNX/Import.h"

using namespace mlir;

namespace tinsmith {
namespace importer {
namespace {

/// By domain and name, and then by first opset.
using Table = std::map<std::pair<StringRef, StringRef>, std::map<int64_t, Operator>>;

const Table &table() {
  static const Table all = [] {
    Table table;
    for (auto family :
         {activationOperators, controlOperators, convolutionOperators, elementwiseOperators,
          gatherOperators, generatorOperators, matrixOperators, microsoftOperators,
          normalizationOperators, poolOperators, quantizationOperators, reductionOperators,
          resizeOperators, shapeOperators, sliceOperators})
      for (const Operator &entry : family())
        table[{entry.domain, entry.name}].emplace(entry.firstOpset, entry);
    return table;
  }();
  return all;
}

constexpr StringLiteral kIntroduction = R"(# Operators

<!-- Generated from the importer's table. To update: convert-opt --print-operators > docs/operators.md -->

Tinsmith imports the operators below, up to opset 27, and model-local functions made of them. A model
with any other operator gets one error that lists them all. `tinsmith optimize` passes such operators
through.

Elements may be `float`, `double`, `float16`, `bfloat16`, `bool`, or integers of 8 to 64 bits.

## Shapes

An operand that decides a shape, such as Reshape's `shape` or a reduction's `axes`, must follow from
constants and from the shapes of the inputs. Otherwise `tinsmith.load(..., constants=...)` fixes the
input that it comes from.

The inputs may have free dimensions. What the model needs of them, such as a length of at most 512,
is checked at the start of each run. These need fixed ones, which `--shape` gives:

- an extent whose expression grows past 1,000 characters;
- a ScatterND, along the axes that it indexes;
- a Squeeze without axes, where a free extent is 1;
- a Slice from the end, as in `x[-n:]`, where the free `n` is 0;
- a Resize by a scale that is no multiple of 1/256, or one that antialiases to a size or keeps the
  aspect ratio.

## Where ONNX Runtime differs

Tinsmith follows ONNX's specification and its tests in two places where ONNX Runtime does not:

- Resize with `align_corners` and a scale aligns with `extent * scale` before that is rounded down.
- Before opset 11, OneHot gives `off_value` for a negative index.

## The operators

| operator | from opset | limits |
|---|---|---|
)";

} // namespace

const Operator *findOperator(StringRef domain, StringRef name, int64_t opset) {
  auto versions = table().find({domain, name});
  if (versions == table().end())
    return nullptr;
  auto next = versions->second.upper_bound(opset);
  return next == versions->second.begin() ? nullptr : &std::prev(next)->second;
}

} // namespace importer

std::string operatorReference() {
  std::string page = importer::kIntroduction.str();
  for (const auto &[key, versions] : importer::table()) {
    auto [domain, name] = key;
    StringRef limits = versions.rbegin()->second.limits;
    page += sentence("| ", domain, domain.empty() ? "" : ".", name, " | ", versions.begin()->first,
                     " | ", limits, limits.empty() ? "|\n" : " |\n");
  }
  return page;
}

} // namespace tinsmith
