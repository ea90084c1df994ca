// RUN: convert-opt %s --fuse | FileCheck %s --implicit-check-not=tin.exp --implicit-check-not=tin.neg

// CHECK: tin.kernel
// CHECK: tin.relu
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tin.exp %x : tensor<4xf32>
  %1 = tin.neg %0 : tensor<4xf32>
  %2 = tin.relu %x : tensor<4xf32>
  %3 = tin.neg %2 : tensor<4xf32>
  return %2 : tensor<4xf32>
}
