// RUN: convert-opt %s --quantize=scheme=int4 | FileCheck %s
// RUN: convert-opt %s --quantize=scheme=int4 --simplify | FileCheck %s --check-prefix=KEPT
// RUN: convert-opt %s --quantize=scheme=int4-weights | FileCheck %s --implicit-check-not=int8_inputs --check-prefix=WEIGHTS

// The largest weight of a block goes on -8, so its scale has the other sign.
// CHECK:      %[[LEVELS:.*]] = tin.constant dense<-8> : tensor<32x2xi8>
// CHECK:      tin.constant dense<-2.500000e-01> : tensor<1x1x2xf32>
// CHECK:      %[[W:.*]] = tin.dequantize %[[LEVELS]], {{.*}} {tin.int8_inputs}
// CHECK-NEXT: tin.matmul %arg0, %[[W]]
// KEPT:       tin.dequantize {{.*}} {tin.int8_inputs}
// WEIGHTS:    tin.dequantize
func.func @main(%x: tensor<3x32xf32>) -> tensor<3x2xf32> {
  %w = tin.constant dense<2.0> : tensor<32x2xf32>
  %y = tin.matmul %x, %w : (tensor<3x32xf32>, tensor<32x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
