// Links object files into a flat image, with lld in this process.
#include "NativeCode.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace tinsmith::cpu {
namespace {

constexpr StringLiteral kScript = R"(SECTIONS {
  .image 0 : { *(.text .text.*) *(.rodata .rodata.*) }
  /DISCARD/ : { *(.comment .eh_frame .note.* .dynamic .dynstr .dynsym .gnu.hash .hash) }
})";

Error writeFile(StringRef path, StringRef contents) {
  return writeToOutput(path, [&](raw_ostream &stream) {
    stream << contents;
    return Error::success();
  });
}

Error runLinker(ArrayRef<std::string> arguments) {
  static std::mutex globalState;
  std::scoped_lock lock(globalState);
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

} // namespace

Expected<Image> linkImage(ArrayRef<std::string> objects) {
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("tinsmith", folder))
    return createStringError("cannot make a temporary folder (" + error.message() +
                             "); set TMPDIR to a writable one");
  scope_exit cleanUp([&] { std::ignore = sys::fs::remove_directories(folder); });

  std::string script = (folder + "/image.ld").str(), output = (folder + "/image.so").str();
  std::vector<std::string> arguments{
      "ld.lld", "--shared", "--no-undefined", "--threads=1", "--script", script, "-o", output};
  if (Error error = writeFile(script, kScript))
    return error;
  for (auto [number, object] : enumerate(objects))
    if (Error error =
            writeFile(arguments.emplace_back((folder + "/" + Twine(number) + ".o").str()), object))
      return error;
  if (Error error = runLinker(arguments))
    return error;
  return readImage(output);
}

} // namespace tinsmith::cpu
