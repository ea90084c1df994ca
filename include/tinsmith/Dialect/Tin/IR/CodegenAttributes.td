// The attributes that record how code is generated: for which device, by which method, and where
// each tensor lies.
#ifndef TIN_CODEGEN_ATTRIBUTES
#define TIN_CODEGEN_ATTRIBUTES

include "tinsmith/Dialect/Tin/IR/TinBase.td"

class Tin_StructAttr<string name, string attrMnemonic> : AttrDef<Tin_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}
def Tin_Integers : OptionalParameter<"::mlir::DenseI64ArrayAttr">;
class Tin_Number<string value> : DefaultValuedParameter<"int64_t", value>;
def Tin_Flag : DefaultValuedParameter<"bool", "false">;

def Tin_DimSizeAttr : Tin_StructAttr<"DimSize", "size"> {
  let summary = "What is known of the values of a dynamic dimension";
  let description = [{
    Cost models take the `typical` size. A `bound` is checked at run time. The module has these by
    name: `tin.dim_sizes = {length = #tin.size<typical = 128, bound = 512>}`.
  }];
  let parameters = (ins "int64_t":$typical, Tin_Number<"0">:$bound);
}

def Tin_GemmPrecision : Tin_Enum<"GemmPrecision", "the precision of GEMMs with constant weights", [
  I32EnumCase<"F32", 0, "f32">, I32EnumCase<"F16Weights", 1, "f16_weights">,
  I32EnumCase<"F16", 2, "f16">, I32EnumCase<"BF16", 3, "bf16">]>;

def Tin_CpuAttr : Tin_StructAttr<"Cpu", "cpu"> {
  let summary = "The processor that a function is compiled for";
  let description = [{
    It is the function's `tin.cpu`. The code uses only the `features`, which have LLVM's names.
    The `name` guides instruction scheduling.
  }];
  let parameters = (ins StringRefParameter<>:$triple, StringRefParameter<>:$name,
                        "::mlir::ArrayAttr":$features, "int64_t":$vector_bytes,
                        "int64_t":$vector_registers, "int64_t":$l1_bytes, "int64_t":$l2_bytes,
                        DefaultValuedParameter<"GemmPrecision", "GemmPrecision::F32">:$precision);
}

def Tin_GpuAttr : Tin_StructAttr<"Gpu", "gpu"> {
  let summary = "What a function's shaders may assume beyond Vulkan 1.1";
  let description = [{
    It is the function's `tin.gpu`. `cooperative_matrix` is `[M, N, K, subgroup size]`.
  }];
  let parameters = (ins Tin_Flag:$f16_storage, Tin_Flag:$all_types, Tin_Flag:$subgroups,
                        Tin_Flag:$dot_products, Tin_Flag:$large_workgroups,
                        Tin_Flag:$float_controls, Tin_Flag:$f16_controls,
                        Tin_Integers:$cooperative_matrix);
}

def Tin_LoweringMethod : Tin_Enum<"LoweringMethod", "the generator of a kernel's code", [
  I32EnumCase<"Generic", 0, "generic">, I32EnumCase<"Interleave", 1, "interleave">,
  I32EnumCase<"Gemm", 2, "gemm">, I32EnumCase<"Gemv", 3, "gemv">,
  I32EnumCase<"Winograd", 4, "winograd">, I32EnumCase<"Window", 5, "window">,
  I32EnumCase<"Attention", 6, "attention">, I32EnumCase<"Reduction", 7, "reduction">,
  I32EnumCase<"Normalization", 8, "normalization">, I32EnumCase<"Scan", 9, "scan">,
  I32EnumCase<"Sort", 10, "sort">, I32EnumCase<"Scatter", 11, "scatter">,
  I32EnumCase<"BlockGemm", 12, "block_gemm">, I32EnumCase<"DecodeAttention", 13, "decode_attention">,
  I32EnumCase<"TopK", 14, "top_k">, I32EnumCase<"MatrixGemm", 15, "matrix_gemm">,
  I32EnumCase<"Transpose", 16, "transpose">, I32EnumCase<"Trees", 17, "trees">,
  I32EnumCase<"Grouped", 18, "grouped">, I32EnumCase<"DotGemm", 19, "dot_gemm">]>;

def Tin_PackFormat : Tin_Enum<"PackFormat", "how weights are packed", [
  I32EnumCase<"F32", 0, "f32">, I32EnumCase<"F16", 1, "f16">, I32EnumCase<"BF16", 2, "bf16">,
  I32EnumCase<"Int8", 3, "int8">, I32EnumCase<"Int16", 4, "int16">,
  I32EnumCase<"RunTime", 5, "run_time">, I32EnumCase<"TapCorrections", 6, "tap_corrections">,
  I32EnumCase<"ChannelEnergies", 7, "channel_energies">,
  I32EnumCase<"Int8Bounded", 8, "int8_bounded">, I32EnumCase<"Int8Excess", 9, "int8_excess">]>;

