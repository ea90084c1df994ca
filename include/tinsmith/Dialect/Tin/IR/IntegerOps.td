// The ops that a quantized graph is lowered to. Around a conv or matmul of i32, they make up an
// integer kernel.
#ifndef TIN_INTEGER_OPS
#define TIN_INTEGER_OPS

include "tinsmith/Dialect/Tin/IR/TinBase.td"

def Tin_Int8Tensor : Tin_TensorOf<[I8, UI8], "tensor of 8-bit integers">;
def Tin_F32Tensor : Tin_TensorOf<[F32], "tensor of f32">;

class Tin_IntegerOp<string mnemonic, list<Trait> traits = []>
    : Tin_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Tin_Elementwise>]> {
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
}

def Tin_WidenOp : Tin_IntegerOp<"widen", [AllTypesMatch<["input", "zero_point"]>]> {
  let summary = "`input - zero_point`, in 32 bits";
  let description = [{
    It is never stored. A conv or matmul of two widened tensors multiplies their 8-bit integers.

    ```mlir
    %2 = tin.widen %0, %1 : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi32>
    ```
  }];
  let arguments = (ins Tin_Int8Tensor:$input, Tin_Int8Tensor:$zero_point);
  let results = (outs Tin_TensorOf<[I32], "tensor of i32">:$result);
}

def Tin_RequantizeOp : Tin_IntegerOp<"requantize"> {
  let summary = "`clamp(round(input * multiplier + offset) + zero_point, low, high)`";
  let description = [{
    Computes in `f32`, and rounds half to even. With a float input, NaN gives the zero point. With
    an integer input, the multiplier and the offset must be finite.

    ```mlir
    %3 = tin.requantize %0, %1, %2 {zero_point = 3, low = 0, high = 255}
        : (tensor<4xi32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xui8>
    ```
  }];
  let arguments = (ins Tin_TensorOf<[F32, I32, I8, UI8], "tensor of f32, i32 or 8-bit integers">:$input,
                       Tin_F32Tensor:$multiplier, Tin_F32Tensor:$offset,
                       I64Attr:$zero_point, I64Attr:$low, I64Attr:$high);
  let results = (outs Tin_Int8Tensor:$result);
  let hasVerifier = 1;
}

def Tin_LookupOp : Tin_IntegerOp<"lookup"> {
  let summary = "`table[input]`, where the index is the input's bits read as unsigned";
  let arguments = (ins Tin_Int8Tensor:$input,
                       ConfinedAttr<DenseI8ArrayAttr, [DenseArrayCount<256>]>:$table);
  let results = (outs Tin_Int8Tensor:$result);
}

#endif
