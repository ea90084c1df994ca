// Ops that work element by element.
#ifndef TIN_ELEMENTWISE_OPS
#define TIN_ELEMENTWISE_OPS

include "tinsmith/Dialect/Tin/IR/TinBase.td"

class Tin_ElementwiseOp<string mnemonic, string meaning, list<Trait> traits = []>
    : Tin_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Tin_Elementwise>]> {
  let summary = meaning;
  let assemblyFormat = !strconcat("operands ", Tin_Signature.format);
}

// The operands and the result have one type.
class Tin_UniformOp<string mnemonic, string meaning, Type type, list<Trait> traits = []>
    : Tin_ElementwiseOp<mnemonic, meaning, traits # [SameOperandsAndResultType]> {
  let results = (outs type:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

class Tin_UnaryOp<string mnemonic, string meaning, Type type = Tin_FloatTensor,
                  list<Trait> traits = [], dag attributes = (ins)>
    : Tin_UniformOp<mnemonic, meaning, type, traits> {
  let arguments = !con((ins type:$input), attributes);
}

class Tin_BinaryOp<string mnemonic, string meaning, Type type = Tin_NumberTensor,
                   list<Trait> traits = []> : Tin_UniformOp<mnemonic, meaning, type, traits> {
  let arguments = (ins type:$lhs, type:$rhs);
}

class Tin_TestOp<string mnemonic, string meaning, list<Trait> traits = []>
    : Tin_ElementwiseOp<mnemonic, meaning, traits # [Tin_InferShape]> {
  let results = (outs Tin_BoolTensor:$result);
  let extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return ::mlir::IntegerType::get(getContext(), 1); }
  }];
}

class Tin_CompareOp<string mnemonic, string meaning, Type type>
    : Tin_TestOp<mnemonic, meaning, [AllTypesMatch<["lhs", "rhs"]>]> {
  let arguments = (ins type:$lhs, type:$rhs);
}

def Tin_AbsOp : Tin_UnaryOp<"abs", "Absolute value", Tin_NumberTensor, [Idempotent]>;
def Tin_NegOp : Tin_UnaryOp<"neg", "Negation", Tin_NumberTensor, [Involution]>;
def Tin_SignOp : Tin_UnaryOp<"sign", "-1, 0 or 1; NaN stays", Tin_NumberTensor, [Idempotent]>;
def Tin_ReluOp : Tin_UnaryOp<"relu", "`max(x, 0)`; NaN stays", Tin_NumberTensor, [Idempotent]>;
def Tin_NotOp : Tin_UnaryOp<"not", "Flips every bit", Tin_BitsTensor, [Involution]>;
def Tin_FloorOp : Tin_UnaryOp<"floor", "Rounds down", Tin_FloatTensor, [Idempotent]>;
def Tin_CeilOp : Tin_UnaryOp<"ceil", "Rounds up", Tin_FloatTensor, [Idempotent]>;
def Tin_RoundOp : Tin_UnaryOp<"round", "Rounds half to even", Tin_FloatTensor, [Idempotent]>;
def Tin_ReciprocalOp : Tin_UnaryOp<"reciprocal", "`1 / x`">;
def Tin_SqrtOp : Tin_UnaryOp<"sqrt", "Square root">;
def Tin_ExpOp : Tin_UnaryOp<"exp", "Exponential">;
def Tin_LogOp : Tin_UnaryOp<"log", "Natural logarithm">;
def Tin_ErfOp : Tin_UnaryOp<"erf", "Error function">;
def Tin_SinOp : Tin_UnaryOp<"sin", "Sine">;
def Tin_CosOp : Tin_UnaryOp<"cos", "Cosine">;
def Tin_TanOp : Tin_UnaryOp<"tan", "Tangent">;
def Tin_AsinOp : Tin_UnaryOp<"asin", "Inverse sine">;
def Tin_AcosOp : Tin_UnaryOp<"acos", "Inverse cosine">;
def Tin_AtanOp : Tin_UnaryOp<"atan", "Inverse tangent">;
def Tin_SinhOp : Tin_UnaryOp<"sinh", "Hyperbolic sine">;
def Tin_CoshOp : Tin_UnaryOp<"cosh", "Hyperbolic cosine">;
def Tin_TanhOp : Tin_UnaryOp<"tanh", "Hyperbolic tangent">;
def Tin_AsinhOp : Tin_UnaryOp<"asinh", "Inverse hyperbolic sine">;
def Tin_AcoshOp : Tin_UnaryOp<"acosh", "Inverse hyperbolic cosine">;
def Tin_AtanhOp : Tin_UnaryOp<"atanh", "Inverse hyperbolic tangent">;
def Tin_SigmoidOp : Tin_UnaryOp<"sigmoid", "`1 / (1 + exp(-x))`">;
def Tin_SiluOp : Tin_UnaryOp<"silu", "`x * sigmoid(x)`">;
def Tin_SoftplusOp : Tin_UnaryOp<"softplus", "`log(1 + exp(x))`, without overflow">;
def Tin_HardSwishOp : Tin_UnaryOp<"hard_swish", "`x * clamp(x / 6 + 1/2, 0, 1)`">;
def Tin_HardSigmoidOp : Tin_UnaryOp<"hard_sigmoid", "`clamp(alpha * x + beta, 0, 1)`",
                                    Tin_FloatTensor, [], (ins F32Attr:$alpha, F32Attr:$beta)>;
