// Lets a library's standalone functions run the best variant that the processor has.
#include "VariantChoice.h"

#include "MachineCode.h"

#include "tinsmith/runtime.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"

using namespace llvm;

namespace tinsmith::cpu {

/// runtime/format/Recipe.cpp, as the build compiled it.
alignas(4) constexpr unsigned char kRecipeBitcode[] = {
#include "RecipeBitcode.inc"
};
constexpr StringLiteral kPackAll = "tinsmithPackAll";

Function *VariantChoice::newFunction(FunctionType *type) const {
  Function *function = Function::Create(type, GlobalValue::InternalLinkage, "", module);
  function->addFnAttrs(AttrBuilder(module.getContext(), example->getAttributes().getFnAttrs()));
  function->addFnAttr("target-features", baselineFeatures);
  return function;
}

Function *VariantChoice::addProbe(const Target &target) const {
  IRBuilder<> b(module.getContext());
  Function *succeed = newFunction(FunctionType::get(b.getInt32Ty(), /*isVarArg=*/false));
  b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", succeed));
  b.CreateRet(b.getInt32(TIN_OK));
  return addProcessorCheck(succeed, target);
}

/// The bitcode is for the machine that built it, but has nothing that depends on that.
Function *VariantChoice::addPacker(const Target &modest) const {
  StringRef bytes(reinterpret_cast<const char *>(kRecipeBitcode), sizeof kRecipeBitcode);
  std::unique_ptr<Module> packer =
      cantFail(parseBitcodeFile(MemoryBufferRef(bytes, ""), module.getContext()));
  if (NamedMDNode *flags = packer->getModuleFlagsMetadata())
    packer->eraseNamedMetadata(flags);
  prepare(*packer, *createMachine(modest, /*isHot=*/true, /*isLinked=*/true), modest,
          /*isHot=*/false);
  // Only this and what it calls are linked in.
  module.getOrInsertFunction(kPackAll, packer->getFunction(kPackAll)->getFunctionType());
  Linker::linkModules(module, std::move(packer), Linker::LinkOnlyNeeded);
  Function *packAll = module.getFunction(kPackAll);
  packAll->setLinkage(GlobalValue::InternalLinkage);
  return packAll;
}

VariantChoice::VariantChoice(ArrayRef<Candidate> candidates, Constant *stored, Constant *packed,
                             Function *example)
    : module(*example->getParent()), example(example),
      baselineFeatures(createMachine(baselineOf(candidates.back().target), /*isHot=*/false)
                           ->getTargetFeatureString()) {
  IRBuilder<> b(module.getContext());
  auto probes = map_to_vector(candidates, [&](const Candidate &x) { return addProbe(x.target); });
  Function *packAll = packed ? addPacker(candidates.back().target) : nullptr;
  choose = newFunction(FunctionType::get(b.getInt32Ty(), /*isVarArg=*/false));
  auto newBlock = [&] { return BasicBlock::Create(module.getContext(), "", choose); };

  // Threads that race here all write the same bytes, so none has to wait for another, which might
  // be gone after a fork.
  auto *chosen = new GlobalVariable(module, b.getInt32Ty(), /*isConstant=*/false,
                                    GlobalValue::InternalLinkage, b.getInt32(0), "tin.chosen");
  BasicBlock *start = newBlock(), *known = newBlock(), *next = newBlock();
  b.SetInsertPoint(start);
  LoadInst *earlier = b.CreateLoad(b.getInt32Ty(), chosen);
  earlier->setAtomic(AtomicOrdering::Acquire);
  b.CreateCondBr(b.CreateIsNull(earlier), next, known);
  b.SetInsertPoint(known);
  b.CreateRet(earlier);

  // Without this function a probe passes, which is only a fair guess for the last candidate.
  Function *askLinux = module.getFunction("getauxval");
  for (auto [position, candidate, probe] : enumerate(candidates, probes)) {
    b.SetInsertPoint(std::exchange(next, newBlock()));
    Value *suits = b.CreateIsNull(b.CreateCall(probe));
    if (askLinux && position + 1 < candidates.size())
      suits = b.CreateAnd(suits, b.CreateIsNotNull(askLinux));
    BasicBlock *take = newBlock();
    b.CreateCondBr(suits, take, next);
    b.SetInsertPoint(take);
    if (candidate.recipeCount > 0)
      b.CreateCall(packAll, {candidate.recipes, b.getInt64(candidate.recipeCount), stored, packed});
    Value *number = b.getInt32(position + 1);
    b.CreateStore(number, chosen)->setAtomic(AtomicOrdering::Release);
    b.CreateRet(number);
  }
  b.SetInsertPoint(next);
  b.CreateRet(b.getInt32(0));
}

Function *VariantChoice::dispatchTo(ArrayRef<Function *> functions) const {
  Function *dispatcher = newFunction(functions.front()->getFunctionType());
  IRBuilder<> b(module.getContext());
  auto newBlock = [&] { return BasicBlock::Create(module.getContext(), "", dispatcher); };
  BasicBlock *start = newBlock(), *refusal = newBlock();
  b.SetInsertPoint(refusal);
  b.CreateRet(b.getInt32(TIN_ERROR_UNSUPPORTED));
  b.SetInsertPoint(start);
  SwitchInst *cases = b.CreateSwitch(b.CreateCall(choose), refusal);
  SmallVector<Value *> arguments(make_pointer_range(dispatcher->args()));
  for (auto [position, function] : enumerate(functions)) {
    b.SetInsertPoint(newBlock());
    cases->addCase(b.getInt32(position + 1), b.GetInsertBlock());
    b.CreateRet(b.CreateCall(function, arguments));
  }
  return dispatcher;
}

} // namespace tinsmith::cpu
