// The operators of ai.onnx.ml that look elements up among keys.
#include "GraphImporter.h"
#include "RunTimeSizes.h"
#include "Scores.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Up to so many keys are compared one by one, in a single kernel. More are bisected.
constexpr int64_t kMostKeysInTurn = 12;

/// Keys or values: numbers, or else strings.
struct Column {
  int64_t size() const { return numbers ? numbers.size() : int64_t(strings.size()); }

  Array numbers;
  Strings strings;
};

template <typename Number>
Column columnOf(ArrayRef<Number> values, Type element) {
  Array array({int64_t(values.size())}, element);
  llvm::copy(values, array.mutableValues<Number>().begin());
  return {array};
}

/// From an attribute that is one value, a list or a tensor.
Column readColumn(Node &n, StringRef name) {
  const onnx::AttributeProto *given = n.attribute(name);
  expect(given, "the attribute '", name, "' is missing");
  switch (given->type()) {
  case onnx::AttributeProto::INT:
    return columnOf<int64_t>(given->i(), n.builder.getI64Type());
  case onnx::AttributeProto::INTS:
    return columnOf<int64_t>(n.getInts(name), n.builder.getI64Type());
  case onnx::AttributeProto::FLOAT:
    return columnOf<float>(given->f(), n.builder.getF32Type());
  case onnx::AttributeProto::FLOATS:
    return columnOf<float>(llvm::to_vector(given->floats()), n.builder.getF32Type());
  case onnx::AttributeProto::STRING:
    return {{}, {given->s()}};
  case onnx::AttributeProto::STRINGS:
    return {{}, stringsOf(n, name)};
  default:
    if (given->t().data_type() == onnx::TensorProto::STRING)
      return {{}, stringsOf(given->t())};
    Array array = toArray(given->t(), n.importer.model.external, n.builder.getContext());
    return {array.reshaped({array.size()})};
  }
}

/// Where a key is listed twice.
enum class Repeats { FirstWins, LastWins };

template <typename Key>
std::map<Key, int64_t> positionsByKey(ArrayRef<Key> keys, Repeats repeats) {
  std::map<Key, int64_t> positions;
  for (auto [position, key] : llvm::enumerate(keys))
    if (auto [entry, isNew] = positions.try_emplace(key, position); repeats == Repeats::LastWins)
      entry->second = int64_t(position);
  return positions;
}

/// `keys` ascend, and `positions` has one for each.
Expr searchKeys(Node &n, Expr x, const Array &keys, ArrayRef<int64_t> positions, int64_t absent) {
  Expr table(n, n.constant(keys));
  Expr found = x.asIndex().like(absent).broadcast(x.shape());
  if (keys.size() <= kMostKeysInTurn) {
    for (auto [i, position] : llvm::enumerate(positions))
      found = found.unless(x.equals(table.slice(0, int64_t(i)).reshape({})), position);
    return found;
  }
  Expr low = found.like(0).broadcast(x.shape());
  for (int64_t left = keys.size(); left > 1; left -= left / 2) {
    Expr middle = low + left / 2;
    low = middle.where(table.gather(middle) <= x, low);
  }
  return Expr(n, n.integers(positions)).gather(low).where(table.gather(low).equals(x), found);
}

Expr findNumbers(Node &n, Expr x, const Array &keys, Repeats repeats) {
  bool isReal = isa<FloatType>(x.type());
  expect(keys && isa<FloatType>(keys.elementType()) == isReal,
         "its keys must have the type of its input");
  if (keys.elementType() != x.type())
    x = x.as(isReal ? Type(n.builder.getF64Type()) : n.builder.getI64Type());
  // One member of each pair is 0, so that integers stay exact.
  std::vector<std::tuple<bool, double, int64_t>> numbers;
  for (int64_t i = 0; i < keys.size(); ++i) {
    bool isNan = isReal && std::isnan(keys.getFloat(i));
    numbers.emplace_back(isNan, isReal && !isNan ? keys.getFloat(i) : 0,
                         isReal ? 0 : keys.getInteger(i));
  }
  Ints positions;
  std::optional<int64_t> ofNan;
  for (auto [key, position] : positionsByKey(ArrayRef(numbers), repeats))
    if (std::get<bool>(key))
      ofNan = position;
    else
      positions.push_back(position);
  Array sorted({int64_t(positions.size())}, x.type());
  for (auto [i, position] : llvm::enumerate(positions))
    isReal ? sorted.setFloat(int64_t(i), keys.getFloat(position))
           : sorted.setInteger(int64_t(i), keys.getInteger(position));
  Expr found = searchKeys(n, x, sorted, positions, keys.size());
  return ofNan ? found.unless(x.isNan(), *ofNan) : found;
}

