// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.125>
!tiny = !quant.uniform<i8:f32, 9.5367431640625E-7>

// In floats, each group is a convolution of its own.
// CHECK-LABEL: @split_groups(
// CHECK: npu.conv {{.*}} tensor<3x1x1x2xf32>
// CHECK: npu.slice %arg0 from [0, 0, 0, 2]
// CHECK: npu.conv
// CHECK-NEXT: npu.concat
npu.graph @split_groups(%x: tensor<1x3x3x4xf32>) for "tosa" {
  %w = npu.constant dense<1.0> : tensor<6x1x1x2xf32>
  %b = npu.constant dense<0.0> : tensor<6xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x4xf32>, tensor<6x1x1x2xf32>, tensor<6xf64>) -> tensor<1x3x3x6xf32>
  npu.return %y : tensor<1x3x3x6xf32>
}

// In integers, small groups merge, with zeros between them.
// CHECK-LABEL: @merge_groups(
// CHECK: dense<{{\[+}}1, 1, 0, 0{{\]+}}, {{\[+}}0, 0, 1, 1{{\]+}}>
// CHECK-NEXT: npu.conv
// CHECK-NEXT: npu.return
npu.graph @merge_groups(%x: tensor<1x3x3x4x!q>) for "ethos-u55-128" {
  %w = npu.constant dense<1> : tensor<2x1x1x2xi8> as tensor<2x1x1x2x!w>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x4x!q>, tensor<2x1x1x2x!w>, tensor<2xf64>) -> tensor<1x3x3x2x!q>
  npu.return %y : tensor<1x3x3x2x!q>
}

// XNNPACK has kernels for 3, 4 and 9 taps.
// CHECK-LABEL: @split_taps(
// CHECK: npu.depthwise {{.*}} tensor<1x1x4x2xf32>
// CHECK: npu.depthwise {{.*}} tensor<1x1x3x2xf32>
// CHECK-NEXT: npu.binary add
npu.graph @split_taps(%x: tensor<1x1x8x2xf32>) for "tflite" {
  %w = npu.constant dense<1.0> : tensor<2x1x7x1xf32>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x1x8x2xf32>, tensor<2x1x7x1xf32>, tensor<2xf64>) -> tensor<1x1x2x2xf32>
  npu.return %y : tensor<1x1x2x2xf32>
}

// A weight of -128 is split in two, and its input repeated.
// CHECK-LABEL: @limit_convolution_weights(
// CHECK-NEXT: npu.slice
// CHECK-NEXT: npu.concat
// CHECK: dense<{{\[+}}-127, 5, -1{{\]+}}>
// CHECK-NEXT: npu.conv
npu.graph @limit_convolution_weights(%x: tensor<1x3x3x2x!q>) for "tflite" {
  %w = npu.constant dense<[[[[-128, 5]]]]> : tensor<1x1x1x2xi8> as tensor<1x1x1x2x!w>
  %b = npu.constant dense<0.0> : tensor<1xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x2x!q>, tensor<1x1x1x2x!w>, tensor<1xf64>) -> tensor<1x3x3x1x!q>
  npu.return %y : tensor<1x3x3x1x!q>
}

// Where that moves no result by a level, it only becomes -127.
// CHECK-LABEL: @limit_fully_connected_weights(
// CHECK: dense<{{\[+}}-127, 5{{\]+}}>
// CHECK-NEXT: npu.fully_connected %arg0
npu.graph @limit_fully_connected_weights(%x: tensor<3x2x!q>) for "tflite" {
  %w = npu.constant dense<[[-128, 5]]> : tensor<1x2xi8> as tensor<1x2x!tiny>
  %b = npu.constant dense<0.0> : tensor<1xf64>
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<1x2x!tiny>, tensor<1xf64>) -> tensor<3x1x!q>
  npu.return %y : tensor<3x1x!q>
}

// A constant operand is a weight.
// CHECK-LABEL: @limit_matmul_weights(
// CHECK-NEXT: dense<-127>
// CHECK-NEXT: dense<-1>
// CHECK-NEXT: npu.concat {{.*}} axis 1
// CHECK-NEXT: npu.concat %arg0, %arg0 axis 2
// CHECK-NEXT: npu.matmul
npu.graph @limit_matmul_weights(%x: tensor<1x3x2x!q>) for "tflite" {
  %w = npu.constant dense<-128> : tensor<1x2x1xi8> as tensor<1x2x1x!w>
  %y = npu.matmul %x, %w : (tensor<1x3x2x!q>, tensor<1x2x1x!w>) -> tensor<1x3x1x!q>
  npu.return %y : tensor<1x3x1x!q>
}

// The U55's depthwise stride is at most 3.
// CHECK-LABEL: @shorten_depthwise_stride(
// CHECK: npu.depthwise {{.*}} strides [2, 2]
// CHECK-NEXT: npu.slice {{.*}} by [1, 2, 2, 1]
npu.graph @shorten_depthwise_stride(%x: tensor<1x9x9x2x!q>) for "ethos-u55-128" {
  %w = npu.constant dense<1> : tensor<2x1x1x1xi8> as tensor<2x1x1x1x!w>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  %y = npu.conv %x, %w, %b strides [4, 4] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x9x9x2x!q>, tensor<2x1x1x1x!w>, tensor<2xf64>) -> tensor<1x3x3x2x!q>
  npu.return %y : tensor<1x3x3x2x!q>
}

// VeriSilicon has no dilation.
// CHECK-LABEL: @undilate(
// CHECK: dense<{{\[+}}3], [0], [3{{\]+}}>
// CHECK-NEXT: npu.conv {{.*}} dilations [1, 1]
npu.graph @undilate(%x: tensor<1x1x3x1x!q>) for "verisilicon-int8" {
  %w = npu.constant dense<3> : tensor<1x1x2x1xi8> as tensor<1x1x2x1x!w>
  %b = npu.constant dense<0.0> : tensor<1xf64>
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 2] pads [0, 0] [0, 0]
      : (tensor<1x1x3x1x!q>, tensor<1x1x2x1x!w>, tensor<1xf64>) -> tensor<1x1x1x1x!q>
  npu.return %y : tensor<1x1x1x1x!q>
}
