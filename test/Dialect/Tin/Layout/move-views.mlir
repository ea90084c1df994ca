// RUN: convert-opt %s --remove-reshapes | FileCheck %s --implicit-check-not=tin.transpose \
// RUN:   --implicit-check-not=tin.reshape
// RUN: convert-opt %s --remove-reshapes --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=LOCATION

!wide = tensor<2x3xf32>
!tall = tensor<3x2xf32>
!flat = tensor<6xf32>

// CHECK-LABEL: @next_to_producer
// CHECK-NEXT: tin.matmul
// CHECK-NEXT: tin.relu
// CHECK-NEXT: tin.reshape
// LOCATION: tin.relu {{.*}} loc("activation")
// LOCATION-NEXT: tin.reshape {{.*}} loc("flatten")
func.func @next_to_producer(%x: !wide, %w: tensor<3x3xf32>) -> !flat {
  %0 = tin.matmul %x, %w : (!wide, tensor<3x3xf32>) -> !wide
  %1 = tin.reshape %0 : !wide -> !flat loc("flatten")
  %2 = tin.relu %1 : !flat loc("activation")
  return %2 : !flat
}

// CHECK-LABEL: @several_users_cancel
// CHECK-NEXT: tin.relu %arg0 : tensor<2x3xf32>
// CHECK-NEXT: tin.neg %arg0 : tensor<2x3xf32>
func.func @several_users_cancel(%x: !wide) -> (!wide, !wide) {
  %0 = tin.reshape %x : !wide -> !flat
  %1 = tin.relu %0 : !flat
  %2 = tin.neg %0 : !flat
  %3 = tin.reshape %1 : !flat -> !wide
  %4 = tin.reshape %2 : !flat -> !wide
  return %3, %4 : !wide, !wide
}

// CHECK-LABEL: @never_multiplies
// CHECK-NEXT: tin.transpose %arg0
func.func @never_multiplies(%x: !wide) -> (!tall, !tall) {
  %0 = tin.transpose %x [1, 0] : !wide -> !tall
  %1 = tin.relu %0 : !tall
  %2 = tin.neg %0 : !tall
  return %1, %2 : !tall, !tall
}

// CHECK-LABEL: @operands_alike
// CHECK-NEXT: tin.less %arg0, %arg1
// CHECK-NEXT: tin.transpose {{.*}} tensor<3x2xi1>
func.func @operands_alike(%x: !wide, %y: !wide) -> tensor<3x2xi1> {
  %0 = tin.transpose %x [1, 0] : !wide -> !tall
  %1 = tin.transpose %y [1, 0] : !wide -> !tall
  %2 = tin.less %0, %1 : (!tall, !tall) -> tensor<3x2xi1>
  return %2 : tensor<3x2xi1>
}

// CHECK-LABEL: @operands_unlike
// CHECK-NEXT: tin.transpose %arg0
// CHECK-NEXT: tin.add
func.func @operands_unlike(%x: !wide, %y: !tall) -> !tall {
  %0 = tin.transpose %x [1, 0] : !wide -> !tall
  %1 = tin.add %0, %y : !tall
  return %1 : !tall
}

// Under the flat shape, the bias would be no broadcast.
// CHECK-LABEL: @broadcast_holds_the_shape
// CHECK: tin.reshape %arg0
// CHECK: tin.add {{.*}} : tensor<2x3xf32>
// CHECK: tin.reshape
func.func @broadcast_holds_the_shape(%x: !flat, %b: tensor<3xf32>) -> !flat {
  %0 = tin.reshape %x : !flat -> !wide
  %1 = tin.broadcast %b : tensor<3xf32> -> !wide
  %2 = tin.add %0, %1 : !wide
  %3 = tin.reshape %2 : !wide -> !flat
  return %3 : !flat
}

// CHECK-LABEL: @per_axis_quantization
// CHECK: tin.broadcast %arg1 : tensor<3xf32> -> tensor<2x3xf32>
// CHECK: tin.quantize %arg0
func.func @per_axis_quantization(%x: !wide, %s: tensor<3xf32>, %z: tensor<ui8>) -> tensor<2x3xui8> {
  %0 = tin.transpose %x [1, 0] : !wide -> !tall
  %1 = tin.reshape %s : tensor<3xf32> -> tensor<3x1xf32>
  %2 = tin.broadcast %1 : tensor<3x1xf32> -> !tall
  %3 = tin.broadcast %z : tensor<ui8> -> tensor<3x2xui8>
  %4 = tin.quantize %0, %2, %3 : (!tall, !tall, tensor<3x2xui8>) -> tensor<3x2xui8>
  %5 = tin.transpose %4 [1, 0] : tensor<3x2xui8> -> tensor<2x3xui8>
  return %5 : tensor<2x3xui8>
}

