// The module of one shader: its bindings, its workgroups and the memory that they share.
#pragma once

#include "tinsmith/Conversion/Kernels/ElementEmitter.h"
#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Target/Vulkan/Variant.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <set>

namespace tinsmith::vulkan {

using kernels::Interval;
using kernels::Lanes;
using kernels::Values;
using tin::Dim;
using tin::Shape;

/// The lanes of the widest vector that SPIR-V has.
constexpr int64_t kLanes = 4;

/// Every device has push constants for so many, beside the launch's number.
constexpr size_t kMostSymbols = 16;

/// On a shader's module: the device's features that it uses, and the size that its subgroups must
/// have, if any.
constexpr llvm::StringLiteral kFeaturesAttr = "tin.features",
                              kSubgroupSizeAttr = "tin.subgroup_size";

using Features = std::set<std::string>;
Features featuresOf(mlir::ModuleOp shader);
void setFeatures(mlir::ModuleOp shader, const Features &features);
/// 0 for any size.
int32_t subgroupSizeOf(mlir::ModuleOp shader);

/// Of a scalar or a vector.
int64_t storedBytesOf(mlir::Type type);

struct ShaderCode {
  /// It is no `spirv.module` yet, which could not hold other dialects' ops.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Dim workgroups;
  /// In the order of their push constants.
  std::vector<std::string> symbols;
  /// They follow those. The shader ignores them, but the runtime counts its workgroups by them.
  Shape extents;
  bool hasOverflowed = false;
};

class ShaderBuilder final : public kernels::Memory {
public:
  using Combine = llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)>;

  ShaderBuilder(tin::KernelOp kernel, const Variant &variant, llvm::StringRef name);
  ShaderCode finish();

  /// For the default specialization.
  void setDispatch(const Dim &groups, int64_t threads, llvm::ArrayRef<Dim> extents);
  /// The dynamic dimensions that the code uses so far.
  size_t symbolCount() const { return code.symbols.size(); }
  /// An element of a binding, seen as an array of `type`.
  mlir::Value inBuffer(unsigned binding, mlir::Type type, const Dim &index);

  /// An array in shared memory.
  mlir::Value shared(mlir::Type element, int64_t count);
  mlir::Value pointerTo(mlir::Value array, const Dim &index);
  mlir::Value get(mlir::Value array, const Dim &index);
  void set(mlir::Value array, const Dim &index, mlir::Value value);
  void barrier();
  mlir::Value combineLanes(mlir::Value vector, Combine combine);
  /// Of two words of four signed bytes each.
  mlir::Value dotOfBytes(mlir::Value left, mlir::Value right);
  mlir::Value builtIn(mlir::spirv::BuiltIn which, int64_t component = -1);

  /// A variable for `position`, moved to the nearest index below `extent`. Threads read there
  /// instead of branching, and discard what they get.
  Dim clamped(const Dim &position, const Dim &extent);
  /// The lanes of vector `number` of an axis, the last of which may be partial.
  Lanes lanesOf(const Dim &number, const Dim &extent);
  mlir::Value zeros(mlir::Type type);
  void require(llvm::StringRef feature) { features.insert(feature.str()); }
  /// Call it before any use of shared memory.
  void useMatrices();

  mlir::Value load(unsigned operand, const Dim &position, mlir::Type element,
                   const Lanes &lanes) override;
  /// To a vector of words of an operand, from the position of an element at which one starts.
  mlir::Value pointerToWords(unsigned operand, const Dim &position, int64_t count = kLanes);
  void store(mlir::Value value, const Dim &position, const Lanes &lanes) override;
  mlir::Value lookUp(llvm::ArrayRef<int8_t> table, mlir::Value indices) override;
  bool prefersShuffles() const override { return false; }
  void reportIndexOutOfRange() override;
  /// Makes the kernel fail if the driver has ended any of its loops early. Call it last.
  void checkLoopsFinished();

  tin::KernelOp kernel;
  const Variant &variant;
  mlir::ImplicitLocOpBuilder b;
  kernels::LoopBuilder loops;
  kernels::ElementEmitter emitter;

private:
  mlir::Value global(mlir::Type type, mlir::spirv::StorageClass storage,
                     llvm::function_ref<void(mlir::spirv::GlobalVariableOp)> decorate);
  mlir::Value pushConstant(int32_t position);
  mlir::spirv::MemoryAccessAttr sharedAccess();

  ShaderCode code;
  Features features;
  int32_t subgroupSize = 0;
  mlir::spirv::FuncOp function;
  int64_t threadCount = 1, sharedBytes = 0, globalCount = 0;
  mlir::Value constants;
  llvm::DenseMap<std::pair<unsigned, mlir::Type>, mlir::Value> buffers;
  std::map<mlir::spirv::BuiltIn, mlir::Value> builtIns;
  llvm::StringMap<mlir::Value> symbols;
  llvm::SmallVector<mlir::Attribute> interface;
};

} // namespace tinsmith::vulkan
