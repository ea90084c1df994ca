// The passes that choose layouts, and remove the ops that only move data.
#ifndef TIN_LAYOUT_PASSES
#define TIN_LAYOUT_PASSES

include "mlir/Pass/PassBase.td"

def ExpandCompositesPass : Pass<"expand-composites", "::mlir::ModuleOp"> {
  let summary = "Decomposes the composites that stand for whole layers, and simplifies the result";
  let description = [{
    ```
    conv_transpose(x, w)      => a conv for each set of phases with equal taps, interleaved
    resize(x)                 => for each axis, a weighted sum of gathers, or a broadcast
    group_norm(x, g, b)       => layer_norm(reshape(x)) * g + b
    rotary_embedding(x, c, s) => concat(a * c - b * s, a * s + b * c, rest), for slices a and b of x
    cache_update(c, r)        => concat(c, r), or with offsets a scatter
    recurrent(x, w, r, h)     => a loop over the rows of matmul(x, transpose(w))
    attention(q, k, v) {...}  => plain attention, with repeated heads and its limits as a mask
    ```

    If it finds none of these, it does nothing. The other composites are left for `decompose`, since
    simplification recognises or folds them.
  }];
  let options = [
    ListOption<"keep", "keep", "std::string", "The composites to keep whole, such as resize">,
    Option<"plainAttention", "plain-attention", "bool", "true",
           "Attention that is kept still loses its head groups and limits">,
    Option<"simplify", "simplify", "bool", "true", "Off where the simplify phase follows anyway">];
}

def ChannelsLastPass : Pass<"channels-last", "::mlir::func::FuncOp"> {
  let summary = "Makes convolutions and pools channels-last";
  let description = [{
    Applies to one, two or three spatial axes, and also to transposed convolutions and group norms.
    Weights stay as they are, and `remove-reshapes` then cancels the transposes between layers.

    ```
    conv(x, w) => transpose(conv(transpose(x, [0, 2, 3, 1]), w) {channels_last}, [0, 3, 1, 2])
    ```
  }];
}

def RemoveReshapesPass : Pass<"remove-reshapes", "::mlir::func::FuncOp"> {
  let summary = "Moves reshapes and transposes until they merge, cancel or fold into weights";
  let description = [{
    A chain of reshapes and transposes becomes at most one transpose between two reshapes, unless
    its reshapes cut across the axes that its transposes move.

    ```
    reshape(reshape(x))                      => reshape(x)
    transpose(reshape(transpose(x)))         => reshape(x), where no element moves
    transpose(x: [N, 1, 1, C], [0, 3, 1, 2]) => reshape(x)
    ```

    Both kinds of view move through elementwise ops. Transposes also move through `reduce`,
    `arg_reduce`, `scan`, `softmax`, `batch_norm`, `concat`, `slice`, `pad`, `gather_elements` and a
    `gather` with a vector of indices. Constants and broadcasts follow.

    ```
    add(transpose(x), transpose(y)) => transpose(add(x, y))
    mul(transpose(x), broadcast(s)) => transpose(mul(x, broadcast(transpose'(s))))
    concat(transpose(x), transpose(y), axis) => transpose(concat(x, y, axis'))
    ```

    Connected ops move together, and only where that leaves fewer transposes, else transposes of
    fewer elements, else fewer views, else an op next to its producer.

    A reordering within the rows of a matmul's input or result folds into its constant matrix.

    ```
    matmul(flatten(transpose(x)), w) => matmul(flatten(x), reorder_rows(w))
    transpose(reshape(matmul(x, w))) => reshape(matmul(x, reorder_columns(w)))
    ```
  }];
  let options = [Option<"remarks", "remarks", "bool", "false",
                        "Says why each reshape or transpose stayed">];
}

def ExplainReshapesPass : Pass<"explain-reshapes", "::mlir::func::FuncOp"> {
  let summary = "Says why each reshape and transpose is there";
  let description = [{
    Changes nothing, and is meant to follow `remove-reshapes`. Each remark names the neighbour that
    holds the view in place, and says whether the view is free.

    ```
    reshape to [1, 512] stays after reduce 'pool': matmul 'fc' depends on the axes of its operand;
    it is a free view of the same bytes
    ```
  }];
}

def LowerTilePass : Pass<"lower-tile", "::mlir::func::FuncOp"> {
  let summary = "Turns tiles into broadcasts";
  let description = [{
    Each tiled axis that is longer than 1 splits in two. An elementwise user computes in the split
    shape, where it reads every operand in runs.

    ```
    tile(x: [1, B], [R, 1]) => broadcast(x, [R, B])
    tile(x: [A], [R])       => reshape(broadcast(x, [R, A]), [R * A])
    add(tile(x, [R]), y)    => reshape(add(broadcast(x, [R, A]), reshape(y, [R, A])), [R * A])
    ```
  }];
  let options = [Option<"foldOnly", "fold-only", "bool", "false",
                        "Keeps whole the tiles that are not a plain broadcast">];
}

def LowerReorgPass : Pass<"lower-reorg", "::mlir::func::FuncOp"> {
  let summary = "Folds space-to-depth and depth-to-space into convolutions, or lowers them";
  let description = [{
    Finds both ops, in both channel orders, in chains of reshapes and transposes, and finds
    space-to-depth in a concat of strided slices (YOLO's Focus stem).

    ```
    reshape(transpose(reshape(x)))                => space_to_depth(x) or depth_to_space(x)
    concat(x[::2, ::2], ..., x[1::2, 1::2], 1)    => space_to_depth(x)
    conv(space_to_depth(x, b), w, stride, pad)    => conv(x, depth_to_space(w, b), b*stride, b*pad)
    depth_to_space(conv(x, w)) <channel_major>    => depth_to_space(conv(x, w')) <block_major>
    any other reorg                               => reshape(transpose(reshape(x)))
    ```

    The folds need constant weights. Space-to-depth does not fold into a dilated kernel, nor into
    groups that part the phases of a channel. Depth-to-space changes its order only after a
    convolution of one group that has no other user.
  }];
  let options = [Option<"foldOnly", "fold-only", "bool", "false",
                        "Keeps whole the reorgs that do not fold">];
}

#endif
