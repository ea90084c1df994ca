// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>

// No target has a dilated pool.
// CHECK-LABEL: @max_pool_by_slices(
// CHECK-NEXT: npu.slice %arg0 from [0, 0, 0, 0]
// CHECK-NEXT: npu.slice %arg0 from [0, 0, 2, 0]
// CHECK-NEXT: npu.binary max
// CHECK-NEXT: npu.return
npu.graph @max_pool_by_slices(%x: tensor<1x1x5x1xf32>) for "tflite" {
  %y = npu.max_pool %x kernel [1, 2] strides [1, 1] dilations [1, 2] pads [0, 0] [0, 0]
      : (tensor<1x1x5x1xf32>) -> tensor<1x1x3x1xf32>
  npu.return %y : tensor<1x1x3x1xf32>
}

// XNNPACK's pool drops a NaN.
// CHECK-LABEL: @average_as_convolution(
// CHECK-NEXT: dense<2.500000e-01>
// CHECK: npu.depthwise
npu.graph @average_as_convolution(%x: tensor<1x4x4x2xf32>) for "tflite" {
  %y = npu.average_pool %x kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x4x4x2xf32>) -> tensor<1x2x2x2xf32>
  npu.return %y : tensor<1x2x2x2xf32>
}

// The first window has one element, and the others two.
// CHECK-LABEL: @average_in_bands(
// CHECK-NEXT: npu.pad
// CHECK: npu.depthwise {{.*}} -> tensor<1x1x1x2x
// CHECK: npu.average_pool {{.*}} -> tensor<1x1x3x2x
// CHECK-NEXT: npu.concat
npu.graph @average_in_bands(%x: tensor<1x1x4x2x!q>) for "ethos-u55-128" {
  %y = npu.average_pool %x kernel [1, 2] strides [1, 1] dilations [1, 1] pads [0, 1] [0, 0]
      : (tensor<1x1x4x2x!q>) -> tensor<1x1x4x2x!q>
  npu.return %y : tensor<1x1x4x2x!q>
}

// A pool's result has its input's scale.
// CHECK-LABEL: @average_in_own_scale(
// CHECK-NEXT: npu.average_pool {{.*}} [0, 0] : {{.*}} -> tensor<1x2x2x2x!quant.uniform<i8:f32, 2.500000e-01:1>>
// CHECK-NEXT: npu.convert
npu.graph @average_in_own_scale(%x: tensor<1x4x4x2x!r>) for "ethos-u55-128" {
  %y = npu.average_pool %x kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0] [0, 0] count_pads
      : (tensor<1x4x4x2x!r>) -> tensor<1x2x2x2x!q>
  npu.return %y : tensor<1x2x2x2x!q>
}

// SAME would pad after the input, and not before it.
// CHECK-LABEL: @pad_explicitly(
// CHECK-NEXT: npu.pad %arg0 [0, 0, 1, 0] [0, 0, 0, 0] with 0xFFF0000000000000
// CHECK-NEXT: npu.max_pool {{.*}} pads [0, 0] [0, 0]
npu.graph @pad_explicitly(%x: tensor<1x1x4x1xf32>) for "tflite" {
  %y = npu.max_pool %x kernel [1, 2] strides [1, 1] dilations [1, 1] pads [0, 1] [0, 0]
      : (tensor<1x1x4x1xf32>) -> tensor<1x1x4x1xf32>
  npu.return %y : tensor<1x1x4x1xf32>
}

// TOSA's windows end exactly at the edge.
// CHECK-LABEL: @trim_input(
// CHECK-NEXT: npu.slice {{.*}} -> tensor<1x1x4x1xf32>
// CHECK-NEXT: npu.max_pool
npu.graph @trim_input(%x: tensor<1x1x5x1xf32>) for "tosa" {
  %y = npu.max_pool %x kernel [1, 2] strides [1, 2] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x1x5x1xf32>) -> tensor<1x1x2x1xf32>
  npu.return %y : tensor<1x1x2x1xf32>
}
