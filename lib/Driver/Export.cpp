// From a module back to ONNX files.
#include "tinsmith/Driver/Export.h"

#include "tinsmith/Driver/Files.h"
#include "tinsmith/Driver/Signature.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace tinsmith {

llvm::Expected<OnnxModel> exportOnnx(const Module &module, std::optional<int64_t> opset) {
  if (llvm::Error error = module.verify())
    return error;
  llvm::Expected<func::FuncOp> function = mainFunction(module);
  if (!function)
    return function.takeError();
  FailureOr<OnnxModel> model = exportOnnx(*function, opset);
  if (failed(model))
    return module.takeError();
  return *model;
}

std::string onnxDataPath(StringRef modelPath) { return (modelPath + ".data").str(); }

llvm::Expected<bool> saveOnnx(const OnnxModel &model, StringRef path, uint64_t largestFile) {
  if (llvm::sys::path::extension(path).equals_insensitive(".onnxtxt"))
    return llvm::createStringError(path + ": models are written in binary; name the file .onnx");
  bool isSplit = model.byteSize() > std::min(largestFile, kLargestOnnxFile);
  bool isSpecial = false;
  if (isSplit && (path == "-" || (!llvm::sys::fs::is_other(path, isSpecial) && isSpecial)))
    return llvm::createStringError(path + ": a model with external data needs a regular file");
  llvm::Error error = writeFile(path, [&](raw_ostream &stream) -> llvm::Error {
    if (!isSplit) {
      model.write(stream);
      return llvm::Error::success();
    }
    std::string dataPath = onnxDataPath(path);
    model.writeWithoutWeights(stream, llvm::sys::path::filename(dataPath));
    // Neither file is replaced before both are written. `writeFile` reports the model's failure.
    stream.flush();
    if (static_cast<llvm::raw_fd_ostream &>(stream).has_error())
      return llvm::Error::success();
    return writeFile(dataPath, [&](raw_ostream &data) {
      model.writeWeights(data);
      return llvm::Error::success();
    });
  });
  if (error)
    return error;
  return isSplit;
}

} // namespace tinsmith
