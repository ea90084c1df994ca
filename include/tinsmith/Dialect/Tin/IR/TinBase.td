// The dialect, its attributes and the classes that its ops share.
#ifndef TIN_BASE
#define TIN_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tinsmith/Dialect/Tin/IR/Interfaces.td"

def Tin_Dialect : Dialect {
  let name = "tin";
  let cppNamespace = "::tinsmith::tin";
  let summary = "Tensor programs with symbolic dimensions";
  let description = [{
    Values are ranked tensors. A tensor with a dynamic dimension carries its whole shape, as expressions
    of named dimensions: `tensor<?x?x8xf32, #tin.dims<batch, 2*length, 8>>`. So two shapes are
    known to be equal exactly when the types are, and no op takes a shape as an operand.

    Signed integers are signless (`i32`), unsigned ones are `ui32`, and booleans are `i1`.
    Axes are never negative, and nothing broadcasts implicitly.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    /// On the arguments and results of a function: their names in the model.
    static constexpr ::llvm::StringLiteral kNameAttr = "tin.name";
    /// On those whose bytes each hold a narrower type: its number in ONNX.
    static constexpr ::llvm::StringLiteral kNarrowTypeAttr = "tin.narrow_type";
    /// On those whose elements are all quantized alike.
    static constexpr ::llvm::StringLiteral kScaleAttr = "tin.scale";
    static constexpr ::llvm::StringLiteral kZeroPointAttr = "tin.zero_point";
    /// On an argument: the position of the result that takes its place in the next run.
    static constexpr ::llvm::StringLiteral kStateAttr = "tin.state";
    /// On a module: a dictionary of strings, the model's metadata.
    static constexpr ::llvm::StringLiteral kMetadataAttr = "tin.metadata";

    /// The weights made in this context, oldest first. See `releaseUnusedWeights`.
    std::vector<::mlir::DenseResourceElementsHandle> weightBlobs;
    /// The modules of each `KeptCopy`.
    llvm::SmallPtrSet<mlir::Operation *, 4> keptCopies;

  private:
    void registerAttributes();
    void registerKernelOps();

  public:
  }];
}

// Expressions own memory, so the attribute keeps them in a vector that it destroys.
def Tin_DimListParameter : AttrOrTypeParameter<"::tinsmith::tin::Shape", "expressions"> {
  let cppAccessorType = "::llvm::ArrayRef<::tinsmith::tin::Dim>";
}

def Tin_DimsAttr : AttrDef<Tin_Dialect, "Dims"> {
  let mnemonic = "dims";
  let summary = "A list of expressions of named dimensions";
  let description = [{
    Each is a sum of products of integers, names, and `floordiv`, `min`, `max` or `broadcast` of
    such expressions: `#tin.dims<batch, floordiv(height + 1, 2), 64>`.
  }];
  let parameters = (ins Tin_DimListParameter:$dims);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::llvm::ArrayRef<::tinsmith::tin::Dim>";
  let convertFromStorage = "$_self.getDims()";
  let constBuilderCall = "::tinsmith::tin::DimsAttr::get($_builder.getContext(), ::tinsmith::tin::Shape($0))";
}

class Tin_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::tinsmith::tin";
}
class Tin_EnumAttr<EnumInfo info, string name> : EnumAttr<Tin_Dialect, info, name> {
  let assemblyFormat = "`<` $value `>`";
}

def Tin_ReduceKind : Tin_Enum<"ReduceKind", "how elements combine", [
  I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Mean", 1, "mean">,
  I32EnumCase<"Product", 2, "product">, I32EnumCase<"Max", 3, "max">,
  I32EnumCase<"Min", 4, "min">]>;
def Tin_ReduceKindAttr : Tin_EnumAttr<Tin_ReduceKind, "reduce_kind">;

def Tin_PadMode : Tin_Enum<"PadMode", "what lies beyond a tensor's edge", [
  I32EnumCase<"Constant", 0, "constant">, I32EnumCase<"Edge", 1, "edge">,
  I32EnumCase<"Reflect", 2, "reflect">, I32EnumCase<"Wrap", 3, "wrap">]>;
def Tin_PadModeAttr : Tin_EnumAttr<Tin_PadMode, "pad_mode">;

def Tin_Relation : Tin_Enum<"Relation", "a relation between two extents", [
  I32EnumCase<"Equal", 0, "equal">, I32EnumCase<"AtMost", 1, "at_most">,
  I32EnumCase<"BroadcastsTo", 2, "broadcasts_to">]>;
def Tin_RelationAttr : Tin_EnumAttr<Tin_Relation, "relation">;

def Tin_ChannelOrder : Tin_Enum<"ChannelOrder", "the order of channels after a reorg", [
  I32EnumCase<"BlockMajor", 0, "block_major">, I32EnumCase<"ChannelMajor", 1, "channel_major">]>;
def Tin_ChannelOrderAttr : Tin_EnumAttr<Tin_ChannelOrder, "channel_order">;

def Tin_Interpolation : Tin_Enum<"Interpolation", "how a resize weighs neighbours", [
  I32EnumCase<"Nearest", 0, "nearest">, I32EnumCase<"Linear", 1, "linear">,
  I32EnumCase<"Cubic", 2, "cubic">]>;
def Tin_InterpolationAttr : Tin_EnumAttr<Tin_Interpolation, "interpolation">;

def Tin_ResizeGrid : Tin_Enum<"ResizeGrid", "where a resize's positions lie in its input", [
  I32EnumCase<"Asymmetric", 0, "asymmetric">, I32EnumCase<"HalfPixel", 1, "half_pixel">,
  I32EnumCase<"Symmetric", 2, "half_pixel_symmetric">,
  I32EnumCase<"PyTorch", 3, "pytorch_half_pixel">,
  I32EnumCase<"Centres", 4, "tf_half_pixel_for_nn">, I32EnumCase<"Corners", 5, "align_corners">]>;
def Tin_ResizeGridAttr : Tin_EnumAttr<Tin_ResizeGrid, "resize_grid">;

def Tin_NearestMode : Tin_Enum<"NearestMode", "how a position is rounded to a pixel", [
  I32EnumCase<"HalfDown", 0, "round_prefer_floor">, I32EnumCase<"HalfUp", 1, "round_prefer_ceil">,
  I32EnumCase<"Down", 2, "floor">, I32EnumCase<"Up", 3, "ceil">]>;
def Tin_NearestModeAttr : Tin_EnumAttr<Tin_NearestMode, "nearest_mode">;

def Tin_CellKind : Tin_Enum<"CellKind", "the cell of a recurrent layer", [
  I32EnumCase<"Rnn", 0, "rnn">, I32EnumCase<"Gru", 1, "gru">, I32EnumCase<"Lstm", 2, "lstm">]>;
def Tin_CellKindAttr : Tin_EnumAttr<Tin_CellKind, "cell_kind">;

def Tin_Float : AnyTypeOf<[F16, BF16, F32, F64]>;
def Tin_Integer : AnyTypeOf<[SignlessIntOfWidths<[8, 16, 32, 64]>, UnsignedIntOfWidths<[8, 16, 32, 64]>]>;

def Tin_HasShape : CPred<"::tinsmith::tin::hasKnownShape($_self)">;
class Tin_TensorOf<list<Type> elements, string what> : RankedTensorOf<elements, [Tin_HasShape]> {
  let summary = what # " with a known shape";
}

def Tin_Tensor : Tin_TensorOf<[Tin_Float, Tin_Integer, I1], "tensor">;
def Tin_NumberTensor : Tin_TensorOf<[Tin_Float, Tin_Integer], "tensor of numbers">;
def Tin_FloatTensor : Tin_TensorOf<[Tin_Float], "tensor of floats">;
def Tin_IntegerTensor : Tin_TensorOf<[Tin_Integer], "tensor of integers">;
def Tin_BitsTensor : Tin_TensorOf<[Tin_Integer, I1], "tensor of integers or booleans">;
def Tin_BoolTensor : Tin_TensorOf<[I1], "tensor of booleans">;
def Tin_I64Tensor : Tin_TensorOf<[I64], "tensor of i64">;
def Tin_IndexTensor : Tin_TensorOf<[I32, I64], "tensor of indices">;

class Tin_Op<string mnemonic, list<Trait> traits = []> : Op<Tin_Dialect, mnemonic, traits>;

// A pure op with one result and a verifier.
class Tin_TensorOp<string mnemonic, list<Trait> traits = []> : Tin_Op<mnemonic, traits # [Pure]> {
  let results = (outs Tin_Tensor:$result);
  let hasVerifier = 1;
}

def Tin_Signature {
  string format = "attr-dict `:` functional-type(operands, results)";
}

#endif
