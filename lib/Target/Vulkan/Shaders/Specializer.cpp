// Specialization constants, so that one shader has several tilings and the runtime chooses one.
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Offload.h"

#include <span>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

constexpr size_t kWordsOfSpecialization = sizeof(Specialization) / sizeof(int32_t);
constexpr unsigned kScratchBinding = 0;

void controlledLoop(kernels::LoopBuilder &loops, const Dim &count, spirv::LoopControl control,
                    function_ref<void(const Dim &)> body) {
  Block *outside = loops.b.getBlock();
  loops.loop(count, [&](const Dim &position) {
    if (loops.b.getBlock() != outside)
      loops.b.getBlock()->getParentOp()->setAttr(kLoopControlAttr,
                                                 loops.b.getAttr<spirv::LoopControlAttr>(control));
    body(position);
  });
}

} // namespace

Value Registers::get(const Dim &index) const {
  return spirv::LoadOp::create(builder->b, builder->pointerTo(array, index));
}

void Registers::set(const Dim &index, Value value) {
  ImplicitLocOpBuilder &b = builder->b;
  if (!array) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        &b.getBlock()->getParent()->getParentOfType<spirv::FuncOp>().front());
    constexpr auto storage = spirv::StorageClass::Function;
    Type type = spirv::PointerType::get(spirv::ArrayType::get(value.getType(), count), storage);
    array = spirv::VariableOp::create(b, type, storage, nullptr);
  }
  spirv::StoreOp::create(b, builder->pointerTo(array, index), value);
}

void unroll(kernels::LoopBuilder &loops, const Dim &count, function_ref<void(const Dim &)> body) {
  controlledLoop(loops, count, spirv::LoopControl::Unroll, body);
}

void keepRolled(kernels::LoopBuilder &loops, const Dim &count,
                function_ref<void(const Dim &)> body) {
  controlledLoop(loops, count, spirv::LoopControl::DontUnroll, body);
}

Dim named(kernels::LoopBuilder &loops, const Dim &expression) {
  if (expression.isConstant() || expression.asSymbol())
    return expression;
  return named(loops, loops.value(expression));
}

Dim named(kernels::LoopBuilder &loops, Value value) {
  // Nothing is to be proved from its bound.
  return loops.bind(value, Dim::symbol("any size"));
}

Shape variablesFor(kernels::LoopBuilder &loops, const Dim &position, ArrayRef<Dim> extents) {
  Shape index(extents.size());
  Dim rest = loops.bind(loops.value(position), product(extents));
  for (size_t axis = extents.size() - 1; axis > 0; --axis) {
    const Dim &extent = extents[axis];
    Dim quotient =
        loops.bind(loops.value(floorDiv(rest, extent)), product(extents.take_front(axis)));
    index[axis] = loops.bind(loops.value(rest - quotient * extent), extent);
    rest = quotient;
  }
  index.front() = rest;
  return index;
}

Specializer::Specializer(ShaderBuilder &builder, const ChoiceList &list)
    : builder(builder), threads(list.specializations.front().threads()), list(list),
      choices(list.specializations),
      function(builder.b.getBlock()->getParent()->getParentOfType<spirv::FuncOp>()) {
  for (Specialization &choice : choices) {
    mostThreads = std::max<int64_t>(mostThreads, choice.threads());
    choice.sharedBytes = 0;
  }
  if (choices.size() > 1)
    threads = declare(Specialization::threadsId, mostThreads);
  if (llvm::any_of(choices, [](const Specialization &x) { return x.stepCount() > 1; }))
    step = declare(Specialization::stepId, Specialization::mostSteps - 1);
  thread = builder.loops.bind(builder.builtIn(spirv::BuiltIn::LocalInvocationIndex), mostThreads);
}

Dim Specializer::declare(uint32_t id, int64_t largest) {
  ImplicitLocOpBuilder &b = builder.b;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(function->getBlock());
  auto op = spirv::SpecConstantOp::create(b, b.getStringAttr("constant" + Twine(id)),
                                          b.getI32IntegerAttr(choices.front().constants[id]));
  op->setAttr("spec_id", b.getI32IntegerAttr(id));
  b.setInsertionPointToStart(&function.front());
  Value value = spirv::ReferenceOfOp::create(b, b.getI32Type(), SymbolRefAttr::get(op));
  return constants[id] = builder.loops.bind(value, largest + 1);
}

