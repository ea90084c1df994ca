// Builds loops and index arithmetic from dimension expressions.
#include "tinsmith/Conversion/Kernels/LoopBuilder.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace tinsmith::tin;
using arith::CmpIPredicate;

namespace tinsmith::kernels {

static int depthOf(Value value) {
  int depth = 0;
  for (Region *region = value.getParentRegion(); region; region = region->getParentRegion())
    ++depth;
  return depth;
}

Dim Lanes::at(const Dim &expression, const Dim &lane) const {
  std::optional<StringRef> name = variable.asSymbol();
  return name ? expression.substitute(*name, lane) : expression;
}

void LoopBuilder::hoistTo(Region *region) {
  if (b.getBlock()->getParent() != region)
    b.setInsertionPoint(region->findAncestorOpInRegion(*b.getBlock()->getParentOp()));
}

template <typename Op, typename... Leading>
Value LoopBuilder::hoisted(Value x, Value y, Leading... leading) {
  Value &result = emitted[{TypeID::get<Op>(), (int(leading) + ... + 0), x, y}];
  if (!result) {
    OpBuilder::InsertionGuard guard(b);
    hoistTo((depthOf(x) > depthOf(y) ? x : y).getParentRegion());
    result = Op::create(b, leading..., x, y);
  }
  return result;
}

Value LoopBuilder::constant(int64_t number) {
  Value &result = constants[number];
  if (!result) {
    OpBuilder::InsertionGuard guard(b);
    Region *region = b.getBlock()->getParent();
    while (!isa<FunctionOpInterface>(region->getParentOp()))
      region = region->getParentRegion();
    b.setInsertionPointToStart(&region->front());
    APInt bits(64, number, /*isSigned=*/true);
    hasOverflowed |= !bits.isSignedIntN(indexType.getWidth());
    result =
        arith::ConstantOp::create(b, b.getIntegerAttr(indexType, bits.trunc(indexType.getWidth())));
  }
  return result;
}

Value LoopBuilder::floorDivision(const Dim &dividend, const Dim &divisor) {
  Value x = value(dividend), y = value(max(divisor, 1));
  if (provablyNonNegative(dividend))
    return hoisted<arith::DivUIOp>(x, y);
  // Below zero, floor(x / y) is ~(~x / y).
  Value sign = hoisted<arith::ShRSIOp>(x, constant(indexType.getWidth() - 1));
  return hoisted<arith::XOrIOp>(hoisted<arith::DivUIOp>(hoisted<arith::XOrIOp>(x, sign), y), sign);
}

Value LoopBuilder::atomValue(const Dim::Atom &atom) {
  using Kind = Dim::Atom::Kind;
  if (atom.isVariable())
    return atom.kind == Kind::Symbol ? symbols(atom.name) : variables.at(atom.name);
  if (atom.kind == Kind::FloorDiv)
    return floorDivision(atom.operands[0], atom.operands[1]);
  Value result = value(atom.operands.front());
  for (const Dim &operand : llvm::drop_begin(atom.operands)) {
    Value next = value(operand);
    if (atom.kind == Kind::Min) {
      result = hoisted<arith::MinSIOp>(result, next);
    } else if (atom.kind == Kind::Max) {
      result = hoisted<arith::MaxSIOp>(result, next);
    } else {
      // With 1 taken from both, an extent of 1 has no bits, and equal extents have the same.
      Value one = constant(1), bits = hoisted<arith::SubIOp>(result, one);
      bits = hoisted<arith::OrIOp>(bits, hoisted<arith::SubIOp>(next, one));
      result = hoisted<arith::AddIOp>(bits, one);
    }
  }
  return result;
}

Value LoopBuilder::value(const Dim &dim) {
  // Outer operands first, so that partial results hoist. The constant goes last, where it can
  // become part of an address.
  auto outerFirst = [](Values &values) {
    llvm::stable_sort(values, [](Value x, Value y) { return depthOf(x) < depthOf(y); });
  };
  Values terms;
  for (const Dim::Term &term : dim.terms()) {
    Values factors;
    if (term.coefficient != 1)
      factors.push_back(constant(term.coefficient));
    for (const Dim::AtomRef &atom : term.factors)
      factors.push_back(atomValue(*atom));
    outerFirst(factors);
    Value &product = terms.emplace_back(factors.front());
    for (Value factor : llvm::drop_begin(factors))
      product = hoisted<arith::MulIOp>(product, factor);
  }
  outerFirst(terms);
  if (dim.constantTerm() != 0 || terms.empty())
    terms.push_back(constant(dim.constantTerm()));
  Value sum = terms.front();
  for (Value term : llvm::drop_begin(terms))
    sum = hoisted<arith::AddIOp>(sum, term);
  return sum;
}

Dim LoopBuilder::bind(Value value, const Dim &extent) {
  Dim variable = indexVariable("i" + Twine(variables.size()), extent);
  if (std::optional<StringRef> name = variable.asSymbol())
    variables[*name] = value;
  return variable;
}

Value LoopBuilder::less(const Dim &x, const Dim &y) {
  Value left = value(x);
  return hoisted<arith::CmpIOp>(left, value(y), CmpIPredicate::slt);
}

Value LoopBuilder::within(const Dim &position, const Dim &extent, Value condition) {
  if (provablyNonNegative(position) && provablyBelow(position, extent))
    return condition;
  Value left = value(position);
  Value inside = hoisted<arith::CmpIOp>(left, value(extent), CmpIPredicate::ult);
  return condition ? hoisted<arith::AndIOp>(condition, inside) : inside;
}

Value LoopBuilder::splat(Value scalar, const Lanes &lanes) {
  if (lanes.count == 1)
    return scalar;
  return vector::BroadcastOp::create(b, lanes.typeOf(scalar.getType()), scalar);
}

Value LoopBuilder::laneNumbers(const Lanes &lanes, Type integer) {
  auto numbers = llvm::map_to_vector(llvm::seq(lanes.count), [&](int64_t lane) -> Attribute {
    return b.getIntegerAttr(integer, lane);
  });
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get({lanes.count}, integer), numbers));
}

