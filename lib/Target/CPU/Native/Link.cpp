// Links object files into a flat image or a shared library, with lld in this process.
#include "NativeCode.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace tinsmith::cpu {
namespace {

constexpr StringLiteral kScript = R"(SECTIONS {
  .image 0 : { *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) }
  /DISCARD/ : { *(.comment .eh_frame .ARM.* .note.* .dynamic .dynstr .dynsym .gnu.hash .hash) }
})";

/// writeToOutput would install LLVM's signal handlers, for good.
Error writeFile(StringRef path, StringRef contents) {
  std::error_code code;
  raw_fd_ostream stream(path, code);
  if (!code) {
    stream << contents;
    stream.close();
    code = stream.error();
    stream.clear_error();
  }
  return code ? createFileError(path, code) : Error::success();
}

bool isForAArch64(StringRef object) {
  return cantFail(object::ObjectFile::createObjectFile(MemoryBufferRef(object, "")))->getArch() ==
         Triple::aarch64;
}

sighandler_t handlerOf(int number) {
  struct sigaction action;
  sigaction(number, nullptr, &action);
  return action.sa_handler;
}

Error runLinker(ArrayRef<std::string> arguments) {
  static std::mutex globalState;
  std::scoped_lock lock(globalState);
  // For the sake of its temporary file, lld gives all of the process's signals to LLVM's handlers.
  scope_exit giveBack([earlier = handlerOf(SIGSEGV)] {
    if (handlerOf(SIGSEGV) != earlier)
      sys::unregisterHandlers();
  });
  auto pointers = map_to_vector(arguments, [](const std::string &text) { return text.c_str(); });
  std::string messages;
  raw_string_ostream stream(messages);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return createStringError("cannot link the generated code: " + StringRef(messages).trim());
  return Error::success();
}

Expected<Image> readImage(StringRef path) {
  auto file = object::ObjectFile::createObjectFile(path);
  if (!file)
    return file.takeError();
  Image image;
  for (const object::SectionRef &section : file->getBinary()->sections())
    if (cantFail(section.getName()) == ".image")
      for (char byte : cantFail(section.getContents()))
        image.bytes.push_back(std::byte(byte));
  for (const object::SymbolRef &symbol : file->getBinary()->symbols())
    image.symbols[cantFail(symbol.getName())] = cantFail(symbol.getAddress());
  return image;
}

/// lld only reads and writes files.
template <typename Result>
Expected<Result> inTemporaryFolder(function_ref<Expected<Result>(const std::string &)> action) {
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("tinsmith", folder))
    return createStringError("cannot make a temporary folder (" + error.message() +
                             "); set TMPDIR to a writable one");
  scope_exit cleanUp([&] { std::ignore = sys::fs::remove_directories(folder); });
  return action(std::string(folder));
}

Error link(ArrayRef<std::string> objects, const std::string &output,
           std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"ld.lld", "--shared", "--threads=1", "-o", output});
  // This erratum depends on addresses, so only the linker can avoid it.
  if (isForAArch64(objects.front()))
    arguments.emplace_back("--fix-cortex-a53-843419");
  for (auto [number, object] : enumerate(objects))
    if (Error error =
            writeFile(arguments.emplace_back(output + std::to_string(number) + ".o"), object))
      return error;
  return runLinker(arguments);
}

} // namespace

Expected<Image> linkImage(ArrayRef<std::string> objects) {
  return inTemporaryFolder<Image>([&](const std::string &folder) -> Expected<Image> {
    std::string script = folder + "/image.ld", output = folder + "/image.so";
    if (Error error = writeFile(script, kScript))
      return error;
    if (Error error = link(objects, output, {"--no-undefined", "--script", script}))
      return error;
    return readImage(output);
  });
}

Expected<std::string> linkSharedLibrary(const std::string &object, const std::string &needed,
                                        const std::string &emptyObject) {
  return inTemporaryFolder<std::string>([&](const std::string &folder) -> Expected<std::string> {
    std::string output = folder + "/model.so";
    std::vector<std::string> arguments{"-z", "max-page-size=65536"};
    if (!needed.empty())
      if (Error error = link(emptyObject, arguments.emplace_back(folder + "/needed.so"),
                             {"--soname", needed}))
        return error;
    if (Error error = link(object, output, arguments))
      return error;
    auto file = errorOrToExpected(MemoryBuffer::getFile(output));
    if (!file)
      return file.takeError();
    return (*file)->getBuffer().str();
  });
}

} // namespace tinsmith::cpu
