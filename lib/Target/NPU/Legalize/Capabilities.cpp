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
  /// For each `Family`.
  std::array<StringRef, 5> types;
};

// An op without any letter is always rewritten into others. What is not TOSA is written as TFLite,
// so it has no letter that TFLite's own kernels lack.
// clang-format off
constexpr Row kOps[] = {
  //                      TFLite     TOSA     VSI    U55    U85
  {Kind::Constant,       {}},
  {Kind::Conv,           {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Depthwise,      {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::FullyConnected, {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::MatMul,         {"fbs",     "fb",    "b",   "b",   "bs"}},
  {Kind::MaxPool,        {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::AveragePool,    {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Mean,           {"fbus",    "b",     "bu",  "bus", "bus"}},
  {Kind::Sum,            {"fbsil",   "fbi",   "b",   "bs",  "bs"}},
  {Kind::Product,        {"fil",     "f",     "",    "",    ""}},
  {Kind::Largest,        {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Smallest,       {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::ArgMax,         {"fbui",    "fb",    "bu",  "bu",  "bu"}},
  {Kind::ArgMin,         {"fbui",    "",      "bu",  "",    ""}},
  {Kind::CumulativeSum,  {"fil",     "",      "",    "",    ""}},
  {Kind::Softmax,        {"fbus",    "b",     "bu",  "bus", "bus"}},
  {Kind::LogSoftmax,     {"fbu",     "",      "",    "",    ""}},
  {Kind::Reshape,        {"fbusilp", "fbuip", "bui", "busi","busip"}},
  {Kind::Transpose,      {"fbusilp", "fbip",  "bu",  "bus", "busi"}},
  {Kind::Concat,         {"fbusilp", "fbip",  "bu",  "bus", "bus"}},
  {Kind::Slice,          {"fbusilp", "fbip",  "bu",  "bus", "bus"}},
  {Kind::StridedSlice,   {"fbusilp", "",      "bu",  "bus", "bus"}},
  {Kind::Reverse,        {"fbusilp", "fbip",  "bu",  "",    "bus"}},
  {Kind::Pad,            {"fbusil",  "fbip",  "bu",  "bus", "bus"}},
  {Kind::PadWith,        {"fbusil",  "fbip",  "",    "bus", "bus"}},
  {Kind::MirrorPad,      {"fbusil",  "",      "",    "bus", "bus"}},
  {Kind::Tile,           {"fbuilp",  "fbip",  "",    "bu",  "bu"}},
  {Kind::Gather,         {"fbusilp", "fbi",   "bu",  "",    "bus"}},
  {Kind::Take,           {}},
  {Kind::SpaceToDepth,   {"fbu",     "",      "bu",  "",    ""}},
  {Kind::DepthToSpace,   {"fbu",     "",      "bu",  "",    ""}},
  {Kind::ResizeNearest,  {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::ResizeLinear,   {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Resample,       {}},
  {Kind::Quantize,       {"bus",     "b",     "",    "",    ""}},
  {Kind::Dequantize,     {"bus",     "b",     "",    "",    ""}},
  {Kind::Requantize,     {"bus",     "bu",    "bu",  "bus", "bus"}},
  {Kind::Cast,           {"fuilp",   "fip",   "",    "",    "u"}},
  {Kind::Table,          {"",        "b",     "",    "",    ""}},
  {Kind::Clamp,          {"fbus",    "fb",    "bu",  "bus", "bus"}},
  {Kind::Add,            {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Sub,            {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Mul,            {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Div,            {"fi",      "i",     "",    "",    ""}},
  {Kind::Pow,            {"f",       "f",     "",    "",    ""}},
  {Kind::Min,            {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::Max,            {"fbusil",  "fbi",   "bu",  "bus", "bus"}},
  {Kind::PRelu,          {"fbu",     "",      "bu",  "bu",  "bu"}},
  {Kind::Equal,          {"filp",    "fi",    "",    "",    ""}},
  {Kind::Less,           {"fil",     "fi",    "",    "",    ""}},
  {Kind::LessEqual,      {"fil",     "fi",    "",    "",    ""}},
  {Kind::And,            {"p",       "p",     "",    "",    "p"}},
  {Kind::Or,             {"p",       "p",     "",    "",    "p"}},
  {Kind::Select,         {"fbusilp", "fbip",  "bu",  "",    "bus"}},
  {Kind::Not,            {"p",       "p",     "",    "",    "p"}},
  {Kind::Abs,            {"fbsi",    "fi",    "b",   "bs",  "bs"}},
  {Kind::Neg,            {"fil",     "",      "",    "",    ""}},
  {Kind::Sign,           {"f",       "",      "",    "",    ""}},
  {Kind::Floor,          {"f",       "f",     "",    "",    ""}},
  {Kind::Ceil,           {"f",       "f",     "",    "",    ""}},
  {Kind::Round,          {"f",       "",      "",    "",    ""}},
  {Kind::Sqrt,           {"f",       "",      "",    "",    ""}},
  {Kind::Rsqrt,          {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Reciprocal,     {"",        "f",     "",    "",    ""}},
  {Kind::Exp,            {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Log,            {"fbs",     "f",     "b",   "bs",  "bs"}},
  {Kind::Erf,            {"",        "f",     "",    "",    ""}},
  {Kind::Sin,            {"f",       "f",     "",    "",    ""}},
  {Kind::Cos,            {"f",       "f",     "",    "",    ""}},
  {Kind::Tan,            {}},
  {Kind::Tanh,           {"fbus",    "f",     "bu",  "bus", "bus"}},
  {Kind::Sigmoid,        {"fbus",    "f",     "bu",  "bus", "bus"}},
  {Kind::Silu,           {}},
  {Kind::Softplus,       {}},
  {Kind::HardSwish,      {"fbu",     "",      "bu",  "bu",  "bu"}},
  {Kind::LeakyRelu,      {"fbus",    "",      "bu",  "bus", "bus"}},
  {Kind::Elu,            {"fb",      "",      "b",   "b",   "b"}},
  {Kind::Gelu,           {"fbu",     "",      "",    "bu",  "bu"}},
};
// clang-format on

static_assert(std::size(kOps) == getMaxEnumValForKind() + 1 &&
                  std::ranges::all_of(kOps,
                                      [](const Row &row) { return &kOps[int(row.kind)] == &row; }),
              "each kind has a row, in their order");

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

const Capabilities &interpreter() { return kNpus[0]; }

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
    if (!isTosa() && kind == Kind::ResizeLinear && encoding.isQuantized() &&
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
      "`u` uint8 and\n`s` int16; `i` int32, `l` int64 and `p` bool. What a target lacks is "
      "[rewritten](npu.md#rewrites) where\nit can be.\n\n"
      "| op | TFLite | TOSA | VeriSilicon | Ethos-U55, U65 | Ethos-U85 |\n"
      "|---|---|---|---|---|---|\n";
  for (const Row &row : kOps)
    if (llvm::any_of(row.types, [](StringRef types) { return !types.empty(); }))
      page += ("| " + nameOf(row.kind) + " | " + llvm::join(row.types, " | ") + " |\n").str();
  return page;
}

} // namespace tinsmith::npu
