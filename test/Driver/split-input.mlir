// RUN: convert-opt %s --split-input-file --verify-diagnostics --cse | FileCheck %s

// CHECK-LABEL: @passes_run_on_each_part
// CHECK: %[[R:.*]] = tin.relu
// CHECK-NEXT: tin.add %[[R]], %[[R]]
func.func @passes_run_on_each_part(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tin.relu %x : tensor<2xf32>
  %1 = tin.relu %x : tensor<2xf32>
  %2 = tin.add %0, %1 : tensor<2xf32>
  return %2 : tensor<2xf32>
}

// -----

func.func @elided_weight() -> tensor<100xf32> {
  // expected-error @+1 {{the text lacks this weight}}
  %0 = tin.constant dense_resource<w0> : tensor<100xf32>
  return %0 : tensor<100xf32>
}
