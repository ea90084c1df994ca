// What the code generators know about a processor.
#include "tinsmith/Target/CPU/Target.h"

#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

using namespace llvm;

namespace tinsmith::cpu {
namespace {

/// The features that generated code gains from. The runtime can test each of them.
constexpr StringLiteral kUsefulFeatures[] = {
    "sse3",     "ssse3",    "sse4.1",   "sse4.2",     "popcnt",     "avx",    "avx2",
    "fma",      "f16c",     "bmi",      "bmi2",       "lzcnt",      "movbe",  "avx512f",
    "avx512vl", "avx512bw", "avx512dq", "avx512vbmi", "avx512vnni", "avxvnni"};

struct VectorUnit {
  StringLiteral feature;
  int64_t vectorBytes, registers, level1Bytes, level2Bytes;
};

/// Best first. The cache sizes are those of the smaller server processors that have each unit.
constexpr VectorUnit kVectorUnits[] = {{"avx512vl", 64, 32, 32 << 10, 1024 << 10},
                                       {"avx", 32, 16, 32 << 10, 512 << 10},
                                       {"sse4.2", 16, 16, 32 << 10, 256 << 10}};

void initializeBackEnd() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
}

StringMap<bool> featuresOf(StringRef cpu) {
  SmallVector<StringRef> names;
  X86::getFeaturesForCPU(cpu, names);
  StringMap<bool> features;
  for (StringRef name : names) {
    features[name] = true;
    X86::updateImpliedFeatures(name, true, features);
  }
  return features;
}

} // namespace

Expected<Target> Target::lookUp(StringRef tripleName, StringRef cpu, Precision precision) {
  Triple triple(Triple::normalize(tripleName.empty() ? sys::getProcessTriple() : tripleName.str()));
  if (triple.getArch() != Triple::x86_64 || !triple.isOSLinux() || triple.isX32())
    return createStringError("cannot compile for the triple '" + triple.str() +
                             "'; the CPU target supports x86_64-linux-gnu");
  bool isNative = cpu == "native";
  if (!isNative && X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None)
    return createStringError("'" + cpu +
                             "' is not an x86-64 processor; use native, x86-64-v2, x86-64-v3, "
                             "x86-64-v4 or one of LLVM's names, such as znver3");
  initializeBackEnd();

  Target target{triple.str(), (isNative ? sys::getHostCPUName() : cpu).str()};
  StringMap<bool> available = isNative ? sys::getHostCPUFeatures() : featuresOf(cpu);
  for (StringRef feature : kUsefulFeatures)
    if (available.lookup(feature))
      target.features.push_back(feature.str());
  if (precision == Precision::BF16 && available.lookup("avx512bf16"))
    target.features.emplace_back("avx512bf16");
  if (target.has(precision == Precision::BF16 ? "avx512bf16" : "f16c"))
    target.precision = precision;
  for (const VectorUnit &unit : kVectorUnits)
    if (available.lookup(unit.feature)) {
      target.vectorBytes = unit.vectorBytes;
      target.vectorRegisters = unit.registers;
      target.level1Bytes = unit.level1Bytes;
      target.level2Bytes = unit.level2Bytes;
      return target;
    }
  return createStringError("the processor '" + cpu + "' lacks SSE4.2; use x86-64-v2 or newer");
}

bool Target::has(StringRef feature) const { return is_contained(features, feature); }

Target Target::withTilesOf(const Target &other) const {
  Target mixed = other;
  mixed.triple = triple;
  mixed.cpu = cpu;
  mixed.features = features;
  mixed.precision =
      precision == Precision::BF16 && other.vectorBytes != vectorBytes ? Precision::F32 : precision;
  return mixed;
}

} // namespace tinsmith::cpu
