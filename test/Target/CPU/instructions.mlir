// One generator gives each instruction set its own registers and instructions.
// RUN: convert-opt %s --emit=assembly --cpu=x86-64-v4 | FileCheck %s --check-prefix=V4 --implicit-check-not=vpmaddubsw
// RUN: convert-opt %s --emit=assembly --cpu=cascadelake | FileCheck %s --check-prefix=VNNI
// RUN: convert-opt %s --emit=assembly --cpu=alderlake | FileCheck %s --check-prefix=AVXVNNI --implicit-check-not=zmm
// RUN: convert-opt %s --emit=assembly --cpu=x86-64-v3 | FileCheck %s --check-prefix=V3 --implicit-check-not=zmm --implicit-check-not=vpmaddubsw
// RUN: convert-opt %s --emit=assembly --cpu=x86-64-v2 | FileCheck %s --check-prefix=V2 --implicit-check-not=ymm

// V4: vfmadd{{.*}}%zmm{{2[0-9]}}
// V4: vpmaddwd{{.*}}%zmm
// VNNI: vpdpbusd{{.*}}%zmm
// AVXVNNI: vpdpbusd{{.*}}%ymm
// V3: vfmadd{{.*}}%ymm
// V3: vpmaddwd{{.*}}%ymm
// V2: mulps
// V2: pmaddwd
func.func @floats(%x: tensor<48x64xf32>, %w: tensor<64x64xf32>) -> tensor<48x64xf32> {
  %0 = tin.matmul %x, %w : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}

func.func @bytes(%x: tensor<48x64xui8>, %w: tensor<64x64xi8>) -> tensor<48x64xi32> {
  %0 = tin.cast %x : (tensor<48x64xui8>) -> tensor<48x64xi32>
  %1 = tin.cast %w : (tensor<64x64xi8>) -> tensor<64x64xi32>
  %2 = tin.matmul %0, %1 : (tensor<48x64xi32>, tensor<64x64xi32>) -> tensor<48x64xi32>
  return %2 : tensor<48x64xi32>
}
