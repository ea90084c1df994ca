// ONNX's nodes as Python sees them: their attributes, building one, and a model's outline.
#include "Nodes.h"

#include "Graph.h"
#include "tinsmith/Conversion/ONNX/Outline.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace pybind11::literals;

namespace tinsmith::python {
namespace {

constexpr int32_t kOnnxString = 8;

struct ScalarToPython {
  py::object operator()(int64_t number) const { return py::int_(number); }
  py::object operator()(double number) const { return py::float_(number); }
  py::object operator()(const std::string &text) const {
    return llvm::json::isUTF8(text) ? py::object(toText(text)) : py::bytes(text);
  }
  py::object operator()(const tin::Array &array) const { return toNumpy(array); }
  py::object operator()(const OnnxMessage &message) const { return py::bytes(message.bytes); }
};

OnnxScalar toOnnxScalar(py::handle value, StringRef name, MLIRContext &context) {
  py::module_ numpy = py::module_::import("numpy"), numbers = py::module_::import("numbers");
  std::string what = "the attribute '" + name.str() + "'";
  if (py::isinstance<py::str>(value) || py::isinstance<py::bytes>(value))
    return value.cast<std::string>();
  if (py::isinstance<py::array>(value))
    return toArray(toDenseArray(value, what), context);
  // The runtime numbers element types as ONNX does.
  bool isScalarType = PyType_Check(value.ptr()) &&
                      PyObject_IsSubclass(value.ptr(), numpy.attr("generic").ptr()) == 1;
  if (py::isinstance<py::dtype>(value) || isScalarType) {
    if (tin_type type = typeOf(py::dtype::from_args(py::reinterpret_borrow<py::object>(value))))
      return int64_t(type);
  } else if (py::isinstance(value, numbers.attr("Integral")) ||
             py::isinstance(value, numpy.attr("bool_"))) {
    py::detail::make_caster<int64_t> caster;
    if (caster.load(py::int_(py::reinterpret_borrow<py::object>(value)), /*convert=*/false))
      return int64_t(caster);
  } else if (py::isinstance(value, numbers.attr("Real"))) {
    return value.cast<double>();
  } else if (py::hasattr(value, "SerializeToString")) {
    return OnnxMessage{value.attr("SerializeToString")().cast<std::string>()};
  }
  raise(what + " cannot be " + std::string(py::repr(value)));
}

using OutputType = std::pair<py::object, py::dtype>;

py::list buildNode(Graph &graph, const Place &place, OnnxNodeRequest request,
                   const std::vector<std::optional<ValueHandle>> &inputs,
                   const std::map<std::string, ValueHandle> &captures) {
  auto [builder, location] = place.in(graph);
  for (const std::optional<ValueHandle> &input : inputs)
    request.inputs.push_back(input ? operandFor(builder, graph, *input, request.opType) : Value());
  for (const auto &[name, value] : captures)
    request.captures[name] = operandFor(builder, graph, value, request.opType);
  FailureOr<SmallVector<Value>> results = buildOnnxNode(builder, location, request);
  if (failed(results))
    check(graph.module().takeError());
  py::list values;
  for (Value result : *results)
    values.append(graph.handleOf(result));
  return values;
}

py::list inputTypes(Graph &graph, const std::string &opType, const std::string &domain,
                    std::optional<int64_t> opset,
                    const std::vector<std::optional<py::dtype>> &given) {
  auto numbers = llvm::map_to_vector(given, [](const auto &x) { return x ? typeOf(*x) : 0; });
  py::list wanted;
  for (int32_t type : wantedInputTypes(graph.module().op(), {opType, domain, opset}, numbers))
    wanted.append(type == 0 || type == kOnnxString ? py::object(py::none()) : toDtype(type));
  return wanted;
}

py::dict dictOf(const std::map<std::string, std::string> &texts) {
  py::dict result;
  for (const auto &[name, text] : texts)
    result[toText(name)] = toText(text);
  return result;
}

py::dict outlineOf(const GraphOutline &graph) {
  py::list nodes;
  for (const NodeOutline &node : graph.nodes) {
    py::list subgraphs;
    for (const GraphOutline &subgraph : node.subgraphs)
      subgraphs.append(outlineOf(subgraph));
    nodes.append(py::dict("name"_a = toText(node.name), "domain"_a = toText(node.domain),
                          "op_type"_a = toText(node.opType), "inputs"_a = toTexts(node.inputs),
                          "outputs"_a = toTexts(node.outputs),
                          "captures"_a = toTexts(node.captures),
                          "attributes"_a = toPython(node.attributes), "subgraphs"_a = subgraphs,
                          "function"_a = node.function));
  }
  return py::dict("name"_a = toText(graph.name), "inputs"_a = toTexts(graph.inputs),
                  "outputs"_a = toTexts(graph.outputs), "nodes"_a = nodes,
                  "weights"_a = dictOf(graph.weights),
                  "declared_types"_a = dictOf(graph.declaredTypes));
}

py::tuple outline(const std::string &path, const std::vector<std::string> &inputs,
                  const std::vector<std::string> &outputs) {
  ModelOutline model = check(outlineOnnxFile(path, inputs, outputs));
  py::list functions;
  for (const GraphOutline &function : model.functions)
    functions.append(outlineOf(function));
  return py::make_tuple(outlineOf(model.graph), functions);
}

} // namespace

py::dict toPython(const OnnxAttributes &attributes) {
  py::dict result;
  for (const auto &[name, value] : attributes) {
    if (const auto *scalar = std::get_if<OnnxScalar>(&value)) {
      result[toText(name)] = std::visit(ScalarToPython(), *scalar);
      continue;
    }
    py::list items;
    for (const OnnxScalar &item : std::get<std::vector<OnnxScalar>>(value))
      items.append(std::visit(ScalarToPython(), item));
    result[toText(name)] = py::tuple(items);
  }
  return result;
}

OnnxValue toOnnxValue(py::handle value, StringRef name, MLIRContext &context) {
  if (!py::isinstance<py::list>(value) && !py::isinstance<py::tuple>(value))
    return toOnnxScalar(value, name, context);
  std::vector<OnnxScalar> items;
  for (py::handle item : value)
    items.push_back(toOnnxScalar(item, name, context));
  return items;
}

void bindNodes(py::module_ &core) {
  core.def("outline_onnx", outline);
  core.def("onnx_input_types", inputTypes);
  core.def("build_onnx",
           [](Graph &graph, const std::string &opType, const std::string &domain,
              std::optional<int64_t> opset, const std::vector<std::optional<ValueHandle>> &inputs,
              const std::map<std::string, ValueHandle> &captures,
              const std::map<std::string, py::object> &attributes, size_t outputCount,
              const std::vector<OutputType> &outputTypes, bool isForExport, const OpHandle *anchor,
              bool after, const OpHandle *origin, const std::string &node) {
             // Reading these may run Python code, so no op is looked up before.
             MLIRContext &context = graph.module().context();
             OnnxNodeRequest request{.opType = opType,
                                     .domain = domain,
                                     .opset = opset,
                                     .outputCount = outputCount,
                                     .isForExport = isForExport};
             for (const auto &[name, value] : attributes)
               request.attributes[name] = toOnnxValue(value, name, context);
             for (const auto &[shape, dtype] : outputTypes)
               request.outputTypes.push_back(
                   tin::tensorType(toExtents(shape, context), toElementType(dtype, context)));
             Place place{anchor, after, origin, node};
             Operation *next = &*place.in(graph).first.getInsertionPoint();
             py::list results = buildNode(graph, place, std::move(request), inputs, captures);
             return py::make_tuple(results, after ? graph.handleOf(next->getPrevNode()) : nullptr);
           });
}

} // namespace tinsmith::python
