// What this machine can run.
#pragma once

#include "ArtifactFormat.h"
#include "Failure.h"

namespace tinsmith::runtime {

class Processor {
public:
  /// Asks the processor, which is slow under a hypervisor.
  Processor();

  bool canRun(const format::Variant &variant) const;
  /// Appends a clause that says why `variant` cannot run.
  void explain(const format::Variant &variant, Failure &failure) const;

private:
  bool has(const char *feature) const;

  /// A bit for each row of the table of features.
  uint64_t features = 0;
};

} // namespace tinsmith::runtime
