// The module of one shader: its bindings, its workgroups and the memory that they share.
#include "ShaderBuilder.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/abi.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tinsmith::tin;
using spirv::BuiltIn;
using spirv::StorageClass;

namespace tinsmith::vulkan {
namespace {

constexpr unsigned kStatusBinding = 0, kResultBinding = 1, kFirstOperandBinding = 2;
constexpr int64_t kPushConstants = 1 + kMostSymbols;

/// What a buffer of such elements is an array of.
Type inMemory(Type element) {
  if (element.isInteger(1))
    return IntegerType::get(element.getContext(), 8);
  return element.isF16() ? element : kernels::carrierType(element);
}

/// What a vector is moved as. Some drivers would take narrow lanes one by one.
Type inWholeWords(Type type) {
  int64_t bytes = storedBytesOf(type);
  if (getElementTypeOrSelf(type).getIntOrFloatBitWidth() >= 32 || bytes % 4 != 0)
    return type;
  return Lanes::full(bytes / 4).typeOf(IntegerType::get(type.getContext(), 32));
}

Type block(ArrayRef<Type> members) {
  SmallVector<uint32_t> offsets;
  for (size_t i = 0; i < members.size(); ++i)
    offsets.push_back(4 * i);
  spirv::StructType::StructDecorationInfo isBlock(spirv::Decoration::Block,
                                                  UnitAttr::get(members[0].getContext()));
  return spirv::StructType::get(members, offsets, {}, isBlock);
}

} // namespace

int64_t storedBytesOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return (vector ? vector.getNumElements() : 1) * elementBytes(getElementTypeOrSelf(type));
}

Features featuresOf(ModuleOp shader) {
  Features features;
  if (auto list = shader->getAttrOfType<ArrayAttr>(kFeaturesAttr))
    for (Attribute element : list)
      if (auto name = dyn_cast<StringAttr>(element))
        features.insert(name.str());
  return features;
}

void setFeatures(ModuleOp shader, const Features &features) {
  shader->setAttr(kFeaturesAttr,
                  Builder(shader).getStrArrayAttr(llvm::to_vector_of<StringRef>(features)));
}

int32_t subgroupSizeOf(ModuleOp shader) {
  auto size = shader->getAttrOfType<IntegerAttr>(kSubgroupSizeAttr);
  return size ? int32_t(size.getValue().getLimitedValue(INT32_MAX)) : 0;
}

ShaderBuilder::ShaderBuilder(KernelOp kernel, const Variant &variant, StringRef name)
    : kernel(kernel), variant(variant),
      b(UnknownLoc::get(kernel.getContext()), kernel.getContext()),
      loops(
          b,
          [this](StringRef symbol) {
            Value &value = symbols[symbol];
            if (!value) {
              code.symbols.push_back(symbol.str());
              value = pushConstant(std::min<int64_t>(code.symbols.size(), kPushConstants - 1));
            }
            return value;
          },
          /*indexBits=*/32),
      emitter(kernel, loops, *this) {
  code.module = ModuleOp::create(b.getLoc(), name);
  b.setInsertionPointToEnd(code.module->getBody());
  function = spirv::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());
}

ShaderCode ShaderBuilder::finish() {
  spirv::ReturnOp::create(b);
  b.setInsertionPointToEnd(code.module->getBody());
  spirv::EntryPointOp::create(b, spirv::ExecutionModel::GLCompute, function, interface);
  spirv::ExecutionModeOp::create(b, function, spirv::ExecutionMode::LocalSize,
                                 {int32_t(threadCount), 1, 1});
  if (variant.floatControls) {
    require("float_controls");
    spirv::ExecutionModeOp::create(b, function, spirv::ExecutionMode::SignedZeroInfNanPreserve,
                                   {32});
  }
  if (threadCount > Variant().mostThreads() || sharedBytes > Variant().sharedBytes())
    require("large_groups");
  setFeatures(*code.module, features);
  code.hasOverflowed = loops.hasOverflowed;
  return std::move(code);
}

void ShaderBuilder::useMatrices() {
  require(variant.matrices->feature());
  require("subgroups");
  subgroupSize = variant.matrices->subgroup;
  code.module.get()->setAttr(kSubgroupSizeAttr, b.getI32IntegerAttr(subgroupSize));
}

Value ShaderBuilder::global(Type type, StorageClass storage,
                            function_ref<void(spirv::GlobalVariableOp)> decorate) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(function);
  auto variable = spirv::GlobalVariableOp::create(b, spirv::PointerType::get(type, storage),
                                                  "global" + std::to_string(globalCount++));
  decorate(variable);
  b.setInsertionPointToStart(&function.front());
  return spirv::AddressOfOp::create(b, variable);
}

Value ShaderBuilder::pushConstant(int32_t position) {
  if (!constants)
    constants = global(block(SmallVector<Type>(kPushConstants, b.getI32Type())),
                       StorageClass::PushConstant, [](auto) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(constants);
  Value member = spirv::ConstantOp::create(b, b.getI32Type(), b.getI32IntegerAttr(position));
  return spirv::LoadOp::create(b, spirv::AccessChainOp::create(b, constants, member));
}

Value ShaderBuilder::dotOfBytes(Value left, Value right) {
  require("integer_dot_product");
  auto format =
      b.getAttr<spirv::PackedVectorFormatAttr>(spirv::PackedVectorFormat::PackedVectorFormat4x8Bit);
  return spirv::SDotOp::create(b, b.getI32Type(), left, right, format);
}

Value ShaderBuilder::builtIn(BuiltIn which, int64_t component) {
  Value &pointer = builtIns[which];
  Type word = b.getI32Type();
  if (!pointer)
    pointer = global(component < 0 ? word : VectorType::get({3}, word), StorageClass::Input,
                     [&](spirv::GlobalVariableOp variable) {
                       variable.setBuiltIn(spirv::stringifyBuiltIn(which));
                       interface.push_back(SymbolRefAttr::get(variable));
                     });
  Value value = spirv::LoadOp::create(b, pointer);
  return component < 0 ? value : vector::ExtractOp::create(b, value, component);
}

void ShaderBuilder::setDispatch(const Dim &groups, int64_t threads, ArrayRef<Dim> extents) {
  code.workgroups = groups;
  code.extents = Shape(extents);
  threadCount = threads;
}

Value ShaderBuilder::shared(Type element, int64_t count) {
  sharedBytes += count * storedBytesOf(element);
  return global(spirv::ArrayType::get(element, count), StorageClass::Workgroup, [](auto) {});
}

Value ShaderBuilder::pointerTo(Value array, const Dim &index) {
  return spirv::AccessChainOp::create(b, array, loops.value(index));
}

/// In the memory model that cooperative matrices need, barriers order only accesses that ask for
/// it.
spirv::MemoryAccessAttr ShaderBuilder::sharedAccess() {
  return subgroupSize ? b.getAttr<spirv::MemoryAccessAttr>(spirv::MemoryAccess::NonPrivatePointer)
                      : nullptr;
}

Value ShaderBuilder::get(Value array, const Dim &index) {
  return spirv::LoadOp::create(b, pointerTo(array, index), sharedAccess());
}

void ShaderBuilder::set(Value array, const Dim &index, Value value) {
  spirv::StoreOp::create(b, pointerTo(array, index), value, sharedAccess(), nullptr);
}

void ShaderBuilder::barrier() {
  using spirv::MemorySemantics;
  MemorySemantics semantics = MemorySemantics::AcquireRelease | MemorySemantics::WorkgroupMemory;
  if (subgroupSize)
    semantics = semantics | MemorySemantics::MakeAvailable | MemorySemantics::MakeVisible;
  spirv::ControlBarrierOp::create(b, spirv::Scope::Workgroup, spirv::Scope::Workgroup, semantics);
}

Value ShaderBuilder::combineLanes(Value vector, Combine combine) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return vector;
  Value total = vector::ExtractOp::create(b, vector, int64_t(0));
  for (int64_t lane = 1; lane < type.getNumElements(); ++lane)
    total = combine(total, vector::ExtractOp::create(b, vector, lane));
  return total;
}

Dim ShaderBuilder::clamped(const Dim &position, const Dim &extent) {
  if (provablyNonNegative(position) && provablyBelow(position, extent))
    return position;
  return loops.bind(loops.value(max(min(position, extent - 1), 0)), extent);
}

Lanes ShaderBuilder::lanesOf(const Dim &number, const Dim &extent) {
  return mod(extent, kLanes) == 0 ? Lanes::full(kLanes)
                                  : Lanes::partial(kLanes, min(extent - kLanes * number, kLanes));
}

Value ShaderBuilder::zeros(Type type) { return arith::ConstantOp::create(b, b.getZeroAttr(type)); }

Value ShaderBuilder::inBuffer(unsigned binding, Type type, const Dim &index) {
  Value &buffer = buffers[{binding, type}];
  if (!buffer)
    buffer = global(block({spirv::RuntimeArrayType::get(type, storedBytesOf(type))}),
                    StorageClass::StorageBuffer, [&](spirv::GlobalVariableOp variable) {
                      variable.setDescriptorSet(0);
                      variable.setBinding(binding);
                      if (binding >= kFirstOperandBinding)
                        variable->setAttr("non_writable", b.getUnitAttr());
                    });
  Value member = spirv::ConstantOp::getZero(b.getI32Type(), b.getLoc(), b);
  return spirv::AccessChainOp::create(b, buffer, ValueRange{member, loops.value(index)});
}

