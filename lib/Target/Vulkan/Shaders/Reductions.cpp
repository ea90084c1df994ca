// Reductions, softmax and norms, with the terms of each result shared among a workgroup's threads.
#include "Generators.h"

#include "Workgroup.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// Cuts the last extent into vectors, if they fit it.
Lanes vectorise(Shape &extents) {
  if (extents.empty() || mod(extents.back(), kLanes) != 0)
    return {};
  extents.back() = floorDiv(extents.back(), kLanes);
  return Lanes::full(kLanes);
}

Shape indexOf(const Dim &item, ArrayRef<Dim> extents, const Lanes &lanes) {
  Shape index = delinearize(item, extents);
  if (lanes.count > 1)
    index.back() = index.back() * lanes.count + lanes.variable;
  return index;
}

/// Visits every `step`th item from `first` on.
Values stridedLoop(LoopBuilder &loops, const Dim &first, const Dim &step, const Dim &items,
                   ValueRange initial, LoopBuilder::Body body) {
  return loops.loop(0, ceilDiv(items - first, step), items, initial,
                    [&](const Dim &round, ValueRange carried) {
                      return body(loops.bind(loops.value(first + round * step), items), carried);
                    });
}

/// What the threads of a reduction go through.
struct ReducedTerms {
  /// Both count vectors, where they have them.
  Dim results, terms;
  /// How often a thread reads its terms, and how often the workgroup combines its values.
  float passes = 1, reductions = 1;
  /// Whether neighbouring results, not terms, are neighbours in memory.
  bool isAcrossRows = false;
};

/// A plan is the results of a workgroup. `workgroup` may fix those, and the threads for each.
Choices<int64_t> workgroupsFor(ShaderBuilder &builder, const ReducedTerms &work,
                               ArrayRef<int64_t> workgroup) {
  // In instructions: of a thread's start and end, and of a term.
  constexpr float kStartCost = 60, kTermCost = 16, kTermWait = 0.5F;
  constexpr uint32_t kRegisters = 32;
  // So many neighbouring vectors fill a cache line.
  constexpr int64_t kCoalescedVectors = 8, kMostResults = 32;
  Choices<int64_t> choices(builder.kernel);
  Extent results = choices.extent(work.results);
  int64_t terms = std::max<int64_t>(typicalSize(work.terms, builder.kernel), 1);
  auto add = [&](int64_t across, int64_t threads) {
    float loads = work.passes * float(llvm::divideCeil(terms, threads / across));
    float waste = work.isAcrossRows ? float(llvm::divideCeil(kCoalescedVectors, across)) : 1;
    Specialization choice{.sharedBytes = uint32_t(16 * threads),
                          .registers = kRegisters,
                          .steps = {{countOf({{results, across}}), kStartCost + kTermCost * loads,
                                     0, kLanes * loads * waste, 1 + kTermWait * loads}}};
    addReductionCosts(choice.steps[0], threads, work.reductions);
    choices.add(across, threads, choice);
  };
  if (!workgroup.empty()) {
    add(workgroup.size() > 1 ? workgroup[0] : 1, llvm::product_of(workgroup));
    return choices;
  }
  int64_t most = Variant().mostThreads();
  for (int64_t across = 1; across <= (work.isAcrossRows ? kMostResults : 1); across *= 2)
    for (int64_t threads = 32; threads <= kLargeWorkgroups.mostThreads(); threads *= 2)
      if (terms / (threads / across) <= kMostRounds || (across == 1 && threads >= most))
        add(across, threads);
  choices.keepShortlist(double(results.typical) * double(terms) * kLanes * work.passes);
  return choices;
}

/// One row of a softmax or norm. Each pass reads it again, from the cache.
class Row {
public:
  using Term = function_ref<Value(Value x, ArrayRef<Dim> inRow)>;

  Row(ShaderBuilder &builder, Operation *anchor, size_t axis)
      : builder(builder), loops(builder.loops), anchor(anchor),
        element(elementTypeOf(anchor->getResult(0))), m(builder.b, element) {
    Shape shape = shapeOf(anchor->getResult(0));
    rows.assign(shape.begin(), shape.begin() + axis);
    extents.assign(shape.begin() + axis, shape.end());
    length = product(extents);
    lanes = vectorise(extents);
  }

