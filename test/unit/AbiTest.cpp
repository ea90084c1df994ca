// The compiler's description of abi.h, against what Clang makes of the header for each target.
#include "tinsmith/Target/CPU/Abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/TypeToLLVM.h"
#include "llvm/IR/DataLayout.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <gtest/gtest.h>

namespace tinsmith::cpu::abi {
namespace {

/// C that compiles only where abi.h has the sizes and offsets of the description under `layout`.
std::string assertionsFor(const llvm::DataLayout &layout) {
  llvm::LLVMContext context;
  std::string text = "#include <tinsmith/abi.h>\n";
  for (const Struct &record : allStructs()) {
    const llvm::StructLayout *places = layout.getStructLayout(record.type(context));
    text += llvm::formatv("static_assert(sizeof(struct {0}) == {1});\n", record.name,
                          uint64_t(places->getSizeInBytes()));
    for (auto [position, member] : llvm::enumerate(record.members))
      text += llvm::formatv("static_assert(__builtin_offsetof(struct {0}, {1}) == {2});\n",
                            record.name, member.name, uint64_t(places->getElementOffset(position)));
  }
  return text;
}

bool clangAccepts(const std::string &source, const std::string &triple) {
  llvm::SmallString<128> path;
  int file = 0;
  EXPECT_FALSE(llvm::sys::fs::createTemporaryFile("abi", "c", file, path));
  llvm::FileRemover remover(path);
  llvm::raw_fd_ostream(file, /*shouldClose=*/true) << source;
  return llvm::sys::ExecuteAndWait(TINSMITH_CLANG,
                                   {TINSMITH_CLANG, "-target", triple, "-std=c23", "-ffreestanding",
                                    "-fsyntax-only", "-ferror-limit=1", "-I",
                                    TINSMITH_RUNTIME_INCLUDE, path}) == 0;
}

llvm::DataLayout layoutOf(const std::string &triple) {
  return llvm::DataLayout(llvm::Triple(llvm::Triple::normalize(triple)).computeDataLayout());
}

TEST(Abi, EachTargetGetsTheLayoutOfItsCCompiler) {
  for (const std::string &triple : std::vector<std::string>{
           llvm::sys::getProcessTriple(), "aarch64-linux-gnu", "x86_64-pc-windows-msvc",
           "thumbv7em-none-eabihf", "armv7-linux-gnueabihf", "wasm32", "i686-linux-gnu"})
    EXPECT_TRUE(clangAccepts(assertionsFor(layoutOf(triple)), triple)) << triple;
}

TEST(Abi, TheOracleRefusesAnotherTargetsLayout) {
  EXPECT_FALSE(clangAccepts(assertionsFor(layoutOf("aarch64-linux-gnu")), "wasm32"));
}

TEST(Abi, MlirAndLlvmGetTheSameTypes) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<mlir::LLVM::LLVMDialect>();
  llvm::LLVMContext llvmContext;
  mlir::LLVM::TypeToLLVMIRTranslator translator(llvmContext);
  for (const Struct &record : allStructs())
    EXPECT_EQ(translator.translateType(record.type(&context)), record.type(llvmContext))
        << record.name.str();
}

} // namespace
} // namespace tinsmith::cpu::abi
