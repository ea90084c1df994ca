// The operators of com.microsoft whose weights have a few bits, and a scale for each block.
#include "Containers.h"
#include "NarrowTypes.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Bytes hold their values from the low end, along the last axis.
Expr unpackLastAxis(Node &n, Expr bytes, int64_t bits) {
  Shape shape = bytes.shape(), spread = shape;
  spread.push_back(1);
  shape.back() *= 8 / bits;
  Expr shifts = indicesAlong(n, 8 / bits).as(bytes.type()) * bits;
  return ((bytes.reshape(spread) >> shifts) & llvm::maxUIntN(bits)).reshape(shape);
}

Expr bytesOfSize(Node &n, size_t i, int64_t size) {
  expect(elementTypeOf(n.input(i)).isUnsignedInteger(8), "input ", i, " must hold uint8");
  return {n, n.conform(Expr(n, n.input(i)).flat(), Dim(size), n.inputName(i))};
}

Expr floatsOfSize(Node &n, size_t i, int64_t size) {
  Expr all = Expr(n, floatInput(n, i)).as(n.builder.getF32Type()).flat();
  return {n, n.conform(all, Dim(size), n.inputName(i))};
}

/// As `[columns, rows]`, the first `columns` values of each of the rows that input `i` packs.
Expr unpackRows(Node &n, size_t i, int64_t bits, int64_t rows, int64_t columns, int64_t rowBytes) {
  Expr given = bytesOfSize(n, i, rows * rowBytes);
  std::optional<Array> packed = n.findArray(n.input(i));
  if (!packed)
    return unpackLastAxis(n, given.reshape({rows, rowBytes}), bits)
        .slice(1, 0, columns)
        .transpose({1, 0});
  // Folding the above would take far longer for a language model.
  Array transposed({columns, rows}, packed->elementType());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      transposed.mutableValues<uint8_t>()[column * rows + row] =
          packed->values<uint8_t>()[row * rowBytes + column * bits / 8] >> (column * bits % 8) &
          llvm::maxUIntN(bits);
  return {n, n.constant(transposed)};
}

/// The attributes that give the weights' sizes.
struct BlockedMatrix {
  explicit BlockedMatrix(Node &n)
      : depth(n.getInt("K")), width(n.getInt("N")), block(n.getInt("block_size")) {
    expect(depth > 0 && width > 0 && block > 0 && block % 8 == 0 &&
               llvm::isInt<30>(std::max({depth, width, block})),
           "K, N or the block size is out of range");
  }

  int64_t depth, width, block;
};

/// Whether `groups` gives each block as many rows as it has in order, as GPTQ's act-order does.
bool onlyPermutesRows(const Array &groups, int64_t block) {
  auto sorted = llvm::to_vector(groups.values<int64_t>());
  llvm::sort(sorted);
  return llvm::all_of(llvm::enumerate(sorted),
                      [&](auto row) { return row.value() == int64_t(row.index()) / block; });
}

class NBitsMatMul : BlockedMatrix {
public:
  explicit NBitsMatMul(Node &n)
      : BlockedMatrix(n), n(n), bits(n.getInt("bits", 4)),
        blocks(llvm::divideCeilSigned(depth, block)), x(n, floatInput(n, 0)) {
    expect(llvm::is_contained({2, 4, 8}, bits), "the weights must have 2, 4 or 8 bits");
    Shape shape = shapeOf(n.inputOfRank(0, 1));
    shape.back() = depth;
    x = {n, n.conform(x.as(n.builder.getF32Type()), shape, "for these weights, the input")};
  }

