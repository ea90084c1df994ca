// Which GEMMs go to a matrix unit, what they become, and the variants that a unit brings.

// DEFINE: %{amx} = convert-opt %s --cpu=sapphirerapids
// DEFINE: %{sme} = convert-opt %s --triple=aarch64-linux-gnu --cpu=apple-m4
// DEFINE: %{select} = --stop-after=select-lowering

// AMX has no f32. A system may withhold it, so a variant without follows.
// RUN: %{amx} %{select} | FileCheck %s --check-prefix=AMX
// AMX-LABEL: func.func @floats(
// AMX-SAME: "amx-int8", "amx-tile"]
// AMX: method = gemm, instruction = "fma"
// AMX-LABEL: func.func @int8(
// AMX: method = matrix_gemm, instruction = "tdpbusd", tile = [32, 32], block = 160, packing = int8
// AMX-LABEL: func.func @shallow(
// AMX-NOT: matrix_gemm
// AMX-LABEL: func.func @one_row(
// AMX: method = gemm
// AMX-NOT: amx-
// AMX-NOT: matrix_gemm

// RUN: %{amx} --precision=bf16 %{select} | FileCheck %s --check-prefix=BF16
// BF16-LABEL: func.func @floats(
// BF16-SAME: "amx-bf16", "amx-int8", "amx-tile"]
// BF16: method = matrix_gemm, instruction = "tdpbf16ps", tile = [32, 32], block = 256, packing = bf16
// BF16-SAME: at_most = 1, lowering = <method = gemm, instruction = "vdpbf16ps", tile = [1, 32]

// RUN: %{amx} --precision=bf16 --emit=assembly | FileCheck %s --check-prefix=AMX-ASM
// AMX-ASM: ldtilecfg
// AMX-ASM-DAG: tdpbf16ps %tmm7, %tmm5, %tmm3
// AMX-ASM-DAG: tilerelease
// AMX-ASM: tdpbusd %tmm7, %tmm5, %tmm3

// RUN: %{sme} %{select} | FileCheck %s --check-prefix=SME
// SME-LABEL: func.func @floats(
// SME-SAME: "sme2"]
// SME: method = matrix_gemm, instruction = "fmopa", tile = [32, 32], block = 256, packing = f32
// SME-SAME: at_most = 1, lowering = <method = gemm, instruction = "fmla", tile = [1, 32]
// SME-LABEL: func.func @int8(
// SME: method = matrix_gemm, instruction = "usmopa"
// SME-LABEL: func.func @shallow(
// SME-NOT: matrix_gemm
// SME-LABEL: func.func @one_row(
// SME: method = gemm
// SME-NOT: sme2
// SME-NOT: matrix_gemm

// On the M4, SVE traps outside streaming mode, and NEON inside it.
// RUN: %{sme} --emit=assembly > %t.s
// RUN: sed '/smstart/,/smstop/d' %t.s | not grep -E '\b(z|p|pn)[0-9]+\b|cnt[bhwd]|addvl|__arm_'
// RUN: sed -n '/smstart/,/smstop/p' %t.s | FileCheck %s --check-prefix=SME-ASM --implicit-check-not='{{[ {][vqds][0-9]+}}'
// SME-ASM: fmopa za3.s, p0/m, p0/m, z1.s, z3.s
// SME-ASM: usmopa za3.s, p0/m, p0/m, z1.b, z3.b

// A later processor of the list takes the place of the variant without the unit. Where the system
// cannot be asked, the unit is used only on Apple's.
// RUN: convert-opt %s --cpu=sapphirerapids,x86-64-v3 %{select} | grep -c 'func @floats' | grep -x 2
// RUN: %{amx} --triple=x86_64-pc-windows-msvc %{select} | not grep -E 'amx-|matrix_gemm'
// RUN: convert-opt %s --triple=aarch64-none-elf --cpu=c1-ultra %{select} | not grep -E 'sme2|matrix_gemm'
// RUN: convert-opt %s --triple=arm64-apple-macos --cpu=apple-m4 --emit=assembly | grep -q fmopa

// RUN: %{amx} %{select} -o %t.mlir
// DEFINE: %{resume} = not convert-opt --cpu=sapphirerapids --resume-after=select-lowering --emit=code 2>&1 | FileCheck %s
// RUN: sed 's/"tdpbusd"/"tdpbf16ps"/' %t.mlir | %{resume} --check-prefix=INSTRUCTION
// INSTRUCTION: the matrix instructions for these operands are: tdpbusd
// RUN: sed 's/, "amx-tile"//' %t.mlir | %{resume} --check-prefix=FEATURE
// FEATURE: this variant for 'sapphirerapids' has no matrix instruction for these operands
// RUN: sed 's/tile = \[32, 32\]/tile = [32, 64]/' %t.mlir | %{resume} --check-prefix=TILE
// TILE: the tile must be [32, 32]
// RUN: sed 's/32\], block = 160/32], block = 48/' %t.mlir | %{resume} --check-prefix=BLOCK
// BLOCK: the block must be a multiple of the tile's 32 rows

func.func @floats(%x: tensor<?x256xf32, #tin.dims<n, 256>>) -> tensor<?x128xf32, #tin.dims<n, 128>> {
  %w = tin.constant dense<0.5> : tensor<256x128xf32>
  %0 = tin.matmul %x, %w : (tensor<?x256xf32, #tin.dims<n, 256>>, tensor<256x128xf32>) -> tensor<?x128xf32, #tin.dims<n, 128>>
  return %0 : tensor<?x128xf32, #tin.dims<n, 128>>
}

func.func @int8(%x: tensor<300x512xui8>) -> tensor<300x128xi32> {
  %w = tin.constant dense<100> : tensor<512x128xi32>
  %0 = tin.cast %x : (tensor<300x512xui8>) -> tensor<300x512xi32>
  %1 = tin.matmul %0, %w : (tensor<300x512xi32>, tensor<512x128xi32>) -> tensor<300x128xi32>
  return %1 : tensor<300x128xi32>
}

func.func @shallow(%x: tensor<300x16xui8>) -> tensor<300x128xi32> {
  %w = tin.constant dense<100> : tensor<16x128xi32>
  %0 = tin.cast %x : (tensor<300x16xui8>) -> tensor<300x16xi32>
  %1 = tin.matmul %0, %w : (tensor<300x16xi32>, tensor<16x128xi32>) -> tensor<300x128xi32>
  return %1 : tensor<300x128xi32>
}

func.func @one_row(%x: tensor<1x512xf32>) -> tensor<1x512xf32> {
  %w = tin.constant dense<0.5> : tensor<512x512xf32>
  %0 = tin.matmul %x, %w : (tensor<1x512xf32>, tensor<512x512xf32>) -> tensor<1x512xf32>
  return %0 : tensor<1x512xf32>
}
