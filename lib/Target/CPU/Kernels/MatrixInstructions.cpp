// The instructions of matrix units, whose accumulators are no vector registers: AMX and SME2.
#include "MatrixInstructions.h"

#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace tinsmith::cpu {
namespace {

using Unit = MatrixInstruction::Unit;

/// The tile registers, which a process must ask Linux for.
constexpr StringLiteral kAmxTiles = "amx-tile";

// The cycles follow from the peak rates of Sapphire Rapids and of Apple's M4.
// clang-format off
constexpr MatrixInstruction kMatrixTable[] = {
  // name       unit       feature     twin         cycles  vector cycles
  {"tdpbf16ps", Unit::Amx, "amx-bf16", "vdpbf16ps", 1,      16},
  {"tdpbusd",   Unit::Amx, "amx-int8", "vpdpbusd",  1,      8},
  {"fmopa",     Unit::Sme, "sme2",     "fmla",      1,      16},
  {"usmopa",    Unit::Sme, "sme2",     "sdot",      2,      8},
};
// clang-format on

Target::Family familyWith(Unit unit) {
  return unit == Unit::Amx ? Target::Family::X86 : Target::Family::AArch64;
}

/// A system must enable a unit. Linux says whether it has, and Apple's always have.
bool systemSupports(const Target &target, Unit unit) {
  llvm::Triple triple(target.triple);
  return triple.isOSLinux() || (unit == Unit::Sme && triple.isOSDarwin());
}

} // namespace

ArrayRef<MatrixInstruction> allMatrixInstructions() { return kMatrixTable; }

const MatrixInstruction *matrixInstructionNamed(StringRef name) {
  const auto *found =
      llvm::find_if(kMatrixTable, [&](const MatrixInstruction &x) { return x.name == name; });
  return found == std::end(kMatrixTable) ? nullptr : found;
}

bool MatrixInstruction::existsOn(const Target &target) const {
  // A row of a tile is one vector of AVX-512.
  constexpr int64_t kAmxRowBytes = 64;
  return target.has(feature) && twin().existsOn(target) &&
         (unit != Unit::Amx || (target.has(kAmxTiles) && target.vectorBytes == kAmxRowBytes));
}

bool MatrixInstruction::canCompute(const Gemm &gemm) const {
  return gemm.canTake(twin()) && gemm.lhsStride == 1 && gemm.problem.depth.isConstant();
}

bool isMatrixFeature(StringRef feature, Target::Family family) {
  return llvm::any_of(kMatrixTable, [&](const MatrixInstruction &x) {
    return familyWith(x.unit) == family &&
           (feature == x.feature || (x.unit == Unit::Amx && feature == kAmxTiles));
  });
}

void addMatrixFeatures(Target &target, function_ref<bool(StringRef)> has) {
  bool usesAmx = false;
  for (const MatrixInstruction &x : kMatrixTable) {
    bool isWanted = x.twin().lhs != NumberKind::BF16 || target.precision == Precision::BF16;
    if (isWanted && has(x.feature) && systemSupports(target, x.unit) && !target.has(x.feature)) {
      target.features.push_back(x.feature.str());
      usesAmx |= x.unit == Unit::Amx;
    }
  }
  // It comes last, so that the runtime asks for it only where it has found all else.
  if (usesAmx)
    target.features.push_back(kAmxTiles.str());
}

Target withoutMatrixUnit(Target target) {
  llvm::erase_if(target.features, [&](StringRef x) { return isMatrixFeature(x, target.family); });
  return target;
}

Runs Runs::of(const Gemm &gemm, const MatrixInstruction &instruction) {
  int64_t perStep = instruction.twin().k;
  Runs runs{gemm.problem.taps, *gemm.problem.depth.constant(), 0};
  if (gemm.hasAdjacentTaps && runs.elements % perStep == 0)
    runs.elements *= *std::exchange(runs.taps.back(), 1).constant();
  runs.steps = llvm::divideCeil(runs.elements, perStep);
  return runs;
}

} // namespace tinsmith::cpu
