// Runs a chain of kernels in one launch, a row of the last one's image at a time.
//
// Each tensor between them is a ring of a few rows in the thread's scratch memory. A thread that
// goes on to the next row finds most of what it needs there.
#include "Generators.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// For each kernel, the rows of its result that one row of the last needs. Some may be padding.
SmallVector<Interval> rowsFor(ArrayRef<KernelOp> chain, const Dim &row) {
  SmallVector<Interval> rows{{row, row + 1}};
  for (KernelOp kernel : llvm::reverse(chain.drop_front())) {
    Window window = windowOf(kernel.getAnchor());
    auto [begin, end] = rows.front();
    rows.insert(rows.begin(),
                {window.position(0, begin, 0), window.position(0, end - 1, 0) + window.span(0)});
  }
  return rows;
}

} // namespace

KernelCode generateChain(ArrayRef<KernelOp> chain, const Target &target, StringRef symbol) {
  KernelBuilder builder(chain.back(), target, symbol);
  LoopBuilder &loops = builder.loops;
  if (product(shapeOf(builder.kernel)) == 0)
    return builder.finish();

  std::vector<KernelCode> stages;
  Stage stage;
  for (auto [number, constKernel, rows] : llvm::enumerate(chain, rowsFor(chain, 0))) {
    KernelOp kernel = constKernel;
    stage.input = std::exchange(stage.result, std::nullopt);
    if (stage.input)
      stage.inputOperand = llvm::find(kernel.getInputs(), KernelOp(chain[number - 1]).getResult()) -
                           kernel.getInputs().begin();
    if (kernel != chain.back()) {
      auto count = int64_t(llvm::PowerOf2Ceil(*(rows.end - rows.begin).constant()));
      Dim rowBytes = denseStrides(shapeOf(kernel))[1] * elementBytes(elementTypeOf(kernel));
      stage.result = {builder.reserveScratch(count * rowBytes), count};
    }
    stage.firstScratchByte = builder.reserveScratch(0);
    stages.push_back(generateKernel(kernel, kernel.getLoweringAttr(), target,
                                    (symbol + "_" + Twine(number)).str(), stage));
    builder.reserveScratch(stages.back().scratchBytes - stage.firstScratchByte);
  }

  Shape units(ArrayRef<Dim>(shapeOf(builder.kernel)).take_front(2));
  builder.parallelFor(product(units), KernelBuilder::kCyclesPerTask, [&](const Dim &unit) {
    Shape at = delinearize(unit, units);
    Dim latest = builder.exchangeLatest(unit);
    Value follows = arith::CmpIOp::create(builder.b, arith::CmpIPredicate::eq, loops.value(latest),
                                          loops.value(unit));
    follows = arith::AndIOp::create(builder.b, follows, loops.less(0, at[1]));
    for (auto [number, rows, before] :
         llvm::enumerate(rowsFor(chain, at[1]), rowsFor(chain, at[1] - 1))) {
      Dim height = shapeOf(KernelOp(chain[number]))[1];
      auto clipped = [&](const Dim &row) {
        return loops.value(at[0] * height + max(min(row, height), 0));
      };
      Value first = arith::SelectOp::create(
          builder.b, follows, clipped(max(before.end, rows.begin)), clipped(rows.begin));
      builder.call(std::move(stages[number]), int(number), first, clipped(rows.end));
    }
  });
  return builder.finish();
}

} // namespace tinsmith::cpu
