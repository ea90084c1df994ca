// Loads a model and picks the variant to run.
#include "Model.h"

#include "Options.h"
#include "Processor.h"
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

bool isCandidate(const tin_model &model, const format::Variant *variant) {
  return !model.variantWasNamed || variant == model.variant;
}

tin_status selectVariant(tin_model &model, const char *cpu) {
  const Tables<format::Variant> &variants = *model.header().variants();
  size_t described = 0;
  if (cpu)
    if (tin_status status =
            findByName(variants, "CPU variant", cpu, described, &format::Variant::cpu))
      return status;
  model.variant = variants[described];
  model.variantWasNamed = cpu != nullptr;

  Processor processor;
  for (const format::Variant *variant : variants) {
    if (isCandidate(model, variant) && processor.canRun(*variant)) {
      model.variant = variant;
      return model.code.mapCode(model.bytes + variant->code()->offset(), variant->code()->size());
    }
  }
  return TIN_OK;
}

tin_status initialize(tin_model &model, ArtifactBytes source, const tin_model_options &options) {
  if (tin_status status = acquireBytes(model, source))
    return status;
  if (tin_status status = verifyArtifact(source, options.check_weights))
    return status;
  return selectVariant(model, options.cpu);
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

tin_status tin_model::refuseToRun() const {
  Failure failure(TIN_ERROR_UNSUPPORTED);
  failure << "this machine cannot run the model: ";
  Processor processor;
  for (const format::Variant *candidate : *header().variants()) {
    if (isCandidate(*this, candidate)) {
      processor.explain(*candidate, failure);
      failure << "; ";
    }
  }
  return failure << "compile it on this machine, or for it with --cpu";
}

tin_status tin_model_load(const char *path, const tin_model_options *options, tin_model **model) {
  return load({nullptr, 0, path}, options, model);
}

tin_status tin_model_load_memory(const void *data, size_t bytes, const tin_model_options *options,
                                 tin_model **model) {
  return load({static_cast<const unsigned char *>(data), bytes, nullptr}, options, model);
}

void tin_model_destroy(tin_model *model) { destroy(model); }
