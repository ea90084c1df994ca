// Compares a variant's triple and features with the processor and the operating system.
#include "Processor.h"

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

/// The registers of CPUID's answers that hold features.
enum Word : uint8_t { Leaf1Ecx, Leaf7Ebx, Leaf7Ecx, Leaf7Sub1Eax, Extended1Ecx, WordCount };
/// The bits of XCR0 that say that the operating system saves these registers.
enum SavedState : uint8_t { Always = 0, Ymm = 0x06, Zmm = 0xe6 };

struct Feature {
  char name[12];
  Word word;
  SavedState state;
  uint32_t mask;
};

constexpr Feature knownFeatures[] = {
    {"sse3", Leaf1Ecx, Always, bit_SSE3},
    {"ssse3", Leaf1Ecx, Always, bit_SSSE3},
    {"sse4.1", Leaf1Ecx, Always, bit_SSE4_1},
    {"sse4.2", Leaf1Ecx, Always, bit_SSE4_2},
    {"popcnt", Leaf1Ecx, Always, bit_POPCNT},
    {"movbe", Leaf1Ecx, Always, bit_MOVBE},
    {"lzcnt", Extended1Ecx, Always, bit_LZCNT},
    {"bmi", Leaf7Ebx, Always, bit_BMI},
    {"bmi2", Leaf7Ebx, Always, bit_BMI2},
    {"avx", Leaf1Ecx, Ymm, bit_AVX},
    {"fma", Leaf1Ecx, Ymm, bit_FMA},
    {"f16c", Leaf1Ecx, Ymm, bit_F16C},
    {"avx2", Leaf7Ebx, Ymm, bit_AVX2},
    {"avxvnni", Leaf7Sub1Eax, Ymm, bit_AVXVNNI},
    {"avx512f", Leaf7Ebx, Zmm, bit_AVX512F},
    {"avx512vl", Leaf7Ebx, Zmm, bit_AVX512VL},
    {"avx512bw", Leaf7Ebx, Zmm, bit_AVX512BW},
    {"avx512dq", Leaf7Ebx, Zmm, bit_AVX512DQ},
    {"avx512cd", Leaf7Ebx, Zmm, bit_AVX512CD},
    {"avx512vbmi", Leaf7Ecx, Zmm, bit_AVX512VBMI},
    {"avx512vnni", Leaf7Ecx, Zmm, bit_AVX512VNNI},
    {"avx512bf16", Leaf7Sub1Eax, Zmm, bit_AVX512BF16},
};

uint64_t detectFeatures() {
  unsigned words[WordCount] = {};
  unsigned unused = 0, lastSubleaf = 0, savedState = 0;
  __get_cpuid(1, &unused, &unused, &words[Leaf1Ecx], &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[Extended1Ecx], &unused);
  __get_cpuid_count(7, 0, &lastSubleaf, &words[Leaf7Ebx], &words[Leaf7Ecx], &unused);
  if (lastSubleaf >= 1)
    __get_cpuid_count(7, 1, &words[Leaf7Sub1Eax], &unused, &unused, &unused);
  if (words[Leaf1Ecx] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(savedState), "=d"(unused) : "c"(0));

  uint64_t present = 0;
  for (const Feature &feature : knownFeatures)
    if ((words[feature.word] & feature.mask) && (savedState & feature.state) == feature.state)
      present |= uint64_t{1} << (&feature - knownFeatures);
  return present;
}

#else

struct Feature {
  char name[12];
  /// In the system's AT_HWCAP.
  uint64_t mask;
};

#if defined(__aarch64__)
constexpr char architecture[] = "aarch64";
constexpr Feature knownFeatures[] = {
    {"neon", HWCAP_ASIMD}, {"dotprod", HWCAP_ASIMDDP}, {"fullfp16", HWCAP_FPHP | HWCAP_ASIMDHP}};
#elif defined(__riscv) && __riscv_xlen == 64
constexpr char architecture[] = "riscv64";
constexpr Feature extension(char letter) { return {{letter}, uint64_t{1} << (letter - 'a')}; }
constexpr Feature knownFeatures[] = {extension('m'), extension('f'), extension('d'), extension('c'),
                                     extension('v')};
#else
#error "The runtime has no table of features for this architecture."
#endif

uint64_t detectFeatures() {
  uint64_t present = 0;
  for (const Feature &feature : knownFeatures)
    if ((getauxval(AT_HWCAP) & feature.mask) == feature.mask)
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
