// From generated MLIR to SPIR-V.
#include "Lowering.h"

#include "Expansion.h"

#include "tinsmith/Target/Vulkan/Compile.h"

#include "mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h"
#include "mlir/Conversion/MathToSPIRV/MathToSPIRV.h"
#include "mlir/Conversion/UBToSPIRV/UBToSPIRV.h"
#include "mlir/Conversion/VectorToSPIRV/VectorToSPIRV.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/SPIRV/Serialization.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using spirv::Capability;
using spirv::Extension;

namespace tinsmith::vulkan {
namespace {

struct Requirement {
  /// Up to any colon.
  StringLiteral feature;
  Capability capability;
  std::optional<Extension> extension;
};

constexpr Requirement kRequirements[] = {
    {"float16", Capability::Float16},
    {"float64", Capability::Float64},
    {"int8", Capability::Int8},
    {"int16", Capability::Int16},
    {"int64", Capability::Int64},
    {"storage8", Capability::StorageBuffer8BitAccess, Extension::SPV_KHR_8bit_storage},
    {"storage16", Capability::StorageBuffer16BitAccess},
    {"subgroups", Capability::GroupNonUniformArithmetic},
    {"integer_dot_product", Capability::DotProduct, Extension::SPV_KHR_integer_dot_product},
    {"integer_dot_product", Capability::DotProductInput4x8BitPacked},
    {"float_controls", Capability::SignedZeroInfNanPreserve, Extension::SPV_KHR_float_controls},
    {"float16_controls", Capability::DenormPreserve},
    {"float16_controls", Capability::RoundingModeRTE},
    {"cooperative_matrix", Capability::CooperativeMatrixKHR, Extension::SPV_KHR_cooperative_matrix},
    {"cooperative_matrix", Capability::VulkanMemoryModel, Extension::SPV_KHR_vulkan_memory_model}};

spirv::VerCapExtAttr requiring(MLIRContext *context, function_ref<bool(StringRef)> isUsed) {
  SmallVector<Capability> capabilities{Capability::Shader};
  SmallVector<Extension> extensions;
  for (const Requirement &requirement : kRequirements)
    if (isUsed(requirement.feature)) {
      capabilities.push_back(requirement.capability);
      if (requirement.extension)
        extensions.push_back(*requirement.extension);
    }
  return spirv::VerCapExtAttr::get(spirv::Version::V_1_3, capabilities, extensions, context);
}

void noteTypes(ShaderCode &shader) {
  shader.module->walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      auto pointer = dyn_cast<spirv::PointerType>(type);
      Type element = getElementTypeOrSelf(pointer ? pointer.getPointeeType() : type);
      unsigned width = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 32;
      if (width == 1 || width == 32)
        continue;
      shader.typeFeatures.insert((element.isInteger() ? "int" : "float") + std::to_string(width));
      if (pointer && pointer.getStorageClass() == spirv::StorageClass::StorageBuffer && width < 32)
        shader.typeFeatures.insert("storage" + std::to_string(width));
    }
  });
}

/// Makes the device's own f16 behave as IEEE 754 says.
void requireHalfControls(ShaderCode &shader, spirv::FuncOp function) {
  using Mode = spirv::ExecutionMode;
  shader.features.insert("float16_controls");
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), shader.module->getBody());
  for (Mode mode : {Mode::DenormPreserve, Mode::RoundingModeRTE, Mode::SignedZeroInfNanPreserve})
    spirv::ExecutionModeOp::create(b, function, mode, {16});
  // Some devices have one rounding mode for all widths.
  spirv::ExecutionModeOp::create(b, function, Mode::RoundingModeRTE, {32});
}

/// Upstream's conversion sets a loop's results only at the end of a round, so a loop that makes no
/// round would leave them undefined.
void initializeResults(spirv::LoopOp loop) {
  OpBuilder builder(loop);
  auto initial = loop.getEntryBlock()->getTerminator()->getOperands().drop_front();
  for (spirv::StoreOp store : loop.getContinueBlock()->getOps<spirv::StoreOp>())
    if (auto result = store.getPtr().getDefiningOp<spirv::VariableOp>();
        result && !loop->isAncestor(result)) {
      spirv::StoreOp::create(builder, loop.getLoc(), store.getPtr(), initial.front());
      initial = initial.drop_front();
    }
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, math::MathDialect, scf::SCFDialect, spirv::SPIRVDialect,
                  ub::UBDialect, vector::VectorDialect>();
}

std::string missingFunction(spirv::ModuleOp module) {
  std::string name;
  module.walk([&](Operation *op) {
    if (name.empty() && isa<math::MathDialect>(op->getDialect()) &&
        getElementTypeOrSelf(op->getResult(0)).isF64() &&
        !isa<math::AbsFOp, math::FloorOp, math::CeilOp, math::RoundEvenOp, math::SqrtOp>(op))
      name = op->getName().stripDialect();
  });
  return name;
}

Lowering::Lowering(MLIRContext *context)
    : types(spirv::TargetEnvAttr::get(requiring(context, [](StringRef) { return true; }),
                                      spirv::getDefaultResourceLimits(context)),
            {.emulateUnsupportedFloatTypes = false, .emulateLT32BitScalarTypes = false}) {}

LogicalResult Lowering::run(ShaderCode &shader, const Variant &variant) {
  spirv::ModuleOp module = *shader.module;
  MLIRContext *context = module.getContext();
  auto function = *module.getOps<spirv::FuncOp>().begin();
  // Folding removes the casts through 16-bit integers, for which a device would need a feature.
  RewritePatternSet folds(context);
  arith::BitcastOp::getCanonicalizationPatterns(folds, context);
  (void)applyPatternsGreedily(
      function, std::move(folds),
      GreedyRewriteConfig().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
  expandArithmetic(function, variant);
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  forbidContraction(function);

  RewritePatternSet patterns(context);
  ScfToSPIRVContext variables;
  arith::populateArithToSPIRVPatterns(types, patterns);
  populateMathToSPIRVPatterns(types, patterns);
  populateSCFToSPIRVPatterns(types, variables, patterns);
  populateVectorToSPIRVPatterns(types, patterns);
  ub::populateUBToSPIRVConversionPatterns(types, patterns);
  ConversionTarget target(*context);
  // The math patterns come in pairs, one of which is for OpenCL.
  target.addDynamicallyLegalDialect<spirv::SPIRVDialect>(
      [](Operation *op) { return !op->getName().stripDialect().starts_with("CL."); });
  if (failed(applyFullConversion(function, target, std::move(patterns))))
    return failure();
  function.walk(initializeResults);

  noteTypes(shader);
  if (variant.halfControls && shader.typeFeatures.contains("float16"))
    requireHalfControls(shader, function);
  module.setVceTripleAttr(requiring(context, [&](StringRef feature) {
    return llvm::any_of(llvm::concat<const std::string>(shader.features, shader.typeFeatures),
                        [&](StringRef used) { return used.split(':').first == feature; });
  }));
  return verify(module);
}

FailureOr<std::vector<uint32_t>> serialize(spirv::ModuleOp module) {
  SmallVector<uint32_t, 0> words;
  if (failed(spirv::serialize(module, words, {.emitSymbolName = false})))
    return failure();
  return std::vector<uint32_t>(words.begin(), words.end());
}

} // namespace tinsmith::vulkan
