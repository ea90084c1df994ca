// RUN: convert-opt %s --cpu=x86-64-v3 --triple=x86_64-linux-gnu --stop-after=select-lowering | FileCheck %s

// CHECK-LABEL: @main(
// CHECK: method = top_k, tile = [16]
// CHECK: count = #tin.dims<50>
// CHECK: method = sort
// CHECK: count = #tin.dims<600>
func.func @main(%x: tensor<1000xf32>) -> (tensor<50xi64>, tensor<600xi64>) {
  %0 = tin.arg_sort %x {count = #tin.dims<50>} : tensor<1000xf32> -> tensor<50xi64>
  %1 = tin.arg_sort %x {count = #tin.dims<600>} : tensor<1000xf32> -> tensor<600xi64>
  return %0, %1 : tensor<50xi64>, tensor<600xi64>
}
