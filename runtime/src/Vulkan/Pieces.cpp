// A shader sees each buffer as a block with one array. Where that is in pieces, its accesses become
// calls of new functions, which switch on the index. So no block of the shader changes.
#include "Vulkan/Pieces.h"

namespace tinsmith::runtime::vulkan {
namespace {

/// From the SPIR-V specification.
enum Word : uint32_t {
  headerWords = 5,
  boundPosition = 3,
  opTypeVoid = 19,
  opTypeInt = 21,
  opTypeRuntimeArray = 29,
  opTypeStruct = 30,
  opTypePointer = 32,
  opTypeFunction = 33,
  opConstant = 43,
  opFunction = 54,
  opFunctionParameter = 55,
  opFunctionEnd = 56,
  opFunctionCall = 57,
  opVariable = 59,
  opLoad = 61,
  opStore = 62,
  opAccessChain = 65,
  opDecorate = 71,
  opUDiv = 134,
  opUMod = 137,
  opAtomicAnd = 240,
  opAtomicOr = 241,
  opSelectionMerge = 247,
  opLabel = 248,
  opSwitch = 251,
  opReturn = 253,
  opReturnValue = 254,
  opUnreachable = 255,
  strideDecoration = 6,
  bindingDecoration = 33,
  bufferClass = 12,
};
constexpr const char *rewriting = "a shader for large tensors";
/// Each has a function. Narrow elements are stored by the two atomic operations, whose results no
/// shader uses.
constexpr uint32_t accesses[] = {opLoad, opStore, opAtomicAnd, opAtomicOr};

class PieceWriter {
public:
  PieceWriter(const Words &module, const tin_allocator &allocator, List<uint32_t> &edited)
      : module(module), allocator(allocator), edited(edited), bound(module[boundPosition]) {}

  tin_status run(uint32_t regionCount, const Pieces &pieces, uint32_t pieceBytes) {
    if (!ids.create(allocator, size_t{bound} + 1, rewriting))
      return TIN_ERROR_OUT_OF_MEMORY;
    forEachInstruction(
        [&](uint32_t opcode, const Words &x) { survey(opcode, x, regionCount, pieces); });
    append(Words(module.data(), headerWords));
    bool hasDeclared = false;
    forEachInstruction([&](uint32_t opcode, const Words &x) {
      if (opcode == opFunction && !std::exchange(hasDeclared, true))
        forEachSplit([&](uint32_t variable) { declare(variable, pieceBytes); });
      rewrite(opcode, x);
    });
    forEachSplit([&](uint32_t variable) {
      for (uint32_t opcode : accesses)
        if (about(variable).usedAccesses >> numberOf(opcode) & 1)
          define(variable, opcode);
    });
    if (lacksMemory)
      return TIN_ERROR_OUT_OF_MEMORY;
    edited[boundPosition] = bound;
    return TIN_OK;
  }

private:
  /// What is known of an id of the original.
  struct Id {
    /// Of a variable or an access chain. A type has what it holds or points to.
    uint32_t type;
    uint32_t stride;
    /// Of an access chain.
    uint32_t variable, index;
    /// Of a buffer in pieces. Its new ids are those of the functions, and then of the pieces.
    uint32_t further, secondBinding, firstNewId, elementPointer, pieceLength;
    /// A bit for each of the `accesses`, and the constants that its atomic operations take.
    uint32_t usedAccesses, scope, semantics;
    /// Of an element's type.
    uint32_t loaderType, storerType;
  };