Value ShaderBuilder::load(unsigned operand, const Dim &position, Type element, const Lanes &lanes) {
  Value tensor = kernel.getInputs()[operand];
  Type stored = inMemory(elementTypeOf(tensor)), type = lanes.typeOf(stored);
  Dim start = position + kernels::offsetInBuffer(tensor);
  auto read = [&](Type what, const Dim &index) -> Value {
    return spirv::LoadOp::create(b, inBuffer(kFirstOperandBinding + operand, what, index));
  };
  Value value;
  if (lanes.count == 1 || (lanes.isFull() && mod(start, lanes.count) == 0)) {
    value = read(inWholeWords(type), floorDiv(start, lanes.count));
    value = b.createOrFold<spirv::BitcastOp>(type, value);
  } else {
    Values parts;
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      parts.push_back(provablyAtMost(lanes.active, lane)
                          ? parts.back()
                          : read(stored, start + (lane ? min(lane, lanes.active - 1) : 0)));
    value = spirv::CompositeConstructOp::create(b, type, parts);
  }
  if (element.isInteger(1))
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, zeros(type));
  return b.createOrFold<arith::BitcastOp>(lanes.typeOf(element), value);
}

Value ShaderBuilder::pointerToWords(unsigned operand, const Dim &position, int64_t count) {
  Type words = VectorType::get({count}, b.getI32Type());
  Value tensor = kernel.getInputs()[operand];
  int64_t elements = storedBytesOf(words) / elementBytes(elementTypeOf(tensor));
  return inBuffer(kFirstOperandBinding + operand, words,
                  floorDiv(position + kernels::offsetInBuffer(tensor), elements));
}

void ShaderBuilder::store(Value value, const Dim &position, const Lanes &lanes) {
  Type stored = inMemory(elementTypeOf(kernel)), type = lanes.typeOf(stored);
  value = elementTypeOf(kernel).isInteger(1) ? Value(arith::ExtUIOp::create(b, type, value))
                                             : arith::BitcastOp::create(b, type, value);
  Dim start = position + kernels::offsetInBuffer(kernel);
  if (lanes.count == 1 || (lanes.isFull() && mod(start, lanes.count) == 0)) {
    Type words = inWholeWords(type);
    value = b.createOrFold<spirv::BitcastOp>(words, value);
    spirv::StoreOp::create(b, inBuffer(kResultBinding, words, floorDiv(start, lanes.count)), value);
    return;
  }
  for (int64_t lane = 0; lane < lanes.count; ++lane)
    loops.ifLess(lane, lanes.active, [&] {
      Value element = vector::ExtractOp::create(b, value, lane);
      spirv::StoreOp::create(b, inBuffer(kResultBinding, stored, start + lane), element);
    });
}

/// The kernel's last operand holds the table of each of its lookups in turn.
Value ShaderBuilder::lookUp(ArrayRef<int8_t> table, Value indices) {
  auto lookups = kernel.getOps<LookupOp>();
  auto own = llvm::find_if(lookups, [&](LookupOp op) { return op.getTable() == table; });
  auto length = int64_t(table.size());
  auto entryAt = [&](Value byte) {
    Dim entry = loops.bind(arith::ExtUIOp::create(b, b.getI32Type(), byte), length);
    return load(kernel.getNumOperands() - 1, std::distance(lookups.begin(), own) * length + entry,
                b.getI8Type(), {});
  };
  auto type = dyn_cast<VectorType>(indices.getType());
  if (!type)
    return entryAt(indices);
  Values entries;
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
    entries.push_back(entryAt(vector::ExtractOp::create(b, indices, lane)));
  return spirv::CompositeConstructOp::create(b, type, entries);
}

/// Lavapipe gives a thread 65,535 rounds in all, after which every loop ends with its first. So
/// this tries one more loop, of a length that no compiler knows.
void ShaderBuilder::checkLoopsFinished() {
  Dim rounds = min(loops.bind(pushConstant(0), INT32_MAX), 1) + 2;
  Value done = loops.loop(0, rounds, 3, loops.value(0), [&](const Dim &round, ValueRange) {
    return Values{loops.value(round + 1)};
  })[0];
  loops.ifLess(loops.bind(done, 4), rounds, [&] {
    Value code = loops.value(TIN_ABI_LOOPS_CUT_SHORT);
    spirv::StoreOp::create(b, inBuffer(kStatusBinding, b.getI32Type(), 0), code);
  });
}

void ShaderBuilder::reportIndexOutOfRange() {
  Value launch = pushConstant(0);
  spirv::StoreOp::create(b, inBuffer(kStatusBinding, b.getI32Type(), 0), launch);
}

} // namespace tinsmith::vulkan
