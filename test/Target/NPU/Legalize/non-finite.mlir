// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s


// XNNPACK's exp drops a NaN.
// CHECK-LABEL: @restore_nan(
// CHECK-NEXT: %[[Y:.*]] = npu.unary exp %arg0 :
// CHECK-NEXT: %[[IS_NUMBER:.*]] = npu.binary equal %arg0, %arg0
// CHECK-NEXT: npu.select %[[IS_NUMBER]], %[[Y]], %arg0
npu.graph @restore_nan(%x: tensor<4xf32>) for "tflite" {
  %y = npu.unary exp %x {npu.robust} : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// The built-in kernels give the largest float.
// CHECK-LABEL: @restore_infinity(
// CHECK-NEXT: npu.binary div
// CHECK-COUNT-2: npu.binary prelu
npu.graph @restore_infinity(%x: tensor<4xf32>) for "tflite" {
  %y = npu.binary div %x, %x {npu.robust, npu.keeps_infinity}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// XNNPACK's sine of a huge angle is huge.
// CHECK-LABEL: @limit_angle(
// CHECK: npu.binary max
// CHECK: npu.binary min
// CHECK: %[[ANGLE:.*]] = npu.binary add
// CHECK-NEXT: npu.unary sin %[[ANGLE]]
npu.graph @limit_angle(%x: tensor<4xf32>) for "tflite" {
  %y = npu.unary sin %x {npu.robust} : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// Without the attribute, the kernel is taken as it is.
// CHECK-LABEL: @not_robust(
// CHECK-NEXT: npu.unary exp
// CHECK-NEXT: npu.return
npu.graph @not_robust(%x: tensor<4xf32>) for "tflite" {
  %y = npu.unary exp %x : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// The interpreter's kernels need it whatever the NPU is.
// CHECK-LABEL: @on_cpu(
// CHECK-NEXT: npu.unary exp %arg0 {npu.on_cpu}
// CHECK: npu.select {{.*}} {npu.on_cpu}
npu.graph @on_cpu(%x: tensor<4xf32>) for "ethos-u55-128,tflite" {
  %y = npu.unary exp %x {npu.robust, npu.on_cpu} : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}
