// Matmul, and convolution as an implicit GEMM, with accumulators in registers.
//
// The shader has the code for all of its tilings, and the driver drops what the constants rule out.
#include "CooperativeMatrices.h"
#include "Generators.h"
#include "Staging.h"
#include "Winograd.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// The constants of a GEMM shader.
struct TileConstants {
  TileConstants(Specializer &constants, const std::vector<Tiling> &all)
      : shape{all.front().form,
              constants.constant(all, &Tiling::tall),
              constants.constant(all, &Tiling::wide),
              constants.constant(all, &Tiling::down),
              constants.constant(all, &Tiling::across),
              constants.constant(all, &Tiling::slices),
              constants.constant(all, &Tiling::quads),
              constants.constant(all, &Tiling::splits)},
        isStaged(constants.constant(all, &Tiling::isStaged)),
        loadsLeftMatrices(constants.constant(all, &Tiling::loadsLeftMatrices)),
        isWinograd(constants.constant(all, &Tiling::isWinograd)),
        accumulatorsPerPass(constants.constant(all, &Tiling::accumulatorsPerPass)),
        sharedLength(constants.constant(all, &Tiling::sharedLength)) {}

  TileShape<Dim> shape;
  Dim isStaged, loadsLeftMatrices, isWinograd, accumulatorsPerPass, sharedLength;
  /// The shader's one array in shared memory, which is made when it is first needed.
  mutable Value array;
};

class GemmLoops {
public:
  /// `tilings` are those under which these loops run.
  GemmLoops(ShaderBuilder &builder, Specializer &constants, const GemmOperands &operands,
            const TileConstants &all, std::vector<Tiling> tilings, StringRef instruction)
      : builder(builder), b(builder.b), loops(builder.loops), constants(constants),
        operands(operands), all(all), tile(all.shape), tilings(std::move(tilings)),
        instruction(instruction), origin{builder, operands},
        quads(product(operands.taps) * operands.quadsPerTap) {
    tile.form = this->tilings.front().form;
    if (!any([](const Tiling &x) { return x.splits > 1; }))
      tile.splits = 1;
    quadsPerRound = named(loops, tile.quadsPerRound());
    allRounds = named(loops, ceilDiv(quads, quadsPerRound));
    rounds = named(loops, ceilDiv(allRounds, tile.splits));
  }

  void multiply() {
    Dim rows = named(loops, tile.rows()), vectors = named(loops, tile.vectors());
    Shape groups{tile.splits, operands.batch, named(loops, ceilDiv(operands.rows, rows)),
                 named(loops, ceilDiv(operands.vectors, vectors))};
    constants.forEachWorkgroup(product(groups), [&](const Dim &group) {
      Shape at = variablesFor(loops, group, groups);
      split = at[0];
      origin.batchIndex = loops.bind(loops.value(at[1]), operands.batch);
      origin.row = named(loops, at[2] * rows);
      origin.vector = named(loops, at[3] * vectors);
      workerNumber = constants.thread;
      if (tile.form.matrices)
        workerNumber = loops.bind(builder.builtIn(spirv::BuiltIn::SubgroupId), tile.workers());
      at = variablesFor(loops, workerNumber, {tile.slices, tile.down, tile.across});
      worker = {at[0], at[1], at[2]};

      Accumulators sums(builder, operands, tile, instruction);
      auto addStagedEitherWay = [&] {
        either(
            &Tiling::loadsLeftMatrices, 0, all.loadsLeftMatrices,
            [&] { addStaged(sums, &*operands.leftMatrices); }, [&] { addStaged(sums, nullptr); });
      };
      either(&Tiling::isStaged, 0, all.isStaged, addStagedEitherWay, [&] { addOwn(sums); });
      if (const Contraction *problem = operands.integers)
        sums.centre(
            origin.batchIndex,
            product(problem->taps) * problem->depth * (1 - min(worker.slice + split, 1)),
            [&](const Dim &i) { return origin.rowAt(worker.row + i * tile.down); },
            [&](const Dim &i) { return origin.vectorAt(worker.column + i * tile.across); });
      either(
          &Tiling::sumsThroughMemory, tile.form.matrices ? 0 : 1, tile.slices,
          [&] { finishThroughMemory(sums); }, [&] { finishOwn(sums); });
    });
  }

