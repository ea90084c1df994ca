// Sizes, pads and positions that a model computes from its data.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// A new dimension for each element of a tensor of a static shape. None may be negative.
Shape measure(Node &n, mlir::Value integers);
/// The elements of input `i`, as expressions where they are known now, and else measured.
Shape sizesFrom(Node &n, size_t i);
/// The same for values that may be negative. Those beyond 32 bits saturate.
Shape offsetsFrom(Node &n, size_t i);
/// A list that began as an attribute and became input `i` in a later opset. Empty if absent.
Shape offsetsFrom(Node &n, llvm::StringRef name, size_t i);
/// The same for a list that the importer has computed.
Shape offsetsIn(Node &n, mlir::Value list);
Dim sizeFrom(Node &n, size_t i);
Dim offsetFrom(Node &n, size_t i);
/// Replaces the expressions that come from data, and are more than a name, by new dimensions, so
/// that later shapes stay short. None may be negative.
Shape shortened(Node &n, llvm::ArrayRef<Dim> dims);
/// Fails the run unless every element of `holds` is true. `why` is as for `Node::require`.
void checkAll(Node &n, mlir::Value holds, const llvm::Twine &why);

} // namespace tinsmith::importer
