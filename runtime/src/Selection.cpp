// Picks the variant and the device that a model runs on, or says why there is none.
#include "Model.h"
#include "Processor.h"

using namespace tinsmith;
using namespace tinsmith::runtime;

namespace {

bool isCandidate(const tin_model &model, const format::Variant *variant) {
  return !model.variantWasNamed ||
         strcmp(variant->cpu()->c_str(), model.variant->cpu()->c_str()) == 0;
}

bool isCandidate(const tin_model &model, const tin_device &device) {
  return !model.namedDevice || model.namedDevice == &device;
}

/// The first variant that runs with `device`, or with no device if that is null.
const format::Variant *bestVariant(const tin_model &model, const Processor &processor,
                                   const tin_device *device) {
  for (const format::Variant *variant : *model.header().variants())
    if (isCandidate(model, variant) && processor.canRun(*variant) &&
        (variant->shaders()->size() == 0 ||
         (device && device->canRun(*variant, model.disabledFeatures))))
      return variant;
  return nullptr;
}

/// Of the variants that suit the processor, the last has the most modest needs.
const format::Variant *findForProcessor(const tin_model &model, const Processor &processor,
                                        bool last) {
  const format::Variant *found = nullptr;
  for (const format::Variant *variant : *model.header().variants())
    if (isCandidate(model, variant) && processor.canRun(*variant) && (last || !found))
      found = variant;
  return found;
}

tin_status listDevices(tin_model &model, const char *wanted) {
  model.devices.reset(create<tin_device_list>(model.allocator, "the list of devices"));
  if (!model.devices)
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = model.devices->open())
    return status;
  bool named = wanted && *wanted && model.devices->devices.size() > 0;
  return named ? model.devices->find(wanted, model.namedDevice) : TIN_OK;
}

tin_status refuseDevices(const tin_model &model, const format::Variant &variant) {
  if (model.devices->devices.size() == 0)
    return model.devices->refuseEmpty();
  Failure failure(TIN_ERROR_UNSUPPORTED);
  failure << "no Vulkan device can run the model: ";
  for (const tin_device &device : model.devices->devices) {
    if (isCandidate(model, device)) {
      device.explain(variant, model.disabledFeatures, failure);
      failure << "; ";
    }
  }
  return failure << "use another device, or compile the model with --target cpu";
}

} // namespace

tin_status tin_model::select(const tin_model_options &options) {
  const Tables<format::Variant> &variants = *header().variants();
  size_t described = 0;
  if (options.cpu)
    if (tin_status status =
            findByName(variants, "CPU variant", options.cpu, described, &format::Variant::cpu))
      return status;
  variant = variants[described];
  variantWasNamed = options.cpu != nullptr;
  if (tin_status status = vulkan::parseFeatures(options.disabled_features, disabledFeatures))
    return status;

  Processor processor;
  const format::Variant *chosen = bestVariant(*this, processor, nullptr);
  if (chosen != findForProcessor(*this, processor, false)) {
    if (tin_status status = listDevices(*this, options.device))
      return status;
    for (const tin_device &offered : devices->devices) {
      const format::Variant *best = bestVariant(*this, processor, &offered);
      if (!device && isCandidate(*this, offered) && best && best->shaders()->size() > 0) {
        device = &offered;
        chosen = best;
      }
    }
  }
  if (!chosen)
    return TIN_OK;
  variant = chosen;
  canRun = true;
  return linked ? TIN_OK : code.mapCode(bytes + variant->code()->offset(), variant->code()->size());
}

tin_status tin_model::refuseToRun() const {
  Processor processor;
  if (devices)
    return refuseDevices(*this, *findForProcessor(*this, processor, true));
  Failure failure(TIN_ERROR_UNSUPPORTED);
  failure << "this machine cannot run the model: ";
  const char *explained = nullptr;
  for (const format::Variant *candidate : *header().variants()) {
    // Variants that differ only in their shaders lack the same.
    const char *cpu = candidate->cpu()->c_str();
    bool repeats = candidate->shaders()->size() > 0 && explained && strcmp(explained, cpu) == 0;
    if (isCandidate(*this, candidate) && !repeats) {
      processor.explain(*candidate, failure);
      failure << "; ";
      explained = cpu;
    }
  }
  return failure << "compile it on this machine, or for it with --triple and --cpu";
}
