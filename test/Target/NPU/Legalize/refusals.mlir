// RUN: convert-opt %s --npu-legalize --split-input-file --verify-diagnostics

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<4x!q>) for "ethos-u55-128" {
  // expected-error @+1 {{ethos-u55-128 has no erf of int8}}
  %y = npu.unary erf %x : (tensor<4x!q>) -> tensor<4x!q>
  npu.return %y : tensor<4x!q>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "ethos-u55-128" {
  // expected-error @+1 {{ethos-u55-128 has no float32}}
  %y = npu.unary tanh %x : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
npu.graph @main(%x: tensor<4x!q>) for "ethos-u55-128" {
  %t = npu.constant dense<7> : tensor<256xi8> as tensor<256x!r>
  // expected-error @+1 {{ethos-u55-128 has no table}}
  %y = npu.table %x, %t : (tensor<4x!q>, tensor<256x!r>) -> tensor<4x!r>
  npu.return %y : tensor<4x!r>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!tiny = !quant.uniform<i8:f32, 9.5367431640625E-7>
npu.graph @main(%x: tensor<4x!q>) for "tflite" {
  // expected-error @+1 {{the scale of its result is too small for those of its inputs}}
  %y = npu.binary mul %x, %x : (tensor<4x!q>, tensor<4x!q>) -> tensor<4x!tiny>
  npu.return %y : tensor<4x!tiny>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!s = !quant.uniform<i16:f32, 0.125>
npu.graph @main(%x: tensor<4x!q>) for "tflite" {
  // expected-error @+1 {{its input is int8 and its result int16}}
  %y = npu.unary abs %x : (tensor<4x!q>) -> tensor<4x!s>
  npu.return %y : tensor<4x!s>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!tiny = !quant.uniform<i8:f32, 9.5367431640625E-7>
npu.graph @main(%x: tensor<4x!q>) for "tflite" {
  // expected-error @+1 {{tflite computes it at a scale that is too coarse}}
  %y = npu.unary tanh %x : (tensor<4x!q>) -> tensor<4x!tiny>
  npu.return %y : tensor<4x!tiny>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<3x2x!q>) for "verisilicon-int8" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  // expected-error @+1 {{its weights have a scale for each channel, and verisilicon-int8 takes only one}}
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>, tensor<2xf64>) -> tensor<3x2x!q>
  npu.return %y : tensor<3x2x!q>
}

// -----

npu.graph @main(%x: tensor<3x2xf32>, %w: tensor<2x2xf32>, %b: tensor<2xf32>) for "tosa" {
  // expected-error @+1 {{its weights are computed at run time}}
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  npu.return %y : tensor<3x2xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<200x!q>) for "ethos-u55-128" {
  // expected-error @+1 {{it chooses among 200 elements, and ethos-u55-128 among at most 127}}
  %y = npu.arg_reduce arg_max %x axis 0 : (tensor<200x!q>) -> tensor<i32>
  npu.return %y : tensor<i32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<1x2x2x1x!q>) for "ethos-u55-128" {
  // expected-error @+1 {{ethos-u55-128 cannot resize from [1, 2, 2, 1] to [1, 6, 6, 1]}}
  %y = npu.resize_linear %x half_pixel : (tensor<1x2x2x1x!q>) -> tensor<1x6x6x1x!q>
  npu.return %y : tensor<1x6x6x1x!q>
}