  /// The last stands for any id that is out of bounds.
  Id &about(uint32_t id) { return ids[std::min<size_t>(id, ids.size() - 1)]; }
  Id &arrayOf(uint32_t variable) { return about(about(about(about(variable).type).type).type); }
  static uint32_t numberOf(uint32_t opcode) {
    return std::find(std::begin(accesses), std::end(accesses), opcode) - accesses;
  }
  uint32_t functionOf(uint32_t variable, uint32_t opcode) {
    return about(variable).firstNewId + numberOf(opcode);
  }
  uint32_t pieceOf(uint32_t variable, uint32_t piece) {
    return piece == 0 ? variable : about(variable).firstNewId + std::size(accesses) + piece - 1;
  }
  /// Null unless the instruction accesses a buffer in pieces.
  const Id *chainOf(uint32_t opcode, const Words &x) {
    size_t pointer = opcode == opStore ? 0 : 2, length = opcode == opStore  ? 2
                                                         : opcode == opLoad ? 3
                                                                            : 6;
    if (numberOf(opcode) == std::size(accesses) || x.size() < length)
      return nullptr;
    return about(x[pointer]).variable != 0 ? &about(x[pointer]) : nullptr;
  }

  template <typename Visit>
  void forEachInstruction(Visit visit) const {
    for (size_t start = headerWords, length = 0; start < module.size(); start += length) {
      length = std::clamp<size_t>(module[start] >> 16, 1, module.size() - start);
      visit(module[start] & 0xFFFF, Words(module.data() + start + 1, length - 1));
    }
  }
  template <typename Visit>
  void forEachSplit(Visit visit) {
    for (uint32_t id = 0; id < ids.size(); ++id)
      if (ids[id].elementPointer != 0)
        visit(id);
  }

  void append(const Words &words) {
    for (uint32_t word : words)
      lacksMemory |= !lacksMemory && !edited.append(allocator, word, rewriting);
  }
  /// `more` words will follow.
  [[gnu::noinline]] void add(uint32_t opcode, std::initializer_list<uint32_t> operands,
                             size_t more = 0) {
    uint32_t first = uint32_t(1 + operands.size() + more) << 16 | opcode;
    append(Words(&first, 1));
    append(Words(operands.begin(), operands.size()));
  }

  void survey(uint32_t opcode, const Words &x, uint32_t regionCount, const Pieces &pieces) {
    if (opcode == opTypeVoid && !x.empty())
      voidType = x[0];
    if (x.size() < 2)
      return;
    if (opcode == opTypeInt && x[1] == 32)
      word = x[0];
    else if (opcode == opTypeRuntimeArray || opcode == opTypeStruct || opcode == opTypePointer)
      about(x[0]).type = x[x.size() - 1];
    else if (opcode == opVariable)
      about(x[1]).type = x[0];
    else if (const Id *chain = chainOf(opcode, x))
      noteAccess(about(chain->variable), opcode, x);
    else if (opcode == opAccessChain && x.size() == 5 && about(x[2]).further != 0)
      noteChain(x[1], x[0], x[2], x[4]);
    else if (opcode == opDecorate && x.size() == 3 && x[1] == strideDecoration)
      about(x[0]).stride = x[2];
    else if (opcode == opDecorate && x.size() == 3 && x[1] == bindingDecoration &&
             x[2] - 1 < regionCount) {
      const uint8_t *own = pieces.further + x[2] - 1;
      about(x[0]).further = *own;
      about(x[0]).secondBinding = std::accumulate(pieces.further, own, regionCount + 1);
    }
  }

  void noteChain(uint32_t chain, uint32_t type, uint32_t variable, uint32_t index) {
    about(chain).variable = variable;
    about(chain).index = index;
    Id &buffer = about(variable);
    if (std::exchange(buffer.elementPointer, type) == 0)
      buffer.firstNewId = std::exchange(bound, bound + std::size(accesses) + buffer.further);
  }

  static void noteAccess(Id &buffer, uint32_t opcode, const Words &x) {
    buffer.usedAccesses |= 1U << numberOf(opcode);
    if (opcode != opLoad && opcode != opStore) {
      buffer.scope = x[3];
      buffer.semantics = x[4];
    }
  }

