// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
!s = !quant.uniform<i16:f32, 0.125>
!t = !quant.uniform<i16:f32, 0.0009765625>

// The root of a square is checked by squaring it.
// CHECK-LABEL: @make_root_exact(
// CHECK-NEXT: npu.unary sqrt %arg0 :
// CHECK: npu.unary floor
// CHECK: npu.binary equal {{.*}}, %arg0
// CHECK-NEXT: npu.select
npu.graph @make_root_exact(%x: tensor<4xf32>) for "tflite" {
  %y = npu.unary sqrt %x {npu.exact} : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// No target has SiLU. The sigmoid inside gets its prescribed scale.
// CHECK-LABEL: @expand_unary(
// CHECK-NEXT: npu.unary sigmoid {{.*}} 3.906250e-03:-128
// CHECK-NEXT: npu.binary mul %arg0
// CHECK-NEXT: npu.return
npu.graph @expand_unary(%x: tensor<4x!q>) for "ethos-u55-128" {
  %y = npu.unary silu %x : (tensor<4x!q>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// TFLite's ELU has no alpha.
// CHECK-LABEL: @elu_with_alpha(
// CHECK-NOT: elu
// CHECK: npu.unary exp
// CHECK: dense<5.000000e-01>
// CHECK: npu.binary add
npu.graph @elu_with_alpha(%x: tensor<4xf32>) for "tflite" {
  %y = npu.unary elu %x alpha 0.5 : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// A tanh of int8 has the scale 1/128.
// CHECK-LABEL: @prescribe_scale(
// CHECK-NEXT: npu.unary tanh {{.*}} -> tensor<4x!quant.uniform<i8:f32, 7.812500e-03>>
// CHECK-NEXT: npu.convert
npu.graph @prescribe_scale(%x: tensor<4x!q>) for "tflite" {
  %y = npu.unary tanh %x : (tensor<4x!q>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// A negative level would be an error in the kernel.
// CHECK-LABEL: @guard_table(
// CHECK-NEXT: %[[X:.*]] = npu.clamp %arg0 min 0.0
// CHECK-NEXT: npu.unary rsqrt %[[X]] :
npu.graph @guard_table(%x: tensor<4x!q>) for "tflite" {
  %y = npu.unary rsqrt %x {npu.robust} : (tensor<4x!q>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// A logarithm of int16 takes three tables.
// CHECK-LABEL: @interpolate_in_parts(
// CHECK-COUNT-3: npu.unary log
// CHECK: npu.binary add
// CHECK-NEXT: npu.return
npu.graph @interpolate_in_parts(%x: tensor<4x!s>) for "tflite" {
  %y = npu.unary log %x {npu.robust} : (tensor<4x!s>) -> tensor<4x!t>
  npu.return %y : tensor<4x!t>
}

// TOSA divides only integers.
// CHECK-LABEL: @divide_by_reciprocal(
// CHECK-NEXT: npu.unary reciprocal %arg1
// CHECK-NEXT: npu.binary mul %arg0
// CHECK-NEXT: npu.return
npu.graph @divide_by_reciprocal(%x: tensor<4xf32>, %z: tensor<4xf32>) for "tosa" {
  %y = npu.binary div %x, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// TOSA has no PReLU.
// CHECK-LABEL: @expand_prelu(
// CHECK-NEXT: npu.clamp %arg0 min 0.0
// CHECK-NEXT: npu.clamp %arg0 max 0.0
// CHECK-NEXT: npu.binary mul {{.*}}, %arg1
// CHECK-NEXT: npu.binary add
npu.graph @expand_prelu(%x: tensor<4xf32>, %z: tensor<4xf32>) for "tosa" {
  %y = npu.binary prelu %x, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// A maximum compares levels.
// CHECK-LABEL: @match_scales(
// CHECK-NEXT: %[[X:.*]] = npu.convert %arg0
// CHECK-NEXT: npu.binary max %[[X]], %arg1
npu.graph @match_scales(%x: tensor<4x!q>, %z: tensor<4x!r>) for "tflite" {
  %y = npu.binary max %x, %z : (tensor<4x!q>, tensor<4x!r>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// TFLite has three clamps. Any other is a maximum and a minimum.
// CHECK-LABEL: @fit_clamp(
// CHECK-NEXT: dense<1.0
// CHECK-NEXT: npu.binary max
// CHECK-NEXT: dense<2.0
// CHECK-NEXT: npu.binary min
npu.graph @fit_clamp(%x: tensor<4xf32>) for "tflite" {
  %y = npu.clamp %x min 1.0 max 2.0 : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// At this scale 6.1 is the level of 6, and no level is below -100.
// CHECK-LABEL: @clamp_to_same_levels(
// CHECK-NEXT: npu.clamp %arg0 min 0.000000e+00 max 6.000000e+00
// CHECK-NEXT: npu.return
npu.graph @clamp_to_same_levels(%x: tensor<4x!q>) for "tflite" {
  %a = npu.clamp %x min 0.0 max 6.1 : (tensor<4x!q>) -> tensor<4x!q>
  %y = npu.clamp %a min -100.0 : (tensor<4x!q>) -> tensor<4x!q>
  npu.return %y : tensor<4x!q>
}

// Unsigned levels are their own indices.
// CHECK-LABEL: @look_up_by_gather(
// CHECK-NEXT: npu.convert {{.*}} -> tensor<4x!quant.uniform<u8
// CHECK-NEXT: npu.cast {{.*}} -> tensor<4xi32>
// CHECK-NEXT: tensor<256x1xi8>
// CHECK-NEXT: npu.gather
npu.graph @look_up_by_gather(%x: tensor<4x!q>) for "ethos-u85-256" {
  %t = npu.constant dense<7> : tensor<256xi8> as tensor<256x!r>
  %y = npu.table %x, %t : (tensor<4x!q>, tensor<256x!r>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// A table takes four axes at most.
// CHECK-LABEL: @flatten_look_up(
// CHECK: npu.table {{.*}} -> tensor<32x
npu.graph @flatten_look_up(%x: tensor<2x2x2x2x2x!q>) for "tosa" {
  %t = npu.constant dense<7> : tensor<256xi8> as tensor<256x!r>
  %y = npu.table %x, %t : (tensor<2x2x2x2x2x!q>, tensor<256x!r>) -> tensor<2x2x2x2x2x!r>
  npu.return %y : tensor<2x2x2x2x2x!r>
}

// An Ethos-U repeats only one operand.
// CHECK-LABEL: @broadcast_operand(
// CHECK-NEXT: %[[X:.*]] = npu.tile %arg0
// CHECK-NEXT: npu.binary add %[[X]], %arg1
npu.graph @broadcast_operand(%x: tensor<1x1x1x4x!q>, %z: tensor<1x1x3x1x!q>) for "ethos-u55-128" {
  %y = npu.binary add %x, %z : (tensor<1x1x1x4x!q>, tensor<1x1x3x1x!q>) -> tensor<1x1x3x4x!q>
  npu.return %y : tensor<1x1x3x4x!q>
}

// Neighbouring axes merge where each operand repeats along both or neither.
// CHECK-LABEL: @merge_elementwise_axes(
// CHECK: npu.binary add {{.*}} (tensor<6x20x6xf32>, tensor<1x20x1xf32>)
npu.graph @merge_elementwise_axes(%x: tensor<2x3x4x5x6xf32>, %z: tensor<1x1x4x5x1xf32>) for "tflite" {
  %y = npu.binary add %x, %z
      : (tensor<2x3x4x5x6xf32>, tensor<1x1x4x5x1xf32>) -> tensor<2x3x4x5x6xf32>
  npu.return %y : tensor<2x3x4x5x6xf32>
}
