// The passes that fit a graph to the GPU's shaders, and generate them.
#ifndef TINSMITH_VULKAN_PASSES
#define TINSMITH_VULKAN_PASSES

include "mlir/Pass/PassBase.td"

def SplitOpsPass : Pass<"vulkan-split-ops", "::mlir::func::FuncOp"> {
  let summary = "Splits the ops that one dispatch would not do well";
  let description = [{
    ```
    reduce(x), with few results and many terms = reduce(reduce(x))
    attention(q, k, v), with heads that are not a multiple of 4 up to 128 = its decomposition
    arg_sort(x), of long rows = a sort of each run of x, and a sort of those that knows of the runs
    ```
  }];
}

def LayOutWeightsPass : Pass<"vulkan-lay-out-weights", "::mlir::func::FuncOp"> {
  let summary = "Stores weights in the order in which neighbouring threads read them";
  let description = [{
    ```
    conv(x, w[outputs, inputs, taps]) = conv(x, view of w'[taps, inputs, outputs])
    ```
    int8 is stored as `[taps, inputs / 4, outputs, 4]`, for convolution and matmul alike. So are
    floats for cooperative matrices, whose tiles are then column-major.
  }];
  let options = [
    Option<"forMatrices", "for-matrices", "bool", "false", "Whether cooperative matrices may read the floats">];
}

def MergeProjectionsPass : Pass<"vulkan-merge-projections", "::mlir::func::FuncOp"> {
  let summary = "Makes one matmul of those that share their input";
  let description = [{
    ```
    x q + a, x k + b, x v + c = slices of x concat(q, k, v) + concat(a, b, c)
    ```
    One dispatch fills a device better than three. It is for constant weights of f32, where only
    views read the results.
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

def KeepLengthsOnHostPass : Pass<"vulkan-keep-lengths-on-host", "::mlir::ModuleOp"> {
  let summary = "Moves the kernels that compute a decoder's lengths and conditions to the CPU";
  let description = [{
    It applies to functions that have states, and to small kernels of integers that depend on the
    inputs alone. They go to the start of their function, so that a token is one submission.
  }];
}

def AssignDevicesPass : Pass<"vulkan-assign-devices", "::mlir::ModuleOp"> {
  let summary = "Copies the functions for each kind of GPU, and gives each its #tin.gpu";
  let description = [{
    The copies for f16 get what `vulkan-store-halves` does. A function that has its `tin.gpu` already
    keeps it. Lookup tables become their kernel's last operand. If a kernel has f64, each variant is
    followed by one without `all_types`.
  }];
  let options = [
    Option<"precision", "precision", "std::string", [{"f32"}], "f32 or f16">,
    ListOption<"keepF32", "keep-f32", "std::string", "With f16, the nodes that stay in f32">,
    ListOption<"matrices", "cooperative-matrices", "std::string", "With f16, each shape gets a variant">,
    Option<"portable", "portable", "bool", "true", "Adds variants for GPUs with fewer features">];
  let dependentDialects = ["::tinsmith::tin::TinDialect"];
}

def SelectLoweringPass : Pass<"vulkan-select-lowering", "::mlir::ModuleOp"> {
  let summary = "Gives each kernel a #tin.lowering for its shader, or moves it to the CPU";
  let description = [{
    It chooses the method and the instruction at the typical sizes, and leaves tiles and workgroups to
    the device. A GEMM whose rows are dynamic and may be one also gets a version for that case.
    A kernel that has a lowering already keeps it.
  }];
  let options = [
    Option<"tuned", "tuned", "bool", "true", "With =false, every kernel that can takes the generic path">];
}

def GenerateKernelsPass : Pass<"vulkan-generate-kernels", "::mlir::ModuleOp"> {
  let summary = "Generates the shader that each kernel's lowering describes";
  let description = [{
    It first checks each lowering against its kernel and its GPU. The shader is a nested module of
    `scf`, `vector`, `arith` and `spirv` ops, which equal kernels share. A kernel whose shader turns
    out to need what SPIR-V lacks moves to the CPU.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::spirv::SPIRVDialect",
                           "::mlir::vector::VectorDialect"];
}

def LowerToSpirvPass : Pass<"vulkan-lower-to-spirv", "::mlir::ModuleOp"> {
  let summary = "Lowers the shaders to the SPIR-V dialect";
  let description = [{
    What a driver may approximate is first rewritten into what every driver gets right. A kernel
    whose shader keeps a type that its variant lacks moves to the CPU. Variants that no device would
    come to are then erased.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::spirv::SPIRVDialect",
                           "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

#endif
