// Any bytes are either imported as valid IR, or refused with a message.
#include "tinsmith/Conversion/ONNX/Import.h"

#include "mlir/IR/Diagnostics.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  bool hasMessage = false;
  context.getDiagEngine().registerHandler([&](mlir::Diagnostic &) { hasMessage = true; });
  tinsmith::ImportOptions options;
  options.keepUnknownOps = size % 4 == 0;
  if (!tinsmith::importOnnxBytes({data, size}, "model.onnx", context, options) && !hasMessage)
    std::abort();
  return 0;
}
