// Lays a fused function's tensors out in arenas: one, unless sizes depend on data.
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/abi.h"

#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

struct Lifetime {
  /// The first launch that writes it, and the last that reads it.
  int64_t first, last;
  bool overlaps(const Lifetime &other) const { return first <= other.last && other.first <= last; }
};

/// A tensor that owns bytes of the arena, with all that is written into it in place.
struct Buffer {
  Value tensor;
  Lifetime life;
  Dim bytes;
  int64_t typicalBytes;
  Dim offset;
  /// The results of ops that change it in place.
  SmallVector<Value, 0> heirs;
};

/// Places buffers in the given order, each in the tightest gap that those before it leave.
int64_t packInOrder(MutableArrayRef<Buffer> buffers) {
  int64_t total = 0;
  for (auto [position, buffer] : llvm::enumerate(buffers)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Buffer &other : buffers.take_front(position))
      if (other.life.overlaps(buffer.life))
        taken.push_back({other.offset.constantTerm(), other.typicalBytes});
    llvm::sort(taken);
    int64_t free = 0, tightest = INT64_MAX;
    std::optional<int64_t> best;
    for (auto [start, size] : taken) {
      int64_t gap = start - free;
      if (gap >= buffer.typicalBytes && gap < tightest)
        std::tie(tightest, best) = std::pair(gap, free);
      free = std::max(free, start + size);
    }
    buffer.offset = best.value_or(free);
    total = std::max(total, best.value_or(free) + buffer.typicalBytes);
  }
  return total;
}

/// No one order is best for every graph, so this takes the best of three.
Dim packStatic(std::vector<Buffer> &buffers) {
  using Priority = int64_t (*)(const Buffer &);
  constexpr Priority priorities[] = {
      [](const Buffer &b) { return b.typicalBytes; },
      [](const Buffer &b) { return b.typicalBytes * (b.life.last - b.life.first + 1); },
      [](const Buffer &b) { return -b.life.first; }};
  int64_t best = INT64_MAX;
  for (Priority priority : priorities) {
    std::vector<Buffer> trial = buffers;
    llvm::stable_sort(trial, [&](auto &a, auto &b) { return priority(a) > priority(b); });
    if (int64_t total = packInOrder(trial); total < best) {
      best = total;
      buffers = std::move(trial);
    }
  }
  return best;
}

/// Gaps cannot be compared when sizes are dynamic. Instead, buffers that are never alive together
/// share a slot as large as the largest of them, and the slots follow each other.
Dim packDynamic(std::vector<Buffer> &buffers) {
  llvm::stable_sort(buffers, [](auto &a, auto &b) { return a.typicalBytes > b.typicalBytes; });
  std::vector<SmallVector<Buffer *>> slots;
  for (Buffer &buffer : buffers) {
    auto slot = llvm::find_if(slots, [&](ArrayRef<Buffer *> members) {
      return llvm::none_of(members,
                           [&](Buffer *other) { return other->life.overlaps(buffer.life); });
    });
    (slot == slots.end() ? slots.emplace_back() : *slot).push_back(&buffer);
  }
  Dim total = 0;
  for (ArrayRef<Buffer *> members : slots) {
    SmallVector<Dim> sizes;
    for (Buffer *buffer : members) {
      buffer->offset = total;
      if (llvm::none_of(sizes,
                        [&](const Dim &size) { return provablyAtMost(buffer->bytes, size); }))
        sizes.push_back(buffer->bytes);
    }
    total += Dim::Atom::apply(Dim::Atom::Kind::Max, sizes);
  }
  return total;
}