  void emit(ArrayRef<int64_t> workgroup) {
    auto run = [&](const Dim &row) {
      outer = delinearize(row, rows);
      if (auto softmax = dyn_cast<SoftmaxOp>(anchor))
        emitSoftmax(softmax.getLog());
      else if (auto norm = dyn_cast<LayerNormOp>(anchor))
        normalize(norm.getScale(), norm.getBias(), norm.getEpsilon().convertToDouble());
      else if (auto rms = dyn_cast<RmsNormOp>(anchor))
        normalize(rms.getScale(), {}, rms.getEpsilon().convertToDouble());
    };
    if (workgroup.equals(1))
      return emitItems(builder, product(rows), run);
    float reductions = isa<RmsNormOp>(anchor) ? 1 : 2;
    Choices<int64_t> choices = workgroupsFor(
        builder, {product(rows), product(extents), reductions + 1, reductions}, workgroup);
    constants.emplace(builder, choices);
    thread = constants->thread;
    threads = constants->threads;
    constants->forEachWorkgroup(product(rows), run);
    constants->finish();
  }

private:
  Values forEachVector(ValueRange initial,
                       function_ref<Values(Value, const Shape &, ValueRange)> body) {
    return stridedLoop(loops, thread, threads, product(extents), initial,
                       [&](const Dim &item, ValueRange carried) {
                         Shape index = outer;
                         index.append(indexOf(item, extents, lanes));
                         return body(builder.emitter.element(anchor->getOperand(0), index, lanes),
                                     index, carried);
                       });
  }

  /// In every lane.
  Value reduce(ReduceKind kind, function_ref<Value(Value)> term) {
    auto combine = [&](Value x, Value y) { return m.combine(kind, x, y); };
    Values partial = forEachVector(m.identity(kind, lanes.typeOf(element)),
                                   [&](Value x, const Shape &, ValueRange total) {
                                     return Values{combine(total[0], term(x))};
                                   });
    Value total = builder.combineLanes(partial[0], combine);
    if (constants)
      total = reduceWorkgroup(*constants, kind, total);
    return loops.splat(
        kind == ReduceKind::Mean ? emitMean(loops, total, length, element, {}) : total, lanes);
  }

  void finish(Term term) {
    forEachVector({}, [&](Value x, const Shape &index, ValueRange) {
      builder.emitter.finish(anchor->getResult(0), term(x, ArrayRef(index).drop_front(rows.size())),
                             index, lanes);
      return Values();
    });
  }

  void emitSoftmax(bool log) {
    Value largest = reduce(ReduceKind::Max, [](Value x) { return x; });
    auto power = [&](Value x) { return softmaxTerm(m.b, m.sub(x, largest)); };
    Value sum = reduce(ReduceKind::Sum, power);
    Value factor = log ? Value(math::LogOp::create(m.b, sum)) : m.div(m.number(1, sum), sum);
    finish([&](Value x, ArrayRef<Dim>) {
      return log ? m.sub(m.sub(x, largest), factor) : m.mul(power(x), factor);
    });
  }

  /// An RMS norm is a layer norm with no mean and no bias.
  void normalize(Value scale, Value bias, double epsilon) {
    Value mean = bias ? reduce(ReduceKind::Mean, [](Value x) { return x; }) : Value();
    auto centred = [&](Value x) { return mean ? m.sub(x, mean) : x; };
    Value variance = reduce(ReduceKind::Mean, [&](Value x) {
      x = centred(x);
      return m.mul(x, x);
    });
    Value deviation = math::SqrtOp::create(m.b, m.add(variance, m.number(epsilon, variance)));
    Value inverse = m.div(m.number(1, deviation), deviation);
    finish([&](Value x, ArrayRef<Dim> inRow) {
      x = m.mul(centred(x), inverse);
      x = m.mul(x, builder.emitter.element(scale, inRow, lanes));
      return bias ? m.add(x, builder.emitter.element(bias, inRow, lanes)) : x;
    });
  }

  ShaderBuilder &builder;
  LoopBuilder &loops;
  Operation *anchor;
  Type element;
  ScalarMath m;
  /// `extents` counts vectors along its last axis.
  Shape rows, extents, outer;
  Dim length, thread, threads = 1;
  Lanes lanes;
  /// Absent where one thread has the whole row.
  std::optional<Specializer> constants;
};