Dim Specializer::constant(ArrayRef<int64_t> values) {
  if (llvm::all_equal(values))
    return values.front();
  uint32_t id = Specialization::firstFreeId + declared.size();
  auto [entry, isNew] = declared.try_emplace(values.vec());
  if (isNew) {
    assert(id < Specialization::mostConstants && "a shader has too many constants");
    for (auto [choice, value] : llvm::zip_equal(choices, values))
      choice.constants[id] = value;
    entry->second = declare(id, *llvm::max_element(values));
  }
  return entry->second;
}

Value Specializer::shared(Type element, const Dim &length) {
  auto id = uint32_t(llvm::find(constants, length) - constants);
  auto lengthIn = [&](const Specialization &choice) -> int64_t {
    return length.isConstant() ? *length.constant() : choice.constants[id];
  };
  for (Specialization &choice : choices)
    choice.sharedBytes += lengthIn(choice) * storedBytesOf(element);
  Value array = builder.shared(element, lengthIn(choices.front()));
  // `withSpecializedSizes` finds the constant by this.
  if (!length.isConstant())
    SymbolTable::lookupNearestSymbolFrom<spirv::GlobalVariableOp>(
        function->getParentOp(), array.getDefiningOp<spirv::AddressOfOp>().getVariableAttr())
        .setLocation(id);
  return array;
}

void Specializer::forEachWorkgroup(const Dim &groups, function_ref<void(const Dim &)> body) {
  constexpr int64_t perRow = kernels::kWorkgroupsPerRow;
  kernels::LoopBuilder &loops = builder.loops;
  auto coordinate = [&](int64_t axis) {
    return loops.bind(builder.builtIn(spirv::BuiltIn::WorkgroupId, axis), perRow);
  };
  Dim column = coordinate(0);
  if (groups.isConstant() && provablyAtMost(groups, perRow))
    return body(loops.bind(loops.value(column), groups));
  Dim group = coordinate(1) * perRow + column;
  loops.ifLess(group, groups, [&] { body(loops.bind(loops.value(group), groups)); });
}

void Specializer::forEachItem(const Dim &items, function_ref<void(const Dim &)> body) {
  kernels::LoopBuilder &loops = builder.loops;
  forEachWorkgroup(ceilDiv(items, threads), [&](const Dim &group) {
    Dim item = group * threads + thread;
    loops.ifLess(item, items, [&] { body(loops.bind(loops.value(item), items)); });
  });
}

void Specializer::shareOut(const Dim &lines, int64_t vectors,
                           function_ref<void(const Dim &, const Dim &)> body) {
  kernels::LoopBuilder &loops = builder.loops;
  Dim items = named(loops, lines * vectors);
  unroll(loops, named(loops, ceilDiv(items, threads)), [&](const Dim &turn) {
    // The constants decide this for all but the last turn.
    Value exists = arith::OrIOp::create(builder.b, loops.less((turn + 1) * threads, items + 1),
                                        loops.less(turn * threads + thread, items));
    auto own = [&] {
      Shape at = variablesFor(loops, turn * threads + thread, {lines, vectors});
      body(at[0], at[1]);
      return Values();
    };
    loops.branch(exists, {}, own, [] { return Values(); });
  });
}

Value Specializer::loadScratch(Type element, const Dim &vector) {
  Type type = VectorType::get({kLanes}, element);
  return spirv::LoadOp::create(builder.b, builder.inBuffer(kScratchBinding, type, vector));
}

void Specializer::storeScratch(Value value, const Dim &vector) {
  spirv::StoreOp::create(builder.b, builder.inBuffer(kScratchBinding, value.getType(), vector),
                         value);
}

void Specializer::finish() {
  bool isFixed = choices.size() == 1;
  // Without room to pass the extents, the constants keep their defaults.
  bool hasRoom = builder.symbolCount() + list.extents.size() <= kMostSymbols;
  builder.setDispatch(list.expressionOf(choices.front().steps[0].groups), choices.front().threads(),
                      isFixed || !hasRoom ? Shape() : list.extents);
  if (isFixed)
    return;
  if (!hasRoom)
    choices.clear();
  std::vector<int32_t> words(choices.size() * kWordsOfSpecialization);
  llvm::copy(std::as_bytes(std::span(choices)), std::as_writable_bytes(std::span(words)).begin());
  function->getParentOp()->setAttr(kSpecializationsAttr, builder.b.getDenseI32ArrayAttr(words));
}

} // namespace tinsmith::vulkan
