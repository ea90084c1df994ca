// Takes the place of Vulkan/ where TINSMITH_VULKAN is off. There is never a device, so a model with
// shaders loads and can be inspected, but gets no session.
#include "Failure.h"
#include "Gpu.h"
#include "State.h"

namespace tinsmith::runtime::vulkan {

static tin_status refuseWithoutVulkan() {
  return Failure(TIN_ERROR_UNSUPPORTED)
         << "this runtime was built without Vulkan; build it with -DTINSMITH_VULKAN=ON, or compile "
            "the model with --target cpu";
}

tin_status parseFeatures(const char *, FeatureSet &) { return TIN_OK; }
tin_status listDevices(tin_model &, const char *) { return TIN_OK; }
tin_status refuseDevices(const tin_model &, const format::Variant &) {
  return refuseWithoutVulkan();
}
void closeDevices(tin_model &) {}
void closeStream(tin_session &) {}

// Without a device, nothing reaches these.
bool canRun(const tin_device &, const format::Variant &, FeatureSet) { return false; }
tin_status openStream(tin_session &) { return refuseWithoutVulkan(); }
tin_status startRun(tin_session &) { return refuseWithoutVulkan(); }
bool owesResults(const Stream &) { return false; }
tin_status reserveArena(Stream &, int64_t, int64_t, int64_t) { return refuseWithoutVulkan(); }
tin_status copy(Stream &, const tin_abi_copy &) { return refuseWithoutVulkan(); }
tin_status dispatch(Stream &, const tin_abi_dispatch &) { return refuseWithoutVulkan(); }
tin_status flush(Stream &) { return refuseWithoutVulkan(); }
const format::Kernel *takeFailedKernel(Stream &) { return nullptr; }

} // namespace tinsmith::runtime::vulkan

tin_status tinsmith::runtime::State::mirror(int64_t) { return vulkan::refuseWithoutVulkan(); }
tin_status tinsmith::runtime::State::moveMirroredRows(bool) {
  return vulkan::refuseWithoutVulkan();
}

// The C API is the same in every build, so that a program links with either.
tin_status tin_device_list_create(const tin_allocator *, tin_device_list **result) {
  *result = nullptr;
  return tinsmith::runtime::vulkan::refuseWithoutVulkan();
}
void tin_device_list_destroy(tin_device_list *) {}
size_t tin_device_list_count(const tin_device_list *) { return 0; }
const tin_device *tin_device_list_get(const tin_device_list *, size_t) { return nullptr; }
const char *tin_device_name(const tin_device *) { return nullptr; }
const char *tin_device_kind(const tin_device *) { return nullptr; }
size_t tin_device_feature_count(const tin_device *) { return 0; }
const char *tin_device_feature(const tin_device *, size_t) { return nullptr; }
uint64_t tin_device_memory_bytes(const tin_device *) { return 0; }
