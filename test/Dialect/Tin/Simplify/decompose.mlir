// RUN: convert-opt %s --decompose | FileCheck %s
// RUN: convert-opt %s --decompose=keep=softmax,tile | FileCheck %s --check-prefix=KEEP
// RUN: not convert-opt %s --decompose=keep=relu 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: cannot keep 'relu'; the composites are: attention, batch_norm, block_matmul,

// CHECK-LABEL: @softmax
// CHECK: tin.reduce <max> %arg0 axes [0]
// CHECK: tin.sub %arg0
// CHECK: %[[E:.*]] = tin.exp
// CHECK: tin.reduce <sum> %[[E]] axes [0]
// CHECK: tin.div %[[E]]
// KEEP-LABEL: @softmax
// KEEP-NEXT: tin.softmax
func.func @softmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tin.softmax %x axis 0 : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @half_log_softmax
// CHECK-NEXT: tin.cast %arg0 : (tensor<3xf16>) -> tensor<3xf32>
// CHECK: %[[D:.*]] = tin.sub
// CHECK: tin.log
// CHECK: %[[R:.*]] = tin.sub %[[D]]
// CHECK-NEXT: tin.cast %[[R]] : (tensor<3xf32>) -> tensor<3xf16>
func.func @half_log_softmax(%x: tensor<3xf16>) -> tensor<3xf16> {
  %0 = tin.softmax %x axis 0 {log} : tensor<3xf16>
  return %0 : tensor<3xf16>
}

// CHECK-LABEL: @layer_norm
// CHECK: tin.reduce <mean> %arg0 axes [1, 2]
// CHECK: %[[D:.*]] = tin.sub %arg0
// CHECK: tin.mul %[[D]], %[[D]]
// CHECK: tin.sqrt
// CHECK: tin.reciprocal {{.*}} : tensor<2x1x1xf32>
// CHECK: tin.broadcast %arg1
// CHECK: tin.broadcast %arg2
func.func @layer_norm(%x: tensor<2x3x4xf32>, %g: tensor<3x4xf32>, %b: tensor<3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = tin.layer_norm %x, %g, %b {axis = 1, epsilon = 1.0e-5 : f32}
      : (tensor<2x3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @batch_norm
// CHECK-DAG: tin.constant dense<{{\[\[}}5.000000e-01], [1.000000e+00]]>
// CHECK-DAG: tin.constant dense<{{\[\[}}5.000000e-01], [0.000000e+00]]>
// CHECK-NOT: tin.sub
// CHECK: tin.mul %arg0
// CHECK: tin.add
func.func @batch_norm(%x: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %c = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %v = tin.constant dense<3.0> : tensor<2xf32>
  %0 = tin.batch_norm %x, %c, %c, %c, %v {axis = 1, epsilon = 1.0 : f32}
      : (tensor<1x2x3xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x3xf32>
  return %0 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @batch_norm_without_variance
// CHECK: %[[D:.*]] = tin.sub %arg0
// CHECK: tin.mul %[[D]]
func.func @batch_norm_without_variance(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %c = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %v = tin.constant dense<0.0> : tensor<2xf32>
  %0 = tin.batch_norm %x, %c, %c, %c, %v {axis = 1, epsilon = 0.0 : f32}
      : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @attention
// CHECK-NOT: tin.softmax
// CHECK: return
// KEEP-LABEL: @attention
// KEEP: %[[K:.*]] = tin.transpose %arg1 [0, 2, 1]
// KEEP: tin.matmul %arg0, %[[K]]
// KEEP: tin.mul
// KEEP: tin.add %{{.*}}, %arg2
// KEEP: %[[P:.*]] = tin.softmax %{{.*}} axis 2
// KEEP: %[[NAN:.*]] = tin.is_nan %[[P]]
// KEEP: %[[W:.*]] = tin.select %[[NAN]], %{{.*}}, %[[P]]
// KEEP: tin.matmul %[[W]], %arg1
func.func @attention(%q: tensor<2x3x4xf32>, %k: tensor<2x5x4xf32>, %mask: tensor<2x3x5xf32>) -> tensor<2x3x4xf32> {
  %0 = tin.attention %q, %k, %k, %mask {scale = 0.5 : f32, zero_nans}
      : (tensor<2x3x4xf32>, tensor<2x5x4xf32>, tensor<2x5x4xf32>, tensor<2x3x5xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @tile
// CHECK-NEXT: tin.reshape %arg0 : tensor<2x3xi8> -> tensor<1x2x1x3xi8>
// CHECK-NEXT: tin.broadcast {{.*}} -> tensor<4x2x2x3xi8>
// CHECK-NEXT: tin.reshape {{.*}} -> tensor<4x2x6xi8>
// KEEP-LABEL: @tile
// KEEP-NEXT: tin.tile
func.func @tile(%x: tensor<2x3xi8>) -> tensor<4x2x6xi8> {
  %0 = tin.tile %x repeats <4, 1, 2> : tensor<2x3xi8> -> tensor<4x2x6xi8>
  return %0 : tensor<4x2x6xi8>
}

// CHECK-LABEL: @reorgs
// CHECK: tin.transpose %{{.*}} [0, 3, 5, 1, 2, 4] : tensor<1x3x4x2x5x2xf32>
// CHECK: tin.transpose %{{.*}} [0, 1, 4, 2, 5, 3] : tensor<1x3x2x2x4x5xf32>
func.func @reorgs(%x: tensor<1x3x8x10xf32>) -> tensor<1x3x8x10xf32> {
  %0 = tin.space_to_depth %x block 2 <block_major> : tensor<1x3x8x10xf32> -> tensor<1x12x4x5xf32>
  %1 = tin.depth_to_space %0 block 2 <channel_major> : tensor<1x12x4x5xf32> -> tensor<1x3x8x10xf32>
  return %1 : tensor<1x3x8x10xf32>
}
