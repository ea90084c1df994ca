// What the quantizer must know of a device that prescribes how a model is quantized.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

#include "mlir/Pass/PassManager.h"

namespace tinsmith {

class QuantizationRules {
public:
  virtual ~QuantizationRules() = default;

  /// The target that is the device alone, without anything to fall back on.
  virtual llvm::StringRef deviceName() const = 0;
  virtual bool computesFloats() const = 0;
  /// Whether another processor takes the ops that the device lacks.
  virtual bool hasFallback() const = 0;
  /// The targets that add such a processor, for a message.
  virtual std::string targetsWithFallback() const = 0;

  /// Makes a scheme quantize every op as the device takes it, or says why it cannot.
  virtual llvm::Error fitScheme(quantization::Scheme &scheme) const = 0;
  /// The passes that come before calibration, in place of the phase `simplify`.
  virtual void buildPreparation(mlir::OpPassManager &passes, bool unrolls) const = 0;
  /// The passes that fail for a float module which the device would refuse whatever its ranges are,
  /// and use it up. They take for granted the options that a later compilation may give.
  virtual void buildRefusal(mlir::OpPassManager &passes) const = 0;
  /// Gives calibrated ranges the scales that the device prescribes.
  virtual void fitRanges(const quantization::Plan &plan, quantization::RangeTable &table) const = 0;
  /// The same for the layers that are raised to int16.
  virtual void fitWideRanges(const quantization::Plan &plan,
                             quantization::RangeTable &table) const = 0;
  /// The passes after which a quantized module computes on the CPU what the device will, with all
  /// of its roundings. They fail for a module that the device refuses.
  virtual void buildReplay(mlir::OpPassManager &passes) const = 0;
};

} // namespace tinsmith
