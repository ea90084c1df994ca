// RUN: convert-opt %s --remove-reshapes=remarks --verify-diagnostics
// RUN: convert-opt %s --explain-reshapes --verify-diagnostics

func.func @output(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %0 = tin.relu %x : tensor<2x3xf32> loc("act")
  // expected-remark @+1 {{reshape to [6] stays after relu 'act': an output has this shape and order; it is a free view of the same bytes}}
  %1 = tin.reshape %0 : tensor<2x3xf32> -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

func.func @layout_sensitive(%x: tensor<1x4x3xf32>) -> tensor<1x3x2xf32> {
  // expected-remark @+1 {{stays after an input: pool 'shrink' depends on the axes of its operand; it is not a free view, and moves one element at a time}}
  %0 = tin.transpose %x [0, 2, 1] : tensor<1x4x3xf32> -> tensor<1x3x4xf32>
  %1 = tin.pool <max> %0 kernel [2] strides [2] dilations [1] pads <0> <0> : tensor<1x3x4xf32> -> tensor<1x3x2xf32> loc("shrink")
  return %1 : tensor<1x3x2xf32>
}

func.func @no_gain(%x: tensor<2x3x4xf32>, %y: tensor<3x2x4xf32>) -> tensor<3x2x4xf32> {
  // expected-remark @+1 {{moving it past add 'join' would save nothing; it is not a free view, but its rows stay contiguous}}
  %0 = tin.transpose %x [1, 0, 2] : tensor<2x3x4xf32> -> tensor<3x2x4xf32>
  %1 = tin.add %0, %y : tensor<3x2x4xf32> loc("join")
  return %1 : tensor<3x2x4xf32>
}

func.func @matmul(%x: tensor<2x3xf32>) -> tensor<3x3xf32> {
  // expected-remark @+1 {{matmul 'gram' needs this order, and has no constant matrix to fold it into}}
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = tin.matmul %0, %x : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3x3xf32> loc("gram")
  return %1 : tensor<3x3xf32>
}

func.func @opaque(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  // expected-remark @+1 {{nothing is known about Warp 'mine'}}
  %0 = tin.reshape %x : tensor<2x3xf32> -> tensor<6xf32>
  %1 = tin.opaque "custom" "Warp"(%0) {node = ""} : (tensor<6xf32>) -> tensor<*xf32> loc("mine")
  return %1 : tensor<*xf32>
}

func.func @constants_need_no_remark() -> tensor<2x2xi32> {
  %0 = tin.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %1 = tin.transpose %0 [1, 0] : tensor<2x2xi32> -> tensor<2x2xi32>
  return %1 : tensor<2x2xi32>
}
