// RUN: convert-opt %s --simplify-algebra | FileCheck %s

!f = tensor<4xf32>
!h = tensor<4xf16>
!d = tensor<4xf64>
!i = tensor<4xi32>
!l = tensor<4xi64>
!b = tensor<4xi8>

// CHECK-LABEL: @casts_merge
// CHECK-NEXT: %[[B:.*]] = tin.cast %arg1 : (tensor<4xi64>) -> tensor<4xi8>
// CHECK-NEXT: return %arg0, %[[B]]
func.func @casts_merge(%x: !f, %n: !l) -> (!f, !b) {
  %0 = tin.cast %x : (!f) -> !d
  %1 = tin.cast %0 : (!d) -> !f
  %2 = tin.cast %n : (!l) -> !i
  %3 = tin.cast %2 : (!i) -> !b
  return %1, %3 : !f, !b
}

// They round, truncate, wrap and saturate.
// CHECK-LABEL: @casts_stay
// CHECK-COUNT-8: tin.cast
func.func @casts_stay(%x: !f, %n: !i) -> (!f, !f, !i, !b) {
  %0 = tin.cast %x : (!f) -> !h
  %1 = tin.cast %0 : (!h) -> !f
  %2 = tin.cast %x : (!f) -> !l
  %3 = tin.cast %2 : (!l) -> !f
  %4 = tin.cast %n : (!i) -> !b
  %5 = tin.cast %4 : (!b) -> !i
  %6 = tin.cast %n : (!i) -> !d
  %7 = tin.cast %6 : (!d) -> !b
  return %1, %3, %5, %7 : !f, !f, !i, !b
}

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !f) -> !f {
  %one = tin.constant dense<1.0> : !f
  %zero = tin.constant dense<0.0> : !f
  %0 = tin.mul %one, %x : !f
  %1 = tin.div %0, %one : !f
  %2 = tin.pow %1, %one : !f
  %3 = tin.sub %2, %zero : !f
  %4 = tin.add %zero, %3 : !f
  return %4 : !f
}

// CHECK-LABEL: @no_identities
// CHECK: tin.mul
// CHECK-NEXT: tin.sub %arg0, %arg0
// CHECK-NEXT: tin.sub
// CHECK-NEXT: tin.add
// CHECK-NEXT: tin.div
func.func @no_identities(%x: !f) -> (!f, !f, !f, !f) {
  %one = tin.constant dense<1.0> : !f
  %zero = tin.constant dense<0.0> : !f
  %0 = tin.mul %x, %zero : !f
  %1 = tin.sub %x, %x : !f
  %2 = tin.sub %zero, %x : !f
  %3 = tin.add %x, %zero : !f
  %4 = tin.div %one, %3 : !f
  return %0, %1, %2, %4 : !f, !f, !f, !f
}

