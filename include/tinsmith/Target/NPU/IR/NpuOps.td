// The ops of the npu dialect.
#ifndef NPU_OPS
#define NPU_OPS

include "tinsmith/Target/NPU/IR/NpuBase.td"

def Npu_GraphOp : Npu_Op<"graph", [IsolatedFromAbove, SingleBlock]> {
  let summary = "What one .tflite or .tosa file holds";
  let description = [{
    The target is spelled as for `--target`. Inputs and outputs without names are numbered.
    `integers_only` marks a part of a quantized model whose floats Tinsmith's own kernels compute,
    and `leftovers` lists what is in the file but does not run in the NPU's integers. `states` has
    pairs of an input and the output that feeds it in the next run. `counts` has triples of an
    output, its axis that is filled up to a bound, and the output that says how much of it counts.

    ```mlir
    npu.graph @main(%x: tensor<4xf32>) for "tflite" attributes {inputs = ["x"], outputs = ["y"]} {
      %y = npu.unary tanh %x : (tensor<4xf32>) -> tensor<4xf32>
      npu.return %y : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins StrAttr:$label, StrAttr:$target, OptionalAttr<StrArrayAttr>:$inputs,
                       OptionalAttr<StrArrayAttr>:$outputs, UnitAttr:$integers_only,
                       OptionalAttr<TypedArrayAttrBase<Npu_FindingAttr, "findings">>:$leftovers,
                       OptionalAttr<DenseI64ArrayAttr>:$states,
                       OptionalAttr<DenseI64ArrayAttr>:$counts);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::ValueRange inputValues() { return getBody()->getArguments(); }
    ::mlir::ValueRange outputValues() { return getBody()->getTerminator()->getOperands(); }
    std::string inputName(size_t index);
    std::string outputName(size_t index);
  }];
}

def Npu_ReturnOp : Npu_Op<"return", [Pure, Terminator, HasParent<"GraphOp">]> {
  let summary = "Gives a graph's outputs";
  let arguments = (ins Variadic<Npu_Tensor>:$outputs);
  let assemblyFormat = "attr-dict ($outputs^ `:` type($outputs))?";
}

def Npu_ConstantOp : Npu_Op<"constant", [Pure]> {
  let summary = "A tensor that is stored in the file";
  let description = [{
    The attribute holds the stored elements, in a resource blob if they are many. A quantized type
    follows `as`.

    ```mlir
    %w = npu.constant dense<[3, -4]> : tensor<2xi8> as tensor<2x!quant.uniform<i8:f32, 0.25>>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyTypeOf<[Npu_Tensor, Npu_Weights, Npu_Numbers]>:$result);
  let assemblyFormat = "attr-dict $value `` custom<ConstantType>(ref($value), type($result))";
  let hasVerifier = 1;
}

def Npu_ConvOp : Npu_ConvolutionOp<"conv"> {
  let summary = "A convolution by weights [outputs, height, width, inputs / groups]";
  let description = [{
    The result's shape says how many windows there are; they may stop short of the input's end.
    A bias of integers counts in units of the input's scale times the weights', in i32 beside 8 bits
    and in i64 beside 16. A bias in f64 holds real numbers, which `npu-legalize` rounds.
  }];
}

def Npu_DepthwiseOp : Npu_ConvolutionOp<"depthwise"> {
  let summary = "A convolution of each channel by itself, by weights [1, height, width, outputs]";
}

def Npu_FullyConnectedOp : Npu_WeightedOp<"fully_connected"> {
  let summary = "Rows times the transpose of weights [outputs, inputs], plus a bias as in npu.conv";
}

def Npu_MatMulOp : Npu_TensorOp<"matmul", (ins Npu_Tensor:$lhs, Npu_Tensor:$rhs)> {
  let summary = "A batch of matmuls, of operands with three axes";
}

def Npu_MaxPoolOp : Npu_PoolOp<"max_pool"> {
  let summary = "The largest element of each window";
}

def Npu_AveragePoolOp
    : Npu_PoolOp<"average_pool", (ins UnitAttr:$count_pads), " (`count_pads` $count_pads^)?"> {
  let summary = "The mean of each window";
  let description = [{
    With `count_pads` the pads count as zeros, and the last window may reach beyond them.
  }];
}

def Npu_ReduceOp : Npu_FamilyOp<"reduce", (ins Npu_Tensor:$input, DenseI64ArrayAttr:$axes), "$axes"> {
  let summary = "The mean, sum, product, largest or smallest along axes, which stay with the extent 1";
}

def Npu_ArgReduceOp
    : Npu_FamilyOp<"arg_reduce", (ins Npu_Tensor:$input, Npu_Int:$axis), "`axis` $axis"> {
  let summary = "The first index, in i32, of the arg_max or arg_min along an axis, which is dropped";
}

def Npu_CumulativeSumOp : Npu_MapOp<"cumulative_sum", (ins UnitAttr:$exclusive, UnitAttr:$reverse),
                                    "(`exclusive` $exclusive^)? (`reverse` $reverse^)?"> {
  let summary = "Running sums along the middle one of three axes";
}

def Npu_SoftmaxOp : Npu_MapOp<"softmax", (ins Npu_Int:$axis, UnitAttr:$log),
                              "`axis` $axis (`log` $log^)?"> {
  let summary = "The softmax along an axis, or its logarithm";
}

def Npu_LayerNormOp
    : Npu_TensorOp<"layer_norm", (ins Npu_Tensor:$input, Npu_Tensor:$scale, Npu_Numbers:$bias,
                                      Npu_Real:$epsilon), "`epsilon` $epsilon"> {
  let summary = "Normalizes the last axis, then applies a scale and a bias of f32 along it";
}

def Npu_TopKOp : Npu_MapOp<"top_k"> {
  let summary = "The indices, in i32, of each row's largest elements, in order; the first of equals leads";
}

def Npu_SuppressOp : Npu_TensorOp<"suppress", (ins Npu_Tensor:$boxes, Npu_Tensor:$scores,
                                                   Npu_Tensor:$overlap)> {
  let summary = "Greedy non-maximum suppression of boxes [n, 4] with positive scores [n]";
  let description = [{
    A box goes where its intersection over union with a better one is at least the scalar
    `overlap`. The result has the indices of those that stay, in i32, and then zeros.
  }];
}

def Npu_SegmentOp : Npu_FamilyOp<"segment", (ins Npu_Tensor:$input, Npu_Tensor:$rows)> {
  let summary = "The sum, product, largest or smallest of a matrix's rows that go to each result row";
}

def Npu_ReshapeOp : Npu_MapOp<"reshape"> {
  let summary = "The same stored elements in another shape, or under another scale and zero point";
}

def Npu_TransposeOp : Npu_MapOp<"transpose", (ins DenseI64ArrayAttr:$permutation), "$permutation"> {
  let summary = "Axis i of the result is axis permutation[i] of the input";
}

def Npu_ConcatOp
    : Npu_TensorOp<"concat", (ins Variadic<Npu_Tensor>:$inputs, Npu_Int:$axis), "`axis` $axis"> {
  let summary = "Joins tensors of one element type along an axis";
}

def Npu_SliceOp : Npu_MapOp<"slice", (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps),
                            "`from` $starts `by` $steps"> {
  let summary = "The elements at start + index * step; with steps other than 1, a strided_slice";
}

def Npu_ReverseOp : Npu_MapOp<"reverse", (ins Npu_Int:$axis), "`axis` $axis"> {
  let summary = "Reverses an axis";
}

def Npu_PadOp : Npu_MapOp<"pad", (ins DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high,
                                      DefaultValuedAttr<Npu_Real, "0">:$fill),
                          "$low $high (`with` $fill^)?"> {
  let summary = "Surrounds a tensor with a real number; with one other than 0, a pad_with";
}

def Npu_MirrorPadOp
    : Npu_MapOp<"mirror_pad", (ins DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high), "$low $high"> {
  let summary = "Surrounds a tensor with its reflections, which do not repeat the edge";
}

def Npu_TileOp : Npu_MapOp<"tile"> {
  let summary = "Repeats axes of the extent 1";
}

def Npu_GatherOp : Npu_TensorOp<"gather", (ins Npu_Tensor:$input, Npu_Tensor:$indices)> {
  let summary = "The rows of a matrix, or of each in a batch, at a vector of indices from 0 up";
}

def Npu_TakeOp : Npu_MapOp<"take", (ins DenseI64ArrayAttr:$indices, Npu_Int:$axis),
                           "$indices `axis` $axis"> {
  let summary = "The elements at constant indices along an axis; no target has it";
}

def Npu_ReorgOp : Npu_FamilyOp<"reorg", (ins Npu_Tensor:$input, Npu_Int:$block), "`block` $block"> {
  let summary = "Moves square blocks of pixels by space_to_depth or depth_to_space";
}

def Npu_ResizeNearestOp : Npu_MapOp<"resize_nearest"> {
  let summary = "Repeats each pixel a whole number of times along the height and the width";
}

def Npu_ResizeLinearOp : Npu_MapOp<"resize_linear", (ins Npu_Grid:$grid), "$grid"> {
  let summary = "Interpolates an image bilinearly, on the grid asymmetric, half_pixel or corners";
}

def Npu_ResampleOp
    : Npu_TensorOp<"resample", (ins Npu_Tensor:$input, Variadic<Npu_Numbers>:$matrices,
                                    DenseI64ArrayAttr:$axes), "$axes"> {
  let summary = "Multiplies each of some axes by a matrix [to, from] of f64; no target has it";
}

def Npu_ConvertOp : Npu_MapOp<"convert"> {
  let summary = "The same real numbers in another type: a quantize, dequantize or requantize";
}

def Npu_CastOp : Npu_MapOp<"cast"> {
  let summary = "The stored elements in a type without a scale";
  let description = [{
    Of a float that is no whole number, TFLite drops the fraction, and TOSA takes the nearest.
  }];
}

def Npu_BitCastOp : Npu_MapOp<"bit_cast"> {
  let summary = "A vector of i64 as rows of two i32, or the other way around";
}

def Npu_TableOp : Npu_TensorOp<"table", (ins Npu_Tensor:$input, Npu_Tensor:$table)> {
  let summary = "Looks 8-bit elements up in 256 entries, of which the first is for the lowest";
}

def Npu_ClampOp : Npu_MapOp<"clamp", (ins DefaultValuedAttr<Npu_Real, "-HUGE_VAL">:$low,
                                          DefaultValuedAttr<Npu_Real, "HUGE_VAL">:$high),
                            "(`min` $low^)? (`max` $high^)?"> {
  let summary = "Holds elements between two real numbers";
  let extraClassDeclaration = [{ Bounds bounds() { return {getLow(), getHigh()}; } }];
}

def Npu_UnaryOp
    : Npu_FamilyOp<"unary", (ins Npu_Tensor:$input, DefaultValuedAttr<Npu_Real, "0">:$alpha),
                   "(`alpha` $alpha^)?"> {
  let summary = "A function of each element";
  let description = [{
    The kinds are not, abs, neg, sign, floor, ceil, round, sqrt, rsqrt, reciprocal, exp, log, erf,
    sin, cos, tan, tanh, sigmoid, silu, softplus, hard_swish, leaky_relu, hard_sigmoid, elu, gelu,
    asin, acos, atan, sinh, cosh, asinh, acosh and atanh. `alpha` is that of leaky_relu, elu or
    hard_sigmoid, whose beta is 0.5; an alpha of 1 selects gelu's tanh form.
  }];
}

def Npu_BinaryOp : Npu_FamilyOp<"binary", (ins Npu_Tensor:$lhs, Npu_Tensor:$rhs)> {
  let summary = "A function of two tensors of one rank, whose extents of 1 broadcast";
  let description = [{
    The kinds are add, sub, mul, div, pow, mod, rem, min, max, prelu, equal, less, less_equal, and,
    or, xor, shift_left and shift_right. They mean what tin's ops of those names do.
  }];
}

def Npu_SelectOp : Npu_TensorOp<"select", (ins Npu_Tensor:$condition, Npu_Tensor:$on_true,
                                               Npu_Tensor:$on_false)> {
  let summary = "Chooses each element from one of two tensors; all three broadcast";
}

#endif
