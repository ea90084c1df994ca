// RUN: not convert-opt %s --target=vulkan --resume-after=layout --emit=artifact -o %t.tin 2>&1 | FileCheck %s
// RUN: convert-opt %s --target=vulkan --stop-after=legalize | FileCheck %s --check-prefix=PLAIN
// RUN: convert-opt %s --stop-after=legalize | FileCheck %s --check-prefix=CPU

// A shader would ignore the flag, so it is refused unless the legalize phase has made it a mask.
// CHECK: 'tin.attention' op has no kernel as it is
// PLAIN: tin.attention %arg0, %arg0, %arg0, %{{.*}} {scale =
// CPU: tin.attention %arg0, %arg0, %arg0 {causal, scale =
func.func @main(%q: tensor<1x2x8xf32>) -> tensor<1x2x8xf32> {
  %0 = tin.attention %q, %q, %q {scale = 1.0 : f32, causal}
      : (tensor<1x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>) -> tensor<1x2x8xf32>
  return %0 : tensor<1x2x8xf32>
}
