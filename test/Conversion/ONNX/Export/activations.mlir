// RUN: convert-opt %s --emit=onnx-text --opset=13 | FileCheck %s --check-prefix=OLD
// RUN: convert-opt %s --emit=onnx-text --opset=24 | FileCheck %s --check-prefix=NEW

// OLD: = HardSigmoid
// OLD-NEXT: = Mul
// OLD-NEXT: = Sigmoid
// OLD-NEXT: = Mul
// OLD-NEXT: = Div
// OLD-NEXT: = Erf
// OLD-NEXT: = Add
// OLD-NEXT: = Mul
// OLD-NEXT: output0 = Mul

// NEW: = HardSwish
// NEW-NEXT: = Swish
// NEW-NEXT: output0 = Gelu
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tin.hard_swish %x : tensor<4xf32>
  %1 = tin.silu %0 : tensor<4xf32>
  %2 = tin.gelu %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}
