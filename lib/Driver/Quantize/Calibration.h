// Streams samples through the compiled float model, and keeps statistics of a fixed size.
#pragma once

#include "Histogram.h"

#include "tinsmith/Driver/Quantize.h"

namespace tinsmith::quantization {

/// The factors of equalisation that suit the samples.
llvm::Expected<ChannelValues> measureFactors(const Module &module, const Scheme &scheme,
                                             const Samples &samples, const Progress &progress);

/// Gets the position of a matmul among the layers and its input, once for all that share that.
using InputVisitor = llvm::function_ref<void(size_t, const tin::Array &)>;

/// Fills in the ranges and the means of a table, of the tensors that a sample reached.
llvm::Error calibrate(const Module &module, const Scheme &scheme, Method method, double percentile,
                      const Samples &samples, const Progress &progress, RangeTable &table,
                      InputVisitor visitInput);

} // namespace tinsmith::quantization
