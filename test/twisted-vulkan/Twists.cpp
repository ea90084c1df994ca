// Choices that Vulkan leaves to a driver, and that lavapipe never makes.
#include "Twists.h"

#include <bit>
#include <cstdlib>
#include <map>
#include <numbers>

namespace tinsmith::testing {
namespace {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

/// SPIR-V's numbers for the instructions that are read or written.
enum Op : uint32_t {
  ExtInst = 12,
  ExecutionMode = 16,
  TypeBool = 20,
  TypeInt = 21,
  TypeFloat = 22,
  TypeVector = 23,
  Constant = 43,
  ConstantComposite = 44,
  Function = 54,
  CopyObject = 83,
  FConvert = 115,
  Bitcast = 124,
  FMul = 133,
  FDiv = 136,
  Select = 169,
  ULessThan = 176,
  BitwiseOr = 197,
  BitwiseAnd = 199,
};
enum GlslFunction : uint32_t { Fract = 10, Sin = 13, Cos = 14, Sqrt = 31, Fma = 50 };
enum Mode : uint32_t { DenormPreserve = 4459, RoundingModeRTE = 4462 };
constexpr size_t kHeaderWords = 5, kBoundWord = 3;

/// As bits of an f32.
constexpr uint32_t kSign = 0x80000000, kInfinity = 0x7f800000, kBitsOfHalf = 0x7fffe000;
constexpr uint32_t kLargestHalf = 0x477fe000, kSmallestNormalHalf = 0x38800000;

struct Type {
  Op kind;
  uint32_t bits, lanes;

  bool isFloat(uint32_t width) const { return kind == TypeFloat && bits == width; }
  auto operator<=>(const Type &) const = default;
};

class Rewriter {
public:
  Words run(std::span<const uint32_t> code) {
    declarations.assign(code.begin(), code.begin() + kHeaderWords);
    nextId = code[kBoundWord];
    bool inFunction = false;
    for (code = code.subspan(kHeaderWords); !code.empty(); code = code.subspan(code[0] >> 16)) {
      auto op = Op(code[0] & 0xffff);
      Words operands(code.begin() + 1, code.begin() + (code[0] >> 16));
      inFunction |= op == Function;
      note(op, operands);
      if (Id twisted = inFunction ? twist(op, operands) : 0)
        append(body, CopyObject, {operands[0], operands[1], twisted});
      else
        append(inFunction ? body : declarations, op, operands);
    }
    declarations[kBoundWord] = nextId;
    declarations.insert(declarations.end(), body.begin(), body.end());
    return declarations;
  }

private:
  static void append(Words &words, Op op, const Words &operands) {
    words.push_back((operands.size() + 1) << 16 | op);
    words.insert(words.end(), operands.begin(), operands.end());
  }

  /// Remembers modes, types, and which values are f16. Only a value's instruction starts with a
  /// type.
  void note(Op op, const Words &x) {
    if (op == ExecutionMode && x.back() == 16) {
      truncates &= x[1] != RoundingModeRTE;
      flushes &= x[1] != DenormPreserve;
    }
    if (op == TypeBool)
      types[x[0]] = {op, 1, 1};
    else if (op == TypeFloat || (op == TypeInt && x[2] == 0))
      types[x[0]] = {op, x[1], 1};
    else if (op == TypeVector && types.contains(x[1]))
      types[x[0]] = {types[x[1]].kind, types[x[1]].bits, x[2]};
    else if (op >= ExtInst && x.size() >= 2 && types.contains(x[0]))
      isHalf[x[1]] = types[x[0]].isFloat(16);
  }

  Id declare(Op op, Words operands, size_t idPosition) {
    operands.insert(operands.begin() + idPosition, nextId);
    append(declarations, op, operands);
    return nextId++;
  }

  Id idOf(Type type) {
    for (auto [id, known] : types)
      if (known == type)
        return id;
    Id id = type.lanes > 1 ? declare(TypeVector, {idOf({type.kind, type.bits, 1}), type.lanes}, 0)
            : type.kind == TypeBool ? declare(TypeBool, {}, 0)
            : type.kind == TypeInt  ? declare(TypeInt, {type.bits, 0}, 0)
                                    : declare(TypeFloat, {type.bits}, 0);
    types[id] = type;
    return id;
  }

  // What follows works on as many lanes as the instruction that is being replaced.

