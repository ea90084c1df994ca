// Primitives that combine many elements into one.
#ifndef TIN_REDUCTION_OPS
#define TIN_REDUCTION_OPS

include "tinsmith/Dialect/Tin/IR/TinBase.td"

// An anchor that reads each element of its input for many results.
class Tin_ReusingOp<string mnemonic, list<Trait> traits>
    : Tin_TensorOp<mnemonic,
                   traits # [DeclareOpInterfaceMethods<Tin_Anchor, ["getOperationFactors"]>]> {
  code methods = "";
  let extraClassDeclaration = "bool reusesInput() { return true; }" # methods;
}

def Tin_ReduceOp
    : Tin_TensorOp<"reduce", [SameOperandsAndResultElementType, Tin_Infers<>, Tin_Anchor]> {
  let summary = "Combines elements along axes, which stay with an extent of 1";
  let description = [{
    The axes ascend. `max` and `min` give NaN if any element is NaN, and the type's lowest or
    highest value (an infinity, for floats) if there is no element. The mean of integers truncates.

    ```mlir
    %1 = tin.reduce <sum> %0 axes [1] : tensor<2x3xf32> -> tensor<2x1xf32>
    ```
  }];
  let arguments = (ins Tin_NumberTensor:$input, Tin_ReduceKindAttr:$kind, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$kind $input `axes` $axes attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Tin_ArgReduceOp
    : Tin_TensorOp<"arg_reduce", [Tin_Infers<["inferShape", "inferElementType"]>, Tin_Anchor]> {
  let summary = "The index of the largest or smallest element along an axis";
  let description = [{
    Of equal elements the first wins, or the `last`. NaN wins over any number, as in NumPy.

    ```mlir
    %1 = tin.arg_reduce <max> %0 axis 1 : tensor<2x3xf32> -> tensor<2x1xi64>
    ```
  }];
  let arguments = (ins Tin_NumberTensor:$input, Tin_ReduceKindAttr:$kind, I64Attr:$axis,
                       UnitAttr:$last);
  let results = (outs Tin_I64Tensor:$result);
  let assemblyFormat = "$kind $input `axis` $axis attr-dict `:` type($input) `->` type($result)";
}

def Tin_ScanOp : Tin_TensorOp<"scan", [SameOperandsAndResultType, Tin_InferShape, Tin_Anchor]> {
  let summary = "Running sums or products along an axis";
  let description = [{
    An `exclusive` scan leaves each element out of its own result. A `reverse` one starts at the end.

    ```mlir
    %1 = tin.scan <sum> %0 axis 0 : tensor<5xf32>
    ```
  }];
  let arguments = (ins Tin_NumberTensor:$input, Tin_ReduceKindAttr:$kind, I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reverse);
  let assemblyFormat = "$kind $input `axis` $axis attr-dict `:` type($result)";
}

def Tin_ArgSortOp
    : Tin_TensorOp<"arg_sort", [Tin_Infers<["inferShape", "inferElementType"]>, Tin_Anchor]> {
  let summary = "The indices that sort the last axis";
  let description = [{
    Equal elements keep their order, also when `descending`. NaN is larger than any number. With a
    `count`, which is at most the axis's extent, the result has only the first so many indices.

    ```mlir
    %1 = tin.arg_sort %0 : tensor<2x3xf32> -> tensor<2x3xi64>
    ```
  }];
  let arguments = (ins Tin_NumberTensor:$input, UnitAttr:$descending,
                       OptionalAttr<Tin_DimsAttr>:$count);
  let results = (outs Tin_I64Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Tin_MatMulOp
    : Tin_ReusingOp<"matmul", [SameOperandsAndResultElementType, Tin_Infers<>, Tin_Contracts]> {
  let summary = "`[..., M, K] x [..., K, N]`";
  let description = [{
    `rhs` has the batch axes of `lhs`, or none.

    ```mlir
    %2 = tin.matmul %0, %1 : (tensor<8x2x3xf32>, tensor<3x4xf32>) -> tensor<8x2x4xf32>
    ```
  }];
  let arguments = (ins Tin_NumberTensor:$lhs, Tin_NumberTensor:$rhs);
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
}

// Slides a window over one or more spatial axes. Tensors are `[N, C, spatial...]`, or with
// `channels_last` `[N, spatial..., C]`.
class Tin_WindowOp<string mnemonic, dag leading, dag trailing, list<Trait> traits>
    : Tin_ReusingOp<mnemonic, [SameOperandsAndResultElementType] # traits> {
  let arguments = !con(leading,
      (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, Tin_DimsAttr:$pads_low,
           Tin_DimsAttr:$pads_high),
      trailing, (ins UnitAttr:$channels_last));
  let methods = [{ Window getWindow(); }];
}

class Tin_ConvolutionOp<string mnemonic, Type type, list<Trait> traits = []>
    : Tin_WindowOp<mnemonic, (ins type:$input, type:$weight, Optional<type>:$bias),
                   (ins I64Attr:$groups), traits # [Tin_Infers<>, Tin_Contracts]> {
  let assemblyFormat = [{
    $input `,` $weight (`,` $bias^)? `strides` $strides `dilations` $dilations
    `pads` $pads_low $pads_high `groups` $groups attr-dict `:` functional-type(operands, results)
  }];
}

def Tin_ConvOp : Tin_ConvolutionOp<"conv", Tin_NumberTensor> {
  let summary = "Convolution over any number of spatial axes";
  let description = [{
    Tensors are `[N, C, spatial...]`, or `[N, spatial..., C]` with `channels_last`. In both layouts
    the weight is `[outputs, inputs / groups, kernel...]`, and the bias `[outputs]`.

    ```mlir
    %2 = tin.conv %0, %1 strides [1] dilations [1] pads <1> <1> groups 1
        : (tensor<1x3x8xf32>, tensor<4x3x3xf32>) -> tensor<1x4x8xf32>
    ```
  }];
}

def Tin_PoolOp : Tin_WindowOp<"pool",
    (ins Tin_NumberTensor:$input, Tin_ReduceKindAttr:$kind, DenseI64ArrayAttr:$kernel),
    (ins UnitAttr:$count_padding), [Tin_Infers<["inferShape", "verifyResultShape"]>]> {
  let summary = "The maximum, mean or sum of each window";
  let description = [{
    The result's shape says how many windows there are, so the last may reach past the padding.
    Only elements of the input are combined. A mean divides by their number, or with
    `count_padding` by the number of positions inside the padded input.

    ```mlir
    %1 = tin.pool <max> %0 kernel [2] strides [2] dilations [1] pads <0> <0>
        : tensor<1x3x8xf32> -> tensor<1x3x4xf32>
    ```
  }];
  let assemblyFormat = [{
    $kind $input `kernel` $kernel `strides` $strides `dilations` $dilations
    `pads` $pads_low $pads_high attr-dict `:` type($input) `->` type($result)
  }];
}

#endif
