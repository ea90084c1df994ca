// RUN: convert-opt %s --expand-composites | FileCheck %s
// RUN: convert-opt %s --expand-composites="keep=attention,resize,recurrent plain-attention=false" \
// RUN:   | convert-opt - | FileCheck %s --check-prefix=KEEP
// RUN: convert-opt %s --channels-last | FileCheck %s --check-prefix=LAST

// Each phase of the stride is a channel, and the scale before the layer folds into the weights.
// CHECK-LABEL: @conv_transpose
// CHECK-NOT: tin.mul
// CHECK: tin.conv %arg0, %{{.*}} : (tensor<1x1x8xf32>, tensor<4x1x1xf32>) -> tensor<1x4x8xf32>
// CHECK: tin.transpose
// LAST: tin.conv_transpose {{.*}} {channels_last} {{.*}} -> tensor<1x16x2xf32>
func.func @conv_transpose(%x: tensor<1x1x8xf32>) -> tensor<1x2x16xf32> {
  %w = tin.constant dense<[[[0.1, 0.2], [0.3, 0.4]]]> : tensor<1x2x2xf32>
  %s = tin.constant dense<3.0> : tensor<1x1x8xf32>
  %0 = tin.mul %x, %s : tensor<1x1x8xf32>
  %1 = tin.conv_transpose %0, %w strides [2] dilations [1] pads <0> <0> groups 1
      : (tensor<1x1x8xf32>, tensor<1x2x2xf32>) -> tensor<1x2x16xf32>
  return %1 : tensor<1x2x16xf32>
}

// Repeating each pixel needs no indices.
// CHECK-LABEL: @repeat
// CHECK-NOT: tin.gather
// CHECK: tin.broadcast {{.*}} -> tensor<1x3x4x2xf32>
// KEEP: tin.resize <nearest> %arg0 to <1, 3, 8> grid <asymmetric> rounding <floor> {scales =
func.func @repeat(%x: tensor<1x3x4xf32>) -> tensor<1x3x8xf32> {
  %0 = tin.resize <nearest> %x to <1, 3, 8> grid <asymmetric> rounding <floor>
      {scales = array<f32: 1.0, 1.0, 2.0>} : tensor<1x3x4xf32> -> tensor<1x3x8xf32>
  return %0 : tensor<1x3x8xf32>
}

// The indices and the weights are constants.
// CHECK-LABEL: @interpolate
// CHECK-NOT: tin.floor
// CHECK-COUNT-2: tin.gather %arg0
// CHECK-NOT: tin.gather
func.func @interpolate(%x: tensor<4xf32>) -> tensor<7xf32> {
  %0 = tin.resize <linear> %x to <7> grid <half_pixel> : tensor<4xf32> -> tensor<7xf32>
  return %0 : tensor<7xf32>
}

// Statistics are taken in 32 bits.
// CHECK-LABEL: @group_norm
// CHECK: tin.layer_norm {{.*}} {axis = 2 {{.*}} -> tensor<1x2x2x5xf32>
// CHECK: tin.mul
// CHECK: tin.add
// LAST: tin.group_norm {{.*}} {channels_last, {{.*}} -> tensor<1x5x4xf16>
func.func @group_norm(%x: tensor<1x4x5xf16>, %p: tensor<4xf16>) -> tensor<1x4x5xf16> {
  %0 = tin.group_norm %x, %p, %p {groups = 2, epsilon = 1.0e-5 : f32}
      : (tensor<1x4x5xf16>, tensor<4xf16>, tensor<4xf16>) -> tensor<1x4x5xf16>
  return %0 : tensor<1x4x5xf16>
}