def Tin_LeakyReluOp : Tin_UnaryOp<"leaky_relu", "`x < 0 ? alpha * x : x`", Tin_FloatTensor, [],
                                  (ins F32Attr:$alpha)>;
def Tin_EluOp : Tin_UnaryOp<"elu", "`x < 0 ? alpha * (exp(x) - 1) : x`", Tin_FloatTensor, [],
                            (ins F32Attr:$alpha)>;
def Tin_GeluOp : Tin_UnaryOp<"gelu", "`x * (1 + erf(x / sqrt(2))) / 2`, or its `tanh` form",
                             Tin_FloatTensor, [], (ins UnitAttr:$tanh)>;

def Tin_AddOp : Tin_BinaryOp<"add", "Sum; integers wrap">;
def Tin_SubOp : Tin_BinaryOp<"sub", "Difference; integers wrap">;
def Tin_MulOp : Tin_BinaryOp<"mul", "Product; integers wrap">;
def Tin_DivOp : Tin_BinaryOp<"div", "Quotient; integers truncate and wrap, and `x / 0` is 0">;
def Tin_RemOp : Tin_BinaryOp<"rem", "Remainder with the dividend's sign; for integers `x % 0` is 0">;
def Tin_ModOp : Tin_BinaryOp<"mod", "Remainder with the divisor's sign; `x % 0` is 0",
                             Tin_IntegerTensor>;
def Tin_PowOp : Tin_BinaryOp<"pow", "Power; integers wrap, and truncate for a negative exponent">;
def Tin_MinOp : Tin_BinaryOp<"min", "The smaller, or NaN if either is">;
def Tin_MaxOp : Tin_BinaryOp<"max", "The larger, or NaN if either is">;
def Tin_AndOp : Tin_BinaryOp<"and", "Bitwise and", Tin_BitsTensor>;
def Tin_OrOp : Tin_BinaryOp<"or", "Bitwise or", Tin_BitsTensor>;
def Tin_XorOp : Tin_BinaryOp<"xor", "Bitwise exclusive or", Tin_BitsTensor>;
def Tin_ShiftLeftOp : Tin_BinaryOp<"shift_left", "Shifts bits up; 0 from the type's width on",
                                   Tin_IntegerTensor>;
def Tin_ShiftRightOp : Tin_BinaryOp<"shift_right", "Shifts in zeros; 0 from the type's width on",
                                    Tin_IntegerTensor>;

def Tin_EqualOp : Tin_CompareOp<"equal", "`lhs == rhs`; false for NaN", Tin_Tensor>;
def Tin_LessOp : Tin_CompareOp<"less", "`lhs < rhs`; false for NaN", Tin_NumberTensor>;
def Tin_LessEqualOp : Tin_CompareOp<"less_equal", "`lhs <= rhs`; false for NaN", Tin_NumberTensor>;

def Tin_IsNanOp : Tin_TestOp<"is_nan", "Whether an element is NaN"> {
  let arguments = (ins Tin_FloatTensor:$input);
}

def Tin_ClampOp : Tin_UniformOp<"clamp", "`min(max(input, low), high)`", Tin_NumberTensor> {
  let arguments = (ins Tin_NumberTensor:$input, Tin_NumberTensor:$low, Tin_NumberTensor:$high);
}

def Tin_SelectOp : Tin_ElementwiseOp<"select", "`condition ? on_true : on_false`",
    [AllTypesMatch<["on_true", "on_false", "result"]>, Tin_Infers<["inferElementType"]>]> {
  let arguments = (ins Tin_BoolTensor:$condition, Tin_Tensor:$on_true, Tin_Tensor:$on_false);
  let results = (outs Tin_Tensor:$result);
  let hasFolder = 1;
}

def Tin_CastOp : Tin_ElementwiseOp<"cast", "Converts to another element type"> {
  let description = [{
    A float becomes an integer by truncation; it saturates, and NaN gives 0. Narrowing an integer
    wraps. Floats round to the nearest even. Anything but zero, NaN too, is true.
  }];
  let arguments = (ins Tin_Tensor:$input);
  let results = (outs Tin_Tensor:$result);
  let hasFolder = 1;
}

def Tin_BitCastOp : Tin_ElementwiseOp<"bit_cast", "The same bits, as another type of that width"> {
  let arguments = (ins Tin_NumberTensor:$input);
  let results = (outs Tin_NumberTensor:$result);
  let hasVerifier = 1;
}

def Tin_QuantizeOp : Tin_ElementwiseOp<"quantize", "`saturate(round(input / scale) + zero_point)`",
    [AllTypesMatch<["input", "scale"]>, AllTypesMatch<["zero_point", "result"]>,
     Tin_Infers<["inferElementType"]>]> {
  let description = [{Rounds half to even. NaN gives the zero point.}];
  let arguments = (ins Tin_FloatTensor:$input, Tin_FloatTensor:$scale,
                       Tin_IntegerTensor:$zero_point);
  let results = (outs Tin_IntegerTensor:$result);
}

def Tin_DequantizeOp : Tin_ElementwiseOp<"dequantize", "`(input - zero_point) * scale`",
    [AllTypesMatch<["input", "zero_point"]>, AllTypesMatch<["scale", "result"]>,
     Tin_Infers<["inferElementType"]>]> {
  let description = [{The difference is taken in 32 bits, or in the input's type if that is wider.}];
  let arguments = (ins Tin_IntegerTensor:$input, Tin_FloatTensor:$scale,
                       Tin_IntegerTensor:$zero_point);
  let results = (outs Tin_FloatTensor:$result);
}

#endif
