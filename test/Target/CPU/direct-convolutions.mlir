// RUN: convert-opt %s --cpu-mark-direct-convolutions | FileCheck %s

!image = tensor<1x1x8x8xf32>
!filter = tensor<1x1x3x3xf32>

// Only the last of two trained layers matters to a decision.
// CHECK-LABEL: @trained
// CHECK: tin.conv {{.*}} groups 1 :
// CHECK: tin.conv {{.*}} {tin.direct}
func.func @trained(%x: !image) -> !image {
  %w = tin.constant dense<0.3> : !filter
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 : (!image, !filter) -> !image
  %1 = tin.conv %0, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 : (!image, !filter) -> !image
  %2 = tin.floor %1 : !image
  return %2 : !image
}

// Whole numbers stay exact through both.
// CHECK-LABEL: @counts
// CHECK-COUNT-2: tin.conv {{.*}} {tin.direct}
func.func @counts(%x: !image) -> !image {
  %w = tin.constant dense<1.0> : !filter
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 : (!image, !filter) -> !image
  %1 = tin.conv %0, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 : (!image, !filter) -> !image
  %2 = tin.floor %1 : !image
  return %2 : !image
}

// CHECK-LABEL: @outlying_weight
// CHECK: tin.conv {{.*}} {tin.direct}
func.func @outlying_weight(%x: !image) -> !image {
  %w = tin.constant dense<0x7F800000> : !filter
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 : (!image, !filter) -> !image
  return %0 : !image
}
