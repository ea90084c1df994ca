// RUN: convert-opt %s --fold-into-weights | FileCheck %s

!image = tensor<1x2x2xf32>
!weight = tensor<2x1x1xf32>
!pair = tensor<2xf32>
!matrix = tensor<2x2xf32>

// CHECK-LABEL: @batch_norm
// CHECK-DAG: %[[W:.*]] = tin.constant dense<{{\[\[\[}}5.000000e-01]], {{\[\[}}3.000000e+00]]]>
// CHECK-DAG: %[[B:.*]] = tin.constant dense<[5.000000e-01, 0.000000e+00]>
// CHECK: %[[Y:.*]] = tin.conv %arg0, %[[W]], %[[B]]
// CHECK-NEXT: return %[[Y]]
func.func @batch_norm(%x: !image) -> !image {
  %w = tin.constant dense<[[[1.0]], [[3.0]]]> : !weight
  %c = tin.constant dense<[1.0, 2.0]> : !pair
  %v = tin.constant dense<3.0> : !pair
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <0> <0> groups 2 : (!image, !weight) -> !image
  %1 = tin.batch_norm %0, %c, %c, %c, %v {axis = 1, epsilon = 1.0 : f32}
      : (!image, !pair, !pair, !pair, !pair) -> !image
  return %1 : !image
}

// CHECK-LABEL: @through_a_transpose
// CHECK: %[[W:.*]] = tin.constant dense<{{\[\[\[}}2.000000e+00]], {{\[\[}}3.000000e+00]]]>
// CHECK-NEXT: tin.conv %arg0, %[[W]] strides
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: return
func.func @through_a_transpose(%x: !image) -> !image {
  %w = tin.constant dense<1.0> : !weight
  %s = tin.constant dense<[2.0, 3.0]> : !pair
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <0> <0> groups 2 : (!image, !weight) -> !image
  %1 = tin.transpose %0 [0, 2, 1] : !image -> !image
  %2 = tin.broadcast %s : !pair -> !image
  %3 = tin.mul %2, %1 : !image
  return %3 : !image
}

// CHECK-LABEL: @along_the_pixels
// CHECK: tin.mul
func.func @along_the_pixels(%x: !image) -> !image {
  %w = tin.constant dense<1.0> : !weight
  %s = tin.constant dense<[2.0, 3.0]> : !pair
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <0> <0> groups 2 : (!image, !weight) -> !image
  %1 = tin.broadcast %s : !pair -> !image
  %2 = tin.mul %0, %1 : !image
  return %2 : !image
}

// CHECK-LABEL: @scaled_input
// CHECK: %[[W:.*]] = tin.constant dense<{{\[\[\[}}2.000000e+00]], {{\[\[}}3.000000e+00]]]>
// CHECK-NEXT: tin.conv %arg0, %[[W]]
func.func @scaled_input(%x: !image) -> !image {
  %w = tin.constant dense<1.0> : !weight
  %s = tin.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %0 = tin.broadcast %s : tensor<2x1xf32> -> !image
  %1 = tin.mul %x, %0 : !image
  %2 = tin.conv %1, %w strides [1] dilations [1] pads <0> <0> groups 2 : (!image, !weight) -> !image
  return %2 : !image
}

// CHECK-LABEL: @shifted_input
// CHECK: tin.add %arg0
func.func @shifted_input(%x: !image) -> tensor<1x2x4xf32> {
  %w = tin.constant dense<1.0> : !weight
  %t = tin.constant dense<2.0> : !image
  %0 = tin.add %x, %t : !image
  %1 = tin.conv %0, %w strides [1] dilations [1] pads <1> <1> groups 2 : (!image, !weight) -> tensor<1x2x4xf32>
  return %1 : tensor<1x2x4xf32>
}

