// The files of NPUs, and what a target cannot run.
#include "Npu.h"

#include "Graph.h"
#include "Session.h"
#include "tinsmith/Driver/Signature.h"

using namespace pybind11::literals;

namespace tinsmith::python {
namespace {

py::list toList(llvm::ArrayRef<npu::Finding> findings) {
  py::list list;
  for (const npu::Finding &finding : findings)
    list.append(py::dict("op"_a = finding.op, "nodes"_a = toTexts(finding.nodes),
                         "reason"_a = toText(finding.reason)));
  return list;
}

py::list toList(llvm::ArrayRef<npu::PortDescription> ports) {
  py::list list;
  for (const npu::PortDescription &port : ports) {
    py::dict tensor("name"_a = toText(port.name), "dtype"_a = npu::nameOf(port.encoding.element),
                    "shape"_a = std::vector(port.shape.begin(), port.shape.end()));
    if (port.encoding.isQuantized()) {
      tensor["scale"] = port.encoding.scale;
      tensor["zero_point"] = port.encoding.zeroPoint;
    }
    list.append(tensor);
  }
  return list;
}

py::tuple describeFile(const py::bytes &bytes, const std::string &name) {
  Module owner(name);
  npu::FileDescription file = check(describeNpuFile(std::string_view(bytes), owner));
  return py::make_tuple(toText(file.format), toList(file.inputs), toList(file.outputs),
                        toTexts(file.operators));
}

/// "tflite", "tosa" or "ethos-u"; nothing for the other targets.
std::optional<std::string> formatOf(const std::string &target) {
  if (npu::Target::isNamedBy(target))
    return check(npu::Target::lookUp(target)).npu.format().str();
  check(backendNamed(target));
  return std::nullopt;
}

} // namespace

py::tuple toPython(const NpuFile &file) {
  return py::make_tuple(py::bytes(file.bytes), file.scales, toList(file.leftovers));
}

void bindNpus(py::module_ &core) {
  core.def("npu_format", formatOf);
  core.def("writes_npu_file", [](const std::string &target) { return writesNpuFile(target); });
  core.def("check_fixed_shapes", [](Graph &graph, const std::string &target) {
    check(checkFixedShapes(graph.module(), target));
  });
  core.def("is_npu_file",
           [](std::string_view start) { return npu::isTflite(start) || npu::isTosa(start); });
  core.def("describe_npu_file", describeFile);
  core.def("npu_arena_bytes", [](const py::bytes &bytes, const std::string &name) {
    Module owner(name);
    return check(describeNpuFile(std::string_view(bytes), owner)).arenaBytes;
  });
  core.def("wrap_npu_file", [](const py::bytes &bytes, const std::string &name) {
    return toArtifact(check(wrapNpuFile(std::string_view(bytes), name)));
  });
  core.def("find_unsupported", [](Graph &graph, const std::string &target, bool quantizes) {
    Unsupported found = check(findUnsupported(graph.module().clone(), target, quantizes));
    return py::make_tuple(found.needsQuantization, toList(found.findings));
  });
  core.def("cut_out_unknown_ops", [](Graph &graph) {
    graph.change([&] { cutOutUnknownOps(check(mainFunction(graph.module()))); });
  });
}

} // namespace tinsmith::python
