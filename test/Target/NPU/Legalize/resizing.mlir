// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>

// The U55 resizes by 2, 4 or 8.
// CHECK-LABEL: @repeat_pixels_by_taking(
// CHECK-NOT: resize_nearest
// CHECK-COUNT-2: npu.tile
npu.graph @repeat_pixels_by_taking(%x: tensor<1x2x2x1x!q>) for "ethos-u55-128" {
  %y = npu.resize_nearest %x : (tensor<1x2x2x1x!q>) -> tensor<1x6x6x1x!q>
  npu.return %y : tensor<1x6x6x1x!q>
}

// This matrix interpolates on the half-pixel grid.
// CHECK-LABEL: @resample_as_resize(
// CHECK-NEXT: npu.resize_linear %arg0 half_pixel
// CHECK-NEXT: npu.return
npu.graph @resample_as_resize(%x: tensor<1x2x5x3xf32>) for "tflite" {
  %m = npu.constant dense<[[1.0, 0.0], [0.75, 0.25], [0.25, 0.75], [0.0, 1.0]]> : tensor<4x2xf64>
  %y = npu.resample %x, %m [1] : (tensor<1x2x5x3xf32>, tensor<4x2xf64>) -> tensor<1x4x5x3xf32>
  npu.return %y : tensor<1x4x5x3xf32>
}

// The U55 resizes both axes alike.
// CHECK-LABEL: @resample_as_matmuls(
// CHECK-NEXT: npu.transpose
// CHECK: npu.fully_connected {{.*}} -> tensor<15x4x
// CHECK: npu.transpose
npu.graph @resample_as_matmuls(%x: tensor<1x2x5x3x!q>) for "ethos-u55-128" {
  %m = npu.constant dense<[[1.0, 0.0], [0.75, 0.25], [0.25, 0.75], [0.0, 1.0]]> : tensor<4x2xf64>
  %y = npu.resample %x, %m [1] : (tensor<1x2x5x3x!q>, tensor<4x2xf64>) -> tensor<1x4x5x3x!q>
  npu.return %y : tensor<1x4x5x3x!q>
}

// No tap weighs zero: the first and the last result read their one pixel twice.
// CHECK-LABEL: @resample_as_taps(
// CHECK: npu.constant dense<[5.000000e-01, 7.500000e-01, 2.500000e-01, 5.000000e-01]>
// CHECK: npu.binary mul
// CHECK: npu.constant dense<[5.000000e-01, 2.500000e-01, 7.500000e-01, 5.000000e-01]>
// CHECK: npu.binary mul
// CHECK: npu.binary add
// CHECK-NEXT: npu.return
npu.graph @resample_as_taps(%x: tensor<2xf32>) for "tflite" {
  %m = npu.constant dense<[[1.0, 0.0], [0.75, 0.25], [0.25, 0.75], [0.0, 1.0]]> : tensor<4x2xf64>
  %y = npu.resample %x, %m [0] : (tensor<2xf32>, tensor<4x2xf64>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}
