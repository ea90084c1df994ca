// The dialect's attributes, and the syntax of dimension expressions.
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "tinsmith/Dialect/Tin/IR/TinEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tinsmith/Dialect/Tin/IR/TinAttributes.cpp.inc"

using namespace mlir;

namespace tinsmith::tin {
namespace {

constexpr int kDeepestNesting = 256;

ParseResult parseList(AsmParser &parser, Shape &dims, int depth);

ParseResult parseFactor(AsmParser &parser, Dim &factor, int depth) {
  APInt number;
  OptionalParseResult integer = parser.parseOptionalInteger(number);
  if (integer.has_value()) {
    factor = number.sextOrTrunc(64).getSExtValue();
    return *integer;
  }
  std::string name;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseKeywordOrString(&name))
    return failure();
  if (parser.parseOptionalLParen()) {
    factor = Dim::symbol(name);
    return success();
  }
  if (depth == kDeepestNesting)
    return parser.emitError(start, "an extent may nest only ") << depth << " expressions";
  Shape operands;
  if (parseList(parser, operands, depth + 1) || parser.parseRParen())
    return failure();
  std::optional<Dim::Atom::Kind> kind = Dim::Atom::operationNamed(name);
  if (!kind || operands.size() < 2)
    return parser.emitError(start, "expected floordiv, min, max or broadcast of two expressions");
  factor = Dim::Atom::apply(*kind, operands);
  return success();
}

ParseResult parseSum(AsmParser &parser, Dim &sum, int depth = 0) {
  int64_t sign = succeeded(parser.parseOptionalMinus()) ? -1 : 1;
  while (sign != 0) {
    Dim term = sign;
    do {
      Dim factor;
      if (parseFactor(parser, factor, depth))
        return failure();
      term *= factor;
    } while (succeeded(parser.parseOptionalStar()));
    sum += term;
    sign = succeeded(parser.parseOptionalPlus())    ? 1
           : succeeded(parser.parseOptionalMinus()) ? -1
                                                    : 0;
  }
  return success();
}

ParseResult parseList(AsmParser &parser, Shape &dims, int depth) {
  return parser.parseCommaSeparatedList(
      [&] { return parseSum(parser, dims.emplace_back(), depth); });
}

} // namespace

Attribute DimsAttr::parse(AsmParser &parser, Type) {
  Shape dims;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     [&] { return parseSum(parser, dims.emplace_back()); }))
    return {};
  return get(parser.getContext(), dims);
}

void DimsAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getDims(), printer, [&](const Dim &dim) { printer << dim.str(); });
  printer << '>';
}

void TinDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tinsmith/Dialect/Tin/IR/TinAttributes.cpp.inc"
      >();
}

} // namespace tinsmith::tin