int64_t peakLiveBytes(ArrayRef<Buffer> buffers, int64_t steps) {
  std::vector<int64_t> change(steps + 1);
  for (const Buffer &buffer : buffers) {
    change[buffer.life.first] += atUnitSizes(buffer.bytes);
    change[buffer.life.last + 1] -= atUnitSizes(buffer.bytes);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return *llvm::max_element(change);
}

/// A buffer goes to the arena that is reserved once the last of its dimensions is known.
std::vector<std::vector<Buffer>> splitByArena(Block &graph, ArrayRef<Buffer> buffers) {
  std::vector<std::vector<Buffer>> arenas(1);
  llvm::StringMap<size_t> arenaOfSymbol;
  for (Operation &op : graph) {
    SymbolNames defined = definedSymbols(&op);
    for (const std::string &name : defined)
      arenaOfSymbol[name] = arenas.size();
    if (!defined.empty())
      arenas.emplace_back();
  }
  for (const Buffer &buffer : buffers) {
    size_t last = 0;
    buffer.bytes.forEachSymbol(
        [&](StringRef name) { last = std::max(last, arenaOfSymbol.lookup(name)); });
    arenas[last].push_back(buffer);
  }
  return arenas;
}

/// Records where a tensor is, and so where the parts of a concat are.
void assign(Value tensor, BufferKind kind, int64_t number, Dim offset) {
  auto result = dyn_cast<OpResult>(tensor);
  if (!result)
    return;
  Operation *op = result.getOwner();
  MLIRContext *context = op->getContext();
  Shape strides = stridesOf(tensor);
  auto buffer = BufferAttr::get(
      context, kind, number, dimAttribute(context, offset),
      strides == denseStrides(shapeOf(tensor)) ? nullptr : DimsAttr::get(context, strides));
  SmallVector<Attribute> buffers(op->getNumResults(), buffer);
  if (auto others = op->getAttrOfType<ArrayAttr>(kBuffersAttr))
    buffers.assign(others.begin(), others.end());
  buffers[result.getResultNumber()] = buffer;
  op->setAttr(kBuffersAttr, ArrayAttr::get(context, buffers));

  for (OpOperand &part : partsOf(op)) {
    int64_t axis = axisOfParts(op);
    assign(part.get(), kind, number, offset);
    offset += shapeOf(part.get())[axis] * strides[axis] * elementBytes(elementTypeOf(tensor));
  }
}

bool isDestination(OpOperand &use) {
  return isa<func::ReturnOp>(use.getOwner()) ||
         use.getOperandNumber() < partsOf(use.getOwner()).size();
}

/// Every tensor that the function computes must have at most one place to be written to.
LogicalResult verifyFused(Block &graph) {
  auto isWritten = [](OpOperand &use) {
    Operation *writer = use.get().getDefiningOp();
    return !isDestination(use) || isPassedOn(use) ||
           (isa_and_present<KernelOp, ConcatOp, CacheUpdateOp>(writer) &&
            llvm::count_if(use.get().getUses(), isDestination) == 1);
  };
  for (Operation &op : graph) {
    bool isKnown = isa<KernelOp, ConstantOp, RequireOp, ConcatOp, func::ReturnOp>(op) ||
                   isBarrier(&op) || growsInPlace(&op);
    if (!isKnown || !llvm::all_of(op.getOpOperands().drop_front(growsInPlace(&op)), isWritten))
      return op.emitOpError("is not what fuse leaves; run fuse before plan-memory");
  }
  return success();
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Block &graph = getOperation().front();
    if (failed(verifyFused(graph)))
      return signalPassFailure();

    std::vector<Buffer> buffers = findBuffers(graph);
    for (Operation &op : graph)
      op.removeDiscardableAttr(kBuffersAttr);
    Shape sizes;
    for (std::vector<Buffer> &arena : splitByArena(graph, buffers)) {
      bool isStatic = llvm::all_of(arena, [](const Buffer &b) { return b.bytes.isConstant(); });
      sizes.push_back(isStatic ? packStatic(arena) : packDynamic(arena));
      for (const Buffer &buffer : arena)
        for (Value tensor : llvm::concat<const Value>(ArrayRef(buffer.tensor), buffer.heirs))
          assign(tensor, BufferKind::Arena, int64_t(sizes.size()) - 1, buffer.offset);
    }
    MLIRContext *context = &getContext();
    getOperation()->setAttr(
        kMemoryPlanAttr, MemoryPlanAttr::get(context, DimsAttr::get(context, sizes),
                                             peakLiveBytes(buffers, graph.getOperations().size())));
    for (OpOperand &output : graph.getTerminator()->getOpOperands())
      if (!isPassedOn(output))
        assign(output.get(), BufferKind::Output, output.getOperandNumber(), 0);
  }

  /// The buffer that an op may change in place, since nothing reads it later.
  static Buffer *spentOperand(Operation &op, int64_t step, MutableArrayRef<Buffer> buffers) {
    auto custom = dyn_cast<CustomOp>(op);
    if (!custom || !custom.getInPlace() || llvm::count(op.getOperands(), op.getOperand(0)) > 1)
      return nullptr;
    auto *owner = llvm::find_if(buffers, [&](const Buffer &buffer) {
      return (buffer.heirs.empty() ? buffer.tensor : buffer.heirs.back()) == op.getOperand(0);
    });
    return owner != buffers.end() && owner->life.last == step ? owner : nullptr;
  }

  std::vector<Buffer> findBuffers(Block &graph) const {
    DenseMap<Operation *, int64_t> steps;
    SmallVector<Value> written;
    for (auto [step, op] : llvm::enumerate(graph)) {
      steps[&op] = step;
      if (isa<KernelOp, ConcatOp, SubgraphOp, CustomOp>(op))
        llvm::append_range(written, op.getResults());
    }

    for (Operation &op : llvm::reverse(graph))
      if (isChained(&op))
        steps[&op] = steps[*op.user_begin()];

    DenseMap<Value, Lifetime> lives;
    std::vector<Buffer> buffers;
    for (Value tensor : written) {
      Operation &op = *tensor.getDefiningOp();
      Lifetime life{steps[&op], steps[&op]};
      for (Operation *user : tensor.getUsers())
        life.last = std::max(life.last, steps[user]);
      if (isa<ConcatOp>(op))
        for (Value part : op.getOperands())
          life = {std::min(life.first, lives[part].first), std::max(life.last, lives[part].last)};
      lives[tensor] = life;
      if (isChained(&op) || llvm::any_of(tensor.getUses(), isDestination))
        continue;
      if (Buffer *spent = spentOperand(op, life.first, buffers)) {
        spent->life.last = life.last;
        spent->heirs.push_back(tensor);
        continue;
      }
      int64_t unit = llvm::alignTo(std::max<int64_t>(alignment, 1), TIN_ABI_ALIGNMENT);
      Dim bytes = ceilDiv(bytesOf(tensor), unit) * unit;
      buffers.push_back({tensor, life, bytes, typicalSize(bytes, &op)});
    }
    return buffers;
  }
};

} // namespace
} // namespace tinsmith::kernels
