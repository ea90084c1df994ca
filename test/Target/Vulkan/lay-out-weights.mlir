// RUN: convert-opt %s --vulkan-lay-out-weights --cse | FileCheck %s

// CHECK: %[[STORED:.*]] = tin.constant dense<{{\[\[\[}}1.000000e+00, 3.000000e+00], [2.000000e+00, 4.000000e+00]]]> : tensor<1x2x2xf32>
// CHECK: %[[VIEW:.*]] = tin.transpose %[[STORED]] [2, 1, 0]
// CHECK: tin.conv %arg0, %[[VIEW]]
func.func @main(%x: tensor<1x2x8xf32>) -> tensor<1x2x8xf32> {
  %w = tin.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : tensor<2x2x1xf32>
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <0> <0> groups 1 : (tensor<1x2x8xf32>, tensor<2x2x1xf32>) -> tensor<1x2x8xf32>
  return %0 : tensor<1x2x8xf32>
}
