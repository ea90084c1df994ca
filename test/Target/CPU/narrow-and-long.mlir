// Narrow groups, long rows and int8 depthwise layers each have a method of their own.
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=select-lowering | FileCheck %s
// RUN: convert-opt %s --cpu=x86-64-v3 --disable=winograd --stop-after=select-lowering | not grep "method = winograd"
// RUN: convert-opt %s --triple=aarch64-linux-gnu --cpu=cortex-a76 --emit=assembly | FileCheck %s --check-prefix=A76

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

// CHECK-LABEL: @depthwise(
// CHECK: method = window, {{.*}} packing = int8
// A76: sdot
func.func @depthwise(%x: tensor<1x32x14x14xui8>) -> tensor<1x32x14x14xi32> {
  %w = tin.constant dense<3> : tensor<32x1x3x3xi8>
  %x_zero = tin.constant dense<7> : tensor<1x32x14x14xui8>
  %w_zero = tin.constant dense<0> : tensor<32x1x3x3xi8>
  %0 = tin.widen %x, %x_zero : (tensor<1x32x14x14xui8>, tensor<1x32x14x14xui8>) -> tensor<1x32x14x14xi32>
  %1 = tin.widen %w, %w_zero : (tensor<32x1x3x3xi8>, tensor<32x1x3x3xi8>) -> tensor<32x1x3x3xi32>
  %2 = tin.conv %0, %1 strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 32 : (tensor<1x32x14x14xi32>, tensor<32x1x3x3xi32>) -> tensor<1x32x14x14xi32>
  return %2 : tensor<1x32x14x14xi32>
}
