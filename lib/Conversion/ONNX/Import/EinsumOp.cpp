// Einsum, as transposes, sums and matmuls, taken from left to right.
#include "Operators.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// A label for each axis: its letter, or under an ellipsis -1 for the last axis, -2 before it, ...
using Labels = Ints;

struct LabelledOperand {
  Value value;
  Labels labels;
};

constexpr StringLiteral kEllipsis = "...";

Labels readLabels(StringRef text, int64_t ellipsisRank) {
  auto [before, after] = text.split(kEllipsis);
  expect(llvm::all_of(before, llvm::isAlpha) && llvm::all_of(after, llvm::isAlpha), "the term '",
         text, "' must be letters, with at most one ellipsis");
  Labels labels(before.begin(), before.end());
  if (text.contains(kEllipsis))
    llvm::append_range(labels, axisRange(-ellipsisRank, 0));
  llvm::append_range(labels, after);
  return labels;
}

Labels filter(ArrayRef<int64_t> labels, function_ref<bool(int64_t)> keeps) {
  return llvm::filter_to_vector<6>(labels, keeps);
}

Labels joinLabels(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels &part : parts)
    llvm::append_range(all, part);
  return all;
}

class Einsum {
public:
  explicit Einsum(Node &n) : n(n) {
    std::string equation = n.getString("equation").str();
    std::erase(equation, ' ');
    auto [left, right] = StringRef(equation).split("->");
    SmallVector<StringRef> texts = llvm::to_vector(llvm::split(left, ','));
    expect(texts.size() == n.inputs.size(), "the equation '", equation, "' has ", texts.size(),
           " terms for ", n.inputs.size(), " inputs");
    for (auto [i, text] : llvm::enumerate(texts))
      addTerm(n.input(i), text);
    if (StringRef(equation).contains("->"))
      readOutput(right);
    else
      for (const auto &[label, extent] : extents)
        if (label < 0 || left.count(char(label)) == 1)
          output.push_back(label);
  }

  Value build() {
    for (LabelledOperand &term : terms) {
      term.value = n.broadcastTo(term.value, extentsOf(term.labels));
      takeDiagonals(term);
    }
    LabelledOperand result = terms.front();
    for (size_t i = 1; i < terms.size(); ++i) {
      Labels later = output;
      for (const LabelledOperand &term : llvm::drop_begin(terms, i + 1))
        llvm::append_range(later, term.labels);
      result = multiply(result, terms[i], later);
    }
    return arrange(sumUnless(result, output), output);
  }

private:
  void addTerm(Value value, StringRef text) {
    int64_t hidden = std::max<int64_t>(rankOf(value) - llvm::count_if(text, llvm::isAlpha), 0);
    Labels labels = readLabels(text, hidden);
    expect(labels.size() == rankOf(value), "the term '", text, "' does not fit the shape ",
           shapeOf(value));
    ellipsisRank = std::max(ellipsisRank, hidden);
    for (auto [label, extent] : llvm::zip_equal(labels, shapeOf(value))) {
      Dim &common = extents.try_emplace(label, 1).first->second;
      common = n.broadcastShape(common, extent).front();
    }
    terms.push_back({value, labels});
  }

  void readOutput(StringRef text) {
    output = readLabels(text, ellipsisRank);
    for (int64_t label : output)
      expect(extents.contains(label) && llvm::count(output, label) == 1, "the result's '",
             char(label), "' must come from an input, and only once");
  }

  Shape extentsOf(ArrayRef<int64_t> labels) const {
    return llvm::map_to_vector<4>(labels, [&](int64_t label) { return extents.at(label); });
  }

  Value arrange(const LabelledOperand &term, ArrayRef<int64_t> order) {
    return n.transpose(term.value, llvm::map_to_vector(order, [&](int64_t label) -> int64_t {
                         return llvm::find(term.labels, label) - term.labels.begin();
                       }));
  }

  /// Where two axes have one label, every element that is wanted lies `extent + 1` after the last.
  void takeDiagonals(LabelledOperand &term) {
    for (int64_t second = term.labels.size() - 1; second > 0; --second) {
      int64_t label = term.labels[second];
      int64_t first = llvm::find(term.labels, label) - term.labels.begin();
      if (first == second)
        continue;
      Ints order = axisRange(0, term.labels.size());
      order.erase(order.begin() + second);
      order.insert(order.begin() + first + 1, second);
      term.labels.erase(term.labels.begin() + second);
      Dim extent = extents.at(label);
      Shape merged = extentsOf(term.labels);
      merged[first] *= extent;
      Value square = n.reshape(n.transpose(term.value, order), merged);
      Value positions = n.iota(extent, 0);
      term.value = n.gather(square, n.binary<MulOp>(positions, n.extents(extent + 1, {})), first);
    }
  }

  LabelledOperand sumUnless(const LabelledOperand &term, ArrayRef<int64_t> needed) {
    auto isNeeded = [&](int64_t label) { return llvm::is_contained(needed, label); };
    Ints axes = filter(axisRange(0, term.labels.size()),
                       [&](int64_t axis) { return !isNeeded(term.labels[axis]); });
    return {n.dropAxes(n.reduce(ReduceKind::Sum, term.value, axes), axes),
            filter(term.labels, isNeeded)};
  }

  LabelledOperand multiply(LabelledOperand a, LabelledOperand b, const Labels &later) {
    a = sumUnless(a, joinLabels({b.labels, later}));
    b = sumUnless(b, joinLabels({a.labels, later}));
    auto has = [](const Labels &labels, int64_t x) { return llvm::is_contained(labels, x); };
    Labels batch = filter(a.labels, [&](int64_t x) { return has(b.labels, x) && has(later, x); });
    Labels inner = filter(a.labels, [&](int64_t x) { return !has(later, x); });
    Labels rows = filter(a.labels, [&](int64_t x) { return !has(b.labels, x); });
    Labels columns = filter(b.labels, [&](int64_t x) { return !has(a.labels, x); });
    auto matrices = [&](const LabelledOperand &term, const Labels &down, const Labels &across) {
      Shape shape = extentsOf(batch);
      shape.append({product(extentsOf(down)), product(extentsOf(across))});
      return n.reshape(arrange(term, joinLabels({batch, down, across})), shape);
    };
    Value lhs = matrices(a, rows, inner), rhs = matrices(b, inner, columns);
    Value result = inner.empty() ? n.binary<MulOp>(lhs, rhs) : n.matmul(lhs, rhs);
    Labels labels = joinLabels({batch, rows, columns});
    return {n.reshape(result, extentsOf(labels)), labels};
  }

  Node &n;
  SmallVector<LabelledOperand> terms;
  std::map<int64_t, Dim> extents;
  int64_t ellipsisRank = 0;
  Labels output;
};

} // namespace

Results importEinsum(Node &n) { return Einsum(n).build(); }

} // namespace tinsmith::importer
