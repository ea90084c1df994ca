// An NPU with its options: what is the same whether it gets a whole file or parts of a .tin.
#pragma once

#include "tinsmith/Backend/Backend.h"
#include "tinsmith/Backend/QuantizationRules.h"
#include "tinsmith/Target/NPU/Interface.h"
#include "tinsmith/Target/NPU/Layers.h"

namespace tinsmith::npu {

std::vector<const Option *> deviceOptions();

/// The passes that it adds have their own copy of it.
class Device : public QuantizationRules {
public:
  static llvm::Expected<Device> lookUp(llvm::StringRef target, const Options &options);

  bool isBesideCpu() const { return target.fallback == Target::Fallback::Cpu; }
  /// As TFLite's shape signatures.
  bool takesDynamicShapes() const {
    return target.npu.family == Family::Tflite && !target.npu.isMicro && !isBesideCpu();
  }
  Backend::Traits traits() const;
  /// These two are as in `Backend`.
  llvm::Error checkInput(mlir::ModuleOp module) const;
  void buildSupportCheck(mlir::OpPassManager &passes, bool quantizes, Unsupported &found) const;
  /// Refuses a target that needs Vela, where that cannot be run.
  llvm::Error checkTool() const;

  void buildSimplify(mlir::OpPassManager &passes) const;
  /// To a channels-last graph whose inputs and outputs are as the options ask.
  void buildLayout(mlir::OpPassManager &passes) const;
  /// From there to one graph of the npu dialect.
  void buildLower(mlir::OpPassManager &passes) const;
  /// The graph as a file of the target's format. Throws a `Refusal`.
  std::string write(ops::GraphOp graph) const;

  llvm::StringRef deviceName() const override { return target.npu.name; }
  bool computesFloats() const override { return target.npu.takesFloatModels(); }
  bool hasFallback() const override {
    return target.fallback != Target::Fallback::None || target.npu.isQnn();
  }
  std::string targetsWithFallback() const override;
  llvm::Error fitScheme(quantization::Scheme &scheme) const override;
  void buildPreparation(mlir::OpPassManager &passes, bool unrolls) const override;
  void buildRefusal(mlir::OpPassManager &passes) const override;
  void fitRanges(const quantization::Plan &plan, quantization::RangeTable &table) const override;
  void fitWideRanges(const quantization::Plan &plan,
                     quantization::RangeTable &table) const override;
  void buildReplay(mlir::OpPassManager &passes) const override;

  Target target;

private:
  Interface interface;
  bool storesF16 = false;
  bool runsVela = false;
  ToolRunner vela;
};

std::vector<tinsmith::Finding> findingsOf(llvm::ArrayRef<Finding> found);

} // namespace tinsmith::npu
