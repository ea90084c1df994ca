// RUN: convert-opt %s --fuse --vulkan-store-halves | FileCheck %s
// RUN: convert-opt %s --fuse --vulkan-store-halves=keep-f32=first | FileCheck %s --check-prefix=KEPT
// RUN: not convert-opt %s --fuse --vulkan-store-halves=keep-f32=third 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: tin.constant {{.*}} : tensor<2x2xf16>
// CHECK: tin.kernel {{.*}} : (tensor<2x2xf32>, tensor<2x2xf16>) -> tensor<2x2xf16>
// A mask that f16 cannot hold keeps its sum in f32, up to the softmax.
// CHECK: tin.kernel {{.*}} : (tensor<2x2xf16>, tensor<2x2xf32>) -> tensor<2x2xf32>
// CHECK: tin.kernel {{.*}} : (tensor<2x2xf32>) -> tensor<2x2xf16>
// CHECK: tin.kernel {{.*}} : (tensor<2x2xf16>) -> tensor<2x2xf32>

// KEPT: tin.kernel {{.*}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
// UNKNOWN: cannot keep 'third' in f32, as no kernel has a node of that name
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = tin.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %mask = tin.constant dense<[[0.0, -1.0e30], [0.0, 0.0]]> : tensor<2x2xf32>
  %0 = tin.matmul %x, %w : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32> loc("first")
  %1 = tin.matmul %0, %0 : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32> loc("second")
  %2 = tin.add %1, %mask : tensor<2x2xf32>
  %3 = tin.softmax %2 axis 1 : tensor<2x2xf32>
  %4 = tin.softmax %3 axis 1 : tensor<2x2xf32>
  return %4 : tensor<2x2xf32>
}
