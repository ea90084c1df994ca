// Compares a variant's triple and features with the processor and the operating system.
#include "Processor.h"

#include "tinsmith/abi.h"

namespace tinsmith::runtime {

/// A triple is ARCHITECTURE-VENDOR-SYSTEM, and may go on. The code imports nothing, so the vendor
/// and the C library make no difference.
static bool isHostTriple(const char *triple) {
  size_t length = strlen(platform::architectureName);
  return strncmp(triple, platform::architectureName, length) == 0 && triple[length] == '-' &&
         strstr(triple + length, platform::systemName);
}

bool Processor::has(const char *feature) const {
  return features & platform::featureNamed(feature);
}

bool Processor::canRun(const format::Variant &variant) const {
  if (variant.abi_version() > TIN_ABI_VERSION || !isHostTriple(variant.triple()->c_str()))
    return false;
  for (const flatbuffers::String *feature : *variant.features())
    if (!has(feature->c_str()))
      return false;
  return true;
}

void Processor::explain(const format::Variant &variant, Failure &failure) const {
  failure << "its code for " << variant.cpu()->c_str() << " needs";
  if (variant.abi_version() > TIN_ABI_VERSION) {
    failure << " a newer runtime (ABI version " << variant.abi_version() << ")";
  } else if (!isHostTriple(variant.triple()->c_str())) {
    failure << " " << variant.triple()->c_str() << ", not " << platform::architectureName << "-"
            << platform::systemName;
  } else {
    const char *separator = " ";
    for (const flatbuffers::String *feature : *variant.features()) {
      if (has(feature->c_str()))
        continue;
      failure << separator << feature->c_str();
      separator = ", ";
    }
  }
}

} // namespace tinsmith::runtime
