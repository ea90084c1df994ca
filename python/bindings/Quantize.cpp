// Quantization, with samples that come from Python.
#include "Quantize.h"

#include "Graph.h"
#include "tinsmith/Driver/Quantize.h"

using namespace pybind11::literals;
using namespace tinsmith::quantization;
using llvm::StringRef;

namespace tinsmith::python {
namespace {

quantization::Options toOptions(const py::dict &given) {
  quantization::Options options;
  auto read = [&]<typename T>(const char *name, T &value) {
    if (!given.contains(name) || given[name].is_none())
      return;
    try {
      value = given[name].cast<T>();
    } catch (const py::cast_error &) {
      raise(llvm::Twine(name) + " cannot be " + std::string(py::repr(given[name])));
    }
  };
  read("scheme", options.name);
  read("target", options.target);
  read("block_size", options.scheme.blockSize);
  read("per_tensor", options.scheme.perTensor);
  read("signed_activations", options.scheme.signedActivations);
  read("unsigned_weights", options.scheme.unsignedWeights);
  read("every_op", options.scheme.everyOp);
  read("correct_bias", options.scheme.correctsBias);
  read("compensate", options.scheme.compensates);
  read("method", options.method);
  read("percentile", options.percentile);
  read("equalize", options.equalizes);
  read("exclude", options.exclusions);
  read("max_error", options.maxError);
  read("check_support", options.checksSupport);
  read("measure_layers", options.measuresLayers);
  std::optional<std::string> path;
  read("ranges", path);
  if (path)
    options.table = check(RangeTable::load(*path));
  return options;
}

py::object toPair(const std::optional<TensorRange> &range,
                  quantization::Range TensorRange::*which) {
  return range ? py::object(py::make_tuple((*range.*which).min, (*range.*which).max)) : py::none();
}

const char *nameOf(Plan::Choice choice, const Scheme &scheme) {
  constexpr const char *kPrecisions[] = {"float", "weights", "dynamic", "static"};
  return !choice.isWider         ? kPrecisions[int(choice.precision)]
         : scheme.weightBits < 8 ? "int8"
                                 : "int16";
}

py::list describeVerdict(const Verdict &verdict) {
  py::list parts;
  for (const PartError &part : verdict.parts)
    parts.append(py::dict("output"_a = toText(part.output), "part"_a = toText(part.part),
                          "error"_a = part.error, "changed"_a = part.changed,
                          "slack"_a = part.slack));
  return parts;
}

py::dict describeLayer(const LayerReport &layer, const Scheme &scheme) {
  bool isFloat = layer.choice.precision == Precision::Float;
  return py::dict("name"_a = toText(layer.name), "kind"_a = toText(layer.kind),
                  "precision"_a = nameOf(layer.choice, scheme),
                  "reason"_a = toText(layer.choice.reason), "weights"_a = layer.weightCount,
                  "multiplications"_a = layer.multiplications,
                  "four_bit_weights"_a = isFloat ? 0 : layer.fourBitCount,
                  "range"_a = toPair(layer.range, &TensorRange::chosen),
                  "seen"_a = toPair(layer.range, &TensorRange::seen), "error"_a = layer.ownError,
                  "output_error"_a = layer.outputError);
}

/// None gives a null array.
llvm::SmallVector<tin::Array> toArrays(const py::list &arrays, StringRef what,
                                       const Module &module) {
  llvm::SmallVector<tin::Array> all;
  for (py::handle array : arrays)
    all.push_back(array.is_none() ? tin::Array()
                                  : toArray(toDenseArray(array, what), module.context()));
  return all;
}

py::list judge(Graph &graph, const py::list &inputs, const py::list &actual,
               const py::list &expected) {
  const Module &module = graph.module();
  return describeVerdict(check(judgeOutputs(
      module, {module.name(), toArrays(inputs, "an input", module)},
      toArrays(actual, "an output", module), toArrays(expected, "an output", module))));
}

/// `iterate(activity)` gives pairs of a sample's name and its arrays, in the order of the inputs.
py::dict quantizeGraph(Graph &graph, const py::dict &given,
                       const std::optional<py::function> &iterate, const py::function &progress) {
  quantization::Options options = toOptions(given);
  // Python code runs meanwhile, which cannot reach a clone.
  Module module = graph.module().clone();
  Samples samples = [&](StringRef activity,
                        llvm::function_ref<llvm::Error(const Sample &)> visit) -> llvm::Error {
    for (py::handle item : (*iterate)(toText(activity))) {
      auto [name, arrays] = item.cast<std::pair<std::string, py::list>>();
      if (llvm::Error error = visit({name, toArrays(arrays, name, module)}))
        return error;
    }
    return llvm::Error::success();
  };
  Report report = check(quantize(module, options, iterate ? samples : Samples(),
                                 [&](StringRef activity, int64_t done, int64_t total) {
                                   progress(toText(activity), done, total);
                                 }));
  graph.change([&] { graph.module() = std::move(module); });
  py::list layers;
  for (const LayerReport &layer : report.layers)
    layers.append(describeLayer(layer, report.scheme));
  return py::dict("scheme"_a = toText(report.scheme.name()), "method"_a = report.method,
                  "layers"_a = layers, "samples"_a = report.sampleCount,
                  "parts"_a = describeVerdict(report.verdict.value_or(Verdict())),
                  "budget"_a = report.budget, "equalized"_a = report.table.factors.size(),
                  "compensated"_a = report.table.compensated.size(),
                  "ranges"_a = report.table.str());
}

} // namespace

void bindQuantization(py::module_ &core) {
  core.def("quantize", quantizeGraph);
  core.def("judge", judge);
  core.attr("DECISIONS_PER_ERROR") = kDecisionsPerError;
}

} // namespace tinsmith::python
