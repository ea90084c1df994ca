// The tables of what each NPU can run. Those of Ethos-U follow Vela 5.2's report of supported ops,
// and that of VeriSilicon the op list of its TFLite delegate and the limits of Mesa's Teflon.
#include "tinsmith/Target/NPU/Capabilities.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// A letter for each element type: float32, quantized int8, uint8 and int16, then int32, int64 and
/// bool. An op goes by the type of its data; a quantize by that of its result.
constexpr StringLiteral kLetters = "fbusilp";

struct Row {
  Kind kind;
  StringRef name;
  /// For each `Family`.
  std::array<StringRef, 5> types;
};

// An op without any letter is always rewritten into others. What is not TOSA is written as TFLite,
// so it has no letter that TFLite's own kernels lack.
// clang-format off
constexpr Row kOps[] = {
  //                                          TFLite     TOSA     VSI    U55    U85
  {Kind::Input,          "input",            {}},
  {Kind::Constant,       "constant",         {}},
  {Kind::Conv,           "conv",             {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Depthwise,      "depthwise",        {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::FullyConnected, "fully_connected",  {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::MatMul,         "matmul",           {"fbs",     "fb",    "b",   "b",   "bs"}},
  {Kind::MaxPool,        "max_pool",         {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::AveragePool,    "average_pool",     {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Mean,           "mean",             {"fbus",    "b",     "bu",  "bus", "bus"}},
  {Kind::Sum,            "sum",              {"fbsil",   "fbi",   "b",   "bs",  "bs"}},
  {Kind::Product,        "product",          {"fil",     "f",     "",    "",    ""}},
  {Kind::Largest,        "largest",          {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Smallest,       "smallest",         {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::ArgMax,         "arg_max",          {"fbui",    "fb",    "bu",  "bu",  "bu"}},
  {Kind::ArgMin,         "arg_min",          {"fbui",    "",      "bu",  "",    ""}},
  {Kind::CumulativeSum,  "cumulative_sum",   {"fil",     "",      "",    "",    ""}},
  {Kind::Softmax,        "softmax",          {"fbus",    "b",     "bu",  "bus", "bus"}},
  {Kind::LogSoftmax,     "log_softmax",      {"fbu",     "",      "",    "",    ""}},
  {Kind::Reshape,        "reshape",          {"fbusilp", "fbuip", "bui", "busi","busip"}},
  {Kind::Transpose,      "transpose",        {"fbusilp", "fbip",  "bu",  "bus", "busi"}},
  {Kind::Concat,         "concat",           {"fbusilp", "fbip",  "bu",  "bus", "bus"}},
  {Kind::Slice,          "slice",            {"fbusilp", "fbip",  "bu",  "bus", "bus"}},
  {Kind::StridedSlice,   "strided_slice",    {"fbusilp", "",      "bu",  "bus", "bus"}},
  {Kind::Reverse,        "reverse",          {"fbusilp", "fbip",  "bu",  "",    "bus"}},
  {Kind::Pad,            "pad",              {"fbusil",  "fbip",  "bu",  "bus", "bus"}},
  {Kind::PadWith,        "pad_with",         {"fbusil",  "fbip",  "",    "bus", "bus"}},
  {Kind::MirrorPad,      "mirror_pad",       {"fbusil",  "",      "",    "bus", "bus"}},
  {Kind::Tile,           "tile",             {"fbuilp",  "fbip",  "",    "bu",  "bu"}},
  {Kind::Gather,         "gather",           {"fbusilp", "fbi",   "bu",  "",    "bus"}},
  {Kind::SpaceToDepth,   "space_to_depth",   {"fbu",     "",      "bu",  "",    ""}},
  {Kind::DepthToSpace,   "depth_to_space",   {"fbu",     "",      "bu",  "",    ""}},
  {Kind::ResizeNearest,  "resize_nearest",   {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::ResizeLinear,   "resize_linear",    {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Quantize,       "quantize",         {"bus",     "b",     "",    "",    ""}},
  {Kind::Dequantize,     "dequantize",       {"bus",     "b",     "",    "",    ""}},
  {Kind::Requantize,     "requantize",       {"bus",     "bu",    "bu",  "bus", "bus"}},
  {Kind::Cast,           "cast",             {"fuilp",   "fip",   "",    "",    "u"}},
  {Kind::Table,          "table",            {"",        "b",     "",    "",    ""}},
  {Kind::Clamp,          "clamp",            {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Add,            "add",              {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Sub,            "sub",              {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Mul,            "mul",              {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Div,            "div",              {"fi",      "i",     "",    "",    ""}},
  {Kind::Pow,            "pow",              {"f",       "f",     "",    "",    ""}},
  {Kind::Min,            "min",              {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Max,            "max",              {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::PRelu,          "prelu",            {"fbu",     "",      "bu",  "bu",  "bu"}},
  {Kind::Equal,          "equal",            {"filp",    "fi",    "",    "",    ""}},
  {Kind::Less,           "less",             {"fil",     "fi",    "",    "",    ""}},
  {Kind::LessEqual,      "less_equal",       {"fil",     "fi",    "",    "",    ""}},
  {Kind::And,            "and",              {"p",       "p",     "",    "",    "p"}},
  {Kind::Or,             "or",               {"p",       "p",     "",    "",    "p"}},
  {Kind::Select,         "select",           {"fbusilp", "fbip",  "bu",  "",    "bus"}},
  {Kind::Not,            "not",              {"p",       "p",     "",    "",    "p"}},
  {Kind::Abs,            "abs",              {"fbsi",    "fi",    "b",   "bs",  "bs"}},
  {Kind::Neg,            "neg",              {"fil",     "",      "",    "",    ""}},
  {Kind::Sign,           "sign",             {"f",       "",      "",    "",    ""}},
  {Kind::Floor,          "floor",            {"f",       "f",     "",    "",    ""}},
  {Kind::Ceil,           "ceil",             {"f",       "f",     "",    "",    ""}},
  {Kind::Round,          "round",            {"f",       "",      "",    "",    ""}},
  {Kind::Sqrt,           "sqrt",             {"f",       "",      "",    "",    ""}},
  {Kind::Rsqrt,          "rsqrt",            {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Reciprocal,     "reciprocal",       {"",        "f",     "",    "",    ""}},
  {Kind::Exp,            "exp",              {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Log,            "log",              {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Erf,            "erf",              {"",        "f",     "",    "",    ""}},
  {Kind::Sin,            "sin",              {"f",       "f",     "",    "",    ""}},
  {Kind::Cos,            "cos",              {"f",       "f",     "",    "",    ""}},
  {Kind::Tan,            "tan",              {}},
  {Kind::Tanh,           "tanh",             {"fbus",    "f",     "bu",  "bus", "bus"}},
  {Kind::Sigmoid,        "sigmoid",          {"fbus",    "f",     "bu",  "bus", "bus"}},
  {Kind::Silu,           "silu",             {}},
  {Kind::Softplus,       "softplus",         {}},
  {Kind::HardSwish,      "hard_swish",       {"fbu",     "",      "bu",  "bu",  "bu"}},
  {Kind::LeakyRelu,      "leaky_relu",       {"fbus",    "",      "bu",  "bus", "bus"}},
  {Kind::Elu,            "elu",              {"fb",      "",      "b",   "b",   "b"}},
  {Kind::Gelu,           "gelu",             {"fbu",     "",      "",    "bu",  "bu"}},
};
// clang-format on

static_assert(std::ranges::all_of(kOps,
                                  [](const Row &row) { return &kOps[int(row.kind)] == &row; }),
              "the rows are in the order of the kinds");

constexpr Capabilities veriSilicon(StringRef name, StringRef types) {
  return {name,
          Family::VeriSilicon,
          types,
          /*hasChannelScales=*/false,
          /*hasGroups=*/false,
          /*hasDilation=*/false};
}

constexpr Capabilities ethosU85(StringRef name) {
  return {.name = name,
          .family = Family::EthosU85,
          .types = "busip",
          .poolKernel = 256,
          .paddedAverageKernel = 8,
          .meanAxis = 4095,
          .softmaxRows = 65535};
}

/// Also the U65.
constexpr Capabilities ethosU55(StringRef name) {
  Capabilities npu = ethosU85(name);
  npu.family = Family::EthosU55;
  npu.types = "busi";
  npu.paddedStride = npu.depthwiseStride = 3;
  npu.argMaxAxis = 127;
  return npu;
}

constexpr Capabilities kNpus[] = {
    // TFLite Micro joins no more than ten tensors.
    {.name = "tflite",
     .family = Family::Tflite,
     .types = kLetters,
     .hasGroups = true,
     .concatInputs = 10},
    // At the level 8K.
    {.name = "tosa",
     .family = Family::Tosa,
     .types = "fbuip",
     .poolKernel = 8192,
     .concatInputs = 64},
    veriSilicon("verisilicon-int8", "bi"),
    veriSilicon("verisilicon-uint8", "ui"),
    ethosU55("ethos-u55-32"),
    ethosU55("ethos-u55-64"),
    ethosU55("ethos-u55-128"),
    ethosU55("ethos-u55-256"),
    ethosU55("ethos-u65-256"),
    ethosU55("ethos-u65-512"),
    ethosU85("ethos-u85-128"),
    ethosU85("ethos-u85-256"),
    ethosU85("ethos-u85-512"),
    ethosU85("ethos-u85-1024"),
    ethosU85("ethos-u85-2048"),
};

char letterOf(Type element) {
  const bool matches[] = {element.isF32(),
                          element.isSignlessInteger(8),
                          element.isUnsignedInteger(8),
                          element.isSignlessInteger(16),
                          element.isSignlessInteger(32),
                          element.isSignlessInteger(64),
                          element.isInteger(1)};
  size_t found = llvm::find(matches, true) - matches;
  return found < kLetters.size() ? kLetters[found] : '?';
}

const Capabilities *npuNamed(StringRef name) {
  const auto *found =
      llvm::find_if(kNpus, [&](const Capabilities &npu) { return npu.name == name.trim(); });
  return found == std::end(kNpus) ? nullptr : found;
}

} // namespace

StringRef nameOf(Kind kind) { return kOps[int(kind)].name; }

bool Capabilities::takes(Type element) const {
  // Either kind of bytes can be converted to the other.
  char letter = letterOf(element);
  return types.contains(letter) || element.isInteger(8);
}

bool Capabilities::has(Kind kind, Type element) const {
  char letter = letterOf(element);
  return kOps[int(kind)].types[int(family)].contains(letter) &&
         (types.contains(letter) || (kind == Kind::Requantize && takes(element)));
}

bool Capabilities::canResize(Kind kind, Grid grid, const Node &input, ArrayRef<int64_t> to) const {
  int64_t corner = grid == Grid::Corners;
  Ints factors;
  for (size_t i = 0; i < 2; ++i) {
    int64_t before = input.shape[1 + i] - corner, after = to[i] - corner;
    if (before < 1 || after < 1)
      return false;
    factors.push_back(after % before == 0 ? after / before : 0);
    int64_t divisor = std::gcd(before, after);
    if (isTosa() && (2 * after / divisor > 2048 || before >= 16 * after || after > 256 * before ||
                     std::max(before, after) >= 16383))
      return false;
    // TFLite's integer kernels step through the input in 1024ths.
    if (!isTosa() && kind == Kind::ResizeLinear && input.encoding.isQuantized() &&
        before * 512 % after != 0)
      return false;
    // XNNPACK rounds its positions. Where one should hit a pixel, as at every third, a huge
    // neighbour then shows in the result.
    bool hitsPixels =
        grid == Grid::Asymmetric
            ? divisor > 1
            : grid == Grid::HalfPixel && (before / divisor) % 2 == 1 && (after / divisor) % 2 == 1;
    if (family == Family::Tflite && kind == Kind::ResizeLinear && hitsPixels &&
        !llvm::isPowerOf2_64(after / divisor))
      return false;
  }
  auto isPowerUpTo = [&](int64_t most) {
    return llvm::all_of(factors, [&](int64_t k) { return llvm::isPowerOf2_64(k) && k <= most; });
  };
  if (family == Family::EthosU55)
    return factors[0] == factors[1] &&
           isPowerUpTo(kind == Kind::ResizeLinear && grid == Grid::HalfPixel ? 2 : 8);
  if (family == Family::EthosU85)
    return kind == Kind::ResizeLinear ? isPowerUpTo(1024) : *llvm::max_element(factors) <= 1024;
  return true;
}

bool Target::isNamedBy(StringRef list) { return npuNamed(list.split(',').first); }

llvm::Expected<Target> Target::lookUp(StringRef list) {
  auto [first, rest] = list.split(',');
  const Capabilities *npu = npuNamed(first);
  if (!npu)
    return llvm::createStringError("'" + first + "' is no NPU target; those are: " + names());
  bool canKeepTflite = !npu->isTosa() && npu->family != Family::Tflite;
  if (!list.contains(','))
    return Target{*npu, Fallback::None};
  if (rest.trim() == "cpu")
    return Target{*npu, Fallback::Cpu};
  if (rest.trim() == "tflite" && canKeepTflite)
    return Target{*npu, Fallback::Tflite};
  return llvm::createStringError("in the target '" + list + "', only 'cpu'" +
                                 (canKeepTflite ? " or 'tflite'" : "") + " can follow '" + first +
                                 "'");
}

std::string Target::names() {
  return llvm::join(llvm::map_range(kNpus, [](const Capabilities &npu) { return npu.name; }), ", ");
}

std::string capabilityReference() {
  std::string page =
      "# NPU ops\n\n"
      "`./dev docs` generates this page from the compiler's table.\n\n"
      "These are the ops that each target has, by element type: `f` float32; quantized `b` int8, "
      "`u` uint8 and\n`s` int16; `i` int32, `l` int64 and `p` bool. What a target lacks is "
      "[rewritten](npu.md#rewrites) where\nit can be.\n\n"
      "| op | TFLite | TOSA | VeriSilicon | Ethos-U55, U65 | Ethos-U85 |\n"
      "|---|---|---|---|---|---|\n";
  for (const Row &row : kOps)
    if (llvm::any_of(row.types, [](StringRef types) { return !types.empty(); }))
      page += ("| " + row.name + " | " + llvm::join(row.types, " | ") + " |\n").str();
  return page;
}

} // namespace tinsmith::npu
