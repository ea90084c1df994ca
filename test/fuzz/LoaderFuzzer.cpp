// Any bytes are either refused, or loaded as a model whose description can be read. No code runs.
#include "ArtifactFormat.h"
#include "tinsmith/runtime.h"

#include <cstdlib>
#include <cstring>
#include <string>

namespace {

using tinsmith::format::Preamble;

/// Gets a changed header past the checksum, which would otherwise hide the checks behind it.
void reseal(std::string &file) {
  Preamble preamble;
  if (file.size() < sizeof preamble)
    return;
  std::memcpy(&preamble, file.data(), sizeof preamble);
  if (preamble.headerBytes <= file.size() - sizeof preamble)
    preamble.headerChecksum = headerChecksum(preamble, file.data() + sizeof preamble);
  std::memcpy(file.data(), &preamble, sizeof preamble);
}

/// Reads each text to its end, for the sanitizers to see.
struct Reader {
  void read(const char *text) { all += text ? text : ""; }

  void read(const tin_tensor_info *tensor) {
    read(tin_tensor_info_name(tensor));
    read(tin_type_name(tin_tensor_info_type(tensor)));
    all += std::to_string(tin_tensor_info_quantization(tensor).scale);
    each(tensor, tin_tensor_info_rank, tin_tensor_info_expression);
  }

  void read(const tin_kernel *kernel) {
    for (auto text : {tin_kernel_name, tin_kernel_device, tin_kernel_reason})
      read(text(kernel));
    each(kernel, tin_kernel_node_count, tin_kernel_node);
    if (const tin_subgraph *subgraph = tin_kernel_subgraph(kernel)) {
      read(tin_subgraph_format(subgraph));
      each(subgraph, tin_subgraph_input_count, tin_subgraph_input);
      each(subgraph, tin_subgraph_output_count, tin_subgraph_output);
    }
    if (const tin_custom_node *node = tin_kernel_custom_node(kernel)) {
      read(tin_custom_node_op(node));
      for (size_t i = 0; i < tin_custom_node_attribute_count(node); ++i)
        read(tin_custom_node_string(node, tin_custom_node_attribute(node, i)));
    }
  }

  void read(const tin_entry *entry) {
    read(tin_entry_name(entry));
    read(tin_entry_arena_expression(entry));
    each(entry, tin_entry_input_count, tin_entry_input);
    each(entry, tin_entry_output_count, tin_entry_output);
    each(entry, tin_entry_kernel_count, tin_entry_kernel);
    for (size_t i = 0; i < tin_entry_state_count(entry); ++i) {
      read(tin_entry_input(entry, tin_entry_state_input(entry, i)));
      read(tin_entry_output(entry, tin_entry_state_output(entry, i)));
    }
  }

  void read(const tin_variant *variant) {
    read(tin_variant_triple(variant));
    read(tin_variant_cpu(variant));
    each(variant, tin_variant_feature_count, tin_variant_feature);
    each(variant, tin_variant_device_feature_count, tin_variant_device_feature);
  }

  void each(const auto *owner, auto count, auto item) {
    for (size_t i = 0; i < count(owner); ++i)
      read(item(owner, i));
  }

  std::string all;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A driver would only get shaders that passed their checksums, and is slow to start.
  setenv("VK_ICD_FILENAMES", "/dev/null", 1);
  std::string file(data, size);
  reseal(file);
  tin_model_options options;
  tin_model_options_init(&options);
  options.check_weights = true;
  tin_model *model = nullptr;
  if (tin_model_load_memory(file.data(), file.size(), &options, &model) != TIN_OK)
    return 0;
  Reader reader;
  reader.read(tin_model_producer(model));
  reader.each(model, tin_model_metadata_count, tin_model_metadata_key);
  reader.each(model, tin_model_metadata_count, tin_model_metadata_value);
  reader.each(model, tin_model_variant_count, tin_model_variant);
  reader.each(model, tin_model_entry_count, tin_model_entry);

  tin_session_options sessionOptions;
  tin_session_options_init(&sessionOptions);
  sessionOptions.threads = 1;
  tin_session *session = nullptr;
  tin_session_create(model, &sessionOptions, &session);
  tin_session_destroy(session);
  tin_model_destroy(model);
  return 0;
}
