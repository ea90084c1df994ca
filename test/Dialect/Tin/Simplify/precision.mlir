// RUN: convert-opt %s --simplify-algebra --fold-into-weights | FileCheck %s

!f = tensor<1x2xf32>
!w = tensor<2x2xf32>
!b = tensor<1x2xi1>

// CHECK-LABEL: @epsilon_stays
// CHECK-COUNT-2: tin.add
func.func @epsilon_stays(%x: !f) -> !f {
  %one = tin.constant dense<1.0> : !f
  %epsilon = tin.constant dense<1.0e-8> : !f
  %0 = tin.add %x, %one : !f
  %1 = tin.add %0, %epsilon : !f
  return %1 : !f
}

// The two sides of this test meet, so it decides nothing.
// CHECK-LABEL: @leaky_relu_is_no_decision
// CHECK-NOT: tin.div
func.func @leaky_relu_is_no_decision(%x: !f, %slope: !f) -> !f {
  %zero = tin.constant dense<0.0> : !f
  %three = tin.constant dense<3.0> : !f
  %0 = tin.div %x, %three : !f
  %1 = tin.less %0, %zero : (!f, !f) -> !b
  %2 = tin.mul %0, %slope : !f
  %3 = tin.select %1, %2, %0 : (!b, !f, !f) -> !f
  return %3 : !f
}

// CHECK-LABEL: @trained_weights_hide_the_last_bit
// CHECK-NOT: tin.div
// CHECK: tin.matmul %arg0
func.func @trained_weights_hide_the_last_bit(%x: !f) -> !f {
  %three = tin.constant dense<3.0> : !f
  %w = tin.constant dense<[[0.3, 0.7], [-0.1, 0.9]]> : !w
  %0 = tin.div %x, %three : !f
  %1 = tin.matmul %0, %w : (!f, !w) -> !f
  %2 = tin.floor %1 : !f
  return %2 : !f
}

// CHECK-LABEL: @whole_weights_pass_it_on
// CHECK: tin.div %arg0
func.func @whole_weights_pass_it_on(%x: !f) -> !f {
  %three = tin.constant dense<3.0> : !f
  %w = tin.constant dense<[[1.0, 2.0], [-1.0, 0.0]]> : !w
  %0 = tin.div %x, %three : !f
  %1 = tin.matmul %0, %w : (!f, !w) -> !f
  %2 = tin.floor %1 : !f
  return %2 : !f
}

// CHECK-LABEL: @wide_scale_stays
// CHECK: %[[SCALED:.*]] = tin.mul %arg0
// CHECK-NEXT: tin.matmul %[[SCALED]]
func.func @wide_scale_stays(%x: !f) -> !f {
  %white = tin.constant dense<32768.0> : !f
  %w = tin.constant dense<[[0.3, 0.7], [-0.1, 0.9]]> : !w
  %0 = tin.div %x, %white : !f
  %1 = tin.matmul %0, %w : (!f, !w) -> !f
  return %1 : !f
}