/// The position of each element among the keys, or else the number of keys.
Expr findAmong(Node &n, Value x, const Column &keys, Repeats repeats) {
  if (!isLabeled(x))
    return findNumbers(n, Expr(n, x), keys.numbers, repeats);
  expect(!keys.numbers, "its keys must have the type of its input");
  std::map<StringRef, int64_t> positions = positionsByKey<StringRef>(keys.strings, repeats);
  Ints byLabel = llvm::map_to_vector(labelsOf(x), [&](StringRef label) {
    return positions.try_emplace(label, keys.size()).first->second;
  });
  return Expr(n, n.integers(byLabel)).gather(numbersBehind(x));
}

Value encodeByTable(Node &n, const Column &keys, Column values, const Column &otherwise,
                    Repeats repeats) {
  expect(keys.size() == values.size(), "it has ", keys.size(), " keys, but ", values.size(),
         " values");
  expect(otherwise.size() == 1 && bool(otherwise.numbers) == bool(values.numbers),
         "its default must be one value of the values' type");
  Expr positions = findAmong(n, n.input(0), keys, repeats);
  if (!values.numbers) {
    values.strings.append(otherwise.strings);
    return withLabels(n, positions, values.strings);
  }
  Value last = n.cast(n.constant(otherwise.numbers), values.numbers.elementType());
  return n.gather(n.concat({n.constant(values.numbers), last}, 0), positions, 0);
}

/// In whichever direction the input's type asks for.
Value encodeBetween(Node &n, const Column &integers, const Column &strings) {
  return isLabeled(n.input(0)) ? encodeByTable(n, strings, integers, readColumn(n, "default_int64"),
                                               Repeats::LastWins)
                               : encodeByTable(n, integers, strings,
                                               readColumn(n, "default_string"), Repeats::LastWins);
}

Results importCategoryMapper(Node &n) {
  return encodeBetween(n, readColumn(n, "cats_int64s"), readColumn(n, "cats_strings"));
}

Results importClassEncoder(Node &n) {
  Column classes = readColumn(n, "classes_strings");
  return encodeBetween(n, columnOf<int64_t>(axisRange(0, classes.size()), n.builder.getI64Type()),
                       classes);
}

Results importLabelEncoder(Node &n) {
  auto readOneOf = [&](StringRef stem) {
    for (StringRef kind : {"tensor", "int64s", "floats", "strings"})
      if (std::string name = sentence(stem, "_", kind); n.attribute(name))
        return readColumn(n, name);
    refuse("it has no ", stem);
  };
  Column keys = readOneOf("keys"), values = readOneOf("values");
  StringRef otherwise = n.attribute("default_tensor")                  ? "default_tensor"
                        : !values.numbers                              ? "default_string"
                        : isa<FloatType>(values.numbers.elementType()) ? "default_float"
                                                                       : "default_int64";
  return encodeByTable(n, keys, values, readColumn(n, otherwise), Repeats::FirstWins);
}

Results importOneHotEncoder(Node &n) {
  Value x = n.input(0);
  Column categories = readColumn(n, isLabeled(x) ? "cats_strings" : "cats_int64s");
  Expr positions =
      findAmong(n, isLabeled(x) ? x : Expr(n, x).asIndex(), categories, Repeats::LastWins);
  if (isa<FloatType>(elementTypeOf(x)))
    positions = positions.unless(Expr(n, x).isNan(), categories.size());
  if (n.getInt("zeros") == 0)
    checkAll(n, positions < categories.size(), "an element is in none of the categories");
  Shape shape = positions.shape();
  shape.push_back(1);
  return {positions.reshape(shape)
              .equals(indicesAlong(n, categories.size()))
              .as(n.builder.getF32Type())};
}

} // namespace

Operators encoderOperators() {
  constexpr StringLiteral kLimit = "A model's input cannot be strings.";
  return taking(Takes::Anything, {
                                     {"CategoryMapper", 1, importCategoryMapper, kLimit},
                                     {"LabelEncoder", 1, importClassEncoder},
                                     {"LabelEncoder", 2, importLabelEncoder, kLimit},
                                     {"OneHotEncoder", 1, importOneHotEncoder, kLimit},
                                 });
}

} // namespace tinsmith::importer