  Value import() {
    Expr weight = unpackRows(n, kWeight, bits, width, depth, blocks * block * bits / 8);
    if (n.hasInput(kGroups))
      weight = readGroups(weight);
    bool hasRealZeros = n.hasInput(kZeros) && isa<FloatType>(elementTypeOf(n.input(kZeros)));
    Value scale = forEachRow(forEachBlock(kScales));
    Value zero =
        n.hasInput(kZeros) && !hasRealZeros
            ? forEachRow(unpackRows(n, kZeros, bits, width, blocks, (blocks * bits + 7) / 8))
            : n.splat(middle(), weight);
    Value real = n.create<DequantizeOp>(scale.getType(), weight, scale, zero);
    // With either of these, ONNX Runtime computes in floats at any accuracy level.
    constexpr int64_t kInt8Accuracy = 4;
    if (n.getInt("accuracy_level") == kInt8Accuracy && !hasRealZeros && !n.hasInput(kGroups))
      allowInt8Inputs(real);
    Expr y(n, matMulPlusBias(n, x, real, kBias));
    return (hasRealZeros ? y + correctionForZeros() : y).as(elementTypeOf(n.input(0)));
  }

private:
  enum Input : size_t { kWeight = 1, kScales, kZeros, kGroups, kBias };

  double middle() const { return 1 << (bits - 1); }

  /// `[blocks, width]`
  Expr forEachBlock(Input i) {
    return floatsOfSize(n, i, width * blocks).reshape({width, blocks}).transpose({1, 0});
  }

  Value forEachRow(Expr ofBlocks) {
    return groups ? ofBlocks.gather(*groups)
                  : n.sliceAxis(n.repeatEach(ofBlocks, 0, block), 0, 0, depth);
  }

  /// Where the rows can be sorted into whole blocks, the weights stay in blocks.
  Expr readGroups(Expr weight) {
    Expr given(n, indexInput(n, kGroups));
    n.requireAtMost(depth, product(given.shape()), "g_idx must have an entry for each row");
    given = given.flat().slice(0, 0, depth);
    std::optional<Array> known = n.findArray(given);
    if (!known || !onlyPermutesRows(*known, block)) {
      groups = given;
      return weight;
    }
    auto order = llvm::to_vector(llvm::seq(depth));
    llvm::stable_sort(
        order, [of = known->values<int64_t>()](int64_t i, int64_t j) { return of[i] < of[j]; });
    if (llvm::is_sorted(order))
      return weight;
    Array rows({depth}, n.builder.getI64Type());
    llvm::copy(order, rows.mutableValues<int64_t>().begin());
    x = x.gather(n.constant(rows), rankOf(x) - 1);
    return weight.gather(n.constant(rows));
  }

  /// What zero points that are floats add to the product with those in the middle. It takes only
  /// each block's sum of the input, so the weights keep their few bits.
  Value correctionForZeros() {
    Expr shifts = (-forEachBlock(kZeros) + middle()) * forEachBlock(kScales);
    if (groups)
      return asStandard(n, "MatMul", {x, forEachRow(shifts)});
    Shape shape = x.shape(), low(shape.size(), 0), high = low;
    high.back() = blocks * block - depth;
    shape.back() = blocks;
    Shape inBlocks = shape;
    inBlocks.push_back(block);
    Expr sums = Expr(n, n.pad(x, low, high)).reshape(inBlocks).sum(rankOf(x)).reshape(shape);
    return asStandard(n, "MatMul", {sums, shifts});
  }

  Node &n;
  int64_t bits, blocks;
  Expr x;
  /// Each row's block, unless the rows are in order.
  std::optional<Expr> groups;
};

Results importMatMulNBits(Node &n) { return NBitsMatMul(n).import(); }

/// The numbers that the codes of bitsandbytes stand for: FP4, and then NF4.
constexpr float kBnbLevels[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5, 1.0F / 6, 0.25, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5, -1.0F / 6, -0.25},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

