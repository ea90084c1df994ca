// RUN: convert-opt %s --fuse --plan-memory | FileCheck %s

// The past stays where it is, and only the new rows have a kernel.
// CHECK-LABEL: @grows(
// CHECK: %[[NEW:.*]] = tin.kernel {{.*}}offset = <16*past>, strides = <"tin.pitch0", 4, 1>
// CHECK-NOT: tin.kernel
// CHECK: tin.concat %arg0, %[[NEW]] {{.*}}tin.grows
!past = tensor<2x?x4xf32, #tin.dims<2, past, 4>>
!present = tensor<2x?x4xf32, #tin.dims<2, past + 1, 4>>
func.func @grows(%past: !past {tin.state = 0}, %x: tensor<2x1x4xf32>) -> !present {
  %0 = tin.relu %x : tensor<2x1x4xf32>
  %1 = tin.concat %past, %0 axis 1 : (!past, tensor<2x1x4xf32>) -> !present
  return %1 : !present
}

// CHECK-LABEL: @prepends
// CHECK-NOT: tin.grows
func.func @prepends(%past: !past {tin.state = 0}, %x: tensor<2x1x4xf32>) -> !present {
  %0 = tin.concat %x, %past axis 1 : (tensor<2x1x4xf32>, !past) -> !present
  return %0 : !present
}
