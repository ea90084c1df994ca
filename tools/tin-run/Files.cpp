// File access through stdio, whose errno gives the cause of a failure.
#include "Files.h"

#include "System.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

namespace tinsmith::run {
namespace {

namespace fs = std::filesystem;

using Stream = std::unique_ptr<FILE, int (*)(FILE *)>;

[[noreturn]] void fail(const char *action, const std::string &path, int error = errno) {
  throw std::system_error(error, std::generic_category(),
                          std::string("cannot ") + action + " '" + path + "'");
}

void checkWriting(const std::string &path, std::error_code error) {
  if (error)
    fail("write", path, error.value());
}

} // namespace

std::string readFile(const std::string &path) {
  Stream stream(fopen(path.c_str(), "rb"), fclose);
  if (!stream)
    fail("read", path);
  std::string contents;
  char piece[1 << 16];
  while (size_t bytes = fread(piece, 1, sizeof piece, stream.get()))
    contents.append(piece, bytes);
  if (ferror(stream.get()))
    fail("read", path);
  return contents;
}

bool isSameFile(const std::string &first, const std::string &second) {
  std::error_code error; // Opening a file reports the same problems.
  if (fs::exists(first, error))
    return fs::is_regular_file(first, error) && fs::equivalent(first, second, error);
  fs::path place = fs::weakly_canonical(fs::absolute(first), error);
  return !error && place == fs::weakly_canonical(fs::absolute(second), error);
}

void StagedFiles::write(const std::string &path, std::initializer_list<std::string_view> pieces) {
  File &file = files.emplace_back();
  file.path = path;
  checkWriting(path, file.staged.open(path));
  for (std::string_view piece : pieces)
    checkWriting(path, writeAll(file.staged.descriptor(), piece));
  checkWriting(path, file.staged.close());
}

void StagedFiles::commit() {
  for (File &file : files)
    checkWriting(file.path, file.staged.commit());
}

} // namespace tinsmith::run
