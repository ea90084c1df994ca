// The ops that run as one launch each.
#ifndef TIN_KERNEL_OPS
#define TIN_KERNEL_OPS

include "tinsmith/Dialect/Tin/IR/CodegenAttributes.td"
include "tinsmith/Dialect/Tin/IR/IntegerOps.td"

def Tin_KernelOp : Tin_Op<"kernel", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one launch";
  let description = [{
    Only the operands and the result are in memory. At most one op of the body, the anchor, reads
    many elements for each that it writes; the ops before it become its indexing, and those after
    it run on its result before the store.

    `select-lowering` gives it a `lowering`, and perhaps other `versions`: the first whose size is
    small enough runs in its place. `generate-kernels` adds the `launches`, those of the versions
    first. A `chained` kernel runs in the launch of its one user. `reason` says why it is not on the
    device that was asked for.

    ```mlir
    %1 = tin.kernel "cpu" (%0) : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%x: tensor<4xf32>):
      %y = tin.relu %x : tensor<4xf32>
      tin.yield %y : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Tin_Tensor>:$inputs, StrAttr:$device, UnitAttr:$chained,
                       OptionalAttr<StrAttr>:$reason, OptionalAttr<Tin_LoweringAttr>:$lowering,
                       OptionalAttr<TypedArrayAttrBase<Tin_VersionAttr, "versions">>:$versions,
                       OptionalAttr<TypedArrayAttrBase<Tin_LaunchAttr, "launches">>:$launches);
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "::mlir::ValueRange":$inputs,
                                 "::llvm::StringRef":$device), [{
    build($_builder, $_state, result, inputs, device, false, {}, {}, {}, {});
  }]>];
  let results = (outs Tin_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = !strconcat("$device ` ` `(` $inputs `)` ", Tin_Signature.format, " $region");
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The value of the body that is stored.
    ::mlir::Value getYielded();
    /// Null where each element is computed alone.
    ::mlir::Operation *getAnchor();
    /// Those of the versions, and then the kernel's own.
    ::llvm::SmallVector<LoweringAttr> getAllLowerings();
    ::llvm::SmallVector<VersionAttr> getAllVersions();
    ::llvm::SmallVector<LaunchAttr> getAllLaunches();
  }];
}

def Tin_SubgraphOp : Tin_Op<"subgraph", [Pure]> {
  let summary = "A part of the graph that has been compiled for an NPU";
  let description = [{
    `program` is a constant, the bytes of a file that the runtime hands to a driver of `format`.
    The inputs and results are dense, and have static shapes. `operations` is for profiles.

    ```mlir
    %2 = tin.subgraph "tosa" for "tosa" %0 (%1) {operations = 8}
        : (tensor<960xui8>, tensor<4xi8>) -> tensor<4xi8>
    ```
  }];
  let arguments = (ins Tin_Int8Tensor:$program, Variadic<Tin_Tensor>:$inputs, StrAttr:$format,
                       StrAttr:$device, I64Attr:$operations);
  let results = (outs Variadic<Tin_Tensor>:$outputs);
  let assemblyFormat =
      !strconcat("$format `for` $device $program ` ` `(` $inputs `)` ", Tin_Signature.format);
  let hasVerifier = 1;
}

def Tin_CustomOp : Tin_Op<"custom", [Pure]> {
  let summary = "A node that a function of the user's runs";
  let description = [{
    The runtime binds the function by the name `callee`. `settings` holds the node's attributes, as
    strings and as arrays of i64 or f32. With `in_place`, the one result may take the memory of the
    first operand.

    ```mlir
    %1 = tin.custom "com.acme.Swish" (%0) {settings = {beta = array<f32: 1.5>}}
        : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Variadic<Tin_Tensor>:$inputs, StrAttr:$callee, DictionaryAttr:$settings,
                       UnitAttr:$in_place);
  let results = (outs Variadic<Tin_Tensor>:$outputs);
  let assemblyFormat = !strconcat("$callee ` ` `(` $inputs `)` ", Tin_Signature.format);
  let hasVerifier = 1;
}

def Tin_YieldOp : Tin_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "The result of a kernel";
  let arguments = (ins Tin_Tensor:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif
