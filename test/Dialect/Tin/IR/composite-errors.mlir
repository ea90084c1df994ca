// RUN: convert-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<3x2x8xf32>, %k: tensor<2x5x8xf32>) {
  // expected-error @+1 {{cannot share 2 heads of keys among 3 of queries}}
  %0 = tin.attention %q, %k, %k {scale = 1.0 : f32}
      : (tensor<3x2x8xf32>, tensor<2x5x8xf32>, tensor<2x5x8xf32>) -> tensor<3x2x8xf32>
  return
}

// -----

func.func @f(%q: tensor<2x8xf32>) {
  // expected-error @+1 {{expects an offset or a window only with causal}}
  %0 = tin.attention %q, %q, %q {scale = 1.0 : f32, window = 2}
      : (tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @f(%q: tensor<3x2x8xf32>, %n: tensor<2xi64>) {
  // expected-error @+1 {{expects the lengths to have shape [3], but it has [2]}}
  %0 = tin.attention %q, %q, %q lengths %n {scale = 1.0 : f32}
      : (tensor<3x2x8xf32>, tensor<3x2x8xf32>, tensor<3x2x8xf32>, tensor<2xi64>) -> tensor<3x2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x3x8xf32>, %w: tensor<4x3x3xf32>) {
  // expected-error @+1 {{cannot apply a weight of shape [4, 3, 3] to 3 channels in 1 groups}}
  %0 = tin.conv_transpose %x, %w strides [2] dilations [1] pads <0> <0> groups 1
      : (tensor<1x3x8xf32>, tensor<4x3x3xf32>) -> tensor<1x3x17xf32>
  return
}

// -----

func.func @f(%x: tensor<1x3x8xf32>, %w: tensor<3x4x3xf32>) {
  // expected-error @+1 {{expects the result to have shape [1, 4, 17], but it has [1, 4, 16]}}
  %0 = tin.conv_transpose %x, %w strides [2] dilations [1] pads <1> <-1> groups 1
      : (tensor<1x3x8xf32>, tensor<3x4x3xf32>) -> tensor<1x4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x8xf32>, %p: tensor<4xf32>) {
  // expected-error @+1 {{cannot divide 4 channels into 3 groups}}
  %0 = tin.group_norm %x, %p, %p {groups = 3, epsilon = 1.0 : f32}
      : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32, #tin.dims<n>>) {
  // expected-error @+1 {{cannot antialias axis 0, whose scale is not known or too small}}
  %0 = tin.resize <linear> %x to <4> grid <half_pixel> {antialias}
      : tensor<?xf32, #tin.dims<n>> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expects 1 scales, but has 2}}
  %0 = tin.resize <nearest> %x to <4> grid <asymmetric> {scales = array<f32: 1.0, 2.0>}
      : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<5x8xf32>) {
  // expected-error @+1 {{cannot rotate 8 pairs of 8 elements}}
  %0 = tin.rotary_embedding %x, %x, %x
      : (tensor<5x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>) -> tensor<5x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5xf32>) {
  // expected-error @+1 {{expects a length, truncate or circular only with offsets}}
  %0 = tin.cache_update %x, %x {axis = 1, circular} : (tensor<1x5xf32>, tensor<1x5xf32>) -> tensor<1x5xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5xf32>, %at: tensor<1xi64>) {
  // expected-error @+1 {{cannot grow a cache of 5 rows to 4}}
  %0 = tin.cache_update %x, %x, %at {axis = 1, length = #tin.dims<4>}
      : (tensor<1x5xf32>, tensor<1x5xf32>, tensor<1xi64>) -> tensor<1x4xf32>
  return
}

// -----

func.func @f(%x: tensor<9x1x2xf32>, %w: tensor<8x2xf32>, %h: tensor<1x2xf32>) {
  // expected-error @+1 {{expects a cell and a last cell of its type exactly if it is an lstm}}
  %0:2 = tin.recurrent <lstm> %x, %w, %w, %h
      : (tensor<9x1x2xf32>, tensor<8x2xf32>, tensor<8x2xf32>, tensor<1x2xf32>) -> (tensor<9x1x2xf32>, tensor<1x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<9x1x2xf32>, %w: tensor<8x2xf32>, %h: tensor<1x2xf32>) {
  // expected-error @+1 {{expects the weight to have shape [6, 2], but it has [8, 2]}}
  %0:2 = tin.recurrent <gru> %x, %w, %w, %h
      : (tensor<9x1x2xf32>, tensor<8x2xf32>, tensor<8x2xf32>, tensor<1x2xf32>) -> (tensor<9x1x2xf32>, tensor<1x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<9x1x2xf32>, %w: tensor<2x2xf32>, %h: tensor<1x2xf32>) {
  // expected-error @+1 {{does not know the activation 'Gelu'}}
  %0:2 = tin.recurrent <rnn> %x, %w, %w, %h {activations = ["Gelu"]}
      : (tensor<9x1x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<1x2xf32>) -> (tensor<9x1x2xf32>, tensor<1x2xf32>)
  return
}

// -----

func.func @softcap_without_causal(%x: tensor<2x8xf32>) {
  // expected-error @below {{expects softcap only with causal, and above zero}}
  %0 = tin.attention %x, %x, %x {scale = 1.0 : f32, softcap = 30.0 : f32}
      : (tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @hardly_hidden(%x: tensor<2x8xf32>) {
  // expected-error @below {{expects hidden_mask only with causal, and far below zero}}
  %0 = tin.attention %x, %x, %x {scale = 1.0 : f32, causal, hidden_mask = -10.0 : f32}
      : (tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}
