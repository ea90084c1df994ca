// The inputs, attributes and values that each operator is known to have.
#include "NodeChecks.h"

#include "tinsmith/Conversion/Refusal.h"

#include "onnx/defs/schema.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using onnx::AttributeProto;

namespace tinsmith::importer {
namespace {

constexpr StringLiteral kRemedy =
    "; export the model without it, or run the operator with a function of your own (--custom-op)";

struct Rule {
  StringRef name;
  AttributeProto::AttributeType type;
  /// The values that are supported, as text. If there are none, all are.
  std::vector<StringRef> values;
  bool isRequired = false;
};

Rule integer(StringRef name, std::vector<StringRef> values = {}) {
  return {name, AttributeProto::INT, std::move(values)};
}
Rule integers(StringRef name, std::vector<StringRef> values = {}) {
  return {name, AttributeProto::INTS, std::move(values)};
}
Rule real(StringRef name, std::vector<StringRef> values = {}) {
  return {name, AttributeProto::FLOAT, std::move(values)};
}
Rule text(StringRef name, std::vector<StringRef> values = {}) {
  return {name, AttributeProto::STRING, std::move(values)};
}
Rule flag(StringRef name) { return integer(name, {"0", "1"}); }
/// For a feature that is not implemented.
Rule off(StringRef name) { return integer(name, {"0"}); }
Rule required(Rule rule) {
  rule.isRequired = true;
  return rule;
}

/// What an operator takes. Its importer must read each input, or refuse it.
struct Prototype {
  int inputs = 0;
  std::vector<Rule> attributes;
  /// Its schema in ONNX Runtime allows any attribute. ONNX has since fixed what it means.
  bool ignoresOthers = false;
};

/// ONNX Runtime's operators. Their names differ, though they are in two domains.
llvm::StringMap<Prototype> makePrototypes() {
  Rule epsilon = real("epsilon"), heads = required(integer("num_heads"));
  std::vector norm{integer("axis"), epsilon, integer("stash_type", {"0", "1", "10", "11", "16"})};
  std::vector quantizer{integer("axis"), integer("block_size")};
  auto withWindow = [](std::vector<Rule> rules) {
    llvm::append_range(rules, std::vector{text("auto_pad"), integers("dilations"), integers("pads"),
                                          integers("strides")});
    return rules;
  };
  std::vector matrix{required(integer("K")), required(integer("N")),
                     required(integer("block_size"))};
  auto ofMatrix = [&](std::vector<Rule> rules) {
    llvm::append_range(rules, matrix);
    return rules;
  };
  return {
      {"Affine", {1, {real("alpha"), real("beta")}}},
      {"Attention",
       {6,
        {heads, off("do_rotary"), real("mask_filter_value"), off("past_present_share_buffer"),
         integers("qkv_hidden_sizes"), integer("rotary_embedding_dim"), real("scale"),
         flag("unidirectional")}}},
      {"BiasGelu", {2}},
      {"CDist", {2, {text("metric", {"euclidean", "sqeuclidean"})}}},
      {"Crop", {1, {required(integers("border")), integers("scale")}}},
      {"DecoderMaskedMultiHeadAttention",
       {11,
        {heads, real("mask_filter_value"), flag("output_qk"), flag("past_present_share_buffer"),
         real("scale")}}},
      {"DequantizeLinear", {3, quantizer}},
      {"DynamicQuantizeLSTM",
       {12,
        {{"activation_alpha", AttributeProto::FLOATS},
         {"activation_beta", AttributeProto::FLOATS},
         {"activations", AttributeProto::STRINGS},
         real("clip"),
         text("direction"),
         integer("hidden_size"),
         flag("input_forget"),
         off("layout")}}},
      {"DynamicQuantizeMatMul", {5}},
      {"DynamicSlice", {4}},
      {"EmbedLayerNormalization", {9, {epsilon, flag("mask_index_type")}}},
      {"ExpandDims", {2}},
      {"FastGelu", {2}},
      {"FusedConv",
       {4, withWindow({text("activation", {"Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
                                           "Sigmoid", "Tanh"}),
                       {"activation_params", AttributeProto::FLOATS},
                       integer("group"),
                       integers("kernel_shape")})}},
      {"FusedGemm",
       {3,
        {text("activation",
              {"Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh",
               "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}),
         real("activation_alpha"), real("activation_beta"), real("activation_gamma"), real("alpha"),
         real("beta"), flag("transA"), flag("transB")}}},
      {"FusedMatMul",
       {2,
        {real("alpha"), flag("transA"), flag("transB"), flag("transBatchA"), flag("transBatchB")}}},
      {"GatherBlockQuantized",
       {4,
        {integer("bits"), integer("block_size"), integer("gather_axis"),
         integer("quantize_axis")}}},
      {"GatherND", {2}},
      {"Gelu", {1}},
      {"GridSample", {2, {flag("align_corners"), text("mode"), text("padding_mode")}}},
      {"GroupQueryAttention",
       {16,
        {heads, required(integer("kv_num_heads")), flag("causal"), flag("do_rotary"),
         text("k_quant_type", {"NONE"}), off("kv_cache_bit_width"), integer("local_window_size"),
         real("qk_norm_epsilon"), integer("qk_output", {"0", "1", "2"}), flag("rotary_interleaved"),
         real("scale"), off("sliding_window_cache"), integer("smooth_softmax", {"-1", "0", "1"}),
         real("softcap"), text("v_quant_type", {"NONE"})}}},
      {"ImageScaler", {1, {{"bias", AttributeProto::FLOATS}, real("scale")}}},
      {"LayerNormalization", {3, norm, /*ignoresOthers=*/true}},
      {"MatMulBnb4",
       {3, ofMatrix({required(flag("quant_type")), flag("training_mode"), flag("transB")})}},
      {"MatMulInteger16", {2}},
      {"MatMulIntegerToFloat", {7}},
      // An accuracy level only permits less precision.
      {"MatMulNBits",
       {6, ofMatrix({integer("accuracy_level", {"0", "1", "2", "3", "4"}), integer("bits")})}},
      {"MeanVarianceNormalization", {1, {flag("across_channels"), flag("normalize_variance")}}},
      {"MultiHeadAttention",
       {10, {heads, real("mask_filter_value"), real("scale"), flag("unidirectional")}}},
      {"NhwcMaxPool",
       {1,
        withWindow({required(integers("kernel_shape")), flag("ceil_mode"), off("storage_order")})}},
      {"ParametricSoftplus", {1, {required(real("alpha")), required(real("beta"))}}},
      {"QAttention",
       {9,
        {heads, off("do_rotary"), real("mask_filter_value"), off("past_present_share_buffer"),
         real("scale"), flag("unidirectional")}}},
      {"QEmbedLayerNormalization", {18, {epsilon, flag("mask_index_type")}}},
      {"QGemm", {9, {real("alpha"), flag("transA"), flag("transB")}}},
      {"QLinearAdd", {8}},
      {"QLinearAveragePool",
       {5, withWindow({required(integers("kernel_shape")), flag("ceil_mode"), flag("channels_last"),
                       flag("count_include_pad")})}},
      {"QLinearConcat", {INT_MAX, {required(integer("axis"))}}},
      {"QLinearConv",
       {9, withWindow({flag("channels_last"), integer("group"), integers("kernel_shape")})}},
      {"QLinearGlobalAveragePool", {5, {flag("channels_last")}}},
      {"QLinearLeakyRelu", {5, {real("alpha")}}},
      {"QLinearMul", {8}},
      {"QLinearReduceMean", {5, {integers("axes"), flag("keepdims")}}},
      {"QLinearSigmoid", {5}},
      {"QLinearSoftmax", {5, {required(integer("opset")), integer("axis")}}},
      {"QLinearWhere", {9}},
      {"QuantizeLinear", {3, quantizer}},
      {"QuickGelu", {1, {real("alpha")}}},
      {"Range", {3}},
      {"RotaryEmbedding",
       {4,
        {flag("interleaved"), off("is_packed_batching"), integer("num_heads"),
         integer("rotary_embedding_dim"), real("scale", {"1"})}}},
      {"Scale", {1, {real("scale")}}},
      {"ScaledTanh", {1, {required(real("alpha")), required(real("beta"))}}},
      {"SimplifiedLayerNormalization", {2, norm}},
      {"SkipLayerNormalization", {5, {epsilon}}},
      {"SkipSimplifiedLayerNormalization", {4, {epsilon}}},
      {"ThresholdedRelu", {1, {real("alpha")}}},
      {"TransposeMatMul", {2, {real("alpha"), flag("transA"), flag("transB")}}},
      {"Trilu", {2, {flag("upper")}}},
  };
}

/// ONNX's schemas give these only in prose. A name means the same in each operator that has it.
/// Importers check the other strings where they read them, but ONNX's function bodies do not.
std::vector<Rule> makeStandardValues() {
  std::vector rules{integer("qk_matmul_output_mode", {"0", "1", "2", "3"}),
                    integer("softmax_precision", {"1", "10", "11", "16"}),
                    text("activation", {"none", "silu", "swish"}),
                    text("update_rule", {"linear", "gated", "delta", "gated_delta"})};
  for (StringRef name : {"directions", "scan_input_directions", "scan_output_directions"})
    rules.push_back(integers(name, {"0", "1"}));
  // Runtimes disagree on whether another number is true.
  for (StringRef name : llvm::split(
           "align_corners allowzero antialias ceil_mode center_point_box count_include_pad "
           "detect_negative detect_positive exclude_outside exclusive fmod input_forget "
           "interleaved inverse is_causal keepdims largest layout new_axis noop_with_empty_axes "
           "onesided periodic reverse saturate select_last_index sorted spatial storage_order "
           "training_mode upper",
           " "))
    rules.push_back(flag(name));
  return rules;
}

SmallVector<std::string> valuesOf(const AttributeProto &attribute) {
  switch (attribute.type()) {
  case AttributeProto::INT:
    return {std::to_string(attribute.i())};
  case AttributeProto::FLOAT:
    return {sentence(llvm::format("%.9g", double(attribute.f())))};
  case AttributeProto::STRING:
    return {attribute.s()};
  default:
    return llvm::map_to_vector(attribute.ints(), [](int64_t x) { return std::to_string(x); });
  }
}

void checkValues(const AttributeProto &attribute, const Rule &rule) {
  expect(attribute.type() == rule.type, "the attribute '", rule.name, "' must have the type ",
         AttributeProto::AttributeType_Name(rule.type), ", but has ",
         AttributeProto::AttributeType_Name(attribute.type()));
  if (rule.values.empty())
    return;
  for (StringRef value : valuesOf(attribute))
    expect(llvm::is_contained(rule.values, value), rule.name, "=", value,
           " is not supported, only ", llvm::join(rule.values, " or "), kRemedy);
}

const Rule *findRule(ArrayRef<Rule> rules, StringRef name) {
  const Rule *found = llvm::find_if(rules, [&](const Rule &rule) { return rule.name == name; });
  return found == rules.end() ? nullptr : found;
}

void checkPrototype(const onnx::NodeProto &node, const Prototype &prototype) {
  for (int i = prototype.inputs; i < node.input_size(); ++i)
    expect(node.input(i).empty(), "input ", i, " ('", node.input(i), "') is not supported",
           kRemedy);
  llvm::StringSet<> seen;
  for (const AttributeProto &attribute : node.attribute()) {
    StringRef name = attribute.name();
    expect(seen.insert(name).second, "the attribute '", name, "' is given twice");
    // ONNX leaves these names to tools, for notes that do not change a result.
    if (name.starts_with("__"))
      continue;
    const Rule *rule = findRule(prototype.attributes, name);
    if (!rule && prototype.ignoresOthers)
      continue;
    expect(rule, "the attribute '", name, "' is not supported", kRemedy);
    checkValues(attribute, *rule);
  }
  for (const Rule &rule : prototype.attributes)
    expect(!rule.isRequired || seen.contains(rule.name), "the attribute '", rule.name,
           "' is missing");
}

Prototype prototypeOf(const onnx::OpSchema &schema) {
  Prototype prototype{schema.max_input()};
  for (const auto &[name, attribute] : schema.attributes())
    prototype.attributes.push_back({name, attribute.type, {}, attribute.required});
  return prototype;
}

} // namespace

void checkNode(const onnx::NodeProto &node, const onnx::OpSchema *schema) {
  static const llvm::StringMap<Prototype> prototypes = makePrototypes();
  static const std::vector<Rule> standardValues = makeStandardValues();
  if (!schema)
    return checkPrototype(node, prototypes.lookup(node.op_type()));
  // Verify refuses whatever is deprecated, though models still carry it.
  if (schema->Deprecated())
    checkPrototype(node, prototypeOf(*schema));
  else
    schema->Verify(node);
  for (const AttributeProto &attribute : node.attribute())
    if (const Rule *rule = findRule(standardValues, attribute.name()))
      checkValues(attribute, *rule);
}

} // namespace tinsmith::importer
