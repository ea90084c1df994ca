// Reads .tflite and .tosa files, to describe them or to run them in a session.
#include "tinsmith/Target/NPU/Files.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Target/NPU/Rounding.h"

using namespace mlir;

namespace tinsmith::npu {

llvm::Expected<FileDescription> describeFile(StringRef bytes, StringRef name,
                                             MLIRContext &context) {
  try {
    FileDescription file = (isTosa(bytes)  ? describeTosa
                            : isQdq(bytes) ? describeQdq
                                           : describeTflite)(bytes, context);
    for (const auto &port : llvm::concat<PortDescription>(file.inputs, file.outputs))
      expect(port.encoding.element && llvm::all_of(port.shape, [](int64_t x) { return x >= 0; }),
             "the tensor '", port.name, "' has a type or a shape that Tinsmith does not write");
    return file;
  } catch (const Refusal &refusal) {
    return llvm::createStringError((name.empty() ? "" : name + ": ") + refusal.what());
  }
}

/// The counts themselves, which are the last outputs, are left out.
static SmallVector<Value> cutToCounts(tin::GraphBuilder &graph, SmallVector<Value> outputs,
                                      const PortRoles &roles) {
  std::map<int64_t, tin::Dim> sizes;
  for (auto [output, axis, count] : roles.counts) {
    auto [size, isNew] =
        sizes.try_emplace(count, tin::Dim::symbol("count" + std::to_string(sizes.size())));
    if (isNew) {
      tin::Expr given = tin::Expr(graph, outputs[count]).asIndex();
      tin::MeasureOp::create(graph.builder, graph.location, given, tin::Shape{size->second});
    }
    tin::RequireOp::create(graph.builder, graph.location, tin::Relation::AtMost,
                           tin::Shape{size->second, tin::shapeOf(outputs[output])[axis]},
                           "the file counts {0} rows of {1}");
    outputs[output] = graph.sliceAxis(outputs[output], axis, 0, size->second);
  }
  if (!sizes.empty())
    outputs.truncate(sizes.begin()->first);
  return outputs;
}

/// A driver of the runtime takes only fixed shapes, so Python's gets other files as a custom op.
static ValueRange callFile(tin::GraphBuilder &graph, StringRef bytes, const FileDescription &file,
                           ValueRange inputs, TypeRange results) {
  OpBuilder &builder = graph.builder;
  if (!file.roles.extents.empty())
    return tin::CustomOp::create(builder, graph.location, results, inputs, kDynamicFileOp,
                                 builder.getDictionaryAttr({}))
        .getOutputs();
  tin::Array program({int64_t(bytes.size())}, builder.getIntegerType(8, false));
  llvm::copy(bytes, program.mutableValues<char>().begin());
  return tin::SubgraphOp::create(builder, graph.location, results, graph.constant(program), inputs,
                                 file.format, file.format, 0)
      .getOutputs();
}

llvm::Error wrapFile(StringRef bytes, StringRef name, ModuleOp module) {
  FileDescription file;
  if (llvm::Error error = describeFile(bytes, name, *module.getContext()).moveInto(file))
    return error;
  SmallVector<Type> types;
  for (const auto &port : llvm::concat<PortDescription>(file.inputs, file.outputs))
    types.push_back(tin::tensorType(file.shapeOf(types.size()), port.encoding.element));
  TypeRange inputTypes = ArrayRef(types).take_front(file.inputs.size());
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  Location location = builder.getUnknownLoc();
  auto function =
      func::FuncOp::create(builder, location, "main", builder.getFunctionType(inputTypes, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());
  tin::GraphBuilder graph(builder, location);
  // A state starts as zeros, so a session keeps it as the real numbers.
  SmallVector<Value> inputs(function.getArguments());
  for (auto [input, output] : file.roles.states) {
    function.setArgAttr(input, tin::TinDialect::kStateAttr, builder.getI64IntegerAttr(output));
    if (Encoding encoding = file.inputs[input].encoding; encoding.isQuantized()) {
      inputs[input].setType(tin::tensorType(file.shapeOf(input), builder.getF32Type()));
      inputs[input] = quantizeTo(graph, inputs[input], encoding);
    }
  }
  SmallVector<Value> outputs =
      callFile(graph, bytes, file, inputs, ArrayRef(types).drop_front(inputTypes.size()));
  for (auto [input, output] : file.roles.states)
    if (Encoding encoding = file.outputs[output].encoding; encoding.isQuantized())
      outputs[output] = dequantizeFrom(graph, outputs[output], encoding, builder.getF32Type());
  outputs = cutToCounts(graph, outputs, file.roles);
  func::ReturnOp::create(builder, location, outputs);
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), ValueRange(outputs).getTypes()));
  for (auto [index, port] : llvm::enumerate(file.inputs))
    function.setArgAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(port.name));
  for (size_t index : llvm::seq(outputs.size()))
    function.setResultAttr(index, tin::TinDialect::kNameAttr,
                           builder.getStringAttr(file.outputs[index].name));
  return llvm::Error::success();
}

} // namespace tinsmith::npu
