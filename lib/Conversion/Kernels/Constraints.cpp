// How a target checks a lowering, which may have been edited, before it generates any code.
#include "tinsmith/Conversion/Kernels/Constraints.h"

#include "tinsmith/Conversion/Kernels/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

LogicalResult verifyLowerings(KernelOp kernel, function_ref<void(const LoweringSpec &)> check) {
  if (!kernel.getLoweringAttr())
    return kernel.emitOpError("has no lowering; run select-lowering first");
  for (Operation &op : *kernel.getBody())
    if (!isLegal(&op))
      return op.emitOpError("has no kernel as it is; run the legalize and layout phases first");
  for (LoweringAttr lowering : kernel.getAllLowerings()) {
    try {
      LoweringSpec spec = LoweringSpec::of(lowering);
      bool isGeneric = spec.method == LoweringMethod::Generic;
      if (isEmpty(kernel)) {
        expect(isGeneric, "its result is empty, and so expects the method generic");
        continue;
      }
      if (isGeneric && !hasPlainLoops(kernel.getAnchor()))
        refuse("it expects the method ",
               stringifyLoweringMethod(onlyMethodFor(kernel.getAnchor())));
      check(spec);
    } catch (const Refusal &refusal) {
      return kernel.emitOpError("cannot take ") << lowering << ": " << refusal.what();
    }
  }
  return success();
}

void expectFields(const LoweringSpec &lowering, ArrayRef<StringRef> required,
                  ArrayRef<StringRef> optional) {
  SmallVector<StringRef> given = lowering.givenFields();
  for (StringRef field : required)
    expect(llvm::is_contained(given, field), "the method needs the field ", field);
  for (StringRef field : given)
    expect(llvm::is_contained(required, field) || llvm::is_contained(optional, field),
           "on this device, the method has no field ", field);
}

void expectLength(StringRef field, ArrayRef<int64_t> list, StringRef meaning) {
  expect(list.size() == meaning.count(',') + 1, "its ", field, " must be ", meaning);
}

LoweringMethod onlyMethodFor(Operation *anchor) {
  for (LoweringMethod method :
       {LoweringMethod::Normalization, LoweringMethod::Scan, LoweringMethod::Sort,
        LoweringMethod::Scatter, LoweringMethod::BlockGemm, LoweringMethod::Trees})
    if (suitsAnchor(method, anchor))
      return method;
  return LoweringMethod::Generic;
}

bool hasPlainLoops(Operation *anchor) { return onlyMethodFor(anchor) == LoweringMethod::Generic; }

} // namespace tinsmith::kernels
