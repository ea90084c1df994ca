// Rewrites a shader's numbers of 8, 16 and 64 bits as words of 32, which every device has.
//
// A value becomes its *parts*, which have as many lanes as it has. A narrow number is one word,
// with zeros above it, and a wide one is two. In buffers, numbers keep their sizes.
#include "WordTypes.h"

#include "Bindings.h"
#include "Shaders/ShaderBuilder.h"
#include "WideInteger.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tinsmith::vulkan {
namespace {

using Words = SmallVector<Value, 2>;
constexpr int64_t kWordBits = 32, kWordBytes = 4, kWordsInVector = 4;

int64_t bitsOfElement(Type type) { return getElementTypeOrSelf(type).getIntOrFloatBitWidth(); }

int64_t laneCount(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

Type withLanes(int64_t lanes, Type element) {
  return lanes == 1 ? element : VectorType::get({lanes}, element);
}

bool isCastOfBits(Operation *op) {
  return isa<arith::BitcastOp, spirv::BitcastOp, vector::BitCastOp>(op);
}

/// Such an op does the same to each part.
bool onlyMovesBits(Operation *op) {
  return isa<arith::SelectOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp, vector::BroadcastOp,
             vector::ExtractOp, vector::InsertOp, vector::ShuffleOp, vector::FromElementsOp,
             spirv::CompositeConstructOp, spirv::CompositeExtractOp, ub::PoisonOp>(op);
}

bool readsSigned(Operation *op) {
  using enum arith::CmpIPredicate;
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate());
  return isa<arith::DivSIOp, arith::RemSIOp, arith::ShRSIOp, arith::MinSIOp, arith::MaxSIOp,
             arith::ExtSIOp, arith::SIToFPOp, math::AbsIOp>(op);
}

bool isIntegerArithmetic(Operation *op) {
  return readsSigned(op) ||
         isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp, arith::RemUIOp,
             arith::ShLIOp, arith::ShRUIOp, arith::MinUIOp, arith::MaxUIOp, arith::CmpIOp,
             arith::ExtUIOp, arith::TruncIOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(
             op);
}

class WordRewriter {
public:
  WordRewriter(spirv::FuncOp function, bool keepsF16)
      : function(function), b(function.getLoc(), function.getContext()), word(b.getI32Type()) {
    function.walk([&](Operation *op) {
      for (Type type : op->getResultTypes()) {
        keeps16 |= keepsF16 && getElementTypeOrSelf(type).isF16();
        keeps64 |= getElementTypeOrSelf(type).isF64();
      }
    });
  }

  void run() {
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (llvm::any_of(llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()),
                       [&](Type type) { return changes(type); }))
        ops.push_back(op);
    });
    if (!llvm::all_of(ops, [&](Operation *op) { return canRewrite(op); }))
      return;
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      rewrite(op);
    }
    for (Operation *op : ops)
      op->dropAllReferences();
    for (Operation *op : llvm::reverse(ops))
      op->erase();
    for (auto [block, count] : staleArguments)
      block->eraseArguments(1, count);
    eraseUnusedCode(function);
  }

