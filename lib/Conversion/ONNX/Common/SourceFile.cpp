// Reads the files of ONNX models, and remembers which they were.
#include "tinsmith/Conversion/ONNX/SourceFile.h"

#include "tinsmith/Conversion/Refusal.h"

#include <fstream>
#include <map>
#include <mutex>

using namespace llvm;

namespace tinsmith {
namespace {

/// A file's number alone may be that of one which has been removed.
using FileVersion = std::tuple<sys::fs::UniqueID, uint64_t, sys::TimePoint<>>;

FileVersion versionOf(const sys::fs::file_status &status) {
  return {status.getUniqueID(), status.getSize(), status.getLastModificationTime()};
}

std::optional<FileVersion> versionOf(const Twine &path) {
  sys::fs::file_status status;
  if (sys::fs::status(path, status) || !sys::fs::is_regular_file(status))
    return std::nullopt;
  return versionOf(status);
}

/// The process keeps this, so that it covers whatever is made from a model: a module, an artifact,
/// a report.
struct Sources {
  std::mutex mutex;
  /// For each file, the models that it is a part of, by their absolute paths.
  std::map<FileVersion, std::map<std::string, FileVersion>> modelsOf;
} sources;

} // namespace

SourceFile::SourceFile(std::string name, std::string description)
    : path(std::move(name)), what(std::move(description)) {
  if (std::error_code error = sys::fs::status(path, opened))
    refuse("cannot read ", what, ": ", error.message());
}

void SourceFile::markAsPartOf(StringRef model) const {
  SmallString<128> absolute;
  std::optional<FileVersion> version = versionOf(model);
  if (!version || sys::fs::real_path(model, absolute))
    return;
  std::scoped_lock lock(sources.mutex);
  sources.modelsOf[versionOf(opened)].insert_or_assign(std::string(absolute), *version);
}

std::unique_ptr<MemoryBuffer>
SourceFile::check(ErrorOr<std::unique_ptr<MemoryBuffer>> bytes) const {
  if (!bytes)
    refuse("cannot read ", what, ": ", bytes.getError().message());
  expect(!sys::fs::is_regular_file(opened) || versionOf(path) == versionOf(opened), "the file '",
         path, "' changed while it was read; load the model once it has been written");
  return std::move(*bytes);
}

std::unique_ptr<MemoryBuffer> SourceFile::read(uint64_t offset, uint64_t bytes, bool maps) const {
  if (maps)
    return check(MemoryBuffer::getFileSlice(path, bytes, offset));
  std::unique_ptr<WritableMemoryBuffer> copy = WritableMemoryBuffer::getNewUninitMemBuffer(bytes);
  if (!copy)
    throw std::bad_alloc();
  std::ifstream file(path, std::ios::binary);
  // A file that has shrunk is reported as changed.
  if (!file.seekg(std::streamoff(offset)).read(copy->getBufferStart(), std::streamsize(bytes)) &&
      !file.eof())
    return check(errnoAsErrorCode());
  return check(std::unique_ptr<MemoryBuffer>(std::move(copy)));
}

std::unique_ptr<MemoryBuffer> SourceFile::readAll() const {
  // LLVM only leaves a volatile file unmapped if it has to end in a null character.
  return check(MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                     /*IsVolatile=*/true));
}

Error checkSparesSources(StringRef output, StringRef replaced) {
  std::optional<FileVersion> victim = versionOf(output);
  std::scoped_lock lock(sources.mutex);
  auto found = victim ? sources.modelsOf.find(*victim) : sources.modelsOf.end();
  if (found == sources.modelsOf.end())
    return Error::success();
  for (const auto &[model, version] : found->second)
    if (versionOf(model) == version && versionOf(replaced) != version)
      return createStringError(output + ": it " + (version == victim ? "is" : "holds weights of") +
                               " the model '" + model +
                               "', which has been loaded; name another file");
  return Error::success();
}

} // namespace tinsmith
