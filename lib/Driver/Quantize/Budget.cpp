// Meets the error budget by raising stages, or says why that cannot be done.
#include "Budget.h"

#include "Sensitivity.h"

#include "tinsmith/Driver/Compile.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// docs/quantization.md has the models that these were chosen on.
constexpr double kBudget = 0.1, kBudgetOfInt4 = 0.3;
/// Stages that are chosen to just meet the default budget on the samples would miss it on other
/// data, so the search aims at a share of it. Decisions are few, so chance moves them more.
constexpr double kShareOfError = 0.7, kShareOfDecisions = 0.3;
/// How many layers a refusal names.
constexpr size_t kMostNamed = 5;

/// In the order in which they are tried. An NPU gives up its speed for floats, where it has any.
SmallVector<Raise> raisesOf(const Trials &trials) {
  const QuantizationRules *rules = trials.rules;
  bool computesFloats = !rules || rules->computesFloats();
  SmallVector<Raise> raises;
  if (trials.scheme.canWiden() && !(rules && computesFloats))
    raises.push_back(Raise::Wider);
  if (computesFloats || rules->hasFallback())
    raises.push_back(Raise::Float);
  return raises;
}

Choices choicesWith(const Report &report, const llvm::BitVector &raised, Raise raise) {
  Choices choices;
  for (auto [i, stage] : llvm::enumerate(report.layers))
    choices.push_back(raised[i] ? stage.choice.raised(raise) : stage.choice);
  return choices;
}

/// The nodes that the NPU cannot run.
llvm::StringSet<> unsupportedNodes(const Trials &trials, const Choices &choices) {
  llvm::StringSet<> nodes;
  std::optional<Module> quantized = llvm::expectedToOptional(trials.quantize(choices));
  auto device = llvm::expectedToOptional(createBackend(trials.rules->deviceName()));
  // What refuses a whole model is for compiling to report.
  if (!quantized || !device)
    return nodes;
  if (auto found = llvm::expectedToOptional(
          findUnsupported(std::move(*quantized), **device, /*quantizes=*/false)))
    for (const Finding &finding : found->findings)
      nodes.insert_range(finding.nodes);
  return nodes;
}

/// The stages with an op that the NPU has in int8 alone.
llvm::BitVector stagesWithoutInt16(const Trials &trials, const Report &report) {
  llvm::BitVector none(report.layers.size()), all(report.layers.size(), true), lacking = none;
  llvm::StringSet<> before = unsupportedNodes(trials, choicesWith(report, none, Raise::Wider));
  llvm::StringSet<> after = unsupportedNodes(trials, choicesWith(report, all, Raise::Wider));
  Plan plan(functionOf(trials.model), trials.scheme);
  for (const Site &site : plan.sites)
    for (OpOperand &use : site.value.getUses())
      for (StringRef node : nodeNames(use.getOwner()->getLoc()))
        if (after.contains(node) && !before.contains(node))
          lacking.set(plan.stageOf(use));
  return lacking;
}

std::string describe(const PartError &part) {
  if (part.error / part.slack >= part.cost())
    return llvm::formatv("{0} has an error of {1:f4}", part.title(), part.error);
  return llvm::formatv("{0:p0} of the decisions from {1} change", *part.changed, part.title());
}

/// Rounded up to two digits.
std::string budgetFor(const Verdict &verdict) {
  double cost = std::max(verdict.cost(), verdict.error());
  double unit = std::pow(10, std::floor(std::log10(cost)) - 1);
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format(
      "%g", std::isfinite(cost) ? std::ceil(cost / unit) * unit : cost);
  return text;
}

class Search {
public:
  Search(Trials &trials, Report &report, bool isDefaultBudget)
      : trials(trials), report(report),
        aim{report.budget * (isDefaultBudget ? kShareOfError : 1),
            report.budget * kDecisionsPerError * (isDefaultBudget ? kShareOfDecisions : 1)},
        best(*report.verdict) {}

