// Verifies the attributes that describe devices and the memory plan.
#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

BufferAttr plannedBuffer(Value tensor) {
  auto result = dyn_cast<OpResult>(tensor);
  auto buffers = result ? result.getOwner()->getAttrOfType<ArrayAttr>(kBuffersAttr) : nullptr;
  return buffers && result.getResultNumber() < buffers.size()
             ? dyn_cast<BufferAttr>(buffers[result.getResultNumber()])
             : nullptr;
}

/// Of a dense tensor in an arena, where they are constants.
std::optional<std::pair<int64_t, int64_t>> byteRange(Value tensor, BufferAttr buffer) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!buffer || buffer.getKind() != BufferKind::Arena || buffer.getStrides() || !type ||
      !type.hasStaticShape() || !onlyDim(buffer.getOffset()).isConstant())
    return std::nullopt;
  int64_t begin = *onlyDim(buffer.getOffset()).constant();
  return std::pair(begin, begin + type.getNumElements() * elementBytes(type.getElementType()));
}

LogicalResult verifyBuffer(OpResult tensor, BufferAttr buffer, func::FuncOp function,
                           ArrayRef<Dim> arenas) {
  Operation *op = tensor.getOwner();
  bool isInArena = buffer.getKind() == BufferKind::Arena;
  if (buffer.getNumber() >= int64_t(isInArena ? arenas.size() : function.getNumResults()))
    return op->emitOpError("lies in ") << stringifyBufferKind(buffer.getKind()) << ' '
                                       << buffer.getNumber() << ", which the function lacks";
  if (buffer.getStrides() && int64_t(buffer.getStrides().getDims().size()) != rankOf(tensor))
    return op->emitOpError("expects a stride for each of its ") << rankOf(tensor) << " axes";
  auto range = byteRange(tensor, buffer);
  if (!range)
    return success();
  std::optional<int64_t> size = arenas[buffer.getNumber()].constant();
  if (range->first < 0 || (size && range->second > *size))
    return op->emitOpError("takes the bytes from ")
           << range->first << " to " << range->second << ", outside its arena";
  for (Value operand : isa<KernelOp>(op) ? ValueRange(op->getOperands()) : ValueRange()) {
    BufferAttr other = plannedBuffer(operand);
    auto read = byteRange(operand, other);
    if (read && other.getNumber() == buffer.getNumber() &&
        std::max(read->first, range->first) < std::min(read->second, range->second))
      return op->emitOpError("would overwrite an operand, which starts at byte ") << read->first;
  }
  return success();
}

LogicalResult verifyBuffers(Operation *op, Attribute value) {
  auto buffers = dyn_cast<ArrayAttr>(value);
  if (!buffers || buffers.size() != op->getNumResults() ||
      !llvm::all_of(buffers, llvm::IsaPred<BufferAttr>) ||
      !llvm::all_of(op->getResultTypes(), hasKnownShape))
    return op->emitOpError("expects a #tin.buffer for each of its results");
  auto function = dyn_cast_if_present<func::FuncOp>(op->getParentOp());
  auto plan = function ? function->getAttrOfType<MemoryPlanAttr>(kMemoryPlanAttr) : nullptr;
  if (!plan)
    return op->emitOpError("has buffers, and so expects its function to have a memory plan");
  for (auto [tensor, buffer] : llvm::zip_equal(op->getResults(), buffers.getAsRange<BufferAttr>()))
    if (failed(verifyBuffer(tensor, buffer, function, plan.getArenas().getDims())))
      return failure();
  return success();
}

} // namespace

LogicalResult TinDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    return holds ? success() : op->emitOpError("expects ") << name << " to be " << what;
  };
  if (name == kBuffersAttr)
    return verifyBuffers(op, value);
  if (name == kMemoryPlanAttr)
    return expect(isa<MemoryPlanAttr>(value), "a #tin.memory_plan");
  if (name == kCpuAttr)
    return expect(isa<CpuAttr>(value), "a #tin.cpu");
  if (name == kGpuAttr)
    return expect(isa<GpuAttr>(value), "a #tin.gpu");
  if (name == kVariantOfAttr)
    return expect(isa<StringAttr>(value), "the name of a function");
  if (name == kBatchAttr)
    return expect(isa<DimsAttr>(value) && cast<DimsAttr>(value).getDims().size() == 1, "one size");
  if (name != kDimSizesAttr)
    return success();
  auto sizes = dyn_cast<DictionaryAttr>(value);
  auto isSize = [](NamedAttribute entry) { return isa<DimSizeAttr>(entry.getValue()); };
  return expect(sizes && llvm::all_of(sizes, isSize), "a #tin.size for each name");
}

LogicalResult BufferAttr::verify(function_ref<InFlightDiagnostic()> error, BufferKind,
                                 int64_t number, DimsAttr offset, DimsAttr) {
  if (number < 0 || offset.getDims().size() != 1)
    return error() << "expects a number that is not negative, and one offset";
  return success();
}

LogicalResult MemoryPlanAttr::verify(function_ref<InFlightDiagnostic()> error, DimsAttr arenas,
                                     int64_t peakLiveBytes) {
  if (arenas.getDims().empty() || peakLiveBytes < 0)
    return error() << "expects at least one arena, and a peak that is not negative";
  return success();
}

LogicalResult CpuAttr::verify(function_ref<InFlightDiagnostic()> error, StringRef, StringRef,
                              ArrayAttr features, int64_t vectorBytes, int64_t vectorRegisters,
                              int64_t l1Bytes, int64_t l2Bytes, GemmPrecision) {
  constexpr int64_t kFewestRegisters = 4, kMostRegisters = 64, kLargestCache = int64_t(1) << 30;
  if (!llvm::all_of(features, llvm::IsaPred<StringAttr>))
    return error() << "expects its features to be strings";
  if (!llvm::is_contained({16, 32, 64}, vectorBytes))
    return error() << "expects vectors of 16, 32 or 64 bytes, but has " << vectorBytes;
  if (vectorRegisters < kFewestRegisters || vectorRegisters > kMostRegisters)
    return error() << "expects from " << kFewestRegisters << " to " << kMostRegisters
                   << " vector registers, but has " << vectorRegisters;
  if (l1Bytes < 1 || l2Bytes < l1Bytes || l2Bytes > kLargestCache)
    return error() << "expects caches of up to 1 GiB, the second no smaller than the first";
  return success();
}

LogicalResult GpuAttr::verify(function_ref<InFlightDiagnostic()> error, bool f16Storage,
                              bool allTypes, bool, bool, bool, bool, bool f16Controls,
                              DenseI64ArrayAttr matrix) {
  if ((f16Storage && !allTypes) || ((f16Controls || matrix) && !f16Storage))
    return error() << "expects all_types for f16_storage, and that for the other uses of f16";
  auto isSize = [](int64_t size, int64_t most) {
    return size >= 4 && size <= most && llvm::isPowerOf2_64(size);
  };
  if (matrix && (matrix.size() != 4 || !isSize(matrix[0], 32) || !isSize(matrix[1], 32) ||
                 !isSize(matrix[2], 32) || !isSize(matrix[3], 64)))
    return error() << "expects a cooperative matrix's M, N and K to be powers of two from 4 to 32, "
                      "and its subgroup's size one up to 64";
  return success();
}

} // namespace tinsmith::tin
