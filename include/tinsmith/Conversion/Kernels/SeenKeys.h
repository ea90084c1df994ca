// Which keys attention's limits let a query see, as code.
#pragma once

#include "tinsmith/Conversion/Kernels/ElementEmitter.h"

namespace tinsmith::kernels {

/// Whether the op hides any key, other than by its mask.
inline bool hasKeyLimits(tin::AttentionOp op) { return op.getCausal() || op.getLengths(); }

/// The keys of a query in an `item` of the first batch axis. Both ends lie between 0 and the number
/// of keys, and neither falls as the query grows.
Interval emitSeenKeys(ElementEmitter &emitter, tin::AttentionOp op, const Dim &item,
                      const Dim &query);

/// A score with its cap and its mask, which may be null, where `isSeen`, and else what a hidden key
/// gets. A null `isSeen` stands for true.
mlir::Value emitMaskedScore(mlir::ImplicitLocOpBuilder &b, tin::AttentionOp op, mlir::Value score,
                            mlir::Value mask, mlir::Value isSeen);

} // namespace tinsmith::kernels
