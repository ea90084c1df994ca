// What the outputs of a classifier stand for. Compiled code has only their numbers.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tinsmith::tin {

/// On a function's result of i64: an array of strings, which its elements index.
constexpr llvm::StringLiteral kLabelsAttr = "tin.labels";
/// On a result that is a matrix of f32: an array of strings or of integers, one for each column.
/// The model gives each row as a map with those keys.
constexpr llvm::StringLiteral kMapKeysAttr = "tin.map_keys";

} // namespace tinsmith::tin
