// Interleaves the long chains of arithmetic that a kernel computes one after another.
#include "Interleaving.h"

#include "llvm/Analysis/MemoryLocation.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace tinsmith::cpu {
namespace {

/// Of operations on vectors of floats. Shorter chains overlap by themselves.
constexpr int kShortestChain = 10;
/// Each takes about three registers.
constexpr int64_t kVectorsAtOnce = 4;

/// The instructions after one store, up to the next.
struct Chain {
  SmallVector<Instruction *> instructions;
  int length = 0;
  /// The registers that its widest value fills.
  int64_t vectors = 1;

  StoreInst *store() const { return cast<StoreInst>(instructions.back()); }
};

/// Which of the kernel's parameters a pointer comes from, and for the first, from which of its
/// slots. Where two of those share memory, an element is only read to compute that same element.
std::optional<std::pair<Value *, int64_t>> originOf(Value *pointer, const DataLayout &layout) {
  Value *object = getUnderlyingObject(pointer, /*MaxLookup=*/0);
  int64_t offset = -1;
  if (auto *slot = dyn_cast<LoadInst>(object))
    object = GetPointerBaseWithConstantOffset(slot->getPointerOperand(), offset, layout);
  auto *parameter = dyn_cast<Argument>(object);
  if (!parameter || (offset >= 0 && parameter->getArgNo() != 0))
    return std::nullopt;
  return std::pair(object, offset);
}

bool mayGoBefore(LoadInst &load, StoreInst &store) {
  const DataLayout &layout = load.getDataLayout();
  Value *read = load.getPointerOperand(), *written = store.getPointerOperand();
  auto bytesOf = [&](Value *x) { return int64_t(layout.getTypeStoreSize(x->getType())); };
  if (std::optional<int64_t> distance = read->getPointerOffsetFrom(written, layout))
    return *distance >= bytesOf(store.getValueOperand()) || -*distance >= bytesOf(&load);
  auto ofRead = originOf(read, layout), ofWritten = originOf(written, layout);
  return ofRead && ofWritten && ofRead != ofWritten;
}

class Interleaver {
public:
  explicit Interleaver(int64_t vectorBytes) : vectorBytes(vectorBytes) {}

  void run(BasicBlock &block) {
    Chain chain;
    DenseMap<Value *, int> lengths;
    for (Instruction *instruction : to_vector(make_pointer_range(block))) {
      if (isBarrier(*instruction)) {
        flush();
        chain = {};
        continue;
      }
      chain.instructions.push_back(instruction);
      int length = 0;
      for (Value *operand : instruction->operands())
        length = std::max(length, lengths.lookup(operand));
      if (Type *type = instruction->getType(); type->isVectorTy() && type->isFPOrFPVectorTy()) {
        int64_t bytes = int64_t(type->getPrimitiveSizeInBits()) / 8;
        chain.vectors = std::max(chain.vectors, bytes / vectorBytes);
        ++length;
      }
      chain.length = std::max(chain.length, lengths[instruction] = length);
      if (isa<StoreInst>(instruction)) {
        add(std::exchange(chain, {}));
        lengths.clear();
      }
    }
  }

private:
  static bool isBarrier(Instruction &x) {
    auto *call = dyn_cast<IntrinsicInst>(&x);
    if (isa<LoadInst, StoreInst>(x) || (call && call->getIntrinsicID() == Intrinsic::prefetch))
      return false;
    return x.mayReadOrWriteMemory() || x.isTerminator() || isa<PHINode, AllocaInst>(x);
  }

  void add(Chain chain) {
    auto mayOverlap = [&](Instruction *x) {
      auto *load = dyn_cast<LoadInst>(x);
      return !load || all_of(group, [&](const Chain &earlier) {
        return mayGoBefore(*load, *earlier.store());
      });
    };
    if (chain.length < kShortestChain)
      return flush();
    if (int64_t(group.size() + 1) * chain.vectors > kVectorsAtOnce ||
        !all_of(chain.instructions, mayOverlap))
      flush();
    group.push_back(std::move(chain));
  }

  /// The chains take turns, and end together with their stores.
  void flush() {
    SmallVector<Chain> chains = std::exchange(group, {});
    if (chains.size() < 2)
      return;
    // From the ends backwards, since the first chain also has what all of them share.
    BasicBlock::iterator next = std::next(chains.back().store()->getIterator());
    SmallPtrSet<Value *, 32> waiting;
    for (const Chain &chain : chains)
      waiting.insert_range(chain.instructions);
    while (!waiting.empty())
      for (Chain &chain : reverse(chains)) {
        if (chain.instructions.empty() || any_of(chain.instructions.back()->users(),
                                                 [&](User *x) { return waiting.contains(x); }))
          continue;
        Instruction *instruction = chain.instructions.pop_back_val();
        instruction->moveBefore(next);
        next = instruction->getIterator();
        waiting.erase(instruction);
      }
  }

  int64_t vectorBytes;
  SmallVector<Chain> group;
};

} // namespace

void interleaveChains(Function &kernel, int64_t vectorBytes) {
  for (BasicBlock &block : kernel)
    Interleaver(vectorBytes).run(block);
}

} // namespace tinsmith::cpu
