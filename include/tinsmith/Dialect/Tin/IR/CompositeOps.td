// Ops that have a decomposition into primitives. A target names those that it keeps whole.
#ifndef TIN_COMPOSITE_OPS
#define TIN_COMPOSITE_OPS

include "tinsmith/Dialect/Tin/IR/ReductionOps.td"
include "tinsmith/Dialect/Tin/IR/ShapeOps.td"

class Tin_CompositeOp<string mnemonic, list<Trait> traits = []>
    : Tin_TensorOp<mnemonic, traits # [Tin_Decomposes<>]> {
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
}

// A composite whose decomposition is simplified further.
class Tin_ExpandedOp<string mnemonic, list<Trait> traits> : Tin_CompositeOp<mnemonic, traits> {
  let extraClassDeclaration = [{ bool needsExpansion() { return true; } }];
}

// The result has the type of the input, and the other operands its element type.
defvar Tin_LikeInput = [AllTypesMatch<["input", "result"]>, SameOperandsAndResultElementType,
                        Tin_InferShape];
defvar Tin_NormTraits = Tin_LikeInput # [Tin_Anchor, Tin_Normalizes];

def Tin_SoftmaxOp : Tin_CompositeOp<"softmax", Tin_NormTraits> {
  let summary = "`exp(x - max) / sum(exp(x - max))` along an axis, or with `log` its logarithm";
  let description = [{
    ```mlir
    %1 = tin.softmax %0 axis 1 : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, I64Attr:$axis, UnitAttr:$log);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($result)";
}

def Tin_LayerNormOp : Tin_CompositeOp<"layer_norm", Tin_NormTraits> {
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

def Tin_RmsNormOp : Tin_CompositeOp<"rms_norm", Tin_NormTraits> {
  let summary = "`x / sqrt(mean(x * x) + epsilon) * scale`";
  let description = [{The mean is over the axes from `axis` on, whose shape `scale` has.}];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, I64Attr:$axis,
                       F32Attr:$epsilon);
}

def Tin_BatchNormOp : Tin_CompositeOp<"batch_norm", Tin_LikeInput> {
  let summary = "`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with given statistics";
  let description = [{The four parameters are vectors along `axis`.}];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, Tin_FloatTensor:$bias,
                       Tin_FloatTensor:$mean, Tin_FloatTensor:$variance, I64Attr:$axis,
                       F32Attr:$epsilon);
}

def Tin_GroupNormOp : Tin_ExpandedOp<"group_norm", Tin_NormTraits> {
  let summary = "A layer norm over each group of channels, and then `* scale + bias`";
  let description = [{
    The input is `[N, C, spatial...]`, or `[N, spatial..., C]` with `channels_last`. Without `groups`,
    each channel is a group: that is an instance norm. `scale` and `bias` have one value for each
    channel, or one for each group.

    ```mlir
    %3 = tin.group_norm %0, %1, %2 {groups = 2, epsilon = 1.0e-5 : f32}
        : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale, Tin_FloatTensor:$bias,
                       F32Attr:$epsilon, OptionalAttr<I64Attr>:$groups, UnitAttr:$channels_last);
}

def Tin_ConvTransposeOp : Tin_ConvolutionOp<"conv_transpose", Tin_FloatTensor, [Tin_Decomposes<>]> {
  let summary = "Transposed convolution over any number of spatial axes";
  let description = [{
    The input's position `i`, times the kernel's element `t`, is added to the result's position
    `i * stride + t * dilation - pads_low`. So pads crop the result, and a negative high pad extends
    it. The weight is `[inputs, outputs / groups, kernel...]`; all else is as in `tin.conv`.

    ```mlir
    %2 = tin.conv_transpose %0, %1 strides [2] dilations [1] pads <1> <0> groups 1
        : (tensor<1x3x8xf32>, tensor<3x4x3xf32>) -> tensor<1x4x16xf32>
    ```
  }];
  let methods = [{
    Window getWindow();
    bool needsExpansion() { return true; }
  }];
}

def Tin_ResizeOp : Tin_ExpandedOp<"resize", [SameOperandsAndResultElementType, Tin_Infers<>]> {
  let summary = "Resamples a tensor to the shape `sizes`";
  let description = [{
    `grid`, `rounding`, `exclude_outside` and `antialias` mean what they do in ONNX's Resize. An
    axis's scale is the ratio of its two extents, unless `scales` has one for each axis. Without
    `rounding`, the mode `nearest` rounds down where an axis grows, and up where it shrinks.
    `cubic_coefficient` is -0.75 by default. Interpolated integers round to the nearest even.

    ```mlir
    %1 = tin.resize <linear> %0 to <1, 3, 16> grid <half_pixel> : tensor<1x3x8xf32> -> tensor<1x3x16xf32>
    ```
  }];
  let arguments = (ins Tin_Tensor:$input, Tin_DimsAttr:$sizes, Tin_InterpolationAttr:$mode,
                       Tin_ResizeGridAttr:$grid, OptionalAttr<Tin_NearestModeAttr>:$rounding,
                       OptionalAttr<DenseF32ArrayAttr>:$scales,
                       OptionalAttr<F32Attr>:$cubic_coefficient, UnitAttr:$exclude_outside,
                       UnitAttr:$antialias);
  let assemblyFormat = [{
    $mode $input `to` $sizes `grid` $grid (`rounding` $rounding^)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Tin_AttentionOp : Tin_ReusingOp<"attention", [
    AttrSizedOperandSegments, AllElementTypesMatch<["query", "key", "value", "result"]>,
    Tin_Infers<>, Tin_Decomposes<>, Tin_Normalizes]> {
  let summary = "`softmax(query * transpose(key) * scale + mask) * value`";
  let description = [{
    `query` is `[..., M, D]`, `key` `[..., N, D]`, `value` `[..., N, E]` and `mask` `[..., M, N]`,
    all with the same batch axes. With `zero_nans`, a softmax weight that is NaN counts as 0, so a
    row whose keys are all masked gives zeros. That much is the *plain* form.

    The last batch axis counts the heads. The keys and values may have fewer, each of which then
    serves a run of the queries' heads.

    The rest hides keys, as a mask of minus infinity does. `offsets` and `lengths` are vectors along
    the first batch axis.

    - Only the first `lengths` keys are seen.
    - With `causal`, query `i` sees the keys up to `i + offset + offsets`. The offset is the number
      of keys in a cache before the first query's own, and 0 by default.
    - With `causal` and a `window`, a query sees only the last `window` of those keys.

    With `causal`, these apply too:

    - `hidden_mask` is the mask of the hidden keys, in place of minus infinity; or `hidden_bias` is
      added to their mask. That shows only in a row whose other keys are masked too.
    - With `softcap = c`, each scaled score `s` becomes `c * tanh(s / c)` before the mask is added.

    A target may skip hidden keys, so a NaN in one need not reach the result.

    ```mlir
    %3 = tin.attention %0, %1, %2 {scale = 0.25 : f32, causal, offset = #tin.dims<5>, window = 4}
        : (tensor<1x8x2x16xf32>, tensor<1x2x7x16xf32>, tensor<1x2x7x16xf32>) -> tensor<1x8x2x16xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$query, Tin_FloatTensor:$key, Tin_FloatTensor:$value,
                       Optional<Tin_FloatTensor>:$mask, Optional<Tin_I64Tensor>:$lengths,
                       Optional<Tin_I64Tensor>:$offsets, F32Attr:$scale, UnitAttr:$zero_nans,
                       UnitAttr:$causal, OptionalAttr<Tin_DimsAttr>:$offset,
                       OptionalAttr<I64Attr>:$window, OptionalAttr<F32Attr>:$softcap,
                       OptionalAttr<F32Attr>:$hidden_mask, OptionalAttr<F32Attr>:$hidden_bias);
  let assemblyFormat = !strconcat(
      "$query `,` $key `,` $value (`,` $mask^)? (`lengths` $lengths^)? (`offsets` $offsets^)? ",
      Tin_Signature.format);
  let methods = [{
    /// Whether the keys and values have fewer heads than the queries.
    bool hasHeadGroups();
    bool isPlain() { return !getCausal() && !getLengths() && !hasHeadGroups(); }
    bool needsExpansion() { return !isPlain(); }
  }];
}

def Tin_RotaryEmbeddingOp : Tin_ExpandedOp<"rotary_embedding", Tin_LikeInput> {
  let summary = "Rotates pairs of elements along the last axis";
  let description = [{
    `cosine` and `sine` have the input's shape, but for a last extent of `P`. Pair `i` is the
    elements `i` and `P + i`, or with `interleaved` `2 * i` and `2 * i + 1`. The pair `(a, b)` becomes
    `(a * cosine - b * sine, a * sine + b * cosine)`. The elements from `2 * P` on stay as they are.

    ```mlir
    %3 = tin.rotary_embedding %0, %1, %2
        : (tensor<5x16xf32>, tensor<5x8xf32>, tensor<5x8xf32>) -> tensor<5x16xf32>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$cosine, Tin_FloatTensor:$sine,
                       UnitAttr:$interleaved);
}

def Tin_SuppressOp : Tin_ExpandedOp<"suppress", []> {
  let summary = "Greedy non-maximum suppression, for each image and class";
  let description = [{
    `boxes` is `[images, boxes, 4]`, as two corners or with `centred` as a centre and a size.
    `scores` is `[images, classes, boxes]`. The result has a row for each image and class, with the
    boxes that it takes, best first, and then -1. A box is passed over unless its score is above the
    scalar `least`, or if its intersection over union with a taken one is above `overlap`. A row
    takes at most `most` boxes, and no more than its width.

    The importer also computes the result with loops, as the operand `looped`, whose width comes from
    the data. That is the op's decomposition. Without it, the width is static, and the decomposition
    has a round for each column.

    ```mlir
    %5 = tin.suppress %0, %1, %2, %3, %4
        : (tensor<1x9x4xf32>, tensor<1x2x9xf32>, tensor<f32>, tensor<f32>, tensor<i64>) -> tensor<2x3xi64>
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$boxes, Tin_FloatTensor:$scores, Tin_FloatTensor:$overlap,
                       Tin_FloatTensor:$least, Tin_I64Tensor:$most, Optional<Tin_I64Tensor>:$looped,
                       UnitAttr:$centred);
}

def Tin_CacheUpdateOp : Tin_ExpandedOp<"cache_update", [
    AllElementTypesMatch<["cache", "rows", "result"]>, Tin_Infers<>]> {
  let summary = "A decoder's cache of keys or values, with new rows along an axis";
  let description = [{
    Without `offsets`, the rows are appended. Otherwise each batch item's rows replace those from
    its offset on; `offsets` is a vector along axis 0. Then these apply too:

    - With `length`, the cache first grows to that extent, with zeros.
    - With `truncate`, the old rows from the offset on become zeros.
    - With `circular`, positions wrap around. Otherwise they follow the rules of `tin.gather`.

    With `tin.grows`, the CPU does this in a state's own memory.

    ```mlir
    %2 = tin.cache_update %0, %1 {axis = 2}
        : (tensor<1x2x5x16xf32>, tensor<1x2x1x16xf32>) -> tensor<1x2x6x16xf32>
    ```
  }];
  let arguments = (ins Tin_Tensor:$cache, Tin_Tensor:$rows, Optional<Tin_I64Tensor>:$offsets,
                       I64Attr:$axis, OptionalAttr<Tin_DimsAttr>:$length, UnitAttr:$truncate,
                       UnitAttr:$circular);
}

def Tin_RecurrentOp : Tin_ExpandedOp<"recurrent", [
    AttrSizedOperandSegments, AllTypesMatch<["hidden", "last_hidden"]>, Tin_Infers<>]> {
  let summary = "One direction of an RNN, a GRU or an LSTM";
  let description = [{
    For `T` steps, a batch of `B`, `H` hidden units and `G` gates, which are 1, 3 and 4:

    | tensor | shape |
    |---|---|
    | `input`, and the first result | `[T, B, F]` and `[T, B, H]` |
    | `weight`, `recurrence`, `bias` | `[G * H, F]`, `[G * H, H]` and `[G * H]` |
    | `hidden`, an LSTM's `cell`, and their last values, which are the other results | `[B, H]` |
    | an LSTM's `peepholes` | `[3 * H]` |
    | `reset_bias`, which a GRU with `linear_before_reset` adds before the reset | `[H]` |
    | `lengths` | `[B]` |

    The equations, the order of the gates and the attributes are ONNX's. `alphas` and `betas` have
    a value for each of the `activations`. The steps past an item's length give zeros and keep its
    state, and an item of length 0 ends with a state of zeros.

    ```mlir
    %4:2 = tin.recurrent <gru> %0, %1, %2, %3
        : (tensor<9x1x4xf32>, tensor<6x4xf32>, tensor<6x2xf32>, tensor<1x2xf32>)
        -> (tensor<9x1x2xf32>, tensor<1x2xf32>)
    ```
  }];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$weight, Tin_FloatTensor:$recurrence,
                       Tin_FloatTensor:$hidden, Optional<Tin_FloatTensor>:$cell,
                       Optional<Tin_FloatTensor>:$bias, Optional<Tin_FloatTensor>:$peepholes,
                       Optional<Tin_FloatTensor>:$reset_bias, Optional<Tin_IndexTensor>:$lengths,
                       Tin_CellKindAttr:$kind, UnitAttr:$reverse, UnitAttr:$linear_before_reset,
                       UnitAttr:$input_forget, OptionalAttr<F32Attr>:$clip,
                       OptionalAttr<StrArrayAttr>:$activations,
                       OptionalAttr<DenseF64ArrayAttr>:$alphas,
                       OptionalAttr<DenseF64ArrayAttr>:$betas);
  let results = (outs Tin_FloatTensor:$outputs, Tin_FloatTensor:$last_hidden,
                      Optional<Tin_FloatTensor>:$last_cell);
  let assemblyFormat = !strconcat(
      "$kind $input `,` $weight `,` $recurrence `,` $hidden (`,` $cell^)? (`bias` $bias^)? ",
      "(`peepholes` $peepholes^)? (`reset_bias` $reset_bias^)? (`lengths` $lengths^)? ",
      Tin_Signature.format);
}

def Tin_TileOp : Tin_MovementOp<"tile", (ins Tin_DimsAttr:$repeats), "`repeats` $repeats",
                                [Tin_Infers<>, Tin_Decomposes<>]> {
  let summary = "Repeats a whole tensor along each axis";
  let description = [{
    As in NumPy, the shorter of the shape and the repeats gets leading ones.

    ```mlir
    %1 = tin.tile %0 repeats <2, 1, 2> : tensor<2x3xf32> -> tensor<2x2x6xf32>
    ```
  }];
  let hasFolder = 1;
}

class Tin_ReorgOp<string mnemonic> : Tin_MovementOp<mnemonic,
    (ins I64Attr:$block, Tin_ChannelOrderAttr:$order), "`block` $block $order",
    [Tin_Infers<["inferShape", "verifyResultShape"]>, Tin_Decomposes<>]>;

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
