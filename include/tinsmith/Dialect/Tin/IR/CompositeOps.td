// Ops that have a decomposition into primitives. A target names those that it keeps whole.
#ifndef TIN_COMPOSITE_OPS
#define TIN_COMPOSITE_OPS

include "tinsmith/Dialect/Tin/IR/ShapeOps.td"

class Tin_CompositeOp<string mnemonic, list<Trait> traits = []>
    : Tin_TensorOp<mnemonic, traits # [Tin_Composite, SameOperandsAndResultElementType]> {
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
}

def Tin_SoftmaxOp : Tin_CompositeOp<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`exp(x - max) / sum(exp(x - max))` along an axis, or with `log` its logarithm";
  let description = [{
    ```mlir
    %1 = tin.softmax %0 axis 1 : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, I64Attr:$axis, UnitAttr:$log);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($result)";
}

def Tin_LayerNormOp : Tin_CompositeOp<"layer_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`(x - mean) / sqrt(variance + epsilon) * scale + bias`";
  let description = [{
    The statistics are over the axes from `axis` on, whose shape `scale` and `bias` have.

    ```mlir
    %3 = tin.layer_norm %0, %1, %2 {axis = 1, epsilon = 1.0e-5 : f32}
        : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, Tin_FloatTensor:$bias,
                       I64Attr:$axis, F32Attr:$epsilon);
}

def Tin_RmsNormOp : Tin_CompositeOp<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`x / sqrt(mean(x * x) + epsilon) * scale`";
  let description = [{The mean is over the axes from `axis` on, whose shape `scale` has.}];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, I64Attr:$axis,
                       F32Attr:$epsilon);
}

def Tin_BatchNormOp : Tin_CompositeOp<"batch_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with given statistics";
  let description = [{The four parameters are vectors along `axis`.}];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, Tin_FloatTensor:$bias,
                       Tin_FloatTensor:$mean, Tin_FloatTensor:$variance, I64Attr:$axis,
                       F32Attr:$epsilon);
}

def Tin_AttentionOp : Tin_CompositeOp<"attention"> {
  let summary = "`softmax(query * transpose(key) * scale + mask) * value`";
  let description = [{
    `query` is `[..., M, D]`, `key` `[..., N, D]`, `value` `[..., N, E]` and `mask` `[..., M, N]`,
    all with the same batch axes. With `zero_nans`, a softmax weight that is NaN counts as 0, so a
    row whose keys are all masked gives zeros.
  }];
  let arguments = (ins Tin_FloatTensor:$query, Tin_FloatTensor:$key, Tin_FloatTensor:$value,
                       Optional<Tin_FloatTensor>:$mask, F32Attr:$scale, UnitAttr:$zero_nans);
}

def Tin_TileOp : Tin_MovementOp<"tile", (ins Tin_DimsAttr:$repeats), "`repeats` $repeats",
                                [Tin_Composite]> {
  let summary = "Repeats a whole tensor along each axis";
  let description = [{
    As in NumPy, the shorter of the shape and the repeats gets leading ones.

    ```mlir
    %1 = tin.tile %0 repeats <2, 1, 2> : tensor<2x3xf32> -> tensor<2x2x6xf32>
    ```
  }];
  let hasFolder = 1;
  let extraClassDeclaration = [{
    static Shape resultShape(::llvm::ArrayRef<Dim> input, ::llvm::ArrayRef<Dim> repeats);
  }];
}

class Tin_ReorgOp<string mnemonic> : Tin_MovementOp<mnemonic,
    (ins I64Attr:$block, Tin_ChannelOrderAttr:$order), "`block` $block $order", [Tin_Composite]>;

def Tin_SpaceToDepthOp : Tin_ReorgOp<"space_to_depth"> {
  let summary = "Moves each block of pixels into the channels of one, in `[N, C, H, W]`";
  let description = [{
    The pixel `(y, x)` of a block, in channel `c`, goes to the channel `(y * block + x) * C + c` in
    `block_major` order, and to `(c * block + y) * block + x` in `channel_major` order.

    ```mlir
    %1 = tin.space_to_depth %0 block 2 <block_major> : tensor<1x3x4x4xf32> -> tensor<1x12x2x2xf32>
    ```
  }];
}

def Tin_DepthToSpaceOp : Tin_ReorgOp<"depth_to_space"> {
  let summary = "The inverse of `tin.space_to_depth`";
}

#endif