  llvm::Expected<Module> run() {
    SmallVector<Raise> raises = raisesOf(trials);
    for (Raise raise : raises) {
      llvm::Expected<std::optional<Module>> found = attempt(raise);
      if (!found)
        return found.takeError();
      if (*found)
        return std::move(**found);
    }
    return refuse(raises);
  }

private:
  /// The search sees some of the samples, in a simulation, and the model that it finds is measured
  /// on all. How far the two were apart the last time corrects the search's aim.
  llvm::Expected<std::optional<Module>> attempt(Raise raise) {
    llvm::Expected<Simulator> simulator = Simulator::make(trials, report, raise, false);
    if (!simulator)
      return simulator.takeError();
    if (raise == Raise::Wider && trials.rules) {
      llvm::BitVector lacking = stagesWithoutInt16(trials, report);
      llvm::erase_if(simulator->candidates, [&](size_t stage) { return lacking[stage]; });
    }
    llvm::BitVector raised(report.layers.size()), all = simulator->allCandidates();
    // Floats always help, but a wider type may not be enough even for all stages.
    if (raise == Raise::Wider) {
      llvm::Expected<Verdict> utmost = measure(choicesWith(report, all, raise));
      if (!utmost)
        return utmost.takeError();
      if (utmost->cost() > report.budget)
        return std::nullopt;
    }
    if (llvm::Error error = simulator->rankStages())
      return std::move(error);
    for (Aim corrected = aim; raised != all;) {
      if (llvm::Error error = simulator->search(corrected, raised).moveInto(raised))
        return std::move(error);
      Choices choices = choicesWith(report, raised, raise);
      llvm::Expected<Verdict> real = measure(choices);
      if (!real)
        return real.takeError();
      if (real->cost() <= report.budget) {
        for (unsigned stage : raised.set_bits()) {
          report.layers[stage].choice = choices[stage];
          report.table.raised[report.layers[stage].name] = raise;
        }
        report.verdict = std::move(*real);
        return std::move(latest);
      }
      llvm::Expected<Verdict> simulated = simulator->verdictWith(raised);
      if (!simulated)
        return simulated.takeError();
      double share = std::min(corrected.error, simulated->cost()) / real->cost();
      corrected = {aim.error * share, aim.changed * share};
    }
    return std::nullopt;
  }

  llvm::Expected<Verdict> measure(const Choices &choices) {
    if (llvm::Error error = trials.quantize(choices).moveInto(latest))
      return std::move(error);
    llvm::Expected<Verdict> verdict = trials.measure(*latest);
    if (verdict)
      best = std::ranges::min(best, *verdict, {}, &Verdict::cost);
    return verdict;
  }

  /// The layers that would help the most in float.
  llvm::Expected<std::string> culprits() {
    llvm::Expected<Simulator> simulator = Simulator::make(trials, report, Raise::Float, false);
    if (!simulator)
      return simulator.takeError();
    if (llvm::Error error = simulator->rankStages())
      return std::move(error);
    llvm::Expected<llvm::BitVector> needed =
        simulator->search(aim, llvm::BitVector(report.layers.size()));
    if (!needed)
      return needed.takeError();
    SmallVector<std::string> names;
    for (size_t stage : simulator->candidates)
      if ((*needed)[stage] && names.size() < kMostNamed)
        names.push_back("'" + report.layers[stage].name + "'");
    if (needed->count() > names.size())
      names.push_back(llvm::formatv("and {0} more", needed->count() - names.size()));
    return llvm::join(names, ", ");
  }

  llvm::Error refuse(ArrayRef<Raise> raises) {
    std::string message = trials.model.name() + ": ";
    if (llvm::is_contained(raises, Raise::Float))
      return llvm::createStringError(message + "even in float " + describe(best.worst()) +
                                     "; pass --max-error " + budgetFor(best));
    llvm::Expected<std::string> names = culprits();
    if (!names)
      return names.takeError();
    StringRef npu = trials.rules->deviceName();
    llvm::raw_string_ostream(message)
        << "in " << trials.scheme.name() << ", " << describe(report.verdict->worst())
        << ", which a budget of " << llvm::format("%g", report.budget) << " does not allow. " << npu
        << (raises.empty() ? " has no wider type" : " has no floats, and int16 is not enough")
        << ".\nThe layers that cost the most are " << *names << ".\nPass --target "
        << trials.rules->targetsWithFallback() << " to keep them in float, or --max-error "
        << budgetFor(best) << " to accept the loss.";
    return llvm::createStringError(message);
  }

  Trials &trials;
  Report &report;
  Aim aim;
  Verdict best;
  /// The model that was measured last.
  std::optional<Module> latest;
};

} // namespace

double defaultBudget(const Scheme &scheme) {
  return scheme.weightBits < 8 ? kBudgetOfInt4 : kBudget;
}

llvm::Expected<Module> meetBudget(Trials &trials, Report &report, bool isDefaultBudget) {
  return Search(trials, report, isDefaultBudget).run();
}

} // namespace tinsmith::quantization
