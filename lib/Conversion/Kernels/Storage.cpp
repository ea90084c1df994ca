// The attributes that record the memory plan.
#include "tinsmith/Conversion/Kernels/Storage.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

constexpr StringLiteral kOutput = "tin.output", kOffset = "tin.offset", kStrides = "tin.strides",
                        kArena = "tin.arena", kArenaBytes = "tin.arena_bytes",
                        kPeakLiveBytes = "tin.peak_live_bytes", kChained = "tin.chained",
                        kGrows = "tin.grows", kItems = "tin.items";

static std::optional<Dim> singleDim(Operation *op, StringRef name) {
  auto attribute = op->getAttrOfType<DimsAttr>(name);
  if (!attribute || attribute.getDims().size() != 1)
    return std::nullopt;
  return attribute.getDims().front();
}

/// Only a subgraph or a custom op has several results, which are dense and in the arena.
static std::string offsetName(OpResult tensor) {
  unsigned number = tensor.getResultNumber();
  return kOffset.str() + (number > 0 ? std::to_string(number) : "");
}

std::optional<Storage> storageOf(Value tensor) {
  Shape strides = denseStrides(shapeOf(tensor));
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    if (auto given = function
                         ? function.getArgAttrOfType<DimsAttr>(argument.getArgNumber(), kStrides)
                         : nullptr)
      strides = Shape(given.getDims());
    return Storage{Storage::Buffer::Input, argument.getArgNumber(), 0, strides};
  }
  Operation *op = tensor.getDefiningOp();
  if (isa<ConstantOp>(op))
    return Storage{Storage::Buffer::Constant, 0, 0, strides};
  if (isControl(op))
    return Storage{Storage::Buffer::Borrowed, 0, 0, strides};

  std::optional<Dim> offset = singleDim(op, offsetName(cast<OpResult>(tensor)));
  if (auto given = op->getAttrOfType<DimsAttr>(kStrides))
    strides = Shape(given.getDims());
  if (!offset || strides.size() != rankOf(tensor))
    return std::nullopt;
  if (auto output = op->getAttrOfType<IntegerAttr>(kOutput))
    return Storage{Storage::Buffer::Output, output.getInt(), *offset, strides};
  auto arena = op->getAttrOfType<IntegerAttr>(kArena);
  return Storage{Storage::Buffer::Arena, arena ? arena.getInt() : 0, *offset, strides};
}

void setStorage(OpResult tensor, const Storage &storage) {
  Operation *op = tensor.getOwner();
  Builder builder(op);
  op->setAttr(offsetName(tensor), DimsAttr::get(op->getContext(), {storage.offset}));
  if (storage.buffer == Storage::Buffer::Output)
    op->setAttr(kOutput, builder.getI64IntegerAttr(storage.number));
  else if (storage.number > 0)
    op->setAttr(kArena, builder.getI64IntegerAttr(storage.number));
  if (storage.strides != denseStrides(shapeOf(tensor)))
    op->setAttr(kStrides, DimsAttr::get(op->getContext(), storage.strides));
}

bool isChained(Operation *kernel) { return kernel && kernel->hasAttr(kChained); }

void setChained(Operation *kernel) {
  kernel->setAttr(kChained, UnitAttr::get(kernel->getContext()));
}

SmallVector<KernelOp> chainOf(KernelOp last) {
  SmallVector<KernelOp> chain;
  for (Value input : last.getInputs())
    if (isChained(input.getDefiningOp()))
      chain = chainOf(input.getDefiningOp<KernelOp>());
  chain.push_back(last);
  return chain;
}

bool growsInPlace(Operation *concat) { return concat && concat->hasAttr(kGrows); }

void setGrowsInPlace(Operation *concat) {
  concat->setAttr(kGrows, UnitAttr::get(concat->getContext()));
}

Dim pitchOfOutput(int64_t number) { return Dim::symbol("tin.pitch" + std::to_string(number)); }

void setStrides(BlockArgument input, ArrayRef<Dim> strides) {
  cast<func::FuncOp>(input.getOwner()->getParentOp())
      .setArgAttr(input.getArgNumber(), kStrides,
                  DimsAttr::get(input.getContext(), Shape(strides)));
}

Dim itemsOf(func::FuncOp function) { return singleDim(function, kItems).value_or(1); }

void setItems(func::FuncOp function, const Dim &items) {
  function->setAttr(kItems, DimsAttr::get(function.getContext(), {items}));
}

Type typeOfAllItems(func::FuncOp function, Type type) {
  Shape shape = shapeOf(type);
  if (!shape.empty())
    shape[0] *= itemsOf(function);
  return tensorType(shape, cast<ShapedType>(type).getElementType());
}

std::optional<ArenaSize> arenaOf(func::FuncOp function) {
  auto bytes = function->getAttrOfType<DimsAttr>(kArenaBytes);
  size_t later =
      llvm::count_if(function.getOps(), [](Operation &op) { return !definedSymbols(&op).empty(); });
  auto peak = function->getAttrOfType<IntegerAttr>(kPeakLiveBytes);
  if (!bytes || !peak || bytes.getDims().size() != later + 1)
    return std::nullopt;
  return ArenaSize{bytes.getDims().front(), peak.getInt(), Shape(bytes.getDims().drop_front())};
}

void setArena(func::FuncOp function, const ArenaSize &arena) {
  Shape sizes{arena.bytes};
  sizes.append(arena.later);
  function->setAttr(kArenaBytes, DimsAttr::get(function.getContext(), sizes));
  function->setAttr(kPeakLiveBytes, Builder(function).getI64IntegerAttr(arena.peakLiveBytes));
}

int64_t atUnitSizes(const Dim &dim) {
  Dim value = dim.substitute([](StringRef) { return std::optional<Dim>(1); });
  return std::max<int64_t>(*value.constant(), 0);
}

} // namespace tinsmith::kernels
