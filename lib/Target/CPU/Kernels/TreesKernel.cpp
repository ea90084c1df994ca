// Ensembles of decision trees, without a branch that depends on a comparison.
//
// A block of rows goes through one tree at a time. Vectors of rows take the tests of its head, and
// what lies below is walked for several rows at once. A row by itself walks several trees at once.
// Either way its leaves are combined in the order of the trees, so both give the same bits.
#include "Generators.h"
#include "TreeTables.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// A block that is less full than one in so many rows is faster row by row.
constexpr int64_t kSparsestTreeBlock = 4;

class TreesEmitter {
public:
  TreesEmitter(KernelBuilder &builder, const LoweringSpec &lowering)
      : builder(builder), b(builder.b), loops(builder.loops),
        op(cast<TreesOp>(builder.kernel.getAnchor())), real(elementTypeOf(op)),
        key(b.getIntegerType(real.getIntOrFloatBitWidth())), word(b.getI32Type()),
        lanes(builder.target.floatLanes()), walks(lowering.tile[0]),
        blockRows(std::max<int64_t>(lowering.block, 1)), targets(op.getTargetCount()),
        leafLanes(std::min<int64_t>(lanes, llvm::PowerOf2Ceil(op.getWidth()))),
        permutesValues(real.isF32() && leafLanes == 1 && 2 * lanes == TreeTables::kExits &&
                       builder.target.has("avx512f")),
        tables(op, {walks, lanes, leafLanes, blockRows > 1, permutesValues}),
        keysPerRow(oddLines(int64_t(tables.nanLeft.size()) * tables.keysPerCopy)),
        totalsPerRow(leafLanes == 1 ? targets : llvm::alignTo(targets, leafLanes) + leafLanes) {}

  void run() {
    Dim rows = shapeOf(op)[0];
    int64_t bytes = elementBytes(real);
    table = builder.advance(defineTable(), tables.origin, word);
    keys = builder.scratch(blockRows * keysPerRow * bytes);
    totals = builder.scratch(ceilDiv(blockRows * totalsPerRow, lanes) * lanes * bytes);
    int64_t cost = 2 * *product(ArrayRef<Dim>(op.getOperationFactors()).drop_front()).constant();
    if (blockRows == 1)
      return builder.parallelFor(rows, cost, [&](const Dim &row) { emitRow(row); });

    headKeys = builder.scratch(tables.headColumnCount * blockRows * bytes);
    exits = builder.scratch(blockRows * 4);
    builder.parallelFor(ceilDiv(rows, blockRows), cost * blockRows, [&](const Dim &block) {
      Dim first = block * blockRows, count = min(rows - first, blockRows);
      loops.ifLess(
          count, blockRows / kSparsestTreeBlock,
          [&] { loops.loop(first, first + count, rows, [&](const Dim &row) { emitRow(row); }); },
          [&] { emitBlock(first, count); });
    });
  }

private:
  using Predicate = arith::CmpIPredicate;

  Value defineTable() {
    constexpr StringLiteral kName = "tree_tables";
    StringRef bytes(reinterpret_cast<const char *>(tables.words.data()), 4 * tables.words.size());
    auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
    auto top = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
    LLVM::GlobalOp::create(top, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                           /*isConstant=*/true, LLVM::Linkage::Private, kName,
                           b.getStringAttr(bytes), Target::kCacheLine);
    return LLVM::AddressOfOp::create(b, b.getType<LLVM::LLVMPointerType>(), kName);
  }

  Value integer(const APInt &value, const Lanes &all = {}) {
    Type type = b.getIntegerType(value.getBitWidth());
    return loops.splat(arith::ConstantOp::create(b, b.getIntegerAttr(type, value)), all);
  }
  Value wordOf(int32_t value, const Lanes &all) { return integer(APInt(32, value, true), all); }
  Value signBit(const Lanes &all) { return integer(APInt::getSignMask(key.getWidth()), all); }

