// File access through stdio, whose errno gives the cause of a failure.
#include "Files.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <unistd.h>

namespace tinsmith::run {
namespace {

namespace fs = std::filesystem;

using Stream = std::unique_ptr<FILE, int (*)(FILE *)>;

[[noreturn]] void fail(const char *action, const std::string &path) {
  int error = errno;
  throw std::system_error(error, std::generic_category(),
                          std::string("cannot ") + action + " '" + path + "'");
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

StagedFiles::~StagedFiles() {
  for (const File &file : files)
    unlink(file.temporary.c_str());
}

void StagedFiles::write(const std::string &path, std::initializer_list<std::string_view> pieces) {
  std::error_code ignored; // Opening the file reports the same problems.
  fs::file_status existing = fs::status(path, ignored);
  bool replaceable = !fs::exists(existing) || fs::is_regular_file(existing);
  // Through a symbolic link, it is the target that is replaced.
  fs::path destination = fs::is_regular_file(existing) ? fs::canonical(path) : fs::path(path);
  fs::path temporary = destination.parent_path() / (".tin-run-" + std::to_string(getpid()) + "-" +
                                                    std::to_string(files.size()));

  Stream stream(replaceable ? fopen(temporary.c_str(), "wbx") : fopen(path.c_str(), "wb"), fclose);
  if (!stream)
    fail("write", path);
  if (replaceable)
    files.push_back({temporary, destination});
  if (fs::is_regular_file(existing))
    fs::permissions(temporary, existing.permissions(), ignored);
  for (std::string_view piece : pieces)
    if (fwrite(piece.data(), 1, piece.size(), stream.get()) != piece.size())
      fail("write", path);
  if (fclose(stream.release()) != 0)
    fail("write", path);
}

void StagedFiles::commit() {
  for (; !files.empty(); files.pop_back())
    if (rename(files.back().temporary.c_str(), files.back().destination.c_str()) != 0)
      fail("write", files.back().destination);
}

} // namespace tinsmith::run
