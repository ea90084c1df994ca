// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
!u = !quant.uniform<u8:f32, 0.5:125>
!s = !quant.uniform<i16:f32, 0.125>
!tiny = !quant.uniform<i8:f32, 9.5367431640625E-7>

// uint8 reaches int16 by way of int8.
// CHECK-LABEL: @convert_through_signed(
// CHECK-NEXT: npu.convert {{.*}} -> tensor<4x!quant.uniform<i8:f32, 5.000000e-01:-3>>
// CHECK-NEXT: npu.convert {{.*}} -> tensor<4x!quant.uniform<i16
// CHECK-NEXT: npu.return
npu.graph @convert_through_signed(%x: tensor<4x!u>) for "tflite" {
  %y = npu.convert %x : (tensor<4x!u>) -> tensor<4x!s>
  npu.return %y : tensor<4x!s>
}

// One requantize multiplies by at most 2^14.
// CHECK-LABEL: @magnify_in_steps(
// CHECK-NEXT: npu.convert {{.*}} -> tensor<4x!quant.uniform<i8:f32, 3.05175781
// CHECK-NEXT: npu.convert
// CHECK-NEXT: npu.return
npu.graph @magnify_in_steps(%x: tensor<4x!q>) for "tflite" {
  %y = npu.convert %x : (tensor<4x!q>) -> tensor<4x!tiny>
  npu.return %y : tensor<4x!tiny>
}

// A new scale for the same levels is a depthwise convolution that changes none.
// CHECK-LABEL: @reinterpret_by_arithmetic(
// CHECK: npu.constant dense<64> : tensor<1x1x1x8xi8>
// CHECK-NEXT: npu.depthwise
npu.graph @reinterpret_by_arithmetic(%x: tensor<2x4x!q>) for "tflite" {
  %y = npu.reshape %x : (tensor<2x4x!q>) -> tensor<2x4x!r>
  npu.return %y : tensor<2x4x!r>
}

// TOSA's tensors have no scales, so there it stays.
// CHECK-LABEL: @reinterpret_on_tosa(
// CHECK-NEXT: npu.reshape
// CHECK-NEXT: npu.return
npu.graph @reinterpret_on_tosa(%x: tensor<2x4x!q>) for "tosa" {
  %y = npu.reshape %x : (tensor<2x4x!q>) -> tensor<2x4x!r>
  npu.return %y : tensor<2x4x!r>
}

// TOSA casts flags to integers only.
// CHECK-LABEL: @cast_flags_through_int32(
// CHECK-NEXT: npu.cast {{.*}} -> tensor<4xi32>
// CHECK-NEXT: npu.cast {{.*}} -> tensor<4xf32>
npu.graph @cast_flags_through_int32(%x: tensor<4xi1>) for "tosa" {
  %y = npu.cast %x : (tensor<4xi1>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// TFLite has the absolute value of int8, but not of uint8.
// CHECK-LABEL: @match_signedness(
// CHECK-NEXT: npu.convert
// CHECK-NEXT: npu.unary abs {{.*}} -> tensor<4x!quant.uniform<i8:f32, 5.000000e-01:-3>>
// CHECK-NEXT: npu.convert {{.*}} -> tensor<4x!quant.uniform<u8
npu.graph @match_signedness(%x: tensor<4x!u>) for "tflite" {
  %y = npu.unary abs %x : (tensor<4x!u>) -> tensor<4x!u>
  npu.return %y : tensor<4x!u>
}
