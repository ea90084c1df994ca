// The passes that fit a graph to the GPU's shaders.
#ifndef TINSMITH_VULKAN_PASSES
#define TINSMITH_VULKAN_PASSES

include "mlir/Pass/PassBase.td"

def SplitOpsPass : Pass<"vulkan-split-ops", "::mlir::func::FuncOp"> {
  let summary = "Splits the ops that one dispatch would not do well";
  let description = [{
    ```
    reduce(x), with few results and many terms = reduce(reduce(x))
    attention(q, k, v), with heads that are not a multiple of 4 up to 128 = its decomposition
    ```
  }];
}

def LayOutWeightsPass : Pass<"vulkan-lay-out-weights", "::mlir::func::FuncOp"> {
  let summary = "Stores weights in the order in which neighbouring threads read them";
  let description = [{
    ```
    conv(x, w[outputs, inputs, taps]) = conv(x, view of w'[taps, inputs, outputs])
    ```
    Bytes are stored as `[taps, inputs / 4, outputs, 4]`, for convolution and matmul alike.
  }];
}

def StoreHalvesPass : Pass<"vulkan-store-halves", "::mlir::func::FuncOp"> {
  let summary = "Keeps weights, and the tensors between kernels, in f16";
  let description = [{
    It runs after fusion. These stay f32: the graph's inputs and outputs, biases and scales, weights
    and masks that f16 cannot hold and what is derived from them up to a softmax, the results of
    sums and products along an axis, and all that a named node reads or writes.
  }];
  let options = [ListOption<"keepF32", "keep-f32", "std::string", "The nodes that stay in f32">];
}

#endif
