// Ops that decide, while a model runs, what runs and at which sizes.
#ifndef TIN_CONTROL_OPS
#define TIN_CONTROL_OPS

include "mlir/IR/SymbolInterfaces.td"
include "tinsmith/Dialect/Tin/IR/TinBase.td"

// Each gives values to the dimensions in `defines`, which later ops may use as they use those of
// the inputs. No value carries that dependency, so these ops are not pure.
class Tin_ControlOp<string mnemonic, list<Trait> traits = []>
    : Tin_Op<mnemonic, traits # [MemoryEffects<[MemWrite]>]> {
  let hasVerifier = 1;
}

def Tin_MeasureOp : Tin_ControlOp<"measure"> {
  let summary = "Makes dimensions of a tensor's elements";
  let description = [{
    There is one for each element. A value below 0 or above 2^31 - 1 is an error at run time.

    ```mlir
    tin.measure %0 defines <rows, columns> : tensor<2xi64>
    ```
  }];
  let arguments = (ins Tin_I64Tensor:$input, Tin_DimsAttr:$defines);
  let assemblyFormat = "$input `defines` $defines attr-dict `:` type($input)";
}

def Tin_DrawOp : Tin_ControlOp<"draw"> {
  let summary = "Defines a dimension as a new number below 2^31, to seed random tensors";
  let description = [{
    Where it is `repeatable`, every session draws the same series.

    ```mlir
    tin.draw defines <seed>
    ```
  }];
  let arguments = (ins Tin_DimsAttr:$defines, UnitAttr:$repeatable);
  let assemblyFormat = "`defines` $defines attr-dict";
}

def Tin_IfOp : Tin_ControlOp<"if", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls one of two functions";
  let description = [{
    Both are private, come later in the module, take the `inputs`, and may use the dimensions of
    their caller. An extent of a result that is in `defines` comes from the function that ran.

    ```mlir
    %2 = tin.if %0 then @a else @b (%1) defines <n>
        : (tensor<i1>, tensor<4xf32>) -> tensor<?xf32, #tin.dims<n>>
    ```
  }];
  let arguments = (ins Tin_BoolTensor:$condition, Variadic<Tin_Tensor>:$inputs,
                       FlatSymbolRefAttr:$on_true, FlatSymbolRefAttr:$on_false,
                       Tin_DimsAttr:$defines);
  let results = (outs Variadic<Tin_Tensor>:$outputs);
  let assemblyFormat = !strconcat(
      "$condition `then` $on_true `else` $on_false ` ` `(` $inputs `)` `defines` $defines ",
      Tin_Signature.format);
}

def Tin_LoopOp : Tin_ControlOp<"loop", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a function up to `limit` times";
  let description = [{
    The function is like those of `tin.if`. Its first `carried` results replace its first inputs
    for the next call, and end as the loop's first results. Its other results are stacked along a
    new first axis. A `conditional` loop stops before a call whose first input would be false.

    Inside the function, the first of `locals` counts the calls from 0. The others are the extents
    of carried inputs that change from call to call. For the carried tensors that `tin.appends`
    lists, the function returns only the rows to add.

    ```mlir
    %2:2 = tin.loop @step (%0, %1) limit <8> carried 1 locals <i> defines <>
        : (tensor<4xf32>, tensor<8x4xf32>) -> (tensor<4xf32>, tensor<8x4xf32>)
    ```
  }];
  let arguments = (ins Variadic<Tin_Tensor>:$inputs, FlatSymbolRefAttr:$body, Tin_DimsAttr:$limit,
                       I64Attr:$carried, UnitAttr:$conditional, Tin_DimsAttr:$locals,
                       Tin_DimsAttr:$defines);
  let results = (outs Variadic<Tin_Tensor>:$outputs);
  let assemblyFormat = !strconcat(
      "$body ` ` `(` $inputs `)` `limit` $limit `carried` $carried `locals` $locals ",
      "`defines` $defines ", Tin_Signature.format);
}

#endif