  Id constant(Op kind, uint32_t bits) {
    Id scalar = declare(Constant, {idOf({kind, 32, 1}), bits}, 1);
    Words operands(1 + lanes, scalar);
    operands[0] = idOf({kind, 32, lanes});
    return lanes == 1 ? scalar : declare(ConstantComposite, operands, 1);
  }
  Id word(uint32_t value) { return constant(TypeInt, value); }
  Id number(float value) { return constant(TypeFloat, std::bit_cast<uint32_t>(value)); }

  Id emit(Op op, Op kind, uint32_t bits, Words operands) {
    Id type = idOf({kind, bits, lanes});
    operands.insert(operands.begin(), {type, nextId});
    append(body, op, operands);
    return nextId++;
  }
  Id onWords(Op op, Words operands) { return emit(op, TypeInt, 32, std::move(operands)); }
  Id onFloats(Op op, Words operands) { return emit(op, TypeFloat, 32, std::move(operands)); }
  Id ifBelow(Id x, uint32_t limit, Id then, Id otherwise) {
    return onWords(Select, {emit(ULessThan, TypeBool, 1, {x, word(limit)}), then, otherwise});
  }

  /// Moves an f32 to where the twisted conversion to f16 would put it.
  Id likeHalf(Id value) {
    Id bits = onWords(Bitcast, {value}), size = onWords(BitwiseAnd, {bits, word(~kSign)});
    if (truncates) {
      Id cut = onWords(BitwiseAnd, {size, word(kBitsOfHalf)});
      size = ifBelow(size, kInfinity, ifBelow(cut, kLargestHalf, cut, word(kLargestHalf)), size);
    }
    if (flushes)
      size = ifBelow(size, kSmallestNormalHalf, word(0), size);
    Id sign = onWords(BitwiseAnd, {bits, word(kSign)});
    return onFloats(Bitcast, {onWords(BitwiseOr, {size, sign})});
  }
  Id narrow(Id single) { return emit(FConvert, TypeFloat, 16, {likeHalf(single)}); }
  Id widen(Id half) { return likeHalf(onFloats(FConvert, {half})); }

  /// What replaces the instruction's result, or 0. `x` is its type, its result and its operands.
  Id twist(Op op, const Words &x) {
    if ((op != FConvert && op != FDiv && op != ExtInst) || !types.contains(x[0]))
      return 0;
    Type type = types[x[0]];
    lanes = type.lanes;
    bool halves = truncates || flushes;
    if (op == FConvert && halves && type.isFloat(16))
      return narrow(x[2]);
    if (op == FConvert && halves && type.isFloat(32) && isHalf[x[2]])
      return widen(x[2]);
    if (op == ExtInst && x[3] == Fma && type.isFloat(16) && halves)
      return narrow(onFloats(ExtInst, {x[2], Fma, widen(x[4]), widen(x[5]), widen(x[6])}));
    if (op == FDiv && type.isFloat(32) && wants("rcp"))
      return onFloats(FMul, {x[2], onFloats(FDiv, {number(1), x[3]})});
    if (op == ExtInst && (x[3] == Sin || x[3] == Cos) && wants("turns")) {
      constexpr double turn = 2 * std::numbers::pi;
      Id part = onFloats(ExtInst, {x[2], Fract, onFloats(FMul, {x[4], number(1 / turn)})});
      return onFloats(ExtInst, {x[2], x[3], onFloats(FMul, {part, number(turn)})});
    }
    // The functions from Sin to Sqrt are all those that have an error bound.
    if ((op == FDiv || (op == ExtInst && x[3] >= Sin && x[3] <= Sqrt)) && wants("loose")) {
      Id right = emit(op, TypeFloat, type.bits, {x.begin() + 2, x.end()});
      Id factor = number(1 - 0x1p-23F);
      if (!type.isFloat(32))
        factor = emit(FConvert, TypeFloat, type.bits, {factor});
      return emit(FMul, TypeFloat, type.bits, {right, factor});
    }
    return 0;
  }

  bool truncates = wants("rtz"), flushes = wants("ftz");
  Words declarations, body;
  std::map<Id, Type> types;
  std::map<Id, bool> isHalf;
  Id nextId = 0;
  uint32_t lanes = 1;
};

} // namespace

bool wants(std::string_view twist) {
  const char *all = std::getenv("TWIST");
  return all && std::string_view(all).find(twist) != std::string_view::npos;
}

Words twistShader(std::span<const uint32_t> code) { return Rewriter().run(code); }

} // namespace tinsmith::testing
