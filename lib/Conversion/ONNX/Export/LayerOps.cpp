// Resizes, rotary embeddings, cache updates and recurrent layers, as the operators of those names.
#include "Writer.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

Tensor floatList(Graph &g, ArrayRef<float> values) {
  Array array({int64_t(values.size())}, g.types.getF32Type());
  llvm::copy(values, array.mutableValues<float>().begin());
  return g.constant(array);
}

/// Runtimes lack the wider types, and interpolate only along the spatial axes of an image.
bool runtimesResize(ResizeOp op, const Resampling &how) {
  Type element = elementTypeOf(op);
  bool isFloat = element.isF32() || element.isF16();
  if (!isFloat && !element.isInteger(8) && !element.isSignlessInteger(32))
    return false;
  if (how.mode == Interpolation::Nearest)
    return true;
  int64_t rank = rankOf(op);
  auto keeps = [&](int64_t axis) { return how.stretches[axis].isIdentity(); };
  if (how.mode == Interpolation::Cubic)
    return isFloat && (rank == 2 || (rank == 4 && keeps(0) && keeps(1)));
  return rank == 2 || rank == 3 || (rank == 4 && keeps(0) && (keeps(1) || keeps(3))) ||
         (rank == 5 && keeps(0) && keeps(1));
}

bool opsetHasResize(int64_t opset, const Resampling &how) {
  if (how.grid == ResizeGrid::Centres)
    return opset == 11 || opset == 12;
  return opset >= (how.grid == ResizeGrid::Symmetric ? 19 : how.antialiases ? 18 : 11);
}

/// Before opset 11 the operator has scales, one grid and one rounding; before 10 it only grows.
Tensor writeOldResize(Writer &w, ResizeOp op, const Resampling &how) {
  if (!op.getScales() || how.grid != ResizeGrid::Asymmetric || how.antialiases ||
      how.excludesOutside || how.mode == Interpolation::Cubic)
    return {};
  ArrayRef<float> scales = *op.getScales();
  bool shrinks = llvm::any_of(scales, [](float scale) { return scale < 1; });
  bool roundsAlike = !how.rounding || (how.rounding == NearestMode::Down && !shrinks);
  if (!roundsAlike || (shrinks && w.opset < 10))
    return {};
  NodeAttributes attributes{{"mode", stringifyInterpolation(how.mode)}};
  Tensors inputs{w.full(op.getInput())};
  if (w.opset < 9)
    attributes.emplace_back("scales", scales);
  else
    inputs.push_back(floatList(w, scales));
  return w.add(w.opset < 10 ? "Upsample" : "Resize", inputs, op.getSizes(), attributes);
}

/// Null unless one of the operator's modes rounds every axis as the op does.
std::optional<NearestMode> commonRounding(const Resampling &how) {
  auto always = [&](auto holds) {
    return llvm::all_of(how.stretches, [&](const Stretch &s) {
      return s.isIdentity() || (s.scale() && holds(*s.scale()));
    });
  };
  if (how.rounding)
    return how.rounding;
  if (always([](double scale) { return scale >= 1; }))
    return NearestMode::Down;
  return always([](double scale) { return scale < 1; }) ? symbolizeNearestMode("ceil")
                                                        : std::nullopt;
}

Tensor writeNewResize(Writer &w, ResizeOp op, const Resampling &how) {
  NodeAttributes attributes{{"mode", stringifyInterpolation(how.mode)},
                            {"coordinate_transformation_mode", stringifyResizeGrid(how.grid)}};
  if (how.mode == Interpolation::Nearest) {
    std::optional<NearestMode> rounding = commonRounding(how);
    if (!rounding)
      return {};
    attributes.emplace_back("nearest_mode", stringifyNearestMode(*rounding));
  }
  if (op.getCubicCoefficient())
    attributes.emplace_back("cubic_coeff_a", *op.getCubicCoefficient());
  if (how.excludesOutside)
    attributes.emplace_back("exclude_outside", 1);
  if (how.antialiases)
    attributes.emplace_back("antialias", 1);
  Tensor x = w.full(op.getInput());
  w.offerDimensions(x);
  // Before opset 13, an input that is not used is empty instead of left out.
  Tensor unused = w.opset < 13 ? floatList(w, {}) : Tensor();
  if (op.getScales())
    return w.add("Resize", {x, unused, floatList(w, *op.getScales())}, op.getSizes(), attributes);
  return w.add("Resize", {x, unused, unused, extents(w, op.getSizes())}, op.getSizes(), attributes);
}

Tensor writeResize(Writer &w, ResizeOp op) {
  Resampling how = Resampling::of(op);
  if (!runtimesResize(op, how))
    return {};
  Tensor result = w.opset < 11                   ? writeOldResize(w, op, how)
                  : opsetHasResize(w.opset, how) ? writeNewResize(w, op, how)
                                                 : Tensor();
  // A size that was measured is cheaper to read from here than to compute.
  if (result && intersect(symbolsIn(op.getSizes()), definedSymbols(*op->getBlock())))
    w.offerDimensions(result);
  return result;
}

