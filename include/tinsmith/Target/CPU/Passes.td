// The passes that fit a graph to the CPU's kernels.
#ifndef TINSMITH_CPU_PASSES
#define TINSMITH_CPU_PASSES

include "mlir/Pass/PassBase.td"

def PadInputsPass : Pass<"cpu-pad-inputs", "::mlir::func::FuncOp"> {
  let summary = "Pads the input of a convolution with few channels in a kernel of its own";
  let description = [{
    ```
    conv(x of few channels, pads) = conv(pad(x))
    ```
    With few channels, testing each tap for padding would cost as much as its arithmetic. The pad
    goes before the input's transpose, where it copies whole rows. Bytes are also padded to four
    channels, the group that one instruction multiplies.
  }];
}

#endif