/// The blocks run through the whole matrix, and a byte has its first code in the high half.
Results importMatMulBnb4(Node &n) {
  auto [depth, width, block] = BlockedMatrix(n);
  int64_t count = depth * width, bytes = llvm::divideCeilSigned(count, 2);
  Array levels({16}, n.builder.getF32Type());
  llvm::copy(kBnbLevels[n.getInt("quant_type")], levels.mutableValues<float>().begin());
  Expr pairs = bytesOfSize(n, 1, bytes).reshape({bytes, 1});
  Expr codes = Expr(n, n.concat({pairs >> 4, pairs & 0xF}, 1)).flat().slice(0, 0, count);
  Expr scales(n, n.repeatEach(floatsOfSize(n, 2, llvm::divideCeilSigned(count, block)), 0, block));
  Expr weight = Expr(n, n.constant(levels)).gather(codes.asIndex()) * scales.slice(0, 0, count);
  weight = weight.reshape({width, depth});
  if (n.getInt("transB", 1))
    weight = weight.transpose({1, 0});
  // Folding would stop at the first step that makes the weights larger.
  std::optional<Array> known = n.findArray(weight);
  Value y =
      matMulPlusBias(n, floatInput(n, 0), known ? n.constant(*known) : weight, n.inputs.size());
  return n.cast(y, elementTypeOf(n.input(0)));
}

Results importGatherBlockQuantized(Node &n) {
  expect(llvm::all_of(n.inputs, [](Value x) { return !x || isa<TensorType>(x.getType()); }) &&
             !isStandIn(n.input(1)) && !isStandIn(n.input(2)),
         "its inputs must be tensors");
  Type type = elementTypeOf(n.inputOfRank(0, 2));
  int64_t rank = rankOf(n.input(0)), block = n.getInt("block_size", 128);
  int64_t along = normalizeAxis(n.getInt("gather_axis"), rank), bits = n.getInt("bits", 4);
  int64_t axis = normalizeAxis(n.getInt("quantize_axis", 1), rank);
  bool isPacked = type.isUnsignedInteger(8);
  expect(isPacked ? llvm::is_contained({2, 4, 8}, bits) && axis == rank - 1
                  : type.isInteger(4) && bits == 4,
         "the data must have 4 bits, or be uint8 with 2, 4 or 8 bits along its last axis");
  expect(block > 0 && llvm::isInt<30>(block), "the block size ", block, " is out of range");
  expect(along != axis, "it must gather along another axis than that of the blocks");
  Shape blocks = shapeOf(n.input(0));
  Dim extent = blocks[axis] * (isPacked ? 8 / bits : 1);
  blocks[axis] = ceilDiv(extent, block);
  expect(isa<FloatType>(elementTypeOf(n.input(2))), "the scales must be floats");
  Value indices = indexInput(n, 1);
  auto picked = [&](Value x) {
    Expr rows = Expr(n, storageOf(x)).gather(indices, along);
    return isPacked && !isa<FloatType>(rows.type()) ? unpackLastAxis(n, rows, bits) : rows;
  };
  int64_t moved = axis + (axis > along ? rankOf(indices) - 1 : 0);
  auto spread = [&](Value x) {
    return Expr(n, n.repeatEach(x, moved, block)).slice(moved, 0, extent);
  };
  Expr scale = spread(picked(n.conform(n.input(2), blocks, "the scales")));
  Expr zero = scale.like(isPacked ? 1 << (bits - 1) : 0);
  if (n.hasInput(3)) {
    expect(elementTypeOf(n.input(3)) == type, "the data and the zero points must have one type");
    blocks[axis] = ceilDiv(blocks[axis], isPacked ? 8 / bits : 1);
    zero = spread(picked(n.conform(storageOf(n.input(3)), blocks, "the zero points")));
  }
  return Value((picked(n.input(0)).as(scale.type()) - zero.as(scale.type())) * scale);
}

} // namespace

Operators blockWeightOperators() {
  return inMicrosoftDomain({
      {.name = "GatherBlockQuantized",
       .firstOpset = 1,
       .import = importGatherBlockQuantized,
       .limits = "not along the blocks' axis",
       .takes = Takes::Anything},
      {"MatMulBnb4", 1, importMatMulBnb4},
      {"MatMulNBits", 1, importMatMulNBits},
  });
}

} // namespace tinsmith::importer
