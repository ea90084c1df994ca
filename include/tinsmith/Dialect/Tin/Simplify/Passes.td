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
    - An op that takes more than 2^30 multiplications, or reads a broadcast, tile or iota that has
      more than 2^24 elements and more than the result.
    - An op that would fail, such as a gather outside its axis. The error comes at run time.
  }];
}

def DecomposePass : Pass<"decompose", "::mlir::func::FuncOp"> {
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

    Composites of `f16` and `bf16` are computed in `f32`. The two vectors of a batch norm are folded
    where they are constant; if they are then not finite, it becomes `(x - m) * a + b`. With
    `zero_nans`, attention's weights `p` become `select(is_nan(p), 0, p)`.
  }];
  let options = [ListOption<"keep", "keep", "std::string",
                            "The composites to keep whole, such as softmax,layer_norm">];
}

#endif
