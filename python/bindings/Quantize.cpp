// Quantization, with samples that come from Python.
#include "Quantize.h"

#include "Graph.h"
#include "tinsmith/Driver/Files.h"
#include "tinsmith/Driver/Quantize.h"

using namespace pybind11::literals;
using namespace tinsmith::quantization;
using llvm::StringRef;

namespace tinsmith::python {
namespace {

Options toOptions(const py::dict &given) {
  Options options;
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
  read("method", options.method);
  read("percentile", options.percentile);
  read("equalize", options.equalizes);
  read("exclude", options.exclusions);
  read("max_error", options.maxError);
  read("measure_layers", options.measuresLayers);
  std::optional<std::string> path;
  read("ranges", path);
  if (path)
    options.table = check(RangeTable::load(*path));
  return options;
}

py::object toPair(const std::optional<TensorRange> &range, Range TensorRange::*which) {
  return range ? py::object(py::make_tuple((*range.*which).min, (*range.*which).max)) : py::none();
}

py::dict describe(const LayerReport &layer) {
  constexpr const char *kPrecisions[] = {"float", "weights", "dynamic", "static"};
  return py::dict("name"_a = toText(layer.name), "kind"_a = toText(layer.kind),
                  "precision"_a = kPrecisions[int(layer.choice.precision)],
                  "reason"_a = toText(layer.choice.reason), "weights"_a = layer.weightCount,
                  "multiplications"_a = layer.multiplications,
                  "range"_a = toPair(layer.range, &TensorRange::chosen),
                  "seen"_a = toPair(layer.range, &TensorRange::seen), "error"_a = layer.ownError,
                  "output_error"_a = layer.outputError);
}

/// `iterate(activity)` gives pairs of a sample's name and its arrays, in the order of the inputs.
py::dict quantizeGraph(Graph &graph, const py::dict &given,
                       const std::optional<py::function> &iterate, const py::function &progress) {
  Options options = toOptions(given);
  // Python code runs meanwhile, which cannot reach a clone.
  Module module = graph.module().clone();
  Samples samples = [&](StringRef activity,
                        llvm::function_ref<llvm::Error(const Sample &)> visit) -> llvm::Error {
    for (py::handle item : (*iterate)(toText(activity))) {
      auto [name, arrays] = item.cast<std::pair<std::string, py::list>>();
      Sample sample{name};
      for (py::handle array : arrays)
        sample.inputs.push_back(toArray(toDenseArray(array, name), module.context()));
      if (llvm::Error error = visit(sample))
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
    layers.append(describe(layer));
  return py::dict("scheme"_a = toText(report.scheme.name()), "method"_a = report.method,
                  "layers"_a = layers, "samples"_a = report.sampleCount, "error"_a = report.error,
                  "equalized"_a = report.table.factors.size(), "ranges"_a = report.table.str());
}

void writeText(const std::string &path, const std::string &text) {
  check(writeFile(path, [&](llvm::raw_ostream &stream) {
    stream << text;
    return llvm::Error::success();
  }));
}

} // namespace

void bindQuantization(py::module_ &core) {
  core.def("quantize", quantizeGraph);
  core.def("write_file", writeText);
}

} // namespace tinsmith::python
