// Gives dynamic dimensions their typical sizes, by what the graph does with them.
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_INFERDIMSIZESPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

/// Models are built so that their last feature maps are still about this wide.
constexpr int64_t kNarrowestFeatureMap = 16;
/// More than a minute of audio. An extent that is still narrow then does not grow with its input.
constexpr int64_t kLongestSignal = 1 << 20;

struct DimensionRoles {
  SymbolNames ofInputs, leading, lengths;
  Shape featureMaps;

  void noteInput(ArrayRef<Dim> shape) {
    ofInputs.merge(symbolsIn(shape));
    leading.merge(symbolsIn(shape.take_front()));
    lengths.merge(symbolsIn(shape.take_back()));
  }

  void noteOp(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](MatMulOp x) { lengths.merge(symbolsIn(shapeOf(x.getLhs()).back())); })
        .Case([&](SoftmaxOp x) { lengths.merge(symbolsIn(shapeOf(x)[x.getAxis()])); })
        .Case([&](AttentionOp x) {
          lengths.merge(symbolsIn(shapeOf(x.getKey())[rankOf(x.getKey()) - 2]));
        })
        .Case([&](LoopOp x) { lengths.merge(symbolsIn(x.getLimit())); })
        .Case<ConvOp, PoolOp>([&](auto x) {
          Window window = x.getWindow();
          for (size_t i = 0; i < window.size(); ++i) {
            Dim extent = shapeOf(x)[window.axis(i)];
            lengths.merge(symbolsIn(extent));
            if (!extent.isConstant() && !llvm::is_contained(featureMaps, extent))
              featureMaps.push_back(extent);
          }
        });
  }
};

struct InferDimSizesPass : impl::InferDimSizesPassBase<InferDimSizesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DimensionRoles roles;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (Type type : function.getArgumentTypes())
        if (function.isPublic() && hasKnownShape(type))
          roles.noteInput(shapeOf(type));
    std::erase_if(roles.ofInputs,
                  [&](StringRef name) { return bool(sizeOfDimension(name, module)); });
    if (roles.ofInputs.empty())
      return markAllAnalysesPreserved();
    module.walk([&](Operation *op) { roles.noteOp(op); });

    for (const std::string &name : roles.ofInputs)
      setTypical(name,
                 roles.leading.contains(name) && !roles.lengths.contains(name) ? 1 : kUsualSize);
    for (const Dim &extent : roles.featureMaps)
      widen(extent, roles.ofInputs);
  }

  void setTypical(StringRef name, int64_t size) {
    setSizeOfDimension(getOperation(), name, DimSizeAttr::get(&getContext(), size, /*bound=*/0));
  }

  /// Doubles the inferred dimensions of a feature map until it is wide enough, if it ever is.
  void widen(const Dim &extent, const SymbolNames &inferred) {
    for (int64_t factor = 1; factor * kUsualSize <= kLongestSignal; factor *= 2) {
      auto scaled = [&](StringRef name) {
        int64_t size = typicalSize(Dim::symbol(name), getOperation());
        return inferred.contains(name.str()) ? std::min(size * factor, kLongestSignal) : size;
      };
      Dim width =
          extent.substitute([&](StringRef name) { return std::optional<Dim>(scaled(name)); });
      if (width.constantTerm() < kNarrowestFeatureMap)
        continue;
      for (const std::string &name : symbolsIn(extent))
        if (inferred.contains(name))
          setTypical(name, scaled(name));
      return;
    }
  }
};

} // namespace
} // namespace tinsmith::kernels
