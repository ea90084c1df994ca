// The passes that fit a graph to NPUs.
#ifndef TINSMITH_NPU_PASSES
#define TINSMITH_NPU_PASSES

include "mlir/Pass/PassBase.td"

def ExpandResizesPass : Pass<"npu-expand-resizes", "::mlir::func::FuncOp"> {
  let summary = "Decomposes the resizes that are not lowered as one op";
  let description = [{
    A resize of static shapes stays whole if it repeats each pixel a whole number of times, or if it
    interpolates f32 with at most four taps along each axis, and those are no slices of its input.
    Any other becomes gathers, slices and arithmetic.
  }];
}

def FlattenControlPass : Pass<"npu-flatten-control", "::mlir::ModuleOp"> {
  let summary = "Unrolls loops of a fixed length, and computes both sides of branches";
  let description = [{
    ```
    loop(body, x), 3 times     => body(body(body(x)))
    if(c, a, b)                => select(c, a(), b()), where their shapes agree
    ```

    A loop whose condition comes from data is unrolled up to a limit of 256, with a select after
    each call. An op that would give more than 65,536 others stays, as does one with sizes from data.
  }];
}

def BoundSizesPass : Pass<"npu-bound-sizes", "::mlir::ModuleOp"> {
  let summary = "Gives the results of NonMaxSuppression, NonZero and Compress their largest size";
  let description = [{
    That is done where no later op mixes their rows. An output with such an axis is filled up, and a
    further output says how much of it counts. Rows that are only filtered for a suppression stay
    where they are, and one whose result is cut short takes no more boxes than that.
  }];
  let options = [Option<"target", "target", "std::string", "\"tflite\"", "As for `--target`">];
}

def ExpandOpsPass : Pass<"npu-expand-ops", "::mlir::func::FuncOp"> {
  let summary = "Writes ops that no NPU has in terms of others";
  let description = [{
    ```
    conv(x), over three axes         => conv(concat(planes of x)), over two
    pool(x), over three axes         => pool(pool(x))
    matmul(a: i32, b: i32)           => sum of cast(matmul(f32 parts that sum exactly))
    add(a: ui8, b: ui8)              => cast(add(cast(a), cast(b))), in i32
    quantize(x), with many scales    => cast(round(x / scale) + zero_point)
    ```
  }];
  let options = [Option<"hasFloats", "has-floats", "bool", "true",
                        "Whether the target, or its interpreter, computes in floats">];
}

def RaisePass : Pass<"npu-raise", "::mlir::func::FuncOp"> {
  let summary = "Restores the ops that a model or the importer spells out, and that NPUs have";
  let description = [{
    It runs before `simplify`, which would merge the scales of a QLinearConv or QLinearMatMul.

    ```
    quantize(conv(x - zx, w - zw, b) * (sx * sw / sy), 1, zy)
        => quantize(conv(dequantize(x, sx, zx), dequantize(w, sw, zw), b * sx * sw), sy, zy)
    reshape(broadcast(x)), where it repeats each element => gather(x, [0, 0, 1, 1, ...])
    ```
  }];
}

def IsolateLayersPass : Pass<"npu-isolate-layers", "::mlir::func::FuncOp"> {
  let summary = "Leaves only arithmetic between a dequantize and its quantize";
  let description = [{
    `move` is any op whose elements are copies: a view, concat, pad, gather or largest element.

    ```
    move(dequantize(x))        => dequantize(move(x))
    quantize(move(x))          => move(quantize(x))
    quantize(relu(view(x)))    => view(quantize(relu(x)))
    quantize(dequantize(x))    => x, where they have one scale and zero point
    arg_reduce(dequantize(x))  => arg_reduce(x)
    cast(x: i8 or ui8) to f32  => dequantize(x, 1, 0)
    ```
  }];
}

def SetPortTypesPass : Pass<"npu-set-port-types", "::mlir::ModuleOp"> {
  let summary = "Gives the float inputs and outputs of a quantized function the types of a file's";
  let description = [{
    It follows the pipeline `npu-prepare`, and refuses dynamic dimensions.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"tflite\"", "As for `--target`">,
    Option<"inputType", "input-type", "std::string", "\"auto\"", "As for `--input-type`">,
    Option<"outputType", "output-type", "std::string", "\"auto\"", "As for `--output-type`">];
}

def ConvertTinToNpuPass : Pass<"convert-tin-to-npu", "::mlir::ModuleOp"> {
  let summary = "Replaces a function by an `npu.graph` whose ops its target takes";
  let description = [{
    Each tensor is lowered as one layer: the ops from the dequantizes before it to its quantize. A
    layer is tried in its own integers, as a table, in int16 and in floats, and the first form that
    the patterns of `npu-legalize` can fit to the target is kept. If some layer has none, the pass
    lists those nodes with their reasons.

    The pipeline `npu-lower` runs `npu-set-port-types`, this pass and `npu-finalize`, for its option
    `target`.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"tflite\"", "As for `--target`">,
    Option<"narrowsInt64", "narrow-int64", "bool", "false", "As `--narrow-int64`">,
    Option<"narrowsFloat64", "narrow-float64", "bool", "false", "As `--narrow-float64`">];
  let dependentDialects = ["::tinsmith::npu::ops::NpuDialect"];
}

def LegalizePass : Pass<"npu-legalize", "::mlir::ModuleOp"> {
  let summary = "Rewrites each `npu.graph` until its target takes every op, or says why it cannot";
  let description = [{
    [npu.md](npu.md#rewrites) lists the rewrites. Some of them:

    ```
    tile(x)                        => concat(x, x), and so on, each doubling it
    conv(x), with groups           => concat(conv(slice(x)), ...)
    conv(x), with other pads       => conv(pad(x))
    conv(x, w, bias: f64)          => conv(x, w, bias: i32)
    table(x, t)                    => gather(t, cast(x))
    ```
  }];
  let options = [
    Option<"target", "target", "std::string", "", "Another target, in place of the graph's own">];
}

def FinalizePass : Pass<"npu-finalize", "::mlir::ModuleOp"> {
  let summary = "Makes each legal `npu.graph` ready to be written";
  let description = [{
    ```
    reshape(reshape(x))            => reshape(x)
    transpose(transpose(x))        => transpose(x), or x
    convert(convert(x))            => x, to the other signedness and back
    window(pad(x))                 => window(max(pad(x), ...)), where a reader would wrongly merge them
    return x                       => return reshape(x), unless x is an op's result and no other output
    ```
  }];
}

def ConvertNpuToTosaPass : Pass<"convert-npu-to-tosa", "::mlir::ModuleOp"> {
  let summary = "Converts an `npu.graph` for `tosa` to upstream's TOSA dialect, and validates the result";
  let description = [{
    The result is TOSA 1.0 at the level 8K, in the integer and floating-point profiles, without
    extensions. The pipeline `convert-to-tosa` runs `npu-lower` and this pass.
  }];
  let dependentDialects = ["::mlir::tosa::TosaDialect", "::mlir::func::FuncDialect"];
}

#endif
