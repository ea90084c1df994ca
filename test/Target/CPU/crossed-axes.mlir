// Kernels whose work goes along another axis than their memory.
// RUN: convert-opt %s --cpu=x86-64-v3 --triple=x86_64-linux-gnu --stop-after=select-lowering -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: sed -E 's/axes = \[2, 3\]/axes = [1, 2]/' %t.mlir | not convert-opt --cpu=x86-64-v3 --triple=x86_64-linux-gnu --resume-after=select-lowering --emit=code 2>&1 | FileCheck %s --check-prefix=WRONG
// WRONG: an operand must lie along the axes, and the result along those after them

// CHECK-LABEL: @to_channels_last(
// CHECK: method = transpose, tile = [8], axes = [0, 3]>
func.func @to_channels_last(%x: tensor<1x32x7x7xf32>) -> tensor<1x7x7x32xf32> {
  %0 = tin.transpose %x [0, 2, 3, 1] : tensor<1x32x7x7xf32> -> tensor<1x7x7x32xf32>
  return %0 : tensor<1x7x7x32xf32>
}

// CHECK-LABEL: @shuffle_of_bytes(
// CHECK: method = transpose, tile = [16], axes = [2, 3]>
func.func @shuffle_of_bytes(%x: tensor<2x9x16x20xi8>) -> tensor<2x9x20x16xi8> {
  %0 = tin.transpose %x [0, 1, 3, 2] : tensor<2x9x16x20xi8> -> tensor<2x9x20x16xi8>
  return %0 : tensor<2x9x20x16xi8>
}

// CHECK-LABEL: @softmax_of_columns(
// CHECK: method = normalization, tile = [32], axes = [1, 3]>
func.func @softmax_of_columns(%x: tensor<2x21x16x16xf32>) -> tensor<2x21x16x16xf32> {
  %0 = tin.softmax %x axis 1 : tensor<2x21x16x16xf32>
  return %0 : tensor<2x21x16x16xf32>
}

// CHECK-LABEL: @best_of_rows(
// CHECK: method = reduction, tile = [32], axes = [1, 2]>
func.func @best_of_rows(%x: tensor<4x1000xf32>) -> tensor<4x1xi64> {
  %0 = tin.arg_reduce <max> %x axis 1 : tensor<4x1000xf32> -> tensor<4x1xi64>
  return %0 : tensor<4x1xi64>
}
