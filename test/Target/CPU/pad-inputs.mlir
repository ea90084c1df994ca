// RUN: convert-opt %s --cpu-pad-inputs | FileCheck %s

// CHECK-LABEL: @few_channels
// CHECK: tin.pad {{.*}} -> tensor<1x3x10xf32>
// CHECK: tin.conv {{.*}} pads <0> <0>
func.func @few_channels(%x: tensor<1x3x8xf32>, %w: tensor<4x3x3xf32>) -> tensor<1x4x8xf32> {
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <1> <1> groups 1 : (tensor<1x3x8xf32>, tensor<4x3x3xf32>) -> tensor<1x4x8xf32>
  return %0 : tensor<1x4x8xf32>
}

// CHECK-LABEL: @many_channels
// CHECK-NEXT: tin.conv {{.*}} pads <1> <1>
func.func @many_channels(%x: tensor<1x8x8xf32>, %w: tensor<4x8x3xf32>) -> tensor<1x4x8xf32> {
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <1> <1> groups 1 : (tensor<1x8x8xf32>, tensor<4x8x3xf32>) -> tensor<1x4x8xf32>
  return %0 : tensor<1x4x8xf32>
}
