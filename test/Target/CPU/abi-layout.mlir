// The entry function finds the ABI's fields where the target's C compiler puts them.
// RUN: convert-opt %s --emit=assembly --triple=thumbv7em-none-eabihf | FileCheck %s --check-prefix=ARM32
// RUN: convert-opt %s --emit=assembly --triple=aarch64-linux-gnu | FileCheck %s --check-prefix=ARM64

// The call's `inputs`, the second input's `data`, and the host's `bind_output`.
// ARM32-LABEL: entry0:
// ARM32: ldr [[INPUTS:r[0-9]+]], [r{{[0-9]+}}, #12]
// ARM32: ldr r{{[0-9]+}}, [[[INPUTS]], #24]
// ARM32: ldr [[BIND:r[0-9]+]], [r{{[0-9]+}}, #8]
// ARM32: blx [[BIND]]

// ARM64-LABEL: entry0:
// ARM64: ldr [[INPUTS:x[0-9]+]], [x{{[0-9]+}}, #24]
// ARM64: ldr x{{[0-9]+}}, [[[INPUTS]], #32]
// ARM64: ldr [[BIND:x[0-9]+]], [x{{[0-9]+}}, #16]
// ARM64: blr [[BIND]]
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tin.add %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}
