// A plugin's pass takes its place among the built-in ones.
// RUN: convert-opt %s %plugins --hard-swish-for-silu --cse | FileCheck %s

// CHECK: %[[Y:.*]] = tin.hard_swish %arg0
// CHECK-NEXT: tin.add %[[Y]], %[[Y]]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tin.silu %x : tensor<4xf32>
  %1 = tin.silu %x : tensor<4xf32>
  %2 = tin.add %0, %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}