  Value offset(Value pointer, Value elements, Type element) {
    return LLVM::GEPOp::create(b, pointer.getType(), element, pointer, ValueRange{elements});
  }
  /// A word of the tables, as an index.
  Value indexAt(Value pointer, const Dim &position) {
    return arith::ExtSIOp::create(b, loops.indexType, builder.load(pointer, position, word, {}));
  }

  /// Writes the keys of one of the input's rows as one of the block's.
  void writeKeys(const Dim &row, const Dim &slot) {
    Lanes all = Lanes::full(lanes);
    loops.vectorLoop(
        op.getFeatureCount(), lanes, {}, [&](const Dim &feature, const Lanes &some, ValueRange) {
          Value x = builder.emitter.element(op.getInput(), {row, feature}, some);
          Value bits = arith::BitcastOp::create(b, all.typeOf(key), x);
          unsigned width = key.getWidth();
          Value sign = arith::ShRSIOp::create(b, bits, integer(APInt(width, width - 1), all));
          Value ordered =
              arith::XOrIOp::create(b, bits, arith::OrIOp::create(b, sign, signBit(all)));
          Value isNan = ScalarMath(b, real).isNan(x);
          for (auto [copy, goesLeft] : llvm::enumerate(tables.nanLeft)) {
            Value end = integer(goesLeft ? APInt::getZero(width) : APInt::getAllOnes(width), all);
            Dim start = slot * keysPerRow + int64_t(copy) * tables.keysPerCopy;
            builder.store(arith::SelectOp::create(b, isNan, end, ordered), keys,
                          start + some.at(feature, 0), all);
          }
          return Values();
        });
  }

  void resetTotals(int64_t count) {
    Lanes all = Lanes::full(lanes);
    Value neutral = arith::ConstantOp::create(b, b.getFloatAttr(real, neutralLeaf(op.getKind())));
    loops.loop(ceilDiv(count, lanes), [&](const Dim &i) {
      builder.store(loops.splat(neutral, all), totals, i * lanes, all);
    });
  }

  Value step(Value node, Value rowKeys) {
    Value record = offset(table, node, word);
    Value column = indexAt(record, tables.keyWords);
    Value x = builder.load(offset(rowKeys, column, key), 0, key, {});
    Value goesRight = arith::CmpIOp::create(b, Predicate::ult, builder.load(record, 0, key, {}), x);
    // A load, since LLVM would make a branch of a select between two.
    Value side = arith::ExtUIOp::create(b, loops.indexType, goesRight);
    return indexAt(offset(table, arith::AddIOp::create(b, node, side), word), tables.keyWords + 1);
  }

  /// Takes each node down to a leaf. The walks hide each other's latency.
  Values walk(const Values &nodes, function_ref<Value(int64_t)> keysOf) {
    auto rowKeys = llvm::map_to_vector(llvm::seq(walks), keysOf);
    auto loop = scf::WhileOp::create(b, ValueRange(nodes).getTypes(), nodes, nullptr, nullptr);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBeforeBody());
    Value signs = loop.getBeforeArguments().front();
    for (Value node : loop.getBeforeArguments().drop_front())
      signs = arith::AndIOp::create(b, signs, node);
    Value anyIsSplit = arith::CmpIOp::create(b, Predicate::sge, signs, loops.value(0));
    scf::ConditionOp::create(b, anyIsSplit, loop.getBeforeArguments());

