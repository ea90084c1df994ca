// Narrow groups and long rows each have a method of their own.
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=select-lowering | FileCheck %s
// RUN: convert-opt %s --cpu=x86-64-v3 --disable=winograd --stop-after=select-lowering | not grep "method = winograd"

// CHECK-LABEL: @groups_of_four(
// CHECK: method = grouped, instruction = "fma"
func.func @groups_of_four(%x: tensor<1x64x28x28xf32>) -> tensor<1x64x28x28xf32> {
  %w = tin.constant dense<0.3> : tensor<64x4x3x3xf32>
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 16 : (tensor<1x64x28x28xf32>, tensor<64x4x3x3xf32>) -> tensor<1x64x28x28xf32>
  return %0 : tensor<1x64x28x28xf32>
}

// CHECK-LABEL: @seven_taps(
// CHECK: method = winograd, instruction = "fma", {{.*}} output_tile = 4, packing = f32
func.func @seven_taps(%x: tensor<1x128x400xf32>) -> tensor<1x128x400xf32> {
  %w = tin.constant dense<0.3> : tensor<128x128x7xf32>
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <3> <3> groups 1 : (tensor<1x128x400xf32>, tensor<128x128x7xf32>) -> tensor<1x128x400xf32>
  return %0 : tensor<1x128x400xf32>
}
