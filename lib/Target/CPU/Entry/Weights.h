// The layout of an artifact's weights: what is stored, and what each variant packs at load.
#pragma once

#include "../Kernels/Packing.h"

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <deque>
#include <map>

namespace tinsmith::cpu {

/// Gives each constant a place for each form in which kernels read it.
///
/// If a constant's forms, over all variants, are hardly larger than itself, they are stored, and
/// are read where they lie. Otherwise it is stored once, as the *source* of recipes. Weights follow
/// each other in the order of their first use, which is the order in which they stream in. The
/// sources come last, so that their pages can be given back.
class WeightLayout {
public:
  struct Options {
    uint64_t alignment;
    /// Whether equal constants of different functions share their place too.
    bool comparesContents;
    /// If not, every form is stored.
    bool mayPackAtLoad;
    /// Whether floats that 16 bits hold exactly count as that small, and so are packed at load.
    bool prefersNarrowFloats;
  };
  struct Place {
    /// Whether the offset is among the variant's packed weights, or among the stored ones.
    bool isPacked;
    uint64_t offset;
  };

  explicit WeightLayout(const Options &options) : options(options) {}

  /// Must be told of every use by any variant, before `choose`.
  void expect(mlir::ElementsAttr constant, const std::optional<Packing> &packing);
  /// Decides which constants are packed at load.
  void choose();
  bool packsAtLoad() const;

  /// The places that follow are for this variant.
  void beginVariant() { variants.emplace_back(); }
  Place placeOf(mlir::ElementsAttr constant, const std::optional<Packing> &packing);
  /// Among the stored weights.
  uint64_t offsetOf(mlir::ElementsAttr constant) { return placeOf(constant, std::nullopt).offset; }
  uint64_t offsetOfZeros(uint64_t bytes);

  /// Stores the sources, and gives each variant's programs their weights and recipes.
  void finish(llvm::MutableArrayRef<std::vector<Program>> programsOfVariants);

private:
  struct Constant {
    tin::Array array;
    /// With their sizes.
    std::map<Packing, uint64_t> forms;
    bool isReadAsItIs = false;
    bool isPackedAtLoad = false;
    /// Whether the source is the whole array, instead of a dense copy of each view.
    bool keepsItsOrder = false;
    /// In which the source's floats are stored.
    PackFormat floats = PackFormat::F32;
    /// Of the forms that are stored, and of the sources by their views.
    std::map<std::optional<Packing>, uint64_t> offsets;
    std::map<Packing, uint64_t> sourceOffsets;
  };
  struct Variant {
    struct Step {
      Constant *constant;
      Packing packing;
      uint64_t offset;
    };
    std::vector<Step> steps;
    std::map<std::pair<Constant *, Packing>, uint64_t> offsets;
    uint64_t packedBytes = 0;
  };

  Constant &find(mlir::ElementsAttr attribute);
  void choose(Constant &constant) const;
  uint64_t append(uint64_t bytes, std::function<void(std::byte *)> write);
  uint64_t store(Constant &constant, const std::optional<Packing> &packing);
  uint64_t storeSource(Constant &constant, const Packing &view);
  std::vector<std::byte> recipesOf(const Variant &variant);

  Options options;
  std::deque<Constant> constants;
  llvm::DenseMap<const void *, Constant *> byIdentity;
  std::multimap<uint64_t, Constant *> byHash;
  std::vector<Variant> variants;
  std::vector<WeightChunk> chunks;
  uint64_t totalBytes = 0, zerosOffset = 0, zerosBytes = 0;
};

} // namespace tinsmith::cpu
