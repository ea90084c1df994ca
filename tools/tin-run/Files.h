// Reads files, and replaces several so that a failure harms none. Errors are std::runtime_error.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tinsmith::run {

std::string readFile(const std::string &path);

/// Files written beside their destinations. They are removed unless committed.
class StagedFiles {
public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles &) = delete;
  StagedFiles &operator=(const StagedFiles &) = delete;
  ~StagedFiles();

  /// A device or a pipe cannot be replaced, and is written at once.
  void write(const std::string &path, std::initializer_list<std::string_view> pieces);
  void commit();

private:
  struct File {
    std::string temporary;
    std::string destination;
  };
  std::vector<File> files;
};

} // namespace tinsmith::run
