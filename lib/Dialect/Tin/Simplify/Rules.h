// The families of rules that the simplifying passes are made of.
#pragma once

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

namespace tinsmith::tin {

using Rules = llvm::SmallVector<Rule>;

// Of recognize-ops.
Rules activationRules();
Rules normRules();
Rules attentionRules();

// Of recognize-decoders.
Rules causalAttentionRules();
Rules decoderRules();
Rules rotationRules();

// Of fold-into-weights.
Rules scaleRules();
Rules padRules();

// Of simplify-algebra.
Rules arithmeticRules();
Rules movementRules();

} // namespace tinsmith::tin
