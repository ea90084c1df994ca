// The accessors of a model's description. Each handle is the address of a table in the header.
#include "Model.h"
#include "Session.h"

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

#define TIN_HANDLE(Handle, Table)                                                                  \
  const Table &table(const Handle *handle) { return *reinterpret_cast<const Table *>(handle); }    \
  const Handle *handle(const Table *table) { return reinterpret_cast<const Handle *>(table); }
TIN_HANDLE(tin_variant, format::Variant)
TIN_HANDLE(tin_entry, format::Entry)
TIN_HANDLE(tin_tensor_info, format::Tensor)
TIN_HANDLE(tin_kernel, format::Kernel)
TIN_HANDLE(tin_subgraph, format::Subgraph)
TIN_HANDLE(tin_custom_node, format::CustomNode)
#undef TIN_HANDLE

template <typename Table>
const Table *at(const Tables<Table> *tables, size_t index) {
  return tables && index < tables->size() ? tables->Get(index) : nullptr;
}

const char *text(const flatbuffers::String *string) { return string ? string->c_str() : nullptr; }

const format::Attribute *findAttribute(const tin_custom_node *node, const char *name) {
  for (const format::Attribute *attribute : *table(node).attributes())
    if (strcmp(attribute->name()->c_str(), name) == 0)
      return attribute;
  return nullptr;
}

template <typename Number>
const Number *numbers(const flatbuffers::Vector<Number> *vector, size_t *count) {
  *count = vector ? vector->size() : 0;
  return vector ? vector->data() : nullptr;
}

} // namespace

uint32_t tin_model_format_version(const tin_model *model) { return model->preamble().version; }
uint64_t tin_model_file_bytes(const tin_model *model) { return model->preamble().fileBytes; }
const char *tin_model_producer(const tin_model *model) { return text(model->header().producer()); }
size_t tin_model_metadata_count(const tin_model *model) {
  return model->header().metadata()->size();
}
const char *tin_model_metadata_key(const tin_model *model, size_t index) {
  const format::Property *property = at(model->header().metadata(), index);
  return property ? text(property->key()) : nullptr;
}
const char *tin_model_metadata_value(const tin_model *model, size_t index) {
  const format::Property *property = at(model->header().metadata(), index);
  return property ? text(property->value()) : nullptr;
}
const char *tin_model_metadata(const tin_model *model, const char *key) {
  for (const format::Property *property : *model->header().metadata())
    if (strcmp(property->key()->c_str(), key) == 0)
      return text(property->value());
  return nullptr;
}

size_t tin_model_variant_count(const tin_model *model) {
  return model->header().variants()->size();
}
const tin_variant *tin_model_variant(const tin_model *model, size_t index) {
  return handle(at(model->header().variants(), index));
}
const tin_variant *tin_model_selected_variant(const tin_model *model) {
  return model->canRun ? handle(model->variant) : nullptr;
}
const tin_device *tin_model_device(const tin_model *model) { return model->device; }
const char *tin_variant_triple(const tin_variant *variant) { return text(table(variant).triple()); }
const char *tin_variant_cpu(const tin_variant *variant) { return text(table(variant).cpu()); }
size_t tin_variant_feature_count(const tin_variant *variant) {
  return table(variant).features()->size();
}
const char *tin_variant_feature(const tin_variant *variant, size_t index) {
  return text(at(table(variant).features(), index));
}
size_t tin_variant_shader_count(const tin_variant *variant) {
  return table(variant).shaders()->size();
}
size_t tin_variant_device_feature_count(const tin_variant *variant) {
  return table(variant).device_features()->size();
}
const char *tin_variant_device_feature(const tin_variant *variant, size_t index) {
  return text(at(table(variant).device_features(), index));
}
uint64_t tin_variant_code_bytes(const tin_variant *variant) {
  return table(variant).code()->size();
}
uint64_t tin_variant_weight_bytes(const tin_variant *variant) {
  return table(variant).weights()->size() - table(variant).source_bytes() +
         table(variant).packed_bytes();
}
uint64_t tin_variant_stored_weight_bytes(const tin_variant *variant) {
  return table(variant).weights()->size();
}

size_t tin_model_entry_count(const tin_model *model) { return model->variant->entries()->size(); }
const tin_entry *tin_model_entry(const tin_model *model, size_t index) {
  return handle(at(model->variant->entries(), index));
}
const tin_entry *tin_session_entry(const tin_session *session) { return handle(session->entry); }
const char *tin_entry_name(const tin_entry *entry) { return text(table(entry).name()); }
size_t tin_entry_input_count(const tin_entry *entry) { return table(entry).inputs()->size(); }
const tin_tensor_info *tin_entry_input(const tin_entry *entry, size_t index) {
  return handle(at(table(entry).inputs(), index));
}
size_t tin_entry_output_count(const tin_entry *entry) { return table(entry).outputs()->size(); }
const tin_tensor_info *tin_entry_output(const tin_entry *entry, size_t index) {
  return handle(at(table(entry).outputs(), index));
}
tin_status tin_entry_find_input(const tin_entry *entry, const char *name, size_t *index) {
  return findByName(*table(entry).inputs(), "input", name, *index);
}
tin_status tin_entry_find_output(const tin_entry *entry, const char *name, size_t *index) {
  return findByName(*table(entry).outputs(), "output", name, *index);
}
size_t tin_entry_state_count(const tin_entry *entry) {
  return table(entry).states() ? table(entry).states()->size() : 0;
}
size_t tin_entry_state_input(const tin_entry *entry, size_t index) {
  const format::State *state = at(table(entry).states(), index);
  return state ? state->input() : 0;
}
size_t tin_entry_state_output(const tin_entry *entry, size_t index) {
  const format::State *state = at(table(entry).states(), index);
  return state ? state->output() : 0;
}
int64_t tin_entry_state_axis(const tin_entry *entry, size_t index) {
  const format::State *state = at(table(entry).states(), index);
  return state ? state->axis() : 0;
}
int64_t tin_entry_state_length_axis(const tin_entry *entry, size_t index) {
  const format::State *state = at(table(entry).states(), index);
  return state ? state->length_axis().value_or(state->axis()) : 0;
}
tin_type tin_entry_state_type(const tin_entry *entry, size_t index) {
  const format::State *state = at(table(entry).states(), index);
  if (!state)
    return 0;
  return state->float16() ? tin_type{TIN_TYPE_FLOAT16}
                          : table(entry).inputs()->Get(state->input())->element_type();
}
size_t tin_entry_kernel_count(const tin_entry *entry) { return table(entry).kernels()->size(); }
const tin_kernel *tin_entry_kernel(const tin_entry *entry, size_t index) {
  return handle(at(table(entry).kernels(), index));
}
int64_t tin_entry_arena_bytes(const tin_entry *entry) { return table(entry).arena_bytes(); }
const char *tin_entry_arena_expression(const tin_entry *entry) {
  return text(table(entry).arena_expression());
}
int64_t tin_entry_peak_live_bytes(const tin_entry *entry) { return table(entry).peak_live_bytes(); }

const char *tin_tensor_info_name(const tin_tensor_info *info) { return text(table(info).name()); }
tin_type tin_tensor_info_type(const tin_tensor_info *info) { return table(info).element_type(); }
size_t tin_tensor_info_rank(const tin_tensor_info *info) { return table(info).shape()->size(); }
int64_t tin_tensor_info_extent(const tin_tensor_info *info, size_t axis) {
  const format::Dimension *dimension = at(table(info).shape(), axis);
  return dimension ? dimension->extent() : 0;
}
const char *tin_tensor_info_expression(const tin_tensor_info *info, size_t axis) {
  const format::Dimension *dimension = at(table(info).shape(), axis);
  return dimension ? text(dimension->expression()) : nullptr;
}
tin_quantization tin_tensor_info_quantization(const tin_tensor_info *info) {
  return {table(info).scale(), table(info).zero_point()};
}
tin_labeling tin_tensor_info_labeling(const tin_tensor_info *info) {
  return tin_tensor_info_label_count(info) > 0 ? table(info).labeling() : TIN_LABELING_NONE;
}
size_t tin_tensor_info_label_count(const tin_tensor_info *info) {
  return table(info).labels() ? table(info).labels()->size() : 0;
}
const char *tin_tensor_info_label(const tin_tensor_info *info, size_t index) {
  return text(at(table(info).labels(), index));
}

const char *tin_kernel_name(const tin_kernel *kernel) { return text(table(kernel).name()); }
const char *tin_kernel_device(const tin_kernel *kernel) { return text(table(kernel).device()); }
const char *tin_kernel_reason(const tin_kernel *kernel) { return text(table(kernel).reason()); }
size_t tin_kernel_node_count(const tin_kernel *kernel) { return table(kernel).nodes()->size(); }
const char *tin_kernel_node(const tin_kernel *kernel, size_t index) {
  return text(at(table(kernel).nodes(), index));
}

const tin_subgraph *tin_kernel_subgraph(const tin_kernel *kernel) {
  return handle(table(kernel).subgraph());
}
const char *tin_subgraph_format(const tin_subgraph *subgraph) {
  return text(table(subgraph).format());
}
size_t tin_subgraph_input_count(const tin_subgraph *subgraph) {
  return table(subgraph).inputs()->size();
}
const tin_tensor_info *tin_subgraph_input(const tin_subgraph *subgraph, size_t index) {
  return handle(at(table(subgraph).inputs(), index));
}
size_t tin_subgraph_output_count(const tin_subgraph *subgraph) {
  return table(subgraph).outputs()->size();
}
const tin_tensor_info *tin_subgraph_output(const tin_subgraph *subgraph, size_t index) {
  return handle(at(table(subgraph).outputs(), index));
}

const tin_custom_node *tin_kernel_custom_node(const tin_kernel *kernel) {
  return handle(table(kernel).custom_node());
}
const char *tin_custom_node_op(const tin_custom_node *node) { return text(table(node).op()); }
bool tin_custom_node_is_in_place(const tin_custom_node *node) { return table(node).in_place(); }
size_t tin_custom_node_attribute_count(const tin_custom_node *node) {
  return table(node).attributes()->size();
}
const char *tin_custom_node_attribute(const tin_custom_node *node, size_t index) {
  const format::Attribute *attribute = at(table(node).attributes(), index);
  return attribute ? text(attribute->name()) : nullptr;
}
const int64_t *tin_custom_node_integers(const tin_custom_node *node, const char *name,
                                        size_t *count) {
  const format::Attribute *attribute = findAttribute(node, name);
  return numbers(attribute ? attribute->integers() : nullptr, count);
}
const float *tin_custom_node_floats(const tin_custom_node *node, const char *name, size_t *count) {
  const format::Attribute *attribute = findAttribute(node, name);
  return numbers(attribute ? attribute->floats() : nullptr, count);
}
const char *tin_custom_node_string(const tin_custom_node *node, const char *name) {
  const format::Attribute *attribute = findAttribute(node, name);
  return attribute ? text(attribute->text()) : nullptr;
}
