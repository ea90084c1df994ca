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

/// Runs `work` again and again, and each time the next of its allocations fails. It must then throw
/// that memory is out, and free all the rest.
inline void failEachAllocation(const std::function<void(const tin_allocator *)> &work) {
  for (size_t failing = 0;; ++failing) {
    SCOPED_TRACE("allocation " + std::to_string(failing));
    CountingAllocator allocator;
    allocator.failingCall = failing;
    tin_status status = TIN_OK;
    try {
      work(&allocator.interface);
    } catch (const api::Error &error) {
      status = error.status;
    }
    ASSERT_EQ(status, failing < allocator.calls ? TIN_ERROR_OUT_OF_MEMORY : TIN_OK);
    ASSERT_GT(allocator.calls, 0U);
    if (status == TIN_OK)
      return;
  }
}

inline api::Options allocatingFrom(const tin_allocator *allocator) {
  return std::move(api::Options().allocator(TIN_MEMORY_GENERAL, allocator));
}

inline std::vector<float> runAffine(api::Session &session, const AffineCase &example) {
  auto rows = int64_t(example.shift.size());
  session.setInput("x", example.x.data(), {rows, 4});
  session.setInput("shift:0 %s", example.shift.data(), {rows});
  session.run();
  return elementsOf(session.output("y"));
}

} // namespace tinsmith::test
