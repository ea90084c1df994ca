// RUN: convert-opt %s --split-input-file --fuse | FileCheck %s

// CHECK-LABEL: @epilogue_follows_its_product
// CHECK: tin.kernel
// CHECK: tin.matmul
// CHECK-NOT: tin.kernel
// CHECK: tin.add
// CHECK-NEXT: tin.relu
// CHECK-NEXT: tin.transpose
// CHECK-NOT: tin.kernel
func.func @epilogue_follows_its_product(%x: tensor<4x8xf32>, %w: tensor<8x6xf32>, %r: tensor<4x6xf32>) -> tensor<6x4xf32> {
  %0 = tin.matmul %x, %w : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
  %1 = tin.add %0, %r : tensor<4x6xf32>
  %2 = tin.relu %1 : tensor<4x6xf32>
  %3 = tin.transpose %2 [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  return %3 : tensor<6x4xf32>
}

// -----

// A product reads each element many times, so what comes before it is stored.
// CHECK-LABEL: @no_repeated_work
// CHECK: tin.kernel
// CHECK: tin.exp
// CHECK: tin.kernel
// CHECK: tin.transpose
// CHECK-NEXT: tin.matmul
func.func @no_repeated_work(%x: tensor<8x4xf32>, %w: tensor<8x6xf32>) -> tensor<4x6xf32> {
  %0 = tin.exp %x : tensor<8x4xf32>
  %1 = tin.transpose %0 [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  %2 = tin.matmul %1, %w : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
  return %2 : tensor<4x6xf32>
}

// -----

// CHECK-LABEL: @an_output_ends_the_epilogue
// CHECK: %[[PRODUCT:.*]] = tin.kernel
// CHECK: tin.matmul
// CHECK-NEXT: tin.yield
// CHECK: %[[RELU:.*]] = tin.kernel "cpu" (%[[PRODUCT]])
// CHECK: return %[[PRODUCT]], %[[RELU]]
func.func @an_output_ends_the_epilogue(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = tin.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = tin.relu %0 : tensor<4x4xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @concat_is_written_in_place
// CHECK: %[[A:.*]] = tin.kernel
// CHECK: %[[B:.*]] = tin.kernel
// CHECK: }
// CHECK-NEXT: tin.concat %[[A]], %[[B]]
// CHECK-NEXT: return
func.func @concat_is_written_in_place(%x: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %0 = tin.exp %x : tensor<2x3xf32>
  %1 = tin.relu %x : tensor<2x3xf32>
  %2 = tin.concat %0, %1 axis 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  return %2 : tensor<2x6xf32>
}

// -----

// CHECK-LABEL: @bytes_are_widened_by_each_reader
// CHECK: tin.dequantize
// CHECK-NEXT: tin.softmax
// CHECK: tin.dequantize
// CHECK-NEXT: tin.reduce
func.func @bytes_are_widened_by_each_reader(%x: tensor<8xui8>, %s: tensor<8xf32>, %z: tensor<8xui8>) -> (tensor<8xf32>, tensor<1xf32>) {
  %0 = tin.dequantize %x, %s, %z : (tensor<8xui8>, tensor<8xf32>, tensor<8xui8>) -> tensor<8xf32>
  %1 = tin.softmax %0 axis 0 : tensor<8xf32>
  %2 = tin.reduce <sum> %0 axes [0] : tensor<8xf32> -> tensor<1xf32>
  return %1, %2 : tensor<8xf32>, tensor<1xf32>
}

// -----

// A reduction could not load vectors through these views, so the product stores through them.
// CHECK-LABEL: @irregular_views_go_to_the_producer
// CHECK: tin.matmul
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.reshape
// CHECK: tin.kernel
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tin.reduce
func.func @irregular_views_go_to_the_producer(%x: tensor<2x4x4xf32>) -> tensor<4x1xf32> {
  %0 = tin.matmul %x, %x : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  %1 = tin.transpose %0 [1, 0, 2] : tensor<2x4x4xf32> -> tensor<4x2x4xf32>
  %2 = tin.reshape %1 : tensor<4x2x4xf32> -> tensor<4x8xf32>
  %3 = tin.reduce <max> %2 axes [1] : tensor<4x8xf32> -> tensor<4x1xf32>
  return %3 : tensor<4x1xf32>
}
