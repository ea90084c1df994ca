// Specialization constants, so that one shader has several tilings and the runtime chooses one.
//
// Loops over such a constant are unrolled by the driver, which then keeps their arrays in
// registers.
#pragma once

#include "Choices.h"

namespace tinsmith::vulkan {

/// On a shader's module: the words of an array of `Specialization`.
constexpr llvm::StringLiteral kSpecializationsAttr = "tin.specializations";
/// On a loop: whether the driver is asked to unroll it, or not to.
constexpr llvm::StringLiteral kLoopControlAttr = "tin.loop_control";

/// An array of one thread's. It is made when it is first set.
class Registers {
public:
  Registers(ShaderBuilder &builder, int64_t count) : builder(&builder), count(count) {}

  mlir::Value get(const Dim &index) const;
  void set(const Dim &index, mlir::Value value);

private:
  ShaderBuilder *builder;
  int64_t count;
  mlir::Value array;
};

void unroll(kernels::LoopBuilder &loops, const Dim &count,
            llvm::function_ref<void(const Dim &)> body);
/// Unrolled, a long body would only take more registers and more time to compile.
void keepRolled(kernels::LoopBuilder &loops, const Dim &count,
                llvm::function_ref<void(const Dim &)> body);
/// One variable for an expression that is not negative, so that later arithmetic leaves it whole.
Dim named(kernels::LoopBuilder &loops, const Dim &expression);
/// The same for a value.
Dim named(kernels::LoopBuilder &loops, mlir::Value value);
/// The index of `position`, with a variable for each axis.
Shape variablesFor(kernels::LoopBuilder &loops, const Dim &position, llvm::ArrayRef<Dim> extents);

class Specializer {
public:
  /// The first choice has the defaults.
  Specializer(ShaderBuilder &builder, const ChoiceList &list);

  /// It has one of the values in each choice. Where they are all equal, it is that number.
  Dim constant(llvm::ArrayRef<int64_t> values);
  template <typename Plan, typename Field>
  Dim constant(const std::vector<Plan> &plans, Field field) {
    return constant(llvm::map_to_vector(
        plans, [&](const Plan &x) -> int64_t { return std::invoke(field, x); }));
  }
  /// An array in shared memory, whose length is a number or one of the constants.
  mlir::Value shared(mlir::Type element, const Dim &length);
  /// Each thread of the first `groups` workgroups runs `body`.
  void forEachWorkgroup(const Dim &groups, llvm::function_ref<void(const Dim &group)> body);
  /// The same, with a thread for each item.
  void forEachItem(const Dim &items, llvm::function_ref<void(const Dim &)> body);
  /// Divides the vectors of some lines among a workgroup's threads.
  void shareOut(const Dim &lines, int64_t vectors,
                llvm::function_ref<void(const Dim &line, const Dim &vector)> body);
  /// A vector of the memory in which one step leaves its results for the next.
  mlir::Value loadScratch(mlir::Type element, const Dim &vector);
  void storeScratch(mlir::Value value, const Dim &vector);
  void finish();

  ShaderBuilder &builder;
  Dim threads, thread, step;
  int64_t mostThreads = 0;

private:
  Dim declare(uint32_t id, int64_t largest);

  const ChoiceList &list;
  std::vector<Specialization> choices;
  mlir::spirv::FuncOp function;
  std::map<std::vector<int64_t>, Dim> declared;
  /// By id.
  Dim constants[Specialization::mostConstants];
};

} // namespace tinsmith::vulkan
