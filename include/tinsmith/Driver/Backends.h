// The back ends that are built in, and the options that they take.
#pragma once

#include "tinsmith/Backend/Backend.h"

namespace tinsmith {

llvm::ArrayRef<BackendRegistration> registeredBackends();
/// The first target of the first back end, which runs on this machine.
llvm::StringRef defaultTarget();
/// The back end that answers to a name such as "vulkan" or "tflite,cpu".
llvm::Expected<const BackendRegistration &> findBackend(llvm::StringRef target);

/// Each once: the common ones, and then those of each back end.
llvm::ArrayRef<const Option *> allOptions();
bool takesOption(const BackendRegistration &backend, const Option &option);

/// Refuses an unknown target, and options that it lacks or whose values it cannot take.
llvm::Expected<std::unique_ptr<Backend>> createBackend(llvm::StringRef target = defaultTarget(),
                                                       const Options &options = {});

} // namespace tinsmith
