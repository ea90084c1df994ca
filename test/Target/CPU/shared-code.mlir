// RUN: convert-opt %s --emit=code | FileCheck %s

// Equal kernels have one function.
// CHECK: llvm.func @kernel0(%
// CHECK-NOT: @kernel1
func.func @main(%x: tensor<4x32xf32>) -> tensor<4x32xf32> {
  %0 = tin.softmax %x axis 1 : tensor<4x32xf32>
  %1 = tin.softmax %0 axis 1 : tensor<4x32xf32>
  return %1 : tensor<4x32xf32>
}
