// Reads dimensions from the shapes of tensors, and computes those that no tensor has.
#include "Extents.h"

using namespace mlir;

namespace tinsmith::exporter {
namespace {

using Kind = Dim::Atom::Kind;

/// Neighbouring axes of a tensor.
struct Run {
  Tensor source;
  int64_t first, count;
};

std::optional<Run> findRun(const Graph &graph, ArrayRef<Dim> dims) {
  auto equal = [&](const Dim &a, const Dim &b) { return graph.equal(a, b); };
  std::optional<Run> best;
  for (const Tensor &source : graph.dimensionSources) {
    const Dim *match = std::ranges::search(source.shape, dims, equal).begin();
    if (match == source.shape.end())
      continue;
    Run run{source, match - source.shape.begin(), int64_t(dims.size())};
    if (run.count == source.rank())
      return run;
    best = best.value_or(run);
  }
  return best;
}

Tensor shapeNode(Graph &graph, const Tensor &x) {
  return graph.add("Shape", x, Dim(x.rank()), graph.types.getI64Type());
}

Tensor read(Graph &graph, const Run &run) {
  if (run.count == run.source.rank())
    return shapeNode(graph, run.source);
  int64_t end = run.first + run.count;
  if (graph.opset >= 15)
    return graph.add("Shape", run.source, Dim(run.count), graph.types.getI64Type(),
                     {{"start", run.first}, {"end", end}});
  Tensor axes = graph.integers(llvm::to_vector(llvm::seq(run.first, end)));
  return graph.add("Gather", {shapeNode(graph, run.source), axes}, Dim(run.count));
}

/// Computes one expression, as a scalar or as a vector of one element.
class Arithmetic {
public:
  Arithmetic(Graph &graph, bool isScalar) : graph(graph), isScalar(isScalar) {}

  Tensor compute(const Dim &dim) {
    if (dim.isConstant())
      return isScalar ? graph.integer(*dim.constant()) : graph.integers(*dim.constant());
    if (std::optional<Run> run = findRun(graph, dim))
      return isScalar ? graph.add("Gather",
                                  {shapeNode(graph, run->source), graph.integer(run->first)}, {})
                      : read(graph, *run);
    if (auto scaled = asScaledExtent(dim)) {
      auto [extent, factor] = *scaled;
      return plus(times(compute(extent), factor), *(dim - extent * factor).constant());
    }
    Tensor sum;
    for (const Dim::Term &term : dim.terms()) {
      bool subtracts = sum && term.coefficient < 0;
      Tensor part = times(product(term), subtracts ? -term.coefficient : term.coefficient);
      sum = sum ? graph.elementwise(subtracts ? "Sub" : "Add", {sum, part}) : part;
    }
    return plus(sum, dim.constantTerm());
  }

private:
  Tensor times(const Tensor &x, int64_t factor) {
    return factor == 1 ? x : graph.elementwise("Mul", {x, compute(factor)});
  }

  Tensor plus(const Tensor &x, int64_t offset) {
    return offset == 0 ? x : graph.elementwise("Add", {x, compute(offset)});
  }

  /// The extent of a tensor and a factor whose product is `dim`, but for a constant.
  std::optional<std::pair<Dim, int64_t>> asScaledExtent(const Dim &dim) const {
    for (const Tensor &source : graph.dimensionSources)
      for (const Dim &extent : source.shape) {
        if (extent.isConstant())
          continue;
        int64_t factor = dim.terms().front().coefficient / extent.terms().front().coefficient;
        if ((dim - extent * factor).isConstant())
          return std::pair(extent, factor);
      }
    return std::nullopt;
  }

  Tensor product(const Dim::Term &term) {
    Tensor result;
    for (const Dim::AtomRef &atom : term.factors) {
      Dim factor = Dim::fromAtom(atom);
      Tensor value =
          canBeRead(graph, factor) || asScaledExtent(factor) ? compute(factor) : operation(*atom);
      result = result ? graph.elementwise("Mul", {result, value}) : value;
    }
    return result;
  }

  Tensor measured(StringRef name) {
    for (const auto &[dims, vector] : graph.measures)
      if (const Dim *found = llvm::find(dims, Dim::symbol(name)); found != dims.end())
        return graph.add("Gather", {vector, compute(found - dims.begin())},
                         isScalar ? Shape() : Shape{1});
    return {};
  }

  Tensor operation(const Dim::Atom &atom) {
    if (Tensor value = atom.isVariable() ? measured(atom.name) : Tensor())
      return value;
    expect(!atom.isVariable(), "no tensor has the dimension '", atom.name,
           "', so ONNX cannot compute it; add an input that has it");
    Tensor result = compute(atom.operands.front());
    if (atom.kind == Kind::FloorDiv) {
      const Dim &by = atom.operands[1];
      Tensor divisor = compute(tin::max(by, 1));
      // Div truncates, whereas Mod takes the divisor's sign.
      if (!tin::provablyNonNegative(atom.operands[0]))
        result = graph.elementwise("Sub", {result, graph.elementwise("Mod", {result, divisor})});
      return graph.elementwise("Div", {result, divisor});
    }
    for (const Dim &operand : llvm::drop_begin(atom.operands))
      result = choose(atom.kind, result, compute(operand));
    return result;
  }

  Tensor choose(Kind kind, const Tensor &a, const Tensor &b) {
    if (kind != Kind::Broadcast && graph.opset >= 12)
      return graph.elementwise(kind == Kind::Min ? "Min" : "Max", {a, b});
    Type boolean = graph.types.getI1Type();
    Tensor takesB =
        kind == Kind::Broadcast
            ? graph.elementwise("Equal", {a, compute(1)}, {}, boolean)
            : graph.elementwise(kind == Kind::Min ? "Greater" : "Less", {a, b}, {}, boolean);
    return graph.elementwise("Where", {takesB, b, a});
  }

  Graph &graph;
  bool isScalar;
};

} // namespace

bool canBeRead(const Graph &graph, const Dim &dim) { return findRun(graph, dim).has_value(); }

Tensor findExtents(Graph &graph, ArrayRef<Dim> dims) {
  if (std::optional<Ints> values = tin::constantShape(dims))
    return graph.integers(*values);
  for (const auto &[defined, vector] : graph.measures)
    if (dims == ArrayRef(defined))
      return vector;
  std::optional<Run> run = findRun(graph, dims);
  return run && run->count == run->source.rank() ? read(graph, *run) : Tensor();
}

Tensor extents(Graph &graph, ArrayRef<Dim> dims) {
  if (Tensor found = findExtents(graph, dims))
    return found;
  if (std::optional<Run> run = findRun(graph, dims))
    return read(graph, *run);
  Tensors pieces;
  for (ArrayRef<Dim> rest = dims; !rest.empty();
       rest = rest.drop_front(*pieces.back().shape[0].constant())) {
    bool isConstant = rest.front().isConstant();
    ArrayRef<Dim> alike =
        rest.take_while([&](auto &dim) { return dim.isConstant() == isConstant; });
    while (!isConstant && alike.size() > 1 && !findRun(graph, alike))
      alike = alike.drop_back();
    pieces.push_back(isConstant || alike.size() > 1
                         ? extents(graph, alike)
                         : Arithmetic(graph, /*isScalar=*/false).compute(alike.front()));
  }
  return pieces.size() == 1 ? pieces.front()
                            : graph.add("Concat", pieces, Dim(dims.size()), {{"axis", 0}});
}

Tensor scalarExtent(Graph &graph, const Dim &dim) {
  return Arithmetic(graph, /*isScalar=*/true).compute(dim);
}

} // namespace tinsmith::exporter
