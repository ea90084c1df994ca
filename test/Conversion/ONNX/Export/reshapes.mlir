// RUN: convert-opt %s --split-input-file --emit=onnx-text | FileCheck %s

// CHECK: [[SHAPE:[^ ]+]] = {0,-1,4}
// CHECK-NEXT: {
// CHECK-NEXT: output0 = Reshape (input0, [[SHAPE]])
!from = tensor<?x?x8xf32, #tin.dims<n, h, 8>>
!to = tensor<?x?x4xf32, #tin.dims<n, 2*h, 4>>
func.func @main(%x: !from) -> !to {
  tin.require <at_most> <1, n> "the batch is empty"
  %0 = tin.reshape %x : !from -> !to
  return %0 : !to
}

// -----

// Beside an extent that may be 0, -1 could be any number.
// CHECK: [[SHAPE:[^ ]+]] = Concat
// CHECK-NEXT: output0 = Reshape <allowzero: int = 1> (input0, [[SHAPE]])
!from = tensor<?x?x8xf32, #tin.dims<n, h, 8>>
!to = tensor<?x?x4xf32, #tin.dims<n, 2*h, 4>>
func.func @main(%x: !from) -> !to {
  %0 = tin.reshape %x : !from -> !to
  return %0 : !to
}

// -----

// Moving axes of extent 1 needs no shape.
// CHECK: output0 = Squeeze
// CHECK-NEXT: output1 = Transpose <perm: ints = [1, 2, 3, 0]>
!from = tensor<1x?x?x?xf32, #tin.dims<1, a, b, c>>
!squeezed = tensor<?x?x?xf32, #tin.dims<a, b, c>>
!moved = tensor<?x?x?x1xf32, #tin.dims<a, b, c, 1>>
func.func @main(%x: !from) -> (!squeezed, !moved) {
  %0 = tin.reshape %x : !from -> !squeezed
  %1 = tin.reshape %x : !from -> !moved
  return %0, %1 : !squeezed, !moved
}

// -----

// Free extents are read from an input, once for all their users.
// CHECK: Shape (input0)
// CHECK-NEXT: [[SHAPE:[^ ]+]] = Concat
// CHECK-NEXT: output0 = Reshape <allowzero: int = 1> (input1, [[SHAPE]])
// CHECK-NEXT: output1 = Reshape <allowzero: int = 1> (input2, [[SHAPE]])
!rows = tensor<?x4xf32, #tin.dims<n*h, 4>>
!to = tensor<?x?x4xf32, #tin.dims<n, h, 4>>
func.func @main(%like: tensor<?x?xf32, #tin.dims<n, h>>, %a: !rows, %b: !rows) -> (!to, !to) {
  %0 = tin.reshape %a : !rows -> !to
  %1 = tin.reshape %b : !rows -> !to
  return %0, %1 : !to, !to
}

// -----

// A reduction drops its own axes, unless another user needs them.
// CHECK: output0 = ReduceSum <keepdims: int = 0>
// CHECK-NEXT: output1 = ReduceMax <keepdims: int = 1
// CHECK-NEXT: output2 = Squeeze (output1,
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2x1xf32>, tensor<2xf32>) {
  %0 = tin.reduce <sum> %x axes [1] : tensor<2x3xf32> -> tensor<2x1xf32>
  %1 = tin.reshape %0 : tensor<2x1xf32> -> tensor<2xf32>
  %2 = tin.reduce <max> %x axes [1] : tensor<2x3xf32> -> tensor<2x1xf32>
  %3 = tin.reshape %2 : tensor<2x1xf32> -> tensor<2xf32>
  return %1, %2, %3 : tensor<2xf32>, tensor<2x1xf32>, tensor<2xf32>
}
