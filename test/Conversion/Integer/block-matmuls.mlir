// RUN: convert-opt %s --form-block-matmuls | FileCheck %s

!weights = tensor<64x20xf32>
!integers = tensor<64x20xi8>

// The second projection starts a strip of its own. The third may not round its input.
// CHECK-LABEL: @projections
// CHECK: %[[ALL:.*]] = tin.block_matmul %arg0, {{.*}} {bits = 4 : i64, blocks_per_scale = 2 : i64, columns = 52 : i64}
// CHECK-SAME: tensor<4x2x4x16x4xui8>, tensor<4x1x16xbf16>)
// CHECK: tin.slice %[[ALL]] from <0, 0>
// CHECK: tin.slice %[[ALL]] from <0, 32>
// CHECK: tin.matmul
func.func @projections(%x: tensor<3x64xf32>) -> tensor<3x20xf32> {
  %a = tin.constant dense<-8> : !integers
  %b = tin.constant dense<7> : !integers
  %half = tin.constant dense<0.5> : tensor<f32>
  %none = tin.constant dense<0> : tensor<i8>
  %scale = tin.broadcast %half : tensor<f32> -> !weights
  %zero = tin.broadcast %none : tensor<i8> -> !integers
  %gate = tin.dequantize %a, %scale, %zero {tin.int8_inputs} : (!integers, !weights, !integers) -> !weights
  %up = tin.dequantize %b, %scale, %zero {tin.int8_inputs} : (!integers, !weights, !integers) -> !weights
  %exact = tin.dequantize %b, %scale, %zero : (!integers, !weights, !integers) -> !weights
  %0 = tin.matmul %x, %gate : (tensor<3x64xf32>, !weights) -> tensor<3x20xf32>
  %1 = tin.matmul %x, %up : (tensor<3x64xf32>, !weights) -> tensor<3x20xf32>
  %2 = tin.matmul %x, %exact : (tensor<3x64xf32>, !weights) -> tensor<3x20xf32>
  %3 = tin.mul %0, %1 : tensor<3x20xf32>
  %4 = tin.add %3, %2 : tensor<3x20xf32>
  return %4 : tensor<3x20xf32>
}
