// What a quantizer must know of an NPU.
#include "tinsmith/Target/NPU/Calibration.h"

#include "Patterns.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::quantization;

namespace tinsmith::npu {
namespace {

using quantization::Range;

constexpr Range kEverything{-HUGE_VALF, HUGE_VALF};
/// Sixteen bits can spare some levels for data beyond the samples.
constexpr float kHeadroom = 1.25F;
constexpr float kRatioOfLikeScales = 2;

/// Beyond it an op's result is constant: exactly, or as far as eight bits can tell.
Range domainOf(Operation *op, bool is8Bit) {
  auto roughly = [&](float min, float max) { return is8Bit ? Range{min, max} : kEverything; };
  return llvm::TypeSwitch<Operation *, Range>(op)
      .Case([](ReluOp) { return Range{0, HUGE_VALF}; })
      .Case([](HardSwishOp) { return Range{-3, HUGE_VALF}; })
      .Case([](HardSigmoidOp gate) {
        float alpha = gate.getAlpha().convertToFloat(), beta = gate.getBeta().convertToFloat();
        return alpha > 0 ? Range{-beta / alpha, (1 - beta) / alpha} : kEverything;
      })
      .Case([&](SiluOp) { return roughly(-9, HUGE_VALF); })
      .Case([&](GeluOp) { return roughly(-4, HUGE_VALF); })
      .Case([&](SigmoidOp) { return roughly(-7, 7); })
      .Case([&](TanhOp) { return roughly(-3.5, 3.5); })
      .Default(kEverything);
}

std::optional<Range> prescribedRange(Operation *op, int bits) {
  auto softmax = dyn_cast_if_present<SoftmaxOp>(op);
  if (softmax ? softmax.getLog() : !isa_and_present<SigmoidOp, TanhOp>(op))
    return std::nullopt;
  Encoding fixed = *fixedEncoding(isa<TanhOp>(op) ? Kind::Tanh : Kind::Sigmoid,
                                  IntegerType::get(op->getContext(), bits));
  return Range{float(fixed.real(fixed.lowest() + (bits > 8))), float(fixed.real(fixed.highest()))};
}

} // namespace

llvm::Error fitScheme(Scheme &scheme, const Capabilities &npu) {
  if (scheme.precision != Precision::Static) {
    if (scheme.precision == Precision::Weights && scheme.weightBits == 8 &&
        npu.family == Family::Tflite)
      return llvm::Error::success();
    return llvm::createStringError(npu.name + " cannot run the scheme " + scheme.name() +
                                   "; choose int8, with --calibration");
  }
  if (scheme.activationBits > 8 && !npu.types.contains('s'))
    return llvm::createStringError(npu.name + " has no int16; choose the scheme int8");
  bool isUnsigned = !npu.types.contains('b');
  if (scheme.unsignedWeights && !isUnsigned)
    return llvm::createStringError(npu.name +
                                   " takes signed weights; leave out --unsigned-weights");
  scheme.everyOp = true;
  scheme.signedActivations = !isUnsigned;
  scheme.unsignedWeights = isUnsigned;
  scheme.perTensor |= !npu.hasChannelScales;
  scheme.isInsideLayer = isInsideLayer;
  // The HTP gets a gate's depthwise convolution wrong where it follows another.
  scheme.passesGates = !scheme.perTensor && !npu.isQnn();
  scheme.hasInt16 = npu.types.contains('s');
  return llvm::Error::success();
}

/// Sets the member `fitted` of each range to what `wanted` gives, as far as the ops allow.
static void fit(const Plan &plan, RangeTable &table, int bits, Range TensorRange::*fitted,
                function_ref<Range(const TensorRange &, bool isOutput)> wanted) {
  struct Group {
    SmallVector<Operation *> writers;
    Range read{0, 0};
    bool isOutput = false;
  };
  std::vector<Group> groups(plan.groups.size());
  auto isInGroup = [&](Value value, size_t group) {
    return plan.siteOf(value) && plan.siteOf(value)->group == group;
  };
  for (const Site &site : plan.sites) {
    Group &group = groups[site.group];
    Operation *writer = site.value.getDefiningOp();
    if (!writer || writer->getNumOperands() == 0 || !isInGroup(writer->getOperand(0), site.group))
      group.writers.push_back(writer);
    for (Operation *user : site.value.getUsers()) {
      if (user->getNumResults() == 1 && isInGroup(user->getResult(0), site.group))
        continue;
      Range domain = domainOf(user, bits == 8);
      group.read = {std::min(group.read.min, domain.min), std::max(group.read.max, domain.max)};
      group.isOutput |= isa<func::ReturnOp, SuppressOp, ArgSortOp>(user);
    }
  }

  for (ArrayRef<size_t> join : plan.joins)
    for (size_t part : join)
      groups[part].isOutput = true;
  for (auto [name, group] : llvm::zip_equal(plan.groups, groups)) {
    std::optional<TensorRange> &range = table.ranges[name];
    if (!range)
      continue;
    Range &result = *range.*fitted, all = wanted(*range, group.isOutput);
    result = {std::clamp(all.min, group.read.min, group.read.max),
              std::clamp(all.max, group.read.min, group.read.max)};
    Operation *writer = group.writers.size() == 1 ? group.writers.front() : nullptr;
    result = prescribedRange(writer, bits).value_or(result);
    // An NPU's average pool keeps its input's scale.
    auto pool = dyn_cast_if_present<PoolOp>(writer);
    if (const Site *input =
            pool && pool.getKind() == ReduceKind::Mean ? plan.siteOf(pool.getInput()) : nullptr)
      result = table.ranges.lookup(plan.groups[input->group]).value_or(*range).*fitted;
  }
}

void fitRanges(const Plan &plan, RangeTable &table) {
  // The largest output is often the very answer.
  fit(plan, table, plan.scheme.activationBits, &TensorRange::chosen,
      [](const TensorRange &range, bool isOutput) { return isOutput ? range.seen : range.chosen; });
  // The last concat comes first. A part that loses little by the range of the whole saves an op.
  for (ArrayRef<size_t> join : plan.joins) {
    std::optional<TensorRange> whole = table.ranges.lookup(plan.groups[join.front()]);
    auto span = [](Range range) { return std::max(range.max, 0.0F) - std::min(range.min, 0.0F); };
    for (size_t part : join.drop_front())
      if (std::optional<TensorRange> &own = table.ranges[plan.groups[part]];
          whole && own && span(whole->seen) <= kRatioOfLikeScales * span(own->seen))
        own = whole;
  }
}

void fitWideRanges(const Plan &plan, RangeTable &table) {
  fit(plan, table, 16, &TensorRange::wide, [](const TensorRange &range, bool) {
    return Range{std::max(range.seen.min * kHeadroom, -FLT_MAX),
                 std::min(range.seen.max * kHeadroom, FLT_MAX)};
  });
}

llvm::Error quantizeWithoutData(func::FuncOp function, const Capabilities &npu) {
  Scheme scheme;
  if (llvm::Error error = fitScheme(scheme, npu))
    return error;
  Plan plan(function, scheme);
  RangeTable table;
  for (const std::string &name : plan.groups)
    table.ranges[name] = TensorRange{{-8, 8}, {-8, 8}};
  fitRanges(plan, table);
  fitWideRanges(plan, table);
  auto choices = plan.choose(table, {});
  if (choices)
    applyPlan(plan, table, *choices);
  return choices.takeError();
}

} // namespace tinsmith::npu
