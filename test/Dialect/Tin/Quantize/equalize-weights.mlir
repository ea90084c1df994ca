// RUN: convert-opt %s --equalize-weights | FileCheck %s

// The second channel is written with 1/16 of the first one's weight, and both then get a quarter.
// CHECK-LABEL: func @through_relu
// CHECK:         tin.constant dense<{{\[+}}1.600000e+01, 4.000000e+00]]>
// CHECK:         tin.constant dense<[3.000000e+00, 2.000000e+01]>
// CHECK:         tin.relu
// CHECK:         tin.constant dense<{{\[+}}8.000000e+00], [2.000000e+00]]>
func.func @through_relu(%x: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %v = tin.constant dense<[[16.0, 1.0]]> : tensor<1x2xf32>
  %b = tin.constant dense<[3.0, 5.0]> : tensor<2xf32>
  %w = tin.constant dense<8.0> : tensor<2x1xf32>
  %0 = tin.matmul %x, %v : (tensor<4x1xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  %1 = tin.broadcast %b : tensor<2xf32> -> tensor<4x2xf32>
  %2 = tin.add %0, %1 : tensor<4x2xf32>
  %3 = tin.relu %2 : tensor<4x2xf32>
  %4 = tin.matmul %3, %w : (tensor<4x2xf32>, tensor<2x1xf32>) -> tensor<4x1xf32>
  return %4 : tensor<4x1xf32>
}

// CHECK-LABEL: func @not_through_tanh_or_into_an_output
// CHECK-NEXT:    tin.constant dense<{{\[+}}1.600000e+01, 1.000000e+00]]>
// CHECK-NEXT:    tin.constant dense<{{\[+}}8.000000e+00, 1.000000e+00], [8.000000e+00, 1.000000e+00]]>
// CHECK-NOT:     tin.constant
func.func @not_through_tanh_or_into_an_output(%x: tensor<4x1xf32>)
    -> (tensor<4x2xf32>, tensor<4x2xf32>) {
  %v = tin.constant dense<[[16.0, 1.0]]> : tensor<1x2xf32>
  %w = tin.constant dense<[[8.0, 1.0], [8.0, 1.0]]> : tensor<2x2xf32>
  %0 = tin.matmul %x, %v : (tensor<4x1xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  %1 = tin.tanh %0 : tensor<4x2xf32>
  %2 = tin.matmul %1, %w : (tensor<4x2xf32>, tensor<2x2xf32>) -> tensor<4x2xf32>
  %3 = tin.matmul %2, %w : (tensor<4x2xf32>, tensor<2x2xf32>) -> tensor<4x2xf32>
  return %2, %3 : tensor<4x2xf32>, tensor<4x2xf32>
}
