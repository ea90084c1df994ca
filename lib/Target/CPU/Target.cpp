// What the code generators know about a processor.
#include "tinsmith/Target/CPU/Target.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/RISCVTargetParser.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

using namespace llvm;

namespace tinsmith::cpu {
namespace {

using Family = Target::Family;

/// The features that generated code gains from. The runtime can test each of them.
ArrayRef<StringLiteral> usefulFeatures(Family family) {
  static constexpr StringLiteral x86[] = {
      "sse3",     "ssse3",    "sse4.1",   "sse4.2",     "popcnt",     "avx",    "avx2",
      "fma",      "f16c",     "bmi",      "bmi2",       "lzcnt",      "movbe",  "avx512f",
      "avx512vl", "avx512bw", "avx512dq", "avx512vbmi", "avx512vnni", "avxvnni"};
  static constexpr StringLiteral aarch64[] = {"neon", "dotprod"},
                                 riscv[] = {"m", "f", "d", "c", "v"}, cortexM[] = {"dsp", "mve.fp"};
  const ArrayRef<StringLiteral> all[] = {x86, aarch64, riscv, cortexM};
  return all[size_t(family)];
}

struct VectorUnit {
  Family family;
  /// Empty where there is no unit, and a vector is four scalar registers.
  StringLiteral feature;
  int64_t vectorBytes, registers, level1Bytes, level2Bytes;
};

/// Best first. The cache sizes are those of the smaller processors that have each unit.
constexpr VectorUnit kVectorUnits[] = {{Family::X86, "avx512vl", 64, 32, 32 << 10, 1024 << 10},
                                       {Family::X86, "avx", 32, 16, 32 << 10, 512 << 10},
                                       {Family::X86, "sse4.2", 16, 16, 32 << 10, 256 << 10},
                                       {Family::AArch64, "dotprod", 16, 32, 64 << 10, 512 << 10},
                                       {Family::AArch64, "neon", 16, 32, 32 << 10, 512 << 10},
                                       {Family::RiscV, "v", 16, 30, 32 << 10, 512 << 10},
                                       {Family::RiscV, "", 16, 7, 32 << 10, 512 << 10},
                                       {Family::CortexM, "mve.fp", 16, 8, 4 << 10, 64 << 10},
                                       {Family::CortexM, "", 16, 6, 4 << 10, 64 << 10}};

void initializeBackEnds() {
  static std::once_flag once;
  std::call_once(once, [] {
#define INITIALIZE(Name)                                                                           \
  LLVMInitialize##Name##TargetInfo();                                                              \
  LLVMInitialize##Name##Target();                                                                  \
  LLVMInitialize##Name##TargetMC();                                                                \
  LLVMInitialize##Name##AsmPrinter();
    INITIALIZE(X86)
    INITIALIZE(AArch64)
    INITIALIZE(RISCV)
    INITIALIZE(ARM)
#undef INITIALIZE
    // For the CPUID in front of a standalone function.
    LLVMInitializeX86AsmParser();
  });
}

std::optional<Family> familyOf(const Triple &triple) {
  if (triple.getArch() == Triple::x86_64 && !triple.isX32())
    return Family::X86;
  if (triple.getArch() == Triple::aarch64 && triple.getEnvironment() != Triple::GNUILP32)
    return Family::AArch64;
  if (triple.getArch() == Triple::riscv64)
    return Family::RiscV;
  if (triple.getArch() == Triple::thumb &&
      ARM::parseArchProfile(triple.getArchName()) == ARM::ProfileKind::M)
    return Family::CortexM;
  return std::nullopt;
}

struct Naming {
  /// The processor that features are added to, and the most modest one that users can name.
  StringRef base, modest;
  StringLiteral examples;
};

Naming namingOf(Family family, const Triple &triple) {
  switch (family) {
  case Family::X86:
    return {"x86-64", "x86-64-v2",
            "native, x86-64-v2, x86-64-v3, x86-64-v4 or one of LLVM's names, such as znver3"};
  case Family::AArch64:
    return {"generic", "generic", "generic or one of LLVM's names, such as cortex-a76"};
  case Family::RiscV:
    return {"generic-rv64", "rv64gc",
            "rv64gc, rv64gcv or one of LLVM's names, such as spacemit-x60"};
  case Family::CortexM:
    return {"", ARM::getARMCPUForArch(triple), "one of LLVM's names, such as cortex-m4"};
  }
}

/// Empty for a processor that the triple does not have.
StringMap<bool> featuresOf(const Target &target, const Triple &triple) {
  StringMap<bool> features;
  if (target.family == Family::RiscV && is_contained({"rv64gc", "rv64gcv"}, target.cpu))
    return {{"m", true}, {"f", true}, {"d", true}, {"c", true}, {"v", target.cpu.back() == 'v'}};
  if ((target.family == Family::X86 && X86::parseArchX86(target.cpu, true) == X86::CK_None) ||
      (target.family == Family::RiscV && !RISCV::parseCPU(target.cpu, /*IsRV64=*/true)) ||
      (target.family == Family::AArch64 && !AArch64::parseCpu(target.cpu)) ||
      (target.family == Family::CortexM && ARM::parseArchProfile(ARM::getArchName(ARM::parseCPUArch(
                                               target.cpu))) != ARM::ProfileKind::M))
    return features;
  std::string unused;
  std::unique_ptr<MCSubtargetInfo> processor(
      TargetRegistry::lookupTarget(triple, unused)->createMCSubtargetInfo(triple, target.cpu, ""));
  for (const SubtargetFeatureKV &feature : processor->getEnabledProcessorFeatures())
    features[feature.Key] = true;
  // Only the triple says whether a Cortex-M was built with its floating-point unit.
  if (target.family == Family::CortexM && !triple.isHardFloatABI())
    features["mve.fp"] = false;
  return features;
}

void choosePrecision(Target &target, Precision wanted, const StringMap<bool> &available) {
  StringRef needed = wanted == Precision::BF16 ? "avx512bf16" : "fullfp16";
  if (wanted != Precision::F32 && target.family != Family::CortexM && available.lookup(needed)) {
    target.features.push_back(needed.str());
    target.precision = wanted;
  } else if (wanted == Precision::F16 && target.convertsFloat16()) {
    target.precision = Precision::F16Weights;
  }
}

} // namespace

Expected<Target> Target::lookUp(StringRef tripleName, StringRef cpu, Precision precision) {
  Triple host(sys::getProcessTriple());
  Triple triple(Triple::normalize(tripleName.empty() ? host.str() : tripleName.str()));
  std::optional<Family> family = familyOf(triple);
  if (!family ||
      !(triple.isOSBinFormatELF() || triple.isOSBinFormatMachO() || triple.isOSBinFormatCOFF()) ||
      (!triple.isOSBinFormatELF() && family != Family::X86 && family != Family::AArch64))
    return createStringError(
        "cannot compile for the triple '" + triple.str() +
        "'; the CPU target supports x86_64, aarch64, riscv64 and Cortex-M, as in "
        "aarch64-linux-gnu or thumbv7em-none-eabihf");
  initializeBackEnds();

  Naming naming = namingOf(*family, triple);
  bool isNative = cpu == "native" && triple.getArch() == host.getArch();
  Target target{triple.str(), (isNative          ? sys::getHostCPUName()
                               : cpu == "native" ? naming.modest
                                                 : cpu)
                                  .str()};
  target.family = *family;
  target.baseCpu = naming.base.empty() ? target.cpu : naming.base.str();
  target.tuneCpu = target.cpu.starts_with("rv64") ? target.baseCpu : target.cpu;
  StringMap<bool> available = isNative ? sys::getHostCPUFeatures() : featuresOf(target, triple);
  if (available.empty())
    return createStringError("'" + cpu + "' is not a processor for " + triple.getArchName() +
                             "; use " + naming.examples + ", or name its platform with --triple");
  // The system's calling convention needs these.
  if (family == Family::RiscV)
    available["m"] = available["f"] = available["d"] = true;
  for (StringRef feature : usefulFeatures(*family))
    if (available.lookup(feature))
      target.features.push_back(feature.str());
  choosePrecision(target, precision, available);
  for (const VectorUnit &unit : kVectorUnits)
    if (unit.family == family && (unit.feature.empty() || available.lookup(unit.feature))) {
      target.vectorBytes = unit.vectorBytes;
      target.vectorRegisters = unit.registers;
      target.level1Bytes = unit.level1Bytes;
      target.level2Bytes = unit.level2Bytes;
      return target;
    }
  return createStringError("the processor '" + cpu + "' lacks " +
                           (family == Family::X86 ? "SSE4.2" : "NEON") + "; use " + naming.modest +
                           " or newer");
}

bool Target::hasRuntime() const { return family != Family::CortexM && Triple(triple).isOSLinux(); }

bool Target::has(StringRef feature) const { return is_contained(features, feature); }

Target Target::withTilesOf(const Target &other) const {
  Target mixed = other;
  mixed.triple = triple;
  mixed.cpu = cpu;
  mixed.tuneCpu = tuneCpu;
  mixed.features = features;
  mixed.precision =
      precision == Precision::BF16 && other.vectorBytes != vectorBytes ? Precision::F32 : precision;
  return mixed;
}

} // namespace tinsmith::cpu
