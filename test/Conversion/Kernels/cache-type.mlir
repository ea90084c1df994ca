// RUN: convert-opt %s --prepare-states --place-states --fuse | FileCheck %s

// The new rows are rounded as they are written, and attention widens the cache as it reads it.
// CHECK-LABEL: @keys(
// CHECK-SAME: %arg0: tensor<2x?x16xf16, {{.*}}tin.narrowed
// CHECK: tin.kernel
// CHECK: tin.relu
// CHECK-NEXT: tin.cast
// CHECK: %[[CACHE:.*]] = tin.concat %arg0, {{.*}}tin.grows
// CHECK-NEXT: tin.kernel "cpu" (%arg1, %[[CACHE]])
// CHECK: tin.cast
// CHECK-NEXT: tin.attention
!past = tensor<2x?x16xf32, #tin.dims<2, past, 16>>
!present = tensor<2x?x16xf32, #tin.dims<2, past + 1, 16>>
!row = tensor<2x1x16xf32>
module attributes {tin.quantized} {
  func.func @keys(%past: !past {tin.state = 0}, %x: !row) -> (!present, !row) {
    %0 = tin.relu %x : !row
    %1 = tin.concat %past, %0 axis 1 : (!past, !row) -> !present
    %2 = tin.attention %x, %1, %1 {scale = 1.0 : f32} : (!row, !present, !present) -> !row
    return %1, %2 : !present, !row
  }

  // CHECK-LABEL: @history(
  // CHECK-NOT: f16
  func.func @history(%past: !past {tin.state = 0}, %x: !row) -> (!present, !present) {
    %0 = tin.concat %past, %x axis 1 : (!past, !row) -> !present
    %1 = tin.relu %0 : !present
    return %0, %1 : !present, !present
  }
}
