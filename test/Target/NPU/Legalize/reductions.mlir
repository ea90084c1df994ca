// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
!gate = !quant.uniform<i8:f32, 0.00390625:-128>

// TOSA has no mean of floats.
// CHECK-LABEL: @mean_as_sum(
// CHECK-NEXT: npu.reduce sum
// CHECK-NEXT: dense<2.500000e-01>
// CHECK-NEXT: npu.binary mul
npu.graph @mean_as_sum(%x: tensor<4xf32>) for "tosa" {
  %y = npu.reduce mean %x [0] : (tensor<4xf32>) -> tensor<1xf32>
  npu.return %y : tensor<1xf32>
}

// A reciprocal would miss a whole quotient.
// CHECK-LABEL: @exact_mean(
// CHECK-NEXT: npu.reduce sum
// CHECK-NEXT: dense<3.000000e+00>
// CHECK-NEXT: npu.binary div
npu.graph @exact_mean(%x: tensor<3xf32>) for "tflite" {
  %y = npu.reduce mean %x [0] {npu.exact} : (tensor<3xf32>) -> tensor<1xf32>
  npu.return %y : tensor<1xf32>
}

// The largest element is a copy.
// CHECK-LABEL: @keep_scale_of_extreme(
// CHECK-NEXT: npu.reduce largest {{.*}} -> tensor<1x!quant.uniform<i8:f32, 5.000000e-01:-3>>
// CHECK-NEXT: npu.convert
npu.graph @keep_scale_of_extreme(%x: tensor<4x!q>) for "tflite" {
  %y = npu.reduce largest %x [0] : (tensor<4x!q>) -> tensor<1x!r>
  npu.return %y : tensor<1x!r>
}

// An Ethos-U averages rows of at most 4,095 elements.
// CHECK-LABEL: @reduce_as_image(
// CHECK: npu.reduce mean {{.*}} [1, 2] : (tensor<1x2x2500x1x
npu.graph @reduce_as_image(%x: tensor<5000x!q>) for "ethos-u55-128" {
  %y = npu.reduce mean %x [0] : (tensor<5000x!q>) -> tensor<1x!q>
  npu.return %y : tensor<1x!q>
}

// TOSA has no ArgMin.
// CHECK-LABEL: @arg_min_as_arg_max(
// CHECK-NEXT: dense<-1.0
// CHECK-NEXT: npu.binary mul
// CHECK-NEXT: npu.arg_reduce arg_max
npu.graph @arg_min_as_arg_max(%x: tensor<1x1x2x4xf32>) for "tosa" {
  %y = npu.arg_reduce arg_min %x axis 3 : (tensor<1x1x2x4xf32>) -> tensor<1x1x2xi32>
  npu.return %y : tensor<1x1x2xi32>
}

// An index is sought along the last of four axes.
// CHECK-LABEL: @arg_reduce_along_channels(
// CHECK-NEXT: npu.transpose
// CHECK: npu.arg_reduce arg_max {{.*}} axis 3 : (tensor<1x1x5x3xf32>)
npu.graph @arg_reduce_along_channels(%x: tensor<3x5xf32>) for "tflite" {
  %y = npu.arg_reduce arg_max %x axis 0 : (tensor<3x5xf32>) -> tensor<5xi32>
  npu.return %y : tensor<5xi32>
}

// TFLite has it.
// CHECK-LABEL: @cumulative_sum(
// CHECK-NEXT: npu.cumulative_sum %arg0 exclusive reverse
// CHECK-NEXT: npu.return
npu.graph @cumulative_sum(%x: tensor<2x3x4xf32>) for "tflite" {
  %y = npu.cumulative_sum %x exclusive reverse : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  npu.return %y : tensor<2x3x4xf32>
}

// TOSA has no softmax of floats.
// CHECK-LABEL: @expand_softmax(
// CHECK-NEXT: npu.reduce largest
// CHECK-NEXT: npu.binary sub
// CHECK-NEXT: npu.unary exp
// CHECK-NEXT: npu.reduce sum
// CHECK-NEXT: npu.unary log
// CHECK-NEXT: npu.binary sub
npu.graph @expand_softmax(%x: tensor<4xf32>) for "tosa" {
  %y = npu.softmax %x axis 0 log : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// A softmax is along the last axis, at the prescribed scale.
// CHECK-LABEL: @softmax_of_rows(
// CHECK-NEXT: npu.transpose
// CHECK-NEXT: npu.softmax {{.*}} axis 1 {{.*}} 3.906250e-03:-128
// CHECK-NEXT: npu.convert
// CHECK-NEXT: npu.transpose
npu.graph @softmax_of_rows(%x: tensor<3x5x!q>) for "tflite" {
  %y = npu.softmax %x axis 0 : (tensor<3x5x!q>) -> tensor<3x5x!r>
  npu.return %y : tensor<3x5x!r>
}

// An Ethos-U takes 65,535 rows at once.
// CHECK-LABEL: @softmax_in_parts(
// CHECK: npu.softmax {{.*}} -> tensor<65535x2x
// CHECK: npu.softmax {{.*}} -> tensor<4465x2x
// CHECK-NEXT: npu.concat
npu.graph @softmax_in_parts(%x: tensor<70000x2x!q>) for "ethos-u55-128" {
  %y = npu.softmax %x axis 1 : (tensor<70000x2x!q>) -> tensor<70000x2x!gate>
  npu.return %y : tensor<70000x2x!gate>
}
