// The passes that make a quantized graph compute on its integers, for any device with kernels.
#ifndef TINSMITH_INTEGER_PASSES
#define TINSMITH_INTEGER_PASSES

include "mlir/Pass/PassBase.td"

def LowerToIntegersPass : Pass<"lower-to-integers", "::mlir::func::FuncOp"> {
  let summary = "Makes the ops between dequantize and quantize compute on integers";
  let description = [{
    `dq` and `q` are `tin.dequantize` and `tin.quantize` of 8-bit tensors.

    ```
    conv(dq(x), dq(w)), matmul likewise  -> dq(conv(widen(x), widen(w)))
    q(clamp(dq(a) + dq(b) + c))          -> requantize(a, multiplier, b * factor + offset)
    q(f(dq(x))), for elementwise f       -> lookup(x), or x where the table changes nothing
    q(view, concat, pad or max pool)     -> the same op on quantized operands
    ```

    A conv or matmul is computed in integers if its scales and zero points are the same along the
    summed axes, and its accumulators cannot overflow 32 bits. Signed activations become unsigned, with zero points 128 higher.
    Scales merge, so a result may differ by one unit from computing each op in floats.
  }];
}

def FormBlockMatMulsPass : Pass<"form-block-matmuls", "::mlir::func::FuncOp"> {
  let summary = "Computes in integers the matmuls whose weights allow int8 inputs";
  let description = [{
    ```
    matmul(x, dq(w) {tin.int8_inputs})  -> block_matmul(x, packed w)
    matmul(x, dq(a)), matmul(x, dq(b))  -> slices of block_matmul(x, packed a and b)
    ```
    The scales and zero points must be the same within blocks of 16 or 32 steps of the depth. The
    second form merges the projections to queries, keys and values, or to a gate and its input. A
    table that is the transpose of such weights is read from them, and not stored again.
  }];
}

def PackWeightsPass : Pass<"pack-quantized-weights", "::mlir::func::FuncOp"> {
  let summary = "Stores the quantized weights of float layers in the form that kernels read";
  let description = [{
    The outputs become the innermost axis, and values that all fit 4 bits are stored two to a byte.
    Weights that are small, or belong to a depthwise convolution, become floats. A table that is the
    transpose of a matmul's weights is read from them, and not stored again.
  }];
  let options = [Option<"stripWidth", "strip-width", "int64_t", "0",
                        "Stores a matmul's weights in contiguous strips of so many columns">];
}

def RescaleInFixedPointPass : Pass<"rescale-in-fixed-point", "::mlir::func::FuncOp"> {
  let summary = "Requantizes integers without floats";
  let description = [{
    ```
    requantize(x, m, y * f + o) => rescale(x * 2^l, m * 2^(32 + s - l), y * (f * 2^s) + o * 2^s) >> s
    ```

    The shift `s` keeps 8 bits of the fraction at least, and 13 with further terms. Where 32 bits
    have no room for that, the op stays. A result near a tie may differ by one unit.
  }];
}

#endif
