// The tables of what each NPU can run. Those of Ethos-U follow Vela 5.2's report of supported ops,
// and that of VeriSilicon the op list of its TFLite delegate and the limits of Mesa's Teflon.
// TFLite Micro's and QNN's hold what their runtimes ran.
#include "tinsmith/Target/NPU/Capabilities.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// A letter for each element type: float32, quantized int8, uint8 and int16, then int32, int64,
/// bool and float64. An op goes by the type of its data; a quantize by that of its result.
constexpr StringLiteral kLetters = "fbusilpd";

struct Row {
  Kind kind;
  /// For each `Family`, with TFLite Micro after TFLite.
  std::array<StringRef, 7> types;
};

// An op without any letter is always rewritten into others. What is not TOSA or QNN is written
// as TFLite, so it has no letter that TFLite's own kernels lack.
// clang-format off
constexpr Row kOps[] = {
  //                      TFLite     Micro     TOSA     VSI    U55     U85      QNN
  {Kind::Constant,       {}},
  {Kind::Conv,           {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Depthwise,      {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::FullyConnected, {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::MatMul,         {"fbs",     "fbs",    "fb",    "b",   "b",    "bs",    "fbs"}},
  {Kind::MaxPool,        {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::AveragePool,    {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Mean,           {"fbus",    "fbs",    "b",     "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Sum,            {"fbsil",   "fbs",    "fbi",   "b",   "bs",   "bs",    "fbsi"}},
  {Kind::Product,        {"fil",     "",       "f",     "",    "",     "",      ""}},
  {Kind::Largest,        {"fbusil",  "fb",     "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Smallest,       {"fbusil",  "fb",     "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::ArgMax,         {"fbui",    "fb",     "fb",    "bu",  "bu",   "bu",    "fb"}},
  {Kind::ArgMin,         {"fbui",    "fb",     "",      "bu",  "",     "",      "fb"}},
  {Kind::CumulativeSum,  {"fil",     "f",      "",      "",    "",     "",      ""}},
  {Kind::Softmax,        {"fbus",    "fbs",    "b",     "bu",  "bus",  "bus",   "fbs"}},
  {Kind::LogSoftmax,     {"fbu",     "fb",     "",      "",    "",     "",      "fbs"}},
  {Kind::LayerNorm,      {"",        "",       "",      "",    "",     "",      "fbs"}},
  {Kind::TopK,           {"fil",     "",       "",      "",    "",     "",      ""}},
  {Kind::Suppress,       {"f",       "",       "",      "",    "",     "",      ""}},
  {Kind::Segment,        {"fi",      "",       "",      "",    "",     "",      ""}},
  {Kind::Reshape,        {"fbusilpd","fbusip", "fbuip", "bui", "busi", "busip", "fbsip"}},
  {Kind::Transpose,      {"fbusilp", "fbs",    "fbip",  "bu",  "bus",  "busi",  "fbsi"}},
  {Kind::Concat,         {"fbusilp", "fbsip",  "fbip",  "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Slice,          {"fbusilp", "fbsip",  "fbip",  "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::StridedSlice,   {"fbusilp", "fbsip",  "",      "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Reverse,        {"fbusilp", "fbsip",  "fbip",  "bu",  "",     "bus",   ""}},
  {Kind::Pad,            {"fbusil",  "fbsi",   "fbip",  "bu",  "bus",  "bus",   "fbs"}},
  {Kind::PadWith,        {"fbusil",  "fbsi",   "fbip",  "",    "bus",  "bus",   "fbs"}},
  {Kind::MirrorPad,      {"fbusil",  "fb",     "",      "",    "bus",  "bus",   "fbs"}},
  {Kind::Tile,           {"fbuilp",  "",       "fbip",  "",    "bu",   "bu",    "fbsi"}},
  {Kind::Gather,         {"fbusilp", "fb",     "fbi",   "bu",  "",     "bus",   "fbsi"}},
  {Kind::Take,           {}},
  {Kind::SpaceToDepth,   {"fbu",     "fb",     "",      "bu",  "",     "",      ""}},
  {Kind::DepthToSpace,   {"fbu",     "fb",     "",      "bu",  "",     "",      ""}},
  {Kind::ResizeNearest,  {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::ResizeLinear,   {"fbus",    "fb",     "fb",    "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Resample,       {}},
  {Kind::Quantize,       {"bus",     "bs",     "b",     "",    "",     "",      "bs"}},
  {Kind::Dequantize,     {"bus",     "bs",     "b",     "",    "",     "",      "bs"}},
  {Kind::Requantize,     {"bus",     "bus",    "bu",    "bu",  "bus",  "bus",   "bs"}},
  {Kind::Cast,           {"fuilpd",  "fbip",   "fip",   "",    "",     "u",     "fip"}},
  {Kind::BitCast,        {"il",      "",       "",      "",    "",     "",      ""}},
  {Kind::Table,          {"",        "",       "b",     "",    "",     "",      ""}},
  {Kind::Clamp,          {"fbus",    "fbs",    "fb",    "bu",  "bus",  "bus",   "fb"}},
  {Kind::Add,            {"fbusil",  "fbsi",   "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Sub,            {"fbusil",  "fbsi",   "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Mul,            {"fbusil",  "fbsi",   "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Div,            {"fi",      "fi",     "i",     "",    "",     "",      "fi"}},
  {Kind::Pow,            {"f",       "",       "f",     "",    "",     "",      "f"}},
  {Kind::Mod,            {"fil",     "f",      "",      "",    "",     "",      ""}},
  {Kind::Rem,            {}},
  {Kind::Min,            {"fbusil",  "fbsi",   "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::Max,            {"fbusil",  "fbsi",   "fbi",   "bu",  "bus",  "bus",   "fbsi"}},
  {Kind::PRelu,          {"fbu",     "fb",     "",      "bu",  "bu",   "bu",    "fb"}},
  {Kind::Equal,          {"filp",    "fip",    "fi",    "",    "",     "",      "fi"}},
  {Kind::Less,           {"fil",     "fi",     "fi",    "",    "",     "",      "fi"}},
  {Kind::LessEqual,      {"fil",     "fi",     "fi",    "",    "",     "",      "fi"}},
  {Kind::And,            {"p",       "p",      "p",     "",    "",     "p",     ""}},
  {Kind::Or,             {"p",       "p",      "p",     "",    "",     "p",     ""}},
  {Kind::Xor,            {"i",       "",       "",      "",    "",     "",      ""}},
  {Kind::ShiftLeft,      {}},
  {Kind::ShiftRight,     {}},
  {Kind::Select,         {"fbusilp", "fbs",    "fbip",  "bu",  "",     "bus",   "bs"}},
  {Kind::Not,            {"p",       "p",      "p",     "",    "",     "p",     ""}},
  {Kind::Abs,            {"fbsi",    "fbs",    "fi",    "b",   "bs",   "bs",    "fbs"}},
  {Kind::Neg,            {"fil",     "f",      "",      "",    "",     "",      "f"}},
  {Kind::Sign,           {"f",       "",       "",      "",    "",     "",      ""}},
  {Kind::Floor,          {"f",       "f",      "f",     "",    "",     "",      "f"}},
  {Kind::Ceil,           {"f",       "f",      "f",     "",    "",     "",      "f"}},
  {Kind::Round,          {"f",       "f",      "",      "",    "",     "",      ""}},
  {Kind::Sqrt,           {"f",       "f",      "",      "",    "",     "",      "fbs"}},
  {Kind::Rsqrt,          {"fbs",     "fbs",    "f",     "b",   "bs",   "bs",    ""}},
  {Kind::Reciprocal,     {"",        "",       "f",     "",    "",     "",      ""}},
  {Kind::Exp,            {"fbs",     "f",      "f",     "b",   "bs",   "bs",    "fbs"}},
  {Kind::Log,            {"fbs",     "f",      "f",     "b",   "bs",   "bs",    "fbs"}},
  {Kind::Erf,            {"",        "",       "f",     "",    "",     "",      ""}},
  {Kind::Sin,            {"f",       "f",      "f",     "",    "",     "",      "f"}},
  {Kind::Cos,            {"f",       "f",      "f",     "",    "",     "",      "f"}},
  {Kind::Tan,            {}},
  {Kind::Tanh,           {"fbus",    "fbs",    "f",     "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Sigmoid,        {"fbus",    "fbs",    "f",     "bu",  "bus",  "bus",   "fbs"}},
  {Kind::Silu,           {}},
  {Kind::Softplus,       {}},
  {Kind::HardSwish,      {"fbu",     "fb",     "",      "bu",  "bu",   "bu",    "fbs"}},
  {Kind::LeakyRelu,      {"fbus",    "fbs",    "",      "bu",  "bus",  "bus",   "fbs"}},
  {Kind::HardSigmoid,    {"",        "",       "",      "",    "",     "",      "bs"}},
  {Kind::Elu,            {"fb",      "fb",     "",      "b",   "b",    "b",     "fbs"}},
  {Kind::Gelu,           {"fbu",     "",       "",      "",    "bu",   "bu",    "fbs"}},
  {Kind::Asin,           {}},
  {Kind::Acos,           {}},
  {Kind::Atan,           {}},
  {Kind::Sinh,           {}},
  {Kind::Cosh,           {}},
  {Kind::Asinh,          {}},
  {Kind::Acosh,          {}},
  {Kind::Atanh,          {}},
};
// clang-format on

static_assert(std::size(kOps) == getMaxEnumValForKind() + 1 &&
                  std::ranges::all_of(kOps,
                                      [](const Row &row) { return &kOps[int(row.kind)] == &row; }),
              "each kind has a row, in their order");

constexpr Capabilities veriSilicon(StringRef name, StringRef types) {
  return {.name = name,
          .family = Family::VeriSilicon,
          .types = types,
          .hasChannelScales = false,
          .hasDilation = false};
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
    // CMSIS-NN, whose kernels it often has, takes few grouped convolutions.
    {.name = "tflite-micro",
     .family = Family::Tflite,
     .types = "fbsip",
     .isMicro = true,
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
    {.name = "qnn",
     .family = Family::Qnn,
     .types = "fbsip",
     .hasGroups = true,
     .depthwiseStride = 3},
};

char letterOf(Type element) {
  const bool matches[] = {element.isF32(),
                          element.isSignlessInteger(8),
                          element.isUnsignedInteger(8),
                          element.isSignlessInteger(16),
                          element.isSignlessInteger(32),
                          element.isSignlessInteger(64),
                          element.isInteger(1),
                          element.isF64()};
  size_t found = llvm::find(matches, true) - matches;
  return found < kLetters.size() ? kLetters[found] : '?';
}

const Capabilities *npuNamed(StringRef name) {
  const auto *found =
      llvm::find_if(kNpus, [&](const Capabilities &npu) { return npu.name == name.trim(); });
  return found == std::end(kNpus) ? nullptr : found;
}

} // namespace

const Capabilities &Target::interpreter() const {
  static const Capabilities behindVela = [] {
    Capabilities micro = *npuNamed("tflite-micro");
    micro.isBehindVela = true;
    return micro;
  }();
  return npu.isEthos() ? behindVela : *npuNamed("tflite");
}

bool Capabilities::takes(Type element) const {
  // Either kind of bytes can be converted to the other.
  char letter = letterOf(element);
  return types.contains(letter) || element.isInteger(8);
}

bool Capabilities::has(Kind kind, Type element) const {
  char letter = letterOf(element);
  // Rewrites of these two stay on the NPU, and also run in TFLite Micro if Vela leaves them to it.
  if (isBesideMicro && (kind == Kind::Tile || kind == Kind::Gelu))
    return false;
  // Vela refuses a file with this, even for the CPU.
  if (isBehindVela && element.isF32() && (kind == Kind::ArgMax || kind == Kind::ArgMin))
    return false;
  size_t column = family == Family::Tflite ? size_t(isMicro) : size_t(family) + 1;
  return kOps[int(kind)].types[column].contains(letter) &&
         (types.contains(letter) || (kind == Kind::Requantize && takes(element)));
}

bool Capabilities::canRun(Kind kind, Encoding encoding) const {
  return has(kind, encoding.element) ||
         (encoding.is8Bit() && has(kind, encoding.flipped().element));
}

bool Capabilities::canResize(Kind kind, Grid grid, ArrayRef<int64_t> input, Encoding encoding,
                             ArrayRef<int64_t> to) const {
  int64_t corner = grid == Grid::Corners;
  Ints factors;
  for (size_t i = 0; i < 2; ++i) {
    int64_t before = input[1 + i] - corner, after = to[i] - corner;
    if (before < 1 || after < 1)
      return false;
    factors.push_back(after % before == 0 ? after / before : 0);
    int64_t divisor = std::gcd(before, after);
    if (isTosa() && (2 * after / divisor > 2048 || before >= 16 * after || after > 256 * before ||
                     std::max(before, after) >= 16383))
      return false;
    // TFLite's integer kernels step through the input in 1024ths.
    if (isWrittenAsTflite() && kind == Kind::ResizeLinear && encoding.isQuantized() &&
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
  bool canKeepTflite = npu->isWrittenAsTflite() && npu->family != Family::Tflite;
  if (!list.contains(','))
    return Target{*npu, Fallback::None};
  if (rest.trim() == "cpu")
    return Target{*npu, Fallback::Cpu};
  if (rest.trim() == "tflite" && canKeepTflite) {
    Target target{*npu, Fallback::Tflite};
    target.npu.isBesideMicro = npu->isEthos();
    return target;
  }
  return llvm::createStringError("in the target '" + list + "', only 'cpu'" +
                                 (canKeepTflite ? " or 'tflite'" : "") + " can follow '" + first +
                                 "'");
}

std::string Target::name() const {
  return (npu.name + (fallback == Fallback::Cpu      ? ",cpu"
                      : fallback == Fallback::Tflite ? ",tflite"
                                                     : ""))
      .str();
}

std::string Target::names() {
  return llvm::join(llvm::map_range(kNpus, [](const Capabilities &npu) { return npu.name; }), ", ");
}

std::string capabilityReference() {
  std::string page =
      "# NPU ops\n\n"
      "`./dev docs` generates this page from the compiler's table.\n\n"
      "These are the ops that each target has, by element type: `f` float32; quantized `b` int8, "
      "`u` uint8 and\n`s` int16; `i` int32, `l` int64, `p` bool and `d` float64. What a target "
      "lacks is\n"
      "[rewritten](npu.md#rewrites) where it can be.\n\n"
      "| op | TFLite | TFLite Micro | TOSA | VeriSilicon | Ethos-U55, U65 | Ethos-U85 | QNN |\n"
      "|---|---|---|---|---|---|---|---|\n";
  for (const Row &row : kOps)
    if (llvm::any_of(row.types, [](StringRef types) { return !types.empty(); }))
      page += ("| " + nameOf(row.kind) + " | " + llvm::join(row.types, " | ") + " |\n").str();
  return page;
}

} // namespace tinsmith::npu
