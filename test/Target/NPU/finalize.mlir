// RUN: convert-opt %s --npu-finalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-finalize --resumable | convert-opt --npu-finalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!u = !quant.uniform<u8:f32, 0.5:125>

// To the other signedness and back.
// CHECK-LABEL: @cancel_flips(
// CHECK-NEXT: npu.unary abs %arg0
npu.graph @cancel_flips(%x: tensor<4x!q>) for "tflite" {
  %a = npu.convert %x : (tensor<4x!q>) -> tensor<4x!u>
  %b = npu.convert %a : (tensor<4x!u>) -> tensor<4x!q>
  %y = npu.unary abs %b : (tensor<4x!q>) -> tensor<4x!q>
  npu.return %y : tensor<4x!q>
}

// Two are one.
// CHECK-LABEL: @merge_transposes(
// CHECK-NEXT: npu.transpose %arg0 [1, 2, 0]
// CHECK-NEXT: npu.return
npu.graph @merge_transposes(%x: tensor<2x3x4xf32>) for "tflite" {
  %a = npu.transpose %x [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %y = npu.transpose %a [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  npu.return %y : tensor<3x4x2xf32>
}

// These two are none.
// CHECK-LABEL: @merge_reshapes(
// CHECK-NEXT: npu.unary abs %arg0
npu.graph @merge_reshapes(%x: tensor<2x3xf32>) for "tflite" {
  %a = npu.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %b = npu.reshape %a : (tensor<6xf32>) -> tensor<2x3xf32>
  %y = npu.unary abs %b : (tensor<2x3xf32>) -> tensor<2x3xf32>
  npu.return %y : tensor<2x3xf32>
}

// LiteRT's GPU would take these zeros for the pool's own pads.
// CHECK-LABEL: @keep_pad_apart(
// CHECK-NEXT: npu.pad
// CHECK: %[[COPY:.*]] = npu.binary max
// CHECK-NEXT: npu.max_pool %[[COPY]]
npu.graph @keep_pad_apart(%x: tensor<1x1x3x1xf32>) for "tflite" {
  %a = npu.pad %x [0, 0, 1, 0] [0, 0, 0, 0] : (tensor<1x1x3x1xf32>) -> tensor<1x1x4x1xf32>
  %y = npu.max_pool %a kernel [1, 2] strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x1x4x1xf32>) -> tensor<1x1x3x1xf32>
  npu.return %y : tensor<1x1x3x1xf32>
}

// Vela would merge the pad, and then fail on the stride.
// CHECK-LABEL: @keep_pad_from_long_stride(
// CHECK-NEXT: %[[PAD:.*]] = npu.pad
// CHECK-NEXT: npu.binary max %[[PAD]], %[[PAD]]
npu.graph @keep_pad_from_long_stride(%x: tensor<1x1x5x1x!q>) for "ethos-u55-128" {
  %a = npu.pad %x [0, 0, 1, 0] [0, 0, 0, 0] : (tensor<1x1x5x1x!q>) -> tensor<1x1x6x1x!q>
  %y = npu.max_pool %a kernel [1, 2] strides [1, 4] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x1x6x1x!q>) -> tensor<1x1x2x1x!q>
  npu.return %y : tensor<1x1x2x1x!q>
}

// An output is neither an input nor a constant.
// CHECK-LABEL: @own_output(
// CHECK-NEXT: npu.constant
// CHECK-NEXT: %[[Y:.*]] = npu.reshape
// CHECK-NEXT: npu.return %[[Y]]
npu.graph @own_output(%x: tensor<2xf32>) for "tflite" {
  %y = npu.constant dense<1.0> : tensor<2xf32>
  npu.return %y : tensor<2xf32>
}
