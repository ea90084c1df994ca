// RUN: convert-opt %s --split-input-file --npu-prepare | FileCheck %s --check-prefix=WHOLE
// RUN: convert-opt %s --split-input-file --npu-prepare --npu-lower | FileCheck %s

// CHECK-LABEL: npu.graph @linear(
// CHECK-NEXT: npu.resize_linear %arg0 half_pixel
// CHECK-NEXT: npu.return
// WHOLE-LABEL: @linear(
// WHOLE-NEXT: tin.resize <linear>
func.func @linear(%x: tensor<1x4x6x3xf32>) -> tensor<1x8x12x3xf32> {
  %y = tin.resize <linear> %x to <1, 8, 12, 3> grid <half_pixel>
      : tensor<1x4x6x3xf32> -> tensor<1x8x12x3xf32>
  return %y : tensor<1x8x12x3xf32>
}

// -----

// Resizes that follow each other are one.
// CHECK-LABEL: npu.graph @nearest(
// CHECK-NEXT: npu.resize_nearest %arg0 {{.*}} -> tensor<1x8x12x3xf32>
// CHECK-NEXT: npu.return
// WHOLE-LABEL: @nearest(
// WHOLE-COUNT-2: tin.resize <nearest>
func.func @nearest(%x: tensor<1x4x6x3xf32>) -> tensor<1x8x12x3xf32> {
  %0 = tin.resize <nearest> %x to <1, 8, 6, 3> grid <asymmetric> rounding <floor>
      : tensor<1x4x6x3xf32> -> tensor<1x8x6x3xf32>
  %y = tin.resize <nearest> %0 to <1, 8, 12, 3> grid <asymmetric> rounding <floor>
      : tensor<1x8x6x3xf32> -> tensor<1x8x12x3xf32>
  return %y : tensor<1x8x12x3xf32>
}

// -----

// A resize takes any order of its axes, so the transposes cancel.
// CHECK-LABEL: npu.graph @between_transposes(
// CHECK-NEXT: npu.resize_linear %arg0 half_pixel
// CHECK-NEXT: npu.return
// WHOLE-LABEL: @between_transposes(
// WHOLE-NEXT: tin.resize <linear> %arg0 to <1, 8, 12, 3> {{.*}} array<f32: 1.000000e+00, 2.000000e+00, 2.000000e+00, 1.000000e+00>
func.func @between_transposes(%x: tensor<1x4x6x3xf32>) -> tensor<1x8x12x3xf32> {
  %0 = tin.transpose %x [0, 3, 1, 2] : tensor<1x4x6x3xf32> -> tensor<1x3x4x6xf32>
  %1 = tin.resize <linear> %0 to <1, 3, 8, 12> grid <half_pixel> {scales = array<f32: 1.0, 1.0, 2.0, 2.0>}
      : tensor<1x3x4x6xf32> -> tensor<1x3x8x12xf32>
  %y = tin.transpose %1 [0, 2, 3, 1] : tensor<1x3x8x12xf32> -> tensor<1x8x12x3xf32>
  return %y : tensor<1x8x12x3xf32>
}

// -----

// No target has this one, but it is one layer to the quantizer.
// CHECK-LABEL: npu.graph @cubic(
// CHECK-COUNT-4: npu.binary mul
// CHECK-NOT: npu.binary mul
// WHOLE-LABEL: @cubic(
// WHOLE-NEXT: tin.resize <cubic>
func.func @cubic(%x: tensor<1x4x6x3xf32>) -> tensor<1x8x6x3xf32> {
  %y = tin.resize <cubic> %x to <1, 8, 6, 3> grid <half_pixel>
      : tensor<1x4x6x3xf32> -> tensor<1x8x6x3xf32>
  return %y : tensor<1x8x6x3xf32>
}

// -----

// The rest are decomposed.
// CHECK-LABEL: npu.graph @halved(
// CHECK-COUNT-2: npu.slice
// WHOLE-LABEL: @halved(
// WHOLE-NOT: tin.resize
func.func @halved(%x: tensor<1x4x6x3xf32>) -> tensor<1x4x3x3xf32> {
  %y = tin.resize <linear> %x to <1, 4, 3, 3> grid <half_pixel>
      : tensor<1x4x6x3xf32> -> tensor<1x4x3x3xf32>
  return %y : tensor<1x4x3x3xf32>
}

// -----

// CHECK-LABEL: npu.graph @uneven(
// CHECK-NOT: npu.resize
func.func @uneven(%x: tensor<1x4x6x3xf32>) -> tensor<1x4x9x3xf32> {
  %y = tin.resize <nearest> %x to <1, 4, 9, 3> grid <asymmetric> rounding <floor>
      : tensor<1x4x6x3xf32> -> tensor<1x4x9x3xf32>
  return %y : tensor<1x4x9x3xf32>
}

// -----

// CHECK-LABEL: npu.graph @many_taps(
// CHECK: npu.reduce sum
func.func @many_taps(%x: tensor<1x4x10x3xf32>) -> tensor<1x4x3x3xf32> {
  %y = tin.resize <linear> %x to <1, 4, 3, 3> grid <half_pixel> {antialias}
      : tensor<1x4x10x3xf32> -> tensor<1x4x3x3xf32>
  return %y : tensor<1x4x3x3xf32>
}
