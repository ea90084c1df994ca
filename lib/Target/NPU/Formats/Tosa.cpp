// Serialises upstream's TOSA dialect as TOSA 1.0.
#include "FlatFile.h"
#include "tosa_generated.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

namespace fb = serial;
using fb::Op;
using Text = Offset<flatbuffers::String>;

std::vector<std::pair<fb::Type, Type>> tosaTypesIn(MLIRContext *context) {
  Builder b(context);
  return {{fb::Type::BOOL, b.getI1Type()},
          {fb::Type::INT8, b.getI8Type()},
          {fb::Type::INT16, b.getI16Type()},
          {fb::Type::INT32, b.getI32Type()},
          {fb::Type::FP32, b.getF32Type()}};
}

fb::Type numberOf(Type element) {
  for (auto [number, type] : tosaTypesIn(element.getContext()))
    if (type == element)
      return number;
  refuse("TOSA has no ", nameOf(element));
}

Op numberOf(Operation *op) {
  for (Op number : fb::EnumValuesOp())
    if (op->getName().stripDialect().equals_insensitive(fb::EnumNameOp(number)))
      return number;
  refuse("cannot serialise ", op->getName());
}

class Writer {
public:
  std::string run(func::FuncOp function) {
    std::vector<Text> inputs, outputs;
    auto name = [&](Value port, StringAttr wanted) {
      return names[port] = file.CreateString(file.claim(wanted.str()));
    };
    StringRef key = tin::TinDialect::kNameAttr;
    for (auto [i, input] : llvm::enumerate(function.getArguments())) {
      inputs.push_back(name(input, function.getArgAttrOfType<StringAttr>(i, key)));
      declare(input);
    }
    for (auto [i, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
      outputs.push_back(name(output, function.getResultAttrOfType<StringAttr>(i, key)));
    for (Operation &op : function.front().without_terminator())
      add(&op);
    std::vector blocks{
        fb::CreateBlockDirect(file, "main", &operators, &tensors, &inputs, &outputs, &shapes)};
    std::vector regions{fb::CreateRegionDirect(file, "main", &blocks)};
    fb::FinishGraphBuffer(
        file, fb::CreateGraphDirect(file, fb::CreateVersion(file, 1, 0, 0, false), &regions));
    return file.bytes();
  }

private:
  auto bytesOf(const Array &data) { return file.aligned(data.bytes(), data.byteSize()); }

  void declare(Value value) {
    if (auto shape = value.getDefiningOp<tosa::ConstShapeOp>()) {
      auto extents = llvm::to_vector(shape.getValues().getValues<int64_t>());
      auto data = file.aligned(extents.data(), extents.size_in_bytes());
      return shapes.push_back(fb::CreateShape(file, names[value], extents.size(), data));
    }
    auto type = cast<ShapedType>(value.getType());
    auto constant = value.getDefiningOp<tosa::ConstOp>();
    auto data = constant ? bytesOf(Array::fromAttribute(constant.getValues())) : 0;
    tensors.push_back(fb::CreateTensor(file, names[value], file.integers(type.getShape()),
                                       numberOf(type.getElementType()), data));
  }

  Offset<void> attributeOf(Operation *op) {
    auto list = [&](StringRef name) {
      return file.integers(cast<DenseI64ArrayAttr>(op->getAttr(name)).asArrayRef());
    };
    auto mode = op->getAttrOfType<tosa::NanPropagationModeAttr>("nan_mode");
    uint32_t nanMode = mode ? uint32_t(mode.getValue()) : 0;
    auto sums = op->getAttrOfType<TypeAttr>("acc_type");
    uint32_t accumulator = sums ? uint32_t(numberOf(sums.getValue())) : 0;
    if (auto axis = op->getAttrOfType<IntegerAttr>("axis"))
      return fb::CreateAxisAttribute(file, int32_t(axis.getInt()), nanMode).Union();
    if (op->hasAttr("kernel")) {
      auto kernel = list("kernel"), stride = list("stride"), pad = list("pad");
      return fb::CreatePoolAttribute(file, kernel, stride, pad, sums ? accumulator : nanMode)
          .Union();
    }
    if (op->hasAttr("dilation")) {
      auto pad = list("pad"), stride = list("stride"), dilation = list("dilation");
      return fb::CreateConvAttribute(file, pad, stride, dilation, false, accumulator).Union();
    }
    if (auto clamp = dyn_cast<tosa::ClampOp>(op)) {
      auto bound = [&](Attribute value) {
        // Readers take eight bytes.
        Array data({8}, getElementTypeOrSelf(clamp.getType()));
        auto real = dyn_cast<FloatAttr>(value);
        data.setFloat(0,
                      real ? real.getValueAsDouble() : double(cast<IntegerAttr>(value).getInt()));
        return file.aligned(data.bytes(), 8);
      };
      auto low = bound(clamp.getMinVal()), high = bound(clamp.getMaxVal());
      return fb::CreateClampAttribute(file, low, high, nanMode).Union();
    }
    if (auto transpose = dyn_cast<tosa::TransposeOp>(op))
      return fb::CreateTransposeAttribute(file, file.CreateVector(transpose.getPerms().vec()))
          .Union();
    if (auto rescale = dyn_cast<tosa::RescaleOp>(op))
      return fb::CreateRescaleAttribute(
                 file, rescale.getScale32(), uint32_t(rescale.getRoundingMode()),
                 rescale.getPerChannel(), rescale.getInputUnsigned(), rescale.getOutputUnsigned())
          .Union();
    auto resize = dyn_cast<tosa::ResizeOp>(op);
    return fb::CreateModeAttribute(file, resize ? uint32_t(resize.getMode()) : nanMode).Union();
  }

  void add(Operation *op) {
    Value result = op->getResult(0);
    if (!names.contains(result)) {
      SmallVector<StringRef> nodes = tin::nodeNames(op->getLoc());
      std::string stem = nodes.empty() ? "" : nodes.back().str() + "/";
      names[result] = file.CreateString(file.claim(stem + op->getName().stripDialect().str()));
    }
    declare(result);
    std::vector<Text> inputs, outputs{names[result]};
    for (Value operand : op->getOperands())
      inputs.push_back(names[operand]);
    Op number = numberOf(op);
    operators.push_back(fb::CreateOperatorDirect(file, number, uint8_t(number), attributeOf(op).o,
                                                 &inputs, &outputs));
  }

  FlatWriter file;
  DenseMap<Value, Text> names;
  std::vector<Offset<fb::Tensor>> tensors;
  std::vector<Offset<fb::Shape>> shapes;
  std::vector<Offset<fb::Operator>> operators;
};

} // namespace

std::string writeTosa(ModuleOp module) {
  return Writer().run(*module.getOps<func::FuncOp>().begin());
}

bool isTosa(StringRef bytes) { return bytes.substr(4).starts_with(fb::GraphIdentifier()); }

FileDescription describeTosa(StringRef bytes, MLIRContext &context) {
  const auto &graph = verifiedRoot<fb::Graph>(bytes, fb::GraphIdentifier());
  const fb::Block *block = elementOf(elementOf(graph.regions(), 0)->blocks(), 0);
  FileDescription file{"tosa"};
  llvm::StringSet<> unsignedNames;
  for (const fb::Operator *op : elementsOf(block->operators())) {
    if (op->op() == Op::CONST || op->op() == Op::CONST_SHAPE)
      continue;
    std::string name = fb::EnumNameOp(op->op());
    file.operators.push_back(name.empty() ? "OP_" + std::to_string(int(op->op())) : name);
    const auto *rescale = reinterpret_cast<const fb::RescaleAttribute *>(op->attribute());
    flatbuffers::Verifier verifier(bytes.bytes_begin(), bytes.size());
    if (op->op() != Op::RESCALE || !rescale || !rescale->Verify(verifier))
      continue;
    if (rescale->input_unsigned())
      unsignedNames.insert(elementOf(op->inputs(), 0)->str());
    if (rescale->output_unsigned())
      unsignedNames.insert(elementOf(op->outputs(), 0)->str());
  }
  auto describe = [&](const flatbuffers::String *name) {
    PortDescription port{name->str()};
    for (const fb::Tensor *tensor : elementsOf(block->tensors())) {
      if (flatbuffers::GetString(tensor->name()) != port.name)
        continue;
      llvm::append_range(port.shape, elementsOf(tensor->shape()));
      for (auto [number, type] : tosaTypesIn(&context))
        if (number == tensor->type())
          port.encoding.element = type;
    }
    if (unsignedNames.contains(port.name))
      port.encoding.element = IntegerType::get(&context, 8, IntegerType::Unsigned);
    return port;
  };
  llvm::append_range(file.inputs, llvm::map_range(elementsOf(block->inputs()), describe));
  llvm::append_range(file.outputs, llvm::map_range(elementsOf(block->outputs()), describe));
  return file;
}

} // namespace tinsmith::npu
