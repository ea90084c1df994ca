// The passes that fit a graph to the CPU's kernels, and generate their code.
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
    goes before the input's transpose, where it copies whole rows. int8 is also padded to four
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
    That is attention in f64, with heads of a dynamic size, or on quantized operands, whose GEMMs
    are better done in integers.
  }];
}

def LowerRotationsPass : Pass<"cpu-lower-rotations", "::mlir::func::FuncOp"> {
  let summary = "Writes each rotary embedding as one elementwise formula";
  let description = [{
    ```
    rotary_embedding(x, c, s) => pairs * c + concat(-b, a) * s,  pairs = concat(a, b) = reshape(x)
    ```

    That is one kernel, where the op's own decomposition has one for each half.
  }];
}

def SplitImageNormsPass : Pass<"cpu-split-image-norms", "::mlir::func::FuncOp"> {
  let summary = "Takes the instance and group norms beside convolutions apart";
  let description = [{
    ```
    layer_norm(groups of x) = (x - mean) * (1 / sqrt(variance + epsilon)),  with the channels last
    ```
    A group's elements are far apart in such an image, so a kernel for rows would gather them. Here
    one pass sums `x - shift` and its square for each channel, by blocks of pixels. The shift is the
    mean of the first sixteenth, which keeps the variance accurate far from zero.
  }];
}

def SplitWindowsPass : Pass<"cpu-split-windows", "::mlir::func::FuncOp"> {
  let summary = "Writes a convolution as a sum over the taps along one axis";
  let description = [{
    ```
    conv<d x 3 x 3>(x) = sum over i of (part i of the channels of conv<3 x 3>(planes of x), from plane i on)
    conv<h x w>(x)     = sum over i of (part i of the channels of conv<h x 1>(x), from column i on)
    ```
    The first lets a 3-D convolution take Winograd's method. The second is for so few outputs that
    they would leave most of a vector empty.
  }];
  let options = [
    Option<"lanes", "lanes", "int64_t", "8", "How many f32 a vector holds">,
    Option<"planes", "planes", "bool", "true", "Whether to split 3-D convolutions">];
}

def MarkDirectConvolutionsPass : Pass<"cpu-mark-direct-convolutions", "::mlir::ModuleOp"> {
  let summary = "Keeps Winograd's method from the convolutions that its rounding would harm";
  let description = [{
    It marks a 3x3 convolution as `tin.direct` where a decision or a pole reads the result, as in
    `conv(mask) == 0`, or where a weight is not finite or far larger than the others. Such inputs
    are the kernel's own concern: it finds them as it runs, tile by tile.
  }];
}

def TieWeightsPass : Pass<"cpu-tie-weights", "::mlir::func::FuncOp"> {
  let summary = "Stores a float table, and the matmul's weights that are its transpose, once";
  let description = [{
    ```
    gather(t), matmul(x, transpose(t)) = gather(view of s), matmul(x, view of s)
    ```
    `s` has the weights in strips of 16 columns, which a GEMM reads as fast as packed panels.
  }];
}

def SplitStripsPass : Pass<"cpu-split-strips", "::mlir::func::FuncOp"> {
  let summary = "Computes the layers with the largest images in strips of rows";
  let description = [{
    ```
    g(f(x))        => concat(g(f(rows of x)), ...)
    mean(f(x))     => (sum(f(rows of x)) + ...) / count
    ```

    It is for microcontrollers. The strips of a window overlap, so it takes the least workspace that
    costs at most 6% more operations and 24 more kernels, but aims at no less than 16 KiB.
  }];
}

def TransposeDepthwiseWeightsPass : Pass<"cpu-transpose-depthwise-weights", "::mlir::func::FuncOp"> {
  let summary = "Stores the int8 weights of depthwise convolutions with their channels last";
  let description = [{
    A microcontroller then reads them where they lie, at a byte each.
  }];
}

def SplitBatchPass : Pass<"cpu-split-batch", "::mlir::func::FuncOp"> {
  let summary = "Makes a function of a batch of large images into one that runs for each image";
  let description = [{
    Only where no op mixes the images. The tensors of one image stay in the caches, where those of
    a batch would not. The function's types become those of one image, and its `tin.batch` is their
    number.
  }];
}

def ChainKernelsPass : Pass<"cpu-chain-kernels", "::mlir::func::FuncOp"> {
  let summary = "Gives a depthwise convolution or a pool, and the convolutions beside it, one launch";
  let description = [{
    It marks a kernel as `chained` where its result is a large image that only the next kernel
    reads. That image then exists only as a few rows in each thread's cache.
  }];
}

def AssignDevicesPass : Pass<"cpu-assign-devices", "::mlir::ModuleOp"> {
  let summary = "Gives each function its processor, and copies the functions for each further one";
  let description = [{
    A function that has its `tin.cpu` already keeps it. The variants are put in the order in which
    the runtime tries them: the one with the widest vectors and the most features first.
  }];
  let options = [
    Option<"triple", "triple", "std::string", "", "The platform; by default this machine's">,
    Option<"cpus", "cpu", "std::string", [{"native"}], "LLVM's names of processors, separated by commas">,
    Option<"precision", "precision", "std::string", [{"f32"}], "f32, f16 or bf16">,
    Option<"tilesFor", "tiles-for", "std::string", "", "A processor whose tile sizes to use instead">];
  let dependentDialects = ["::tinsmith::tin::TinDialect"];
}

def SelectLoweringPass : Pass<"cpu-select-lowering", "::mlir::ModuleOp"> {
  let summary = "Gives each of the CPU's kernels a #tin.lowering";
  let description = [{
    It chooses the method, the instruction, the tile and the packing by a cost model, at the typical
    sizes. A GEMM whose rows are dynamic and may be one also gets a version for that case. A kernel
    that has a lowering already keeps it.
  }];
  let options = [
    Option<"tuned", "tuned", "bool", "true", "With =false, every kernel that can takes the generic path">];
}

def MergeVariantsPass : Pass<"cpu-merge-variants", "::mlir::ModuleOp"> {
  let summary = "Drops the variants that gain nothing over the next one";
  let description = [{
    It runs for `--cpu all`. A variant goes if its kernels have the same lowerings, in vectors of the
    same size, as those of the next, which needs fewer features. So a model in f32 has no variant for
    VNNI.
  }];
}

def GenerateKernelsPass : Pass<"cpu-generate-kernels", "::mlir::ModuleOp"> {
  let summary = "Generates the loops that each kernel's lowering describes";
  let description = [{
    It first checks each lowering against its kernel and its processor. The code is a nested module
    of `scf`, `vector`, `arith` and `llvm` ops, which equal kernels share.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def LowerToLlvmPass : Pass<"cpu-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lowers the generated code to the LLVM dialect";
  let description = [{
    Math functions become vectorised fits, or else calls through the runtime's table. In a module
    that is marked `tin.linked`, those calls go to the C library.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

#endif
