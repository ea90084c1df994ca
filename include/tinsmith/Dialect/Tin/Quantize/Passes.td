// The passes that quantize a graph, and that spell quantization in types.
#ifndef TIN_QUANTIZE_PASSES
#define TIN_QUANTIZE_PASSES

include "mlir/Pass/PassBase.td"

def QuantizePass : Pass<"quantize", "::mlir::ModuleOp"> {
  let summary = "Quantizes the convolutions, matmuls and tables of a simplified graph";
  let description = [{
    This is the rewrite of `tinsmith quantize`, without what needs samples: static ranges and the
    factors of equalisation come from a range table. It begins with `expand-composites`.

    ```
    int8-static:   conv(x, w, b) -> conv(dequantize(quantize(x)), dequantize(w8), dequantize(b32))
    int8-dynamic:  the same with a float bias, and the extremes of each row of x as its range
    int8-weights:  conv(x, w, b) -> conv(x, dequantize(w8), b)
    int4-weights:  the same with values from -8 to 7, and a scale for each block
    int4:          the same, and a target may round the input of each matmul to int8
    ```

    No quantize stands inside the elementwise ops that follow a convolution. Tensors between which
    data only moves share a range.
  }];
  let options = [
    Option<"scheme", "scheme", "std::string", [{"int8-static"}], "One of the five above">,
    Option<"ranges", "ranges", "std::string", "", "The file of a range table">,
    ListOption<"exclude", "exclude", "std::string", "The layers that stay in float">,
    Option<"perTensor", "per-tensor", "bool", "false", "One scale for each tensor">,
    Option<"signedActivations", "signed-activations", "bool", "false", "int8 instead of uint8">,
    Option<"unsignedWeights", "unsigned-weights", "bool", "false", "With zero points">,
    Option<"everyOp", "every-op", "bool", "false", "Quantizes between all ops">];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
}

def EqualizeWeightsPass : Pass<"equalize-weights", "::mlir::ModuleOp"> {
  let summary = "Gives each channel the same largest weight in the layers that write and read it";
  let description = [{
    `f` has a positive factor for each channel. It may pass through ReLU, leaky ReLU, pools,
    reductions, reshapes, transposes, sums of scaled tensors and products with a broadcast one.

    ```
    conv(relu(conv(x, v, b)), w) -> conv(relu(conv(x, v * f, b * f)), w / f)
    ```
  }];
}

def LowerQuantTypesPass : Pass<"lower-quant-types", "::mlir::func::FuncOp"> {
  let summary = "Turns upstream's quantized types into scales and zero points that are operands";
  let description = [{
    Takes `!quant.uniform` per tensor, per channel and per block. A tensor of such a type, be it an
    input or an output, becomes one of its storage type. Every other pass begins with
    this one.

    ```
    quant.qcast x -> tin.quantize(x, scale, zero_point), clamped if the type has narrower bounds
    quant.dcast q -> tin.dequantize(q, scale, zero_point)
    quant.scast q -> q, or a tin.cast between signless and unsigned
    ```
  }];
}

def RaiseQuantTypesPass : Pass<"raise-quant-types", "::mlir::func::FuncOp"> {
  let summary = "Spells constant scales and zero points as upstream's quantized types";
  let description = [{
    The inverse of `lower-quant-types`, for parameters that are per tensor or per channel. Those
    that vary by block or at run time, and scales that are not positive, stay operands.

    ```
    tin.dequantize(tin.quantize(x, s, z), s, z) -> quant.dcast(quant.qcast x)
    tin.dequantize(q, s, z)                     -> quant.dcast(quant.scast q)
    ```
  }];
}

#endif
