// The back ends that are built in, and the options that they take.
#include "tinsmith/Driver/Backends.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith {

#define TINSMITH_BACKEND(space)                                                                    \
  namespace space {                                                                                \
  BackendRegistration backendRegistration();                                                       \
  }
#include "tinsmith/Driver/Backends.def"
#undef TINSMITH_BACKEND

ArrayRef<BackendRegistration> registeredBackends() {
  // Never destroyed, as a daemon thread may compile while the process exits.
  static const auto *backends = new std::vector<BackendRegistration>{
#define TINSMITH_BACKEND(space) space::backendRegistration(),
#include "tinsmith/Driver/Backends.def"
#undef TINSMITH_BACKEND
  };
  return *backends;
}

StringRef defaultTarget() { return registeredBackends().front().targets.front(); }

llvm::Expected<const BackendRegistration &> findBackend(StringRef target) {
  std::vector<std::string> known;
  for (const BackendRegistration &backend : registeredBackends()) {
    if (llvm::is_contained(backend.targets, target.split(',').first.trim()))
      return backend;
    llvm::append_range(known, backend.targets);
  }
  return llvm::createStringError("unknown target '" + target +
                                 "'; the targets are: " + llvm::join(known, ", "));
}

ArrayRef<const Option *> allOptions() {
  static const auto *options = [] {
    auto *all = new llvm::SetVector<const Option *>(llvm::from_range, kCommonOptions);
    for (const BackendRegistration &backend : registeredBackends())
      all->insert_range(backend.options);
    return all;
  }();
  return options->getArrayRef();
}

bool takesOption(const BackendRegistration &backend, const Option &option) {
  return llvm::is_contained(kCommonOptions, &option) ||
         llvm::is_contained(backend.options, &option);
}

static llvm::Error refuseOption(const Option &option, StringRef target) {
  SmallVector<StringRef> owners;
  for (const BackendRegistration &backend : registeredBackends())
    if (takesOption(backend, option))
      owners.push_back(backend.title);
  return llvm::createStringError("--" + option.name + " is one of the options of " +
                                 llvm::join(owners, " and ") + "; leave it out for " + target);
}

llvm::Expected<std::unique_ptr<Backend>> createBackend(StringRef target, const Options &options) {
  llvm::Expected<const BackendRegistration &> backend = findBackend(target);
  if (!backend)
    return backend.takeError();
  for (const Option *option : allOptions()) {
    if (takesOption(*backend, *option)) {
      if (llvm::Error error = options.checkChoice(*option))
        return std::move(error);
    } else if (options.differsFromDefault(*option) && !option->isIgnoredElsewhere) {
      return refuseOption(*option, target);
    }
  }
  return backend->create(target, options);
}

} // namespace tinsmith