Value LoopBuilder::activeMask(const Lanes &lanes) {
  Value numbers = laneNumbers(lanes, b.getI32Type());
  Value active = ScalarMath(b, indexType).cast(value(lanes.active), b.getI32Type());
  Value limit = vector::BroadcastOp::create(b, numbers.getType(), active);
  return arith::CmpIOp::create(b, CmpIPredicate::slt, numbers, limit);
}

Values LoopBuilder::loop(const Dim &begin, const Dim &end, const Dim &extent, ValueRange initial,
                         Body body) {
  if (provablyAtMost(end, begin))
    return Values(initial);
  if (end - begin == 1)
    return body(begin, initial);
  Value first = value(begin), last = value(end);
  auto op = scf::ForOp::create(b, first, last, constant(1), initial,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(b, body(bind(op.getInductionVar(), extent), op.getRegionIterArgs()));
  return op.getResults();
}

void LoopBuilder::loop(const Dim &begin, const Dim &end, const Dim &extent,
                       function_ref<void(const Dim &)> body) {
  loop(begin, end, extent, {}, [&](const Dim &position, ValueRange) {
    body(position);
    return Values();
  });
}

Values LoopBuilder::nest(ArrayRef<Interval> ranges, ArrayRef<Dim> extents, ValueRange initial,
                         NestBody body) {
  if (ranges.empty())
    return body({}, initial);
  return nest(ranges.drop_back(), extents.drop_back(), initial,
              [&](ArrayRef<Dim> outer, ValueRange carried) {
                return loop(ranges.back().begin, ranges.back().end, extents.back(), carried,
                            [&](const Dim &position, ValueRange inner) {
                              Shape index(outer);
                              index.push_back(position);
                              return body(index, inner);
                            });
              });
}

Values LoopBuilder::nest(ArrayRef<Dim> extents, ValueRange initial, NestBody body) {
  auto ranges = llvm::map_to_vector(extents, [](const Dim &end) { return Interval{0, end}; });
  return nest(ranges, extents, initial, body);
}

Values LoopBuilder::vectorLoop(const Dim &extent, int64_t width, ValueRange initial,
                               VectorBody body) {
  Dim whole = floorDiv(extent, width), rest = extent - whole * width;
  Lanes full = Lanes::full(width);
  Values carried = loop(0, whole, whole, initial, [&](const Dim &vector, ValueRange values) {
    return body(vector * width + full.variable, full, values);
  });
  if (rest == 0)
    return carried;
  Lanes partial = Lanes::partial(width, rest);
  auto tail = [&] { return body(whole * width + partial.variable, partial, carried); };
  if (rest.isConstant())
    return tail();
  return branch(less(0, rest), ValueRange(carried).getTypes(), tail, [&] { return carried; });
}

void LoopBuilder::vectorLoop(const Dim &extent, int64_t width,
                             function_ref<void(const Dim &, const Lanes &)> body) {
  vectorLoop(extent, width, {}, [&](const Dim &position, Lanes lanes, ValueRange) {
    if (std::optional<int64_t> active = lanes.active.constant())
      lanes.count = std::min<int64_t>(lanes.count, llvm::PowerOf2Ceil(*active));
    body(position, lanes);
    return Values();
  });
}

Values LoopBuilder::branch(Value condition, TypeRange types, function_ref<Values()> then,
                           function_ref<Values()> otherwise) {
  auto op = scf::IfOp::create(b, types, condition, /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.thenBlock());
  scf::YieldOp::create(b, then());
  b.setInsertionPointToStart(op.elseBlock());
  scf::YieldOp::create(b, otherwise());
  return op.getResults();
}

void LoopBuilder::ifLess(const Dim &x, const Dim &y, function_ref<void()> then,
                         function_ref<void()> otherwise) {
  auto run = [](function_ref<void()> side) {
    if (side)
      side();
    return Values();
  };
  if (provablyBelow(x, y))
    run(then);
  else if (provablyAtMost(y, x))
    run(otherwise);
  else
    branch(less(x, y), {}, [&] { return run(then); }, [&] { return run(otherwise); });
}

} // namespace tinsmith::kernels