private:
  bool changes(Type type) const {
    if (!getElementTypeOrSelf(type).isIntOrFloat() || isa<spirv::CooperativeMatrixType>(type))
      return false;
    int64_t bits = bitsOfElement(type);
    return bits == 8 || (bits == 16 && !keeps16) || (bits == 64 && !keeps64);
  }
  bool isWide(Type type) const { return changes(type) && bitsOfElement(type) == 64; }

  SmallVector<Type, 2> partTypes(Type type) const {
    if (!changes(type))
      return {type};
    return SmallVector<Type, 2>(isWide(type) ? 2 : 1, withLanes(laneCount(type), word));
  }

  bool canRewrite(Operation *op) const {
    auto types = llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes());
    if (isa<spirv::LoadOp, spirv::StoreOp>(op))
      return ArrayElement::of(op->getOperand(0)) &&
             llvm::all_of(types, [](Type x) { return laneCount(x) != 3; });
    if (isCastOfBits(op))
      return llvm::all_of(types,
                          [&](Type x) { return changes(x) || bitsOfElement(x) == kWordBits; });
    if (isIntegerArithmetic(op))
      return llvm::all_of(types, [&](Type x) {
        Type element = getElementTypeOrSelf(x);
        return element.isInteger() || element.isF32() || (element.isF64() && !changes(x));
      });
    return onlyMovesBits(op) || isa<arith::ConstantOp, scf::IfOp, scf::ForOp, scf::YieldOp>(op);
  }

  Words partsOf(Value value) const {
    return changes(value.getType()) ? parts.at(value) : Words{value};
  }
  Words partsOf(ValueRange values) const {
    Words all;
    for (Value value : values)
      all.append(partsOf(value));
    return all;
  }

  /// Deals the parts out to the values.
  void replace(ValueRange values, ValueRange all) {
    for (Value value : values) {
      ValueRange own = all.take_front(partTypes(value.getType()).size());
      all = all.drop_front(own.size());
      if (changes(value.getType()))
        parts[value] = Words(own);
      else
        value.replaceAllUsesWith(own.front());
    }
  }

  void rewrite(Operation *op) {
    Words results;
    if (isa<scf::IfOp, scf::ForOp, scf::YieldOp>(op))
      results = rewriteControl(op);
    else if (auto constant = dyn_cast<arith::ConstantOp>(op))
      results = rewriteConstant(constant);
    else if (auto load = dyn_cast<spirv::LoadOp>(op))
      results = rewriteLoad(load);
    else if (auto store = dyn_cast<spirv::StoreOp>(op))
      rewriteStore(store);
    else if (isCastOfBits(op))
      results = rewriteCastOfBits(op->getOperand(0), op->getResult(0));
    else if (onlyMovesBits(op))
      results = rewriteMove(op);
    else if (isWide(op->getOperand(0).getType()) || isWide(op->getResult(0).getType()))
      results = rewriteWide(op);
    else
      results = {rewriteNarrow(op)};
    replace(op->getResults(), results);
  }

  Words rewriteControl(Operation *op) {
    if (isa<scf::YieldOp>(op)) {
      scf::YieldOp::create(b, partsOf(op->getOperands()));
      return {};
    }
    OperationState state(op->getLoc(), op->getName(), partsOf(op->getOperands()), {},
                         op->getAttrs());
    for (Type type : op->getResultTypes())
      state.addTypes(partTypes(type));
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    Operation *made = b.create(state);
    if (isa<scf::ForOp>(made)) {
      Block &body = made->getRegion(0).front();
      size_t count = op->getNumResults();
      body.addArguments(state.types, SmallVector<Location>(state.types.size(), op->getLoc()));
      replace(body.getArguments().slice(1, count), body.getArguments().drop_front(1 + count));
      staleArguments.emplace_back(&body, count);
    }
    return Words(made->getResults());
  }

  Words rewriteConstant(arith::ConstantOp op) {
    auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
    SmallVector<Attribute> lanes{op.getValue()};
    if (dense)
      lanes = llvm::to_vector(dense.getValues<Attribute>());
    Words results;
    for (Type type : partTypes(op.getType())) {
      auto words = llvm::map_to_vector(lanes, [&](Attribute lane) -> Attribute {
        APInt bits = isa<FloatAttr>(lane) ? cast<FloatAttr>(lane).getValue().bitcastToAPInt()
                                          : cast<IntegerAttr>(lane).getValue();
        return b.getIntegerAttr(word,
                                bits.zext(64).extractBits(kWordBits, kWordBits * results.size()));
      });
      results.push_back(arith::ConstantOp::create(
          b, dense ? TypedAttr(DenseElementsAttr::get(cast<VectorType>(type), words))
                   : cast<TypedAttr>(words.front())));
    }
    return results;
  }

  Value cloneWith(Operation *op, ValueRange operands, Type type) {
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return copy->getResult(0);
  }

  Words rewriteMove(Operation *op) {
    Words results;
    for (Type type : partTypes(op->getResult(0).getType())) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
        return changes(x.getType()) ? partsOf(x)[results.size()] : x;
      });
      results.push_back(cloneWith(op, operands, type));
    }
    return results;
  }

  Term lowest(Value x, int64_t bits) {
    return bits >= kWordBits ? Term(b, x) : Term(b, x) & ((1 << bits) - 1);
  }

  /// An operand of at most 32 bits, as the op reads it. Floats stay as they are.
  Term widened(Operation *op, Value x) {
    Term value(b, partsOf(x).front());
    int64_t spare = kWordBits - bitsOfElement(x.getType());
    if (getElementTypeOrSelf(x).isInteger(1))
      return {b, cloneWith(op, x, value.typeOf(word))};
    return changes(x.getType()) && readsSigned(op) ? (value << spare) >> spare : value;
  }

  /// From the lowest word of a number.
  Value narrowed(Value x, Type type) {
    int64_t bits = bitsOfElement(type);
    return bits == 1 ? Value(arith::TruncIOp::create(b, type, x)) : Value(lowest(x, bits));
  }

  Value rewriteNarrow(Operation *op) {
    Type type = op->getResult(0).getType();
    Words operands;
    for (Value x : op->getOperands())
      operands.push_back(widened(op, x));
    if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op)) {
      // The other side may be of a width that the shader keeps.
      Type own = partTypes(type).front();
      if (bitsOfElement(own) == 64)
        return cloneWith(op, operands, own);
      if (bitsOfElement(operands[0].getType()) == 64)
        operands[0] = arith::TruncIOp::create(b, withLanes(laneCount(type), word), operands[0]);
      else if (bitsOfElement(operands[0].getType()) == 16)
        operands[0] = arith::ExtUIOp::create(b, own, operands[0]);
      return bitsOfElement(own) == 16 ? Value(arith::TruncIOp::create(b, own, operands[0]))
                                      : narrowed(operands[0], type);
    }
    Value result = cloneWith(op, operands, partTypes(type).front());
    return changes(type) ? narrowed(result, type) : result;
  }

  Words rewriteWide(Operation *op) {
    bool isSigned = readsSigned(op);
    auto wide = [&](Value x) {
      Words own = partsOf(x);
      return WideInteger{Term(b, own[0]), Term(b, own[1])};
    };
    auto wordsOf = [](const WideInteger &x) { return Words{x.low, x.high}; };
    Value first = op->getOperand(0);
    if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
      return wordsOf(WideInteger::fromFloat(Term(b, first)));
    if (isa<arith::ExtSIOp, arith::ExtUIOp>(op)) {
      Term low = widened(op, first);
      if (low.width() < kWordBits)
        low = Term(b, cloneWith(op, first, low.typeOf(word)));
      return wordsOf(WideInteger::fromWord(low, isSigned));
    }

    WideInteger x = wide(first), y = wide(op->getOperands().back());
    return llvm::TypeSwitch<Operation *, Words>(op)
        .Case([&](arith::TruncIOp narrow) -> Words {
          if (bitsOfElement(narrow.getType()) == 16 && keeps16)
            return {cloneWith(op, Value(x.low), narrow.getType())};
          return {narrowed(x.low, narrow.getType())};
        })
        .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto) { return Words{x.toFloat(isSigned)}; })
        .Case([&](math::AbsIOp) { return wordsOf(x.abs()); })
        .Case([&](arith::AddIOp) { return wordsOf(x + y); })
        .Case([&](arith::SubIOp) { return wordsOf(x - y); })
        .Case([&](arith::MulIOp) { return wordsOf(x * y); })
        .Case([&](arith::ShLIOp) { return wordsOf(x.shiftLeft(y.low)); })
        .Case<arith::ShRSIOp, arith::ShRUIOp>(
            [&](auto) { return wordsOf(x.shiftRight(y.low, isSigned)); })
        .Case<arith::DivSIOp, arith::DivUIOp>(
            [&](auto) { return wordsOf(x.divide(y, isSigned).first); })
        .Case<arith::RemSIOp, arith::RemUIOp>(
            [&](auto) { return wordsOf(x.divide(y, isSigned).second); })
        .Case<arith::MinSIOp, arith::MinUIOp>(
            [&](auto) { return wordsOf(x.where(x.isLess(y, isSigned), y)); })
        .Case<arith::MaxSIOp, arith::MaxUIOp>(
            [&](auto) { return wordsOf(y.where(x.isLess(y, isSigned), x)); })
        .Case([&](arith::CmpIOp comparison) {
          using enum arith::CmpIPredicate;
          auto isOneOf = [&](std::initializer_list<arith::CmpIPredicate> predicates) {
            return llvm::is_contained(predicates, comparison.getPredicate());
          };
          Term holds = isOneOf({eq, ne})               ? x.equals(y)
                       : isOneOf({slt, ult, sge, uge}) ? x.isLess(y, isSigned)
                                                       : y.isLess(x, isSigned);
          return Words{isOneOf({ne, sge, uge, sle, ule}) ? !holds : holds};
        })
        .DefaultUnreachable("canRewrite lets no other op pass");
  }

  // A value's *image* is the scalar words that hold it in memory.

  Value laneOf(Value x, int64_t lane) {
    return isa<VectorType>(x.getType()) ? b.createOrFold<vector::ExtractOp>(x, lane) : x;
  }
  Value vectorOf(ValueRange lanes) {
    if (lanes.size() == 1)
      return lanes.front();
    return spirv::CompositeConstructOp::create(b, withLanes(lanes.size(), lanes[0].getType()),
                                               lanes);
  }

  /// Bytes that are only loaded, masked and multiplied as words never leave those words.
  Words imageOf(Value value) {
    if (auto found = images.find(value); found != images.end())
      return found->second;
    Type type = value.getType();
    int64_t bits = bitsOfElement(type), lanes = laneCount(type);
    Operation *op = value.getDefiningOp();
    auto spread = isa_and_present<arith::SelectOp>(op)
                      ? op->getOperand(0).getDefiningOp<vector::BroadcastOp>()
                      : nullptr;
    Words image;
    if (bits < kWordBits && (spread || isa_and_present<arith::XOrIOp>(op))) {
      Words first = imageOf(op->getOperands().take_back(2)[0]),
            second = imageOf(op->getOperands().back());
      for (auto [x, y] : llvm::zip_equal(first, second))
        image.push_back(spread ? Term(b, x).where(Term(b, spread.getSource()), Term(b, y))
                               : Term(b, x) ^ Term(b, y));
      return image;
    }
    for (int64_t lane = 0; lane < lanes; ++lane)
      for (Value part : partsOf(value)) {
        Value own = b.createOrFold<arith::BitcastOp>(word, laneOf(part, lane));
        if (int64_t shift = lane * bits % kWordBits)
          image.back() = Term(b, image.back()) | (Term(b, own) << shift);
        else
          image.push_back(own);
      }
    return image;
  }

  /// Bits beyond the value's own may be anything.
  Words partsFromImage(Value value, const Words &image) {
    Type type = value.getType();
    int64_t bits = bitsOfElement(type);
    if (storedBytesOf(type) % kWordBytes == 0 && changes(type))
      images[value] = image;
    Words results;
    for (Type partType : partTypes(type)) {
      Words lanes;
      for (int64_t start = 0; start < laneCount(type) * bits; start += bits) {
        Term own(b, image[start / kWordBits + results.size()]);
        lanes.push_back(start % kWordBits ? own.unsignedShiftRight(start % kWordBits) : own);
      }
      results.push_back(b.createOrFold<arith::BitcastOp>(partType, lowest(vectorOf(lanes), bits)));
    }
    return results;
  }

  Words rewriteCastOfBits(Value from, Value to) {
    if (bitsOfElement(from.getType()) != bitsOfElement(to.getType()))
      return partsFromImage(to, imageOf(from));
    if (images.contains(from))
      images[to] = Words(images[from]);
    return partsOf(from);
  }

  /// Where a buffer has the words of an element, each of `count` of them.
  Value pointerToWords(ArrayElement element, int64_t count, Term index) {
    return ArrayElement{arrayLike(element.array, withLanes(count, word), "words"), index}.pointer(
        b);
  }

  /// For an element that is smaller than a word: that word, and the element's first bit in it.
  std::pair<Value, Term> locateInWord(ArrayElement element, int64_t bytes) {
    Term position = Term(b, element.index) * bytes;
    return {pointerToWords(element, 1, position.unsignedShiftRight(2)), (position & 3) * 8};
  }

  Value pointerToPart(ArrayElement element, Type type, size_t part) {
    return ArrayElement{arrayLike(element.array, type, "part" + Twine(part)), element.index}
        .pointer(b);
  }

  Words rewriteLoad(spirv::LoadOp op) {
    ArrayElement element = *ArrayElement::of(op.getPtr());
    Words loaded;
    if (!element.isInBuffer()) {
      for (Type type : partTypes(op.getType()))
        loaded.push_back(cloneWith(op, pointerToPart(element, type, loaded.size()), type));
      return loaded;
    }
    int64_t bytes = storedBytesOf(op.getType()), words = bytes / kWordBytes;
    if (words == 0) {
      auto [pointer, shift] = locateInWord(element, bytes);
      loaded.push_back(Term(b, spirv::LoadOp::create(b, pointer)).unsignedShiftRight(shift));
    }
    for (int64_t done = 0, count = std::min(words, kWordsInVector); done < words; done += count) {
      Term index = Term(b, element.index) * (words / count) + done / count;
      Value vector = spirv::LoadOp::create(b, pointerToWords(element, count, index));
      for (int64_t lane = 0; lane < count; ++lane)
        loaded.push_back(laneOf(vector, lane));
    }
    return partsFromImage(op, loaded);
  }

  void rewriteStore(spirv::StoreOp op) {
    ArrayElement element = *ArrayElement::of(op.getPtr());
    if (!element.isInBuffer()) {
      for (auto [number, part] : llvm::enumerate(partsOf(op.getValue()))) {
        Value pointer = pointerToPart(element, part.getType(), number);
        b.clone(*op)->setOperands({pointer, part});
      }
      return;
    }
    Words image = imageOf(op.getValue());
    int64_t bytes = storedBytesOf(op.getValue().getType()), words = bytes / kWordBytes;
    if (words == 0) {
      // Other threads write the word's other bytes.
      auto [pointer, shift] = locateInWord(element, bytes);
      bool hasVulkanModel = function->getParentOfType<spirv::ModuleOp>().getMemoryModel() ==
                            spirv::MemoryModel::Vulkan;
      spirv::Scope scope = hasVulkanModel ? spirv::Scope::QueueFamily : spirv::Scope::Device;
      constexpr auto relaxed = spirv::MemorySemantics::None;
      Value others = (shift.like((1 << 8 * bytes) - 1) << shift) ^ -1;
      spirv::AtomicAndOp::create(b, pointer, scope, relaxed, others);
      spirv::AtomicOrOp::create(b, pointer, scope, relaxed, Term(b, image.front()) << shift);
    }
    for (int64_t done = 0, count = std::min(words, kWordsInVector); done < words; done += count) {
      Term index = Term(b, element.index) * (words / count) + done / count;
      Value pointer = pointerToWords(element, count, index);
      spirv::StoreOp::create(b, pointer, vectorOf(ArrayRef(image).slice(done, count)));
    }
  }

  spirv::FuncOp function;
  ImplicitLocOpBuilder b;
  Type word;
  bool keeps16 = false, keeps64 = false;
  DenseMap<Value, Words> parts, images;
  /// The bodies of loops, and how many of their arguments were replaced.
  SmallVector<std::pair<Block *, unsigned>> staleArguments;
};

} // namespace

void computeInWords(spirv::FuncOp function, bool keepsF16) {
  eraseUnusedCode(function);
  WordRewriter(function, keepsF16).run();
}

} // namespace tinsmith::vulkan
