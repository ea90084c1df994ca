// Ops that make tensors, or move elements without computing on them.
#ifndef TIN_SHAPE_OPS
#define TIN_SHAPE_OPS

include "tinsmith/Dialect/Tin/IR/TinBase.td"

def Tin_ConstantOp : Tin_Op<"constant", [Pure, ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known at compile time";
  let description = [{
    Small tensors are `dense`, and weights are `dense_resource` blobs.

    ```mlir
    %0 = tin.constant dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Tin_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tin_ExtentsOp : Tin_TensorOp<"extents"> {
  let summary = "Expressions of named dimensions, as data";
  let description = [{
    The result holds the values in row-major order.

    ```mlir
    %0 = tin.extents <batch, 2*length> : tensor<2xi64>
    ```
  }];
  let arguments = (ins Tin_DimsAttr:$values);
  let results = (outs Tin_IndexTensor:$result);
  let assemblyFormat = "$values attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tin_IotaOp : Tin_TensorOp<"iota"> {
  let summary = "Each element's index along an axis";
  let description = [{
    ```mlir
    %0 = tin.iota axis 0 : tensor<?xi64, #tin.dims<length>>
    ```
  }];
  let arguments = (ins I64Attr:$axis);
  let results = (outs Tin_IndexTensor:$result);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
}

def Tin_RequireOp : Tin_Op<"require", [MemoryEffects<[MemWrite]>]> {
  let summary = "A relation between two extents that is checked at run time";
  let description = [{
    Other ops take for granted what their verifiers cannot disprove; this is where it is checked,
    as soon as its dimensions have values. In the message, `{0}` and `{1}` stand for the two values.

    ```mlir
    tin.require <at_most> <length, 512> "the length is {0}, but at most {1} is possible"
    ```
  }];
  let arguments = (ins Tin_RelationAttr:$relation, Tin_DimsAttr:$sides, StrAttr:$message);
  let assemblyFormat = "$relation $sides $message attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether the relation holds, where that can be proved or disproved.
    static std::optional<bool> decide(Relation relation, const Dim &left, const Dim &right);
  }];
}

class Tin_MovementOp<string mnemonic, dag attributes = (ins), string format = "",
                     list<Trait> traits = []>
    : Tin_TensorOp<mnemonic, traits # [SameOperandsAndResultElementType]> {
  let arguments = !con((ins Tin_Tensor:$input), attributes);
  let assemblyFormat = "$input " # format # " attr-dict `:` type($input) `->` type($result)";
}

defvar Tin_ViewTraits = [DeclareOpInterfaceMethods<Tin_View>];
defvar Tin_PermutingTraits = Tin_ViewTraits # [DeclareOpInterfaceMethods<Tin_PermutingView>];

def Tin_ReshapeOp : Tin_MovementOp<"reshape", (ins), "", Tin_PermutingTraits> {
  let summary = "The same elements, in row-major order, under another shape";
  let description = [{
    ```mlir
    %1 = tin.reshape %0 : tensor<2x3xf32> -> tensor<6xf32>
    ```
  }];
  let hasFolder = 1;
}

def Tin_TransposeOp : Tin_MovementOp<"transpose", (ins DenseI64ArrayAttr:$permutation),
                                     "$permutation", Tin_PermutingTraits # [Tin_Infers<>]> {
  let summary = "Reorders axes: the result's axis `i` is the input's axis `permutation[i]`";
  let description = [{
    ```mlir
    %1 = tin.transpose %0 [2, 0, 1] : tensor<2x3x4xf32> -> tensor<4x2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Tin_BroadcastOp : Tin_MovementOp<"broadcast", (ins), "", Tin_ViewTraits> {
  let summary = "Repeats along axes of extent 1 and along new leading axes, as NumPy does";
  let description = [{
    A symbolic extent that differs from the result's is, at run time, either 1 or equal to it.

    ```mlir
    %1 = tin.broadcast %0 : tensor<3x1xf32> -> tensor<2x3x4xf32>
    ```
  }];
  let hasFolder = 1;
}

def Tin_SliceOp : Tin_MovementOp<"slice", (ins Tin_DimsAttr:$starts, DenseI64ArrayAttr:$steps),
                                 "`from` $starts `by` $steps", Tin_ViewTraits> {
  let summary = "`result[i] = input[starts + i * steps]`, on every axis";
  let description = [{
    Steps may be negative. Every index that is read lies inside the input.

    ```mlir
    %1 = tin.slice %0 from <0, 1> by [1, 2] : tensor<2x6xf32> -> tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Tin_ConcatOp : Tin_TensorOp<"concat", [SameOperandsAndResultElementType, Tin_Infers<>]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    ```mlir
    %2 = tin.concat %0, %1 axis 0 : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Variadic<Tin_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = !strconcat("$inputs `axis` $axis ", Tin_Signature.format);
  let hasFolder = 1;
}

def Tin_PadOp : Tin_TensorOp<"pad", [SameOperandsAndResultElementType]> {
  let summary = "Extends a tensor: `result[i] = input[i - low]` where that lies inside";
  let description = [{
    The result's shape says how much is added at the high end. No amount is negative. `fill` has
    rank 0, and only the constant mode reads it.

    ```mlir
    %1 = tin.pad <constant> %0, %zero low <1> : (tensor<2xf32>, tensor<f32>) -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Tin_Tensor:$input, Tin_Tensor:$fill, Tin_DimsAttr:$low,
                       Tin_PadModeAttr:$mode);
  let assemblyFormat = !strconcat("$mode $input `,` $fill `low` $low ", Tin_Signature.format);
  let hasFolder = 1;
  let extraClassDeclaration = [{ Shape getHigh(); }];
}

class Tin_GatherBase<string mnemonic>
    : Tin_TensorOp<mnemonic, [AllElementTypesMatch<["input", "result"]>, Tin_Infers<>]> {
  let arguments = (ins Tin_Tensor:$input, Tin_IndexTensor:$indices, I64Attr:$axis);
  let assemblyFormat = !strconcat("$input `,` $indices `axis` $axis ", Tin_Signature.format);
}

def Tin_GatherOp : Tin_GatherBase<"gather"> {
  let summary = "Takes whole slices along an axis, which the indices' axes replace";
  let description = [{
    A negative index counts from the end. One outside the axis is an error at run time.

    ```mlir
    %2 = tin.gather %0, %1 axis 0 : (tensor<9x4xf32>, tensor<2x3xi64>) -> tensor<2x3x4xf32>
    ```
  }];
}

def Tin_GatherElementsOp : Tin_GatherBase<"gather_elements"> {
  let summary = "Takes single elements: the index along `axis` comes from `indices`";
  let description = [{
    The result has the shape of the indices, which follow the rules of `tin.gather`.

    ```mlir
    %2 = tin.gather_elements %0, %1 axis 1 : (tensor<2x9xf32>, tensor<2x3xi64>) -> tensor<2x3xf32>
    ```
  }];
}

def Tin_ScatterOp : Tin_TensorOp<"scatter", [AllTypesMatch<["input", "result"]>,
                                             AllElementTypesMatch<["input", "updates"]>,
                                             Tin_InferShape, Tin_Anchor]> {
  let summary = "A matrix with some of its rows replaced, or combined with others";
  let description = [{
    Row `i` of `updates` goes to row `indices[i]`, in order. An index below 0 or past the rows is
    an error at run time.

    ```mlir
    %3 = tin.scatter %0, %1, %2 : (tensor<9x4xf32>, tensor<2xi64>, tensor<2x4xf32>) -> tensor<9x4xf32>
    ```
  }];
  let arguments = (ins Tin_Tensor:$input, Tin_I64Tensor:$indices,
                       Tin_Tensor:$updates, OptionalAttr<Tin_ReduceKindAttr>:$kind);
  let assemblyFormat = !strconcat("($kind^)? operands ", Tin_Signature.format);
}

def Tin_OpaqueOp : Tin_Op<"opaque"> {
  let summary = "A node of the model that is carried along without being understood";
  let description = [{
    `node` is the serialised ONNX node. No target compiles this op, and the exporter writes it
    back. Its operands and results may have any type.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$domain, StrAttr:$op_type,
                       StrAttr:$node);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = !strconcat("$domain $op_type `(` $inputs `)` ", Tin_Signature.format);
}

#endif
