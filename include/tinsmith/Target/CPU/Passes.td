// The passes that fit a graph to the CPU's kernels.
#ifndef TINSMITH_CPU_PASSES
#define TINSMITH_CPU_PASSES

include "mlir/Pass/PassBase.td"

def LegalizeTypesPass : Pass<"cpu-legalize-types", "::mlir::func::FuncOp"> {
  let summary = "Computes on 16-bit floats in f32";
  let description = [{
    ```
    op(x: f16) = cast<f16>(op(cast<f32>(x)))
    ```
    Each op still rounds its result to 16 bits, as the model asks.
  }];
}

def PrepareKernelsPass : Pass<"cpu-prepare-kernels", "::mlir::func::FuncOp"> {
  let summary = "Puts operands in the form that the CPU's generators want";
  let description = [{
    ```
    softmax(x, inner axis)          = transpose(softmax(transpose(x), last axis))
    conv(x of few channels, pads)   = conv(pad(x))
    ```
    With few channels, testing each tap for padding would cost as much as its arithmetic. The pad
    goes before the input's transpose, where it copies whole rows. Bytes are also padded to four
    channels, the group that one instruction multiplies.
  }];
}

#endif