/// The operator turns all heads by the same angles. They are on axis 1, or merged into the last.
Tensor writeRotaryEmbedding(Writer &w, RotaryEmbeddingOp op) {
  Shape shape = shapeOf(op), angles = shapeOf(op.getCosine());
  if (w.opset < 23 || rankOf(op) != 4 || !elementTypeOf(op).isF32() || angles[3].constant() < 1)
    return {};
  auto isSharedAlong = [&](int64_t axis) {
    return llvm::all_of(op.getOperands().drop_front(),
                        [&](Value x) { return withRank(w.compact(x).shape, 4)[axis] == 1; });
  };
  Tensor x = w.full(op.getInput());
  w.offerDimensions(x);
  NodeAttributes attributes{{"interleaved", int64_t(op.getInterleaved())},
                            {"rotary_embedding_dim", 2 * *angles[3].constant()}};
  bool isMerged = !isSharedAlong(1);
  if (isMerged) {
    if (!isSharedAlong(2) || !shape[2].isConstant())
      return {};
    x = reshape(w, x, {shape[0], shape[1], shape[2] * shape[3]});
    attributes.emplace_back("num_heads", *shape[2].constant());
  }
  angles[isMerged ? 2 : 1] = 1;
  auto table = [&](Value value) {
    Shape rows{angles[0], angles[1] * angles[2], angles[3]};
    return reshape(w, expand(w, w.compact(value), angles), rows);
  };
  Tensors inputs{x, table(op.getCosine()), table(op.getSine())};
  return reshape(w, w.add("RotaryEmbedding", inputs, x.shape, attributes), shape);
}

Tensor writeCacheUpdate(Writer &w, CacheUpdateOp op) {
  if (w.opset < 24 || !op.getOffsets() || op.getTruncate() ||
      op.getType() != op.getCache().getType())
    return {};
  return w.add("TensorScatter",
               {w.full(op.getCache()), w.full(op.getRows()), w.full(op.getOffsets())}, shapeOf(op),
               {{"axis", int64_t(op.getAxis())},
                {"mode", StringRef(op.getCircular() ? "circular" : "linear")}});
}

NodeAttributes recurrentAttributes(RecurrentOp op, int64_t units) {
  NodeAttributes attributes{{"hidden_size", units},
                            {"direction", StringRef(op.getReverse() ? "reverse" : "forward")}};
  if (op.getLinearBeforeReset())
    attributes.emplace_back("linear_before_reset", 1);
  if (op.getInputForget())
    attributes.emplace_back("input_forget", 1);
  if (op.getClip())
    attributes.emplace_back("clip", *op.getClip());
  if (!op.getActivations())
    return attributes;
  SmallVector<StringRef> names;
  SmallVector<float> alphas, betas;
  for (const auto &[name, alpha, beta] : CellActivation::of(op)) {
    names.push_back(name);
    if (alpha)
      alphas.push_back(float(*alpha));
    if (beta)
      betas.push_back(float(*beta));
  }
  attributes.emplace_back("activations", ArrayRef(names));
  if (!alphas.empty())
    attributes.emplace_back("activation_alpha", ArrayRef(alphas));
  if (!betas.empty())
    attributes.emplace_back("activation_beta", ArrayRef(betas));
  return attributes;
}

/// The bias of the input, and then that of the state, of which only a GRU's last gate is needed.
Tensor recurrentBiases(Writer &w, RecurrentOp op, int64_t units) {
  if (!op.getBias() && !op.getResetBias())
    return {};
  int64_t size = gateCount(op.getKind()) * units;
  auto zeros = [&](int64_t count) {
    return w.constant(Array({count}, elementTypeOf(op.getInput())));
  };
  Tensors parts{op.getBias() ? w.full(op.getBias()) : zeros(size),
                zeros(op.getResetBias() ? size - units : size)};
  if (op.getResetBias())
    parts.push_back(w.full(op.getResetBias()));
  return w.add("Concat", parts, Dim(2 * size), {{"axis", int64_t(0)}});
}

} // namespace

void writeRecurrent(Writer &w, RecurrentOp op) {
  Shape outputs = shapeOf(op.getOutputs());
  expect(outputs.back().isConstant(), "a recurrent layer needs a static number of hidden units");
  int64_t units = *outputs.back().constant();
  auto ofOneDirection = [&](const Tensor &x) {
    return x ? reshape(w, x, withRank(x.shape, x.rank() + 1)) : x;
  };
  auto state = [&](Value x) {
    return x && uniformValue(x) != 0 ? ofOneDirection(w.full(x)) : Tensor();
  };
  Tensor x = w.full(op.getInput());
  w.offerDimensions(x);
  Tensors inputs{x,
                 ofOneDirection(w.full(op.getWeight())),
                 ofOneDirection(w.full(op.getRecurrence())),
                 ofOneDirection(recurrentBiases(w, op, units)),
                 op.getLengths() ? w.cast(w.full(op.getLengths()), w.types.getI32Type()) : Tensor(),
                 state(op.getHidden()),
                 state(op.getCell()),
                 ofOneDirection(w.full(op.getPeepholes()))};
  outputs.insert(outputs.begin() + 1, 1);
  SmallVector<Type> types(op->getNumResults(),
                          tensorType(ArrayRef(outputs).drop_front(), x.element()));
  types.front() = tensorType(outputs, x.element());
  Tensors results = w.addWithResults(stringifyCellKind(op.getKind()).upper(), inputs, types,
                                     recurrentAttributes(op, units));
  for (auto [result, tensor] : llvm::zip_equal(op->getResults(), results))
    w.define(result, reshape(w, tensor, shapeOf(result)));
}

Tensor writeLayer(Writer &w, Operation *op) {
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](ResizeOp op) { return writeResize(w, op); })
      .Case([&](RotaryEmbeddingOp op) { return writeRotaryEmbedding(w, op); })
      .Case([&](CacheUpdateOp op) { return writeCacheUpdate(w, op); })
      .Default(Tensor());
}

} // namespace tinsmith::exporter