// CHECK-LABEL: @axes_are_renumbered
// CHECK-NEXT: tin.softmax %arg0 axis 2
// CHECK-NEXT: tin.scan <sum> {{.*}} axis 0
// CHECK-NEXT: tin.batch_norm {{.*}} {axis = 2
// CHECK-NEXT: tin.slice {{.*}} from <0, 1, 3> by [1, 1, -2]
// CHECK-NEXT: tin.pad <constant> {{.*}} low <2, 3, 1>
// CHECK-NEXT: tin.gather {{.*}} axis 1
// CHECK-NEXT: tin.concat {{.*}} axis 2
// CHECK-NEXT: tin.arg_reduce <max> {{.*}} axis 0
func.func @axes_are_renumbered(%x: tensor<2x3x4xf32>, %p: tensor<4xf32>, %f: tensor<f32>, %i: tensor<7xi64>) -> tensor<1x7x6xi64> {
  %0 = tin.transpose %x [2, 0, 1] : tensor<2x3x4xf32> -> tensor<4x2x3xf32>
  %1 = tin.softmax %0 axis 0 : tensor<4x2x3xf32>
  %2 = tin.scan <sum> %1 axis 1 : tensor<4x2x3xf32>
  %3 = tin.batch_norm %2, %p, %p, %p, %p {axis = 0, epsilon = 1.0 : f32} : (tensor<4x2x3xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4x2x3xf32>
  %4 = tin.slice %3 from <3, 0, 1> by [-2, 1, 1] : tensor<4x2x3xf32> -> tensor<2x2x2xf32>
  %5 = tin.pad <constant> %4, %f low <1, 2, 3> : (tensor<2x2x2xf32>, tensor<f32>) -> tensor<3x4x5xf32>
  %6 = tin.gather %5, %i axis 2 : (tensor<3x4x5xf32>, tensor<7xi64>) -> tensor<3x4x7xf32>
  %7 = tin.concat %6, %6 axis 0 : (tensor<3x4x7xf32>, tensor<3x4x7xf32>) -> tensor<6x4x7xf32>
  %8 = tin.arg_reduce <max> %7 axis 1 : tensor<6x4x7xf32> -> tensor<6x1x7xi64>
  %9 = tin.transpose %8 [1, 2, 0] : tensor<6x1x7xi64> -> tensor<1x7x6xi64>
  return %9 : tensor<1x7x6xi64>
}

// CHECK-LABEL: @stays_where_the_tensor_is_small
// CHECK: tin.transpose {{.*}} tensor<3x2xf32>
// CHECK-NEXT: tin.pad
func.func @stays_where_the_tensor_is_small(%x: !wide, %w: tensor<3x3xf32>, %f: tensor<f32>) -> tensor<9x9xf32> {
  %0 = tin.matmul %x, %w : (!wide, tensor<3x3xf32>) -> !wide
  %1 = tin.transpose %0 [1, 0] : !wide -> !tall
  %2 = tin.pad <constant> %1, %f low <0, 0> : (!tall, tensor<f32>) -> tensor<9x9xf32>
  return %2 : tensor<9x9xf32>
}

// CHECK-LABEL: @norm_needs_its_axes
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.rms_norm
// CHECK-NEXT: tin.transpose
func.func @norm_needs_its_axes(%x: !wide, %s: tensor<2xf32>) -> !wide {
  %0 = tin.transpose %x [1, 0] : !wide -> !tall
  %1 = tin.rms_norm %0, %s {axis = 1, epsilon = 1.0 : f32} : (!tall, tensor<2xf32>) -> !tall
  %2 = tin.transpose %1 [1, 0] : !tall -> !wide
  return %2 : !wide
}

// CHECK-LABEL: @opaque_neighbours
// CHECK: tin.relu {{.*}} : tensor<2x3xf32>
// CHECK-NEXT: tin.transpose
// CHECK-NEXT: tin.opaque
func.func @opaque_neighbours(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0:2 = tin.opaque "custom" "Make"(%x) {node = ""} : (tensor<*xf32>) -> (!wide, none)
  %1 = tin.transpose %0#0 [1, 0] : !wide -> !tall
  %2 = tin.relu %1 : !tall
  %3 = tin.opaque "custom" "Use"(%2, %0#1) {node = ""} : (!tall, none) -> tensor<*xf32>
  return %3 : tensor<*xf32>
}
