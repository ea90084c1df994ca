// What this machine can run.
#pragma once

#include "ArtifactFormat.h"
#include "Failure.h"
#include "Platform/Platform.h"

namespace tinsmith::runtime {

/// Making one asks the processor, which is slow under a hypervisor.
class Processor {
public:
  bool canRun(const format::Variant &variant) const;
  /// Appends a clause that says why `variant` cannot run.
  void explain(const format::Variant &variant, Failure &failure) const;

private:
  bool has(const char *feature) const;

  platform::Features features = platform::detectFeatures();
};

} // namespace tinsmith::runtime
