// Winograd's F(2x2, 3x3), which takes 16 products for four results in place of 36.
//
// It has three steps: both operands are transformed into scratch memory, a GEMM multiplies each of
// their 16 points, and the products are transformed back. So the stored weights stay as they are,
// and the runtime may choose between this and the direct method.
#pragma once

#include "GemmOperands.h"

namespace tinsmith::vulkan {

constexpr int64_t kWinogradPoints = 16, kWinogradOutputTile = 2;

/// Whether the method can compute a GEMM, and its kernel allows a change of rounding.
bool fitsWinograd(const kernels::Contraction &problem);

/// Scratch memory has the inputs' points, the weights' and the products, and counts vectors.
struct WinogradSizes {
  explicit WinogradSizes(const kernels::Contraction &problem);

  /// Each of these is the size of one point.
  Dim inputs() const { return tiles * inputVectors; }
  int64_t weights() const { return kLanes * inputVectors * outputVectors; }
  Dim products() const { return tiles * outputVectors; }
  /// Puts the other two steps around those of the GEMM.
  Specialization withTransforms(Specialization gemm, const Extent &tileCount,
                                int64_t threads) const;

  /// The images, and their tiles along both axes.
  Shape tileShape;
  Dim tiles;
  int64_t inputVectors, outputVectors;
};

class Winograd {
public:
  /// `direct` stores the result.
  Winograd(ShaderBuilder &builder, Specializer &constants, const kernels::Contraction &problem,
           const GemmOperands &direct);

  void transformOperands();
  GemmOperands points();
  void transformResult();

private:
  void transformInput(const Dim &item);
  void transformWeights(const Dim &item);
  mlir::Value inputAt(const Dim &image, const Dim &y, const Dim &x, const Dim &channel,
                      const Lanes &lanes);
  mlir::Value convolveDirectly(llvm::ArrayRef<Dim> pixel, const Dim &vector);

  ShaderBuilder &builder;
  kernels::LoopBuilder &loops;
  Specializer &constants;
  const kernels::Contraction &problem;
  const GemmOperands &direct;
  tin::Window window;
  WinogradSizes sizes;
  Dim firstWeight, firstProduct;
};

} // namespace tinsmith::vulkan
