// RUN: convert-opt %s --split-input-file --emit=onnx-text | FileCheck %s

// A broadcast is implicit, and so are the leading ones of its operand.
// CHECK: {
// CHECK-NEXT: output0 = Add (input0, input1)
func.func @main(%x: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = tin.reshape %b : tensor<3xf32> -> tensor<1x3xf32>
  %1 = tin.broadcast %0 : tensor<1x3xf32> -> tensor<2x3xf32>
  %2 = tin.add %x, %1 : tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// -----

// Where no operand has the whole shape, the result is expanded.
// CHECK: [[SUM:[^ ]+]] = Add (input0, input1)
// CHECK-NEXT: output0 = Expand ([[SUM]],
func.func @main(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = tin.broadcast %a : tensor<3xf32> -> tensor<2x3xf32>
  %1 = tin.broadcast %b : tensor<3xf32> -> tensor<2x3xf32>
  %2 = tin.add %0, %1 : tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// -----

// A small constant is stored whole, and a large one is not.
// CHECK: float[2] output0 = {1,1}
// CHECK: output1 = Expand
func.func @main() -> (tensor<2xf32>, tensor<1024x1024xf32>) {
  %0 = tin.constant dense<1.0> : tensor<f32>
  %1 = tin.broadcast %0 : tensor<f32> -> tensor<2xf32>
  %2 = tin.broadcast %0 : tensor<f32> -> tensor<1024x1024xf32>
  return %1, %2 : tensor<2xf32>, tensor<1024x1024xf32>
}
