// The same generator multiplies by lane on AArch64, and uses RISC-V's vectors where it has them.
// RUN: convert-opt %S/instructions.mlir --emit=assembly --triple=aarch64-linux-gnu --cpu=cortex-a76 | FileCheck %s --check-prefix=A76
// RUN: convert-opt %S/instructions.mlir --emit=assembly --triple=aarch64-linux-gnu | FileCheck %s --check-prefix=NEON --implicit-check-not=sdot
// RUN: convert-opt %S/instructions.mlir --emit=assembly --triple=riscv64-linux-gnu --cpu=rv64gcv | FileCheck %s --check-prefix=RVV
// RUN: convert-opt %S/instructions.mlir --emit=assembly --triple=thumbv7em-none-eabihf | FileCheck %s --check-prefix=M4
// RUN: convert-opt %s --emit=assembly --triple=aarch64-linux-gnu --cpu=cortex-a76 --precision=f16 | FileCheck %s --check-prefix=F16

// A76: sdot {{.*}}.4b[3]
// NEON: fmla {{.*}}.s[3]
// NEON: smull
// RVV: vfm{{acc|add}}
// M4: smlad
// F16: fmla {{.*}}.8h
func.func @main(%x: tensor<48x64xf32>) -> tensor<48x64xf32> {
  %w = tin.constant dense<0.5> : tensor<64x64xf32>
  %0 = tin.matmul %x, %w : (tensor<48x64xf32>, tensor<64x64xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}