  /// The second step, where workgroups have divided the sums.
  void addSplits() {
    Shape extents{operands.batch, operands.rows, operands.vectors};
    Type element = operands.integers ? Type(b.getI32Type()) : b.getF32Type();
    constants.forEachItem(product(extents), [&](const Dim &item) {
      Value total = addUp(tile.splits, element, [&](const Dim &part) {
        return constants.loadScratch(element, part * product(extents) + item);
      });
      operands.store(total, variablesFor(loops, item, extents));
    });
  }

private:
  template <typename Predicate>
  bool any(Predicate holds) const {
    return llvm::any_of(tilings, [&](const Tiling &x) { return std::invoke(holds, x); });
  }

  /// Branches on `x < y`, which is so in the tilings for which `holds` is.
  template <typename Predicate>
  void either(Predicate holds, const Dim &x, const Dim &y, function_ref<void()> then,
              function_ref<void()> otherwise) {
    if (!any(holds))
      otherwise();
    else if (!any(std::not_fn(std::mem_fn(holds))))
      then();
    else
      loops.ifLess(x, y, then, otherwise);
  }

  Value addUp(const Dim &count, Type element, function_ref<Value(const Dim &)> term) {
    Registers total(builder, 1);
    total.set(0, term(0));
    unroll(loops, named(loops, count - 1), [&](const Dim &i) {
      Value next = term(i + 1);
      total.set(0, ScalarMath(b, element).add(total.get(0), next));
    });
    return total.get(0);
  }

  Value divides(const Dim &divisor, const Dim &number) {
    return loops.less(mod(number, divisor), 1);
  }

  /// The tests that the constants decide leave no code, and a round that is whole needs none.
  SumStep stepAt(const Dim &roundInSplit, const Dim &quad, bool isWhole = false) {
    Dim round = split * rounds + roundInSplit;
    Value exists =
        isWhole
            ? Value(arith::ConstantIntOp::create(b, 1, 1))
            : arith::OrIOp::create(b, loops.less(rounds * tile.splits * quadsPerRound, quads + 1),
                                   loops.less(round * quadsPerRound + quad, quads));
    // Where no round crosses from one tap into the next, the tap is the same for all threads.
    Value zero = loops.value(0), own = loops.value(quad);
    Value hasOneTap = divides(quadsPerRound, operands.quadsPerTap);
    Dim early = loops.bind(arith::SelectOp::create(b, hasOneTap, zero, own), quadsPerRound);
    Dim late = loops.bind(arith::SelectOp::create(b, hasOneTap, own, zero), quadsPerRound);
    Dim position = (isWhole ? round : builder.clamped(round, allRounds)) * quadsPerRound + early;
    Value safe =
        isWhole ? loops.value(position)
                : arith::SelectOp::create(b, divides(quadsPerRound, quads), loops.value(position),
                                          loops.value(min(position, quads - 1)));
    Shape extents = operands.taps;
    extents.push_back(operands.quadsPerTap);
    Shape at = variablesFor(loops, loops.bind(safe, quads), extents);
    Dim inTap = loops.bind(loops.value(at.pop_back_val() + late), operands.quadsPerTap);
    return {at, inTap, exists};
  }

  Value sharedArray(const Accumulators &sums) {
    if (!all.array)
      all.array = constants.shared(tile.form.matrices ? VectorType::get({2}, b.getI32Type())
                                                      : VectorType::get({kLanes}, sums.element),
                                   all.sharedLength);
    return all.array;
  }

