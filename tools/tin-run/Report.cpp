// Summaries of outputs, times and profiles.
#include "Report.h"

#include "DenseOutput.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>

namespace tinsmith::run {
namespace {

template <typename T>
T load(const tin_tensor *tensor, size_t index) {
  return static_cast<const T *>(tin_tensor_data(tensor))[index];
}

/// Decodes a 16-bit IEEE-style number.
double widen(uint16_t bits, int fractionBits) {
  int topExponent = 0x7fff >> fractionBits;
  int exponent = (bits & 0x7fff) >> fractionBits;
  int fraction = bits & ((1 << fractionBits) - 1);
  double magnitude = fraction ? NAN : INFINITY;
  if (exponent != topExponent)
    magnitude = std::ldexp(fraction + (exponent ? 1 << fractionBits : 0),
                           std::max(exponent, 1) - topExponent / 2 - fractionBits);
  return bits & 0x8000 ? -magnitude : magnitude;
}

/// A long double holds every 64-bit integer exactly.
long double element(const tin_tensor *tensor, size_t index) {
  switch (tin_tensor_type(tensor)) {
  case TIN_TYPE_FLOAT32:
    return load<float>(tensor, index);
  case TIN_TYPE_FLOAT64:
    return load<double>(tensor, index);
  case TIN_TYPE_FLOAT16:
    return widen(load<uint16_t>(tensor, index), 10);
  case TIN_TYPE_BFLOAT16:
    return widen(load<uint16_t>(tensor, index), 7);
  case TIN_TYPE_INT8:
    return load<int8_t>(tensor, index);
  case TIN_TYPE_INT16:
    return load<int16_t>(tensor, index);
  case TIN_TYPE_INT32:
    return load<int32_t>(tensor, index);
  case TIN_TYPE_INT64:
    return load<int64_t>(tensor, index);
  case TIN_TYPE_UINT16:
    return load<uint16_t>(tensor, index);
  case TIN_TYPE_UINT32:
    return load<uint32_t>(tensor, index);
  case TIN_TYPE_UINT64:
    return load<uint64_t>(tensor, index);
  default:
    return load<uint8_t>(tensor, index);
  }
}

void printNumber(const char *prefix, long double value) {
  bool whole = value == std::trunc(value) && std::fabs(value) < 0x1p64L;
  printf(whole ? "%s%.0Lf" : "%s%Lg", prefix, value);
}

void printElements(const tin_tensor *tensor) {
  constexpr size_t shown = 6;
  size_t count = tin_tensor_bytes(tensor) * 8 / tin_type_bits(tin_tensor_type(tensor));
  for (size_t index = 0; index < std::min(count, shown); ++index)
    printNumber(index ? ", " : " = ", element(tensor, index));
  if (count <= shown)
    return;
  long double least = NAN, most = NAN;
  size_t notNumbers = 0;
  for (size_t index = 0; index < count; ++index) {
    long double value = element(tensor, index);
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    notNumbers += std::isnan(value);
  }
  printNumber(", ... (min ", least);
  printNumber(", max ", most);
  if (notNumbers > 0)
    printf(", %zu NaN", notNumbers);
  printf(")");
}

} // namespace

void printOutputs(const tin_session *session) {
  const tin_entry *entry = tin_session_entry(session);
  for (size_t index = 0; index < tin_entry_output_count(entry); ++index) {
    DenseOutput dense(session, index);
    const tin_tensor *tensor = dense.get();
    printf("%s: %s[", tin_tensor_info_name(tin_entry_output(entry, index)),
           tin_type_name(tin_tensor_type(tensor)));
    for (size_t axis = 0; axis < tin_tensor_rank(tensor); ++axis)
      printf("%s%" PRId64, axis ? ", " : "", tin_tensor_shape(tensor)[axis]);
    printf("]");
    printElements(tensor);
    printf("\n");
  }
}

void printDevices(const tin_device_list *list) {
  for (size_t index = 0; index < tin_device_list_count(list); ++index) {
    const tin_device *device = tin_device_list_get(list, index);
    printf("%zu: %s; %s, %" PRIu64 " MiB", index, tin_device_name(device), tin_device_kind(device),
           tin_device_memory_bytes(device) >> 20);
    for (size_t feature = 0; feature < tin_device_feature_count(device); ++feature)
      printf("%s%s", feature ? ", " : "; ", tin_device_feature(device, feature));
    printf("\n");
  }
}

void printSetUp(const tin_model *model, double setUpMilliseconds, double firstRunMilliseconds) {
  if (const tin_device *device = tin_model_device(model)) {
    const tin_variant *variant = tin_model_selected_variant(model);
    printf("device: %s", tin_device_name(device));
    for (size_t index = 0; index < tin_variant_device_feature_count(variant); ++index)
      printf("%s%s", index ? ", " : ", using ", tin_variant_device_feature(variant, index));
    printf("\n");
  }
  printf("set-up: %.3f ms, first run: %.3f ms\n", setUpMilliseconds, firstRunMilliseconds);
}

void printTimes(const tin_session *session, std::vector<double> milliseconds) {
  std::sort(milliseconds.begin(), milliseconds.end());
  printf("runs: %zu, threads: %zu, median: %.3f ms, fastest: %.3f ms\n", milliseconds.size(),
         tin_session_thread_count(session), milliseconds[milliseconds.size() / 2],
         milliseconds.front());
}

void printProfile(const tin_session *session, size_t runs) {
  const tin_entry *entry = tin_session_entry(session);
  double total = 0;
  for (size_t index = 0; index < tin_entry_kernel_count(entry); ++index)
    total += tin_session_profile(session, index)->nanoseconds;
  printf("%10s %6s %9s  %-24s %s\n", "ms", "share", "GFLOP/s", "kernel", "nodes");
  for (size_t index = 0; index < tin_entry_kernel_count(entry); ++index) {
    const tin_kernel *kernel = tin_entry_kernel(entry, index);
    const tin_kernel_profile &profile = *tin_session_profile(session, index);
    double nanoseconds = profile.nanoseconds;
    printf("%10.4f %5.1f%% %9.1f  %-24s", nanoseconds / 1e6 / runs,
           100 * nanoseconds / std::max(total, 1.0),
           profile.operations / std::max(nanoseconds, 1.0), tin_kernel_name(kernel));
    for (size_t node = 0; node < tin_kernel_node_count(kernel); ++node)
      printf("%s%s", node ? ", " : " ", tin_kernel_node(kernel, node));
    printf("\n");
  }
}

} // namespace tinsmith::run
