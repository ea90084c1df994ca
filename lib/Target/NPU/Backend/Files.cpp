// Reads .tflite and .tosa files, to describe them or to run them in a session.
#include "tinsmith/Target/NPU/Files.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;

namespace tinsmith::npu {

llvm::Expected<FileDescription> describeFile(StringRef bytes, StringRef name,
                                             MLIRContext &context) {
  try {
    FileDescription file = (isTosa(bytes) ? describeTosa : describeTflite)(bytes, context);
    for (const auto &port : llvm::concat<PortDescription>(file.inputs, file.outputs))
      expect(port.encoding.element && llvm::all_of(port.shape, [](int64_t x) { return x >= 0; }),
             "the tensor '", port.name, "' has a type or a shape that Tinsmith does not write");
    return file;
  } catch (const Refusal &refusal) {
    return llvm::createStringError((name.empty() ? "" : name + ": ") + refusal.what());
  }
}

llvm::Error wrapFile(StringRef bytes, StringRef name, ModuleOp module) {
  FileDescription file;
  if (llvm::Error error = describeFile(bytes, name, *module.getContext()).moveInto(file))
    return error;
  auto typeOf = [](const PortDescription &port) -> Type {
    return RankedTensorType::get(port.shape, port.encoding.element);
  };
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  Location location = builder.getUnknownLoc();
  auto function =
      func::FuncOp::create(builder, location, "main",
                           builder.getFunctionType(llvm::map_to_vector(file.inputs, typeOf),
                                                   llvm::map_to_vector(file.outputs, typeOf)));
  for (auto [index, port] : llvm::enumerate(file.inputs))
    function.setArgAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(port.name));
  for (auto [index, port] : llvm::enumerate(file.outputs))
    function.setResultAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(port.name));

  builder.setInsertionPointToStart(function.addEntryBlock());
  tin::Array program({int64_t(bytes.size())}, builder.getIntegerType(8, false));
  llvm::copy(bytes, program.mutableValues<char>().begin());
  auto subgraph = tin::SubgraphOp::create(builder, location, function.getResultTypes(),
                                          tin::GraphBuilder(builder, location).constant(program),
                                          function.getArguments(), file.format, file.format, 0);
  func::ReturnOp::create(builder, location, subgraph.getOutputs());
  return llvm::Error::success();
}

} // namespace tinsmith::npu
