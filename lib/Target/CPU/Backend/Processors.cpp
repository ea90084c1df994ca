// The options that choose the processors to compile for.
#include "tinsmith/Target/CPU/Backend.h"

using namespace mlir;

namespace tinsmith::cpu {

constexpr Option kTripleOption{.name = "triple",
                               .kind = Option::Kind::Text,
                               .valueName = "TRIPLE",
                               .help = "The platform, by default this machine's."};

constexpr Option kCpuOption{
    .name = "cpu",
    .kind = Option::Kind::List,
    .valueName = "NAME",
    .byDefault = "native",
    .help = "Processors by LLVM's names, such as x86-64-v3,x86-64-v4. Each gets a variant, and the "
            "runtime takes the best that it can run."};

constexpr Option kTilesForOption{
    .name = "tiles-for",
    .kind = Option::Kind::Text,
    .valueName = "NAME",
    .help = "Use this processor's tile sizes, to test them on a machine with narrower vectors."};

std::vector<const Option *> processorOptions() {
  return {&kTripleOption, &kCpuOption, &kTilesForOption};
}

llvm::Expected<std::vector<Target>> lookUpProcessors(const Options &options, StringRef wanted) {
  if (!llvm::is_contained({"f32", "f16", "bf16"}, wanted))
    return llvm::createStringError("unknown precision '" + wanted +
                                   "'; the CPU has f32, f16 and bf16");
  auto precision = wanted == "f32"   ? Precision::F32
                   : wanted == "f16" ? Precision::F16
                                     : Precision::BF16;
  StringRef triple = options.text(kTripleOption);
  std::vector<std::string> names = options.list(kCpuOption);
  if (names.empty())
    names = Options().list(kCpuOption);
  std::vector<Target> targets;
  for (StringRef name : names)
    if (llvm::Error error =
            Target::lookUp(triple, name, precision).moveInto(targets.emplace_back()))
      return std::move(error);
  if (llvm::none_of(targets, [&](const Target &x) {
        return (x.precision == Precision::F32) == (wanted == "f32");
      }))
    return llvm::createStringError("the precision " + wanted + " needs " +
                                   (wanted == "f16" ? "F16C or Arm" : "AVX512-BF16") + ", which '" +
                                   targets.front().cpu +
                                   "' lacks; leave it out, or name another processor with --cpu");
  llvm::stable_sort(targets, [](const Target &a, const Target &b) {
    return std::pair(a.vectorBytes, a.features.size()) >
           std::pair(b.vectorBytes, b.features.size());
  });
  if (options.text(kTilesForOption).empty())
    return targets;
  llvm::Expected<Target> model = Target::lookUp(triple, options.text(kTilesForOption));
  if (!model)
    return model.takeError();
  for (Target &target : targets)
    target = target.withTilesOf(*model);
  return targets;
}

} // namespace tinsmith::cpu
