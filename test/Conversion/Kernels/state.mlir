// RUN: convert-opt %s --place-states --fuse --plan-memory | FileCheck %s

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

// The rows' kernel writes them after the past. The runtime moves them if their offset is another.
// CHECK-LABEL: @updates(
// CHECK-SAME: tin.length_axis = 1 : i64, {{.*}}tin.room_axis = 1
// CHECK: %[[ROWS:.*]] = tin.kernel {{.*}}output 0, offset = <16*past>, strides = <"tin.pitch0", 4, 1>
// CHECK-NOT: tin.kernel
// CHECK: tin.cache_update %arg0, %[[ROWS]], %arg2 {{.*}}tin.grows
func.func @updates(%past: !past {tin.state = 0}, %x: tensor<2x1x4xf32>, %at: tensor<2xi64>) -> !present {
  %0 = tin.relu %x : tensor<2x1x4xf32>
  %1 = tin.cache_update %past, %0, %at {axis = 1, length = #tin.dims<past + 1>, truncate}
      : (!past, tensor<2x1x4xf32>, tensor<2xi64>) -> !present
  return %1 : !present
}

// Another reader would see the new rows.
// CHECK-LABEL: @is_read_too(
// CHECK-NOT: tin.grows
// CHECK: tin.scatter
func.func @is_read_too(%past: !past {tin.state = 0}, %x: tensor<2x1x4xf32>, %at: tensor<2xi64>)
    -> (!past, !past) {
  %0 = tin.cache_update %past, %x, %at {axis = 1} : (!past, tensor<2x1x4xf32>, tensor<2xi64>) -> !past
  %1 = tin.add %past, %0 : !past
  return %0, %1 : !past, !past
}

// The branches write the output, or leave it alone.
// CHECK-LABEL: @branches(
// CHECK-NOT: tin.kernel
// CHECK: return {tin.passed_on = array<i64: 0>}
// CHECK-LABEL: @append(
// CHECK: tin.concat %arg0, {{.*}}tin.grows
// CHECK-LABEL: @keep(
// CHECK-NEXT: return {tin.passed_on = array<i64: 0>} %arg0
!either = tensor<2x?x4xf32, #tin.dims<2, either, 4>>
func.func @branches(%past: !past {tin.state = 0}, %x: tensor<2x1x4xf32>, %flag: tensor<i1>) -> !either {
  %0 = tin.if %flag then @append else @keep (%past, %x) defines <either>
      : (tensor<i1>, !past, tensor<2x1x4xf32>) -> !either
  return %0 : !either
}
func.func private @append(%past: !past, %x: tensor<2x1x4xf32>) -> !present {
  %0 = tin.concat %past, %x axis 1 : (!past, tensor<2x1x4xf32>) -> !present
  return %0 : !present
}
func.func private @keep(%past: !past, %x: tensor<2x1x4xf32>) -> !past {
  return %past : !past
}
