// Attention for a few queries has a method of its own.
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=select-lowering -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: convert-opt %s --cpu=x86-64-v4 --stop-after=select-lowering | FileCheck %s --check-prefix=AVX512
// RUN: convert-opt %s --cpu=x86-64-v3 --emit=code | FileCheck %s --check-prefix=THREADS
// RUN: convert-opt %s --triple=thumbv7em-none-eabihf --stop-after=generate-kernels | FileCheck %s --check-prefix=ALONE
// DEFINE: %{resume} = not convert-opt --cpu=x86-64-v3 --resume-after=select-lowering --emit=code 2>&1 | FileCheck %s

!k = tensor<2x?x64xf32, #tin.dims<2, n, 64>>
!q = tensor<14x?x64xf32, #tin.dims<14, m, 64>>

// A group's 7 heads go in equal tiles.
// CHECK-LABEL: @any_queries
// CHECK: method = attention,{{.*}} versions = [#tin.version<size = <m>, at_most = 8, lowering = <method = decode_attention, instruction = "fma", tile = [3, 24], block = 64>>]
// AVX512: lowering = <method = decode_attention, instruction = "fma", tile = [4, 64], block = 64>
func.func @any_queries(%q: !q, %k: !k) -> !q {
  %0 = tin.attention %q, %k, %k {scale = 0.125 : f32, causal, offset = #tin.dims<n - m>} : (!q, !k, !k) -> !q
  return %0 : !q
}

// CHECK-LABEL: @one_query
// CHECK: lowering = #tin.lowering<method = decode_attention, instruction = "fma", tile = [1, 32], block = 64>}
func.func @one_query(%q: tensor<2x1x64xf32>, %k: !k) -> tensor<2x1x64xf32> {
  %0 = tin.attention %q, %k, %k {scale = 0.125 : f32} : (tensor<2x1x64xf32>, !k, !k) -> tensor<2x1x64xf32>
  return %0 : tensor<2x1x64xf32>
}

// Its vectors would go across these keys' rows.
// CHECK-LABEL: @transposed_keys
// CHECK-NOT: decode_attention
func.func @transposed_keys(%q: tensor<1x64xf32>, %t: tensor<64x99xf32>) -> tensor<1x64xf32> {
  %k = tin.transpose %t [1, 0] : tensor<64x99xf32> -> tensor<99x64xf32>
  %0 = tin.attention %q, %k, %k {scale = 0.125 : f32}
      : (tensor<1x64xf32>, tensor<99x64xf32>, tensor<99x64xf32>) -> tensor<1x64xf32>
  return %0 : tensor<1x64xf32>
}

// THREADS: llvm.cmpxchg
// THREADS: llvm.atomicrmw add
// ALONE-NOT: llvm.atomicrmw

// RUN: sed -E 's/tile = \[3, 24\]/tile = [5, 24]/' %t.mlir | %{resume} --check-prefix=REGISTERS
// REGISTERS: cannot take #tin.lowering<{{.*}}>: the tile needs more than the 16 vector registers

// RUN: sed -E 's/tile = \[3, 24\]/tile = [3]/' %t.mlir | %{resume} --check-prefix=TILE
// TILE: cannot take #tin.lowering<{{.*}}>: its tile must be [queries, columns]

// RUN: sed -E 's/block = 64/block = 60/' %t.mlir | %{resume} --check-prefix=BLOCK
// BLOCK: cannot take #tin.lowering<{{.*}}>: the block must be a multiple of 8