    b.setInsertionPointToStart(loop.getAfterBody());
    Values next;
    for (auto [node, own] : llvm::zip_equal(loop.getAfterArguments(), rowKeys))
      next.push_back(step(node, own));
    scf::YieldOp::create(b, next);
    return loop.getResults();
  }

  void combineInto(const Dim &position, Value value, const Lanes &all) {
    Value total = builder.load(totals, position, real, all);
    builder.store(ScalarMath(b, real).combine(op.getKind(), total, value), totals, position, all);
  }

  void combineLeaf(Value leaf, const Dim &position) {
    Value record = offset(table, leaf, word);
    if (leafLanes == 1)
      return combineInto(position, builder.load(record, 0, real, {}), {});
    Value values = offset(table, indexAt(record, 0), word);
    Lanes all = Lanes::full(leafLanes);
    loops.loop(tables.paddedWidth / leafLanes, [&](const Dim &i) {
      combineInto(position + i * leafLanes, builder.load(values, i * leafLanes, real, all), all);
    });
  }

  Dim firstTargetOf(const Dim &tree) {
    int64_t choices = targets - int64_t(op.getWidth()) + 1;
    return choices == 1 ? 0 : loops.bind(indexAt(table, tables.firstTargets + tree), choices);
  }

  void finishRow(const Dim &row, const Dim &start) {
    loops.vectorLoop(targets, lanes, [&](const Dim &target, const Lanes &some) {
      Value total = builder.load(totals, start + some.at(target, 0), real, some);
      builder.emitter.finish(op, total, {row, target}, some);
    });
  }

  void emitRow(const Dim &row) {
    writeKeys(row, 0);
    resetTotals(totalsPerRow);
    loops.loop(tables.paddedTrees / walks, [&](const Dim &group) {
      auto roots = llvm::map_to_vector(llvm::seq(walks), [&](int64_t i) {
        return indexAt(table, tables.roots + group * walks + i);
      });
      Values leaves = walk(roots, [&](int64_t) { return keys; });
      for (auto [i, leaf] : llvm::enumerate(leaves))
        combineLeaf(leaf, firstTargetOf(group * walks + int64_t(i)));
    });
    finishRow(row, 0);
  }

  /// In a block, single values lie by target, so that a vector holds rows. Others lie by row.
  Dim totalAt(const Dim &slot, const Dim &target) const {
    return leafLanes == 1 ? target * blockRows + slot : slot * totalsPerRow + target;
  }

  void transposeHeadKeys() {
    loops.loop(tables.headColumnCount, [&](const Dim &i) {
      Value column = offset(keys, indexAt(table, tables.headColumns + i), key);
      loops.loop(blockRows / lanes, [&](const Dim &vector) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          Dim slot = vector * lanes + lane;
          Value x = builder.load(column, slot * keysPerRow, key, {});
          builder.store(arith::XOrIOp::create(b, x, signBit({})), headKeys, i * blockRows + slot,
                        {});
        }
      });
    });
  }

  /// The number of each lane's lowest bit that is 0, from the exponent of that bit as a float.
  Value firstUnmarked(Value marks) {
    constexpr int32_t kFractionBits = 23, kBias = 127;
    Lanes all = Lanes::full(lanes);
    Value bit = arith::AndIOp::create(b, arith::XOrIOp::create(b, marks, wordOf(-1, all)),
                                      arith::AddIOp::create(b, marks, wordOf(1, all)));
    Value power = arith::SIToFPOp::create(b, all.typeOf(b.getF32Type()), bit);
    Value exponent = arith::ShRUIOp::create(b, arith::BitcastOp::create(b, bit.getType(), power),
                                            wordOf(kFractionBits, all));
    return arith::AndIOp::create(b, arith::SubIOp::create(b, exponent, wordOf(kBias, all)),
                                 wordOf(TreeTables::kExits - 1, all));
  }

  /// The exits by which the block's rows leave a head, in vectors.
  Values runHead(Value head) {
    Lanes all = Lanes::full(lanes);
    Value tests = offset(table, indexAt(head, TreeTables::kFirstTest), word);
    Dim count = loops.bind(indexAt(head, TreeTables::kTestCount), TreeTables::kExits);
    Value none = wordOf(0, all);
    Values marks = loops.loop(
        0, count, TreeTables::kExits, Values(blockRows / lanes, none),
        [&](const Dim &i, ValueRange before) {
          Value test = builder.advance(tests, i * tables.testWords(), word);
          Value threshold = loops.splat(builder.load(test, 0, key, {}), all);
          Dim column = loops.bind(indexAt(test, tables.keyWords), tables.headColumnCount + 1);
          Value toLeft = loops.splat(builder.load(test, tables.keyWords + 1, word, {}), all);
          Values after;
          for (auto [vector, marked] : llvm::enumerate(before)) {
            Value x =
                builder.load(headKeys, column * blockRows + int64_t(vector) * lanes, key, all);
            Value goesRight = arith::CmpIOp::create(b, Predicate::sgt, x, threshold);
            after.push_back(arith::OrIOp::create(
                b, marked, arith::SelectOp::create(b, goesRight, toLeft, none)));
          }
          return after;
        });
    return llvm::map_to_vector(marks, [&](Value marked) { return firstUnmarked(marked); });
  }

  void combineExitValues(Value head, ValueRange taken, const Dim &target) {
    Lanes all = Lanes::full(lanes);
    Value low = builder.load(head, TreeTables::kHeadWords, real, all);
    Value high = builder.load(head, TreeTables::kHeadWords + lanes, real, all);
    for (auto [vector, exit] : llvm::enumerate(taken))
      combineInto(totalAt(int64_t(vector) * lanes, target),
                  intrinsic(b, "x86.avx512.vpermi2var.ps.512", low.getType(), {low, exit, high}),
                  all);
  }

  void walkFromExits(Value head, ValueRange taken, const Dim &target, const Dim &count) {
    for (auto [vector, exit] : llvm::enumerate(taken))
      builder.store(exit, exits, int64_t(vector) * lanes, Lanes::full(lanes));
    loops.loop(0, ceilDiv(count, walks), blockRows / walks, [&](const Dim &group) {
      auto nodes = llvm::map_to_vector(llvm::seq(walks), [&](int64_t i) {
        return indexAt(offset(head, indexAt(exits, group * walks + i), word),
                       TreeTables::kHeadWords);
      });
      Value first = builder.advance(keys, group * walks * keysPerRow, key);
      Values leaves =
          walk(nodes, [&](int64_t i) { return builder.advance(first, i * keysPerRow, key); });
      for (auto [i, leaf] : llvm::enumerate(leaves))
        combineLeaf(leaf, totalAt(group * walks + int64_t(i), target));
    });
  }

  void emitBlock(const Dim &first, const Dim &count) {
    Dim rows = shapeOf(op)[0];
    // The last row also fills the slots after it.
    loops.loop(blockRows, [&](const Dim &slot) { writeKeys(min(first + slot, rows - 1), slot); });
    transposeHeadKeys();
    resetTotals(blockRows * totalsPerRow);
    loops.loop(int64_t(op.getRoots().size()), [&](const Dim &tree) {
      Value head = builder.advance(
          table, tables.heads + tree * (TreeTables::kHeadWords + TreeTables::kExits), word);
      Dim target = firstTargetOf(tree);
      Values taken = runHead(head);
      Dim holdsValues = permutesValues ? loops.bind(indexAt(head, TreeTables::kHoldsValues), 2) : 0;
      loops.ifLess(
          0, holdsValues, [&] { combineExitValues(head, taken, target); },
          [&] { walkFromExits(head, taken, target, count); });
    });
    if (leafLanes > 1)
      return loops.loop(first, first + count, rows,
                        [&](const Dim &row) { finishRow(row, totalAt(row - first, 0)); });
    loops.loop(targets, [&](const Dim &target) {
      loops.vectorLoop(count, lanes, [&](const Dim &slot, const Lanes &some) {
        Value total = builder.load(totals, totalAt(some.at(slot, 0), target), real, some);
        builder.emitter.finish(op, total, {first + slot, target}, some);
      });
    });
  }

  KernelBuilder &builder;
  ImplicitLocOpBuilder &b;
  kernels::LoopBuilder &loops;
  TreesOp op;
  Type real;
  IntegerType key, word;
  int64_t lanes, walks, blockRows, targets, leafLanes;
  bool permutesValues;
  TreeTables tables;
  int64_t keysPerRow, totalsPerRow;
  Value table, keys, totals;
  /// Of a block: the signed keys that heads test, by column, and each row's exit from the latest.
  Value headKeys, exits;
};

} // namespace

void emitTrees(KernelBuilder &builder, const LoweringSpec &lowering) {
  TreesEmitter(builder, lowering).run();
}

} // namespace tinsmith::cpu
