// RUN: convert-opt %s --skip-unused-rows | FileCheck %s

!rows = tensor<?x8xf32, #tin.dims<n, 8>>

// CHECK-LABEL: @last_row
// CHECK: %[[ROW:.*]] = tin.slice %arg0 from <n - 1, 0>
// CHECK: tin.matmul %[[ROW]], %arg1 {{.*}} -> tensor<1x8xf32>
// CHECK: tin.softmax {{.*}} : tensor<1x8xf32>
// CHECK-NOT: tin.slice
func.func @last_row(%x: !rows, %w: tensor<8x8xf32>) -> tensor<1x8xf32> {
  %0 = tin.matmul %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %1 = tin.softmax %0 axis 1 : !rows
  %2 = tin.slice %1 from <n - 1, 0> by [1, 1] : !rows -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// CHECK-LABEL: @mixed_rows
// CHECK: tin.matmul %arg0
func.func @mixed_rows(%x: !rows, %w: tensor<8x8xf32>) -> tensor<1x8xf32> {
  %0 = tin.matmul %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %1 = tin.softmax %0 axis 0 : !rows
  %2 = tin.slice %1 from <n - 1, 0> by [1, 1] : !rows -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// A graph's edges may well outnumber its nodes.
// CHECK-LABEL: @many_indices
// CHECK: tin.matmul %arg0
func.func @many_indices(%x: !rows, %w: tensor<8x8xf32>, %edges: tensor<100xi64>) -> tensor<100x8xf32> {
  %0 = tin.matmul %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %1 = tin.gather %0, %edges axis 0 : (!rows, tensor<100xi64>) -> tensor<100x8xf32>
  return %1 : tensor<100x8xf32>
}
