// Makes a model of a finished graph: drops what is unused, and gives everything its name.
#pragma once

#include "Contents.h"
#include "Graph.h"

namespace tinsmith::exporter {

/// An input or an output of the model.
struct Port {
  std::string name;
  Tensor tensor;
};

/// Adds the nodes and weights to `contents`, whose graph has none. Outputs that are also inputs or
/// other outputs get an Identity.
void assemble(Graph &graph, llvm::ArrayRef<Port> inputs, llvm::ArrayRef<Port> outputs,
              OnnxModel::Contents &contents);

} // namespace tinsmith::exporter
