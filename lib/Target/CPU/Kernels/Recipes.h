// From a packing to the recipe that makes it, now or when the model is loaded.
#pragma once

#include "Packing.h"

#include "Recipe.h"

namespace tinsmith::cpu {

/// Only which elements a packing reads, and in which order. Equal views compare equal.
Packing viewOf(const Packing &packing);
int64_t elementCountOf(const Packing &view);
/// Copies a view's elements to `[batch][depth][tap][column]`, from where any of its packings is
/// made quickly: a row of a panel is contiguous, and a filter's taps are close together.
void copyDensely(const Packing &view, const std::byte *source, std::byte *copy);
/// The same packing, of such a copy.
Packing ofDenseCopy(Packing packing);

/// Whether a recipe can say where its taps are. It always can for a dense copy.
bool hasEvenTaps(const Packing &packing);
/// It reads from `sourceOffset` and writes at 0, and its `bytes` are left to the caller. Floats are
/// stored as `floats`. Not for ChannelEnergies.
format::Recipe recipeOf(const Packing &packing, uint64_t sourceOffset = 0,
                        format::Recipe::Element floats = format::Recipe::Element::F32);

} // namespace tinsmith::cpu
