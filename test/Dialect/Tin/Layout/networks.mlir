// The blocks of common networks need no transposes between their layers.
// RUN: convert-opt %s --split-input-file --channels-last --remove-reshapes \
// RUN:   | FileCheck %s --implicit-check-not=tin.transpose

!image = tensor<?x4x5x6xf32, #tin.dims<n, 4, 5, 6>>
!gate = tensor<?x4x1x1xf32, #tin.dims<n, 4, 1, 1>>
!weight = tensor<4x4x1x1xf32>

// CHECK-LABEL: @residual_squeeze_and_excite
// CHECK: tin.transpose %arg0
// CHECK-NOT: tin.reshape
// CHECK: tin.reduce <mean> {{.*}} axes [1, 2]
// CHECK-NOT: tin.reshape
// CHECK: tin.add {{.*}} #tin.dims<n, 5, 6, 4>
// CHECK: tin.conv
// CHECK-NEXT: tin.transpose
func.func @residual_squeeze_and_excite(%x: !image, %w: !weight) -> !image {
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!image, !weight) -> !image
  %1 = tin.relu %0 : !image
  %2 = tin.reduce <mean> %1 axes [2, 3] : !image -> !gate
  %3 = tin.conv %2, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!gate, !weight) -> !gate
  %4 = tin.sigmoid %3 : !gate
  %5 = tin.broadcast %4 : !gate -> !image
  %6 = tin.mul %1, %5 : !image
  %7 = tin.add %6, %x : !image
  %8 = tin.conv %7, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!image, !weight) -> !image
  return %8 : !image
}

// -----

!half = tensor<1x3x4x5xf32>
!whole = tensor<1x6x4x5xf32>
!weight = tensor<3x3x1x1xf32>

// CHECK-LABEL: @channel_shuffle
// CHECK: tin.transpose %arg0
// CHECK: tin.concat {{.*}} axis 3
// CHECK: tin.transpose {{.*}} : tensor<4x5x2x3xf32> -> tensor<4x5x3x2xf32>
// CHECK: tin.slice {{.*}} from <0, 0, 0, 3>
// CHECK: tin.conv
// CHECK-NEXT: tin.transpose
func.func @channel_shuffle(%x: !half, %w: !weight) -> !half {
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!half, !weight) -> !half
  %1 = tin.concat %x, %0 axis 1 : (!half, !half) -> !whole
  %2 = tin.reshape %1 : !whole -> tensor<1x2x3x4x5xf32>
  %3 = tin.transpose %2 [0, 2, 1, 3, 4] : tensor<1x2x3x4x5xf32> -> tensor<1x3x2x4x5xf32>
  %4 = tin.reshape %3 : tensor<1x3x2x4x5xf32> -> !whole
  %5 = tin.slice %4 from <0, 3, 0, 0> by [1, 1, 1, 1] : !whole -> !half
  %6 = tin.conv %5, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!half, !weight) -> !half
  return %6 : !half
}

// -----

// CHECK-LABEL: @patch_embedding
// CHECK: tin.transpose %arg0
// CHECK-NEXT: tin.conv
// CHECK-NEXT: tin.reshape {{.*}} -> tensor<1x4x5xf32>
// CHECK-NEXT: return
func.func @patch_embedding(%x: tensor<1x3x8x8xf32>, %w: tensor<5x3x4x4xf32>) -> tensor<1x4x5xf32> {
  %0 = tin.conv %x, %w strides [4, 4] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (tensor<1x3x8x8xf32>, tensor<5x3x4x4xf32>) -> tensor<1x5x2x2xf32>
  %1 = tin.reshape %0 : tensor<1x5x2x2xf32> -> tensor<1x5x4xf32>
  %2 = tin.transpose %1 [0, 2, 1] : tensor<1x5x4xf32> -> tensor<1x4x5xf32>
  return %2 : tensor<1x4x5xf32>
}

// -----

!first = tensor<1x4x5x6xf32>
!last = tensor<1x5x6x4xf32>
!weight = tensor<4x1x1x1xf32>

// CHECK-LABEL: @layer_norm_between_permutes
// CHECK: tin.transpose %arg0
// CHECK-NEXT: tin.conv
// CHECK-NEXT: tin.layer_norm
// CHECK-NEXT: tin.conv
// CHECK-NEXT: tin.transpose
func.func @layer_norm_between_permutes(%x: !first, %w: !weight, %s: tensor<4xf32>) -> !first {
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 4 : (!first, !weight) -> !first
  %1 = tin.transpose %0 [0, 2, 3, 1] : !first -> !last
  %2 = tin.layer_norm %1, %s, %s {axis = 3, epsilon = 1.0e-5 : f32} : (!last, tensor<4xf32>, tensor<4xf32>) -> !last
  %3 = tin.transpose %2 [0, 3, 1, 2] : !last -> !first
  %4 = tin.conv %3, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 4 : (!first, !weight) -> !first
  return %4 : !first
}

// -----

!grey = tensor<1x1x4x5xf32>
!pair = tensor<1x2x4x5xf32>

// CHECK-LABEL: @one_channel_images
// CHECK: tin.concat {{.*}} axis 3
// CHECK-NEXT: tin.conv
// CHECK-NEXT: tin.reshape
func.func @one_channel_images(%x: !grey, %v: tensor<1x1x1x1xf32>, %w: tensor<1x2x1x1xf32>) -> !grey {
  %0 = tin.conv %x, %v strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!grey, tensor<1x1x1x1xf32>) -> !grey
  %1 = tin.concat %x, %0 axis 1 : (!grey, !grey) -> !pair
  %2 = tin.conv %1, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!pair, tensor<1x2x1x1xf32>) -> !grey
  return %2 : !grey
}
