// RUN: convert-opt %s | convert-opt | FileCheck %s
// RUN: convert-opt %s --mlir-print-op-generic | convert-opt | FileCheck %s

!x = tensor<2x3xf32>
!n = tensor<?xi64, #tin.dims<n>>

// CHECK-LABEL: @dimensions
func.func @dimensions(%x: !n) -> tensor<5xi64> {
  // CHECK-NEXT: tin.extents <m*n + 2*n - 1, n + 1, floordiv(n + 1, 2), min(4, n), "two words">
  %0 = tin.extents <n - 1 + n*m + n, floordiv(2*n + 3, 2), floordiv(1 + n, 2), min(n, 4, n + 1), "two words"> : tensor<5xi64>
  // CHECK-NEXT: tin.iota axis 0 : tensor<?xi64, #tin.dims<n>>
  %1 = tin.iota axis 0 : !n
  // CHECK-NEXT: tin.require <broadcasts_to> <n, 4> "{0} is not {1}"
  tin.require <broadcasts_to> <n, 4> "{0} is not {1}"
  return %0 : tensor<5xi64>
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: !x) {
  // CHECK-NEXT: tin.gelu %arg0 {tanh} : tensor<2x3xf32>
  %0 = tin.gelu %x {tanh} : !x
  // CHECK-NEXT: tin.less %arg0, %0 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  %1 = tin.less %x, %0 : (!x, !x) -> tensor<2x3xi1>
  // CHECK-NEXT: tin.select %1, %arg0, %0
  %2 = tin.select %1, %x, %0 : (tensor<2x3xi1>, !x, !x) -> !x
  // CHECK-NEXT: tin.cast %2 : (tensor<2x3xf32>) -> tensor<2x3xui8>
  %3 = tin.cast %2 : (!x) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @movement
func.func @movement(%x: !x, %fill: tensor<f32>, %i: !n) {
  // CHECK-NEXT: tin.transpose %arg0 [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %0 = tin.transpose %x [1, 0] : !x -> tensor<3x2xf32>
  // CHECK-NEXT: tin.slice %arg0 from <0, 2> by [1, -2]
  %1 = tin.slice %x from <0, 2> by [1, -2] : !x -> tensor<2x2xf32>
  // CHECK-NEXT: tin.concat %arg0, %1 axis 1
  %2 = tin.concat %x, %1 axis 1 : (!x, tensor<2x2xf32>) -> tensor<2x5xf32>
  // CHECK-NEXT: tin.pad <reflect> %arg0, %arg1 low <0, 1>
  %3 = tin.pad <reflect> %x, %fill low <0, 1> : (!x, tensor<f32>) -> tensor<2x5xf32>
  // CHECK-NEXT: tin.gather %arg0, %arg2 axis 0 {{.*}} -> tensor<?x3xf32, #tin.dims<n, 3>>
  %4 = tin.gather %x, %i axis 0 : (!x, !n) -> tensor<?x3xf32, #tin.dims<n, 3>>
  // CHECK-NEXT: tin.tile %arg0 repeats <2>
  %5 = tin.tile %x repeats <2> : !x -> tensor<2x6xf32>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: tensor<1x8x2xf32>, %w: tensor<4x1x3xf32>, %b: tensor<4xf32>) {
  // CHECK-NEXT: tin.conv %arg0, %arg1, %arg2 strides [2] dilations [1] pads <1> <0> groups 2 {channels_last}
  %0 = tin.conv %x, %w, %b strides [2] dilations [1] pads <1> <0> groups 2 {channels_last}
      : (tensor<1x8x2xf32>, tensor<4x1x3xf32>, tensor<4xf32>) -> tensor<1x4x4xf32>
  // CHECK-NEXT: tin.pool <mean> %0 kernel [2] strides [2] dilations [1] pads <0> <0> {count_padding}
  %1 = tin.pool <mean> %0 kernel [2] strides [2] dilations [1] pads <0> <0> {count_padding}
      : tensor<1x4x4xf32> -> tensor<1x4x2xf32>
  // CHECK-NEXT: tin.reduce <product> %1 axes [1, 2]
  %2 = tin.reduce <product> %1 axes [1, 2] : tensor<1x4x2xf32> -> tensor<1x1x1xf32>
  // CHECK-NEXT: tin.arg_reduce <min> %arg2 axis 0 {last}
  %3 = tin.arg_reduce <min> %b axis 0 {last} : tensor<4xf32> -> tensor<1xi64>
  // CHECK-NEXT: tin.scan <sum> %arg2 axis 0 {exclusive, reverse}
  %4 = tin.scan <sum> %b axis 0 {exclusive, reverse} : tensor<4xf32>
  return
}

// CHECK-LABEL: @kernel
// CHECK-NEXT: tin.kernel "cpu" (%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32> {
// CHECK: tin.yield
func.func @kernel(%x: !x) {
  %0 = tin.kernel "cpu" (%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = tin.softmax %y axis 1 : !x
    tin.yield %1 : !x
  }
  return
}
