// An x86 processor reports its own features, under any system.
#if defined(__x86_64__)

#include "Platform/FeatureTable.h"
#include "ProcessorFeatures.h"

#include <cpuid.h>

namespace tinsmith::runtime::platform {

const char architectureName[] = "x86_64";

Features detectFeatures() {
  using namespace format::x86;
  unsigned words[WordCount] = {};
  unsigned unused = 0, lastSubleaf = 0, savedState = 0;
  __get_cpuid(1, &unused, &unused, &words[Leaf1Ecx], &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[Extended1Ecx], &unused);
  __get_cpuid_count(7, 0, &lastSubleaf, &words[Leaf7Ebx], &words[Leaf7Ecx], &words[Leaf7Edx]);
  if (lastSubleaf >= 1)
    __get_cpuid_count(7, 1, &words[Leaf7Sub1Eax], &unused, &unused, &unused);
  if (words[Leaf1Ecx] & osxsave)
    __asm__ volatile("xgetbv" : "=a"(savedState), "=d"(unused) : "c"(0));
  return featuresWhere(features, [&](const Feature &feature) {
    return (words[feature.word] & feature.mask) && (savedState & feature.state) == feature.state;
  });
}

Features featureNamed(const char *name) { return featureIn(format::x86::features, name); }

} // namespace tinsmith::runtime::platform

#endif
