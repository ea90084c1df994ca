// RUN: convert-opt %s --fold-constants | FileCheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<{{\[\[}}2, 8], [4, 10], [6, 12]]> : tensor<3x2xi32>
// CHECK-NEXT: return %[[C]]
func.func @chain() -> tensor<3x2xi32> {
  %0 = tin.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %1 = tin.transpose %0 [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %2 = tin.add %1, %1 : tensor<3x2xf32>
  %3 = tin.cast %2 : (tensor<3x2xf32>) -> tensor<3x2xi32>
  return %3 : tensor<3x2xi32>
}

!rows = tensor<?x2xf32, #tin.dims<n, 2>>
// CHECK-LABEL: @under_broadcasts
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<[3.000000e+00, 6.000000e+00]>
// CHECK-NEXT: %[[B:.*]] = tin.broadcast %[[C]]
// CHECK-NEXT: return %[[B]]
func.func @under_broadcasts(%x: !rows) -> !rows {
  %a = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %b = tin.constant dense<3.0> : tensor<f32>
  %0 = tin.broadcast %a : tensor<2xf32> -> !rows
  %1 = tin.broadcast %b : tensor<f32> -> !rows
  %2 = tin.mul %0, %1 : !rows
  return %2 : !rows
}

// CHECK-LABEL: @growth_stays
// CHECK: tin.broadcast
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.tile
// CHECK-NEXT: tin.iota
func.func @growth_stays() -> (tensor<2x4xf32>, tensor<6xf32>, tensor<5xi64>) {
  %a = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = tin.broadcast %a : tensor<2xf32> -> tensor<4x2xf32>
  %1 = tin.transpose %0 [1, 0] : tensor<4x2xf32> -> tensor<2x4xf32>
  %2 = tin.tile %a repeats <3> : tensor<2xf32> -> tensor<6xf32>
  %3 = tin.iota axis 0 : tensor<5xi64>
  return %1, %2, %3 : tensor<2x4xf32>, tensor<6xf32>, tensor<5xi64>
}

// CHECK-LABEL: @reader_of_iota
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<10> : tensor<1xi64>
// CHECK-NEXT: return %[[C]]
func.func @reader_of_iota() -> tensor<1xi64> {
  %0 = tin.iota axis 0 : tensor<5xi64>
  %1 = tin.reduce <sum> %0 axes [0] : tensor<5xi64> -> tensor<1xi64>
  return %1 : tensor<1xi64>
}

// CHECK-LABEL: @reader_of_huge_iota
// CHECK: tin.reduce
func.func @reader_of_huge_iota() -> tensor<1xi64> {
  %0 = tin.iota axis 0 : tensor<100000000000xi64>
  %1 = tin.reduce <sum> %0 axes [0] : tensor<100000000000xi64> -> tensor<1xi64>
  return %1 : tensor<1xi64>
}

// CHECK-LABEL: @quantized_weight
// CHECK: tin.constant dense<[2, -4]> : tensor<2xi8>
// CHECK-NOT: tin.quantize
// CHECK: tin.dequantize
func.func @quantized_weight() -> tensor<2xf32> {
  %w = tin.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %scale = tin.constant dense<0.5> : tensor<2xf32>
  %zero = tin.constant dense<0> : tensor<2xi8>
  %0 = tin.quantize %w, %scale, %zero : (tensor<2xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<2xi8>
  %1 = tin.dequantize %0, %scale, %zero : (tensor<2xi8>, tensor<2xf32>, tensor<2xi8>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @large_outer_product
// CHECK: tin.matmul
func.func @large_outer_product() -> tensor<1024x1024xf32> {
  %a = tin.constant dense<2.0> : tensor<1024x1xf32>
  %b = tin.constant dense<3.0> : tensor<1x1024xf32>
  %0 = tin.matmul %a, %b : (tensor<1024x1xf32>, tensor<1x1024xf32>) -> tensor<1024x1024xf32>
  return %0 : tensor<1024x1024xf32>
}

// CHECK-LABEL: @large_weight
// CHECK-NOT: tin.transpose
// CHECK: return
func.func @large_weight() -> tensor<512x1024xf32> {
  %w = tin.constant dense<2.0> : tensor<1024x512xf32>
  %0 = tin.transpose %w [1, 0] : tensor<1024x512xf32> -> tensor<512x1024xf32>
  return %0 : tensor<512x1024xf32>
}

// CHECK-LABEL: @large_shared_weight_is_not_copied
// CHECK: tin.transpose
func.func @large_shared_weight_is_not_copied() -> (tensor<512x1024xf32>, tensor<1024x512xf32>) {
  %w = tin.constant dense<2.0> : tensor<1024x512xf32>
  %0 = tin.transpose %w [1, 0] : tensor<1024x512xf32> -> tensor<512x1024xf32>
  return %0, %w : tensor<512x1024xf32>, tensor<1024x512xf32>
}

// CHECK-LABEL: @large_shared_weight_is_split
// CHECK-NOT: tin.slice
// CHECK: return
func.func @large_shared_weight_is_split() -> (tensor<512x1024xf32>, tensor<512x1024xf32>) {
  %w = tin.constant dense<2.0> : tensor<1024x1024xf32>
  %0 = tin.slice %w from <0, 0> by [1, 1] : tensor<1024x1024xf32> -> tensor<512x1024xf32>
  %1 = tin.slice %w from <512, 0> by [1, 1] : tensor<1024x1024xf32> -> tensor<512x1024xf32>
  return %0, %1 : tensor<512x1024xf32>, tensor<512x1024xf32>
}

// CHECK-LABEL: @gather_outside
// CHECK: tin.gather
func.func @gather_outside() -> tensor<1xf32> {
  %a = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %i = tin.constant dense<2> : tensor<1xi64>
  %0 = tin.gather %a, %i axis 0 : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @integer_edges
// CHECK-DAG: dense<[0, -128, -3]> : tensor<3xi8>
// CHECK-DAG: dense<[0, 0, 1]> : tensor<3xi8>
// CHECK-DAG: dense<[127, -128, 0]> : tensor<3xi8>
func.func @integer_edges() -> (tensor<3xi8>, tensor<3xi8>, tensor<3xi8>) {
  %a = tin.constant dense<[5, -128, -7]> : tensor<3xi8>
  %b = tin.constant dense<[0, -1, 2]> : tensor<3xi8>
  %f = tin.constant dense<[1.0e9, 0xFF800000, 0x7FC00000]> : tensor<3xf32>
  %0 = tin.div %a, %b : tensor<3xi8>
  %1 = tin.mod %a, %b : tensor<3xi8>
  %2 = tin.cast %f : (tensor<3xf32>) -> tensor<3xi8>
  return %0, %1, %2 : tensor<3xi8>, tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @empty
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<0xFF800000> : tensor<2x1xf32>
// CHECK-NEXT: return %[[C]]
func.func @empty() -> tensor<2x1xf32> {
  %a = tin.constant dense<> : tensor<2x0xf32>
  %0 = tin.reduce <max> %a axes [1] : tensor<2x0xf32> -> tensor<2x1xf32>
  return %0 : tensor<2x1xf32>
}

// CHECK-LABEL: @masked_row
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<{{\[\[}}3.000000e+00], [0.000000e+00]]>
// CHECK-NEXT: return %[[C]]
func.func @masked_row() -> tensor<2x1xf32> {
  %q = tin.constant dense<0.0> : tensor<2x1xf32>
  %v = tin.constant dense<[[2.0], [4.0]]> : tensor<2x1xf32>
  %mask = tin.constant dense<[[0.0, 0.0], [0xFF800000, 0xFF800000]]> : tensor<2x2xf32>
  %0 = tin.attention %q, %q, %v, %mask {scale = 1.0 : f32, zero_nans}
      : (tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x2xf32>) -> tensor<2x1xf32>
  return %0 : tensor<2x1xf32>
}
