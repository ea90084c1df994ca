// Compares a variant's triple and features with the processor and the operating system.
#include "Processor.h"

#include "ProcessorFeatures.h"
#include "tinsmith/abi.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace tinsmith::runtime {
namespace {

#if defined(__x86_64__)

constexpr char architecture[] = "x86_64";

using namespace format::x86;
constexpr const auto &knownFeatures = format::x86::features;

uint64_t detectFeatures() {
  unsigned words[WordCount] = {};
  unsigned unused = 0, lastSubleaf = 0, savedState = 0;
  __get_cpuid(1, &unused, &unused, &words[Leaf1Ecx], &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[Extended1Ecx], &unused);
  __get_cpuid_count(7, 0, &lastSubleaf, &words[Leaf7Ebx], &words[Leaf7Ecx], &unused);
  if (lastSubleaf >= 1)
    __get_cpuid_count(7, 1, &words[Leaf7Sub1Eax], &unused, &unused, &unused);
  if (words[Leaf1Ecx] & osxsave)
    __asm__ volatile("xgetbv" : "=a"(savedState), "=d"(unused) : "c"(0));

  uint64_t present = 0;
  for (const Feature &feature : knownFeatures)
    if ((words[feature.word] & feature.mask) && (savedState & feature.state) == feature.state)
      present |= uint64_t{1} << (&feature - knownFeatures);
  return present;
}

#else

using Feature = format::Capability;

#if defined(__aarch64__)
constexpr char architecture[] = "aarch64";
constexpr const auto &knownFeatures = format::aarch64Features;
#elif defined(__riscv) && __riscv_xlen == 64
constexpr char architecture[] = "riscv64";
constexpr const auto &knownFeatures = format::riscvFeatures;
#else
#error "The runtime has no table of features for this architecture."
#endif

uint64_t detectFeatures() {
  uint64_t present = 0;
  for (const Feature &feature : knownFeatures)
    if ((getauxval(feature.word) & feature.mask) == feature.mask)
      present |= uint64_t{1} << (&feature - knownFeatures);
  return present;
}

#endif

/// 0 for an unknown name.
uint64_t featureBit(const char *name) {
  for (const Feature &feature : knownFeatures)
    if (strcmp(feature.name, name) == 0)
      return uint64_t{1} << (&feature - knownFeatures);
  return 0;
}

/// The code imports nothing, so the vendor and the C library in a triple make no difference.
bool isHostTriple(const char *triple) {
  size_t length = strlen(architecture);
  return strncmp(triple, architecture, length) == 0 && triple[length] == '-' &&
         strstr(triple, "-linux");
}

} // namespace

Processor::Processor() : features(detectFeatures()) {}

bool Processor::has(const char *feature) const { return features & featureBit(feature); }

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
    failure << " " << variant.triple()->c_str() << ", not " << architecture << "-linux";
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
