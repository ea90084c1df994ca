// What quantizing a graph comes to: which layers, which tensors, and in what form.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Quantize/RangeTable.h"

namespace tinsmith::quantization {

/// How a layer computes. Its weights are quantized in all but the first, and its input in the last
/// two: by the range of each call, or by one from calibration.
enum class Precision { Float, Weights, Dynamic, Static };

struct Scheme {
  Precision precision = Precision::Static;
  /// 8, or 4 for `Precision::Weights`.
  int weightBits = 8;
  /// 8, or 16 for `Precision::Static`. Sixteen bits are signed and symmetric.
  int activationBits = 8;
  /// How many 4-bit weights along the summed axis share a scale.
  int64_t blockSize = 32;
  /// With 4-bit weights: a target may round the matmuls' inputs to int8, block by block.
  bool allowsInt8Inputs = false;
  /// With samples, and 4-bit weights or an NPU: a layer's later weights make up for the errors of
  /// earlier ones.
  bool compensates = true;
  /// One scale for each weight, and for each input that is quantized dynamically.
  bool perTensor = false;
  bool signedActivations = false;
  /// With zero points. Signed weights are symmetric.
  bool unsignedWeights = false;
  /// Quantizes between all ops, as NPUs and other runtimes need, and not only between kernels.
  bool everyOp = false;
  bool correctsBias = true;
  /// Set for an NPU: whether a tensor lies inside what is one layer there. Such a target quantizes
  /// the constants of elementwise ops by itself, and takes one scale for a table.
  bool (*isInsideLayer)(mlir::Value) = nullptr;
  /// Set for an NPU that can compute single layers in int16.
  bool hasInt16 = false;
  /// As for an `Equalizer`.
  bool passesGates = false;

  bool isForNpu() const { return isInsideLayer != nullptr; }
  /// Whether there is a `Raise::Wider`.
  bool canWiden() const { return weightBits < 8 || (hasInt16 && activationBits == 8); }

  /// Takes the precision and the bits from a name such as "int8-static".
  llvm::Error choose(llvm::StringRef name);
  llvm::StringRef name() const;
};

/// A tensor that may be held in integers.
struct Site {
  mlir::Value value;
  /// Tensors between which data only moves are in one group, and share a range.
  size_t group = 0;
  /// It is quantized as long as one of these stages is.
  llvm::SmallVector<size_t> owners;
  /// The tensor is in memory as floats anyway, so only layers and the way to them read eight bits.
  bool keepsFloats = false;
  /// Whether its values count for the group's range.
  bool isObserved = false;
  /// It has 16 bits also in a stage of int8.
  bool isWide = false;
};

/// Each *stage* of a graph has one precision. The first stages are the layers. Where every op is
/// quantized, a layer's stage also has the ops that follow it, and each input and output is a
/// stage.
///
/// The layers in bodies are included, unless every op is quantized. A plan holds for as long as the
/// function is not changed.
class Plan {
public:
  Plan(mlir::func::FuncOp function, const Scheme &scheme);

  /// The site of a layer's input, if the layer can be quantized statically.
  const Site *inputSite(size_t layer) const;
  const Site *siteOf(mlir::Value value) const;
  /// Whether a use of a site reads its eight bits, given that layers are quantized.
  bool readsQuantized(const Site &site, mlir::OpOperand &use) const;

  /// The stage of the op that reads, where every op is quantized.
  size_t stageOf(mlir::OpOperand &use) const;

  struct Choice {
    Precision precision;
    /// Empty where the precision is the scheme's.
    llvm::StringRef reason;
    /// By `Raise::Wider`.
    bool isWider = false;

    Choice raised(Raise raise) const;
  };
  /// For a table that an earlier release stored. What cannot be made to fit is left for `choose`.
  void migrate(RangeTable &table) const;
  /// For each stage. Fails where the table does not fit the graph.
  llvm::Expected<std::vector<Choice>> choose(const RangeTable &table,
                                             llvm::ArrayRef<std::string> exclusions) const;
  /// The `fourBitChannels` of a layer. `measured` is empty without samples.
  BlockWeight roundToFourBits(size_t layer, const Guidance &measured) const;

  mlir::func::FuncOp function;
  Scheme scheme;
  std::vector<Layer> layers;
  /// For each layer, as `findWeightOwners` gives them.
  std::vector<size_t> weightOwners;
  /// For each layer, how many of its first output channels take four bits. The others take eight.
  std::vector<int64_t> fourBitChannels;
  /// The names of the stages. Those of the ends are such as "input x" and "output y".
  std::vector<std::string> stages;
  /// In the order of the graph.
  std::vector<Site> sites;
  /// The names of the groups.
  std::vector<std::string> groups;
  /// Each concat after the last layers: its group, and those of its parts, which may differ in
  /// scale.
  std::vector<llvm::SmallVector<size_t>> joins;
  /// The values that no sample can be computed up to.
  llvm::DenseSet<mlir::Value> unreachable;

private:
  friend class Placer;
  void chooseWidths();
  llvm::Error checkTable(const RangeTable &table) const;

  llvm::DenseMap<mlir::Value, std::string> names;
  llvm::DenseMap<mlir::Value, size_t> sitePositions;
  llvm::DenseSet<mlir::OpOperand *> layerInputs;
  llvm::DenseMap<mlir::Value, size_t> stagePositions;
};

/// For a table of an earlier release, before its factors are applied. Where a node's one layer has
/// become several matmuls, as in an FFT, it drops what was measured for that layer.
void forgetDividedLayers(mlir::func::FuncOp function, RangeTable &table);

/// Which layers one of the patterns names. A pattern is a node's name, or has wildcards.
llvm::Expected<llvm::BitVector> matchLayers(llvm::ArrayRef<Layer> layers,
                                            llvm::ArrayRef<std::string> patterns);

/// Rewrites the plan's function, after which the plan is spent.
void applyPlan(Plan &plan, const RangeTable &table, llvm::ArrayRef<Plan::Choice> choices);

/// What `simulatePlan` added to the function.
struct Simulation {
  /// For each new input, a boolean: it is to be false where all of these stages are raised.
  std::vector<llvm::SmallVector<size_t>> switches;
  /// For each layer, its result when it is raised and when it is not. Both are null in float.
  std::vector<std::pair<mlir::Value, mlir::Value>> results;
};

/// The same, but each stage is also there as `raise` makes it, and new inputs choose at run time
/// which of the two counts.
Simulation simulatePlan(Plan &plan, const RangeTable &table, llvm::ArrayRef<Plan::Choice> choices,
                        Raise raise);

} // namespace tinsmith::quantization
