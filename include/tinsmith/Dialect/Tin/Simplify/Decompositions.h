// Each composite op in terms of simpler ones. These build the result and leave the op in place.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::tin {

mlir::Value decompose(GraphBuilder &graph, SoftmaxOp op);
mlir::Value decompose(GraphBuilder &graph, LayerNormOp op);
mlir::Value decompose(GraphBuilder &graph, RmsNormOp op);
mlir::Value decompose(GraphBuilder &graph, BatchNormOp op);
/// Uses `tin.softmax`.
mlir::Value decompose(GraphBuilder &graph, AttentionOp op);

/// A broadcast between two reshapes.
mlir::Value decompose(GraphBuilder &graph, TileOp op);
/// A transpose between two reshapes.
mlir::Value decompose(GraphBuilder &graph, SpaceToDepthOp op);
mlir::Value decompose(GraphBuilder &graph, DepthToSpaceOp op);

} // namespace tinsmith::tin