// CHECK-LABEL: @matmul
// CHECK-DAG: %[[W:.*]] = tin.constant dense<5.000000e-01> : tensor<2x2xf32>
// CHECK-DAG: tin.constant dense<[-2.500000e+00, -2.000000e+00]>
// CHECK: tin.matmul %arg0, %[[W]]
// CHECK-NEXT: tin.broadcast
// CHECK-NEXT: tin.add
// CHECK-NEXT: return
func.func @matmul(%x: !matrix) -> !matrix {
  %w = tin.constant dense<1.0> : !matrix
  %b = tin.constant dense<[1.0, 2.0]> : !pair
  %s = tin.constant dense<2.0> : !matrix
  %t = tin.constant dense<3.0> : !matrix
  %0 = tin.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = tin.broadcast %b : !pair -> !matrix
  %2 = tin.add %1, %0 : !matrix
  %3 = tin.div %2, %s : !matrix
  %4 = tin.sub %3, %t : !matrix
  return %4 : !matrix
}

// CHECK-LABEL: @attention
// CHECK: %[[W:.*]] = tin.constant dense<2.500000e-01>
// CHECK-NEXT: %[[Q:.*]] = tin.matmul %arg0, %[[W]]
// CHECK-NEXT: tin.attention %[[Q]], %arg0, %arg0 {scale = 1.000000e+00 : f32}
func.func @attention(%x: !matrix) -> !matrix {
  %w = tin.constant dense<1.0> : !matrix
  %0 = tin.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = tin.attention %0, %x, %x {scale = 0.25 : f32} : (!matrix, !matrix, !matrix) -> !matrix
  return %1 : !matrix
}

// CHECK-LABEL: @small_shared_weight
// CHECK-DAG: %[[OLD:.*]] = tin.constant dense<3.000000e+00>
// CHECK-DAG: %[[NEW:.*]] = tin.constant dense<9.000000e+00>
// CHECK: %[[Y:.*]] = tin.matmul %arg0, %[[NEW]]
// CHECK-NEXT: return %[[Y]], %[[OLD]]
func.func @small_shared_weight(%x: !matrix) -> (!matrix, !matrix) {
  %w = tin.constant dense<3.0> : !matrix
  %0 = tin.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = tin.mul %0, %w : !matrix
  return %1, %w : !matrix, !matrix
}

!large = tensor<1024x1024xf32>
// CHECK-LABEL: @large_shared_weight
// CHECK: tin.mul
func.func @large_shared_weight(%x: !large) -> !large {
  %w = tin.constant dense<3.0> : !large
  %0 = tin.matmul %x, %w : (!large, !large) -> !large
  %1 = tin.mul %0, %w : !large
  return %1 : !large
}

// CHECK-LABEL: @another_user
// CHECK: tin.mul
func.func @another_user(%x: !matrix) -> (!matrix, !matrix) {
  %w = tin.constant dense<3.0> : !matrix
  %0 = tin.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = tin.mul %0, %w : !matrix
  return %0, %1 : !matrix, !matrix
}

!halves = tensor<2x2xf16>
// CHECK-LABEL: @out_of_range
// CHECK-COUNT-2: tin.mul
func.func @out_of_range(%x: !halves) -> (!halves, !halves) {
  %large = tin.constant dense<1000.0> : !halves
  %small = tin.constant dense<0.001> : !halves
  %0 = tin.matmul %x, %large : (!halves, !halves) -> !halves
  %1 = tin.mul %0, %large : !halves
  %2 = tin.matmul %x, %small : (!halves, !halves) -> !halves
  %3 = tin.mul %2, %small : !halves
  return %1, %3 : !halves, !halves
}

!integers = tensor<2x2xi32>
// CHECK-LABEL: @integers
// CHECK: tin.div
func.func @integers(%x: !integers) -> !integers {
  %w = tin.constant dense<3> : !integers
  %0 = tin.matmul %x, %w : (!integers, !integers) -> !integers
  %1 = tin.div %0, %w : !integers
  return %1 : !integers
}
