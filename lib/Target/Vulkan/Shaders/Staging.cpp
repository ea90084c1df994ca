// Brings a GEMM's operands into shared memory, a round's share of the sum at a time.
#include "Staging.h"

#include "CooperativeMatrices.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

Staging::Staging(Specializer &constants, const TileOrigin &origin, const TileShape<Dim> &tile,
                 const Worker &worker, Value array, const LeftMatrices *leftMatrices, Round any)
    : builder(constants.builder), loops(builder.loops), constants(constants), origin(origin),
      tile(tile), worker(worker), array(array), leftMatrices(leftMatrices),
      stride(named(loops, floorDiv(constants.threads, tile.quadsPerRound()))),
      lhsStride(named(loops, tile.lhsStride())), rhsStride(named(loops, tile.rhsStride())),
      rhsStart(leftMatrices ? 0 : named(loops, tile.rows() * lhsStride)),
      spareStart(named(loops, rhsStart + tile.rhsLines() * rhsStride)),
      steps(named(loops, floorDiv(tile.quads, tile.form.quadsPerStep()))),
      requested(builder, kMostLines), published(builder, kMostLines) {
  assign(lhs, tile.rows(), /*quadsAreNeighbours=*/true);
  assign(rhs, kLanes * tile.vectors(), tile.form.rhsOrder == GemmForm::Order::Columns);
  auto lhsLine = [this, &origin](const Dim &i) {
    return Shape{origin.batchIndex, origin.rowAt(lhs.firstLine + i * stride)};
  };
  auto rhsLine = [this, &origin](const Dim &i) {
    Shape at = splitRhsLine(this->builder.clamped(rhs.firstLine + i * stride, rhs.lines));
    return Shape{origin.batchIndex, origin.vectorAt(at[0]), at[1]};
  };
  SumStep anyStep = any(0);
  if (!leftMatrices)
    lhs.fetcher.emplace(builder, constants, origin.operands.lhs, lhs.count, lhsLine, anyStep);
  rhs.fetcher.emplace(builder, constants, origin.operands.rhs, rhs.count, rhsLine, anyStep);
}

/// Neighbouring threads read neighbouring memory.
void Staging::assign(Side &side, const Dim &lines, bool quadsAreNeighbours) {
  Dim quads = named(loops, tile.quadsPerRound());
  Shape at = variablesFor(loops, constants.thread,
                          quadsAreNeighbours ? Shape{stride, quads} : Shape{quads, stride});
  side.quad = at[quadsAreNeighbours];
  side.firstLine = at[!quadsAreNeighbours];
  side.lines = named(loops, lines);
  side.count = named(loops, ceilDiv(side.lines, stride));
}

Shape Staging::splitRhsLine(const Dim &line) const {
  Dim vectors = named(loops, tile.vectors());
  if (tile.form.readsQuads())
    return variablesFor(loops, line, {vectors, kLanes});
  Shape at = variablesFor(loops, line, {kLanes, vectors});
  return {at[1], at[0]};
}

/// Within the right tile.
Dim Staging::rhsPosition(const Dim &quad, const Dim &vector, const Dim &oneOfFour) const {
  return tile.form.isColumnMajor() ? (vector * kLanes + oneOfFour) * rhsStride + quad
                                   : (quad * kLanes + oneOfFour) * rhsStride + vector;
}

void Staging::requestMatrices(Round round) {
  ImplicitLocOpBuilder &b = builder.b;
  const GemmForm &form = tile.form;
  Type type = matrixTypeOf(b, *form.matrices, MatrixUse::MatrixA);
  unroll(loops, steps, [&](const Dim &step) {
    SumStep place = round(worker.slice * tile.quads + step * form.quadsPerStep());
    // The depth is a whole number of matrices, and this is seen to be aligned.
    Dim term = named(loops, floorDiv(place.quad, form.quadsPerStep())) * form.matrices->depth;
    unroll(loops, tile.tall, [&](const Dim &i) {
      Dim top = (worker.row + i * tile.down) * form.rows();
      Dim row = named(loops, origin.row + top - origin.overhangAt(top, form.rows()));
      auto load = [&] { return Values{leftMatrices->load(builder, origin.batchIndex, row, term)}; };
      auto zeros = [&] {
        return Values{spirv::CompositeConstructOp::create(b, type, builder.zeros(b.getF16Type()))};
      };
      requested.set(step * tile.tall + i, loops.branch(place.exists, type, load, zeros)[0]);
    });
  });
}

