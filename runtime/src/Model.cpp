// Loads a model, and opens its device.
#include "Model.h"

#include "Options.h"
#include "Verification.h"
#include "tinsmith/abi.h"

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

tin_status acquireBytes(tin_model &model, ArtifactBytes &source) {
  if (source.path) {
    if (tin_status status = model.file.mapFile(source.path))
      return status;
    source.data = model.file.data();
    source.size = model.file.size();
  } else if (reinterpret_cast<uintptr_t>(source.data) % TIN_ABI_ALIGNMENT != 0) {
    if (!model.alignedCopy.reserve(model.allocator, source.size, "an aligned copy of the model"))
      return TIN_ERROR_OUT_OF_MEMORY;
    memcpy(model.alignedCopy.data(), source.data, source.size);
    source.data = model.alignedCopy.data();
  }
  model.bytes = source.data;
  return TIN_OK;
}

tin_status initialize(tin_model &model, ArtifactBytes source, const tin_model_options &options) {
  if (tin_status status = acquireBytes(model, source))
    return status;
  if (tin_status status = verifyArtifact(source, options.check_weights))
    return status;
  if (options.pipeline_cache && *options.pipeline_cache) {
    size_t bytes = strlen(options.pipeline_cache) + 1;
    if (!model.pipelineCache.reserve(model.allocator, bytes, "the model"))
      return TIN_ERROR_OUT_OF_MEMORY;
    memcpy(model.pipelineCache.data(), options.pipeline_cache, bytes);
  }
  return model.select(options);
}

tin_status load(const ArtifactBytes &source, const tin_model_options *given, tin_model **result) {
  *result = nullptr;
  if (!source.path && !source.data)
    return Failure(TIN_ERROR_INVALID_ARGUMENT) << "the model's path or data is null";
  tin_model_options options;
  if (tin_status status = readOptions(given, options))
    return status;
  auto *model =
      create<tin_model>(options.allocator ? *options.allocator : defaultAllocator, "the model");
  if (!model)
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = initialize(*model, source, options)) {
    destroy(model);
    return status;
  }
  *result = model;
  return TIN_OK;
}

} // namespace

tin_status tin_model::openDevice() const {
  Lock lock(contextMutex);
  if (context)
    return context->device.checkAlive();
  context.reset(
      create<vulkan::Context>(allocator, "the model", devices->api, *device, bytes, *variant));
  if (!context)
    return TIN_ERROR_OUT_OF_MEMORY;
  tin_status status = context->open(reinterpret_cast<const char *>(pipelineCache.data()));
  if (status != TIN_OK)
    context.reset();
  return status;
}

tin_status tin_model_load(const char *path, const tin_model_options *options, tin_model **model) {
  return load({nullptr, 0, path}, options, model);
}

tin_status tin_model_load_memory(const void *data, size_t bytes, const tin_model_options *options,
                                 tin_model **model) {
  return load({static_cast<const unsigned char *>(data), bytes, nullptr}, options, model);
}

void tin_model_destroy(tin_model *model) { destroy(model); }
