// A long activation has a loop of its own, in which the chains of its vectors take turns.
// RUN: convert-opt %s --cpu=x86-64-v3 --emit=assembly | FileCheck %s

// CHECK: vdivps
// CHECK-NOT: vmaxps
// CHECK: vdivps
// CHECK-NOT: vmaxps
// CHECK: vdivps
func.func @main(%x: tensor<96x64xf32>) -> tensor<96x48xf32> {
  %w = tin.constant dense<0.3> : tensor<64x48xf32>
  %0 = tin.matmul %x, %w : (tensor<96x64xf32>, tensor<64x48xf32>) -> tensor<96x48xf32>
  %1 = tin.silu %0 : tensor<96x48xf32>
  return %1 : tensor<96x48xf32>
}
