// RUN: convert-opt %s --recognize-decoders | FileCheck %s

!q = tensor<2x4x?x8xf32, #tin.dims<2, 4, m, 8>>
!k = tensor<2x4x?x8xf32, #tin.dims<2, 4, m + p, 8>>
!positions = tensor<?x?xi64, #tin.dims<m, m + p>>
!flags = tensor<?x?xi1, #tin.dims<m, m + p>>
!matrix = tensor<?x?xf32, #tin.dims<m, m + p>>
!scores = tensor<2x4x?x?xf32, #tin.dims<2, 4, m, m + p>>
!row = tensor<?xf32, #tin.dims<m + p>>

// What is left of the mask is one row. If that masks all, the hidden keys count too.
// CHECK-LABEL: @causal_and_padded
// CHECK-NOT: tin.less
// CHECK: tin.attention %arg0, %arg1, %arg1, %{{.*}} {causal, hidden_mask = -3.40282347E+38 : f32, offset = #tin.dims<p>,
func.func @causal_and_padded(%q: !q, %k: !k, %padding: !row) -> !q {
  %i = tin.iota axis 0 : !positions
  %j = tin.iota axis 1 : !positions
  %p = tin.extents <p> : tensor<i64>
  %past = tin.broadcast %p : tensor<i64> -> !positions
  %own = tin.add %i, %past : !positions
  %future = tin.less %own, %j : (!positions, !positions) -> !flags
  %lowest = tin.constant dense<-3.40282347E+38> : tensor<f32>
  %hidden = tin.broadcast %lowest : tensor<f32> -> !matrix
  %seen = tin.broadcast %padding : !row -> !matrix
  %matrix = tin.select %future, %hidden, %seen : (!flags, !matrix, !matrix) -> !matrix
  %mask = tin.broadcast %matrix : !matrix -> !scores
  %0 = tin.attention %q, %k, %k, %mask {scale = 1.0 : f32} : (!q, !k, !k, !scores) -> !q
  return %0 : !q
}

!x = tensor<4x8xf32>

// CHECK-LABEL: @constant_window
// CHECK-NEXT: tin.attention %arg0, %arg0, %arg0 {causal, scale = 1.000000e+00 : f32, window = 2 : i64}
func.func @constant_window(%x: !x) -> !x {
  %mask = tin.constant dense<[[0.0, -1.0e9, -1.0e9, -1.0e9], [0.0, 0.0, -1.0e9, -1.0e9],
                              [-1.0e9, 0.0, 0.0, -1.0e9], [-1.0e9, -1.0e9, 0.0, 0.0]]> : tensor<4x4xf32>
  %0 = tin.attention %x, %x, %x, %mask {scale = 1.0 : f32} : (!x, !x, !x, tensor<4x4xf32>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @one_key_of_the_future
// CHECK-NOT: causal
// CHECK: return
func.func @one_key_of_the_future(%x: !x) -> !x {
  %mask = tin.constant dense<[[0.0, -1.0e9, -1.0e9, -1.0e9], [0.0, 0.0, 0.0, -1.0e9],
                              [0.0, 0.0, 0.0, -1.0e9], [0.0, 0.0, 0.0, 0.0]]> : tensor<4x4xf32>
  %0 = tin.attention %x, %x, %x, %mask {scale = 1.0 : f32} : (!x, !x, !x, tensor<4x4xf32>) -> !x
  return %0 : !x
}

!heads = tensor<6x4x8xf32>

// CHECK-LABEL: @runs_of_heads
// CHECK: tin.attention {{.*}} (tensor<6x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>)
func.func @runs_of_heads(%q: !heads, %k: tensor<2x1x4x8xf32>) -> !heads {
  %0 = tin.broadcast %k : tensor<2x1x4x8xf32> -> tensor<2x3x4x8xf32>
  %1 = tin.reshape %0 : tensor<2x3x4x8xf32> -> !heads
  %2 = tin.attention %q, %1, %1 {scale = 1.0 : f32} : (!heads, !heads, !heads) -> !heads
  return %2 : !heads
}

// CHECK-LABEL: @heads_in_turn
// CHECK: tin.attention {{.*}} (tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32>)
func.func @heads_in_turn(%q: !heads, %k: tensor<1x2x4x8xf32>) -> !heads {
  %0 = tin.broadcast %k : tensor<1x2x4x8xf32> -> tensor<3x2x4x8xf32>
  %1 = tin.reshape %0 : tensor<3x2x4x8xf32> -> !heads
  %2 = tin.attention %q, %1, %1 {scale = 1.0 : f32} : (!heads, !heads, !heads) -> !heads
  return %2 : !heads
}
