// RUN: convert-opt %s --widen-halves --move-softmax-last | FileCheck %s

// CHECK-LABEL: @halves
// CHECK: tin.transpose {{.*}}xf16>
// CHECK-NEXT: tin.cast
// CHECK-NEXT: tin.exp {{.*}}xf32>
// CHECK-NEXT: tin.cast {{.*}} -> tensor<3x2xf16>
func.func @halves(%x: tensor<2x3xf16>) -> tensor<3x2xf16> {
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf16> -> tensor<3x2xf16>
  %1 = tin.exp %0 : tensor<3x2xf16>
  return %1 : tensor<3x2xf16>
}

// CHECK-LABEL: @softmax
// CHECK-NEXT: tin.transpose %{{.*}} [0, 2, 1]
// CHECK-NEXT: tin.softmax %{{.*}} axis 2
// CHECK-NEXT: tin.transpose %{{.*}} [0, 2, 1]
func.func @softmax(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = tin.softmax %x axis 1 : tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}
