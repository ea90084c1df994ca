// RUN: convert-opt %s --split-input-file --verify-diagnostics

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{must be static tensor of f32, f64, i1, i32, i64, or i8, u8 or i16 with one scale}}
  %y = npu.unary abs %x : (tensor<4xf32>) -> tensor<4xi8>
  npu.return %y : tensor<4xi8>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{has no kind add}}
  %y = npu.unary add %x : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{has the attribute "npu.fast"}}
  %y = npu.unary abs %x {npu.fast} : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>, %z: tensor<3xf32>) for "tflite" {
  // expected-error @+1 {{cannot broadcast [3] to [4]}}
  %y = npu.binary add %x, %z : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<4xf32>, %z: tensor<4x!q>) for "tflite" {
  // expected-error @+1 {{needs one element type, not f32 and}}
  %y = npu.binary add %x, %z : (tensor<4xf32>, tensor<4x!q>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{needs i1 for its result, not f32}}
  %y = npu.binary less %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{needs i1 for its condition}}
  %y = npu.select %x, %x, %x : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{has a min above its max}}
  %y = npu.clamp %x min 2.0 max 1.0 : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<1x3x3x1xf32>) for "tflite" {
  %w = npu.constant dense<1.0> : tensor<1x2x2x1xf32>
  %b = npu.constant dense<0.0> : tensor<1xf64>
  // expected-error @+1 {{has windows over 4 elements of axis 1, but its padded input has 3}}
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf64>) -> tensor<1x3x3x1xf32>
  npu.return %y : tensor<1x3x3x1xf32>
}

// -----

npu.graph @main(%x: tensor<1x3x3x3xf32>) for "tflite" {
  %w = npu.constant dense<1.0> : tensor<1x1x1x2xf32>
  %b = npu.constant dense<0.0> : tensor<1xf64>
  // expected-error @+1 {{cannot split 3 channels into groups}}
  %y = npu.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x3xf32>, tensor<1x1x1x2xf32>, tensor<1xf64>) -> tensor<1x3x3x1xf32>
  npu.return %y : tensor<1x3x3x1xf32>
}

// -----

npu.graph @main(%x: tensor<1x3x3x1xf32>) for "tflite" {
  // expected-error @+1 {{needs 2 strides of at least 1, not [0, 1]}}
  %y = npu.max_pool %x kernel [1, 1] strides [0, 1] dilations [1, 1] pads [0, 0] [0, 0]
      : (tensor<1x3x3x1xf32>) -> tensor<1x3x3x1xf32>
  npu.return %y : tensor<1x3x3x1xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.125>
npu.graph @main(%x: tensor<3x2x!q>, %w: tensor<2x2x!w>, %b: tensor<2xf32>) for "tflite" {
  // expected-error @+1 {{needs a bias of i32 or f64, not f32}}
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<2x2x!w>, tensor<2xf32>) -> tensor<3x2x!q>
  npu.return %y : tensor<3x2x!q>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
npu.graph @main(%x: tensor<3x2x!q>) for "tflite" {
  %w = npu.constant dense<3> : tensor<2x2xi8> as tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>
  %b = npu.constant dense<0.0> : tensor<2xf64>
  // expected-error @+1 {{needs its weights' scales along the axis 0}}
  %y = npu.fully_connected %x, %w, %b
      : (tensor<3x2x!q>, tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>, tensor<2xf64>) -> tensor<3x2x!q>
  npu.return %y : tensor<3x2x!q>
}

// -----

npu.graph @main(%x: tensor<1x2x3xf32>) for "tflite" {
  // expected-error @+1 {{needs the shape [1, 3, 3] for its right operand, not [1, 2, 3]}}
  %y = npu.matmul %x, %x : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  npu.return %y : tensor<1x2x3xf32>
}

// -----

npu.graph @main(%x: tensor<2x3xf32>) for "tflite" {
  // expected-error @+1 {{needs axes in rising order, not [1, 0]}}
  %y = npu.reduce sum %x [1, 0] : (tensor<2x3xf32>) -> tensor<1x1xf32>
  npu.return %y : tensor<1x1xf32>
}

// -----

npu.graph @main(%x: tensor<2x3xf32>) for "tflite" {
  // expected-error @+1 {{has the axis 2, but its input has 2}}
  %y = npu.softmax %x axis 2 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  npu.return %y : tensor<2x3xf32>
}

// -----

npu.graph @main(%x: tensor<2x3xf32>) for "tflite" {
  // expected-error @+1 {{cannot make 5 elements of 6}}
  %y = npu.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  npu.return %y : tensor<5xf32>
}

// -----

npu.graph @main(%x: tensor<2x3xf32>) for "tflite" {
  // expected-error @+1 {{needs a permutation of 2 axes, not [0, 0]}}
  %y = npu.transpose %x [0, 0] : (tensor<2x3xf32>) -> tensor<2x2xf32>
  npu.return %y : tensor<2x2xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5:-3>
!r = !quant.uniform<i8:f32, 0.25:1>
npu.graph @main(%x: tensor<2x!q>, %z: tensor<2x!r>) for "tflite" {
  // expected-error @+1 {{needs one element type}}
  %y = npu.concat %x, %z axis 0 : (tensor<2x!q>, tensor<2x!r>) -> tensor<4x!q>
  npu.return %y : tensor<4x!q>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{reads from 1 to 5 on axis 0, whose extent is 4}}
  %y = npu.slice %x from [1] by [2] : (tensor<4xf32>) -> tensor<3xf32>
  npu.return %y : tensor<3xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{needs the shape [6] for its result, not [5]}}
  %y = npu.pad %x [1] [1] : (tensor<4xf32>) -> tensor<5xf32>
  npu.return %y : tensor<5xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{has the index 4 on an axis whose extent is 4}}
  %y = npu.take %x [4] axis 0 : (tensor<4xf32>) -> tensor<1xf32>
  npu.return %y : tensor<1xf32>
}

// -----

npu.graph @main(%x: tensor<1x2x2x1xf32>) for "tflite" {
  // expected-error @+1 {{needs whole factors}}
  %y = npu.resize_nearest %x : (tensor<1x2x2x1xf32>) -> tensor<1x3x4x1xf32>
  npu.return %y : tensor<1x3x4x1xf32>
}

// -----

npu.graph @main(%x: tensor<4xf32>) for "tflite" {
  // expected-error @+1 {{needs a quantized side}}
  %y = npu.convert %x : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// -----

npu.graph @main(%x: tensor<0xf32>) for "tflite" {
  // expected-error @+1 {{has a tensor of 0 elements}}
  %y = npu.unary abs %x : (tensor<0xf32>) -> tensor<0xf32>
  npu.return %y : tensor<0xf32>
}

// -----

// expected-error @+1 {{needs a name for each of its 1 inputs}}
npu.graph @main(%x: tensor<4xf32>) for "tflite" attributes {inputs = ["a", "b"]} {
  npu.return %x : tensor<4xf32>
}

// -----

npu.graph @main() for "tflite" {
  // expected-error @+1 {{lacks its weight; print the module as resumable}}
  %y = npu.constant dense_resource<w0> : tensor<100xf32>
  npu.return %y : tensor<100xf32>
}

// -----

npu.graph @main() for "tflite" {
  // expected-error @+1 {{needs a value of the type tensor<2xui8>, not tensor<2xi8>}}
  %y = npu.constant dense<1> : tensor<2xi8> as tensor<2x!quant.uniform<u8:f32, 0.5>>
  npu.return %y : tensor<2x!quant.uniform<u8:f32, 0.5>>
}
