// A graph that was written by hand becomes a file once it is legal, and not before.
// RUN: not convert-opt %s --target=tflite --resume-after=lower --emit=artifact -o %t 2>&1 | FileCheck %s --check-prefix=ILLEGAL
// RUN: convert-opt %s --npu-legalize --npu-finalize --target=tflite --resume-after=lower --emit=artifact -o %t
// RUN: head -c 8 %t | tail -c 4 | FileCheck %s --check-prefix=TFLITE
// RUN: not convert-opt %s --target=tosa --resume-after=lower --emit=artifact -o %t 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: convert-opt %s --npu-legalize=target=tosa --npu-finalize --convert-npu-to-tosa | FileCheck %s --check-prefix=TOSA

// ILLEGAL: an op npu.clamp is not yet as tflite takes it; run npu-legalize and npu-finalize
// TFLITE: TFL3
// OTHER: the graph was lowered for tflite; pass that as --target, or run npu-legalize=target=tosa
// TOSA: func.func @main(%arg0: tensor<4xf32> {tin.name = "x"}) -> (tensor<4xf32> {tin.name = "output0"})
// TOSA-NEXT: tosa.clamp %arg0 {max_val = 2.000000e+00 : f32, min_val = 1.000000e+00 : f32}
npu.graph @main(%x: tensor<4xf32>) for "tflite" attributes {inputs = ["x"]} {
  %y = npu.clamp %x min 1.0 max 2.0 : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}