  /// The last round comes first, so that the loop has only whole ones. A round's loads and their
  /// uses are on both sides of the products of the round before. If only the loop's next turn used
  /// them, a driver would move them to its end.
  void addStaged(Accumulators &sums, const LeftMatrices *leftMatrices) {
    loops.ifLess(0, quads, [&] {
      Value usual = loops.value(rounds - 1);
      Value own = loops.value(max(min(rounds, allRounds - split * rounds) - 1, 0));
      Value isEven = divides(tile.splits, allRounds);
      Dim last = named(loops, Value(arith::SelectOp::create(b, isEven, usual, own)));
      auto lastRound = [&](const Dim &quad) { return stepAt(last, quad); };
      Staging staging(constants, origin, tile, worker, sharedArray(sums), leftMatrices, lastRound);
      staging.request(lastRound);
      staging.publish(lastRound);
      builder.barrier();
      Registers left(builder, 1);
      left.set(0, loops.value(last));
      keepRolled(loops, last, [&](const Dim &number) {
        left.set(0, loops.value(last - number - 1));
        auto round = [&](const Dim &quad) { return stepAt(number, quad, /*isWhole=*/true); };
        staging.request(round);
        staging.multiply(sums);
        builder.barrier();
        staging.publish(round);
        builder.barrier();
      });
      // Intel's compiler would keep all of the loop's addresses in registers for this, if it saw
      // that they are the same.
      staging.multiply(sums, named(loops, left.get(0)));
      builder.barrier();
    });
  }

  /// Each thread reads its own operands, and no barrier is needed.
  void addOwn(Accumulators &sums) {
    auto lhsLine = [&](const Dim &i) {
      return Shape{origin.batchIndex, origin.rowAt(worker.row + i * tile.down)};
    };
    auto rhsLine = [&](const Dim &i) {
      return Shape{origin.batchIndex,
                   origin.vectorAt(worker.column + floorDiv(i, kLanes) * tile.across),
                   loops.bind(loops.value(mod(i, kLanes)), kLanes)};
    };
    SumStep anyStep = stepAt(0, 0);
    Fetcher lhs(builder, constants, operands.lhs, tile.tall, lhsLine, anyStep);
    Fetcher rhs(builder, constants, operands.rhs, kLanes * tile.wide, rhsLine, anyStep);
    keepRolled(loops, rounds, [&](const Dim &round) {
      SumStep step = stepAt(round, worker.slice);
      sums.addQuad([&](const Dim &i) { return lhs.read(i, step); },
                   [&](const Dim &i) { return rhs.read(i, step); });
    });
  }

  void finishOwn(const Accumulators &sums) {
    unroll(loops, tile.tall, [&](const Dim &row) {
      unroll(loops, tile.wide, [&](const Dim &column) {
        deliver(sums.get(row * tile.wide + column), worker.row + row * tile.down,
                worker.column + column * tile.across);
      });
    });
  }

  /// In each pass, shared memory is `[accumulators][workers][rows][vectors]`.
  void finishThroughMemory(const Accumulators &sums) {
    const GemmForm &form = tile.form;
    Value array = sharedArray(sums);
    int64_t vectors = form.rows() * form.vectors(), elements = form.elementsPerVector();
    Dim perPass = all.accumulatorsPerPass, workers = named(loops, tile.workers());
    Shape extents{perPass, tile.down, tile.across, form.rows(), form.vectors()};
    Dim items = named(loops, product(extents)), ofSlice = tile.down * tile.across * vectors;
    unroll(loops, floorDiv(tile.tall * tile.wide, perPass), [&](const Dim &pass) {
      unroll(loops, perPass, [&](const Dim &i) {
        Value total = sums.get(pass * perPass + i);
        Dim position = (i * workers + workerNumber) * vectors * elements;
        if (form.matrices)
          storeMatrix(builder, total, array, position, form.vectors() * elements);
        else
          builder.set(array, position, total);
      });
      builder.barrier();
      loops.loop(ceilDiv(items, constants.threads), [&](const Dim &round) {
        Dim item = round * constants.threads + constants.thread;
        loops.ifLess(item, items, [&] {
          Shape at = variablesFor(loops, item, extents);
          Shape own = variablesFor(loops, pass * perPass + at[0], {tile.tall, tile.wide});
          Dim first = named(loops, item + at[0] * (workers * vectors - ofSlice));
          Value total = addUp(tile.slices, sums.element, [&](const Dim &slice) {
            return sumsAt(array, first + slice * ofSlice);
          });
          Dim top = (at[1] + own[0] * tile.down) * form.rows();
          Dim overhang = all.loadsLeftMatrices * origin.overhangAt(top, form.rows());
          // The rows that a matrix has moved up over are another's.
          loops.ifLess(overhang, at[3] + 1, [&] {
            deliver(total, named(loops, top + at[3] - overhang),
                    (at[2] + own[1] * tile.across) * form.vectors() + at[4]);
          });
        });
      });
      builder.barrier();
    });
  }

