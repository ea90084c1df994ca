// RUN: convert-opt %s --channels-last | FileCheck %s

// CHECK-LABEL: @conv
// CHECK: %[[X:.*]] = tin.transpose %arg0 [0, 2, 3, 1]
// CHECK: %[[Y:.*]] = tin.conv %[[X]], %arg1 {{.*}} {channels_last} {{.*}} -> tensor<1x6x7x4xf32>
// CHECK: %[[Z:.*]] = tin.transpose %[[Y]] [0, 3, 1, 2]
// CHECK: return %[[Z]]
func.func @conv(%x: tensor<1x3x8x9xf32>, %w: tensor<4x3x3x3xf32>) -> tensor<1x4x6x7xf32> {
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (tensor<1x3x8x9xf32>, tensor<4x3x3x3xf32>) -> tensor<1x4x6x7xf32>
  return %0 : tensor<1x4x6x7xf32>
}

// The pool keeps its extra window.
// CHECK-LABEL: @symbolic_pool
// CHECK: tin.transpose %arg0 [0, 2, 1]
// CHECK: tin.pool {{.*}} {channels_last} {{.*}} -> tensor<?x4x3xf32, #tin.dims<n, 4, 3>>
// CHECK: tin.transpose {{.*}} [0, 2, 1]
func.func @symbolic_pool(%x: tensor<?x3x7xf32, #tin.dims<n, 3, 7>>) -> tensor<?x3x4xf32, #tin.dims<n, 3, 4>> {
  %0 = tin.pool <max> %x kernel [2] strides [2] dilations [1] pads <0> <0> : tensor<?x3x7xf32, #tin.dims<n, 3, 7>> -> tensor<?x3x4xf32, #tin.dims<n, 3, 4>>
  return %0 : tensor<?x3x4xf32, #tin.dims<n, 3, 4>>
}

// CHECK-LABEL: @already_last
// CHECK-NOT: tin.transpose
func.func @already_last(%x: tensor<1x8x3xf32>) -> tensor<1x4x3xf32> {
  %0 = tin.pool <max> %x kernel [2] strides [2] dilations [1] pads <0> <0> {channels_last} : tensor<1x8x3xf32> -> tensor<1x4x3xf32>
  return %0 : tensor<1x4x3xf32>
}

// CHECK-LABEL: @four_spatial_axes
// CHECK-NOT: tin.transpose
func.func @four_spatial_axes(%x: tensor<1x3x2x2x2x2xf32>) -> tensor<1x3x1x1x1x1xf32> {
  %0 = tin.pool <max> %x kernel [2, 2, 2, 2] strides [1, 1, 1, 1] dilations [1, 1, 1, 1] pads <0, 0, 0, 0> <0, 0, 0, 0> : tensor<1x3x2x2x2x2xf32> -> tensor<1x3x1x1x1x1xf32>
  return %0 : tensor<1x3x1x1x1x1xf32>
}