  /// The access chains stay. Only a specialization that needs whole tensors still uses them.
  void rewrite(uint32_t opcode, const Words &x) {
    if (const Id *chain = chainOf(opcode, x)) {
      uint32_t function = functionOf(chain->variable, opcode);
      if (opcode == opLoad)
        return add(opFunctionCall, {x[0], x[1], function, chain->index});
      return add(opFunctionCall,
                 {voidType, bound++, function, chain->index, x[opcode == opStore ? 1 : 5]});
    }
    add(opcode, {}, x.size());
    append(x);
    if (opcode != opDecorate || x.size() < 2 || about(x[0]).elementPointer == 0)
      return;
    for (uint32_t piece = 1; piece <= about(x[0]).further; ++piece) {
      uint32_t own = about(x[0]).secondBinding + piece - 1;
      Words rest = x[1] == bindingDecoration ? Words(&own, 1) : Words(x.data() + 2, x.size() - 2);
      add(opDecorate, {pieceOf(x[0], piece), x[1]}, rest.size());
      append(rest);
    }
  }

  void declare(uint32_t variable, uint32_t pieceBytes) {
    Id &buffer = about(variable), &array = arrayOf(variable), &element = about(array.type);
    for (uint32_t piece = 1; piece <= buffer.further; ++piece)
      add(opVariable, {buffer.type, pieceOf(variable, piece), bufferClass});
    add(opConstant, {word, buffer.pieceLength = bound++, pieceBytes / std::max(array.stride, 1U)});
    if (zero == 0)
      add(opConstant, {word, zero = bound++, 0});
    if (element.loaderType != 0)
      return;
    add(opTypeFunction, {element.loaderType = bound++, array.type, word});
    add(opTypeFunction, {element.storerType = bound++, voidType, word, array.type});
  }

  void define(uint32_t variable, uint32_t opcode) {
    bool stores = opcode != opLoad;
    const Id &buffer = about(variable);
    uint32_t element = arrayOf(variable).type, index = bound++, value = bound++;
    add(opFunction, {stores ? voidType : element, functionOf(variable, opcode), 0,
                     stores ? about(element).storerType : about(element).loaderType});
    add(opFunctionParameter, {word, index});
    if (stores)
      add(opFunctionParameter, {element, value});
    uint32_t number = bound++, inPiece = bound++, end = bound++;
    add(opLabel, {bound++});
    add(opUDiv, {word, number, index, buffer.pieceLength});
    add(opUMod, {word, inPiece, index, buffer.pieceLength});
    add(opSelectionMerge, {end, 0});
    uint32_t firstCase = std::exchange(bound, bound + 1 + buffer.further);
    add(opSwitch, {number, firstCase}, size_t{2} * buffer.further);
    for (uint32_t piece = 1; piece <= buffer.further; ++piece)
      for (uint32_t operand : {piece, firstCase + piece})
        append(Words(&operand, 1));
    for (uint32_t piece = 0; piece <= buffer.further; ++piece) {
      uint32_t pointer = bound++, loaded = bound++;
      add(opLabel, {firstCase + piece});
      add(opAccessChain, {buffer.elementPointer, pointer, pieceOf(variable, piece), zero, inPiece});
      if (opcode == opLoad)
        add(opLoad, {element, loaded, pointer});
      else if (opcode == opStore)
        add(opStore, {pointer, value});
      else
        add(opcode, {element, loaded, pointer, buffer.scope, buffer.semantics, value});
      if (stores)
        add(opReturn, {});
      else
        add(opReturnValue, {loaded});
    }
    add(opLabel, {end});
    add(opUnreachable, {});
    add(opFunctionEnd, {});
  }

  Words module;
  const tin_allocator &allocator;
  List<uint32_t> &edited;
  Array<Id> ids;
  /// The next free id.
  uint32_t bound;
  uint32_t voidType = 0, word = 0, zero = 0;
  bool lacksMemory = false;
};

} // namespace

tin_status bindInPieces(const Words &module, uint32_t regionCount, const Pieces &pieces,
                        uint32_t pieceBytes, const tin_allocator &allocator,
                        List<uint32_t> &edited) {
  return PieceWriter(module, allocator, edited).run(regionCount, pieces, pieceBytes);
}

} // namespace tinsmith::runtime::vulkan
