// RUN: convert-opt %s --split-input-file --fuse --plan-memory | FileCheck %s

// CHECK-LABEL: @dead_tensors_give_up_their_bytes
// CHECK-SAME: #tin.memory_plan<arenas = <2048>, peak_live_bytes = 2048>
// CHECK: #tin.buffer<arena 0, offset = <0>>
// CHECK: #tin.buffer<arena 0, offset = <1024>>
// CHECK: #tin.buffer<arena 0, offset = <0>>
// CHECK: #tin.buffer<output 0, offset = <0>>
func.func @dead_tensors_give_up_their_bytes(%x: tensor<256xf32>) -> tensor<256xf32> {
  %0 = tin.softmax %x axis 0 : tensor<256xf32>
  %1 = tin.softmax %0 axis 0 : tensor<256xf32>
  %2 = tin.softmax %1 axis 0 : tensor<256xf32>
  %3 = tin.softmax %2 axis 0 : tensor<256xf32>
  return %3 : tensor<256xf32>
}

// -----

!rows = tensor<?x16xf32, #tin.dims<n, 16>>

// CHECK-LABEL: @offsets_follow_the_sizes
// CHECK-SAME: arenas = <128*n>
// CHECK: #tin.buffer<arena 0, offset = <64*n>>
func.func @offsets_follow_the_sizes(%x: !rows) -> !rows {
  %0 = tin.softmax %x axis 1 : !rows
  %1 = tin.softmax %0 axis 1 : !rows
  %2 = tin.softmax %1 axis 1 : !rows
  return %2 : !rows
}

// -----

// CHECK-LABEL: @parts_of_a_concat_have_its_strides
// CHECK-SAME: arenas = <0>
// CHECK: #tin.buffer<output 0, offset = <0>, strides = <6, 1>>
// CHECK: #tin.buffer<output 0, offset = <12>, strides = <6, 1>>
func.func @parts_of_a_concat_have_its_strides(%x: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %0 = tin.exp %x : tensor<2x3xf32>
  %1 = tin.relu %x : tensor<2x3xf32>
  %2 = tin.concat %0, %1 axis 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  return %2 : tensor<2x6xf32>
}
