// Elementwise functions from int8 to int8, as tables.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::integer {

struct ByteFunction {
  mlir::Value source;
  /// The result for each byte, whose bits are read as unsigned.
  tin::Array table;
  /// It only rescales and clamps, which is cheaper to compute than to look up.
  bool isAffine;
};

/// Where a quantize's result depends, through elementwise ops, on one int8 tensor alone.
std::optional<ByteFunction> asByteFunction(tin::QuantizeOp op);

} // namespace tinsmith::integer
