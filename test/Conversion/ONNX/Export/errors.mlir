// RUN: convert-opt %s --split-input-file --verify-diagnostics --emit=onnx-text --opset=9

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{Round needs opset 11, but the model is written at opset 9; ask for a later one with --opset 11}}
  %0 = tin.round %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{Slice with steps or computed bounds needs opset 10}}
  %0 = tin.slice %x from <0> by [2] : tensor<4xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() -> tensor<1xi64> {
  // expected-error @+1 {{no tensor has the dimension 'n', so ONNX cannot compute it}}
  %0 = tin.extents <n> : tensor<1xi64>
  return %0 : tensor<1xi64>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{the tin.opaque does not hold a node with its operands and results}}
  %0 = tin.opaque "acme" "Magic"(%x) {node = ""} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
