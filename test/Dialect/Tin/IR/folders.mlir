// RUN: convert-opt %s --canonicalize | FileCheck %s

!x = tensor<2x3xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !x, %fill: tensor<f32>, %empty: tensor<0x3xf32>, %c: tensor<2x3xi1>) -> !x {
  %0 = tin.reshape %x : !x -> !x
  %1 = tin.transpose %0 [0, 1] : !x -> !x
  %2 = tin.broadcast %1 : !x -> !x
  %3 = tin.slice %2 from <0, 0> by [1, 1] : !x -> !x
  %4 = tin.concat %empty, %3 axis 0 : (tensor<0x3xf32>, !x) -> !x
  %5 = tin.pad <edge> %4, %fill low <0, 0> : (!x, tensor<f32>) -> !x
  %6 = tin.tile %5 repeats <1> : !x -> !x
  %7 = tin.cast %6 : (!x) -> !x
  %8 = tin.neg %7 : !x
  %9 = tin.neg %8 : !x
  %10 = tin.select %c, %9, %x : (tensor<2x3xi1>, !x, !x) -> !x
  return %10 : !x
}

// CHECK-LABEL: @same_type_but_moved
// CHECK-NEXT: tin.slice
// CHECK-NEXT: tin.transpose
func.func @same_type_but_moved(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = tin.slice %x from <1, 0> by [-1, 1] : tensor<2x2xf32> -> tensor<2x2xf32>
  %1 = tin.transpose %0 [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: tin.transpose %arg0 [2, 1, 0]
// CHECK-NEXT: tin.reshape %{{.*}} : tensor<4x3x2xf32> -> tensor<24xf32>
// CHECK-NEXT: tin.slice %{{.*}} from <9> by [-4]
// CHECK-NEXT: tin.relu
// CHECK-NEXT: return
func.func @chains(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %0 = tin.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %1 = tin.transpose %0 [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  %2 = tin.reshape %1 : tensor<4x3x2xf32> -> tensor<12x2xf32>
  %3 = tin.reshape %2 : tensor<12x2xf32> -> tensor<24xf32>
  %4 = tin.slice %3 from <1> by [2] : tensor<24xf32> -> tensor<12xf32>
  %5 = tin.slice %4 from <4> by [-2] : tensor<12xf32> -> tensor<3xf32>
  %6 = tin.relu %5 : tensor<3xf32>
  %7 = tin.relu %6 : tensor<3xf32>
  return %7 : tensor<3xf32>
}

// CHECK-LABEL: @constants
// CHECK-NEXT: %[[C:.*]] = tin.constant dense<{{\[\[}}2], [3]]> : tensor<2x1xi64>
// CHECK-NEXT: %[[N:.*]] = tin.extents <n>
// CHECK-NEXT: return %[[C]], %[[N]]
func.func @constants(%x: tensor<?xf32, #tin.dims<n>>) -> (tensor<2x1xi64>, tensor<1xi64>) {
  %0 = tin.extents <2, n + 3 - n> : tensor<2xi64>
  %1 = tin.reshape %0 : tensor<2xi64> -> tensor<2x1xi64>
  %2 = tin.extents <n> : tensor<1xi64>
  return %1, %2 : tensor<2x1xi64>, tensor<1xi64>
}

// CHECK-LABEL: @known_condition
// CHECK-NEXT: return %arg1
func.func @known_condition(%x: !x, %y: !x) -> !x {
  %false = tin.constant dense<false> : tensor<i1>
  %0 = tin.broadcast %false : tensor<i1> -> tensor<2x3xi1>
  %1 = tin.select %0, %x, %y : (tensor<2x3xi1>, !x, !x) -> !x
  return %1 : !x
}
