// An ensemble of trees in the form in which its kernel reads it.
#include "TreeTables.h"

#include "tinsmith/Target/CPU/Target.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kWordsPerLine = Target::kCacheLine / 4;

class TreePacker {
public:
  TreePacker(TreeTables &tables, TreesOp op, const TreeTables::Options &options)
      : tables(tables), op(op), options(options), left(op.getLeft()), right(op.getRight()),
        leafCount(int64_t(op.getLeaves().size() / op.getWidth())),
        nodeWords(llvm::alignTo(tables.keyWords + 3, tables.keyWords)) {
    for (auto [x, y] : llvm::zip_equal(left, right))
      sizes.push_back(sizeOf(x) + sizeOf(y));
  }

  void run() {
    // One more leaf is for the trees that fill up the last group.
    tables.origin = int64_t(llvm::alignTo((leafCount + 1) * nodeWords, kWordsPerLine));
    tables.words.resize(tables.origin);
    placeSplits();
    for (int32_t leaf = 0; leaf < leafCount; ++leaf)
      writeLeaf(~leaf, op.getLeaf(~leaf));
    auto neutral = ~int32_t(leafCount);
    writeLeaf(neutral, {});

    tables.roots = reserve(tables.paddedTrees);
    tables.firstTargets = reserve(tables.paddedTrees);
    for (int64_t tree = 0; tree < tables.paddedTrees; ++tree) {
      bool isReal = tree < int64_t(op.getRoots().size());
      at(tables.roots + tree) = positionOf(isReal ? op.getRoots()[tree] : neutral);
      at(tables.firstTargets + tree) = isReal ? op.getFirstTargets()[tree] : 0;
    }
    if (options.hasHeads)
      writeHeads();
  }

private:
  uint32_t &at(int64_t position) { return tables.words[tables.origin + position]; }

  int64_t reserve(int64_t count, int64_t alignment = kWordsPerLine) {
    auto start = int64_t(llvm::alignTo(tables.words.size(), alignment));
    tables.words.resize(start + count);
    return start - tables.origin;
  }

  void writeBits(int64_t position, uint64_t bits) {
    for (int64_t word = 0; word < tables.keyWords; ++word)
      at(position + word) = uint32_t(bits >> (32 * word));
  }

  void writeValue(int64_t position, double value) {
    writeBits(position, tables.keyWords == 1 ? llvm::bit_cast<uint32_t>(float(value))
                                             : llvm::bit_cast<uint64_t>(value));
  }

  /// The paths below a node, which stands for the share of the rows that reach it.
  double sizeOf(int32_t node) const { return TreesOp::isLeaf(node) ? 1 : sizes[node]; }

  int32_t positionOf(int32_t node) const {
    return TreesOp::isLeaf(node) ? node * int32_t(nodeWords) : positions[node];
  }

  APInt keyOf(int32_t split) {
    APFloat threshold = op.getRoundedThreshold(split);
    APInt bits = threshold.bitcastToAPInt(), sign = APInt::getSignMask(bits.getBitWidth());
    // Both zeros are at most either, and the key of 0 is the larger.
    return threshold.isNegative() && !threshold.isZero() ? ~bits : bits | sign;
  }

  uint32_t columnOf(int32_t split) {
    bool isInSecond = op.getNanLeft()[split] != tables.nanLeft.front();
    return op.getFeatures()[split] + isInSecond * tables.keysPerCopy;
  }

  void writeLinks(int32_t node, uint32_t column, int32_t onLeft, int32_t onRight) {
    int64_t position = positionOf(node) + tables.keyWords;
    at(position) = column;
    at(position + 1) = positionOf(onLeft);
    at(position + 2) = positionOf(onRight);
  }

  /// Depth first, with the larger child next to its parent, so that most walks share cache lines.
  void placeSplits() {
    constexpr int32_t kUnplaced = -1;
    positions.assign(left.size(), kUnplaced);
    std::vector<int32_t> waiting(op.getRoots().rbegin(), op.getRoots().rend());
    std::vector<int32_t> placed;
    while (!waiting.empty()) {
      int32_t node = waiting.back();
      waiting.pop_back();
      if (TreesOp::isLeaf(node) || positions[node] != kUnplaced)
        continue;
      positions[node] = int32_t(reserve(nodeWords, 1));
      placed.push_back(node);
      bool isLeftLarger = sizeOf(left[node]) >= sizeOf(right[node]);
      waiting.push_back(isLeftLarger ? right[node] : left[node]);
      waiting.push_back(isLeftLarger ? left[node] : right[node]);
    }
    for (int32_t split : placed) {
      writeBits(positions[split], keyOf(split).getZExtValue());
      writeLinks(split, columnOf(split), left[split], right[split]);
    }
  }

