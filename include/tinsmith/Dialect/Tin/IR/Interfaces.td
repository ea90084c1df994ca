// What passes may ask of an op without knowing which it is.
#ifndef TIN_INTERFACES
#define TIN_INTERFACES

include "mlir/IR/OpBase.td"

class Tin_Interface<string name, list<Interface> bases = []> : OpInterface<name, bases> {
  let cppNamespace = "::tinsmith::tin";
}

class Tin_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::tinsmith::tin";
}

def Tin_Elementwise : Tin_Interface<"ElementwiseOp"> {
  let description = [{
    An op whose operands all have the result's shape, and whose result at an index depends only on
    the operands at that index.
  }];
  let methods = [InterfaceMethod<
    [{Computes one element, or a vector of them, with `arith` and `math` ops on signless types.}],
    "::mlir::Value", "buildScalarBody",
    (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::ValueRange":$x)>];
  let verify = [{ return ::tinsmith::tin::verifyElementwise($_op); }];
}

def Tin_InferShape : Tin_Interface<"InferShapeOp"> {
  let description = [{
    An op whose first result's type follows from its operands and attributes. The op's own verifier
    checks those and does not read the result's shape. So a builder can verify, and then infer.
  }];
  let methods = [
    InterfaceMethod<[{Needs valid operands and attributes. By default, the first operand's shape.}],
      "::tinsmith::tin::Shape", "inferShape", (ins), "",
      [{ return ::tinsmith::tin::shapeOf($_op->getOperand(0)); }]>,
    InterfaceMethod<[{Needs only one operand. By default, that operand's element type.}],
      "::mlir::Type", "inferElementType", (ins), "",
      [{ return ::tinsmith::tin::elementTypeOf($_op->getOperand(0)); }]>,
    InterfaceMethod<[{By default, the result must have exactly the inferred shape.}],
      "::llvm::LogicalResult", "verifyResultShape", (ins), "",
      [{ return ::tinsmith::tin::expectResult($_op.getOperation(), $_op.inferShape()); }]>];
  // This makes it run after the op's own verifier.
  let verifyWithRegions = 1;
  let verify = [{ return ::mlir::cast<ConcreteOp>($_op).verifyResultShape(); }];
}
class Tin_Infers<list<string> methods = ["inferShape"]>
    : DeclareOpInterfaceMethods<Tin_InferShape, methods>;

def Tin_View : Tin_Interface<"ViewOp"> {
  let description = [{An op that only changes the index at which its one operand is read.}];
  let methods = [InterfaceMethod<[{The index of the operand's element that the result has at `index`.}],
    "::tinsmith::tin::Shape", "getOperandIndex",
    (ins "::llvm::ArrayRef<::tinsmith::tin::Dim>":$index)>];
}

def Tin_PermutingView : Tin_Interface<"PermutingViewOp"> {
  let description = [{A view that reads each element exactly once, so that its map has an inverse.}];
  let methods = [InterfaceMethod<[{The index at which the result has the operand's element `index`.}],
    "::tinsmith::tin::Shape", "getResultIndex",
    (ins "::llvm::ArrayRef<::tinsmith::tin::Dim>":$index)>];
}

def Tin_Anchor : Tin_Interface<"AnchorOp"> {
  let description = [{
    An op that reads many elements for each that it writes. A kernel is built around at most one.
  }];
  let methods = [
    InterfaceMethod<
      [{Their product counts its arithmetic operations, of which a multiply-add is two. By default
        there is one for each element of the first operand.}],
      "::tinsmith::tin::Shape", "getOperationFactors", (ins), "",
      [{ return ::tinsmith::tin::shapeOf($_op->getOperand(0)); }]>,
    InterfaceMethod<[{Whether it reads an element of its first operand for many of its results.}],
      "bool", "reusesInput", (ins), "", [{ return false; }]>];
  let extraClassDeclaration = [{
    Dim countOperations() { return product(getOperationFactors()); }
  }];
}

def Tin_Composite : Tin_Interface<"CompositeOp"> {
  let description = [{
    An op that can be written in terms of simpler ones. A target names those that it keeps whole.
  }];
  let methods = [
    InterfaceMethod<[{Builds a value for each result, and leaves the op in place.}],
      "::llvm::SmallVector<::mlir::Value>", "decompose",
      (ins "::tinsmith::tin::GraphBuilder &":$graph)>,
    InterfaceMethod<
      [{Whether its decomposition has weights to fold, layers to quantize or views to remove. Unless
        the target keeps it, such an op is *expanded*: decomposed, and then simplified. The others
        are what simplification itself produces, so they are decomposed after it.}],
      "bool", "needsExpansion", (ins), "", [{ return false; }]>];
}
class Tin_Decomposes<list<string> methods = []> : DeclareOpInterfaceMethods<Tin_Composite, methods>;

// Sums the products of its first two operands. A third operand is a bias.
def Tin_Contracts : Tin_Trait<"Contracts">;
// Divides by a statistic of many elements, which a target may sum in any order.
def Tin_Normalizes : Tin_Trait<"Normalizes">;

#endif
