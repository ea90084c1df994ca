// The instructions and tiles of tin.block_matmul.
// DEFINE: %{select} = convert-opt %s --resume-after=layout --stop-after=select-lowering
// DEFINE: %{assemble} = convert-opt %s --resume-after=layout --emit=assembly

// RUN: %{select} --cpu=x86-64-v3 | FileCheck %s --check-prefix=V3
// RUN: %{assemble} --cpu=x86-64-v3 | FileCheck %s --check-prefix=V3-ASM
// V3: <method = block_gemm, instruction = "pmaddubsw", tile = [2, 16], block = 132, prefetch_weights = true>
// V3-SAME: at_most = 1, lowering = <method = block_gemm, instruction = "pmaddubsw", tile = [1, 16], block = 1,
// With 8 bits its sums would saturate.
// V3: <method = block_gemm, instruction = "pmaddwd",
// V3-ASM: vpmaddubsw{{.*}}%ymm

// RUN: %{select} --cpu=cascadelake | FileCheck %s --check-prefix=VNNI
// VNNI-COUNT-2: lowering = #tin.lowering<method = block_gemm, instruction = "vpdpbusd", tile = [6, 32],

// RUN: %{select} --triple=aarch64-linux-gnu --cpu=cortex-a76 | FileCheck %s --check-prefix=A76
// RUN: %{assemble} --triple=aarch64-linux-gnu --cpu=cortex-a76 | FileCheck %s --check-prefix=A76-ASM
// A76: <method = block_gemm, instruction = "sdot", tile = [4, 8],
// A76-ASM: sdot {{.*}}.4b[3]

// RUN: %{select} --triple=aarch64-linux-gnu --cpu=neoverse-n2 | FileCheck %s --check-prefix=N2
// N2: <method = block_gemm, instruction = "smmla", {{.*}} at_most = 1, lowering = <method = block_gemm, instruction = "sdot",

// RUN: %{select} --cpu=x86-64-v3 | sed 's/"pmaddwd"/"pmaddubsw"/' | not convert-opt --resume-after=select-lowering 2>&1 | FileCheck %s --check-prefix=WRONG
// WRONG: the instructions for these operands are: pmaddwd, mul.i16

!rows = tensor<?x64xf32, #tin.dims<n, 64>>

func.func @four_bits(%x: !rows) -> !rows {
  %w = tin.constant dense<33> : tensor<4x2x4x16x4xui8>
  %s = tin.constant dense<0.5> : tensor<4x2x16xbf16>
  %0 = tin.block_matmul %x, %w, %s {bits = 4, columns = 64, blocks_per_scale = 1}
      : (!rows, tensor<4x2x4x16x4xui8>, tensor<4x2x16xbf16>) -> !rows
  return %0 : !rows
}

func.func @eight_bits(%x: !rows) -> !rows {
  %w = tin.constant dense<33> : tensor<4x2x8x16x4xui8>
  %s = tin.constant dense<0.5> : tensor<4x1x16xf32>
  %0 = tin.block_matmul %x, %w, %s {bits = 8, columns = 64, blocks_per_scale = 2}
      : (!rows, tensor<4x2x8x16x4xui8>, tensor<4x1x16xf32>) -> !rows
  return %0 : !rows
}
