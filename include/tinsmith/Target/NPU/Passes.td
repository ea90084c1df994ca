// The passes that fit a graph to NPUs.
#ifndef TINSMITH_NPU_PASSES
#define TINSMITH_NPU_PASSES

include "mlir/Pass/PassBase.td"

def RaisePass : Pass<"npu-raise", "::mlir::func::FuncOp"> {
  let summary = "Restores the ops that the importer spells out, and that NPUs have";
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

def PrintGraphPass : Pass<"npu-print-graph", "::mlir::ModuleOp"> {
  let summary = "Prints the ops that an NPU is given";
  let description = [{
    It changes nothing, and is meant to follow the pipeline `npu-prepare`.
  }];
  let options = [Option<"target", "target", "std::string", "\"tflite\"", "As for `--target`">];
}

def ConvertToTosaPass : Pass<"convert-to-tosa", "::mlir::ModuleOp"> {
  let summary = "Converts to upstream's TOSA dialect, and validates the result";
  let description = [{
    It follows the pipeline `npu-prepare`. The result is TOSA 1.0 at the level 8K, in the integer
    and floating-point profiles, without extensions.
  }];
  let dependentDialects = ["::mlir::tosa::TosaDialect"];
}

#endif
