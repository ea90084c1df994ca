// The npu dialect's generated code, and the text of the ops that need more than a format.
#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static ParseResult parseConstantType(OpAsmParser &parser, ElementsAttr value, Type &type) {
  type = value.getType();
  return succeeded(parser.parseOptionalKeyword("as")) ? parser.parseType(type) : success();
}

static void printConstantType(OpAsmPrinter &printer, Operation *, ElementsAttr value, Type type) {
  if (type != value.getType())
    printer << " as " << type;
}

#include "tinsmith/Target/NPU/IR/NpuDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "tinsmith/Target/NPU/IR/NpuAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "tinsmith/Target/NPU/IR/NpuOps.cpp.inc"

namespace tinsmith::npu::ops {

void NpuDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): upstream's function_ref is a constant.
  addAttributes<FindingAttr>();
  addOperations<
#define GET_OP_LIST
#include "tinsmith/Target/NPU/IR/NpuOps.cpp.inc"
      >();
}

ParseResult GraphOp::parse(OpAsmParser &parser, OperationState &result) {
  StringAttr label, target;
  SmallVector<OpAsmParser::Argument> inputs;
  if (parser.parseSymbolName(label, getLabelAttrName(result.name), result.attributes) ||
      parser.parseArgumentList(inputs, OpAsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseKeyword("for") ||
      parser.parseAttribute(target, getTargetAttrName(result.name), result.attributes) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes))
    return failure();
  return parser.parseRegion(*result.addRegion(), inputs);
}

void GraphOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getLabel());
  printer << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer,
                        [&](BlockArgument input) { printer.printRegionArgument(input); });
  printer << ") for " << getTargetAttr();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(),
                                           {getLabelAttrName(), getTargetAttrName()});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

std::string GraphOp::inputName(size_t index) {
  return getInputs() ? cast<StringAttr>(getInputsAttr()[index]).str()
                     : "input" + std::to_string(index);
}

std::string GraphOp::outputName(size_t index) {
  return getOutputs() ? cast<StringAttr>(getOutputsAttr()[index]).str()
                      : "output" + std::to_string(index);
}

} // namespace tinsmith::npu::ops
