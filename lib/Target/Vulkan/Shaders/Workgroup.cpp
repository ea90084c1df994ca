// Shaders whose threads share nothing, and sums over the threads of those that do.
#include "Workgroup.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {

/// Between two barriers, a thread combines the values of so many.
constexpr int64_t kMostWays = 8;

void emitItems(ShaderBuilder &builder, const Dim &items, function_ref<void(const Dim &)> body) {
  // In instructions, of a thread's start; and in words.
  constexpr float kItemCost = 30;
  constexpr uint32_t kItemRegisters = 32;
  Choices<int64_t> choices(builder.kernel);
  Extent count = choices.extent(items);
  auto operations = double(typicalSize(kernels::operationCount(builder.kernel), builder.kernel));
  float instructions = kItemCost + float(operations / double(count.typical));
  auto words = float(kLanes * (builder.kernel.getNumOperands() + 1));
  for (int64_t threads : {64, 128, 256})
    choices.add(threads, threads,
                {.registers = kItemRegisters,
                 .steps = {{countOf({{count, threads}}), instructions, 0, words, 2}}});
  choices.keepShortlist(std::max(operations, double(count.typical) * kLanes));
  Specializer constants(builder, choices);
  constants.forEachItem(items, body);
  constants.finish();
}

Value combineThreads(Specializer &constants, Value value, const Dim &stride,
                     ShaderBuilder::Combine combine) {
  if (stride == constants.threads)
    return value;
  ShaderBuilder &builder = constants.builder;
  kernels::LoopBuilder &loops = builder.loops;
  const Dim &thread = constants.thread;
  Value array = constants.shared(value.getType(), constants.threads);
  builder.set(array, thread, value);
  builder.barrier();
  Dim before = constants.threads;
  for (int64_t most = constants.mostThreads; most > stride.constant().value_or(1);
       most /= kMostWays) {
    Dim active = named(loops, max(floorDiv(before, kMostWays), stride));
    loops.ifLess(active, before, [&] {
      loops.ifLess(thread, active, [&] {
        Registers total(builder, 1);
        total.set(0, builder.get(array, thread));
        unroll(loops, named(loops, floorDiv(before, active) - 1), [&](const Dim &way) {
          Value other = builder.get(array, thread + (way + 1) * active);
          total.set(0, combine(total.get(0), other));
        });
        builder.set(array, thread, total.get(0));
      });
      builder.barrier();
    });
    before = active;
  }
  return builder.get(array, mod(thread, stride));
}

Value reduceWorkgroup(Specializer &constants, ReduceKind kind, Value value) {
  ShaderBuilder &builder = constants.builder;
  kernels::LoopBuilder &loops = builder.loops;
  ImplicitLocOpBuilder &b = builder.b;
  Type type = value.getType();
  ScalarMath m(b, type);
  auto combine = [&](Value x, Value y) { return m.combine(kind, x, y); };
  if (!builder.variant.subgroups || !type.isF32())
    return combineThreads(constants, value, 1, combine);

  builder.require("subgroups");
  constexpr auto scope = spirv::Scope::Subgroup;
  constexpr auto reduce = spirv::GroupOperation::Reduce;
  value = kind == ReduceKind::Max
              ? Value(spirv::GroupNonUniformFMaxOp::create(b, type, scope, reduce, value, nullptr))
              : spirv::GroupNonUniformFAddOp::create(b, type, scope, reduce, value, nullptr);
  int64_t most = constants.mostThreads;
  Value array = constants.shared(type, constants.threads);
  loops.branch(
      spirv::GroupNonUniformElectOp::create(b, scope), {},
      [&] {
        builder.set(array, loops.bind(builder.builtIn(spirv::BuiltIn::SubgroupId), most), value);
        return Values();
      },
      [] { return Values(); });
  builder.barrier();
  Dim subgroups = loops.bind(builder.builtIn(spirv::BuiltIn::NumSubgroups), most + 1);
  return loops.loop(1, subgroups, most, builder.get(array, 0), [&](const Dim &i, ValueRange total) {
    return Values{combine(total[0], builder.get(array, i))};
  })[0];
}

void addReductionCosts(Specialization::Step &step, int64_t threads, float count) {
  constexpr float kReductionCost = 30, kReductionWait = 0.4F;
  constexpr float kUsualSubgroup = 32;
  step.instructions += count * kReductionCost;
  step.sharedAccesses += count * (1 + float(threads) / kUsualSubgroup);
  step.waits += count * kReductionWait;
}

} // namespace tinsmith::vulkan
