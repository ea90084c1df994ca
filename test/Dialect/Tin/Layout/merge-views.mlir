// RUN: convert-opt %s --remove-reshapes | FileCheck %s
// RUN: convert-opt %s --remove-reshapes --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=LOCATION

// CHECK-LABEL: @reshapes_merge
// CHECK-NEXT: tin.reshape %arg0 : tensor<2x6xf32> -> tensor<3x4xf32>
// CHECK-NEXT: return
// LOCATION: tin.reshape {{.*}} loc(fused["flatten", "split"])
func.func @reshapes_merge(%x: tensor<2x6xf32>) -> tensor<3x4xf32> {
  %0 = tin.reshape %x : tensor<2x6xf32> -> tensor<12xf32> loc("flatten")
  %1 = tin.reshape %0 : tensor<12xf32> -> tensor<3x4xf32> loc("split")
  return %1 : tensor<3x4xf32>
}

// CHECK-LABEL: @transposes_cancel_across_a_reshape
// CHECK-NEXT: tin.reshape %arg0
// CHECK-NEXT: return
func.func @transposes_cancel_across_a_reshape(%x: tensor<?x?x4xi8, #tin.dims<h + 1, w + 1, 4>>) -> tensor<?x4xi8, #tin.dims<h*w + h + w + 1, 4>> {
  %0 = tin.transpose %x [2, 0, 1] : tensor<?x?x4xi8, #tin.dims<h + 1, w + 1, 4>> -> tensor<4x?x?xi8, #tin.dims<4, h + 1, w + 1>>
  %1 = tin.reshape %0 : tensor<4x?x?xi8, #tin.dims<4, h + 1, w + 1>> -> tensor<4x?xi8, #tin.dims<4, h*w + h + w + 1>>
  %2 = tin.transpose %1 [1, 0] : tensor<4x?xi8, #tin.dims<4, h*w + h + w + 1>> -> tensor<?x4xi8, #tin.dims<h*w + h + w + 1, 4>>
  return %2 : tensor<?x4xi8, #tin.dims<h*w + h + w + 1, 4>>
}

// CHECK-LABEL: @only_unit_axes_move
// CHECK-NEXT: tin.reshape %arg0
// CHECK-NEXT: return
func.func @only_unit_axes_move(%x: tensor<2x1x1x5xf32>) -> tensor<2x5x1x1xf32> {
  %0 = tin.transpose %x [0, 3, 1, 2] : tensor<2x1x1x5xf32> -> tensor<2x5x1x1xf32>
  return %0 : tensor<2x5x1x1xf32>
}

// The shape comes back, but the elements do not.
// CHECK-LABEL: @same_shape_other_order
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.reshape
func.func @same_shape_other_order(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = tin.reshape %0 : tensor<3x2xf32> -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @reshape_cuts_across_axes
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.reshape
// CHECK-NEXT: tin.transpose
func.func @reshape_cuts_across_axes(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = tin.reshape %0 : tensor<3x2xf32> -> tensor<2x3xf32>
  %2 = tin.transpose %1 [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @intermediate_is_an_output
// CHECK-NEXT: %[[T:.*]] = tin.transpose %arg0
// CHECK-NEXT: return %[[T]], %arg0
func.func @intermediate_is_an_output(%x: tensor<2x3xf32>) -> (tensor<3x2xf32>, tensor<2x3xf32>) {
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = tin.transpose %0 [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  return %0, %1 : tensor<3x2xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @transposed_broadcast
// CHECK-NEXT: tin.broadcast %arg0 : tensor<3xf32> -> tensor<2x3xf32>
// CHECK-NEXT: return
func.func @transposed_broadcast(%x: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = tin.reshape %x : tensor<3xf32> -> tensor<3x1xf32>
  %1 = tin.broadcast %0 : tensor<3x1xf32> -> tensor<3x2xf32>
  %2 = tin.transpose %1 [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}
