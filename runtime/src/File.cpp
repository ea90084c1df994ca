// Opens and reads a file.
#include "File.h"

#include "Failure.h"

namespace tinsmith::runtime {

static tin_status cannotRead(const char *path, const char *reason) {
  return Failure(TIN_ERROR_SYSTEM) << "cannot read '" << path << "': " << reason;
}

File::~File() {
  if (handle != platform::FileHandle::none)
    platform::closeFile(handle);
}

tin_status File::check(platform::Error error) const {
  return error ? cannotRead(path, platform::describe(error).text) : TIN_OK;
}

tin_status File::open(const char *name) {
  path = name;
  if (tin_status status = check(platform::openFile(path, handle)))
    return status;
  uint64_t bytes = 0;
  if (!platform::getRegularFileSize(handle, bytes))
    return cannotRead(path, "it is not a regular file");
  if (bytes > PTRDIFF_MAX)
    return cannotRead(path, "it is too large for this process's address space");
  length = bytes;
  return TIN_OK;
}

tin_status File::read(unsigned char *data, size_t offset, size_t bytes) const {
  size_t done = 0;
  if (tin_status status = check(platform::readFile(handle, offset, data, bytes, done)))
    return status;
  if (done < bytes)
    return cannotRead(path, "it shrank while it was read; load it once it has been written");
  return TIN_OK;
}

} // namespace tinsmith::runtime