def Tin_LoweringAttr : Tin_StructAttr<"Lowering", "lowering"> {
  let summary = "How a kernel's code is generated";
  let description = [{
    `select-lowering` writes it, and `generate-kernels` obeys it. Every lowering that is accepted
    computes the kernel for all sizes, so it may be edited; docs/lowering.md has each method's fields.

    ```mlir
    #tin.lowering<method = gemm, instruction = "fma", tile = [6, 64], block = 48, packing = f32>
    ```
  }];
  let parameters = (ins "LoweringMethod":$method, OptionalParameter<"::mlir::StringAttr">:$instruction,
                        Tin_Integers:$tile, Tin_Number<"0">:$block, Tin_Number<"1">:$k_blocks,
                        Tin_Number<"0">:$output_tile,
                        OptionalParameter<"std::optional<PackFormat>">:$packing,
                        Tin_Integers:$axes, Tin_Integers:$workgroup,
                        Tin_Flag:$prefetch_weights, Tin_Flag:$prefetch_result);
}

def Tin_VersionAttr : Tin_StructAttr<"Version", "version"> {
  let summary = "Another lowering of a kernel, for when a dynamic size is small";
  let description = [{
    ```mlir
    #tin.version<size = <length>, at_most = 1, lowering = <method = gemv, ...>>
    ```
  }];
  let parameters = (ins "DimsAttr":$size, "int64_t":$at_most, "LoweringAttr":$lowering);
}

def Tin_BufferKind : Tin_Enum<"BufferKind", "the memory that a tensor lies in", [
  I32EnumCase<"Arena", 0, "arena">, I32EnumCase<"Output", 1, "output">]>;

def Tin_BufferAttr : AttrDef<Tin_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "Where a tensor lies";
  let description = [{
    An op's `tin.buffers` has one for each result. The offset counts bytes. The strides count
    elements, and are only given for a part of a larger tensor.

    ```mlir
    #tin.buffer<arena 0, offset = <64*batch>>
    ```
  }];
  let parameters = (ins "BufferKind":$kind, "int64_t":$number, "DimsAttr":$offset,
                        OptionalParameter<"DimsAttr">:$strides);
  let assemblyFormat = "`<` $kind $number `,` struct($offset, $strides) `>`";
  let genVerifyDecl = 1;
}

def Tin_MemoryPlanAttr : Tin_StructAttr<"MemoryPlan", "memory_plan"> {
  let summary = "The bytes of a function's arenas";
  let description = [{
    It is the function's `tin.memory_plan`. After the first arena there is one for each op that
    defines dimensions. `peak_live_bytes` takes each dynamic dimension as 1.
  }];
  let parameters = (ins "DimsAttr":$arenas, "int64_t":$peak_live_bytes);
}

def Tin_PackingAttr : Tin_StructAttr<"Packing", "packing"> {
  let summary = "The order in which a kernel reads a constant";
  let description = [{
    `extents` and `strides` walk the constant from the element `start`: along the batch, the axes
    that are summed, and the columns. The result is in panels of `panel` columns, where `group`
    elements of the sum lie together.
  }];
  let parameters = (ins "PackFormat":$format, Tin_Number<"0">:$start,
                        "::mlir::DenseI64ArrayAttr":$extents, "::mlir::DenseI64ArrayAttr":$strides,
                        "int64_t":$panel, "int64_t":$lanes, Tin_Number<"1">:$group,
                        Tin_Number<"0">:$output_tile);
}

def Tin_ArgumentKind : Tin_Enum<"ArgumentKind", "what a launch passes", [
  I32EnumCase<"Host", 0, "host">, I32EnumCase<"Result", 1, "result">,
  I32EnumCase<"Operand", 2, "operand">, I32EnumCase<"Zeros", 3, "zeros">,
  I32EnumCase<"Size", 4, "size">]>;

def Tin_ArgumentAttr : Tin_StructAttr<"Argument", "argument"> {
  let summary = "One argument of a launch";
  let description = [{
    `number` is an operand's position, or a count of zero bytes. In a chain, `stage` is the position
    of the kernel whose operand it is.
  }];
  let parameters = (ins "ArgumentKind":$kind, Tin_Number<"0">:$number,
                        OptionalParameter<"DimsAttr">:$size,
                        OptionalParameter<"PackingAttr">:$packing, Tin_Number<"-1">:$stage);
}

def Tin_LaunchAttr : AttrDef<Tin_Dialect, "Launch"> {
  let mnemonic = "launch";
  let summary = "How to run a kernel's generated code";
  let description = [{
    `code` names a nested module. Threads share the `tasks`, each with `scratch` bytes of its own. On
    a GPU the tasks are workgroups.
  }];
  let parameters = (ins "::mlir::SymbolRefAttr":$code, "DimsAttr":$tasks, "DimsAttr":$scratch,
                        OptionalArrayRefParameter<"ArgumentAttr">:$arguments);
  let assemblyFormat = [{
    `<` $code `,` `tasks` `=` $tasks `,` `scratch` `=` $scratch
    (`,` `arguments` `=` `[` $arguments^ `]`)? `>`
  }];
  let extraClassDeclaration = [{
    ::mlir::StringAttr getCodeName() const { return getCode().getRootReference(); }
  }];
  let genVerifyDecl = 1;
}

#endif
