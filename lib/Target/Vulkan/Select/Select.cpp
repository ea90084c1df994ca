// Chooses a kernel's method on a GPU. Its sizes are left to the device that runs it.
#include "Select.h"

#include "../Shaders/AttentionTiles.h"
#include "../Shaders/BlockTiles.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// With fewer terms than this, one thread takes them all.
constexpr int64_t kFewestToShare = 32;
/// So many threads fill a device.
constexpr int64_t kEnoughThreads = 1 << 13;

class MethodSelector {
public:
  MethodSelector(KernelOp kernel, const Variant &variant)
      : kernel(kernel), anchor(kernel.getAnchor()), variant(variant) {}

  void run(bool tuned) {
    if (!isEmpty(kernel) && tuned && !fitsDepthwiseShader(anchor) && fitsGemmShader(anchor))
      return gemm(*Contraction::of(anchor));
    if (!isEmpty(kernel) && isa_and_present<BlockMatMulOp>(anchor))
      return blockGemm();
    LoweringSpec spec = otherMethod(tuned);
    kernel.setLoweringAttr(spec.toAttribute(kernel.getContext()));
    if (spec.method == LoweringMethod::Attention)
      addDecodeAttention();
  }

private:
  int64_t typical(const Dim &dim) const { return typicalSize(dim, anchor); }

  /// A few queries would leave most of a workgroup's threads without one.
  void addDecodeAttention() {
    MLIRContext *context = kernel.getContext();
    Dim queries = shapeOf(anchor->getResult(0)).end()[-2];
    LoweringAttr decode = LoweringSpec{LoweringMethod::DecodeAttention}.toAttribute(context);
    if (provablyAtMost(queries, kMostDraftRows))
      kernel.setLoweringAttr(decode);
    else if (!provablyBelow(kMostDraftRows, queries))
      kernel.setVersionsAttr(
          ArrayAttr::get(context, VersionAttr::get(context, dimAttribute(context, queries),
                                                   kMostDraftRows, decode)));
  }

  void gemm(const Contraction &problem) {
    MLIRContext *context = kernel.getContext();
    auto loweringFor = [&](int64_t rows) {
      return chooseGemm(problem, rows, variant).toAttribute(context);
    };
    int64_t rows = typical(problem.rows);
    if (!problem.mayHaveOneRow())
      return kernel.setLoweringAttr(loweringFor(rows));
    LoweringAttr one = loweringFor(1), many = loweringFor(rows > 1 ? rows : kUsualSize);
    kernel.setLoweringAttr(many);
    if (one != many)
      kernel.setVersionsAttr(ArrayAttr::get(
          context, VersionAttr::get(context, dimAttribute(context, problem.rows), 1, one)));
  }

  /// A decoder's one row, and the few of its draft, have versions of their own.
  void blockGemm() {
    MLIRContext *context = kernel.getContext();
    Dim rows = product(ArrayRef<Dim>(shapeOf(anchor->getResult(0))).drop_back());
    LoweringSpec spec{.method = LoweringMethod::BlockGemm,
                      .instruction = variant.dotProducts ? kBlockDot : kBlockFma};
    SmallVector<Attribute> versions;
    for (int64_t most : {int64_t{1}, kMostDraftRows}) {
      LoweringSpec few = spec;
      few.block = most;
      if (provablyAtMost(rows, most)) {
        spec = few;
        break;
      }
      if (!provablyBelow(most, rows))
        versions.push_back(
            VersionAttr::get(context, dimAttribute(context, rows), most, few.toAttribute(context)));
    }
    kernel.setLoweringAttr(spec.toAttribute(context));
    if (!versions.empty())
      kernel.setVersionsAttr(ArrayAttr::get(context, versions));
  }

  LoweringSpec otherMethod(bool tuned) const {
    LoweringMethod only = isEmpty(kernel) ? LoweringMethod::Generic : onlyMethodFor(anchor);
    if (only == LoweringMethod::Normalization)
      return normalization();
    if (only != LoweringMethod::Generic || isEmpty(kernel) || !tuned)
      return {only};
    if (fitsDepthwiseShader(anchor))
      return {.method = LoweringMethod::Window,
              .instruction = variant.dotProducts && depthwiseTakesDots(cast<ConvOp>(anchor))
                                 ? StringRef(kSignedDot)
                                 : StringRef()};
    if (auto op = dyn_cast_if_present<AttentionOp>(anchor); op && fitsOneShader(op))
      return {.method = LoweringMethod::Attention,
              .instruction =
                  fitsMatrixAttention(op, variant) ? StringRef(kCooperativeMatrix) : StringRef()};
    if (auto search = dyn_cast_if_present<ArgReduceOp>(anchor)) {
      Dim terms = shapeOf(search.getInput())[search.getAxis()];
      if (typical(terms) >= kFewestToShare && typical(product(shapeOf(search))) < kEnoughThreads)
        return {LoweringMethod::Reduction};
    }
    auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
    return reduce ? reduction(reduce) : LoweringSpec();
  }

  LoweringSpec normalization() const {
    Shape shape = shapeOf(anchor->getResult(0));
    ArrayRef<Dim> row =
        ArrayRef(shape).drop_front(anchor->getAttrOfType<IntegerAttr>("axis").getInt());
    LoweringSpec spec{LoweringMethod::Normalization};
    if (typical(product(row)) < kFewestToShare)
      spec.workgroup = {1};
    return spec;
  }

  LoweringSpec reduction(ReduceOp reduce) const {
    Dim terms = 1;
    for (int64_t axis : reduce.getAxes())
      terms *= shapeOf(reduce.getInput())[axis];
    return {typical(terms) < kFewestToShare ? LoweringMethod::Generic : LoweringMethod::Reduction};
  }

  KernelOp kernel;
  Operation *anchor;
  const Variant &variant;
};

} // namespace

void selectLowering(KernelOp kernel, const Variant &variant, bool tuned) {
  MethodSelector(kernel, variant).run(tuned);
}

} // namespace tinsmith::vulkan
