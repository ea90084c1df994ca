// The passes that make a graph simpler for any target.
#ifndef TIN_SIMPLIFY_PASSES
#define TIN_SIMPLIFY_PASSES

include "mlir/Pass/PassBase.td"

def FoldConstantsPass : Pass<"fold-constants", "::mlir::func::FuncOp"> {
  let summary = "Computes the ops that depend only on constants";
  let description = [{
    ```
    op(constants)                          -> constant
    elementwise(broadcast(a), broadcast(b)) -> broadcast(constant)
    ```

    These stay as they are:

    - A broadcast, tile or iota that grows data, and a view of one. The ops that read it may fold.
    - `tin.dequantize`, so that quantized weights stay quantized.
    - An op whose result has more than 2^18 elements and more than the constants that it frees.
      A constant with `n` uses counts for `1 / n` of its size, so a large shared weight is split
      but not copied.
    - An op that takes more than 2^31 arithmetic operations, or reads a broadcast, tile or iota that has
      more than 2^24 elements and more than the result.
    - An op that would fail, such as a gather outside its axis. The error comes at run time.
  }];
}

def DecomposePass : Pass<"decompose", "::mlir::ModuleOp"> {
  let summary = "Writes composite ops in terms of primitives";
  let description = [{
    ```
    softmax(x)                 -> e / sum(e),  e = exp(x - max(x))
    softmax(x) {log}           -> d - log(sum(exp(d))),  d = x - max(x)
    rms_norm(x, g)             -> x * (1 / sqrt(mean(x * x) + epsilon)) * g
    layer_norm(x, g, b)        -> rms_norm(x - mean(x), g) + b
    batch_norm(x, g, b, m, v)  -> x * a + (b - m * a),  a = g / sqrt(v + epsilon)
    attention(q, k, v, mask)   -> matmul(softmax(matmul(q, transpose(k)) * scale + mask), v)
    tile(x)                    -> reshape(broadcast(reshape(x)))
    space_to_depth(x)          -> reshape(transpose(reshape(x))), and depth_to_space likewise
    ```

    The other composites decompose as in `expand-composites`. Norms, softmax and attention of `f16`
    and `bf16` are computed in `f32`. The two vectors of a batch norm are folded where they are
    constant and finite, and the mean is within 256 deviations of 0; else it becomes
    `(x - m) * a + b`. With `zero_nans`, attention's weights `p` become `select(is_nan(p), 0, p)`.
  }];
  let options = [ListOption<"keep", "keep", "std::string",
                            "The composites to keep whole, such as softmax,layer_norm">];
}

def FoldIntoWeightsPass : Pass<"fold-into-weights", "::mlir::func::FuncOp"> {
  let summary = "Folds scales, biases, batch norms and pads into convolutions, matmuls and pools";
  let description = [{
    `s` and `t` are constants with one value, or one for each channel. A batch norm counts as
    `* s + t`, and reshapes and transposes that keep the channel axis may lie in between.

    ```
    conv(x, w, b) * s + t            -> conv(x, w * s, b * s + t)
    (matmul(x, w) + b) * s + t       -> matmul(x, w * s) + (b * s + t)
    conv(x * s, w), matmul(x * s, w) -> conv(x, w * s), matmul(x, w * s)
    attention(matmul(x, w) + b, ...) -> its scale moves into w and b
    conv(pad(x, 0))                  -> conv(x), with wider pads
    pool<mean or sum>(pad(x, 0))     -> pool(x), with wider pads that count
    pool<max>(pad(x, -inf))          -> pool(x), with wider pads
    pool<max>(pad(relu(x), 0))       -> pool(relu(x)), with wider pads
    ```

    Only floats are scaled. A pad folds into a pool only where each window still meets the input.
    No scale or bias folds if:

    - A value on the way has another user, or a shared weight of more than 2^18 elements would be
      copied.
    - The weights would leave the range of their type or of f16. One channel may be too small for
      f16, as a dead one is, unless it is an output or reaches a divisor, a logarithm or a root.
    - The scale of an input is above 256 or below 1 / 256.
    - The bias would swallow an epsilon, or cancel against the shift.
    - The weights are whole numbers or short binary fractions, and the result's last bit is read.
  }];
}

