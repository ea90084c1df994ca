// Which of the axes that a model names alike are compiled as one dimension.
#pragma once

#include "Facts.h"
#include "Model.h"

namespace tinsmith::importer {

/// From an alias to the earlier symbol that it must equal. DimNames.h says what aliases are.
using Ties = std::map<std::string, std::string>;

/// A name is only a hint, so a first import gives each axis a symbol of its own. What that import
/// requires says which of them meet, and later imports tie those.
class NameHints {
public:
  explicit NameHints(const Model &model);

  /// Ties the aliases that meet in the main graph, and ends the first import.
  void learn(const Facts &facts) {
    everywhere = tiesIn(facts);
    isLearning = false;
  }
  /// Those that meet in a subgraph are only tied in the runs that reach it.
  void learn(const onnx::GraphProto &subgraph, const Facts &facts);
  void tieAll();
  const Ties &tiesOf(const onnx::GraphProto &subgraph) { return inSubgraphs[&subgraph]; }

  /// Whether the model has convolutions or attention. Their kernels, and the rewrites that find
  /// attention, need plain shapes, so there a hint is taken wherever it simplifies one.
  const bool areTaken;
  bool isLearning = true;
  /// The names and their aliases, in the order of the inputs.
  std::vector<std::string> symbols;
  Ties everywhere;

private:
  Ties tiesIn(const Facts &facts) const;

  std::map<const onnx::GraphProto *, Ties> inSubgraphs;
};

/// Ends the message of a run that contradicts a hint.
constexpr llvm::StringLiteral kHintRemedy =
    " (the model was compiled for axes of one name to agree; `--shape NAME=?,?` frees an input's)";

} // namespace tinsmith::importer
