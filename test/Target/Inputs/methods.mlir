// A graph for each method that select-lowering can choose.

func.func @generic(%x: tensor<8x100xf32>) -> tensor<8x100xf32> {
  %0 = tin.exp %x : tensor<8x100xf32>
  return %0 : tensor<8x100xf32>
}

func.func @interleave(%x: tensor<3x100xf32>) -> tensor<100x3xf32> {
  %0 = tin.transpose %x [1, 0] : tensor<3x100xf32> -> tensor<100x3xf32>
  return %0 : tensor<100x3xf32>
}

func.func @gemm(%x: tensor<48x64xf32>) -> tensor<48x64xf32> {
  %w = tin.constant dense<0.5> : tensor<64x64xf32>
  %0 = tin.matmul %x, %w : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}

func.func @gemm_of_two_inputs(%x: tensor<48x64xf32>, %w: tensor<64x64xf32>) -> tensor<48x64xf32> {
  %0 = tin.matmul %x, %w : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}

func.func @gemm_with_a_long_sum(%x: tensor<48x8000xf32>) -> tensor<48x64xf32> {
  %w = tin.constant dense<0.5> : tensor<8000x64xf32>
  %0 = tin.matmul %x, %w : (tensor<48x8000xf32>, tensor<8000x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}

func.func @gemv(%x: tensor<1x64xf32>, %w: tensor<64x64xf32>) -> tensor<1x64xf32> {
  %0 = tin.matmul %x, %w : (tensor<1x64xf32>, tensor<64x64xf32>) -> tensor<1x64xf32>
  return %0 : tensor<1x64xf32>
}

func.func @winograd(%x: tensor<1x28x28x32xf32>) -> tensor<1x28x28x32xf32> {
  %w = tin.constant dense<0.5> : tensor<32x32x3x3xf32>
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 1 {channels_last}
      : (tensor<1x28x28x32xf32>, tensor<32x32x3x3xf32>) -> tensor<1x28x28x32xf32>
  return %0 : tensor<1x28x28x32xf32>
}

func.func @depthwise(%x: tensor<1x28x28x32xf32>) -> tensor<1x28x28x32xf32> {
  %w = tin.constant dense<0.5> : tensor<32x1x3x3xf32>
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <1, 1> <1, 1> groups 32 {channels_last}
      : (tensor<1x28x28x32xf32>, tensor<32x1x3x3xf32>) -> tensor<1x28x28x32xf32>
  return %0 : tensor<1x28x28x32xf32>
}

func.func @pool(%x: tensor<1x28x28x32xf32>) -> tensor<1x14x14x32xf32> {
  %0 = tin.pool <max> %x kernel [2, 2] strides [2, 2] dilations [1, 1] pads <0, 0> <0, 0> {channels_last}
      : tensor<1x28x28x32xf32> -> tensor<1x14x14x32xf32>
  return %0 : tensor<1x14x14x32xf32>
}

func.func @attention(%q: tensor<2x50x64xf32>) -> tensor<2x50x64xf32> {
  %0 = tin.attention %q, %q, %q {scale = 0.125 : f32}
      : (tensor<2x50x64xf32>, tensor<2x50x64xf32>, tensor<2x50x64xf32>) -> tensor<2x50x64xf32>
  return %0 : tensor<2x50x64xf32>
}

func.func @reduction(%x: tensor<8x10x100xf32>) -> tensor<8x1x1xf32> {
  %0 = tin.reduce <sum> %x axes [1, 2] : tensor<8x10x100xf32> -> tensor<8x1x1xf32>
  return %0 : tensor<8x1x1xf32>
}

func.func @normalization(%x: tensor<8x100xf32>) -> tensor<8x100xf32> {
  %0 = tin.softmax %x axis 1 : tensor<8x100xf32>
  return %0 : tensor<8x100xf32>
}

func.func @scan(%x: tensor<8x100xf32>) -> tensor<8x100xf32> {
  %0 = tin.scan <sum> %x axis 0 : tensor<8x100xf32>
  return %0 : tensor<8x100xf32>
}

func.func @sort(%x: tensor<8x100xf32>) -> tensor<8x100xi64> {
  %0 = tin.arg_sort %x : tensor<8x100xf32> -> tensor<8x100xi64>
  return %0 : tensor<8x100xi64>
}

func.func @scatter(%x: tensor<9x4xf32>, %i: tensor<2xi64>, %u: tensor<2x4xf32>) -> tensor<9x4xf32> {
  %0 = tin.scatter %x, %i, %u : (tensor<9x4xf32>, tensor<2xi64>, tensor<2x4xf32>) -> tensor<9x4xf32>
  return %0 : tensor<9x4xf32>
}
