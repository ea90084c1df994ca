// The ops of a model's graph.
#ifndef TIN_OPS
#define TIN_OPS

include "mlir/Interfaces/InferTypeOpInterface.td"
include "tinsmith/Dialect/Tin/IR/CompositeOps.td"
include "tinsmith/Dialect/Tin/IR/ControlOps.td"
include "tinsmith/Dialect/Tin/IR/ElementwiseOps.td"
include "tinsmith/Dialect/Tin/IR/ReductionOps.td"
include "tinsmith/Dialect/Tin/IR/ShapeOps.td"

#endif
