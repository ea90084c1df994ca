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

def Tin_RescaleOp : Tin_IntegerOp<"rescale"> {
  let summary = "`clamp((input * multiplier / 2^32 + offset) >> shift, low, high)`";
  let description = [{
    A `tin.requantize` in fixed point. The quotient and the shift round down, and the sum wraps.

    ```mlir
    %3 = tin.rescale %0, %1, %2 {shift = 10, low = 0, high = 255}
        : (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xui8>
    ```
  }];
  let arguments = (ins Tin_TensorOf<[I32], "tensor of i32">:$input,
                       Tin_TensorOf<[I32], "tensor of i32">:$multiplier,
                       Tin_TensorOf<[I32], "tensor of i32">:$offset,
                       ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<31>]>:$shift,
                       I64Attr:$low, I64Attr:$high);
  let results = (outs Tin_Int8Tensor:$result);
  let hasVerifier = 1;
}

def Tin_LookupOp : Tin_IntegerOp<"lookup"> {
  let summary = "`table[input]`, where the index is the input's bits read as unsigned";
  let arguments = (ins Tin_Int8Tensor:$input,
                       ConfinedAttr<DenseI8ArrayAttr, [DenseArrayCount<256>]>:$table);
  let results = (outs Tin_Int8Tensor:$result);
}

def Tin_BlockMatMulOp : Tin_TensorOp<"block_matmul", [
    AllElementTypesMatch<["input", "result"]>, Tin_Infers<>, Tin_Decomposes<>,
    DeclareOpInterfaceMethods<Tin_Anchor, ["getOperationFactors"]>]> {
  let summary = "A matmul in integers, whose operands have a scale for each block of the depth";
  let description = [{
    The input is `[..., K]`. Each block of it is rounded to the integers from -127 to 127, with the
    scale that makes its largest magnitude 127. A block with a NaN or an infinity leaves no result of
    its row finite.

    The weights are in strips of 16 columns, as `[strips, blocks, words, 16, 4]`, of which the result
    has the first `columns`. With 8 `bits`, a word is four steps of the depth. With 4, it is eight:
    four in its lower nibbles, and then four in its upper ones. A block has 16 or 32 steps.

    `scales` and `zero_points` are `[strips, ceil(blocks / blocks_per_scale), 16]`. A weight is
    `(level - zero_point) * scale`, and the zero point is by default `2^(bits - 1)`.

    ```mlir
    %3 = tin.block_matmul %0, %1, %2 {bits = 4, columns = 30, blocks_per_scale = 1}
        : (tensor<5x64xf32>, tensor<2x2x4x16x4xui8>, tensor<2x2x16xbf16>) -> tensor<5x30xf32>
    ```
  }];
  let arguments = (ins Tin_F32Tensor:$input, Tin_TensorOf<[UI8], "tensor of ui8">:$weights,
                       Tin_TensorOf<[F32, BF16], "tensor of f32 or bf16">:$scales,
                       Optional<Tin_TensorOf<[UI8], "tensor of ui8">>:$zero_points,
                       I64Attr:$bits, I64Attr:$columns, I64Attr:$blocks_per_scale);
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
  let extraClassDeclaration = [{
    static constexpr int64_t kStripWidth = 16;
    /// A block's scale is at least this over 127, so that its inverse is finite.
    static constexpr float kLeastMagnitude = 0x1p-119F;
    /// The steps of the depth in a block.
    int64_t getBlockSize();
  }];
}

#endif
