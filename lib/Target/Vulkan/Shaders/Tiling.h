// How workgroups divide a GEMM among their threads.
#pragma once

#include "LeftMatrices.h"
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"

namespace tinsmith::vulkan {

/// What a GEMM shader multiplies with. Matrices round their operands to f16, and `mul.i8` takes the
/// words apart where the device has no dot product.
constexpr llvm::StringLiteral kFma = "fma", kCooperativeMatrix = "cooperative_matrix",
                              kSignedDot = "sdot", kMulInt8 = "mul.i8";

/// The most of a worker's accumulators, and of the vectors that a thread reads from one operand for
/// a round.
constexpr int64_t kMostAccumulators = 32, kMostLines = 16;

/// What all tilings of a GEMM have in common. The sum advances in quads: vectors of four words. A
/// worker is a thread or, with cooperative matrices, a subgroup.
struct GemmForm {
  /// Which elements of the right operand are neighbours: those of a row, the four terms of a quad
  /// and then the columns, or all of a column's.
  enum class Order { Rows, Quads, Columns };

  static GemmForm of(const kernels::Accesses &accesses, const kernels::Contraction &problem,
                     llvm::StringRef instruction, const Variant &variant);

  /// Of one accumulator.
  int64_t rows() const { return matrices ? matrices->rows : 1; }
  int64_t vectors() const { return matrices ? matrices->columns / kLanes : 1; }
  int64_t threadsPerWorker() const { return matrices ? matrices->subgroup : 1; }
  int64_t quadsPerStep() const { return matrices ? matrices->depth / kLanes : 1; }
  /// Whether a vector of the right operand is a quad of one column, or else a word of four.
  bool readsQuads() const { return rhsOrder != Order::Rows; }
  bool isColumnMajor() const { return matrices && readsQuads(); }
  /// Shared memory is an array of quads, which take half the room in f16.
  int64_t elementsPerVector() const { return matrices ? 2 : 1; }

  std::optional<Matrices> matrices;
  Order rhsOrder = Order::Rows;
};

/// In numbers, or in a shader's constants.
template <typename Number>
struct TileShape {
  Number rows() const { return down * tall * form.rows(); }
  Number vectors() const { return across * wide * form.vectors(); }
  Number workers() const { return down * across * slices; }
  Number threads() const { return workers() * form.threadsPerWorker(); }
  Number quadsPerRound() const { return slices * quads; }
  /// Of the two tiles in shared memory. The excess spreads rows over the banks, and keeps them
  /// aligned for matrices.
  Number lhsStride() const { return quadsPerRound() + form.elementsPerVector(); }
  Number rhsLines() const { return kLanes * (form.isColumnMajor() ? vectors() : quadsPerRound()); }
  Number rhsStride() const {
    return form.isColumnMajor() ? lhsStride()
                                : vectors() + (form.matrices || form.readsQuads() ? 2 : 0);
  }

  GemmForm form;
  /// A worker's accumulators.
  Number tall, wide;
  /// A workgroup's workers. Those along the third axis, the slices, divide each sum among them.
  Number down, across, slices;
  /// What a slice adds in a round.
  Number quads;
  /// The workgroups that divide each sum among them. A second step adds up what they leave.
  Number splits = 1;
};

struct Tiling : TileShape<int64_t> {
  bool sumsThroughMemory() const { return slices > 1 || form.matrices; }
  /// The elements of shared memory that one accumulator of every worker takes.
  int64_t lengthOfSums() const {
    return workers() * form.rows() * form.vectors() * form.elementsPerVector();
  }
  /// Of the tiles. A thread that has no line left of one writes to a spare place after them.
  int64_t stagedLength() const;
  int64_t sharedLength() const {
    return std::max(stagedLength(),
                    sumsThroughMemory() ? lengthOfSums() * accumulatorsPerPass() : 1);
  }
  int64_t sharedBytes() const { return sharedLength() * 16 / form.elementsPerVector(); }
  /// How many of a worker's accumulators go through shared memory at once.
  int64_t accumulatorsPerPass() const;
  /// Whether the generator can obey it.
  bool isPossible() const;

  /// A lowering's tile is a worker's rows, columns and words of the sum in a round. Absent unless
  /// that is a whole number of accumulators and quads.
  static std::optional<Tiling> of(const tin::LoweringSpec &lowering, const GemmForm &form);

  /// Whether the operands pass through shared memory. If not, each thread reads its own.
  bool isStaged = true;
  /// Whether matrices of the left operand are loaded from its buffer, and only the right is staged.
  bool loadsLeftMatrices = false;
  /// Whether the GEMM is the second of the three steps of Winograd's method.
  bool isWinograd = false;
};

/// The tilings that a shader is to have.
Choices<Tiling> tilingsOf(const ShaderBuilder &builder, const kernels::Contraction &problem,
                          const tin::LoweringSpec &lowering);

/// Whether a shape of matrices has any tiling that every device can run.
bool hasTilings(const Matrices &shape);

inline Dim quadsPerTap(const kernels::Contraction &problem) {
  return ceilDiv(problem.stepsPerTap(), kLanes);
}

} // namespace tinsmith::vulkan
