// RUN: convert-opt %s --split-input-file --emit=onnx-text | FileCheck %s

// CHECK: = {2,1,3}
// CHECK: output1, {{[^ ]+}}, output0 = Split <axis: int = 0>
func.func @main(%x: tensor<6xf32>) -> (tensor<3xf32>, tensor<2xf32>) {
  %0 = tin.slice %x from <3> by [1] : tensor<6xf32> -> tensor<3xf32>
  %1 = tin.slice %x from <0> by [1] : tensor<6xf32> -> tensor<2xf32>
  return %0, %1 : tensor<3xf32>, tensor<2xf32>
}

// -----

// Slices that overlap are no Split.
// CHECK: output0 = Slice
// CHECK-NEXT: output1 = Slice
func.func @main(%x: tensor<6xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = tin.slice %x from <0> by [1] : tensor<6xf32> -> tensor<4xf32>
  %1 = tin.slice %x from <2> by [1] : tensor<6xf32> -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// -----

// CHECK: int64 [[INDEX:[^ ]+]] = {-1}
// CHECK: output0 = Gather <axis: int = 0> (input0, [[INDEX]])
!from = tensor<?x3xf32, #tin.dims<n, 3>>
func.func @main(%x: !from) -> tensor<3xf32> {
  %0 = tin.slice %x from <n - 1, 0> by [1, 1] : !from -> tensor<1x3xf32>
  %1 = tin.reshape %0 : tensor<1x3xf32> -> tensor<3xf32>
  return %1 : tensor<3xf32>
}