/// A workgroup finds the extreme, and then the first place that has it.
void emitWorkgroupArgReduction(ShaderBuilder &builder, ArgReduceOp op,
                               ArrayRef<int64_t> workgroup) {
  LoopBuilder &loops = builder.loops;
  Shape results = shapeOf(op);
  Dim extent = shapeOf(op.getInput())[op.getAxis()];
  Type element = elementTypeOf(op.getInput());
  ScalarMath m(builder.b, element), steps(builder.b, loops.indexType);
  Choices<int64_t> choices = workgroupsFor(builder, {product(results), extent, 2, 2}, workgroup);
  Specializer constants(builder, choices);
  const Dim &thread = constants.thread, &threads = constants.threads;
  constants.forEachWorkgroup(product(results), [&](const Dim &group) {
    Shape index = delinearize(group, results);
    auto positionOf = [&](const Dim &step) { return op.getLast() ? extent - 1 - step : step; };
    auto search = [&](Value start, ShaderBuilder::Combine combine,
                      function_ref<Value(Value x, const Dim &step)> term) {
      Values own =
          stridedLoop(loops, thread, threads, extent, start, [&](const Dim &step, ValueRange best) {
            Shape at = index;
            at[op.getAxis()] = positionOf(step);
            return Values{
                combine(best[0], term(builder.emitter.element(op.getInput(), at, {}), step))};
          });
      return combineThreads(constants, own[0], 1, combine);
    };
    Value extreme = search(
        m.identity(op.getKind(), signless(element)),
        [&](Value x, Value y) { return m.combine(op.getKind(), x, y); },
        [](Value x, const Dim &) { return x; });
    Value last = loops.value(max(extent - 1, 0));
    Value first = search(
        last, [&](Value x, Value y) { return steps.min(x, y); },
        [&](Value x, const Dim &step) {
          Value own = loops.value(step), found = m.select(m.equal(x, extreme), own, last);
          return m.isFloat() ? m.select(m.isNan(x), own, found) : found;
        });
    loops.ifLess(thread, 1, [&] {
      Value position = loops.value(positionOf(loops.bind(first, extent)));
      builder.emitter.finish(op, steps.cast(position, elementTypeOf(op)), index, {});
    });
  });
  constants.finish();
}

} // namespace

void emitNormalization(ShaderBuilder &builder, const LoweringSpec &lowering) {
  Operation *anchor = builder.kernel.getAnchor();
  Row(builder, anchor, anchor->getAttrOfType<IntegerAttr>("axis").getInt())
      .emit(lowering.workgroup);
}

void emitWorkgroupReduction(ShaderBuilder &builder, const LoweringSpec &lowering) {
  if (auto search = dyn_cast<ArgReduceOp>(builder.kernel.getAnchor()))
    return emitWorkgroupArgReduction(builder, search, lowering.workgroup);
  auto reduce = cast<ReduceOp>(builder.kernel.getAnchor());
  Shape input = shapeOf(reduce.getInput()), results = shapeOf(reduce), terms(input.size(), 1);
  for (int64_t axis : reduce.getAxes())
    terms[axis] = input[axis];
  Dim count = product(terms);

  // Vectors lie along the last axis, and so do neighbouring threads.
  bool isAlongRows = results.back() == 1;
  Lanes lanes = vectorise(isAlongRows ? terms : results);
  Lanes resultLanes = isAlongRows ? Lanes() : lanes, termLanes = isAlongRows ? lanes : Lanes();
  Choices<int64_t> choices = workgroupsFor(
      builder, {.results = product(results), .terms = product(terms), .isAcrossRows = !isAlongRows},
      lowering.workgroup);
  Specializer constants(builder, choices);
  Dim across = constants.constant(choices.plans), thread = constants.thread;
  ReduceKind kind = reduce.getKind();
  Type element = elementTypeOf(reduce);
  LoopBuilder &loops = builder.loops;
  ScalarMath m(builder.b, element);
  auto combine = [&](Value x, Value y) { return m.combine(kind, x, y); };

  Dim slices = named(loops, floorDiv(constants.threads, across));
  constants.forEachWorkgroup(ceilDiv(product(results), across), [&](const Dim &group) {
    Dim item = group * across + mod(thread, across), slice = floorDiv(thread, across);
    Shape index = indexOf(builder.clamped(item, product(results)), results, resultLanes);
    Value start = m.identity(kind, lanes.typeOf(signless(element)));
    Value total = stridedLoop(
        loops, slice, slices, product(terms), start, [&](const Dim &term, ValueRange partial) {
          Shape at = indexOf(term, terms, termLanes);
          for (auto [coordinate, kept] : llvm::zip_equal(at, index))
            coordinate += kept;
          return Values{combine(partial[0], builder.emitter.element(reduce.getInput(), at, lanes))};
        })[0];
    if (isAlongRows)
      total = builder.combineLanes(total, combine);
    bool isSum = kind == ReduceKind::Sum || kind == ReduceKind::Mean;
    total = isAlongRows && isSum && m.isFloat() ? reduceWorkgroup(constants, kind, total)
                                                : combineThreads(constants, total, across, combine);
    if (kind == ReduceKind::Mean)
      total = emitMean(loops, total, count, element, resultLanes);
    loops.ifLess(thread, min(across, product(results) - group * across),
                 [&] { builder.emitter.finish(reduce, total, index, resultLanes); });
  });
  constants.finish();
}

} // namespace tinsmith::vulkan
