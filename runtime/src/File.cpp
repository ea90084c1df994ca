// Opens and reads a file.
#include "File.h"

#include "Failure.h"

#include <cerrno>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tinsmith::runtime {

static tin_status cannotRead(const char *path, const char *reason) {
  return Failure(TIN_ERROR_SYSTEM) << "cannot read '" << path << "': " << reason;
}

File::~File() {
  if (descriptor >= 0)
    close(descriptor);
}

tin_status File::refuse() const { return cannotRead(path, strerror(errno)); }

tin_status File::open(const char *name) {
  path = name;
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return refuse();
  struct stat facts;
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
    return cannotRead(path, "it is not a regular file");
  length = facts.st_size;
  return TIN_OK;
}

tin_status File::read(unsigned char *data, size_t offset, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    ssize_t count = pread(descriptor, data + done, bytes - done, off_t(offset + done));
    if (count == 0)
      return cannotRead(path, "it shrank while it was read; load it once it has been written");
    if (count > 0)
      done += count;
    else if (errno != EINTR)
      return refuse();
  }
  return TIN_OK;
}

} // namespace tinsmith::runtime
