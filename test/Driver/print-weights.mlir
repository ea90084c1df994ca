// RUN: convert-opt %s | FileCheck %s --check-prefix=BRIEF --implicit-check-not=0x --implicit-check-not='loc('
// RUN: convert-opt %s -o %t.mlir
// RUN: convert-opt %t.mlir --resumable | FileCheck %s --check-prefix=WHOLE

// BRIEF: dense_resource<w>
// WHOLE: loc("weight")
// WHOLE: w: "0x040000000000803F00000040"
func.func @main() -> tensor<2xf32> {
  %0 = tin.constant dense_resource<w> : tensor<2xf32> loc("weight")
  return %0 : tensor<2xf32>
}

{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}