  void writeLeaf(int32_t leaf, ArrayRef<double> values) {
    writeLinks(leaf, 0, leaf, leaf);
    int64_t start = positionOf(leaf);
    if (op.getWidth() > 1) {
      start = reserve(tables.paddedWidth * tables.keyWords, options.leafLanes * tables.keyWords);
      at(positionOf(leaf)) = start;
    }
    for (int64_t i = 0; i < tables.paddedWidth; ++i)
      writeValue(start + i * tables.keyWords,
                 i < int64_t(values.size()) ? values[i] : neutralLeaf(op.getKind()));
  }

  struct Head {
    struct Test {
      int32_t split;
      uint32_t exitsToLeft;
    };
    SmallVector<Test, TreeTables::kExits> tests;
    SmallVector<int32_t, TreeTables::kExits> exits;
  };

  /// Opens the largest exit, until there are enough.
  Head headOf(int32_t root) const {
    Head head{{}, {root}};
    while (head.exits.size() < TreeTables::kExits) {
      auto *largest = llvm::max_element(
          head.exits, [&](int32_t x, int32_t y) { return sizeOf(x) < sizeOf(y); });
      int32_t split = *largest;
      if (TreesOp::isLeaf(split))
        break;
      uint32_t bit = 1U << (largest - head.exits.begin());
      // That exit's bit is doubled, and those above it move up.
      for (Head::Test &test : head.tests)
        test.exitsToLeft = (test.exitsToLeft & (2 * bit - 1)) | (test.exitsToLeft & ~(bit - 1))
                                                                    << 1;
      head.tests.push_back({split, bit});
      *largest = right[split];
      head.exits.insert(largest, left[split]);
    }
    return head;
  }

  void writeHeads() {
    constexpr int64_t kStride = TreeTables::kHeadWords + TreeTables::kExits;
    tables.heads = reserve(int64_t(op.getRoots().size()) * kStride);
    llvm::MapVector<uint32_t, uint32_t> slots;
    for (auto [tree, root] : llvm::enumerate(op.getRoots())) {
      Head head = headOf(root);
      int64_t start = tables.heads + int64_t(tree) * kStride;
      int64_t test = reserve(int64_t(head.tests.size()) * tables.testWords(), tables.keyWords);
      bool holdsValues = options.inlinesValues && llvm::all_of(head.exits, TreesOp::isLeaf);
      at(start + TreeTables::kFirstTest) = test;
      at(start + TreeTables::kTestCount) = head.tests.size();
      at(start + TreeTables::kHoldsValues) = holdsValues;
      for (auto [i, exit] : llvm::enumerate(head.exits))
        at(start + TreeTables::kHeadWords + int64_t(i)) =
            holdsValues ? at(positionOf(exit)) : positionOf(exit);
      for (auto [split, exitsToLeft] : head.tests) {
        APInt key = keyOf(split);
        key.flipBit(key.getBitWidth() - 1);
        writeBits(test, key.getZExtValue());
        at(test + tables.keyWords) = slots.try_emplace(columnOf(split), slots.size()).first->second;
        at(test + tables.keyWords + 1) = exitsToLeft;
        test += tables.testWords();
      }
    }
    tables.headColumnCount = int64_t(slots.size());
    tables.headColumns = reserve(tables.headColumnCount);
    for (auto [column, slot] : slots)
      at(tables.headColumns + slot) = column;
  }

  TreeTables &tables;
  TreesOp op;
  const TreeTables::Options &options;
  ArrayRef<int32_t> left, right;
  int64_t leafCount, nodeWords;
  /// By split.
  std::vector<double> sizes;
  std::vector<int32_t> positions;
};

} // namespace

TreeTables::TreeTables(TreesOp op, const Options &options)
    : keyWords(elementBytes(elementTypeOf(op)) / 4),
      keysPerCopy(int64_t(llvm::alignTo(op.getFeatureCount(), options.keyLanes))),
      paddedTrees(int64_t(llvm::alignTo(op.getRoots().size(), options.walks))),
      paddedWidth(int64_t(llvm::alignTo(op.getWidth(), options.leafLanes))) {
  if (llvm::is_contained(op.getNanLeft(), true))
    nanLeft.push_back(true);
  if (nanLeft.empty() || llvm::is_contained(op.getNanLeft(), false))
    nanLeft.push_back(false);
  TreePacker(*this, op, options).run();
}

} // namespace tinsmith::cpu
