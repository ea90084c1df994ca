// Hand-written models, through the C++ wrapper.
#pragma once

#include "Fixtures.h"
#include "tinsmith/runtime.hpp"

#include <sstream>

namespace tinsmith::test {

inline api::Model loadWrapped(const Program &program, const api::Options &options = {}) {
  std::istringstream stream(bytesOf({program}));
  return api::Model(stream, options);
}

template <typename T = float>
std::vector<T> elementsOf(api::TensorRef tensor) {
  api::Tensor dense = api::Tensor::clone(tensor);
  return {dense.data<T>(), dense.data<T>() + dense.size()};
}

inline auto throwsWith(const std::string &text) {
  return testing::ThrowsMessage<api::Error>(testing::HasSubstr(text));
}

inline std::vector<float> runAffine(api::Session &session, const AffineCase &example) {
  auto rows = int64_t(example.shift.size());
  session.setInput("x", example.x.data(), {rows, 4});
  session.setInput("shift:0 %s", example.shift.data(), {rows});
  session.run();
  return elementsOf(session.output("y"));
}

} // namespace tinsmith::test
