// RUN: convert-opt %s --quantize=ranges=%S/Inputs/ranges.json --raise-quant-types | FileCheck %s
// RUN: convert-opt %s --quantize="ranges=%S/Inputs/ranges.json exclude=second" --raise-quant-types \
// RUN:   | FileCheck %s --check-prefix=EXCLUDED
// RUN: convert-opt %s --quantize=scheme=int8-weights | FileCheck %s --check-prefix=WEIGHTS
// RUN: convert-opt %s --quantize=scheme=int8-dynamic | FileCheck %s --check-prefix=DYNAMIC
// RUN: not convert-opt %s --quantize 2>&1 | FileCheck %s --check-prefix=NO-RANGES

// CHECK:      %[[XQ:.*]] = quant.qcast %arg0 {{.*}}!quant.uniform<u8:f32, 5.000000e-01:128>
// CHECK-NEXT: %[[X:.*]] = quant.dcast %[[XQ]]
// Halves go to the even neighbour.
// CHECK:      tin.constant dense<{{\[+}}127], [2]], {{\[+}}-127], [4]]]> : tensor<2x2x1xi8>
// CHECK:      %[[W:.*]] = quant.dcast {{.*}}!quant.uniform<i8:f32:0, {1.000000e+00,2.000000e+00}>
// CHECK:      tin.constant dense<[6, -5]> : tensor<2xi32>
// CHECK:      %[[B:.*]] = quant.dcast {{.*}}!quant.uniform<i32:f32:0, {5.000000e-01,1.000000e+00}>
// The residual reads floats, and nothing is rounded before the epilogue ends.
// CHECK-NEXT: %[[CONV:.*]] = tin.conv %[[X]], %[[W]], %[[B]]
// CHECK-NEXT: tin.add %[[CONV]], %arg0
// CHECK-NEXT: tin.relu
// CHECK-NEXT: quant.qcast {{.*}}[[TYPE:!quant.uniform<u8:f32, 2.500000e-01>]]
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: tin.pool <max>
// CHECK-NEXT: quant.qcast {{.*}}[[TYPE]]
// CHECK:      %[[Y:.*]] = tin.conv
// CHECK-NEXT: return %[[Y]]

// EXCLUDED:      tin.relu
// EXCLUDED-NEXT: tin.pool
// EXCLUDED-NEXT: tin.conv

// WEIGHTS-NOT: tin.quantize
// WEIGHTS:     %[[W:.*]] = tin.dequantize {{.*}} (tensor<2x2x1xi8>,
// WEIGHTS-NOT: tin.quantize
// WEIGHTS:     tin.conv %arg0, %[[W]]

// DYNAMIC: tin.reduce <min> %arg0 axes [0, 1, 2]
// DYNAMIC: tin.reduce <max> %arg0 axes [0, 1, 2]
// DYNAMIC: %[[Q:.*]] = tin.quantize %arg0
// DYNAMIC: %[[X:.*]] = tin.dequantize %[[Q]]
// DYNAMIC: tin.conv %[[X]]

// NO-RANGES: the range table lacks the tensor 'x'

func.func @main(%x: tensor<1x2x8xf32> {tin.name = "x"}) -> tensor<1x2x4xf32> {
  %w = tin.constant dense<[[[127.0], [2.5]], [[-254.0], [7.0]]]> : tensor<2x2x1xf32>
  %b = tin.constant dense<[3.0, -5.0]> : tensor<2xf32>
  %0 = tin.conv %x, %w, %b strides [1] dilations [1] pads <0> <0> groups 1
      : (tensor<1x2x8xf32>, tensor<2x2x1xf32>, tensor<2xf32>) -> tensor<1x2x8xf32> loc("first")
  %1 = tin.add %0, %x : tensor<1x2x8xf32> loc("residual")
  %2 = tin.relu %1 : tensor<1x2x8xf32> loc("relu")
  %3 = tin.pool <max> %2 kernel [2] strides [2] dilations [1] pads <0> <0>
      : tensor<1x2x8xf32> -> tensor<1x2x4xf32> loc("pool")
  %4 = tin.conv %3, %w strides [1] dilations [1] pads <0> <0> groups 1
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32> loc("second")
  return %4 : tensor<1x2x4xf32>
}
