// RUN: convert-opt %s --lower-tile | FileCheck %s --check-prefixes=CHECK,LOWER
// RUN: convert-opt %s --lower-tile=fold-only | FileCheck %s --check-prefixes=CHECK,KEEP

// CHECK-LABEL: @unit_axes
// CHECK-NEXT: tin.broadcast %arg0 : tensor<1x3xi1> -> tensor<2x?x3xi1, #tin.dims<2, n, 3>>
// CHECK-NEXT: return
func.func @unit_axes(%x: tensor<1x3xi1>) -> tensor<2x?x3xi1, #tin.dims<2, n, 3>> {
  %0 = tin.tile %x repeats <2, n, 1> : tensor<1x3xi1> -> tensor<2x?x3xi1, #tin.dims<2, n, 3>>
  return %0 : tensor<2x?x3xi1, #tin.dims<2, n, 3>>
}

// CHECK-LABEL: @short_repeats
// LOWER-NEXT: tin.reshape %arg0 : tensor<2x3xi8> -> tensor<2x1x3xi8>
// LOWER-NEXT: tin.broadcast {{.*}} -> tensor<2x4x3xi8>
// LOWER-NEXT: tin.reshape {{.*}} -> tensor<2x12xi8>
// KEEP-NEXT: tin.tile
func.func @short_repeats(%x: tensor<2x3xi8>) -> tensor<2x12xi8> {
  %0 = tin.tile %x repeats <4> : tensor<2x3xi8> -> tensor<2x12xi8>
  return %0 : tensor<2x12xi8>
}

// CHECK-LABEL: @no_repeats
// LOWER: tin.broadcast {{.*}} -> tensor<0x3xf32>
// LOWER-NEXT: tin.reshape {{.*}} -> tensor<0xf32>
func.func @no_repeats(%x: tensor<3xf32>) -> tensor<0xf32> {
  %0 = tin.tile %x repeats <0> : tensor<3xf32> -> tensor<0xf32>
  return %0 : tensor<0xf32>
}

// CHECK-LABEL: @elementwise_user
// LOWER-DAG: %[[Y:.*]] = tin.reshape %arg1 : tensor<4x6xf32> -> tensor<2x2x2x3xf32>
// LOWER-DAG: %[[X:.*]] = tin.broadcast {{.*}} -> tensor<2x2x2x3xf32>
// LOWER: tin.add %[[X]], %[[Y]]
// LOWER-NEXT: tin.reshape {{.*}} -> tensor<4x6xf32>
func.func @elementwise_user(%x: tensor<2x3xf32>, %y: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %0 = tin.tile %x repeats <2, 2> : tensor<2x3xf32> -> tensor<4x6xf32>
  %1 = tin.add %0, %y : tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}