!m = tensor<2x2xf32>
// CHECK-LABEL: @zero_mask
// CHECK-NEXT: tin.attention %arg0, %arg0, %arg0 {scale = 2.000000e+00 : f32, zero_nans}
func.func @zero_mask(%x: !m) -> !m {
  %zero = tin.constant dense<0.0> : !m
  %0 = tin.attention %x, %x, %x, %zero {scale = 2.0 : f32, zero_nans} : (!m, !m, !m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @powers
// CHECK: %[[SQUARE:.*]] = tin.mul %arg0, %arg0
// CHECK-NEXT: tin.sqrt %[[SQUARE]]
// CHECK-NEXT: tin.reciprocal %arg0
// CHECK-NEXT: tin.pow %arg0
func.func @powers(%x: !f) -> (!f, !f, !f) {
  %two = tin.constant dense<2.0> : !f
  %half = tin.constant dense<0.5> : !f
  %minus = tin.constant dense<-1.0> : !f
  %0 = tin.pow %x, %two : !f
  %1 = tin.pow %0, %half : !f
  %2 = tin.pow %x, %minus : !f
  %3 = tin.pow %x, %half : !f
  return %1, %2, %3 : !f, !f, !f
}

// CHECK-LABEL: @divisions
// CHECK: tin.mul %arg0
// CHECK-NEXT: tin.div %arg0
// CHECK-NEXT: tin.floor
// CHECK-NEXT: tin.mul %arg0
// CHECK-NEXT: tin.floor
// CHECK-NEXT: tin.div %arg0
// CHECK-NEXT: tin.div %arg1
func.func @divisions(%x: !f, %n: !i) -> (!f, !f, !f, !f, !i) {
  %three = tin.constant dense<3.0> : !f
  %four = tin.constant dense<4.0> : !f
  %huge = tin.constant dense<3.0e38> : !f
  %two = tin.constant dense<2> : !i
  %0 = tin.div %x, %three : !f
  %1 = tin.div %x, %three : !f
  %2 = tin.floor %1 : !f
  %3 = tin.div %x, %four : !f
  %4 = tin.floor %3 : !f
  %5 = tin.div %x, %huge : !f
  %6 = tin.div %n, %two : !i
  return %0, %2, %4, %5, %6 : !f, !f, !f, !f, !i
}

// CHECK-LABEL: @constants_merge
// CHECK-DAG: %[[SUM:.*]] = tin.constant dense<6.000000e+00>
// CHECK-DAG: %[[PRODUCT:.*]] = tin.constant dense<16> : tensor<4xi8>
// CHECK: tin.add %arg0, %[[SUM]]
// CHECK-NEXT: tin.mul %arg1, %[[PRODUCT]]
func.func @constants_merge(%x: !f, %n: !b) -> (!f, !b) {
  %three = tin.constant dense<3.0> : !f
  %hundred = tin.constant dense<100> : !b
  %0 = tin.add %x, %three : !f
  %1 = tin.add %three, %0 : !f
  %2 = tin.mul %n, %hundred : !b
  %3 = tin.mul %2, %hundred : !b
  return %1, %3 : !f, !b
}

// The first rounds to an integer, and the second may overflow.
// CHECK-LABEL: @constants_stay
// CHECK-COUNT-2: tin.add
// CHECK-COUNT-2: tin.mul
func.func @constants_stay(%x: !f) -> (!f, !f) {
  %up = tin.constant dense<12582912.0> : !f
  %down = tin.constant dense<-12582912.0> : !f
  %tiny = tin.constant dense<1.0e-7> : !f
  %0 = tin.add %x, %up : !f
  %1 = tin.add %0, %down : !f
  %2 = tin.mul %x, %up : !f
  %3 = tin.mul %2, %tiny : !f
  return %1, %3 : !f, !f
}

// CHECK-LABEL: @bounds
// CHECK-DAG: %[[ZERO:.*]] = tin.constant dense<0.000000e+00> : tensor<f32>
// CHECK-DAG: %[[SIX:.*]] = tin.constant dense<6.000000e+00> : tensor<f32>
// CHECK: %[[LOW:.*]] = tin.broadcast %[[ZERO]]
// CHECK-NEXT: %[[HIGH:.*]] = tin.broadcast %[[SIX]]
// CHECK-NEXT: tin.clamp %arg0, %[[LOW]], %[[HIGH]]
// CHECK-NEXT: tin.relu %arg0
// CHECK-NEXT: return
func.func @bounds(%x: !f) -> (!f, !f) {
  %six = tin.constant dense<6.0> : !f
  %minus = tin.constant dense<-1.0> : !f
  %0 = tin.relu %x : !f
  %1 = tin.min %six, %0 : !f
  %2 = tin.max %x, %minus : !f
  %3 = tin.relu %2 : !f
  return %1, %3 : !f, !f
}

// CHECK-LABEL: @bounds_beyond_a_double
// CHECK: tin.relu
// CHECK-NEXT: tin.min
func.func @bounds_beyond_a_double(%n: !l) -> !l {
  %high = tin.constant dense<9007199254740993> : !l
  %0 = tin.relu %n : !l
  %1 = tin.min %0, %high : !l
  return %1 : !l
}

!rows = tensor<?x4xf32, #tin.dims<n, 4>>
// CHECK-LABEL: @broadcasts
// CHECK-NEXT: %[[SUM:.*]] = tin.add %arg0, %arg1 : tensor<4xf32>
// CHECK-NEXT: tin.broadcast %[[SUM]]
// CHECK-NEXT: tin.mul %{{.*}}, %arg2
func.func @broadcasts(%a: !f, %b: !f, %x: !rows) -> !rows {
  %0 = tin.broadcast %a : !f -> !rows
  %1 = tin.broadcast %b : !f -> !rows
  %2 = tin.add %0, %1 : !rows
  %3 = tin.mul %2, %x : !rows
  return %3 : !rows
}
