// The host computes what it needs from the inputs itself, before any shader is queued.
// RUN: convert-opt %s --target=vulkan --portable=false --resume-after=layout --stop-after=fuse | FileCheck %s

// CHECK-LABEL: @decoder
// CHECK-NEXT: tin.kernel "cpu"
// CHECK: tin.cast
// CHECK: tin.kernel "vulkan"
// CHECK: tin.neg
// CHECK: tin.cache_update
!cache = tensor<1x2x64x8xf32>
!rows = tensor<1x2x1x8xf32>
func.func @decoder(%cache: !cache {tin.state = 0}, %x: !rows, %at: tensor<1xi32>) -> !cache {
  %0 = tin.neg %x : !rows
  %1 = tin.cast %at : (tensor<1xi32>) -> tensor<1xi64>
  %2 = tin.cache_update %cache, %0, %1 {axis = 2} : (!cache, !rows, tensor<1xi64>) -> !cache
  return %2 : !cache
}

// A position that comes from floats is left to the device.
// CHECK-LABEL: @found
// CHECK-NOT: tin.kernel "cpu"
func.func @found(%cache: !cache {tin.state = 0}, %x: !rows, %at: tensor<1xf32>) -> !cache {
  %0 = tin.neg %x : !rows
  %1 = tin.cast %at : (tensor<1xf32>) -> tensor<1xi64>
  %2 = tin.cache_update %cache, %0, %1 {axis = 2} : (!cache, !rows, tensor<1xi64>) -> !cache
  return %2 : !cache
}