void Staging::request(Round round) {
  if (leftMatrices)
    requestMatrices(round);
  for (Side *side : {&lhs, &rhs}) {
    if (!side->fetcher)
      continue;
    SumStep step = round(side->quad);
    unroll(loops, side->count, [&](const Dim &i) { side->fetcher->request(i, step); });
  }
}

void Staging::publish(Side &side, Round round, function_ref<Dim(const Dim &)> positionOfLine,
                      const Dim &start) {
  ImplicitLocOpBuilder &b = builder.b;
  SumStep step = round(side.quad);
  // The first line and a multiple of the stride have no bit in common, so their positions add up.
  Dim first = named(loops, start + positionOfLine(side.firstLine));
  unroll(loops, side.count, [&](const Dim &i) {
    Value quad = side.fetcher->receive(i, step);
    if (tile.form.matrices)
      quad = spirv::BitcastOp::create(b, VectorType::get({2}, b.getI32Type()), quad);
    Value isWanted = arith::OrIOp::create(b, loops.less((i + 1) * stride, side.lines + 1),
                                          loops.less(side.firstLine, side.lines - i * stride));
    // A driver would move the load into a branch, where nothing hides its wait.
    Value own = loops.value(first + positionOfLine(i * stride));
    Value position =
        arith::SelectOp::create(b, isWanted, own, loops.value(spareStart + constants.thread));
    builder.set(array, loops.bind(position, kLargeWorkgroups.sharedBytes()), quad);
  });
}

void Staging::publish(Round round) {
  if (leftMatrices)
    unroll(loops, steps * tile.tall, [&](const Dim &i) { published.set(i, requested.get(i)); });
  else
    publish(lhs, round, [&](const Dim &line) { return line * lhsStride; }, lhs.quad);
  auto positionOfLine = [&](const Dim &line) {
    Shape at = splitRhsLine(line);
    return rhsPosition(0, at[0], at[1]);
  };
  publish(rhs, round, positionOfLine, rhsStart + rhsPosition(rhs.quad, 0, 0));
}

void Staging::multiply(Accumulators &sums, const Dim &zero) {
  const GemmForm &form = tile.form;
  Dim firstQuad = worker.slice * tile.quads + zero;
  Dim left = named(loops, worker.row * form.rows() * lhsStride + firstQuad);
  Dim right = named(loops, rhsStart + rhsPosition(firstQuad, worker.column * form.vectors(), 0));
  unroll(loops, steps, [&](const Dim &step) {
    Dim quad = step * form.quadsPerStep();
    auto rowAt = [&](const Dim &i) {
      return left + named(loops, i * tile.down * form.rows() * lhsStride + quad);
    };
    auto columnAt = [&](const Dim &i, const Dim &oneOfFour) {
      return right + named(loops, rhsPosition(quad, i * tile.across * form.vectors(), oneOfFour));
    };
    if (!form.matrices)
      return sums.addQuad([&](const Dim &i) { return builder.get(array, rowAt(i)); },
                          [&](const Dim &line) {
                            return builder.get(array,
                                               columnAt(floorDiv(line, kLanes), mod(line, kLanes)));
                          });
    auto layout = form.isColumnMajor() ? MatrixLayout::ColumnMajor : MatrixLayout::RowMajor;
    sums.addMatrices(
        [&](const Dim &i) {
          return leftMatrices ? published.get(step * tile.tall + i)
                              : loadMatrix(builder, MatrixUse::MatrixA, array, rowAt(i), lhsStride);
        },
        [&](const Dim &i) {
          return loadMatrix(builder, MatrixUse::MatrixB, array, columnAt(i, 0), rhsStride, layout);
        });
  });
}

} // namespace tinsmith::vulkan
