// A lowering that is edited by hand is obeyed.
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=select-lowering -o %t.mlir
// RUN: FileCheck %s --check-prefix=SELECTED < %t.mlir
// RUN: sed -E 's/tile = \[4, 24\], block = 24/tile = [3, 16], block = 12/' %t.mlir > %t.edited.mlir
// RUN: convert-opt %t.edited.mlir --resume-after=select-lowering --stop-after=generate-kernels | FileCheck %s
// RUN: convert-opt %t.edited.mlir --resume-after=select-lowering --stop-after=lower | FileCheck %s --check-prefix=LLVM --implicit-check-not=scf.
// RUN: convert-opt %t.edited.mlir --resume-after=select-lowering --emit=assembly | FileCheck %s --check-prefix=ASM

// Under other options, the lowerings are selected again.
// RUN: convert-opt %t.edited.mlir --resume-after=select-lowering --cpu=x86-64-v4 --stop-after=plan-memory 2>&1 | FileCheck %s --check-prefix=AGAIN

// SELECTED: #tin.lowering<method = gemm, instruction = "fma", tile = [4, 24], block = 24, packing = f32>

// Three rows of two vectors, and panels of 16 columns.
// CHECK: #tin.launch<@kernel0, {{.*}} panel = 16, lanes = 8>
// CHECK: module @kernel0
// CHECK: %{{.*}}:6 = scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>)

// LLVM: module @kernel0
// LLVM: llvm.intr.fmuladd

// The loop has four steps of six multiply-adds.
// ASM-COUNT-24: vfmadd{{.*}}%ymm
// ASM-NOT: vfmadd

// AGAIN-DAG: warning: {{.*}}--cpu has changed
// AGAIN-DAG: tile = [6, 64]
func.func @main(%x: tensor<48x64xf32>) -> tensor<48x64xf32> {
  %w = tin.constant dense<0.5> : tensor<64x64xf32>
  %0 = tin.matmul %x, %w : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}
