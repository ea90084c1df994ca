// RUN: convert-opt %s --split-input-file --verify-diagnostics

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{expects a #tin.buffer for each of its results}}
  %1 = tin.kernel "cpu" (%0) {tin.buffers = []} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{lies in arena 1, which the function lacks}}
  %1 = tin.kernel "cpu" (%0) {tin.buffers = [#tin.buffer<arena 1, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{takes the bytes from 960 to 1216, outside its arena}}
  %1 = tin.kernel "cpu" (%0) {tin.buffers = [#tin.buffer<arena 0, offset = <960>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{would overwrite an operand, which starts at byte 0}}
  %1 = tin.kernel "cpu" (%0) {tin.buffers = [#tin.buffer<arena 0, offset = <128>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{expects a stride for each of its 1 axes}}
  %1 = tin.kernel "cpu" (%0) {tin.buffers = [#tin.buffer<output 0, offset = <0>, strides = <1, 1>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{is chained, and so expects one use, by a kernel}}
  %1 = tin.kernel "cpu" (%0) {chained} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{has the method gemm, which cannot compute a kernel without an anchor}}
  %1 = tin.kernel "cpu" (%0) {lowering = #tin.lowering<method = gemm>} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{expects a launch for each of its 1 lowerings, but has 0}}
  %1 = tin.kernel "cpu" (%0) {lowering = #tin.lowering<method = generic>, launches = []} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}

// -----

!x = tensor<64xf32>
func.func @main(%x: !x) -> !x
    attributes {tin.memory_plan = #tin.memory_plan<arenas = <1024>, peak_live_bytes = 0>} {
  %0 = tin.kernel "cpu" (%x) {tin.buffers = [#tin.buffer<arena 0, offset = <0>>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  // expected-error @below {{has no operand 1 to pass}}
  %1 = tin.kernel "cpu" (%0) {lowering = #tin.lowering<method = generic>, launches = [#tin.launch<@code, tasks = <1>, scratch = <0>, arguments = [<kind = operand, number = 1>]>]} : (!x) -> !x {
  ^bb0(%y: !x):
    tin.yield %y : !x
  }
  return %1 : !x
}
