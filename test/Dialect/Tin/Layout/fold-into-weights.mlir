// RUN: convert-opt %s --remove-reshapes --fold-constants | FileCheck %s

// CHECK-LABEL: @rows
// CHECK-NOT: tin.transpose
// CHECK-DAG: %[[W:.*]] = tin.constant dense<{{\[}}[0], [2], [4], [1], [3], [5]]>
// CHECK-DAG: %[[X:.*]] = tin.reshape %arg0
// CHECK: tin.matmul %[[X]], %[[W]]
func.func @rows(%x: tensor<?x2x3xi32, #tin.dims<n, 2, 3>>) -> tensor<?x1xi32, #tin.dims<n, 1>> {
  %w = tin.constant dense<[[0], [1], [2], [3], [4], [5]]> : tensor<6x1xi32>
  %0 = tin.transpose %x [0, 2, 1] : tensor<?x2x3xi32, #tin.dims<n, 2, 3>> -> tensor<?x3x2xi32, #tin.dims<n, 3, 2>>
  %1 = tin.reshape %0 : tensor<?x3x2xi32, #tin.dims<n, 3, 2>> -> tensor<?x6xi32, #tin.dims<n, 6>>
  %2 = tin.matmul %1, %w : (tensor<?x6xi32, #tin.dims<n, 6>>, tensor<6x1xi32>) -> tensor<?x1xi32, #tin.dims<n, 1>>
  return %2 : tensor<?x1xi32, #tin.dims<n, 1>>
}

// The bias is reordered too, and the matrix's other user keeps the old one.
// CHECK-LABEL: @columns
// CHECK-DAG: %[[OLD:.*]] = tin.constant dense<{{\[}}[0, 1, 2, 3, 4, 5]]>
// CHECK-DAG: %[[W:.*]] = tin.constant dense<{{\[}}[0, 3, 1, 4, 2, 5]]>
// CHECK-DAG: tin.constant dense<{{\[+}}10, 13, 11, 14, 12, 15]
// CHECK-DAG: tin.matmul %arg0, %[[W]]
// CHECK-NOT: tin.transpose
// CHECK: return {{.*}}, %[[OLD]]
func.func @columns(%x: tensor<?x1xi32, #tin.dims<n, 1>>) -> (tensor<?x3x2xi32, #tin.dims<n, 3, 2>>, tensor<1x6xi32>) {
  %w = tin.constant dense<[[0, 1, 2, 3, 4, 5]]> : tensor<1x6xi32>
  %b = tin.constant dense<[10, 11, 12, 13, 14, 15]> : tensor<6xi32>
  %0 = tin.matmul %x, %w : (tensor<?x1xi32, #tin.dims<n, 1>>, tensor<1x6xi32>) -> tensor<?x6xi32, #tin.dims<n, 6>>
  %1 = tin.broadcast %b : tensor<6xi32> -> tensor<?x6xi32, #tin.dims<n, 6>>
  %2 = tin.add %0, %1 : tensor<?x6xi32, #tin.dims<n, 6>>
  %3 = tin.reshape %2 : tensor<?x6xi32, #tin.dims<n, 6>> -> tensor<?x2x3xi32, #tin.dims<n, 2, 3>>
  %4 = tin.transpose %3 [0, 2, 1] : tensor<?x2x3xi32, #tin.dims<n, 2, 3>> -> tensor<?x3x2xi32, #tin.dims<n, 3, 2>>
  return %4, %w : tensor<?x3x2xi32, #tin.dims<n, 3, 2>>, tensor<1x6xi32>
}

// CHECK-LABEL: @matrix_is_an_input
// CHECK-NEXT: tin.transpose %arg0
func.func @matrix_is_an_input(%x: tensor<2x3xi32>, %w: tensor<6x1xi32>) -> tensor<1x1xi32> {
  %0 = tin.transpose %x [1, 0] : tensor<2x3xi32> -> tensor<3x2xi32>
  %1 = tin.reshape %0 : tensor<3x2xi32> -> tensor<1x6xi32>
  %2 = tin.matmul %1, %w : (tensor<1x6xi32>, tensor<6x1xi32>) -> tensor<1x1xi32>
  return %2 : tensor<1x1xi32>
}

// CHECK-LABEL: @elements_change_rows
// CHECK: tin.transpose %arg0
func.func @elements_change_rows(%x: tensor<2x2xi32>) -> tensor<2x1xi32> {
  %w = tin.constant dense<[[0], [1]]> : tensor<2x1xi32>
  %0 = tin.transpose %x [1, 0] : tensor<2x2xi32> -> tensor<2x2xi32>
  %1 = tin.matmul %0, %w : (tensor<2x2xi32>, tensor<2x1xi32>) -> tensor<2x1xi32>
  return %1 : tensor<2x1xi32>
}

// CHECK-LABEL: @product_has_another_user
// CHECK: tin.constant dense<{{\[}}[0, 1, 2, 3, 4, 5]]>
// CHECK: tin.transpose
func.func @product_has_another_user(%x: tensor<1x1xi32>) -> (tensor<3x2xi32>, tensor<1x6xi32>) {
  %w = tin.constant dense<[[0, 1, 2, 3, 4, 5]]> : tensor<1x6xi32>
  %0 = tin.matmul %x, %w : (tensor<1x1xi32>, tensor<1x6xi32>) -> tensor<1x6xi32>
  %1 = tin.reshape %0 : tensor<1x6xi32> -> tensor<2x3xi32>
  %2 = tin.transpose %1 [1, 0] : tensor<2x3xi32> -> tensor<3x2xi32>
  return %2, %0 : tensor<3x2xi32>, tensor<1x6xi32>
}
