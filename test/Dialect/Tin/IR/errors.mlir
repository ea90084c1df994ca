// RUN: convert-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{with a known shape}}
  %0 = tin.relu %x : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32, #tin.dims<2>>) {
  // expected-error @+1 {{with a known shape}}
  %0 = tin.relu %x : tensor<2xf32, #tin.dims<2>>
  return
}

// -----

func.func @main(%x: tensor<2xi32>) {
  // expected-error @+1 {{must be tensor of floats}}
  %0 = tin.exp %x : tensor<2xi32>
  return
}

// -----

func.func @main(%x: tensor<?xf32, #tin.dims<n>>) {
  // expected-error @+1 {{expects the operand to have shape [m], but it has [n]}}
  %0 = tin.cast %x : (tensor<?xf32, #tin.dims<n>>) -> tensor<?xi8, #tin.dims<m>>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected floordiv, min, max or broadcast}}
  %0 = tin.extents <pow(n, 2)> : tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expects 2 values, but has 1}}
  %0 = tin.extents <n> : tensor<2xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{has axis 1, but the rank is 1}}
  %0 = tin.iota axis 1 : tensor<2xi64>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{changes the number of elements from 6 to 5}}
  %0 = tin.reshape %x : tensor<2x3xf32> -> tensor<5xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects each axis once in the permutation}}
  %0 = tin.transpose %x [0, 0] : tensor<2x3xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects the result to have shape [3, 2], but it has [2, 3]}}
  %0 = tin.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast [2, 3] to [4, 3]}}
  %0 = tin.broadcast %x : tensor<2x3xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{reads index 3 of axis 1, whose extent is 3}}
  %0 = tin.slice %x from <0, 1> by [1, 2] : tensor<2x3xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has a step of 0 on axis 0}}
  %0 = tin.slice %x from <0, 0> by [0, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects the result to have shape [4, 3], but it has [5, 3]}}
  %0 = tin.concat %x, %x axis 0 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32>, %fill: tensor<f32>) {
  // expected-error @+1 {{expects amounts that are not negative, but has [2] and [-1]}}
  %0 = tin.pad <constant> %x, %fill low <2> : (tensor<2xf32>, tensor<f32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%x: tensor<0xf32>, %fill: tensor<f32>) {
  // expected-error @+1 {{cannot repeat the elements of an empty tensor}}
  %0 = tin.pad <edge> %x, %fill low <1> : (tensor<0xf32>, tensor<f32>) -> tensor<1xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>, %i: tensor<4xi64>) {
  // expected-error @+1 {{expects the result to have shape [4, 3], but it has [2, 4]}}
  %0 = tin.gather %x, %i axis 0 : (tensor<2x3xf32>, tensor<4xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>, %i: tensor<4x1xi64>) {
  // expected-error @+1 {{has more indices than elements on axis 0}}
  %0 = tin.gather_elements %x, %i axis 1 : (tensor<2x3xf32>, tensor<4x1xi64>) -> tensor<4x1xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects ascending axes}}
  %0 = tin.reduce <sum> %x axes [1, 0] : tensor<2x3xf32> -> tensor<1x1xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{does not take the kind sum}}
  %0 = tin.arg_reduce <sum> %x axis 0 : tensor<2x3xf32> -> tensor<1x3xi64>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{does not take the kind mean}}
  %0 = tin.scan <mean> %x axis 0 : tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects the right operand to have shape [3, 3], but it has [2, 3]}}
  %0 = tin.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<1x3x8xf32>, %w: tensor<4x2x1xf32>) {
  // expected-error @+1 {{cannot apply a weight of shape [4, 2, 1] to 3 channels in 1 groups}}
  %0 = tin.conv %x, %w strides [1] dilations [1] pads <0> <0> groups 1
      : (tensor<1x3x8xf32>, tensor<4x2x1xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @main(%x: tensor<1x3x8xf32>) {
  // expected-error @+1 {{expects static, positive kernel extents, strides and dilations}}
  %0 = tin.pool <max> %x kernel [2] strides [0] dilations [1] pads <0> <0>
      : tensor<1x3x8xf32> -> tensor<1x3x4xf32>
  return
}

// -----

func.func @main(%x: tensor<1x3x8xf32>) {
  // expected-error @+1 {{expects the result to have shape [1, 3, 4], but it has [1, 3, 6]}}
  %0 = tin.pool <max> %x kernel [2] strides [2] dilations [1] pads <0> <0>
      : tensor<1x3x8xf32> -> tensor<1x3x6xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has axis 2, but the rank is 2}}
  %0 = tin.softmax %x axis 2 : tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>, %g: tensor<2xf32>) {
  // expected-error @+1 {{expects the parameter to have shape [3], but it has [2]}}
  %0 = tin.rms_norm %x, %g {axis = 1, epsilon = 0.0 : f32} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects the mask to have shape [2, 2], but it has [2, 3]}}
  %0 = tin.attention %x, %x, %x, %x {scale = 1.0 : f32}
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects repeats that are not negative, but has [-1]}}
  %0 = tin.tile %x repeats <-1> : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<1x1x5x4xf32>) {
  // expected-error @+1 {{cannot exchange [1, 1, 5, 4] and [1, 4, 2, 2] in blocks of 2}}
  %0 = tin.space_to_depth %x block 2 <block_major> : tensor<1x1x5x4xf32> -> tensor<1x4x2x2xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expects at most one anchor, but has 2}}
  %0 = tin.kernel "cpu" (%x) : (tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%y: tensor<2x3xf32>):
    %1 = tin.softmax %y axis 0 : tensor<2x3xf32>
    %2 = tin.softmax %1 axis 1 : tensor<2x3xf32>
    tin.yield %2 : tensor<2x3xf32>
  }
  return
}

// -----

func.func @dimension_of_an_input(%x: tensor<?xf32, #tin.dims<n>>) {
  // expected-error @below {{defines n, which already has a value}}
  tin.draw defines <n>
  return
}

// -----

func.func @defined_twice(%x: tensor<1xi64>) {
  tin.draw defines <n>
  // expected-error @below {{defines n, which already has a value}}
  tin.measure %x defines <n> : tensor<1xi64>
  return
}

// -----

func.func @measure(%x: tensor<2xi64>) {
  // expected-error @+1 {{expects one name for each element}}
  tin.measure %x defines <a> : tensor<2xi64>
  return
}

// -----

func.func private @earlier() {
  return
}
func.func @no_recursion(%c: tensor<i1>) {
  // expected-error @+1 {{expects to call private functions that come after its own}}
  tin.if %c then @earlier else @earlier () defines <> : (tensor<i1>) -> ()
  return
}

// -----

func.func @block_depth(%x: tensor<5x48xf32>, %w: tensor<2x2x4x16x4xui8>, %s: tensor<2x2x16xf32>) {
  // expected-error @+1 {{[5, 64]}}
  %0 = tin.block_matmul %x, %w, %s {bits = 4, columns = 30, blocks_per_scale = 1}
      : (tensor<5x48xf32>, tensor<2x2x4x16x4xui8>, tensor<2x2x16xf32>) -> tensor<5x30xf32>
  return
}

// -----

func.func @block_size(%x: tensor<5x64xf32>, %w: tensor<2x1x8x16x4xui8>, %s: tensor<2x1x16xf32>) {
  // expected-error @+1 {{in blocks of 16 or 32}}
  %0 = tin.block_matmul %x, %w, %s {bits = 4, columns = 30, blocks_per_scale = 1}
      : (tensor<5x64xf32>, tensor<2x1x8x16x4xui8>, tensor<2x1x16xf32>) -> tensor<5x30xf32>
  return
}
