// A kernel's lowerings and launches, and what makes them valid on any device.
#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Far above any useful tile, and low enough that no product of a few fields overflows.
constexpr int64_t kLargestField = 4096;

ArrayRef<int64_t> integersOf(DenseI64ArrayAttr list) {
  return list ? list.asArrayRef() : ArrayRef<int64_t>();
}

template <typename Element>
SmallVector<Element> elementsAs(ArrayAttr list) {
  return list ? llvm::to_vector(list.getAsRange<Element>()) : SmallVector<Element>();
}

bool isOfInt8Words(PackFormat format) {
  return llvm::is_contained({PackFormat::Int8, PackFormat::Int8Bounded, PackFormat::Int8Excess},
                            format);
}

LogicalResult verifyPackedOperand(KernelOp kernel, PackingAttr packing, Value operand) {
  PackFormat format = packing.getFormat();
  Type element = elementTypeOf(operand);
  bool isInteger = isOfInt8Words(format) || format == PackFormat::Int16;
  if (!operand.getDefiningOp<ConstantOp>() || !(isInteger ? element.isInteger(8) : element.isF32()))
    return kernel.emitOpError("packs an operand as ")
           << stringifyPackFormat(format) << " that is no constant of "
           << (isInteger ? "int8" : "f32");
  int64_t count = *product(shapeOf(operand)).constant();
  double first = double(packing.getStart()), last = first;
  for (auto [extent, stride] :
       llvm::zip_equal(packing.getExtents().asArrayRef(), packing.getStrides().asArrayRef()))
    (stride < 0 ? first : last) += double(extent - 1) * double(stride);
  if (first < 0 || last >= double(count))
    return kernel.emitOpError("packs elements outside an operand, which has ") << count;
  return success();
}

LogicalResult verifyLaunch(KernelOp kernel, LaunchAttr launch) {
  SmallVector<KernelOp> chain = chainOf(kernel);
  for (ArgumentAttr argument : launch.getArguments()) {
    if (argument.getStage() >= int64_t(chain.size()))
      return kernel.emitOpError("has no stage ") << argument.getStage();
    if (argument.getKind() != ArgumentKind::Operand)
      continue;
    KernelOp stage = argument.getStage() < 0 ? kernel : chain[argument.getStage()];
    if (argument.getNumber() >= stage.getNumOperands())
      return kernel.emitOpError("has no operand ") << argument.getNumber() << " to pass";
    if (argument.getPacking() &&
        failed(verifyPackedOperand(kernel, argument.getPacking(),
                                   stage.getOperand(argument.getNumber()))))
      return failure();
  }
  return success();
}

} // namespace

LoweringSpec LoweringSpec::of(LoweringAttr x) {
  return {x.getMethod(),
          x.getInstruction() ? x.getInstruction().getValue() : "",
          SmallVector<int64_t, 3>(integersOf(x.getTile())),
          x.getBlock(),
          x.getKBlocks(),
          x.getOutputTile(),
          x.getPacking(),
          SmallVector<int64_t, 2>(integersOf(x.getAxes())),
          SmallVector<int64_t, 3>(integersOf(x.getWorkgroup())),
          x.getPrefetchWeights(),
          x.getPrefetchResult()};
}

LoweringAttr LoweringSpec::toAttribute(MLIRContext *context) const {
  auto list = [&](ArrayRef<int64_t> values) {
    return values.empty() ? nullptr : DenseI64ArrayAttr::get(context, values);
  };
  return LoweringAttr::get(context, method,
                           instruction.empty() ? nullptr : StringAttr::get(context, instruction),
                           list(tile), block, kBlocks, outputTile, packing, list(axes),
                           list(workgroup), prefetchWeights, prefetchResult);
}

SmallVector<StringRef> LoweringSpec::givenFields() const {
  const std::pair<bool, StringRef> fields[] = {{!instruction.empty(), "instruction"},
                                               {!tile.empty(), "tile"},
                                               {block != 0, "block"},
                                               {kBlocks != 1, "k_blocks"},
                                               {outputTile != 0, "output_tile"},
                                               {packing.has_value(), "packing"},
                                               {!axes.empty(), "axes"},
                                               {!workgroup.empty(), "workgroup"},
                                               {prefetchWeights, "prefetch_weights"},
                                               {prefetchResult, "prefetch_result"}};
  SmallVector<StringRef> names;
  for (auto [isGiven, name] : fields)
    if (isGiven)
      names.push_back(name);
  return names;
}

bool suitsAnchor(LoweringMethod method, Operation *anchor) {
  auto conv = dyn_cast_if_present<ConvOp>(anchor);
  switch (method) {
  case LoweringMethod::Generic:
    return true;
  case LoweringMethod::Interleave:
  case LoweringMethod::Transpose:
    return !anchor;
  case LoweringMethod::Gemm:
  case LoweringMethod::MatrixGemm:
  case LoweringMethod::DotGemm:
    return isa_and_present<ConvOp, MatMulOp>(anchor);
  case LoweringMethod::Gemv:
    return isa_and_present<MatMulOp>(anchor);
  case LoweringMethod::BlockGemm:
    return isa_and_present<BlockMatMulOp>(anchor);
  case LoweringMethod::Winograd:
  case LoweringMethod::Grouped:
    return bool(conv);
  case LoweringMethod::Window:
    return isa_and_present<PoolOp>(anchor) || (conv && isDepthwise(conv));
  case LoweringMethod::Attention:
  case LoweringMethod::DecodeAttention:
    return isa_and_present<AttentionOp>(anchor);
  case LoweringMethod::Reduction:
    return isa_and_present<ReduceOp, ArgReduceOp>(anchor);
  case LoweringMethod::Normalization:
    return isa_and_present<SoftmaxOp, LayerNormOp, RmsNormOp>(anchor);
  case LoweringMethod::Scan:
    return isa_and_present<ScanOp>(anchor);
  case LoweringMethod::Sort:
  case LoweringMethod::TopK:
    return isa_and_present<ArgSortOp>(anchor);
  case LoweringMethod::Scatter:
    return isa_and_present<ScatterOp>(anchor);
  case LoweringMethod::Trees:
    return isa_and_present<TreesOp>(anchor);
  }
}

SmallVector<VersionAttr> KernelOp::getAllVersions() {
  return elementsAs<VersionAttr>(getVersionsAttr());
}

SmallVector<LaunchAttr> KernelOp::getAllLaunches() {
  return elementsAs<LaunchAttr>(getLaunchesAttr());
}

SmallVector<LoweringAttr> KernelOp::getAllLowerings() {
  auto all = llvm::map_to_vector(getAllVersions(), [](VersionAttr x) { return x.getLowering(); });
  if (getLoweringAttr())
    all.push_back(getLoweringAttr());
  return all;
}

void forgetLowering(KernelOp kernel) {
  kernel.removeLoweringAttr();
  kernel.removeVersionsAttr();
  kernel.removeLaunchesAttr();
}

LogicalResult verifyCodegen(KernelOp kernel) {
  if (kernel.getChained() && (!kernel->hasOneUse() || !isa<KernelOp>(*kernel->user_begin())))
    return kernel.emitOpError("is chained, and so expects one use, by a kernel");
  if (!kernel.getLoweringAttr())
    return kernel.getVersionsAttr() || kernel.getLaunchesAttr()
               ? kernel.emitOpError("has versions or launches, and so expects a lowering")
               : success();
  SmallVector<LoweringAttr> lowerings = kernel.getAllLowerings();
  Operation *anchor = kernel.getAnchor();
  for (LoweringAttr lowering : lowerings)
    if (!suitsAnchor(lowering.getMethod(), anchor))
      return kernel.emitOpError("has the method ")
             << stringifyLoweringMethod(lowering.getMethod()) << ", which cannot compute "
             << (anchor ? anchor->getName().getStringRef() : "a kernel without an anchor");
  SmallVector<LaunchAttr> launches = kernel.getAllLaunches();
  if (kernel.getLaunchesAttr() && launches.size() != lowerings.size())
    return kernel.emitOpError("expects a launch for each of its ")
           << lowerings.size() << " lowerings, but has " << launches.size();
  return success(
      llvm::all_of(launches, [&](LaunchAttr x) { return succeeded(verifyLaunch(kernel, x)); }));
}

LogicalResult LoweringAttr::verify(function_ref<InFlightDiagnostic()> error, LoweringMethod,
                                   StringAttr, DenseI64ArrayAttr tile, int64_t block,
                                   int64_t kBlocks, int64_t outputTile, std::optional<PackFormat>,
                                   DenseI64ArrayAttr axes, DenseI64ArrayAttr workgroup, bool,
                                   bool) {
  // A field that is left out is 0.
  SmallVector<int64_t> sizes{kBlocks, block == 0 ? 1 : block, outputTile == 0 ? 1 : outputTile};
  llvm::append_range(sizes, llvm::concat<const int64_t>(integersOf(tile), integersOf(workgroup)));
  for (int64_t size : sizes)
    if (size < 1 || size > kLargestField)
      return error() << "expects sizes from 1 to " << kLargestField << ", but has " << size;
  if (axes && (axes.size() != 2 || axes[0] < 0 || axes[0] > axes[1]))
    return error() << "expects its axes to be a range: [first, past the last]";
  return success();
}

LogicalResult VersionAttr::verify(function_ref<InFlightDiagnostic()> error, DimsAttr size,
                                  int64_t atMost, LoweringAttr) {
  if (size.getDims().size() != 1 || atMost < 0)
    return error() << "expects one size, and a limit that is not negative";
  return success();
}

LogicalResult PackingAttr::verify(function_ref<InFlightDiagnostic()> error, PackFormat format,
                                  int64_t, DenseI64ArrayAttr extents, DenseI64ArrayAttr strides,
                                  int64_t panel, int64_t lanes, int64_t group, int64_t outputTile) {
  if (extents.size() < 3 || extents.size() != strides.size() ||
      *llvm::min_element(extents.asArrayRef()) < 1)
    return error() << "expects an extent and a stride for the batch, the sum and the columns";
  if (lanes < 1 || panel < 1 || panel > kLargestField || panel % lanes != 0)
    return error() << "expects panels of whole vectors";
  bool fitsWords = isOfInt8Words(format) ? group > 0 && group <= kLargestField && group % 4 == 0
                   : format == PackFormat::BF16 ? group == 2 || group == 4
                   : format == PackFormat::F16  ? group == 1 || group == 2
                                                : group == 1;
  if (format == PackFormat::RunTime || !fitsWords)
    return error() << "cannot pack groups of " << group << " as " << stringifyPackFormat(format);
  bool isWinograd = outputTile != 0 || format == PackFormat::TapCorrections;
  bool has3x3Taps = extents.size() == 5 && extents[1] == 3 && extents[2] == 3;
  bool isOfF32 = llvm::is_contained(
      {PackFormat::F32, PackFormat::TapCorrections, PackFormat::ChannelEnergies}, format);
  if (isWinograd && (!has3x3Taps || !isOfF32 || (outputTile != 2 && outputTile != 4)))
    return error() << "expects Winograd's output tile to be 2 or 4, for 3x3 taps of f32";
  if (isWinograd && lanes % 4 != 0)
    return error() << "expects Winograd's vectors to have a multiple of 4 lanes";
  return success();
}

LogicalResult ArgumentAttr::verify(function_ref<InFlightDiagnostic()> error, ArgumentKind kind,
                                   int64_t number, DimsAttr size, PackingAttr packing, int64_t) {
  if ((kind == ArgumentKind::Size) != bool(size) || (size && size.getDims().size() != 1))
    return error() << "expects one size, and only for the kind size";
  if (number < 0 || (packing && kind != ArgumentKind::Operand))
    return error() << "expects a number that is not negative, and a packing only for an operand";
  return success();
}

LogicalResult LaunchAttr::verify(function_ref<InFlightDiagnostic()> error, SymbolRefAttr,
                                 DimsAttr tasks, DimsAttr scratch, ArrayRef<ArgumentAttr>) {
  if (tasks.getDims().size() != 1 || scratch.getDims().size() != 1)
    return error() << "expects one count of tasks, and one of scratch bytes";
  return success();
}

} // namespace tinsmith::tin
