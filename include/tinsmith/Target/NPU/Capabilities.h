// What each NPU, or each format for NPUs, can run.
#pragma once

#include "tinsmith/Target/NPU/IR/Encoding.h"

#include "llvm/Support/Error.h"

namespace tinsmith::npu {

/// The columns of the table of ops.
enum class Family { Tflite, Tosa, VeriSilicon, EthosU55, EthosU85, Qnn };

constexpr int64_t kUnlimited = INT64_MAX;

struct Capabilities {
  llvm::StringRef name;
  Family family;
  /// The element types that it takes at all, by the letters of the table of ops.
  llvm::StringRef types;

  /// TFLite Micro has TFLite's kernels, but fewer.
  bool isMicro = false;
  /// An Ethos-U, and the TFLite Micro that gets what Vela leaves.
  bool isBesideMicro = false, isBehindVela = false;
  bool hasChannelScales = true;
  bool hasGroups = false;
  bool hasDilation = true;
  /// Beyond it, a convolution or pool must be unpadded and undilated.
  int64_t paddedStride = kUnlimited;
  int64_t depthwiseStride = kUnlimited;
  int64_t poolKernel = kUnlimited;
  int64_t paddedAverageKernel = kUnlimited;
  int64_t meanAxis = kUnlimited;
  int64_t argMaxAxis = kUnlimited;
  int64_t softmaxRows = kUnlimited;
  int64_t concatInputs = kUnlimited;

  bool isTosa() const { return family == Family::Tosa; }
  bool isEthos() const { return family == Family::EthosU55 || family == Family::EthosU85; }
  bool isQnn() const { return family == Family::Qnn; }
  bool isWrittenAsTflite() const { return !isTosa() && !isQnn(); }
  /// Whether it takes a model that is not quantized. QNN's floats have only 16 bits.
  bool takesFloatModels() const { return hasFloats() && !isQnn(); }
  bool hasFloats() const { return types.contains('f'); }
  bool takes(mlir::Type element) const;
  bool has(Kind kind, mlir::Type element) const;
  /// The same, if need be in the other signedness.
  bool canRun(Kind kind, Encoding encoding) const;
  /// From an image's shape to another height and width.
  bool canResize(Kind kind, Grid grid, llvm::ArrayRef<int64_t> input, Encoding encoding,
                 llvm::ArrayRef<int64_t> to) const;
  /// Which drivers run its files: "tflite", "tosa", "ethos-u" or "qnn".
  llvm::StringRef format() const {
    return isEthos() ? "ethos-u" : isTosa() ? "tosa" : isQnn() ? "qnn" : "tflite";
  }
};

/// What `--target` names: an NPU, and what takes the ops that it lacks.
struct Target {
  enum class Fallback {
    None,
    /// Built-in ops in the same file, for the interpreter's CPU.
    Tflite,
    /// Our own kernels, in a .tin file.
    Cpu
  };

  /// Whether a list such as "tflite,cpu" starts with an NPU.
  static bool isNamedBy(llvm::StringRef list);
  static llvm::Expected<Target> lookUp(llvm::StringRef list);
  /// Of every NPU, between commas.
  static std::string names();
  /// As `lookUp` takes it.
  std::string name() const;
  /// The CPU kernels of the TFLite interpreter that reads the NPU's files.
  const Capabilities &interpreter() const;
  /// What takes the ops in its file that no NPU is made for, such as sorts.
  const Capabilities &mostGeneral() const {
    return fallback == Fallback::Tflite ? interpreter() : npu;
  }

  Capabilities npu;
  Fallback fallback = Fallback::None;
  /// As in `Interface`.
  bool narrowsInt64 = false, narrowsFloat64 = false;
};

/// The Markdown page that lists each NPU's ops.
std::string capabilityReference();

} // namespace tinsmith::npu
