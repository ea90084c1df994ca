// RUN: convert-opt %s --emit=onnx-text --opset=24 | FileCheck %s
// RUN: convert-opt %s --emit=onnx-text --opset=17 | FileCheck %s --check-prefix=OLD

// Each is its operator where the opset has that, and else its decomposition.
func.func @main(%x: tensor<1x4x2x8xf32>, %k: tensor<1x2x2x8xf32>, %p: tensor<4xf32>, %at: tensor<1xi64>,
                %w: tensor<4x1x1x1xf32>)
    -> (tensor<1x4x2x8xf32>, tensor<1x2x2x8xf32>, tensor<1x1x4x16xf32>) {
  // CHECK: = GroupNormalization <{{.*}} num_groups: int = 2>
  // OLD: = LayerNormalization
  %0 = tin.group_norm %x, %p, %p {groups = 2, epsilon = 1.0e-5 : f32}
      : (tensor<1x4x2x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x2x8xf32>
  // CHECK-NEXT: = Attention <{{.*}} is_causal: int = 1>
  // OLD: = Softmax
  %1 = tin.attention %0, %k, %k {scale = 1.0 : f32, causal}
      : (tensor<1x4x2x8xf32>, tensor<1x2x2x8xf32>, tensor<1x2x2x8xf32>) -> tensor<1x4x2x8xf32>
  // CHECK-NEXT: = TensorScatter <axis: int = 2, mode: string = "circular">
  // OLD: = ScatterND
  %2 = tin.cache_update %k, %k, %at {axis = 2, circular}
      : (tensor<1x2x2x8xf32>, tensor<1x2x2x8xf32>, tensor<1xi64>) -> tensor<1x2x2x8xf32>
  // CHECK-NEXT: = ConvTranspose <{{.*}} output_padding: ints = [1, 1]
  %3 = tin.conv_transpose %x, %w strides [2, 2] dilations [1, 1] pads <0, 0> <-1, -1> groups 1
      : (tensor<1x4x2x8xf32>, tensor<4x1x1x1xf32>) -> tensor<1x1x4x16xf32>
  return %1, %2, %3 : tensor<1x4x2x8xf32>, tensor<1x2x2x8xf32>, tensor<1x1x4x16xf32>
}
