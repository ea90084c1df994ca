// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
!s = !quant.uniform<i16:f32, 0.125>
!w = !quant.uniform<i8:f32, 0.125>

// The bias counts in the input's scale times the weights'.
// CHECK-LABEL: @store_quantized_weights(
// CHECK-NEXT: npu.constant dense<[4, 8]> : tensor<2xi32>
// CHECK: npu.fully_connected
npu.graph @store_quantized_weights(%x: tensor<3x2x!q>) for "tflite" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  %b = npu.constant dense<1.0> : tensor<2xf64>
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>, tensor<2xf64>) -> tensor<3x2x!q>
  npu.return %y : tensor<3x2x!q>
}

// Beside int16 it has 64 bits.
// CHECK-LABEL: @bias_of_int16(
// CHECK-NEXT: npu.constant dense<64> : tensor<2xi64>
npu.graph @bias_of_int16(%x: tensor<3x2x!s>) for "tflite" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!w>
  %b = npu.constant dense<1.0> : tensor<2xf64>
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!s>, tensor<2x2x!w>, tensor<2xf64>) -> tensor<3x2x!s>
  npu.return %y : tensor<3x2x!s>
}

// TFLite has zero points for weights in uint8 alone.
// CHECK-LABEL: @asymmetric_weights(
// CHECK-NEXT: npu.convert
// CHECK: dense<131> : tensor<2x2xui8>
// CHECK-NEXT: npu.fully_connected {{.*}} -> tensor<3x2x!quant.uniform<u8
// CHECK-NEXT: npu.convert
npu.graph @asymmetric_weights(%x: tensor<3x2x!q>) for "tflite" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!r>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<2x2x!r>, tensor<2xf64>) -> tensor<3x2x!q>
  npu.return %y : tensor<3x2x!q>
}

// A convolution of each channel by itself gets its outputs last.
// CHECK-LABEL: @depthwise_weights(
// CHECK: as tensor<1x3x3x2x!quant.uniform<i8:f32:3, {5.000000e-01,2.500000e-01}>>
// CHECK-NEXT: npu.depthwise
npu.graph @depthwise_weights(%x: tensor<1x3x3x2x!q>) for "ethos-u55-128" {
  %w = npu.constant dense<3> : tensor<2x3x3x1xi8> as tensor<2x3x3x1x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x2x!q>, tensor<2x3x3x1x!quant.uniform<i8:f32:0, {0.5, 0.25}>>, tensor<2xf64>) -> tensor<1x1x1x2x!q>
  npu.return %y : tensor<1x1x1x2x!q>
}

// TFLite Micro dequantizes every channel by the first one's scale.
// CHECK-LABEL: @store_float_weights(
// CHECK-NEXT: as tensor<2x2x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK-NEXT: npu.convert
// CHECK-NEXT: dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: npu.fully_connected
// CHECK-NEXT: dense<{{\[+}}1.000000e+00, 5.000000e-01{{\]+}}>
// CHECK-NEXT: npu.binary mul
npu.graph @store_float_weights(%x: tensor<3x2xf32>) for "tflite" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  %b = npu.constant dense<1.0> : tensor<2xf64>
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2xf32>, tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>, tensor<2xf64>) -> tensor<3x2xf32>
  npu.return %y : tensor<3x2xf32>
}
