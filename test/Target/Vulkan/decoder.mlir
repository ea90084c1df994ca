// A decoder's attention and block weights have versions for a few tokens.
// RUN: convert-opt %s --target=vulkan --portable=false --resume-after=layout --stop-after=select-lowering | FileCheck %s

// CHECK-LABEL: @attention
// CHECK: "vulkan" {{.*}}<method = attention>
// CHECK-SAME: at_most = 8, lowering = <method = decode_attention>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tin.attention {{.*}} {causal,
!queries = tensor<1x4x?x8xf32, #tin.dims<1, 4, n, 8>>
!keys = tensor<1x2x?x8xf32, #tin.dims<1, 2, n, 8>>
func.func @attention(%q: !queries, %k: !keys) -> !queries {
  %0 = tin.attention %q, %k, %k {scale = 1.0 : f32, causal} : (!queries, !keys, !keys) -> !queries
  return %0 : !queries
}

// CHECK-LABEL: @blocks
// CHECK: "vulkan" {{.*}}<method = block_gemm, instruction = "sdot">
// CHECK-SAME: at_most = 1, {{.*}} block = 1>
// CHECK-SAME: at_most = 8, {{.*}} block = 8>
!rows = tensor<?x576xf32, #tin.dims<n, 576>>
!products = tensor<?x30xf32, #tin.dims<n, 30>>
func.func @blocks(%x: !rows, %w: tensor<2x18x4x16x4xui8>, %s: tensor<2x18x16xbf16>) -> !products {
  %0 = tin.block_matmul %x, %w, %s {bits = 4, columns = 30, blocks_per_scale = 1}
      : (!rows, tensor<2x18x4x16x4xui8>, tensor<2x18x16xbf16>) -> !products
  return %0 : !products
}
