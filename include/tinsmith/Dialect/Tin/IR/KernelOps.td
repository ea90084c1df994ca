// The ops that fusion and the memory plan add.
#ifndef TIN_KERNEL_OPS
#define TIN_KERNEL_OPS

include "tinsmith/Dialect/Tin/IR/IntegerOps.td"

def Tin_KernelOp : Tin_Op<"kernel", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one launch";
  let description = [{
    Only the operands and the result are in memory. At most one op of the body, the anchor, reads
    many elements for each that it writes; the ops before it become its indexing, and those after
    it run on its result before the store.

    ```mlir
    %1 = tin.kernel "cpu" (%0) : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%x: tensor<4xf32>):
      %y = tin.relu %x : tensor<4xf32>
      tin.yield %y : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Tin_Tensor>:$inputs, StrAttr:$device);
  let results = (outs Tin_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = !strconcat("$device ` ` `(` $inputs `)` ", Tin_Signature.format, " $region");
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The value of the body that is stored.
    ::mlir::Value getYielded();
    /// Null where each element is computed alone.
    ::mlir::Operation *getAnchor();
  }];
}

def Tin_YieldOp : Tin_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "The result of a kernel";
  let arguments = (ins Tin_Tensor:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif
