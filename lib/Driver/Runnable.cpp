// Tells a program from IR that is merely valid.
#include "tinsmith/Driver/Runnable.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Driver/Signature.h"

using namespace mlir;

namespace tinsmith {
namespace {

bool isRunnableType(Type type) {
  if (!tin::hasKnownShape(type))
    return false;
  Type element = cast<ShapedType>(type).getElementType();
  if (auto integer = dyn_cast<IntegerType>(element))
    return element.isSignlessInteger(1) ||
           (!integer.isSigned() && llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element);
}

/// Reports every op that cannot run, so that the user learns of them all at once.
LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("the function '") << function.getName() << "' must be one block";
  bool runnable = true;
  function.getBody().walk([&](Operation *op) {
    if (auto opaque = dyn_cast<tin::OpaqueOp>(op))
      op->emitError("cannot run the operator ")
          << opaque.getDomain() << (opaque.getDomain().empty() ? "" : ".") << opaque.getOpType()
          << ", which was kept without being understood; replace it or cut it off";
    else if (!isa<tin::TinDialect>(op->getDialect()) && !isa<func::ReturnOp>(op))
      op->emitError("cannot run ") << op->getName() << ", which is not of the tin dialect";
    else
      return;
    runnable = false;
  });
  if (!runnable)
    return failure();
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))
    if (!isRunnableType(type))
      return function.emitError("an input or output has the type ")
             << type << ", which is not a tensor of numbers with a known shape";
  std::set<std::string> unbound = unboundDimensions(function);
  // Once the batch is split, the function's inputs no longer show its size.
  if (tin::Dim batch = kernels::splitBatchOf(function); batch.asSymbol())
    unbound.erase(batch.asSymbol()->str());
  if (!function.isPrivate() && !unbound.empty())
    return function.emitError("the dimension '")
           << *unbound.begin() << "' is no extent of an input";
  return success();
}

} // namespace

llvm::Error checkRunnable(Module &module) {
  if (llvm::Error error = module.verify())
    return error;
  if (llvm::Error error = module.runPasses("lower-quant-types"))
    return error;
  Block &body = *module.op().getBody();
  auto isFunctionOrItsCode = [](Operation &op) {
    return isa<func::FuncOp>(op) ||
           (isa<ModuleOp>(op) && (op.hasAttr(tin::kCpuAttr) || op.hasAttr(tin::kGpuAttr)));
  };
  if (body.getOps<func::FuncOp>().empty() || !llvm::all_of(body, isFunctionOrItsCode))
    return llvm::createStringError(module.name() +
                                   ": the module must hold functions, and only those");
  for (func::FuncOp function : body.getOps<func::FuncOp>())
    if (failed(checkFunction(function)))
      return module.takeError();
  return llvm::Error::success();
}

} // namespace tinsmith
