// Moves nodes between opsets: as they are where they mean the same, else through ONNX's converter.
#include "Versions.h"

#include "Contents.h"

#include "tinsmith/Conversion/ONNX/Import.h"
#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Conversion/Refusal.h"

#include "onnx/defs/attr_proto_util.h"
#include "onnx/version_converter/convert.h"

using namespace mlir;

namespace tinsmith::exporter {
namespace {

/// Constants up to this size are shown to the converter, which turns some into attributes.
constexpr int64_t kLongestList = 1024;

/// An opset from which a node that the schemas accept as before means something else.
struct Change {
  StringRef opType;
  int64_t opset;
  /// Whether the converter rewrites it faithfully, going up.
  bool converts;
  /// Where only one value of a string attribute is new.
  StringRef value = "";
};

constexpr Change kChanges[] = {
    {"DFT", 20, true},
    {"Dropout", 10, false},
    {"GridSample", 20, true},
    {"GroupNormalization", 21, false},
    {"Hardmax", 13, false},
    {"LogSoftmax", 13, true},
    {"OneHot", 11, false},
    {"Pad", 19, false, "wrap"},
    {"Resize", 11, false},
    {"Resize", 13, false, "tf_half_pixel_for_nn"},
    {"Resize", 19, false, "half_pixel_symmetric"},
    {"RoiAlign", 16, true},
    {"Scan", 9, false},
    {"ScatterElements", 18, false, "max"},
    {"ScatterElements", 18, false, "min"},
    {"ScatterND", 18, false, "max"},
    {"ScatterND", 18, false, "min"},
    {"Softmax", 13, true},
    {"Split", 18, true},
};

class Move {
public:
  Move(int64_t from, int64_t to) : from(from), to(to) {}

  /// Drops the attributes that the new opset lacks, where they have their default values.
  bool keepsMeaning(onnx::NodeProto &node) const {
    const onnx::OpSchema *before = schemaOf(node, from), *after = schemaOf(node, to);
    if (before == after)
      return true;
    if (!before || !after || crosses(kOldestOpset) || findChange(node))
      return false;
    auto &attributes = *node.mutable_attribute();
    auto isIdle = [&](const onnx::AttributeProto &attribute) {
      auto declared = before->attributes().find(attribute.name());
      if (after->attributes().contains(attribute.name()) || declared == before->attributes().end())
        return false;
      const onnx::AttributeProto &preset = declared->second.default_value;
      if (attribute.name() == "dilations")
        return llvm::all_of(attribute.ints(), [](int64_t dilation) { return dilation == 1; });
      return (preset.has_i() && preset.i() == attribute.i()) ||
             (preset.has_f() && preset.f() == attribute.f()) ||
             (preset.has_s() && preset.s() == attribute.s());
    };
    attributes.erase(llvm::remove_if(attributes, isIdle), attributes.end());
    return isValid(node);
  }

  bool isValid(const onnx::NodeProto &node) const {
    const onnx::OpSchema *schema = schemaOf(node, to);
    try {
      if (schema)
        schema->Verify(node);
      return schema || !schemaOf(node, from);
    } catch (const std::exception &) {
      return false;
    }
  }

  /// Rewrites the nodes of a graph, or refuses them in the name of `what`.
  void apply(onnx::GraphProto &graph, const std::string &what) const {
    onnx::GraphProto copy = graph;
    bool keeps = true, converts = true;
    walk(copy, [&](onnx::NodeProto &node) {
      const Change *change = findChange(node);
      converts &= (!change || (change->converts && to > from)) && !hasNewNegativeAxis(node) &&
                  llvm::all_of(node.attribute(), [](auto &a) { return a.ref_attr_name().empty(); });
      keeps &= keepsMeaning(node) && !hasNewNegativeAxis(node);
    });
    if (keeps)
      graph = std::move(copy);
    else if (!converts || !convert(graph))
      fail(what);
  }

  [[noreturn]] void fail(const std::string &what) const {
    refuse(what, " cannot be moved from opset ", from, " to opset ", to,
           from >= kOldestOpset ? sentence("; keep the model's own with --opset ", from)
                                : "; export the model at a later opset");
  }

private:
  static void walk(onnx::GraphProto &graph, function_ref<void(onnx::NodeProto &)> visit) {
    for (onnx::NodeProto &node : *graph.mutable_node())
      walkNodes(node, visit);
  }

  bool crosses(int64_t opset) const { return (from < opset) != (to < opset); }

  const Change *findChange(const onnx::NodeProto &node) const {
    const Change *found = llvm::find_if(kChanges, [&](const Change &change) {
      auto hasValue = [&](auto &attribute) { return attribute.s() == change.value; };
      return isStandard(node) && node.op_type() == change.opType && crosses(change.opset) &&
             (change.value.empty() || llvm::any_of(node.attribute(), hasValue));
    });
    return found == std::end(kChanges) ? nullptr : found;
  }

  /// Axes count from the end since opset 11.
  bool hasNewNegativeAxis(const onnx::NodeProto &node) const {
    return isStandard(node) && from >= 11 && to < 11 &&
           llvm::any_of(
               node.attribute(),
               [](const onnx::AttributeProto &attribute) {
                 return StringRef(attribute.name()).starts_with("ax") &&
                        (attribute.i() < 0 ||
                         llvm::any_of(attribute.ints(), [](int64_t i) { return i < 0; }));
               });
  }

