// Chooses each layer's precision, from the scheme, the exclusions and the range table.
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

namespace tinsmith::quantization {
namespace {

struct NamedScheme {
  StringLiteral name;
  Precision precision;
  int weightBits;
  int activationBits = 8;
  bool allowsInt8Inputs = false;
};

constexpr NamedScheme kSchemes[] = {
    {"int8-static", Precision::Static, 8},   {"int8-dynamic", Precision::Dynamic, 8},
    {"int8-weights", Precision::Weights, 8}, {"int4", Precision::Weights, 4, 8, true},
    {"int4-weights", Precision::Weights, 4}, {"int16", Precision::Static, 8, 16}};

constexpr StringLiteral kRemedy = "; a table fits only the model and options that it was made with";

llvm::BitVector layersWith(ArrayRef<Layer> layers, function_ref<bool(StringRef)> matches) {
  llvm::BitVector found(layers.size());
  for (auto [i, layer] : llvm::enumerate(layers))
    found[i] = matches(layer.name) || llvm::any_of(layer.nodes(), matches);
  return found;
}

} // namespace

llvm::Error Scheme::choose(StringRef name) {
  for (const NamedScheme &known : kSchemes)
    if (known.name == name) {
      precision = known.precision;
      weightBits = known.weightBits;
      activationBits = known.activationBits;
      allowsInt8Inputs = known.allowsInt8Inputs;
      return llvm::Error::success();
    }
  return llvm::createStringError(
      "unknown scheme '" + name + "'; the schemes are: int8, " +
      llvm::join(
          llvm::map_range(kSchemes, [](const NamedScheme &known) { return StringRef(known.name); }),
          ", "));
}

StringRef Scheme::name() const {
  return llvm::find_if(kSchemes,
                       [&](const NamedScheme &known) {
                         return known.precision == precision && known.weightBits == weightBits &&
                                known.activationBits == activationBits &&
                                known.allowsInt8Inputs == allowsInt8Inputs;
                       })
      ->name;
}

llvm::Expected<llvm::BitVector> matchLayers(ArrayRef<Layer> layers,
                                            ArrayRef<std::string> patterns) {
  llvm::BitVector all(layers.size());
  for (const std::string &pattern : patterns) {
    // Names hold brackets often enough that the plain reading goes first.
    llvm::BitVector found = layersWith(layers, [&](StringRef name) { return name == pattern; });
    if (auto glob = llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
        glob && found.none())
      found = layersWith(layers, [&](StringRef name) { return glob->match(name); });
    if (found.none())
      return llvm::createStringError(
          "no layer to exclude is named '" + pattern +
          "'; give the node's name of a convolution or a matmul, with * for any text" +
          (layers.empty() ? "" : ", such as '" + layers.front().name + "'"));
    all |= found;
  }
  return all;
}

llvm::Error Plan::checkTable(const RangeTable &table) const {
  llvm::StringSet<> known(llvm::from_range, llvm::make_second_range(names));
  for (const auto &[name, range] : table.ranges)
    if (!known.contains(name))
      return llvm::createStringError("the range table has the tensor '" + name +
                                     "', which the model lacks" + kRemedy);
  // A body may never have run.
  for (const Site &site : sites)
    if (const std::string &name = groups[site.group];
        !table.ranges.contains(name) && !isInBodyOf(function, site.value))
      return llvm::createStringError("the range table lacks the tensor '" + name + "'" + kRemedy);
  for (const auto &[name, means] : table.means)
    if (llvm::none_of(layers, [&](const Layer &layer) {
          return layer.name == name && !layer.isTable() &&
                 layer.inputChannels() == int64_t(means.size());
        }))
      return llvm::createStringError("the model has no layer '" + name + "' with " +
                                     Twine(means.size()) + " inputs for the table's means" +
                                     kRemedy);
  for (const auto &[name, nudges] : table.nudges)
    if (llvm::none_of(layers, [&](const Layer &layer) {
          return layer.name == name && layer.weight.size() == int64_t(nudges.size());
        }))
      return llvm::createStringError("the model has no layer '" + name + "' with " +
                                     Twine(nudges.size()) + " weights for the table's nudges" +
                                     kRemedy);
  for (const auto &[name, checksum] : table.compensated)
    if (!table.rounded.contains(name))
      return llvm::createStringError(
          "the range table is of four-bit weights that were fitted to samples, such as those of '" +
          name +
          "', and does not hold them; pass the same --calibration and options beside it, or make a "
          "table with --no-compensate");
  for (const auto &[name, raise] : table.raised) {
    if (!llvm::is_contained(stages, name))
      return llvm::createStringError("the range table raises '" + name +
                                     "', which the model lacks" + kRemedy);
    if (raise == Raise::Wider && !scheme.canWiden())
      return llvm::createStringError("the range table widens '" + name +
                                     "', which this scheme and target cannot" + kRemedy);
  }
  return llvm::Error::success();
}

Plan::Choice Plan::Choice::raised(Raise raise) const {
  if (precision == Precision::Float)
    return *this;
  return {raise == Raise::Float ? Precision::Float : precision, "to meet the bound on the error",
          raise == Raise::Wider};
}

llvm::Expected<std::vector<Plan::Choice>> Plan::choose(const RangeTable &table,
                                                       ArrayRef<std::string> exclusions) const {
  llvm::BitVector excluded;
  if (llvm::Error error = matchLayers(layers, exclusions).moveInto(excluded))
    return std::move(error);
  if (llvm::Error error = checkTable(table))
    return std::move(error);
  auto choiceFor = [&](size_t i) -> Choice {
    if (excluded[i])
      return {Precision::Float, "excluded"};
    if (layers[i].isTable())
      return {Precision::Weights, ""};
    if (scheme.precision != Precision::Static)
      return {scheme.precision, ""};
    const Site *site = inputSite(i);
    if (!site)
      return {Precision::Dynamic, "an unknown op comes before it"};
    if (!table.ranges.contains(groups[site->group]))
      return {Precision::Dynamic, "no sample reached it"};
    if (!table.ranges.lookup(groups[site->group]))
      return {Precision::Float, "its input has no range"};
    return {Precision::Static, ""};
  };
  std::vector<Choice> choices;
  choices.reserve(stages.size());
  for (size_t i = 0; i < layers.size(); ++i)
    choices.push_back(choiceFor(i));

  // An end of the graph stays in float if all of the layers beside it do.
  choices.resize(stages.size(), {Precision::Static, ""});
  std::vector<SmallVector<size_t>> neighbours(stages.size());
  for (const Site &site : scheme.everyOp ? ArrayRef(sites) : ArrayRef<Site>())
    for (OpOperand &use : site.value.getUses()) {
      auto [layer, end] = std::minmax({site.owners.front(), stageOf(use)});
      if (layer < layers.size() && end >= layers.size())
        neighbours[end].push_back(layer);
    }
  for (auto [choice, beside] : llvm::zip_equal(choices, neighbours))
    if (!beside.empty() &&
        llvm::all_of(beside, [&](size_t i) { return choices[i].precision == Precision::Float; }))
      choice.precision = Precision::Float;

  for (auto [name, choice] : llvm::zip_equal(stages, choices))
    if (auto raise = table.raised.find(name); raise != table.raised.end())
      choice = choice.raised(raise->second);
  return choices;
}

} // namespace tinsmith::quantization
