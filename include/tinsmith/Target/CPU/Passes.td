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

def WidenProductsPass : Pass<"cpu-widen-products", "::mlir::func::FuncOp"> {
  let summary = "Multiplies along an axis in f64";
  let description = [{
    ```
    reduce<product>(x: f32) = cast<f32>(reduce<product>(cast<f64>(x)))
    ```
    A few dozen factors can leave the range of f32 on the way to a result that is inside it.
  }];
}

def SplitAttentionPass : Pass<"cpu-split-attention", "::mlir::func::FuncOp"> {
  let summary = "Decomposes the attention that the CPU's kernel does not take";
  let description = [{
    That is attention in f64, with heads of a free size, or on quantized operands, whose products
    are better done in integers.
  }];
}

def MarkDirectConvolutionsPass : Pass<"cpu-mark-direct-convolutions", "::mlir::ModuleOp"> {
  let summary = "Keeps Winograd's method from the convolutions that its rounding would harm";
  let description = [{
    It marks a 3x3 convolution as `tin.direct` where a decision or a pole reads the result, as in
    `conv(mask) == 0`, or where a weight is not finite or far larger than the others. Such inputs
    are the kernel's own concern: it finds them as it runs, tile by tile.
  }];
}

def SplitBatchPass : Pass<"cpu-split-batch", "::mlir::func::FuncOp"> {
  let summary = "Makes a function of a batch of large images into one that runs for each item";
  let description = [{
    Only where no op mixes the items. The tensors of one item stay in the caches, where those of a
    batch would not. The function's types become those of an item, and its `tin.items` is their
    number. So it is no part of a phase: only a compilation runs it, after `legalize`.
  }];
}

def ChainKernelsPass : Pass<"cpu-chain-kernels", "::mlir::func::FuncOp"> {
  let summary = "Gives a depthwise convolution or a pool, and the convolutions beside it, one launch";
  let description = [{
    It marks a kernel as `tin.chained` where its result is a large image that only the next kernel
    reads. That image then exists only as a few rows in each thread's cache.
  }];
}

#endif
