// Each processor gets a copy of the functions, best first, and the copies call each other.
// RUN: convert-opt %s --cpu=x86-64-v3,x86-64-v4 --stop-after=select-lowering | FileCheck %s

// CHECK: func.func @main({{.*}} name = "x86-64-v4", {{.*}} vector_bytes = 64, vector_registers = 32,
// CHECK: tin.if {{.*}} @exp {{.*}} @relu
// CHECK: func.func private @exp(
// CHECK: tile = [16]
// CHECK: func.func @main_{{[0-9]}}({{.*}} name = "x86-64-v3", {{.*}} tin.variant_of = "main"}
// CHECK: tin.if {{.*}} @[[EXP:exp_[0-9]]] {{.*}} @relu_
// CHECK: func.func private @[[EXP]](
// CHECK: tile = [8]
!x = tensor<100xf32>
func.func @main(%c: tensor<i1>, %x: !x) -> !x {
  %0 = "tin.if"(%c, %x) {on_true = @exp, on_false = @relu, defines = #tin.dims<>} : (tensor<i1>, !x) -> !x
  return %0 : !x
}

func.func private @exp(%x: !x) -> !x {
  %0 = tin.exp %x : !x
  return %0 : !x
}

func.func private @relu(%x: !x) -> !x {
  %0 = tin.relu %x : !x
  return %0 : !x
}
