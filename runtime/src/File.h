// A regular file that is open for reading.
#pragma once

#include "Memory.h"

namespace tinsmith::runtime {

class File : Immovable {
public:
  ~File();

  /// The path must outlive the file.
  tin_status open(const char *name);
  /// As it was when the file was opened.
  size_t size() const { return length; }
  /// Fails unless the file still has all of these bytes.
  tin_status read(unsigned char *data, size_t offset, size_t bytes) const;
  /// Turns an error in reading it into a message.
  tin_status check(platform::Error error) const;

  platform::FileHandle handle = platform::FileHandle::none;

private:
  const char *path = nullptr;
  size_t length = 0;
};

} // namespace tinsmith::runtime