// CHECK-LABEL: @rotary_embedding
// CHECK-DAG: %[[A:.*]] = tin.sub
// CHECK-DAG: %[[B:.*]] = tin.add
// CHECK-DAG: %[[REST:.*]] = tin.slice %arg0 from <0, 4>
// CHECK: tin.concat %[[A]], %[[B]], %[[REST]] axis 1
func.func @rotary_embedding(%x: tensor<5x6xf32>, %c: tensor<5x2xf32>, %s: tensor<5x2xf32>) -> tensor<5x6xf32> {
  %0 = tin.rotary_embedding %x, %c, %s : (tensor<5x6xf32>, tensor<5x2xf32>, tensor<5x2xf32>) -> tensor<5x6xf32>
  return %0 : tensor<5x6xf32>
}

// CHECK-LABEL: @cache_update
// CHECK: tin.concat %arg0, %arg1 axis 1
// CHECK: tin.scatter {{.*}} -> tensor<10x4xf32>
func.func @cache_update(%cache: tensor<2x5x4xf32>, %rows: tensor<2x1x4xf32>, %at: tensor<2xi64>)
    -> (tensor<2x6x4xf32>, tensor<2x5x4xf32>) {
  %0 = tin.cache_update %cache, %rows {axis = 1} : (tensor<2x5x4xf32>, tensor<2x1x4xf32>) -> tensor<2x6x4xf32>
  %1 = tin.cache_update %cache, %rows, %at {axis = 1}
      : (tensor<2x5x4xf32>, tensor<2x1x4xf32>, tensor<2xi64>) -> tensor<2x5x4xf32>
  return %0, %1 : tensor<2x6x4xf32>, tensor<2x5x4xf32>
}

// The mask is not repeated for the heads in memory.
// CHECK-LABEL: @attention
// CHECK-DAG: tin.broadcast {{.*}} -> tensor<1x2x2x3x8xf32>
// CHECK-DAG: tin.constant dense<{{.*}}0.000000e+00, 0.000000e+00, 0xFF800000], [0xFF800000, 0.000000e+00, 0.000000e+00]]]]> : tensor<1x1x2x3xf32>
// CHECK: tin.attention %arg0, %[[K:.*]], %[[K]], %{{.*}} {scale = 1.000000e+00 : f32}
// KEEP: tin.attention %arg0, %arg1, %arg1 {causal, offset = #tin.dims<1>, scale = 1.000000e+00 : f32, window = 2 : i64}
func.func @attention(%q: tensor<1x4x2x8xf32>, %k: tensor<1x2x3x8xf32>) -> tensor<1x4x2x8xf32> {
  %0 = tin.attention %q, %k, %k {scale = 1.0 : f32, causal, offset = #tin.dims<1>, window = 2}
      : (tensor<1x4x2x8xf32>, tensor<1x2x3x8xf32>, tensor<1x2x3x8xf32>) -> tensor<1x4x2x8xf32>
  return %0 : tensor<1x4x2x8xf32>
}

// The inputs are multiplied before the loop, which stacks nothing that is not used. Its index takes
// a name that no dimension has.
// CHECK-LABEL: @recurrent
// CHECK: tin.matmul %arg0
// CHECK: tin.loop @loop0 {{.*}} limit <rnn_0> carried 1 locals <rnn_1> {{.*}} -> tensor<1x2xf32>
// CHECK: func.func private @loop0
// CHECK: tin.matmul %arg0
// CHECK: tin.tanh
// KEEP: tin.recurrent <rnn> %arg0, %arg1, %arg1, %arg2 bias %arg3
func.func @recurrent(%x: tensor<?x1x2xf32, #tin.dims<rnn_0, 1, 2>>, %w: tensor<2x2xf32>, %h: tensor<1x2xf32>,
                     %b: tensor<2xf32>) -> tensor<1x2xf32> {
  %0:2 = tin.recurrent <rnn> %x, %w, %w, %h bias %b
      : (tensor<?x1x2xf32, #tin.dims<rnn_0, 1, 2>>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<1x2xf32>, tensor<2xf32>)
      -> (tensor<?x1x2xf32, #tin.dims<rnn_0, 1, 2>>, tensor<1x2xf32>)
  return %0#1 : tensor<1x2xf32>
}
