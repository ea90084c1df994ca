// Which keys and values a head's queries read, and what their scores become.
#pragma once

#include "ShaderBuilder.h"

namespace tinsmith::vulkan {

class AttentionKeys {
public:
  /// `head` is an index of the result's batch axes.
  AttentionKeys(ShaderBuilder &builder, tin::AttentionOp op, Shape head);

  /// An index of the queries, the mask or the result.
  Shape inQueries(const Dim &query, const Dim &column) const;
  /// An index of the keys or the values, whose heads may be fewer.
  Shape inKeys(const Dim &key, const Dim &column) const;
  Interval seenBy(const Dim &query);
  /// All that have any weight for `count` queries from `first` on. There is at least one query.
  Interval neededBy(const Dim &first, const Dim &count);
  /// From the product of a query, which sees the keys `seen`, and a key.
  mlir::Value scoreOf(mlir::Value product, const Dim &query, const Dim &key, const Interval &seen);
  /// What is taken from scores before their powers are: the largest, unless all are -infinity.
  mlir::Value shiftFor(mlir::Value largest);
  /// The quotient of the weighted sum of values and the sum of the weights.
  mlir::Value resultOf(mlir::Value total, mlir::Value weights);

  const Dim count;

private:
  ShaderBuilder &builder;
  tin::AttentionOp op;
  Shape head;
};

} // namespace tinsmith::vulkan
