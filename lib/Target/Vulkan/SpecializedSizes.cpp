// Lets specialization constants size a shader's workgroup and its shared memory.
#include "SpecializedSizes.h"

#include "Specialization.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVEnums.h"
#include "mlir/Target/SPIRV/SPIRVBinaryUtils.h"
#include "llvm/ADT/DenseMap.h"

using namespace mlir;
using spirv::Opcode;

namespace tinsmith::vulkan {

std::vector<uint32_t> withSpecializedSizes(ArrayRef<uint32_t> module) {
  // The header's word that is above every id.
  constexpr size_t kBound = 3;
  std::vector<uint32_t> edited(module.take_front(spirv::kHeaderWordCount).vec());
  auto add = [&](Opcode opcode, std::initializer_list<uint32_t> operands) {
    edited.push_back(spirv::getPrefixedOpcode(operands.size() + 1, opcode));
    edited.insert(edited.end(), operands);
  };
  auto newId = [&] { return edited[kBound]++; };
  constexpr auto kShared = uint32_t(spirv::StorageClass::Workgroup);
  uint32_t threads = 0, word = 0, triple = 0, size = newId();
  // What a pointer points to, and what an array holds.
  DenseMap<uint32_t, uint32_t> inner;
  // The constant with each `SpecId`, and that id for each array that it sizes.
  DenseMap<uint32_t, uint32_t> constants, lengths;

  for (module = module.drop_front(spirv::kHeaderWordCount); !module.empty();) {
    ArrayRef<uint32_t> instruction = module.take_front(module[0] >> 16),
                       x = instruction.drop_front();
    auto opcode = Opcode(module[0] & 0xFFFF);
    module = module.drop_front(instruction.size());
    if (opcode == Opcode::OpDecorate && x[1] == uint32_t(spirv::Decoration::SpecId)) {
      constants[x[2]] = x[0];
      if (x[2] == format::Specialization::threadsId) {
        threads = x[0];
        add(opcode,
            {size, uint32_t(spirv::Decoration::BuiltIn), uint32_t(spirv::BuiltIn::WorkgroupSize)});
      }
    } else if (opcode == Opcode::OpDecorate && x[1] == uint32_t(spirv::Decoration::Location)) {
      lengths[x[0]] = x[2];
      continue;
    } else if (opcode == Opcode::OpSpecConstant && x[1] == threads) {
      word = x[0];
    } else if (opcode == Opcode::OpTypeVector && x[1] == word && x[2] == 3) {
      triple = x[0];
    } else if (opcode == Opcode::OpTypeArray || opcode == Opcode::OpTypePointer) {
      inner[x[0]] = opcode == Opcode::OpTypeArray ? x[1] : x[2];
    } else if (opcode == Opcode::OpVariable && lengths.contains(x[1])) {
      uint32_t array = newId(), pointer = newId();
      add(Opcode::OpTypeArray,
          {array, inner.lookup(inner.lookup(x[0])), constants.at(lengths.at(x[1]))});
      add(Opcode::OpTypePointer, {pointer, kShared, array});
      add(opcode, {pointer, x[1], kShared});
      continue;
    } else if (opcode == Opcode::OpFunction) {
      uint32_t one = newId();
      add(Opcode::OpConstant, {word, one, 1});
      add(Opcode::OpSpecConstantComposite, {triple, size, threads, one, one});
    }
    llvm::append_range(edited, instruction);
  }
  return edited;
}

} // namespace tinsmith::vulkan
