// Passes that are written in Python. They run in a child process, which gets the module as text.
#include "Plugins.h"

#include "tinsmith/Conversion/ONNX/Export.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;

namespace tinsmith {
namespace {

/// Repeats `transfer`, which is `send` or `recv`, until all the bytes are through.
template <typename Byte, typename Transfer>
bool transferAll(Transfer transfer, int channel, Byte *data, size_t size) {
  while (size > 0) {
    ssize_t count = llvm::sys::RetryAfterSignal(-1, transfer, channel, data, size, MSG_NOSIGNAL);
    if (count <= 0)
      return false;
    data += count;
    size -= count;
  }
  return true;
}

bool sendSize(int channel, uint64_t size) {
  return transferAll(send, channel, reinterpret_cast<const char *>(&size), sizeof size);
}

bool receiveSize(int channel, uint64_t &size) {
  return transferAll(recv, channel, reinterpret_cast<char *>(&size), sizeof size);
}

llvm::Error pluginsHaveEnded() {
  return llvm::createStringError("the process that runs the plugins has ended");
}

std::string commandBeside(StringRef program) {
  llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(program);
  SmallString<128> path;
  if (!found || llvm::sys::fs::real_path(*found, path))
    path = llvm::sys::fs::getMainExecutable(program.str().c_str(), nullptr);
  llvm::sys::path::remove_filename(path);
  llvm::sys::path::append(path, "tinsmith");
  return std::string(path);
}

std::set<std::string> wordsOf(StringRef text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  return {words.begin(), words.end()};
}

} // namespace

Plugins::~Plugins() {
  // The child ends when the channel does.
  if (channel >= 0)
    close(channel);
  if (child > 0)
    waitpid(child, nullptr, 0);
}

llvm::Error Plugins::load(StringRef program, ArrayRef<std::string> scripts) {
  std::string command = commandBeside(program);
  auto cannotStart = [&](int code) {
    return llvm::createStringError("--plugin needs the command " + command +
                                   ", which cannot be started: " + llvm::sys::StrError(code));
  };
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
    return cannotStart(errno);
  channel = ends[0];
  fcntl(channel, F_SETFD, FD_CLOEXEC);
  std::vector<std::string> words{command, "serve-passes", "--", std::to_string(ends[1])};
  llvm::append_range(words, scripts);
  SmallVector<char *> arguments =
      llvm::map_to_vector(words, [](std::string &word) { return word.data(); });
  arguments.push_back(nullptr);
  int code = posix_spawn(&child, command.c_str(), nullptr, nullptr, arguments.data(), environ);
  close(ends[1]);
  if (code != 0) {
    child = 0;
    return cannotStart(code);
  }
  return readAnswer().moveInto(passNames);
}

llvm::Error Plugins::plan(ArrayRef<std::string> steps, ImportOptions &import) {
  if (child == 0)
    return llvm::Error::success();
  isForExport = bool(import.keepsWhole);
  Message request{"plan"};
  llvm::append_range(request, steps);
  llvm::Expected<Message> answer = ask(request);
  if (!answer)
    return answer.takeError();
  std::set<std::string> wanted = wordsOf(answer->at(0));
  if (wanted.contains(tin::OpaqueOp::getOperationName().str()) && !import.keepUnknownOps) {
    import.keepUnknownOps = true;
    import.exportable = false;
  }
  if (isForExport)
    exposeOps(import, std::move(wanted), wordsOf(answer->at(1)));
  return llvm::Error::success();
}

llvm::Error Plugins::run(size_t step, Module &module, bool isFromModel) const {
  Message request{
      "run", std::to_string(step), isFromModel ? "1" : "", isForExport ? "1" : "", module.name(),
      ""};
  llvm::raw_string_ostream text(request.back());
  module.print(text, /*resumable=*/true);
  llvm::Expected<Message> answer = ask(request);
  if (!answer)
    return answer.takeError();
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(answer->at(0), module.name()),
                            SMLoc());
  return module.parse(source);
}

llvm::Expected<Plugins::Message> Plugins::ask(const Message &request) const {
  bool isSent = sendSize(channel, request.size());
  for (const std::string &part : request)
    isSent = isSent && sendSize(channel, part.size()) &&
             transferAll(send, channel, part.data(), part.size());
  if (!isSent)
    return pluginsHaveEnded();
  return readAnswer();
}

llvm::Expected<Plugins::Message> Plugins::readAnswer() const {
  uint64_t count = 0;
  if (!receiveSize(channel, count) || count == 0)
    return pluginsHaveEnded();
  Message answer(count);
  for (std::string &part : answer) {
    uint64_t size = 0;
    if (!receiveSize(channel, size))
      return pluginsHaveEnded();
    part.resize(size);
    if (!transferAll(recv, channel, part.data(), size))
      return pluginsHaveEnded();
  }
  if (!answer.front().empty())
    return llvm::createStringError(answer.front());
  answer.erase(answer.begin());
  return answer;
}

} // namespace tinsmith
