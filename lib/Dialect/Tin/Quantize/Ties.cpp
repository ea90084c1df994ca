// Finds the layers that have the same weights, so that these are quantized and stored once.
#include "tinsmith/Dialect/Tin/Quantize/Ties.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// How far apart a few roundings leave a scaled weight and the product that it stands for.
constexpr float kFoldingError = 0x1p-20F;
/// So many of a table's rows are compared at a time, which stay in the cache.
constexpr int64_t kRowsCompared = 32;

bool haveEqualWeights(const Layer &a, const Layer &b) {
  return a.op->getName() == b.op->getName() && a.weight.type() == b.weight.type() &&
         (a.weight.bytes() == b.weight.bytes() ||
          std::memcmp(a.weight.bytes(), b.weight.bytes(), a.weight.byteSize()) == 0);
}

bool mayBeTied(const Layer &table, const Layer &head) {
  return table.isTable() && head.isMatMul() &&
         llvm::equal(table.weight.shape(), llvm::reverse(head.weight.shape()));
}

/// Whether `matches` holds for each channel, and each pair of the table's and the matmul's weights.
template <typename Matches>
bool allTransposed(const Layer &table, const Layer &head, Matches matches) {
  int64_t rows = table.weight.shape()[0], width = table.weight.shape()[1];
  const float *entries = table.weight.values<float>().data();
  const float *weights = head.weight.values<float>().data();
  for (int64_t first = 0; first < rows; first += kRowsCompared)
    for (int64_t k = 0, end = std::min(first + kRowsCompared, rows); k < width; ++k)
      for (int64_t row = first; row < end; ++row)
        if (!matches(k, entries[row * width + k], weights[k * rows + row]))
          return false;
  return true;
}

bool areTied(const Layer &table, const Layer &head) {
  return mayBeTied(table, head) &&
         allTransposed(table, head,
                       [](int64_t, float entry, float weight) { return entry == weight; });
}

/// What the table's channels were multiplied by to give the matmul's weights, if anything.
std::vector<float> foldedFactors(const Layer &table, const Layer &head) {
  std::vector<float> factors(head.inputChannels(), NAN);
  bool isScaled = allTransposed(table, head, [&](int64_t k, float entry, float weight) {
    if (!std::isnormal(entry))
      return !std::isnormal(weight);
    if (std::isnan(factors[k]))
      factors[k] = weight / entry;
    return std::abs(entry * factors[k] - weight) <= kFoldingError * std::abs(weight);
  });
  std::ranges::replace_if(factors, [](float factor) { return std::isnan(factor); }, 1);
  return isScaled ? factors : std::vector<float>();
}

void unfold(const Layer &table, const Layer &head, ArrayRef<float> factors) {
  OpBuilder builder(head.op);
  GraphBuilder graph(builder, head.op->getLoc());
  Value scaled = graph.binary<MulOp>(head.input().get(), constantVector(graph, factors));
  head.op->setOperands({scaled, graph.constant(transposeMatrix(table.weight))});
}

} // namespace

std::vector<size_t> findWeightOwners(ArrayRef<Layer> layers) {
  std::vector<size_t> owners;
  for (const Layer &layer : layers) {
    const Layer *first =
        llvm::find_if(layers, [&](const Layer &other) { return haveEqualWeights(layer, other); });
    if (size_t(first - layers.begin()) < owners.size()) {
      owners.push_back(owners[first - layers.begin()]);
      continue;
    }
    const Layer *head =
        llvm::find_if(layers, [&](const Layer &other) { return areTied(layer, other); });
    owners.push_back((head != layers.end() ? head : first) - layers.begin());
  }
  return owners;
}

void restoreTies(func::FuncOp function) {
  std::vector<Layer> layers = findLayers(function);
  for (const Layer &head : layers)
    for (const Layer &table : layers) {
      if (!mayBeTied(table, head))
        continue;
      if (areTied(table, head))
        break;
      if (std::vector<float> factors = foldedFactors(table, head); !factors.empty()) {
        unfold(table, head, factors);
        break;
      }
    }
  eraseUnusedOps(function);
}

} // namespace tinsmith::quantization
