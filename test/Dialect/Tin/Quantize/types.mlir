// RUN: convert-opt %s --lower-quant-types | FileCheck %s --check-prefix=LOWERED
// RUN: convert-opt %s --lower-quant-types --raise-quant-types | FileCheck %s --check-prefix=RAISED

!unsigned = tensor<2x3x!quant.uniform<u8:f32, 0.5:200>>
!columns = tensor<2x3x!quant.uniform<i8:f32:1, {1.0, 2.0, 4.0}>>
!bias = tensor<3x!quant.uniform<i32:f32, 0.25>>
!blocks = tensor<4x1x!quant.uniform<i8<-8:7>:f32:{0:2, 1:1}, {{1.0}, {2.0}}>>

// LOWERED-LABEL: func @per_tensor
// LOWERED-DAG:     tin.constant dense<5.000000e-01> : tensor<f32>
// LOWERED-DAG:     tin.constant dense<200> : tensor<ui8>
// LOWERED:         %[[Q:.*]] = tin.quantize %arg0
// LOWERED:         tin.dequantize %[[Q]]
// RAISED-LABEL:  func @per_tensor
// RAISED-NEXT:     %[[Q:.*]] = quant.qcast %arg0 {{.*}}!quant.uniform<u8:f32, 5.000000e-01:200>
// RAISED-NEXT:     quant.dcast %[[Q]]
func.func @per_tensor(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %q = quant.qcast %x : tensor<2x3xf32> to !unsigned
  %y = quant.dcast %q : !unsigned to tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// LOWERED-LABEL: func @signature(%arg0: tensor<2x3xui8>) -> tensor<2x3xi8>
// LOWERED:         tin.dequantize %arg0
// LOWERED:         tin.constant dense<[1.000000e+00, 2.000000e+00, 4.000000e+00]> : tensor<3xf32>
// LOWERED:         %[[Q:.*]] = tin.quantize
// LOWERED-NEXT:    return %[[Q]]
// RAISED-LABEL:  func @signature
// RAISED:          quant.qcast {{.*}}!quant.uniform<i8:f32:1, {1.000000e+00,2.000000e+00,4.000000e+00}>
func.func @signature(%x: !unsigned) -> !columns {
  %real = quant.dcast %x : !unsigned to tensor<2x3xf32>
  %y = quant.qcast %real : tensor<2x3xf32> to !columns
  return %y : !columns
}

// LOWERED-LABEL: func @bias
// LOWERED:         tin.dequantize %arg0, {{.*}} (tensor<3xi32>,
// RAISED-LABEL:  func @bias
// RAISED-NEXT:     quant.scast %arg0 {{.*}}!quant.uniform<i32:f32, 2.500000e-01>
func.func @bias(%stored: tensor<3xi32>) -> tensor<3xf32> {
  %typed = quant.scast %stored : tensor<3xi32> to !bias
  %y = quant.dcast %typed : !bias to tensor<3xf32>
  return %y : tensor<3xf32>
}

// LOWERED-LABEL: func @narrow_blocks
// LOWERED:         tin.broadcast {{.*}} -> tensor<2x2x1xf32>
// LOWERED:         %[[Q:.*]] = tin.quantize %arg0
// LOWERED:         tin.constant dense<-8>
// LOWERED:         tin.constant dense<7>
// LOWERED:         tin.clamp %[[Q]]
func.func @narrow_blocks(%x: tensor<4x1xf32>) -> !blocks {
  %y = quant.qcast %x : tensor<4x1xf32> to !blocks
  return %y : !blocks
}

// RAISED-LABEL: func @run_time_scale
// RAISED-NEXT:    tin.quantize
func.func @run_time_scale(%x: tensor<2xf32>, %zero: tensor<2xi8>) -> tensor<2xi8> {
  %y = tin.quantize %x, %x, %zero : (tensor<2xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}