  Value sumsAt(Value array, const Dim &vector) {
    if (!tile.form.matrices)
      return builder.get(array, vector);
    Value low = builder.get(array, 2 * vector), high = builder.get(array, 2 * vector + 1);
    Value words = vector::ShuffleOp::create(b, low, high, ArrayRef<int64_t>{0, 1, 2, 3});
    return spirv::BitcastOp::create(b, VectorType::get({kLanes}, b.getF32Type()), words);
  }

  void deliver(Value total, const Dim &rowInTile, const Dim &vectorInTile) {
    Dim row = origin.row + rowInTile, vector = origin.vector + vectorInTile;
    loops.ifLess(row, operands.rows, [&] {
      loops.ifLess(vector, operands.vectors, [&] {
        Shape at{origin.batchIndex, loops.bind(loops.value(row), operands.rows),
                 loops.bind(loops.value(vector), operands.vectors)};
        auto leavePart = [&] {
          Dim rowOfAll = (split * operands.batch + at[0]) * operands.rows + at[1];
          constants.storeScratch(total, rowOfAll * operands.vectors + at[2]);
        };
        loops.ifLess(1, tile.splits, leavePart, [&] { operands.store(total, at); });
      });
    });
  }

  ShaderBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  Specializer &constants;
  const GemmOperands &operands;
  const TileConstants &all;
  TileShape<Dim> tile;
  std::vector<Tiling> tilings;
  StringRef instruction;
  TileOrigin origin;
  /// Of the whole sum.
  Dim quads, quadsPerRound, allRounds;
  /// Of this workgroup.
  Dim split, rounds;
  Dim workerNumber;
  Worker worker;
};

} // namespace

bool fitsGemmShader(Operation *anchor) {
  std::optional<Contraction> problem = anchor ? Contraction::of(anchor) : std::nullopt;
  return problem && product(shapeOf(problem->lhs)) != 0;
}

void emitGemm(ShaderBuilder &builder, const LoweringSpec &lowering) {
  Contraction problem = *Contraction::of(builder.kernel.getAnchor());
  Choices<Tiling> choices = tilingsOf(builder, problem, lowering);
  const GemmForm &form = choices.plans.front().form;
  if (form.matrices)
    builder.useMatrices();
  Specializer constants(builder, choices);
  TileConstants tile(constants, choices.plans);
  LoopBuilder &loops = builder.loops;
  auto loopsOver = [&](const GemmOperands &operands, bool isWinograd) {
    std::vector<Tiling> own = choices.plans;
    llvm::erase_if(own, [&](const Tiling &x) { return x.isWinograd != isWinograd; });
    return GemmLoops(builder, constants, operands, tile, std::move(own), lowering.instruction);
  };
  GemmOperands operands = GemmOperands::of(builder, problem, form);
  auto emitWinograd = [&] {
    Winograd transforms(builder, constants, problem, operands);
    GemmOperands points = transforms.points();
    loops.ifLess(
        constants.step, 1, [&] { transforms.transformOperands(); },
        [&] {
          loops.ifLess(
              constants.step, 2, [&] { loopsOver(points, true).multiply(); },
              [&] { transforms.transformResult(); });
        });
  };
  loops.ifLess(0, tile.isWinograd, emitWinograd, [&] {
    GemmLoops gemm = loopsOver(operands, false);
    loops.ifLess(
        min(constants.step, max(tile.shape.splits - 1, 0)), 1, [&] { gemm.multiply(); },
        [&] { gemm.addSplits(); });
  });
  // The tilings keep a sum of a known length short. One of any other length has no scratch memory.
  if (!problem.depth.isConstant())
    builder.checkLoopsFinished();
  constants.finish();
}

} // namespace tinsmith::vulkan
