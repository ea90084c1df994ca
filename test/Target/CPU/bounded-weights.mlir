// Without VNNI, weights of which few pairs could saturate take pmaddubsw.
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=generate-kernels | FileCheck %s
// RUN: convert-opt %s --cpu=x86-64-v3 --emit=assembly | FileCheck %s --check-prefix=ASM
// RUN: convert-opt %s --cpu=x86-64-v3 --stop-after=select-lowering | sed 's/= int8_bounded/= run_time/' | not convert-opt --resume-after=select-lowering 2>&1 | FileCheck %s --check-prefix=WRONG

// CHECK-DAG: instruction = "pmaddubsw.bounded", {{.*}} packing = int8_bounded
// CHECK-DAG: format = int8_excess
// ASM: vpmaddubsw{{.*}}%ymm
// ASM: vpmaddwd{{.*}}%ymm
// WRONG: the packing must be int8_bounded
func.func @small_weights(%x: tensor<48x64xui8>) -> tensor<48x64xi32> {
  %w = tin.constant dense<3> : tensor<64x64xi32>
  %0 = tin.cast %x : (tensor<48x64xui8>) -> tensor<48x64xi32>
  %1 = tin.matmul %0, %w : (tensor<48x64xi32>, tensor<64x64xi32>) -> tensor<48x64xi32>
  return %1 : tensor<48x64xi32>
}
