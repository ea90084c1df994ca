// What an application sees of a model's inputs and outputs: pixels, states and quantization.
#pragma once

#include "tinsmith/Driver/Module.h"

namespace tinsmith {

/// A channel becomes `(pixel * white / 255 - mean) / deviation`. Those two have one number, or one
/// for each channel in the model's order.
struct PixelConversion {
  std::vector<double> mean, deviation;
  double white = 1;
  /// The model takes its channels in the opposite order of the pixels'.
  bool reversesChannels = false;
};

/// Makes an input of floats into one of uint8 pixels, with the channels last.
llvm::Error takePixels(Module &module, llvm::StringRef input, const PixelConversion &conversion);

/// The names of an input and of the output that feeds it. Each may have a `*`, for the same text.
using StatePattern = std::pair<std::string, std::string>;

/// Marks the states. Each pattern must match an input of some module.
llvm::Error declareStates(llvm::MutableArrayRef<Module> modules,
                          llvm::ArrayRef<StatePattern> patterns);

/// Marks the inputs that are only dequantized and the outputs that are quantized, with their
/// scales.
void noteQuantization(Module &module);

} // namespace tinsmith
