// From generated MLIR to SPIR-V.
#include "Lowering.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"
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
using tinsmith::tin::ScalarMath;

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

/// GLSL's power is undefined unless the base is positive.
Value power(ImplicitLocOpBuilder &b, Value x, Value y) {
  ScalarMath m(b, getElementTypeOrSelf(x));
  auto number = [&](double value) { return m.number(value, x); };
  auto isWhole = [&](Value z) { return m.equal(math::FloorOp::create(b, z), z); };
  Value size = m.abs(x), result = spirv::GLPowOp::create(b, size, y);
  Value ofZero = m.select(m.less(y, number(0)), number(INFINITY), number(0));
  result = m.select(m.equal(size, number(0)), ofZero, result);
  result = m.select(m.equal(size, number(1)), size, result);
  Value withSign =
      m.select(isWhole(m.mul(y, number(0.5))), result, arith::NegFOp::create(b, result));
  result = m.select(m.less(x, number(0)), m.select(isWhole(y), withSign, number(NAN)), result);
  return m.select(m.equal(y, number(0)), number(1), result);
}

/// What upstream's conversion lacks, or would make less exact than the CPU's.
Value expand(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (isa<math::PowFOp>(op))
    return power(b, op->getOperand(0), op->getOperand(1));
  if (isa<math::MathDialect>(op->getDialect()) && !isa<math::ExpOp>(op))
    return kernels::approximate(b, op, /*hasNativeExp=*/true);
  if (auto compare = dyn_cast<arith::CmpFOp>(op);
      compare && compare.getPredicate() == arith::CmpFPredicate::UNO)
    return spirv::IsNanOp::create(b, compare.getType(), compare.getLhs()); // Both are one value.
  auto select = dyn_cast<arith::SelectOp>(op);
  auto type = select ? dyn_cast<VectorType>(select.getType()) : nullptr;
  if (!type || isa<VectorType>(select.getCondition().getType()))
    return {};
  Value lanes = vector::BroadcastOp::create(b, type.clone(b.getI1Type()), select.getCondition());
  return arith::SelectOp::create(b, lanes, select.getTrueValue(), select.getFalseValue());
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

LogicalResult Lowering::run(ShaderCode &shader) {
  spirv::ModuleOp module = *shader.module;
  MLIRContext *context = module.getContext();
  auto function = *module.getOps<spirv::FuncOp>().begin();
  // Folding removes the casts through 16-bit integers, for which a device would need a feature.
  RewritePatternSet folds(context);
  arith::BitcastOp::getCanonicalizationPatterns(folds, context);
  (void)applyPatternsGreedily(
      function, std::move(folds),
      GreedyRewriteConfig().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
  // The second round is for the ops that the first one made.
  for (int round = 0; round < 2; ++round)
    function.walk([](Operation *op) {
      if (Value replacement = expand(op)) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
    });
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);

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