def RecognizeOpsPass : Pass<"recognize-ops", "::mlir::func::FuncOp"> {
  let summary = "Finds the activations, norms and attention that exporters spell out";
  let description = [{
    ```
    x * sigmoid(x),  x / (1 + exp(-x))                          -> silu(x)
    x * (1 + erf(x / sqrt(2))) / 2                              -> gelu(x)
    x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2     -> gelu(x) {tanh}
    clamp(a * x + b, 0, c) / c                                  -> hard_sigmoid(x)
    x * clamp(x + 3, 0, 6) / 6                                  -> hard_swish(x)
    x / sqrt(mean(x^2) + epsilon) * g                           -> rms_norm(x, g)
    d / sqrt(mean(d^2) + epsilon) * g + b,  d = x - mean(x)     -> layer_norm(x, g, b)
    x * r + (b - mean(x) * r),  r = g / sqrt(mean(d^2) + epsilon) -> layer_norm(x, g, b)
    matmul(softmax(matmul(q * a, k * b) * c + mask), v)         -> attention(q, transpose(k), v, mask)
    ```

    Operands may come in any order, a power may be a product, and a division may be a product with
    the reciprocal. Scales, biases and the mask are optional. Constants must be right to within the
    rounding of their type, norms must be over the last axes, and no value inside a pattern may have
    a user outside it. A mask that is applied by `tin.select` is not attention's: it also hides NaN.
    The guard `select(is_nan(p), 0, p)` on the softmax becomes attention's `zero_nans`.
    A hard sigmoid or swish stays spelt out where a floor, a comparison or a similar step reads it.
  }];
  let options = [ListOption<"except", "except", "std::string",
                            "The ops to leave spelt out, such as silu,attention">];
}

def RecognizeDecodersPass : Pass<"recognize-decoders", "::mlir::func::FuncOp"> {
  let summary = "Finds the causal limits, head groups and rotary embeddings that exporters spell out";
  let description = [{
    ```
    attention(q, repeat(k), repeat(v))         -> attention(q, k, v)
    attention(q, k, v, j - i <= n ? m : -inf)  -> attention(q, k, v, m) {causal, offset = n}
    softmax(select(j - i <= n, q * k, -inf)) * v -> attention(q, k, v) {causal, offset = n}
    x * cos + concat(-b, a) * sin              -> rotary_embedding(x, cos, sin), for halves a and b of x
    ```

    `i` is the query and `j` the key. The mask may be any formula of elementwise ops, views and
    triangular constants. It is simplified for each band between the diagonals that it tests, and
    must be the same throughout one band and hide the keys outside it. A band with two ends is a
    `window`. What is left of the mask is usually a row of padding for each item of the batch.

    A key is also hidden by -1e9 or less, or by the lowest f16. Where a row may have no other keys,
    the op keeps that number as `hidden_mask`, or as `hidden_bias` if it was added to the
    rest of the mask. Scores of the form `c * tanh(s / c)` give `softcap = c`. A rotation
    may be interleaved, and each pair must provably have one angle.

    This is no part of `simplify`: it is for a target whose kernels take these forms.
  }];
}

def SimplifyAlgebraPass : Pass<"simplify-algebra", "::mlir::func::FuncOp"> {
  let summary = "Removes identities, and merges chains of casts, clamps, constants and concats";
  let description = [{
    ```
    cast(cast(x))                    -> cast(x), where the first cast changes nothing that is kept
    x * 1, x / 1, x + 0, x - 0, x^1  -> x
    attention(q, k, v, 0)            -> attention(q, k, v)
    x^2, x^3, x^-1                   -> x * x, x * x * x, 1 / x
    x^0.5                            -> sqrt(x), where x cannot be negative or -0
    x / c                            -> x * (1 / c), where 1 / c is a normal number
    (x + a) + b                      -> x + (a + b), for floats of one sign, where a + b keeps b
    (x * a) * b                      -> x * (a * b), for floats where both grow or both shrink
    relu, min, max, clamp in a chain -> one of them
    op(broadcast(a), broadcast(b))   -> broadcast(op(a, b)), for an elementwise op
    concat(a, empty, concat(b, c))   -> concat(a, b, c)
    slice(concat(a, b))              -> slice(a), where it lies inside a
    gather(x, evenly spaced indices) -> reshape(slice(x)), with a tin.require if one is needed
    tin.require                      -> nothing, if it is proved or repeats an earlier one
    ```

    `x * 0` and `x - x` stay, as they are NaN for an infinity. `x + 0` turns -0 into +0, so it stays
    where that sign could reach a divisor or a power; a result of the graph may be -0 where it was
    +0. A rewrite that changes rounding is not made ahead of a floor, a comparison, a cast to
    integers, a divisor, a logarithm or a similar step, where the last bit decides.
  }];
}

#endif