  bool convert(onnx::GraphProto &graph) const {
    static const onnx::version_conversion::DefaultVersionConverter converter;
    onnx::ModelProto model;
    model.set_ir_version(onnx::IR_VERSION);
    model.add_opset_import()->set_version(from);
    *model.mutable_graph() = graph;
    try {
      model = converter.convert_version(model, onnx::OpSetID(from), onnx::OpSetID(to));
    } catch (const std::exception &) {
      return false;
    }
    graph = std::move(*model.mutable_graph());
    bool valid = true;
    walk(graph, [&](onnx::NodeProto &node) {
      // An Upsample becomes a Resize, whose defaults are not what it did.
      if (isStandard(node) && node.op_type() == "Resize" && crosses(11))
        for (auto [name, value] : {std::pair("coordinate_transformation_mode", "asymmetric"),
                                   std::pair("nearest_mode", "floor")})
          *node.add_attribute() = onnx::MakeAttribute(name, std::string(value));
      valid &= isValid(node);
    });
    return valid;
  }

  int64_t from, to;
};

void describe(onnx::ValueInfoProto &info, const std::string &name, Type type) {
  info.set_name(name);
  if (tin::hasKnownShape(type))
    *info.mutable_type() = toTypeProto(cast<RankedTensorType>(type));
  else if (auto tensor = dyn_cast<TensorType>(type))
    info.mutable_type()->mutable_tensor_type()->set_elem_type(toOnnxType(tensor.getElementType()));
}

} // namespace

onnx::NodeProto parseNode(tin::OpaqueOp op) {
  onnx::NodeProto node;
  auto isGiven = [](const std::string &name) { return !name.empty(); };
  expect(node.ParseFromArray(op.getNode().data(), op.getNode().size()) &&
             operandNames(op, node).size() == op.getInputs().size() &&
             llvm::count_if(node.output(), isGiven) == op.getNumResults(),
         "the tin.opaque does not hold a node with its operands and results");
  return node;
}

std::vector<std::string> operandNames(tin::OpaqueOp op, const onnx::NodeProto &node) {
  std::vector<std::string> names(node.input().begin(), node.input().end());
  std::erase(names, "");
  if (auto captures = op->getAttrOfType<ArrayAttr>(kCapturesAttr))
    for (Attribute name : captures)
      names.push_back(isa<StringAttr>(name) ? cast<StringAttr>(name).str() : "");
  return names;
}

onnx::GraphProto nodeAtOpset(tin::OpaqueOp op, int64_t from, int64_t to) {
  onnx::GraphProto graph;
  const onnx::NodeProto &node = *graph.add_node() = parseNode(op);
  if (from == to)
    return graph;
  llvm::StringMap<Type> elements;
  for (auto [name, operand] : llvm::zip_equal(operandNames(op, node), op.getInputs())) {
    auto tensor = dyn_cast<TensorType>(operand.getType());
    if (!elements.try_emplace(name, tensor ? tensor.getElementType() : Type()).second)
      continue;
    std::optional<tin::Array> array = tin::Array::ofConstant(operand);
    if (!array || array->size() > kLongestList) {
      describe(*graph.add_input(), name, operand.getType());
      continue;
    }
    onnx::TensorProto &list = *graph.add_initializer() = toTensorProto(*array, /*withData=*/true);
    list.set_name(name);
  }
  auto outputs = llvm::make_filter_range(node.output(), [](auto &name) { return !name.empty(); });
  for (auto [name, type] : llvm::zip_equal(outputs, op.getResultTypes()))
    describe(*graph.add_output(), name, type);

  Move move(from, to);
  std::string what = node.op_type();
  // An older definition may lack a type that tin cannot name, such as strings.
  auto isUnnamed = llvm::IsaPred<NoneType>;
  if (to < from && schemaOf(node, to) != schemaOf(node, from) && node.op_type() != "Constant" &&
      (llvm::any_of(op.getOperandTypes(), isUnnamed) ||
       llvm::any_of(op.getResultTypes(), isUnnamed)))
    move.fail(what);
  move.apply(graph, what);
  for (const onnx::NodeProto &moved : graph.node()) {
    auto inputs =
        llvm::map_to_vector(moved.input(), [&](auto &name) { return elements.lookup(name); });
    if (schemaOf(moved, to) && findMisfit(moved, inputs, to))
      move.fail(what);
  }
  return graph;
}

void moveToOpset(onnx::FunctionProto &function, int64_t to) {
  int64_t from = standardOpset(function.opset_import());
  if (from == 0 || from == to)
    return;
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  for (const std::string &name : function.input())
    graph.add_input()->set_name(name);
  for (const std::string &name : function.output())
    graph.add_output()->set_name(name);
  Move move(from, to);
  std::string what = sentence("the function '", function.name(), "'");
  move.apply(graph, what);
  if (graph.initializer_size() > 0)
    move.fail(what);
  *function.mutable_node() = graph.node();
  for (onnx::OperatorSetIdProto &entry : *function.mutable_opset_import())
    if (isStandardDomain(entry.domain()))
      entry.set_version(to);
}

} // namespace tinsmith::exporter
