// RUN: convert-opt %s --simplify-algebra | FileCheck %s

!two = tensor<2xf32>
!four = tensor<4xf32>
!some = tensor<?xf32, #tin.dims<n>>

// CHECK-LABEL: @concats
// CHECK-NEXT: tin.concat %arg1, %arg0, %arg1 axis 0
// CHECK-NEXT: return
func.func @concats(%a: !two, %b: !two, %empty: tensor<0xf32>) -> tensor<6xf32> {
  %0 = tin.concat %a, %b axis 0 : (!two, !two) -> !four
  %1 = tin.concat %b, %empty, %0 axis 0 : (!two, tensor<0xf32>, !four) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK-LABEL: @slices_of_a_concat
// CHECK-NEXT: %[[ALL:.*]] = tin.concat
// CHECK-NEXT: tin.slice %arg1 from <1> by [-1]
// CHECK-NEXT: tin.slice %[[ALL]] from <1> by [1]
func.func @slices_of_a_concat(%a: !two, %b: !two) -> (!two, !two) {
  %0 = tin.concat %a, %b axis 0 : (!two, !two) -> !four
  %1 = tin.slice %0 from <3> by [-1] : !four -> !two
  %2 = tin.slice %0 from <1> by [1] : !four -> !two
  return %1, %2 : !two, !two
}

// CHECK-LABEL: @even_indices
// CHECK-NEXT: tin.slice %arg0 from <3> by [-2]
// CHECK-NEXT: tin.reshape
// CHECK-NEXT: tin.require <at_most> <1, n>
// CHECK-NEXT: tin.slice %arg1 from <n - 1> by [1]
// CHECK-NEXT: tin.reshape
func.func @even_indices(%x: !four, %y: !some) -> (tensor<2x1xf32>, tensor<f32>) {
  %i = tin.constant dense<[[3], [1]]> : tensor<2x1xi64>
  %last = tin.constant dense<-1> : tensor<i64>
  %0 = tin.gather %x, %i axis 0 : (!four, tensor<2x1xi64>) -> tensor<2x1xf32>
  %1 = tin.gather %y, %last axis 0 : (!some, tensor<i64>) -> tensor<f32>
  return %0, %1 : tensor<2x1xf32>, tensor<f32>
}

// CHECK-LABEL: @positions
// CHECK-NEXT: tin.require <at_most> <n, 4>
// CHECK-NEXT: tin.slice %arg0 from <0> by [1]
func.func @positions(%table: !four, %y: !some) -> !some {
  %i = tin.iota axis 0 : tensor<?xi64, #tin.dims<n>>
  %0 = tin.gather %table, %i axis 0 : (!four, tensor<?xi64, #tin.dims<n>>) -> !some
  return %0 : !some
}

// They repeat, wrap round and leave the axis.
// CHECK-LABEL: @other_indices
// CHECK-COUNT-3: tin.gather
func.func @other_indices(%x: !four) -> (!two, !two, !two) {
  %i = tin.constant dense<[1, 1]> : tensor<2xi64>
  %j = tin.constant dense<[-1, 0]> : tensor<2xi64>
  %k = tin.constant dense<[3, 4]> : tensor<2xi64>
  %0 = tin.gather %x, %i axis 0 : (!four, tensor<2xi64>) -> !two
  %1 = tin.gather %x, %j axis 0 : (!four, tensor<2xi64>) -> !two
  %2 = tin.gather %x, %k axis 0 : (!four, tensor<2xi64>) -> !two
  return %0, %1, %2 : !two, !two, !two
}

// CHECK-LABEL: @requirements
// CHECK-NEXT: "first"
// CHECK-NEXT: "another relation"
// CHECK-NEXT: "disproved"
// CHECK-NEXT: return
func.func @requirements(%x: !some) {
  tin.require <at_most> <n, 4> "first"
  tin.require <at_most> <n, 4> "again"
  tin.require <equal> <n, 4> "another relation"
  tin.require <at_most> <n, 2*n> "proved"
  tin.require <at_most> <n + 1, n> "disproved"
  return
}
