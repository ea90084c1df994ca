// What a tin.resize does to each axis, in the terms of the npu dialect.
#pragma once

#include "Patterns.h"

namespace tinsmith::npu {

/// Whether a resize is lowered as one op. Any other is decomposed before the graph is simplified.
bool staysWhole(tin::ResizeOp op);
/// The axes that it changes, last first, which is the order in which they are resampled.
Ints resizedAxes(tin::ResizeOp op);
/// In the mode `nearest`: the index in the input of each index of the result.
Ints sourcesAlong(tin::ResizeOp op, int64_t axis);
/// In the other modes.
Resampling resamplingAlong(tin::ResizeOp op, int64_t axis);

} // namespace tinsmith::npu
